"""Write sql/postgres/schema.sql and catalog.txt: python -m tests.postgres.generate"""

import re
import subprocess

from cronledger.model.resources import SQL
from cronledger.store.connect import connect
from cronledger.store.migrate import migrate
from cronledger.store.postgres import CATALOG_FILE
from tests.support.server import HASTY, Server, program

SCHEMA_FILE = SQL / "postgres" / "schema.sql"
GENERATED = "Generated from migrations/ and grants/ by `make generated`."


def catalog_text(url):
    with connect(url) as store:
        lines = [f"{row['name']}\t{row['definition']}\n" for row in store.rows("catalog")]
    return f"# What readiness expects to find. {GENERATED}\n" + "".join(lines)


def dumped_by(server):
    """The first line of schema.sql. Each version of pg_dump prints views in its own way."""
    major = int(server.sql("show server_version_num")[0][0]) // 10_000
    return f"-- Today's schema, as pg_dump {major} prints it. {GENERATED}\n"


def schema_text(server, url):
    command = [program("pg_dump"), "--schema-only", "--schema=ql3", "--no-owner", url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    noise = r"(?m)^(--|SET |SELECT pg_catalog|\\(un)?restrict ).*\n"
    return dumped_by(server) + re.sub(r"\n{3,}", "\n\n", re.sub(noise, "", dump)).rstrip() + "\n"


if __name__ == "__main__":
    with Server(**HASTY) as server, server.database("model"):
        with connect(server.url("model")) as store:
            migrate(store)
        CATALOG_FILE.write_text(catalog_text(server.url("model")), "utf-8")
        SCHEMA_FILE.write_text(schema_text(server, server.url("model")), "utf-8")
