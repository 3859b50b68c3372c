"""The store's codes in the words that a page shows. Each is translated when it is shown."""

# Of runs, pulls and notifications: the word, and the mark that stands beside it.
STATES = {
    "queued": ("Queued", "wait"),
    "running": ("Running", "busy"),
    "stopping": ("Stopping", "busy"),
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
    "empty": ("No scripts", "warn"),
    "never": ("Not pulled yet", "off"),
    "sent": ("Sent", "good"),
    "given_up": ("Given up", "bad"),
    "allowed": ("Allowed", "good"),
    "denied": ("Denied", "bad"),
    "approval_required": ("Needs approval", "warn"),
    "authorization_unavailable": ("Denied", "bad"),
}

CAUSES = {
    "schedule": "On schedule",
    "manual": "By hand",
    "boot": "At start-up",
    "retry": "After a failure",
    "follow": "After another task",
}

REASONS = {
    "stopped": "It was stopped.",
    "task_succeeded": "The task succeeded while this retry waited.",
    "task_still_running": "The task's run before it had not ended yet.",
    "task_not_runnable": "The task was disabled, archived or held while this run waited.",
    "merged": "Another run of the task was already queued.",
    "downtime": "No scheduler was running when it fell due.",
    "request_revoked": "Whoever asked for it lost that right while it waited.",
    "shutdown": "The scheduler was shut down.",
    "lease_ended": "Its node was not heard of again.",
    "lease_not_renewed": "Its node lost touch with the store.",
    "output_matched": "It printed a line that counts as a failure. The end of its log names it.",
    "pattern_too_slow": "The failure pattern took too long on its output. Make it simpler.",
    "pattern_not_applied": "The failure pattern could not be applied to its output.",
    "script_missing": "Its script is not there.",
    "scripts_folder_missing": "The scripts folder is not there.",
    "program_missing": "The program that runs it is not installed.",
    "account_missing": "It names an account that the variable does not have.",
    "hook_unreadable": "config.sh or a hook has a syntax error. The log begins with its line.",
    "environment_too_large": "Its variables are too large.",
    "start_failed": "It could not be started.",
}

# In a list: why a run did not start, or failed even with exit code 0.
SHORT_REASONS = {
    "task_still_running": "The run before had not ended",
    "merged": "Another was queued",
    "downtime": "No scheduler was running",
    "output_matched": "Its output matched",
    "hook_unreadable": "Error in a hook",
    "pattern_too_slow": "Pattern too slow",
    "pattern_not_applied": "Pattern not applied",
}

TASK_FIELDS = {
    "name": "Name",
    "command": "Command",
    "schedules": "Schedule",
    "timezone": "Time zone",
    "misfire_policy": "If its time was missed",
    "overlap": "If it is still running",
    "retries": "Retries",
    "retry_delay": "Wait before a retry",
    "follows": "Starts after",
    "before_hook": "Run before",
    "after_hook": "Run after",
    "work_dir": "Working folder",
    "log_name": "Log name",
    "fail_on": "Failure pattern",
    "labels": "Labels",
    "pinned": "Pin to the top",
    "notify": "Notify when it fails",
    "state": "State",
    "environment": "Variables",
}

