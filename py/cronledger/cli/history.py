"""cronledger ledger and audit"""

import click

from cronledger.cli.output import Columns, print_list, time_column
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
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
        events = list(store.rows("audit_trail", project_id=settings.project))
        print_list(events, columns, as_json=settings.as_json)
