"""Each error code's sentence and advice. docs/errors.md is generated from this file."""

_REVIEW_AGAIN = "Run `cronledger review` or `cronledger adopt` again."
_NAME_A_SOURCE = "Name the panel's data folder, its data/db/database.sqlite, or a data.tgz backup."
_EXPORT_AGAIN = "Export or copy the backup again."
_SIGN_AGAIN = "Sign the sheet again."
_REINSTALL = "Reinstall cronledger. If you meant to change the stream, run `cronledger db lock`."
_ASK_AN_OWNER = "An owner of the Project can change that with `cronledger role grant`."
_SPLIT = "Nothing was adopted. Split a copy of the panel, and adopt each part as its own batch."
_NAME_RULE = "Use up to 63 lower-case letters, digits, dots, dashes and underscores."

# For a constraint that no input should be able to break.
UNLISTED_RULE = (
    "The store refused a write that breaks the rule of this name.",
    "Nothing was written. docs/invariants.md explains the rule.",
)

SOURCE = {
    "source_unreadable": ("Cannot read the panel at {path}: {cause}.", "Check the path."),
    "source_not_a_panel": (
        "{path} is not a QingLong 2.x database: {cause}.",
        _NAME_A_SOURCE,
    ),
    "source_empty": ("{path} is empty.", "Copy or download it again."),
    "source_is_a_web_page": (
        "{path} is a web page, such as a login or error page, and not a backup.",
        "Log in to the panel, and export the backup again.",
    ),
    "source_is_a_store": ("{path} is a cronledger store, not a panel.", _NAME_A_SOURCE),
    "source_is_our_backup": (
        "{path} is a backup of cronledger, not of a panel.",
        "Use `cronledger restore`.",
    ),
    "source_is_our_export": (
        "This panel has rows that Project {project_id} exported, and they would arrive twice.",
        "Adopt it into a new Project with --project NAME, and archive this one.",
    ),
    "source_is_nedb": (
        "{path} is from a QingLong before 2.11, which kept its data in NeDB files.",
        "Opening them once with QingLong 2.11 to 2.18 converts them.",
    ),
    "archive_truncated": ("The archive {path} is cut short.", _EXPORT_AGAIN),
    "archive_damaged": ("The archive {path} cannot be read: {cause}.", _EXPORT_AGAIN),
    "archive_has_no_database": (
        "The archive {path} has no data/db/database.sqlite.",
        _EXPORT_AGAIN,
    ),
    "archive_database_not_a_file": (
        "In {path}, data/db/database.sqlite is a link, or is otherwise not one plain file.",
        "Name the database itself.",
    ),
    "archive_too_large": (
        "The database in {path} has {size:,} bytes, and the limit is 2 GiB.",
        "Unpack the archive yourself, and name its data folder.",
    ),
    "archive_has_journal": (
        "The archive {path} was made in the middle of a write, so its database is not whole.",
        "Export it again, or unpack it and open the database once with sqlite3.",
    ),
    "subscriptions_changed": ("The panel's subscriptions changed since the review.", _REVIEW_AGAIN),
    "source_differs": (
        "{count} row(s) of the panel are not as in the store.",
        "`adopt --take-edits` brings new rows and the panel's edits and deletions, and says why if"
        " it leaves one: settle that with `task edit` or `task archive`."
        " `env sync` puts the panel's Envs in place of those here, even of newer ones.",
    ),
    "edits_changed_meanwhile": (
        "A task changed, in the panel or here, after its edits were shown.",
        "Nothing was adopted or changed. Run `cronledger adopt` again.",
    ),
    "source_corrupt": (
        "The panel's database is damaged: {cause}.",
        "Copy it again while the panel is stopped, or use a backup.",
    ),
    "source_busy": (
        "The panel kept its database locked for {seconds} seconds.",
        "Try again, or stop the panel first.",
    ),
    "source_hot_journal": (
        "The panel's database has an unfinished transaction, and reading it would change the file.",
        "Start and stop the panel once, or open a copy and its -journal file with sqlite3.",
    ),
    "source_unfenceable": (
        "The panel's database is read-only and in WAL mode, so its writers cannot be held off.",
        "Copy it, with its -wal file, to a folder that you may write.",
    ),
    "source_changed": ("Row {row} of the panel {change} since the review.", _REVIEW_AGAIN),
    "source_swapped": (
        "The panel's database was replaced or overwritten while it was being read.",
        "Nothing was adopted. Run the command again.",
    ),
    "timezone_unknown": (
        "{name!r} is not a time zone.",
        "Give an IANA name, such as Asia/Shanghai. For a panel, use --timezone.",
    ),
}

SHEET = {
    "sheet_header_invalid": (
        "The sheet has no usable `# {field}:` line.",
        "Keep the header that `cronledger review` wrote, and save the sheet as UTF-8 text.",
    ),
    "sheet_line_invalid": (
        "Line {line} of the sheet is not a decision and a row id.",
        "Begin it with one of {words}, then the id.",
    ),
    "sheet_decision_missing": (
        "The sheet has no decision for row {row}.",
        "Add the line `skip {row}` to leave that row behind.",
    ),
    "sheet_decision_repeated": (
        "Line {line} of the sheet decides row {row} a second time.",
        "Keep one line for each row.",
    ),
    "sheet_decision_forbidden": (
        "Row {row} is {why}, so it cannot be `{disposition}`.",
        "Write {allowed}.",
    ),
    "sheet_row_unknown": (
        "The sheet decides row {row}, which the panel lacks.",
        "Remove the line.",
    ),
    "sheet_of_other_source": (
        "The sheet was written for another panel, or for this one before it changed.",
        _REVIEW_AGAIN,
    ),
    "project_mismatch": (
        "The {what} is for Project {theirs}, not {ours}.",
        "Leave out --project, or review the panel for {ours}.",
    ),
    "confirmation_required": (
        "There is no terminal to ask on.",
        "Add --yes to go ahead without being asked.",
    ),
    "declined": ("You answered no.", "Nothing was changed."),
}

