"""Runs of a script with no task, on either engine."""


def begin_script_run(db, path="a.py", subject="admin", task_key=None):
    """Returns the newest one's id."""
    asked = {"project_id": "p", "target": path, "path": path, "task_key": task_key}
    db.ask("begin_script_run", subject, **asked)
    return db.value("select max(audit_key) from script_runs")
