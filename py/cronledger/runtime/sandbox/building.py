"""Builds a sandbox's fence, private folder and variables from its name and its grants."""

import errno
import os
import stat
from collections import ChainMap
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import MAX_FILE_BYTES, Folder, parts_of
from cronledger.runtime.launch.checkout_paths import FILES, FOLDERS, Checkout
from cronledger.runtime.launch.environment import search_paths
from cronledger.runtime.launch.job import Job
from cronledger.runtime.launch.private_socket import open_to_all_users
from cronledger.runtime.launch.process import Launch, RunEnvironment
from cronledger.runtime.sandbox import checkout_modes, private_folder
from cronledger.runtime.sandbox.areas import (
    Access,
    Area,
    Reach,
    identity_of,
    is_within,
    reach_of,
    without,
)
from cronledger.runtime.sandbox.contents import Contents, files_in
from cronledger.runtime.sandbox.fence import USER_NAME, Fence, Layers
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX, is_for_everyone
from cronledger.runtime.sandbox.layers import layers_for, require_enough
from cronledger.runtime.sandbox.private_folder import Copy, Tree, lay_out, put
from cronledger.runtime.sandbox.project_layout import ProjectLayout, is_withheld
from cronledger.runtime.sandbox.spawner import spawn
from cronledger.runtime.sandbox.system_areas import system_reach
from cronledger.runtime.sandbox.users import close_to_others, give_folder, user_id_of

_LIBRARIES_AMONG_SCRIPTS = ("node_modules", "package.json")
_LEFT_OPEN = ("scripts", "deps", ".cronledger", FOLDERS, FILES, *_LIBRARIES_AMONG_SCRIPTS)


@dataclass(frozen=True)
class Sandbox:
    fence: Fence
    own_variables: dict[str, str]
    scripts: str
    libraries: Path

    def environment(
        self, run_env: RunEnvironment, envs: Mapping[str, str], access: Mapping[str, str]
    ) -> RunEnvironment:
        """Returns an environment of these Envs, and the node's variables that all scripts need.

        `access` has the variables through which it may call its node.
        """
        harmless = {
            name: text for name, text in run_env.variables.items() if is_for_everyone(name, text)
        }
        paths = search_paths(self.own_variables, self.libraries, ChainMap(dict(envs), os.environ))
        return replace(
            run_env,
            variables=harmless | self.own_variables | paths | dict(access),
            envs={name: paths.get(name, value) for name, value in envs.items()},
            scripts=self.scripts,
            data=self.own_variables["dir_data"],
        )

    def start(self, launch: Launch, **streams: Any) -> Job:
        return Job(launch, partial(spawn, self.fence), **streams)


def build_sandbox(
    layout: ProjectLayout,
    name: str,
    contents: Contents,
    paths: Mapping[str, bool],
    sockets: Collection[str],
) -> Sandbox:
    """Builds a sandbox. `paths` are the granted ones, each with whether it may be written."""
    base = os.path.realpath(layout.libraries.parent.parent)
    layers = layers_for(
        [base, str(layout.scripts)], store_is_on_a_socket=layout.store_is_on_a_socket
    )
    try:
        return _Builder(layout, name, layers).build(contents, paths, sockets)
    except PermissionError:
        if not layers.own_user:
            raise
    # As on a disk with FAT, or a network share, where no file can be given to another user.
    layers, cause = layers._replace(own_user=False), Phrase("no_owners_on_disk", path=base)
    require_enough(layers, cause, store_is_on_a_socket=layout.store_is_on_a_socket)
    return _Builder(layout, name, layers).build(contents, paths, sockets)