DECISION = {
    "decision_malformed": ("This is not a decision file that this release can read.", _SIGN_AGAIN),
    "decision_truncated": ("The decision file ends before its signature.", _SIGN_AGAIN),
    "decision_signature_invalid": ("The decision file changed after it was signed.", _SIGN_AGAIN),
    "decision_key_unknown": (
        "The decision file was signed with a key that this home does not hold.",
        "Publish from the home that signed it, or sign the sheet again.",
    ),
    "decision_swapped": (
        "The decision file was replaced or changed while it was being published.",
        "Nothing was adopted. Run the command again.",
    ),
    "decision_expired": ("The decision has expired.", _SIGN_AGAIN),
    "decision_not_yet_valid": (
        "The decision was signed later than the database's clock now reads.",
        "Set the clock, then sign the sheet again.",
    ),
    "decision_lifetime_in_range": (
        "A decision may live for 30 minutes at most.",
        "Sign the sheet with an --expires-in between 1s and 30m.",
    ),
    "decision_forbidden": (
        "The decision for row {row} does not fit what this release makes of the row.",
        _REVIEW_AGAIN,
    ),
    "decision_conflict": (
        "Conflict: this decision was already published under another mutation id.",
        "`cronledger ledger` shows that batch.",
    ),
    "mutation_conflict": (
        "Conflict: this mutation id was already used for other facts.",
        "Leave out --mutation-id, or give a new one.",
    ),
    "publisher_is_the_reviewer": (
        "Another user signed this decision.",
        "Publish as that user, or sign the sheet yourself.",
    ),
    "profile_fits_engine": (
        "The profile does not fit the store: SQLite is edge or standalone, PostgreSQL is cluster.",
        "Sign the sheet for this store, without --profile.",
    ),
    "task_id_is_unique": (
        "The Project already has a task with this id.",
        "Nothing was written. A second panel goes into a second Project: use --project NAME."
        " For `task add`, give another --id.",
    ),
    "subscription_id_is_unique": (
        "The Project already has another subscription with this id.",
        "Nothing was adopted. A second panel goes into a second Project: use --project NAME.",
    ),
    "batch_rows_within_limit": ("A batch is limited to 100,000 rows.", _SPLIT),
    "batch_triggers_within_limit": ("A batch is limited to 500,000 triggers.", _SPLIT),
}

ACCESS = {
    "role_missing": ("Denied: {subject_id} has no role in Project {project_id}.", _ASK_AN_OWNER),
    "role_revoked": (
        "Denied: the role of {subject_id} in Project {project_id} was revoked.",
        _ASK_AN_OWNER,
    ),
    "role_lacks_permission": (
        "Denied: the role of {subject_id} in Project {project_id} does not permit {operation}.",
        _ASK_AN_OWNER,
    ),
    "scope_missing": (
        "Denied: {subject_id} has no scope that permits {operation}.",
        "An app has the scopes that it was given. To let scripts at tasks as well as Envs:"
        " `cronledger setting set script-scopes crons,envs,system`.",
    ),
    "token_is_alive": ("The token is unknown, revoked or expired.", "Ask for a new one."),
    "project_archived": (
        "Denied: Project {project_id} is archived.",
        "`cronledger project restore {project_id}` makes it active again.",
    ),
    "owner_required": (
        "Denied: {operation} is for the owner of a Project, and {subject_id} owns none.",
        "Ask an owner to do it.",
    ),
    "agent_needs_approval": (
        "Approval required: {subject_id} is an agent, and an agent may only read.",
        "Have a user do it.",
    ),
    "policy_unavailable": (
        "Authorization is unavailable: there is no such Project, or {subject_id} is not a user.",
        "Check the names with `cronledger project list` and `cronledger user list`.",
    ),
    "project_fence_changed": (
        "The Project changed after the policy was asked.",
        "Nothing was written. Run the command again.",
    ),
    "binding_fence_changed": (
        "Your role changed after the policy was asked.",
        "Nothing was written. Run the command again.",
    ),
    "project_id_is_unique": ("A Project of this name exists.", "Choose another name."),
    "project_id_is_well_formed": ("That cannot be a Project's name.", _NAME_RULE),
    "project_version_changes_status": ("The Project is already active.", "Nothing needs doing."),
    "project_keeps_an_owner": (
        "That would leave the Project with no user as its owner.",
        "Make another user an owner first.",
    ),
    "subject_id_is_unique": ("A user of this name exists.", "Choose another name."),
    "subject_id_is_well_formed": ("That cannot be a user's name.", _NAME_RULE),
    "audit_names_are_short": ("A name is longer than 255 characters.", _NAME_RULE),
    "binding_subject_exists": ("There is no such user.", "Add one with `cronledger user add`."),
    "revocation_ends_a_role": (
        "That user has no role in this Project.",
        "`cronledger role list` shows who has.",
    ),
    "task_unknown": (
        "Project {project_id} has no task {task_id}.",
        "`cronledger task list` shows the ids.",
    ),
}

