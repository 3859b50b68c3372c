"""Starting a Project's code, each piece with no more power than whoever supplied it."""

import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from cronledger.model.shell.pulled_code import (
    checkouts_named_in,
    place_run_by,
    split_at_pulled_code,
    with_task_before_own_copies,
)
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.job import Job
from cronledger.runtime.launch.launcher.log_so_far import LOG_SOCKET
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.launch.process import RunEnvironment
from cronledger.runtime.launch.pulled_places import place_started_by, without_the_owners_link
from cronledger.runtime.launch.run_as import popen_options
from cronledger.runtime.launch.script_socket import SOCKET_VARIABLE
from cronledger.runtime.launch.staged_job import StagedJob
from cronledger.runtime.launch.stand_ins import place_stand_ins
from cronledger.runtime.launch.starter_client import STARTER_SOCKET
from cronledger.runtime.sandbox.building import build_sandbox
from cronledger.runtime.sandbox.contents import Contents, contents_of_places, contents_of_task
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX, Grants, grants_of, names_to_judge
from cronledger.runtime.sandbox.project_layout import (
    ProjectLayout,
    folders_of,
    own_files,
    panels_secret_files,
    shares_its_folders,
)
from cronledger.runtime.sandbox.stages import SandboxedRun
from cronledger.store.base import Store
from cronledger.store.policy import Actor

_FILE_CLOCK_LAG_SECONDS = 0.05
_PULLS = re.compile(r"\bql\s+(?:repo|raw)\s")
_BEGINS_WITH_QL = re.compile(r"(?i)(?:task[ \t]+)?ql\b")
# Where the line is, unless that is the scripts folder, for which a sandbox has one of its own.
_OTHER_FOLDER = '"$([ . -ef "$dir_scripts" ] || pwd)"'


class Outside(NamedTuple):
    """How the Project's own code starts: as it is, or in the Project's sandbox."""

    run_env: RunEnvironment
    start: Callable[..., Job]  # takes a Launch, and Popen's streams


