-- What the store knows about itself: its clock, its migrations and its capabilities.
--
-- Conventions of the whole schema:
--   * An error is the name of the rule that was broken, in the message and the constraint field.
--   * A routine runs as ql3_owner, and its subject is the login (session_user), never an argument.
--   * Rules that span rows are held by guards. On the large tables these fire once a statement,
--     and stand in for foreign keys, which would fire once a row. No row of history is ever
--     deleted, so a reference to one that held once holds for good.
--   * The key of an advisory lock is "ql3" and one letter in ASCII, so x'716c3361' is "ql3a".
--   * OFFSET 0 keeps a subquery a lookup for each row, and `+ 0` keeps the planner off an index.

comment on schema ql3 is 'cronledger: revisioned, audited tasks. Write through its routines.';

create table schema_migrations (
    position      integer not null,
    name          text    not null,
    checksum      text    not null,
    applied_at_ms bigint  not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name ~ (to_char(position, '"^"FM0000') || '_.')),
    constraint migration_checksum_is_sha256 check (checksum ~ '^[0-9a-f]{64}$')
);
comment on table schema_migrations is
    'Each row records one applied migration. It is written in that migration''s transaction.';
comment on column schema_migrations.checksum is
    'This is the migration''s checksum in checksums.lock.';

create function schema_migrations_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    perform refuse('time_is_the_databases') from clock where new.applied_at_ms <> now_ms;
    return new;
end $$;
comment on function schema_migrations_guard is
    'This guard checks that a migration takes the next position and bears the database''s time.';

create trigger guard before insert on schema_migrations
for each row execute function schema_migrations_guard();

create trigger append_only before update or delete or truncate on schema_migrations
execute function refuse_change();

create table capabilities (
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,
    constraint contract_versions_are_consecutive primary key (contract_version),
    -- A migration is recorded after it has run, so none can announce its own capability.
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
);
comment on table capabilities is 'Each row advances the contract by one version.';
comment on column capabilities.earned_by is 'The migration that completed the capability.';

insert into capabilities (contract_version, capability, capability_version, earned_by)
values
    (1, 'cluster_legacy_env_migration_plan', 1, 8),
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

create function capabilities_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    perform refuse('capability_is_earned')
    where new.earned_by <= (select max(earned_by) from capabilities);
    return new;
end $$;
comment on function capabilities_guard is
    'This guard checks that a capability takes the next contract version, and was earned by a '
    'later migration than the one before.';

create trigger guard before insert on capabilities
for each row execute function capabilities_guard();

create trigger append_only before update or delete or truncate on capabilities
execute function refuse_change();

create view clock as
select floor(extract(epoch from transaction_timestamp()) * 1000)::bigint as now_ms;
comment on view clock is
    'This view has one row: the start of the transaction, in milliseconds since 1970.';

-- -------------------------------------------------------------------------------------------------
-- Functions that every subject uses: refusing, hashing and canonical JSON.

create function refuse(rule text, facts json default null) returns void
language plpgsql as $$
begin
    if facts is null then
        raise integrity_constraint_violation using message = rule, constraint = rule;
    end if;
    raise integrity_constraint_violation using message = rule, constraint = rule, hint = facts;
end $$;
comment on function refuse is
    'This routine fails the statement with the name of a rule, and any ids as the hint.';

create function refuse_change() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse(coalesce(tg_argv[0], tg_table_name || '_append_only'));
    return null;
end $$;
comment on function refuse_change is
    'This guard refuses the statement. The error is the trigger''s argument, or else '
    'TABLE_append_only.';

create function require_serializable() returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('transaction_is_serializable')
    where current_setting('transaction_isolation') <> 'serializable';
$$;
comment on function require_serializable is
    'This routine refuses unless the transaction is SERIALIZABLE.';

-- jsonb prints with spaces and sorts its keys by length, so canonical JSON is built as text.
create function json_text(value text) returns text
stable parallel safe
return coalesce(to_json(value)::text, 'null');
comment on function json_text is 'This function writes a text as a JSON string, and NULL as null.';

