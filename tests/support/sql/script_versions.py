"""The versions of scripts, on either engine. A number stands for a text."""


def digest(text):
    return f"{text:040x}"


def begin(db, operation="script.write", subject="admin"):
    return db.ask("record_file_change", subject, project_id="p", operation=operation, path="1")


def _call(db, routine, *arguments):
    marks = ", ".join("?" * len(arguments))
    if db.engine == "sqlite":
        db.run(f"insert into {routine} values ({marks or 'null'})", *arguments)
    else:
        db.run(f"select {routine}({marks})", *arguments)


def put_version(db, text, origin="saved", size=1, path="a.py"):
    named = digest(text) if isinstance(text, int) else text
    _call(db, "put_script_version", path, origin, named, size, None)


def put_edit(db, text, state="kept", path="a.py"):
    _call(db, "put_script_edit", path, 1, state, digest(text), None)


def finish(db):
    _call(db, "finish_script_change")


def make_old(db, days, since_key=0):
    """Moves the audit events from this key on into the past."""
    aging = f"update audit_events set occurred_at_ms = occurred_at_ms - {days * 86_400_000}"
    if db.engine == "postgres":
        opening = "drop trigger append_only on audit_events"
        closing = db.value(
            "select pg_get_triggerdef(oid) from pg_trigger"
            " where tgname = 'append_only' and tgrelid = 'audit_events'::regclass"
        )
    else:
        opening = "drop trigger audit_events_no_update"
        closing = db.value("select sql from sqlite_schema where name = 'audit_events_no_update'")
    for statement in (opening, f"{aging} where audit_key >= {since_key}", closing):
        db.run(statement)
