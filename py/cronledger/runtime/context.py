"""What a node is given by the command that starts it."""

import pwd
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.runtime.launch.script_socket import Answerer
from cronledger.store.base import Row, Store


class NodeContext(NamedTuple):
    """Where a node finds its home, secrets and scripts, and as whom it starts tasks."""

    home: Home
    secret_store_of: Callable[[Store], SecretStore]
    scripts_of: Callable[[str], Path | None]  # by Project
    run_as: pwd.struct_passwd | None = None
    answer_scripts: Answerer | None = None  # without it, they have no QLAPI
    # Starts a process of our own on a pull or a task's `ql`, with its output going there.
    start_child_job: Callable[[Row, IO[bytes] | int], subprocess.Popen[bytes]] | None = None
    # Gives a Project's token files to the user of --run-as, in the config folder of its tasks.
    hand_over_tokens: Callable[[str, Path], None] | None = None
