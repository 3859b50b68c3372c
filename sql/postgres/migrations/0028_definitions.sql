-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

set local search_path = ql3, pg_temp;

comment on view role_permissions is 'This view lists the permissions that each role has.';

comment on function allowed_fence is
    'This function returns the versions of the Project and the binding under which the login is '
    'allowed an operation, or no row.';

comment on view known_scopes is
    'This view lists the scopes that an app or a run can be given, by the panel''s names.';

comment on function allowed_operations is
    'This function lists what the acting subject may do in each Project. Views ask it and not '
    'policy_decisions, which takes ten times longer to plan than to run: PL/pgSQL keeps its '
    'plans.';

comment on view own_projects is
    'This view lists the Projects in which the acting user has a role. An app or a run has none.';

comment on function subjects_guard is
    'This guard lets in the first subject, and later ones only under an allowed user.add or '
    'role.recover event.';

comment on function projects_guard is
    'This guard checks that an allowed project.create event covers a new Project, and makes its '
    'creator the owner.';

comment on function projects_update_guard is
    'This guard lets a Project change only by being archived or restored under an allowed event, '
    'with the next version.';

comment on table password_revisions is
    'Each row is one revision of a user''s password. The caller stretches the password, and the '
    'store keeps a digest of the result.';

comment on function password_revisions_guard is
    'This guard checks that a password is a user''s, and is set under an allowed event by that '
    'user or by an owner of all that user''s Projects.';

comment on function used_codes_guard is
    'This guard refuses a one-time code that is no newer than the last one that the user gave.';

comment on function sessions_guard is
    'This guard lets a session be opened only for a user''s live token.';

comment on function revocations_end_sessions is
    'This trigger deletes a subject''s tokens, and so its sessions, when a role of its is '
    'revoked.';

comment on view current_passwords is
    'This view shows how each user''s current password is stretched, and the user''s second '
    'factor. It holds no digest.';

comment on function password_stretching is
    'This function returns the parameters with which a user''s password is stretched.';

comment on function has_passwords is 'This function says whether any user has a password.';

comment on view own_password is 'This view shows the acting user''s row of current_passwords.';

comment on table app_revisions is
    'Each row is one revision of an app: its client id, its scopes and the digest of its secret. '
    'A revision with no digest removes the app.';

comment on function app_revisions_guard is
    'This guard checks that an app''s revision comes next in order, is covered by an allowed '
    'event of its own and fits that event''s operation.';

comment on table tokens is
    'Each row is the digest of a token that was issued to an app, a run or a user. Deleting the '
    'row revokes the token.';

comment on function tokens_guard is
    'This guard checks that a new token bears the database''s time, stands on its holder''s '
    'current secret and lasts no longer than the holder may have one.';

comment on function token_reads_guard is
    'This guard lets a token''s reading of the Envs be noted only if an allowed env.read event '
    'records it.';

comment on table login_failures is
    'Each row is a failed login of the last ten minutes. Only logins that exist are recorded, '
    'since anything else may be a mistyped secret.';

comment on view current_apps is
    'This view shows the current revision of each app that is not removed, with its subject id.';

comment on function secret_digest is
    'This function computes the SHA-256 of a secret or a token, which is all that the store keeps '
    'of it.';

comment on function issue_run_token is
    'This routine registers a run''s token. Only the node that has the run may call it.';

comment on function presented_digest is
    'This function returns the digest of the token that this transaction presented.';

comment on function env_plans_guard is
    'This guard checks a new plan''s digest and time, and that its Project is active. It also '
    'asks the policy for env.plan, and audits the answer.';

comment on function new_plans_guard is
    'This guard sets the timeouts for publishing a plan, and refuses an id that a copied plan '
    'already has.';

comment on function env_plan_items_guard is
    'This guard lets items be frozen only for the open plan.';

comment on table env_plan_freezes is
    'Each row marks a plan as frozen. It is written after the plan''s items, and no item may '
    'follow it.';

