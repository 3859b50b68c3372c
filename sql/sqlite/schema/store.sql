-- What the store knows about itself: its clock, its migrations and its capabilities.
--
-- Conventions of the whole schema:
--   * A routine is a view with an INSTEAD OF trigger: INSERT into it to call it.
--   * An error is the name of the rule that was broken. SQLite names only CHECKs, and its
--     shell has foreign keys off, so each table's guard raises the names of its keys.
--   * INSERT OR REPLACE fires no DELETE trigger, so a guard also covers each unique key.
--   * A table has an INTEGER PRIMARY KEY or no rowid: a hidden rowid is one more key to replace.

create table schema_migrations (
    -- Written in the transaction of the DDL that it records.
    position      integer not null,
    name          text    not null,
    checksum      text    not null,  -- as in checksums.lock
    applied_at_ms integer not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name glob printf('%04d_?*', position)),
    constraint migration_checksum_is_sha256
        check (length(checksum) = 64 and checksum not glob '*[^0-9a-f]*')
) strict;

create trigger schema_migrations_guard before insert on schema_migrations
begin
    select raise(abort, 'migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    select raise(abort, 'time_is_the_databases')
    where new.applied_at_ms <> (select now_ms from clock);
end;

create trigger schema_migrations_no_update before update on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

create trigger schema_migrations_no_delete before delete on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

create table capabilities (
    -- Each row advances the contract by one version.
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,  -- the migration that completed it
    constraint contract_versions_are_consecutive primary key (contract_version),
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
) strict;

insert into capabilities (contract_version, capability, capability_version, earned_by)
values
    (1, 'local_legacy_env_migration_plan', 1, 8),
    (2, 'legacy_task_adoption', 1, 12),
    (3, 'legacy_env_application', 1, 13),
    (4, 'task_edit', 1, 14),
    (5, 'run_admission', 1, 17),
    (6, 'change_sets', 1, 21),
    (7, 'requests', 1, 22),
    (8, 'belongings', 1, 23),
    (9, 'scheduler', 1, 24),
    (10, 'pulls', 1, 25),
    (11, 'administration', 1, 26);

create trigger capabilities_guard before insert on capabilities
begin
    select raise(abort, 'contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    -- A migration is recorded after it has run, so none can announce its own capability.
    select raise(abort, 'capability_is_earned')
    where new.earned_by not in (select position from schema_migrations)
       or new.earned_by <= (select max(earned_by) from capabilities);
end;

create trigger capabilities_no_update before update on capabilities
begin select raise(abort, 'capabilities_append_only'); end;

create trigger capabilities_no_delete before delete on capabilities
begin select raise(abort, 'capabilities_append_only'); end;

-- SQLite reads 'now' once a statement, so a guard sees the instant that its routine saw.
create view clock as
select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) as now_ms;

-- -------------------------------------------------------------------------------------------------
-- Batches. An allowed event of one of these operations opens a batch, which takes revisions until
-- the row that counts them seals it.
--
-- SQLite has no trigger at commit, so a batch can be committed unsealed: no view shows its rows,
-- and store_faults reports it until discard_batches has removed them.

-- This view shows each allowed audit event that opened a batch, and whether the batch is sealed.
create view batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case batch_kind
        when 'adoption'
            then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
        when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
        else exists (select 1 from change_sets where audit_key = event.audit_key)
    end as sealed,
    batch_kind, task_change
from audit_events as event
cross join operations using (operation)
where outcome = 'allowed' and batch_kind is not null;

create view open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer write ends it.
select audit_key, event_id as mutation_id, operation, project_id, target, batch_kind, task_change
from newest_write as event
where outcome = 'allowed' and not case batch_kind
    when 'adoption' then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
    when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
    when 'change_set' then exists (select 1 from change_sets where audit_key = event.audit_key)
    else true
end;

create view batch_contents as
-- What each batch really holds. Its seal and store_faults compare the counts with it.
select
    audit_key,
    (select count(*) from task_revisions where audit_key = batch.audit_key) as task_count,
    (
        select count(*)
        from task_revisions as task
        cross join trigger_revisions as pinning
            on pinning.task_key = task.task_key and pinning.task_revision = task.revision
        where task.audit_key = batch.audit_key
    ) as trigger_count,
    (select count(*) from legacy_adoption_tasks where audit_key = batch.audit_key)
        as provenance_count,
    (
        select coalesce(max(row_ordinal), 0) from legacy_adoption_tasks
        where audit_key = batch.audit_key
    ) as last_row_ordinal,
    (select count(*) from subscription_revisions where audit_key = batch.audit_key)
        as subscription_count
from batches as batch;

-- -------------------------------------------------------------------------------------------------
-- Change sets: the one path of daily writes. One audit event, any number of revisions, and a seal
-- that counts them. In one BEGIN IMMEDIATE transaction, call:
--
--   begin_change_set        once. Stop unless its audit event was allowed.
--   put_task, put_trigger   to add or edit a task, with each of its triggers
--   put_subscription, link_task, put_setting
--   seal_change_set         once
--
-- To enable, disable, archive or restore, copy rows of tasks_to_change into task_revisions, and
-- then triggers_to_repin into trigger_revisions. The caller adds the ids and digests.

-- Seals the batch that a daily write opened, and counts it.
create table change_sets (
    audit_key          integer not null,
    task_count         integer not null,
    trigger_count      integer not null,
    subscription_count integer not null,
    setting_count      integer not null,
    constraint change_set_is_sealed_once primary key (audit_key),
    constraint change_set_tasks_within_limit check (task_count <= 100000)
) strict;

create trigger change_sets_guard before insert on change_sets
begin
    select raise(abort, 'change_set_is_sealed_once')
    from change_sets where audit_key = new.audit_key;
    select raise(abort, 'change_set_seals_open_batch')
    where new.audit_key not in (select audit_key from open_batch where batch_kind = 'change_set');
    select raise(abort, 'change_set_tasks_within_limit') where new.task_count > 100000;
    select raise(abort, 'change_set_counts_its_batch')
    from change_set_contents
    where audit_key = new.audit_key
      and (task_count, trigger_count, subscription_count, setting_count)
          <> (new.task_count, new.trigger_count, new.subscription_count, new.setting_count);

    select raise(abort, 'edit_repins_every_trigger') from triggers_to_repin;
    -- A change of state leaves each trigger as it was, and adds none.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    cross join task_revisions as task using (audit_key)
    cross join trigger_revisions as pinning
        on pinning.task_key = task.task_key and pinning.task_revision = task.revision
    where task_change not in ('add', 'edit', 'reconcile') and not exists (
        select 1 from trigger_revisions
        where task_key = pinning.task_key and trigger_no = pinning.trigger_no
          and revision = pinning.revision - 1
          and spec_json = pinning.spec_json and enabled = pinning.enabled
    );

    select raise(abort, 'subscription_changes_its_own_tasks')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (
        not exists (
            select 1 from subscription_revisions
            where project_id = batch.project_id and cast(subscription_id as text) = batch.target
        ) or exists (
            select 1 from task_revisions cross join task_subscriptions using (task_key)
            where audit_key = new.audit_key and cast(subscription_id as text) is not batch.target
              -- A task that is no subscription's follows the script that it names.
              and not (subscription_id is null and exists (
                  select 1 from pull_changes
                  where audit_key = new.audit_key and task_id = task_revisions.task_id
                    and change = 'move'
              ))
        )
    );
    -- A removal leaves its subscription removed, and nothing else does.
    select raise(abort, 'change_fits_its_operation')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (operation = 'subscription.remove') <> (
        select removed from subscription_revisions
        where project_id = batch.project_id and subscription_id = cast(batch.target as integer)
        order by revision desc limit 1
    );
end;

create trigger change_sets_no_update before update on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

create trigger change_sets_no_delete before delete on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

create view change_set_contents as
-- What each change set really holds. Its seal and store_faults compare the counts with it.
select
    audit_key, task_count, trigger_count, subscription_count,
    (select count(*) from setting_revisions where audit_key = held.audit_key) as setting_count
from batch_contents as held;

create view begin_change_set (event_id, subject_id, project_id, operation, target) as
-- The target is the id of the one task or subscription, or says how several were chosen.
select null, null, null, null, null where false;

create trigger begin_change_set_body instead of insert on begin_change_set
begin
    select raise(abort, 'operation_opens_a_change_set')
    where not exists (
        select 1 from operations where operation = new.operation and batch_kind = 'change_set'
    );
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

-- This routine counts the open change set and seals it.
create view seal_change_set (event_id) as
select null where false;

create trigger seal_change_set_body instead of insert on seal_change_set
begin
    insert into change_sets
    select * from change_set_contents
    where audit_key = (select audit_key from open_batch where mutation_id = new.event_id);
    select raise(abort, 'change_set_seals_open_batch') where changes() = 0;
end;
