"""cronledger verify"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from cronledger.adoption.tasks.compare import Comparison, compare_source
from cronledger.cli.adoption.sources import locate
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import FILE
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.common.progress import showing_progress
from cronledger.ledger import verify as verifying
from cronledger.ledger.chain_faults import parse_digest
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.store.base import Role
from cronledger.store.connect import connect_as_any


@click.command(cls=Command)
@click.option(
    "--source", type=FILE, metavar="SOURCE", help="Also compare the Project with a panel."
)
@click.option("--no-secrets", is_flag=True, help="For whoever has the database, and no key.")
@click.option("--against", metavar="DIGEST", help="Require this checkpoint in the chain.")
@pass_options
def verify(
    options: GlobalOptions, source: Path | None, no_secrets: bool, against: str | None
) -> None:
    """Recompute every digest and count, check the checkpoints, and open the newest secrets.

    With --source, each task and Env row of the panel is equal, skipped, changed, new or vanished.
    A changed task is shown with the fields that differ. Exits with 1 on a fault or a difference.
    """
    against = None if against is None else parse_digest(against)
    found = locate(source) if source else None
    with connect_as_any(options.location, Role.MANAGER, Role.OWNER) as store:
        verifying.require_reader(store, options.home_folder, options.user, options.project_id)
        secret_store = None if no_secrets else options.secret_store(store)
        result = verifying.verify(store, secret_store, options.home_folder, against)
    for project_id in options.home_folder.scripts_folders():
        if (folder := options.scripts_folder(project_id)) and not folder.is_dir():
            give_notice(f"warning: the scripts of Project {project_id} are not in {folder}.")
    compared = Comparison()
    if found and not result.fault_count:
        with options.actor(Role.MANAGER) as actor, showing_progress() as progress:
            compared = compare_source(actor, options.secret_store(actor.store), found, progress)

    status = "different" if compared.differences else "ok"
    if result.fault_count:
        status = "faulty"
    checked = [
        counted(result.batches, "batch"),
        counted(result.tasks, "task"),
        counted(result.triggers, "trigger"),
        "no secret" if no_secrets else counted(result.secrets, "secret"),
    ]
    if result.checkpoints:
        checked.append(counted(result.checkpoints, "checkpoint"))
    rows = [{**row._asdict(), "fields": compared.fields_of(row)} for row in compared.rows]
    panel_record = {"counts": compared.counts, "rows": rows}
    print_result(
        {"status": status, **asdict(result), "source": panel_record if found else None},
        *("{fault}: {item}".format_map(fault) for fault in result.faults),
        *_lines(compared),
        f"{status}: checked {', '.join(checked)}.",
        as_json=options.as_json,
    )
    if result.fault_count:
        raise Refusal("verify_failed", count=result.fault_count)
    if compared.differences:
        raise Refusal("source_differs", count=compared.differences)


def _lines(compared: Comparison) -> Iterator[str]:
    for row in compared.rows:
        line = f"{row.state}: {row.kind} {row.id} {row.name or ''}".rstrip()
        if fields := compared.fields_of(row):
            line += f": {', '.join(fields)}"
        yield f"{line} ({row.why})" if row.why else line
    for kind, counts in compared.counts.items():
        yield f"{kind} rows: " + ", ".join(f"{count:,} {state}" for state, count in counts.items())
