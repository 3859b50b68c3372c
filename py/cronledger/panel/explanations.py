"""Each reason and notice, in words that a panel's owner understands."""

EXPLANATIONS = {
    "legacy_id_invalid": "its id is not a positive number",
    "command_invalid": "its command cannot run",
    "name_invalid": "its name cannot be kept",
    "legacy_field_invalid": "a field holds something that the panel never writes",
    "schedule_invalid": "its schedule cannot be followed",
    "extra_schedules_invalid": "one of its extra schedules cannot be followed",
    "panel_command_unsupported": "it is a `ql` command",
    "system_task_requires_review": "the panel marks it as its own system task",
    "subscription_binding_requires_mapping": "it belongs to a subscription",
    "shell_syntax": "its command needs a shell",
    "task_hooks": "its before and after hooks need a shell",
    "already_adopted": "an earlier batch adopted it",
    "changed_since_adoption": "an earlier batch adopted it, and the panel has changed it since",
    "id_reused": "its id belongs to an adopted row that the panel has lost; add it with `task add`,"
    " or put a second panel into a second Project",
    "subscription_gone": "the subscription that it came from has been deleted",
    "downloads_and_runs": "it runs whatever it downloads, as intruders' tasks do",
    "uses_panel_path": "it names a path of the panel's own, under /ql but outside its data",
    "task_in_front": "as in the panel, `task` goes in front, so its first cd, export, X=1 or loop"
    " has no effect, or fails. `task edit --command` would make it a shell's line",
    "fires_every_second": "its seconds field matches every second, which may be a slip",
    "crond_reads_differently": "the panel's crond may have fired it at other times than we will",
    "extra_schedules_off": "its extra schedules never fired beside @once or @boot, and stay off",
}
