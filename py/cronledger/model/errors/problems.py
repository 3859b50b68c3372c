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
        "{count} run(s) have waited for over 30 seconds, the first since {since}.",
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
    "clock_went_back": (
        "The clock is {seconds:,} s behind a time at which tasks were scheduled.",
        "If it is now right, `serve` brings the schedules back by itself. If not, set it.",
    ),
    "hook_file_changed": (
        "config/{name} has changed on disk since it was approved. The approved copy still runs.",
        "Read it. `cronledger hook import {name}` takes it; if it is not yours, remove the file.",
    ),
    "disk_nearly_full": (
        "The disk that holds {folder} has only {free_mib:.1f} MiB free.",
        "Stop what fills it, and free space: `runs prune` and `env prune` work on a full disk.",
    ),
    "channel_failing": (
        "The last notification did not reach the channel {name}: {cause}.",
        "Mend it, and then run `cronledger notify test`.",
    ),
    "pull_failing": (
        "The last pull of subscription {id} failed ({error}), so its old scripts still run.",
        "See `cronledger subscription log {id}`.",
    ),
    "pull_schedule_unreadable": (
        "The schedule of subscription {id} cannot be read, so it is not pulled by itself.",
        "Give it one with `cronledger subscription edit {id} --schedule`.",
    ),
    "read_grant_is_wider": (
        "{count} grant(s) to read were added, which stops no work: {first}.",
        "`db status` names all. Revoke them; a monitor can be a member of ql3_auditor instead.",
    ),
    "scripts_folder_missing": (
        "The scripts folder {folder} is not there.",
        "Put it back, or name another with --scripts.",
    ),
}

# What only a `serve` can know of itself.
_NODE_PROBLEMS = {
    "store_not_answering": (
        "The store, or a disk, has not answered for over 5 seconds. Time limits still hold.",
        "Look at the database's server and the network.",
    ),
    "project_locked": (
        "A transaction holds the row of Project {detail}, so its tasks cannot start.",
        "Find it in pg_stat_activity, and end it.",
    ),
    "secrets_out_of_reach": (
        "It cannot get at the secrets ({detail}), so tasks that need them fail.",
        "See to Vault, its token and --secrets. The node keeps trying.",
    ),
    "outbox_stuck": (
        "It cannot write to the outbox ({detail}), so notifications wait.",
        "It keeps trying. See to the store.",
    ),
    "queue_stalled": (
        "A run has waited in the queue for over 30 seconds.",
        "Stop what hangs, or raise `serve --concurrency`.",
    ),
    "disk_nearly_full": (
        "The home's disk is nearly full, so logs are cut short.",
        "Free some space, as with `runs prune` and `env prune`.",
    ),
}
_OTHER_NODE_PROBLEM = ("It cannot use the store, and keeps trying.", "Its log has the cause.")


def node_problem_texts(node_problem: str) -> tuple[str, str]:
    """The sentence and the advice for CODE or CODE:DETAIL."""
    code, _, detail = node_problem.partition(":")
    sentence, advice = _NODE_PROBLEMS.get(code, _OTHER_NODE_PROBLEM)
    return sentence.format(detail=detail), advice
