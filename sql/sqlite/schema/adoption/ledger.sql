-- The adoption ledger, and where each adopted task came from.
--
-- An allowed task.adopt event opens a batch, and its ledger row seals it.

-- One row for each published batch, and the authority on replay.
create table legacy_adoptions (
    audit_key                 integer not null,
    mutation_id               text    not null,  -- the event_id of that audit event
    decision_id               text    not null,
    project_id                text    not null,
    profile                   text    not null,
    plan_digest               blob    not null,
    inventory_digest          blob    not null,
    decision_set_digest       blob    not null,
    receipt_digest            blob    not null,
    authorization_file_digest blob    not null,
    publication_digest        blob    not null,  -- covers this row and every content digest
    row_count                 integer not null,
    task_count                integer not null,
    trigger_count             integer not null,
    skipped_count             integer not null,
    subscription_count        integer not null,
    last_legacy_id            integer not null,  -- a row with a higher id is new since this review
    awaits_envs               integer not null,  -- its tasks are held until the Envs are migrated
    created_at_ms             integer not null,
    constraint batch_is_sealed_once primary key (audit_key),
    constraint decision_is_published_once unique (decision_id),
    constraint ledger_seals_open_batch foreign key (audit_key) references audit_events,
    constraint decision_id_is_uuid check (
        decision_id like '________-____-____-____-____________'
        and length(replace(decision_id, '-', '')) = 32 and length(cast(decision_id as blob)) = 36
        and decision_id not glob '*[^0-9a-f-]*'
    ),
    constraint profile_fits_engine check (profile in ('edge', 'standalone')),
    constraint ledger_digests_are_sha256 check (
        length(plan_digest) = 32 and length(inventory_digest) = 32
        and length(decision_set_digest) = 32 and length(receipt_digest) = 32
        and length(authorization_file_digest) = 32 and length(publication_digest) = 32
    ),
    constraint batch_rows_within_limit check (row_count <= 100000),
    constraint batch_triggers_within_limit check (trigger_count <= 500000),
    constraint ledger_conserves_rows
        check (skipped_count >= 0 and row_count = task_count + skipped_count)
) strict;

create trigger legacy_adoptions_guard before insert on legacy_adoptions
begin
    select raise(abort, 'batch_is_sealed_once')
    where exists (select 1 from legacy_adoptions where audit_key = new.audit_key);
    select raise(abort, 'decision_is_published_once')
    where exists (select 1 from legacy_adoptions where decision_id = new.decision_id);
    select raise(abort, 'ledger_seals_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and operation = 'task.adopt'
          and mutation_id = new.mutation_id and project_id = new.project_id
          and target = new.decision_id
    );
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);
    select raise(abort, 'ledger_counts_its_batch')
    where not exists (
        select 1 from batch_contents
        where audit_key = new.audit_key
          and task_count = new.task_count and provenance_count = new.task_count
          and trigger_count = new.trigger_count and last_row_ordinal <= new.row_count
          and subscription_count = new.subscription_count
    );
    select raise(abort, 'provenance_matches_task')
    where new.task_count <> (
        select count(*)
        from legacy_adoption_tasks as origin
        cross join task_revisions as created using (task_key, audit_key)
        cross join execution_revisions as execution using (execution_key)
        where origin.audit_key = new.audit_key
          and created.recipe_key
              = (select recipe_key from current_environments where project_id = new.project_id)
          and created.task_id = 'legacy-cron:' || origin.legacy_id
          and origin.disposition
              = iif(execution.kind = 'shell', 'adopt_shell_compatibility', 'adopt')
    );
end;

create trigger legacy_adoptions_no_update before update on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

create trigger legacy_adoptions_no_delete before delete on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;

-- The panel row that each adopted task came from.
create table legacy_adoption_tasks (
    task_key          integer not null,
    audit_key         integer not null,
    row_ordinal       integer not null,  -- the row's place in the panel, from 1
    legacy_id         integer not null,  -- with legacy_created_at, tells one panel from another
    legacy_created_at text,
    source_digest     blob    not null,
    disposition       text    not null,
    subscription_id   integer,           -- no foreign key: the panel may have lost it
    constraint task_is_adopted_once primary key (task_key),
    constraint row_is_adopted_once unique (audit_key, row_ordinal),
    constraint provenance_matches_task foreign key (task_key) references tasks,
    constraint batch_rows_within_limit check (row_ordinal between 1 and 100000),
    constraint legacy_id_is_positive check (legacy_id >= 1),
    constraint source_digest_is_sha256 check (length(source_digest) = 32)
) strict;

create trigger legacy_adoption_tasks_guard before insert on legacy_adoption_tasks
begin
    select raise(abort, 'task_is_adopted_once')
    where exists (select 1 from legacy_adoption_tasks where task_key = new.task_key);
    select raise(abort, 'row_is_adopted_once')
    where exists (
        select 1 from legacy_adoption_tasks
        where audit_key = new.audit_key and row_ordinal = new.row_ordinal
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation = 'task.adopt'
    );
end;

create trigger legacy_adoption_tasks_no_update before update on legacy_adoption_tasks
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

create trigger legacy_adoption_tasks_no_delete before delete on legacy_adoption_tasks
when exists (select 1 from tasks where task_key = old.task_key)
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

create trigger adoption_only_creates_tasks before insert on task_revisions
when new.revision > 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

create trigger adoption_only_creates_triggers before insert on trigger_revisions
-- An adoption has only first revisions to pin, so re-pinning a whole Project never pays for this.
when new.revision > 1 and new.task_revision = 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;

create view held_tasks as
-- Adopted from a panel with Envs that the Project does not have yet. They do not start.
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;

-- This view shows each published adoption, with its reviewer, its counts and its digests in hex.
create view adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    lower(hex(ledger.plan_digest)) as plan_digest,
    lower(hex(ledger.inventory_digest)) as inventory_digest,
    lower(hex(ledger.decision_set_digest)) as decision_set_digest,
    lower(hex(ledger.receipt_digest)) as receipt_digest,
    lower(hex(ledger.authorization_file_digest)) as authorization_file_digest,
    lower(hex(ledger.publication_digest)) as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);

create view "QingLong3LegacyAdoptions" as
-- The ledger under the name that QingLong's own design gives it.
select * from adoption_ledger;

-- This view shows the panel row and the batch that each adopted task came from.
create view task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    lower(hex(origin.source_digest)) as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);

create view trigger_provenance as
-- A trigger's number says which schedule of its row it was, so nothing more is stored.
select
    origin.task_key, first.trigger_no, origin.project_id, first.trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    iif(first.trigger_no = 1, 'schedule', printf('extra_schedules[%d]', first.trigger_no - 2))
        as source_field
from task_provenance as origin
join trigger_history as first on first.task_key = origin.task_key and first.task_revision = 1;
