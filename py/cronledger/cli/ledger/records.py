"""cronledger ledger and audit"""

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, Group, pass_options
from cronledger.cli.common.output import Columns, Record, print_list, print_result, time_column
from cronledger.ledger import records
from cronledger.ledger.actors import who_did
from cronledger.ledger.checkpoints import make_checkpoint
from cronledger.model.units.instants import past_instant_ms
from cronledger.settings.values import project_zone
from cronledger.store.base import Role

_NAMED = 10  # as many as the view audit_touches names


@click.group(cls=Group, invoke_without_command=True)
@pass_options
def ledger(options: GlobalOptions) -> None:
    """List the published batches, each with the start of its id.

    Those of every Project in which you have a role, unless --project names one.
    """
    if click.get_current_context().invoked_subcommand:
        return
    shown = ("project", "reviewer", "rows", "tasks", "skipped")
    with options.actor(Role.AUDITOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "TIME": time_column("created_at_ms", zone, seconds=False),
            "BATCH": lambda batch: batch["mutation_id"][:8],
            **{key.upper(): key for key in shown},
        }
        batches = records.ledger(actor, everywhere=not options.project)
        shorten = ("PROJECT", "REVIEWER")
        print_list(batches, columns, as_json=options.as_json, shorten=shorten, zone=zone)


@ledger.command(cls=Command)
@click.option(
    "--accept-loss",
    is_flag=True,
    help="Go on although the key, or the newest checkpoints, have gone. This is audited.",
)
@pass_options
def checkpoint(options: GlobalOptions, accept_loss: bool) -> None:
    """Seal the history so far, and print its digest.

    Keep the digest elsewhere, for `verify --against`.
    """
    with options.actor(Role.MANAGER) as actor:
        made = make_checkpoint(actor, options.home_folder, accepts_loss=accept_loss)
    shown = {name: made[name] for name in ("digest", "checkpoint_no", "audit_key", "made_at_ms")}
    print_result(shown, f"digest: {made['digest']}", as_json=options.as_json)


def _detail(event: Record) -> object:
    if event["outcome"] != "allowed":
        left_out = event["refusals_left_out_until_ms"] and "(no more recorded this hour)"
        return " ".join(str(part) for part in (event["reason"], event["target"], left_out) if part)
    if event["login_change"]:
        return f"{event['target']}: {event['login_change'].replace('_', ' ')}"
    count = int(str(event["touched_count"]))
    more = f" (+{count - _NAMED})" if count > _NAMED else ""
    return f"{event['touched']}{more}" if count else event["target"]


@click.command(cls=Command)
@click.option("--since", type=NAME, metavar="WHEN", help="Such as 2h, 7d or '2026-01-17 08:00'.")
@click.option("--until", type=NAME, metavar="WHEN", help="Only events before this.")
@click.option("--subject", type=NAME, help="Only what this user, app or run asked for.")
@click.option(
    "--task",
    type=NAME,
    help="Only what touched this task, or its script did: its id, number or name.",
)
@click.option("--kind", type=click.Choice(records.KINDS), help="Only events of this kind.")
@pass_options
def audit(
    options: GlobalOptions,
    since: str | None,
    until: str | None,
    subject: str | None,
    task: str | None,
    kind: str | None,
) -> None:
    """List who asked for what, and what the policy decided.

    For every Project in which you have a role, unless --project names one.
    """
    with options.actor(Role.AUDITOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "TIME": time_column("occurred_at_ms", zone, seconds=False),
            "BY": lambda event: who_did(event, event["subject"]),
            "OPERATION": "operation",
            "PROJECT": "project",
            "OUTCOME": "outcome",
            "DETAIL": _detail,
        }
        now_ms = actor.store.now_ms()
        period = {
            name: past_instant_ms(text, zone, now_ms)
            for name, text in (("since_ms", since), ("until_ms", until))
            if text
        }
        wanted = records.AuditFilter(**period, subject=subject, task=task, kind=kind)
        events = records.audit_trail(actor, wanted, everywhere=not options.project)
        shorten = ("BY", "PROJECT", "OUTCOME", "DETAIL")
        print_list(events, columns, as_json=options.as_json, shorten=shorten, zone=zone)
