"""The texts of messages.toml and parts.toml, read when one is first needed."""

from collections.abc import Sequence
from typing import Any

from cronledger.model.errors.catalog import Listed
from cronledger.model.tables import read_table


def texts_in(file_name: str) -> dict[str, Any]:
    return read_table(f"notifications/{file_name}")


def names_in_words(names: Sequence[str], count: int, language: str) -> str:
    """Lists the names, and says how many more there are of `count`."""
    listed, more = Listed(names).text(language), count - len(names)
    and_more = parts_in(language, "common")["and_more"]
    return and_more.format(names=listed, more=more) if more else listed


def parts_in(language: str, table: str) -> dict[str, str]:
    return {key: texts[language] for key, texts in texts_in("parts.toml")[table].items()}
