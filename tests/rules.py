"""The names of the rules that each engine's schema holds today."""

import re
from pathlib import Path

_NAMED = re.compile(
    r"(?m)\bconstraint (?!trigger)(\w+)\s+(?:check|primary|unique|foreign)"
    r"|create unique index (\w+)|(?:raise\(abort, |refuse\w*\()'(\w+)'"
)
_APPEND_ONLY = re.compile(r"truncate on (\w+)\nexecute function refuse_change\(\)")

# The keys of task_edits, which no insert reaches.
_OF_A_CLOSED_TABLE = {"edit_is_sealed_once", "edit_seals_one_revision"}


def rules_of(engine):
    folder = Path(__file__).parents[1] / "sql" / engine / "schema"
    text = "\n".join(path.read_text("utf-8") for path in folder.rglob("*.sql"))
    append_only = {f"{table}_append_only" for table in _APPEND_ONLY.findall(text)}
    named = set(map("".join, _NAMED.findall(text))) | append_only
    if engine == "postgres":  # which also picks names in CASE expressions
        named |= {rule for rule in rules_of("sqlite") if f"'{rule}'" in text}
        named.add("database_is_utf8")  # the first migration checks it, and leaves nothing behind
    return named - _OF_A_CLOSED_TABLE
