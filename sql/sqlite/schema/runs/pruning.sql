-- Deleting old runs, on request or when they expire, a few at a time.

create view ended_runs as
-- This view shows the finished runs. A run is not settled while its trigger's cursor is behind it,
-- as after a clock was put back, or while it is being retried.
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    (cause <> 'schedule' or not exists (
        select 1 from triggers
        where task_key = run.task_key and trigger_no = run.trigger_no
          and cursor_ms < run.scheduled_at_ms
    )) and not exists (select 1 from failures_being_retried where run_id = run.run_id) as is_settled,
    (
        select run_id from runs indexed by runs_of_task
        where task_key = run.task_key and run_id > run.run_id order by run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;

-- This view gives each Project the time by which a run must have ended to expire, by its setting.
create view run_expiries as
select project_id, now_ms - cast(value as integer) as ended_by_ms
from current_settings, clock where name = 'log-retention';

create view expire_listed_runs (run_ids_json) as
-- This routine is one step of a scheduler's retention, which leaves each task its newest 20 runs.
select null where false;

create trigger expire_listed_runs_body instead of insert on expire_listed_runs
begin
    delete from runs
    where run_id in (
        select run_id from json_each(new.run_ids_json) cross join ended_runs on run_id = value
        where is_settled and not is_among_newest
    );
end;

create view begin_pruning (event_id, subject_id, project_id) as
-- This routine audits run.prune. Then call prune_listed_runs, in as many transactions as it takes.
select null, null, null where false;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create view prune_listed_runs (event_id, subject_id, run_ids_json) as
-- This routine deletes the listed runs of the event's Project that had ended by its time, while the
-- policy still allows it.
select null, null, null where false;

create trigger prune_listed_runs_body instead of insert on prune_listed_runs
begin
    select raise(abort, 'pruning_is_authorized')
    where not exists (
        select 1 from audit_events as event
        where event_id = new.event_id and subject_id = new.subject_id
          and operation = 'run.prune' and outcome = 'allowed' and exists (
              select 1 from policy_decisions
              where project_id = event.project_id and subject_id = new.subject_id
                and operation = 'run.prune' and outcome = 'allowed'
          )
    );
    delete from runs
    where run_id in (
        select run_id
        from audit_events as event
        cross join json_each(new.run_ids_json) cross join ended_runs as run on run_id = value
        where event_id = new.event_id and run.project_id = event.project_id
          and finished_at_ms <= occurred_at_ms and is_settled
    );
end;
