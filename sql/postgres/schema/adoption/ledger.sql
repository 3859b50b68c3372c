-- The adoption ledger, and where each adopted task came from.
--
-- An allowed task.adopt event opens a batch, and its ledger row seals it.

create table legacy_adoptions (
    audit_key                 bigint  not null,
    mutation_id               uuid    not null,
    decision_id               uuid    not null,
    project_id                text    collate "C" not null,
    profile                   text    not null,
    plan_digest               bytea   not null,
    inventory_digest          bytea   not null,
    decision_set_digest       bytea   not null,
    receipt_digest            bytea   not null,
    authorization_file_digest bytea   not null,
    publication_digest        bytea   not null,
    row_count                 integer not null,
    task_count                integer not null,
    trigger_count             integer not null,
    skipped_count             integer not null,
    subscription_count        integer not null,
    last_legacy_id            bigint  not null,
    awaits_envs               boolean not null,
    created_at_ms             bigint  not null,
    constraint batch_is_sealed_once primary key (audit_key),
    constraint decision_is_published_once unique (decision_id),
    constraint ledger_seals_open_batch foreign key (audit_key) references audit_events,
    constraint ledger_digests_are_sha256 check (
        length(plan_digest) = 32 and length(inventory_digest) = 32
        and length(decision_set_digest) = 32 and length(receipt_digest) = 32
        and length(authorization_file_digest) = 32 and length(publication_digest) = 32
    ),
    constraint batch_rows_within_limit check (row_count <= 100000),
    constraint batch_triggers_within_limit check (trigger_count <= 500000),
    constraint ledger_conserves_rows
        check (skipped_count >= 0 and row_count = task_count + skipped_count)
);
comment on table legacy_adoptions is
    'Each row is a published batch, and decides whether a call is a replay.';
comment on column legacy_adoptions.mutation_id is 'The event_id of the batch''s audit event.';
comment on column legacy_adoptions.last_legacy_id is
    'A row with a higher id is new since this review.';
comment on column legacy_adoptions.awaits_envs is
    'If this is true, the batch''s tasks are held until the Envs are migrated.';
comment on column legacy_adoptions.publication_digest is
    'This digest covers the ledger row and every content digest of its batch.';

create function legacy_adoptions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    held record;
begin
    perform refuse('ledger_seals_open_batch')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'task.adopt'
          and event_id = new.mutation_id and project_id = new.project_id
          and target = new.decision_id::text
    );
    perform refuse('time_is_the_databases') from clock where new.created_at_ms <> now_ms;
    held := adoption_contents(new.audit_key, new.mutation_id::text);
    perform refuse('ledger_counts_its_batch')
    where (held.task_count, held.provenance_count, held.trigger_count)
            <> (new.task_count, new.task_count, new.trigger_count)
       or held.last_row_ordinal > new.row_count
       or new.subscription_count
            <> (select count(*) from subscription_revisions where audit_key = new.audit_key);
    perform refuse('provenance_matches_task')
    where held.matching_count <> held.task_count or exists (
        select from task_revisions
        where audit_key = new.audit_key and recipe_key
            <> (select recipe_key from current_environments where project_id = new.project_id)
    );
    perform refuse('mutation_ids_are_derived')
    where not (held.task_ids_are_derived and held.trigger_ids_are_derived);
    perform refuse('publication_digest_matches_batch')
    where new.publication_digest <> publication_digest(new, held.task_set, held.trigger_set);
    return null;
end $$;
comment on function legacy_adoptions_guard is
    'This guard checks that a ledger row seals the open adoption, and that its counts and digest '
    'match what the batch holds.';

create trigger guard after insert on legacy_adoptions
for each row execute function legacy_adoptions_guard();

create trigger append_only before update or delete or truncate on legacy_adoptions
execute function refuse_change();

create trigger fits_engine before insert on legacy_adoptions
for each row when (new.profile <> 'cluster') execute function refuse_change('profile_fits_engine');

create table legacy_adoption_tasks (
    task_key          bigint  not null,
    audit_key         bigint  not null,
    legacy_id         bigint  not null,
    subscription_id   bigint,
    row_ordinal       integer not null,
    legacy_created_at text,
    source_digest     bytea   not null,
    disposition       text    not null,
    constraint task_is_adopted_once primary key (task_key),
    constraint row_is_adopted_once unique (audit_key, row_ordinal),
    constraint batch_rows_within_limit check (row_ordinal between 1 and 100000),
    constraint legacy_id_is_positive check (legacy_id >= 1),
    constraint source_digest_is_sha256 check (length(source_digest) = 32)
);
comment on table legacy_adoption_tasks is
    'Each row names the panel''s row that an adopted task came from.';
comment on column legacy_adoption_tasks.subscription_id is
    'This is the panel''s subscription id. It has no foreign key, since the panel may have deleted '
    'the subscription.';
comment on column legacy_adoption_tasks.row_ordinal is 'The row''s place in the panel, from 1.';
comment on column legacy_adoption_tasks.legacy_created_at is
    'With legacy_id, this tells the rows of one panel from those of another.';