create function digest(domain text, lines text) returns bytea
stable parallel safe
return sha256(convert_to('cronledger/' || domain || E'@v1\n' || lines, 'UTF8'));
comment on function digest is
    'This function returns the SHA-256 of a domain and lines of text, as on SQLite.';

create function as_uuid_v4(hashed bytea) returns bytea
language plpgsql immutable parallel safe as $$
begin
    return set_byte(
        set_byte(substr(hashed, 1, 16), 6, get_byte(hashed, 6) & 15 | 64),
        8, get_byte(hashed, 8) & 63 | 128
    );
end $$;
comment on function as_uuid_v4 is
    'This function turns the first 16 bytes of a hash into the bytes of a version 4 UUID.';

create function revision_mutation_id(batch_id text, ordinal bigint, item_no integer) returns bytea
stable parallel safe
return as_uuid_v4(digest('revision-mutation', concat_ws(E'\n', batch_id, ordinal, item_no)));
comment on function revision_mutation_id is
    'This function derives the mutation id of a revision in a batch. Item 0 is the task, and item '
    'n its n-th trigger.';

-- -------------------------------------------------------------------------------------------------
-- Batches. An allowed event of one of these operations opens a batch, which takes revisions until
-- the row that counts them seals it. Unlike on SQLite, a batch that is not sealed cannot commit.

create function require_sealed() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('batch_is_sealed_at_commit')
    from batches where audit_key = new.audit_key and not sealed;
    return null;
end $$;
comment on function require_sealed is
    'This guard runs at commit, and refuses a transaction that leaves a batch unsealed.';

-- Firing it early with SET CONSTRAINTS gains nothing: a sealed batch takes no more rows.
create constraint trigger batch_is_sealed_at_commit after insert on audit_events
deferrable initially deferred for each row execute function require_sealed();

create function require_open_batch() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') where not exists (select from open_batch);
    return null;
end $$;
comment on function require_open_batch is
    'This guard refuses a write unless the transaction has an open batch.';

create view batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case batch_kind
        when 'adoption' then exists (select from legacy_adoptions where audit_key = event.audit_key)
        when 'env_step' then exists (select from env_steps where audit_key = event.audit_key)
        else exists (select from change_sets where audit_key = event.audit_key)
    end as sealed,
    batch_kind, task_change
from audit_events as event
join operations using (operation)
where outcome = 'allowed' and batch_kind is not null;
comment on view batches is
    'This view shows each allowed audit event that opened a batch, and whether the batch is '
    'sealed.';

create view open_batch as
select audit_key, mutation_id, operation, project_id, target, batch_kind, task_change
from batches
where audit_key = (select audit_key from current_authority) and not sealed;
comment on view open_batch is
    'This view shows the one batch that takes this transaction''s rows, if any.';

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
comment on function batch_contents is
    'This function counts the task revisions of a batch, and the trigger revisions that pin them.';

-- -------------------------------------------------------------------------------------------------
-- Change sets: the one path of daily writes. One audit event, any number of revisions, and a seal
-- that counts them. In one transaction, call:
--
--   begin_change_set        once. Stop unless its audit event was allowed.
--   put_task                to add or edit a task, with its triggers
--   change_task_states      to enable, disable, archive or restore
--   put_subscription, link_task, put_setting
--   seal_change_set         once

create table change_sets (
    audit_key          bigint  not null,
    task_count         integer not null,
    trigger_count      integer not null,
    subscription_count integer not null,
    setting_count      integer not null,
    constraint change_set_is_sealed_once primary key (audit_key),
    constraint change_set_tasks_within_limit check (task_count <= 100000)
);
comment on table change_sets is
    'Each row seals the batch that an everyday write opened, and counts it.';

