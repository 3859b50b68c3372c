"""`ql rmlog DAYS`: the runs stay, and their old logs go."""

import os
import time
from contextlib import suppress

from cronledger.model.scripts import data_folder_of
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.stepwise_deletion import old_log_pages, remove_files
from cronledger.store.policy import Actor

_DAY_SECONDS = 86_400


def remove_old_logs(actor: Actor, node_context: NodeContext, days: int) -> int:
    """Deletes old logs but each task's newest, and returns how many.

    That includes the logs that scripts wrote in the panel's log folder.
    """
    rows = actor.store.rows("runs_whose_logs_stay", project_id=actor.project_id)
    spared, removed = {row["run_id"] for row in rows}, 0
    for logs in old_log_pages(node_context.home, actor.project_id, days * _DAY_SECONDS * 1000):
        removed += remove_files([path for path, run_id in logs.items() if run_id not in spared])
    scripts = node_context.scripts_of(actor.project_id)
    data = data_folder_of(scripts) if scripts else None
    if data and (data / "log").is_dir():
        for _, _, names, folder in os.fwalk(data / "log"):  # which follows no link
            for name in names:
                with suppress(FileNotFoundError):  # a running script may have removed it
                    age = time.time() - os.lstat(name, dir_fd=folder).st_mtime
                    if name.endswith(".log") and age > days * _DAY_SECONDS:
                        os.unlink(name, dir_fd=folder)
                        removed += 1
    return removed
