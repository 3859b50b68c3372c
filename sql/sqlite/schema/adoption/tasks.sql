-- Publishing a reviewed batch. In one BEGIN IMMEDIATE transaction, call:
--
--   begin_adoption     once. If legacy_adoptions already has the mutation id, it was a replay.
--   adopt_task         for each adopted row
--   adopt_trigger      for each of its schedules
--   adopt_subscription for each new one, if they are mapped
--   seal_adoption      once
--
-- SQLite has no SHA-256, so the caller brings digests and mutation ids. `cronledger verify`
-- recomputes them.

create view check_batch_size (row_count, trigger_count) as
-- The ledger's caps, for a caller that wants to know before it does the work.
select null, null where false;

create trigger check_batch_size_body instead of insert on check_batch_size
begin
    select raise(abort, 'batch_rows_within_limit') where new.row_count > 100000;
    select raise(abort, 'batch_triggers_within_limit') where new.trigger_count > 500000;
end;

create view check_decision (subject_id, reviewer_id, issued_at_ms, expires_at_ms, started_at_ms) as
-- Whether a signed decision may create anything. Its life is judged as of when the work began.
select null, null, null, null, null where false;

create trigger check_decision_body instead of insert on check_decision
begin
    select raise(abort, 'publisher_is_the_reviewer')
    where (new.subject_id = new.reviewer_id) is not true;
    select raise(abort, 'decision_lifetime_in_range')
    where (new.expires_at_ms - new.issued_at_ms between 1 and 30 * 60000) is not true;
    select raise(abort, 'decision_not_yet_valid') where new.started_at_ms < new.issued_at_ms;
    select raise(abort, 'decision_expired')
    where (new.started_at_ms < new.expires_at_ms) is not true;
end;

-- This routine rechecks the fence, answers a replay, refuses a conflict, and else opens the batch.
create view begin_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count,
    subject_id, reviewer_id,
    project_version, binding_version,           -- the fence, as policy_decisions gave it
    issued_at_ms, expires_at_ms, started_at_ms  -- the decision's life, and when publishing began
) as
select
    null, null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null, null, null
where false;

create trigger begin_adoption_body instead of insert on begin_adoption
begin
    select raise(abort, 'project_fence_changed')
    where not exists (
        select 1 from projects where project_id = new.project_id and version = new.project_version
    );
    select raise(abort, 'binding_fence_changed')
    where not exists (
        select 1 from policy_decisions
        where project_id = new.project_id and subject_id = new.subject_id
          and operation = 'task.adopt' and outcome = 'allowed'
          and binding_version = new.binding_version
    );

    -- An exact replay ends here, expired or not, and writes nothing.
    select raise(ignore)
    from legacy_adoptions
    where (
        mutation_id, decision_id, project_id, profile, plan_digest, inventory_digest,
        decision_set_digest, receipt_digest, authorization_file_digest,
        row_count, task_count, trigger_count, skipped_count
    ) = (
        new.mutation_id, new.decision_id, new.project_id, new.profile, new.plan_digest,
        new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count
    );
    select raise(abort, 'mutation_conflict') from audit_events where event_id = new.mutation_id;
    select raise(abort, 'decision_conflict')
    from legacy_adoptions where decision_id = new.decision_id;

    insert into check_decision
    values (
        new.subject_id, new.reviewer_id, new.issued_at_ms, new.expires_at_ms, new.started_at_ms
    );
    insert into check_batch_size values (new.row_count, new.trigger_count);

    insert into record_decision
    values (new.mutation_id, 'task.adopt', new.project_id, new.subject_id, new.decision_id);
end;

-- This routine writes one adopted task, with its provenance, in the open batch.
create view adopt_task (
    row_ordinal, legacy_id, legacy_created_at, source_digest, disposition, subscription_id,
    name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;

create trigger adopt_task_body instead of insert on adopt_task
begin
    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    values (
        new.spec_json ->> '$.kind', new.spec_json ->> '$.command', new.spec_json -> '$.args',
        new.spec_json ->> '$.mode', new.spec_json ->> '$.accountVariable',
        new.spec_json ->> '$.accountList', new.spec_json ->> '$.timeoutMs',
        new.spec_json ->> '$.beforeHook', new.spec_json ->> '$.afterHook',
        new.spec_json ->> '$.workDir', new.spec_json ->> '$.logName',
        new.spec_json ->> '$.overlap', new.spec_json
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;

    -- VALUES, not SELECT: SQLite would pass each selected row through a temporary table.
    insert into task_revisions (
        task_key, revision, project_id, task_id, name, labels_json, enabled,
        execution_key, recipe_key, mutation_id, content_digest, audit_key
    )
    values (
        (select coalesce(max(task_key), 0) + 1 from tasks), 1,
        (select project_id from current_authority), 'legacy-cron:' || new.legacy_id,
        new.name, new.labels_json, new.enabled,
        last_insert_rowid(),
        coalesce((
            select recipe_key from environments
            where project_id = (select project_id from current_authority)
            order by position desc limit 1
        ), 1),
        new.mutation_id, new.content_digest, (select audit_key from newest_write)
    );
    insert into legacy_adoption_tasks (
        task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest, disposition,
        subscription_id
    )
    values (
        (select max(task_key) from tasks), (select audit_key from newest_write),
        new.row_ordinal, new.legacy_id, new.legacy_created_at, new.source_digest, new.disposition,
        new.subscription_id
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- This routine writes one trigger of a task that the open batch has adopted.
create view adopt_trigger (row_ordinal, trigger_no, spec_json, mutation_id, content_digest) as
select null, null, null, null, null where false;

create trigger adopt_trigger_body instead of insert on adopt_trigger
begin
    insert into trigger_revisions (
        task_key, trigger_no, revision, task_revision, enabled,
        kind, expression, timezone, misfire_policy, spec_json, mutation_id, content_digest
    )
    values (
        (
            select task_key from legacy_adoption_tasks
            where audit_key = (select audit_key from newest_write) and row_ordinal = new.row_ordinal
        ),
        new.trigger_no, 1, 1, true,
        new.spec_json ->> '$.kind', new.spec_json ->> '$.expression',
        new.spec_json ->> '$.timezone', new.spec_json ->> '$.misfirePolicy',
        new.spec_json, new.mutation_id, new.content_digest
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- This routine writes the first revision of an adopted subscription, in the open batch.
create view adopt_subscription (subscription_id, legacy_created_at, spec_json) as
select null, null, null where false;

create trigger adopt_subscription_body instead of insert on adopt_subscription
begin
    insert into put_subscription
    values (new.subscription_id, 0, new.legacy_created_at, new.spec_json, null);
end;

-- This routine writes the ledger row, whose guard counts the batch.
create view seal_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count, publication_digest,
    subscription_count, last_legacy_id, awaits_envs
) as
select
    null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null
where false;

create trigger seal_adoption_body instead of insert on seal_adoption
begin
    insert into legacy_adoptions (
        audit_key, mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count,
        subscription_count, last_legacy_id, awaits_envs, created_at_ms
    )
    values (
        (select audit_key from audit_events where event_id = new.mutation_id),
        new.mutation_id, new.decision_id, new.project_id, new.profile,
        new.plan_digest, new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest, new.publication_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count,
        new.subscription_count, new.last_legacy_id, new.awaits_envs, (select now_ms from clock)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
