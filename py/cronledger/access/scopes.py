"""The scopes of apps and runs, and what to tell whoever gives one."""

from collections.abc import Collection

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.store.policy import Actor


def scopes_in(*texts: str) -> list[str]:
    """Splits the texts into scopes, at commas and spaces."""
    return " ".join(texts).replace(",", " ").split()


def code_scopes(actor: Actor) -> list[str]:
    """Lists the scopes whose holder can decide what code runs."""
    return [row["scope"] for row in actor.store.rows("code_scopes")]


def code_warning(actor: Actor, given: Collection[str]) -> Phrase | None:
    found = [scope for scope in code_scopes(actor) if scope in given]
    return Phrase("scopes_write_code", scopes=Listed(found)) if found else None
