"""What a statement costs, counted and not timed."""


def work_of(db, action):
    """Steps of SQLite's machine, or rows that PostgreSQL read from the tables that grow."""
    if db.engine == "sqlite":
        steps = []
        db.connection.set_progress_handler(lambda: steps.append(1), 1)
        action()
        db.connection.set_progress_handler(None, 0)
        return len(steps)
    rows_read = (
        "select sum(seq_tup_read + idx_tup_fetch) from pg_stat_xact_user_tables"
        " where relname ~ '^(task|trigger|execution|legacy_adoption_tasks)'"
    )
    before = db.value(rows_read)
    action()
    return db.value(rows_read) - before
