"""What a node is given by the command that starts it."""

import pwd
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol

from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.captured_job import StartChildJob
from cronledger.runtime.launch.checkout_paths import CheckoutRoot, checkout_root
from cronledger.runtime.launch.script_socket import Answerer
from cronledger.store.base import Store
from cronledger.store.policy import Actor

NODE = "cronledger/serve"  # the subject of what a node does by itself


class Judge(Protocol):
    """Grants each new variable to the sandboxes whose files mention it."""

    def __call__(
        self,
        actor: Actor,
        *,
        task: tuple[str, TaskSpec] | None = None,
        pulling: int | None = None,
        has_new_files: bool = False,
    ) -> object: ...


def _no_store() -> NoReturn:
    raise NotImplementedError("this context starts no script")


class NodeContext(NamedTuple):
    """Where a node finds its home, secrets and scripts, and as whom it starts tasks."""

    home: Home
    secret_store_of: Callable[[Store], SecretStore]
    scripts_of: Callable[[str], Path | None]  # by Project
    run_as: pwd.struct_passwd | None = None
    answer_scripts: Answerer | None = None  # without it, scripts have no QLAPI
    # Starts a process of our own on a job such as a pull, with its output going to the file.
    start_child_job: StartChildJob | None = None
    # Makes a Project's token files ready for its tasks, in the folders that its variables name.
    hand_over_tokens: Callable[[str, Mapping[str, str]], None] | None = None
    judge_grants: Judge = lambda *_, **__: None
    # The places among the scripts into which the `ql` commands of a shell line pull.
    places_pulled_by: Callable[[str], list[str]] = lambda _: []
    subject_id: str = NODE  # or the user who runs a task by hand
    open_store: Callable[[], AbstractContextManager[Store]] = _no_store  # for another thread

    def checkout_root(self, project_id: str) -> CheckoutRoot:
        return checkout_root(self.home, project_id, self.scripts_of(project_id), self.run_as)
