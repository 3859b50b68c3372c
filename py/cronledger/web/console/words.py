"""The store's codes in the words that a page shows. Each is translated when it is shown."""

# Of runs, pulls and notifications: the word, and the mark that stands beside it.
STATES = {
    "queued": ("Queued", "wait"),
    "running": ("Running", "busy"),
    "succeeded": ("Succeeded", "good"),
    "failed": ("Failed", "bad"),
    "timed_out": ("Timed out", "bad"),
    "lost": ("Lost", "bad"),
    "cancelled": ("Cancelled", "off"),
    "skipped": ("Skipped", "off"),
    "missed": ("Missed", "off"),
    "enabled": ("Enabled", "good"),
    "disabled": ("Disabled", "off"),
    "archived": ("Archived", "off"),
    "unusable": ("Unusable name", "bad"),
    "pulled": ("Pulled", "good"),
    "unchanged": ("Up to date", "good"),
    "waiting": ("Waits for approval", "warn"),
    "held": ("Held", "warn"),
    "never": ("Not pulled yet", "off"),
    "sent": ("Sent", "good"),
    "given_up": ("Given up", "bad"),
    "allowed": ("Allowed", "good"),
    "denied": ("Denied", "bad"),
    "approval_required": ("Needs approval", "warn"),
    "authorization_unavailable": ("Denied", "bad"),
}

CAUSES = {"schedule": "On schedule", "manual": "By hand", "boot": "At start-up"}

REASONS = {
    "stopped": "It was stopped.",
    "shutdown": "The scheduler was shut down.",
    "lease_ended": "Its node was not heard of again.",
    "lease_not_renewed": "Its node lost touch with the store.",
    "script_missing": "Its script is not there.",
    "scripts_folder_missing": "The scripts folder is not there.",
    "program_missing": "The program that runs it is not installed.",
    "account_missing": "It names an account that the variable does not have.",
    "environment_too_large": "Its variables are too large.",
    "start_failed": "It could not be started.",
}

TASK_FIELDS = {
    "name": "Name",
    "command": "Command",
    "schedules": "Schedule",
    "timezone": "Time zone",
    "misfire_policy": "If its time was missed",
    "overlap": "If it is still running",
    "before_hook": "Run before",
    "after_hook": "Run after",
    "work_dir": "Working folder",
    "log_name": "Log name",
    "labels": "Labels",
    "pinned": "Pin to the top",
    "notify": "Notify when it fails",
    "state": "State",
}

CHOICES = {
    "misfire_policy": {"skip": "Wait for the next time", "fire_once": "Run once to catch up"},
    "overlap": {"skip": "Skip the new run", "allow": "Run both", "replace": "Stop the old run"},
    "pinned": {"on": "Yes", "": "No"},
    "notify": {"on": "Yes", "": "No"},
    "state": {"enabled": "Enabled", "disabled": "Disabled", "archived": "Archived"},
    "task_filter": {
        "": "All",
        "failing": "Failing",
        "active": "Running",
        "disabled": "Disabled",
        "archived": "Archived",
    },
    "task_sort": {
        "": "Pinned first",
        "name": "By name",
        "next": "Next to run",
        "last": "Last to run",
        "newest": "Newest",
    },
    "run_filter": {
        "": "All",
        "failed": "Failed",
        "active": "Running",
        "succeeded": "Succeeded",
        "unfinished": "Not run",
    },
    "switch": {"": "Default", "true": "Yes", "false": "No"},
    "library": {"node": "Node", "python": "Python", "system": "System"},
}

ENV_CHANGES = {
    "added": "added",
    "removed": "removed",
    "value": "new value",
    "remark": "new remark",
    "disabled": "disabled",
    "enabled": "enabled",
    "moved": "moved",
    "details": "details changed",
}

SETTINGS = {
    "timezone": "Time zone",
    "time-limit": "Time limit",
    "log-limit": "Log size limit",
    "random-delay": "Random delay",
    "random-delay-extensions": "Delayed extensions",
    "random-delay-ignored-minutes": "Minutes with no delay",
    "default-schedule": "Default schedule",
    "pull-extensions": "Pulled extensions",
    "pull-adds-tasks": "Add tasks for new scripts",
    "pull-archives-tasks": "Archive tasks of removed scripts",
    "pull-time-limit": "Time limit of a pull",
    "script-scopes": "What scripts may call",
}

HOOKS = {
    "config.sh": "Variables and functions for every task",
    "task_before.sh": "Runs before every task",
    "task_before.js": "Runs before every Node script",
    "task_before.py": "Runs before every Python script",
    "task_after.sh": "Runs after every task",
    "extra.sh": "Runs when the scheduler starts",
}

