-- Looking after a store: the console, monitoring, the care of a server, exports and backups.

set local search_path = ql3, pg_temp;

-- -------------------------------------------------------------------------------------------------
-- The console: its users' sessions, and the views that its pages read.
--
-- A session is a user's token. Whoever logs in shows the password to issue_token, and then calls
-- present_token and open_session, in the same transaction.

create view current_passwords as
select distinct on (subject_id) subject_id, stretching, second_factor
from password_revisions order by subject_id, revision desc;

create table used_codes (
    subject_id text   collate "C" not null,
    step       bigint not null,
    constraint code_is_used_once primary key (subject_id)
);
comment on table used_codes is 'The half-minute of each user''s last one-time code.';

create function used_codes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- One from a clock that was far ahead must not lock the user out.
    perform refuse('code_is_used_once') from clock
    where old.subject_id <> new.subject_id or old.step between new.step and now_ms / 30000 + 1;
    return new;
end $$;

create trigger guard before update on used_codes
for each row execute function used_codes_guard();
create trigger kept before delete or truncate on used_codes
execute function refuse_change('code_is_used_once');

create table sessions (
    token_digest bytea not null,
    address      text  not null,
    browser      text  not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_is_a_users foreign key (token_digest) references tokens on delete cascade,
    constraint session_texts_are_short
        check (octet_length(address) <= 64 and octet_length(browser) <= 200)
);
comment on table sessions is 'Where a user''s token went, so that the user can tell them apart.';

create function sessions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('session_is_a_users')
    where not exists (
        select from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
    return new;
end $$;

create trigger guard before insert on sessions
for each row execute function sessions_guard();
create trigger never_changed before update on sessions
execute function refuse_change('session_is_opened_once');

create function revocations_end_sessions() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from tokens where subject_id = new.subject_id;
    return null;
end $$;

create trigger end_sessions after insert on role_bindings
for each row when (new.state = 'revoked') execute function revocations_end_sessions();

create function password_stretching(login text) returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select stretching from current_passwords where subject_id = login;
$$;
comment on function password_stretching is 'What it takes to turn a password into the secret.';

create function has_passwords() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select exists (select from password_revisions);
$$;

create view own_password with (security_barrier) as
select * from current_passwords where subject_id = (select acting_subject());

create function open_session(address text, browser text, code_step bigint default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into sessions values (presented_digest(), address, browser);
    select refuse('second_factor_is_shown') from own_password, clock
    where second_factor is not null and abs(code_step - now_ms / 30000) <= 1 is not true;
    insert into used_codes select acting_subject(), code_step where code_step is not null
    on conflict (subject_id) do update set step = excluded.step;
$$;
comment on function open_session is
    'The caller has checked the one-time code, and names the half-minute that it was for.';

create view live_sessions with (security_barrier) as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id)
where subject_id = (select acting_subject());
comment on view live_sessions is 'The acting user''s own.';

create function end_session(token_digest bytea) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from tokens where token_digest = $1 and subject_id = acting_subject();
$$;

-- Pages. The views of other roles show every Project; these show those of the acting user.

create view own_projects as
select project_id from allowed_operations('role.read');
comment on view own_projects is 'No app or run has any.';

create view own_settings with (security_barrier) as
select * from current_settings where project_id = any (array(table own_projects));

create view own_secrets with (security_barrier) as
select * from secret_history where project_id = any (array(table own_projects));

create view own_environments with (security_barrier) as
select
    entry.*, exists (select from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned
from environment_history as entry where project_id = any (array(table own_projects));

create view own_batches with (security_barrier) as
select * from adoption_ledger where project_id = any (array(table own_projects));

create view own_schedulers with (security_barrier) as
select * from living_schedulers
where exists (table own_projects) or exists (select from allowed_operations('metrics.read'));

create view own_clock_fault with (security_barrier) as
select * from clock_fault where exists (table own_projects);

create function audit_page(project_id text, before_audit_key bigint, most integer)
returns setof audit_events
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from audit_events
    where $1 = any (array(table own_projects)) and audit_key < $2
      and (project_id = $1 or project_id is null and subject_id = (select acting_subject()))
    order by audit_key desc limit most;
$$;

create index unsuccessful_runs on runs (run_id)
where state not in ('queued', 'running', 'succeeded');

create function count_runs(project_id text, from_ms bigint, until_ms bigint)
returns table (succeeded bigint, failed bigint)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    select
        count(*) filter (where state = 'succeeded'),
        count(*) filter (where state in ('failed', 'timed_out', 'lost'))
    from runs
    where finished_at_ms >= from_ms and finished_at_ms < until_ms and task_key in (
        select task_key from tasks where project_id = $1 and $1 = any (array(table own_projects))
    );
$$;

create view task_board with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, number, name, enabled, archived, labels_json,
    spec_json,
    labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    searched_words(execution) as words,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select from runnable_tasks where task_key = head.task_key offset 0) as runnable,
    (select subscription_id from task_subscriptions where task_key = head.task_key),
    (
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = head.task_key and enabled
    ) as schedules_json,
    (
        -- With the offset, or min() would walk every task's triggers in the order of their times.
        select min(due_at_ms)
        from (select due_at_ms from triggers where task_key = head.task_key and enabled offset 0) own
    ) as due_at_ms,
    (
        select max(state) from runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ) as activity,
    (
        select state from runs
        where task_key = head.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ) as started_at_ms,
    (
        select coalesce(json_agg(json_build_array(run_id, state))::text, '[]') from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by task_key desc, run_id desc limit 10
        ) as recent
    ) as recent_runs_json
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision)
join execution_revisions as execution using (execution_key)
where head.project_id = any (array(table own_projects));
comment on view task_board is
    'Every task, with all that a list filters, sorts or shows. Each column is worked out only if used.';

