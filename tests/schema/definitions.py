"""Work out the text of the generated migration."""

import re
from collections import defaultdict

from tests.schema.compare import differences
from tests.schema.scratch import GENERATED_KINDS, kind_of
from tests.schema.statements import SchemaError

HEADER = "-- Generated from schema/ by `make generated`. Edit the subject files, not this one.\n"
NO_CHANGE = f"{HEADER}-- No view, routine, guard or comment changes on this engine.\n"
BY_HAND = (
    "Tables, indexes, constraints and seed rows are not generated."
    " Write that change in a migration by hand, and in its subject file."
)


def generated_migration(scratch, wanted, earlier, later):
    """What must run between these migrations, so that they end in the wanted schema."""
    with scratch.empty():
        scratch.migrate(earlier)
        by_hand = _hand_written(differences(scratch, wanted))
        if by_hand and not later:
            raise _error(*by_hand, BY_HAND)
        text = _script(scratch, wanted)
        try:
            scratch.migrate({"the generated migration": text} | later)
        except SchemaError as error:
            raise _error(str(error), *by_hand) from None
        left = differences(scratch, wanted)
        if by_hand := _hand_written(left):
            raise _error(*by_hand, BY_HAND)
        if left:
            raise _error(*left.values(), "Does a migration after the generated one change it?")
    return text


def _script(scratch, wanted):
    found = scratch.definitions()
    dropped = _to_drop(scratch, found, wanted.definitions)
    drops = [scratch.drop(key) for key in dropped]
    for key in dropped:  # which takes its comments along
        found.pop(key)
        name = key.split()[1]
        for comment in [each for each in found if _is_comment_on(each, key, name)]:
            found.pop(comment)
    for key in sorted(found.keys() - wanted.definitions.keys()):
        if kind_of(key) == "comment":
            drops.append(scratch.drop(key))

    creates = [
        statement.comment + (_replacing(statement.text) if key in found else statement.text)
        for key, statement in wanted.statements.items()
        if kind_of(key) in GENERATED_KINDS and found.get(key) != wanted.definitions[key]
    ]
    if not drops and not creates:
        return NO_CHANGE
    parts = [HEADER, scratch.preamble, "\n".join(drops), *creates]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def _to_drop(scratch, found, wanted):
    """What is gone or cannot be replaced, each after all that depends on it."""
    dependants, dropped = defaultdict(list), []
    for key, dependant in sorted(scratch.dependants()):
        dependants[key].append(dependant)

    def drop(key):
        for dependant in dependants.pop(key, []):
            if kind_of(dependant) not in GENERATED_KINDS:
                raise _error(f"{key} must be dropped, but {dependant} uses it", BY_HAND)
            drop(dependant)
        if key not in dropped:
            dropped.append(key)

    for key, old in sorted(found.items()):
        if kind_of(key) in ("view", "function", "trigger") and _must_go(old, wanted.get(key)):
            drop(key)
    return dropped


def _must_go(old, new):
    if old == new:
        return False
    return new is None or old.shape is None or old.shape != new.shape[: len(old.shape)]


def _is_comment_on(comment, key, name):
    is_on_column = kind_of(key) == "view" and comment.startswith(f"comment on column {name}.")
    return is_on_column or comment == f"comment on {key}"


def _replacing(text):
    return re.sub(r"(?i)\Acreate\b", "create or replace", text)


def _hand_written(sentences):
    return [sentence for key, sentence in sentences.items() if kind_of(key) not in GENERATED_KINDS]


def _error(*lines):
    return SchemaError("\n".join(lines))
