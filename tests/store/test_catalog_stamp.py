"""A process reads the schema's fingerprints again after any change, and only then."""

import pytest

from cronledger.store.connect import connect
from cronledger.store.readiness import schema_changes

CHANGES = {
    "alter table tasks enable row level security": "table tasks is altered",
    "alter table runs alter column reason set default ''": "table runs is altered",
    "alter table runs rename column reason to why": "table runs is altered",
    "create or replace view clock as select 1::bigint as now_ms": "view clock is altered",
    "alter table tasks rename constraint task_id_is_unique to mine": "mine on tasks is not ours",
    "alter table tasks disable trigger kept": "trigger kept on tasks is disabled",
    "alter function refuse strict": "routine refuse/2 is altered",
    "grant update (name) on task_revisions to ann": "task_revisions.name to ann is not ours",
    "alter schema ql3 owner to ann": "schema ql3 is altered",
    "alter view clock rename column now_ms to at": "view clock is altered",
    "alter index runs_of_task rename to mine": "runs_of_task",
    "create rule mine as on insert to runs do nothing": "rule mine on runs is not ours",
    "create table public.mine (); create policy mine on runs using (exists (table public.mine))": (
        "a use of public.mine is not ours"
    ),
    "create function public.mine() returns boolean return true;"
    " create policy mine on runs using (public.mine())": "a use of public.mine() is not ours",
    "alter role ql3_auditor createdb": "role ql3_auditor is altered",
    "grant ql3_owner to ql3_auditor": "grant ql3_owner to ql3_auditor is not ours",
    "set local session_replication_role = replica": "the firing of triggers is disabled",
}


@pytest.fixture
def store(server, database):
    with connect(server.url(database)) as opened:
        yield opened


def test_each_kind_of_change_is_seen(store):
    for statement, named in CHANGES.items():
        assert schema_changes(store) == []
        with store.transaction(keep=False):
            store.run_script(statement)
            assert named in "; ".join(map(str, schema_changes(store)))


def test_an_unchanged_schema_is_not_read_again(store):
    assert schema_changes(store) == []
    store.queries = store.queries | {"catalog": ["select 1 / 0"]}
    assert schema_changes(store) == []
