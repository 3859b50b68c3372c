"""An audit event as a sentence, with a link to each thing that it names."""

import json
import re
from functools import cache, cached_property

from markupsafe import Markup, escape

from cronledger.envs.log_remarks import newest_if_readable
from cronledger.envs.versions import version_of
from cronledger.ledger.records import audit_names
from cronledger.model.environment import Bundle
from cronledger.runtime.masking.masked_remarks import Remarks
from cronledger.store.base import Row
from cronledger.web.console.common import display, words
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, can, url
from cronledger.web.console.ledger.acts import about, act_in_words

_NAMED = 3
_MORE = re.compile(r"(?:, | \()\+([0-9]+)\)?$")  # the end of a target that had no room for all
_NO_NAME = re.compile(r"/.*|[0-9a-f-]{36}")  # a refused request's path, or an undone event
_PAGE_OF = {
    "library": "scripts.libraries.listing",
    "channel": "notifications.listing",
    "app": "access.apps.listing",
    "hook": "scripts.hooks.listing",
}


class Sentences:
    """Words the events of one page, and looks up each kind of name once."""

    def __init__(self, context: RequestContext) -> None:
        self._context, self._remarks = context, Remarks()
        self.names = cache(lambda kind: audit_names(context.actor, kind))

    def of(self, event: Row) -> Markup:
        links, count = ([], 0) if event["times"] > 1 else self._targets_of(event)
        names = Markup(_(", ")).join(links)
        if count > len(links):
            names += _n(" and {count} more", " and {count} more", count - len(links))
        is_done = event["outcome"] == "allowed"
        act = act_in_words(event["operation"], names, count, is_done=is_done)
        sentence = _("{who} {did}") if is_done else _("{who} tried to {act}")
        return escape(sentence).format(who=self._subject_of(event), did=act, act=act)

    def version_made_by(self, event: Row) -> int | None:
        """Returns the version of the Envs that the event made, if any."""
        return version_of(event["secret_ref"]) if event["times"] == 1 else None

    def _subject_of(self, event: Row) -> Markup:
        if event["by_script"]:
            script = self._claimed("script", event["by_script"])
            said = escape(_("The script {script}, run by {who},"))
            return said.format(script=script, who=event["script_started_by"])
        if not event["by_run"]:
            return Markup("<b>{}</b>").format(display.who(event["subject_id"], event))
        task = _link(event["by_task_name"], "tasks.read.one", task=event["by_task"])
        return escape(_("The script of {task}")).format(task=task)

    def _targets_of(self, event: Row) -> tuple[list[Markup], int]:
        """Links to what was written under the event, or else to what its caller named."""
        if not (noun := about(event["operation"])):
            return [], 0
        if event["thing_count"]:
            written = json.loads(event["things_json"])
            return [self._written(noun, *each) for each in written], event["thing_count"]
        target, *more = _MORE.split(event["claimed_target"] or "")[:2]
        claims = [target] if noun in ("script", "file", "app") else target.split(", ")
        links = [link for each in claims if each and (link := self._claimed(noun, each))]
        return links[:_NAMED], len(links) and len(links) + sum(map(int, more))

    def _written(self, noun: str, item: str, name: str) -> Markup:
        if noun == "task":
            return _link(name, "tasks.read.one", task=item)
        if noun == "user":
            return self._claimed(noun, item) + _role_in(name)
        return self._claimed(noun, item)

    def _claimed(self, noun: str, claim: str) -> Markup:
        """Links to one named thing, or returns nothing if a reader would not know it."""
        kind, _space, number = claim.rpartition("/" if noun == "holder" else " ")
        is_numbered = number.isascii() and number.isdecimal() and len(number) < 18
        if is_numbered and (kind or noun) == "run":
            return _link(_("run {number}", number=number), "runs.one", run_id=int(number))
        if is_numbered and kind == "row":
            return self._account(int(number))
        if noun == "variable" or _NO_NAME.fullmatch(claim):
            return Markup()
        if noun == "holder" and not kind:
            return escape(_("this Project") if claim == "project" else "")
        if noun == "holder" or (is_numbered and kind == "subscription"):
            return self._named(kind, number)
        if noun in ("task", "subscription"):
            return self._named(noun, claim)
        if noun == "setting" and claim in words.SETTINGS:
            return _link(_(words.SETTINGS[claim]), "settings.general", _anchor=f"f-{claim}")
        if noun == "script":
            return _link(_code(claim), "scripts.versions.history", path=claim)
        if noun == "app" and claim.startswith("app/"):
            claim = claim.split("/", 2)[-1]
        return _link(_code(claim), _PAGE_OF[noun]) if noun in _PAGE_OF else _code(claim)

    def _named(self, kind: str, key: str) -> Markup:
        for each in self.names(kind):
            if key in (each["item"], str(each["number"]), each["name"]):
                if kind == "task":
                    return _link(each["name"], "tasks.read.one", task=each["item"])
                if kind == "subscription" and not each["is_removed"]:
                    page = "subscriptions.pulls.one"
                    return _link(each["name"], page, subscription_id=each["number"])
                return escape(each["name"])
        return _code(key)

    def _account(self, row_id: int) -> Markup:
        if not (row := next((row for row in self._envs.rows if row.id == row_id), None)):
            return Markup()
        name, remark = row.name or "", self._remarks.of(row, self._envs)
        label = _code(name) + (_(" ({remark})", remark=remark) if remark else "")
        return _link(label, "envs.rows.listing", search=name)

    @cached_property
    def _envs(self) -> Bundle:
        return newest_if_readable(self._context.actor, self._context.secret_store)


def _role_in(name: str) -> str:
    """Words the role in a binding's name, which is "USER: ROLE"."""
    role = words.ROLES.get(name.rpartition(": ")[2])
    return _(" ({remark})", remark=_(role)) if role and ": " in name else ""


def _code(text: str) -> Markup:
    return Markup("<code>{}</code>").format(display.code_text(text))


def _link(text: str, page: str, **parts: object) -> Markup:
    if not can(page):
        return escape(text)
    return Markup('<a href="{}">{}</a>').format(url(page, **parts), text)