comment on function env_plan_freezes_guard is
    'This guard checks that a plan is frozen once, that the Project''s Envs have not moved, and '
    'that its items are exactly the current tasks and triggers.';

comment on view env_plan_limits is
    'This view has one row: the most bytes of Envs that a plan may cover.';

comment on function freeze_env_items is
    'This routine records, for the open plan, the current revisions of a range of tasks and of '
    'their triggers.';

comment on function limit_plan_waits is
    'This routine sets the statement, lock and idle timeouts under which a plan is published, '
    'until the transaction ends.';

comment on function env_receipts_guard is
    'This guard lets receipts be written only in the open step of a plan.';

comment on function env_steps_guard is
    'This guard checks that a step seals the open batch, counts it truly, covers the plan''s '
    'items and has a receipt for each revision.';

comment on function env_steps_move_environment is
    'This trigger appends a version of the Envs when a plan is applied or rolled back.';

comment on function followed_rows_guard is
    'This guard lets a panel row be noted only for an adopted task that the open task.follow '
    'change set revised. The task must be archived exactly if the row is gone.';

comment on function change_sets_note_followed_rows is
    'This guard refuses to seal a task.follow change set unless each of its task revisions has a '
    'row in followed_rows.';

comment on function follow_row is
    'This routine notes how the panel''s row stood, for the task revision that the open change '
    'set has just written.';

comment on function legacy_adoptions_guard is
    'This guard checks that a ledger row seals the open adoption, and that its counts and digest '
    'match what the batch holds.';

comment on function legacy_adoption_tasks_guard is
    'This guard lets a task''s provenance be written only in the open adoption batch.';

comment on function adoption_only_creates is
    'This guard keeps an adoption from revising a task or trigger that already exists.';

comment on table secret_revisions is
    'Each row is one revision of a hook, a notification channel or a subscription''s source, as a '
    'reference to an encrypted secret. A null reference removes it.';

comment on function secret_revisions_guard is
    'This guard checks that a secret''s revision comes next in order, is covered by an allowed '
    'event of its kind and names a secret of its own.';

comment on table destroyed_secrets is
    'Each row is a version of the Envs that was destroyed. Its file is removed after the commit, '
    'and its row in environments stays.';

comment on function project_of_secret_ref is
    'This function returns the Project of a SecretRef, or null unless the reference is canonical '
    'and pinned to a version.';

comment on function next_secret_version is
    'This routine takes the next version number for a secret.';

comment on function version_of_secret_ref is
    'This function reads the version number out of a SecretRef.';

comment on function audit_events_guard is
    'This guard checks that an event names the acting subject, bears the database''s time and '
    'states what the policy decides. An allowed write also updates its Project''s row.';

comment on function changes_project is
    'This function says whether an operation changes its Project, and so must lock it. Reads and '
    'env.plan do not.';

comment on function audit_page is
    'This function returns a page of audit events, newest first: those of one of the acting '
    'user''s Projects, and that user''s own events outside any Project.';

comment on table notifications is
    'Each row is one notification for one channel, which is queued and then sent or given up. A '
    'message''s text is erased when it is settled.';

comment on column notifications.due_at_ms is
    'The time of its next attempt, of its lease''s end, or of its expiry.';

comment on function notifications_guard is
    'This guard checks that a notification names a channel of its Project, and that an allowed '
    'notify.send event covers any text.';

comment on table alerts is
    'Each row is a problem that has been reported and is not yet over. It outlives the runs, '
    'which may be pruned.';

comment on function runs_tell is
    'This trigger queues a notification when a task begins to fail, and another when it succeeds '
    'again.';

comment on function end_channel is
    'This trigger gives up a channel''s queued notifications when the channel is removed.';

comment on function locked_logins_tell is
    'This trigger queues a notification when too many failures lock a login.';

comment on view outbox_limits is
    'This view has one row: the lease of a sender, the most attempts, the first pause between '
    'them, and how long a settled notification is kept.';

comment on function claim_notifications is
    'This routine claims notifications to send. It also deletes those that have expired, and '
    'counts an ended lease as a failed attempt.';

