"""cronledger subscription: adding, editing and removing"""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cronledger.cli.common.global_options import NAME, TEXT, Command, GlobalOptions, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.node_context import node_context_of
from cronledger.cli.common.options import FILE, with_options, yes_option
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.common.prompt import is_at_a_terminal, require_agreement
from cronledger.cli.sandboxes import open_further, path_options, take_paths
from cronledger.model.ssh_keys import read_key_file
from cronledger.sandboxes.read import holder_of_subscription
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.subscriptions import edit as subscription_edits
from cronledger.subscriptions import pull_records
from cronledger.subscriptions.edit import SubscriptionEdit
from cronledger.subscriptions.pasted import subscribe_to_pasted
from cronledger.subscriptions.read import find_subscription, show_subscription

subscription_argument = click.argument("name", metavar="SUBSCRIPTION", type=NAME)
_several = click.argument("names", metavar="SUBSCRIPTION...", type=NAME, nargs=-1, required=True)

_SPEC = {
    "--name": ("NAME", "Default: its alias."),
    "--alias": ("NAME", "Its own in the Project. Default: its folder."),
    "--branch": ("NAME", "Or a tag. Default: the repository's own."),
    "--whitelist": ("REGEX", "Only the paths that match are scripts."),
    "--blacklist": ("REGEX", "Those that match are not."),
    "--dependences": ("REGEX", "These are copied too, and get no task."),
    "--extensions": ("WORDS", "Such as 'js py'. Default: the setting pull-extensions."),
    "--schedule": ("WHEN", "A cron expression, or as in 'every 6 hours'. Default: daily."),
}
_SOURCE = {
    "--proxy": ("URL", "HTTP or SOCKS5. Default: the setting pull-proxy."),
    "--before": ("LINES", "Shell lines to run before each pull."),
    "--after": ("LINES", "Shell lines to run after each pull."),
    "--username": ("NAME", "Its password or token is asked for, or piped."),
}
_SWITCHES = {
    "--add-tasks/--no-add-tasks": ("adds_tasks", "For new scripts. Default: the setting's."),
    "--archive-tasks/--no-archive-tasks": (
        "archives_tasks",
        "Of scripts that have gone, likewise.",
    ),
    "--default-schedule/--no-default-schedule": (
        "gives_default_schedule",
        "For a script that names none. Without it, its task is started by hand. Default: yes.",
    ),
    "--review/--no-review": ("needs_review", "Let each new commit wait for `approve`."),
}
_key_option = click.option(
    "--ssh-key", type=FILE, metavar="FILE", help="A private key. Default: the setting ssh-key."
)
_trusted_option = click.option(
    "--trusted/--no-trusted",
    default=None,
    help="Run its scripts in no sandbox, with every variable. Default: no.",
)


def _options(command: Callable[..., None]) -> Callable[..., None]:
    texts = [
        click.option(flag, f"given_{flag[2:]}", type=TEXT, metavar=metavar, help=text)
        for flag, (metavar, text) in (_SPEC | _SOURCE).items()
    ]
    switches = [
        click.option(flags, key, default=None, help=text)
        for flags, (key, text) in _SWITCHES.items()
    ]
    return with_options(path_options(command), [*texts, _key_option, *switches, _trusted_option])


def _edit(given: dict[str, Any], ssh_key: Path | None, **spec: str) -> SubscriptionEdit:
    def chosen(flags: dict[str, tuple[str, str]]) -> dict[str, str]:
        texts = {flag[2:]: given[f"given_{flag[2:]}"] for flag in flags}
        return {key: text for key, text in texts.items() if text is not None}

    source = chosen(_SOURCE)
    if "username" in source:
        source["password"] = read_password("Password") if source["username"] else ""
    if ssh_key:
        source["private_key"] = read_key_file(ssh_key)
    switches = {key: given[key] for key, _ in _SWITCHES.values() if given[key] is not None}
    return SubscriptionEdit(spec | chosen(_SPEC), switches, source)


def _open_further(
    options: GlobalOptions, actor: Actor, subscription_id: int, given: dict[str, Any]
) -> bool:
    holder = holder_of_subscription(actor, subscription_id)
    return open_further(options, actor, holder, take_paths(given), given["trusted"])


