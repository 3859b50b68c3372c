"""cronledger env: daily work"""

import sys
from collections.abc import Callable
from functools import partial

import click

from cronledger.cli import sandboxes
from cronledger.cli.adoption import envs as env_migration
from cronledger.cli.common.global_options import (
    NAME,
    TEXT,
    GlobalOptions,
    Group,
    pass_options,
    pass_options_without_json,
)
from cronledger.cli.common.hidden_input import read_hidden
from cronledger.cli.common.node_context import grant_by_mention
from cronledger.cli.common.options import yes_option
from cronledger.cli.common.output import print_json, print_result, say
from cronledger.cli.envs import history, importing, listing, lost, prune
from cronledger.cli.envs.confirming import confirm_losses, may_ask, say_what_went, say_what_will_go
from cronledger.envs import edit as editor
from cronledger.envs import versions
from cronledger.envs.changes import row_changes
from cronledger.envs.edit import Fields
from cronledger.envs.listing import RowChoice
from cronledger.envs.read import authorize_rows, read_rows
from cronledger.envs.versions import Ask, EnvChange
from cronledger.model.environment import (
    MAX_VARIABLE_BYTES,
    Bundle,
    EnvRow,
    child_environment,
    is_too_long_for_exec,
    variables,
)
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import print_notice
from cronledger.runtime.linux import exec_program
from cronledger.runtime.masking.masked_remarks import Remarks
from cronledger.store.base import Role

_Edited = EnvChange[list[EnvRow]]


@click.group(
    cls=Group,
    commands=env_migration.COMMANDS
    + importing.COMMANDS
    + history.COMMANDS
    + listing.COMMANDS
    + lost.COMMANDS
    + prune.COMMANDS
    + sandboxes.COMMANDS,
)
def env() -> None:
    """Migrate, list and change a Project's variables."""


def _addressed(command: Callable[..., None]) -> Callable[..., None]:
    row = click.option("--row", type=int, metavar="ID", help="One account, as `env list` shows it.")
    return click.argument("name", required=False)(row(pass_options(command)))


def _addressed_in_bulk(command: Callable[..., None]) -> Callable[..., None]:
    rows = click.option(
        "--row",
        "rows",
        type=int,
        multiple=True,
        metavar="ID",
        help="An account, as `env list` shows it. May be repeated.",
    )
    return click.argument("name", required=False)(rows(pass_options(command)))


def _choice(name: str | None, *rows: int | None) -> RowChoice:
    ids = [row for row in rows if row is not None]
    if name is None and not ids:
        raise click.UsageError("Give a NAME, or --row ID.")
    return RowChoice(name, ids or None)


def _revise(
    options: GlobalOptions,
    choice: RowChoice,
    edit: Callable[[Bundle], list[EnvRow]],
    ask: Ask[list[EnvRow]] | None = None,
) -> _Edited:
    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        authorize_rows(actor, secret_store, "env.edit", choice)
        done = versions.revise(actor, secret_store, edit, ask=ask)
        grant_by_mention(options, actor)
        return done


def _revise_and_confirm(
    options: GlobalOptions,
    choice: RowChoice,
    edit: Callable[[Bundle], list[EnvRow]],
    report: Callable[[_Edited], None],
    *,
    is_drastic: Callable[[_Edited], bool],
    yes: bool,
    is_the_purpose: bool = False,
) -> None:
    """Applies an edit. A drastic one is confirmed at a terminal, and says how to undo it.

    A script needs --yes for it, unless the loss is the very purpose of the command.
    """

    def unless_drastic(bundle: Bundle) -> list[EnvRow]:
        before = list(bundle.rows)
        trial = EnvChange(edit(bundle), row_changes(before, bundle.rows), None)
        if trial.lost and is_drastic(trial):
            say_what_will_go(trial.lost)
            raise Refusal("env_loss_needs_yes")
        return trial.result

    def ask(trial: _Edited) -> None:
        if is_drastic(trial):
            confirm_losses(trial.lost)

    if may_ask(yes=yes):
        done = _revise(options, choice, edit, ask)
    else:
        done = _revise(options, choice, edit if yes or is_the_purpose else unless_drastic)
    report(done)
    if is_drastic(done):
        say_what_went(done.lost, done.previous_version)


def _report(options: GlobalOptions, verb: str, done: _Edited) -> None:
    rows = done.result[:1] if verb == "Set" else done.result  # the others were only disabled
    remarks, together = Remarks(), Bundle(rows)
    ids = ", ".join(
        f"{row.id} ({remarks.of(row, together)})" if row.remark else str(row.id) for row in rows
    )
    name = ", ".join(dict.fromkeys(row.name or "a nameless variable" for row in rows))
    if not done.version:
        line = "It is so already. Nothing was changed."
    elif verb == "Set" and not rows[0].is_active:
        line = f"Set {name}, row {ids}, which is not active: no task gets it."
        if not rows[0].enabled:
            line += f" To enable it: cronledger env enable --row {rows[0].id}"
    else:
        line = f"{verb} {name}, row {ids}. The next run gets version {done.version}."
    record = {**done.shown(), "name": rows[0].name, "rows": [row.id for row in rows]}
    print_result(record, line, as_json=options.as_json)