FILES = {
    "file_missing": ("The {what} {path} does not exist.", "Check the path, or restore the file."),
    "file_exists": ("{path} exists, and is never overwritten.", "Remove it, or name another file."),
    "file_is_symlink": ("The {what} {path} is a symbolic link.", "Use the file itself."),
    "file_not_regular": ("The {what} {path} is not a regular file.", "Check the path."),
    "file_not_owned": ("The {what} {path} belongs to another account.", "Run as that account."),
    "file_not_private": (
        "The {what} {path} is open to other accounts (mode {mode:o}).",
        "If nobody else can have changed it, run `chmod {wanted:o}` on it.",
    ),
    "file_damaged": ("The {what} {path} is not in a format that we know.", "Restore it."),
    "credential_rejected": (
        "The store does not know this credential of {user}.",
        "Use the home that this store was initialised with.",
    ),
    "key_unknown": ("The keyring has no key {key_id}.", "`cronledger keys list` shows the ids."),
    "key_is_active": ("Key {key_id} is the one in use.", "Run `cronledger keys rotate` first."),
    "disk_full": ("The disk is full.", "Nothing was half written. Free space and run this again."),
    "io_failed": ("{cause}.", "Mend that, and run the command again."),
}

STORE = {
    "not_initialised": (
        "{what} is not set up yet.",
        "Run `cronledger init` or `cronledger adopt`.",
    ),
    "not_a_store": (
        "The database is not a cronledger store.",
        "Check --db: it names cronledger's own store, never the panel's database.",
    ),
    "store_busy": ("Another process kept the store locked.", "Try again when it has finished."),
    "store_damaged": ("The store is damaged: {cause}.", "Restore it from a backup."),
    "store_failed": ("The database reported: {cause}.", "Mend that, and run the command again."),
    "store_is_newer": (
        "The store is from a newer release: it has {what}.",
        "Upgrade cronledger.",
    ),
    "store_needs_migration": (
        "The store lacks {what}.",
        "Run `cronledger db migrate`. PostgreSQL is never migrated unasked: see docs/upgrading.md.",
    ),
    "store_read_only": (
        "The store or its folder is read-only, so it cannot be changed or upgraded.",
        "Make both writable, or work on a copy.",
    ),
    "store_half_made": (
        "The store has tables but no history, as yoyo's stock backends leave it. No command has"
        " written to it.",
        "Delete the SQLite file, or run `drop schema ql3 cascade` in psql. Then run `cronledger db"
        " migrate`, or give yoyo a cronledger+sqlite:// or cronledger+postgresql:// URL.",
    ),
    "upgrade_name_taken": (
        "The upgrade needs a name that was given to something added to the store: {what}.",
        "Nothing was changed. Rename it with sqlite3, and run this again.",
    ),
    "upgrade_loses_object": (
        "The {what}, which was added to the store, would not survive the upgrade: {cause}.",
        "Nothing was changed. Drop it with sqlite3, run this again, and then make it anew.",
    ),
    "store_history_differs": (
        "The store's migration {name} is not the one that this release has.",
        "Use the release that made the store.",
    ),
    "store_contract_differs": (
        "The store lacks the capability {capability}, though it has the migration that earns it.",
        "Restore it from a backup.",
    ),
    "store_schema_differs": (
        "The store's schema was changed: {changes}.",
        "Put back what schema.sql and grants/ show, then run `cronledger verify`.",
    ),
    "verify_failed": (
        "The store does not hold what its ledger says, or lacks a secret: {count} fault(s).",
        "`db migrate` mends a sequence. For a secret, check the keys, --secrets and Vault. For"
        " anything else, restore a backup.",
    ),
    "migration_edited": ("Migration {name} differs from checksums.lock.", _REINSTALL),
    "migration_missing": ("Migration {name} is in checksums.lock, but has no file.", _REINSTALL),
    "migration_added": ("Migration {name} is not in checksums.lock.", _REINSTALL),
    "migration_reordered": ("Migration {name} is not where checksums.lock has it.", _REINSTALL),
    "migration_is_released": (
        "The {engine} migration {name} is released, and has been edited, moved or removed.",
        "Stores hold its checksum. Put it back, and make the change in a new migration.",
    ),
    "yoyo_not_allowed": (
        "A store has one history, which only goes forward, so {what} is refused.",
        "Use `yoyo apply` and `yoyo list`. To go back, restore a backup.",
    ),
    "yoyo_applies_all": (
        "The pending migrations are applied together and in order, or not at all: {names}.",
        "Run `yoyo apply` without choosing among them.",
    ),
    "yoyo_source_differs": (
        "yoyo was not given this release's migrations for this engine. {cause}",
        "Give it the folder {folder}.",
    ),
    "yoyo_url_invalid": (
        "The URL does not name a SQLite file.",
        "Write cronledger+sqlite:///RELATIVE/PATH, or four slashes for an absolute one.",
    ),
}

_WAY_OUT = (
    "Nothing was written. If it is a panel's, mend or disable it there, or leave it out with"
    " `adopt --skip-env {name}`."
)
_PLAN_AGAIN = "Nothing was applied. Run `cronledger adopt` again, or sign and plan anew."
_RESTORE_SECRETS = "Restore the keyring and the secrets from the same backup as the store."

