"""Compare what the subject files define with what migrations have made."""

import re
from typing import NamedTuple

from tests.schema.statements import words
from tests.schema.subjects import statements_of


class Wanted(NamedTuple):
    statements: dict  # by key, in an order in which they can be run
    definitions: dict  # by key, as the engine reports them, with the seed rows
    seeded_tables: list


def wanted_schema(scratch, files):
    with scratch.empty():
        ordered = scratch.build(statements_of(files))
        inserts = " ".join(words(each.text) for each in ordered if not each.key)
        seeded = sorted(set(re.findall(r"\binsert into (\w+)", inserts)))
        statements = {each.key: each for each in ordered if each.key}
        return Wanted(statements, found_in(scratch, seeded), seeded)


def found_in(scratch, seeded_tables):
    found = scratch.definitions()
    for table in seeded_tables:
        if f"table {table}" in found:
            found |= scratch.rows(table)
    return found


def differences(scratch, wanted):
    """A sentence for each object that differs, by its key."""
    found, sentences = found_in(scratch, wanted.seeded_tables), {}
    for key in sorted(found.keys() | wanted.definitions.keys()):
        if key not in found:
            sentences[key] = f"{key} is in the subject files, but the migrations do not make it"
        elif key not in wanted.definitions:
            sentences[key] = f"{key} is made by the migrations, but is in no subject file"
        elif found[key] != wanted.definitions[key]:
            sentences[key] = f"{key} differs between its subject file and the migrations"
    return sentences