@env.command()
@_addressed
def get(options: GlobalOptions, name: str | None, row: int | None) -> None:
    """Print a variable as a task gets it, or one row's value. This is audited."""
    choice = _choice(name, row)
    with options.actor(Role.OPERATOR) as actor:
        rows = read_rows(actor, options.secret_store(actor.store), choice)
    value = variables(rows).get(str(name)) if row is None else (rows[0].value or "")
    if value is None:
        raise Refusal("env_inactive", name=name)
    if options.as_json:
        print_json({"name": rows[0].name, "value": value})
    elif sys.stdout.isatty():
        for line in value.split("\n"):
            say(line)
    else:
        click.echo(value.encode(errors="surrogateescape"))


@env.command("set", context_settings={"allow_extra_args": True})
@click.option("--add", is_flag=True, help="Add an account, after those that NAME has.")
@click.option("--remark", metavar="TEXT", help="A note, which `env list` shows.")
@click.option("--enable", is_flag=True, help="Also enable the row, if it is disabled.")
@yes_option
@_addressed
def set_env(
    options: GlobalOptions,
    name: str | None,
    row: int | None,
    add: bool,
    remark: str | None,
    enable: bool,
    yes: bool,
) -> None:
    """Set a value, from standard input or a prompt.

    With --row, that account is replaced in its place. Without --row or --add, the value becomes the
    whole variable. If that would disable other accounts, you are asked first, and a script needs
    --yes.
    """
    choice = _choice(name, row)
    if add and row is not None:
        raise click.UsageError("--add makes a new row, so it does not go with --row.")
    if click.get_current_context().args or not sys.stdin:
        raise click.UsageError("Give the value on standard input: arguments are seen by everyone.")
    value = read_hidden("Value") if sys.stdin.isatty() else _piped_value()
    fields = Fields(name, value, remark, enabled=enable or None)

    def change(bundle: Bundle) -> list[EnvRow]:
        if row is not None:
            return editor.update(bundle, choice, fields)
        return editor.add(bundle, [fields]) if add else editor.set_variable(bundle, fields)

    _revise_and_confirm(
        options,
        choice,
        change,
        partial(_report, options, "Set"),
        # Enter alone at the prompt is more often a slip than a wish for an empty value.
        is_drastic=lambda edited: len(edited.result) > 1 or not value,
        yes=yes,
    )


def _piped_value() -> str:
    text = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")
    if not text:  # as after a pipe that failed
        raise click.UsageError("Standard input is empty. For an empty value, send an empty line.")
    return text.removesuffix("\n").removesuffix("\r")


@env.command("edit")
@click.option("--remark", type=TEXT, required=True, metavar="TEXT", help="Empty for none.")
@yes_option
@_addressed
def edit_env(
    options: GlobalOptions, name: str | None, row: int | None, remark: str, yes: bool
) -> None:
    """Change the remark of a variable, or of one account, and leave its value."""
    choice = _choice(name, row)
    _revise_and_confirm(
        options,
        choice,
        partial(editor.update, choice=choice, fields=Fields(remark=remark)),
        partial(_report, options, "Edited"),
        is_drastic=lambda edited: len(edited.result) > 1,
        yes=yes,
    )


@env.command()
@_addressed_in_bulk
def enable(options: GlobalOptions, name: str | None, rows: tuple[int, ...]) -> None:
    """Give a variable, or some accounts, to tasks again."""
    choice = _choice(name, *rows)
    edit = partial(editor.update, choice=choice, fields=Fields(enabled=True))
    _report(options, "Enabled", _revise(options, choice, edit))


@env.command()
@_addressed_in_bulk
def disable(options: GlobalOptions, name: str | None, rows: tuple[int, ...]) -> None:
    """Keep a variable, or some accounts, from tasks. Later accounts move up a place."""
    choice = _choice(name, *rows)
    edit = partial(editor.update, choice=choice, fields=Fields(enabled=False))
    _report(options, "Disabled", _revise(options, choice, edit))


@env.command()
@yes_option
@_addressed_in_bulk
def remove(options: GlobalOptions, name: str | None, rows: tuple[int, ...], yes: bool) -> None:
    """Remove a variable, or some accounts.

    Older versions hold it until they are pruned: see `env undo` and `env prune`.
    """
    choice = _choice(name, *rows)
    _revise_and_confirm(
        options,
        choice,
        partial(editor.remove, choice=choice),
        partial(_report, options, "Removed"),
        is_drastic=lambda _: True,
        yes=yes,
        is_the_purpose=True,
    )


@env.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("program", type=NAME)
@click.argument("arguments", nargs=-1)
@pass_options_without_json
def exec_command(options: GlobalOptions, program: str, arguments: tuple[str, ...]) -> None:
    """Run a command with the variables, and exit as it does. This is audited."""
    with options.actor(Role.OPERATOR) as actor:
        bundle = versions.newest(actor, options.secret_store(actor.store), with_values=True)
    project_variables = variables(bundle.rows)
    environment = child_environment(project_variables)
    for name, value in project_variables.items():
        if is_too_long_for_exec(name, value):
            del environment[name.encode()]
            print_notice(
                f"Warning: {name} is not passed on, since Linux starts nothing with a variable over"
                f" {MAX_VARIABLE_BYTES:,} bytes. `env get {name}` prints it."
            )
    try:
        exec_program([program, *arguments], environment)
    except OSError as error:
        raise Refusal("program_not_started", cause=error.strerror) from None