@click.command(cls=Command)
@click.argument("words", metavar="URL", type=TEXT, nargs=-1, required=True)
@click.option("--file", "is_file", is_flag=True, help="The URL is of one script.")
@_options
@pass_options
def add(
    options: GlobalOptions,
    /,
    words: tuple[str, ...],
    is_file: bool,
    ssh_key: Path | None,
    **given: Any,
) -> None:
    """Add a subscription, which `serve` then pulls on its schedule.

    URL may also be `ql repo` or `ql raw` lines, and - reads them from standard input. Each line
    adds a subscription.
    """
    text = shlex.join(words) if words[1:] else words[0]
    if text == "-":
        text = sys.stdin.buffer.read().decode(errors="surrogateescape")
    edit = _edit(given, ssh_key)
    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        for added in subscribe_to_pasted(actor, secret_store, text, edit, is_file=is_file):
            _open_further(options, actor, added, dict(given))
            print_result(
                {"status": "created", **show_subscription(actor, added)},
                f"created: subscription {added}."
                f" To pull it now: cronledger subscription pull {added}",
                as_json=options.as_json,
            )


@click.command(cls=Command)
@subscription_argument
@click.option("--url", type=NAME, metavar="URL", help="Another host gets no credential of the old.")
@_options
@pass_options
def edit(
    options: GlobalOptions, /, name: str, url: str | None, ssh_key: Path | None, **given: Any
) -> None:
    """Change a subscription. An empty text clears a thing. The next pull follows it."""
    changes = _edit(given, ssh_key, **({"url": url} if url else {}))
    with options.actor(Role.OPERATOR) as actor:
        head, secret_store = find_subscription(actor, name), options.secret_store(actor.store)
        is_changed = subscription_edits.edit_subscription(actor, secret_store, head, changes)
        is_changed |= _open_further(options, actor, head["subscription_id"], given)
        status = "created" if is_changed else "existing"
        found = head["subscription_id"]
        record = {"status": status, **show_subscription(actor, found)}
    line = f"created: a revision of subscription {found}." if is_changed else "existing: no change."
    print_result(record, line, as_json=options.as_json)


@click.command(cls=Command)
@_several
@pass_options
def enable(options: GlobalOptions, names: tuple[str, ...]) -> None:
    """Let `serve` pull these on their schedules. A pull fetches code, which tasks then run."""
    _switch(options, names, is_on=True)


@click.command(cls=Command)
@_several
@pass_options
def disable(options: GlobalOptions, names: tuple[str, ...]) -> None:
    """Stop pulling these on their schedules. Their tasks go on."""
    _switch(options, names, is_on=False)


def _switch(options: GlobalOptions, names: tuple[str, ...], *, is_on: bool) -> None:
    with options.actor(Role.OPERATOR) as actor:
        found = (find_subscription(actor, name) for name in names)
        chosen = {head["subscription_id"]: head for head in found}
        secret_store = options.secret_store(actor.store)
        changed = subscription_edits.switch(actor, secret_store, chosen.values(), is_on=is_on)
    status = "created" if changed else "existing"
    line = (
        f"{status}: {counted(len(changed), 'subscription')} {'enabled' if is_on else 'disabled'}."
    )
    print_result({"status": status, "changed": changed}, line, as_json=options.as_json)


@click.command(cls=Command)
@subscription_argument
@click.option("--with-tasks", is_flag=True, help="Also archive its tasks, and remove its files.")
@yes_option
@pass_options
def remove(options: GlobalOptions, name: str, with_tasks: bool, yes: bool) -> None:
    """Remove a subscription. Its tasks and files stay, unless you say otherwise."""
    with options.actor(Role.OPERATOR) as actor:
        head = find_subscription(actor, name)
        found = show_subscription(actor, head["subscription_id"])
        if with_tasks and is_at_a_terminal():
            tasks = counted(found["live_tasks"], "task")
            require_agreement(f"Archive {tasks}, and remove the files that it pulled?", yes=yes)
        node_context = node_context_of(options, None)
        archived, kept = pull_records.remove(actor, node_context, [head], with_work=with_tasks)
    lines = [f"removed: subscription {found['id']}; {counted(archived, 'task')} archived."]
    lines += [f"Your text of {path} is in `cronledger script history`." for path in kept]
    record = {"status": "removed", "id": found["id"], "archived": archived, "kept_aside": kept}
    print_result(record, *lines, as_json=options.as_json)


COMMANDS = [add, edit, enable, disable, remove]
