-- Looking after a store: its health, and on PostgreSQL copying a store in, moving the
-- secrets and mending sequences. What a monitor reads holds no command, task name or secret.

create table secret_custody (
    place       text,
    audit_key   bigint,
    key_digests bytea[] not null default '{}',
    constraint custody_is_a_vault_path check (
        place ~ '^vault:/(/[A-Za-z0-9_][A-Za-z0-9_.-]*){2,}$' and length(place) <= 240
    )
);
comment on table secret_custody is
    'This table has one row, which says where the secrets are kept. Whoever writes a secret takes '
    'a shared lock on it.';
comment on column secret_custody.place is
    'This is a path in Vault. It is null for a folder, which each machine may mount elsewhere.';
comment on column secret_custody.key_digests is
    'These are the digests of the proofs that present_keys has taken.';
alter table secret_custody replica identity full;  -- for logical replication, as it has no key

create function secret_custody_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan', 'setting.set')
            or revises in ('environment', 'hook', 'channel', 'source', 'retirement')
        )
    );
    -- Short of a move, only the first secret chooses.
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(old.place, 'a folder')))
    from current_authority where operation <> 'secret.move' and exists (table living_secrets);
    perform refuse('secrets_are_moved_by_their_owner')
    from current_authority as mover where operation = 'secret.move' and exists (
        select project_id from living_secrets
        except
        select project_id from current_bindings where subject_id = mover.subject_id and role = 'owner'
    );
    perform require_known_key() where exists (table living_secrets);
    return new;
end $$;
comment on function secret_custody_guard is
    'This guard lets the place of the secrets be chosen with the first secret. After that only an '
    'owner of every Project that has secrets may move them.';

create trigger guard before update of place, audit_key on secret_custody
for each row execute function secret_custody_guard();

create trigger kept before insert or delete or truncate on secret_custody
execute function refuse_change('custody_is_authorized');

-- Unlike SQLite's, it has no batch_not_sealed: here such a batch cannot commit.
create view project_problems with (security_barrier) as
select * from (
    select project_id, 'triggers_late', count(*), min(due_at_ms), null::text, null::text
    from schedules join tasks using (task_key)
    where due_at_ms < (table clock) - 10000 and armed
    group by project_id
    union all
    select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
    from runs join tasks using (task_key)
    where finished_at_ms is null and state = 'queued'
      and coalesce(delayed_until_ms, admitted_at_ms) < (table clock) - 30000
    group by project_id
    union all
    select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
    from runs join tasks using (task_key)
    where finished_at_ms is null and lease_until_ms < (table clock)
    group by project_id
    union all
    select project_id, 'task_hangs', count(*), min(started_at_ms), min(run_id)::text, min(sign)
    from hanging_runs join tasks using (task_key) group by project_id, task_key
    union all
    select project_id, 'tasks_held', count(*), null, null, null
    from held_tasks join tasks using (task_key) group by project_id
    union all
    select project_id, 'followed_task_archived', 1, null, (
        select handle collate "default" from task_handles where task_key = follower.task_key
    ), null
    from stranded_followers as follower
    union all
    select
        project_id, case state when 'outdated' then 'edits_outdated' else 'edits_replaced' end,
        count(*), min(changed_at_ms), null, null
    from living_script_edits where state in ('outdated', 'replaced') group by project_id, state
    union all
    select project_id, 'runs_missed', count(*), min(due_at_ms), null, null
    from overdue_tasks group by project_id
    union all
    select project_id, 'accounts_lost', count(*), min(occurred_at_ms), null, null
    from loss_overview where not is_over group by project_id
    union all
    select project_id, 'channel_failing', 1, tried_at_ms, name collate "default", error
    from channel_overview where error is not null
    union all
    select project_id, 'libraries_failing', 1, tried_at_ms, null, error
    from living_library_orders where error is not null
    union all
    select project_id, 'backup_failing', 1, tried_at_ms, null, error
    from backup_state, projects where error is not null
    union all
    select project_id, 'pull_failing', 1, finished_at_ms, subscription_id::text, error
    from subscription_heads join last_attempts using (project_id, subscription_id)
    where enabled and error is not null
) as found (project_id, problem, count, since_ms, subject, code)
where project_id = any (array(table readable_projects));
comment on view project_problems is
    'This view lists what keeps work from being done. It is empty when all is well.';

