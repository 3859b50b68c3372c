"""Who has each variable, who uses it, and who wants it."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TypedDict

from cronledger.access.apps import find_app, list_apps
from cronledger.keys.grant_key import GrantKey
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX, Grants
from cronledger.store.policy import Actor, authorize
from cronledger.subscriptions.read import find_subscription
from cronledger.tasks.read import list_tasks, one_task, sandbox_of
from cronledger.tasks.selection import Selection


class Use(TypedDict):
    variable: str  # or a pattern
    holder: str  # subscription/ID, task/NUMBER or app/CLIENT_ID
    name: str  # the holder's
    state: str  # granted, wanted or revoked; or used, by a task that needs no grant
    by: str | None  # mention, or hand
    is_used: bool  # a run has read it


class SandboxSummary(TypedDict):
    trusted: bool
    granted: list[str]
    wanted: list[str]
    may_read: list[str]
    may_write: list[str]


def all_grants(actor: Actor, secret_store: SecretStore) -> defaultdict[str, Grants]:
    """Maps each holder to its grants."""
    rows = defaultdict(list)
    for row in actor.store.rows("grants", project_id=actor.project_id):
        rows[row["holder"]].append(row)
    has_names = any(row["sealed_name"] for each in rows.values() for row in each)
    key = grant_key_of(actor, secret_store) if has_names else None
    found = {holder: Grants(each, key) for holder, each in rows.items()}
    return defaultdict(lambda: Grants((), key), found)


def grant_key_of(actor: Actor, secret_store: SecretStore) -> GrantKey | None:
    project = actor.store.recall("project_sandboxes", project_id=actor.project_id)
    return GrantKey.of(secret_store, project)


def list_uses(actor: Actor, secret_store: SecretStore) -> list[Use]:
    authorize(actor, "env.list")
    grants, asks = all_grants(actor, secret_store), _asks(actor, secret_store)
    names = names_of_holders(actor, {*grants, *asks})
    uses = (
        use
        for holder, name in names.items()
        for use in _uses(holder, name, grants.get(holder), asks.get(holder, set()))
    )
    return sorted(uses, key=lambda use: (use["variable"], use["holder"]))


def list_wants(actor: Actor, secret_store: SecretStore) -> list[Use]:
    if not actor.store.call("has_withheld_asks", project_id=actor.project_id):
        return []
    return [use for use in list_uses(actor, secret_store) if use["state"] == "wanted"]


def users_of(variable: str, uses: list[Use]) -> list[Use]:
    """Returns one use of the variable for each holder. A name outranks a pattern."""
    fitting = [use for use in uses if fnmatchcase(variable, use["variable"])]
    fitting.sort(key=lambda use: (use["variable"] == variable, len(use["variable"])))
    newest = {use["holder"]: use for use in fitting}
    return [use for _, use in sorted(newest.items()) if use["state"] != "revoked"]


def _asks(actor: Actor, secret_store: SecretStore) -> dict[str, set[tuple[str, bool]]]:
    """Maps each asker to the names that it asked for, each with whether it was withheld."""
    rows, asks = list(actor.store.rows("asks", project_id=actor.project_id)), defaultdict(set)
    if rows and (key := grant_key_of(actor, secret_store)):
        for row in rows:
            if name := key.name_in(row):
                asks[row["asker"]].add((name, bool(row["is_withheld"])))
    return asks


def _uses(
    holder: str, name: str, grants: Grants | None, asks: set[tuple[str, bool]]
) -> Iterator[Use]:
    grants = grants or Grants((), None)
    for variable in {*grants.by_hand, *grants.by_mention, *(each for each, _ in asks)}:
        by_hand, is_used = grants.set_by_hand(variable), (variable, False) in asks
        if by_hand is not None:
            state, by = "granted" if by_hand else "revoked", "hand"
        elif variable in grants.by_mention:
            state, by = "granted", "mention"
        else:
            state, by = "wanted" if (variable, True) in asks else "used", None
        yield Use(variable=variable, holder=holder, name=name, state=state, by=by, is_used=is_used)


def names_of_holders(actor: Actor, holders: set[str]) -> dict[str, str]:
    """Names the holders that still exist. A removed subscription's scripts may still run."""
    names = {holder: holder.replace("/", " ") for holder in holders if holder.startswith("subs")}
    if names:
        for each in actor.store.rows("subscription_names", project_id=actor.project_id):
            if (holder := f"subscription/{each['subscription_id']}") in names:
                names[holder] = each["name"]
    if numbers := tuple(int(each[5:]) for each in holders if each.startswith("task/")):
        names |= {f"task/{t.number}": t.name for t in list_tasks(actor, Selection(numbers=numbers))}
    if any(holder.startswith("app/") for holder in holders):
        apps = {f"app/{app['client_id']}": app["name"] for app in list_apps(actor)}
        names |= {holder: name for holder, name in apps.items() if holder in holders}
    return names


def summary_of(actor: Actor, secret_store: SecretStore, holder: str) -> SandboxSummary:
    grants = all_grants(actor, secret_store)[holder]
    uses = list(_uses(holder, "", grants, _asks(actor, secret_store).get(holder, set())))
    return SandboxSummary(
        trusted=grants.is_trusted,
        granted=sorted(use["variable"] for use in uses if use["state"] == "granted"),
        wanted=sorted(use["variable"] for use in uses if use["state"] == "wanted"),
        may_read=sorted(path for path, is_writable in grants.paths.items() if not is_writable),
        may_write=sorted(path for path, is_writable in grants.paths.items() if is_writable),
    )


def sandbox_of_subscription(actor: Actor, subscription_id: int) -> str:
    asked = {"project_id": actor.project_id, "subscription_id": subscription_id}
    found = actor.store.call("subscription_sandbox", **asked)
    return str(found.get("sandbox", f"subscription/{subscription_id}"))


def holder_of_subscription(actor: Actor, name: str | int) -> str:
    """Finds a subscription's sandbox. A removed one can still be found by its number."""
    try:
        subscription_id = find_subscription(actor, name)["subscription_id"]
    except Refusal as refusal:
        places = actor.store.rows("sandbox_places", project_id=actor.project_id)
        holder = f"subscription/{name}"
        if refusal.code == "subscription_unknown" and holder in {p["sandbox"] for p in places}:
            return holder
        raise
    return sandbox_of_subscription(actor, subscription_id)


def holder_of_task(actor: Actor, name: str) -> str:
    task = one_task(actor, name)
    sandbox = sandbox_of(actor, task)
    if sandbox is None or sandbox == PROJECT_SANDBOX:
        raise Refusal("task_needs_no_grant", task_id=task.id)
    return sandbox


def holder_of_app(actor: Actor, name: str) -> str:
    return f"app/{find_app(actor, name)['client_id']}"


def holder_named(actor: Actor, holder: str) -> str:
    """Checks a holder that a page of the console has named, such as subscription/3."""
    kind, _, name = holder.partition("/")
    if kind == "subscription":
        return holder_of_subscription(actor, name)
    if kind == "task":
        return holder_of_task(actor, name)
    if holder in names_of_holders(actor, {holder} if kind == "app" else set()):
        return holder
    raise Refusal("request_parameter_invalid", parameter="holder")