comment on function clock_mark_guard is
    'This guard lets the mark be set only to the database''s time, and go back only during a '
    'correction of the clock.';

comment on function prune_listed_runs is
    'This routine deletes those of the given runs that are of the event''s Project and had ended '
    'by its time, while the policy still allows it.';

comment on function leave_schedulers is
    'This routine takes this login''s node off the list of schedulers.';

comment on function acts_as_a_node is
    'This function says whether the login is a member of ql3_runtime that acts for itself, and '
    'not as the gateway or for a token.';

comment on table runs is
    'Each row is one run of a task, or a scheduled occurrence that was missed or skipped. A '
    'finished row never changes.';

comment on function runs_guard is
    'This guard checks that each new run has a first state and the database''s time, and is '
    'either due or covered by an allowed request.';

comment on function runs_update_guard is
    'This guard lets a run change only along its states. It keeps the run''s facts fixed, and a '
    'finished run final.';

comment on function runs_delete_guard is
    'This guard lets a run be deleted only when it has finished and its trigger''s cursor has '
    'reached it.';

comment on table library_revisions is
    'Each row adds a Node, Python or system library to a Project''s list, or removes it.';

comment on function library_revisions_guard is
    'This guard checks that a library''s name holds no credentials, that an allowed event covers '
    'the change, and that adding and removing take turns.';

comment on table setting_revisions is
    'Each row is one revision of a Project''s setting. A null value means that it was unset.';

comment on function setting_revisions_guard is
    'This guard checks that a setting''s revision comes next in order, is in the open change set, '
    'and has a known name and a value of the right kind.';

comment on view known_settings is
    'This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and '
    'commas join a list.';

comment on table schema_migrations is
    'Each row records one applied migration. It is written in that migration''s transaction.';

comment on function schema_migrations_guard is
    'This guard checks that a migration takes the next position and bears the database''s time.';

comment on function capabilities_guard is
    'This guard checks that a capability takes the next contract version, and was earned by a '
    'later migration than the one before.';

comment on view clock is
    'This view has one row: the start of the transaction, in milliseconds since 1970.';

comment on function refuse_change is
    'This guard refuses the statement. The error is the trigger''s argument, or else '
    'TABLE_append_only.';

comment on function require_serializable is
    'This routine refuses unless the transaction is SERIALIZABLE.';

comment on function json_text is 'This function writes a text as a JSON string, and NULL as null.';

comment on function as_uuid_v4 is
    'This function turns the first 16 bytes of a hash into the bytes of a version 4 UUID.';

comment on function revision_mutation_id is
    'This function derives the mutation id of a revision in a batch. Item 0 is the task, and item '
    'n its n-th trigger.';

comment on function require_sealed is
    'This guard runs at commit, and refuses a transaction that leaves a batch unsealed.';

comment on function require_open_batch is
    'This guard refuses a write unless the transaction has an open batch.';

comment on function change_sets_guard is
    'This guard checks that a seal closes the open change set and counts it truly, and that every '
    'trigger of a revised task pins the new revision.';

comment on table pull_attempts is
    'Each row is one attempt to pull a subscription, with its node, its lease and how it ended.';

comment on function pull_attempts_guard is
    'This guard checks that a new attempt is for a current subscription of an active Project, and '
    'that a finished attempt never changes.';

comment on function pull_attempts_tell is
    'This trigger queues a notification when a pull fails or waits for review, unless the last '
    'attempt ended in the same way.';

comment on view last_attempts is
    'This view shows each subscription''s newest attempt that ended by itself.';

comment on function begin_pull is
    'This routine takes a subscription''s one attempt for a node. With after_attempt_id, it does '
    'nothing if another node has begun one since.';

comment on table pulls is
    'Each row is a pull that brought something new, with its commit and the digest of its '
    'content.';

comment on function pulls_guard is
    'This guard checks that a pull comes next in order, is in its subscription''s open change '
    'set, brings something new and has a commit that may be pulled.';