SCOPES = {
    "envs": "Variables",
    "crons": "Tasks",
    "subscriptions": "Subscriptions",
    "logs": "Logs",
    "scripts": "Scripts",
    "configs": "Config files",
    "system": "System and notifications",
}

NOTIFICATIONS = {
    "task_failed": "A task failed",
    "task_timed_out": "A task timed out",
    "task_lost": "A run was lost",
    "task_recovered": "A task recovered",
    "queue_stalled": "The queue stalled",
    "disk_nearly_full": "The disk is nearly full",
    "login_locked": "A login was locked",
    "message": "A script's message",
    "test": "Test message",
    "pull_changed_tasks": "A pull changed tasks",
    "pull_waiting": "A commit waits for approval",
    "pull_failed": "A pull failed",
}

# An operation is named by its two halves, as in "Task · edit".
SUBJECTS = {
    "task": "Task",
    "run": "Run",
    "env": "Variables",
    "hook": "Hook",
    "project": "Project",
    "role": "Role",
    "user": "User",
    "setting": "Settings",
    "app": "App",
    "system": "System",
    "log": "Log",
    "script": "Script",
    "config": "Config files",
    "library": "Libraries",
    "channel": "Channel",
    "notify": "Notifications",
    "subscription": "Subscription",
    "source": "Subscription login",
    "ql": "ql command",
    "clock": "Clock",
}
VERBS = {
    "add": "add",
    "adopt": "adopt",
    "apply": "migrate",
    "archive": "archive",
    "call": "call",
    "complete": "complete",
    "correct": "correct",
    "create": "create",
    "delete": "delete",
    "disable": "disable",
    "edit": "edit",
    "enable": "enable",
    "expire": "expire",
    "follow": "follow the panel",
    "grant": "grant",
    "install": "install",
    "keep": "keep",
    "list": "list",
    "own_password": "change own login",
    "password": "set password",
    "plan": "plan",
    "prune": "prune",
    "pull": "pull",
    "read": "read",
    "refresh": "pull",
    "remove": "remove",
    "reset": "reset",
    "restore": "restore",
    "revoke": "revoke",
    "rollback": "roll back",
    "rotate": "change key",
    "run": "run",
    "send": "send",
    "set": "set",
    "start": "start",
    "stop": "stop",
    "test": "test",
    "write": "write",
}

# By the code with which a pull failed.
PULL_ADVICE = {
    "source_unreachable": "It could not be reached. Check the URL, the network and the proxy.",
    "source_wants_a_login": "Its source wants a login. Edit it, and give one.",
    "branch_unknown": "Its source has no such branch.",
    "pull_timed_out": "It took too long. A proxy may help.",
    "pull_finds_scripts": "No script was found. Check the whitelist and the extensions.",
    "": "Nothing was changed. Its log says more.",
}

# To a visitor, these are one refusal.
SAME_AS = {
    "task_revisions_are_consecutive": "edited_meanwhile",
    "subscription_id_is_unique": "edited_meanwhile",
}
# In place of advice that is about a command's options.
ADVICE = {
    "no_task_chosen": "Tick the tasks first.",
    "task_not_runnable": "Restore it, or finish the migration.",
    "hook_downloads_and_runs": "Nothing was saved. If it is yours, tick the box and save again.",
    "file_exists": "Choose another name, or have it replaced.",
    "channel_name_is_unique": "Choose another name, or remove that channel first.",
    "request_unreadable": "Go back, reload the page, and try again.",
    "login_is_not_locked": "Wait ten minutes, and try again.",
    "timezone_unknown": "Give a name such as Asia/Shanghai.",
    "scripts_folder_unknown": "On the machine, run `cronledger init --scripts FOLDER`.",
    "subscription_alias_is_unique": "You subscribe to it already.",
    "setting_fits_its_kind": "Follow the example. Scopes are such as envs, crons or system.",
    "library_invalid": "Give only names, with versions if you wish.",
    "archived_task_is_final": "Restore it first, on its page.",
    "env_file_unknown": "Give UTF-8 text: a config.sh, or the panel's exported JSON.",
    "body_too_large": "Send fewer or smaller files.",
    "task_revisions_are_consecutive": "Nothing was changed. Look at its revisions first.",
    "env_row_unknown": "It may have been removed.",
    "run_unknown": "It may have been removed.",
    "subscription_unknown": "It may have been removed.",
    "task_unknown": "Look for it in the list of tasks.",
}
