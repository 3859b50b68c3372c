"""What a node has a process of its own do: a pull, a task's `ql`, or installing libraries.

It is told on standard input, since the store's URL and the errand may hold a password.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import IO, Any

from cronledger.cli.common.global_options import Settings
from cronledger.cli.common.node_context import site_of
from cronledger.cli.common.output import say
from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.model.shell.ql_line import pull_fields, subcommand_of
from cronledger.runtime.node.runner import Site
from cronledger.store.base import Role
from cronledger.store.policy import Actor


def start_errand(
    settings: Settings, site: Site, role: Role, errand: Mapping[str, Any], output: IO[bytes] | int
) -> subprocess.Popen[bytes]:
    told = {
        "settings": asdict(settings),
        "role": role,
        "run_as": site.run_as.pw_name if site.run_as else None,
        "errand": errand,
    }
    with open(os.memfd_create("errand"), "w+") as orders:
        json.dump(told, orders)
        orders.seek(0)
        words = [sys.executable, "-P", "-u", "-m", __spec__.name]
        return subprocess.Popen(
            words, stdin=orders, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )


def main() -> None:
    told = json.load(sys.stdin)
    errand, role = told["errand"], Role(told["role"])
    settings = replace(Settings(**told["settings"]), project=errand["project"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("cut off"))
    try:
        site = site_of(settings, told["run_as"], warns=False)
        if "libraries" in errand:
            _install(site, settings.project_id, errand["libraries"])
        elif role == Role.RUNTIME:
            with settings.store(role) as store:
                _carry_out(Actor(store, "cronledger/serve", settings.project_id), site, errand)
        else:
            with settings.actor(role) as actor:
                _carry_out(actor, site, errand)
    except (Refusal, OSError) as error:
        refusal = error if isinstance(error, Refusal) else refusal_for_os_error(error)
        say(f"error: {refusal}")
        sys.exit(1)


def _install(site: Site, project_id: str, listed: list[list[Any]]) -> None:
    from cronledger.runtime.launch.libraries import libraries_folder
    from cronledger.scripts.libraries.folders import install
    from cronledger.scripts.libraries.names import Library

    folder = libraries_folder(site.home, project_id, site.scripts_of(project_id))
    installed, failed = install(folder, [Library(*each) for each in listed], site.run_as, say)
    for library, lines, _ in failed:
        for line in (f"failed: {library.name}", *lines):
            say(line)
    say(f"installed: {len(installed)}; failed: {len(failed)}.")


def _carry_out(actor: Actor, site: Site, errand: Mapping[str, Any]) -> None:
    # Only here, so that the node which starts us need not hold them.
    from cronledger.runs.old_logs import remove_old_logs
    from cronledger.subscriptions.edit import keep_ql_line
    from cronledger.subscriptions.pull import pull

    if "words" not in errand:
        outcome = pull(
            actor, site, errand["subscription"], after_attempt_id=errand["after_attempt"]
        )
        say(outcome["status"] if outcome else "")
    elif fields := pull_fields(errand["words"]):
        pull(actor, site, keep_ql_line(actor, site.vault_of(actor.store), fields), say)
    else:
        _, arguments = subcommand_of(errand["words"])
        say(f"removed: {remove_old_logs(actor, site, _days(arguments))} log(s).")


def _days(arguments: Sequence[str]) -> int:
    """Of `ql rmlog DAYS`."""
    word = arguments[0] if arguments else ""
    digits = word[:9]  # more days than that change nothing
    if not (word.isascii() and digits.isdigit()):
        raise Refusal("days_missing")
    return int(digits)


if __name__ == "__main__":
    main()
