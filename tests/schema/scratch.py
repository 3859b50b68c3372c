"""What the scratch databases of both engines have in common."""

from typing import NamedTuple

from tests.schema.statements import SchemaError

GENERATED_KINDS = ("view", "function", "trigger", "comment")


class Definition(NamedTuple):
    text: str
    # What CREATE OR REPLACE must keep, and may add to. None if the object cannot be replaced.
    shape: list | None = None


class Scratch:
    """A database in which nothing is kept. Each engine adds `empty`, `execute`, `attempt`,
    `definitions` and `dependants`."""

    preamble = ""  # of a migration

    def migrate(self, scripts):
        for name, script in scripts.items():
            if error := self.attempt(script):
                raise SchemaError(f"{name}: {error}")

    def build(self, statements):
        """Runs the subject files' statements, and returns them in an order that works.

        The files are in reading order, so whatever fails waits for the next round.
        """
        done, waiting = [], sorted(statements, key=lambda each: kind_of(each.key) == "trigger")
        while waiting:
            errors = {each: error for each in waiting if (error := self.attempt(each.text))}
            if len(errors) == len(waiting):
                raise SchemaError(_first_causes(errors))
            done += [each for each in waiting if each not in errors]
            waiting = list(errors)
        return done

    def rows(self, table):
        """Seed rows, in the form of definitions."""
        found = self.execute(f"select * from {table}")
        return {f"row {tuple(row)} of {table}": Definition("") for row in found}


def kind_of(key):
    return key and key.split()[0]


def _first_causes(errors):
    """Without the statements that only wait for another that failed."""
    names = {each: each.key.split()[1] for each in errors if each.key}
    causes = {
        each: error
        for each, error in errors.items()
        if not any(
            name in error.replace('"', " ").replace("(", " ").split()
            for other, name in names.items()
            if other != each
        )
    }
    return "\n".join(f"{each.place}: {error}" for each, error in (causes or errors).items())
