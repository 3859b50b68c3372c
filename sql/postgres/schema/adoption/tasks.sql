-- Publishing a reviewed batch. In one SERIALIZABLE transaction, call:
--
--   begin_adoption       once. If it returns true, it was a replay, and there is no more to do.
--   adopt_tasks          for each chunk of adopted rows
--   adopt_triggers       for their schedules
--   adopt_subscriptions  for the new ones, if they are mapped
--   seal_adoption        once
--
-- A chunk is one array for each of the columns that SQLite's routine takes. The caller brings the
-- digests and mutation ids that it expects; the guards recompute each one.

create function check_batch_size(row_count bigint, trigger_count bigint) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('batch_rows_within_limit') where row_count > 100000;
    select refuse('batch_triggers_within_limit') where trigger_count > 500000;
$$;
comment on function check_batch_size is
    'This routine refuses a batch that would pass the ledger''s limits, before the work is done.';

create function check_decision(
    reviewer_id text, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('publisher_is_the_reviewer') where reviewer_id is distinct from session_user;
    select refuse('decision_lifetime_in_range')
    where (expires_at_ms - issued_at_ms between 1 and 30 * 60000) is not true;
    select refuse('decision_not_yet_valid') where started_at_ms < issued_at_ms;
    select refuse('decision_expired') where (started_at_ms < expires_at_ms) is not true;
$$;
comment on function check_decision is
    'This routine checks that a signed decision may create anything. Its life is judged as of when '
    'the work began.';

create function begin_adoption(
    mutation_id uuid, decision_id uuid, project_id text, profile text,
    plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea,
    authorization_file_digest bytea,
    row_count integer, task_count integer, trigger_count integer, skipped_count integer,
    reviewer_id text,
    project_version integer, binding_version integer,              -- as allowed_fence gave them
    issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint  -- when publishing began
) returns boolean
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_variable
begin
    perform require_serializable();
    perform lock_project(project_id, 'task.adopt');
    perform refuse('project_fence_changed')
    where not exists (
        select from projects as project
        where project.project_id = project_id and project.version = project_version
    );
    perform refuse('binding_fence_changed')
    where not exists (
        select from allowed_fence(project_id, 'task.adopt') as fence
        where fence.binding_version = binding_version
    );

    -- An exact replay ends here, expired or not, and writes nothing.
    if exists (
        select from legacy_adoptions as l
        where (
            l.mutation_id, l.decision_id, l.project_id, l.profile, l.plan_digest,
            l.inventory_digest, l.decision_set_digest, l.receipt_digest,
            l.authorization_file_digest, l.row_count, l.task_count, l.trigger_count, l.skipped_count
        ) = (
            mutation_id, decision_id, project_id, profile, plan_digest,
            inventory_digest, decision_set_digest, receipt_digest,
            authorization_file_digest, row_count, task_count, trigger_count, skipped_count
        )
    ) then
        return true;
    end if;
    perform refuse('mutation_conflict') from audit_events where event_id = mutation_id;
    perform refuse('decision_conflict')
    from legacy_adoptions as l where l.decision_id = decision_id;

    perform check_decision(reviewer_id, issued_at_ms, expires_at_ms, started_at_ms);
    perform check_batch_size(row_count, trigger_count);

    perform record_decision(mutation_id, 'task.adopt', project_id, decision_id::text);
    return false;
end $$;
comment on function begin_adoption is
    'This routine rechecks the fence, answers a replay, refuses a conflict, and else opens the '
    'batch.';

create function adopt_tasks(
    row_ordinal integer[], legacy_id bigint[], legacy_created_at text[], source_digest bytea[],
    disposition text[], subscription_id bigint[], name text[], enabled boolean[],
    labels_json text[], spec_json text[], mutation_id bytea[], content_digest bytea[]
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    batch record;
    rule  text;
begin
    select audit_key, project_id, recipe_key into batch
    from open_batch join current_environments using (project_id) where operation = 'task.adopt';
    perform refuse('write_is_in_open_batch') where not found;
    with candidate as materialized (
        select
            nextval('task_revisions_task_key_seq') as task_key,
            nextval('execution_revisions_execution_key_seq') as execution_key, *
        from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) as given (
            row_ordinal, legacy_id, legacy_created_at, source_digest, disposition, subscription_id,
            name, enabled, labels_json, spec_json, mutation_id, content_digest
        )
    ),
    executions as (
        insert into execution_revisions
        select
            candidate.execution_key, timeout_ms, kind, command, args_json, mode, account_variable,
            account_list, before_hook, after_hook, work_dir, log_name, overlap, candidate.spec_json
        from candidate, parse_task_spec(candidate.spec_json)
    ),
    origins as (
        insert into legacy_adoption_tasks (
            task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest,
            disposition, subscription_id
        )
        select
            task_key, batch.audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest,
            disposition, subscription_id
        from candidate
    )
    insert into task_revisions (
        task_key, revision, project_id, task_id, name, labels_json, enabled,
        execution_key, recipe_key, mutation_id, content_digest, audit_key
    )
    select
        task_key, 1, batch.project_id, 'legacy-cron:' || legacy_id, name, labels_json, enabled,
        execution_key, batch.recipe_key, mutation_id, content_digest, batch.audit_key
    from candidate;
exception when integrity_constraint_violation or data_exception then
    -- The error would print the row, and so its command, to the caller and in the server's log.
    get stacked diagnostics rule = constraint_name;
    perform refuse(
        coalesce(nullif(rule, ''), 'task_spec_json_is_canonical'),
        (
            select json_build_object('at_row', id) from unnest($2) as id
            join tasks on project_id = batch.project_id and task_id = 'legacy-cron:' || id
            where rule = 'task_id_is_unique' order by id limit 1
        )
    );
end $$;
comment on function adopt_tasks is
    'This routine writes a chunk of tasks, with their provenance, in the open batch.';

create function adopt_triggers(
    row_ordinal integer[], trigger_no integer[], spec_json text[],
    mutation_id bytea[], content_digest bytea[]
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off set enable_nestloop = off set enable_mergejoin = off as $$
#variable_conflict use_column
declare
    batch_key bigint := (select audit_key from open_batch where operation = 'task.adopt');
begin
    perform refuse('write_is_in_open_batch') where batch_key is null;
    insert into trigger_revisions (
        task_key, trigger_no, revision, task_revision, enabled,
        kind, expression, timezone, misfire_policy, spec_json, mutation_id, content_digest
    )
    select
        origin.task_key, trigger_no, 1, 1, true,
        spec ->> 'kind', spec ->> 'expression', spec ->> 'timezone', spec ->> 'misfirePolicy',
        spec_json, mutation_id, content_digest
    from (
        select *, spec_json::jsonb as spec
        from unnest($1, $2, $3, $4, $5)
            as given (row_ordinal, trigger_no, spec_json, mutation_id, content_digest)
        offset 0
    ) as candidate
    left join legacy_adoption_tasks as origin
        on origin.audit_key = batch_key and origin.row_ordinal = candidate.row_ordinal
       and origin.row_ordinal between $1[1] and $1[cardinality($1)];
end $$;
comment on function adopt_triggers is
    'This routine writes a chunk of triggers, in the order of their rows, for tasks of the open '
    'batch.';

create function adopt_subscriptions(
    subscription_id bigint[], legacy_created_at text[], spec_json text[]
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    insert into subscription_revisions
    select
        project_id, given.id, 1, given.created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', (spec ->> 'enabled')::boolean, given.spec_json, audit_key
    from open_batch, unnest($1, $2, $3) as given (id, created_at, spec_json),
    lateral (select given.spec_json::jsonb as spec) as parsed;
$$;
comment on function adopt_subscriptions is
    'This routine writes the first revision of each adopted subscription, in the open batch.';

create function seal_adoption(
    mutation_id uuid, decision_id uuid, project_id text, profile text,
    plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea,
    authorization_file_digest bytea,
    row_count integer, task_count integer, trigger_count integer, skipped_count integer,
    publication_digest bytea, subscription_count integer, last_legacy_id bigint, awaits_envs boolean
) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('ledger_seals_open_batch') where not exists (select from open_batch);
    insert into legacy_adoptions values (
        (select audit_key from open_batch), mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count,
        subscription_count, last_legacy_id, awaits_envs, (select now_ms from clock)
    );
$$;
comment on function seal_adoption is
    'This routine writes the ledger row, whose guard counts the batch.';
