"""The one way in which a node starts a task, extra.sh or a pull's hook."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.job import Job
from cronledger.runtime.launch.outputs import ASKED, Output
from cronledger.runtime.launch.process import RunEnvironment, launch_of
from cronledger.runtime.launch.staged_job import StagedJob
from cronledger.runtime.masking.computed import ComputedValues, computes
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.secret_texts import Value
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX
from cronledger.runtime.sandbox.project import ProjectSandboxes
from cronledger.runtime.sandbox.starter import Caller, Starter
from cronledger.store.base import Store

# Gives the variables through which a process calls QLAPI, as one of this sandbox or of none.
AccessOf = Callable[[str | None], Mapping[str, str]]


class Placement(NamedTuple):
    """What the store says of a run."""

    sandbox: str | None = None
    label: str | None = None  # its task's cronledger/sandbox


@dataclass
class Started:
    job: Job | StagedJob
    sandbox: str | None  # the one that it runs in, unless that is the Project's
    asks: dict[str, bool]  # whole after `finish`: each name, and whether it was withheld
    finish: Callable[[], None] = lambda: None  # once the job has ended. It does not wait.


class Launcher:
    def __init__(self, node_context: NodeContext) -> None:
        self._starter = Starter(node_context)

    def start(
        self,
        store: Store,
        project: ProjectSandboxes,
        spec: TaskSpec,
        run_env: RunEnvironment,
        streams: Mapping[str, Any],
        access_of: AccessOf = lambda _: {},
        placement: Placement = Placement(),  # noqa: B008
        masker: Masker | None = None,
        for_hooks: Mapping[str, str] | None = None,
    ) -> Started:
        """Starts a process in the sandbox where it belongs, if any. `for_hooks` stays outside."""
        if placement.label == "none":
            run_env = replace(run_env, places=[])
        elif placement.sandbox in (None, PROJECT_SANDBOX):
            spec, run_env = project.with_pulled_code_sandboxed(spec, run_env)
        name = None if placement.sandbox == PROJECT_SANDBOX else placement.sandbox
        access, hooks_access = dict(access_of(placement.sandbox)), dict(for_hooks or {})
        asks: dict[str, bool] = {}
        if name := name or project.sandbox_of_script(spec, run_env):
            staged = project.start_inside(
                store,
                name,
                spec,
                project.outside(store, replace(run_env, places=[]), access | hooks_access),
                access if name == placement.sandbox else access_of(name),
                streams,
                asks,
                is_by_a_script="/" in (placement.label or ""),
                on_given=partial(_mask, masker),
            )
            return Started(staged, name, asks)
        uses_sandboxes = placement.label != "none"  # also those that do not exist yet
        if uses_sandboxes:
            access |= self._starter.new_variables()
        outside, asked = project.outside(store, run_env, access | hooks_access), Output(ASKED)
        if uses_sandboxes:
            self._starter.admit(access, Caller(project, outside, access_of))

        outputs, computed = [asked], None
        if masker and computes([*run_env.hooks.values(), spec.before_hook]):
            computed = ComputedValues(outside.run_env.variables | run_env.envs)
            outputs.append(computed.output)
            masker.late_values = computed.news

        def finish() -> None:
            self._starter.forget(access)
            asks.update(dict.fromkeys(run_env.envs.keys() & asked.entries(), False))
            asked.close()
            if computed:
                computed.close()

        try:
            launch = launch_of(spec, outside.run_env)
            for output in outputs:
                launch = output.given_to(launch)
            job = outside.start(launch, **streams)
        except BaseException:
            finish()
            raise
        return Started(job, None, asks, finish)


def _mask(masker: Masker | None, made_by_hooks: Mapping[str, str]) -> None:
    if masker:
        masker.learn(Value(name, text) for name, text in made_by_hooks.items())
