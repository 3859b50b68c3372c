"""Panel databases for tests and benchmarks, on the example panel's tables."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "docs" / "example"
SAVED_AT = "2026-03-01 08:00:00.000 +00:00"


def make_panel(path, rows, envs=()):
    """A 2.21 panel. Each row gives only the columns in which it differs from an ordinary one."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript((EXAMPLE / "tables.sql").read_text())
        for number, row in enumerate(rows, 1):
            ordinary = {
                "id": number,
                "name": f"job {number}",
                "command": f"task job_{number}.js",
                "schedule": "0 8 * * *",
                "labels": "[]",
                "isDisabled": 0,
                "isPinned": 0,
                "isSystem": 0,
                "allow_multiple_instances": 0,
                "createdAt": SAVED_AT,
                "updatedAt": SAVED_AT,
            }
            _insert(db, "Crontabs", ordinary | row)
    return add_envs(path, envs)


def add_envs(path, envs):
    """Each is a name and a value, and perhaps a dict of other columns."""
    rows = ({"name": name, "value": value, **dict(*others)} for name, value, *others in envs)
    return add_rows(path, "Envs", *rows)


def add_rows(path, table, *rows):
    with closing(sqlite3.connect(path)) as db, db:
        for row in rows:
            _insert(db, table, row)
    return path


def _insert(db, table, columns):
    places = ", ".join("?" * len(columns))
    db.execute(f"insert into {table} ({', '.join(columns)}) values ({places})", [*columns.values()])


def example_panel(path):
    with closing(sqlite3.connect(path)) as db:
        for name in ("tables.sql", "rows.sql"):
            db.executescript((EXAMPLE / name).read_text("utf-8"))
    return path


def extras(*expressions):
    return json.dumps([{"schedule": expression} for expression in expressions])


def edit(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement, parameters)