comment on function subscription_scripts_guard is
    'This guard lets a subscription''s scripts be written only by its open pull.';

comment on function pulled_files_guard is
    'This guard lets a subscription''s files be recorded only by its open pull.';

comment on function runs_note_their_commit is
    'This trigger records in a starting run the commit that its task''s subscription last pulled.';

comment on view last_pulls is 'This view shows the newest pull of each subscription.';

comment on table pull_changes is
    'Each row says what a pull did to one task: add, archive, restore or recognise.';

comment on function change_sets_carry_out_their_pull is
    'This guard refuses to seal a pull''s change set unless it did all that pull_changes planned, '
    'and nothing else.';

comment on function subscription_revisions_guard is
    'This guard checks that a subscription''s revision comes next in order, is in the open batch '
    'and fits that batch''s operation.';

comment on function subscription_revisions_fit is
    'This guard checks that a subscription''s alias is free, and that only a commit which was '
    'waiting for review is approved.';

comment on function subscription_tasks_guard is
    'This guard lets a task be linked only in a change set of the subscription, and never to a '
    'second subscription.';

comment on function put_subscription is
    'This routine appends a subscription''s revision in the open batch. after_revision is the one '
    'that the caller read, or 0 for a new one.';

comment on view subscription_heads is
    'This view shows the current revision of each subscription that is not removed, in every '
    'Project.';

comment on function subscription_caption is
    'This function returns the name by which a notification refers to a subscription.';

comment on table task_edits is 'Each row seals a change set that holds one revision of one task.';

comment on function task_edits_guard is
    'This guard checks that the open change set holds only the revision that the row names, and '
    'then seals it.';

comment on function task_revisions_fit_their_change_set is
    'This guard checks that a change set revises each task once, and only in the way that its '
    'operation allows.';

comment on table task_numbers is
    'Each row gives a task its number, which never changes and is never used again in its '
    'Project.';

comment on function task_numbers_guard is
    'This guard lets a number be given only to a task of that Project, and only when no batch is '
    'open.';

comment on function number_tasks_at_seal is
    'This trigger gives a batch''s new tasks their numbers when the batch is sealed.';

comment on function number_tasks is
    'This routine numbers a sealed batch''s new tasks. An adopted task keeps the panel''s id '
    'wherever that is free.';

comment on function context_recipes_guard is
    'This guard lets a recipe be added only under an allowed env.apply or env.keep event.';

comment on function task_revisions_guard is
    'This guard checks the batch, references and digest of each new task revision, and then makes '
    'or moves the task''s head.';

comment on function task_digest is 'This function computes the content digest of a task revision.';

comment on function labels_are_canonical is
    'This function says whether a text is a canonical JSON object of strings, with sorted keys '
    'and no spaces.';

comment on function args_are_canonical is
    'This function says whether a text is a canonical JSON array of strings.';

comment on function labels_as_text is
    'This function writes a task''s labels as canonical JSON text.';

comment on table trigger_revisions is
    'Each row is one state of a task''s schedule, and never changes. Inserting one makes or moves '
    'the head in triggers.';

comment on function trigger_revisions_guard is
    'This guard checks that each new trigger revision has the right digest and pins a task '
    'revision of the open batch, and then makes or moves the trigger''s head.';

comment on function triggers_update_guard is
    'This guard refuses an irregular update of a trigger''s head. It lets the cursor go back only '
    'to the present, during a correction of the clock.';

comment on function trigger_digest is
    'This function computes the content digest of a trigger revision.';

comment on table secret_custody is
    'This table has one row, which says where the secrets are kept. Whoever writes a secret takes '
    'a shared lock on it.';

comment on function secret_custody_guard is
    'This guard lets the place of the secrets be chosen with the first secret. After that only an '
    'owner of every Project that has secrets may move them.';

comment on function lagging_sequences is
    'This function lists the sequences that would give a key which is in use. Checking the '
    'secrets'' sequence takes a scan, and each other a lookup.';

comment on view recent_failures is 'This view shows the failed runs of the last 24 hours.';

