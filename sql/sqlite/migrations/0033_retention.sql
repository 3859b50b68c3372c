-- Retention: old versions of the Envs are destroyed, and old runs go a few at a time.

create table destroyed_secrets (
    -- A row here takes the envelope away. The version keeps its place in `environments`.
    secret_ref text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
) strict, without rowid;

create index environments_by_secret on environments (secret_ref);

create view prunable_secrets as
-- The versions that may go, each at its last place in the line. One that nothing follows is the
-- newest. Hooks, and the secret of a plan that was never applied, are in no line, and so stay.
select
    entry.project_id, entry.position, entry.secret_ref, event.occurred_at_ms as replaced_at_ms,
    not exists (
        select 1 from environments
        where project_id = entry.project_id and position = entry.position + 20
    ) as is_among_newest
from environments as entry
cross join environments as successor
    on successor.project_id = entry.project_id and successor.position = entry.position + 1
cross join audit_events as event on event.audit_key = successor.audit_key
where entry.secret_ref is not null
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (
      select 1 from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref and project_id = entry.project_id
        and position > entry.position
  )
  -- What a rollback would go back to.
  and entry.secret_ref not in (
      select base.secret_ref
      from env_plans as plan cross join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  )
  and entry.secret_ref not in (
      select secret_ref from runs indexed by live_runs
      where finished_at_ms is null and secret_ref is not null
  )
  -- The next version is numbered after this one. PostgreSQL has a sequence instead.
  and entry.secret_ref <> (select secret_ref from secret_envelopes order by version desc limit 1);

create trigger destroyed_secrets_guard before insert on destroyed_secrets
begin
    select raise(abort, 'secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    select raise(abort, 'destruction_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    select raise(abort, 'needed_secret_is_kept')
    where not exists (
        select 1 from prunable_secrets
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    -- Whatever the clock says.
    select raise(abort, 'expiry_keeps_the_newest_versions')
    from current_authority cross join prunable_secrets
    where operation = 'env.expire' and secret_ref = new.secret_ref and is_among_newest;
end;

create trigger destroyed_secrets_take_envelope after insert on destroyed_secrets
begin
    delete from secret_envelopes where secret_ref = new.secret_ref;
end;

create trigger destroyed_secrets_no_update before update on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

create trigger destroyed_secrets_no_delete before delete on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

drop trigger secret_envelopes_no_delete;
create trigger secret_envelopes_no_delete before delete on secret_envelopes
when not exists (select 1 from destroyed_secrets where secret_ref = old.secret_ref)
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_envelopes_stay_destroyed before insert on secret_envelopes
begin
    select raise(abort, 'secret_ref_is_unique')
    from destroyed_secrets where secret_ref = new.secret_ref;
end;

create view destroy_secrets (
    event_id, subject_id, project_id, operation, target, secret_refs_json
) as
-- For env.prune and env.expire. It passes over those that may no longer go.
select null, null, null, null, null, null where false;

create trigger destroy_secrets_body instead of insert on destroy_secrets
begin
    select raise(abort, 'destruction_is_authorized')
    where new.operation not in ('env.prune', 'env.expire');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
    insert into destroyed_secrets
    select secret_ref, new.project_id, audit_key
    from current_authority cross join prunable_secrets as secret
    where secret_ref in (select value from json_each(new.secret_refs_json))
      and +secret.project_id = new.project_id;
end;

-- Runs.

create view ended_runs as
-- A run is not settled while its trigger's cursor is behind it, as after a clock was put back.
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    cause <> 'schedule' or not exists (
        select 1 from triggers
        where task_key = run.task_key and trigger_no = run.trigger_no
          and cursor_ms < run.scheduled_at_ms
    ) as is_settled,
    (
        select run_id from runs indexed by runs_of_task
        where task_key = run.task_key and run_id > run.run_id order by run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;

drop trigger expire_runs_body;
create trigger expire_runs_body instead of insert on expire_runs
begin
    delete from runs
    where run_id in (
        select run_id from ended_runs
        where finished_at_ms <= (select now_ms - new.age_ms from clock) and is_settled
          and (new.project_id is null or project_id = new.project_id)
    );
end;

create view expire_listed_runs (run_ids_json) as
-- One step of a scheduler's retention, which leaves each task its newest 20 runs.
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
-- prune_runs in steps: this, and then prune_listed_runs in as many transactions as it takes.
select null, null, null where false;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create view prune_listed_runs (event_id, subject_id, run_ids_json) as
-- Those of the event's Project that had ended by its time, while the policy still allows it.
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