CHOICES = {
    "misfire_policy": {
        "default": "As in the settings",
        "skip": "Wait for the next time",
        "fire_once": "Run once to catch up",
    },
    "misfire": {
        "": "Default",
        "skip": "Wait for the next time",
        "fire_once": "Run once to catch up",
    },
    "overlap": {"skip": "Skip the new run", "allow": "Run both", "replace": "Stop the old run"},
    "pinned": {"on": "Yes", "": "No"},
    "notify": {"on": "Yes", "": "No"},
    "state": {"enabled": "Enabled", "disabled": "Disabled", "archived": "Archived"},
    "task_filter": {
        "": "All",
        "failing": "Failing",
        "active": "Running",
        "enabled": "Enabled",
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
        "stopped": "Stopped",
        "unfinished": "Not run",
    },
    "day_filter": {"": "Succeeded or failed", "failed": "Failed", "succeeded": "Succeeded"},
    "audit_kind": {
        "": "Every kind",
        "tasks": "Tasks",
        "runs": "Runs",
        "envs": "Variables",
        "scripts": "Scripts and libraries",
        "subscriptions": "Subscriptions",
        "settings": "Settings and notifications",
        "access": "Users, apps and grants",
        "upkeep": "Backups and upkeep",
        "refused": "Refusals",
    },
    "switch": {"": "Default", "true": "Yes", "false": "No"},
    "language": {"": "Default", "en": "English", "zh": "Chinese"},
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
    "language": "Language of notifications",
    "console-url": "Address of this console",
    "daily-summary": "Daily summary",
    "time-limit": "Time limit",
    "log-limit": "Log size limit",
    "log-retention": "Keep runs and logs for",
    "concurrency": "Tasks at once",
    "fail-on": "Failure pattern",
    "misfire": "If a task's time was missed",
    "random-delay": "Random delay",
    "random-delay-extensions": "Delayed extensions",
    "random-delay-ignored-minutes": "Minutes with no delay",
    "retries": "Retries",
    "retry-delay": "Wait before a retry",
    "default-schedule": "Default schedule",
    "pull-extensions": "Pulled extensions",
    "pull-adds-tasks": "Add tasks for new scripts",
    "pull-archives-tasks": "Archive tasks of removed scripts",
    "pull-time-limit": "Time limit of a pull",
    "pull-retries": "Retries of a pull",
    "pull-proxy": "Proxy for pulls",
    "ssh-key": "SSH key for pulls",
    "node-mirror": "Mirror for Node libraries",
    "python-mirror": "Mirror for Python libraries",
    "library-proxy": "Proxy for libraries",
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

# Of a script's versions.
ORIGINS = {
    "saved": "Saved",
    "pulled": "Pulled",
    "found": "Written on the disk",
    "run": "Written during a run",
    "offered": "Upstream's, not put in place",
    "carried": "Set aside by a pull",
    "removed": "Deleted",
}

# Of an edit to a pulled file.
EDITS = {
    "kept": "Pulls leave your text as it is.",
    "outdated": "Upstream has changed this file. Your text is still in place.",
    "released": "The next pull puts upstream's text back.",
    "replaced": "A pull has replaced a text of yours. It can be brought back.",
}

SCOPES = {
    "envs": "Variables",
    "envs-write": "Variables: add and update, without reading",
    "crons": "Tasks",
    "subscriptions": "Subscriptions",
    "logs": "Logs",
    "scripts": "Scripts",
    "configs": "Config files",
    "system": "System and notifications",
    "metrics": "Metrics",
}

NOTIFICATIONS = {
    "task_failed": "A task failed",
    "task_timed_out": "A task timed out",
    "task_lost": "A run was lost",
    "task_hangs": "A task hangs",
    "task_overdue": "A run takes far too long",
    "task_recovered": "A task recovered",
    "output_matched": "A task printed lines of failure",
    "queue_stalled": "The queue stalled",
    "disk_nearly_full": "The disk is nearly full",
    "secrets_out_of_reach": "A node cannot read the secrets",
    "backup_failed": "A backup failed",
    "daily_summary": "Daily summary",
    "variables_granted": "Variables were granted",
    "variables_wanted": "A script asked for a variable",
    "runs_missed": "Runs were missed",
    "accounts_lost": "Accounts were disabled or removed",
    "login_locked": "A login was locked",
    "message": "A script's message",
    "test": "Test message",
    "pull_changed_tasks": "A pull changed tasks",
    "pull_waiting": "A commit waits for approval",
    "pull_failed": "A pull failed",
    "edit_outdated": "Upstream changed an edited file",
    "edit_replaced": "A pull replaced a changed file",
}

LOGIN_CHANGES = {
    "password_changed": "Password changed",
    "password_reset": "Password changed, second factor turned off",
    "second_factor_on": "Second factor turned on",
    "second_factor_off": "Second factor turned off",
}

# Why the policy refused.
REFUSALS = {
    "role_missing": "They have no role here.",
    "role_revoked": "Their role had been revoked.",
    "role_lacks_permission": "Their role does not allow it.",
    "project_archived": "The Project was archived.",
    "scope_missing": "Its scopes do not allow it.",
    "agent_needs_approval": "An agent may only read.",
    "owner_required": "Only an owner may.",
    "policy_unavailable": "There is no such user, Project or operation.",
}

ROLES = {role: role for role in ("viewer", "operator", "admin", "owner")}

# By the first part of a page's path.
AREAS = {
    "tasks": "Tasks",
    "task": "Tasks",
    "runs": "Runs",
    "variables": "Variables",
    "subscriptions": "Subscriptions",
    "scripts": "Scripts",
    "hooks": "Hooks",
    "libraries": "Libraries",
    "settings": "Settings",
    "channels": "Notifications",
    "apps": "Apps",
    "audit": "Audit trail",
}
