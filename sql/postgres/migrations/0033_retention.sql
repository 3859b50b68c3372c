-- Retention: old versions of the Envs are destroyed, and old runs go a few at a time.

set local search_path = ql3, pg_temp;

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
