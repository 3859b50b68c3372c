"""Daily work on a Project's environment. A change is one new version, and no task revision."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypedDict, TypeVar

from cronledger.keys.vault import Vault
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.refusal import Refusal
from cronledger.model.task_line import is_shell_identifier
from cronledger.store.policy import Actor, authorize, perform, require_allowed, verdict_of
from cronledger.store.readiness import writing

_Result = TypeVar("_Result")


class _Unchanged(Exception):
    """Rolls back a change that has turned out to be none."""


class Address(NamedTuple):
    """A whole variable, or one row of it."""

    name: str | None
    row_id: int | None = None

    def find(self, bundle: Bundle) -> list[EnvRow]:
        found = [
            row
            for row in bundle.rows
            if self.name in (None, row.name) and self.row_id in (None, row.id)
        ]
        if not found and self.row_id is not None:
            raise Refusal("env_row_unknown", row=self.row_id)
        if not found:
            raise Refusal("env_unknown", name=self.name)
        return found


def newest(actor: Actor, vault: Vault, *, with_values: bool, operation: str = "env.list") -> Bundle:
    """A reading of the values is audited."""
    if with_values:
        perform(actor, "begin_environment_change", operation="env.read")
    else:
        authorize(actor, operation)
    return vault.open(actor.store.call("environment", project_id=actor.project_id)["secret_ref"])


class DescribedRow(TypedDict):
    id: int
    name: str | None
    place: int | None  # its number among the active rows of its name
    state: str  # active, disabled or unusable
    remark: str


def describe(rows: Iterable[EnvRow]) -> Iterator[DescribedRow]:
    """Never a value."""
    places: Counter[str | None] = Counter()
    for row in rows:
        if row.is_active:
            places[row.name] += 1
            place, state = places[row.name], "active"
        else:
            place, state = None, "unusable" if row.enabled else "disabled"
        remark = row.remark or ""
        yield DescribedRow(id=row.id, name=row.name, place=place, state=state, remark=remark)


def change(
    actor: Actor, vault: Vault, edit: Callable[[Bundle], _Result], operation: str = "env.edit"
) -> tuple[_Result, int | None]:
    """Edit the newest version under the Project's lock. Also returns the new version, if any."""
    store = actor.store
    try:
        with writing(store):
            verdict = verdict_of(actor, "begin_environment_change", operation=operation)
            if verdict["outcome"] == "allowed":
                base = store.call("environment", project_id=actor.project_id)
                bundle = vault.open(base["secret_ref"])
                before = list(bundle.rows)
                result = edit(bundle)
                if bundle.rows == before and operation == "env.edit":
                    raise _Unchanged
                bundle.check()
                ref = vault.next_ref(actor.project_id)
                vault.keep(ref, bundle)
                store.call(
                    "append_environment", after_position=base["position"], secret_ref=str(ref)
                )
    except _Unchanged:
        return result, None
    require_allowed(verdict)
    return result, ref.version


def _replace(bundle: Bundle, rows: Iterable[EnvRow]) -> list[EnvRow]:
    """Each row keeps its place."""
    by_id = {row.id: row for row in rows}
    bundle.rows = [by_id.get(row.id, row) for row in bundle.rows]
    return list(by_id.values())


def set_value(
    bundle: Bundle, address: Address, value: str, remark: str | None, *, add: bool
) -> list[EnvRow]:
    """The row that was set, and then any accounts that were disabled in its favour."""
    if address.name is not None and not is_shell_identifier(address.name):
        raise Refusal("env_name_invalid")
    if address.row_id is not None:
        rows = address.find(bundle)
    else:
        rows = [row for row in bundle.rows if row.name == address.name and row.enabled and not add]
    if not rows:
        return [bundle.add(EnvRow(0, address.name, value, remark, enabled=True))]
    first, *others = rows
    first = first._replace(value=value, remark=first.remark if remark is None else remark)
    return _replace(bundle, [first, *(row._replace(enabled=False) for row in others)])


def set_enabled(bundle: Bundle, address: Address, *, enabled: bool) -> list[EnvRow]:
    rows = address.find(bundle)
    if enabled and not all(is_shell_identifier(row.name or "") for row in rows):
        raise Refusal("env_name_invalid")
    return _replace(
        bundle, (row._replace(enabled=enabled, skipped=row.skipped and not enabled) for row in rows)
    )


def remove(bundle: Bundle, address: Address) -> list[EnvRow]:
    removed = address.find(bundle)
    ids = {row.id for row in removed}
    bundle.rows = [row for row in bundle.rows if row.id not in ids]
    return removed