create function lagging_sequences(with_secrets boolean default true)
returns table (sequence_name text, needed bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan as $$
begin
    return query
    select name, used from (values
        ('audit_events_audit_key_seq', (select max(audit_key) from audit_events)),
        ('context_recipes_recipe_key_seq', (select nullif(max(recipe_key), 1) from context_recipes)),
        ('execution_revisions_execution_key_seq', (select max(execution_key) from execution_revisions)),
        ('task_revisions_task_key_seq', (select max(task_key) from task_revisions)),
        ('runs_run_id_seq', (select max(run_id) from runs)),
        ('notifications_notification_id_seq', (select max(notification_id) from notifications)),
        ('pull_attempts_attempt_id_seq', (select max(attempt_id) from pull_attempts)),
        ('secret_versions', case when with_secrets then (
            select max(version_of_secret_ref(secret_ref)) from (
                select secret_ref from living_secrets union all select secret_ref from destroyed_secrets
            ) as every_secret
        ) end)
    ) as found (name, used)
    where used > coalesce(pg_sequence_last_value(name::regclass), 0);
end $$;
comment on function lagging_sequences is
    'This function lists the sequences that would give a key which is in use. Checking the '
    'secrets'' sequence takes a scan, and each other a lookup.';

create view projects_needing_a_scheduler with (security_barrier) as
select project_id from readable_projects as project
where exists (select from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select from tasks join schedules using (task_key)
       where project_id = project.project_id and armed offset 0
   );
comment on view projects_needing_a_scheduler is
    'This view lists the Projects in which something is scheduled or queued.';

create view project_health as
select
    project_id, status,
    (
        select count(*) from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    live.queued_runs, live.running_runs, live.abandoned_runs, live.queue_age_ms,
    late.late_triggers, ended.runs_in_last_hour, ended.failures_in_last_hour,
    outbox.queued_notifications, outbox.outbox_age_ms, outbox.given_up_notifications,
    (select greatest(0, now_ms - made_at_ms) from backup_state where made_at_ms is not null) as backup_age_ms,
    (select count(error) from backup_state) as failing_backups,
    (
        select count(*) from hanging_runs join tasks using (task_key)
        where project_id = project.project_id
    ) as hanging_runs,
    (select count(*) from overdue_tasks where project_id = project.project_id) as missed_tasks,
    (
        select count(*) from account_losses where project_id = project.project_id and not is_over
    ) as lost_accounts
from projects as project, clock,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        greatest(
            0, now_ms - min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued')
        ) as queue_age_ms
    from runs join tasks using (task_key)
    where finished_at_ms is null and project_id = project.project_id
) as live,
lateral (
    select count(*) as late_triggers from schedules join tasks using (task_key)
    where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
) as late,
lateral (
    select
        count(*) filter (where started_at_ms is not null) as runs_in_last_hour,
        count(*) filter (where state in (table failed_states)) as failures_in_last_hour
    from runs join tasks using (task_key)
    where finished_at_ms > now_ms - 3600000 and project_id = project.project_id
) as ended,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_notifications,
        greatest(0, now_ms - min(queued_at_ms) filter (where state = 'queued')) as outbox_age_ms,
        count(*) filter (where state = 'given_up') as given_up_notifications
    from notifications where project_id = project.project_id
) as outbox;
comment on view project_health is
    'This view has one row of figures for each Project, for monitoring.';
comment on column project_health.queue_age_ms is
    'This is how long the oldest queued run has waited, after any random delay.';
comment on column project_health.late_triggers is
    'This counts the triggers that are over ten seconds overdue, and that no node has taken up.';
comment on column project_health.backup_age_ms is
    'This is the age of the store''s newest backup. It is null if the store has none.';
comment on column project_health.given_up_notifications is
    'This counts the notifications that were given up in the last 30 days.';

create view recent_failures as
select
    project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms,
    to_timestamp(finished_at_ms / 1000.0) as finished_at
from runs join task_numbers using (task_key)
where state in (table failed_states) and finished_at_ms > (table clock) - 86400000;
comment on view recent_failures is 'This view shows the failed runs of the last 24 hours.';

create view own_health with (security_barrier) as
select * from project_health
where project_id in (select project_id from allowed_operations('metrics.read'));
comment on view own_health is
    'This view shows project_health for the Projects whose metrics the acting subject may read.';