-- -------------------------------------------------------------------------------------------------
-- What a monitor reads. None of it holds a command, a task's name or a secret.

-- The plans that came with a SQLite store, under `db copy`. Their digests cover their schema's name.
create table local_legacy_env_migration_plans (
    like cluster_legacy_env_migration_plans,
    constraint local_plans_are_only_copied primary key (plan_id)
);
create trigger closed before insert or update or delete or truncate
on local_legacy_env_migration_plans execute function refuse_change('local_plans_are_only_copied');

alter table env_plan_freezes drop constraint freeze_is_of_new_plan;  -- its guard holds the rule

create or replace view env_plans as
select
    plan.*, frozen.plan_key, frozen.base_position,
    coalesce((
        select case operation
            when 'env.apply' then 'applied'
            when 'env.rollback' then 'rolled_back'
            else 'completed'
        end
        from env_steps where plan_key = frozen.plan_key order by audit_key desc limit 1
    ), 'planned') as state
from (
    table cluster_legacy_env_migration_plans union all table local_legacy_env_migration_plans
) as plan
join env_plan_freezes as frozen using (plan_id);

create view living_secrets as
select project_id, secret_ref from environments where secret_ref is not null
union select project_id, secret_ref from secret_revisions where secret_ref is not null
union select project_id, secret_ref from env_plans
except select project_id, secret_ref from destroyed_secrets;

-- Logical replication does not bring the sequences.

create function version_of_secret_ref(secret_ref text) returns bigint
stable parallel safe
return (convert_from(decode(
    rpad(translate(substr(secret_ref, 13), '-_', '+/'), (length(secret_ref) - 9) / 4 * 4, '='), 'base64'
), 'UTF8')::jsonb ->> 'version')::bigint;

