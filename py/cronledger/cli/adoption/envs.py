"""cronledger env: migrating a panel's Envs one stage at a time"""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from cronledger.adoption.envs import steps
from cronledger.adoption.envs.plan import plan_envs
from cronledger.adoption.envs.rollback import Undoing, roll_back
from cronledger.adoption.envs.steps import Step
from cronledger.adoption.review import env_decision
from cronledger.adoption.review.inspection import inspect_envs
from cronledger.adoption.review.signing import new_terms
from cronledger.adoption.review.stages import sign_envs
from cronledger.cli.adoption.sources import locate
from cronledger.cli.adoption.summary import envs_line, expiry_line
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import (
    FILE,
    output_option,
    signing_options,
    source_argument,
    yes_option,
)
from cronledger.cli.common.output import Columns, counted, print_list, print_result, say
from cronledger.cli.common.progress import showing_progress
from cronledger.cli.common.prompt import require_agreement
from cronledger.cli.envs.confirming import may_ask, say_what_went, say_what_will_go
from cronledger.envs.changes import shown_changes
from cronledger.panel.reader import read_envs
from cronledger.store.base import Role

plan_argument = click.argument("plan_id", metavar="[PLAN]", required=False)


@click.command(cls=Command)
@source_argument
@pass_options
def inspect(options: GlobalOptions, source: Path) -> None:
    """List a panel's Env rows, without their values. Needs no home and no store."""
    rows = read_envs(source)
    shown = ("id", "name", "place", "state", "remark", "fault")
    columns: Columns = {key.upper(): key for key in shown}
    print_list(inspect_envs(rows), columns, as_json=options.as_json, shorten=("REMARK",))
    if not options.as_json:
        print(f"\n{envs_line(rows)}")


@click.command(cls=Command)
@source_argument
@output_option("SHEET")
@pass_options
def review(options: GlobalOptions, source: Path, output: Path) -> None:
    """Write a sheet with a line for each variable."""
    rows = read_envs(source)
    env_decision.write_env_sheet(output, options.project_id, rows)
    lines = (envs_line(rows), f"Wrote {output}. Edit it, then sign it.")
    print_result({"sheet": str(output), "rows": len(rows)}, *lines, as_json=options.as_json)


@click.command(cls=Command)
@signing_options
@pass_options
def sign(
    options: GlobalOptions,
    sheet_path: Path,
    source: Path,
    output: Path,
    lifetime_ms: int,
    profile: str | None,
) -> None:
    """Check a sheet against the panel, and sign it with the values as they are now."""
    rows = read_envs(source)
    project_id, skipped = env_decision.read_env_sheet(sheet_path, rows)
    with options.signer(project_id) as (actor, keyring):
        terms = new_terms(actor, profile, lifetime_ms)
        sign_envs(actor, keyring, terms, rows, skipped, output)
    record = {"decision_id": terms.decision_id, "project": project_id, "skipped": sorted(skipped)}
    print_result(
        {**record, "expires_at_ms": terms.expires_at_ms},
        f"Signed {output} for Project {project_id}.",
        envs_line(env_decision.skipping(rows, skipped)),
        expiry_line("Plan", terms),
        as_json=options.as_json,
    )


@click.command(cls=Command)
@click.argument("decision", type=FILE)
@source_argument
@pass_options
def plan(options: GlobalOptions, decision: Path, source: Path) -> None:
    """Encrypt the Envs, and freeze the tasks that will get them.

    Where there is no task, or no active variable, the Envs are kept with no plan.
    """
    with options.actor(Role.MANAGER) as actor, showing_progress() as progress:
        secret_store = options.secret_store(actor.store)
        chosen = options.project
        planned = plan_envs(
            actor, secret_store, decision, locate(source), project_id=chosen, progress=progress
        )
    kept = f"{planned.status}: {counted(planned.rows, 'Env row')} encrypted"
    line = f"{kept}. There is nothing to apply."
    if planned.plan_id:
        line = f"{kept}, in plan {planned.plan_id}. Next: cronledger env apply"
    print_result(planned._asdict(), line, as_json=options.as_json)


def _step(options: GlobalOptions, plan_id: str | None, operation: str, *lines: str) -> None:
    with options.actor(Role.MANAGER) as actor, showing_progress() as progress:
        found = steps.find_plan(actor, plan_id, operation)
        step = steps.take_step(actor, options.secret_store(actor.store), found, operation, progress)
    if operation == steps.APPLY and found["state"] == "rolled_back":
        lines += ("It has since been rolled back. Run `cronledger adopt` for a new plan.",)
    _print_step(options, step, lines)


def _print_step(options: GlobalOptions, step: Step, lines: Iterable[str], **more: object) -> None:
    items = f"{counted(step.tasks, 'task')} and {counted(step.triggers, 'trigger')}"
    said = [line.format(items=items, **step._asdict()) for line in lines]
    record = {**step._asdict(), "message": " ".join(said), **more}
    print_result(record, *said, as_json=options.as_json)


@click.command(cls=Command)
@plan_argument
@pass_options
def apply(options: GlobalOptions, plan_id: str | None) -> None:
    """Bind the planned tasks to the Envs, all or none. Default: the newest plan."""
    _step(options, plan_id, steps.APPLY, "{status}: plan {plan_id} bound {items}.")


@click.command(cls=Command)
@plan_argument
@yes_option
@pass_options
def rollback(options: GlobalOptions, plan_id: str | None, yes: bool) -> None:
    """Unbind the tasks, and go back to the environment from before the plan.

    Nothing is deleted, but changes made since the plan was applied are no longer in effect. If
    there are any, a script needs --yes.
    """
    unbound = "{status}: the rollback of plan {plan_id} unbound {items}."
    earlier = "The variables are those from before the plan: later changes are not in effect."
    held = "Tasks from the panel do not start until its Envs are migrated again."
    ask = _confirm_rollback if may_ask(yes=yes) else None
    with options.actor(Role.MANAGER) as actor, showing_progress() as progress:
        found = steps.find_plan(actor, plan_id, steps.ROLL_BACK)
        secret_store, is_agreed = options.secret_store(actor.store), yes or ask is not None
        step, undone = roll_back(
            actor, secret_store, found, ask, progress, may_drop_edits=is_agreed
        )
    version, lost = undone or Undoing(version=None, lost=[])
    shown = None if lost is None else shown_changes(lost)
    _print_step(options, step, [unbound, held, earlier], previous_version=version, lost=shown)
    if lost is None:
        say(f"Version {version} cannot be read, so what went cannot be listed.", sys.stderr)
    elif lost:
        say_what_went(lost, version)
        say("Run `cronledger adopt` before that: a restore does not release the tasks.", sys.stderr)


def _confirm_rollback(undoing: Undoing) -> None:
    if undoing.lost is None:
        say(f"Version {undoing.version} will go, and cannot be read to list it.", sys.stderr)
    else:
        say_what_will_go(undoing.lost)
    require_agreement("Roll back, and hold the panel's tasks?", yes=False)


@click.command(cls=Command)
@plan_argument
@pass_options
def complete(options: GlobalOptions, plan_id: str | None) -> None:
    """Make the migration final, so that it cannot be rolled back."""
    done = "{status}: plan {plan_id} is complete."
    reminder = "The old panel still holds these values in plain text, as do its backups."
    _step(options, plan_id, steps.COMPLETE, done, reminder, "See `cronledger retire`.")


COMMANDS = [inspect, review, sign, plan, apply, rollback, complete]
