-- The adoption ledger, and where each adopted task came from.
--
-- An allowed task.adopt event opens a batch, and its ledger row seals it.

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

create table subscription_revisions (
    -- Where scripts came from, without anything that may hold a credential. Nothing is pulled.
    project_id        text    not null,
    subscription_id   integer not null,  -- the panel's
    revision          integer not null,
    legacy_created_at text,
    name              text,
    alias             text,
    kind              text,
    url               text,
    branch            text,
    whitelist         text,
    blacklist         text,
    dependences       text,
    extensions        text,
    schedule          text,
    enabled           integer not null,
    spec_json         text    not null,
    audit_key         integer not null,
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
    constraint adoption_only_creates check (revision = 1),
    constraint subscription_url_has_no_credential check (
        -- No query, and no @ before the first slash of the path.
        url not glob '*[?#]*'
        and instr(replace(url, '://', '') || '/', '/') < instr(replace(url, '://', '') || '/@', '@')
    ),
    constraint subscription_json_is_canonical check (
        spec_json = json_object(
            'alias', alias, 'blacklist', blacklist, 'branch', branch, 'dependences', dependences,
            'enabled', json(iif(enabled, 'true', 'false')), 'extensions', extensions, 'kind', kind,
            'name', name, 'schedule', schedule, 'url', url, 'whitelist', whitelist
        )
    )
) strict, without rowid;

create trigger subscription_revisions_guard before insert on subscription_revisions
begin
    select raise(abort, 'subscription_id_is_unique')
    from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where (new.audit_key, new.project_id, 'task.adopt')
        not in (select audit_key, project_id, operation from open_batch);
end;

create trigger subscription_revisions_no_update before update on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

create trigger subscription_revisions_no_delete before delete on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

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
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;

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