comment on view own_custody is
    'This view shows where the secrets are kept, to a subject that may do anything in a Project.';

comment on function reseed_sequences is
    'This routine moves each lagging sequence past the keys that are in use.';

comment on function refresh_statistics is
    'This routine analyzes the tables that have doubled since they were last analyzed. Autovacuum '
    'comes a minute too late.';

comment on function begin_copy is
    'This routine begins `db copy`. The guards would refuse past rows, so they are off until '
    'finish_copy. CHECKs and keys stay on.';

comment on function switch_guards is
    'This routine disables or enables the triggers of every table, for begin_copy and '
    'finish_copy.';

comment on view project_operations is
    'This view lists the operations that apply to one Project, and not to the whole store.';

comment on function check_scopes is
    'This routine refuses a comma-separated list unless it names known scopes, each once.';

comment on function subject_for is
    'This function names the subject of an operation''s audit event. A node''s login need not be '
    'a user, so its upkeep has a subject of its own.';

comment on table projects is
    'Each row is a Project: a set of tasks with its own Envs, settings and roles. It is active or '
    'archived.';

comment on function role_bindings_guard is
    'This guard checks that a binding takes the next version and is covered by an allowed event, '
    'and that the Project keeps an owner.';

comment on view current_bindings is
    'This view shows the newest binding of each subject in each Project. A revoked one has no '
    'role.';

comment on view ownerless_projects is
    'This view lists the Projects none of whose owners is a login of this cluster, as after a '
    'restore.';

comment on function end_session is
    'This routine ends one of the acting subject''s own sessions, by deleting its token.';

comment on view run_subjects is
    'This view shows each running run as a subject, run/ID/TASK, even if its lease has ended.';

comment on view running_subjects is
    'This view shows the subjects of the running runs whose leases still hold.';

comment on view live_tokens is
    'This view lists the tokens that work now: they have not expired, and their holder''s secret '
    'is unchanged.';

comment on view locked_logins is
    'This view lists the logins that ten recent failures have locked. A lock holds only for the '
    'address that failed.';

comment on function forget_dead_tokens is
    'This routine deletes the tokens that no longer work, except those of runs that are still '
    'running.';

comment on table local_legacy_env_migration_plans is
    'This table holds the Env plans that `db copy` brought from a SQLite store.';

comment on function env_plan_digest is
    'This function computes the digest of an Env plan, in hex, from its JSON.';

comment on view item_heads is
    'This view shows the current revision of each task (as trigger number 0) and of each trigger.';

comment on view env_plans is
    'This view shows each frozen plan with its state: planned, applied, rolled_back or completed.';

comment on view task_key_ranges is
    'This view shows the range of each Project''s task keys, so that a caller can work in bounded '
    'chunks.';

comment on function publication_digest is
    'This function computes an adoption''s digest from its ledger row and the digests of its '
    'tasks and triggers.';

comment on view adoption_ledger is
    'This view shows each published adoption, with its reviewer, its counts and its digests in '
    'hex.';

comment on view task_provenance is
    'This view shows the panel row and the batch that each adopted task came from.';

comment on view trigger_provenance is
    'This view shows the panel row that each adopted trigger came from. The trigger''s number '
    'says which of the row''s schedules it was.';

comment on view own_batches is 'This view shows adoption_ledger for the acting user''s Projects.';

comment on function check_batch_size is
    'This routine refuses a batch that would pass the ledger''s limits, before the work is done.';

comment on table environments is
    'Each row is one version of a Project''s Envs, as a reference to an encrypted secret. A run '
    'gets the newest.';

comment on view environment_history is
    'This view shows every version of each Project''s Envs, with the audit event that added it. '
    'It holds no value.';

comment on view own_environments is
    'This view shows environment_history for the acting user''s Projects, and whether each '
    'version''s secret was destroyed.';

comment on function secret_ref is
    'This function builds the canonical SecretRef of one version of a Project''s secret.';

comment on view secret_history is
    'This view shows every revision of each hook, channel and source, with who made it and when. '
    'It holds no value.';