create function lagging_sequences(with_secrets boolean default true)
returns table (sequence_name text, needed bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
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
    'Those that would give a key which is in use. The secrets'' takes a scan, and the rest a lookup.';

create or replace view store_faults (fault, item) as
select 'batch_not_sealed', mutation_id::text from batches where not sealed
union all
select 'sequence_is_behind', sequence_name from lagging_sequences()
union all
select found.fault, ledger.mutation_id::text
from legacy_adoptions as ledger,
adoption_contents(ledger.audit_key, ledger.mutation_id::text) as held,
lateral (values
    (
        'ledger_counts_differ',
        (held.task_count, held.provenance_count, held.trigger_count)
            <> (ledger.task_count, ledger.task_count, ledger.trigger_count)
        or ledger.subscription_count
            <> (select count(*) from subscription_revisions where audit_key = ledger.audit_key)
    ),
    ('mutation_id_differs', not (held.task_ids_are_derived and held.trigger_ids_are_derived)),
    (
        'publication_digest_differs',
        ledger.publication_digest <> publication_digest(ledger, held.task_set, held.trigger_set)
    )
) as found (fault, applies)
where found.applies
union all
select 'content_digest_differs', task.task_id
from task_revisions as task
left join execution_revisions as execution using (execution_key)
left join context_recipes as recipe using (recipe_key)
where task.content_digest <> task_digest(
    task.project_id, task.task_id, task.name, task.enabled, task.labels_json,
    execution.spec_json, recipe.recipe_json
)
union all
select 'content_digest_differs', concat(task.task_id, ':cron:', pinning.trigger_no)
from trigger_revisions as pinning
left join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where pinning.content_digest <> trigger_digest(
    task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision,
    pinning.enabled, pinning.spec_json
)
union all
select 'plan_digest_differs', plan_id
from cluster_legacy_env_migration_plans where plan_digest <> env_plan_digest(plan_json)
union all
select 'plan_digest_differs', plan_id
from local_legacy_env_migration_plans
where plan_digest <> encode(digest('local-env-plan', format(
    '{"mutationId":%s,"planId":%s,"projectId":%s,'
    '"schema":"cronledger/local-legacy-env-migration-plan@v1",'
    '"source":{"activeRowCount":%s,"candidateSetDigest":"%s","decisionDigest":"%s",'
    '"disabledRowCount":%s,"effectiveBindingCount":%s,"reconciliationBundleDigest":"%s",'
    '"sourceRowCount":%s},"target":{"secretRef":%s,"taskCount":%s,"taskRevisionSetDigest":"%s",'
    '"totalEffectiveBytes":%s,"triggerCount":%s,"triggerRevisionSetDigest":"%s"}}',
    json_text(mutation_id), json_text(plan_id), json_text(project_id),
    active_row_count, candidate_set_digest, decision_digest,
    disabled_row_count, effective_binding_count, reconciliation_bundle_digest,
    source_row_count, json_text(secret_ref), task_count, task_revision_set_digest,
    total_effective_bytes, trigger_count, trigger_revision_set_digest
)), 'hex')
union all
select 'receipts_differ', event.event_id::text
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task.task_id
from task_revisions as task
where not exists (
    select from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', execution.execution_key::text
from execution_revisions as execution
where not exists (select from task_revisions where execution_key = execution.execution_key)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key, project_id, task_id
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', concat(task.task_id, ':cron:', line.trigger_no)
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'change_set_counts_differ', event.event_id::text
from change_sets as seal
join audit_events as event using (audit_key)
join change_set_contents as held using (audit_key)
where (seal.task_count, seal.trigger_count, seal.subscription_count, seal.setting_count)
    <> (held.task_count, held.trigger_count, held.subscription_count, held.setting_count)
union all
select 'task_has_no_number', task.task_id
from task_revisions as task
where revision = 1 and audit_key not in (select audit_key from open_batch)
  and not exists (select from task_numbers where task_key = task.task_key);

create view project_health as
select
    project_id, status,
    (
        select count(*) from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    live.queued_runs, live.running_runs, live.abandoned_runs, live.queue_age_ms,
    late.late_triggers, ended.runs_in_last_hour, ended.failures_in_last_hour,
    outbox.queued_notifications, outbox.outbox_age_ms, outbox.given_up_notifications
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
        count(*) filter (where state in ('failed', 'timed_out', 'lost')) as failures_in_last_hour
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
comment on view project_health is 'One row for each Project.';
comment on column project_health.queue_age_ms is 'Of the oldest run that waits, after any random delay.';
comment on column project_health.late_triggers is 'Over ten seconds overdue, and not taken up.';
comment on column project_health.given_up_notifications is 'Of the last 30 days.';

create view recent_failures as
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs join task_numbers using (task_key)
where state in ('failed', 'timed_out', 'lost') and finished_at_ms > (table clock) - 86400000;
comment on view recent_failures is 'Of the last 24 hours.';

create view own_health with (security_barrier) as
select * from project_health
where project_id in (select project_id from allowed_operations('metrics.read'));

create function count_store_faults() returns bigint
language sql stable security definer set search_path = ql3, pg_temp as $$
    select count(*) from store_faults where exists (select from allowed_operations('metrics.read'));
$$;

create view ownerless_projects as
select project_id from projects
where project_id not in (
    select project_id
    from current_bindings join subjects using (subject_id) join pg_roles on rolname = subject_id
    where role = 'owner' and kind = 'user' and rolcanlogin
);
comment on view ownerless_projects is 'No owner is a login of this cluster, as after a restore.';

-- -------------------------------------------------------------------------------------------------
-- Looking after a server: where its secrets are, a way back in, and taking in a SQLite store.

-- Where the secrets are kept.

create table secret_custody (
    place     text,
    audit_key bigint,
    constraint custody_is_a_vault_path check (
        place ~ '^vault:/(/[A-Za-z0-9_][A-Za-z0-9_.-]*){2,}$' and length(place) <= 240
    )
);
comment on table secret_custody is 'One row. Whoever writes a secret shares its lock.';
comment on column secret_custody.place is 'Null for a folder, which each machine may mount elsewhere.';

insert into secret_custody values (null, null);
alter table secret_custody replica identity full;  -- for logical replication, as it has no key

create function secret_custody_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan')
            or revises in ('environment', 'hook', 'channel', 'source')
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
    return new;
end $$;

create trigger guard before update on secret_custody
for each row execute function secret_custody_guard();
create trigger kept before insert or delete or truncate on secret_custody
execute function refuse_change('custody_is_authorized');

create function hold_custody(place text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('custody_is_authorized') where not exists (select from current_authority);
    update secret_custody set place = $1, audit_key = (select audit_key from current_authority)
    where place is distinct from $1;
    select from secret_custody for share;
    select refuse('secrets_are_elsewhere', json_build_object('place', coalesce(place, 'a folder')))
    from secret_custody where place is distinct from $1;
$$;
comment on function hold_custody is
    'Before a secret is written to that place. No move can begin until this transaction ends.';

create function move_secrets(event_id uuid, place text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'secret.move', null, coalesce(place, 'a folder'));
    update secret_custody set place = $2, audit_key = authority.audit_key
    from current_authority as authority;
    select * from audit_events where event_id = $1;
$$;
comment on function move_secrets is 'The caller copies every one of living_secrets, and then commits.';

create view own_custody with (security_barrier) as
select place from secret_custody where exists (select from allowed_operations());

-- A way back in, for the schema's owner.

create or replace function subjects_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('subject_is_authorized')
    where (new.audit_key is not null or exists (select from subjects))
      and not exists (
          select from current_authority
          where audit_key = new.audit_key and target = new.subject_id
            and operation in ('user.add', 'role.recover')
      );
    return new;
end $$;

create or replace function role_bindings_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before role_bindings;
begin
    select * into before from role_bindings
    where project_id = new.project_id and subject_id = new.subject_id and version = new.version - 1;
    perform refuse('binding_versions_are_consecutive') where new.version <> 1 and before is null;
    perform refuse('binding_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and case operation
            when 'project.create' then (subject_id, target) = (new.subject_id, new.project_id)
                and target = (select project_id from projects where audit_key = new.audit_key)
            else (project_id, target) = (new.project_id, new.subject_id) and case operation
                when 'role.grant' then new.role is not null
                when 'role.revoke' then new.role is null
                when 'role.recover' then new.role = 'owner'
            end
        end
    );
    perform refuse('revocation_ends_a_role') where new.role is null and before.role is null;
    perform refuse('project_keeps_an_owner')
    where not exists (
        select from current_bindings join subjects using (subject_id)
        where project_id = new.project_id and role = 'owner' and kind = 'user'
    );
    return null;
end $$;

create function recover_ownership(event_id uuid, project_id text, login text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'role.recover', project_id, login);
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = login and rolcanlogin)
       or login in (select subject_id from subjects where kind = 'agent');
    insert into subjects (subject_id, kind, audit_key)
    select login, 'user', audit_key from current_authority
    where login not in (select subject_id from subjects);
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        $2, login, (select count(*) + 1 from role_bindings where project_id = $2 and subject_id = login),
        'active', 'owner', audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$$;
comment on function recover_ownership is 'Makes a login an owner. Only ql3_owner may call it.';

-- Sequences and statistics.

create function reseed_sequences() returns void
language sql set search_path = ql3, pg_temp as $$
    select setval(sequence_name::regclass, needed) from lagging_sequences();
$$;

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
    'Of the tables that have doubled since they were analyzed. Autovacuum comes a minute too late.';

-- The plan ledger's waits, for any caller.

create function limit_plan_waits() returns void
language sql as $$
    set local statement_timeout = '30s';  -- from the next statement on
    set local lock_timeout = '2s';
    set local idle_in_transaction_session_timeout = '30s';
$$;

alter function publish_env_plan rename to append_env_plan;

create function publish_env_plan(intent jsonb, out status text, out plan_json jsonb)
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    select * into status, plan_json from append_env_plan(intent);
end $$;
comment on function publish_env_plan is
    'The intent is a plan without plannedAtMs and planDigest. The status is created, existing, or '
    'the reason of a refusal by the policy, which is audited.';
comment on function append_env_plan is 'The body of publish_env_plan.';

create function new_plans_guard() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    perform refuse('plan_id_is_unique') from local_legacy_env_migration_plans
    where plan_id = new.plan_id;
    return new;
end $$;

create trigger new_guard before insert on cluster_legacy_env_migration_plans
for each row execute function new_plans_guard();

-- Taking in a SQLite store. Its ledgers keep their profile and their schema, which digests cover.

alter table legacy_adoptions drop constraint profile_fits_engine;
create trigger fits_engine before insert on legacy_adoptions
for each row when (new.profile <> 'cluster') execute function refuse_change('profile_fits_engine');

create index copy_events on audit_events (audit_key)
where operation = 'store.copy' and outcome = 'allowed';

-- Each copy is a store of its own, so that a rehearsal shares no secret with the real one.
create or replace view store_identity as
select coalesce((
    select event_id from audit_events where operation = 'store.copy' and outcome = 'allowed'
    order by audit_key limit 1
), event_id) as store_id
from audit_events order by audit_key limit 1;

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
    'No guard lets a past be written, so they are off until finish_copy. CHECKs and keys stay on.';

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
    select * into found_fault from store_faults limit 1;
    perform refuse('copy_is_sound', to_json(found_fault)) where found;
    perform refuse('copy_is_sound', json_build_object('fault', reason, 'item', target))
    from unnest(renamings) as renaming,
        record_decision(gen_random_uuid(), 'store.copy', null, renaming)
    where outcome <> 'allowed';
end $$;
comment on function finish_copy is
    'Recomputes every digest and count, and audits which login each user has become.';

-- -------------------------------------------------------------------------------------------------
-- Leaving: a Project's export for the panel, and a backup of the whole store. Both carry secrets
-- out, so each is audited before anything is read.

create function begin_export(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'project.export', project_id, null);
$$;

create function begin_backup(event_id uuid) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'store.backup', null, null);
$$;

create view tasks_to_export with (security_barrier) as
select
    task.project_id, task.number, task.name, task.enabled, task.archived, task.labels_json,
    task.spec_json, task.subscription_id,
    (
        select coalesce(json_agg(spec_json order by trigger_no), '[]')
        from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    )::text as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    task.created_at_ms as revised_at_ms
from task_overview as task
left join legacy_adoption_tasks as origin using (task_key);
comment on view tasks_to_export is
    'Every task, archived or not, with its triggers'' specs and the panel''s row that it came from.';
