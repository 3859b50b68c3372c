"""What `status` can find wrong: each code's sentence and advice."""

PROBLEMS = {
    "no_scheduler": (
        "No `serve` is running, so nothing starts by itself.",
        "Start `cronledger serve`.",
    ),
    "triggers_late": (
        "{count} schedule(s) fell due and were not taken up, the first at {since}.",
        "See that `serve` is running, and read its log.",
    ),
    "runs_waiting": (
        "{count} run(s) have waited for over five minutes, the first since {since}.",
        "Stop what hangs, or raise `serve --concurrency`.",
    ),
    "runs_abandoned": (
        "{count} run(s) belong to a node that was last heard of before {since}.",
        "The next `serve` marks them as lost.",
    ),
    "tasks_held": (
        "{count} task(s) are held until the panel's Envs are migrated.",
        "Run `cronledger adopt` again.",
    ),
    "batch_not_sealed": (
        "{count} batch(es) were committed without a seal.",
        "`cronledger verify` names them.",
    ),
    "hook_file_changed": (
        "config/{name} has changed on disk since it was approved. The approved copy still runs.",
        "Read it. `cronledger hook import {name}` takes it; if it is not yours, remove the file.",
    ),
    "scripts_folder_missing": (
        "The scripts folder {folder} is not there.",
        "Put it back, or name another with --scripts.",
    ),
}
