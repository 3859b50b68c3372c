-- Batches. An allowed event of one of these operations opens a batch, which takes revisions until
-- the row that counts them seals it. Unlike on SQLite, a batch that is not sealed cannot commit.

set local search_path = ql3, pg_temp;

create view batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case
        when operation = 'task.adopt'
            then exists (select from legacy_adoptions where audit_key = event.audit_key)
        when operation like 'env.%'
            then exists (select from env_steps where audit_key = event.audit_key)
        else exists (select from task_edits where audit_key = event.audit_key)
    end as sealed
from audit_events as event
where outcome = 'allowed'
  and operation in (
      'task.adopt', 'env.apply', 'env.rollback', 'env.complete',
      'task.add', 'task.edit', 'task.enable', 'task.disable', 'task.archive'
  );

create view open_batch as
select audit_key, mutation_id, operation, project_id, target
from batches
where audit_key = (select audit_key from current_authority) and not sealed;
comment on view open_batch is 'The one batch that takes this transaction''s rows, if any.';

create function require_sealed() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('batch_is_sealed_at_commit')
    from batches where audit_key = new.audit_key and not sealed;
    return null;
end $$;

-- Firing it early with SET CONSTRAINTS gains nothing: a sealed batch takes no more rows.
create constraint trigger batch_is_sealed_at_commit after insert on audit_events
deferrable initially deferred for each row execute function require_sealed();

create function batch_contents(batch_key bigint, out task_count bigint, out trigger_count bigint)
language sql stable set search_path = ql3, pg_temp set jit = off set enable_nestloop = off as $$
    select
        (select count(*) from task_revisions where audit_key = batch_key),
        count(*)
    from task_revisions as task
    join trigger_revisions as pinning
        on pinning.task_key = task.task_key and pinning.task_revision = task.revision
    where task.audit_key = batch_key;
$$;