ENVS = {
    "env_value_invalid": ("The value of {name} has a NUL, or is not UTF-8.", _WAY_OUT),
    "env_total_too_large": (
        "The variables take {total:,} bytes, over the limit of {most:,}."
        " The largest is {name}, with {size:,}.",
        "Nothing was written. Shorten or disable some, or add `{skips}` to `adopt`. If the limit is"
        " a PostgreSQL plan's 65,536, then bring the rest with {enables} and `env sync SOURCE`,"
        " which disables again the rows that the panel has disabled.",
    ),
    "env_rows_within_limit": (
        "There are {count:,} Env rows of {size:,} bytes, and the limits are 100,000 and 4 MiB.",
        "Nothing was written. Delete rows that you do not need: disabled ones count too.",
    ),
    "config_not_text": ("{path} is not a UTF-8 text file.", "Name the unpacked config/config.sh."),
    "env_file_unknown": (
        "{path} has no variables to import: {cause}.",
        "Name the panel's config/config.sh, or the JSON file that its Envs page exports. In a file"
        " of NAME=value lines, put `export ` before each.",
    ),
    "env_source_changed": ("The panel's Envs changed after they were signed.", _SIGN_AGAIN),
    "env_unknown": ("There is no variable {name}.", "`env list` and `env inspect` show the names."),
    "env_row_unknown": ("That variable has no row {row}.", "`cronledger env list` shows the ids."),
    "env_version_unknown": (
        "The Envs of Project {project_id} have no version {version}.",
        "`cronledger env history` shows the versions.",
    ),
    "envs_changed_meanwhile": (
        "The Envs changed while you were asked, and more would go than you agreed to.",
        "Nothing was changed. Run the command again.",
    ),
    "value_has_several_lines": (
        "More than one line was pasted at the prompt.",
        "Nothing was changed. Send a value of several lines on standard input, with `< FILE`.",
    ),
    "env_inactive": ("{name} has no active row.", "Enable one, or read it with --row."),
    "env_name_invalid": (
        "No task could get a variable of that name.",
        "Use ASCII letters, digits and underscores, and do not begin with a digit.",
    ),
    "envs_are_migrated_once": (
        "The Project already has a panel's Envs.",
        "Bring later changes over with `cronledger env sync`.",
    ),
    "plan_unknown": ("Project {project_id} has no such plan.", "Run `cronledger env plan` first."),
    "plan_id_is_unique": ("Another plan has this id.", _SIGN_AGAIN),
    "plan_heads_are_unmoved": ("A task was changed after the plan was made.", _PLAN_AGAIN),
    "plan_environment_is_unmoved": (
        "The Project's environment was changed after the plan was made.",
        _PLAN_AGAIN,
    ),
    "plan_is_applied_first": ("The plan has not been applied.", "Run `cronledger env apply`."),
    "completion_is_final": (
        "The plan is complete, so it cannot be rolled back.",
        "Change variables with `cronledger env`.",
    ),
    "rollback_is_final": ("The plan was rolled back.", "Run `cronledger adopt` for a new one."),
    "secret_not_authentic": (
        "Secret version {version} was changed, or swapped for another, or the key is wrong.",
        _RESTORE_SECRETS,
    ),
    "secret_pruned": (
        "Version {version} was pruned, and nothing in the store can bring it back.",
        "`cronledger env history` shows the versions that are left.",
    ),
    "pruning_is_authorized": (
        "The permission to prune was taken away while runs were being deleted.",
        "Those that are deleted stay so. Ask an owner of the Project about the rest.",
    ),
    "secret_key_unknown": (
        "Secret version {version} was encrypted with a key that this home does not hold.",
        _RESTORE_SECRETS,
    ),
    "secret_file_missing": (
        "Secret version {version} has no file in {folder}.",
        "Check --secrets, or restore the folder.",
    ),
    "key_is_needed": (
        "Envs, hooks or channels of Project {project_id} are still encrypted with key {key_id}.",
        "An admin of that Project must run `cronledger keys rotate` first.",
    ),
    "key_is_shared": (
        "This store is done with key {key_id}, but it is kept for others of this home: {stores}.",
        "Run `keys rotate` and `keys retire` on each, with --db. If one is gone, add"
        " --forget-store NAME.",
    ),
    "key_user_unknown": (
        "The home knows no store {store} that uses key {key_id}.",
        "Without --forget-store, `keys retire` names those that do.",
    ),
    "program_not_started": ("The command could not be started: {cause}.", "Check its name."),
}

_SHORTEN = "Nothing was written. Shorten it."