create function legacy_adoption_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from added
    where audit_key
        is distinct from (select audit_key from open_batch where operation = 'task.adopt');
    return null;
end $$;
comment on function legacy_adoption_tasks_guard is
    'This guard lets a task''s provenance be written only in the open adoption batch.';

create trigger guard after insert on legacy_adoption_tasks referencing new table as added
execute function legacy_adoption_tasks_guard();

create trigger append_only before update or delete or truncate on legacy_adoption_tasks
execute function refuse_change();

create function adoption_only_creates() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('adoption_only_creates') from open_batch
    where operation = 'task.adopt' and exists (select from added where revision > 1);
    return null;
end $$;
comment on function adoption_only_creates is
    'This guard keeps an adoption from revising a task or trigger that already exists.';

create trigger adoption_only_creates after insert on task_revisions
referencing new table as added execute function adoption_only_creates();

create trigger adoption_only_creates after insert on trigger_revisions
referencing new table as added execute function adoption_only_creates();

create function adoption_contents(
    batch_key bigint, batch_id text,
    out task_count bigint, out provenance_count bigint, out matching_count bigint,
    out last_row_ordinal integer, out task_ids_are_derived boolean, out task_set bytea,
    out trigger_count bigint, out trigger_ids_are_derived boolean, out trigger_set bytea
)
-- One pass over each table, whatever the statistics say of a batch that they have not seen.
language sql stable security definer set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
    with origin as not materialized (
        select * from legacy_adoption_tasks where audit_key = batch_key
    )
    select *
    from (
        select
            count(task.task_key), count(origin.task_key),
            count(*) filter (
                where task.task_id = 'legacy-cron:' || origin.legacy_id and origin.disposition
                    = case kind when 'shell' then 'adopt_shell_compatibility' else 'adopt' end
            ),
            coalesce(max(row_ordinal), 0),
            bool_and(mutation_id = revision_mutation_id(batch_id, row_ordinal, 0)) is not false,
            sha256(coalesce(string_agg(content_digest, '' order by row_ordinal), ''))
        from (
            select * from task_revisions join execution_revisions using (execution_key)
            where audit_key = batch_key
        ) as task
        full join origin using (task_key)
    ) as tasks, (
        select
            count(*),
            bool_and(mutation_id = revision_mutation_id(batch_id, row_ordinal, trigger_no))
                is not false,
            sha256(coalesce(string_agg(content_digest, '' order by row_ordinal, trigger_no), ''))
        from origin join trigger_revisions using (task_key)
        where task_revision = 1
    ) as triggers;
$$;
comment on function adoption_contents is
    'This function returns what a batch really holds. The seal and store_faults compare the ledger '
    'with it.';

create function publication_digest(ledger legacy_adoptions, task_set bytea, trigger_set bytea)
returns bytea
stable parallel safe
return digest('publication', concat_ws(
    E'\n', ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    encode(ledger.plan_digest, 'hex'), encode(ledger.inventory_digest, 'hex'),
    encode(ledger.decision_set_digest, 'hex'), encode(ledger.receipt_digest, 'hex'),
    encode(ledger.authorization_file_digest, 'hex'),
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    encode(task_set, 'hex'), encode(trigger_set, 'hex')
));
comment on function publication_digest is
    'This function computes an adoption''s digest from its ledger row and the digests of its '
    'tasks and triggers.';

create view held_tasks as
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;
comment on view held_tasks is
    'This view lists the adopted tasks whose panel had Envs that the Project does not have yet. '
    'They do not start.';

create view adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    encode(ledger.plan_digest, 'hex') as plan_digest,
    encode(ledger.inventory_digest, 'hex') as inventory_digest,
    encode(ledger.decision_set_digest, 'hex') as decision_set_digest,
    encode(ledger.receipt_digest, 'hex') as receipt_digest,
    encode(ledger.authorization_file_digest, 'hex') as authorization_file_digest,
    encode(ledger.publication_digest, 'hex') as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);
comment on view adoption_ledger is
    'This view shows each published adoption, with its reviewer, its counts and its digests in '
    'hex.';

create view task_provenance with (security_barrier) as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    encode(origin.source_digest, 'hex') as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key)
where task.project_id = any (array(table own_projects));
comment on view task_provenance is
    'This view shows the panel row and the batch that each adopted task came from.';

create view trigger_provenance with (security_barrier) as
select
    origin.task_key, first.trigger_no, origin.project_id,
    origin.task_id || ':cron:' || first.trigger_no as trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    case first.trigger_no
        when 1 then 'schedule' else 'extra_schedules[' || first.trigger_no - 2 || ']'
    end as source_field
from task_provenance as origin
join trigger_revisions as first on first.task_key = origin.task_key and first.task_revision = 1;
comment on view trigger_provenance is
    'This view shows the panel row that each adopted trigger came from. The trigger''s number '
    'says which of the row''s schedules it was.';

create view own_batches with (security_barrier) as
select * from adoption_ledger
where project_id = any (array(select project_id from allowed_operations('ledger.read')));
comment on view own_batches is
    'This view shows adoption_ledger for the Projects whose ledger the acting subject may read.';
