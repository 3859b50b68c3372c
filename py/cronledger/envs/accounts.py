"""A variable's accounts as `desi` and `conc` count them: by every `&`, and not by rows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from cronledger.model.accounts import identity_of
from cronledger.model.environment import EnvRow


def accounts_in(row: EnvRow) -> int:
    return (row.value or "").count("&") + 1 if row.is_active else 0


def split_warnings(rows: Iterable[EnvRow]) -> dict[str, str]:
    """Warns, by name, of each variable whose several rows hold more accounts than rows."""
    row_counts: Counter[str] = Counter()
    accounts: Counter[str] = Counter()
    for row in rows:
        if row.is_active:
            row_counts[str(row.name)] += 1
            accounts[str(row.name)] += accounts_in(row)
    return {
        name: f"Warning: the {count:,} rows of {name} are {accounts[name]:,} accounts to `desi` and"
        " `conc`, which split at every & in a value. `env list` shows their places."
        for name, count in row_counts.items()
        if 1 < count < accounts[name]
    }


def doubles(rows: Iterable[EnvRow]) -> dict[EnvRow, int]:
    """Maps each active row that repeats an earlier row's account to that row's id."""
    firsts: dict[tuple[str | None, str], int] = {}
    found = {
        row: firsts.setdefault((row.name, identity), row.id)
        for row in rows
        if row.is_active and (identity := identity_of(row.value))
    }
    return {row: first for row, first in found.items() if first != row.id}


def account_warnings(rows: Sequence[EnvRow]) -> list[str]:
    """Warns of split and repeated accounts, at most once of each kind for a variable."""
    doubled = {
        row.name: f"Warning: rows {first} and {row.id} of {row.name} look like one account, which"
        " would run twice. `env list` shows them."
        for row, first in doubles(rows).items()
    }
    return [*split_warnings(rows).values(), *doubled.values()]