class _Builder:
    def __init__(self, layout: ProjectLayout, name: str, layers: Layers) -> None:
        self._layout, self._name, self._layers = layout, name, layers
        self._user_id = (
            user_id_of(layout.home, layout.project_id, name) if layers.own_user else None
        )
        self._scripts_path = layout.scripts
        self._scripts = Folder(self._scripts_path, withheld=list(map(Path, layout.own_files)))
        self._areas: list[Area] = []
        self._among_scripts: Tree = {}
        self._in_data: Tree = {}

    def build(
        self, contents: Contents, paths: Mapping[str, bool], sockets: Collection[str]
    ) -> Sandbox:
        layout = self._layout
        if self._name == PROJECT_SANDBOX:
            self._take_the_projects_folders()
        else:
            self._take(contents)
        deps = os.path.realpath(layout.folders["dir_dep"])
        self._in_data["deps"] = deps
        reach = system_reach(layout.own_files | layout.projects_folders) | self._granted(paths)
        reach |= reach_of([deps, str(layout.libraries)], layout.own_files)
        reach |= reach_of(sockets, (), Access.USE)
        if self._user_id:
            for path in sockets:
                open_to_all_users(path)
            if not (self._layers.landlock or self._layers.view):
                self._close_the_panels_folders()
        mounts = self._take_checkouts(paths)
        private, tmp = self._private_folder()
        data = private / "ql" / "data"
        self._areas += (area._replace(also_at=f"{data}/{area.also_at}") for area in mounts)
        named = (layout.folders[name] for name in ("dir_scripts", "dir_repo", "dir_raw"))
        links = ((path, os.path.realpath(path)) for path in named)
        reach |= Reach(tuple(self._areas), tuple(each for each in links if each[0] != each[1]))
        reach |= _links_from_the_panels_paths(reach, private)
        variables = self._variables(private, contents)
        return Sandbox(
            Fence(self._layers, reach, tmp, variables["HOME"], self._user_id),
            variables,
            variables["dir_scripts"] if contents.copied else str(self._scripts_path),
            Path(os.path.realpath(layout.libraries)),
        )

    def _take(self, contents: Contents) -> None:
        for place in contents.folders:
            with suppress(FileNotFoundError), self._scripts.opened(parts_of(place)) as folder:
                self._take_folder(self._scripts_path / place, folder, self._owners_group())
                put(self._among_scripts, parts_of(place), str(self._scripts_path / place))
        for path in contents.copied:
            for parts, found in files_in(self._scripts, path):
                if found.st_size <= MAX_FILE_BYTES:
                    changed_at_ms = found.st_ctime_ns // 10**6
                    put(self._among_scripts, parts, Copy(self._scripts, parts, changed_at_ms))
        for above in ("", *contents.copied):
            for name in _LIBRARIES_AMONG_SCRIPTS[: 1 if above else None]:
                self._take_library(parts_of(above, name))

    def _take_checkouts(self, paths: Mapping[str, bool]) -> list[Area]:
        """Adds the sandbox's checkouts, and returns those to mount in its own data folder.

        A link would not do there, since `find -type d` skips links.
        """
        layout, mounts = self._layout, []
        if layout.is_sandboxed and layout.shares_its_folders:  # they are the first Project's
            return []
        for place in (
            each for each in layout.places if self._name in (each["sandbox"], PROJECT_SANDBOX)
        ):
            checkout = layout.checkouts.checkout(place["place"], is_file=place["is_file"])
            path, parts = checkout.path, checkout.parts
            if not os.path.exists(path) or os.path.realpath(path) != path:
                continue
            put(self._in_data, parts, path)
            if self._user_id and not self._layers.view:
                self._open_checkout(checkout)
            if checkout.is_the_panels_clone:  # whose .git has the source's login
                self._areas += (_pinned(Area(each)) for each in without(path, [f"{path}/.git"]))
            elif place["is_file"]:
                self._areas.append(_pinned(Area(path)))
            elif any(paths[each] and is_within(path, each) for each in paths):
                with layout.checkouts.opened(*parts) as folder:
                    self._take_folder(Path(path), folder, self._owners_group())
            else:
                mounts.append(_pinned(Area(path, also_at="/".join(parts))))
                if self._layers.view:
                    put(self._in_data, parts, {})
        return mounts

    def _open_checkout(self, checkout: Checkout) -> None:
        layout = self._layout
        checkout_modes.make_way_passable(checkout)
        if not self._layers.landlock:
            user = layout.run_as.pw_uid if layout.run_as else None
            owner = self._owners_group() if layout.is_sandboxed else user
            reader = None if self._name == PROJECT_SANDBOX else self._user_id
            checkout_modes.open_to(checkout, owner, reader)

    def _take_library(self, parts: list[str]) -> None:
        path = self._scripts_path.joinpath(*parts)
        # In a sandboxed Project a script could have made it a link to anywhere.
        real = os.path.realpath(path)
        if os.path.exists(path) and (real == str(path) or not self._layout.is_sandboxed):
            self._areas.append(Area(real, Access.READ, identity_of(os.lstat(real))))
            put(self._among_scripts, parts, real)

    def _take_the_projects_folders(self) -> None:
        """Adds the Project's folders.

        Only scripts and logs are writable: the node reads the rest.
        """
        layout, scripts = self._layout, str(self._scripts_path)
        self._in_data["scripts"] = scripts
        if layout.shares_its_folders:
            # Whole where it can be: taken entry by entry, an empty folder would not be there.
            hidden, ours = set(layout.own_files), f"{scripts}/.cronledger"
            if os.path.lexists(ours) or is_within(os.path.realpath(layout.libraries), scripts):
                hidden.add(ours)
            self._areas += reach_of([scripts], hidden).areas
            return
        config, log = (os.path.realpath(layout.folders[name]) for name in ("dir_config", "dir_log"))
        self._in_data |= {"config": config, "log": log}
        self._areas.append(Area(config))
        spared = [".cronledger", *(place["place"].partition("/")[0] for place in layout.places)]
        for path in (*without(scripts, layout.own_files), log):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                self._take_folder(Path(path), descriptor, None, spared)
            finally:
                os.close(descriptor)

    def _take_folder(
        self, path: Path, folder: int, group_id: int | None, spared: Collection[str] = ()
    ) -> None:
        found = os.fstat(folder)
        is_read_only = os.fstatvfs(folder).f_flag & os.ST_RDONLY
        if self._user_id and stat.S_ISDIR(found.st_mode) and not is_read_only:
            give_folder(folder, self._user_id, group_id, spared)
        self._areas.append(Area(str(path), Access.WRITE, identity_of(found)))

    def _owners_group(self) -> int | None:
        layout = self._layout
        if layout.is_sandboxed and self._user_id:
            return user_id_of(layout.home, layout.project_id, PROJECT_SANDBOX)
        return layout.run_as.pw_gid if layout.run_as else None

    def _granted(self, paths: Mapping[str, bool]) -> Reach:
        """Returns the granted paths' areas, and links those in the data folder into its own."""
        data, reach = os.path.realpath(self._layout.folders["dir_data"]), Reach()
        for path, is_writable in paths.items():
            if os.path.realpath(path) != path:  # a script may have made a part of it a link
                raise Refusal("allowed_path_is_a_link", path=path)
            if not is_withheld(path, self._layout.own_files, self._layout.home):
                access = Access.WRITE if is_writable else Access.READ
                found = reach_of([path], self._layout.own_files, access).areas
                reach |= Reach(tuple(_pinned(area) for area in found))
                for top, tree in (
                    (str(self._scripts_path), self._among_scripts),
                    (data, self._in_data),
                ):
                    if path.startswith(f"{top}/"):
                        put(tree, parts_of(path.removeprefix(top)), path)
                        break
        return reach

    def _close_the_panels_folders(self) -> None:
        layout, user = self._layout, self._layout.run_as
        places = (place["place"] for place in layout.places)
        left_open = {
            **dict.fromkeys(layout.projects_folders, _LEFT_OPEN),
            **checkout_modes.folders_to_close(layout.checkouts, layout.projects_folders, places),
        }
        for folder in filter(os.path.exists, left_open):
            try:
                owners = (user.pw_uid, user.pw_gid) if user else None
                close_to_others(folder, left_open[folder], owners)
            except OSError:
                cause = Phrase("folder_stays_open", path=folder)
                raise Refusal("sandbox_unavailable", cause=cause) from None

    def _private_folder(self) -> tuple[Path, Area]:
        """Makes the private folder beside the libraries, or a temporary one on a read-only disk."""
        try:
            return self._private_folder_in(self._layout.libraries.parent)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES):
                raise
            return self._private_folder_in(Path(self._layout.folders["QL_DIR"], ".cronledger"))

    def _private_folder_in(self, top: Path) -> tuple[Path, Area]:
        base = Folder(Path(os.path.realpath(top.parent)))
        parts = [top.name, ".sandboxes", self._layout.project_id, self._name.replace("/", "-")]
        path = base.path.joinpath(*parts)
        if not os.path.isdir(path):
            for depth in range(1, len(parts) + 1):
                with suppress(FileExistsError), base.opened(parts[:depth], making=True) as folder:
                    os.fchmod(folder, 0o700 if depth == len(parts) else 0o755)
        with base.opened(parts) as folder:
            self._take_folder(path, folder, None)
            lay_out(folder, private_folder.tree_of(self._among_scripts, self._in_data))
            tmp = identity_of(os.lstat("tmp", dir_fd=folder))
        return path, Area(str(path / "tmp"), Access.WRITE, tmp)

    def _variables(self, private: Path, contents: Contents) -> dict[str, str]:
        variables = private_folder.variables_of(private) | {
            "HOME": str(private / "home"),
            "TMPDIR": "/tmp" if self._layers.view else str(private / "tmp"),
            "USER": USER_NAME,
            "LOGNAME": USER_NAME,
            "PYTHONUSERBASE": os.path.expanduser("~/.local"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        if self._user_id and not self._layers.view:
            variables["TASK_USER_IS_UNLISTED"] = "yes"
        # QLAPI.notify goes through the node, which needs no key, unless the node has no channel.
        for name in ("file_notify_js", "file_notify_py"):
            if self._layout.has_a_channel and self._name != PROJECT_SANDBOX:
                variables[name] = ""
            elif contents.folders:
                variables[name] = str(
                    self._scripts_path / contents.folders[0] / Path(variables[name]).name
                )
        return variables


def _links_from_the_panels_paths(reach: Reach, private: Path) -> Reach:
    """Returns links for /ql/data and /ql/shell, which scripts spell out, unless those are real."""
    taken = [*(area.path for area in reach.areas), *(path for path, _ in reach.links)]
    free = (
        top
        for top in ("/ql/data", "/ql/shell", "/ql/.env")
        if not any(is_within(each, top) for each in taken)
    )
    return Reach(links=tuple((top, f"{private}{top}") for top in free))


def _pinned(area: Area) -> Area:
    return area._replace(identity=identity_of(os.lstat(area.path)))
