"""cronledger export"""

from collections.abc import Iterator
from pathlib import Path

import click

from cronledger.adoption.export.database import NOTES, Exported, export_project
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import FILE
from cronledger.cli.common.output import counted, print_result
from cronledger.store.base import Role

_MOST_NAMED = 20


@click.command(cls=Command)
@click.argument("file", type=FILE)
@click.option(
    "--onto",
    type=FILE,
    metavar="SOURCE",
    help="Start from the old panel, even a retired one, so that its login and settings stay.",
)
@pass_options
def export(options: GlobalOptions, file: Path, onto: Path | None) -> None:
    """Write today's tasks, Envs and subscriptions into a new database for QingLong 2.21.

    It holds cookies in plain text, so it is private and is audited. Whatever the panel cannot
    express is named. Unless it keeps the old panel's login it gets a new one, which is shown once.
    """
    with options.actor(Role.OPERATOR) as actor:
        scripts = options.scripts_folder(actor.project_id)
        done = export_project(actor, options.secret_store(actor.store), file, onto, scripts)
    record = {"status": "created", "file": str(file), **vars(done)}
    print_result(record, *_lines(done, file), as_json=options.as_json)


def _lines(done: Exported, file: Path) -> Iterator[str]:
    for code, sentence in NOTES.items():
        if items := done.notes.get(code):
            more = f" and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
            yield f"{sentence}: {', '.join(map(str, items[:_MOST_NAMED]))}{more}. ({code})"
    counts = {"task": done.tasks, "Env row": done.envs, "subscription": done.subscriptions}
    listed = ", ".join(counted(count, noun) for noun, count in counts.items())
    yield f"created: {file}, with {listed}, in the time zone {done.timezone}."
    if done.login:
        yield "Its login, shown only now: {username}, password {password}".format_map(done.login)
    yield "It holds plain text. Stop `serve` and the panel, and make it data/db/database.sqlite."
    yield "Delete data/db/keyv.sqlite, or the panel keeps the login that it has cached there."
