"""All that a Project gives to each of its runs."""

import os
import pwd
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, child_environment, variables
from cronledger.model.hooks import Hook, code_lines
from cronledger.runtime.launch.libraries import libraries_folder, python_of_libraries
from cronledger.runtime.launch.panel_folders import PanelFolders
from cronledger.runtime.launch.process import LAUNCHER, NODE_PRELOAD, RunEnvironment

# With no tsconfig.json, ts-node and TypeScript 5 disagree on these.
_TYPESCRIPT = '{"module":"commonjs","moduleResolution":"node","esModuleInterop":true}'


class ProjectFiles(NamedTuple):
    """Where a node finds a Project's secrets, folders and scripts."""

    project_id: str
    secret_store: SecretStore
    panel_folders: PanelFolders
    scripts: Path | None
    run_as: pwd.struct_passwd | None


def run_environment_of(source: ProjectFiles, version: Bundle) -> RunEnvironment:
    store, project = source.secret_store.store, {"project_id": source.project_id}
    settings = {row["name"]: row["value"] for row in store.rows("settings", **project)}
    hooks = {
        row["name"]: Hook.from_bytes(source.secret_store.read(row["secret_ref"])).text
        for row in list(store.rows("kept_secrets", kind="hook", **project))
    }
    envs = variables(version.rows)
    places = source.panel_folders.variables(source.project_id, source.scripts)
    libraries = libraries_folder(source.secret_store.home, source.project_id, source.scripts)
    ours = child_environment({}, without_vaults=source.secret_store.is_external)
    inherited = {os.fsdecode(name): os.fsdecode(value) for name, value in ours.items()}
    paths = search_paths(places, libraries, inherited | envs)
    standard = {
        "PYTHONUNBUFFERED": "1",
        "QL_BRANCH": inherited.get("QL_BRANCH", "master"),
        "QL_LANG": settings["language"],
        "TASK_PYTHON": sys.executable,
        "TASK_PYTHON_OF_LIBRARIES": python_of_libraries(),
        "TS_NODE_COMPILER_OPTIONS": _TYPESCRIPT,
        "TZ": store.recall("project_timezone", **project)["timezone"],
        "cmd_ql": "ql",
        "cmd_task": "task",
    }
    if user := source.run_as:
        standard |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    if os.path.isdir(libraries / "node"):
        standard["TASK_NODE_LIBRARIES"] = str(libraries / "node")
    return RunEnvironment(
        variables=inherited | standard | places | paths,
        envs={name: paths.get(name, value) for name, value in envs.items()},
        hooks={name: text for name, text in hooks.items() if code_lines(text)},
        scripts=places["dir_scripts"],
        data=places["dir_data"],
        time_limit_ms=int(settings["time-limit"] or 0) or None,
        log_limit_bytes=int(settings["log-limit"]),
    )


def search_paths(
    places: Mapping[str, str], libraries: Path, given: Mapping[str, str]
) -> dict[str, str]:
    """Returns PATH and the like, with our folders added to what the node or an Env has set."""
    modules, packages = libraries / "node" / "node_modules", libraries / "python"
    paths: dict[str, list[Path | str | None]] = {
        "PATH": [
            LAUNCHER.with_name("bin"),
            modules / ".bin",
            packages / "bin",
            given.get("PATH", os.defpath),
        ],
        "NODE_PATH": [given.get("NODE_PATH"), places["dir_dep"], modules],
        "PYTHONPATH": [
            LAUNCHER / "python",
            places["dir_config"],
            given.get("PYTHONPATH"),
            places["dir_dep"],
        ],
        # The preload adds these, unless its Python is a venv's or of another version.
        "TASK_PYTHON_LIBRARIES": [packages],
    }
    joined = {name: ":".join(str(part) for part in parts if part) for name, parts in paths.items()}
    return joined | {"NODE_OPTIONS": f"{NODE_PRELOAD} {given.get('NODE_OPTIONS', '')}".strip()}