TASKS = {
    "command_invalid": ("The command cannot run: {cause}.", "Write it as in the panel."),
    "schedule_invalid": (
        "The schedule cannot be followed: {cause}.",
        "Give five or six cron fields, @boot or @once.",
    ),
    "task_id_is_well_formed": (
        "That cannot be a task's id.",
        "Use up to 128 lower-case letters, digits, colons, dots, dashes and underscores.",
    ),
    "legacy_ids_are_reserved": ("An id that begins legacy-cron: is a panel's.", "Choose another."),
    "task_name_is_printable": ("The name has a control character.", "Remove it."),
    "task_name_length_in_range": ("A name is limited to 255 characters.", _SHORTEN),
    "command_length_in_range": ("A command is limited to 64 KiB.", _SHORTEN),
    "hook_length_in_range": ("A hook is limited to 64 KiB.", _SHORTEN),
    "trigger_no_in_range": ("A task is limited to 65 schedules.", "Give fewer."),
    "task_revisions_are_consecutive": (
        "Someone else changed the task at the same time.",
        "Look at it, and run the command again.",
    ),
    "archived_task_is_final": ("The task is archived.", "`task restore` brings it back."),
    "task_name_is_ambiguous": (
        "{count} tasks are called {name}.",
        "Name each one that you mean by its number: {handles}.",
    ),
    "no_task_chosen": (
        "No task was named.",
        "Give ids or names, or --subscription, --label, --search or --failed.",
    ),
    "no_task_matches": (
        "No task of Project {project_id} fits all that you gave.",
        "Nothing was changed. Try the same options with `cronledger task list --all`.",
    ),
    "label_has_no_key": ("A label has nothing before its `=`.", "Write it as KEY or KEY=VALUE."),
    "label_is_reserved": (
        "The label {label} is cronledger's own.",
        "Choose another. To archive a task, use `task archive`.",
    ),
    "change_set_tasks_within_limit": (
        "One change is limited to 100,000 tasks.",
        "Nothing was changed. Choose fewer at a time.",
    ),
    "subscription_unknown": (
        "Project {project_id} has no subscription {name}.",
        "`cronledger subscription list` shows the ids.",
    ),
    "subscription_name_is_ambiguous": (
        "Several subscriptions are called {name}.",
        "Name the one that you mean by its id: {ids}.",
    ),
    "run_abandoned": (
        "Run {run_id} has not ended, but its node {node} no longer answers.",
        "The next `serve` marks it as lost.",
    ),
    "task_has_no_run": ("No run of {task_id} is kept.", "`task start` or `task run` makes one."),
    "instant_invalid": (
        "{text!r} is neither a duration nor a time.",
        "Write it as 90m, 2d, 2026-01-17 or '2026-01-17 08:00'.",
    ),
    "task_not_runnable": (
        "{task_id} is disabled or archived, or is held until the panel's Envs are migrated.",
        "`task enable` enables a disabled task, and `cronledger adopt` releases a held one.",
    ),
    "task_still_running": (
        "{task_id} is still running, and its overlap policy is skip.",
        "Wait for it, or use `cronledger runs stop`.",
    ),
    "run_unknown": (
        "Project {project_id} has no run {run_id}.",
        "`cronledger runs list` shows them.",
    ),
    "finished_run_is_final": ("The run has already ended.", "Nothing needs doing."),
    "log_missing": (
        "Run {run_id} ({state}) has no log here.",
        "A log is kept where the run started, which was on {node}, unless it goes to /dev/null.",
    ),
    "run_as_invalid": ("Tasks cannot be run as {user}: {cause}.", "Check --run-as."),
}

_AS_THEY_WERE = "The scripts and tasks are as they were."
_LEAVE_IT_OUT = f"{_AS_THEY_WERE} Leave it out with `subscription edit --blacklist`."

SUBSCRIPTIONS = {
    "url_invalid": (
        "That is no URL to pull from.",
        "Use https://, http:// or file://; for a repository also ssh://, git:// or USER@HOST:PATH.",
    ),
    "url_shows_a_credential": (
        "git would show a part of that URL, which may be a credential, to every user.",
        "Give the plain URL, with --username or --ssh-key.",
    ),
    "branch_invalid": ("That is no name of a branch.", "Write it as `git branch` shows it."),
    "folder_name_invalid": (
        "The URL and the branch give no plain name for a folder.",
        "Their last parts may have letters, digits and . _ + @ % ~ = , - only.",
    ),
    "filter_invalid": (
        "The {name} cannot be used: {cause}.",
        "Nothing was changed. Write it as for `grep -E`.",
    ),
    "pull_schedule_invalid": (
        "That is no schedule: {cause}.",
        "Give a cron expression, or as in 'every 6 hours'.",
    ),
    "subscription_field_invalid": (
        "The subscription's {name} is too long, or has a control character.",
        "Nothing was changed.",
    ),
    "subscription_alias_is_unique": (
        "Another subscription of the Project has that alias.",
        "Edit that one, or choose another with --alias.",
    ),
    "source_wants_a_login": (
        "The server wants a login, or refuses the one that it got.",
        "Check the URL, or give one with `subscription edit --username` or --ssh-key.",
    ),
    "source_unreachable": ("The source cannot be fetched: {cause}.", _AS_THEY_WERE),
    "branch_unknown": ("The repository has no such branch.", _AS_THEY_WERE),
    "git_failed": ("git failed: {cause}.", _AS_THEY_WERE),
    "pull_needs_a_program": ("A pull needs the program {program}.", "Install it."),
    "pull_timed_out": (
        "The pull has not ended in {seconds:g} seconds.",
        "Check the server, or raise the setting pull-time-limit.",
    ),
    "repository_too_large": (
        "A pull takes at most 20,000 files and 512 MiB, and a single file at most 32 MiB.",
        _AS_THEY_WERE,
    ),
    "repository_path_leads_out": (
        "The repository's {path} leads out of its folder, or to no file.",
        _LEAVE_IT_OUT,
    ),
    "repository_name_is_unsafe": (
        "The name {path} has a quote, $( or a control character, or is too long.",
        _LEAVE_IT_OUT,
    ),
    "script_path_is_taken": (
        "A link, a folder or a withheld file is in the way of {path} among the scripts.",
        f"{_AS_THEY_WERE} Move it away.",
    ),
    "pull_finds_scripts": (
        "The pull finds no script, where there were several.",
        f"{_AS_THEY_WERE} Check the repository and the filters, or use `subscription remove`.",
    ),
    "pull_runs_alone": (
        "That subscription is being pulled now.",
        "Wait for it. `cronledger subscription log` shows how far it is.",
    ),
    "pull_holds_its_lease": ("The pull took so long that it lost its turn.", _AS_THEY_WERE),
    "pull_was_stopped": ("The pull was stopped on request.", _AS_THEY_WERE),
    "too_many_pulls": ("Sixteen `ql` commands are at work on this node.", "Try again later."),
    "commit_is_approved": (
        "The subscription was held or put under review meanwhile.",
        "Pull again.",
    ),
    "commit_unknown": (
        "Subscription {subscription} has pulled no such commit.",
        "`cronledger subscription history {subscription}` lists them. Give four digits or more.",
    ),
    "commit_is_gone": (
        "Neither this node nor the source has the commit {commit} any more.",
        f"{_AS_THEY_WERE} Choose another, or end the hold with `subscription release`.",
    ),
    "no_such_commit_waits": (
        "No commit of subscription {subscription} waits, or a newer one does.",
        "See `cronledger subscription diff {subscription}`.",
    ),
    "no_earlier_commit": (
        "Subscription {subscription} has pulled no earlier commit.",
        "`cronledger subscription history {subscription}` lists them.",
    ),
    "days_missing": ("`ql rmlog` needs a number of days.", "Nothing was removed."),
}

