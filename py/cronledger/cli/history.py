"""cronledger ledger, audit and verify"""

from dataclasses import asdict

import click

from cronledger.cli.output import Columns, counted, print_list, print_result, time_column
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.model.refusal import Refusal
from cronledger.operations import verify as verifying
from cronledger.store.base import Role


@click.command(cls=Command)
@json_option
@pass_settings
def ledger(settings: Settings) -> None:
    """List the published batches.

    Those of every Project, unless --project names one.
    """
    columns: Columns = {
        "TIME": time_column("created_at_ms"),
        "BATCH": "mutation_id",
        **{
            key.upper(): key
            for key in ("project", "reviewer", "rows", "tasks", "triggers", "skipped")
        },
    }
    with settings.store(Role.AUDITOR) as store:
        batches = store.rows("ledger", project_id=settings.project)
        print_list(batches, columns, as_json=settings.as_json)


@click.command(cls=Command)
@json_option
@pass_settings
def audit(settings: Settings) -> None:
    """List who asked for what, and what the policy decided.

    For every Project, unless --project names one.
    """
    shown = ("subject", "operation", "project", "outcome", "reason", "target")
    columns: Columns = {
        "TIME": time_column("occurred_at_ms"),
        **{key.upper(): key for key in shown},
    }
    with settings.store(Role.AUDITOR) as store:
        events = store.rows("audit_trail", project_id=settings.project)
        print_list(events, columns, as_json=settings.as_json)


@click.command(cls=Command)
@json_option
@pass_settings
def verify(settings: Settings) -> None:
    """Recompute every digest and count, and open the newest secrets.

    Exits with 1, and lists them, if there are faults.
    """
    with settings.store(Role.MANAGER) as store:
        result = verifying.verify(store, settings.vault(store))
    status = "faulty" if result.fault_count else "ok"
    counts = (result.batches, result.tasks, result.triggers, result.secrets)
    checked = zip(counts, ("batch", "task", "trigger", "secret"), strict=True)
    print_result(
        {"status": status, **asdict(result)},
        *("{fault}: {item}".format_map(fault) for fault in result.faults),
        f"{status}: checked {', '.join(counted(*each) for each in checked)}.",
        as_json=settings.as_json,
    )
    if result.fault_count:
        raise Refusal("verify_failed", count=result.fault_count)