create function change_sets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    perform refuse('change_set_is_sealed_once') from change_sets where audit_key = new.audit_key;
    select project_id, target, operations.* into batch
    from open_batch join operations using (operation, batch_kind)
    where audit_key = new.audit_key and batch_kind = 'change_set';
    perform refuse('change_set_seals_open_batch') where not found;
    perform refuse('change_set_tasks_within_limit') where new.task_count > 100000;
    perform refuse('change_set_counts_its_batch') from change_set_contents
    where audit_key = new.audit_key
      and (task_count, trigger_count, subscription_count, setting_count)
          <> (new.task_count, new.trigger_count, new.subscription_count, new.setting_count);

    perform refuse('edit_repins_every_trigger') from triggers_to_repin;
    -- A change of state leaves each trigger as it was, and adds none.
    perform refuse('change_fits_its_operation')
    from task_revisions as task, lateral (
        select * from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision offset 0
    ) as pinning
    where task.audit_key = new.audit_key and batch.task_change not in ('add', 'edit', 'reconcile')
      and not exists (
          select from trigger_revisions
          where task_key = pinning.task_key and trigger_no = pinning.trigger_no
            and revision = pinning.revision - 1
            and spec_json = pinning.spec_json and enabled = pinning.enabled
          offset 0
      );

    if batch.revises = 'subscription' then
        perform refuse('subscription_changes_its_own_tasks')
        where not exists (
            select from subscription_revisions
            where project_id = batch.project_id and subscription_id::text = batch.target
        ) or exists (
            select from task_revisions as task
            where audit_key = new.audit_key and batch.target is distinct from (
                select subscription_id::text from task_subscriptions where task_key = task.task_key
            ) and not exists (
                -- A task that is no subscription's follows the script that it names.
                select from pull_changes, task_subscriptions as link
                where audit_key = new.audit_key and task_id = task.task_id and change = 'move'
                  and link.task_key = task.task_key and link.subscription_id is null
            )
        );
        -- A removal leaves its subscription removed, and nothing else does.
        perform refuse('change_fits_its_operation')
        where (batch.operation = 'subscription.remove') <> (
            select removed from subscription_revisions
            where project_id = batch.project_id and subscription_id::text = batch.target
            order by revision desc limit 1
        );
    end if;
    return new;
end $$;
comment on function change_sets_guard is
    'This guard checks that a seal closes the open change set and counts it truly, and that every '
    'trigger of a revised task pins the new revision.';

create trigger guard before insert on change_sets
for each row execute function change_sets_guard();

create trigger append_only before update or delete or truncate on change_sets
execute function refuse_change();

create view change_set_contents as
select
    audit_key,
    (select count(*) from task_revisions where audit_key = event.audit_key) as task_count,
    (
        select count(*)
        from task_revisions as task, lateral (
            select from trigger_revisions
            where task_key = task.task_key and task_revision = task.revision offset 0
        ) as pinning
        where task.audit_key = event.audit_key
    ) as trigger_count,
    (select count(*) from subscription_revisions where audit_key = event.audit_key)
        as subscription_count,
    (select count(*) from setting_revisions where audit_key = event.audit_key) as setting_count
from audit_events as event;
comment on view change_set_contents is
    'This view shows what each change set really holds. Its seal and store_faults compare the '
    'counts with it.';

create function begin_change_set(event_id uuid, project_id text, operation text, target text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('operation_opens_a_change_set')
    where not exists (select from operations where operation = $3 and batch_kind = 'change_set');
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_change_set is
    'This routine audits an operation and, if that is allowed, opens a change set. The target is '
    'the id of the one task or subscription, or says how several were chosen.';

create function seal_change_set(event_id uuid) returns change_sets
language sql security definer set search_path = ql3, pg_temp set jit = off
-- By the statistics a batch is a large part of its table, as only an adoption is.
set enable_seqscan = off as $$
    select refuse('change_set_seals_open_batch')
    where not exists (select from open_batch where mutation_id = event_id);
    insert into change_sets
    select * from change_set_contents where audit_key = (select audit_key from open_batch)
    returning *;
$$;
comment on function seal_change_set is
    'This routine counts the open change set and seals it. It returns the seal.';