class ProjectSandboxes:
    """One reading of a Project, which the runs that start together share."""

    def __init__(
        self, node_context: NodeContext, store: Store, project_id: str, run_env: RunEnvironment
    ) -> None:
        self.project_id, self._node_context = project_id, node_context
        self._project = store.recall("project_sandboxes", project_id=project_id)
        read_at = time.time() - _FILE_CLOCK_LAG_SECONDS
        self._places = list(store.rows("sandbox_places", project_id=project_id))
        self._scripts = os.path.realpath(run_env.scripts)
        self._checkouts = node_context.checkout_root(project_id)
        folders = (row["place"] for row in self._places if not row["is_file"])
        deps = data_folder(node_context.home, project_id, Path(run_env.scripts)) / "deps"
        place_stand_ins(Path(self._scripts), folders, deps)
        self._sandbox_of = {
            path: place["sandbox"]
            for place in self._places
            if not place["is_trusted"]
            for path in self.paths_of(place["place"], is_file=place["is_file"])
        }
        self.run_env = replace(run_env, places=list(self._sandbox_of), places_read_at=read_at)
        self._grants: dict[str, Grants] = {}
        self._layout: ProjectLayout | None = None

    def paths_of(self, place: str, *, is_file: bool) -> list[str]:
        """Returns where a place's pulled code lies: among the scripts, and in its checkout."""
        return [f"{self._scripts}/{place}", self._checkouts.checkout(place, is_file=is_file).path]

    def sandbox_at(self, place: str) -> str:
        return next((each["sandbox"] for each in self._places if each["place"] == place), "")

    def sandbox_of_script(self, spec: TaskSpec, run_env: RunEnvironment) -> str | None:
        """Returns the sandbox of the script's real place, which a link may hide from the store."""
        return self._sandbox_of.get(place_started_by(spec, run_env) or "")

    def sandbox_run_by(self, text: str) -> str | None:
        """Returns the sandbox whose code a shell text runs. The store cannot read secret text."""
        shut = {each["place"]: each["sandbox"] for each in self._places if not each["is_trusted"]}
        return shut.get(place_run_by(text, shut) or "")

    def with_pulled_code_sandboxed(
        self, spec: TaskSpec, run_env: RunEnvironment
    ) -> tuple[TaskSpec, RunEnvironment]:
        """Rewrites a shell line of the owner's, so that `task` starts what belongs in a sandbox.

        `ql` works in no sandbox, so the store leaves a line that begins with it outside. This also
        covers the folders that the line is about to pull for the first time.
        """
        if spec.invocation.kind != "shell":
            return spec, run_env
        line, rest = spec.invocation.command, ""
        pulls = len(_PULLS.findall(line))
        pulled = self._node_context.places_pulled_by(line) if pulls else []
        if len(pulled) < pulls:  # a URL has a variable in it
            pulled += checkouts_named_in(line)
        new = set(pulled) - {each["place"] for each in self._places}
        shut = new | {each["place"] for each in self._places if not each["is_trusted"]}
        if _BEGINS_WITH_QL.match(line) and (cut := split_at_pulled_code(line, shut, spec.work_dir)):
            words = [
                "bash",
                "-c",
                f'cd "${{1:-.}}"; shift; {cut.rest}',
                f"{self._scripts}/{cut.place}",
            ]
            line, rest = cut.start, f" task {shlex.join(words)} {_OTHER_FOLDER}"
        line = with_task_before_own_copies(line, shut) + rest
        paths = (self.paths_of(each, is_file=is_file) for each in new for is_file in (True, False))
        return (
            spec._replace(invocation=spec.invocation._replace(command=line)),
            replace(run_env, places=[*run_env.places, *chain(*paths)]),
        )

    def read_again(self, store: Store) -> "ProjectSandboxes":
        """Returns a fresh reading, since a long run may have added a subscription."""
        return ProjectSandboxes(self._node_context, store, self.project_id, self.run_env)

    def outside(self, store: Store, run_env: RunEnvironment, access: Mapping[str, str]) -> Outside:
        """Prepares to start the Project's own code. `access` has the variables to call the node."""
        if not self._project["is_sandboxed"]:
            user = self._node_context.run_as
            start = partial(Job, start_new_session=True, **(popen_options(user) if user else {}))
            return Outside(replace(run_env, variables=run_env.variables | dict(access)), start)
        paths = self._grants_of(store, PROJECT_SANDBOX).paths
        sandbox = build_sandbox(
            self._layout_of(store), PROJECT_SANDBOX, Contents(), paths, _sockets(access)
        )
        return Outside(sandbox.environment(run_env, run_env.envs, access), sandbox.start)

    def start_inside(
        self,
        store: Store,
        name: str,
        spec: TaskSpec,
        outside: Outside,
        access: Mapping[str, str],
        streams: Mapping[str, Any],
        asks: dict[str, bool],
        *,
        is_by_a_script: bool = False,
        on_given: Callable[[Mapping[str, str]], None] = lambda _: None,
    ) -> StagedJob:
        layout, spec = self._layout_of(store), without_the_owners_link(spec, self.run_env)
        if is_a_tasks := name.startswith("task/"):
            contents = contents_of_task(spec, layout.scripts)
        else:
            contents = contents_of_places(self._places, name)
        is_new, grants = name not in self._grants, self._grants_of(store, name)
        if is_new and grants.unjudged(names_to_judge(self.run_env.envs, self.run_env.hooks)):
            del self._grants[name]
            actor = Actor(store, self._node_context.subject_id, self.project_id)
            self._node_context.judge_grants(actor, task=(name, spec) if is_a_tasks else None)
            self._project = store.recall("project_sandboxes", project_id=self.project_id)
            grants = self._grants_of(store, name)
        run = SandboxedRun(
            name=name,
            build_sandbox=partial(
                build_sandbox, layout, name, contents, grants.paths, _sockets(access)
            ),
            grants=grants,
            spec=spec,
            is_by_a_script=is_by_a_script,
            outside=outside.run_env,
            start_outside=outside.start,
            nodes_variables=self.run_env.variables,
            access=access,
            streams=streams,
            asks=asks,
            on_given=on_given,
        )
        return StagedJob(run.stages())

    def _grants_of(self, store: Store, holder: str) -> Grants:
        if holder not in self._grants:
            secret_store = self._node_context.secret_store_of(store)
            self._grants[holder] = grants_of(secret_store, self._project, holder)
        return self._grants[holder]

    def _layout_of(self, store: Store) -> ProjectLayout:
        if not self._layout:
            node_context, home = self._node_context, self._node_context.home
            first = self._project["first_project_id"]
            project_ids = {self.project_id, first, *home.scripts_folders()}
            folders = {path for each in project_ids for path in folders_of(node_context, each)}
            self._layout = ProjectLayout(
                project_id=self.project_id,
                home=home,
                folders=self.run_env.variables,
                libraries=libraries_folder(
                    home, self.project_id, node_context.scripts_of(self.project_id)
                ),
                own_files=own_files(node_context.secret_store_of(store)),
                projects_folders=frozenset(folders | panels_secret_files(folders)),
                places=self._places,
                checkouts=self._checkouts,
                is_sandboxed=bool(self._project["is_sandboxed"]),
                shares_its_folders=shares_its_folders(node_context, self.project_id, first),
                has_a_channel=bool(self._project["has_a_channel"]),
                store_is_on_a_socket=store.is_on_a_socket,
                run_as=node_context.run_as,
            )
        return self._layout


def _sockets(access: Mapping[str, str]) -> list[str]:
    names = (SOCKET_VARIABLE, STARTER_SOCKET, LOG_SOCKET)
    return [access[name] for name in names if name in access]
