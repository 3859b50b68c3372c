-- Deleting old runs, on request or when they expire, a few at a time.

create view ended_runs as
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    (cause <> 'schedule' or coalesce(scheduled_at_ms <= (
        select cursor_ms from triggers where task_key = run.task_key and trigger_no = run.trigger_no
    ), true)) and run_id <> all (array(table failures_being_retried)) as is_settled,
    (
        -- In this form only runs_of_task can answer it, and not the primary key.
        select run_id from runs
        where task_key = any (array[run.task_key]) and run_id > run.run_id
        order by task_key, run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;
comment on view ended_runs is
    'This view shows the finished runs. One is not settled while its trigger''s cursor is behind '
    'it, as after a clock was put back, or while it is being retried.';

create view run_expiries as
select project_id, (table clock) - value::bigint as ended_by_ms
from current_settings where name = 'log-retention';
comment on view run_expiries is
    'This view gives each Project the time by which a run must have ended to expire, by its setting.';

create function old_runs(
    project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer
) returns table (run_id bigint, finished_at_ms bigint, may_go boolean)
language sql stable security definer set search_path = ql3, pg_temp
set jit = off set enable_seqscan = off set enable_bitmapscan = off as $$
    with expiries as materialized (
        select project_id, coalesce($2, ended_by_ms) as ended_by_ms from run_expiries
    )
    select run_id, finished_at_ms, case
        when finished_at_ms > (select ended_by_ms from expiries where project_id = run.project_id)
            then false
        else is_settled and ($1 is not null or not is_among_newest)
    end
    from ended_runs as run
    where run_id = any (array(
        select run_id from ended_runs
        where finished_at_ms between after_ms and (select max(ended_by_ms) from expiries)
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
    'This function returns a page of old runs: of one Project, to prune, or with null of every '
    'Project, for a scheduler. With no time, each Project''s setting gives it.';

create function known_runs(run_ids_json jsonb) returns table (run_id bigint)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select run_id from runs
    where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
      and (select project_id from tasks where task_key = runs.task_key) in (table own_projects);
$$;
comment on function known_runs is
    'This function says which of these runs the caller''s Projects still have, to keep their logs.';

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
comment on function delete_settled_runs is
    'This routine deletes those of the given runs that are settled and not locked, and returns '
    'how many.';

create function expire_listed_runs(run_ids_json jsonb) returns bigint
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select delete_settled_runs(array(
        select run_id from ended_runs
        where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
          and not is_among_newest
    ));
$$;
comment on function expire_listed_runs is
    'This routine is one step of a scheduler''s retention, which leaves each task its newest 20 '
    'runs.';

create function begin_pruning(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.prune', project_id, null);
$$;
comment on function begin_pruning is
    'This routine audits a pruning that is done in steps. prune_listed_runs follows, in as many '
    'transactions as it takes.';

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
    'This routine deletes those of the given runs that are of the event''s Project and had ended '
    'by its time, while the policy still allows it.';