create function hold_custody(place text) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    perform refuse('custody_is_authorized') where not exists (select from current_authority);
    update secret_custody set place = $1, audit_key = (select audit_key from current_authority)
    where place is distinct from $1;
    perform from secret_custody for share;
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(place, 'a folder')))
    from secret_custody where place is distinct from $1;
    perform require_known_key();
end $$;
comment on function hold_custody is
    'This routine is called before a secret is written to a place. No move of the secrets can '
    'begin until this transaction ends.';

create function move_secrets(event_id uuid, place text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'secret.move', null, coalesce(place, 'a folder'));
    update secret_custody set place = $2, audit_key = authority.audit_key
    from current_authority as authority;
    select * from audit_events where event_id = $1;
$$;
comment on function move_secrets is
    'This routine records a new place for the secrets. The caller copies each of secrets_to_move '
    'there, and then commits.';

create view secrets_to_move with (security_barrier) as
select secret_ref from living_secrets
where exists (select from current_authority where operation = 'secret.move');
comment on view secrets_to_move is
    'This view lists the living secrets, but only to a transaction that was allowed to move them. '
    'A plan''s SecretRef is among them, which ql3_operator may not otherwise read.';

create view own_custody with (security_barrier) as
select place from secret_custody
-- The first test follows from the last, and spares an app that reads Envs the other two.
where exists (select from allowed_operations('env.list'))
   or exists (table own_projects) or exists (select from allowed_operations());
comment on view own_custody is
    'This view shows where the secrets are kept, to a node or a subject that may do anything.';

create function reseed_sequences() returns void
language sql set search_path = ql3, pg_temp as $$
    select setval(sequence_name::regclass, needed) from lagging_sequences();
$$;
comment on function reseed_sequences is
    'This routine moves each lagging sequence past the keys that are in use.';

create function refresh_statistics() returns void
-- A tenth of the usual sample: the plans turn on sizes and keys, and a command waits for this.
language plpgsql security definer set search_path = ql3, pg_temp
set default_statistics_target = 10 as $$
declare
    grown regclass;
begin
    for grown in
        select oid from pg_class
        where relnamespace = 'ql3'::regnamespace and relkind = 'r'
          and pg_relation_size(oid) / current_setting('block_size')::integer > 2 * relpages + 4
    loop
        execute format('analyze (skip_locked) %s', grown);
    end loop;
end $$;
comment on function refresh_statistics is
    'This routine analyzes the tables that have doubled since they were last analyzed. Autovacuum '
    'comes a minute too late.';

create function begin_copy() returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    lock table subjects, audit_events;
    perform refuse('copy_is_into_an_empty_store')
    where exists (table subjects) or exists (table audit_events);
    perform switch_guards('disable');
    delete from context_recipes;
end $$;
comment on function begin_copy is
    'This routine begins `db copy`. The guards would refuse past rows, so they are off until '
    'finish_copy. CHECKs and keys stay on.';

create function switch_guards(verb text) returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    guarded regclass;
begin
    for guarded in select oid from pg_class where relnamespace = 'ql3'::regnamespace and relkind = 'r'
    loop
        execute format('alter table %s %s trigger user', guarded, verb);
    end loop;
end $$;
comment on function switch_guards is
    'This routine disables or enables the triggers of every table, for begin_copy and '
    'finish_copy.';

create function finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text)
returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    found_fault record;
begin
    update clock_mark set latest_ms = $1;
    update secret_custody set place = $4;
    perform switch_guards('enable');
    -- Pruning may have left no row with the last id that was given.
    perform setval(pg_get_serial_sequence(key, case key
        when 'runs' then 'run_id' when 'notifications' then 'notification_id' else 'attempt_id'
    end), value::bigint)
    from jsonb_each_text(last_ids) where value::bigint > 0;
    perform reseed_sequences(), refresh_statistics();
    select * into found_fault from every_fault limit 1;
    perform refuse('copy_is_sound', to_json(found_fault)) where found;
    perform refuse('copy_is_sound', json_build_object('fault', reason, 'item', target))
    from unnest(renamings) as renaming,
        record_decision(gen_random_uuid(), 'store.copy', null, renaming)
    where outcome <> 'allowed';
end $$;
comment on function finish_copy is
    'This routine recomputes every digest and count, and audits which login each user has become.';
