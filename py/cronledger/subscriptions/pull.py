"""Taking the right to pull a subscription, keeping its log, and telling the store of the end."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal, as_refusal, refusal_for_os_error
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.logs import open_log
from cronledger.runtime.node.node_files import living_node, note_store
from cronledger.runtime.node.orphans import CUT_OFF, end_pulls_of_dead_nodes
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize
from cronledger.subscriptions.paths import pull_log_path
from cronledger.subscriptions.pull_attempt import Attempt
from cronledger.subscriptions.pull_outcome import PullOutcome
from cronledger.subscriptions.ql_lines import keep_ql_line
from cronledger.subscriptions.read import head_named, key_of

_OF_ANOTHER_LINE = (
    "pull_runs_alone",
    "subscription_id_is_unique",
    "subscription_alias_is_unique",
    "subscription_revisions_are_consecutive",
)
_TURN_SECONDS = 600


def pull(
    actor: Actor,
    node_context: NodeContext,
    subscription_id: int,
    show: Callable[[str], None] = lambda _: None,
    after_attempt_id: int | None = None,
) -> PullOutcome | None:
    """Pulls a subscription. Returns None if another node has begun a later attempt."""
    if actor.subject_id != NODE:
        authorize(actor, "subscription.pull", str(subscription_id))
    store, key = actor.store, key_of(head_named(actor, subscription_id))
    node_context.home.create()
    end_pulls_of_dead_nodes(node_context.home, store)
    attempt: Row = {}
    has_ended = False
    # If the store cannot be told of the end, as on a full disk, the file stays as a dead node's.
    with living_node(node_context.home, lambda: bool(attempt) and not has_ended) as node:
        note_store(node_context.home, node, store)
        with store.transaction():
            attempt = store.call(
                "begin_pull",
                node=node,
                after_attempt_id=after_attempt_id,
                may_be_retried=actor.subject_id == NODE,
                **key,
            )
        if not attempt:
            return None
        ending: Row = dict(CUT_OFF)
        try:
            with _logging(node_context.home, attempt, show) as say:
                outcome = Attempt(actor, node_context, attempt, say).run()
            commit = outcome["waiting_commit"] or outcome["commit"]
            ending = {"state": outcome["status"], "commit_id": commit, "error": None}
            return outcome
        except Refusal as refusal:
            if refusal.code == "pull_was_stopped":
                ending |= {"state": "cancelled", "error": None}
            else:
                ending["error"] = refusal.code
            raise
        finally:
            with store.transaction():
                store.call("finish_pull", node=node, **ending)
            has_ended = True
            _remove_logs_of_pruned_attempts(node_context.home, store, attempt)


def _remove_logs_of_pruned_attempts(home: Home, store: Store, attempt: Row) -> None:
    # The files are listed first, or the log of a pull that begins meanwhile would be deleted.
    paths = list(pull_log_path(home, attempt).parent.glob("[0-9]*"))
    attempts = store.rows("started_attempts", **key_of(attempt))
    kept = {pull_log_path(home, each).stem for each in attempts}
    for path in paths:
        if path.stem not in kept:
            path.unlink(missing_ok=True)


def pull_for_line(
    actor: Actor, node_context: NodeContext, fields: Mapping[str, str], show: Callable[[str], None]
) -> None:
    """Pulls for a `ql` line. It waits its turn, since one repository's lines often run at once."""
    deadline = time.monotonic() + _TURN_SECONDS
    subscription_id = None
    while True:
        try:
            secret_store = node_context.secret_store_of(actor.store)
            subscription_id = subscription_id or keep_ql_line(actor, secret_store, fields)
            pull(actor, node_context, subscription_id, show)
            return
        except Refusal as refusal:
            if refusal.code not in _OF_ANOTHER_LINE or time.monotonic() > deadline:
                raise
        time.sleep(1)


@contextmanager
def _logging(
    home: Home, attempt: Row, show: Callable[[str], None]
) -> Iterator[Callable[[str], None]]:
    """Yields a function that logs and shows a line. A refusal is logged, and raised again."""
    try:
        with open_log(pull_log_path(home, attempt)) as log:

            def note(line: str) -> None:
                with suppress(OSError):  # a full disk will say so itself
                    log.write(f"{line}\n".encode(errors="replace"))

            def say(line: str) -> None:
                note(line)
                show(line)

            try:
                yield say
            except (Refusal, OSError) as error:
                refusal = as_refusal(error)
                note(f"error: {refusal}")
                raise
    except OSError as error:
        raise refusal_for_os_error(error) from None
