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

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.secret_store import SecretStore
from cronledger.model.scripts import data_folder_of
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
from cronledger.runtime.launch.process import (
    RunEnvironment,
    place_started_by,
    without_the_owners_link,
)
from cronledger.runtime.launch.run_as import popen_options
from cronledger.runtime.launch.script_socket import SOCKET_VARIABLE
from cronledger.runtime.launch.stand_ins import place_stand_ins
from cronledger.runtime.launch.starter_client import STARTER_SOCKET
from cronledger.runtime.sandbox.areas import installations, is_within
from cronledger.runtime.sandbox.building import Site, build_sandbox
from cronledger.runtime.sandbox.contents import Contents, contents_of_places, contents_of_task
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX, Grants, grants_of, names_to_judge
from cronledger.runtime.sandbox.stages import SandboxedRun, StagedJob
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
        self._site: Site | None = None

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

    def with_pulled_code_shut_in(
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
            self._site_of(store), PROJECT_SANDBOX, Contents(), paths, _sockets(access)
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
        site, spec = self._site_of(store), without_the_owners_link(spec, self.run_env)
        if is_a_tasks := name.startswith("task/"):
            contents = contents_of_task(spec, site.scripts)
        else:
            contents = contents_of_places(self._places, name)
        grants = self._grants_of(store, name)
        if grants.unjudged(names_to_judge(self.run_env.envs, self.run_env.hooks)):
            actor = Actor(store, self._node_context.subject_id, self.project_id)
            self._node_context.judge_grants(actor, task=(name, spec) if is_a_tasks else None)
            self._project = store.recall("project_sandboxes", project_id=self.project_id)
            del self._grants[name]
            grants = self._grants_of(store, name)
        run = SandboxedRun(
            name=name,
            build_sandbox=partial(
                build_sandbox, site, name, contents, grants.paths, _sockets(access)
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

    def _site_of(self, store: Store) -> Site:
        if not self._site:
            node_context, home = self._node_context, self._node_context.home
            first = self._project["first_project_id"]
            project_ids = {self.project_id, first, *home.scripts_folders()}
            folders = {path for each in project_ids for path in folders_of(node_context, each)}
            self._site = Site(
                project_id=self.project_id,
                home=home,
                folders=self.run_env.variables,
                libraries=libraries_folder(
                    home, self.project_id, node_context.scripts_of(self.project_id)
                ),
                own_files=own_files(node_context.secret_store_of(store)),
                projects_folders=frozenset(folders | _panels_secrets(folders)),
                places=self._places,
                checkouts=self._checkouts,
                is_sandboxed=bool(self._project["is_sandboxed"]),
                shares_its_folders=shares_its_folders(node_context, self.project_id, first),
                has_a_channel=bool(self._project["has_a_channel"]),
                store_is_on_a_socket=store.is_on_a_socket,
                run_as=node_context.run_as,
            )
        return self._site


def _sockets(access: Mapping[str, str]) -> list[str]:
    names = (SOCKET_VARIABLE, STARTER_SOCKET, LOG_SOCKET)
    return [access[name] for name in names if name in access]


def own_files(secret_store: SecretStore) -> frozenset[str]:
    paths: list[Path | str] = [secret_store.home.path, os.path.expanduser("~/.pgpass")]
    if not secret_store.store.is_postgres:
        file = secret_store.store.call("store_file")["file"]
        paths += [file + ending for ending in ("", "-wal", "-shm", "-journal")]
    elif isinstance(secret_store.custody, Envelopes) and secret_store.custody.chosen_folder:
        paths.append(secret_store.custody.chosen_folder)
    return frozenset(map(os.path.realpath, paths))


def folders_of(node_context: NodeContext, project_id: str) -> set[str]:
    """Returns a Project's scripts folder, and the data folder around it."""
    scripts = node_context.scripts_of(project_id)
    folders = (scripts, data_folder_of(scripts)) if scripts else ()
    return {os.path.realpath(folder) for folder in folders if folder}


def _panels_secrets(folders: set[str]) -> set[str]:
    """Returns the files with the panel's JWT secret and its Envs.

    They lie above its data folder, or where npm has installed it.
    """
    roots = {os.path.dirname(folder) for folder in folders if not folder.endswith("/scripts")}
    roots |= {f"{top}/lib/node_modules/@whyour/qinglong" for top in ("/usr", *installations())}
    paths = (f"{root}/{name}" for root in roots for name in (".env", "shell/preload"))
    return {path for path in paths if os.path.exists(path) and os.path.realpath(path) == path}


def shares_its_folders(node_context: NodeContext, project_id: str, first_project_id: str) -> bool:
    """Returns whether a Project shares folders with the first one, as all do under --scripts."""
    return project_id != first_project_id and any(
        is_within(ours, theirs) or is_within(theirs, ours)
        for ours in folders_of(node_context, project_id)
        for theirs in folders_of(node_context, first_project_id)
    )