comment on view current_secrets is
    'This view shows the current revision of each hook, channel and source that is not removed.';

comment on view any_secret is 'This view has a row if the store has ever kept a secret.';

comment on view own_secrets is 'This view shows secret_history for the acting user''s Projects.';

comment on view living_secrets is
    'This view lists each secret that the store refers to and has not destroyed.';

comment on function record_decision is
    'This routine asks the policy, and audits its answer. Other routines call it.';

comment on function record_refusal is
    'This routine asks the policy, and writes an audit event only if the answer is a refusal.';

comment on view channels is
    'This view lists each Project''s notification channels, with a reference to each one''s '
    'secret address.';

comment on function queue_notice is
    'This routine queues a notification for each of a Project''s channels, or with null for every '
    'Project''s. Other routines call it.';

comment on view stalled_projects is
    'This view lists the Projects in which a run has been ready to start for more than 30 '
    'seconds.';

comment on function begin_channel_test is
    'This routine queues a test notification, which the caller may claim, or else a node sends.';

comment on view notification_pulse is
    'This view has one row, which tells a node whether a notification is due and whether a '
    'stalled queue or a full disk has been reported.';

comment on view next_notifications is
    'This view shows the next notification for each channel that nobody is sending to. A task''s '
    'notifications keep their order.';

comment on function finish_notification is
    'This routine records an attempt to send, which succeeded if the error is null. It does '
    'nothing unless the claim still holds.';

comment on function lock_tasks is
    'This routine locks those of the given tasks that nobody else has locked, and returns their '
    'keys.';

comment on function locked_projects is
    'This function lists the Projects whose rows another transaction has locked for a write.';

comment on view clock_correction is
    'This view has a row while a correction of the clock is being made.';

comment on function note_clock_step is
    'This routine records that a node saw the clock jump. It does nothing while the clock is '
    'behind the mark.';

comment on view own_clock_fault is 'This view shows clock_fault to a user who has a Project.';

comment on function prune_runs is
    'This routine audits run.prune and, if that is allowed, deletes the Project''s runs that '
    'ended more than age_ms ago.';

comment on view ended_runs is
    'This view shows the finished runs. One is not settled while its trigger''s cursor is behind '
    'it, as after a clock was put back.';

comment on function known_runs is
    'This function says which of the given runs still exist, so that a node keeps their logs.';

comment on function delete_settled_runs is
    'This routine deletes those of the given runs that are settled and not locked, and returns '
    'how many.';

comment on function begin_pruning is
    'This routine audits a pruning that is done in steps. prune_listed_runs follows, in as many '
    'transactions as it takes.';

comment on view lease is
    'This view has one row: when a lease taken now would end. A node that does not renew its '
    'lease in time is taken for dead.';

comment on function renew_leases is
    'This routine extends the lease of each unfinished run that this login''s node holds. It '
    'skips a run that is locked.';

comment on function finish_run is
    'This routine records how a run ended. It does nothing unless the run is still this node''s.';

comment on view living_schedulers is
    'This view lists the schedulers that were seen lately. Each calls join_schedulers every five '
    'seconds.';

comment on view own_schedulers is
    'This view shows the living schedulers to a user who has a Project, or to whoever may read '
    'metrics.';

comment on function count_runs is
    'This function counts the runs that succeeded and that failed in a span of time, in one of '
    'the acting user''s Projects.';

comment on view projects_with_extra is
    'This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for '
    'it.';

comment on view own_settings is 'This view shows current_settings for the acting user''s Projects.';

comment on view batches is
    'This view shows each allowed audit event that opened a batch, and whether the batch is '
    'sealed.';

comment on function begin_change_set is
    'This routine audits an operation and, if that is allowed, opens a change set. The target is '
    'the id of the one task or subscription, or says how several were chosen.';

comment on function finish_pull is
    'This routine ends a node''s attempt to pull. Whoever finds the node dead may end it too.';

comment on view open_pull is 'This view shows the pull of the open change set, if it has one.';

