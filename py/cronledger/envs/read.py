"""Env rows for somebody who need not see their values."""

import hashlib
import hmac
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypedDict
from urllib.parse import unquote

from cronledger.envs.accounts import accounts_in, doubles
from cronledger.envs.listing import RowChoice, listed, one_row
from cronledger.envs.versions import newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import PADDING
from cronledger.store.policy import Actor, authorize, may, perform
from cronledger.store.targets import named


class DescribedRow(TypedDict):
    id: int
    name: str | None
    place: int | None  # its number in `desi` and `conc`
    last_place: int | None  # a later one if its value has an &
    state: str  # active, disabled or unusable
    remark: str


def describe(rows: Iterable[EnvRow]) -> Iterator[DescribedRow]:
    """Never a value."""
    places: Counter[str | None] = Counter()
    for row in rows:
        place = last_place = None
        state = "unusable" if row.enabled else "disabled"
        if row.is_active:
            place, state = places[row.name] + 1, "active"
            places[row.name] += accounts_in(row)
            last_place = places[row.name]
        yield DescribedRow(
            id=row.id,
            name=row.name,
            place=place,
            last_place=last_place,
            state=state,
            remark=row.remark or "",
        )


class Account(NamedTuple):
    row: DescribedRow
    above_id: int | None  # its neighbours of the same name
    below_id: int | None
    changed_at_ms: int | None  # none if a panel did not say
    double_of: int | None  # an earlier active row that has the same account


def accounts_by_name(
    bundle: Bundle, search: str = "", row_ids: Collection[int] | None = None
) -> list[Account]:
    """Names in the order of their first rows. The search is in names and remarks."""
    groups = defaultdict(list)
    for row in describe(bundle.rows):
        groups[row["name"]].append(row)
    times = {env.row.id: env.changed_at_ms or None for env in listed(bundle)}
    firsts = {row.id: first for row, first in doubles(bundle.rows).items()}
    accounts = []
    for rows in groups.values():
        ids = [None, *(row["id"] for row in rows), None]
        accounts += [
            Account(row, ids[place], ids[place + 2], times[row["id"]], firsts.get(row["id"]))
            for place, row in enumerate(rows)
            if search.lower() in f"{row['name'] or ''}\n{row['remark']}".lower()
            and (row_ids is None or row["id"] in row_ids)
        ]
    return accounts


def search_values(actor: Actor, secret_store: SecretStore, text: str) -> list[Account]:
    """The rows whose values have the text, in either case, and percent-encoded or not.

    A search can spell out any value, so it is audited as a reading of them all, without the text.
    """
    authorize(actor, "env.read")
    if not (text := text.strip(PADDING)):
        raise Refusal("env_search_is_empty")
    bundle, plain = newest(actor, secret_store, with_values=True), unquote(text).casefold()
    found = {
        row.id
        for row in bundle.rows
        if text.casefold() in (row.value or "").casefold()
        or plain in unquote(row.value or "").casefold()
    }
    return accounts_by_name(bundle, row_ids=found)


def authorize_rows(
    actor: Actor, secret_store: SecretStore, operation: str, choice: RowChoice
) -> None:
    authorize(actor, operation, lambda: _audit_target(actor, secret_store, choice))


def read_rows(actor: Actor, secret_store: SecretStore, choice: RowChoice) -> list[EnvRow]:
    """With their values. The audit event names the rows."""
    target = _audit_target(actor, secret_store, choice)
    perform(actor, "begin_environment_change", operation="env.read", target=target)
    return choice.find(newest(actor, secret_store, with_values=False))


def read_account(actor: Actor, secret_store: SecretStore, row_id: int) -> EnvRow:
    (row,) = read_rows(actor, secret_store, one_row(row_id))
    return row


def _audit_target(actor: Actor, secret_store: SecretStore, choice: RowChoice) -> str:
    """It names the rows, since the store must not learn a variable's name."""
    ids = choice.ids
    if not ids and may(actor, "env.list"):
        with suppress(Refusal):
            ids = [row.id for row in choice.find(newest(actor, secret_store, with_values=False))]
    return named(f"row {each}" for each in ids) if ids else "a variable by name"


def fingerprint(bundle: Bundle, row_id: int) -> str:
    """It changes with the row. It is keyed, so that no value can be guessed from it."""
    (row,) = one_row(row_id).find(bundle)
    texts = ascii((row.name, row.value, row.remark or "")).encode()
    return hmac.new(bundle.salt.encode(), texts, hashlib.sha256).hexdigest()[:20]


def require_as_seen(bundle: Bundle, row_id: int, seen: str) -> None:
    if fingerprint(bundle, row_id) != seen:
        raise Refusal("edited_meanwhile")
