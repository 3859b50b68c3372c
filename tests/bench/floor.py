"""The floor: floor.py PANEL TARGET, a new SQLite file or an empty PostgreSQL database.

Reads each row, encodes and hashes one document for each task and schedule, and stores them in two
bare tables in one transaction. No adoption can do less, since this checks nothing.
"""

import json
import sqlite3
import sys
from hashlib import sha256
from importlib import import_module

TABLES = ("tasks", "triggers")
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def record(key, document):
    text = to_json(document)
    return key, text, sha256(text.encode()).hexdigest()


def batches(panel):
    rows = sqlite3.connect(panel).execute(
        "select id, name, command, log_name, schedule, extra_schedules from Crontabs order by id"
    )
    while batch := rows.fetchmany(1000):
        records = {table: [] for table in TABLES}
        for row_id, name, command, log_name, schedule, extras in batch:
            task = {"command": command, "log": log_name, "name": name}
            records["tasks"].append(record(row_id, task))
            schedules = [schedule, *(extra["schedule"] for extra in json.loads(extras or "[]"))]
            for number, expression in enumerate(schedules):
                trigger = {"schedule": expression, "timezone": "Asia/Shanghai"}
                records["triggers"].append(record(row_id * 100 + number, trigger))
        yield from records.items()


def insert(db, table, records):
    db.executemany(f"insert into {table} values (?, ?, ?)", records)


def copy(db, table, records):
    with db.cursor().copy(f"copy {table} from stdin") as stream:
        for each in records:
            stream.write_row(each)


def store(target, records_by_table):
    driver, write = ("psycopg", copy) if "://" in target else ("sqlite3", insert)
    with import_module(driver).connect(target) as db:
        for table in TABLES:
            db.execute(f"create table {table} (id bigint primary key, spec text, digest text)")
        for table, records in records_by_table:
            write(db, table, records)


if __name__ == "__main__":
    store(sys.argv[2], batches(sys.argv[1]))
