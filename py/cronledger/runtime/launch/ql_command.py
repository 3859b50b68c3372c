"""The `ql` command of a task. Its node does the work, with rights that the task lacks."""

import os
import sys
import time
from dataclasses import replace
from typing import NoReturn

from cronledger.model.hooks import EXTRA
from cronledger.model.shell.ql_line import SUBCOMMANDS, subcommand_of
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.launcher.python.task_qlapi import Client
from cronledger.runtime.launch.process import launch_of, spec_of_shell_text
from cronledger.runtime.launch.script_socket import SOCKET_VARIABLE, TOKEN_VARIABLE
from cronledger.runtime.launch.task_command import environment_of_this_run, exec_launch

_INSIDE_EXTRA = "TASK_IN_EXTRA"


def main() -> NoReturn:
    subcommand, _ = subcommand_of(sys.argv[1:])
    if subcommand not in SUBCOMMANDS:
        sys.exit(f"ql: here it has only {', '.join(SUBCOMMANDS)}. The rest is the panel's upkeep.")
    try:
        if subcommand == "extra":
            _run_extra()
        sys.exit(_ask_the_node(sys.argv[1:]))
    except CannotStart as error:
        sys.exit(f"ql: {error.sentence}")


def _run_extra() -> NoReturn:
    run_env = environment_of_this_run()
    if _INSIDE_EXTRA in os.environ:
        sys.exit("ql: extra.sh would run itself for ever.")
    if EXTRA not in run_env.hooks:
        print("ql: the Project has no extra.sh. `cronledger hook import extra.sh` takes it.")
        sys.exit(0)
    spec = spec_of_shell_text(run_env.hooks[EXTRA])
    variables = run_env.variables | {_INSIDE_EXTRA: "yes"}
    exec_launch(launch_of(spec, replace(run_env.with_config_only(), variables=variables)))


def _ask_the_node(words: list[str]) -> int:
    node = Client(os.environ.get(SOCKET_VARIABLE, ""), os.environ.get(TOKEN_VARIABLE, ""))
    try:
        job, pause = node.call("ql", {"words": words})["job"], 0.05
        while True:
            news = node.call("qlNews", {"job": job})
            print(news["output"], end="", flush=True)
            if news["status"] is not None:
                return int(news["status"])
            pause = min(pause * 1.2, 1)
            time.sleep(pause)
    except Exception as error:  # as QLAPI throws
        sys.exit(f"ql: {str(error).removeprefix('2 UNKNOWN: ')}")