comment on function pull_changes_guard is
    'This guard checks that each change belongs to the open pull, and that a task is archived '
    'only if its script has gone.';

comment on function add_pulled_tasks is
    'This routine writes the tasks that a pull plans to add, with their triggers.';

comment on view last_task_numbers is
    'This view shows the number after which a Project''s next tasks are numbered. A row that was '
    'left in the panel keeps its id free for a later batch. The panel''s ids end at 2^53, as '
    'JavaScript''s integers do.';

comment on table task_revisions is
    'Each row is one state of a task, and never changes. Inserting one makes or moves the head in '
    'tasks.';

comment on function parse_task_spec is
    'This function splits a task''s spec JSON into the columns of execution_revisions.';

comment on function hold_custody is
    'This routine is called before a secret is written to a place. No move of the secrets can '
    'begin until this transaction ends.';

comment on function move_secrets is
    'This routine records a new place for the secrets. The caller copies each of living_secrets '
    'there, and then commits.';

comment on function begin_backup is
    'This routine asks the policy for store.backup, and audits the answer.';

comment on view readable_projects is
    'This view lists the Projects whose tasks the acting subject may read. The schema''s owner '
    'sees all, unless it acts for a token or as the gateway.';

comment on view scoped_subjects is
    'This view lists the apps and runs, which have scopes in one Project in place of a role.';

comment on function set_password is
    'This routine audits the setting of a user''s password and, if that is allowed, appends the '
    'new digest.';

comment on view live_sessions is 'This view lists the acting user''s own live sessions.';

comment on function put_app is
    'This routine carries out app.add, app.reset or app.remove. A null argument keeps its value, '
    'except for the secret.';

comment on view open_plan is
    'This view shows the plan that was just published and is not yet frozen, if there is one.';

comment on function begin_env_custody is
    'This routine audits the taking in of a panel''s Envs that need no plan, because none is '
    'active or there is no task.';

comment on function freeze_env_plan is
    'This routine ends the freezing of the open plan. The argument is the position of the Envs '
    'that the plan starts from.';

comment on function seal_env_step is
    'This routine seals the open step of a plan, with the counts of its receipts.';

comment on function begin_export is
    'This routine asks the policy for project.export, and audits the answer.';

comment on view held_tasks is
    'This view lists the adopted tasks whose panel had Envs that the Project does not have yet. '
    'They do not start.';

comment on function adopt_subscriptions is
    'This routine writes the first revision of each adopted subscription, in the open batch.';

comment on function environments_guard is
    'This guard checks that a version of the Envs comes next in order, is covered by an allowed '
    'event of its own and names a secret of its Project.';

comment on function destroyed_secrets_guard is
    'This guard lets a secret be destroyed once, under an allowed env.prune or env.expire event, '
    'and only if prunable_secrets lists it.';

comment on function put_secret is
    'This routine appends a revision of a hook, a channel or a source. A null reference removes '
    'it.';

comment on function destroy_secrets is
    'This routine destroys versions of the Envs, for env.prune and env.expire. It skips those '
    'that are no longer prunable.';

comment on view notification_facts is
    'This view shows each notification with the name and handle of its task.';

comment on view notifications_being_sent is
    'This view shows each claimed notification with all that its sender needs, including a '
    'reference to the channel''s secret.';

comment on function notifications_of_claim is
    'This function lists the notifications that one claim holds.';

comment on view notification_log is
    'This view shows what became of each notification. It never shows a message''s text.';

comment on view runnable_tasks is
    'This view lists the tasks that may run: those that are enabled, in an active Project, and '
    'not waiting for their Envs.';

comment on function admit_boot_runs is
    'This routine queues a run of each task that has an armed boot trigger and no live run.';

comment on view delayable_executions is
    'This view says which executions a random delay may apply to: those that begin with a script '
    'and have no word after it, such as `now`.';

comment on view random_delays is 'This view shows the random delay of each Project that has one.';

comment on function due_schedules is
    'This function lists the due schedules outside the given Projects, so that a locked '
    'Project''s backlog holds up no other.';

