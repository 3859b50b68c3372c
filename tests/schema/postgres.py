"""A scratch PostgreSQL schema, in a transaction that is rolled back."""

from contextlib import contextmanager
from pathlib import Path

import psycopg

from cronledger.store.steps import scripts_before
from tests.schema.scratch import Definition, Scratch

_OBJECTS = Path(__file__).with_name("postgres_objects.sql").read_text("utf-8")
# A view depends on others through its rule, and a row type or its array stands for its relation.
_DEPENDANTS = """
with part (class, id, key) as (
    select class, id, key from object where id is not null
    union all
    select 'pg_rewrite'::regclass, rule.oid, key
    from object join pg_rewrite as rule on class = 'pg_class'::regclass and ev_class = id
    union all
    select 'pg_type'::regclass, unnest(array[oid, typarray]), key
    from object join pg_type on class = 'pg_class'::regclass and typrelid = id
    union all
    select 'pg_attrdef'::regclass, oid, key
    from object join pg_attrdef on class = 'pg_class'::regclass and adrelid = id
)
select distinct used.key, using_it.key
from pg_depend
join part as used on (used.class, used.id) = (refclassid, refobjid)
join part as using_it on (using_it.class, using_it.id) = (classid, objid)
where deptype = 'n' and used.key <> using_it.key
"""


class PostgresScratch(Scratch):
    engine = "postgres"
    preamble = "set local search_path = ql3, pg_temp;\n"

    def __init__(self, url):
        """Of a superuser, and a database that has no store."""
        self.url = url

    @contextmanager
    def empty(self):
        with (
            psycopg.connect(self.url, prepare_threshold=None) as self.connection,
            self.connection.transaction(force_rollback=True),
        ):
            for script in [*scripts_before("postgres"), self.preamble, "set local jit = off"]:
                self.connection.execute(script)
            yield

    def build(self, statements):
        # Seed rows need not pass the guards and foreign keys here.
        self.connection.execute("reset role; set local session_replication_role = replica")
        return super().build(statements)

    def execute(self, statement):
        return self.connection.execute(statement).fetchall()

    def attempt(self, script):
        """Returns the error, if there is one."""
        try:
            with self.connection.transaction():
                self.connection.execute(script)
        except psycopg.DatabaseError as error:
            return error.diag.message_primary
        return None

    def definitions(self):
        found = {}
        for key, text, shape in self.execute(f"select key, text, shape from ({_OBJECTS}) as each"):
            found[f"{key} (overloaded)" if key in found else key] = Definition(text, shape)
        return found

    def dependants(self):
        """Pairs of an object and one that must be dropped before it."""
        return self.execute(_DEPENDANTS.replace("with ", f"with object as ({_OBJECTS}), ", 1))

    def drop(self, key):
        """Never with CASCADE, which would take a DBA's own views along unasked."""
        return f"{key} is null;" if key.startswith("comment ") else f"drop {key};"
