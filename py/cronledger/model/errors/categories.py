"""What kind of refusal each code is, for a caller that answers with a status."""

from enum import StrEnum


class Category(StrEnum):
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    FORBIDDEN = "forbidden"
    INVALID = "invalid"
    UNAVAILABLE = "unavailable"


_CODES = {
    Category.NOT_FOUND: """
        env_id_unknown path_unknown route_unknown
        app_exists binding_subject_exists env_row_unknown env_unknown env_version_unknown
        file_missing hook_files_missing hook_revision_unknown hook_unknown key_unknown
        key_user_unknown library_is_listed library_unknown log_missing no_task_matches plan_unknown
        run_unknown secret_name_is_known secret_pruned setting_is_known subject_is_a_login
        subscription_unknown task_has_no_run task_unknown
        page_unknown task_revision_unknown
        channel_unknown branch_unknown commit_is_gone commit_unknown no_earlier_commit
    """,
    Category.CONFLICT: """
        archived_task_is_final binding_fence_changed completion_is_final decision_conflict
        decision_swapped edits_changed_meanwhile env_inactive env_source_changed
        environment_is_appended_in_order envs_are_migrated_once envs_changed_meanwhile file_exists
        finished_run_is_final key_is_active key_is_needed key_is_shared libraries_busy
        mutation_conflict plan_environment_is_unmoved plan_heads_are_unmoved plan_is_applied_first
        project_fence_changed project_keeps_an_owner project_version_changes_status
        revocation_ends_a_role rollback_is_final sheet_of_other_source source_changed source_differs
        source_swapped subscriptions_changed task_not_runnable task_still_running
        commit_is_approved no_such_commit_waits pull_finds_scripts pull_holds_its_lease
        app_was_reset edited_meanwhile envs_edited_meanwhile
        copy_is_into_an_empty_store secrets_are_elsewhere
        pull_runs_alone pull_was_stopped script_path_is_taken
    """,
    Category.FORBIDDEN: """
        agent_needs_approval credential_rejected database_role_missing owner_required
        password_is_set_by_its_users_owner policy_unavailable privilege_missing project_archived
        publisher_is_the_reviewer role_lacks_permission role_missing role_revoked scope_missing
        pruning_is_authorized token_is_alive token_missing secret_rejected login_is_not_locked
        file_withheld user_is_the_login source_wants_a_login
        secrets_are_moved_by_their_owner form_is_stale login_rejected password_rejected
    """,
    Category.UNAVAILABLE: """
        disk_full io_failed libraries_unreachable not_initialised postgres_driver_missing
        run_abandoned secret_file_missing secret_key_unknown secret_not_authentic source_busy
        scripts_folder_not_writable verify_failed
        listen_failed request_failed scripts_folder_unknown channel_failed outbox_has_room
        git_failed pull_needs_a_program pull_timed_out source_unreachable too_many_pulls
    """,
}
_LISTED = {code: category for category, codes in _CODES.items() for code in codes.split()}


def category_of(code: str) -> Category:
    if code in _LISTED:
        return _LISTED[code]
    if code.startswith(("store_", "migration_", "upgrade_", "vault_")):
        return Category.UNAVAILABLE
    if code.endswith(("_is_unique", "_are_consecutive")):
        return Category.CONFLICT
    return Category.INVALID
