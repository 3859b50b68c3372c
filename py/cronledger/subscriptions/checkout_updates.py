"""Updates checkouts to the view `checkouts`: in a pull, when one is behind, and at a removal."""

import errno
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.checkout_paths import Checkout
from cronledger.runtime.sandbox.checkout_watch import checkouts_behind
from cronledger.scripts.files import scripts_folder_of
from cronledger.store.base import Row
from cronledger.store.policy import Actor
from cronledger.subscriptions.checkout_writer import CheckoutWriter
from cronledger.subscriptions.edit import place_of
from cronledger.subscriptions.fetch.checkout_tree import folders_above
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.moving import Mover
from cronledger.subscriptions.paths import repository_path
from cronledger.subscriptions.read import FILE_KIND, head_named, key_of, source_to_fetch

_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ELOOP)
_SECONDS = 600

Say = Callable[[str], None]


@dataclass
class PulledCheckout:
    """A pull's checkout. It is in place before the scripts are, and is noted after them."""

    actor: Actor
    node_context: NodeContext
    head: Row
    programs: Programs
    say: Say
    _writer: CheckoutWriter | None = None

    @contextmanager
    def of(
        self, repository: Repository, place: str, commit: str, *, is_news: bool
    ) -> Iterator[None]:
        """Drafts what differs. Nothing but `install` changes the checkout."""
        due = _due(self.actor).get(place)
        if due and due["commit_id"] != commit and not is_news:
            other = due["subscription_id"]
            self.say(f"The checkout stays as subscription {other} has pulled it, which is newer.")
            yield
            return
        checkout = self._checkout(place)
        with CheckoutWriter(checkout, self.programs, self.say) as writer:
            try:
                writer.lock()
                writer.draft(repository, commit, is_news=is_news)
                self._writer = writer
            except OSError as error:
                if error.errno not in _NOT_WRITABLE:
                    raise
                if checkout.is_there:
                    raise Refusal(
                        "checkout_not_writable", path=checkout.path, cause=error.strerror
                    ) from None
                self.say(f"warning: there is no checkout {checkout.path}: {error.strerror}.")
            yield
            if self._writer:
                writer.note(commit)

    def install(self) -> None:
        """Puts the checkout in place, with what scripts kept in that of another branch or URL."""
        if not (writer := self._writer):
            return
        due = _due(self.actor)
        moves = [
            move
            for move in list(self.actor.store.rows("pending_moves", **key_of(self.head)))
            if move["is_folder"] != self._is_file
            if not move["is_shared"] and move["old_path"] not in due
        ]
        left = [self._checkout(move["old_path"]) for move in moves]
        for checkout in left:
            _empty(checkout, self.programs, self.say)
        writer.install()
        if moves and not self._is_file:
            Mover(writer.folder, writer.wanted, (), self.say).follow(moves, writer.checkout.name)
            for each in left:
                inner = (top.removeprefix(each.path) for top, _, _ in os.walk(each.path))
                writer.remove_empty_folders(folders_above(f"{each.name}{top}/" for top in inner))

    def _checkout(self, place: str) -> Checkout:
        root = self.node_context.checkout_root(self.actor.project_id)
        return root.checkout(place, is_file=self._is_file)

    @property
    def _is_file(self) -> bool:
        return bool(json.loads(self.head["spec_json"])["kind"] == FILE_KIND)


def bring_up_checkouts(actor: Actor, node_context: NodeContext, say: Say) -> bool:
    """Writes the checkouts that are behind, with no fetch or hook. Says whether all could be."""
    for checkout, row in _to_bring_up(actor, node_context).items():
        try:
            _bring_up(actor, node_context, checkout, row, say)
        except (Refusal, OSError) as error:
            refusal = as_refusal(error)
            say(f"error: {row['place']}: {refusal.code}: {refusal.sentence}")
    return not _to_bring_up(actor, node_context)


def _to_bring_up(actor: Actor, node_context: NodeContext) -> dict[Checkout, Row]:
    """Finds the checkouts that are behind. An unfinished pull finishes its own."""
    behind = checkouts_behind(node_context, actor.store, actor.project_id).items()
    return {each: row for each, row in behind if not (row["is_unfinished"] or row["is_removed"])}


def _bring_up(
    actor: Actor, node_context: NodeContext, checkout: Checkout, row: Row, say: Say
) -> None:
    commit, head = row["commit_id"], head_named(actor, row["subscription_id"])
    make_private_folder(path := repository_path(node_context.home, head))
    programs = Programs(_SECONDS, path)
    repository, lack = Repository(path, programs), None
    try:
        repository.create()
        if row["is_file"]:  # no server has this commit, but the installed script makes it again
            data = scripts_folder_of(actor, node_context).read([row["place"]])
            repository.commit_file(place_of(json.loads(head["spec_json"])), data or b"")
        if not repository.has(commit):
            source = source_to_fetch(actor, head, node_context.secret_store_of(actor.store))
            repository.require(source, commit, is_file=row["is_file"])
    except Refusal as refusal:
        lack = None if repository.has(commit) else refusal
    with CheckoutWriter(checkout, programs, say) as writer:
        writer.lock()
        if _to_bring_up(actor, node_context).get(checkout, {}).get("commit_id") != commit:
            return  # a pull or another node has come first
        if lack:
            writer.install()  # a script can tell that it is missing, but not that it is old
            raise lack
        writer.draft(repository, commit)
        writer.install()
        writer.note(commit)


def remove_checkouts(actor: Actor, node_context: NodeContext, before: Iterable[Row]) -> None:
    """Empties the checkouts that no subscription has now. Files that no pull wrote stay."""
    kept = {row["place"] for row in actor.store.rows("places_in_use", project_id=actor.project_id)}
    root = node_context.checkout_root(actor.project_id)
    for row in before:
        if not (row["place"] in kept or row["is_removed"]):
            checkout = root.checkout(row["place"], is_file=row["is_file"])
            _empty(checkout, Programs(_SECONDS), give_notice)


def _empty(checkout: Checkout, programs: Programs, say: Say) -> None:
    if checkout.is_there:
        with CheckoutWriter(checkout, programs, say) as writer:
            try:
                writer.lock()
                writer.install()
            except OSError as error:
                say(f"warning: the checkout {checkout.path} stays: {error.strerror}.")


def _due(actor: Actor) -> dict[str, Row]:
    rows = actor.store.rows("checkouts", project_id=actor.project_id)
    return {row["place"]: row for row in rows if not row["is_removed"]}
