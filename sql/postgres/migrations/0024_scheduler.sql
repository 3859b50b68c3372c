-- The scheduler's own work: the random delay, a wrong clock, retention and notifications.

set local search_path = ql3, pg_temp;

-- -------------------------------------------------------------------------------------------------
-- The random delay. A run waits it out in the queue, where it holds no process and no slot.

create view delayable_executions as
select execution_key, case kind
    when 'direct' then command
    else substring(command from '^task +([^ ]+) *(?:$|[|&;<>#]|[0-9]>|-- )')
end as script
from execution_revisions where mode = 'plain' and args_json = '[]';
comment on view delayable_executions is
    'Those that begin with a script and no word after it, such as `now`. For others it is null.';

create view random_delays as
select
    project_id, (max(value) filter (where name = 'random-delay'))::bigint as longest_ms,
    string_to_array(max(value) filter (where name = 'random-delay-extensions'), ',') as extensions,
    string_to_array(max(value) filter (where name = 'random-delay-ignored-minutes'), ',')
        as ignored_minutes
from current_settings
group by project_id having count(value) filter (where name = 'random-delay') > 0;
comment on view random_delays is 'One row for each Project that has one.';

create function delay_runs(claims_json jsonb) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from random_delays) then
        return;
    end if;
    update runs
    set delayed_until_ms = least(
        admitted_at_ms + 1 + floor(random() * drawn.longest_ms), drawn.next_ms - 1000
    )
    from (
        select run_id, longest_ms, (claim ->> 3)::bigint as next_ms
        from jsonb_array_elements(claims_json) as claim, lateral (
            select run_id, project_id, substring(script from '\.(m?js|pyc?|ts|sh)$') as extension
            from runs as run
            join task_revisions as task
                on task.task_key = run.task_key and task.revision = run.task_revision
            join delayable_executions using (execution_key)
            where cause = 'schedule' and run.task_key = (claim ->> 0)::bigint
              and trigger_no = (claim ->> 1)::integer and scheduled_at_ms = (claim ->> 4)::bigint
              and admitted_at_ms = (table clock)
            offset 0
        ) as admitted
        join random_delays using (project_id)
        where coalesce(extension = any (extensions), extension is not null)
          and (claim ->> 5 = any (ignored_minutes)) is not true
    ) as drawn
    where runs.run_id = drawn.run_id and state = 'queued' and delayed_until_ms is null;
end $$;
comment on function delay_runs is
    'Follows admit_runs in its transaction. Each claim goes on with the occurrence, and its minute '
    'of the hour. A delay ends before the trigger''s next occurrence.';

create or replace view run_queue as
select
    run.run_id, run.task_key, run.node, run.node_login, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when run.task_key not in (select task_key from runs_alive) then 'start'
        else (
            select case
                when overlap = 'allow' then 'start'
                when run.task_key in (select task_key from runs_alive where is_in_doubt) then 'wait'
                else overlap
            end
            from execution_revisions where execution_key = task.execution_key
        )
    end as verdict
from runs as run
left join lateral (
    select * from startable_runs where run_id = run.run_id offset 0
) as task on true
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (table clock) and (
    run.run_id in (
        select run_id from runs where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
        order by run_id + 0 limit 256  -- not by the primary key, past every finished run
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);

-- With the task's number, which a script finds in $ID.
drop function runs_of_node;
create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text, number bigint
)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key)
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
$$;

-- -------------------------------------------------------------------------------------------------
-- A scheduler that outlasts a wrong clock and a silent node, and counts what it passes over.

create view clock_fault as
select latest_ms, latest_ms - now_ms as behind_ms from clock_mark, clock
where latest_ms > now_ms + 5000;
comment on view clock_fault is 'A row while the clock is behind a time that it has already shown.';

create view clock_correction as
select audit_key from current_authority, clock_fault where operation = 'clock.correct';
comment on view clock_correction is 'A row while one is being made.';

