"""A variable's accounts as `desi` and `conc` count them: by every `&`, and not by rows."""

from collections import Counter
from collections.abc import Iterable

from cronledger.model.environment import EnvRow


def accounts_in(row: EnvRow) -> int:
    return (row.value or "").count("&") + 1 if row.is_active else 0


def split_warnings(rows: Iterable[EnvRow]) -> dict[str, str]:
    """By name. One row of several accounts is the usual way to write them, and no surprise."""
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
