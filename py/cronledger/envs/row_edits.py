"""Env rows one at a time, for somebody who looks at them first, and need not see their values."""

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cronledger.envs import listing
from cronledger.envs.versions import DescribedRow, RowChoice, describe, newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.store.policy import Actor, perform


class Account(NamedTuple):
    row: DescribedRow
    above_id: int | None  # its neighbours of the same name
    below_id: int | None


def accounts_by_name(bundle: Bundle, search: str = "") -> list[Account]:
    """Names in the order of their first rows. The search is in names and remarks."""
    groups = defaultdict(list)
    for row in describe(bundle.rows):
        groups[row["name"]].append(row)
    accounts = []
    for rows in groups.values():
        ids = [None, *(row["id"] for row in rows), None]
        accounts += [Account(row, ids[place], ids[place + 2]) for place, row in enumerate(rows)]
    return [
        each
        for each in accounts
        if search.lower() in f"{each.row['name'] or ''}\n{each.row['remark']}".lower()
    ]


def read_account(actor: Actor, secret_store: SecretStore, row_id: int) -> EnvRow:
    """The audit event names the row."""
    perform(actor, "begin_environment_change", operation="env.read", target=f"row {row_id}")
    (row,) = RowChoice(None, row_id).find(newest(actor, secret_store, with_values=False))
    return row


def fingerprint(bundle: Bundle, row: EnvRow) -> str:
    """Keyed, so that no value can be guessed from it."""
    texts = ascii((row.name, row.value, row.remark or "")).encode()
    return hmac.new(bundle.salt.encode(), texts, hashlib.sha256).hexdigest()[:20]


def add_accounts(bundle: Bundle, name: str, values: Iterable[str], remark: str) -> None:
    _require_a_name(name)
    rows = [EnvRow(0, name, value, remark or None, enabled=True) for value in values]
    if not rows:
        raise Refusal("value_missing")
    listing.append(bundle, rows)


def edit_account(
    bundle: Bundle, row_id: int, seen: str, name: str, value: str | None, remark: str
) -> None:
    """`seen` is the fingerprint that it had. No value leaves that as it is."""
    _require_a_name(name)
    (row,) = RowChoice(None, row_id).find(bundle)
    edited = row._replace(name=name, value=row.value if value is None else value)
    if remark != (row.remark or ""):
        edited = edited._replace(remark=remark)
    if edited != row and seen != fingerprint(bundle, row):
        raise Refusal("edited_meanwhile")
    listing.edit(bundle, {row_id}, lambda _: edited)


def put_before(bundle: Bundle, row_id: int, other_id: int) -> None:
    """To ask for it twice is the same as once."""
    ids = [row.id for row in bundle.rows]
    for each in (row_id, other_id):
        RowChoice(None, each).find(bundle)
    if ids.index(row_id) > ids.index(other_id):
        listing.pin(bundle, {row_id}, is_pinned=other_id in bundle.pinned_ids)
        ids = [row.id for row in bundle.rows if row.id != row_id]
        listing.move(bundle, row_id, ids.index(other_id))


def _require_a_name(name: str) -> None:
    if not is_shell_identifier(name):
        raise Refusal("env_name_invalid")
