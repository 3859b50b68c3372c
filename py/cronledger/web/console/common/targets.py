"""What a refused page was about, for the audit trail. Never a command, or an Env's name."""

from flask import request

from cronledger.store.targets import named

# By the first word of an operation: the parameters that name its target.
_PARAMETERS = {
    "task": ("task", "event"),
    "setting": ("event",),
    "script": ("path",),
    "grant": ("holder",),
    "app": ("name",),
    "channel": ("name",),
    "library": ("name", "event"),
}


def target_of(operation: str) -> str:
    """Names the request's target as the commands do, or else gives the page's path."""
    # A bare number would read as a task's, unless the operation says what it is.
    forms = {
        "row_id": "row {}",
        "run_id": "{}" if operation == "run.stop" else "run {}",
        "subscription_id": "{}" if operation.startswith("subscription.") else "subscription {}",
    }
    parts = (request.view_args or {}).items()
    names = [forms.get(key, "{}").format(part) for key, part in parts if key != "project"]
    for key in _PARAMETERS.get(operation.partition(".")[0], ()):
        names += request.values.getlist(key)
    return named(filter(None, names)) or request.path
