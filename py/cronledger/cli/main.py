"""The entry point: finds the command, and turns a refusal into its message and exit status."""

import io
import os
import sys
from importlib import import_module

import click

from cronledger.cli.common.global_options import GlobalOptions, Group
from cronledger.cli.common.output import print_refusal
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.notices import listening, print_notice

# Each command's module, imported only when it is called.
COMMANDS = {
    "adopt": "adoption.adopt",
    "inspect": "adoption.inspect",
    "review": "adoption.stages",
    "sign": "adoption.stages",
    "publish": "adoption.stages",
    "retire": "adoption.retire",
    "serve": "runtime.serve",
    "status": "upkeep.status",
    "task": "tasks.read",
    "runs": "runs",
    "env": "envs.rows",
    "subscription": "subscriptions.read",
    "script": "scripts.versions",
    "hook": "scripts.hooks",
    "notify": "notifications",
    "setting": "settings",
    "deps": "scripts.libraries",
    "app": "access.apps",
    "ledger": "ledger.records",
    "audit": "ledger.records",
    "undo": "ledger.undo",
    "verify": "ledger.verify",
    "backup": "upkeep.backup",
    "restore": "upkeep.restore",
    "export": "adoption.export",
    "init": "upkeep.init",
    "project": "access.projects",
    "user": "access.users",
    "role": "access.users",
    "keys": "upkeep.keys",
    "secrets": "upkeep.secrets",
    "db": "upkeep.db",
}


def _flush_output() -> None:
    """Flushes now, since at exit a failure would give Python's own message and status 120."""
    try:
        sys.stdout.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # or Python would try again
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise


class _Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"cronledger.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> None:
        options = ctx.ensure_object(GlobalOptions)
        held: list[str] = []

        def hear(notice: str) -> None:
            if options.as_json:  # a refusal may follow, and must be all that is on stderr
                held.append(notice)
            else:
                print_notice(notice)

        try:
            with listening(hear):
                try:
                    super().invoke(ctx)
                finally:
                    _flush_output()
        except BrokenPipeError:
            raise  # click ends quietly
        except (Refusal, OSError) as error:
            refusal = as_refusal(error)
            print_refusal(refusal, as_json=options.as_json, notices=held)
            held.clear()
            ctx.exit(1)
        finally:
            for notice in held:
                print_notice(notice)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cronledger")
def cronledger() -> None:
    """Move a QingLong 2.x panel, whole or not at all, into a revisioned, audited store.

    Start with `cronledger adopt /ql/data`, and then `cronledger serve`. With no panel, `cronledger
    serve` alone sets itself up, and prints a link to the console.
    """


def main() -> None:
    # A stream that the caller closed is None, and print() takes None to mean standard output.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cronledger(prog_name="cronledger")