NOTIFICATIONS = {
    "channel_name_is_well_formed": ("That is no name for a channel.", _NAME_RULE),
    "channel_name_is_unique": (
        "Project {project_id} already has a channel {name}.",
        "Choose another name, or add --replace.",
    ),
    "channel_unknown": (
        "Project {project_id} has no channel {name}.",
        "`cronledger notify list` shows them.",
    ),
    "channel_invalid": (
        "That is no address of a channel: {cause}.",
        "Nothing was written. docs/notifications.md has examples.",
    ),
    "channel_failed": (
        "Nothing reached the channel {name}: {cause}.",
        "Check the service, or give another address with `cronledger notify add --replace`.",
    ),
    "message_length_in_range": (
        "A message needs some text: at most 1 KiB of title, and 64 KiB of content.",
        "Nothing was queued.",
    ),
    "outbox_has_room": (
        "A channel already has 1,000 notifications waiting.",
        "Nothing was queued. See that `serve` is running, and read `cronledger notify list`.",
    ),
}

HOOKS = {
    "secret_name_is_known": (
        "There is no hook of that name.",
        "Choose among config.sh, task_before.sh, task_before.js, task_before.py, task_after.sh and"
        " extra.sh.",
    ),
    "hook_unknown": ("Project {project_id} has no {name}.", "`cronledger hook list` shows them."),
    "hook_revision_unknown": (
        "{name} has no text at revision {revision}.",
        "`cronledger hook history` shows the revisions.",
    ),
    "hook_too_large": ("{name} is over the limit of 1 MiB.", _SHORTEN),
    "hook_not_text": ("{name} is not UTF-8 text.", "Save it as UTF-8. Nothing was written."),
    "hook_is_empty": ("The text for {name} is empty.", "To take it out, use `hook remove`."),
    "hook_downloads_and_runs": (
        "{name} runs whatever it downloads, as intruders' hooks do.",
        "Nothing was written. Read it, and if it is yours, add --accept-downloads.",
    ),
    "hook_files_missing": (
        "{folder} has no config.sh and no hook to import.",
        "Name the panel's data folder with --from.",
    ),
}

SETTINGS = {
    "setting_is_known": ("There is no such setting.", "`cronledger setting list` shows them."),
    "setting_invalid": ("That cannot be the {name}: {cause}.", "Nothing was changed."),
    "setting_fits_its_kind": (
        "The setting cannot have that value.",
        "`setting list` says what each one takes. `setting unset` goes back to the default.",
    ),
    "scopes_are_known": (
        "One of the scopes is not known.",
        "Choose among configs, crons, dashboard, dependencies, envs, logs, scripts, subscriptions"
        " and system.",
    ),
}

LIBRARIES = {
    "library_invalid": (
        "The {kind} entry `{entry}` is left out: {cause}.",
        "Give `deps add` names alone. Credentials belong in npm's, pip's or git's configuration.",
    ),
    "library_unknown": (
        "Not on the list: {names}.",
        "Nothing was removed. Give each kind and name as `cronledger deps list` shows it.",
    ),
    "libraries_busy": ("Another `deps install` is at work in {path}.", "Wait until it ends."),
    "scripts_folder_not_writable": (
        "This user cannot write in the scripts folder {path}.",
        "Give the folder to the user who runs cronledger. Or copy the panel's data folder, and run"
        " `adopt` on the copy.",
    ),
    "libraries_unreachable": (
        "Libraries cannot be installed in {path}: {cause}.",
        "Name a scripts folder with --scripts, which the user of --run-as can read.",
    ),
}

CUSTODY = {
    "secrets_place_invalid": (
        "That is neither a folder nor vault://MOUNT/PATH.",
        "Vault's address goes in VAULT_ADDR. Secrets move only to a folder's full path.",
    ),
    "secrets_are_elsewhere": (
        "This store keeps its secrets in {place}.",
        "Correct --secrets. `cronledger secrets move` takes them elsewhere.",
    ),
    "secrets_are_in_a_folder": (
        "The secrets are in a folder already.",
        "Move the files yourself, and name their folder with --secrets.",
    ),
    "secrets_are_moved_by_their_owner": (
        "Some Project that has secrets is not yours.",
        "Whoever moves them must own each such Project.",
    ),
    "vault_needs_postgres": (
        "A SQLite store keeps its secrets in itself.",
        "Leave --secrets out, or move up with `cronledger db copy`.",
    ),
    "vault_client_missing": (
        "Vault needs the hvac package, which cannot be imported.",
        "Install cronledger with its `vault` extra.",
    ),
    "vault_address_invalid": (
        "VAULT_ADDR is not set to an https URL.",
        "Plain http is taken only for an agent on this machine.",
    ),
    "vault_unreachable": ("Vault is out of reach: {cause}.", "Check VAULT_ADDR and VAULT_CACERT."),
    "vault_sealed": ("Vault is sealed.", "Unseal it. No task starts without its secrets."),
    "vault_token_rejected": (
        "Vault's token is of no use: {cause}.",
        "Renew VAULT_TOKEN or ~/.vault-token, and check its policy.",
    ),
    "vault_refused": ("Vault refused: {cause}.", "The mount must be a KV engine of version 2."),
    "vault_is_not_kv2": (
        "The engine at {mount} is not KV version 2.",
        "Only that has check-and-set. Make one with `vault secrets enable -version=2 kv`.",
    ),
    "old_secrets_remain": (
        "The secrets have moved, but their old copies in {place} were not deleted: {cause}",
        "The store no longer uses them. Delete them yourself.",
    ),
    "vault_lacks_secret": (
        "Secret version {version} is not in {place}.",
        "Check VAULT_ADDR, or restore Vault. The mount must be KV version 2.",
    ),
    "vault_has_the_key": ("Vault encrypts this store's secrets.", "Use `vault operator rotate`."),
}

