"""A run in a sandbox has up to three processes in turn.

config.sh and the hooks are the owner's code, and hold the owner's secrets. So they run outside,
first to make the variables and then after the script. Only granted names cross to the script.
"""

import os
import shlex
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.hooks_alone import hooks_after, hooks_before
from cronledger.runtime.launch.job import TIMED_OUT_STATUS, Ending, Job
from cronledger.runtime.launch.outputs import ASKED, GATHERED, Output
from cronledger.runtime.launch.process import RunEnvironment, launch_of
from cronledger.runtime.launch.staged_job import Stages
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.sandbox.building import Sandbox
from cronledger.runtime.sandbox.grants import (
    Grants,
    can_be_granted,
    is_for_everyone,
    names_set_by,
    option_for,
)

_STOPPED = ("cancelled", "lost")


@dataclass
class SandboxedRun:
    name: str
    build_sandbox: Callable[[], Sandbox]
    grants: Grants
    spec: TaskSpec
    is_by_a_script: bool  # a script wrote its line and its own hooks, so they are not trusted
    outside: RunEnvironment
    start_outside: Callable[..., Job]
    nodes_variables: Mapping[str, str]  # any other comes from an Env, config.sh or a hook
    access: Mapping[str, str]  # to QLAPI
    streams: Mapping[str, Any]
    asks: dict[str, bool]  # is filled with what the script asked for, and whether it was withheld
    on_given: Callable[[Mapping[str, str]], None]  # hears of the values that the hooks have made
    _sandbox: Sandbox | None = None
    _has_begun: bool = False  # after that, a failure to start can only be said in the log

    def stages(self) -> Stages:
        owners = self.spec
        if self.is_by_a_script:
            owners = owners._replace(before_hook=None, after_hook=None)
        began = time.monotonic()
        gathered, ending = yield from self._gather(owners)
        if gathered:
            try:
                ending = yield from self._run_inside(gathered, time.monotonic() - began)
            except (CannotStart, Refusal, OSError) as error:
                if not self._has_begun:
                    raise
                failure = start_failure_of(error)
                self._say(failure.sentence)
                ending = Ending("failed", failure.reason)
        status = TIMED_OUT_STATUS if ending.state == "timed_out" else ending.exit_code
        if ending.state not in _STOPPED:
            with suppress(CannotStart):
                if launch := hooks_after(owners, self.outside, 127 if status is None else status):
                    yield self.start_outside(launch, **self.streams)
        return ending

    def _gather(self, owners: TaskSpec) -> Generator[Job, Ending, tuple[dict[str, str], Ending]]:
        """Runs the hooks, and returns the variables that they leave: none if one ended the task."""
        outside = self.outside
        names = {name for text in outside.hooks.values() for name in names_set_by(text)}
        if not (launch := hooks_before(owners, outside, names)):
            return outside.variables | outside.envs, Ending("succeeded", exit_code=0)
        with closing(Output(GATHERED)) as output:
            job = self.start_outside(output.given_to(launch), **self.streams)
            self._has_begun = True
            # The sandbox is built while the hooks run.
            with suppress(Refusal, OSError):  # a failure is reported when it recurs below
                self._sandbox = self.build_sandbox()
            ending = yield job
            entries = output.entries() if ending.state == "succeeded" else []
        return {name: value for name, _, value in (each.partition("=") for each in entries)}, ending

    def _run_inside(self, gathered: dict[str, str], seconds_used: float) -> Stages:
        sandbox = self._sandbox or self.build_sandbox()
        given, withheld = self._split_by_grant(gathered)
        self.on_given({name: given[name] for name in given.keys() - self.outside.envs.keys()})
        spec = self.spec
        if not self.is_by_a_script:
            spec = spec._replace(before_hook=None, after_hook=None)
        inside = replace(self.outside, variables=gathered, hooks={}, places=[], first_command={})
        launch = launch_of(spec, sandbox.environment(inside, given, self.access))
        if launch.time_limit_ms:
            left_ms = max(launch.time_limit_ms - int(seconds_used * 1000), 1)
            launch = replace(launch, time_limit_ms=left_ms)
        with closing(Output(ASKED)) as output:
            ending = yield sandbox.start(output.given_to(launch), **self.streams)
            asked = set(output.entries())
        self.asks |= {name: name in withheld for name in asked if name in given or name in withheld}
        if wanted := sorted(name for name in asked & withheld if self.grants.lacks(name)):
            self._say(
                f"the script asked for {', '.join(wanted)}, and has no grant. If it should have:"
                f" cronledger env grant {' '.join(wanted)} {option_for(self.name)}"
            )
        return ending

    def _split_by_grant(self, gathered: dict[str, str]) -> tuple[dict[str, str], set[str]]:
        """Returns the variables that the script gets, and the Project's names that are withheld."""
        meant = self._meant_for_this_task()
        given, withheld = {}, set()
        for name, value in gathered.items():
            if (
                not can_be_granted(name)
                or is_for_everyone(name, value)
                or not is_shell_identifier(name)
            ):
                continue
            by_hand = self.grants.set_by_hand(name)
            is_the_projects = self.nodes_variables.get(name) != value or name in self.outside.envs
            if by_hand or (is_the_projects and (name in meant or self.grants.allows(name))):
                given[name] = value
            elif is_the_projects and value:
                withheld.add(name)
        return given, withheld

    def _meant_for_this_task(self) -> set[str]:
        """Returns the names that the task's own hook sets, or that follow `desi` or `conc`."""
        if self.is_by_a_script:
            return set()
        named = _account_variables(self.spec.invocation)
        kept_back = {name for name in named if self.grants.set_by_hand(name) is False}
        return names_set_by(self.spec.before_hook or "") | (named - kept_back)

    def _say(self, sentence: str) -> None:
        with suppress(OSError):
            os.write(self.streams["stderr"], os.fsencode(f"cronledger: {sentence}\n"))


def _account_variables(invocation: Invocation) -> set[str]:
    """Returns the variables named after `desi` or `conc`.

    Only whole words of the line count, since a stranger chooses the names of pulled files.
    """
    if invocation.kind != "shell":
        return {invocation.account_variable or ""}
    words = shlex.shlex(invocation.command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    names = set()
    with suppress(ValueError):  # from a quote that is not closed, as in a here-document
        for mode, name in pairwise(words):
            if mode in ("desi", "conc"):
                names.add(name)
    return names