create function clock_mark_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock where new.latest_ms <> now_ms;
    perform refuse('clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (table clock_correction);
    return new;
end $$;

create trigger guard before update on clock_mark
for each row execute function clock_mark_guard();
create trigger kept before insert or delete or truncate on clock_mark
execute function refuse_change('clock_mark_is_kept');

create or replace function triggers_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse(broken)
    from (values (case
        when (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no)
            then 'trigger_identity_is_fixed'
        when new.revision <> old.revision then 'trigger_head_is_newest_revision'
        when new.fence <> old.fence + 1 then 'schedule_fence_advances'
        when new.cursor_ms is distinct from (table clock) or not exists (table clock_correction)
            then 'schedule_cursor_never_goes_back'
    end)) as judged (broken)
    where broken is not null;
    return null;
end $$;

create function correct_clock(event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    now_ms bigint := (table clock);
begin
    -- A transaction that began long ago has an old clock, though the server's is right.
    perform from clock_mark
    where latest_ms > extract(epoch from clock_timestamp()) * 1000 + 5000 for update;
    if not found then
        return;
    end if;
    perform record_decision(event_id, 'clock.correct', null, 'back by ' || behind_ms / 1000 || ' s')
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from runs
    where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms;
    update runs set lease_until_ms = (table lease) where lease_until_ms > (table lease);
    update runs set delayed_until_ms = null
    where finished_at_ms is null and delayed_until_ms is not null;
    update triggers set fence = fence + 1, cursor_ms = least(cursor_ms, now_ms), due_at_ms = null
    where due_at_ms > now_ms or cursor_ms > now_ms;
    update schedulers set seen_at_ms = now_ms, serving_since_ms = least(serving_since_ms, now_ms)
    where seen_at_ms > now_ms;
    update notifications set due_at_ms = now_ms + case when claim is null then 0 else lease_ms end
    from outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms, corrections = corrections + 1;
end $$;
comment on function correct_clock is
    'Brings the schedules back to the present, if the clock has gone back. An occurrence that ran '
    'ahead of its time keeps its row, which is what keeps it from being admitted again.';

create function note_clock_step() returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
$$;

-- SQLite has one writer at a time, so there no single Project can be locked.

create function locked_projects() returns setof text
language sql security definer set search_path = ql3, pg_temp as $$
    select project_id from projects
    where project_id <> all (array(select project_id from projects for share skip locked));
$$;

create function due_schedules(outside_projects text[], most integer) returns setof schedules
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from schedules
    where due_at_ms <= (table clock)
      and (select project_id from tasks where task_key = schedules.task_key) <> all ($1)
    order by due_at_ms limit most;
$$;
comment on function due_schedules is 'So that a locked Project''s backlog holds up no other.';

create or replace view scheduler_pulse as
select
    now_ms,
    (select sum(newest_audit_key) from projects) + corrections as edits,
    -- No counter shows a change to the schema, so readiness is also checked every five minutes.
    (select max(position) from schema_migrations) + now_ms / 300000 as schema_changes,
    -- By the statistics of a fresh adoption the index is empty, so min() would read all of it.
    (
        select due_at_ms from triggers where due_at_ms is not null order by due_at_ms limit 1
    ) as due_at_ms,
    exists (
        select from runs
        where finished_at_ms is null and (
            state = 'queued' and coalesce(delayed_until_ms, 0) <= now_ms or lease_until_ms < now_ms
        )
    ) as has_queue,
    (
        select min(coalesce(delayed_until_ms, admitted_at_ms)) from runs
        where finished_at_ms is null and state = 'queued'
    ) as waiting_since_ms,
    exists (table clock_fault) as clock_went_back,
    exists (
        select from runs where finished_at_ms is null and lease_until_ms < now_ms + 5000
    ) as has_ending_lease
from clock, clock_mark;

alter type settled_claim add attribute passed_over integer;

create or replace function admit_runs(claims_json jsonb, serving_since_ms bigint) returns bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
declare
    now_ms  bigint := (table clock);
    locked  bigint[] := lock_tasks(array(
        select (claim -> 0)::bigint from jsonb_array_elements(claims_json) as claim
    ));
    claims  settled_claim[];
    settled bigint;
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            due_at_ms < serving_since_ms and misfire_policy = 'skip', (claim ->> 3)::bigint,
            nullif((claim ->> 6)::integer, 0)
        )::settled_claim
        from jsonb_array_elements(claims_json) as claim, lateral (
            select * from schedules
            where task_key = (claim -> 0)::bigint and trigger_no = (claim -> 1)::integer offset 0
        ) as schedule
        where task_key = any (locked) and fence = (claim -> 2)::bigint
          and coalesce(due_at_ms, 0) <= now_ms
    );

    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end, passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select from runs
                where task_key = due.task_key and state = 'queued' and node is null offset 0
            ) as merged
        from unnest(claims) as due where armed and due_at_ms is not null
    ) as due
    on conflict (task_key, trigger_no, scheduled_at_ms) where cause = 'schedule' do nothing;

    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers as head
    set fence = fence + 1, due_at_ms = case when claim.armed then claim.next_ms end,
        cursor_ms = coalesce(head.due_at_ms, greatest(cursor_ms, least(now_ms, claim.next_ms - 1)))
    from unnest(claims) as claim
    where head.task_key = claim.task_key and head.trigger_no = claim.trigger_no;
    get diagnostics settled = row_count;
    update clock_mark set latest_ms = now_ms
    where exists (select from clock_mark where latest_ms < now_ms - 1000 for update skip locked);
    return settled;