POSTGRES = {
    "store_is_pooled": (
        "The connection goes through a pooler in transaction or statement mode.",
        "Connect directly, or through a pool in session mode.",
    ),
    "store_sequences_lag": (
        "These sequences are behind their tables, as after logical replication: {names}.",
        "Run `cronledger db migrate`, which sets them.",
    ),
    "recovery_needs_postgres": (
        "Only a PostgreSQL store has a schema's owner.",
        "On SQLite, restore the owner's credential from a backup.",
    ),
    "copy_is_into_an_empty_store": (
        "The PostgreSQL store is in use already.",
        "Copy into one that has had `db migrate`, and no `init`.",
    ),
    "copy_is_hindered": ("The store cannot be copied: {obstacles}.", "Nothing was written."),
    "copy_is_sound": (
        "The copy has a fault ({fault}: {item}), and was rolled back.",
        "`cronledger verify` on the SQLite store says more.",
    ),
    "postgres_driver_missing": (
        "PostgreSQL needs the psycopg package, which cannot be imported.",
        "Install cronledger with its `postgres` extra.",
    ),
    "db_url_invalid": (
        "--db is neither a plain path, nor a URL or keyword string that libpq can read.",
        "Write postgresql://USER@HOST:PORT/DATABASE, 'host=HOST dbname=DATABASE', or ./FILE."
        " Put a password in PGPASSWORD or ~/.pgpass.",
    ),
    "db_is_ambiguous": (
        "--db is a libpq keyword string, and also the name of a file in this folder.",
        "For the SQLite file, put ./ before it. For PostgreSQL, move the file away.",
    ),
    "store_unreachable": (
        "No connection to the database: {cause}.",
        "Run the same command again once it is back. What was committed is not done twice.",
    ),
    "store_is_a_standby": (
        "The server takes no writes: it is a standby, or read-only.",
        "Name the primary, or every host with target_session_attrs=read-write.",
    ),
    "store_contended": (
        "The transaction kept losing to others: {cause}.",
        "Nothing was written. Run the command again.",
    ),
    "database_role_missing": (
        "This command needs the database role {role}, which the login {login} does not have.",
        "Ask the DBA to grant it.",
    ),
    "privilege_missing": (
        "The database refused: {cause}.",
        "`cronledger db status` finds a missing grant. docs/postgres.md says who may migrate.",
    ),
    "user_is_the_login": (
        "On PostgreSQL the user is the login, which is {login}.",
        "Leave out --user, or connect as that user.",
    ),
    "subject_is_a_login": ("The server has no such login.", "Ask the DBA to create it first."),
    "database_is_utf8": (
        "The database's encoding is not UTF8.",
        "Create one with `createdb --encoding UTF8 --template template0`.",
    ),
}

API = {
    "app_exists": ("The Project has no app of that name.", "`cronledger app list` shows them."),
    "app_name_is_unique": (
        "The Project has an app of that name already.",
        "`cronledger app reset NAME` gives it a new secret, or other scopes.",
    ),
    "app_name_is_printable": (
        "An app's name has 1 to 128 bytes, and no control character.",
        "Choose another.",
    ),
    "token_files_are_taken": (
        "auth.json and token.json hold a token of the app {name}.",
        "Remove that app first, or give it other scopes with `cronledger app reset`.",
    ),
    "listen_failed": (
        "Cannot listen on {address}: {cause}.",
        "If the panel still has that port, stop it. Otherwise choose another address.",
    ),
    "secret_rejected": (
        "The client id or the secret is wrong.",
        "`cronledger app list` shows the ids, and `app reset` gives a new secret.",
    ),
    "login_is_not_locked": (
        "Ten attempts from this address have failed in ten minutes.",
        "Correct the secret, and wait ten minutes.",
    ),
    "token_missing": (
        "The request has no token.",
        "Get one from /open/auth/token, and send it as `Authorization: Bearer TOKEN`.",
    ),
    "route_unknown": (
        "There is no such route, or not for this method.",
        "docs/api.md lists the routes. Paths are in lower case.",
    ),
    "route_not_offered": (
        "cronledger leaves this route of the panel out.",
        "To run something, make a task of it. For upkeep, see `cronledger --help`.",
    ),
    "request_unreadable": ("The request is not well formed.", "Send JSON, with its length."),
    "request_failed": (
        "cronledger has a fault.",
        "The log of `serve` says where. Please report it.",
    ),
    "json_invalid": ("The body is not JSON: {cause}.", "Correct it, and send it again."),
    "body_too_large": ("The body is over 8 MiB.", "Send less at a time."),
    "nothing_to_add": ("The list is empty.", "Send at least one row."),
    "env_id_unknown": ("No Env has the id {row}.", "List the Envs to see their ids."),
    "env_row_is_unique": ("Another row has that name and value.", "Change that row instead."),
    "task_row_is_unique": (
        "Another task has that name, command and schedule.",
        "Change that task instead.",
    ),
    "no_channel": ("The Project has no channel.", "Add one with `cronledger notify add NAME`."),
    "message_not_sent": ("It was not sent: {cause}.", "Check the fields of notificationInfo."),
    "scripts_folder_unknown": (
        "No scripts folder is known.",
        "Start `cronledger serve` with --scripts DIR.",
    ),
    "path_invalid": (
        "The path is empty or too long, or leads out of its folder.",
        "Give a path within the folder, with no `..`.",
    ),
    "path_unknown": ("There is no such file or folder.", "List the folder to see what it has."),
    "path_is_a_link": (
        "A step of the path is a link, or is not the file or folder that it should be.",
        "Links are never followed. Name the file itself.",
    ),
    "path_is_a_folder": ("That is a folder.", "Name a file in it."),
    "file_withheld": ("That may hold a credential.", "Read or change it on the machine itself."),
    "file_too_large": ("The file is over 8 MiB.", "Read it on the machine itself."),
}

