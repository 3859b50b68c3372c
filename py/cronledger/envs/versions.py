"""Daily work on a Project's environment. A change is one new version, and no task revision."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypedDict, TypeVar

from cronledger.envs.accounts import accounts_in, split_warnings
from cronledger.envs.changes import ChangedRow, RowChange, losses, row_changes
from cronledger.keys.secret_store import SecretStore, parsed_ref
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.store.policy import Actor, authorize, perform, require_allowed, verdict_of
from cronledger.store.readiness import writing

_Result = TypeVar("_Result")


class _Unchanged(Exception):
    """Rolls back a change that has turned out to be none."""


class RevisionRow(TypedDict):
    status: str  # created, or existing
    version: int | None
    previous_version: int | None
    lost: list[ChangedRow]


@dataclass(frozen=True)
class EnvChange(Generic[_Result]):
    """What an edit did, or would do."""

    result: _Result
    lost: list[RowChange]
    previous_version: int | None
    version: int | None = None  # none while nothing is written
    warnings: Sequence[str] = ()  # about the variables that it changes

    def shown(self) -> RevisionRow:
        return RevisionRow(
            status="created" if self.version else "existing",
            version=self.version,
            previous_version=self.previous_version,
            lost=[change.shown() for change in self.lost],
        )


# Is shown a trial of an edit, and raises a refusal to stop it.
Ask = Callable[[EnvChange[_Result]], None]


class RowChoice(NamedTuple):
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


def newest(
    actor: Actor, secret_store: SecretStore, *, with_values: bool, operation: str = "env.list"
) -> Bundle:
    """A reading of the values is audited."""
    if with_values:
        perform(actor, "begin_environment_change", operation="env.read", target=None)
    else:
        authorize(actor, operation)
    return secret_store.open(
        actor.store.call("environment", project_id=actor.project_id)["secret_ref"]
    )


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


def change(
    actor: Actor,
    secret_store: SecretStore,
    edit: Callable[[Bundle], _Result],
    operation: str = "env.edit",
) -> tuple[_Result, int | None]:
    """`revise`, for a caller that wants only the edit's result and the new version, if any."""
    done = revise(actor, secret_store, edit, operation)
    return done.result, done.version


def revise(
    actor: Actor,
    secret_store: SecretStore,
    edit: Callable[[Bundle], _Result],
    operation: str = "env.edit",
    *,
    target: str | None = None,
    ask: Ask[_Result] | None = None,
) -> EnvChange[_Result]:
    """Edit the newest version under the Project's lock.

    With `ask`, the edit is first tried with no lock held, and may then lose no more than it did.
    """
    store, trial = actor.store, None
    if ask:
        authorize(actor, operation)
        base = store.call("environment", project_id=actor.project_id)
        trial, _ = _try(secret_store, base["secret_ref"], edit, operation)
        ask(trial)
    try:
        with writing(store):
            verdict = verdict_of(
                actor, "begin_environment_change", operation=operation, target=target
            )
            if verdict["outcome"] == "allowed":
                base = store.call("environment", project_id=actor.project_id)
                done, bundle = _try(secret_store, base["secret_ref"], edit, operation)
                if trial and not set(done.lost) <= set(trial.lost):
                    raise Refusal("envs_changed_meanwhile")
                if bundle is None:
                    raise _Unchanged
                ref = secret_store.next_ref(actor.project_id)
                secret_store.keep(ref, bundle)
                store.call(
                    "append_environment", after_position=base["position"], secret_ref=str(ref)
                )
    except _Unchanged:
        return done
    require_allowed(verdict)
    for warning in done.warnings:
        give_notice(warning)
    return replace(done, version=ref.version)


def _try(
    secret_store: SecretStore,
    secret_ref: str | None,
    edit: Callable[[Bundle], _Result],
    operation: str,
) -> tuple[EnvChange[_Result], Bundle | None]:
    """With the bundle to keep, if there is a reason to keep one."""
    bundle = secret_store.open(secret_ref)
    before, pinned = list(bundle.rows), bundle.pinned_ids
    result = edit(bundle)
    revision = EnvChange(result, losses(row_changes(before, bundle.rows)), version_of(secret_ref))
    if (bundle.rows, bundle.pinned_ids) == (before, pinned) and operation != "env.rotate":
        return revision, None
    bundle.check()
    bundle.note_changes(before, secret_store.store.now_ms())
    changed = {row.name for row in set(bundle.rows) - set(before)}
    warnings = split_warnings(row for row in bundle.rows if row.name in changed)
    return replace(revision, warnings=list(warnings.values())), bundle


def version_of(secret_ref: str | None) -> int | None:
    return parsed_ref(secret_ref).version if secret_ref else None


def _replace(bundle: Bundle, rows: Iterable[EnvRow]) -> list[EnvRow]:
    """Each row keeps its place."""
    by_id = {row.id: row for row in rows}
    bundle.rows = [by_id.get(row.id, row) for row in bundle.rows]
    return list(by_id.values())


def set_value(
    bundle: Bundle, address: RowChoice, value: str, remark: str | None, *, add: bool
) -> list[EnvRow]:
    """The row that was set, and then any accounts that were disabled in its favour."""
    if address.name is not None and not is_shell_identifier(address.name):
        raise Refusal("env_name_invalid")
    if address.row_id is not None:
        rows = address.find(bundle)
    elif add:
        rows = []
    else:
        rows = [row for row in bundle.rows if row.name == address.name and row.enabled]
    if not rows:
        return [bundle.add(EnvRow(0, address.name, value, remark, enabled=True))]
    first, *others = rows
    first = first._replace(value=value, remark=first.remark if remark is None else remark)
    disabled = [row._replace(enabled=False) for row in others]
    return _replace(bundle, [first, *disabled])


def set_remark(bundle: Bundle, address: RowChoice, remark: str) -> list[EnvRow]:
    rows = address.find(bundle)
    return _replace(
        bundle,
        (row if (row.remark or "") == remark else row._replace(remark=remark) for row in rows),
    )


def set_enabled(bundle: Bundle, address: RowChoice, *, enabled: bool) -> list[EnvRow]:
    rows = address.find(bundle)
    if enabled and not all(is_shell_identifier(row.name or "") for row in rows):
        raise Refusal("env_name_invalid")
    return _replace(
        bundle, (row._replace(enabled=enabled, skipped=row.skipped and not enabled) for row in rows)
    )


def remove(bundle: Bundle, address: RowChoice) -> list[EnvRow]:
    removed = address.find(bundle)
    ids = {row.id for row in removed}
    bundle.rows = [row for row in bundle.rows if row.id not in ids]
    return removed