end $$;

create or replace function admit_boot_runs() returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select from tasks where task_key in (select task_key from schedules where kind = 'boot')
    order by task_key for no key update;
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select distinct on (task_key)
        task_key, task_revision, 'boot', trigger_no, revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      );
$$;

create or replace function start_runs(node text, most integer, shared boolean) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    barred bigint[];  -- the tasks that have a run which cannot simply start
    ready  bigint[];
    locked bigint[];
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms and node <> $1 and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    select
        array_agg(task_key) filter (where verdict <> 'start'),
        array_agg(task_key order by run_id)
            filter (where verdict = 'start' and coalesce(node = $1, shared))
    into barred, ready from run_queue;
    -- More than are wanted, since some will be locked by other nodes.
    locked := lock_tasks(array(select distinct unnest(barred || ready[:greatest(most, 0) * 4])));

    -- Each look at the queue judges all of it again, and these two are seldom needed.
    if barred is not null then
        update runs
        set state = case verdict when 'cancel' then 'cancelled' else 'skipped' end,
            reason = case verdict when 'cancel' then 'task_not_runnable' else 'task_still_running' end,
            finished_at_ms = now_ms, lease_until_ms = null
        from run_queue as queued
        where runs.run_id = queued.run_id and runs.state = 'queued'
          and queued.task_key = any (locked) and verdict in ('cancel', 'skip');
        update runs set stop_requested = true
        where state = 'running' and finished_at_ms is null and not stop_requested and task_key in (
            select task_key from run_queue where task_key = any (locked) and verdict = 'replace'
        );
    end if;

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from (
        select min(run_id) as run_id, project_id, revision from run_queue
        where task_key = any (locked) and verdict = 'start'
          and coalesce(node = $1 and node_login = session_user, shared)
        group by task_key, project_id, revision order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;

create or replace function runs_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    starts boolean := old.state = 'queued' and new.state = 'running';
begin
    perform refuse('finished_run_is_final') where old.finished_at_ms is not null;
    perform refuse('run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms, new.node, new.node_login
    ) is distinct from (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms,
        coalesce(old.node, new.node), coalesce(old.node_login, new.node_login)
    ) or new.stop_requested < old.stop_requested
      or not starts and (new.task_revision, new.secret_ref, new.started_at_ms)
          is distinct from (old.task_revision, old.secret_ref, old.started_at_ms);
    perform refuse('run_follows_its_states')
    where new.state <> old.state and case old.state
        when 'queued' then new.state not in ('running', 'cancelled', 'skipped', 'lost')
        else new.state in ('queued', 'missed', 'skipped')
    end;
    perform refuse('time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (starts and new.started_at_ms <> now_ms);
    if starts then
        perform from tasks where task_key = new.task_key for no key update;
        perform refuse('run_may_start')
        where not exists (
            select
            from startable_runs as task
            join execution_revisions as execution using (execution_key)
            join current_environments as newest using (project_id)
            where run_id = new.run_id and revision = new.task_revision
              and newest.secret_ref is not distinct from new.secret_ref
              and (overlap = 'allow' or not exists (
                  select from runs_alive where task_key = new.task_key
              ))
        );
    end if;
    return new;
end $$;

-- -------------------------------------------------------------------------------------------------
-- Retention: old versions of the Envs are destroyed, and old runs go a few at a time.

create table destroyed_secrets (
    secret_ref text   not null,
    project_id text   collate "C" not null,
    audit_key  bigint not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
);
comment on table destroyed_secrets is
    'Each one''s file is removed after the commit. The version keeps its place in environments.';

create index environments_by_secret on environments (secret_ref);

create view prunable_secrets as
select
    entry.project_id, entry.position, entry.secret_ref, successor.replaced_at_ms,
    entry.position + 20 > (
        select max(position) from environments where project_id = entry.project_id
    ) as is_among_newest
from environments as entry, lateral (
    -- Each offset keeps the planner to lookups, also while a young table has no statistics.
    select (
        select occurred_at_ms from audit_events where audit_key = later.audit_key
    ) as replaced_at_ms
    from environments as later
    where project_id = entry.project_id and position = entry.position + 1 offset 0
) as successor
where not exists (select from destroyed_secrets where secret_ref = entry.secret_ref offset 0)
  and entry.position = (
      select max(position + 0) from environments where secret_ref = entry.secret_ref
  )
  -- What a rollback would go back to.
  and entry.secret_ref <> all (array(
      select base.secret_ref
      from env_plans as plan join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  ))
  and entry.secret_ref <> all (array(
      select secret_ref from runs where finished_at_ms is null and secret_ref is not null
  ));
comment on view prunable_secrets is
    'The versions that may go, each at its last place in the line. One that nothing follows is the '
    'newest. Hooks, and the secret of a plan that was never applied, are in no line, and so stay.';

create function destroyed_secrets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
declare
    allowed   text := (
        select operation from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    candidate prunable_secrets;
begin
    perform refuse('secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    perform refuse('destruction_is_authorized') where allowed is null;
    select * into candidate from prunable_secrets where secret_ref = new.secret_ref;
    perform refuse('needed_secret_is_kept')
    where candidate.project_id is distinct from new.project_id;
    -- Whatever the clock says.
    perform refuse('expiry_keeps_the_newest_versions')
    where allowed = 'env.expire' and candidate.is_among_newest;
    return new;
end $$;

create trigger guard before insert on destroyed_secrets
for each row execute function destroyed_secrets_guard();
create trigger append_only before update or delete or truncate on destroyed_secrets
execute function refuse_change();

create function destroy_secrets(
    event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb
) returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select refuse('destruction_is_authorized') where operation not in ('env.prune', 'env.expire');
    select record_decision(event_id, operation, project_id, target);
    insert into destroyed_secrets
    select secret_ref, project_id, audit_key
    from current_authority join prunable_secrets using (project_id)
    where secret_ref = any (array(select jsonb_array_elements_text(secret_refs_json)));
    select * from audit_events where event_id = destroy_secrets.event_id;
$$;
comment on function destroy_secrets is
    'For env.prune and env.expire. It passes over those that may no longer go.';

-- Runs.

create view ended_runs as
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    cause <> 'schedule' or coalesce(scheduled_at_ms <= (
        select cursor_ms from triggers where task_key = run.task_key and trigger_no = run.trigger_no
    ), true) as is_settled,
    (
        -- In this form only runs_of_task can answer it, and not the primary key.
        select run_id from runs
        where task_key = any (array[run.task_key]) and run_id > run.run_id
        order by task_key, run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;
comment on view ended_runs is
    'A run is not settled while its trigger''s cursor is behind it, as after a clock was put back.';

create function old_runs(
    project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer
) returns table (run_id bigint, finished_at_ms bigint, may_go boolean)
language sql stable security definer set search_path = ql3, pg_temp
set jit = off set enable_seqscan = off set enable_bitmapscan = off as $$
    select run_id, finished_at_ms, is_settled and ($1 is not null or not is_among_newest)
    from ended_runs
    where run_id = any (array(
        select run_id from ended_runs
        where finished_at_ms between after_ms and ended_by_ms
          and (finished_at_ms > after_ms or run_id > after_run_id)
          and case
              when $1 is null then (select subject_for('env.expire') = 'cronledger/serve')
              else project_id = $1 and (select $1 in (table readable_projects))
          end
        order by finished_at_ms, run_id limit most
    ))
    order by finished_at_ms, run_id;
$$;
comment on function old_runs is
    'A page of a Project''s, to prune; or with null, for a scheduler, of every Project''s.';

create function known_runs(run_ids_json jsonb) returns table (run_id bigint)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select run_id from runs
    where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint));
$$;
comment on function known_runs is 'Those that are still there, whose logs a node must keep.';

create function delete_settled_runs(run_ids bigint[]) returns bigint
language sql set search_path = ql3, pg_temp set jit = off as $$
    with deleted as (
        delete from runs
        where run_id = any (array(
            select run_id from ended_runs where run_id = any (run_ids) and is_settled
            for update skip locked
        ))
        returning run_id
    )
    select count(*) from deleted;
$$;

create or replace function expire_runs(project_id text, age_ms bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_custom_plan as $$
declare
    -- Known before the planning, so that it costs what it deletes, and not what it keeps.
    ended_by_ms bigint := (table clock) - age_ms;
begin
    perform delete_settled_runs(array(
        select run_id from ended_runs as run
        where finished_at_ms <= ended_by_ms and ($1 is null or run.project_id = $1)
    ));
end $$;

create function expire_listed_runs(run_ids_json jsonb) returns bigint
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select delete_settled_runs(array(
        select run_id from ended_runs
        where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
          and not is_among_newest
    ));
$$;
comment on function expire_listed_runs is
    'One step of a scheduler''s retention, which leaves each task its newest 20 runs.';

create function begin_pruning(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.prune', project_id, null);
$$;
comment on function begin_pruning is
    'prune_runs in steps: this, and then prune_listed_runs in as many transactions as it takes.';

create function prune_listed_runs(event_id uuid, run_ids_json jsonb) returns bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
declare
    event audit_events;
begin
    select * into event from audit_events as asked
    where asked.event_id = $1 and subject_id = acting_subject()
      and operation = 'run.prune' and outcome = 'allowed';
    perform refuse('pruning_is_authorized')
    where not exists (
        select from policy_verdict(event.project_id, 'run.prune') where outcome = 'allowed'
    );
    return delete_settled_runs(array(
        select run_id from ended_runs
        where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
          -- The sum keeps the planner from runs_by_end, which would read every old run.
          and project_id = event.project_id and finished_at_ms + 0 <= event.occurred_at_ms
    ));
end $$;
comment on function prune_listed_runs is
    'Those of the event''s Project that had ended by its time, while the policy still allows it.';

-- -------------------------------------------------------------------------------------------------
-- Notifications: an outbox with a row for each channel, written with the fact that it tells of.
--
--   queued -> sent or given_up
--
-- A channel is a secret of the kind 'channel'. A claim is a lease, so what a dead node had is sent
-- by another.

create view channels as
select project_id, name as channel, secret_ref from current_secrets where kind = 'channel';

create view outbox_limits (lease_ms, most_attempts, first_pause_ms, kept_ms) as
values (60000, 7, 15000::bigint, 30 * 86400000::bigint);

create table notifications (
    notification_id bigint generated by default as identity,
    project_id      text    collate "C" not null,
    channel         text    collate "C" not null,
    kind            text    not null,
    task_key        bigint,
    run_id          bigint,
    detail          text,
    audit_key       bigint,
    title           text,
    content         text,
    queued_at_ms    bigint  not null,
    state           text    not null default 'queued',
    due_at_ms       bigint  not null,
    attempts        integer not null default 0,
    claim           text,
    tried_at_ms     bigint,
    error           text,
    constraint notification_id_is_unique primary key (notification_id),
    constraint notification_kind_is_known check (kind in (
        'task_failed', 'task_timed_out', 'task_lost', 'task_recovered',
        'queue_stalled', 'disk_nearly_full', 'login_locked', 'message', 'test',
        'pull_changed_tasks', 'pull_waiting', 'pull_failed'
    )),
    constraint notification_fields_match_state check (
        state = 'queued'
        or state in ('sent', 'given_up') and coalesce(title, content, claim) is null
    ),
    -- A code, so that no address can be kept here.
    constraint notification_error_is_a_code check (error ~ '^[a-z0-9_]{0,40}$')
);
comment on column notifications.detail is 'How the run ended, whose login, or who sent it.';
comment on column notifications.audit_key is 'Of the request, for a message or a test.';
comment on column notifications.title is 'A message''s, while it is queued.';
comment on column notifications.due_at_ms is 'Of its next attempt, its lease''s end, or its expiry.';
comment on column notifications.claim is 'The random word of whoever is sending it.';
comment on column notifications.error is 'Of the last attempt.';

create index notifications_by_due_time on notifications (due_at_ms);
create index notifications_of_channel on notifications (project_id, channel, tried_at_ms);
create index queued_notifications on notifications (project_id, channel, task_key)
where state = 'queued';
create index claimed_notifications on notifications (project_id, channel) where claim is not null;

create function notifications_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('notification_has_a_channel')
    -- Not that it is still there: a run must end even if the channel was removed this moment.
    where not exists (
        select from secret_revisions
        where project_id = new.project_id and kind = 'channel' and name = new.channel
    );
    perform refuse('message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    );
    return new;
end $$;

create trigger guard before insert on notifications
for each row execute function notifications_guard();
create trigger update_guard before update on notifications
for each row when (old.state <> 'queued')
execute function refuse_change('settled_notification_is_final');
create trigger update_keeps_the_text before update on notifications
for each row when (
    (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
    or new.state = 'queued' and (new.title, new.content) is distinct from (old.title, old.content)
) execute function refuse_change('message_is_authorized');

create table alerts (
    topic      text collate "C" not null,
    project_id text collate "C" not null,
    subject    text collate "C" not null,
    constraint alert_is_raised_once primary key (topic, project_id, subject)
);
comment on table alerts is
    'What has been told and is not yet over. It outlives the runs, which may be pruned.';
comment on column alerts.topic is 'task, queue_stalled or disk_nearly_full.';
comment on column alerts.subject is 'The task''s id, or the machine of the disk.';

-- What is worth telling.

create view task_channels as
select task_key, project_id, task_id, channel
from tasks
join channels using (project_id)
join task_revisions using (task_key, revision, project_id, task_id)
where labels_json::jsonb -> 'cronledger/no-notify' is null;
comment on view task_channels is 'Where the news of each task goes.';

create function runs_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- Of two runs that end at once, only one changes the alert.
    if new.state = 'succeeded' then
        delete from alerts using tasks
        where task_key = new.task_key and topic = 'task'
          and alerts.project_id = tasks.project_id and subject = task_id;
    else
        insert into alerts
        select 'task', project_id, task_id from task_channels where task_key = new.task_key
        on conflict do nothing;
    end if;
    if found then
        insert into notifications (
            project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
        )
        select
            project_id, channel, 'task_' || replace(new.state, 'succeeded', 'recovered'), task_key,
            new.run_id,
            case when new.state <> 'succeeded'
                then coalesce(new.reason, 'exit code ' || new.exit_code)
            end,
            now_ms, now_ms
        from task_channels, clock where task_key = new.task_key;
    end if;
    return null;
end $$;

create trigger tell after update of state on runs
for each row when (new.state in ('succeeded', 'failed', 'timed_out', 'lost'))
execute function runs_tell();

create function queue_notice(project_id text, kind text, detail text) returns void
language sql set search_path = ql3, pg_temp as $$
    insert into notifications (project_id, channel, kind, detail, queued_at_ms, due_at_ms)
    select project_id, channel, $2, left($3, 255), now_ms, now_ms
    from channels, clock where $1 is null or project_id = $1;
$$;
comment on function queue_notice is 'For other routines. A null Project is every Project.';

create view stalled_projects as
select distinct project_id from runs join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (table clock) - 30000;

create function note_conditions(machine text, disk_is_nearly_full boolean) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from alerts where topic = 'queue_stalled' and project_id not in (table stalled_projects);
    delete from alerts
    where topic = 'disk_nearly_full' and subject = machine and not disk_is_nearly_full;
    with raised as (
        insert into alerts
        select 'queue_stalled', project_id, '' from channels
        where project_id in (table stalled_projects)
        union
        select 'disk_nearly_full', project_id, machine from channels where disk_is_nearly_full
        order by 1, 2
        on conflict do nothing
        returning *
    )
    -- The count makes it call queue_notice for every row, and not only for the first.
    select count(queue_notice(project_id, topic, nullif(subject, ''))::text) from raised;
$$;
comment on function note_conditions is
    'Tells of a stalled queue and of a nearly full disk, once while each lasts.';

create function send_message(event_id uuid, project_id text, title text, content text)
returns table (outcome text, reason text, subject_id text, channels bigint)
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'notify.send', project_id, null);
    -- Not a CHECK, whose error would quote the text.
    select refuse('message_length_in_range') from current_authority
    where (octet_length($3) <= 1024 and octet_length($4) <= 65536 and $3 || $4 <> '') is not true;
    select refuse('outbox_has_room') from current_authority join notifications using (project_id)
    where state = 'queued' group by channel having count(*) >= 1000;
    with queued as (
        insert into notifications (
            project_id, channel, kind, detail, audit_key, title, content, queued_at_ms, due_at_ms
        )
        select project_id, channel, 'message', subject_id, audit_key, $3, $4, now_ms, now_ms
        from current_authority join channels using (project_id), clock
        returning 1
    )
    select outcome, reason, subject_id, (select count(*) from queued)
    from audit_events where event_id = $1;
$$;
comment on function send_message is 'Queues a text of the caller''s own for each channel.';

create function begin_channel_test(event_id uuid, project_id text, channel text, claim text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'channel.test', project_id, channel);
    select refuse('notification_has_a_channel') from current_authority
    where ($2, $3) not in (select project_id, channel from channels);
    insert into notifications (
        project_id, channel, kind, detail, audit_key, queued_at_ms, due_at_ms, attempts, claim
    )
    select
        project_id, $3, 'test', subject_id, audit_key, now_ms,
        -- With no claim, it is for a node to send.
        case when $4 is null then now_ms else now_ms + lease_ms end,
        case when $4 is null then 0 else 1 end, $4
    from current_authority, clock, outbox_limits;
    select * from audit_events where event_id = $1;
$$;
comment on function begin_channel_test is 'Queues a test, for the caller who claims it or else for a node.';

-- Sending.

create view notification_pulse as
select
    coalesce((select min(due_at_ms) from notifications) <= (table clock), false)
        as has_due_notifications,
    exists (select from alerts where topic in ('queue_stalled', 'disk_nearly_full'))
        as has_conditions;

create view next_notifications as
select min(notification_id) as notification_id
from notifications as due
where state = 'queued' and due_at_ms <= (table clock)
  and not exists (
      select from notifications
      where project_id = due.project_id and channel = due.channel and claim is not null
  )
  and not exists (
      select from notifications
      where project_id = due.project_id and channel = due.channel and state = 'queued'
        and task_key = due.task_key and notification_id < due.notification_id
  )
group by project_id, channel;
comment on view next_notifications is
    'One for each channel that nobody is sending to. The news of a task keeps its order.';

create view notification_facts as
select
    notification.*, task.name as task_name,
    (select handle from task_handles where task_key = notification.task_key) as task
from notifications as notification
left join tasks as head on head.task_key = notification.task_key
left join task_revisions as task on task.task_key = head.task_key and task.revision = head.revision;

create view notifications_being_sent as
select
    notification_id, claim, project_id, channel, kind, task, task_name, run_id, detail, title,
    content, (
        select secret_ref from channels
        where project_id = notification.project_id and channel = notification.channel
    ) as secret_ref
from notification_facts as notification where claim is not null;

create function notifications_of_claim(claim text) returns setof notifications_being_sent
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from notifications_being_sent where claim = $1;
$$;

create function finish_notification(notification_id bigint, claim text, error text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update notifications
    set claim = null, error = $3, tried_at_ms = now_ms,
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = $1 and claim = $2
      and $3 is not null and attempts < most_attempts and kind <> 'test';
    update notifications
    set state = case when $3 is null then 'sent' else 'given_up' end, claim = null, error = $3,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null
    from clock, outbox_limits
    where notification_id = $1 and claim = $2;
$$;
comment on function finish_notification is
    'With no error it was sent. Does nothing unless the claim still holds.';

create function claim_notifications(claim text, most integer) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    -- One node claims at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c336e'::integer) then
        return;
    end if;
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (table clock) and state <> 'queued' limit 500
    );
    perform finish_notification(notification_id, claim, 'lease_ended') from notifications
    where claim is not null and due_at_ms <= (table clock);
    update notifications set claim = $1, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where state = 'queued'
      and notification_id in (table next_notifications order by 1 limit greatest(most, 0));
end $$;
comment on function claim_notifications is
    'Also deletes what has expired, and counts an ended lease as an attempt that failed.';

create function end_channel() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
    return null;
end $$;

create trigger end_channel after insert on secret_revisions
for each row when (new.kind = 'channel' and new.secret_ref is null) execute function end_channel();

-- Reading.

create view notification_log with (security_barrier) as
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts where project_id = any (array(table readable_projects));
comment on view notification_log is 'Never a message''s text.';

create view channel_overview with (security_barrier) as
select
    channels.project_id, channels.channel as name, given.created_by, given.created_at_ms,
    (
        select count(*) from notifications
        where project_id = channels.project_id and channel = channels.channel and state = 'queued'
    ) as queued,
    newest.tried_at_ms, newest.error
from channels
cross join lateral (
    select created_by, created_at_ms from secret_history
    where project_id = channels.project_id and kind = 'channel' and name = channels.channel
      and operation = 'channel.set'
    order by revision desc limit 1
) as given
left join lateral (
    select tried_at_ms, error from notifications
    where project_id = channels.project_id and channel = channels.channel
      and tried_at_ms >= given.created_at_ms
    order by tried_at_ms desc, notification_id desc limit 1
) as newest on true
where channels.project_id = any (array(table readable_projects));
comment on view channel_overview is
    'Each channel, with how the last attempt went since it was given its address.';

create function locked_logins_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    perform queue_notice(project_id, 'login_locked', subject_id || ' from ' || address)
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
    return null;
end $$;

create trigger tell after insert on login_failures
for each row execute function locked_logins_tell();