CONSOLE = {
    "password_invalid": (
        "A password needs 8 to 1,024 characters, on one line.",
        "A few words that belong together only for you make a good one.",
    ),
    "passwords_differ": ("The two passwords differ.", "Type them again."),
    "password_is_a_users": ("There is no user of that name.", "`cronledger user list` shows them."),
    "login_rejected": (
        "The name, the password or the code is wrong.",
        "A code works once. `cronledger user password NAME` sets a new password.",
    ),
    "password_rejected": ("That is not your password.", "Nothing was changed."),
    "code_rejected": ("That is not the present code.", "Check the clock of your phone."),
    "form_is_stale": (
        "This form is from another session, or from another site.",
        "Nothing was changed. Check it, and send it again.",
    ),
    "edited_meanwhile": (
        "Somebody has changed this since you opened it.",
        "Nothing was saved. Look at what it is now; if you then save again, yours replaces it.",
    ),
    "envs_edited_meanwhile": (
        "The variables have been changed since, and going back would lose that too.",
        "Nothing was changed. Their history shows what came after.",
    ),
    "app_was_reset": (
        "The app has got a new secret since that page was opened.",
        "Nothing was changed. If you have not kept that secret, reset it again.",
    ),
    "value_missing": ("There is no value.", "Type or paste one."),
    "field_missing": ("This is needed.", "Fill it in."),
    "task_revision_unknown": ("The task has no revision {revision}.", "Its page lists them."),
    "file_is_not_text": ("That file is not UTF-8 text.", "Download it instead."),
    "page_unknown": ("There is no such page.", "It may have been removed."),
    "file_too_large_to_edit": ("That file is over 1 MiB.", "Download it, and upload it again."),
    "ql_line_unknown": (
        "That is no `ql repo` or `ql raw` line with a URL.",
        "Paste the whole line, with its quotes.",
    ),
}

BACKUPS = {
    "passphrase_invalid": (
        "A passphrase is one line of 8 to 1,024 characters.",
        "Type it at a terminal, or pipe it in.",
    ),
    "passphrases_differ": ("The two passphrases differ.", "Try again."),
    "passphrase_rejected": ("That is not the passphrase of {path}.", "Nothing was changed."),
    "backup_unknown": (
        "{path} is not a backup that `cronledger backup` wrote.",
        "Nothing was changed. For a panel's data.tgz, use `cronledger adopt`.",
    ),
    "backup_damaged": (
        "The backup {path} is cut short, or has been altered.",
        "Nothing was changed. Copy it again, or use another.",
    ),
    "backup_lacks_scripts": (
        "The scripts of Project {project_id} are not in {folder}.",
        "Name their folder with --project {project_id} --scripts DIR.",
    ),
    "backup_lacks_project": (
        "The backup has no scripts of Project {project_id}, but those of: {known}.",
        "Nothing was changed. Say with --project whose scripts go to --scripts.",
    ),
    "home_among_scripts": (
        "The home, with its keys, would be in the scripts folder {path}.",
        "Nothing was changed. Give each a folder of its own.",
    ),
    "backup_meets_pulls": (
        "Subscriptions are being pulled, so the tasks and the scripts might not match.",
        "Nothing was written. Try again when `subscription list` shows none running.",
    ),
    "export_failed": (
        "The panel's database could not be built: {cause}.",
        "Nothing was written. Without --onto, the export starts from nothing.",
    ),
    "home_not_empty": (
        "{path} is not an empty folder, and a restore replaces nothing.",
        "Name another home with --home, or stop `serve` and move this one aside.",
    ),
    "folder_not_empty": (
        "{path} is not an empty folder, and nothing in it is replaced.",
        "Nothing was changed. Name another with --scripts, or use what is there with --no-scripts.",
    ),
}

GROUPS = {
    "The panel": SOURCE,
    "The review": SHEET,
    "The decision and the batch": DECISION,
    "Users, roles and Projects": ACCESS,
    "Files and keys": FILES,
    "Backups and exports": BACKUPS,
    "Envs and secrets": ENVS,
    "Tasks and runs": TASKS,
    "Subscriptions": SUBSCRIPTIONS,
    "Hooks": HOOKS,
    "Notifications": NOTIFICATIONS,
    "Settings": SETTINGS,
    "Libraries": LIBRARIES,
    "Apps and the API": API,
    "The console": CONSOLE,
    "The store": STORE,
    "PostgreSQL": POSTGRES,
    "Vault, and where the secrets are": CUSTODY,
}

MESSAGES = {code: message for group in GROUPS.values() for code, message in group.items()}
