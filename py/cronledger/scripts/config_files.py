"""The files in a Project's config folder, under the policy."""

import re

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, Parts
from cronledger.model.hooks import HOOK_NAMES, hook_text
from cronledger.model.line_ends import runnable
from cronledger.model.syntax import require_syntax
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.scripts.files import CREDENTIALS, PANEL_CREDENTIALS, own_paths, require_own_folders
from cronledger.scripts.recording import file_change
from cronledger.store.policy import Actor, auditing, authorize, may

# The config folder is on every task's PYTHONPATH, and a shell will source a file of any name.
# So all in it counts as code, except these. A folder with a dot may be a package's metadata.
_DATA_FILE = re.compile(r"([^./]+/)*[^./][^/]*\.(json|ya?ml|toml|ini|txt|csv)")
_NOT_MERE_DATA = re.compile(
    r"auth|token|cookie|login|passw|secret|credential|session|(^|/)(bak/|env\.)"
    r"|package(-lock)?\.json|tsconfig|pyproject|requirements|\.(sh|py|[cm]?js|ts)\."
)


class ConfigFiles:
    """Whoever may not write code reaches only plain data, and so not config.sh's secrets."""

    def __init__(self, actor: Actor, folder: Folder) -> None:
        self._actor, self._folder = actor, folder

    def names(self) -> list[str]:
        authorize(self._actor, "config.read")
        return [entry.name for entry in self._folder.entries([]) if not entry.is_folder]

    def read(self, parts: Parts) -> bytes | None:
        self._require_data(parts)
        authorize(self._actor, "config.read", "/".join(parts))
        return self._folder.read(parts)

    def write(self, parts: Parts, data: bytes) -> None:
        self._require_data(parts)
        if (name := "/".join(parts)) in HOOK_NAMES:
            authorize(self._actor, "config.write", name)
            require_syntax(name, hook_text(name, data))
        with file_change(self._actor, "config.write", parts):
            self._actor.store.until_committed(self._folder.writing(parts, runnable(name, data)))

    def _require_data(self, parts: Parts) -> None:
        path = "/".join(parts).lower()
        is_data = _DATA_FILE.fullmatch(path) and not _NOT_MERE_DATA.search(path)
        if not (is_data or may(self._actor, "code.write")):
            with auditing(self._actor, "config_file_is_not_data", "code.write", f"file {path}"):
                raise Refusal("config_file_is_not_data")


def configs_of(actor: Actor, node_context: NodeContext) -> ConfigFiles:
    require_own_folders(actor, node_context)
    config = config_folder(
        node_context.home, actor.project_id, node_context.scripts_of(actor.project_id)
    )
    withheld = [*(config / name for name in PANEL_CREDENTIALS), *own_paths(actor, node_context)]
    folder = Folder(config, CREDENTIALS | PANEL_CREDENTIALS, withheld)
    return ConfigFiles(actor, folder)
