"""Fresh cookies take the places of the stale ones that have the same key, such as `pt_pin`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronledger.model.accounts import accounts_named, identity_keys
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import PADDING

_Account = tuple[str | None, str]  # a variable, and what follows the key


class Entry(NamedTuple):
    """A line of a file or of a paste, or an item of the panel's export."""

    number: int  # from 1
    name: str | None
    row: EnvRow | None = None
    left_because: Phrase | None = None


class Outcome(NamedTuple):
    """What became of an entry, or of a second row that has its account."""

    number: int
    name: str | None
    what: str  # added, replaced, unchanged or left; double_disabled or double_kept
    row: EnvRow | None = None  # as it is afterwards
    left_because: Phrase | None = None
    was_disabled: bool = False
    account: str | None = None  # only of a well-known key: another's value may be a secret

    @property
    def stays_disabled(self) -> bool:
        return self.was_disabled and not (self.row and self.row.enabled)


def parse_key(text: str) -> str:
    key = text.strip(PADDING).rstrip("=＝")
    if not re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII):
        raise Refusal("env_match_key_invalid")
    return key


def suggested_key(bundle: Bundle, entries: Sequence[Entry]) -> str | None:
    """A well-known key that the entries share with their variable's rows, or that repeats in them.

    Of several, it is the one that tells the most accounts apart.
    """
    offered = [entry.row for entry in entries if entry.row]
    names = {row.name for row in offered}
    present = [row for row in bundle.rows if None in names or row.name in names]

    def accounts(rows: list[EnvRow], key: str) -> Counter[_Account]:
        return Counter(
            (None if None in names else row.name, account)
            for row in rows
            for account in set(accounts_named(row.value or "", key))
        )

    keys = sorted({key for row in offered for key in identity_keys(row.value or "")})
    found = {key: (accounts(offered, key), accounts(present, key)) for key in keys}
    keys.sort(key=lambda key: (key != "pt_pin", -len(found[key][0] | found[key][1])))
    for key in keys:
        new, old = found[key]
        if {name for name, _ in new} & {name for name, _ in old}:
            return key
    return keys[0] if keys and max(found[keys[0]][0].values(), default=0) > 1 else None


def take_accounts(
    bundle: Bundle, entries: Sequence[Entry], key: str, *, enable: bool
) -> Iterator[Outcome]:
    """Each entry has a row. Where an account comes twice, the later one counts."""
    places = defaultdict(list)
    for place, row in enumerate(bundle.rows):
        for account in set(accounts_named(row.value or "", key)):
            places[row.name, account].append(place)
    offers: list[tuple[int, EnvRow, str]] = []
    for entry in entries:
        assert entry.row
        try:
            offers += [(entry.number, *each) for each in _one_by_one(entry.row, key)]
        except _LeftOut as left:
            yield Outcome(entry.number, entry.name, "left", left_because=left.phrase)
    by_rank = sorted(offers, key=lambda offer: offer[1].enabled)
    chosen = {(offer[1].name, offer[2]): offer for offer in by_rank}
    is_a_name = bool(identity_keys(f"{key}=x"))
    for offer in offers:
        number, row, account = offer
        outcome = Outcome(number, row.name, "left", account=account if is_a_name else None)
        try:
            if (other := chosen[row.name, account]) is not offer:
                raise _LeftOut(Phrase("left_account_again", number=other[0]))
            if held := places[row.name, account]:
                yield from _replace(bundle, held, row, key, outcome, enable=enable)
            else:
                yield outcome._replace(what="added", row=bundle.add(row))
        except _LeftOut as left:
            yield outcome._replace(left_because=left.phrase)


class _LeftOut(Exception):
    def __init__(self, phrase: Phrase) -> None:
        self.phrase = phrase


def _one_by_one(row: EnvRow, key: str) -> list[tuple[EnvRow, str]]:
    """A row for each account in the value, which may join several by & or by line ends."""
    parts = [row.value or ""]
    if not (count := len(accounts_named(parts[0], key))):
        raise _LeftOut(Phrase("left_without_key", field=key))
    if count > 1:
        for separator in "\n&":
            parts = [
                each
                for part in parts
                for each in (part.split(separator) if accounts_named(part, key)[1:] else [part])
            ]
    parts = [text for part in parts if (text := part.strip(PADDING + "&"))]
    named = [set(accounts_named(part, key)) for part in parts]
    if any(len(each) != 1 for each in named):
        raise _LeftOut(Phrase("left_accounts_run_together"))
    return [(row._replace(value=part), each.pop()) for part, each in zip(parts, named, strict=True)]


def _replace(
    bundle: Bundle, places: list[int], fresh: EnvRow, key: str, outcome: Outcome, *, enable: bool
) -> Iterator[Outcome]:
    """One row gets the value. Any other that has only this account is disabled."""
    rows = bundle.rows
    place = min(places, key=lambda each: (rows[each].value != fresh.value, not rows[each].enabled))
    old, others = rows[place], [each for each in places if each != place and rows[each].enabled]
    value = _with_account(old, fresh.value or "", key)
    if not fresh.enabled and (others or (old.enabled and value != old.value)):
        raise _LeftOut(Phrase("left_disabled_there"))
    alone = [each for each in others if len(set(accounts_named(rows[each].value or "", key))) == 1]
    enabled = old.enabled or bool(alone) or (enable and fresh.enabled)
    rows[place] = old._replace(value=value, enabled=enabled, skipped=old.skipped and not enabled)
    what = "unchanged" if value == old.value else "replaced"
    yield outcome._replace(what=what, row=rows[place], was_disabled=not old.enabled)
    for each in others:
        rows[each] = rows[each]._replace(enabled=each not in alone)
        what = "double_disabled" if each in alone else "double_kept"
        yield outcome._replace(what=what, row=rows[each])


def _with_account(row: EnvRow, fresh: str, key: str) -> str:
    """The row's other accounts stay. A sign that the fresh value has too separates none."""
    account = accounts_named(fresh, key)[0]
    separators = "".join(sign for sign in "&\n" if sign not in fresh)
    parts = re.split(f"([{separators}])", row.value or "") if separators else [row.value or ""]
    for index, part in enumerate(parts):
        if account in (named := set(accounts_named(part, key))):
            if len(named) > 1:
                raise _LeftOut(Phrase("left_row_runs_together", row=row.id))
            # Half of a cookie that a chat has broken in two must not replace a whole one.
            if (had := _fields_beside(key, part)) and not had & _fields_beside(key, fresh):
                raise _LeftOut(Phrase("left_incomplete", row=row.id, field=key))
            parts[index] = fresh
    return "".join(parts)


def _fields_beside(key: str, value: str) -> set[str]:
    found = re.findall(r"(?a)(?:^|[;&\n]) *([\w.-]+)=[^;&\n]", value)
    return {field.lower() for field in found} - {key.lower()}