comment on function old_runs is
    'This function returns a page of old runs: of one Project, to prune, or with null of every '
    'Project, for a scheduler.';

comment on function runs_of_node is
    'This function lists the unfinished runs that this login''s node holds, with what it needs to '
    'start them.';

comment on view run_history is
    'This view shows the runs that the caller may read, with each one''s Project and task id.';

comment on view run_overview is
    'This view shows the runs of every Project, each with its task''s id, name and shortest '
    'handle.';

comment on view live_run_counts is
    'This view counts the queued and the running runs of each task that the caller may read.';

comment on view library_history is
    'This view shows every addition and removal of a library that the caller may read, with who '
    'made it and when.';

comment on view current_libraries is
    'This view shows the libraries that are on each Project''s list now.';

comment on function put_setting is
    'This routine sets a setting in the open change set, or unsets it with null. An unchanged '
    'value is not written.';

comment on view setting_history is
    'This view shows every revision of each setting that the caller may read, with who made it '
    'and when.';

comment on function batch_contents is
    'This function counts the task revisions of a batch, and the trigger revisions that pin them.';

comment on function seal_change_set is
    'This routine counts the open change set and seals it. It returns the seal.';

comment on function projects_to_pull is
    'This function lists the Projects whose subscriptions the caller may read. A node may read '
    'all.';

comment on view attempt_history is
    'This view shows the attempts to pull the subscriptions that the caller may read.';

comment on view script_history is
    'This view shows every script that pulls have found, for the subscriptions that the caller '
    'may read.';

comment on view pulled_file_history is
    'This view shows every path and digest that pulls have written, for the subscriptions that '
    'the caller may read.';

comment on view pull_history is
    'This view shows each pull, with who made it, when, and how many tasks it added, retired and '
    'restored.';

comment on view pull_change_history is
    'This view shows what each pull did to each task, for the subscriptions that the caller may '
    'read.';

comment on view subscription_history is
    'This view shows every revision of each subscription that the caller may read, with who made '
    'it and when.';

comment on view subscription_overview is
    'This view shows each current subscription with its last pull, its last attempt and any '
    'commit that waits for review.';

comment on view removed_subscriptions is
    'This view lists the subscriptions that have been removed, and whether each still has a '
    'secret.';

comment on view runs_whose_logs_stay is
    'This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task''s '
    'newest.';

comment on view next_subscription_ids is
    'This view gives each Project''s next subscription id. It is well past those of an adopted '
    'panel, which may go on adding its own until the cutover.';

comment on function put_task is
    'This routine adds or revises a task in the open change set. after_revision is the one that '
    'the caller read, or 0 for a new task. triggers_json lists [enabled, spec as text] for each '
    'trigger, in order.';

comment on view task_history is
    'This view shows every sealed revision of each task that the caller may read, with who made '
    'it and when.';

comment on view current_tasks is
    'This view shows the current revision of each task, with its number, its subscription and '
    'whether it is held or archived.';

comment on view task_board is
    'This view shows every task, with all that a list filters, sorts or shows. Each column is '
    'worked out only if it is used.';

comment on view trigger_history is
    'This view shows every sealed revision of each trigger that the caller may read.';

comment on view current_triggers is 'This view shows the current revision of each trigger.';

comment on view project_health is
    'This view has one row of figures for each Project, for monitoring.';

comment on view own_health is
    'This view shows project_health for the Projects whose metrics the acting subject may read.';

comment on function count_store_faults is
    'This function counts the rows of store_faults. It returns 0 to a subject that may read no '
    'metrics.';

comment on view projects_with_readable_logs is
    'This view lists the Projects in which the acting subject may read tasks or logs.';

comment on view scripts_to_remove is
    'This view lists the scripts whose tasks were retired since the files were last known to be '
    'in place.';

comment on view current_subscriptions is
    'This view shows the current revision of each subscription that is not removed, with its '
    'number of tasks.';

comment on view subscription_members is
    'This view lists the tasks of each subscription, and whether each is archived.';
