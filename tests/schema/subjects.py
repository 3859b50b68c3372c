"""The subject files: sql/ENGINE/schema/, which people edit."""

from cronledger.model.resources import SQL
from tests.schema.statements import SchemaError, split


def subject_files(engine):
    """The text of each, by its path under schema/."""
    folder = SQL / engine / "schema"
    paths = sorted(folder.rglob("*.sql"))
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}


def statements_of(files):
    """In reading order. No object may be defined twice, so no routine is overloaded."""
    statements = [each for name, text in files.items() for each in split(text, name)]
    places = {}
    for each in statements:
        if each.key in places:
            raise SchemaError(f"{each.place}: {each.key} is also at {places[each.key]}.")
        if each.key:
            places[each.key] = each.place
        elif not each.text.lower().startswith(("insert ", "with ", "alter table ")):
            raise SchemaError(
                f"{each.place}: a subject file holds CREATE (without OR REPLACE), COMMENT ON,"
                " ALTER TABLE and INSERT."
            )
    return statements
