"""cronledger backup"""

from collections.abc import Iterator
from pathlib import Path

import click

from cronledger.cli.common.global_options import TEXT, Command, GlobalOptions, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.options import whole_path
from cronledger.cli.common.output import print_result
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.cli.upkeep.backup_lines import backup_lines, status_line
from cronledger.keys.passwords import is_acceptable
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.timezones import timezone_named
from cronledger.store.base import Role
from cronledger.upkeep.backup import back_up
from cronledger.upkeep.backup_schedule import Schedule, end_schedule, read_schedule, set_schedule


def _new_passphrase() -> str:
    passphrase = read_password("A passphrase for the backup")
    if not is_acceptable(passphrase):
        raise Refusal("passphrase_invalid")
    if is_at_a_terminal() and read_password("Once more") != passphrase:
        raise Refusal("passphrases_differ")
    return passphrase


@click.command(cls=Command)
@click.argument("file", metavar="[FILE | schedule", required=False)
@click.argument("when", metavar="[WHEN]]", type=TEXT, required=False)
@click.option("--folder", type=TEXT, metavar="DIR", help="Write a dated file into this folder.")
@click.option(
    "--keep",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Then delete this store's dated files but the newest N. Default: none; for a schedule, 7.",
)
@click.option("--new-passphrase", is_flag=True, help="Give the schedule another passphrase.")
@click.option("--off", is_flag=True, help="End the schedule. The backups stay.")
@pass_options
def backup(
    options: GlobalOptions,
    file: str | None,
    when: str | None,
    folder: str | None,
    keep: int | None,
    new_passphrase: bool,
    off: bool,
) -> None:
    """Write the store, its keys and secrets, and the scripts into one new, encrypted file.

    The passphrase is asked for, or piped. `serve` may be running. On PostgreSQL the file holds all
    but the database: take its dump first.

    `backup schedule --folder DIR` has `serve` make one at once, and then each day at 04:00 or at
    WHEN, which is a cron expression or as in "every 6 hours". Alone, it shows the schedule.
    """
    place = whole_path(Path(folder)) if folder else None
    is_a_change = bool(when or place or keep or new_passphrase)
    if file != "schedule":
        if bool(file) == bool(place) or when or new_passphrase or off or (keep and not place):
            raise click.UsageError("Give FILE, or --folder DIR [--keep N], or `schedule`.")
        _back_up(options, place or Path(file or ""), is_a_folder=bool(place), keep=keep)
        return
    if off and is_a_change:
        raise click.UsageError("--off takes nothing else.")
    home = options.home_folder
    with options.actor(Role.OPERATOR) as actor:
        if off:
            end_schedule(actor, home)
        elif is_a_change:
            set_schedule(
                actor,
                home,
                _new_passphrase,
                schedule=when,
                folder=place,
                keep=keep,
                is_new_passphrase=new_passphrase,
            )
        found, is_postgres = read_schedule(actor, home), actor.store.is_postgres
    record = {"status": "scheduled" if found["schedule"] else "off", **found}
    lines = list(_schedule_lines(found, is_postgres=is_postgres))
    if new_passphrase:
        lines.append("Earlier backups still need the passphrase that they were made with.")
    print_result(record, *lines, as_json=options.as_json)


def _back_up(options: GlobalOptions, path: Path, *, is_a_folder: bool, keep: int | None) -> None:
    def scripts_of(project_id: str) -> Path | None:
        """--scripts must not hide the folder of another Project."""
        remembered = options.home_folder.scripts_folder(project_id)
        if remembered and project_id != options.project_id:
            return remembered
        return options.scripts_folder(project_id)

    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        done = back_up(
            actor,
            secret_store,
            scripts_of,
            path,
            _new_passphrase,
            is_a_folder=is_a_folder,
            keep=keep,
        )
    record = {"status": "created", "has_store": done["engine"] == "sqlite"}
    print_result({**record, **done}, *backup_lines(done), as_json=options.as_json)


def _schedule_lines(found: Schedule, *, is_postgres: bool) -> Iterator[str]:
    yield status_line(found, timezone_named(found["timezone"] or "UTC"))
    if not found["schedule"]:
        return
    yield f"scheduled: {found['schedule']} ({found['timezone']}), by `serve`."
    yield f"The newest {found['keep']} are kept in {found['folder']}."
    if found["error"]:
        yield f"The last attempt failed with {found['error']}. The log of `serve` says more."
    yield f"`serve` has the passphrase in {found['passphrase_file']}."
    yield "That copy is lost with this machine. Keep your own elsewhere: a restore needs it."
    if is_postgres:
        yield "The database is in none of them: run pg_dump shortly before each."
        yield "A node needs that file, the keyrings, the secrets, the scripts and the folder."
