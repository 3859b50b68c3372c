"""Adding subscriptions from what a person has pasted: URLs, or `ql repo` and `ql raw` lines."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.pasted_commands import pasted_lines
from cronledger.model.shell.ql_line import pull_fields, subcommand_of
from cronledger.store.policy import Actor, authorize
from cronledger.store.targets import named
from cronledger.subscriptions.edit import SubscriptionEdit, place_of, subscribe
from cronledger.subscriptions.fetch.source import check_branch, check_url, origin_of
from cronledger.subscriptions.read import FILE_KIND

_QL = re.compile(r"(?<![\w.-])ql(?= +(?:-l +)?(?:repo|raw)\b)", re.ASCII)
_FIELD = r"(?:[\d*?][\d*/,#LW-]*|[A-Za-z]{3}(?:[-,][A-Za-z]{3})*)(?![\w/])"
_SCHEDULE = re.compile(
    rf"(?<![\w*/,-])(?:(?=[\d*]){_FIELD}(?: +{_FIELD}){{2,}}|@[a-z]+ )", re.ASCII
)
_OPERATOR = re.compile(r"&&?|;|\|\|?")
_REDIRECTION = re.compile(r"(?:\d|&)?>>? *(?:&\d|[^\s;&]+)")
# An unquoted | inside a word is part of a filter, though a shell would not think so.
_WORD = re.compile(
    rf"""{_REDIRECTION.pattern}|&&?|;|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|&(?=\w+=)|[^\s;&])+"""
)
_SPEC = ("url", "whitelist", "blacklist", "dependences", "branch", "extensions")
_SWITCHES = {"add": "adds_tasks", "delete": "archives_tasks"}


class _Line(NamedTuple):
    number: int | None  # None if it is all that was pasted
    edit: SubscriptionEdit
    is_file: bool

    @property
    def place(self) -> str:
        check_url(self.edit.spec["url"], is_file=self.is_file)
        check_branch(self.edit.spec.get("branch"))
        return place_of({"kind": FILE_KIND if self.is_file else "", "branch": "", **self.edit.spec})


def subscribe_to_pasted(
    actor: Actor, secret_store: SecretStore, text: str, given: SubscriptionEdit, *, is_file: bool
) -> list[int]:
    """Adds one for each line, all or none. What is `given` beside the lines outranks them."""
    lines, places = [_with(line, given) for line in _read(text, is_file=is_file)], []
    for line in lines:
        with _naming(line.number):
            places.append(line.place)
    has_login = any(given.source.get(key) for key in ("username", "password", "private_key"))
    if has_login and len({origin_of(line.edit.spec["url"]) for line in lines}) > 1:
        raise Refusal("login_for_several_hosts", field="username")
    # Before the transaction, which would take a denial's audit row with it.
    authorize(actor, "subscription.add", given.spec.get("alias") or named(places))
    added, taken = list[int](), Counter[str]()
    with actor.store.transaction():
        for (number, edit, of_a_file), place in zip(lines, places, strict=True):
            spec, alias = dict(edit.spec), given.spec.get("alias") or place
            taken[alias] += 1
            if taken[alias] > 1:  # as for two lines with other filters for one repository
                spec["alias"] = f"{alias}~{taken[alias]}"
            if added and spec.get("name"):
                spec["name"] += f" {len(added) + 1}"
            with _naming(number):
                one = SubscriptionEdit(spec, edit.options, edit.source)
                added.append(subscribe(actor, secret_store, one, is_file=of_a_file))
    return added


def _with(line: _Line, given: SubscriptionEdit) -> _Line:
    own = line.edit
    spec = {**own.spec, **given.spec, "url": own.spec["url"]}
    edit = SubscriptionEdit(spec, {**own.options, **given.options}, {**own.source, **given.source})
    return line._replace(edit=edit)


def _read(text: str, *, is_file: bool) -> list[_Line]:
    """Reads the pasted lines. A line that comes twice counts once."""
    commands, lines = list(pasted_lines(text)), list[_Line]()
    if not commands:
        raise Refusal("ql_line_unknown", cause=Phrase("ql_only_comments"))
    has_ql = any(_QL.search(command) for _, command in commands)
    for place, command in commands:
        number = place if "\n" in text.strip() else None
        if not has_ql or re.fullmatch(r"\w+://\S+", command):
            found = [
                _Line(number, SubscriptionEdit({"url": command.strip("\"'")}, {}, {}), is_file)
            ]
        else:
            with _naming(number):
                found = list(_ql_commands(number, command))
        for new in found:
            if all(new.edit != old.edit for old in lines):
                lines.append(new)
    return lines


def _ql_commands(number: int | None, command: str) -> Iterator[_Line]:
    """Reads a line's `ql` commands. A schedule, a prompt or `docker exec` may precede them."""
    if not (start := _QL.search(command)):
        raise Refusal("ql_line_unknown", cause=Phrase("ql_other_text"))
    before = command[: start.start()]
    if "://" in before:
        raise Refusal("ql_line_unknown", cause=Phrase("ql_other_text"))
    schedule = _SCHEDULE.search(before)
    for words in _commands_in(command[start.start() :]):
        if not (fields := pull_fields(words[1:]) if words[0] == "ql" else None):
            raise Refusal("ql_line_unknown", cause=Phrase("ql_other_command"))
        if not fields["url"]:
            raise Refusal("ql_line_unknown", cause=Phrase("ql_no_url"))
        is_misplaced = any(fields[key] not in ("", "true", "false") for key in _SWITCHES)
        if is_misplaced or any(subcommand_of(words[1:])[1][len(fields) - 1 :]):
            raise Refusal("ql_line_unknown", cause=Phrase("ql_too_many_words"))
        spec = {key: fields[key] for key in _SPEC if key in fields}
        spec |= {"schedule": schedule[0]} if schedule else {}
        options = {name: fields[key] == "true" for key, name in _SWITCHES.items() if fields[key]}
        edit = SubscriptionEdit(
            spec, options, {"proxy": fields["proxy"]} if fields["proxy"] else {}
        )
        yield _Line(number, edit, fields["ql"] == "raw")


def _commands_in(text: str) -> list[list[str]]:
    """Splits a line into commands. `ql repo` begins one too, since a paste may lose its breaks."""
    commands: list[list[str]] = [[]]
    for word in _WORD.finditer(text):
        if _OPERATOR.fullmatch(word[0]) or _QL.match(text, word.start()):
            commands.append([])
        if not (_OPERATOR.fullmatch(word[0]) or _REDIRECTION.fullmatch(word[0])):
            try:
                commands[-1].append("".join(shlex.split(word[0])).strip())
            except ValueError:
                raise Refusal("ql_line_unknown", cause=Phrase("ql_quote_open")) from None
    return [words for words in commands if words]


@contextmanager
def _naming(number: int | None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if number:
            refusal.details["at_line"] = number
        raise
