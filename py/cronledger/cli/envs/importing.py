"""cronledger env sync and import"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import click

from cronledger.adoption.envs import sync as env_sync
from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import grant_by_mention
from cronledger.cli.common.options import FILE, skip_env_option, source_argument, yes_option
from cronledger.cli.common.output import Record, counted, print_result
from cronledger.cli.common.prompt import require_agreement
from cronledger.cli.common.table import print_table
from cronledger.cli.envs.confirming import may_ask, say_what_went, say_what_will_go
from cronledger.envs import importing, versions
from cronledger.envs.importing import read_env_file
from cronledger.envs.matching import Outcome, parse_key, suggested_key
from cronledger.envs.versions import EnvChange
from cronledger.model.environment import Bundle
from cronledger.model.notices import give_notice
from cronledger.panel.reader import read_envs_in_detail
from cronledger.store.base import Role

_WORDS = {"double_disabled": "a double", "double_kept": "a double, among others"}


@click.command(cls=Command)
@source_argument
@yes_option
@skip_env_option
@pass_options
def sync(options: GlobalOptions, source: Path, yes: bool, skipped_envs: tuple[str, ...]) -> None:
    """Show which variables differ in the panel, and take its values.

    They replace your own edits of those variables. Rows that the panel has lost are disabled.
    Variables that it never had stay as they are.
    """
    rows, details = read_envs_in_detail(source)
    screen = sys.stderr if options.as_json else None

    def edit(bundle: Bundle) -> dict[str, str]:
        if changes := env_sync.sync(bundle, rows, skipped_envs):
            bundle.take_details(details)
        return changes

    def ask(trial: EnvChange[dict[str, str]]) -> None:
        if trial.result:
            print_table(trial.result.items(), screen)
            say_what_will_go(trial.lost)
            variables = counted(len(trial.result), "variable")
            require_agreement(f"Take the panel's rows for {variables}?", yes=False)

    with options.actor(Role.OPERATOR) as actor:
        done = versions.revise(
            actor, options.secret_store(actor.store), edit, ask=None if yes else ask
        )
        grant_by_mention(options, actor)
    if yes:
        print_table(done.result.items(), screen)
    line = f"The next run gets version {done.version}." if done.version else "No variable differs."
    print_result({**done.shown(), "changes": done.result}, line, as_json=options.as_json)
    say_what_went(done.lost, done.previous_version)


@click.command("import", cls=Command)
@click.argument("file", type=FILE)
@click.option("--match", "key", metavar="KEY", help="Replace the accounts with the same KEY=value.")
@click.option("--name", type=NAME, metavar="NAME", help="The variable for a list of cookies.")
@click.option("--enable", is_flag=True, help="Also enable the disabled rows that match.")
@click.option("--dry-run", is_flag=True, help="List what would become of each line, and stop.")
@yes_option
@pass_options
def import_file(
    options: GlobalOptions,
    file: Path,
    key: str | None,
    name: str | None,
    enable: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Add the variables of a config.sh, a .env, or the JSON that the panel's Envs page exports.

    A config.sh is not run: only its literal, non-empty `export NAME=value` lines are taken. An Env
    of the same name wins, so without --match nothing is ever replaced.

    With `--match pt_pin`, a value replaces the one that has the same pt_pin, whose row keeps its
    id, place and remark. Other accounts are added. FILE may then also be a cookie on each line.
    """
    if key is None and (name or enable):
        raise click.UsageError("--name and --enable go with --match KEY.")
    found, field = read_env_file(file), None if key is None else parse_key(key)
    suggestion = None

    def edit(bundle: Bundle) -> list[Outcome]:
        nonlocal suggestion
        suggestion = None if field else suggested_key(bundle, found.entries)
        return importing.import_file(bundle, found, field, name, enable=enable)

    def ask(trial: EnvChange[list[Outcome]]) -> None:
        if trial.lost:
            _print_rows(trial.result, found.unit, sys.stderr)
            require_agreement("Go ahead?", yes=False)

    is_asked = bool(field) and may_ask(yes=yes)
    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        done = versions.revise(
            actor, secret_store, edit, ask=ask if is_asked else None, dry_run=dry_run
        )
        if not dry_run:
            grant_by_mention(options, actor)
    if (field or dry_run) and not options.as_json:
        _print_rows(done.result, found.unit, sys.stdout)
    _report(options, done, found.unit, is_matched=bool(field), dry_run=dry_run)
    if disabled := [str(each.row.id) for each in done.result if each.row and each.stays_disabled]:
        give_notice(f"Still disabled: row {', '.join(disabled)}. Add --enable to enable them too.")
    if suggestion:
        give_notice(f"To take these account by account, add --match {suggestion}.")


def _print_rows(outcomes: list[Outcome], unit: str, screen: TextIO) -> None:
    keys = ("line", "name", "id", "what", "state", "remark")
    records = (
        {**row, "what": _WORDS.get(row["what"], row["what"])} for row in _row_records(outcomes)
    )
    cells = [[record[key] for key in keys] for record in records]
    if cells:
        headings = [unit.upper(), "NAME", "ROW", "RESULT", "STATE", "REMARK"]
        print_table([headings, *cells], screen, elastic=[1, 5])


def _row_records(outcomes: list[Outcome]) -> list[Record]:
    return [
        {
            "line": each.number,
            "name": each.name,
            "id": each.row.id,
            "what": each.what,
            "state": "active" if each.row.enabled else "disabled",
            "remark": each.row.remark or "",
        }
        for each in outcomes
        if each.row
    ]


def _report(
    options: GlobalOptions,
    done: EnvChange[list[Outcome]],
    unit: str,
    *,
    is_matched: bool,
    dry_run: bool,
) -> None:
    left = [each for each in done.result if each.left_because]
    taken = [each for each in done.result if each.what in ("added", "replaced")]
    imported = list(dict.fromkeys(str(each.name) for each in taken))
    counts = Counter(each.what for each in done.result)
    totals = {what: counts[what] for what in ("replaced", "added", "unchanged")}
    if is_matched or dry_run:
        line = ", ".join(f"{count:,} {what}" for what, count in totals.items()) + "."
    else:
        rows = f", in {len(taken):,} rows" if len(taken) > len(imported) else ""
        line = f"Imported {counted(len(imported), 'variable')}{rows}. {' '.join(imported)}".strip()
    record = {
        **done.shown(),
        **totals,
        "imported": imported,
        "rows": len(taken),
        "outcomes": _row_records(done.result),
        "left": [
            {"line": each.number, "name": each.name, "reason": each.left_because} for each in left
        ],
    }
    if dry_run:
        record["status"] = "dry_run"
        line += " That was a dry run. Nothing was changed."
    elif is_matched and done.version:
        line += f" To take it back: cronledger env undo {done.version}"
    print_result(record, *_left_lines(left, unit), line, as_json=options.as_json)


def _left_lines(left: list[Outcome], unit: str) -> Iterator[str]:
    """Lists what was left out, by reason. Empty exports are many, so they are only counted."""
    by_reason = defaultdict(list)
    for line in left:
        by_reason[str(line.left_because)].append(f"{line.number} {line.name or ''}".strip())
    if empty := by_reason.pop("empty", None):
        yield f"Left, as empty: {counted(len(empty), 'name')}."
    for reason, named in by_reason.items():
        yield f"Left, as {reason}: {unit} {', '.join(named)}"


COMMANDS = [sync, import_file]
