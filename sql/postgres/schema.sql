-- Today's schema, as pg_dump 15 prints it. Generated from migrations/ and grants/ by `make generated`.


CREATE SCHEMA ql3;

COMMENT ON SCHEMA ql3 IS 'cronledger: revisioned, audited tasks. Write through its routines.';

CREATE TYPE ql3.settled_claim AS (
	task_key bigint,
	trigger_no integer,
	revision integer,
	task_revision integer,
	due_at_ms bigint,
	armed boolean,
	missed boolean,
	next_ms bigint,
	passed_over integer
);

CREATE FUNCTION ql3.abandoned_pull_retries_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform tell_of_failed_pull(new.project_id, new.subscription_id);
    return null;
end $$;

COMMENT ON FUNCTION ql3.abandoned_pull_retries_tell() IS 'This trigger tells of a failed pull whose retry was cancelled.';

CREATE FUNCTION ql3.abandoned_retries_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform tell_of_failure(new.after_run_id);
    return null;
end $$;

COMMENT ON FUNCTION ql3.abandoned_retries_tell() IS 'This trigger tells of a failure whose retry was cancelled or skipped.';

CREATE FUNCTION ql3.account_losses_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('loss_is_noted_once') from account_losses
    where project_id = new.project_id and row_id = new.row_id and not is_over;
    perform refuse('loss_is_a_programs_change')
    where not exists (
        select from current_env_change
        where audit_key = new.audit_key and project_id = new.project_id and is_by_a_program
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.account_losses_guard() IS 'This guard checks that a loss is written with the version by which a script or an app caused it, and that its row is not lost already.';

CREATE FUNCTION ql3.act_on_task(act text, task text, project_id text, schedule text, timezone text) RETURNS TABLE(outcome text, task_id text, revision integer, message text, event_id uuid)
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    head    tasks := task_named(task, project_id);
    event   audit_events;
    changed boolean;
begin
    task_id := head.task_id;
    event_id := gen_random_uuid();
    begin
        if act = 'start' then
            event := start_tasks(event_id, head.project_id, task_id, array[head.task_key]);
        else
            event := begin_change_set(event_id, head.project_id, 'task.' || act, task_id);
        end if;
        if event.outcome <> 'allowed' then
            outcome := event.outcome;
            message := format(
                'You may not %s this task (%s). Ask an owner of %s.',
                act, event.reason, head.project_id
            );
        elsif (select archived from task_overview where task_key = head.task_key) then
            raise object_not_in_prerequisite_state using
                message = format('The task %s is archived.', task_id),
                hint = 'Bring it back with `cronledger task restore`.';
        elsif act = 'start' then
            outcome := 'queued';
            message := 'A run waits for the next free node.';
        else
            if act = 'edit' then
                changed := reschedule_task(head.task_key, schedule, timezone);
            else
                changed := count(*) > 0 from change_task_states(act, array[head.task_key]);
            end if;
            if not changed then
                raise sqlstate 'QL000';  -- which takes the audit event back
            end if;
            perform seal_change_set(event_id);
            outcome := 'changed';
            message := format('The task is %sd.', case act when 'edit' then 'reschedule' else act end);
        end if;
    exception when sqlstate 'QL000' then
        outcome := 'unchanged';
        message := 'The task is that way already.';
        event_id := null;
    end;
    revision := (select tasks.revision from tasks where task_key = head.task_key);
    return next;
end $$;

COMMENT ON FUNCTION ql3.act_on_task(act text, task text, project_id text, schedule text, timezone text) IS 'This routine enables, disables, reschedules or starts one task, and says what came of it.';

CREATE FUNCTION ql3.acting_subject() RETURNS text
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    -- The token itself, since a login can put what it likes in a setting.
    token text := nullif(current_setting('ql3.token', true), '');
begin
    if token is not null then
        return (live_token(token)).subject_id;
    end if;
    if current_setting('role') = 'ql3_gateway'
        or pg_has_role(session_user, 'ql3_gateway', 'member') and not exists (
            select from unnest(array['ql3_admin', 'ql3_automation_manager', 'ql3_operator']) as job
            where pg_has_role(session_user, job, 'member')
        )
    then
        return null;
    end if;
    return session_user;
end $$;

COMMENT ON FUNCTION ql3.acting_subject() IS 'This function returns the holder of the token that this transaction presented, or else the login. It is null for a dead token, and for a gateway with none.';

CREATE FUNCTION ql3.acts_as_a_node() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (pg_has_role(SESSION_USER, 'ql3_runtime'::name, 'member'::text) AND (current_setting('role'::text) <> 'ql3_gateway'::text) AND (COALESCE(current_setting('ql3.token'::text, true), ''::text) = ''::text));

COMMENT ON FUNCTION ql3.acts_as_a_node() IS 'This function says whether the login is a member of ql3_runtime that acts for itself, and not as the gateway or for a token.';

CREATE FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    insert into checkpoint_keys
    select
        key_id, encode(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'),
        subject_for($2),
        (select audit_key from current_authority where operation = 'ledger.accept_loss')
    from encode(sha256(proof), 'hex') as key_id;
$_$;

COMMENT ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) IS 'This routine adds a key. Any but the first must follow begin_checkpoint of ledger.accept_loss, in the same transaction.';

CREATE FUNCTION ql3.add_first_user() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    insert into subjects (subject_id, kind) values (session_user, 'user');
$$;

COMMENT ON FUNCTION ql3.add_first_user() IS 'This routine makes the login the first user of a new store.';

CREATE TABLE ql3.audit_events (
    audit_key bigint NOT NULL,
    event_id uuid NOT NULL,
    operation text NOT NULL,
    project_id text COLLATE pg_catalog."C",
    subject_id text NOT NULL COLLATE pg_catalog."C",
    target text,
    outcome text NOT NULL,
    reason text NOT NULL,
    project_version integer,
    binding_version integer,
    occurred_at_ms bigint NOT NULL,
    transaction_id xid8 DEFAULT pg_current_xact_id() NOT NULL,
    CONSTRAINT audit_names_are_short CHECK ((GREATEST(length(operation), length(subject_id), length(project_id), length(target)) <= 255))
);

COMMENT ON TABLE ql3.audit_events IS 'Each row is a decision of the policy. There are no foreign keys: a refusal may name what does not exist.';

COMMENT ON COLUMN ql3.audit_events.project_id IS 'This is null for an operation on the whole store.';

COMMENT ON COLUMN ql3.audit_events.target IS 'The id of what the operation is about.';

COMMENT ON COLUMN ql3.audit_events.project_version IS 'With binding_version, this records the state of the Project and the role that the policy judged.';

CREATE TABLE ql3.change_sets (
    audit_key bigint NOT NULL,
    task_count integer NOT NULL,
    trigger_count integer NOT NULL,
    subscription_count integer NOT NULL,
    setting_count integer NOT NULL,
    CONSTRAINT change_set_tasks_within_limit CHECK ((task_count <= 100000))
);

COMMENT ON TABLE ql3.change_sets IS 'Each row seals the batch that an everyday write opened, and counts it.';

CREATE TABLE ql3.env_steps (
    audit_key bigint NOT NULL,
    plan_key bigint NOT NULL,
    operation text NOT NULL,
    task_count integer NOT NULL,
    trigger_count integer NOT NULL,
    created_at_ms bigint NOT NULL
);

COMMENT ON TABLE ql3.env_steps IS 'Each row seals an application, a rollback or a completion, and decides whether a call is a replay.';

CREATE TABLE ql3.legacy_adoptions (
    audit_key bigint NOT NULL,
    mutation_id uuid NOT NULL,
    decision_id uuid NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    profile text NOT NULL,
    plan_digest bytea NOT NULL,
    inventory_digest bytea NOT NULL,
    decision_set_digest bytea NOT NULL,
    receipt_digest bytea NOT NULL,
    authorization_file_digest bytea NOT NULL,
    publication_digest bytea NOT NULL,
    row_count integer NOT NULL,
    task_count integer NOT NULL,
    trigger_count integer NOT NULL,
    skipped_count integer NOT NULL,
    subscription_count integer NOT NULL,
    last_legacy_id bigint NOT NULL,
    awaits_envs boolean NOT NULL,
    created_at_ms bigint NOT NULL,
    CONSTRAINT batch_rows_within_limit CHECK ((row_count <= 100000)),
    CONSTRAINT batch_triggers_within_limit CHECK ((trigger_count <= 500000)),
    CONSTRAINT ledger_conserves_rows CHECK (((skipped_count >= 0) AND (row_count = (task_count + skipped_count)))),
    CONSTRAINT ledger_digests_are_sha256 CHECK (((length(plan_digest) = 32) AND (length(inventory_digest) = 32) AND (length(decision_set_digest) = 32) AND (length(receipt_digest) = 32) AND (length(authorization_file_digest) = 32) AND (length(publication_digest) = 32)))
);

COMMENT ON TABLE ql3.legacy_adoptions IS 'Each row is a published batch, and decides whether a call is a replay.';

COMMENT ON COLUMN ql3.legacy_adoptions.mutation_id IS 'The event_id of the batch''s audit event.';

COMMENT ON COLUMN ql3.legacy_adoptions.publication_digest IS 'This digest covers the ledger row and every content digest of its batch.';

COMMENT ON COLUMN ql3.legacy_adoptions.last_legacy_id IS 'A row with a higher id is new since this review.';

COMMENT ON COLUMN ql3.legacy_adoptions.awaits_envs IS 'If this is true, the batch''s tasks are held until the Envs are migrated.';

CREATE TABLE ql3.operations (
    operation text NOT NULL,
    permission text NOT NULL,
    scope text,
    allowed_when_archived boolean NOT NULL,
    is_read boolean NOT NULL,
    batch_kind text,
    task_change text,
    revises text,
    CONSTRAINT batch_kind_is_known CHECK ((batch_kind = ANY (ARRAY['adoption'::text, 'env_step'::text, 'change_set'::text]))),
    CONSTRAINT read_writes_nothing CHECK (((NOT is_read) OR (COALESCE(batch_kind, revises) IS NULL))),
    CONSTRAINT task_change_is_known CHECK ((task_change = ANY (ARRAY['add'::text, 'edit'::text, 'enable'::text, 'disable'::text, 'archive'::text, 'restore'::text, 'reconcile'::text]))),
    CONSTRAINT task_change_needs_a_change_set CHECK (((task_change IS NULL) OR (NOT (batch_kind IS DISTINCT FROM 'change_set'::text))))
);

COMMENT ON TABLE ql3.operations IS 'Each row is an operation that can be asked for. Only migrations add rows.';

COMMENT ON COLUMN ql3.operations.permission IS 'A user''s role must have this permission.';

COMMENT ON COLUMN ql3.operations.scope IS 'An app or a run must have this scope. It is null if no scope names the operation.';

COMMENT ON COLUMN ql3.operations.batch_kind IS 'The operation opens a batch of this kind, or none if this is null.';

COMMENT ON COLUMN ql3.operations.task_change IS 'The operation''s change set may do this to a task.';

COMMENT ON COLUMN ql3.operations.revises IS 'The operation may append revisions of this kind of thing, besides tasks.';

CREATE VIEW ql3.batches AS
 SELECT event.audit_key,
    event.event_id AS mutation_id,
    event.operation,
    event.project_id,
    event.target,
        CASE operations.batch_kind
            WHEN 'adoption'::text THEN (EXISTS ( SELECT
               FROM ql3.legacy_adoptions
              WHERE (legacy_adoptions.audit_key = event.audit_key)))
            WHEN 'env_step'::text THEN (EXISTS ( SELECT
               FROM ql3.env_steps
              WHERE (env_steps.audit_key = event.audit_key)))
            ELSE (EXISTS ( SELECT
               FROM ql3.change_sets
              WHERE (change_sets.audit_key = event.audit_key)))
        END AS sealed,
    operations.batch_kind,
    operations.task_change
   FROM (ql3.audit_events event
     JOIN ql3.operations USING (operation))
  WHERE ((event.outcome = 'allowed'::text) AND (operations.batch_kind IS NOT NULL));

COMMENT ON VIEW ql3.batches IS 'This view shows each allowed audit event that opened a batch, and whether the batch is sealed.';

CREATE VIEW ql3.clock AS
 SELECT (floor((EXTRACT(epoch FROM transaction_timestamp()) * (1000)::numeric)))::bigint AS now_ms;

COMMENT ON VIEW ql3.clock IS 'This view has one row: the start of the transaction, in milliseconds since 1970.';

CREATE VIEW ql3.write_dates AS
 SELECT clock.now_ms AS earliest_ms,
    (GREATEST(clock.now_ms, (floor((EXTRACT(epoch FROM statement_timestamp()) * (1000)::numeric)))::bigint) + 60000) AS latest_ms
   FROM ql3.clock;

COMMENT ON VIEW ql3.write_dates IS 'This view has one row: the range in which this transaction''s writes can be dated. The clock is the transaction''s start, and others may have written since.';

CREATE VIEW ql3.current_authority AS
 SELECT newest.audit_key,
    newest.event_id,
    newest.operation,
    newest.project_id,
    newest.subject_id,
    newest.target
   FROM ( SELECT audit_events.audit_key,
            audit_events.event_id,
            audit_events.operation,
            audit_events.project_id,
            audit_events.subject_id,
            audit_events.target,
            audit_events.outcome,
            audit_events.reason,
            audit_events.project_version,
            audit_events.binding_version,
            audit_events.occurred_at_ms,
            audit_events.transaction_id
           FROM ql3.audit_events
          WHERE ((audit_events.transaction_id = pg_current_xact_id_if_assigned()) AND ((audit_events.occurred_at_ms >= ( SELECT clock.now_ms
                   FROM ql3.clock)) AND (audit_events.occurred_at_ms <= ( SELECT write_dates.latest_ms
                   FROM ql3.write_dates))) AND (NOT (audit_events.operation IN ( SELECT operations.operation
                   FROM ql3.operations
                  WHERE operations.is_read))))
          ORDER BY audit_events.audit_key DESC
         LIMIT 1) newest
  WHERE (newest.outcome = 'allowed'::text);

COMMENT ON VIEW ql3.current_authority IS 'This view shows this transaction''s newest audit event that is not a read, if that event was allowed.';

CREATE VIEW ql3.open_batch AS
 SELECT batches.audit_key,
    batches.mutation_id,
    batches.operation,
    batches.project_id,
    batches.target,
    batches.batch_kind,
    batches.task_change
   FROM ql3.batches
  WHERE ((batches.audit_key = ( SELECT current_authority.audit_key
           FROM ql3.current_authority)) AND (NOT batches.sealed));

COMMENT ON VIEW ql3.open_batch IS 'This view shows the one batch that takes this transaction''s rows, if any.';

CREATE TABLE ql3.pulls (
    project_id text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    pull_no integer NOT NULL,
    commit_id text NOT NULL,
    folder text NOT NULL COLLATE pg_catalog."C",
    content_digest bytea NOT NULL,
    script_count integer NOT NULL,
    audit_key bigint NOT NULL,
    CONSTRAINT commit_id_is_sha1 CHECK ((commit_id ~ '^[0-9a-f]{40}$'::text)),
    CONSTRAINT pull_scripts_within_limit CHECK (((script_count >= 0) AND (script_count <= 20000)))
);

COMMENT ON TABLE ql3.pulls IS 'Each row is a pull that brought something new, with its commit and the digest of its content.';

COMMENT ON COLUMN ql3.pulls.folder IS 'This is the subscription''s folder among the scripts. It is empty for a single file.';

COMMENT ON COLUMN ql3.pulls.content_digest IS 'This digest covers the commit, the files, the scripts and the switches.';

CREATE VIEW ql3.open_pull AS
 SELECT pull.project_id,
    pull.subscription_id,
    pull.pull_no,
    pull.commit_id,
    pull.folder,
    pull.content_digest,
    pull.script_count,
    pull.audit_key,
    open_batch.mutation_id
   FROM (ql3.open_batch
     JOIN ql3.pulls pull USING (audit_key));

COMMENT ON VIEW ql3.open_pull IS 'This view shows the pull of the open change set, if it has one.';

CREATE FUNCTION ql3.add_pulled_tasks(pull ql3.open_pull) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    newest current_environments;
begin
    select * into newest from current_environments where project_id = pull.project_id;
    with wanted as materialized (
        select
            nextval('execution_revisions_execution_key_seq') as execution_key, task_id, script,
            concat(
                '{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],',
                '"beforeHook":null,"command":', json_text(script), ',"kind":"direct",',
                '"logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}'
            ) as spec_json
        from pull_changes where audit_key = pull.audit_key and change = 'add' order by script
    ),
    executions as (
        insert into execution_revisions (
            execution_key, kind, command, args_json, mode, overlap, spec_json
        )
        select execution_key, 'direct', script, '[]', 'plain', 'skip', spec_json from wanted
    )
    insert into task_revisions
    select
        task_key, execution_key, pull.audit_key, 1, newest.recipe_key, true, pull.project_id,
        task_id, name, '{}', revision_mutation_id(pull.mutation_id::text, task_key, 0),
        task_digest(pull.project_id, task_id, name, true, '{}', spec_json, newest.recipe_json)
    from (select nextval('task_revisions_task_key_seq') as task_key, * from wanted) as keyed,
    lateral (
        select name from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and script = keyed.script
        offset 0
    ) as listed;
end $$;

COMMENT ON FUNCTION ql3.add_pulled_tasks(pull ql3.open_pull) IS 'This routine writes the tasks that a pull plans to add.';

CREATE FUNCTION ql3.add_subject(event_id uuid, new_subject_id text, kind text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'user.add', null, new_subject_id);
    insert into subjects (subject_id, kind, audit_key)
    select new_subject_id, kind, audit_key from current_authority;
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = new_subject_id and rolcanlogin);
    select * from audit_events where event_id = add_subject.event_id;
$$;

COMMENT ON FUNCTION ql3.add_subject(event_id uuid, new_subject_id text, kind text) IS 'This routine makes a login known to the policy, as a user or an agent.';

CREATE FUNCTION ql3.added_runs_wake_nodes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from added) then
        notify ql3_work;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.added_runs_wake_nodes() IS 'This trigger wakes the nodes once for a batch of runs. An insert of no row wakes nobody, or two nodes that both skip a locked task would wake each other without a pause.';

CREATE FUNCTION ql3.admit_boot_runs() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    select from tasks where task_key in (select task_key from schedules where kind = 'boot')
    order by task_key for no key update;
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select distinct on (task_key)
        task_key, task_revision, 'boot', trigger_no, revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      );
    select count(hurry_retry(task_key)::text) from waiting_retries join schedules using (task_key)
    where kind = 'boot' and armed;
$$;

COMMENT ON FUNCTION ql3.admit_boot_runs() IS 'This routine queues a run of each task that has an armed boot trigger and no live run. A waiting retry starts in its place.';

CREATE FUNCTION ql3.admit_runs(claims_json jsonb, serving_since_ms bigint) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
declare
    now_ms  bigint := (table clock);
    locked  bigint[] := lock_tasks(array(
        select (claim -> 0)::bigint from jsonb_array_elements(claims_json) as claim
    ));
    claims  settled_claim[];
    settled bigint;
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            case when due_at_ms < serving_since_ms and misfire_policy = 'skip'
                then not catches_up(task_key) else false
            end,
            (claim ->> 3)::bigint, nullif((claim ->> 6)::integer, 0)
        )::settled_claim
        from jsonb_array_elements(claims_json) as claim, lateral (
            select * from schedules
            where task_key = (claim -> 0)::bigint and trigger_no = (claim -> 1)::integer offset 0
        ) as schedule
        where task_key = any (locked) and fence = (claim -> 2)::bigint
          and coalesce(due_at_ms, 0) <= now_ms
    );

    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end, passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select from runs
                where task_key = due.task_key and state = 'queued' and node is null offset 0
            ) as merged
        from unnest(claims) as due where armed and due_at_ms is not null
    ) as due
    on conflict (task_key, trigger_no, scheduled_at_ms) where cause = 'schedule' do nothing;

    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers as head
    set fence = fence + 1, due_at_ms = case when claim.armed then claim.next_ms end,
        cursor_ms = coalesce(head.due_at_ms, greatest(cursor_ms, least(now_ms, claim.next_ms - 1)))
    from unnest(claims) as claim
    where head.task_key = claim.task_key and head.trigger_no = claim.trigger_no;
    get diagnostics settled = row_count;
    update clock_mark set latest_ms = now_ms
    where exists (select from clock_mark where latest_ms < now_ms - 1000 for update skip locked);
    return settled;
end $$;

COMMENT ON FUNCTION ql3.admit_runs(claims_json jsonb, serving_since_ms bigint) IS 'This routine queues the due runs of a list of claims, and advances their triggers. A claim is [task key, trigger number, the fence as read, the next occurrence]. One whose fence has moved is ignored. What fell due before serving_since_ms fell in downtime.';

CREATE FUNCTION ql3.adopt_subscriptions(subscription_id bigint[], legacy_created_at text[], spec_json text[]) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    insert into subscription_revisions
    select
        project_id, given.id, 1, given.created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', (spec ->> 'enabled')::boolean, given.spec_json, audit_key
    from open_batch, unnest($1, $2, $3) as given (id, created_at, spec_json),
    lateral (select given.spec_json::jsonb as spec) as parsed;
$_$;

COMMENT ON FUNCTION ql3.adopt_subscriptions(subscription_id bigint[], legacy_created_at text[], spec_json text[]) IS 'This routine writes the first revision of each adopted subscription, in the open batch.';

CREATE FUNCTION ql3.adopt_tasks(row_ordinal integer[], legacy_id bigint[], legacy_created_at text[], source_digest bytea[], disposition text[], subscription_id bigint[], name text[], enabled boolean[], labels_json text[], spec_json text[], mutation_id bytea[], content_digest bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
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
end $_$;

COMMENT ON FUNCTION ql3.adopt_tasks(row_ordinal integer[], legacy_id bigint[], legacy_created_at text[], source_digest bytea[], disposition text[], subscription_id bigint[], name text[], enabled boolean[], labels_json text[], spec_json text[], mutation_id bytea[], content_digest bytea[]) IS 'This routine writes a chunk of tasks, with their provenance, in the open batch.';

CREATE FUNCTION ql3.adopt_triggers(row_ordinal integer[], trigger_no integer[], spec_json text[], mutation_id bytea[], content_digest bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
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
end $_$;

COMMENT ON FUNCTION ql3.adopt_triggers(row_ordinal integer[], trigger_no integer[], spec_json text[], mutation_id bytea[], content_digest bytea[]) IS 'This routine writes a chunk of triggers, in the order of their rows, for tasks of the open batch.';

CREATE FUNCTION ql3.adoption_contents(batch_key bigint, batch_id text, OUT task_count bigint, OUT provenance_count bigint, OUT matching_count bigint, OUT last_row_ordinal integer, OUT task_ids_are_derived boolean, OUT task_set bytea, OUT trigger_count bigint, OUT trigger_ids_are_derived boolean, OUT trigger_set bytea) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '32MB'
    AS $$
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

COMMENT ON FUNCTION ql3.adoption_contents(batch_key bigint, batch_id text, OUT task_count bigint, OUT provenance_count bigint, OUT matching_count bigint, OUT last_row_ordinal integer, OUT task_ids_are_derived boolean, OUT task_set bytea, OUT trigger_count bigint, OUT trigger_ids_are_derived boolean, OUT trigger_set bytea) IS 'This function returns what a batch really holds. The seal and store_faults compare the ledger with it.';

CREATE FUNCTION ql3.adoption_only_creates() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('adoption_only_creates') from open_batch
    where operation = 'task.adopt' and exists (select from added where revision > 1);
    return null;
end $$;

COMMENT ON FUNCTION ql3.adoption_only_creates() IS 'This guard keeps an adoption from revising a task or trigger that already exists.';

CREATE FUNCTION ql3.allowed_fence(project_id text, operation text) RETURNS TABLE(project_version integer, binding_version integer)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    return query select verdict.project_version, verdict.binding_version
    from policy_verdict($1, $2) as verdict where outcome = 'allowed';
end $_$;

COMMENT ON FUNCTION ql3.allowed_fence(project_id text, operation text) IS 'This function returns the versions of the Project and the binding under which the login is allowed an operation, or no row.';

CREATE FUNCTION ql3.allowed_operations(only_this text DEFAULT NULL::text) RETURNS TABLE(project_id text, operation text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 5
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    return query select own.project_id::text, own.operation::text
    from decisions_for(acting_subject(), only_this) as own
    where outcome = 'allowed' and (only_this is not null or own.project_id is not null);
end $$;

COMMENT ON FUNCTION ql3.allowed_operations(only_this text) IS 'This function lists what the acting subject may do in each Project. Views ask it and not policy_decisions, which takes ten times longer to plan than to run: PL/pgSQL keeps its plans.';

CREATE FUNCTION ql3.app_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and revises = 'app' and target = new.name
    );
    is_there boolean := (new.project_id, new.name) in (select project_id, name from current_apps);
begin
    perform refuse('app_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from app_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('app_is_authorized')
    where allowed is null or exists (select from app_revisions where audit_key = new.audit_key);
    perform refuse('app_name_is_unique') where allowed = 'app.add' and is_there;
    perform refuse('app_exists') where allowed <> 'app.add' and not is_there;
    perform refuse('change_fits_its_operation')
    where (allowed = 'app.remove') <> (new.secret_digest is null);
    perform refuse('app_keeps_its_client_id') from current_apps
    where project_id = new.project_id and name = new.name and client_id <> new.client_id;
    -- A client id is unique in the whole store, which no Project's lock covers.
    perform pg_advisory_xact_lock(x'716c3361'::integer);
    perform refuse('client_id_is_unique') from current_apps
    where client_id = new.client_id and (project_id, name) <> (new.project_id, new.name);
    perform check_scopes(new.scopes);
    return new;
end $$;

COMMENT ON FUNCTION ql3.app_revisions_guard() IS 'This guard checks that an app''s revision comes next in order, is covered by an allowed event of its own and fits that event''s operation.';

CREATE FUNCTION ql3.append_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    source jsonb := intent -> 'source';
    target jsonb := intent -> 'target';
    plan   jsonb := intent || jsonb_build_object('plannedAtMs', (select now_ms from clock));
begin
    perform require_serializable();
    select 'existing', stored.plan_json into status, plan_json
    from cluster_legacy_env_migration_plans as stored where mutation_id = intent ->> 'mutationId';
    if found then
        perform refuse('mutation_conflict')
        where plan_json - 'plannedAtMs' - 'planDigest' <> intent;
        return;
    end if;

    select reason into status
    from record_refusal(gen_random_uuid(), 'env.plan', intent ->> 'projectId');
    if found then
        return;
    end if;

    status := 'created';
    plan_json := plan || jsonb_build_object('planDigest', env_plan_digest(plan));
    insert into cluster_legacy_env_migration_plans values (
        plan ->> 'planId', plan ->> 'mutationId', plan ->> 'projectId', plan_json ->> 'planDigest',
        source ->> 'reconciliationBundleDigest', source ->> 'decisionDigest',
        source ->> 'candidateSetDigest', (source -> 'sourceRowCount')::integer,
        (source -> 'activeRowCount')::integer, (source -> 'disabledRowCount')::integer,
        (source -> 'effectiveBindingCount')::integer,
        target ->> 'secretRef', target ->> 'taskRevisionSetDigest',
        target ->> 'triggerRevisionSetDigest', (target -> 'taskCount')::integer,
        (target -> 'triggerCount')::integer, (target -> 'totalEffectiveBytes')::integer,
        (plan -> 'plannedAtMs')::bigint, plan_json
    )
    -- A row that this snapshot cannot see is then a serialization failure, and a retry replays.
    on conflict do nothing;
    perform refuse('plan_id_is_unique') where not found;
end $$;

COMMENT ON FUNCTION ql3.append_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) IS 'This routine does the work of publish_env_plan.';

CREATE FUNCTION ql3.append_environment(after_position integer, secret_ref text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
begin
    perform refuse('environment_is_authorized') where not exists (select from current_authority);
    insert into context_recipes (secret_ref, recipe_json)
    select $2, '{"secretRef":' || json_text($2) || '}'
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, after_position + 1, $2,
        case operation
            when 'env.keep' then (select recipe_key from context_recipes where secret_ref = $2)
            else recipe_key
        end,
        audit_key
    from current_authority left join current_environments using (project_id);
end $_$;

COMMENT ON FUNCTION ql3.append_environment(after_position integer, secret_ref text) IS 'This routine appends a version of the environment, if the line still ends where the caller read it.';

CREATE FUNCTION ql3.args_are_canonical(args_json text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    return args_json = array_to_json(
        array_remove(array(select json_array_elements_text(args_json::json)), null)
    )::text;
exception when data_exception then
    return false;
end $$;

COMMENT ON FUNCTION ql3.args_are_canonical(args_json text) IS 'This function says whether a text is a canonical JSON array of strings.';

CREATE FUNCTION ql3.as_uuid_v4(hashed bytea) RETURNS bytea
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
begin
    return set_byte(
        set_byte(substr(hashed, 1, 16), 6, get_byte(hashed, 6) & 15 | 64),
        8, get_byte(hashed, 8) & 63 | 128
    );
end $$;

COMMENT ON FUNCTION ql3.as_uuid_v4(hashed bytea) IS 'This function turns the first 16 bytes of a hash into the bytes of a version 4 UUID.';

CREATE FUNCTION ql3.audit_events_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    date_ms bigint := (table clock);
begin
    if new.outcome = 'allowed' and changes_project(new.operation) then
        perform from projects where project_id = new.project_id for no key update;
        date_ms := write_date_ms(new.project_id);
    end if;
    perform refuse('time_is_the_databases') from clock
    where new.occurred_at_ms not in (now_ms, date_ms) or new.transaction_id <> pg_current_xact_id();
    perform refuse('revisions_are_dated_in_order') where new.occurred_at_ms < date_ms;
    perform refuse('audit_subject_is_the_login') where new.subject_id <> subject_for(new.operation);
    if new.outcome = 'allowed' and changes_project(new.operation) then
        update projects set newest_audit_key = new.audit_key where project_id = new.project_id;
    end if;
    perform refuse('audit_states_the_policy_decision')
    from policy_verdict(new.project_id, new.operation) as due
    where (new.outcome, new.reason, new.project_version, new.binding_version)
        is distinct from (due.outcome, due.reason, due.project_version, due.binding_version);
    return new;
end $$;

COMMENT ON FUNCTION ql3.audit_events_guard() IS 'This guard checks that an event names the acting subject, bears the database''s time and states what the policy decides. An allowed write also updates its Project''s row.';

CREATE FUNCTION ql3.audit_lock_out() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform record_decision(gen_random_uuid(), kind || '.lock', project_id, subject_id)
    from locked_logins join token_holders as holder using (kind, login)
    where kind = new.kind and login = new.login and address = new.address
      -- Many addresses that guess at one login are one event in ten minutes.
      and not exists (
          select 1 from audit_events
          where subject_id = 'cronledger/serve'
            and occurred_at_ms between new.failed_at_ms - 600000 and new.failed_at_ms + 600000
            and operation = new.kind || '.lock' and target = holder.subject_id
      );
    return null;
end $$;

COMMENT ON FUNCTION ql3.audit_lock_out() IS 'This trigger audits the failure that locks a login. Only logins that exist have failures.';

CREATE FUNCTION ql3.json_text(value text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN COALESCE((to_json(value))::text, 'null'::text);

COMMENT ON FUNCTION ql3.json_text(value text) IS 'This function writes a text as a JSON string, and NULL as null.';

CREATE FUNCTION ql3.labels_are_canonical(labels_json text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    return labels_json is not distinct from (
        select '{' || string_agg(
            json_text(key) || ':' || json_text(value), ',' order by key collate "C"
        ) || '}'
        from jsonb_each_text(labels_json::jsonb) where key <> '' and value is not null
    );
exception when data_exception then
    return false;
end $$;

COMMENT ON FUNCTION ql3.labels_are_canonical(labels_json text) IS 'This function says whether a text is a canonical JSON object of strings, with sorted keys and no spaces.';

CREATE TABLE ql3.app_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    client_id text NOT NULL COLLATE pg_catalog."C",
    secret_digest bytea,
    scopes text NOT NULL,
    audit_key bigint NOT NULL,
    token_days integer DEFAULT 30 NOT NULL,
    CONSTRAINT app_name_is_printable CHECK (((name ~ '^[^\x01-\x1f\x7f-\x9f]+$'::text) AND (octet_length(name) <= 128))),
    CONSTRAINT client_id_is_well_formed CHECK ((client_id ~ '^[A-Za-z0-9_-]{1,128}$'::text)),
    CONSTRAINT credential_digest_is_sha256 CHECK ((length(secret_digest) = 32)),
    CONSTRAINT token_lifetime_in_range CHECK (((token_days >= 1) AND (token_days <= 3650)))
);

COMMENT ON TABLE ql3.app_revisions IS 'Each row is one revision of an app: its client id, its scopes and the digest of its secret. A revision with no digest removes the app.';

COMMENT ON COLUMN ql3.app_revisions.secret_digest IS 'This is the SHA-256 of the app''s secret. It is null once the app is removed.';

COMMENT ON COLUMN ql3.app_revisions.scopes IS 'The app''s scopes are joined by commas.';

COMMENT ON COLUMN ql3.app_revisions.token_days IS 'Each token of the app lives this many days.';

CREATE TABLE ql3.run_acts (
    audit_key bigint NOT NULL,
    run_id bigint NOT NULL,
    task_key bigint NOT NULL,
    task_revision integer NOT NULL,
    request_key bigint,
    origin_key bigint,
    call_key bigint
);

COMMENT ON TABLE ql3.run_acts IS 'Each row says that an audit event is the act of a run. It outlives the run.';

CREATE VIEW ql3.attributed_events AS
 SELECT event.audit_key,
    event.event_id,
    event.operation,
    event.project_id,
    COALESCE(( SELECT asked.subject_id
           FROM (ql3.run_acts
             JOIN ql3.audit_events asked ON ((asked.audit_key = run_acts.call_key)))
          WHERE (run_acts.audit_key = event.audit_key)), event.subject_id) AS subject_id,
    event.subject_id AS judged_as,
    event.target,
    event.outcome,
    event.reason,
    event.project_version,
    event.binding_version,
    event.occurred_at_ms
   FROM ql3.audit_events event;

COMMENT ON VIEW ql3.attributed_events IS 'This view shows each event under the subject whose act it is. What a node does for a `ql` line is the run''s act, though the policy judged the node or the user of `task run`.';

CREATE TABLE ql3.checkpoints (
    key_id text NOT NULL,
    checkpoint_no bigint NOT NULL,
    audit_key bigint NOT NULL,
    made_at_ms bigint NOT NULL,
    accepts_loss boolean NOT NULL,
    coverage integer NOT NULL,
    spans_json text NOT NULL,
    gaps_json text NOT NULL,
    former_names_json text NOT NULL,
    earlier_digest text,
    rows_digest text NOT NULL,
    digest text NOT NULL,
    CONSTRAINT checkpoint_digests_are_sha256 CHECK (((digest ~ '^[0-9a-f]{64}$'::text) AND (rows_digest ~ '^[0-9a-f]{64}$'::text) AND (earlier_digest ~ '^[0-9a-f]{64}$'::text))),
    CONSTRAINT checkpoint_json_is_well_formed CHECK (((jsonb_typeof((spans_json)::jsonb) = 'array'::text) AND (jsonb_typeof((gaps_json)::jsonb) = 'array'::text) AND (jsonb_typeof((former_names_json)::jsonb) = 'object'::text)))
);

COMMENT ON TABLE ql3.checkpoints IS 'Each row seals the history since the checkpoint before, under a key that is in the home.';

COMMENT ON COLUMN ql3.checkpoints.audit_key IS 'This is the event that began the checkpoint, and the last one that it covers.';

COMMENT ON COLUMN ql3.checkpoints.accepts_loss IS 'This is true if an owner made the checkpoint although the key, or the newest checkpoints, had gone.';

COMMENT ON COLUMN ql3.checkpoints.coverage IS 'The checkpoint covers the branches of covered_rows whose `since` is at most this.';

COMMENT ON COLUMN ql3.checkpoints.spans_json IS 'The audit keys that it covers, as [[first, last], ...].';

COMMENT ON COLUMN ql3.checkpoints.gaps_json IS 'The keys that an open transaction might still commit. The next checkpoint takes them up.';

COMMENT ON COLUMN ql3.checkpoints.former_names_json IS 'After `db copy`, the name by which earlier checkpoints know each user.';

COMMENT ON COLUMN ql3.checkpoints.earlier_digest IS 'This is the digest of the previous checkpoint. It is null for the first.';

COMMENT ON COLUMN ql3.checkpoints.rows_digest IS 'This is the digest of the covered rows in the checkpoint''s spans.';

COMMENT ON COLUMN ql3.checkpoints.digest IS 'This is the digest of all the other columns. It is the one to keep elsewhere.';

CREATE TABLE ql3.event_tasks (
    audit_key bigint NOT NULL,
    task_key bigint NOT NULL
);

COMMENT ON TABLE ql3.event_tasks IS 'Each row is a task that an event started or stopped, or that a refused one asked for.';

CREATE TABLE ql3.grant_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    item text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    is_granted boolean NOT NULL,
    sealed_name text,
    audit_key bigint NOT NULL,
    CONSTRAINT grant_fits_its_holder CHECK (
CASE
    WHEN (holder ~ '^subscription/[0-9]'::text) THEN (kind = ANY (ARRAY['variable'::text, 'read'::text, 'write'::text, 'trust'::text]))
    WHEN (holder ~ '^task/[0-9]'::text) THEN (kind = ANY (ARRAY['variable'::text, 'read'::text, 'write'::text]))
    WHEN (holder = 'project'::text) THEN (kind = ANY (ARRAY['read'::text, 'write'::text, 'trust'::text]))
    ELSE ((holder ~ '^app/.'::text) AND (kind = 'variable'::text))
END),
    CONSTRAINT grant_holds_no_name CHECK (
CASE kind
    WHEN 'variable'::text THEN (((item ~ '^[0-9a-f]{64}$'::text) AND (sealed_name ~ '^[0-9a-f]{57,}$'::text)) IS TRUE)
    ELSE (sealed_name IS NULL)
END),
    CONSTRAINT granted_path_is_absolute CHECK (
CASE kind
    WHEN 'variable'::text THEN true
    WHEN 'trust'::text THEN (item = ''::text)
    ELSE ((item ~ '^/.'::text) AND (length(item) < 4096))
END)
);

COMMENT ON TABLE ql3.grant_revisions IS 'Each row gives a holder one thing, or withholds it. Each variable is judged once for each sandbox, by whether its files mention the name. Only a person changes that later.';

COMMENT ON COLUMN ql3.grant_revisions.holder IS 'A sandbox, or app/CLIENT_ID.';

COMMENT ON COLUMN ql3.grant_revisions.item IS 'A variable''s digest, or a path. Empty for trust.';

COMMENT ON COLUMN ql3.grant_revisions.sealed_name IS 'This is the encrypted name of a variable, or of a pattern such as Ray_*.';

CREATE TABLE ql3.library_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    is_listed boolean NOT NULL,
    audit_key bigint NOT NULL,
    CONSTRAINT library_kind_is_known CHECK ((kind = ANY (ARRAY['node'::text, 'python'::text, 'system'::text]))),
    CONSTRAINT library_name_is_no_option CHECK ((name !~ '^-'::text)),
    CONSTRAINT library_name_is_one_word CHECK ((name !~ '[^!-~]'::text)),
    CONSTRAINT library_name_length_in_range CHECK (((octet_length(name) >= 1) AND (octet_length(name) <= 512)))
);

COMMENT ON TABLE ql3.library_revisions IS 'Each row adds a Node, Python or system library to a Project''s list, or removes it.';

COMMENT ON COLUMN ql3.library_revisions.name IS 'This is the name as the installer takes it, perhaps with a version.';

CREATE TABLE ql3.role_bindings (
    project_id text NOT NULL COLLATE pg_catalog."C",
    subject_id text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    state text NOT NULL,
    role text,
    audit_key bigint NOT NULL,
    CONSTRAINT binding_role_is_known CHECK ((role = ANY (ARRAY['viewer'::text, 'operator'::text, 'admin'::text, 'owner'::text]))),
    CONSTRAINT binding_state_matches_role CHECK ((state =
CASE
    WHEN (role IS NULL) THEN 'revoked'::text
    ELSE 'active'::text
END))
);

COMMENT ON TABLE ql3.role_bindings IS 'Each row is a version of a subject''s role in a Project. The newest version of a binding is the one that counts.';

CREATE TABLE ql3.script_versions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    origin text NOT NULL,
    digest text COLLATE pg_catalog."C",
    size integer,
    written_at_ms bigint,
    audit_key bigint NOT NULL,
    CONSTRAINT script_origin_is_known CHECK ((origin = ANY (ARRAY['saved'::text, 'pulled'::text, 'found'::text, 'run'::text, 'offered'::text, 'carried'::text, 'removed'::text]))),
    CONSTRAINT script_version_has_a_text CHECK (
CASE origin
    WHEN 'removed'::text THEN ((digest IS NULL) AND (size IS NULL))
    ELSE (((digest ~ '^[0-9a-f]{40}$'::text) AND (size >= 0) AND (size <= 8388608)) IS TRUE)
END)
);

COMMENT ON TABLE ql3.script_versions IS 'Each row is one text that a script has had, or its removal.';

COMMENT ON COLUMN ql3.script_versions.origin IS 'This says where the text came from: it was saved through cronledger, pulled, found on the disk, written during a run of its subscription, offered by upstream under a kept edit, or carried from the folder kept/ of release 0.2.0. A removal has the origin removed.';

COMMENT ON COLUMN ql3.script_versions.digest IS 'This is git''s digest of the text, as in pulled_files. It is null for a removal.';

COMMENT ON COLUMN ql3.script_versions.written_at_ms IS 'The file''s own time, if it was there before it was kept.';

CREATE TABLE ql3.secret_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    secret_ref text,
    audit_key bigint NOT NULL,
    CONSTRAINT channel_name_is_well_formed CHECK (((kind <> 'channel'::text) OR (name ~ '^[a-z0-9][a-z0-9._-]{0,62}$'::text))),
    CONSTRAINT secret_name_is_known CHECK (((kind = ANY (ARRAY['channel'::text, 'source'::text, 'retirement'::text, 'setting'::text])) OR ((kind = 'grant'::text) AND (name = 'key'::text)) OR ((kind = 'hook'::text) AND (name = ANY (ARRAY['config.sh'::text, 'task_before.sh'::text, 'task_before.js'::text, 'task_before.py'::text, 'task_after.sh'::text, 'extra.sh'::text])))))
);

COMMENT ON TABLE ql3.secret_revisions IS 'Each row is one revision of a hook, a notification channel, a subscription''s source, a setting''s login or key, a panel''s retirement or the key of the grants, as a reference to an encrypted secret. A null reference removes it.';

COMMENT ON COLUMN ql3.secret_revisions.secret_ref IS 'This names the encrypted secret. It is null in a revision that removes it.';

CREATE TABLE ql3.setting_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    value text,
    audit_key bigint NOT NULL,
    secret_name text COLLATE pg_catalog."C",
    CONSTRAINT setting_length_in_range CHECK ((octet_length(value) <=
CASE name
    WHEN 'fail-on'::text THEN 4000
    ELSE 1024
END))
);

COMMENT ON TABLE ql3.setting_revisions IS 'Each row is one revision of a Project''s setting. A null value means that it was unset.';

COMMENT ON COLUMN ql3.setting_revisions.value IS 'A null value brings back the default.';

COMMENT ON COLUMN ql3.setting_revisions.secret_name IS 'This names the setting''s login or key in secret_revisions.';

CREATE TABLE ql3.subscription_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    revision integer NOT NULL,
    legacy_created_at text,
    name text,
    alias text,
    kind text,
    url text,
    branch text,
    whitelist text,
    blacklist text,
    dependences text,
    extensions text,
    schedule text,
    enabled boolean NOT NULL,
    spec_json text NOT NULL,
    audit_key bigint NOT NULL,
    removed boolean DEFAULT false NOT NULL,
    adds_tasks boolean,
    archives_tasks boolean,
    is_pulled boolean DEFAULT false NOT NULL,
    needs_review boolean DEFAULT false NOT NULL,
    is_held boolean DEFAULT false NOT NULL,
    pinned_commit text,
    gives_default_schedule boolean DEFAULT true NOT NULL,
    CONSTRAINT held_subscription_names_a_commit CHECK (((pinned_commit IS NOT NULL) OR (NOT is_held))),
    CONSTRAINT subscription_json_is_canonical CHECK ((spec_json = concat('{"alias":', ql3.json_text(alias), ',"blacklist":', ql3.json_text(blacklist), ',"branch":', ql3.json_text(branch), ',"dependences":', ql3.json_text(dependences), ',"enabled":', (enabled)::text, ',"extensions":', ql3.json_text(extensions), ',"kind":', ql3.json_text(kind), ',"name":', ql3.json_text(name), ',"schedule":', ql3.json_text(schedule), ',"url":', ql3.json_text(url), ',"whitelist":', ql3.json_text(whitelist), '}'))),
    CONSTRAINT subscription_url_has_no_credential CHECK ((url !~ '[?#]|(^|://)[^/]*@'::text))
);

COMMENT ON TABLE ql3.subscription_revisions IS 'Each row says where scripts come from, without anything that may hold a credential.';

COMMENT ON COLUMN ql3.subscription_revisions.removed IS 'A removed subscription stays so until a later revision brings it back.';

COMMENT ON COLUMN ql3.subscription_revisions.adds_tasks IS 'If this is null, the setting pull-adds-tasks decides.';

COMMENT ON COLUMN ql3.subscription_revisions.archives_tasks IS 'If this is null, the setting pull-archives-tasks decides.';

COMMENT ON COLUMN ql3.subscription_revisions.is_pulled IS 'This is true if the owner has agreed that the subscription is pulled on its schedule.';

COMMENT ON COLUMN ql3.subscription_revisions.pinned_commit IS 'This is the commit that was approved, or at which the subscription is held.';

COMMENT ON COLUMN ql3.subscription_revisions.gives_default_schedule IS 'This is true if a script that names no schedule gets the default one.';

CREATE TABLE ql3.task_revisions (
    task_key bigint NOT NULL,
    execution_key bigint NOT NULL,
    audit_key bigint NOT NULL,
    revision integer NOT NULL,
    recipe_key integer NOT NULL,
    enabled boolean NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    labels_json text NOT NULL,
    mutation_id bytea NOT NULL,
    content_digest bytea NOT NULL,
    CONSTRAINT labels_json_is_canonical CHECK (((labels_json = '{}'::text) OR ql3.labels_are_canonical(labels_json))),
    CONSTRAINT labels_length_in_range CHECK ((octet_length(labels_json) <= 65536)),
    CONSTRAINT task_digest_is_sha256 CHECK ((length(content_digest) = 32)),
    CONSTRAINT task_id_is_well_formed CHECK (((task_id !~ '[^a-z0-9:._-]'::text) AND ((length(task_id) >= 1) AND (length(task_id) <= 128)))),
    CONSTRAINT task_mutation_id_is_uuid_v4 CHECK (((length(mutation_id) = 16) AND ((get_byte(mutation_id, 6) >> 4) = 4) AND ((get_byte(mutation_id, 8) >> 6) = 2))),
    CONSTRAINT task_name_is_printable CHECK (((name COLLATE "C") !~ '[\x01-\x1f\x7f-\x9f]'::text)),
    CONSTRAINT task_name_length_in_range CHECK (((length(name) >= 1) AND (length(name) <= 255)))
);

COMMENT ON TABLE ql3.task_revisions IS 'Each row is one state of a task, and never changes. Inserting one makes or moves the head in tasks.';

COMMENT ON COLUMN ql3.task_revisions.mutation_id IS 'This UUID is derived from the batch, which makes it unique. It has no index, since one on hashes would dirty random pages.';

CREATE TABLE ql3.tasks (
    task_key bigint NOT NULL,
    revision integer NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50');

COMMENT ON TABLE ql3.tasks IS 'Each row is a task''s head, which points at its newest revision. Only the guard of task_revisions writes it.';

CREATE VIEW ql3.event_rows AS
 SELECT task_revisions.audit_key,
    'task'::text AS kind,
    (task_revisions.task_id COLLATE "C") AS item,
    (task_revisions.name COLLATE "C") AS name
   FROM ql3.task_revisions
UNION ALL
 SELECT noted.audit_key,
    'run'::text AS kind,
    tasks.task_id AS item,
    ( SELECT task_revisions.name
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = noted.task_key) AND (task_revisions.audit_key < noted.audit_key))
          ORDER BY task_revisions.revision DESC
         LIMIT 1) AS name
   FROM (ql3.event_tasks noted
     JOIN ql3.tasks USING (task_key))
UNION ALL
 SELECT setting_revisions.audit_key,
    'setting'::text AS kind,
    setting_revisions.name AS item,
    setting_revisions.name
   FROM ql3.setting_revisions
UNION ALL
 SELECT subscription_revisions.audit_key,
    'subscription'::text AS kind,
    (subscription_revisions.subscription_id)::text AS item,
    COALESCE(subscription_revisions.name, subscription_revisions.alias, (subscription_revisions.subscription_id)::text) AS name
   FROM ql3.subscription_revisions
UNION ALL
 SELECT role_bindings.audit_key,
    'role'::text AS kind,
    role_bindings.subject_id AS item,
    (role_bindings.subject_id || COALESCE((': '::text || role_bindings.role), ''::text)) AS name
   FROM ql3.role_bindings
UNION ALL
 SELECT app_revisions.audit_key,
    'app'::text AS kind,
    app_revisions.name AS item,
    app_revisions.name
   FROM ql3.app_revisions
UNION ALL
 SELECT grant_revisions.audit_key,
    'grant'::text AS kind,
    grant_revisions.holder AS item,
    (((grant_revisions.holder || ': '::text) || grant_revisions.kind) ||
        CASE
            WHEN (grant_revisions.kind = ANY (ARRAY['read'::text, 'write'::text])) THEN (' '::text || grant_revisions.item)
            ELSE ''::text
        END) AS name
   FROM ql3.grant_revisions
UNION ALL
 SELECT secret_revisions.audit_key,
    secret_revisions.kind,
    secret_revisions.name AS item,
    secret_revisions.name
   FROM ql3.secret_revisions
  WHERE ((secret_revisions.kind <> 'setting'::text) OR (secret_revisions.revision > 1))
UNION ALL
 SELECT library_revisions.audit_key,
    'library'::text AS kind,
    library_revisions.name AS item,
    library_revisions.name
   FROM ql3.library_revisions
UNION ALL
 SELECT script_versions.audit_key,
    'script'::text AS kind,
    script_versions.path AS item,
    script_versions.path AS name
   FROM ql3.script_versions
UNION ALL
 SELECT checkpoints.audit_key,
    'checkpoint'::text AS kind,
    checkpoints.key_id AS item,
    ('checkpoint '::text || checkpoints.checkpoint_no) AS name
   FROM ql3.checkpoints;

COMMENT ON VIEW ql3.event_rows IS 'This view lists what was written under each audit event.';

CREATE VIEW ql3.audit_touches AS
 SELECT event.audit_key,
    ( SELECT count(*) AS count
           FROM ql3.event_rows
          WHERE (event_rows.audit_key = event.audit_key)) AS touched_count,
    ( SELECT string_agg(sorted.name, ', '::text) AS string_agg
           FROM ( SELECT few.name
                   FROM ( SELECT event_rows.name
                           FROM ql3.event_rows
                          WHERE (event_rows.audit_key = event.audit_key)
                         LIMIT 10) few
                  ORDER BY few.name) sorted) AS touched,
    ( SELECT event_rows.item
           FROM ql3.event_rows
          WHERE (event_rows.audit_key = event.audit_key)
         LIMIT 1) AS first_item
   FROM ql3.audit_events event;

COMMENT ON VIEW ql3.audit_touches IS 'This view shows how many things each event touched, and the names of ten of them.';

CREATE VIEW ql3.refusal_limit AS
 SELECT 200 AS most,
    3600000 AS span_ms,
    50 AS most_tasks;

COMMENT ON VIEW ql3.refusal_limit IS 'This view says how many refusals of one subject are recorded in each hour of the clock, and how many tasks one of them notes.';

CREATE VIEW ql3.last_refusals AS
 SELECT event.audit_key,
    (((event.occurred_at_ms / refusal_limit.span_ms) + 1) * refusal_limit.span_ms) AS until_ms
   FROM (ql3.audit_events event
     CROSS JOIN ql3.refusal_limit)
  WHERE ((event.outcome <> 'allowed'::text) AND (refusal_limit.most = ( SELECT count(*) AS count
           FROM ql3.audit_events earlier
          WHERE ((earlier.subject_id = event.subject_id) AND (earlier.outcome <> 'allowed'::text) AND (earlier.occurred_at_ms >= ((event.occurred_at_ms / refusal_limit.span_ms) * refusal_limit.span_ms)) AND (earlier.occurred_at_ms < (((event.occurred_at_ms / refusal_limit.span_ms) + 1) * refusal_limit.span_ms)) AND (earlier.audit_key <= event.audit_key)))));

COMMENT ON VIEW ql3.last_refusals IS 'This view lists the refusals that reached the limit, each with the end of its hour.';

CREATE TABLE ql3.password_revisions (
    subject_id text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    stretching text NOT NULL,
    secret_digest bytea NOT NULL,
    audit_key bigint NOT NULL,
    second_factor bytea,
    from_session boolean DEFAULT false NOT NULL,
    login_marks text[],
    CONSTRAINT credential_digest_is_sha256 CHECK ((length(secret_digest) = 32))
);

COMMENT ON TABLE ql3.password_revisions IS 'Each row is one revision of a user''s password. The caller stretches the password, and the store keeps a digest of the result.';

COMMENT ON COLUMN ql3.password_revisions.stretching IS 'The function, its costs and the salt.';

COMMENT ON COLUMN ql3.password_revisions.second_factor IS 'A TOTP key, encrypted under the stretched password.';

COMMENT ON COLUMN ql3.password_revisions.from_session IS 'This is true if the password was changed from a console session, by someone who had shown only the previous password.';

CREATE VIEW ql3.password_changes AS
 SELECT password.audit_key,
    password.subject_id,
        CASE
            WHEN ((password.second_factor IS NOT NULL) AND (earlier.second_factor IS NULL)) THEN 'second_factor_on'::text
            WHEN ((password.second_factor IS NULL) AND (earlier.second_factor IS NOT NULL)) THEN
            CASE
                WHEN password.from_session THEN 'second_factor_off'::text
                ELSE 'password_reset'::text
            END
            ELSE 'password_changed'::text
        END AS login_change
   FROM (ql3.password_revisions password
     LEFT JOIN ql3.password_revisions earlier ON (((earlier.subject_id = password.subject_id) AND (earlier.revision = (password.revision - 1)))));

COMMENT ON VIEW ql3.password_changes IS 'This view says what each event that set a password did to the login.';

CREATE VIEW ql3.audit_trail AS
 SELECT event.audit_key,
    event.event_id,
    to_timestamp((((event.occurred_at_ms)::numeric / 1000.0))::double precision) AS occurred_at,
    event.operation,
    event.project_id,
    event.subject_id,
        CASE
            WHEN (event.operation <> ALL (ARRAY['task.add'::text, 'task.edit'::text, 'task.enable'::text, 'task.disable'::text, 'task.archive'::text, 'task.restore'::text, 'task.run'::text, 'task.start'::text, 'task.stop'::text, 'setting.set'::text, 'hook.set'::text, 'hook.remove'::text, 'channel.set'::text, 'channel.remove'::text])) THEN event.target
            WHEN (touches.touched_count = 0) THEN
            CASE
                WHEN (event.outcome <> 'allowed'::text) THEN event.target
                ELSE NULL::text
            END
            WHEN (touches.touched_count = 1) THEN touches.first_item
            WHEN (touches.touched_count <= 10) THEN touches.touched
            ELSE (((touches.touched || ' (+'::text) || (touches.touched_count - 10)) || ')'::text)
        END AS target,
    event.outcome,
    event.reason,
        CASE
            WHEN (event.outcome = 'allowed'::text) THEN touches.touched
            ELSE NULL::text
        END AS touched,
        CASE
            WHEN (event.outcome = 'allowed'::text) THEN touches.touched_count
            ELSE (0)::bigint
        END AS touched_count,
    event.target AS claimed_target,
    task.task_id AS by_task,
    task.name AS by_task_name,
    act.run_id AS by_run,
        CASE
            WHEN (act.run_id IS NOT NULL) THEN COALESCE(origin.subject_id, 'cronledger/serve'::text)
            ELSE NULL::text
        END AS started_by,
    parent.run_id AS started_by_run,
    event.judged_as,
    ( SELECT password_changes.login_change
           FROM ql3.password_changes
          WHERE ((password_changes.subject_id = event.target) AND (password_changes.audit_key = event.audit_key))) AS login_change,
        CASE
            WHEN (event.outcome <> 'allowed'::text) THEN ( SELECT to_timestamp((((last_refusals.until_ms)::numeric / 1000.0))::double precision) AS to_timestamp
               FROM ql3.last_refusals
              WHERE (last_refusals.audit_key = event.audit_key))
            ELSE NULL::timestamp with time zone
        END AS refusals_left_out_until,
        CASE
            WHEN (event.outcome <> 'allowed'::text) THEN ( SELECT last_refusals.until_ms
               FROM ql3.last_refusals
              WHERE (last_refusals.audit_key = event.audit_key))
            ELSE NULL::bigint
        END AS refusals_left_out_until_ms,
    event.project_version,
    event.binding_version,
    event.occurred_at_ms
   FROM (((((ql3.attributed_events event
     JOIN ql3.audit_touches touches ON ((touches.audit_key = event.audit_key)))
     LEFT JOIN ql3.run_acts act ON ((act.audit_key = event.audit_key)))
     LEFT JOIN ql3.task_revisions task ON (((task.task_key = act.task_key) AND (task.revision = act.task_revision))))
     LEFT JOIN ql3.audit_events origin ON ((origin.audit_key = act.origin_key)))
     LEFT JOIN ql3.run_acts parent ON ((parent.audit_key = act.request_key)));

COMMENT ON VIEW ql3.audit_trail IS 'This view shows each audit event, with what it really touched and whose act it was.';

CREATE FUNCTION ql3.audit_page(project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint DEFAULT 0, since_ms bigint DEFAULT 0, until_ms bigint DEFAULT '9223372036854775807'::bigint, by_subject text DEFAULT NULL::text, of_task text DEFAULT NULL::text, of_kind text DEFAULT NULL::text, unfolded text DEFAULT NULL::text) RETURNS TABLE(event ql3.audit_trail, times bigint, first_at_ms bigint, older_key bigint, things_json text, thing_count bigint, secret_ref text, by_script text, script_started_by text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_bitmapscan TO 'off'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
declare
    first_key bigint := 0;
    last_key bigint := 9223372036854775807;
begin
    if not exists (select from allowed_operations('audit.read') where project_id = $1) then
        return;
    end if;
    if since_ms > 0 then
        select min(audit_key + 0), max(audit_key + 0) into first_key, last_key from audit_events
        where occurred_at_ms >= since_ms and occurred_at_ms < until_ms;
    end if;
    return query
    with matching as not materialized (
        select
            audit_key, occurred_at_ms, (occurred_at_ms + utc_offset_ms) / 86400000 as day_no,
            operation, outcome,
            -- Nothing that a person did is folded.
            case
                when unfolded is not null or strpos(subject_id, '/') = 0 then audit_key::text
                else coalesce('task/' || by_task, subject_id)
            end as doer
        from readable_audit_events
        where coalesce(project_id = $1, true)
          and occurred_at_ms + 0 >= since_ms and occurred_at_ms + 0 < until_ms
          and (
              by_subject is null
              or by_subject = case when subject_id like 'run/%' then 'run' else subject_id end
          )
          and (of_task is null or audit_key in (
              select audit_key from task_events where project_id = $1 and task_id = of_task
          ))
          and (
              of_kind is null or of_kind = 'refused' and outcome <> 'allowed'
              or operation in (select operation from operation_kinds where kind = of_kind)
          )
          and (unfolded is null or operation = unfolded)
    ),
    -- The work is bounded by taking only the whole days that the next 1,200 events fall on.
    days as materialized (
        select
            min(day_no) * 86400000 - utc_offset_ms as start_ms,
            (max(day_no) + 1) * 86400000 - utc_offset_ms as end_ms,
            case when count(*) = 1200 then min(audit_key) end as last_seen_key
        from (
            select day_no, audit_key from matching
            where audit_key < before_audit_key and audit_key between first_key and last_key
            order by audit_key desc limit 1200
        ) as next_events
    ),
    lines as materialized (
        select max(audit_key) as audit_key, count(*) as times, min(occurred_at_ms) as first_at_ms
        from matching
        where occurred_at_ms >= (select start_ms from days) and occurred_at_ms < (select end_ms from days)
        group by day_no, doer, operation, outcome having max(audit_key) < before_audit_key
        order by 1 desc limit most
    )
    select
        row(shown.*)::audit_trail, lines.times, lines.first_at_ms,
        (
            select audit_key from matching
            where audit_key < (select last_seen_key from days) and audit_key >= first_key
              and occurred_at_ms not between (select start_ms from days) and (select end_ms - 1 from days)
            order by audit_key desc limit 1
        ),
        things.listed, things.counted,
        (select secret_ref::text from environments where audit_key = lines.audit_key),
        script_run.target::text, script_run.subject_id::text
    from lines
    cross join lateral (select * from audit_trail where audit_key = lines.audit_key offset 0) as shown
    left join audit_events as script_run
        on script_run.audit_key = substring(shown.subject_id from '^run/0/([0-9]{1,18})')::bigint
    cross join lateral (
        select (json_agg(json_build_array(item, name)) filter (where place <= 3))::text as listed,
            count(*) as counted
        from (
            select item, min(name) as name, row_number() over (order by item) as place from event_rows
            where audit_key = lines.audit_key
              and replace(kind, 'run', 'task') = split_part(shown.operation, '.', 1)
              and (kind, item) <> ('grant', 'key')  -- the secret with which names are sealed
            group by item
        ) as written
    ) as things
    order by lines.audit_key desc;
end $_$;

COMMENT ON FUNCTION ql3.audit_page(project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint, since_ms bigint, until_ms bigint, by_subject text, of_task text, of_kind text, unfolded text) IS 'This function returns a page of the events that the acting user may read, newest first: those of one Project, and those outside any. What one app, task or node did alike on one day is one row. If a page is short and more events remain, older_key is the next one.';

CREATE FUNCTION ql3.author_writes_code() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    author current_authority;
begin
    select * into author from current_authority;
    return exists (
        select from decisions_for(author.subject_id, 'code.write')
        where project_id = author.project_id and outcome = 'allowed'
    );
end $$;

COMMENT ON FUNCTION ql3.author_writes_code() IS 'This function says whether the subject of this transaction''s newest write may decide what code runs in its Project.';

CREATE FUNCTION ql3.await_schedulers(task_keys bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- An edit may keep its locks for long, and a node must renew its leases. No scheduler queues a
    -- run in that Project meanwhile, so there is nobody to wait for.
    perform from projects
    where project_id = (select project_id from tasks where task_key = task_keys[1])
    for share skip locked;
    if found then
        perform from tasks where task_key = any (task_keys) order by task_key for no key update;
    end if;
end $$;

COMMENT ON FUNCTION ql3.await_schedulers(task_keys bigint[]) IS 'This routine locks some tasks of one Project before the end of a run queues them, unless that Project is being changed.';

CREATE FUNCTION ql3.backup_schedules_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    perform refuse('backup_schedule_is_authorized') where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.backup_schedules_guard() IS 'This guard checks that a schedule is the next revision, and that an owner has set it.';

CREATE FUNCTION ql3.backups_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if tg_op = 'INSERT' then
        perform refuse('backup_is_authorized') where not exists (
            select from audit_events
            where audit_key = new.audit_key and outcome = 'allowed'
              and occurred_at_ms = new.started_at_ms
              and operation = case when new.revision is null then 'store.backup' else 'backup.make' end
        );
    else
        perform refuse('finished_backup_is_final')
        where old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
            is distinct from (old.audit_key, old.revision, old.started_at_ms);
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.backups_guard() IS 'This guard checks that a backup was allowed, and that one which has ended never changes.';

CREATE FUNCTION ql3.backups_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform queue_facts(null, 'backup_failed', new.error, jsonb_build_object('error', new.error))
    from backup_state where error is null and revision = new.revision;
    return new;
end $$;

COMMENT ON FUNCTION ql3.backups_tell() IS 'This trigger tells every Project of a scheduled backup that failed, once until one is made.';

CREATE FUNCTION ql3.batch_contents(batch_key bigint, OUT task_count bigint, OUT trigger_count bigint) RETURNS record
    LANGUAGE sql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    AS $$
    select
        (select count(*) from task_revisions where audit_key = batch_key),
        count(*)
    from task_revisions as task
    join trigger_revisions as pinning
        on pinning.task_key = task.task_key and pinning.task_revision = task.revision
    where task.audit_key = batch_key;
$$;

COMMENT ON FUNCTION ql3.batch_contents(batch_key bigint, OUT task_count bigint, OUT trigger_count bigint) IS 'This function counts the task revisions of a batch, and the trigger revisions that pin them.';

CREATE FUNCTION ql3.begin_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, reviewer_id text, project_version integer, binding_version integer, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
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

COMMENT ON FUNCTION ql3.begin_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, reviewer_id text, project_version integer, binding_version integer, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) IS 'This routine rechecks the fence, answers a replay, refuses a conflict, and else opens the batch.';

CREATE FUNCTION ql3.begin_backup(event_id uuid) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'store.backup', null, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = $1 and outcome = 'allowed';
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.begin_backup(event_id uuid) IS 'This routine asks the policy for store.backup, audits the answer, and begins a backup by hand.';

CREATE FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('operation_opens_a_change_set')
    where not exists (select from operations where operation = $3 and batch_kind = 'change_set');
    select record_decision(event_id, operation, project_id, target);
$_$;

COMMENT ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) IS 'This routine audits an operation and, if that is allowed, opens a change set. The target is the id of the one task or subscription, or says how several were chosen.';

CREATE FUNCTION ql3.begin_channel_test(event_id uuid, project_id text, channel text, claim text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'channel.test', project_id, channel);
    select refuse('notification_has_a_channel') from current_authority
    where ($2, $3) not in (select project_id, channel from channels);
    insert into notifications (
        project_id, channel, kind, detail, audit_key, queued_at_ms, due_at_ms, attempts, claim
    )
    select
        project_id, $3, 'test', subject_id, audit_key, now_ms,
        -- With no claim, it is for a node to send.
        case when $4 is null then now_ms else now_ms + lease_ms end,
        case when $4 is null then 0 else 1 end, $4
    from current_authority, clock, outbox_limits;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.begin_channel_test(event_id uuid, project_id text, channel text, claim text) IS 'This routine queues a test notification, which the caller may claim, or else a node sends.';

CREATE FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('checkpoint_is_authorized') where $2 not in (table checkpoint_operations);
    select proven_key(proof) where $2 <> 'ledger.accept_loss';
    select record_decision(event_id, $2, null, encode(sha256(proof), 'hex'));
$_$;

COMMENT ON FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) IS 'This routine asks the policy for a checkpoint, and audits the answer. It locks nothing.';

CREATE FUNCTION ql3.begin_copy() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    lock table subjects, audit_events;
    perform refuse('copy_is_into_an_empty_store')
    where exists (table subjects) or exists (table audit_events);
    perform switch_guards('disable');
    delete from context_recipes;
end $$;

COMMENT ON FUNCTION ql3.begin_copy() IS 'This routine begins `db copy`. The guards would refuse past rows, so they are off until finish_copy. CHECKs and keys stay on.';

CREATE FUNCTION ql3.begin_env_custody(event_id uuid, project_id text, decision_id uuid) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'env.keep', project_id, decision_id::text);
$$;

COMMENT ON FUNCTION ql3.begin_env_custody(event_id uuid, project_id text, decision_id uuid) IS 'This routine audits the taking in of a panel''s Envs that need no plan, because none is active or there is no task.';

CREATE FUNCTION ql3.begin_env_step(event_id uuid, project_id text, plan_id text, operation text) RETURNS SETOF ql3.audit_events
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '32MB'
    AS $_$
#variable_conflict use_column
declare
    verdict audit_events;
    step    record;
begin
    perform require_serializable();
    perform refuse('plan_is_frozen') where $4 not in ('env.apply', 'env.rollback', 'env.complete');
    perform lock_project($2, $4);
    -- A replay ends here, whatever has happened since.
    if exists (
        select from env_plans join env_steps using (plan_key)
        where project_id = $2 and plan_id = $3 and operation = $4
    ) then
        return;
    end if;

    verdict := record_decision($1, $4, $2, $3);
    return next verdict;
    if verdict.outcome = 'allowed' then
        select * into step from open_env_step;
        perform refuse('plan_is_frozen') where not found;
        perform check_env_step(step.plan_key, step.operation);
        if step.operation = 'env.apply' then
            perform refuse('plan_heads_are_unmoved')
            from env_plan_items as item
            where plan_key = step.plan_key and not exists (
                select from item_heads as head
                where (head.task_key, head.trigger_no, head.revision)
                    = (item.task_key, item.trigger_no, item.revision)
            );
            insert into context_recipes (secret_ref, recipe_json)
            values (step.secret_ref, '{"secretRef":' || json_text(step.secret_ref) || '}');
        end if;
    end if;
end $_$;

COMMENT ON FUNCTION ql3.begin_env_step(event_id uuid, project_id text, plan_id text, operation text) IS 'This routine opens env.apply, env.rollback or env.complete, and returns its event. A replay returns none.';

CREATE FUNCTION ql3.begin_environment_change(event_id uuid, project_id text, operation text, target text DEFAULT NULL::text) RETURNS ql3.audit_events
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
#variable_conflict use_column
begin
    -- Taking in a panel's Envs, and the steps of a plan, have routines of their own.
    perform refuse('environment_is_authorized')
    where operation <> 'env.read' and operation not in (
        select operation from operations
        where revises = 'environment' and batch_kind is null and operation <> 'env.keep'
    );
    return record_decision(event_id, operation, project_id, target);
end $$;

COMMENT ON FUNCTION ql3.begin_environment_change(event_id uuid, project_id text, operation text, target text) IS 'This routine audits a change to the environment, which locks the Project, or a reading of its values.';

CREATE FUNCTION ql3.begin_export(event_id uuid, project_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'project.export', project_id, null);
$$;

COMMENT ON FUNCTION ql3.begin_export(event_id uuid, project_id text) IS 'This routine asks the policy for project.export, and audits the answer.';

CREATE FUNCTION ql3.begin_library_install(event_id uuid, project_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'library.install', project_id, null);
    select require_a_node_admin();
    delete from library_orders where project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.begin_library_install(event_id uuid, project_id text) IS 'This routine audits an installation, which runs other people''s code. It takes the place of one that was ordered.';

CREATE FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select lock_project(project_id, operation);  -- first, or two at once would choose the same
    select begin_change_set(event_id, project_id, operation, (
        select subscription_id::text from next_subscription_ids where project_id = $2
    ));
$_$;

COMMENT ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) IS 'This routine begins the change set of a new subscription, whose id it chooses as the target.';

CREATE FUNCTION ql3.begin_pruning(event_id uuid, project_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'run.prune', project_id, null);
$$;

COMMENT ON FUNCTION ql3.begin_pruning(event_id uuid, project_id text) IS 'This routine audits a pruning that is done in steps. prune_listed_runs follows, in as many transactions as it takes.';

CREATE FUNCTION ql3.begin_pull(project_id text, subscription_id bigint, node text, after_attempt_id bigint DEFAULT NULL::bigint, may_be_retried boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
begin
    perform refuse('pull_is_authorized') where not may_pull($1);
    perform pg_advisory_xact_lock(x'716c3370'::integer, hashtext($1 || $2));
    if exists (
        select from pull_attempts
        where project_id = $1 and subscription_id = $2 and started_at_ms is not null
          and attempt_id > after_attempt_id
    ) then
        return;
    end if;
    -- A minute's grace: this transaction may have begun before the one that holds the attempt.
    update pull_attempts set state = 'failed', error = 'pull_was_cut_off', finished_at_ms = now_ms
    where project_id = $1 and subscription_id = $2 and state = 'running'
      and (now_ms < started_at_ms - 60000 or now_ms > lease_until_ms);
    insert into pull_attempts (
        project_id, subscription_id, state, node, node_login, started_at_ms, lease_until_ms,
        try_no, follows_untold_failure
    )
    select $1, $2, 'running', $3, session_user, now_ms, now_ms + 60000 + (
        select value::bigint from current_settings
        where project_id = $1 and name = 'pull-time-limit'
    ), case when may_be_retried then coalesce(try_no, 1) end, coalesce(follows_untold_failure, false)
    from (select) as one_row
    left join pull_attempts on project_id = $1 and subscription_id = $2 and state = 'queued';
    -- This one answers any request or retry, and the newest fifty are kept.
    delete from pull_attempts
    where project_id = $1 and subscription_id = $2 and (state = 'queued' or attempt_id not in (
        select attempt_id from pull_attempts where project_id = $1 and subscription_id = $2
        order by attempt_id desc limit 50
    ));
end $_$;

COMMENT ON FUNCTION ql3.begin_pull(project_id text, subscription_id bigint, node text, after_attempt_id bigint, may_be_retried boolean) IS 'This routine takes a subscription''s one attempt for a node. With after_attempt_id, it does nothing if another node has begun one since.';

CREATE FUNCTION ql3.begin_script_run(event_id uuid, project_id text, target text, path text, task_key bigint) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'script.run', project_id, target);
    delete from script_runs where audit_key in (
        select expired.audit_key
        from expired_script_runs as expired join current_authority using (project_id)
    );
    insert into script_runs (audit_key, project_id, path, task_key, started_at_ms, lease_until_ms)
    select audit_key, project_id, $4, $5, now_ms, lease_until_ms
    from current_authority, clock, lease;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.begin_script_run(event_id uuid, project_id text, target text, path text, task_key bigint) IS 'This routine audits a run of a script, which a node then claims.';

CREATE FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('secret_revision_is_authorized')
    where operation not like 'hook.%' and operation not like 'grant.%'
      and operation not like 'retirement.%'
      and operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    select record_decision(event_id, operation, project_id, target);
$$;

COMMENT ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) IS 'This routine audits a change or a reading. Call put_secret next, for each secret that changes.';

CREATE FUNCTION ql3.begin_the_count() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and revision = new.revision - 1
          and value is not null
    ) then
        delete from uncounted_runs where project_id = new.project_id;
        insert into uncounted_runs
        select run_id, project_id, task_key, state, passed_over
        from runs join tasks using (task_key)
        where project_id = new.project_id and finished_at_ms > (
            select greatest(max(queued_at_ms), (table clock) - 86400000)
            from summaries where project_id = new.project_id
        );
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.begin_the_count() IS 'This trigger lets the first summary also count the day before it was turned on.';

CREATE FUNCTION ql3.bind_role(event_id uuid, project_id text, bound_subject_id text, role text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(
        event_id, case when role is null then 'role.revoke' else 'role.grant' end,
        project_id, bound_subject_id
    );
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        project_id, bound_subject_id,
        (
            select count(*) + 1 from role_bindings
            where project_id = authority.project_id and subject_id = bound_subject_id
        ),
        case when role is null then 'revoked' else 'active' end, role, audit_key
    from current_authority as authority;
    select * from audit_events where event_id = bind_role.event_id;
$$;

COMMENT ON FUNCTION ql3.bind_role(event_id uuid, project_id text, bound_subject_id text, role text) IS 'This routine gives a subject a role in place of any other. A null role revokes it.';

CREATE FUNCTION ql3.bound_events() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    bound    refusal_limit := (select refusal_limit from refusal_limit);
    start_ms bigint := new.occurred_at_ms / bound.span_ms * bound.span_ms;
begin
    insert into subject_turns values (new.subject_id, new.audit_key)
    on conflict (subject_id) do update set audit_key = excluded.audit_key;
    if new.outcome = 'allowed' then
        perform refuse('password_changes_are_bounded') from audit_events
        where subject_id = new.subject_id and operation = new.operation
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    else
        perform refuse(new.reason, json_build_object(
            'operation', new.operation, 'project_id', new.project_id, 'subject_id', new.subject_id
        )) from audit_events
        where subject_id = new.subject_id and outcome <> 'allowed'
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.bound_events() IS 'Past the limit, this guard raises the reason of a refusal instead of recording it, and refuses a change of one''s own password.';

CREATE FUNCTION ql3.build_on(base_ref text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    insert into environment_bases
    select entry.project_id, entry.position, base.position, base.depth + 1
    from current_authority join environments as entry using (audit_key), possible_bases as base
    where base.secret_ref = base_ref;
    perform refuse('base_is_a_living_version') where not found;
end $$;

COMMENT ON FUNCTION ql3.build_on(base_ref text) IS 'This routine records the base of the version that was just appended.';

CREATE FUNCTION ql3.cancel_pull_retries() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    update pull_attempts set state = 'cancelled', finished_at_ms = (table clock)
    where state = 'queued' and finished_at_ms is null and retry_at_ms is not null
      and (project_id, subscription_id)
          not in (select project_id, subscription_id from pull_retry_rules);
    return null;
end $$;

COMMENT ON FUNCTION ql3.cancel_pull_retries() IS 'This trigger cancels the retries of subscriptions that are off or removed, or whose Project is archived.';

CREATE FUNCTION ql3.capabilities_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    perform refuse('capability_is_earned')
    where new.earned_by <= (select max(earned_by) from capabilities);
    return new;
end $$;

COMMENT ON FUNCTION ql3.capabilities_guard() IS 'This guard checks that a capability takes the next contract version, and was earned by a later migration than the one before.';

CREATE FUNCTION ql3.catches_up(task_key bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
#variable_conflict use_column
begin
    return exists (
        select from tasks as head join task_revisions using (task_key, revision)
        where task_key = $1 and labels_json::jsonb ->> 'cronledger/misfire' is distinct from 'skip'
          and 'fire_once' = (
              select value from current_settings
              where project_id = head.project_id and name = 'misfire'
          )
    );
end $_$;

COMMENT ON FUNCTION ql3.catches_up(task_key bigint) IS 'This function says whether the setting `misfire` has a task make up for a missed run. Every trigger says `skip` unless it was told otherwise, so a label marks the tasks that chose to skip.';

CREATE FUNCTION ql3.change_sets_add_no_twin() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if not exists (
        select from current_authority join operations using (operation)
        where task_change in ('add', 'edit') and subject_id ~ '^(app|run)/'
    ) then
        return new;
    end if;
    perform refuse('task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select from tasks as head join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
    return new;
end $$;

COMMENT ON FUNCTION ql3.change_sets_add_no_twin() IS 'This guard keeps an app or a run from adding a task twice, since the panel''s clients count on that refusal. A user may.';

CREATE FUNCTION ql3.change_sets_cancel_retries() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if exists (table waiting_retries) then
        update runs
        set state = 'cancelled', reason = 'task_not_runnable', finished_at_ms = (table clock)
        where state = 'queued' and run_id = any (array(
            select run_id from waiting_retries as retry join task_revisions using (task_key)
            where audit_key = new.audit_key
              and not exists (select from startable_runs where run_id = retry.run_id offset 0)
        ));
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.change_sets_cancel_retries() IS 'This trigger cancels the retry of a task that is disabled, without waiting for its delay. A start by hand would otherwise join a run that can no longer start.';

CREATE FUNCTION ql3.change_sets_carry_out_their_pull() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    pull pulls;
begin
    select * into pull from pulls where audit_key = new.audit_key;
    if not found then
        perform refuse('pull_is_carried_out') from open_batch
        where operation = 'subscription.refresh';
        return new;
    end if;
    perform refuse('pull_is_carried_out')
    where new.task_count <> (
        select count(*) from pull_changes where audit_key = new.audit_key and change <> 'recognise'
    ) or new.task_count <> (
        select count(*)
        from task_states as task left join tasks_to_move as moved using (task_id), lateral (
            select * from pull_changes
            where audit_key = task.audit_key and task_id = task.task_id offset 0
        ) as planned
        where task.audit_key = new.audit_key and case
            when change = 'add' then task.revision = 1 and not archived and script
                = (select command from execution_revisions where execution_key = task.execution_key)
            when moved.task_id is not null
            then (moved.name, moved.enabled, moved.labels_json, moved.spec_json) = (
                task.name, task.enabled, task.labels_json,
                (select spec_json from execution_revisions where execution_key = task.execution_key)
            )
            else exists (
                select from task_transitions as due
                where task_key = task.task_key and revision = task.revision - 1
                  and due.change = planned.change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
                offset 0
            )
        end
    );
    perform refuse('pull_gives_due_schedules') from undue_schedules;
    -- What is worth telling.
    perform queue_facts(
        pull.project_id, 'pull_changed_tasks',
        format('%s: %s added, %s retired: %s', news.subscription, added, retired, paths),
        to_jsonb(news)
    )
    from (
        select
            subscription_caption(pull.project_id, pull.subscription_id) as subscription,
            count(*) filter (where change in ('add', 'restore')) as added,
            count(*) filter (where change = 'archive') as retired,
            array_to_string((array_agg(case change
                when 'archive' then '-' when 'add' then '+' when 'restore' then '+' else '~'
            end || script))[:10], ' ') as paths,
            (
                select coalesce(jsonb_object_agg(schedule_from, facts), '{}') from schedule_news
                where audit_key = new.audit_key
            ) as schedules
        from pull_changes
        where audit_key = new.audit_key
          and (change not in ('recognise', 'move') or schedule_from is not null)
        having count(*) > 0
    ) as news;
    return new;
end $$;

COMMENT ON FUNCTION ql3.change_sets_carry_out_their_pull() IS 'This guard refuses to seal a pull''s change set unless it did all that pull_changes planned, and nothing else.';

CREATE FUNCTION ql3.change_sets_carry_out_their_undo() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if not exists (select from current_authority where operation in ('task.undo', 'setting.undo')) then
        return new;
    end if;
    perform check_undo();
    perform refuse('undo_is_carried_out')
    from open_undo as batch
    where new.task_count <> batch.task_count
       or new.trigger_count <> (select count(*) from triggers_to_undo)
       or exists (
           select from tasks_to_undo as due
           where (name, labels_json, enabled, execution_key) is distinct from (
               select (name, labels_json, enabled, execution_key) from task_revisions
               where task_key = due.task_key and revision = due.revision
           )
       ) or exists (
           select from triggers_to_undo as due
           where (enabled, spec_json) is distinct from (
               select (enabled, spec_json) from trigger_revisions
               where task_key = due.task_key and trigger_no = due.trigger_no
                 and revision = due.revision
           )
       ) or new.setting_count <> (select count(*) from settings_to_undo) or exists (
           select name, value, secret_name from settings_to_undo
           except
           select name, value, secret_name from setting_revisions where audit_key = new.audit_key
       );
    return new;
end $$;

COMMENT ON FUNCTION ql3.change_sets_carry_out_their_undo() IS 'This guard lets an undo write all that its change replaced, and nothing else.';

CREATE FUNCTION ql3.change_sets_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION ql3.change_sets_guard() IS 'This guard checks that a seal closes the open change set and counts it truly, and that every trigger of a revised task pins the new revision.';

CREATE FUNCTION ql3.change_sets_note_followed_rows() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if (select operation from audit_events where audit_key = new.audit_key) = 'task.follow' then
        perform refuse('follow_notes_every_row') from task_revisions as task
        where audit_key = new.audit_key and not exists (
            select from followed_rows
            where task_key = task.task_key and revision = task.revision offset 0
        );
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.change_sets_note_followed_rows() IS 'This guard refuses to seal a task.follow change set unless each of its task revisions has a row in followed_rows.';

CREATE FUNCTION ql3.change_sets_stay_in_their_sandbox() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer join task_revisions using (audit_key)
        where operation in ('task.add', 'task.edit')
              and labels_json::jsonb ->> 'cronledger/sandbox' is distinct from writer.sandbox
           or revision > 1 and sandbox_of(task_key, revision - 1) is distinct from writer.sandbox;
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.change_sets_stay_in_their_sandbox() IS 'This guard lets a sandboxed script change only its sandbox''s tasks. What it adds or edits must bear that sandbox''s label, so that no line of its own can lead out.';

CREATE FUNCTION ql3.change_task_states(change text, task_keys bigint[]) RETURNS SETOF bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
declare
    batch record;
begin
    select audit_key, mutation_id::text as id, project_id into batch
    from open_batch where batch_kind = 'change_set';
    perform refuse('write_is_in_open_batch') where not found;
    perform refuse('change_fits_its_operation')
    where ($1 in ('enable', 'disable', 'archive', 'restore')) is not true;

    return query
    insert into task_revisions
    select
        task_key, execution_key, batch.audit_key, revision + 1, recipe_key, next_enabled,
        project_id, task_id, name, next_labels_json, revision_mutation_id(batch.id, task_key, 0),
        task_digest(
            project_id, task_id, name, next_enabled, next_labels_json,
            (select spec_json from execution_revisions where execution_key = task.execution_key),
            (select recipe_json from context_recipes where recipe_key = task.recipe_key)
        )
    from (select distinct unnest(task_keys)) as given (key), lateral (
        select * from task_transitions
        where task_key = given.key and change = $1
          and revision = (select revision from tasks where task_key = given.key)
        offset 0
    ) as task
    where project_id = batch.project_id
      and (next_enabled, next_labels_json) <> (enabled, labels_json)
    returning task_key;

    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id(batch.id, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_repin where task_key = any (task_keys);
end $_$;

COMMENT ON FUNCTION ql3.change_task_states(change text, task_keys bigint[]) IS 'This routine enables, disables, archives or restores tasks. It returns the keys of the tasks that it made a difference to.';

CREATE FUNCTION ql3.changes_project(operation text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((operation <> ALL (ARRAY['env.plan'::text, 'ledger.checkpoint'::text, 'ledger.keep'::text])) AND (NOT (operation IN (SELECT operations.operation FROM ql3.operations WHERE operations.is_read))));

COMMENT ON FUNCTION ql3.changes_project(operation text) IS 'This function says whether an operation changes its Project, and so must lock it. Reads, env.plan, ledger.checkpoint and ledger.keep do not.';

CREATE FUNCTION ql3.check_batch_size(row_count bigint, trigger_count bigint) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('batch_rows_within_limit') where row_count > 100000;
    select refuse('batch_triggers_within_limit') where trigger_count > 500000;
$$;

COMMENT ON FUNCTION ql3.check_batch_size(row_count bigint, trigger_count bigint) IS 'This routine refuses a batch that would pass the ledger''s limits, before the work is done.';

CREATE FUNCTION ql3.check_chains(project_id text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    select refuse('followed_task_exists') from task_links
    where project_id = $1
      and not exists (select from tasks where project_id = $1 and task_id = followed_id offset 0);
    with recursive links as materialized (
        select followed_id, task_id from task_links where project_id = $1
    ),
    steps (first_id, last_id, length) as (
        select followed_id, task_id, 2 from links
        union all
        select first_id, task_id, length + 1 from steps join links on followed_id = last_id
        where last_id <> first_id and length <= 32
    )
    select case
        when bool_or(last_id = first_id) then refuse('chain_has_no_cycle')
        when max(length) > 32 then refuse('chain_length_within_limit')
    end
    from steps;
$_$;

COMMENT ON FUNCTION ql3.check_chains(project_id text) IS 'This routine refuses a Project''s chains unless each is whole, has an end, and has 32 tasks at most.';

CREATE FUNCTION ql3.check_decision(reviewer_id text, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('publisher_is_the_reviewer') where reviewer_id is distinct from session_user;
    select refuse('decision_lifetime_in_range')
    where (expires_at_ms - issued_at_ms between 1 and 30 * 60000) is not true;
    select refuse('decision_not_yet_valid') where started_at_ms < issued_at_ms;
    select refuse('decision_expired') where (started_at_ms < expires_at_ms) is not true;
$$;

COMMENT ON FUNCTION ql3.check_decision(reviewer_id text, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) IS 'This routine checks that a signed decision may create anything. Its life is judged as of when the work began.';

CREATE FUNCTION ql3.check_env_step(plan_key bigint, operation text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse(broken)
    from env_plans as plan
    join current_environments as newest using (project_id),
    lateral (values (case
        when operation = 'env.apply' and state <> 'planned' then 'plan_takes_a_step_once'
        when operation = 'env.apply' then
            case when newest.position <> plan.base_position then 'plan_environment_is_unmoved' end
        when state = 'planned' then 'plan_is_applied_first'
        when state = 'completed' then 'completion_is_final'
        when state = 'rolled_back' then 'rollback_is_final'
    end)) as judged (broken)
    where plan.plan_key = $1 and broken is not null;
$_$;

COMMENT ON FUNCTION ql3.check_env_step(plan_key bigint, operation text) IS 'This routine checks that a plan may take this step now. It is called before the work, and again at its seal.';

CREATE FUNCTION ql3.check_pattern() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    pattern text;
begin
    if tg_table_name = 'task_revisions' then
        pattern := new.labels_json::jsonb ->> 'cronledger/fail-on';
    else
        pattern := (select new.value from known_settings where name = new.name and kind = 'pattern');
    end if;
    perform refuse('pattern_is_one_short_line')
    where length(pattern) not between 1 and 1000 or pattern ~ '[\u0001-\u001f\u007f-\u009f]';
    return new;
end $$;

COMMENT ON FUNCTION ql3.check_pattern() IS 'This guard checks the form of a task''s or a Project''s pattern. Whether it is a regular expression, only the node can say.';

CREATE FUNCTION ql3.check_retries(retries text, delay_ms text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    perform refuse('retries_in_range') where retries collate "C" !~ '^([0-9]|10)$';
    perform refuse('retry_delay_in_range')
    where case
        when delay_ms collate "C" ~ '^(0|[1-9][0-9]{0,7})$' then delay_ms::integer > 86400000
        else delay_ms is not null
    end;
end $_$;

COMMENT ON FUNCTION ql3.check_retries(retries text, delay_ms text) IS 'This routine refuses a number of retries or a delay, of a task or a setting, that is out of range.';

CREATE FUNCTION ql3.check_scopes(scopes text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('scopes_are_known')
    from string_to_array(scopes, ',') as listed
    where cardinality(listed) <> (select count(*) from known_scopes where scope = any (listed));
$$;

COMMENT ON FUNCTION ql3.check_scopes(scopes text) IS 'This routine refuses a comma-separated list unless it names known scopes, each once.';

CREATE FUNCTION ql3.check_sequels() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform check_retries(retries, delay_ms) from (
        select distinct
            nullif(labels_json::jsonb ->> 'cronledger/retries', '') as retries,
            nullif(labels_json::jsonb ->> 'cronledger/retry-delay', '') as delay_ms
        from task_revisions where audit_key = new.audit_key and labels_json like '%"cronledger/retr%'
    ) as given;
    perform check_chains(project_id) from relinked_tasks where audit_key = new.audit_key limit 1;
    return null;
end $$;

COMMENT ON FUNCTION ql3.check_sequels() IS 'This guard judges the retries and the chains that a batch has written.';

CREATE FUNCTION ql3.check_undo() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    batch    open_undo;
    obstacle record;
begin
    select * into batch from open_undo;
    perform refuse(broken)
    from (values (case
        when batch.other_way = 'pull' then 'undo_leaves_pulls_alone'
        when batch.other_way = 'adoption' then 'undo_leaves_adoptions_alone'
        when batch.other_way = 'envs' then 'undo_leaves_envs_alone'
        when batch.undone_key is not null and batch.undone_by is distinct from batch.operation
            then 'undo_is_for_tasks_and_settings'
        when coalesce(batch.task_count + batch.setting_count, 0) = 0 then 'undo_names_a_change'
    end)) as judged (broken)
    where broken is not null;

    select *, count(*) over () as count into obstacle
    from undo_obstacles where event_id = batch.target::uuid order by is_undone desc, item limit 1;
    if found then
        perform refuse('change_is_undone_once') where obstacle.is_undone;
        perform refuse('undo_crosses_no_later_change', (
            to_jsonb(obstacle) - 'event_id' - 'is_undone'
        )::json);
    end if;
end $$;

COMMENT ON FUNCTION ql3.check_undo() IS 'This routine refuses the open undo unless its change can be taken back. The hint names the first task or setting that is in the way.';

CREATE FUNCTION ql3.check_url(url text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('console_url_is_plain') where url collate "C"
        !~ '^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[1-9][0-9]{0,4})?(/[A-Za-z0-9._~%/-]*)?$';
$_$;

COMMENT ON FUNCTION ql3.check_url(url text) IS 'This routine refuses all but http or https, a host, a port and a plain path. It goes into every notification and into the setting''s history, so it has no place for a login or a token.';

CREATE FUNCTION ql3.checkpoint_keys_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('checkpoint_key_is_added_once') from checkpoint_keys where key_id = new.key_id;
    perform refuse('checkpoint_key_is_authorized')
    where not case
        when new.audit_key is null then not exists (table checkpoint_keys) and exists (
            select from policy_decisions
            where subject_id = new.subject_id and outcome = 'allowed'
              and operation in ('ledger.checkpoint', 'ledger.keep')
        )
        else exists (
            select from current_authority
            where audit_key = new.audit_key and operation = 'ledger.accept_loss'
              and subject_id = new.subject_id and target = new.key_id
        )
    end;
    -- A key's holder sees which tables each event wrote to.
    perform refuse('checkpoint_key_needs_every_project')
    where new.subject_id <> 'cronledger/serve' and exists (
        select project_id from projects
        except
        select project_id from current_bindings where subject_id = new.subject_id and state = 'active'
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.checkpoint_keys_guard() IS 'This guard lets a node or an owner add the first key, and only an audited owner another. That owner must have a role in every Project.';

CREATE FUNCTION ql3.checkpoint_marks_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('marks_come_with_their_checkpoint')
    where not exists (select from checkpoints where audit_key = new.audit_key and checkpoint_no = (
        select max(checkpoint_no) from checkpoints as chain where chain.key_id = checkpoints.key_id
    ));
    return new;
end $$;

COMMENT ON FUNCTION ql3.checkpoint_marks_guard() IS 'This guard lets only the newest checkpoint of a key take marks.';

CREATE FUNCTION ql3.checkpoints_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    newest checkpoints;
begin
    select * into newest from checkpoints where key_id = new.key_id order by checkpoint_no desc limit 1;
    perform refuse('checkpoints_are_consecutive')
    where new.checkpoint_no <> coalesce(newest.checkpoint_no, 0) + 1
       or new.audit_key <= newest.audit_key;
    perform refuse('checkpoint_key_is_proven')
    where not exists (select from checkpoint_keys where key_id = new.key_id);
    perform refuse('checkpoint_is_authorized')
    where not exists (
        select from audit_events
        where audit_key = new.audit_key and outcome = 'allowed' and subject_id = subject_for(operation)
          and occurred_at_ms = new.made_at_ms
          and new.accepts_loss = (operation = 'ledger.accept_loss')
          and (
              operation = 'store.copy'
              or operation in (table checkpoint_operations)
                 and target = new.key_id and new.former_names_json = '{}'
          )
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.checkpoints_guard() IS 'This guard checks that a checkpoint is the next of its key, and is stored by whoever began it. Only the checkpoint of a `db copy` may have former names.';

CREATE FUNCTION ql3.claim_backup(event_id uuid, after_key bigint) RETURNS SETOF bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select pg_advisory_xact_lock(x'716c3362'::integer, 0);
    update backups set state = 'failed', error = 'backup_was_cut_off' from clock
    where state = 'running' and revision is not null
      and now_ms not between lease_until_ms - 120000 and lease_until_ms;
    select record_decision($1, 'backup.make', null, null) from backup_state
    where schedule is not null and newest_key = after_key and lease_until_ms is null;
    insert into backups (audit_key, revision, state, started_at_ms, lease_until_ms)
    select audit_key, revision, 'running', occurred_at_ms, occurred_at_ms + 60000
    from audit_events, backup_state where event_id = $1 and outcome = 'allowed'
    returning audit_key;
$_$;

COMMENT ON FUNCTION ql3.claim_backup(event_id uuid, after_key bigint) IS 'This routine begins a scheduled backup for a node, unless another has begun one since after_key or is still at one. An ended lease is a failure.';

CREATE FUNCTION ql3.claim_message_of_run(run_id bigint, node text, claim text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update notifications set claim = $3, attempts = 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where attempts = 0 and notification_id = (
        select min(notification_id) from (
            select min(notification_id) as notification_id from notifications
            where state = 'queued' and kind = 'message' and detail like 'run/' || $1 || '/%'
              and (exists (
                  select from runs
                  where runs.run_id = $1 and runs.node = $2 and node_login = session_user
              ) or exists (
                  select from script_runs as run
                  where run.node = $2 and node_login = session_user
                    and detail || '/' like 'run/0/' || run.audit_key || '/%'
              ))
            group by channel having max(attempts) = 0
        ) as untried
    );
$_$;

COMMENT ON FUNCTION ql3.claim_message_of_run(run_id bigint, node text, claim text) IS 'This routine claims the next message of the caller''s own run that nobody has tried, for `task run` to send. One that has failed holds up the rest for its channel.';

CREATE FUNCTION ql3.claim_notifications(claim text, most integer) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
begin
    -- One node claims at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c336e'::integer) then
        return;
    end if;
    perform tell_of_missed_runs(), tell_of_lost_accounts();
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (table clock) and state <> 'queued' limit 500
    );
    perform finish_notification(notification_id, claim, 'lease_ended') from notifications
    where claim is not null and due_at_ms <= (table clock);
    update notifications set claim = $1, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where state = 'queued'
      and notification_id in (table next_notifications order by 1 limit greatest(most, 0));
end $_$;

COMMENT ON FUNCTION ql3.claim_notifications(claim text, most integer) IS 'This routine claims notifications to send. It also deletes those that have expired, and counts an ended lease as a failed attempt.';

CREATE FUNCTION ql3.claim_script_run(id bigint, node text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    update script_runs
    set node = $2, node_login = session_user,
        sandbox = (select sandbox from script_run_sandboxes where audit_key = $1)
    where audit_key = $1 and node is null and finished_at_ms is null and (
        works_for_every_project()
        or session_user = (select subject_id from audit_events where audit_key = $1)
    );
$_$;

COMMENT ON FUNCTION ql3.claim_script_run(id bigint, node text) IS 'This routine gives a run of a script to the first node that asks. A person is a node only for what she has started.';

CREATE FUNCTION ql3.clock_mark_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('time_is_the_databases') from clock where new.latest_ms <> now_ms;
    perform refuse('clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (table clock_correction);
    return new;
end $$;

COMMENT ON FUNCTION ql3.clock_mark_guard() IS 'This guard lets the mark be set only to the database''s time, and go back only during a correction of the clock.';

CREATE FUNCTION ql3.compact_json(fields json) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (json_strip_nulls(fields))::text;

COMMENT ON FUNCTION ql3.compact_json(fields json) IS 'This function writes an array as SQLite''s json_array does.';

CREATE FUNCTION ql3.context_recipes_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('recipe_is_authorized')
    where not exists (select from current_authority where operation in ('env.apply', 'env.keep'));
    return null;
end $$;

COMMENT ON FUNCTION ql3.context_recipes_guard() IS 'This guard lets a recipe be added only under an allowed env.apply or env.keep event.';

CREATE FUNCTION ql3.correct_clock(event_id uuid) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    now_ms bigint := (table clock);
begin
    -- A transaction that began long ago has an old clock, though the server's is right.
    perform from clock_mark
    where latest_ms > extract(epoch from clock_timestamp()) * 1000 + 5000 for update;
    if not found then
        return;
    end if;
    perform record_decision(event_id, 'clock.correct', null, 'back by ' || behind_ms / 1000 || ' s')
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    with not_yet_due as (
        delete from runs
        where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms
        returning run_id
    )
    delete from uncounted_runs where run_id in (table not_yet_due);
    update runs set lease_until_ms = (table lease) where lease_until_ms > (table lease);
    update runs set delayed_until_ms = null
    where finished_at_ms is null and delayed_until_ms is not null;
    update triggers set fence = fence + 1, cursor_ms = least(cursor_ms, now_ms), due_at_ms = null
    where due_at_ms > now_ms or cursor_ms > now_ms;
    update schedulers set seen_at_ms = now_ms, serving_since_ms = least(serving_since_ms, now_ms)
    where seen_at_ms > now_ms;
    update notifications set due_at_ms = now_ms + case when claim is null then 0 else lease_ms end
    from outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms, corrections = corrections + 1;
end $$;

COMMENT ON FUNCTION ql3.correct_clock(event_id uuid) IS 'This routine brings the schedules back to the present, if the clock has gone back. An occurrence that ran ahead of its time keeps its row, which is what keeps it from being admitted again.';

CREATE FUNCTION ql3.count_runs(project_id text, from_ms bigint, until_ms bigint) RETURNS TABLE(succeeded bigint, failed bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    select
        count(*) filter (where state = 'succeeded'),
        count(*) filter (where state in (table failed_states))
    from runs
    where finished_at_ms >= from_ms and finished_at_ms < until_ms and task_key in (
        select task_key from tasks where project_id = $1 and $1 = any (array(table own_projects))
    );
$_$;

COMMENT ON FUNCTION ql3.count_runs(project_id text, from_ms bigint, until_ms bigint) IS 'This function counts the runs that succeeded and that failed in a span of time, in one of the acting user''s Projects.';

CREATE FUNCTION ql3.count_store_faults() RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select count(*) from every_fault where exists (select from allowed_operations('metrics.read'));
$$;

COMMENT ON FUNCTION ql3.count_store_faults() IS 'This function counts the rows of store_faults. It returns 0 to a subject that may read no metrics.';

CREATE FUNCTION ql3.create_project(event_id uuid, project_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'project.create', null, project_id);
    insert into projects (project_id, status, version, audit_key)
    select target, 'active', 1, audit_key from current_authority;
    select * from audit_events where event_id = create_project.event_id;
$$;

COMMENT ON FUNCTION ql3.create_project(event_id uuid, project_id text) IS 'This routine creates a Project, and makes the login its owner.';

CREATE VIEW ql3.current_apps AS
 SELECT ((('app/'::text || app.project_id) || '/'::text) || app.name) AS subject_id,
    app.project_id,
    app.name,
    app.revision,
    app.client_id,
    app.secret_digest,
    app.scopes,
    app.audit_key,
    app.token_days
   FROM ( SELECT DISTINCT ON (app_revisions.project_id, app_revisions.name) app_revisions.project_id,
            app_revisions.name,
            app_revisions.revision,
            app_revisions.client_id,
            app_revisions.secret_digest,
            app_revisions.scopes,
            app_revisions.audit_key,
            app_revisions.token_days
           FROM ql3.app_revisions
          ORDER BY app_revisions.project_id, app_revisions.name, app_revisions.revision DESC) app
  WHERE (app.secret_digest IS NOT NULL);

COMMENT ON VIEW ql3.current_apps IS 'This view shows the current revision of each app that is not removed, with its subject id.';

CREATE VIEW ql3.current_bindings AS
 SELECT DISTINCT ON (role_bindings.project_id, role_bindings.subject_id) role_bindings.project_id,
    role_bindings.subject_id,
    role_bindings.version,
    role_bindings.state,
    role_bindings.role,
    role_bindings.audit_key
   FROM ql3.role_bindings
  ORDER BY role_bindings.project_id, role_bindings.subject_id, role_bindings.version DESC;

COMMENT ON VIEW ql3.current_bindings IS 'This view shows the newest binding of each subject in each Project. A revoked one has no role.';

CREATE VIEW ql3.known_settings AS
 SELECT "*VALUES*".column1 AS name,
    "*VALUES*".column2 AS kind,
    "*VALUES*".column3 AS default_value,
    "*VALUES*".column4 AS meaning
   FROM (VALUES ('timezone'::text,'timezone'::text,NULL::text,'Of new schedules, of tasks'' clocks and of tables.'::text), ('language'::text,'language'::text,'en'::text,'Of notifications: en or zh.'::text), ('console-url'::text,'url'::text,NULL::text,'For links in notifications, such as http://192.168.1.2:5700.'::text), ('daily-summary'::text,'time'::text,NULL::text,'When to send the day''s counts, such as 21:00.'::text), ('time-limit'::text,'duration'::text,NULL::text,'For a task with no -m, unless it is an adopted .sh.'::text), ('log-limit'::text,'size'::text,'10485760'::text,'For a run''s log, whose start and end are kept.'::text), ('log-retention'::text,'retention'::text,'2592000000'::text,'How long finished runs and their logs are kept.'::text), ('concurrency'::text,'count'::text,NULL::text,'How many tasks run at once.'::text), ('fail-on'::text,'pattern'::text,NULL::text,'A run fails if it prints a line that matches this.'::text), ('misfire'::text,'misfire'::text,'skip'::text,'For a run that fell due in downtime: skip or fire_once.'::text), ('random-delay'::text,'duration'::text,NULL::text,'The longest wait of a scheduled script.'::text), ('random-delay-extensions'::text,'words'::text,NULL::text,'Only these scripts wait, such as js,py.'::text), ('random-delay-ignored-minutes'::text,'minutes'::text,NULL::text,'No wait at these minutes, such as 0,30.'::text), ('retries'::text,'retries'::text,'0'::text,'How often a failed run is tried again, 10 at most.'::text), ('retry-delay'::text,'delay'::text,'60000'::text,'The wait before a retry. A pull''s doubles each time.'::text), ('default-schedule'::text,'schedule'::text,NULL::text,'For a pulled script that names none.'::text), ('pull-extensions'::text,'words'::text,'js,py'::text,'The files that a pull takes.'::text), ('pull-adds-tasks'::text,'switch'::text,'true'::text,'Whether a new script gets a task.'::text), ('pull-archives-tasks'::text,'switch'::text,'true'::text,'Whether a vanished script loses its task.'::text), ('pull-time-limit'::text,'duration'::text,'600000'::text,'For a pull, with its hooks.'::text), ('pull-retries'::text,'retries'::text,'3'::text,'How often a pull is tried again if the network fails.'::text), ('pull-proxy'::text,'proxy'::text,NULL::text,'For a subscription with none, such as 127.0.0.1:7890.'::text), ('ssh-key'::text,'key'::text,NULL::text,'The private key of SSH subscriptions with none.'::text), ('node-mirror'::text,'mirror'::text,NULL::text,'For npm, such as https://registry.npmmirror.com.'::text), ('python-mirror'::text,'mirror'::text,NULL::text,'For pip, such as https://mirrors.aliyun.com/pypi/simple.'::text), ('library-proxy'::text,'proxy'::text,NULL::text,'For npm and pip, such as socks5://127.0.0.1:1080.'::text), ('script-scopes'::text,'scopes'::text,'envs,system'::text,'What the token of a run may do.'::text)) "*VALUES*";

COMMENT ON VIEW ql3.known_settings IS 'This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and commas join a list.';

CREATE TABLE ql3.projects (
    project_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    version integer NOT NULL,
    audit_key bigint NOT NULL,
    newest_audit_key bigint,
    CONSTRAINT project_id_is_well_formed CHECK ((project_id ~ '^[a-z0-9][a-z0-9._-]{0,62}$'::text)),
    CONSTRAINT project_status_is_known CHECK ((status = ANY (ARRAY['active'::text, 'archived'::text])))
);

COMMENT ON TABLE ql3.projects IS 'Each row is a Project: a set of tasks with its own Envs, settings and roles. It is active or archived.';

COMMENT ON COLUMN ql3.projects.audit_key IS 'The event that made this version.';

COMMENT ON COLUMN ql3.projects.newest_audit_key IS 'Each allowed write sets this, so that a transaction with an older snapshot cannot lock the row.';

CREATE VIEW ql3.current_settings AS
 SELECT project.project_id,
    known.name,
    known.kind,
    COALESCE(own.value, known.default_value) AS value,
    (own.value IS NOT NULL) AS is_set,
    COALESCE(own.revision, 0) AS revision,
    known.meaning,
    own.secret_name
   FROM ((ql3.projects project
     CROSS JOIN ql3.known_settings known)
     LEFT JOIN LATERAL ( SELECT setting_revisions.project_id,
            setting_revisions.name,
            setting_revisions.revision,
            setting_revisions.value,
            setting_revisions.audit_key,
            setting_revisions.secret_name
           FROM ql3.setting_revisions
          WHERE ((setting_revisions.project_id = project.project_id) AND (setting_revisions.name = known.name))
          ORDER BY setting_revisions.revision DESC
         LIMIT 1) own ON (true));

COMMENT ON VIEW ql3.current_settings IS 'This view has a row for each Project and setting, at revision 0 while it has never been set.';

CREATE TABLE ql3.execution_revisions (
    execution_key bigint NOT NULL,
    timeout_ms bigint,
    kind text NOT NULL,
    command text NOT NULL,
    args_json text NOT NULL,
    mode text NOT NULL,
    account_variable text,
    account_list text,
    before_hook text,
    after_hook text,
    work_dir text,
    log_name text,
    overlap text NOT NULL,
    spec_json text NOT NULL,
    CONSTRAINT accounts_match_mode CHECK (
CASE mode
    WHEN 'desi'::text THEN ((account_variable IS NOT NULL) AND (account_list IS NOT NULL))
    WHEN 'conc'::text THEN (account_variable IS NOT NULL)
    ELSE ((account_variable IS NULL) AND (account_list IS NULL))
END),
    CONSTRAINT args_json_is_canonical CHECK (((args_json = '[]'::text) OR ql3.args_are_canonical(args_json))),
    CONSTRAINT command_length_in_range CHECK (((octet_length(command) >= 1) AND (octet_length(command) <= 65541))),
    CONSTRAINT execution_kind_is_known CHECK ((kind = ANY (ARRAY['direct'::text, 'shell'::text]))),
    CONSTRAINT hook_length_in_range CHECK ((((octet_length(before_hook) >= 1) AND (octet_length(before_hook) <= 65536)) AND ((octet_length(after_hook) >= 1) AND (octet_length(after_hook) <= 65536)))),
    CONSTRAINT hooks_need_a_shell CHECK (((kind = 'shell'::text) OR ((before_hook IS NULL) AND (after_hook IS NULL)))),
    CONSTRAINT mode_is_known CHECK ((mode = ANY (ARRAY['plain'::text, 'now'::text, 'desi'::text, 'conc'::text]))),
    CONSTRAINT overlap_is_known CHECK ((overlap = ANY (ARRAY['allow'::text, 'replace'::text, 'skip'::text]))),
    CONSTRAINT shell_line_stands_alone CHECK (((kind = 'direct'::text) OR ((args_json = '[]'::text) AND (mode = 'plain'::text) AND (timeout_ms IS NULL)))),
    CONSTRAINT task_spec_json_is_canonical CHECK ((spec_json = concat('{"accountList":', ql3.json_text(account_list), ',"accountVariable":', ql3.json_text(account_variable), ',"afterHook":', ql3.json_text(after_hook), ',"args":', args_json, ',"beforeHook":', ql3.json_text(before_hook), ',"command":', ql3.json_text(command), ',"kind":"', kind, '","logName":', ql3.json_text(log_name), ',"mode":"', mode, '","overlap":"', overlap, '","timeoutMs":', COALESCE((timeout_ms)::text, 'null'::text), ',"workDir":', ql3.json_text(work_dir), '}'))),
    CONSTRAINT timeout_is_positive CHECK ((timeout_ms > 0))
);

COMMENT ON TABLE ql3.execution_revisions IS 'Each row says what a task starts. Task revisions that leave it unchanged share the row.';

COMMENT ON COLUMN ql3.execution_revisions.command IS 'This is the script or program if the kind is direct, and the whole line if it is shell.';

COMMENT ON COLUMN ql3.execution_revisions.account_variable IS 'In the modes desi and conc, this variable holds the accounts. account_list picks some, as in "1-3 5".';

COMMENT ON COLUMN ql3.execution_revisions.spec_json IS 'The text that the content digest covers.';

CREATE VIEW ql3.known_scopes AS
 SELECT "*VALUES*".column1 AS scope,
    "*VALUES*".column2 AS writes_code
   FROM (VALUES ('configs'::text,false), ('crons'::text,true), ('dashboard'::text,false), ('dependencies'::text,true), ('envs'::text,false), ('envs-write'::text,false), ('logs'::text,false), ('metrics'::text,false), ('scripts'::text,true), ('subscriptions'::text,true), ('system'::text,false)) "*VALUES*";

COMMENT ON VIEW ql3.known_scopes IS 'This view lists the scopes that an app or a run can be given. One that writes code can read every secret through it.';

CREATE VIEW ql3.further_operations AS
 SELECT known_scopes.scope,
    'code.write'::text AS operation
   FROM ql3.known_scopes
  WHERE known_scopes.writes_code
UNION ALL
 SELECT "*VALUES*".column1 AS scope,
    "*VALUES*".column2 AS operation
   FROM (VALUES ('envs-write'::text,'env.list'::text), ('envs-write'::text,'env.edit'::text)) "*VALUES*";

COMMENT ON VIEW ql3.further_operations IS 'This view lists what a scope allows besides the operations that name it.';

CREATE VIEW ql3.project_operations AS
 SELECT operations.operation,
    operations.permission,
    operations.allowed_when_archived,
    operations.scope
   FROM ql3.operations
  WHERE (operations.permission !~~ 'store.%'::text);

COMMENT ON VIEW ql3.project_operations IS 'This view lists the operations that apply to one Project, and not to the whole store.';

CREATE VIEW ql3.role_permissions AS
 SELECT "*VALUES*".column1 AS role,
    "*VALUES*".column2 AS permission
   FROM (VALUES ('viewer'::text,'project.read'::text), ('operator'::text,'project.read'::text), ('operator'::text,'task.write'::text), ('admin'::text,'project.read'::text), ('admin'::text,'task.write'::text), ('admin'::text,'code.write'::text), ('admin'::text,'project.manage'::text), ('admin'::text,'secret.manage'::text), ('owner'::text,'project.read'::text), ('owner'::text,'task.write'::text), ('owner'::text,'code.write'::text), ('owner'::text,'project.manage'::text), ('owner'::text,'secret.manage'::text), ('owner'::text,'role.manage'::text)) "*VALUES*";

COMMENT ON VIEW ql3.role_permissions IS 'This view lists the permissions that each role has.';

CREATE TABLE ql3.runs (
    run_id bigint NOT NULL,
    task_key bigint NOT NULL,
    task_revision integer NOT NULL,
    cause text NOT NULL,
    trigger_no integer,
    trigger_revision integer,
    audit_key bigint,
    scheduled_at_ms bigint NOT NULL,
    admitted_at_ms bigint NOT NULL,
    state text NOT NULL,
    reason text,
    node text,
    node_login text,
    lease_until_ms bigint,
    stop_requested boolean DEFAULT false NOT NULL,
    secret_ref text,
    started_at_ms bigint,
    finished_at_ms bigint,
    exit_code integer,
    delayed_until_ms bigint,
    passed_over integer,
    may_live_until_ms bigint,
    commit_id text,
    sandbox text,
    attempt integer DEFAULT 1 NOT NULL,
    after_run_id bigint,
    missing_kind text COLLATE pg_catalog."C",
    missing_library text COLLATE pg_catalog."C",
    CONSTRAINT exit_code_matches_state CHECK (
CASE
    WHEN (state = 'succeeded'::text) THEN COALESCE((exit_code = 0), false)
    WHEN (state = 'failed'::text) THEN (COALESCE((exit_code <> 0), false) OR (reason IS NOT NULL))
    ELSE ((exit_code IS NULL) OR ((started_at_ms IS NOT NULL) AND (finished_at_ms IS NOT NULL)))
END),
    CONSTRAINT missing_library_is_a_registry_name CHECK ((((missing_kind IS NULL) = (missing_library IS NULL)) AND (length(missing_library) <= 64) AND (missing_library !~ '[.](tgz|tar|tar[.]gz)$'::text) AND (missing_library !~ '([0-9].*){6}'::text) AND
CASE missing_kind
    WHEN 'python'::text THEN (missing_library ~ '^[a-z0-9][a-z0-9-]*$'::text)
    WHEN 'node'::text THEN (missing_library ~ '^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*$'::text)
    ELSE (missing_kind IS NULL)
END)),
    CONSTRAINT run_fields_match_cause CHECK ((
CASE cause
    WHEN 'manual'::text THEN ((trigger_no IS NULL) AND (audit_key IS NOT NULL))
    WHEN 'retry'::text THEN (trigger_no IS NULL)
    WHEN 'follow'::text THEN (trigger_no IS NULL)
    ELSE ((cause = ANY (ARRAY['schedule'::text, 'boot'::text])) AND (trigger_no IS NOT NULL) AND (trigger_revision IS NOT NULL) AND (audit_key IS NULL))
END AND ((after_run_id IS NOT NULL) = (cause = ANY (ARRAY['retry'::text, 'follow'::text]))) AND
CASE cause
    WHEN 'retry'::text THEN (attempt > 1)
    ELSE (attempt = 1)
END)),
    CONSTRAINT run_fields_match_state CHECK ((((finished_at_ms IS NULL) = (state = ANY (ARRAY['queued'::text, 'running'::text]))) AND ((lease_until_ms IS NOT NULL) = ((finished_at_ms IS NULL) AND (node IS NOT NULL))) AND
CASE
    WHEN (state = ANY (ARRAY['running'::text, 'succeeded'::text, 'failed'::text, 'timed_out'::text])) THEN ((started_at_ms IS NOT NULL) AND (node IS NOT NULL))
    WHEN (state = ANY (ARRAY['queued'::text, 'missed'::text, 'skipped'::text])) THEN (started_at_ms IS NULL)
    ELSE true
END)),
    CONSTRAINT run_reason_is_a_code CHECK ((reason ~ '^[a-z_]{0,40}$'::text)),
    CONSTRAINT run_state_is_known CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'succeeded'::text, 'failed'::text, 'timed_out'::text, 'cancelled'::text, 'lost'::text, 'missed'::text, 'skipped'::text]))),
    CONSTRAINT run_waits_out_its_delay CHECK (((delayed_until_ms IS NULL) OR ((cause = ANY (ARRAY['schedule'::text, 'retry'::text])) AND (started_at_ms >= delayed_until_ms))))
);

COMMENT ON TABLE ql3.runs IS 'Each row is one run of a task, or a scheduled occurrence that was missed or skipped. A finished row never changes.';

COMMENT ON COLUMN ql3.runs.task_revision IS 'This is the task''s newest revision when the run was queued, and then when it started.';

COMMENT ON COLUMN ql3.runs.audit_key IS 'This is the request behind the run, if there is one.';

COMMENT ON COLUMN ql3.runs.node IS 'The process that has the run. Only node_login can speak for it.';

COMMENT ON COLUMN ql3.runs.secret_ref IS 'This names the version of the Envs that the run got.';

COMMENT ON COLUMN ql3.runs.delayed_until_ms IS 'The run stays queued until this time.';

COMMENT ON COLUMN ql3.runs.passed_over IS 'This counts the later occurrences that were passed over, and got no row.';

COMMENT ON COLUMN ql3.runs.may_live_until_ms IS 'The processes of a lost run may live until this time, by which its node has stopped them.';

COMMENT ON COLUMN ql3.runs.commit_id IS 'This is the commit that the task''s subscription had last pulled when the run started.';

COMMENT ON COLUMN ql3.runs.after_run_id IS 'The failure that it retries, or the success that it follows.';

COMMENT ON COLUMN ql3.runs.missing_library IS 'The run failed because this package was not installed.';

CREATE TABLE ql3.script_runs (
    audit_key bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    task_key bigint,
    started_at_ms bigint NOT NULL,
    lease_until_ms bigint NOT NULL,
    node text,
    node_login text,
    sandbox text,
    stop_requested boolean DEFAULT false NOT NULL,
    state text DEFAULT 'running'::text NOT NULL,
    reason text,
    exit_code integer,
    finished_at_ms bigint,
    CONSTRAINT script_run_fields_match_state CHECK (((state = ANY (ARRAY['running'::text, 'succeeded'::text, 'failed'::text, 'timed_out'::text, 'cancelled'::text])) AND ((finished_at_ms IS NULL) = (state = 'running'::text)) AND ((state <> 'succeeded'::text) OR COALESCE((exit_code = 0), false)))),
    CONSTRAINT script_run_reason_is_a_code CHECK ((reason ~ '^[a-z_]{0,40}$'::text))
);

COMMENT ON TABLE ql3.script_runs IS 'Each row is one run of a script with no task. It is kept for 30 days.';

CREATE VIEW ql3.run_subjects AS
 SELECT (((('run/'::text || run.run_id) || '/'::text) || run.name) || box.ending) AS subject_id,
    run.project_id,
    run.run_id,
    run.node,
    run.node_login,
    run.lease_until_ms,
    box.sandbox,
    run.stop_requested
   FROM ( SELECT runs.run_id,
            tasks.task_id AS name,
            tasks.project_id,
            runs.node,
            runs.node_login,
            runs.lease_until_ms,
            runs.sandbox,
            runs.stop_requested
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE ((runs.state = 'running'::text) AND (runs.finished_at_ms IS NULL))
        UNION ALL
         SELECT 0,
            (script_runs.audit_key)::text AS audit_key,
            script_runs.project_id,
            script_runs.node,
            script_runs.node_login,
            script_runs.lease_until_ms,
            script_runs.sandbox,
            script_runs.stop_requested
           FROM ql3.script_runs
          WHERE ((script_runs.node IS NOT NULL) AND (script_runs.finished_at_ms IS NULL))) run,
    LATERAL ( SELECT ''::text AS ending,
            run.sandbox
        UNION ALL
         SELECT ('/subscription/'::text || subscription_revisions.subscription_id),
            ('subscription/'::text || subscription_revisions.subscription_id)
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = run.project_id) AND (subscription_revisions.revision = 1) AND (COALESCE(run.sandbox, 'project'::text) = 'project'::text))) box;

COMMENT ON VIEW ql3.run_subjects IS 'This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A pulled script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.';

CREATE VIEW ql3.running_subjects AS
 SELECT run_subjects.subject_id,
    run_subjects.project_id,
    run_subjects.run_id,
    run_subjects.node,
    run_subjects.node_login,
    run_subjects.sandbox
   FROM ql3.run_subjects
  WHERE ((run_subjects.lease_until_ms >= ( SELECT clock.now_ms
           FROM ql3.clock)) AND (NOT run_subjects.stop_requested));

COMMENT ON VIEW ql3.running_subjects IS 'This view shows the subjects of the running runs whose leases still hold, and that nobody has told to stop.';

CREATE VIEW ql3.sandbox_scopes AS
 SELECT "*VALUES*".column1 AS scope,
    "*VALUES*".column2 AS sandboxes
   FROM (VALUES ('envs'::text,'%'::text), ('envs-write'::text,'%'::text), ('system'::text,'%'::text), ('crons'::text,'subscription/%'::text)) "*VALUES*";

COMMENT ON VIEW ql3.sandbox_scopes IS 'This view lists the scopes that a sandboxed script keeps, of those in the setting script-scopes. A task''s sandbox has the files that its line names, so it may edit no task.';

CREATE VIEW ql3.scoped_subjects AS
 SELECT current_apps.subject_id,
    current_apps.project_id,
    current_apps.scopes,
    current_apps.revision,
    'app'::text AS kind
   FROM ql3.current_apps
UNION ALL
 SELECT running_subjects.subject_id,
    running_subjects.project_id,
        CASE
            WHEN (running_subjects.sandbox <> 'project'::text) THEN ( SELECT string_agg(sandbox_scopes.scope, ','::text) AS string_agg
               FROM ql3.sandbox_scopes
              WHERE ((sandbox_scopes.scope = ANY (string_to_array(current_settings.value, ','::text))) AND (running_subjects.sandbox ~~ sandbox_scopes.sandboxes)))
            ELSE (current_settings.value ||
            CASE
                WHEN ((current_settings.value ~ 'crons|subscriptions'::text) OR ( SELECT (execution_revisions.command ~ '^(task )?ql( |$)'::text)
                   FROM ((ql3.runs
                     JOIN ql3.task_revisions task ON (((task.task_key = runs.task_key) AND (task.revision = runs.task_revision))))
                     JOIN ql3.execution_revisions USING (execution_key))
                  WHERE (runs.run_id = running_subjects.run_id))) THEN ',ql'::text
                ELSE ''::text
            END)
        END AS scopes,
    current_settings.revision,
    'run'::text AS kind
   FROM (ql3.running_subjects
     JOIN ql3.current_settings USING (project_id))
  WHERE (current_settings.name = 'script-scopes'::text);

COMMENT ON VIEW ql3.scoped_subjects IS 'This view lists the apps and runs, which have scopes in one Project in place of a role.';

CREATE TABLE ql3.subjects (
    subject_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    audit_key bigint,
    CONSTRAINT first_subject_is_a_user CHECK (((audit_key IS NOT NULL) OR (kind = 'user'::text))),
    CONSTRAINT subject_id_is_well_formed CHECK ((subject_id ~ '^[^\x01-\x1f\x7f-\x9f/]{1,63}$'::text)),
    CONSTRAINT subject_kind_is_known CHECK ((kind = ANY (ARRAY['user'::text, 'agent'::text])))
);

COMMENT ON TABLE ql3.subjects IS 'Each row is a login that the policy knows.';

COMMENT ON COLUMN ql3.subjects.audit_key IS 'This is the event that added the subject. It is null for the first, whom nobody could add.';

CREATE VIEW ql3.decisions_by_basis AS
 SELECT judged.project_id,
    judged.subject_id,
    judged.operation,
        CASE judged.reason
            WHEN 'permitted'::text THEN 'allowed'::text
            WHEN 'agent_needs_approval'::text THEN 'approval_required'::text
            ELSE 'denied'::text
        END AS outcome,
    judged.reason,
    judged.project_version,
    judged.binding_version,
    judged.basis
   FROM ( SELECT project.project_id,
            subject.subject_id,
            asked.operation,
            project.version AS project_version,
            binding.version AS binding_version,
                CASE
                    WHEN ((subject.kind = 'agent'::text) AND (asked.permission <> 'project.read'::text)) THEN 'agent_needs_approval'::text
                    WHEN (binding.state IS NULL) THEN 'role_missing'::text
                    WHEN (binding.state = 'revoked'::text) THEN 'role_revoked'::text
                    WHEN ((project.status = 'archived'::text) AND (NOT asked.allowed_when_archived)) THEN 'project_archived'::text
                    WHEN (NOT ((binding.role, asked.permission) IN ( SELECT role_permissions.role,
                        role_permissions.permission
                       FROM ql3.role_permissions))) THEN 'role_lacks_permission'::text
                    ELSE 'permitted'::text
                END AS reason,
            'user'::text AS basis
           FROM (((ql3.projects project
             CROSS JOIN ql3.subjects subject)
             CROSS JOIN ql3.project_operations asked)
             LEFT JOIN ql3.current_bindings binding ON (((binding.project_id = project.project_id) AND (binding.subject_id = subject.subject_id))))
        UNION ALL
         SELECT project.project_id,
            subject.subject_id,
            asked.operation,
            project.version,
            subject.revision,
                CASE
                    WHEN (((asked.scope = ANY (string_to_array(subject.scopes, ','::text))) IS NOT TRUE) AND (NOT (EXISTS ( SELECT
                       FROM ql3.further_operations further
                      WHERE ((further.operation = asked.operation) AND (further.scope = ANY (string_to_array(subject.scopes, ','::text)))))))) THEN 'scope_missing'::text
                    WHEN ((project.status = 'archived'::text) AND (NOT asked.allowed_when_archived)) THEN 'project_archived'::text
                    ELSE 'permitted'::text
                END AS "case",
            subject.kind
           FROM ((ql3.scoped_subjects subject
             JOIN ql3.projects project USING (project_id))
             CROSS JOIN ql3.project_operations asked)
        UNION ALL
         SELECT NULL::text,
            subject.subject_id,
            asked.operation,
            NULL::integer,
            NULL::integer,
                CASE
                    WHEN (subject.kind = 'agent'::text) THEN 'agent_needs_approval'::text
                    WHEN (asked.permission = 'store.own'::text) THEN 'permitted'::text
                    WHEN (NOT (EXISTS ( SELECT
                       FROM ql3.projects))) THEN 'permitted'::text
                    WHEN (subject.subject_id IN ( SELECT current_bindings.subject_id
                       FROM ql3.current_bindings
                      WHERE (current_bindings.role = 'owner'::text))) THEN 'permitted'::text
                    ELSE 'owner_required'::text
                END AS "case",
            'user'::text
           FROM (ql3.subjects subject
             JOIN ql3.operations asked ON ((asked.permission = ANY (ARRAY['store.manage'::text, 'store.own'::text]))))
        UNION ALL
         SELECT place.project_id,
            'cronledger/serve'::text,
            operations.operation,
            NULL::integer,
            NULL::integer,
            'permitted'::text,
            'user'::text
           FROM (( SELECT projects.project_id
                   FROM ql3.projects
                UNION ALL
                 SELECT NULL::text) place
             JOIN ql3.operations ON ((operations.permission = 'store.upkeep'::text)))
        UNION ALL
         SELECT place.project_id,
            SESSION_USER AS "session_user",
            operations.operation,
            NULL::integer,
            NULL::integer,
            'permitted'::text,
            'user'::text
           FROM (( SELECT projects.project_id
                   FROM ql3.projects
                UNION ALL
                 SELECT NULL::text) place
             JOIN ql3.operations ON ((operations.permission = 'store.recover'::text)))
          WHERE (pg_has_role(SESSION_USER, 'ql3_owner'::name, 'member'::text) AND (COALESCE(current_setting('ql3.token'::text, true), ''::text) = ''::text))) judged;

COMMENT ON VIEW ql3.decisions_by_basis IS 'This view is policy_decisions, and says whether each subject is an app, a run or a user. A query that names the basis as a constant leaves the others out of its plan, and starts much sooner.';

CREATE FUNCTION ql3.decisions_for(subject text, only_this text) RETURNS SETOF ql3.decisions_by_basis
    LANGUAGE plpgsql STABLE ROWS 5
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    asked text[] := array[only_this];
begin
    if only_this is null then
        asked := array(select operation from operations);
    end if;
    if subject like 'app/%' then
        return query select * from decisions_by_basis
        where basis = 'app' and subject_id = subject and operation = any (asked);
    elsif subject like 'run/%' then
        return query select * from decisions_by_basis
        where basis = 'run' and subject_id = subject and operation = any (asked);
    else
        return query select * from decisions_by_basis
        where basis = 'user' and subject_id = subject and operation = any (asked);
    end if;
end $$;

COMMENT ON FUNCTION ql3.decisions_for(subject text, only_this text) IS 'This function gives the policy''s decisions for one subject: of one operation, or of all if that is null.';

CREATE FUNCTION ql3.delay_runs(claims_json jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
begin
    if not exists (select from random_delays) then
        return;
    end if;
    update runs
    set delayed_until_ms = least(
        admitted_at_ms + 1 + floor(random() * drawn.longest_ms), drawn.next_ms - 1000
    )
    from (
        select run_id, longest_ms, (claim ->> 3)::bigint as next_ms
        from jsonb_array_elements(claims_json) as claim, lateral (
            select run_id, project_id, substring(script from '\.(m?js|pyc?|ts|sh)$') as extension
            from runs as run
            join task_revisions as task
                on task.task_key = run.task_key and task.revision = run.task_revision
            join delayable_executions using (execution_key)
            where cause = 'schedule' and run.task_key = (claim ->> 0)::bigint
              and trigger_no = (claim ->> 1)::integer and scheduled_at_ms = (claim ->> 4)::bigint
              and admitted_at_ms = (table clock)
            offset 0
        ) as admitted
        join random_delays using (project_id)
        where coalesce(extension = any (extensions), extension is not null)
          and (claim ->> 5 = any (ignored_minutes)) is not true
    ) as drawn
    where runs.run_id = drawn.run_id and state = 'queued' and delayed_until_ms is null;
end $_$;

COMMENT ON FUNCTION ql3.delay_runs(claims_json jsonb) IS 'This routine gives random delays to the runs that admit_runs has queued in this transaction. Each claim goes on with the occurrence, and its minute of the hour. A delay ends before the trigger''s next occurrence.';

CREATE FUNCTION ql3.delete_settled_runs(run_ids bigint[]) RETURNS bigint
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    with deleted as (
        delete from runs
        where run_id = any (array(
            select run_id from ended_runs where run_id = any (run_ids) and is_settled
            for update skip locked
        ))
        returning run_id
    )
    select count(*) from deleted;
$$;

COMMENT ON FUNCTION ql3.delete_settled_runs(run_ids bigint[]) IS 'This routine deletes those of the given runs that are settled and not locked, and returns how many.';

CREATE FUNCTION ql3.destroy_secrets(event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    select refuse('destruction_is_authorized') where operation not in ('env.prune', 'env.expire');
    select record_decision(event_id, operation, project_id, target);
    select destroy_unless_needed(secret_ref, project_id, audit_key) from (
        select secret_ref, project_id, audit_key
        from current_authority join prunable_secrets using (project_id)
        where secret_ref = any (array(select jsonb_array_elements_text(secret_refs_json)))
        order by depth_of_dependants desc nulls first
    ) as listed;
    select * from audit_events where event_id = destroy_secrets.event_id;
$$;

COMMENT ON FUNCTION ql3.destroy_secrets(event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb) IS 'This routine destroys versions of the Envs, for env.prune and env.expire. It skips those that are no longer prunable.';

CREATE FUNCTION ql3.destroy_unless_needed(secret_ref text, project_id text, audit_key bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $_$
begin
    insert into destroyed_secrets
    select $1, $2, $3 where not exists (select from needed_bases where base_ref = $1);
end $_$;

COMMENT ON FUNCTION ql3.destroy_unless_needed(secret_ref text, project_id text, audit_key bigint) IS 'This routine destroys one version, so that a base is judged after those that are built on it.';

CREATE FUNCTION ql3.destroyed_secrets_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    allowed   text := (
        select operation from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    candidate prunable_secrets;
begin
    perform refuse('secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    perform refuse('destruction_is_authorized') where allowed is null;
    select * into candidate from prunable_secrets where secret_ref = new.secret_ref;
    perform refuse('needed_secret_is_kept')
    where candidate.project_id is distinct from new.project_id;
    perform refuse('base_outlives_what_is_built_on_it')
    from needed_bases where base_ref = new.secret_ref;
    -- Whatever the clock says.
    perform refuse('expiry_keeps_the_newest_versions')
    where allowed = 'env.expire' and candidate.is_among_newest;
    return new;
end $$;

COMMENT ON FUNCTION ql3.destroyed_secrets_guard() IS 'This guard lets a secret be destroyed once, under an allowed env.prune or env.expire event, and only if prunable_secrets lists it and no living version needs it as its base.';

CREATE FUNCTION ql3.digest(domain text, lines text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN sha256(convert_to(((('cronledger/'::text || domain) || '@v1
'::text) || lines), 'UTF8'::name));

COMMENT ON FUNCTION ql3.digest(domain text, lines text) IS 'This function returns the SHA-256 of a domain and lines of text, as on SQLite.';

CREATE FUNCTION ql3.disable_task(task text, project_id text DEFAULT NULL::text) RETURNS TABLE(outcome text, task_id text, revision integer, message text, event_id uuid)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select * from act_on_task('disable', $1, $2, null, null);
$_$;

COMMENT ON FUNCTION ql3.disable_task(task text, project_id text) IS 'This routine disables the task with this id, number or name.';

CREATE FUNCTION ql3.dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'env.dismiss', project_id, target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value::bigint from jsonb_array_elements(row_ids_json));
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb) IS 'This routine ends the losses of these rows, and leaves the Envs as they are.';

CREATE FUNCTION ql3.dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    select record_decision(event_id, 'task.dismiss', project_id, target);
    delete from missed_tasks using current_authority join tasks using (project_id)
    where missed_tasks.task_key = tasks.task_key and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) IS 'This routine forgets that these tasks have missed a run.';

CREATE FUNCTION ql3.dropped_script_versions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('dropped_version_fills_its_gap')
    where new.version < 1 or (new.version = (
        select min(version) from script_versions
        where project_id = new.project_id and path = new.path and version >= new.version
    )) is not false;
    return new;
end $$;

COMMENT ON FUNCTION ql3.dropped_script_versions_guard() IS 'This guard takes only a version that has gone, and that a later one follows. The trigger fills each such gap at once, which leaves none for anyone else.';

CREATE TABLE ql3.context_recipes (
    recipe_key integer NOT NULL,
    secret_ref text,
    recipe_json text NOT NULL,
    CONSTRAINT recipe_json_is_canonical CHECK ((recipe_json = (('{"secretRef":'::text || ql3.json_text(secret_ref)) || '}'::text)))
);

COMMENT ON TABLE ql3.context_recipes IS 'Each row says where a task''s environment comes from. The first row stands for no environment.';

CREATE TABLE ql3.environments (
    project_id text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    secret_ref text,
    recipe_key integer NOT NULL,
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.environments IS 'Each row is one version of a Project''s Envs, as a reference to an encrypted secret. A run gets the newest.';

COMMENT ON COLUMN ql3.environments.secret_ref IS 'This names the encrypted secret. It is null after a rollback to no environment.';

COMMENT ON COLUMN ql3.environments.recipe_key IS 'A new task gets this recipe. It names the Envs as they came from the panel, and is 1 until those are migrated.';

CREATE VIEW ql3.current_environments AS
 SELECT project.project_id,
    COALESCE(newest."position", 0) AS "position",
    newest.secret_ref,
    recipe.recipe_key,
    recipe.recipe_json,
    (recipe.secret_ref IS NOT NULL) AS is_migrated
   FROM ((ql3.projects project
     LEFT JOIN LATERAL ( SELECT environments.project_id,
            environments."position",
            environments.secret_ref,
            environments.recipe_key,
            environments.audit_key
           FROM ql3.environments
          WHERE (environments.project_id = project.project_id)
          ORDER BY environments."position" DESC
         LIMIT 1) newest ON (true))
     JOIN ql3.context_recipes recipe ON ((recipe.recipe_key = COALESCE(newest.recipe_key, 1))));

COMMENT ON VIEW ql3.current_environments IS 'This view shows each Project''s newest environment, at position 0 while it has none.';

CREATE TABLE ql3.legacy_adoption_tasks (
    task_key bigint NOT NULL,
    audit_key bigint NOT NULL,
    legacy_id bigint NOT NULL,
    subscription_id bigint,
    row_ordinal integer NOT NULL,
    legacy_created_at text,
    source_digest bytea NOT NULL,
    disposition text NOT NULL,
    CONSTRAINT batch_rows_within_limit CHECK (((row_ordinal >= 1) AND (row_ordinal <= 100000))),
    CONSTRAINT legacy_id_is_positive CHECK ((legacy_id >= 1)),
    CONSTRAINT source_digest_is_sha256 CHECK ((length(source_digest) = 32))
);

COMMENT ON TABLE ql3.legacy_adoption_tasks IS 'Each row names the panel''s row that an adopted task came from.';

COMMENT ON COLUMN ql3.legacy_adoption_tasks.subscription_id IS 'This is the panel''s subscription id. It has no foreign key, since the panel may have deleted the subscription.';

COMMENT ON COLUMN ql3.legacy_adoption_tasks.row_ordinal IS 'The row''s place in the panel, from 1.';

COMMENT ON COLUMN ql3.legacy_adoption_tasks.legacy_created_at IS 'With legacy_id, this tells the rows of one panel from those of another.';

CREATE VIEW ql3.held_tasks AS
 SELECT origin.task_key
   FROM ((ql3.legacy_adoptions ledger
     JOIN ql3.current_environments USING (project_id))
     JOIN ql3.legacy_adoption_tasks origin USING (audit_key))
  WHERE (ledger.awaits_envs AND (NOT current_environments.is_migrated));

COMMENT ON VIEW ql3.held_tasks IS 'This view lists the adopted tasks whose panel had Envs that the Project does not have yet. They do not start.';

CREATE VIEW ql3.runnable_tasks AS
 SELECT head.task_key,
    head.project_id,
    head.revision,
    task.execution_key
   FROM (ql3.tasks head
     JOIN ql3.task_revisions task USING (task_key, revision))
  WHERE (task.enabled AND (head.project_id = ANY (ARRAY( SELECT projects.project_id
           FROM ql3.projects
          WHERE (projects.status = 'active'::text)))) AND (NOT ((head.project_id = ANY (ARRAY( SELECT legacy_adoptions.project_id
           FROM (ql3.legacy_adoptions
             JOIN ql3.current_environments USING (project_id))
          WHERE (legacy_adoptions.awaits_envs AND (NOT current_environments.is_migrated))))) AND (EXISTS ( SELECT
           FROM ql3.held_tasks
          WHERE (held_tasks.task_key = head.task_key)
         OFFSET 0)))));

COMMENT ON VIEW ql3.runnable_tasks IS 'This view lists the tasks that may run: those that are enabled, in an active Project, and not waiting for their Envs.';

CREATE TABLE ql3.trigger_revisions (
    task_key bigint NOT NULL,
    trigger_no integer NOT NULL,
    revision integer NOT NULL,
    task_revision integer NOT NULL,
    enabled boolean NOT NULL,
    kind text NOT NULL,
    expression text,
    timezone text,
    misfire_policy text,
    spec_json text NOT NULL,
    mutation_id bytea NOT NULL,
    content_digest bytea NOT NULL,
    CONSTRAINT expression_length_in_range CHECK (((length(expression) >= 1) AND (length(expression) <= 1024))),
    CONSTRAINT misfire_policy_is_known CHECK ((misfire_policy = ANY (ARRAY['skip'::text, 'fire_once'::text]))),
    CONSTRAINT timezone_length_in_range CHECK (((length(timezone) >= 1) AND (length(timezone) <= 64))),
    CONSTRAINT trigger_digest_is_sha256 CHECK ((length(content_digest) = 32)),
    CONSTRAINT trigger_fields_match_kind CHECK ((num_nonnulls(expression, timezone, misfire_policy) =
CASE kind
    WHEN 'cron'::text THEN 3
    ELSE 0
END)),
    CONSTRAINT trigger_kind_is_known CHECK ((kind = ANY (ARRAY['cron'::text, 'boot'::text]))),
    CONSTRAINT trigger_mutation_id_is_uuid_v4 CHECK (((length(mutation_id) = 16) AND ((get_byte(mutation_id, 6) >> 4) = 4) AND ((get_byte(mutation_id, 8) >> 6) = 2))),
    CONSTRAINT trigger_no_in_range CHECK (((trigger_no >= 1) AND (trigger_no <= 65))),
    CONSTRAINT trigger_spec_is_plain_text CHECK ((strpos(spec_json, chr(92)) = 0)),
    CONSTRAINT trigger_spec_json_is_canonical CHECK ((spec_json = concat('{"expression":', ql3.json_text(expression), ',"kind":"', kind, '","misfirePolicy":', ql3.json_text(misfire_policy), ',"timezone":', ql3.json_text(timezone), '}')))
);

COMMENT ON TABLE ql3.trigger_revisions IS 'Each row is one state of a task''s schedule, and never changes. Inserting one makes or moves the head in triggers.';

COMMENT ON COLUMN ql3.trigger_revisions.task_revision IS 'The trigger pins this revision of its task, which the same batch wrote.';

CREATE TABLE ql3.triggers (
    task_key bigint NOT NULL,
    trigger_no integer NOT NULL,
    revision integer NOT NULL,
    fence bigint NOT NULL,
    cursor_ms bigint,
    due_at_ms bigint,
    CONSTRAINT schedule_is_due_after_cursor CHECK (((due_at_ms IS NULL) OR ((due_at_ms > cursor_ms) IS TRUE)))
)
WITH (fillfactor='50');

COMMENT ON TABLE ql3.triggers IS 'Each row is a trigger''s head. It also holds the trigger''s next due time, so that no trigger can lack one.';

COMMENT ON COLUMN ql3.triggers.fence IS 'This number advances with each change, which voids a claim that was read before.';

COMMENT ON COLUMN ql3.triggers.cursor_ms IS 'Occurrences up to this instant are settled.';

COMMENT ON COLUMN ql3.triggers.due_at_ms IS 'This is the next occurrence. It is null until a scheduler has worked it out.';

CREATE VIEW ql3.schedules AS
 SELECT head.task_key,
    head.trigger_no,
    head.revision,
    head.fence,
    head.cursor_ms,
    head.due_at_ms,
    pinning.task_revision,
    pinning.kind,
    pinning.expression,
    pinning.timezone,
    pinning.misfire_policy,
    (pinning.enabled AND (EXISTS ( SELECT
           FROM ql3.runnable_tasks
          WHERE ((runnable_tasks.task_key = head.task_key) AND (runnable_tasks.revision = pinning.task_revision))
         OFFSET 0))) AS armed
   FROM (ql3.triggers head
     JOIN ql3.trigger_revisions pinning USING (task_key, trigger_no, revision));

COMMENT ON VIEW ql3.schedules IS 'This view shows each trigger''s schedule, and whether it is armed. A trigger is armed if it may fire: it is enabled, and pins the head of a task that may run.';

CREATE FUNCTION ql3.due_schedules(outside_projects text[], most integer) RETURNS SETOF ql3.schedules
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select * from schedules
    where due_at_ms <= (table clock)
      and (select project_id from tasks where task_key = schedules.task_key) <> all ($1)
    order by due_at_ms limit most;
$_$;

COMMENT ON FUNCTION ql3.due_schedules(outside_projects text[], most integer) IS 'This function lists the due schedules outside the given Projects, so that a locked Project''s backlog holds up no other.';

CREATE FUNCTION ql3.enable_task(task text, project_id text DEFAULT NULL::text) RETURNS TABLE(outcome text, task_id text, revision integer, message text, event_id uuid)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select * from act_on_task('enable', $1, $2, null, null);
$_$;

COMMENT ON FUNCTION ql3.enable_task(task text, project_id text) IS 'This routine enables the task with this id, number or name.';

CREATE FUNCTION ql3.end_channel() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null, sent_parts = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
    return null;
end $$;

COMMENT ON FUNCTION ql3.end_channel() IS 'This trigger gives up a channel''s queued notifications when the channel is removed.';

CREATE FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET enable_sort TO 'off'
    AS $$
    select proven_key(proof);
    select coalesce((
        select audit_key from audit_events where audit_key between first_key and last_key
        order by audit_key offset 1999 limit 1
    ), last_key);
$$;

COMMENT ON FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) IS 'This function returns the key at which the first 2,000 events of a span end.';

CREATE FUNCTION ql3.end_requests_of_lost_logins() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if exists (
        select from open_requests left join runs using (run_id)
        where subject_id not like 'app/%' and subject_id not in (table living_logins)
          and stop_requested is not true
    ) then
        perform end_revoked_requests();
    end if;
end $$;

COMMENT ON FUNCTION ql3.end_requests_of_lost_logins() IS 'This routine ends the requests of logins that no longer exist. DROP ROLE fires no trigger, so nodes call this as they start runs and renew leases.';

CREATE FUNCTION ql3.end_revoked_requests() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- A run that is ending may queue another for the same request, which only a later statement sees.
    perform from runs where run_id = any (array(table revoked_runs)) for no key update;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'request_revoked' end,
        finished_at_ms = case state when 'queued' then (table clock) end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    where finished_at_ms is null and not stop_requested and run_id = any (array(table revoked_runs));
    update script_runs set stop_requested = true
    where finished_at_ms is null and audit_key in (select audit_key from revoked_script_runs);
    update pull_attempts
    set stop_requested = true, state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and attempt_id in (select attempt_id from revoked_requests);
end $$;

COMMENT ON FUNCTION ql3.end_revoked_requests() IS 'This routine does to each of revoked_runs what stop_run does, and cancels revoked pulls.';

CREATE FUNCTION ql3.end_session(token_digest bytea) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    delete from tokens where token_digest = $1 and subject_id = acting_subject();
$_$;

COMMENT ON FUNCTION ql3.end_session(token_digest bytea) IS 'This routine ends one of the acting subject''s own sessions, by deleting its token.';

CREATE FUNCTION ql3.env_plan_digest(plan jsonb) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN encode(ql3.digest('env-plan'::text, concat_ws('
'::text, (plan ->> 'schema'::text), (plan ->> 'planId'::text), (plan ->> 'mutationId'::text), (plan ->> 'projectId'::text), (plan ->> 'plannedAtMs'::text), (plan #>> '{source,reconciliationBundleDigest}'::text[]), (plan #>> '{source,decisionDigest}'::text[]), (plan #>> '{source,candidateSetDigest}'::text[]), (plan #>> '{source,sourceRowCount}'::text[]), (plan #>> '{source,activeRowCount}'::text[]), (plan #>> '{source,disabledRowCount}'::text[]), (plan #>> '{source,effectiveBindingCount}'::text[]), (plan #>> '{target,secretRef}'::text[]), (plan #>> '{target,taskRevisionSetDigest}'::text[]), (plan #>> '{target,triggerRevisionSetDigest}'::text[]), (plan #>> '{target,taskCount}'::text[]), (plan #>> '{target,triggerCount}'::text[]), (plan #>> '{target,totalEffectiveBytes}'::text[]))), 'hex'::text);

COMMENT ON FUNCTION ql3.env_plan_digest(plan jsonb) IS 'This function computes the digest of an Env plan, in hex, from its JSON.';

CREATE FUNCTION ql3.env_plan_freezes_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '32MB'
    AS $$
declare
    plan record;
begin
    perform refuse('plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select * into plan from open_plan where plan_key = new.plan_key and plan_id = new.plan_id;
    perform refuse('freeze_is_of_new_plan') where not found;
    perform refuse(case
        when is_migrated then 'envs_are_migrated_once' else 'plan_environment_is_unmoved'
    end)
    from current_environments
    where project_id = plan.project_id and (is_migrated or position <> new.base_position);

    perform refuse('plan_freezes_every_head')
    from (select * from item_heads where project_id = plan.project_id) as head
    full join (select * from env_plan_items where plan_key = new.plan_key) as item
        using (task_key, trigger_no, revision)
    where head.project_id is null or item.plan_key is null;
    perform refuse('plan_freezes_every_head') from planned_revisions(plan.project_id) as due
    where (due.task_count, due.task_set_digest, due.trigger_count, due.trigger_set_digest) <> (
        plan.task_count, plan.task_revision_set_digest,
        plan.trigger_count, plan.trigger_revision_set_digest
    );
    perform require_known_key();
    return new;
end $$;

COMMENT ON FUNCTION ql3.env_plan_freezes_guard() IS 'This guard checks that a plan is frozen once, that the Project''s Envs have not moved, and that its items are exactly the current tasks and triggers.';

CREATE FUNCTION ql3.env_plan_items_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('freeze_is_of_new_plan') from added
    where plan_key is distinct from (select plan_key from open_plan);
    return null;
end $$;

COMMENT ON FUNCTION ql3.env_plan_items_guard() IS 'This guard lets items be frozen only for the open plan.';

CREATE FUNCTION ql3.env_plans_guard() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if new.plan_digest <> env_plan_digest(new.plan_json) then
        raise check_violation using
            message = 'ql3_cluster_legacy_env_plan_digest_check',
            constraint = 'ql3_cluster_legacy_env_plan_digest_check';
    end if;
    perform refuse('time_is_the_databases') from clock where new.planned_at_ms <> now_ms;
    perform require_serializable();
    -- A plain read. A plan that commits beside an archiving comes before it in the serial order.
    perform refuse('plan_project_is_active')
    from projects where project_id = new.project_id and status <> 'active';
    perform refuse('plan_is_authorized')
    from record_decision(gen_random_uuid(), 'env.plan', new.project_id, new.plan_id)
    where outcome <> 'allowed';
    return null;
end $$;

COMMENT ON FUNCTION ql3.env_plans_guard() IS 'This guard checks a new plan''s digest and time, and that its Project is active. It also asks the policy for env.plan, and audits the answer.';

CREATE FUNCTION ql3.env_receipts_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from (select audit_key from open_env_step);
    return null;
end $$;

COMMENT ON FUNCTION ql3.env_receipts_guard() IS 'This guard lets receipts be written only in the open step of a plan.';

CREATE FUNCTION ql3.env_steps_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '32MB'
    AS $$
declare
    step  record;
    items bigint := new.task_count + new.trigger_count;
begin
    perform refuse('step_is_sealed_once') from env_steps where audit_key = new.audit_key;
    select * into step from open_env_step
    where (audit_key, plan_key, operation) = (new.audit_key, new.plan_key, new.operation);
    perform refuse('step_seals_open_batch') where not found;
    perform check_env_step(new.plan_key, new.operation);
    perform refuse('time_is_the_databases') from clock where new.created_at_ms <> now_ms;

    perform refuse('step_counts_its_batch') from batch_contents(new.audit_key) as held
    where (held.task_count, held.trigger_count) <> (new.task_count, new.trigger_count);
    perform refuse('each_revision_has_a_true_receipt')
    where items <> (select count(*) from env_receipts where audit_key = new.audit_key)
       or items <> (
           select count(*) from true_receipts
           where audit_key = new.audit_key
             and coalesce(recipe_key = step.recipe_key, trigger_no > 0)
       );
    perform refuse('step_covers_its_items')
    where case new.operation
        when 'env.apply' then
            (new.task_count, new.trigger_count) <> (step.task_count, step.trigger_count)
            or items <> (
                select count(*)
                from env_plan_items as item
                join env_receipts as receipt using (task_key, trigger_no)
                where plan_key = new.plan_key and audit_key = new.audit_key
                  and receipt.revision = item.revision + 1
            )
        when 'env.rollback' then
            exists (
                select from tasks join task_revisions using (task_key, revision, project_id)
                where project_id = step.project_id and recipe_key <> 1
            ) or new.trigger_count <> (
                select count(*) from env_receipts as task join triggers using (task_key)
                where task.audit_key = new.audit_key and task.trigger_no = 0
            )
        else new.task_count > 0
    end;
    return new;
end $$;

COMMENT ON FUNCTION ql3.env_steps_guard() IS 'This guard checks that a step seals the open batch, counts it truly, covers the plan''s items and has a receipt for each revision.';

CREATE FUNCTION ql3.env_steps_move_environment() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, newest.position + 1,
        case new.operation when 'env.apply' then plan.secret_ref else (
            select secret_ref from environments
            where project_id = plan.project_id and position = plan.base_position
        ) end,
        case new.operation when 'env.apply' then (
            select recipe_key from context_recipes where secret_ref = plan.secret_ref
        ) else 1 end,
        new.audit_key
    from env_plans as plan join current_environments as newest using (project_id)
    where plan_key = new.plan_key;
    return null;
end $$;

COMMENT ON FUNCTION ql3.env_steps_move_environment() IS 'This trigger appends a version of the Envs when a plan is applied or rolled back.';

CREATE FUNCTION ql3.environment_bases_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    base_depth integer := (select depth from possible_bases where position = new.base_position);
begin
    perform refuse('version_has_one_base')
    from environment_bases where project_id = new.project_id and position = new.position;
    -- A rotation and a panel's Envs are stored whole.
    perform refuse('base_comes_with_its_version')
    where not exists (
        select from current_authority join environments using (audit_key, project_id)
        where project_id = new.project_id and position = new.position
          and operation in ('env.edit', 'env.restore', 'env.undo')
    );
    perform refuse('base_is_a_living_version')
    where new.base_position >= new.position or base_depth is null;
    perform refuse('chain_of_bases_is_short') where new.depth <> base_depth + 1;
    return new;
end $$;

COMMENT ON FUNCTION ql3.environment_bases_guard() IS 'This guard lets the event that adds a version name its base: an earlier, living version of the same Project.';

CREATE FUNCTION ql3.environments_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    before  current_environments;
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
begin
    select * into before from current_environments where project_id = new.project_id;
    perform refuse('environment_is_appended_in_order') where before.position <> new.position - 1;
    -- One event allows one entry, and a step's is written by its seal.
    perform refuse('environment_is_authorized')
    where allowed is null or exists (select from open_batch)
       or exists (select from environments where audit_key = new.audit_key);
    perform refuse('environment_is_the_projects_secret')
    where (new.secret_ref is not null or allowed <> 'env.rollback')
      and project_of_secret_ref(new.secret_ref) is distinct from new.project_id;
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('environment_is_the_projects_secret')
    from whole_copies where copy_ref = new.secret_ref;
    perform refuse('only_a_rollback_goes_back') from environments
    where allowed <> 'env.rollback' and project_id = new.project_id and secret_ref = new.secret_ref;
    perform refuse('env_undo_names_a_version') from audit_events as event
    where audit_key = new.audit_key and allowed = 'env.undo' and not exists (
        select from environments
        where secret_ref = secret_ref(
            new.project_id, 'environment', substring(event.target from '^[1-9][0-9]{0,8}$')::integer
        )
    );
    perform refuse('envs_are_migrated_once')
    where allowed in ('env.keep', 'env.apply') and before.is_migrated;
    perform refuse('environment_keeps_its_origin')
    where new.recipe_key is distinct from case
        when allowed in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when allowed = 'env.rollback' then 1
        else before.recipe_key
    end;
    -- A plan brings its own secret, and a rollback goes back to an earlier one.
    perform refuse('environment_version_was_issued')
    where allowed not in ('env.apply', 'env.rollback') and new.secret_ref
        is distinct from secret_ref(new.project_id, 'environment', issued_secret_version());
    perform require_known_key() where allowed not in ('env.apply', 'env.rollback');
    return new;
end $_$;

COMMENT ON FUNCTION ql3.environments_guard() IS 'This guard checks that a version of the Envs comes next in order, is covered by an allowed event of its own and names a secret of its Project.';

CREATE FUNCTION ql3.event_caption(audit_key bigint) RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select concat_ws(' ', operation, target) || ', ' || event_id from audit_trail
    where audit_key = $1 and (
        pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from readable_audit_events where audit_key = $1)
    );
$_$;

COMMENT ON FUNCTION ql3.event_caption(audit_key bigint) IS 'This function names an event for `verify`, if the caller may read it.';

CREATE FUNCTION ql3.event_tasks_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform refuse('event_notes_its_own_tasks') from added
    where not exists (
        select from audit_events as event join task_numbers using (project_id)
        where event.audit_key = added.audit_key and task_key = added.task_key
          and transaction_id = pg_current_xact_id()
          and operation in ('task.run', 'task.start', 'task.stop', 'run.stop')
          and case when outcome = 'allowed' then
              exists (select from runs where task_key = added.task_key and finished_at_ms is null)
              or exists (select from runs where task_key = added.task_key and audit_key = added.audit_key)
          else
              (select count(*) from event_tasks where audit_key = added.audit_key)
                  <= (select most_tasks from refusal_limit)
          end
        offset 0
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.event_tasks_guard() IS 'This guard checks that a task is of its event''s Project and has a run to start or stop. A refusal may note only a few.';

CREATE FUNCTION ql3.expire_listed_runs(run_ids_json jsonb) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    select delete_settled_runs(array(
        select run_id from ended_runs
        where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
          and not is_among_newest
    ));
$$;

COMMENT ON FUNCTION ql3.expire_listed_runs(run_ids_json jsonb) IS 'This routine is one step of a scheduler''s retention, which leaves each task its newest 20 runs.';

CREATE FUNCTION ql3.files_of_destroyed_secrets(names_json jsonb) RETURNS SETOF text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    select name
    from destroyed_secrets,
        unnest(array[secret_ref, whole_copy_ref(project_id, secret_ref)]) as ref,
        encode(sha256(convert_to(ref, 'UTF8')), 'hex') as name
    where name in (select jsonb_array_elements_text(names_json));
$$;

COMMENT ON FUNCTION ql3.files_of_destroyed_secrets(names_json jsonb) IS 'This function picks the files that destroyed versions have left: their own, and their whole copies, even one whose transaction did not commit.';

CREATE FUNCTION ql3.find_moves(pull ql3.open_pull, scripts_json jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
begin
    insert into pull_moves select * from place_moves_due;
    insert into pull_moves
    with loose as materialized (select * from unmatched_scripts),
    clues as (
        -- A name that is only the file's, such as index.js, says the least.
        select case when is_named then 1 else 4 end as doubt, name collate "C" as clue, path, is_new
        from loose
        where is_new or has_just_gone or is_named
        union all
        select 3, digest, loose.path, is_new
        from loose cross join pulled_files as file
        where (file.project_id, file.subscription_id, file.path)
            = (loose.project_id, loose.subscription_id, loose.script)
    ),
    pairs as (
        select
            doubt, max(path) filter (where not is_new) as old_path,
            max(path) filter (where is_new) as new_path
        from clues group by doubt, clue having count(*) = 2 and count(distinct is_new) = 2
        union all
        -- Short scripts of one author are alike, so two that name themselves apart must be more so.
        select 2, gone.path, come.path
        from jsonb_array_elements(scripts_json)
        join loose as gone on gone.path = value ->> 4 and not gone.is_new
        join loose as come on come.path = value ->> 0 and come.is_new
        where cast(value ->> 5 as integer) >= case
            when gone.is_named and come.is_named and gone.name <> come.name then 80 else 50
        end
    )
    select pull.audit_key, old_path, new_path, false, false from (
        select
            *, row_number() over (partition by old_path order by doubt, new_path) as old_turn,
            row_number() over (partition by new_path order by doubt, old_path) as new_turn
        from pairs
        -- A stranger's name for a file must not act in a line that a shell reads.
        where new_path !~ '[] !#$&()*;<>?[{|}~]|/-'
           or old_path not in (select path from loose where is_in_a_line)
    ) as ranked
    where old_turn = 1 and new_turn = 1;
end $_$;

COMMENT ON FUNCTION ql3.find_moves(pull ql3.open_pull, scripts_json jsonb) IS 'This routine records the open pull''s moves. A renamed script is known by the name in its header, by git''s measure of likeness, or by its digest.';

CREATE FUNCTION ql3.find_setup_link(token text) RETURNS TABLE(subject_id text, project_id text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select subject_id, project_id from live_setup_links where token_digest = secret_digest(token);
$$;

COMMENT ON FUNCTION ql3.find_setup_link(token text) IS 'This function returns the owner and the Project of a link that works now, or no row.';

CREATE FUNCTION ql3.find_store_faults() RETURNS TABLE(fault text, item text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- An error, since no rows would mean that all is well.
    perform refuse('store_is_checked_by_its_users')
    where not pg_has_role(session_user, 'ql3_monitor', 'member') and not sees_whole_store();
    return query select every_fault.fault::text, every_fault.item::text from every_fault;
end $$;

COMMENT ON FUNCTION ql3.find_store_faults() IS 'This function computes the rows of store_faults.';

CREATE FUNCTION ql3.find_tasks(project_id text, names text[], prefers_archived boolean DEFAULT false) RETURNS TABLE(asked text, task_key bigint, handle text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    with by_id as materialized (
        select asked, coalesce(
            (
                select task_key from tasks
                where project_id = $1 and task_id = 'legacy-cron:' || asked
            ),
            (select task_key from tasks where project_id = $1 and task_id = asked),
            (
                select task_key from task_numbers
                where project_id = $1
                  and number = case when asked ~ '^[1-9][0-9]{0,17}$' then asked::bigint end
            )
        ) as task_key
        from unnest(names) as asked where $1 in (table readable_projects)
    ),
    found as (
        select asked, task_key, 1 as choice from by_id where task_key is not null
        union all
        select
            asked, head.task_key,
            rank() over (partition by asked order by archived <> prefers_archived)
        from by_id
        join task_states as task on task.name = asked
        join tasks as head on head.task_key = task.task_key and head.revision = task.revision
        where by_id.task_key is null and head.project_id = $1
    )
    select asked, task_key, (select handle from task_handles where task_key = found.task_key)
    from found where choice = 1 order by task_key;
$_$;

COMMENT ON FUNCTION ql3.find_tasks(project_id text, names text[], prefers_archived boolean) IS 'This function finds the tasks that some names stand for. It tries each name as the id of a panel''s row, a task''s id, a number, and last as the name of tasks. Of tasks with one name, the live ones win over the archived, unless prefers_archived is set.';

CREATE FUNCTION ql3.finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    found_fault record;
begin
    update clock_mark set latest_ms = $1;
    update secret_custody set place = $4;
    perform switch_guards('enable');
    -- Pruning may have left no row with the last id that was given.
    perform setval(pg_get_serial_sequence(key, case key
        when 'runs' then 'run_id' when 'notifications' then 'notification_id' else 'attempt_id'
    end), value::bigint)
    from jsonb_each_text(last_ids) where value::bigint > 0;
    perform reseed_sequences(), refresh_statistics();
    select * into found_fault from every_fault limit 1;
    perform refuse('copy_is_sound', to_json(found_fault)) where found;
    perform refuse('copy_is_sound', json_build_object('fault', reason, 'item', target))
    from unnest(renamings) as renaming,
        record_decision(gen_random_uuid(), 'store.copy', null, renaming)
    where outcome <> 'allowed';
end $_$;

COMMENT ON FUNCTION ql3.finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text) IS 'This routine recomputes every digest and count, and audits which login each user has become.';

CREATE FUNCTION ql3.finish_library_order(audit_key bigint, error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    delete from library_orders where audit_key = $1 and $2 is null;
    update library_orders set attempts = attempts + 1, tried_at_ms = now_ms, error = $2
    from clock where audit_key = $1;
$_$;

COMMENT ON FUNCTION ql3.finish_library_order(audit_key bigint, error text) IS 'This routine records a node''s attempt at an order, which has worked if the error is null.';

CREATE FUNCTION ql3.finish_matched_run(run_id bigint, node text, state text, exit_code integer, digest bytea, lines text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
declare
    task record;
begin
    perform refuse('matched_run_has_failed')
    where ($3 in ('failed', 'timed_out') and $4 is not null) is not true;
    -- Not a CHECK, whose error would quote the text.
    perform refuse('matched_lines_in_range') where (octet_length($6) between 1 and 4096) is not true;
    perform refuse('match_digest_is_sha256') where octet_length($5) is distinct from 32;
    select task_key, project_id, task_id into task from runs join tasks using (task_key)
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null
    for update of runs;
    if not found then
        return;
    end if;

    -- Of two runs that end at once with the same lines, only one changes the row.
    insert into told_matches as told
    select task.task_key, $1, $5, $4 <> 0
    where exists (select from task_channels where task_key = task.task_key)
    on conflict (task_key) do update
    set run_id = excluded.run_id, digest = excluded.digest, has_error = excluded.has_error
    where (told.digest, told.has_error) <> (excluded.digest, excluded.has_error)
       or $3 = 'failed' and ('task', task.project_id, task.task_id) in (
           select topic, project_id, subject from alerts
       );

    -- The lines take the place of the usual message, which the task's alert holds back. The alert
    -- stays only after a time limit, or one dead account would hide every later failure.
    insert into alerts select 'task', task.project_id, task.task_id
    where $3 = 'failed' or exists (select from told_matches where task_key = task.task_key and run_id = $1)
    on conflict do nothing;
    perform finish_run($1, $2, $3, 'output_matched', $4);
    delete from alerts
    where $3 = 'failed' and (topic, project_id, subject) = ('task', task.project_id, task.task_id);

    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, case $3 when 'failed' then 'output_matched' else 'task_timed_out' end,
        task_key, $1, 'exit code ' || $4, $6, now_ms, now_ms
    from told_matches join task_channels using (task_key), clock
    where task_key = task.task_key and run_id = $1;
end $_$;

COMMENT ON FUNCTION ql3.finish_matched_run(run_id bigint, node text, state text, exit_code integer, digest bytea, lines text) IS 'This routine is finish_run for a run that printed matching lines. They are told if they are news: if the set is another, if an error has come or gone, or if another failure has been told since.';

CREATE FUNCTION ql3.finish_notification(notification_id bigint, claim text, error text, sent_parts text DEFAULT NULL::text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update notifications
    set claim = null, error = $3, tried_at_ms = now_ms, sent_parts = coalesce($4, sent_parts),
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = $1 and claim = $2
      and $3 is not null and attempts < most_attempts and kind <> 'test'
      -- Those who got it would get it again.
      and $3 <> 'partly_delivered';
    update notifications
    set state = case when $3 is null then 'sent' else 'given_up' end, claim = null, error = $3,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null,
        sent_parts = null
    from clock, outbox_limits
    where notification_id = $1 and claim = $2;
$_$;

COMMENT ON FUNCTION ql3.finish_notification(notification_id bigint, claim text, error text, sent_parts text) IS 'This routine records an attempt to send, which succeeded if the error is null. It does nothing unless the claim still holds.';

CREATE FUNCTION ql3.finish_pull(node text, state text, commit_id text, error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('pull_is_ended_by_its_node') from pull_attempts
    where node = $1 and state = 'running'
    having bool_and(node_login is distinct from session_user and not (
        ($2, $3, $4) is not distinct from ('failed', null, 'pull_was_cut_off')
        and may_pull(project_id)
    ));
    update pull_attempts as attempt
    set state = $2, commit_id = $3, error = $4, finished_at_ms = (table clock), pull_no = (
        select max(pull_no) from pulls
        where project_id = attempt.project_id and subscription_id = attempt.subscription_id
          and $2 in ('pulled', 'unchanged', 'waiting')
    )
    where node = $1 and state = 'running' and (
        node_login = session_user
        or ($2, $3, $4) is not distinct from ('failed', null, 'pull_was_cut_off')
            and may_pull(project_id)
    );
$_$;

COMMENT ON FUNCTION ql3.finish_pull(node text, state text, commit_id text, error text) IS 'This routine ends a node''s attempt to pull. Another login that finds the node dead can only end it as cut off, and only if it may pull in that Project itself.';

CREATE FUNCTION ql3.finish_run(run_id bigint, node text, state text, reason text, exit_code integer) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
begin
    update runs
    set state = $3, reason = $4, exit_code = $5,
        finished_at_ms = (table clock), lease_until_ms = null
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null;
end $_$;

COMMENT ON FUNCTION ql3.finish_run(run_id bigint, node text, state text, reason text, exit_code integer) IS 'This routine records how a run ended. It does nothing unless the run is still this node''s.';

CREATE FUNCTION ql3.finish_script_change() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    perform queue_facts(
        project_id, kind,
        subscription_caption(project_id, subscription_id) || ': '
            || string_agg(path, ' ' order by path),
        jsonb_build_object(
            'subscription', subscription_caption(project_id, subscription_id),
            'paths', left(string_agg(path, ' ' order by path), 255)
        )
    )
    from script_news
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end $$;

COMMENT ON FUNCTION ql3.finish_script_change() IS 'This routine tells the channels of what a pull met, and drops the expired versions.';

CREATE FUNCTION ql3.finish_script_run(node text, state text, reason text, exit_code integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update script_runs set state = $2, reason = $3, exit_code = $4, finished_at_ms = (table clock)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$_$;

COMMENT ON FUNCTION ql3.finish_script_run(node text, state text, reason text, exit_code integer) IS 'This routine records the ending of the run of a script that this login''s node holds.';

CREATE FUNCTION ql3.follow_row(task_id text, source_digest bytea, field_digests_json text, is_gone boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    insert into followed_rows
    select task_key, revision, $2, $3, $4
    from tasks as head
    where project_id = (select project_id from open_batch) and head.task_id = $1;
    perform refuse('write_is_in_open_batch') where not found;
end $_$;

COMMENT ON FUNCTION ql3.follow_row(task_id text, source_digest bytea, field_digests_json text, is_gone boolean) IS 'This routine notes how the panel''s row stood, for the task revision that the open change set has just written.';

CREATE FUNCTION ql3.followed_rows_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from task_revisions
        where task_key = new.task_key and revision = new.revision
          and audit_key = (select audit_key from open_batch where operation = 'task.follow')
    );
    perform refuse('followed_task_was_adopted')
    where not exists (select from legacy_adoption_tasks where task_key = new.task_key);
    perform refuse('only_a_lost_row_archives') from task_states
    where task_key = new.task_key and revision = new.revision and archived <> new.is_gone;
    return null;
end $$;

COMMENT ON FUNCTION ql3.followed_rows_guard() IS 'This guard lets a panel row be noted only for an adopted task that the open task.follow change set revised. The task must be archived exactly if the row is gone.';

CREATE FUNCTION ql3.followers_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform refuse('follower_is_due')
    where not exists (
        select from due_followers
        where after_run_id = new.after_run_id and task_key = new.task_key
          and (task_revision, audit_key) is not distinct from (new.task_revision, new.audit_key)
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.followers_guard() IS 'This guard checks that a follower''s new run is one of due_followers.';

CREATE FUNCTION ql3.forget_dead_tokens() RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens where token_digest in (
        select token_digest from tokens
        where token_digest not in (select token_digest from live_tokens)
          and subject_id not in (select subject_id from run_subjects)
        for update skip locked
    );
$$;

COMMENT ON FUNCTION ql3.forget_dead_tokens() IS 'This routine deletes the tokens that no longer work, except those of runs that are still running.';

CREATE FUNCTION ql3.forget_misses() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
    return null;
end $$;

COMMENT ON FUNCTION ql3.forget_misses() IS 'This trigger forgets what was missed by a clock that ran ahead, since that is still to come.';

CREATE FUNCTION ql3.freeze_env_items(first_task_key bigint, last_task_key bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    plan record;
begin
    select * into plan from open_plan;
    insert into env_plan_items
    with task as materialized (
        select * from tasks where task_key between first_task_key and last_task_key
    )
    select plan.plan_key, task_key, 0, revision from task where project_id = plan.project_id
    union all
    select plan.plan_key, task_key, trigger_no, head.revision
    from task join triggers as head using (task_key)
    where project_id = plan.project_id and head.task_key between first_task_key and last_task_key
    order by 2, 3;
end $$;

COMMENT ON FUNCTION ql3.freeze_env_items(first_task_key bigint, last_task_key bigint) IS 'This routine records, for the open plan, the current revisions of a range of tasks and of their triggers.';

CREATE FUNCTION ql3.freeze_env_plan(base_position integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('freeze_is_of_new_plan') where not exists (select from open_plan);
    insert into env_plan_freezes select plan_key, plan_id, base_position from open_plan;
$$;

COMMENT ON FUNCTION ql3.freeze_env_plan(base_position integer) IS 'This routine ends the freezing of the open plan. The argument is the position of the Envs that the plan starts from.';

CREATE FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) RETURNS TABLE(first_key bigint, last_key bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select proven_key(proof);
    select key_before + 1, audit_key - 1
    from (
        select audit_key, lag(audit_key, 1, greatest(from_key, 1) - 1) over (order by audit_key) as key_before
        from (
            select audit_key from audit_events where audit_key between greatest(from_key, 1) and to_key
            union all select to_key + 1
        ) as present
    ) as paired
    where audit_key > key_before + 1 order by audit_key;
$$;

COMMENT ON FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) IS 'This function lists the keys of a span that no committed event has, as ranges.';

CREATE FUNCTION ql3.grant_key_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('grant_key_is_kept') from current_authority where operation <> 'env.rotate';
    return new;
end $$;

COMMENT ON FUNCTION ql3.grant_key_guard() IS 'This guard lets the key of a Project''s grants be written once, and then only encrypted anew. Under another key, what was revoked would be judged afresh.';

CREATE FUNCTION ql3.grant_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'grant'
    );
begin
    perform refuse('grant_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from grant_revisions
        where project_id = new.project_id and holder = new.holder and kind = new.kind
          and item = new.item
    );
    perform refuse('grant_is_authorized') where allowed is null;
    perform refuse('mention_decides_only_once')
    where allowed <> 'grant.set'
      and (new.revision > 1 or new.kind <> 'variable' or new.holder like 'app/%');
    perform require_a_node_admin()
    where new.is_granted and (new.kind in ('read', 'write') or new.holder = 'project');
    return new;
end $$;

COMMENT ON FUNCTION ql3.grant_revisions_guard() IS 'This guard checks that a grant''s revision comes next in order and is covered by an allowed event. What is judged by mention can only be a first revision.';

CREATE FUNCTION ql3.has_passwords() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select exists (select from password_revisions);
$$;

COMMENT ON FUNCTION ql3.has_passwords() IS 'This function says whether any user has a password.';

CREATE FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) RETURNS TABLE(audit_key bigint, source text, hash bytea)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    salt text := (proven_key(proof)).salt;
    -- From a stored row: names of the caller's choice would tell whose each event is.
    former_names jsonb := (
        select former_names_json::jsonb from checkpoints where checkpoints.audit_key = renamed_at_key
    );
begin
    return query
    select covered.audit_key, covered.source, digest('covered-row', salt || compact_json(json_build_array(
        covered.audit_key, covered.source,
        coalesce(former_names ->> who, who), coalesce(former_names ->> whom, whom)
    )) || compact_json(fields))
    from covered_rows as covered
    where covered.audit_key between first_key and last_key and since <= coverage;
end $$;

COMMENT ON FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) IS 'This function returns a salted hash of each covered row in a window, in no order. For a checkpoint from before `db copy`, the last argument is the audit key of the copy''s.';

CREATE FUNCTION ql3.hex(bytes bytea) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN COALESCE(upper(encode(bytes, 'hex'::text)), ''::text);

COMMENT ON FUNCTION ql3.hex(bytes bytea) IS 'This function writes bytes as SQLite''s function of that name does.';

CREATE FUNCTION ql3.hold_custody(place text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
begin
    perform refuse('custody_is_authorized') where not exists (select from current_authority);
    update secret_custody set place = $1, audit_key = (select audit_key from current_authority)
    where place is distinct from $1;
    perform from secret_custody for share;
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(place, 'a folder')))
    from secret_custody where place is distinct from $1;
    perform require_known_key();
end $_$;

COMMENT ON FUNCTION ql3.hold_custody(place text) IS 'This routine is called before a secret is written to a place. No move of the secrets can begin until this transaction ends.';

CREATE FUNCTION ql3.hurry_retry(task_key bigint) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update runs set delayed_until_ms = (table clock)
    where run_id = (select run_id from waiting_retries where task_key = $1)
      and state = 'queued' and delayed_until_ms > (table clock);
$_$;

COMMENT ON FUNCTION ql3.hurry_retry(task_key bigint) IS 'This routine ends the delay of a task''s waiting retry.';

CREATE FUNCTION ql3.is_cron(expression text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    fields text[] := string_to_array(btrim(regexp_replace(expression, ' +', ' ', 'g')), ' ');
    lows   integer[] := '{0,0,0,1,1,0}';
    highs  integer[] := '{59,59,23,31,12,7}';
    names  text[];
    field  text;
    term   text;
    parts  numeric[];
begin
    if expression is null then
        return null;
    elsif cardinality(fields) = 5 then
        fields := '{0}' || fields;
    elsif cardinality(fields) <> 6 then
        return expression in ('@yearly', '@monthly', '@weekly', '@daily', '@hourly');
    end if;
    for place in 1..6 loop
        field := case when place in (4, 6) then replace(fields[place], '?', '*') else fields[place] end;
        if place >= 5 and field ~ '[A-Za-z]' then
            names := case place
                when 5 then '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}'
                else '{sun,mon,tue,wed,thu,fri,sat}'
            end;
            for n in 1..cardinality(names) loop
                field := regexp_replace(field, names[n], (lows[place] + n - 1)::text, 'gi');
            end loop;
        end if;
        field := replace(field, '*', lows[place] || '-' || highs[place]);
        foreach term in array string_to_array(field, ',') loop
            continue when place = 4 and term = 'L' or place = 6 and term ~ '^[0-7](L|#[1-5])$';
            parts := regexp_match(term, '^([0-9]+)(?:-([0-9]+))?(?:/([0-9]+))?$');
            if parts is null or parts[1] < lows[place] or coalesce(parts[3], 1) < 1
                or coalesce(parts[2], parts[1]) not between parts[1] and highs[place]
            then
                return false;
            end if;
        end loop;
    end loop;
    return true;
end $_$;

COMMENT ON FUNCTION ql3.is_cron(expression text) IS 'This function says whether each field of a cron expression is well formed and in range.';

CREATE FUNCTION ql3.is_timezone(zone text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    if zone is null then
        return null;
    end if;
    -- The list is slow to read. AT TIME ZONE is quick, but also takes offsets and abbreviations.
    if zone ~ '^[A-Z][a-z]+(/[A-Z][A-Za-z_-]+)+$' or zone = 'UTC' then
        return now() at time zone zone is not null;
    end if;
    return zone in (select name from pg_timezone_names);
exception when invalid_parameter_value then
    return false;
end $_$;

COMMENT ON FUNCTION ql3.is_timezone(zone text) IS 'This function says whether the server knows a zone by this name.';

CREATE FUNCTION ql3.issue_run_token(run_id bigint, node text, token_digest bytea, sandbox text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    perform forget_dead_tokens();
    insert into tokens
    select $3, subject_id, 1, now_ms, null
    from running_subjects as run, clock
    where run.run_id = $1 and run.node = $2 and node_login = session_user
      and run.sandbox is not distinct from $4;
    perform refuse('token_fits_its_holder') where not found;
end $_$;

COMMENT ON FUNCTION ql3.issue_run_token(run_id bigint, node text, token_digest bytea, sandbox text) IS 'This routine registers a run''s token. Only the node that has the run may call it. The sandbox is the run''s own, or that of a script which it starts.';

CREATE FUNCTION ql3.issue_setup_link(token_digest bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    perform pg_advisory_xact_lock(x'716c3373'::integer);
    delete from tokens where revision = 0;
    insert into tokens
    select $1, subject_id, revision, now_ms, now_ms + lifetime_ms
    from token_holders, clock where kind = 'setup' and subject_id = session_user;
    perform refuse('setup_link_is_for_a_new_store') where not found;
end $_$;

COMMENT ON FUNCTION ql3.issue_setup_link(token_digest bytea) IS 'This routine gives the login a link, in place of any earlier one, if it owns a new store.';

CREATE VIEW ql3.living_logins AS
 SELECT ((pg_roles.rolname)::text COLLATE "C") AS subject_id
   FROM pg_roles
  WHERE (pg_roles.rolcanlogin AND COALESCE((pg_roles.rolvaliduntil > now()), true));

COMMENT ON VIEW ql3.living_logins IS 'This view lists the cluster''s roles that may log in, and have not expired.';

CREATE VIEW ql3.login_marks AS
 SELECT ((role.rolname)::text COLLATE "C") AS subject_id,
    ((pg_control_system.system_identifier || '/'::text) || role.oid) AS mark
   FROM pg_roles role,
    pg_control_system() pg_control_system(pg_control_version, catalog_version_no, system_identifier, pg_control_last_modified);

COMMENT ON VIEW ql3.login_marks IS 'This view gives each role a mark that a later role of the same name does not have.';

CREATE VIEW ql3.password_setters AS
 SELECT DISTINCT ON (password.subject_id) password.subject_id,
    event.subject_id AS set_by
   FROM (ql3.password_revisions password
     JOIN ql3.audit_events event USING (audit_key))
  WHERE (NOT password.from_session)
  ORDER BY password.subject_id, password.revision DESC;

COMMENT ON VIEW ql3.password_setters IS 'This view shows who last set each user''s password, not counting changes from a session.';

CREATE VIEW ql3.passwords_of_dropped_logins AS
 SELECT password.subject_id
   FROM ( SELECT DISTINCT ON (password_revisions.subject_id) password_revisions.subject_id,
            password_revisions.login_marks
           FROM ql3.password_revisions
          WHERE (NOT password_revisions.from_session)
          ORDER BY password_revisions.subject_id, password_revisions.revision DESC) password,
    LATERAL unnest(password.login_marks) noted(noted),
    pg_control_system() pg_control_system(pg_control_version, catalog_version_no, system_identifier, pg_control_last_modified)
  WHERE (starts_with(noted.noted, (pg_control_system.system_identifier || '/'::text)) AND (NOT (noted.noted IN ( SELECT login_marks.mark
           FROM ql3.login_marks))));

COMMENT ON VIEW ql3.passwords_of_dropped_logins IS 'This view lists the users whose login, or whose password''s setter''s, has been dropped since the password was set, even if its name is in use again.';

CREATE VIEW ql3.lapsed_passwords AS
 SELECT password.subject_id,
    password.set_by
   FROM ql3.password_setters password
  WHERE ((password.subject_id IN ( SELECT passwords_of_dropped_logins.subject_id
           FROM ql3.passwords_of_dropped_logins)) OR (NOT (password.subject_id IN ( SELECT living_logins.subject_id
           FROM ql3.living_logins))) OR (NOT (password.set_by IN ( SELECT living_logins.subject_id
           FROM ql3.living_logins))) OR ((password.set_by <> password.subject_id) AND (EXISTS ( SELECT
           FROM ql3.current_bindings held
          WHERE ((held.subject_id = password.subject_id) AND (held.role IS NOT NULL) AND (NOT (EXISTS ( SELECT
                   FROM ql3.current_bindings
                  WHERE ((current_bindings.project_id = held.project_id) AND (current_bindings.subject_id = password.set_by) AND (current_bindings.role = 'owner'::text))))))))));

COMMENT ON VIEW ql3.lapsed_passwords IS 'This view lists the passwords that open nothing: the user or the setter is no longer a login, or the user has a role in a Project that the setter does not own.';

CREATE VIEW ql3.new_stores AS
 SELECT subjects.subject_id,
    projects.project_id
   FROM ql3.subjects,
    ql3.projects
  WHERE ((NOT (EXISTS ( SELECT
           FROM ql3.password_revisions))) AND (( SELECT count(*) AS count
           FROM ql3.projects projects_1) = 1) AND (NOT (EXISTS ( SELECT
           FROM ql3.audit_events
          WHERE ((audit_events.outcome = 'allowed'::text) AND (NOT (audit_events.operation IN ( SELECT operations.operation
                   FROM ql3.operations
                  WHERE (operations.is_read OR (operations.permission = 'store.upkeep'::text) OR (operations.operation ~~ 'library.%'::text) OR (operations.operation = ANY (ARRAY['project.create'::text, 'ledger.checkpoint'::text, 'setting.set'::text, 'user.own_password'::text])))))))))));

COMMENT ON VIEW ql3.new_stores IS 'This view has a row while the store has its first user and Project, and nothing that a link could hand over. Any write that it does not name puts the store in use, for good.';

CREATE VIEW ql3.token_holders AS
 SELECT 'app'::text AS kind,
    current_apps.client_id AS login,
    current_apps.subject_id,
    current_apps.project_id,
    current_apps.revision,
    current_apps.secret_digest,
    (current_apps.token_days * (86400000)::bigint) AS lifetime_ms
   FROM ql3.current_apps
UNION ALL
 SELECT 'user'::text AS kind,
    password.subject_id AS login,
    password.subject_id,
    NULL::text AS project_id,
    password.revision,
    password.secret_digest,
    (7 * (86400000)::bigint) AS lifetime_ms
   FROM ql3.password_revisions password
  WHERE ((password.revision = ( SELECT max(password_revisions.revision) AS max
           FROM ql3.password_revisions
          WHERE (password_revisions.subject_id = password.subject_id))) AND (NOT (password.subject_id IN ( SELECT lapsed_passwords.subject_id
           FROM ql3.lapsed_passwords))))
UNION ALL
 SELECT 'setup'::text AS kind,
    NULL::text AS login,
    new_stores.subject_id,
    NULL::text AS project_id,
    0 AS revision,
    NULL::bytea AS secret_digest,
    3600000 AS lifetime_ms
   FROM ql3.new_stores
UNION ALL
 SELECT 'run'::text AS kind,
    NULL::text AS login,
    running_subjects.subject_id,
    running_subjects.project_id,
    1 AS revision,
    NULL::bytea AS secret_digest,
    NULL::bigint AS lifetime_ms
   FROM ql3.running_subjects;

COMMENT ON VIEW ql3.token_holders IS 'This view lists who may have a token now, with the revision of the secret that it depends on.';

CREATE TABLE ql3.tokens (
    token_digest bytea NOT NULL,
    subject_id text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    issued_at_ms bigint NOT NULL,
    expires_at_ms bigint,
    CONSTRAINT credential_digest_is_sha256 CHECK ((length(token_digest) = 32))
);

COMMENT ON TABLE ql3.tokens IS 'Each row is the digest of a token that was issued to an app, a run or a user. Deleting the row revokes the token.';

COMMENT ON COLUMN ql3.tokens.revision IS 'This is the revision of the holder''s secret, so a new secret ends the token. A setup link has 0.';

COMMENT ON COLUMN ql3.tokens.expires_at_ms IS 'The token ends at this time. A run''s token has null, and ends with the run.';

CREATE VIEW ql3.live_tokens AS
 SELECT token.token_digest,
    holder.kind,
    token.subject_id,
    holder.project_id,
    token.expires_at_ms
   FROM (ql3.tokens token
     JOIN ql3.token_holders holder USING (subject_id, revision))
  WHERE ((token.expires_at_ms IS NULL) OR (token.expires_at_ms > ( SELECT clock.now_ms
           FROM ql3.clock)));

COMMENT ON VIEW ql3.live_tokens IS 'This view lists the tokens that work now: they have not expired, and their holder''s secret is unchanged.';

CREATE FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text DEFAULT ''::text, expires_by_ms bigint DEFAULT NULL::bigint) RETURNS SETOF ql3.live_tokens
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('login_is_tried_by_a_server') where may_try_login($1, $2) is not true;
    -- One attempt at a time, or many at once would all pass the limit.
    select pg_advisory_xact_lock(x'716c336c'::integer, hashtext(login));
    select refuse('login_is_not_locked') from locked_logins
    where kind = $1 and login = $2 and address = coalesce($5, '');
    select forget_dead_tokens();
    delete from login_failures where ctid = any (array(
        select ctid from login_failures where failed_at_ms < (table clock) - 600000
        for update skip locked
    ));
    insert into login_failures
    select kind, login, coalesce($5, ''), now_ms from token_holders, clock
    where kind = $1 and login = $2 and secret_digest is distinct from secret_digest($3);
    insert into tokens
    select $4, subject_id, revision, now_ms, least(now_ms + lifetime_ms, expires_by_ms)
    from token_holders as holder, clock
    where kind = $1 and login = $2 and secret_digest = secret_digest($3) and not exists (
        select from tokens where token_digest = $4 and subject_id = holder.subject_id
    );
    select token.* from live_tokens as token join token_holders as holder using (kind, subject_id)
    where token_digest = $4 and kind = $1 and login = $2 and secret_digest = secret_digest($3);
$_$;

COMMENT ON FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text, expires_by_ms bigint) IS 'This routine issues a token for an app''s client id or a user''s name. It takes the secret itself, so that a digest from a dump is of no use. A wrong one gives no row and no error, so that the failure is kept. To ask again for a token that is alive writes nothing.';

CREATE FUNCTION ql3.issued_secret_version() RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    return currval('secret_versions');
exception when object_not_in_prerequisite_state then
    return null;
end $$;

COMMENT ON FUNCTION ql3.issued_secret_version() IS 'This function returns the version number that this session took last, or null.';

CREATE FUNCTION ql3.join_schedulers(node text DEFAULT NULL::text, troubles text DEFAULT ''::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    since  bigint := least(
        now_ms / 1000 * 1000, (select min(serving_since_ms) from living_schedulers)
    );
begin
    delete from schedulers where ctid = any (array(
        select ctid from schedulers where seen_at_ms < now_ms - 86400000 for update skip locked
    ));
    insert into schedulers
    values (coalesce($1, 'backend ' || pg_backend_pid()), session_user, since, now_ms, now_ms, $2)
    on conflict (node, node_login)
    do update set serving_since_ms = since, seen_at_ms = now_ms, troubles = $2;
    return since;
end $_$;

COMMENT ON FUNCTION ql3.join_schedulers(node text, troubles text) IS 'This routine says that the node is there, and returns since when some scheduler has been.';

CREATE FUNCTION ql3.keep_whole_copy(secret_ref text, copy_ref text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('copy_is_made_for_pruning') where not exists (select from current_authority);
    insert into whole_copies select $1, $2, project_id, audit_key from current_authority;
$_$;

COMMENT ON FUNCTION ql3.keep_whole_copy(secret_ref text, copy_ref text) IS 'This routine records that a version''s whole copy has been written.';

CREATE FUNCTION ql3.key_of_event(event_id text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    if $1 !~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        return null;
    end if;
    return (select audit_key from audit_events as event where event.event_id = $1::uuid);
end $_$;

COMMENT ON FUNCTION ql3.key_of_event(event_id text) IS 'This function finds the audit event that a target names, and is null for any other text.';

CREATE FUNCTION ql3.known_runs(run_ids_json jsonb) RETURNS TABLE(run_id bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select run_id from runs
    where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
      and (select project_id from tasks where task_key = runs.task_key) in (table own_projects);
$$;

COMMENT ON FUNCTION ql3.known_runs(run_ids_json jsonb) IS 'This function says which of these runs the caller''s Projects still have, to keep their logs.';

CREATE FUNCTION ql3.labels_as_text(labels jsonb) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN (('{'::text || COALESCE((SELECT string_agg(((ql3.json_text(jsonb_each_text.key) || ':'::text) || ql3.json_text(jsonb_each_text.value)), ','::text ORDER BY (jsonb_each_text.key COLLATE "C")) AS string_agg FROM jsonb_each_text(labels_as_text.labels) jsonb_each_text(key, value)), ''::text)) || '}'::text);

COMMENT ON FUNCTION ql3.labels_as_text(labels jsonb) IS 'This function writes a task''s labels as canonical JSON text.';

CREATE FUNCTION ql3.lagging_sequences(with_secrets boolean DEFAULT true) RETURNS TABLE(sequence_name text, needed bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return query
    select name, used from (values
        ('audit_events_audit_key_seq', (select max(audit_key) from audit_events)),
        ('context_recipes_recipe_key_seq', (select nullif(max(recipe_key), 1) from context_recipes)),
        ('execution_revisions_execution_key_seq', (select max(execution_key) from execution_revisions)),
        ('task_revisions_task_key_seq', (select max(task_key) from task_revisions)),
        ('runs_run_id_seq', (select max(run_id) from runs)),
        ('notifications_notification_id_seq', (select max(notification_id) from notifications)),
        ('pull_attempts_attempt_id_seq', (select max(attempt_id) from pull_attempts)),
        ('secret_versions', case when with_secrets then (
            select max(version_of_secret_ref(secret_ref)) from (
                select secret_ref from living_secrets union all select secret_ref from destroyed_secrets
            ) as every_secret
        ) end)
    ) as found (name, used)
    where used > coalesce(pg_sequence_last_value(name::regclass), 0);
end $$;

COMMENT ON FUNCTION ql3.lagging_sequences(with_secrets boolean) IS 'This function lists the sequences that would give a key which is in use. Checking the secrets'' sequence takes a scan, and each other a lookup.';

CREATE FUNCTION ql3.leave_schedulers(node text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    delete from schedulers where node = $1 and node_login = session_user;
$_$;

COMMENT ON FUNCTION ql3.leave_schedulers(node text) IS 'This routine takes this login''s node off the list of schedulers.';

CREATE FUNCTION ql3.legacy_adoption_tasks_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch') from added
    where audit_key
        is distinct from (select audit_key from open_batch where operation = 'task.adopt');
    return null;
end $$;

COMMENT ON FUNCTION ql3.legacy_adoption_tasks_guard() IS 'This guard lets a task''s provenance be written only in the open adoption batch.';

CREATE FUNCTION ql3.legacy_adoptions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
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

COMMENT ON FUNCTION ql3.legacy_adoptions_guard() IS 'This guard checks that a ledger row seals the open adoption, and that its counts and digest match what the batch holds.';

CREATE FUNCTION ql3.library_is_listed_once() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and bool_or(name = new.name);
    return null;
end $$;

COMMENT ON FUNCTION ql3.library_is_listed_once() IS 'This guard refuses a second name for a package that is listed.';

CREATE FUNCTION ql3.library_orders_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('project_has_one_library_order') from library_orders
    where project_id = new.project_id;
    perform refuse('library_order_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'library.install'
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.library_orders_guard() IS 'This guard checks that an allowed library.install covers the order.';

CREATE FUNCTION ql3.library_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- No CHECK, whose error would quote the row. A query may be a token, and git@ is no secret.
    perform refuse('library_name_has_no_credentials')
    where replace(new.name, '://git@', '://') ~ '://([^/]*@|.*[?])';
    perform refuse('library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    perform refuse('library_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    perform refuse('change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    perform refuse('library_is_unique') where new.is_listed and new.revision % 2 = 0;
    perform refuse('library_is_listed') where not new.is_listed and new.revision % 2 = 1;
    return new;
end $$;

COMMENT ON FUNCTION ql3.library_revisions_guard() IS 'This guard checks that a library''s name holds no credentials, that an allowed event covers the change, and that adding and removing take turns.';

CREATE FUNCTION ql3.limit_plan_waits() RETURNS void
    LANGUAGE sql
    AS $$
    set local statement_timeout = '30s';  -- from the next statement on
    set local lock_timeout = '2s';
    set local idle_in_transaction_session_timeout = '30s';
$$;

COMMENT ON FUNCTION ql3.limit_plan_waits() IS 'This routine sets the statement, lock and idle timeouts under which a plan is published, until the transaction ends.';

CREATE FUNCTION ql3.link_task(task_id text, script text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    insert into subscription_tasks
    select task.task_key, batch.target::bigint, script, batch.audit_key
    from open_batch as batch
    join operations using (operation)
    join tasks as task using (project_id)
    where task.task_id = link_task.task_id and revises = 'subscription';
    perform refuse('write_is_in_open_batch') where not found;
end $$;

COMMENT ON FUNCTION ql3.link_task(task_id text, script text) IS 'This routine makes a task stand for a script of the open change set''s subscription.';

CREATE TABLE ql3.task_numbers (
    task_key bigint NOT NULL,
    number bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT task_number_is_positive CHECK ((number >= 1))
);

COMMENT ON TABLE ql3.task_numbers IS 'Each row gives a task its number, which never changes and is never used again in its Project.';

CREATE VIEW ql3.task_handles AS
 SELECT task.task_key,
        CASE
            WHEN (task.task_id = ('legacy-cron:'::text || task_numbers.number)) THEN (task_numbers.number)::text
            WHEN ((task.task_id ~~ 'legacy-cron:%'::text) OR (EXISTS ( SELECT
               FROM ql3.tasks
              WHERE ((tasks.project_id = task.project_id) AND (tasks.task_id = ANY (ARRAY[('legacy-cron:'::text || task_numbers.number), (task_numbers.number)::text])))
             OFFSET 0))) THEN task.task_id
            ELSE (task_numbers.number)::text
        END AS handle
   FROM (ql3.tasks task
     JOIN ql3.task_numbers USING (task_key, project_id));

COMMENT ON VIEW ql3.task_handles IS 'This view gives the shortest way to name each task. A bare number first means the panel''s row of that id, so a task whose own number is another''s id, there or here, goes by its id.';

CREATE VIEW ql3.run_overview AS
 SELECT run.run_id,
    run.task_key,
    run.task_revision,
    run.cause,
    run.trigger_no,
    run.trigger_revision,
    run.audit_key,
    run.scheduled_at_ms,
    run.admitted_at_ms,
    run.state,
    run.reason,
    run.node,
    run.node_login,
    run.lease_until_ms,
    run.stop_requested,
    run.secret_ref,
    run.started_at_ms,
    run.finished_at_ms,
    run.exit_code,
    run.delayed_until_ms,
    run.passed_over,
    run.may_live_until_ms,
    run.commit_id,
    run.sandbox,
    run.attempt,
    run.after_run_id,
    run.missing_kind,
    run.missing_library,
    task.project_id,
    task.task_id,
    ( SELECT task_revisions.name
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = task.task_key) AND (task_revisions.revision = task.revision))) AS task_name,
    ( SELECT task_handles.handle
           FROM ql3.task_handles
          WHERE (task_handles.task_key = task.task_key)) AS task_handle
   FROM (ql3.runs run
     JOIN ql3.tasks task USING (task_key));

COMMENT ON VIEW ql3.run_overview IS 'This view shows the runs of every Project, each with its task''s id, name and shortest handle.';

CREATE FUNCTION ql3.list_runs(project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint, most bigint, has_started boolean DEFAULT NULL::boolean, ended_from_ms bigint DEFAULT NULL::bigint, ended_until_ms bigint DEFAULT NULL::bigint) RETURNS SETOF ql3.run_overview
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_custom_plan'
    AS $_$
#variable_conflict use_column
begin
    if $1 in (table readable_projects) then
        return query
        select * from run_overview
        where project_id = $1 and ($2 is null or task_key = $2) and ($3 is null or state = any ($3))
          and ($4 is null or scheduled_at_ms >= $4) and ($5 is null or run_id < $5)
          and ($7 is null or (started_at_ms is not null) = $7)
          and ($8 is null or finished_at_ms >= $8) and ($9 is null or finished_at_ms < $9)
          -- Or it would walk back through every later run. The sum keeps max() off that index.
          and ($9 is null or run_id <= (
              select max(run_id + 0) from runs where finished_at_ms >= $8 and finished_at_ms < $9
          ))
          -- It follows from the states, and lets the index live_runs answer.
          and ($3 <@ '{queued,running}' is not true or finished_at_ms is null)
        order by run_id desc limit most;
    end if;
end $_$;

COMMENT ON FUNCTION ql3.list_runs(project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint, most bigint, has_started boolean, ended_from_ms bigint, ended_until_ms bigint) IS 'This function returns a page of runs, the newest first. A null argument is no filter. A view behind a security barrier would sort all the runs for each page.';

CREATE FUNCTION ql3.list_tasks(project_id text, task_keys bigint[] DEFAULT NULL::bigint[], numbers bigint[] DEFAULT NULL::bigint[], is_archived boolean DEFAULT NULL::boolean, subscriptions_json jsonb DEFAULT NULL::jsonb, states_json jsonb DEFAULT NULL::jsonb, wanted_labels jsonb DEFAULT '[]'::jsonb, pattern text DEFAULT NULL::text, search_in_json jsonb DEFAULT '[]'::jsonb, sort text DEFAULT NULL::text, direction integer DEFAULT 1, pinned_first boolean DEFAULT false, as_the_panel boolean DEFAULT false, most bigint DEFAULT NULL::bigint, skipped bigint DEFAULT 0, with_recent_runs boolean DEFAULT false) RETURNS TABLE(key bigint, id text, number bigint, handle text, name text, command text, spec_json text, labels_json text, enabled boolean, archived boolean, pinned boolean, held boolean, runnable boolean, obstacle text, failing boolean, revision integer, content_digest text, subscription bigint, schedules_json text, activity text, last_state text, added_at_ms bigint, revised_at_ms bigint, run_id bigint, started_at_ms bigint, finished_at_ms bigint, total bigint, recent_runs_json text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
#variable_conflict use_column
begin
    if $1 not in (table readable_projects) then
        return;
    end if;
    return query
    with page as materialized (
        select
            task_key, count(*) over () as total,
            row_number() over (order by
                case sort
                    when 'number' then number
                    when 'status' then case
                        when not enabled then 2
                        else case activity when 'running' then 0 when 'idle' then 1 else 3 end
                    end
                    when 'added' then added_at_ms
                    when 'revised' then revised_at_ms
                    when 'next' then due_at_ms
                    when 'last' then coalesce(started_at_ms, 0)
                    when 'duration' then coalesce(finished_at_ms - started_at_ms, 0)
                end * direction nulls last,
                case when direction = 1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C",
                case when direction = -1 then
                    case sort when 'name' then name when 'command' then line
                        when 'schedule' then schedules_json end
                end collate "C" desc,
                pinned_first and pinned desc,
                case when as_the_panel then enabled end desc,
                case when as_the_panel then
                    case activity when 'running' then 0 when 'idle' then 1 else 3 end
                end,
                case when as_the_panel then added_at_ms end desc,
                case when as_the_panel then -number else number end
            ) as place
        from (
            select task_key from tasks where project_id = $1 and task_keys is null and numbers is null
            union all
            select distinct unnest(task_keys)
            union all
            select task_key from task_numbers
            where project_id = $1 and task_keys is null and number = any (numbers)
        ) as candidate
        join task_facts as task using (task_key)
        where project_id = $1 and (numbers is null or number = any (numbers))
          and (is_archived is null or archived = is_archived)
          and (subscriptions_json is null
              or subscriptions_json @> to_jsonb(subscription_id))
          and (states_json is null or exists (
              select from jsonb_array_elements_text(states_json)
              where case value
                  when 'failing' then failing
                  when 'active' then activity <> 'idle'
                  when 'enabled' then enabled
                  when 'disabled' then not enabled
                  else enabled and activity = value
              end
          ))
          and (pattern is null or exists (
              select from jsonb_array_elements_text(search_in_json)
              where case value
                  when 'name' then name collate "C" ilike pattern escape '!'
                  when 'command' then line collate "C" ilike pattern escape '!'
                  when 'schedule'
                      then coalesce(schedules_json::jsonb #>> '{0,0}', '') ilike pattern escape '!'
                  when 'spec' then spec_json collate "C" ilike pattern escape '!'
                  when 'number' then '%' || number || '%' = pattern
              end
          ))
          and (wanted_labels = '[]' or not exists (
              select from jsonb_array_elements_text(wanted_labels) as wanted
              where not exists (
                  select from jsonb_each_text(task.labels_json::jsonb) as label
                  where wanted.value in (label.key, label.key || '=' || label.value)
              )
          ))
        order by place limit most offset skipped
    )
    select
        task_key, task_id::text, number::bigint, handle::text, name::text, line::text,
        spec_json::text, labels_json::text, enabled, archived, pinned, held, runnable, obstacle,
        failing, revision::integer, content_digest, subscription_id::bigint, schedules_json,
        activity::text, last_state::text, added_at_ms, revised_at_ms, run_id, started_at_ms,
        finished_at_ms, page.total,
        case when with_recent_runs then recent_runs_json else '[]' end
    from page join task_facts using (task_key) order by place;
end $_$;

COMMENT ON FUNCTION ql3.list_tasks(project_id text, task_keys bigint[], numbers bigint[], is_archived boolean, subscriptions_json jsonb, states_json jsonb, wanted_labels jsonb, pattern text, search_in_json jsonb, sort text, direction integer, pinned_first boolean, as_the_panel boolean, most bigint, skipped bigint, with_recent_runs boolean) IS 'This function gives one page of a list of tasks. Null is no filter. A task must have every label, each KEY or KEY=VALUE, and any of the states. The pattern is for LIKE, with ! as its escape. Through a security barrier, each column that can sort would be worked out for each task.';

CREATE FUNCTION ql3.live_token(token text) RETURNS ql3.live_tokens
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    sought bytea := secret_digest(token);
    holder text := (select subject_id from tokens where token_digest = sought);
    alive live_tokens;
begin
    if holder like 'app/%' then
        select * into alive from live_tokens where kind = 'app' and token_digest = sought;
    elsif holder like 'run/%' then
        select * into alive from live_tokens where kind = 'run' and token_digest = sought;
    else
        select * into alive from live_tokens where kind = 'user' and token_digest = sought;
        if not found then
            select * into alive from live_tokens where kind = 'setup' and token_digest = sought;
        end if;
    end if;
    return alive;
end $$;

COMMENT ON FUNCTION ql3.live_token(token text) IS 'This function gives the token''s row of live_tokens, or nulls. Each view of a request asks it, and a plan for one kind of token starts much sooner than one for all.';

CREATE FUNCTION ql3.local_sources_need_a_node_admin() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform require_a_node_admin() where new.url is distinct from (
        select url from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.local_sources_need_a_node_admin() IS 'This guard keeps a sandboxed Project from pulling the node''s own files, such as its keyring.';

CREATE FUNCTION ql3.lock_project(project_id text, operation text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    idle_limit interval := current_setting('idle_in_transaction_session_timeout');
begin
    -- Someone who may not write cannot hold up those who may.
    if $1 is not null then
        perform from projects
        where projects.project_id = $1 and changes_project($2)
          and (select outcome from policy_verdict($1, $2)) = 'allowed'
        for no key update;
    else
        -- The right to manage the store comes from owning a Project, so it holds those still.
        perform from projects
        where projects.project_id in (
            select owned.project_id from current_bindings as owned
            where subject_id = (select subject_for($2)) and role = 'owner'
        ) and $2 in (
            select managing.operation from operations as managing
            where permission = 'store.manage' and changes_project($2)
        ) and (select outcome from policy_verdict($1, $2)) = 'allowed'
        order by projects.project_id for share;
    end if;
    -- A move is idle here for as long as it copies the secrets.
    if found and $2 <> 'secret.move' and idle_limit not between '1ms' and '1min' then
        set local idle_in_transaction_session_timeout = '1min';
    end if;
end $_$;

COMMENT ON FUNCTION ql3.lock_project(project_id text, operation text) IS 'This routine orders the writes to a Project, and an owner''s writes to the whole store. SERIALIZABLE alone would let one commit after a revocation.';

CREATE FUNCTION ql3.lock_tasks(task_keys bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
#variable_conflict use_column
begin
    perform queue_for_projects(
        array(select distinct project_id::text from tasks where task_key = any (task_keys))
    );
    -- With its Project, so that an archiving, an edit or an Env step is wholly before or after.
    return array(
        select task_key from tasks
        where task_key = any (task_keys)
          and project_id = any (array(select project_id from projects for share skip locked))
        for no key update skip locked
    );
end $$;

COMMENT ON FUNCTION ql3.lock_tasks(task_keys bigint[]) IS 'This routine locks those of the given tasks that nobody else has locked, and returns their keys.';

CREATE FUNCTION ql3.locked_logins_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    perform queue_facts(
        project_id, 'login_locked', subject_id || ' from ' || address,
        jsonb_build_object('login', subject_id, 'address', address)
    )
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
    return null;
end $$;

COMMENT ON FUNCTION ql3.locked_logins_tell() IS 'This trigger queues a notification when too many failures lock a login.';

CREATE FUNCTION ql3.locked_projects() RETURNS SETOF text
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select queue_for_projects(array(select project_id::text from projects));
    select project_id from projects
    where project_id <> all (array(select project_id from projects for share skip locked));
$$;

COMMENT ON FUNCTION ql3.locked_projects() IS 'This function lists the Projects whose rows another transaction has locked for a write.';

CREATE VIEW ql3.policy_decisions AS
 SELECT decisions_by_basis.project_id,
    decisions_by_basis.subject_id,
    decisions_by_basis.operation,
    decisions_by_basis.outcome,
    decisions_by_basis.reason,
    decisions_by_basis.project_version,
    decisions_by_basis.binding_version
   FROM ql3.decisions_by_basis;

COMMENT ON VIEW ql3.policy_decisions IS 'This view has the policy''s answer for each subject, Project and operation that has one. With no row, authorization is unavailable.';

CREATE VIEW ql3.readable_projects AS
 SELECT projects.project_id
   FROM ql3.projects
  WHERE ((pg_has_role(SESSION_USER, 'ql3_owner'::name, 'member'::text) AND (( SELECT ql3.acting_subject() AS acting_subject) = SESSION_USER)) OR (projects.project_id IN ( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('task.read'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.readable_projects IS 'This view lists the Projects whose tasks the acting subject may read. The schema''s owner sees all, unless it acts for a token or as the gateway.';

CREATE VIEW ql3.projects_with_readable_logs AS
 SELECT readable_projects.project_id
   FROM ql3.readable_projects
UNION
 SELECT policy_decisions.project_id
   FROM ql3.policy_decisions
  WHERE ((policy_decisions.subject_id = ( SELECT ql3.acting_subject() AS acting_subject)) AND (policy_decisions.operation = 'log.read'::text) AND (policy_decisions.outcome = 'allowed'::text));

COMMENT ON VIEW ql3.projects_with_readable_logs IS 'This view lists the Projects in which the acting subject may read tasks or logs.';

CREATE VIEW ql3.run_logs WITH (security_barrier='true') AS
 SELECT runs.run_id,
    runs.task_key,
    tasks.project_id,
    runs.state,
    runs.exit_code,
    runs.node,
    runs.admitted_at_ms,
    runs.started_at_ms,
    runs.finished_at_ms
   FROM (ql3.runs
     JOIN ql3.tasks USING (task_key))
  WHERE ((runs.started_at_ms IS NOT NULL) AND (tasks.project_id = ANY (ARRAY( SELECT projects_with_readable_logs.project_id
           FROM ql3.projects_with_readable_logs))));

COMMENT ON VIEW ql3.run_logs IS 'This view lists the runs that started, each of which has a log on its node.';

CREATE FUNCTION ql3.logs_of_tasks(project_id text, task_keys bigint[], most bigint, last_digits integer DEFAULT NULL::integer) RETURNS SETOF ql3.run_logs
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
#variable_conflict use_column
begin
    if $1 not in (table projects_with_readable_logs) then
        return;
    end if;
    return query
    select
        run_id, task.task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
        finished_at_ms
    from tasks as task, lateral (
        (
            select * from runs
            where last_digits is null and task_key = task.task_key and started_at_ms is not null
            order by task_key desc, run_id desc limit most
        )
        union all
        (
            select * from runs
            where last_digits is not null and task_key = task.task_key and started_at_ms is not null
              and run_id = any (array(
                  select generate_series(oldest / 1000 * 1000 + last_digits, newest, 1000)
                  from (
                      select run_id from runs where task_key >= task.task_key
                      order by task_key, run_id limit 1
                  ) as first (oldest), (
                      select run_id from runs where task_key <= task.task_key
                      order by task_key desc, run_id desc limit 1
                  ) as last (newest)
              ))
            order by run_id + 0 desc limit most  -- the sum keeps it from walking the task's index
        )
    ) as run
    where project_id = $1 and task.task_key = any (task_keys);
end $_$;

COMMENT ON FUNCTION ql3.logs_of_tasks(project_id text, task_keys bigint[], most bigint, last_digits integer) IS 'This function gives the newest rows of run_logs for each task, which through that view would sort all its runs. With last_digits, as in a log''s name, it gives only the runs whose ids end in those three.';

CREATE FUNCTION ql3.make_up_for_a_miss() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
begin
    delete from missed_tasks where task_key = new.task_key;
    return null;
end $$;

COMMENT ON FUNCTION ql3.make_up_for_a_miss() IS 'This trigger takes a task out of missed_tasks when a run of it starts.';

CREATE FUNCTION ql3.may_build_on(base_ref text) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    return exists (select from possible_bases where secret_ref = base_ref);
end $$;

COMMENT ON FUNCTION ql3.may_build_on(base_ref text) IS 'This function says whether a version is still there to be a base. Its file may outlast it.';

CREATE FUNCTION ql3.works_for_every_project() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((current_setting('role'::text) = ANY (ARRAY['none'::text, 'ql3_runtime'::text, 'ql3_owner'::text])) AND (COALESCE(current_setting('ql3.token'::text, true), ''::text) = ''::text) AND (pg_has_role(SESSION_USER, 'ql3_runtime'::name, 'member'::text) OR pg_has_role(SESSION_USER, 'ql3_owner'::name, 'member'::text)));

COMMENT ON FUNCTION ql3.works_for_every_project() IS 'This function says whether the login is a node or the schema''s owner, and has taken on no other role and no token.';

CREATE VIEW ql3.any_secret AS
 SELECT true AS is_kept
  WHERE ((EXISTS ( SELECT environments.project_id,
            environments."position",
            environments.secret_ref,
            environments.recipe_key,
            environments.audit_key
           FROM ql3.environments)) OR (EXISTS ( SELECT secret_revisions.project_id,
            secret_revisions.kind,
            secret_revisions.name,
            secret_revisions.revision,
            secret_revisions.secret_ref,
            secret_revisions.audit_key
           FROM ql3.secret_revisions)));

COMMENT ON VIEW ql3.any_secret IS 'This view has a row if the store has ever kept a secret.';

CREATE TABLE ql3.secret_custody (
    place text,
    audit_key bigint,
    key_digests bytea[] DEFAULT '{}'::bytea[] NOT NULL,
    CONSTRAINT custody_is_a_vault_path CHECK (((place ~ '^vault:/(/[A-Za-z0-9_][A-Za-z0-9_.-]*){2,}$'::text) AND (length(place) <= 240)))
);

ALTER TABLE ONLY ql3.secret_custody REPLICA IDENTITY FULL;

COMMENT ON TABLE ql3.secret_custody IS 'This table has one row, which says where the secrets are kept. Whoever writes a secret takes a shared lock on it.';

COMMENT ON COLUMN ql3.secret_custody.place IS 'This is a path in Vault. It is null for a folder, which each machine may mount elsewhere.';

COMMENT ON COLUMN ql3.secret_custody.key_digests IS 'These are the digests of the proofs that present_keys has taken.';

CREATE FUNCTION ql3.may_introduce_keys() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (ql3.works_for_every_project() OR (((EXISTS (SELECT FROM ql3.secret_custody WHERE (secret_custody.key_digests = '{}'::bytea[]))) OR (NOT (EXISTS (SELECT any_secret.is_kept FROM ql3.any_secret)))) AND (pg_has_role(SESSION_USER, 'ql3_runtime'::name, 'member'::text) OR (EXISTS (SELECT FROM ql3.current_bindings WHERE ((current_bindings.subject_id = SESSION_USER) AND ((current_bindings.role = 'owner'::text) OR ((current_bindings.role = 'admin'::text) AND pg_has_role(SESSION_USER, 'ql3_automation_manager'::name, 'member'::text)))))))));

COMMENT ON FUNCTION ql3.may_introduce_keys() IS 'This function says whether the login may make a key known without showing a known one.';

CREATE FUNCTION ql3.may_pull(project_id text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    if acts_as_a_node() or pg_has_role(session_user, 'ql3_owner', 'member') then
        return true;
    end if;
    return exists (select from allowed_fence($1, 'subscription.pull'));
end $_$;

COMMENT ON FUNCTION ql3.may_pull(project_id text) IS 'This function says whether the caller may pull the subscriptions of a Project.';

CREATE FUNCTION ql3.may_read_checkpoints() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select acts_as_a_node() or pg_has_role(session_user, 'ql3_owner', 'member')
        or exists (select from allowed_operations('ledger.read'));
$$;

COMMENT ON FUNCTION ql3.may_read_checkpoints() IS 'This function says whether the caller is a node, owns the schema, or has a role in a Project.';

CREATE FUNCTION ql3.may_see_backups() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select acts_as_a_node() or exists (table readable_projects)
        or exists (select from allowed_operations('store.backup'));
$$;

COMMENT ON FUNCTION ql3.may_see_backups() IS 'This function says whether the caller is a node, or may read a Project or back up the store.';

CREATE FUNCTION ql3.may_try_login(kind text, login text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (pg_has_role(SESSION_USER, 'ql3_runtime'::name, 'member'::text) OR pg_has_role(SESSION_USER, 'ql3_owner'::name, 'member'::text) OR (NOT (EXISTS (SELECT FROM unnest(ARRAY['ql3_admin'::text, 'ql3_automation_manager'::text, 'ql3_operator'::text]) job(job) WHERE pg_has_role(SESSION_USER, (job.job)::name, 'member'::text)))) OR ((kind = 'app'::text) AND (EXISTS (SELECT FROM (((ql3.current_apps JOIN ql3.current_bindings held USING (project_id)) JOIN ql3.subjects person ON (((person.subject_id = held.subject_id) AND (person.kind = 'user'::text)))) JOIN ql3.role_permissions USING (role)) WHERE ((current_apps.client_id = may_try_login.login) AND (held.subject_id = SESSION_USER) AND (role_permissions.permission = 'secret.manage'::text))))));

COMMENT ON FUNCTION ql3.may_try_login(kind text, login text) IS 'This function says whether the login may show issue_token a secret. A person may do so only for an app whose secret she could reset anyway.';

CREATE FUNCTION ql3.merged_runs_hurry_retries() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform hurry_retry(new.task_key);
    return null;
end $$;

COMMENT ON FUNCTION ql3.merged_runs_hurry_retries() IS 'This trigger starts a waiting retry in the place of a run that was merged into it, so that no delay holds up a schedule.';

CREATE FUNCTION ql3.missed_tasks_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    perform refuse('missed_task_has_missed_a_run') from added
    where (
        select task_key = added.task_key and state = 'missed' and scheduled_at_ms = added.due_at_ms
        from runs where run_id = added.run_id
    ) is not true;
    return null;
end $$;

COMMENT ON FUNCTION ql3.missed_tasks_guard() IS 'This guard checks that a task is listed as missed only with a run that it missed.';

CREATE FUNCTION ql3.move_secrets(event_id uuid, place text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'secret.move', null, coalesce(place, 'a folder'));
    update secret_custody set place = $2, audit_key = authority.audit_key
    from current_authority as authority;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.move_secrets(event_id uuid, place text) IS 'This routine records a new place for the secrets. The caller copies each of secrets_to_move there, and then commits.';

CREATE FUNCTION ql3.moved_spec(pull_key bigint, folder text, execution_key bigint, script text) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    execution  execution_revisions;
    old_folder text := (select old_path from pull_moves where audit_key = pull_key and is_folder);
    name_at    integer := length(folder) + case folder when '' then 1 else 2 end;
    spec       text;
    renamed    record;
begin
    select * into execution from execution_revisions as given where given.execution_key = $3;
    spec := coalesce(with_new_path(execution.spec_json, old_folder, folder), execution.spec_json);
    for renamed in
        select *, substr(old_path, name_at) as old_name from pull_moves
        where audit_key = pull_key and not is_folder and new_path = script
        union
        select *, substr(old_path, name_at) from pull_moves
        where (execution.kind = 'shell' or execution.args_json <> '[]' or execution.work_dir <> '')
          and audit_key = pull_key and not is_folder
          and strpos(spec, substr(old_path, name_at)) > 0
        order by old_path
    loop
        if renamed.new_path = script and folder <> '' and strpos(spec, folder) > 0
            and strpos(spec, renamed.old_path) = 0
        then  -- as in `cd FOLDER && node a.js`
            spec := with_new_path(spec, renamed.old_name, substr(renamed.new_path, name_at));
        else
            spec := with_new_path(spec, renamed.old_path, renamed.new_path);
        end if;
    end loop;
    return spec;
end $_$;

COMMENT ON FUNCTION ql3.moved_spec(pull_key bigint, folder text, execution_key bigint, script text) IS 'This function gives the spec of a task of this script after the moves of a pull.';

CREATE FUNCTION ql3.new_app_secrets_unlock() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    delete from login_failures where kind = 'app' and login = new.client_id;
    return null;
end $$;

COMMENT ON FUNCTION ql3.new_app_secrets_unlock() IS 'This trigger ends an app''s lock-outs, whose failures were guesses at the secret before.';

CREATE FUNCTION ql3.new_passwords_unlock() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    delete from login_failures where kind = 'user' and login = new.subject_id;
    return null;
end $$;

COMMENT ON FUNCTION ql3.new_passwords_unlock() IS 'This trigger ends a user''s lock-outs, whose failures were guesses at the password before.';

CREATE FUNCTION ql3.new_plans_guard() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform limit_plan_waits();
    perform refuse('plan_id_is_unique') from local_legacy_env_migration_plans
    where plan_id = new.plan_id;
    return new;
end $$;

COMMENT ON FUNCTION ql3.new_plans_guard() IS 'This guard sets the timeouts for publishing a plan, and refuses an id that a copied plan already has.';

CREATE FUNCTION ql3.new_pull_schedule_can_run() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    perform refuse('schedule_is_cron') from open_batch
    where operation in ('subscription.add', 'subscription.edit')
      and new.schedule !~ '^$|^every [1-9][0-9]{0,6} (day|hour|minute|second)s?$'
      and not is_cron(new.schedule) and not exists (
          select from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision < new.revision and schedule = new.schedule
      );
    return null;
end $_$;

COMMENT ON FUNCTION ql3.new_pull_schedule_can_run() IS 'This guard refuses a subscription''s malformed schedule. One from a panel is kept as it was.';

CREATE FUNCTION ql3.new_schedules_can_run() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    -- An expression that the task had before is not judged again: an Env step repeats them all.
    bad_expressions text[] := array(
        select expression from (
            select distinct expression from added
            where task_revision = 1 or not exists (
                select from trigger_revisions
                where task_key = added.task_key and task_revision < added.task_revision
                  and expression = added.expression offset 0
            ) offset 0
        ) as given
        where not is_cron(expression)
    );
    bad_zones text[] := array(
        select timezone from (select distinct timezone from added offset 0) as given
        where not is_timezone(timezone)
    );
begin
    perform refuse('schedule_is_cron') from added
    where expression = any (bad_expressions) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and expression = added.expression offset 0
    );
    perform refuse('schedule_zone_is_known') from added
    where timezone = any (bad_zones) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and timezone = added.timezone offset 0
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.new_schedules_can_run() IS 'This guard judges each distinct expression and zone once in a statement.';

CREATE FUNCTION ql3.new_setting_can_run() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and value = new.value
          and revision < new.revision
    ) then
        perform refuse(case kind when 'timezone' then 'schedule_zone_is_known' else 'schedule_is_cron' end)
        from known_settings
        where name = new.name and case kind
            when 'timezone' then not is_timezone(new.value)
            when 'schedule' then not is_cron(new.value)
        end;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.new_setting_can_run() IS 'This guard refuses a setting that is an unknown zone or a malformed schedule.';

CREATE TABLE ql3.checkpoint_marks (
    audit_key bigint NOT NULL,
    first_key bigint NOT NULL,
    last_key bigint NOT NULL,
    marks text NOT NULL,
    CONSTRAINT window_precedes_its_checkpoint CHECK (((first_key <= last_key) AND (last_key <= audit_key)))
);

COMMENT ON TABLE ql3.checkpoint_marks IS 'Each row has, for a window of events, a short keyed mark of what each wrote to each table. The marks prove nothing: once a digest differs, they tell where.';

COMMENT ON COLUMN ql3.checkpoint_marks.audit_key IS 'This is the audit key of the checkpoint that the marks belong to.';

CREATE FUNCTION ql3.next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint) RETURNS SETOF ql3.checkpoint_marks
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select proven_key(proof);
    select * from checkpoint_marks where audit_key = of_key and first_key >= from_key
    order by first_key limit 1;
$$;

COMMENT ON FUNCTION ql3.next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint) IS 'This function returns the marks of a checkpoint''s first window that begins at a key or later.';

CREATE FUNCTION ql3.next_edited_version() RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('environment_is_authorized')
    where not exists (
        select from current_authority join operations using (operation) where revises <> 'file'
    );
    return next_secret_version();
end $$;

COMMENT ON FUNCTION ql3.next_edited_version() IS 'This function is next_secret_version for a gateway, which must not use the numbers up without a token.';

CREATE FUNCTION ql3.next_secret_version() RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- A plan names its secret before it has an event.
    perform refuse('environment_is_authorized')
    where not exists (select from current_authority)
      and not exists (select from allowed_operations('env.rotate'));
    return nextval('secret_versions');
end $$;

COMMENT ON FUNCTION ql3.next_secret_version() IS 'This routine takes the next version number for a secret, for whoever may write one.';

CREATE VIEW ql3.current_env_change AS
 SELECT event.audit_key,
    event.project_id,
    ((event.subject_id ~~ 'run/%'::text) OR (event.subject_id ~~ 'app/%'::text)) AS is_by_a_program,
    ( SELECT runs.started_at_ms
           FROM (ql3.run_acts
             JOIN ql3.runs USING (run_id))
          WHERE (run_acts.audit_key = event.audit_key)) AS run_started_at_ms
   FROM (ql3.current_authority event
     JOIN ql3.environments USING (audit_key, project_id));

COMMENT ON VIEW ql3.current_env_change IS 'This view has a row once the current audit event has appended a version of the Envs.';

CREATE FUNCTION ql3.note_account_change(version ql3.current_env_change, row_id bigint, change text, name_digest text, value_digest text, identity_digest text, remark_digest text, created_at_ms bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
#variable_conflict use_column
begin
    -- A new row replaces the likeliest lost one of its variable, unless they are known to differ.
    -- A row that was there already replaces only one that is known to be the same account.
    update account_losses set is_over = true
    where (project_id, row_id, audit_key) = (
        select project_id, row_id, audit_key from account_losses
        where project_id = version.project_id and name_digest = $4 and not is_over
          and $3 in ('added', 'enabled', 'edited') and (
              row_id = $2 or value_digest = $5
              or coalesce(identity_digest = $6, $3 = 'added' and coalesce(remark_digest = $7, true))
          )
        order by
            row_id = $2 desc, value_digest = $5 desc, identity_digest = $6 desc nulls last,
            remark_digest = $7 desc nulls last, audit_key desc, row_id
        limit 1
    );
    -- Whatever a person does to the row shows that she knows.
    update account_losses set is_over = true
    where project_id = version.project_id and row_id = $2
      and (not version.is_by_a_program or $3 in ('added', 'enabled'));
    insert into account_losses
    select version.project_id, $2, version.audit_key, $3, $4, $5, $6, $7
    where version.is_by_a_program and $3 in ('disabled', 'removed')
      -- A script may keep a note in a variable for as long as it runs.
      and ($3 = 'removed' and $8 >= version.run_started_at_ms) is not true
      and not exists (
          select from account_losses
          where project_id = version.project_id and row_id = $2 and not is_over
      );
end $_$;

COMMENT ON FUNCTION ql3.note_account_change(version ql3.current_env_change, row_id bigint, change text, name_digest text, value_digest text, identity_digest text, remark_digest text, created_at_ms bigint) IS 'This routine takes one row''s change: added, enabled, edited (while enabled), disabled, removed or other.';

CREATE FUNCTION ql3.note_account_changes(changes_json jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    version current_env_change;
begin
    select * into version from current_env_change;
    perform refuse('loss_is_a_programs_change') where not found;
    perform note_account_change(
        version, (value ->> 0)::bigint, value ->> 1, value ->> 2, value ->> 3, value ->> 4,
        value ->> 5, (value ->> 6)::bigint
    )
    from jsonb_array_elements(changes_json) with ordinality
    -- The losses come first, so that the same version may replace them.
    order by value ->> 1 not in ('disabled', 'removed'), ordinality;
    delete from account_losses as loss
    where project_id = version.project_id and is_over and not exists (
        select from notifications
        where project_id = loss.project_id and state = 'queued' and audit_key = told_key
    );
end $$;

COMMENT ON FUNCTION ql3.note_account_changes(changes_json jsonb) IS 'This routine follows append_environment. For each changed row it takes an array: the id, the change, the four digests, and when the row was created.';

CREATE FUNCTION ql3.note_asks(project_id text, asker text, asks_json jsonb) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('grant_is_authorized')
    where not acts_as_a_node() and not exists (select from allowed_fence($1, 'grant.judge'));
    with noted as (
        insert into variable_asks
        select $1, $2, value ->> 0, (value ->> 1)::boolean, value ->> 2, now_ms
        from jsonb_array_elements(asks_json), clock
        on conflict do nothing returning item, is_withheld
    )
    select queue_notice($1, 'variables_wanted', $2) where exists (
        select from noted where is_withheld and item not in (
            select item from current_grants where project_id = $1 and holder = $2 and is_by_hand
        )
    );
$_$;

COMMENT ON FUNCTION ql3.note_asks(project_id text, asker text, asks_json jsonb) IS 'This routine notes what a run or a new commit asked for, given as [[item, is withheld, sealed name], ...]. A withheld variable that is new to the list is told through the channels, unless a person revoked it.';

CREATE FUNCTION ql3.note_clock_step() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
$$;

COMMENT ON FUNCTION ql3.note_clock_step() IS 'This routine records that a node saw the clock jump. It does nothing while the clock is behind the mark.';

CREATE FUNCTION ql3.note_conditions(machine text, disk_is_nearly_full boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    delete from alerts where topic = 'queue_stalled' and project_id not in (table stalled_projects);
    delete from alerts
    where topic = 'disk_nearly_full' and subject = machine and not disk_is_nearly_full;
    with raised as (
        insert into alerts
        select 'queue_stalled', project_id, '' from channels
        where project_id in (table stalled_projects)
        union
        select 'disk_nearly_full', project_id, machine from channels where disk_is_nearly_full
        order by 1, 2
        on conflict do nothing
        returning *
    )
    -- The count makes it call queue_notice for every row, and not only for the first.
    select count(queue_notice(project_id, topic, nullif(subject, ''))::text) from raised;
    select note_hangs();
$$;

COMMENT ON FUNCTION ql3.note_conditions(machine text, disk_is_nearly_full boolean) IS 'This routine tells of a stalled queue, a nearly full disk and a hanging run, once while each lasts.';

CREATE FUNCTION ql3.note_dropped_version() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    insert into dropped_script_versions select old.*, audit_key from script_authority;
    return null;
end $$;

COMMENT ON FUNCTION ql3.note_dropped_version() IS 'This trigger keeps the row of a version that is dropped.';

CREATE FUNCTION ql3.note_hangs() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    -- One node tells at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3368'::integer) then
        return;
    end if;
    delete from alerts
    where topic = 'hang'
      and subject not in (select run_id::text from runs where finished_at_ms is null);
    with untold as materialized (table untold_hangs),
    raised as (insert into alerts select 'hang', project_id, run_id from untold)
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        oldest.project_id, channel, sign, task_key, run_id,
        case when sign = 'task_overdue' then duration_ms / 60000 end, now_ms, now_ms
    from (
        select distinct on (task_key) * from untold
        where task_key not in (
            select task_key from runs join alerts on topic = 'hang' and subject = run_id::text
            where finished_at_ms is null
        )
        order by task_key, run_id
    ) as oldest join task_channels using (task_key), clock;
end $$;

COMMENT ON FUNCTION ql3.note_hangs() IS 'This routine tells of each hang once, for note_conditions. Runs of one task that hang side by side share one message.';

CREATE FUNCTION ql3.note_misses() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    if not exists (select from added where state = 'missed') then
        return null;
    end if;
    delete from missed_tasks as missed
    where task_key = any (array(select task_key from added where state = 'missed'))
      and not exists (select from lasting_missed_tasks where task_key = missed.task_key offset 0);
    insert into missed_tasks
    select distinct on (task_key) task_key, run_id, task_revision, scheduled_at_ms, admitted_at_ms
    from added
    where state = 'missed'
      -- It may have been run by hand meanwhile. Occurrences that were passed over may be of just now.
      and case when passed_over is null then scheduled_at_ms else admitted_at_ms - 60000 end
          > coalesce((
              select started_at_ms from runs
              where task_key = added.task_key and started_at_ms is not null
              order by run_id desc limit 1
          ), 0)
    order by task_key, scheduled_at_ms
    on conflict (task_key) do update set noted_at_ms = excluded.noted_at_ms;
    return null;
end $$;

COMMENT ON FUNCTION ql3.note_misses() IS 'This trigger lists the task of each missed run in missed_tasks.';

CREATE FUNCTION ql3.note_missing_library(run_id bigint, node text, kind text, package text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update runs set missing_kind = $3, missing_library = $4
    where run_id = $1 and node = $2 and node_login = session_user and state = 'running';
$_$;

COMMENT ON FUNCTION ql3.note_missing_library(run_id bigint, node text, kind text, package text) IS 'This routine notes the library for which a run is about to fail. It does nothing unless the run is still this node''s.';

CREATE FUNCTION ql3.note_ql_act(act_event_id uuid, call_event_id uuid) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = $1 and asked.event_id = $2;
end $_$;

COMMENT ON FUNCTION ql3.note_ql_act(act_event_id uuid, call_event_id uuid) IS 'This routine notes that the node wrote an event for the `ql` command of one of its runs.';

CREATE FUNCTION ql3.note_requested_runs() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if exists (select from added where cause = 'manual') then
        insert into event_tasks
        select audit_key, task_key from added where cause = 'manual' on conflict do nothing;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.note_requested_runs() IS 'This trigger notes the task of each run that was asked for, whatever inserts it.';

CREATE FUNCTION ql3.note_run_act() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
    return null;
end $$;

COMMENT ON FUNCTION ql3.note_run_act() IS 'This trigger links an event to the run that is its subject.';

CREATE FUNCTION ql3.note_script_edit() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    insert into script_edit_revisions
    select
        project_id, path,
        (
            select coalesce(max(revision), 0) + 1 from script_edit_revisions
            where project_id = touched.project_id and path = touched.path
        ),
        subscription_id, state, digest, upstream, (select audit_key from script_authority)
    from (select old.project_id, old.path union select new.project_id, new.path) as touched
    left join script_edits using (project_id, path)
    where path is not null;
    return null;
end $$;

COMMENT ON FUNCTION ql3.note_script_edit() IS 'This trigger appends what an edit has become.';

CREATE FUNCTION ql3.note_secrets(machine text, failure text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('notification_error_is_a_code') where failure !~ '^[a-z0-9_]{1,40}$';
    delete from alerts where topic = 'secrets_out_of_reach' and subject = machine and $2 is null;
    with raised as (
        insert into alerts
        select distinct 'secrets_out_of_reach', project_id, machine from channels
        where failure is not null
        order by 2
        on conflict do nothing
        returning *
    )
    select count(queue_facts(
        project_id, topic, failure || ' on ' || subject,
        jsonb_build_object('error', failure, 'machine', subject)
    )::text) from raised;
$_$;

COMMENT ON FUNCTION ql3.note_secrets(machine text, failure text) IS 'This routine tells, once while it lasts, that a machine cannot read the secrets. A null failure says that it can.';

CREATE FUNCTION ql3.note_tasks(event_id uuid, task_keys bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
declare
    event audit_events := (select asked from audit_events as asked where asked.event_id = $1);
begin
    if event.outcome = 'allowed' then
        -- The lock keeps a run from ending before it is noted. The Project's keeps others from coming.
        insert into event_tasks
        select event.audit_key, task_key from runs join task_numbers using (task_key)
        where task_key = any (task_keys) and finished_at_ms is null and project_id = event.project_id
        for no key update of runs
        on conflict do nothing;
    elsif exists (select from allowed_fence(event.project_id, 'task.read')) then
        insert into event_tasks
        select event.audit_key, task_key from task_numbers
        where task_key = any (task_keys) and project_id = event.project_id
        order by task_key limit (select most_tasks from refusal_limit);
    end if;
end $_$;

COMMENT ON FUNCTION ql3.note_tasks(event_id uuid, task_keys bigint[]) IS 'This routine notes those of the tasks that have a live run. For a refusal it notes those that were asked for, unless the subject may not even read them.';

CREATE FUNCTION ql3.note_token_read(event_id uuid, project_id text, at_position integer) RETURNS SETOF ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('token_is_alive')
    where not exists (select from live_tokens where token_digest = presented_digest());
    select from tokens where token_digest = presented_digest() for no key update;
    select record_decision(event_id, 'env.read', project_id, 'position ' || $3)
    where (presented_digest(), $2, $3)
        not in (select token_digest, project_id, position from token_reads);
    insert into token_reads
    select presented_digest(), $2, $3, audit_key
    from audit_events where event_id = $1 and outcome = 'allowed'
    on conflict (token_digest, project_id)
    do update set position = excluded.position, audit_key = excluded.audit_key;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.note_token_read(event_id uuid, project_id text, at_position integer) IS 'This routine audits the presented token''s first reading of a version of the Envs.';

CREATE FUNCTION ql3.notifications_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('notification_begins_queued') where new.state <> 'queued';
    perform refuse('notification_has_a_channel')
    -- Not that it is still there: a run must end even if the channel was removed this moment.
    where not exists (
        select from secret_revisions
        where project_id = new.project_id and kind = 'channel' and name = new.channel
    );
    perform refuse('message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    ) and not exists (
        select from runs_just_matched
        where run_id = new.run_id and task_key = new.task_key and project_id = new.project_id
          and new.kind in ('output_matched', 'task_timed_out') and new.title is null
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.notifications_guard() IS 'This guard checks that a new notification is queued and names a channel of its Project, and that an allowed notify.send event covers any text but the matching lines of a run.';

CREATE FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) RETURNS record
    LANGUAGE sql IMMUTABLE
    AS $_$
    select
        coalesce(case kind
            when 'python' then regexp_replace(lower(parts[1] collate "C"), '[-_.]+', '-', 'g')
            else parts[1]
        end, name),
        coalesce(parts[2], '')
    from regexp_match(name collate "C", case
        when name ~ '^([.]|git@.*:)' then null
        when kind = 'node' then '^((?:@[^/]*/)?[\w.-]+)(@.*|)$'
        when kind = 'python' then '^([\w.-]+)([[<>=~!@].*|)$'
    end) as parts;
$_$;

COMMENT ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) IS 'This function splits a name into its package and the rest. Python''s packages are compared as PEP 503 has it. A URL, a path or a system package is a package of its own.';

CREATE VIEW ql3.secret_history AS
 SELECT secret_revisions.project_id,
    secret_revisions.kind,
    secret_revisions.name,
    secret_revisions.revision,
    secret_revisions.secret_ref,
    attributed_events.operation,
    attributed_events.subject_id AS created_by,
    attributed_events.occurred_at_ms AS created_at_ms
   FROM (ql3.secret_revisions
     JOIN ql3.attributed_events USING (audit_key, project_id));

COMMENT ON VIEW ql3.secret_history IS 'This view shows every row of secret_revisions, with who made it and when. It holds no value.';

CREATE VIEW ql3.current_secrets AS
 SELECT secret.project_id,
    secret.kind,
    secret.name,
    secret.revision,
    secret.secret_ref,
    secret.operation,
    secret.created_by,
    secret.created_at_ms
   FROM ql3.secret_history secret
  WHERE ((secret.secret_ref IS NOT NULL) AND (secret.revision = ( SELECT max(secret_revisions.revision) AS max
           FROM ql3.secret_revisions
          WHERE ((secret_revisions.project_id = secret.project_id) AND (secret_revisions.kind = secret.kind) AND (secret_revisions.name = secret.name)))));

COMMENT ON VIEW ql3.current_secrets IS 'This view shows the current revision of each kept secret that is not removed.';

CREATE VIEW ql3.channels AS
 SELECT current_secrets.project_id,
    current_secrets.name AS channel,
    current_secrets.secret_ref
   FROM ql3.current_secrets
  WHERE (current_secrets.kind = 'channel'::text);

COMMENT ON VIEW ql3.channels IS 'This view lists each Project''s notification channels, with a reference to each one''s secret address.';

CREATE VIEW ql3.library_entries AS
 SELECT library.project_id,
    library.kind,
    library.name,
    library.revision,
    library.audit_key,
    (split_library.package COLLATE "C") AS package,
    split_library.version
   FROM ( SELECT DISTINCT ON (library_revisions.project_id, library_revisions.kind, library_revisions.name) library_revisions.project_id,
            library_revisions.kind,
            library_revisions.name,
            library_revisions.revision,
            library_revisions.is_listed,
            library_revisions.audit_key
           FROM ql3.library_revisions
          ORDER BY library_revisions.project_id, library_revisions.kind, library_revisions.name, library_revisions.revision DESC) library,
    LATERAL ql3.split_library(library.kind, library.name) split_library(package, version)
  WHERE library.is_listed;

COMMENT ON VIEW ql3.library_entries IS 'This view splits each listed name into its package and the rest.';

CREATE VIEW ql3.listed_packages AS
 SELECT DISTINCT ON (library_entries.project_id, library_entries.kind, library_entries.package) library_entries.project_id,
    library_entries.kind,
    library_entries.name,
    library_entries.revision,
    library_entries.audit_key,
    library_entries.package,
    library_entries.version
   FROM ql3.library_entries
  ORDER BY library_entries.project_id, library_entries.kind, library_entries.package, (library_entries.version = ''::text), library_entries.audit_key DESC, library_entries.name DESC;

COMMENT ON VIEW ql3.listed_packages IS 'This view has one name for each package. Release 0.2.0 could list several: of those it takes the newest that has a version.';

CREATE VIEW ql3.usual_libraries AS
 SELECT "*VALUES*".column1 AS kind,
    "*VALUES*".column2 AS package,
    "*VALUES*".column3 AS version,
    "*VALUES*".column4 AS comes
   FROM (VALUES ('node'::text,'typescript'::text,'@5'::text,'always'::text), ('node'::text,'ts-node'::text,'@10'::text,'always'::text), ('node'::text,'undici'::text,'@6'::text,'always'::text), ('python'::text,'requests'::text,''::text,'always'::text), ('node'::text,'got'::text,'@11'::text,'at_first'::text), ('node'::text,'tough-cookie'::text,'@4'::text,'at_first'::text), ('node'::text,'iconv-lite'::text,''::text,'at_first'::text), ('node'::text,'axios'::text,'@1'::text,'at_first'::text), ('node'::text,'crypto-js'::text,''::text,'at_first'::text), ('node'::text,'dotenv'::text,'@16'::text,'at_first'::text), ('node'::text,'moment'::text,''::text,'at_first'::text), ('node'::text,'request'::text,''::text,'at_first'::text), ('python'::text,'beautifulsoup4'::text,''::text,'at_first'::text), ('python'::text,'pycryptodome'::text,''::text,'at_first'::text), ('python'::text,'rsa'::text,''::text,'at_first'::text), ('node'::text,'chalk'::text,'@4'::text,'if_wanted'::text), ('node'::text,'nanoid'::text,'@3'::text,'if_wanted'::text), ('node'::text,'node-fetch'::text,'@2'::text,'if_wanted'::text), ('node'::text,'p-limit'::text,'@3'::text,'if_wanted'::text), ('node'::text,'query-string'::text,'@7'::text,'if_wanted'::text), ('node'::text,'uuid'::text,'@9'::text,'if_wanted'::text)) "*VALUES*";

COMMENT ON VIEW ql3.usual_libraries IS 'This view lists the libraries that come with every installation, those that a new Project''s list has at first, and the versions that are offered of some others.';

CREATE VIEW ql3.libraries_to_install AS
 SELECT projects.project_id,
    usual.kind,
    usual.package,
    (usual.package || usual.version) AS name,
    true AS is_supplied,
    true AS is_usual
   FROM ql3.projects,
    ql3.usual_libraries usual
  WHERE ((usual.comes = 'always'::text) AND (NOT (EXISTS ( SELECT
           FROM ql3.listed_packages
          WHERE ((listed_packages.project_id = projects.project_id) AND (listed_packages.kind = usual.kind) AND (listed_packages.package = usual.package) AND (listed_packages.version <> ''::text))))))
UNION ALL
 SELECT listed_packages.project_id,
    listed_packages.kind,
    listed_packages.package,
    listed_packages.name,
    false AS is_supplied,
    ((listed_packages.kind, listed_packages.name) IN ( SELECT usual_libraries.kind,
            (usual_libraries.package || usual_libraries.version)
           FROM ql3.usual_libraries
          WHERE (usual_libraries.comes <> 'if_wanted'::text))) AS is_usual
   FROM ql3.listed_packages
  WHERE ((listed_packages.version <> ''::text) OR (NOT ((listed_packages.kind, listed_packages.package) IN ( SELECT usual_libraries.kind,
            usual_libraries.package
           FROM ql3.usual_libraries
          WHERE (usual_libraries.comes = 'always'::text)))));

COMMENT ON VIEW ql3.libraries_to_install IS 'This view lists what an installation brings. A version on the list outranks the image''s.';

CREATE TABLE ql3.library_orders (
    project_id text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    tried_at_ms bigint,
    error text,
    CONSTRAINT library_order_error_is_a_code CHECK ((error ~ '^[a-z_]{0,40}$'::text))
);

COMMENT ON TABLE ql3.library_orders IS 'Each row asks `serve` to install a new Project''s usual libraries. It stays until that has worked.';

COMMENT ON COLUMN ql3.library_orders.audit_key IS 'This is the library.install event that allows the order.';

COMMENT ON COLUMN ql3.library_orders.error IS 'This is the error code of the last attempt.';

CREATE VIEW ql3.living_library_orders AS
 SELECT ordered.project_id,
    ordered.audit_key,
    ordered.attempts,
    ordered.tried_at_ms,
    ordered.error
   FROM (ql3.library_orders ordered
     JOIN ql3.audit_events event USING (audit_key, project_id))
  WHERE ((event.operation = 'library.install'::text) AND (EXISTS ( SELECT
           FROM ql3.policy_decisions
          WHERE ((policy_decisions.project_id = event.project_id) AND (policy_decisions.subject_id = event.subject_id) AND (policy_decisions.operation = 'library.install'::text) AND (policy_decisions.outcome = 'allowed'::text)))));

COMMENT ON VIEW ql3.living_library_orders IS 'This view lists the orders of those who may still install.';

CREATE VIEW ql3.missing_libraries AS
 SELECT runs.run_id,
    runs.task_key,
    task.project_id,
    runs.missing_kind AS kind,
    runs.missing_library AS package,
    COALESCE(coming.name, (runs.missing_library || COALESCE(usual.version, ''::text))) AS name,
        CASE
            WHEN (coming.name IS NULL) THEN 'wanted'::text
            WHEN (coming.is_usual AND (task.project_id IN ( SELECT living_library_orders.project_id
               FROM ql3.living_library_orders
              WHERE (living_library_orders.error IS NULL)))) THEN 'ordered'::text
            ELSE 'listed'::text
        END AS standing
   FROM (((ql3.runs
     JOIN ql3.tasks task USING (task_key))
     LEFT JOIN ql3.libraries_to_install coming ON (((coming.project_id = task.project_id) AND (coming.kind = runs.missing_kind) AND (coming.package = runs.missing_library))))
     LEFT JOIN ql3.usual_libraries usual ON (((usual.kind = runs.missing_kind) AND (usual.package = runs.missing_library))))
  WHERE (runs.missing_library IS NOT NULL);

COMMENT ON VIEW ql3.missing_libraries IS 'This view shows the library that each run lacked, under the name to install. Its standing is wanted (not on the list), ordered (`serve` is bringing it) or listed.';

CREATE TABLE ql3.notifications (
    notification_id bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    channel text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    task_key bigint,
    run_id bigint,
    detail text,
    audit_key bigint,
    title text,
    content text,
    queued_at_ms bigint NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    due_at_ms bigint NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    claim text,
    tried_at_ms bigint,
    error text,
    facts_json text,
    sent_parts text,
    CONSTRAINT notification_error_is_a_code CHECK ((error ~ '^[a-z0-9_]{0,40}$'::text)),
    CONSTRAINT notification_facts_are_an_object CHECK ((json_typeof((facts_json)::json) = 'object'::text)),
    CONSTRAINT notification_fields_match_state CHECK (((state = 'queued'::text) OR ((state = ANY (ARRAY['sent'::text, 'given_up'::text])) AND (COALESCE(title, content, claim) IS NULL)))),
    CONSTRAINT notification_kind_is_known CHECK ((kind = ANY (ARRAY['task_failed'::text, 'task_timed_out'::text, 'task_lost'::text, 'task_recovered'::text, 'task_hangs'::text, 'task_overdue'::text, 'queue_stalled'::text, 'disk_nearly_full'::text, 'login_locked'::text, 'message'::text, 'test'::text, 'backup_failed'::text, 'edit_outdated'::text, 'edit_replaced'::text, 'daily_summary'::text, 'output_matched'::text, 'runs_missed'::text, 'accounts_lost'::text, 'pull_changed_tasks'::text, 'pull_waiting'::text, 'pull_failed'::text, 'secrets_out_of_reach'::text, 'variables_granted'::text, 'variables_wanted'::text])))
);

COMMENT ON TABLE ql3.notifications IS 'Each row is one notification for one channel, which is queued and then sent or given up. A message''s text is erased when it is settled.';

COMMENT ON COLUMN ql3.notifications.detail IS 'How the run ended, whose login, or who sent it.';

COMMENT ON COLUMN ql3.notifications.audit_key IS 'This is the event that asked for the notification, or that lost the first of its accounts.';

COMMENT ON COLUMN ql3.notifications.title IS 'Only a message has a title, and only while it is queued.';

COMMENT ON COLUMN ql3.notifications.due_at_ms IS 'The time of its next attempt, of its lease''s end, or of its expiry.';

COMMENT ON COLUMN ql3.notifications.claim IS 'The random word of whoever is sending it.';

COMMENT ON COLUMN ql3.notifications.error IS 'This is the error code of the last attempt.';

COMMENT ON COLUMN ql3.notifications.facts_json IS 'The sender words the notification from these facts, in the Project''s language. The log shows the detail instead.';

COMMENT ON COLUMN ql3.notifications.sent_parts IS 'While a split message is queued, this has a mark for each part that has arrived.';

CREATE VIEW ql3.notification_facts AS
 SELECT notification.notification_id,
    notification.project_id,
    notification.channel,
    notification.kind,
    notification.task_key,
    notification.run_id,
    notification.detail,
    notification.audit_key,
    notification.title,
    notification.content,
    notification.queued_at_ms,
    notification.state,
    notification.due_at_ms,
    notification.attempts,
    notification.claim,
    notification.tried_at_ms,
    notification.error,
    notification.facts_json,
    notification.sent_parts,
    task.name AS task_name,
    ( SELECT task_handles.handle
           FROM ql3.task_handles
          WHERE (task_handles.task_key = notification.task_key)) AS task
   FROM ((ql3.notifications notification
     LEFT JOIN ql3.tasks head ON ((head.task_key = notification.task_key)))
     LEFT JOIN ql3.task_revisions task ON (((task.task_key = head.task_key) AND (task.revision = head.revision))));

COMMENT ON VIEW ql3.notification_facts IS 'This view shows each notification with the name and handle of its task.';

CREATE VIEW ql3.notifications_being_sent AS
 SELECT notification.audit_key,
    notification.notification_id,
    notification.claim,
    notification.project_id,
    notification.channel,
    notification.kind,
    notification.task,
    notification.task_name,
    notification.run_id,
    notification.detail,
    notification.title,
    notification.content,
    ( SELECT channels.secret_ref
           FROM ql3.channels
          WHERE ((channels.project_id = notification.project_id) AND (channels.channel = notification.channel))) AS secret_ref,
    ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = notification.project_id) AND (current_settings.name = 'language'::text))) AS language,
    ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = notification.project_id) AND (current_settings.name = 'console-url'::text))) AS console_url,
    notification.facts_json,
    ( SELECT runs.reason
           FROM ql3.runs
          WHERE (runs.run_id = notification.run_id)) AS reason,
    ( SELECT runs.exit_code
           FROM ql3.runs
          WHERE (runs.run_id = notification.run_id)) AS exit_code,
    ( SELECT (json_build_object('kind', missing_libraries.kind, 'package', missing_libraries.package, 'name', missing_libraries.name, 'standing', missing_libraries.standing))::text AS json_build_object
           FROM ql3.missing_libraries
          WHERE ((missing_libraries.run_id = notification.run_id) AND (notification.kind = ANY (ARRAY['task_failed'::text, 'output_matched'::text])))) AS missing_library_json,
    notification.sent_parts
   FROM ql3.notification_facts notification
  WHERE (notification.claim IS NOT NULL);

COMMENT ON VIEW ql3.notifications_being_sent IS 'This view shows each claimed notification with all that its sender needs, including a reference to the channel''s secret.';

CREATE FUNCTION ql3.notifications_of_claim(claim text) RETURNS SETOF ql3.notifications_being_sent
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select * from notifications_being_sent where claim = $1;
$_$;

COMMENT ON FUNCTION ql3.notifications_of_claim(claim text) IS 'This function lists the notifications that one claim holds.';

CREATE FUNCTION ql3.number_tasks(batch_key bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    project text := (select project_id from audit_events where audit_key = batch_key);
    highest bigint := (select max(number) from task_numbers where project_id = project);
    kept    bigint;
    last    bigint;
begin
    insert into task_numbers
    select task_key, legacy_id, project
    from legacy_adoption_tasks
    where audit_key = batch_key and legacy_id < 9007199254740992 and (
        legacy_id > coalesce(highest, 0) or not exists (
            select from task_numbers where project_id = project and number = legacy_id offset 0
        )
    );
    get diagnostics kept = row_count;
    if kept = (select task_count from legacy_adoptions where audit_key = batch_key) then
        return;
    end if;

    last := (select last_number from last_task_numbers where project_id = project);
    insert into task_numbers
    select task_key, last + row_number() over (order by task_key), project
    from task_revisions as task
    where audit_key = batch_key and revision = 1
      and not exists (select from task_numbers where task_key = task.task_key offset 0);
end $$;

COMMENT ON FUNCTION ql3.number_tasks(batch_key bigint) IS 'This routine numbers a sealed batch''s new tasks. An adopted task keeps the panel''s id wherever that is free.';

CREATE FUNCTION ql3.number_tasks_at_seal() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform number_tasks(new.audit_key);
    return null;
end $$;

COMMENT ON FUNCTION ql3.number_tasks_at_seal() IS 'This trigger gives a batch''s new tasks their numbers when the batch is sealed.';

CREATE FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) RETURNS TABLE(run_id bigint, finished_at_ms bigint, may_go boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $_$
    with expiries as materialized (
        select project_id, coalesce($2, ended_by_ms) as ended_by_ms from run_expiries
    )
    select run_id, finished_at_ms, case
        when finished_at_ms > (select ended_by_ms from expiries where project_id = run.project_id)
            then false
        else is_settled and ($1 is not null or not is_among_newest)
    end
    from ended_runs as run
    where run_id = any (array(
        select run_id from ended_runs
        where finished_at_ms between after_ms and (select max(ended_by_ms) from expiries)
          and (finished_at_ms > after_ms or run_id > after_run_id)
          and case
              when $1 is null then (select subject_for('env.expire') = 'cronledger/serve')
              else project_id = $1 and (select $1 in (table readable_projects))
          end
        order by finished_at_ms, run_id limit most
    ))
    order by finished_at_ms, run_id;
$_$;

COMMENT ON FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) IS 'This function returns a page of old runs: of one Project, to prune, or with null of every Project, for a scheduler. With no time, each Project''s setting gives it.';

CREATE FUNCTION ql3.open_session(address text, browser text, code_step bigint DEFAULT NULL::bigint) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    insert into sessions values (presented_digest(), address, browser);
    select refuse('second_factor_is_shown') from own_password, clock
    where second_factor is not null and abs(code_step - now_ms / 30000) <= 1 is not true;
    insert into used_codes select acting_subject(), code_step where code_step is not null
    on conflict (subject_id) do update set step = excluded.step;
$$;

COMMENT ON FUNCTION ql3.open_session(address text, browser text, code_step bigint) IS 'This routine opens a session for a user. The caller has checked the one-time code, and names the half-minute that it was for.';

CREATE FUNCTION ql3.order_usual_libraries(event_id uuid, project_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select begin_library_install(event_id, project_id);
    insert into library_orders (project_id, audit_key)
    select project_id, audit_key from current_authority;
    select put_libraries(gen_random_uuid(), $2, 'library.add', (
        select jsonb_agg(jsonb_build_array(kind, package || version))::text from usual_libraries
        where comes = 'at_first'
          and (kind, package) not in (select kind, package from listed_packages where project_id = $2)
    ))
    from current_authority;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.order_usual_libraries(event_id uuid, project_id text) IS 'This routine puts the usual libraries on a Project''s list, and orders their installation.';

CREATE FUNCTION ql3.parse_task_spec(spec_json text) RETURNS SETOF ql3.execution_revisions
    LANGUAGE sql STABLE
    AS $$
    select
        null::bigint, (spec ->> 'timeoutMs')::bigint, spec ->> 'kind', spec ->> 'command',
        case spec -> 'args' when '[]' then '[]' else spec_json::json ->> 'args' end,
        spec ->> 'mode', spec ->> 'accountVariable', spec ->> 'accountList',
        spec ->> 'beforeHook', spec ->> 'afterHook', spec ->> 'workDir', spec ->> 'logName',
        spec ->> 'overlap', spec_json
    from (select spec_json::jsonb as spec offset 0) as parsed;
$$;

COMMENT ON FUNCTION ql3.parse_task_spec(spec_json text) IS 'This function splits a task''s spec JSON into the columns of execution_revisions.';

CREATE FUNCTION ql3.password_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    perform refuse('password_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' and not new.from_session
            or operation = 'user.own_password' and subject_id = target
        )
    );
    perform refuse('password_is_a_users')
    where new.subject_id not in (select subject_id from subjects where kind = 'user');
    -- Whoever sets it can act as the user, and must gain nothing by that.
    perform refuse('password_is_set_by_its_users_owner')
    from current_authority as setter
    where setter.subject_id <> new.subject_id and exists (
        select from current_bindings as held
        where held.subject_id = new.subject_id and held.role is not null and not exists (
            select from current_bindings
            where project_id = held.project_id and subject_id = setter.subject_id and role = 'owner'
        )
    );
    new.login_marks := array(
        select mark from login_marks
        where subject_id in (new.subject_id, (select subject_id from current_authority))
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.password_revisions_guard() IS 'This guard checks that a password is a user''s, and is set under an allowed event by that user or by an owner of all that user''s Projects.';

CREATE FUNCTION ql3.password_stretching(login text) RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select stretching from current_passwords where subject_id = login;
$$;

COMMENT ON FUNCTION ql3.password_stretching(login text) IS 'This function returns the parameters with which a user''s password is stretched.';

CREATE FUNCTION ql3.planned_revisions(project_id text, OUT task_count bigint, OUT task_set_digest text, OUT trigger_count bigint, OUT trigger_set_digest text) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '32MB'
    AS $_$
    select *
    from (
        select
            count(*),
            encode(digest('task-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key), '')
            ), 'hex')), 'hex')
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1
    ) as tasks, (
        select
            count(*),
            encode(digest('trigger-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key, trigger_no), '')
            ), 'hex')), 'hex')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        join tasks as task using (task_key)
        where task.project_id = $1
    ) as triggers
    where $1 in (table readable_projects);
$_$;

COMMENT ON FUNCTION ql3.planned_revisions(project_id text, OUT task_count bigint, OUT task_set_digest text, OUT trigger_count bigint, OUT trigger_set_digest text) IS 'This function returns the counts and digests that a plan made now must state.';

CREATE FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) RETURNS TABLE(enabled boolean, kind text, expression text, timezone text, misfire_policy text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    with task as materialized (
        select task_key, labels_json::jsonb as labels
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1 and head.task_id = $2 and $1 in (table readable_projects)
    ),
    present as materialized (
        select pinning.*
        from triggers join trigger_revisions as pinning using (task_key, trigger_no, revision)
        where task_key = (select task_key from task)
    ),
    usual as (
        select
            coalesce(
                $4, labels ->> 'cronledger/timezone', first.timezone, first_timezone
            ) as timezone,
            coalesce(
                $5, labels ->> 'cronledger/misfire', first.misfire_policy, 'skip'
            ) as misfire_policy
        from (select) as one_row
        left join task on true
        left join (
            select * from present where kind = 'cron' order by enabled desc, trigger_no limit 1
        ) as first on true
    ),
    planned (trigger_no, enabled, kind, expression, timezone, misfire_policy) as (
        select
            no, true, case when wanted ->> 0 is null then 'boot' else 'cron' end, wanted ->> 0,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 1, timezone) end,
            case when wanted ->> 0 is not null then coalesce(wanted ->> 2, misfire_policy) end
        from usual, jsonb_array_elements(wanted_json) with ordinality as listed (wanted, no)
        union all
        select trigger_no, false, kind, expression, timezone, misfire_policy from present
        where trigger_no > jsonb_array_length(wanted_json)
        union all
        select
            trigger_no, enabled, kind, expression,
            coalesce(case when enabled and kind = 'cron' then $4 end, timezone),
            coalesce(case when enabled and kind = 'cron' then $5 end, misfire_policy)
        from present where wanted_json is null
    )
    select enabled, kind, expression, timezone, misfire_policy from planned order by trigger_no;
$_$;

COMMENT ON FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) IS 'This function lists the triggers that a task is to have after an edit. wanted_json lists [expression or null for @boot, zone, misfire policy], or is null to keep the schedules. What is left null is as in the task''s first schedule. A trigger keeps its number, so one that is no longer wanted is turned off.';

CREATE FUNCTION ql3.policy_verdict(project_id text, operation text) RETURNS TABLE(outcome text, reason text, project_version integer, binding_version integer)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    subject text := subject_for(operation);
begin
    perform refuse('token_is_alive') where subject is null;
    return query
    select
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version
    from (select) as always
    left join decisions_for(subject, $2) as decision
        on decision.project_id is not distinct from $1 and decision.operation = $2;
end $_$;

COMMENT ON FUNCTION ql3.policy_verdict(project_id text, operation text) IS 'This function returns exactly one row: what the policy says to the acting subject.';

CREATE FUNCTION ql3.present_keys(proofs bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    shown bytea[] := array(select sha256(proof) from unnest(proofs) as proof where proof <> '');
begin
    perform set_config('ql3.key_proofs', proofs::text, true);
    if exists (select from secret_custody where not shown <@ key_digests) then
        update secret_custody
        set key_digests = array(select unnest(key_digests) union select unnest(shown))
        where key_digests && shown or may_introduce_keys();
    end if;
end $$;

COMMENT ON FUNCTION ql3.present_keys(proofs bytea[]) IS 'This routine takes a proof of each key that the caller has, for the rest of the transaction. If one is known, the others become known too, as after a rotation.';

CREATE FUNCTION ql3.present_token(token text) RETURNS ql3.live_tokens
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    presented live_tokens := live_token(token);
begin
    perform refuse('token_is_alive') where presented.subject_id is null;
    perform set_config('ql3.token', token, true);
    return presented;
end $$;

COMMENT ON FUNCTION ql3.present_token(token text) IS 'This routine makes the rest of this transaction act as the token''s holder.';

CREATE FUNCTION ql3.secret_digest(secret text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN sha256(convert_to(secret, 'UTF8'::name));

COMMENT ON FUNCTION ql3.secret_digest(secret text) IS 'This function computes the SHA-256 of a secret or a token, which is all that the store keeps of it.';

CREATE FUNCTION ql3.presented_digest() RETURNS bytea
    LANGUAGE sql STABLE
    RETURN ql3.secret_digest(current_setting('ql3.token'::text, true));

COMMENT ON FUNCTION ql3.presented_digest() IS 'This function returns the digest of the token that this transaction presented.';

CREATE FUNCTION ql3.project_exists(project_id text) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select exists (select from projects where project_id = $1);
$_$;

COMMENT ON FUNCTION ql3.project_exists(project_id text) IS 'This function says whether a Project has this id, as the reason of a refusal also would.';

CREATE FUNCTION ql3.project_of_secret_ref(ref text) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    encoded text := translate(substr(ref, length('qlsecret:v1:') + 1), '-_', '+/');
    target  record;
begin
    select * into target
    from json_to_record(
        convert_from(decode(encoded || repeat('=', -length(encoded) & 3), 'base64'), 'UTF8')::json
    ) as ("projectId" text, name text, version integer);
    if ref = secret_ref(target."projectId", target.name, target.version)
        and target.name ~ '^[a-z0-9][a-z0-9._-]{0,62}$' and target.version >= 1 then
        return target."projectId";
    end if;
    return null;
exception when data_exception then
    return null;
end $_$;

COMMENT ON FUNCTION ql3.project_of_secret_ref(ref text) IS 'This function returns the Project of a SecretRef, or null unless the reference is canonical and pinned to a version.';

CREATE FUNCTION ql3.projects_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('project_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'project.create'
          and target = new.project_id and new.status = 'active'
    );
    perform refuse('project_versions_are_consecutive') where new.version <> 1;
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select new.project_id, subject_id, 1, 'active', 'owner', audit_key from current_authority;
    return null;
end $$;

COMMENT ON FUNCTION ql3.projects_guard() IS 'This guard checks that an allowed project.create event covers a new Project, and makes its creator the owner.';

CREATE FUNCTION ql3.projects_in_sight() RETURNS SETOF text
    LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 5
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if works_for_every_project() then
        return query select project_id::text from projects;
    else
        return query select project_id from allowed_operations('role.read');
    end if;
end $$;

COMMENT ON FUNCTION ql3.projects_in_sight() IS 'This function computes the rows of own_projects.';

CREATE FUNCTION ql3.projects_to_pull() RETURNS text[]
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select case when acts_as_a_node() then array(select project_id from projects) else array(
        table readable_projects
        union
        select project_id from allowed_operations('subscription.read')
    ) end;
$$;

COMMENT ON FUNCTION ql3.projects_to_pull() IS 'This function lists the Projects whose subscriptions the caller may read. A node may read all.';

CREATE FUNCTION ql3.projects_update_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('project_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key
          and project_id = old.project_id and project_id = new.project_id
          and operation
              = case new.status when 'active' then 'project.restore' else 'project.archive' end
    );
    perform refuse('project_version_changes_status') where new.status = old.status;
    perform refuse('project_versions_are_consecutive') where new.version <> old.version + 1;
    return new;
end $$;

COMMENT ON FUNCTION ql3.projects_update_guard() IS 'This guard lets a Project change only by being archived or restored under an allowed event, with the next version.';

CREATE FUNCTION ql3.projects_with_readable_grants() RETURNS text[]
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(table readable_projects union select project_id from allowed_operations());
end $$;

COMMENT ON FUNCTION ql3.projects_with_readable_grants() IS 'This function lists the Projects whose grants the caller may read. A node may read all.';

CREATE FUNCTION ql3.projects_with_readable_scripts() RETURNS text[]
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(
        select project_id from allowed_operations('script.read')
        union
        select project_id from allowed_operations('script.replace')
    );
end $$;

COMMENT ON FUNCTION ql3.projects_with_readable_scripts() IS 'This function lists the Projects whose scripts the caller may read or pull. A node has all.';

CREATE TABLE ql3.checkpoint_keys (
    key_id text NOT NULL,
    salt text NOT NULL,
    subject_id text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint,
    CONSTRAINT checkpoint_key_is_well_formed CHECK (((key_id ~ '^[0-9a-f]{64}$'::text) AND (salt ~ '^[0-9a-f]{64}$'::text)))
);

COMMENT ON TABLE ql3.checkpoint_keys IS 'Each row is a home''s key for checkpoints, and who added it.';

COMMENT ON COLUMN ql3.checkpoint_keys.salt IS 'The salt goes into the hash of each row. No role reads it, so none can test a guess against a hash.';

COMMENT ON COLUMN ql3.checkpoint_keys.audit_key IS 'This is the ledger.accept_loss event that allowed the key. It is null for the store''s first key.';

CREATE FUNCTION ql3.proven_key(proof bytea) RETURNS ql3.checkpoint_keys
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    proven checkpoint_keys;
begin
    select * into proven from checkpoint_keys where key_id = encode(sha256(proof), 'hex');
    perform refuse('checkpoint_key_is_proven') where not (found and may_read_checkpoints());
    return proven;
end $$;

COMMENT ON FUNCTION ql3.proven_key(proof bytea) IS 'This function returns the key that the caller has proven, or refuses. Other routines call it.';

CREATE FUNCTION ql3.prune_listed_runs(event_id uuid, run_ids_json jsonb) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
declare
    event audit_events;
begin
    select * into event from audit_events as asked
    where asked.event_id = $1 and subject_id = acting_subject()
      and operation = 'run.prune' and outcome = 'allowed';
    perform refuse('pruning_is_authorized')
    where not exists (
        select from policy_verdict(event.project_id, 'run.prune') where outcome = 'allowed'
    );
    return delete_settled_runs(array(
        select run_id from ended_runs
        where run_id = any (array(select jsonb_array_elements(run_ids_json)::bigint))
          -- The sum keeps the planner from runs_by_end, which would read every old run.
          and project_id = event.project_id and finished_at_ms + 0 <= event.occurred_at_ms
    ));
end $_$;

COMMENT ON FUNCTION ql3.prune_listed_runs(event_id uuid, run_ids_json jsonb) IS 'This routine deletes those of the given runs that are of the event''s Project and had ended by its time, while the policy still allows it.';

CREATE FUNCTION ql3.publication_digest(ledger ql3.legacy_adoptions, task_set bytea, trigger_set bytea) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ql3.digest('publication'::text, concat_ws('
'::text, (ledger).mutation_id, (ledger).decision_id, (ledger).project_id, (ledger).profile, encode((ledger).plan_digest, 'hex'::text), encode((ledger).inventory_digest, 'hex'::text), encode((ledger).decision_set_digest, 'hex'::text), encode((ledger).receipt_digest, 'hex'::text), encode((ledger).authorization_file_digest, 'hex'::text), (ledger).row_count, (ledger).task_count, (ledger).trigger_count, (ledger).skipped_count, encode(task_set, 'hex'::text), encode(trigger_set, 'hex'::text)));

COMMENT ON FUNCTION ql3.publication_digest(ledger ql3.legacy_adoptions, task_set bytea, trigger_set bytea) IS 'This function computes an adoption''s digest from its ledger row and the digests of its tasks and triggers.';

CREATE FUNCTION ql3.publish_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform limit_plan_waits();
    select * into status, plan_json from append_env_plan(intent);
end $$;

COMMENT ON FUNCTION ql3.publish_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) IS 'This routine publishes a plan to migrate Envs. The intent is a plan without plannedAtMs and planDigest. The status is created, existing, or the reason of a refusal by the policy, which is audited.';

CREATE FUNCTION ql3.pull_attempts_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    if tg_op = 'INSERT' then
        perform refuse('attempt_has_a_subscription')
        where not exists (
            select from subscription_heads join projects using (project_id)
            where project_id = new.project_id and subscription_id = new.subscription_id
              and status = 'active'
        );
    else
        perform refuse('finished_attempt_is_final')
        where old.finished_at_ms is not null
           or new.state in ('queued', 'running') and new.state <> old.state;
        perform refuse('attempt_commit_is_sha1') where new.commit_id !~ '^[0-9a-f]{40}$';
    end if;
    return new;
end $_$;

COMMENT ON FUNCTION ql3.pull_attempts_guard() IS 'This guard checks that a new attempt is for a current subscription of an active Project, that it ends with a commit''s id or none, and that a finished attempt never changes.';

CREATE FUNCTION ql3.pull_attempts_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform queue_facts(
        new.project_id, 'pull_waiting', caption || ': ' || left(new.commit_id, 12),
        jsonb_build_object('subscription', caption, 'commit', new.commit_id)
    )
    from subscription_caption(new.project_id, new.subscription_id) as caption
    where not exists (
        select from last_attempts
        where project_id = new.project_id and subscription_id = new.subscription_id
          and state = new.state and commit_id is not distinct from new.commit_id
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.pull_attempts_tell() IS 'This trigger queues a notification when a commit waits for review, unless the last attempt ended in the same way.';

CREATE FUNCTION ql3.pull_changes_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    pull open_pull;
begin
    select * into pull from open_pull;
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from pull.audit_key;
    -- Only a script that has gone loses its task, and only one that is there gets one.
    perform refuse('pull_change_fits_its_script') from added
    where case change
        when 'move' then not exists (select from pull_moves where audit_key = pull.audit_key)
        else (change = 'archive') = exists (
            select from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = added.script and last_pull_no = pull.pull_no
            offset 0
        ) or change <> 'add' and script is distinct from (
            select script from task_scripts
            where project_id = pull.project_id and task_id = added.task_id
        ) and not exists (
            select from pull_moves
            where audit_key = pull.audit_key and new_path = added.script offset 0
        ) and not exists (
            select from pull_moves where audit_key = pull.audit_key and is_folder
        )
    end;
    return null;
end $$;

COMMENT ON FUNCTION ql3.pull_changes_guard() IS 'This guard checks that each change belongs to the open pull, and that a task is archived only if its script has gone.';

CREATE FUNCTION ql3.pull_moves_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    pull open_pull;
begin
    select * into pull from open_pull;
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from pull.audit_key;
    perform refuse('move_fits_its_pull') from added
    where old_path = new_path or case when is_folder then new_path <> pull.folder else array(
        select path from (values (old_path), (new_path)) as both_ends (path), lateral (
            select from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = path and last_pull_no = pull.pull_no
            offset 0
        ) as listed
    ) <> array[new_path] end;
    return null;
end $$;

COMMENT ON FUNCTION ql3.pull_moves_guard() IS 'This guard checks that a move is the open pull''s, and leads from what has gone to what is there.';

CREATE FUNCTION ql3.pulled_files_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch') from added
    where (project_id, subscription_id, audit_key)
        not in (select project_id, subscription_id, audit_key from open_pull);
    return null;
end $$;

COMMENT ON FUNCTION ql3.pulled_files_guard() IS 'This guard lets a subscription''s files be recorded only by its open pull.';

CREATE FUNCTION ql3.pulls_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('pulls_are_consecutive')
    where exists (select from pulls where audit_key = new.audit_key) or new.pull_no <> (
        select count(*) + 1 from pulls
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from open_batch
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('subscription.pull', 'subscription.refresh')
          and target = new.subscription_id::text
    );
    perform refuse(broken)
    from subscription_heads left join last_pulls as last using (project_id, subscription_id),
    lateral (values (case
        when new.content_digest = last.content_digest then 'pull_brings_news'
        when is_held and new.commit_id <> pinned_commit or needs_review
            and new.commit_id not in (coalesce(pinned_commit, ''), coalesce(last.commit_id, ''))
            then 'commit_is_approved'
        -- Before the first pull, the adopted tasks tell how many there were.
        when new.script_count = 0 and coalesce(last.script_count, (
            select count(*) from task_scripts
            where project_id = new.project_id and subscription_id = new.subscription_id
              and not archived
        )) > 1 then 'pull_finds_scripts'
    end)) as judged (broken)
    where project_id = new.project_id and subscription_id = new.subscription_id
      and broken is not null;
    return new;
end $$;

COMMENT ON FUNCTION ql3.pulls_guard() IS 'This guard checks that a pull comes next in order, is in its subscription''s open change set, brings something new and has a commit that may be pulled.';

CREATE FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer DEFAULT NULL::integer) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('app_is_authorized')
    where $3 not in (select operation from operations where revises = 'app');
    select record_decision(event_id, operation, project_id, name);
    insert into app_revisions
    select
        $2, $4, (select count(*) + 1 from app_revisions where project_id = $2 and name = $4),
        coalesce($5, app.client_id, ''), $6, coalesce($7, app.scopes, ''), authority.audit_key,
        coalesce($8, app.token_days, 30)
    from current_authority as authority
    left join current_apps as app on app.project_id = $2 and app.name = $4;
    select * from audit_events where event_id = put_app.event_id;
$_$;

COMMENT ON FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer) IS 'This routine carries out app.add, app.reset or app.remove. A null argument keeps its value, except for the secret.';

CREATE FUNCTION ql3.put_backup_schedule(event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'backup.schedule', null, null);
    insert into backup_schedules
    select (select coalesce(max(revision), 0) + 1 from backup_schedules), $2, $3, $4, $5, $6, audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.put_backup_schedule(event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text) IS 'This routine sets the schedule of backups. With nulls it turns it off.';

CREATE FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    insert into checkpoints
    select key_id, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12 from proven_key(proof);
$_$;

COMMENT ON FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) IS 'This routine appends a checkpoint to the chain of a key.';

CREATE FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('marks_come_with_their_checkpoint') from proven_key(proof) as proven
    where not exists (select from checkpoints where audit_key = $2 and key_id = proven.key_id);
    insert into checkpoint_marks values ($2, $3, $4, $5);
$_$;

COMMENT ON FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) IS 'This routine keeps the marks of one window.';

CREATE FUNCTION ql3.put_grants(grants_json jsonb) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('grant_is_authorized') where not exists (select from current_authority);
    insert into grant_revisions
    select
        authority.project_id, value ->> 0, value ->> 1, value ->> 2,
        coalesce(before.revision, 0) + 1, (value ->> 3)::boolean, value ->> 4, audit_key
    from current_authority as authority
    cross join jsonb_array_elements(grants_json)
    left join current_grants as before
        on (before.project_id, holder, kind, item)
            = (authority.project_id, value ->> 0, value ->> 1, value ->> 2)
    where before.revision is null
       or operation = 'grant.set' and (not is_by_hand or is_granted <> (value ->> 3)::boolean);
    select queue_notice(project_id, 'variables_granted', holder)
    from current_authority join grant_revisions using (project_id, audit_key)
    where operation = 'grant.keep' and is_granted group by project_id, holder;
$$;

COMMENT ON FUNCTION ql3.put_grants(grants_json jsonb) IS 'This routine appends grants, given as [[holder, kind, item, is granted, sealed name], ...]. It passes over what a person has already set so, and over what has been judged before. What a node grants by itself is told through the channels.';

CREATE FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) RETURNS ql3.audit_events
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
declare
    to_add jsonb;
    to_remove jsonb;
    verdict audit_events;
begin
    perform refuse('library_is_authorized')
    where not exists (select from operations where operation = $3 and revises = 'library');
    perform lock_project($2, $3);
    with listed as materialized (select * from listed_packages where project_id = $2),
    asked as (
        select
            kind, name, package, exists (
                select from listed
                where kind = given.kind and package = split.package and split.version in ('', version)
            ) as is_listed,
            row_number() over (partition by kind, package order by version = '', place desc) as turn
        from (
            select ordinality as place, value ->> 0 as kind, value ->> 1 as name
            from jsonb_array_elements(libraries_json::jsonb) with ordinality
        ) as given, split_library(kind, name) as split
    ),
    added as (select * from asked where $3 = 'library.add' and turn = 1 and not is_listed),
    removed as (
        select kind, name from library_entries
        where project_id = $2 and (kind, package) in (
            select kind, package from added
            union all
            select kind, package from asked where $3 = 'library.remove' and is_listed
        )
        union all
        select kind, name from asked where $3 = 'library.remove' and not is_listed
    )
    select
        (select jsonb_agg(jsonb_build_array(kind, name)) from added),
        (select jsonb_agg(jsonb_build_array(kind, name)) from removed)
    into to_add, to_remove;
    -- A refused caller gets one event, whatever is listed.
    perform revise_libraries(gen_random_uuid(), $2, 'library.remove', to_remove)
    where to_add is not null and to_remove is not null and exists (select from allowed_fence($2, $3));
    perform revise_libraries($1, $2, $3, case $3 when 'library.add' then to_add else to_remove end);
    select * into verdict from audit_events where event_id = $1;
    return verdict;
end $_$;

COMMENT ON FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) IS 'This routine carries out library.add or library.remove, for a list [[kind, name], ...]. A name with no version means whichever is listed. Another version replaces that, which is first removed under an event of its own.';

CREATE FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    delete from script_edits as edit
    where new_state is null and edit.path = new_path
      and project_id = (select project_id from script_authority);
    update script_edits as edit
    set subscription_id = new_subscription_id, state = new_state,
        digest = new_digest, upstream = new_upstream, audit_key = authority.audit_key,
        is_news = case new_state
            when 'outdated' then edit.upstream is distinct from new_upstream
            when 'replaced' then true
            else false
        end
    from script_authority as authority
    where edit.project_id = authority.project_id and edit.path = new_path;
    insert into script_edits
    select
        project_id, new_path, new_subscription_id, new_state,
        new_digest, new_upstream, audit_key, new_state = 'replaced'
    from script_authority as authority
    where new_state is not null and not exists (
        select 1 from script_edits as edit
        where edit.project_id = authority.project_id and edit.path = new_path
    );
end $$;

COMMENT ON FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) IS 'This routine sets the state of an edit. With no state it forgets the edit.';

CREATE FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into script_versions
    select
        project_id, new_path,
        (
            select coalesce(max(version), 0) + 1 from script_versions as kept
            where kept.project_id = authority.project_id and kept.path = new_path
        ),
        case when new_origin = 'found' and exists (
            select 1 from pulled_files as pulled
            where pulled.project_id = authority.project_id and pulled.path = new_path
              and pulled.digest = new_digest and subscription_id in (
                  select subscription_id from subscription_revisions
                  where project_id = authority.project_id
              )
        ) then 'pulled' else new_origin end,
        new_digest, new_size, new_written_at_ms, audit_key
    from script_authority as authority
    -- What a run wrote, or upstream offered, does not make the text before it new again.
    where coalesce(new_digest, '') <> coalesce((
        select coalesce(kept.digest, '') from script_versions as kept
        where kept.project_id = authority.project_id and kept.path = new_path
          and (kept.origin not in ('run', 'offered') or kept.origin = new_origin)
        order by version desc limit 1
    ), '');
end $$;

COMMENT ON FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) IS 'This routine adds a version, unless the script''s newest one has that text.';

CREATE FUNCTION ql3.put_secret(kind text, name text, secret_ref text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('secret_revision_is_authorized') where not exists (select from current_authority);
    insert into secret_revisions
    select
        project_id, $1, $2,
        (
            select count(*) + 1 from secret_revisions
            where project_id = authority.project_id and kind = $1 and name = $2
        ),
        $3, audit_key
    from current_authority as authority;
$_$;

COMMENT ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) IS 'This routine appends a revision of a kept secret, such as a hook, a channel or a source. A null reference removes it.';

CREATE FUNCTION ql3.put_setting(name text, value text, after_revision integer DEFAULT NULL::integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    select refuse('setting_is_known') where $1 not in (select name from known_settings);
    select refuse('setting_revisions_are_consecutive')
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and revision <> after_revision;
    insert into setting_revisions
    select project_id, $1, revision + 1, $2, audit_key, secret.secret_name
    from open_batch join current_settings as setting using (project_id)
    left join new_setting_secrets as secret on secret.setting = $1
    where setting.name = $1 and (case when is_set then setting.value end, setting.secret_name)
        is distinct from ($2, secret.secret_name);
$_$;

COMMENT ON FUNCTION ql3.put_setting(name text, value text, after_revision integer) IS 'This routine sets a setting in the open change set, or unsets it with null. An unchanged value is not written. For a value with a login, or for a key, call put_secret first. after_revision is the one that the caller read, or null if a newer one is no conflict.';

CREATE FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    rule text;
begin
    insert into subscription_revisions
    select
        project_id, subscription_id, after_revision + 1, legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', (spec ->> 'enabled')::boolean, spec_json, audit_key,
        operation = 'subscription.remove',
        (options ->> 'adds_tasks')::boolean, (options ->> 'archives_tasks')::boolean,
        (options ->> 'is_pulled')::boolean is true, (options ->> 'needs_review')::boolean is true,
        (options ->> 'is_held')::boolean is true,
        -- Turning review on or off clears an approval, which could otherwise count again.
        case when (options ->> 'is_held')::boolean or not exists (
            select from subscription_revisions as before
            where before.project_id = open_batch.project_id and before.subscription_id = $1
              and revision = after_revision
              and needs_review <> ((options ->> 'needs_review')::boolean is true)
        ) then options ->> 'pinned_commit' end,
        (options ->> 'gives_default_schedule')::boolean is not false
    from open_batch, (select spec_json::jsonb as spec, options_json as options) as parsed;
    perform refuse('write_is_in_open_batch') where not found;
exception when integrity_constraint_violation or data_exception then
    -- The error would print the row, and so a URL that was refused for its password.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'subscription_json_is_canonical'));
end $_$;

COMMENT ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) IS 'This routine appends a subscription''s revision in the open batch. after_revision is the one that the caller read, or 0 for a new one.';

CREATE FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
#variable_conflict use_variable
declare
    batch record;
    task  task_revisions;
    rule  text;
begin
    select audit_key, mutation_id::text as id, project_id, recipe_key into batch
    from open_batch join current_environments using (project_id) where batch_kind = 'change_set';
    perform refuse('write_is_in_open_batch') where not found;

    select before.* into task
    from tasks as head join task_revisions as before using (task_key, revision)
    where head.project_id = batch.project_id and head.task_id = task_id;
    perform refuse('task_id_is_unique') where found and after_revision = 0;
    task.task_key := coalesce(task.task_key, nextval('task_revisions_task_key_seq'));
    task.recipe_key := coalesce(task.recipe_key, batch.recipe_key);
    if not exists (
        select from execution_revisions as execution
        where execution.execution_key = task.execution_key and execution.spec_json = spec_json
    ) then
        task.execution_key := nextval('execution_revisions_execution_key_seq');
        insert into execution_revisions
        select
            task.execution_key, timeout_ms, kind, command, args_json, mode, account_variable,
            account_list, before_hook, after_hook, work_dir, log_name, overlap, spec_json
        from parse_task_spec(spec_json);
    end if;

    insert into task_revisions
    select
        task.task_key, task.execution_key, batch.audit_key, after_revision + 1, task.recipe_key,
        enabled, batch.project_id, task_id, name, labels_json,
        revision_mutation_id(batch.id, task.task_key, 0),
        task_digest(batch.project_id, task_id, name, enabled, labels_json, spec_json, recipe_json)
    from context_recipes where recipe_key = task.recipe_key;

    insert into trigger_revisions
    select
        task.task_key, given.no, coalesce(head.revision, 0) + 1, after_revision + 1, given.is_on,
        spec ->> 'kind', spec ->> 'expression', spec ->> 'timezone', spec ->> 'misfirePolicy',
        given.text, revision_mutation_id(batch.id, task.task_key, given.no),
        trigger_digest(
            batch.project_id, task_id, given.no, after_revision + 1, given.is_on, given.text
        )
    from (
        select
            no::integer, (pair -> 0)::boolean as is_on,
            pair ->> 1 as text, (pair ->> 1)::jsonb as spec
        from jsonb_array_elements(triggers_json) with ordinality as listed (pair, no)
    ) as given
    left join triggers as head on head.task_key = task.task_key and head.trigger_no = given.no;
exception when integrity_constraint_violation or data_exception then
    -- As in adopt_tasks, the error would print the command.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'task_spec_json_is_canonical'));
end $$;

COMMENT ON FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) IS 'This routine adds or revises a task in the open change set. after_revision is the one that the caller read, or 0 for a new task. triggers_json lists [enabled, spec as text] for each trigger, in order.';

CREATE FUNCTION ql3.queue_facts(project_id text, kind text, detail text, facts_json jsonb) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select project_id, channel, $2, left($3, 255), $4::text, now_ms, now_ms
    from channels, clock where $1 is null or project_id = $1;
$_$;

COMMENT ON FUNCTION ql3.queue_facts(project_id text, kind text, detail text, facts_json jsonb) IS 'This routine is queue_notice for news whose words need more than one value.';

CREATE FUNCTION ql3.queue_for_projects(project_ids text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET lock_timeout TO '200ms'
    AS $$
begin
    perform from projects where project_id = any (project_ids) order by project_id for share;
exception when lock_not_available then
    null;  -- a long write, which the caller skips
end $$;

COMMENT ON FUNCTION ql3.queue_for_projects(project_ids text[]) IS 'This routine waits briefly for its turn at the Projects. A node that only skipped what is locked would never get in between a stream of short writes.';

CREATE FUNCTION ql3.queue_notice(project_id text, kind text, detail text) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select queue_facts($1, $2, $3, null);
$_$;

COMMENT ON FUNCTION ql3.queue_notice(project_id text, kind text, detail text) IS 'This routine queues a notification for each of a Project''s channels, or with null for every Project''s. Other routines call it.';

CREATE FUNCTION ql3.queue_summary(project_id text, utc_offset_ms bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
begin
    -- One node does it, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3373'::integer, hashtext($1)) then
        return;
    end if;
    insert into summaries
    select project_id, day, now_ms
    from (
        select *, (now_ms + utc_offset_ms - time_of_day_ms) / 86400000 as day
        from summary_schedules, clock where project_id = $1
    ) as due
    where now_ms + utc_offset_ms >= next_local_ms
      and day * 86400000 + time_of_day_ms + 60000 > on_since_ms + utc_offset_ms
      and not exists (select from summaries where project_id = $1 and day = due.day);
end $_$;

COMMENT ON FUNCTION ql3.queue_summary(project_id text, utc_offset_ms bigint) IS 'This routine queues the summary of the latest day whose time has come, unless it has been queued, or that minute had passed when summaries were turned on. Days before that one get none.';

CREATE FUNCTION ql3.rebind_items(first_task_key bigint, last_task_key bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
declare
    step record;
begin
    select *, mutation_id::text as batch_id into step from open_env_step;
    perform refuse('write_is_in_open_batch') where not found;

    with head as materialized (
        select *
        from tasks join task_revisions using (task_key, revision, project_id, task_id)
        where tasks.task_key between $1 and $2 and task_revisions.task_key between $1 and $2
    ),
    appended as (
        insert into task_revisions (
            task_key, revision, project_id, task_id, name, labels_json, enabled,
            execution_key, recipe_key, mutation_id, content_digest, audit_key
        )
        select
            task_key, revision + 1, project_id, task_id, name, labels_json, enabled,
            execution_key, step.recipe_key, revision_mutation_id(step.batch_id, task_key, 0),
            task_digest(
                project_id, task_id, name, enabled, labels_json,
                (
                    select spec_json from execution_revisions
                    where execution_key = head.execution_key
                ),
                step.recipe_json
            ),
            step.audit_key
        from head
        where project_id = step.project_id and recipe_key <> step.recipe_key
          and (step.operation = 'env.rollback' or step.operation = 'env.apply' and task_key in (
              select task_key from env_plan_items
              where plan_key = step.plan_key and task_key between $1 and $2 and trigger_no = 0
          ))
        returning task_key, revision
    )
    insert into env_receipts select step.audit_key, task_key, 0, revision from appended;

    with appended as (
        insert into trigger_revisions
        select
            task_key, trigger_no, pinning.revision + 1, task.revision, pinning.enabled,
            kind, expression, timezone, misfire_policy, spec_json,
            revision_mutation_id(step.batch_id, task_key, trigger_no),
            trigger_digest(
                project_id, task_id, trigger_no, task.revision, pinning.enabled, spec_json
            )
        from triggers as head
        join trigger_revisions as pinning using (task_key, trigger_no, revision)
        join task_revisions as task using (task_key)
        where head.task_key between $1 and $2 and pinning.task_key between $1 and $2
          and task.task_key between $1 and $2
          and task.audit_key = step.audit_key and pinning.task_revision < task.revision
        returning task_key, trigger_no, revision
    )
    insert into env_receipts select step.audit_key, task_key, trigger_no, revision from appended;
end $_$;

COMMENT ON FUNCTION ql3.rebind_items(first_task_key bigint, last_task_key bigint) IS 'This routine appends a revision and a receipt for each item of the open step in a range of tasks.';

CREATE FUNCTION ql3.reconcile_pull(attempt_id bigint, commit_id text, folder text, content_digest bytea, scripts_json jsonb, files_json jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
declare
    pull  open_pull;
    usual text;
begin
    insert into pulls
    select
        project_id, subscription_id,
        (
            select count(*) + 1 from pulls
            where project_id = attempt.project_id and subscription_id = attempt.subscription_id
        ),
        $2, $3, $4, jsonb_array_length(scripts_json),
        coalesce((select audit_key from open_batch), 0)
    from pull_attempts as attempt, clock
    where attempt_id = $1 and state = 'running' and lease_until_ms >= now_ms
      and node_login = session_user;
    perform refuse('pull_holds_its_lease') where not found;
    select * into pull from open_pull;

    -- As in the panel, those that name no schedule share one.
    select coalesce(default_schedule, floor(random() * 59) || ' ' || floor(random() * 23) || ' * * *')
    into usual from pull_rules
    where project_id = pull.project_id and subscription_id = pull.subscription_id;
    insert into subscription_scripts
    select
        pull.project_id, pull.subscription_id, value ->> 0, value ->> 1, value ->> 2,
        case value ->> 3 when '' then usual else value ->> 3 end, pull.pull_no,
        (value ->> 3 = '') is true
    from jsonb_array_elements(scripts_json)
    on conflict (project_id, subscription_id, script) do update
    set task_id = excluded.task_id, name = excluded.name, schedule = excluded.schedule,
        last_pull_no = excluded.last_pull_no, is_default = excluded.is_default;
    insert into pulled_files
    select pull.project_id, pull.subscription_id, value ->> 0, value ->> 1, pull.audit_key
    from jsonb_array_elements(files_json)
    on conflict do nothing;
    perform refuse('path_stays_among_the_scripts') from jsonb_array_elements(scripts_json)
    where value ->> 0 not in (select value ->> 0 from jsonb_array_elements(files_json));

    perform find_moves(pull, scripts_json);
    insert into pull_changes
    select pull.audit_key, task_id, change, script, schedule_from from changes_due;
    perform add_pulled_tasks(pull);
    insert into subscription_tasks
    select task_key, pull.subscription_id, script, pull.audit_key
    from pull_changes as due, lateral (
        select task_key from tasks join task_subscriptions using (task_key, project_id)
        where project_id = pull.project_id and task_id = due.task_id and subscription_id is null
        offset 0
    ) as task
    where audit_key = pull.audit_key and change <> 'move';
    perform put_task(task_id, revision, name, enabled, labels_json, spec_json, '[]')
    from tasks_to_move;
    insert into trigger_revisions
    select
        task_key, 1, revision, task_revision, enabled, 'cron', expression, timezone, misfire_policy,
        spec_json, revision_mutation_id(pull.mutation_id::text, task_key, 1),
        trigger_digest(project_id, task_id, 1, task_revision, enabled, spec_json)
    from triggers_to_schedule;
    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id(pull.mutation_id::text, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_repin;
    perform change_task_states(change, array_agg(task_key))
    from pull_changes join tasks using (task_id)
    where audit_key = pull.audit_key and project_id = pull.project_id
      and change in ('archive', 'restore')
    group by change;
end $_$;

COMMENT ON FUNCTION ql3.reconcile_pull(attempt_id bigint, commit_id text, folder text, content_digest bytea, scripts_json jsonb, files_json jsonb) IS 'This routine brings a subscription''s tasks in line with a pull, in the open change set. A file is [path, digest]. A script is [path, task id, name, schedule], and then, if git takes it for a renamed one, the old path and their likeness in percent. The schedule is empty if the script names none, and null if it cannot be read.';

CREATE FUNCTION ql3.record_decision(event_id uuid, operation text, project_id text, target text) RETURNS ql3.audit_events
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
#variable_conflict use_column
declare
    recorded audit_events;
begin
    perform lock_project(project_id, operation);
    insert into audit_events (
        event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select event_id, operation, project_id, subject_for(operation), target, verdict.*,
        case when verdict.outcome = 'allowed' and changes_project(operation)
            then write_date_ms(project_id) else now_ms
        end
    from policy_verdict(project_id, operation) as verdict, clock
    returning * into recorded;
    return recorded;
end $$;

COMMENT ON FUNCTION ql3.record_decision(event_id uuid, operation text, project_id text, target text) IS 'This routine asks the policy, and audits its answer. Other routines call it.';

CREATE FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('change_fits_its_operation')
    where $3 not in (select operation from operations where revises = 'file');
    select record_decision(event_id, operation, project_id, path);
$_$;

COMMENT ON FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) IS 'This routine audits a change to a file. The caller changes the file, if that is allowed, and then commits.';

CREATE FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text DEFAULT NULL::text) RETURNS SETOF ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, operation, project_id, target)
    where not exists (select from allowed_fence(project_id, operation));
$$;

COMMENT ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) IS 'This routine asks the policy, and writes an audit event only if the answer is a refusal.';

CREATE FUNCTION ql3.recover_ownership(event_id uuid, project_id text, login text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'role.recover', project_id, login);
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = login and rolcanlogin)
       or login in (select subject_id from subjects where kind = 'agent');
    insert into subjects (subject_id, kind, audit_key)
    select login, 'user', audit_key from current_authority
    where login not in (select subject_id from subjects);
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        $2, login, (select count(*) + 1 from role_bindings where project_id = $2 and subject_id = login),
        'active', 'owner', audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.recover_ownership(event_id uuid, project_id text, login text) IS 'This routine makes a login an owner. Only ql3_owner may call it.';

CREATE FUNCTION ql3.refresh_statistics() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET default_statistics_target TO '10'
    AS $$
declare
    grown regclass;
begin
    for grown in
        select oid from pg_class
        where relnamespace = 'ql3'::regnamespace and relkind = 'r'
          and pg_relation_size(oid) / current_setting('block_size')::integer > 2 * relpages + 4
    loop
        execute format('analyze (skip_locked) %s', grown);
    end loop;
end $$;

COMMENT ON FUNCTION ql3.refresh_statistics() IS 'This routine analyzes the tables that have doubled since they were last analyzed. Autovacuum comes a minute too late.';

CREATE FUNCTION ql3.refuse(rule text, facts json DEFAULT NULL::json) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if facts is null then
        raise integrity_constraint_violation using message = rule, constraint = rule;
    end if;
    raise integrity_constraint_violation using message = rule, constraint = rule, hint = facts;
end $$;

COMMENT ON FUNCTION ql3.refuse(rule text, facts json) IS 'This routine fails the statement with the name of a rule, and any ids as the hint.';

CREATE FUNCTION ql3.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse(coalesce(tg_argv[0], tg_table_name || '_append_only'));
    return null;
end $$;

COMMENT ON FUNCTION ql3.refuse_change() IS 'This guard refuses the statement. The error is the trigger''s argument, or else TABLE_append_only.';

CREATE FUNCTION ql3.renew_leases(node text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
begin
    perform end_requests_of_lost_logins();
    update runs set lease_until_ms = (table lease)
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and node = $1 and node_login = session_user
          and not stop_requested
        for update skip locked
    );
end $_$;

COMMENT ON FUNCTION ql3.renew_leases(node text) IS 'This routine extends the lease of each unfinished run that this login''s node holds. It skips a run that is locked, and one that was told to stop, which has until its lease ends.';

CREATE FUNCTION ql3.renew_script_run(node text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    -- DROP ROLE fires no trigger, so the end of the starter's login is noticed here.
    update script_runs
    set lease_until_ms = (table lease),
        stop_requested = stop_requested or audit_key in (table revoked_script_runs)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$_$;

COMMENT ON FUNCTION ql3.renew_script_run(node text) IS 'This routine extends the lease of the run of a script that this login''s node holds. It flags the run to stop if its starter is no longer a login.';

CREATE FUNCTION ql3.report_backup(audit_key bigint, state text, error text, left_out integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    update backups
    set state = $2, error = $3, left_out = $4,
        lease_until_ms = case when revision is not null then now_ms + 60000 end
    from clock, audit_events as event
    where backups.audit_key = $1 and backups.state = 'running'
      and event.audit_key = $1 and event.subject_id = subject_for(event.operation);
$_$;

COMMENT ON FUNCTION ql3.report_backup(audit_key bigint, state text, error text, left_out integer) IS 'This routine ends a backup, or with the state `running` renews its lease. It does nothing to one that has ended, or that is another subject''s.';

CREATE FUNCTION ql3.request_pulls(event_id uuid, project_id text, operation text, subscription_ids bigint[]) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select refuse('change_fits_its_operation')
    where operation not in ('subscription.start', 'subscription.stop');
    select record_decision(event_id, operation, project_id, (
        select string_agg(id::text, ', ') from unnest(subscription_ids[:10]) as id
    ) || case
        when cardinality(subscription_ids) > 10 then ' (+' || cardinality(subscription_ids) - 10 || ')'
        else ''
    end);
    insert into pull_attempts (project_id, subscription_id, state, audit_key)
    select project_id, subscription_id, 'queued', current_authority.audit_key
    from current_authority join subscription_heads using (project_id)
    where operation = 'subscription.start' and subscription_id = any (subscription_ids)
    on conflict do nothing;
    update pull_attempts set retry_at_ms = null
    where state = 'queued' and subscription_id = any (subscription_ids)
      and project_id
          = (select project_id from current_authority where operation = 'subscription.start');
    update pull_attempts
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        finished_at_ms = case state when 'queued' then (table clock) end
    where finished_at_ms is null and subscription_id = any (subscription_ids)
      and project_id
          = (select project_id from current_authority where operation = 'subscription.stop');
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.request_pulls(event_id uuid, project_id text, operation text, subscription_ids bigint[]) IS 'This routine queues an attempt for any `serve` on subscription.start, and ends the live ones on subscription.stop.';

CREATE FUNCTION ql3.request_run(event_id uuid, project_id text, task_id text, node text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(event_id, 'task.run', project_id, task_id);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        node, node_login, lease_until_ms
    )
    select
        task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued',
        node, session_user, lease_until_ms
    from current_authority join tasks using (project_id), clock, lease
    where task_id = target;
    select * from audit_events where event_id = request_run.event_id;
$$;

COMMENT ON FUNCTION ql3.request_run(event_id uuid, project_id text, task_id text, node text) IS 'This routine queues a run that only this node will start.';

CREATE FUNCTION ql3.require_a_node_admin() RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in (table node_admins);
$$;

COMMENT ON FUNCTION ql3.require_a_node_admin() IS 'This routine refuses an allowed event in a sandboxed Project, unless its subject is an admin of the first Project too. It guards what runs, or reads, with the node''s own rights.';

CREATE FUNCTION ql3.require_every_secret_in_sight() RETURNS void
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('every_secret_is_in_sight')
    where not sees_whole_store()
      and exists (select project_id from living_secrets except table own_projects);
$$;

COMMENT ON FUNCTION ql3.require_every_secret_in_sight() IS 'This routine refuses if newest_secrets may hide one from the caller, who could then retire a key that is needed.';

CREATE FUNCTION ql3.require_known_key() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- The proofs themselves, since a login can put what it likes in a setting.
    perform refuse('secret_is_written_with_the_key') where not exists (
        select from secret_custody,
            unnest(nullif(current_setting('ql3.key_proofs', true), '')::bytea[]) as proof
        where sha256(proof) = any (key_digests)
    );
end $$;

COMMENT ON FUNCTION ql3.require_known_key() IS 'This routine refuses unless this transaction has presented a key that the store knows.';

CREATE FUNCTION ql3.require_open_batch() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch') where not exists (select from open_batch);
    return null;
end $$;

COMMENT ON FUNCTION ql3.require_open_batch() IS 'This guard refuses a write unless the transaction has an open batch.';

CREATE FUNCTION ql3.require_own_followers(task_keys bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('followers_stay_in_the_sandbox')
        from writing_sandbox as writer, tasks join task_states using (task_key, revision)
        where task_key = any (array(
            with recursive reached (task_key, project_id, task_id, is_a_follower) as (
                select task_key, project_id, task_id, false from tasks where task_key = any (task_keys)
                union
                select link.task_key, link.project_id, link.task_id, true
                from reached join task_links as link
                    on link.project_id = reached.project_id and followed_id = reached.task_id
            )
            select task_key from reached where is_a_follower
        )) and not archived and sandbox_of(task_key, revision) is distinct from writer.sandbox;
    end if;
end $$;

COMMENT ON FUNCTION ql3.require_own_followers(task_keys bigint[]) IS 'This routine refuses a sandboxed script that would decide when these tasks run, if a task outside its sandbox comes after one of them.';

CREATE FUNCTION ql3.require_own_tasks(task_keys bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer, tasks
        where task_key = any (task_keys)
          and sandbox_of(task_key, revision) is distinct from writer.sandbox;
    end if;
end $$;

COMMENT ON FUNCTION ql3.require_own_tasks(task_keys bigint[]) IS 'This routine refuses a sandboxed script that starts or stops a task of another sandbox.';

CREATE FUNCTION ql3.require_sealed() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('batch_is_sealed_at_commit')
    from batches where audit_key = new.audit_key and not sealed;
    return null;
end $$;

COMMENT ON FUNCTION ql3.require_sealed() IS 'This guard runs at commit, and refuses a transaction that leaves a batch unsealed.';

CREATE FUNCTION ql3.require_serializable() RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('transaction_is_serializable')
    where current_setting('transaction_isolation') <> 'serializable';
$$;

COMMENT ON FUNCTION ql3.require_serializable() IS 'This routine refuses unless the transaction is SERIALIZABLE.';

CREATE FUNCTION ql3.reschedule_task(task_key bigint, schedule text, timezone text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
declare
    task    record;
    wanted  jsonb := '[]';
    planned jsonb;
begin
    select * into task from task_overview where task_key = $1;
    if $2 <> '@once' then
        -- The main schedule is replaced, and the extra ones stay.
        select jsonb_build_array(
            jsonb_build_array(nullif($2, '@boot'), coalesce($3, min(timezone) filter (where main)))
        ) || coalesce(jsonb_agg(
            jsonb_build_array(expression, timezone, misfire_policy) order by trigger_no
        ) filter (where not main), '[]') into wanted
        from (
            select *, trigger_no = min(trigger_no) over () as main
            from triggers join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = $1 and enabled
        ) as present;
    end if;
    select coalesce(jsonb_agg(jsonb_build_array(enabled, concat(
        '{"expression":', json_text(expression), ',"kind":"', kind,
        '","misfirePolicy":', json_text(misfire_policy), ',"timezone":', json_text(timezone), '}'
    )) order by ordinality), '[]') into planned
    from planned_triggers(
        task.project_id, task.task_id, wanted, null, null,
        (select timezone from project_timezones where project_id = task.project_id)
    ) with ordinality;
    if planned = (
        select coalesce(jsonb_agg(jsonb_build_array(enabled, spec_json) order by trigger_no), '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = $1
    ) then
        return false;
    end if;
    perform put_task(
        task.task_id, task.revision, task.name, task.enabled, task.labels_json, task.spec_json,
        planned
    );
    return true;
end $_$;

COMMENT ON FUNCTION ql3.reschedule_task(task_key bigint, schedule text, timezone text) IS 'This routine replaces a task''s main schedule in the open change set, and returns whether that made a difference.';

CREATE FUNCTION ql3.reseed_sequences() RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select setval(sequence_name::regclass, needed) from lagging_sequences();
$$;

COMMENT ON FUNCTION ql3.reseed_sequences() IS 'This routine moves each lagging sequence past the keys that are in use.';

CREATE FUNCTION ql3.retries_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform refuse('retry_is_due')
    where not exists (
        select from due_retries
        where after_run_id = new.after_run_id and new.state = 'queued'
          and (task_key, task_revision, audit_key, attempt, delayed_until_ms) is not distinct from
              (new.task_key, new.task_revision, new.audit_key, new.attempt, new.delayed_until_ms)
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.retries_guard() IS 'This guard checks that a new retry is one of due_retries.';

CREATE FUNCTION ql3.retry_or_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if new.state not in (table failed_states) then
        return null;
    elsif exists (select from due_retries where after_run_id = new.run_id) then
        perform await_schedulers(array[new.task_key]);
        -- Two overlapping runs that fail share one retry.
        insert into runs (
            task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
            delayed_until_ms, attempt, after_run_id
        )
        select
            task_key, task_revision, 'retry', audit_key, now_ms, now_ms, 'queued',
            delayed_until_ms, attempt, after_run_id
        from due_retries, clock where after_run_id = new.run_id
        on conflict (task_key) where state = 'queued' and node is null do nothing;
        if exists (select from waiting_retries where task_key = new.task_key) then
            return null;
        end if;
    end if;
    perform tell_of_failure(new.run_id);
    return null;
end $$;

COMMENT ON FUNCTION ql3.retry_or_tell() IS 'This trigger queues the retry of a run that has failed, or else tells of the failure.';

CREATE FUNCTION ql3.retry_pull_or_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    is_untold boolean := exists (select from untold_pull_failures where attempt_id = new.attempt_id);
begin
    insert into pull_attempts (
        project_id, subscription_id, state, try_no, retry_at_ms, follows_untold_failure
    )
    select new.project_id, new.subscription_id, 'queued', try_no, retry_at_ms, is_untold
    from due_pull_retries where attempt_id = new.attempt_id
    -- A request that was waiting is the retry.
    on conflict (project_id, subscription_id, state) where finished_at_ms is null
    do update set try_no = excluded.try_no, follows_untold_failure = is_untold;
    if is_untold and not found then
        perform tell_of_failed_pull(new.project_id, new.subscription_id);
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.retry_pull_or_tell() IS 'This trigger queues the retry of a pull that has failed, or else tells of the failure.';

CREATE FUNCTION ql3.revise_libraries(event_id uuid, project_id text, operation text, libraries jsonb) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, operation, project_id, null);
    insert into library_revisions
    select
        $2, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = $2 and kind = asked.kind and name = asked.name
        ),
        $3 = 'library.add', audit_key
    from current_authority, (
        select distinct value ->> 0 as kind, value ->> 1 as name from jsonb_array_elements(libraries)
    ) as asked;
$_$;

COMMENT ON FUNCTION ql3.revise_libraries(event_id uuid, project_id text, operation text, libraries jsonb) IS 'This routine writes one event, and a revision of each of these names under it.';

CREATE FUNCTION ql3.revision_mutation_id(batch_id text, ordinal bigint, item_no integer) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ql3.as_uuid_v4(ql3.digest('revision-mutation'::text, concat_ws('
'::text, batch_id, ordinal, item_no)));

COMMENT ON FUNCTION ql3.revision_mutation_id(batch_id text, ordinal bigint, item_no integer) IS 'This function derives the mutation id of a revision in a batch. Item 0 is the task, and item n its n-th trigger.';

CREATE FUNCTION ql3.revocations_end_runs() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform end_revoked_requests();
    return null;
end $$;

COMMENT ON FUNCTION ql3.revocations_end_runs() IS 'This trigger ends the revoked requests when a role or an app changes.';

CREATE FUNCTION ql3.revocations_end_sessions() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    delete from tokens where subject_id = new.subject_id;
    return null;
end $$;

COMMENT ON FUNCTION ql3.revocations_end_sessions() IS 'This trigger deletes a subject''s tokens, and so its sessions, when a role of its is revoked.';

CREATE FUNCTION ql3.role_bindings_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    before role_bindings;
begin
    select * into before from role_bindings
    where project_id = new.project_id and subject_id = new.subject_id and version = new.version - 1;
    perform refuse('binding_versions_are_consecutive') where new.version <> 1 and before is null;
    perform refuse('binding_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and case operation
            when 'project.create' then (subject_id, target) = (new.subject_id, new.project_id)
                and target = (select project_id from projects where audit_key = new.audit_key)
            else (project_id, target) = (new.project_id, new.subject_id) and case operation
                when 'role.grant' then new.role is not null
                when 'role.revoke' then new.role is null
                when 'role.recover' then new.role = 'owner'
            end
        end
    );
    perform refuse('revocation_ends_a_role') where new.role is null and before.role is null;
    perform refuse('project_keeps_an_owner')
    where not exists (
        select from current_bindings join subjects using (subject_id)
        where project_id = new.project_id and role = 'owner' and kind = 'user'
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.role_bindings_guard() IS 'This guard checks that a binding takes the next version and is covered by an allowed event, and that the Project keeps an owner.';

CREATE FUNCTION ql3.rollback_ends_losses() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    update account_losses set is_over = true
    where project_id = new.project_id
      and (select operation from audit_events where audit_key = new.audit_key) = 'env.rollback';
    return null;
end $$;

COMMENT ON FUNCTION ql3.rollback_ends_losses() IS 'This trigger ends every loss at a rollback, after which an id may stand for another row.';

CREATE FUNCTION ql3.run_actor(subject_id text) RETURNS TABLE(by_task text, by_task_name text, by_run bigint, started_by text, started_by_run bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
begin
    return query
    select by_task, by_task_name, by_run, started_by, started_by_run from readable_audit_events
    where $1 like 'run/%' and audit_key = (
        select audit_key from audit_events where subject_id = $1 order by occurred_at_ms limit 1
    );
end $_$;

COMMENT ON FUNCTION ql3.run_actor(subject_id text) IS 'This function gives the task, the run and the starter behind the subject of a run, to whoever may read its events.';

CREATE FUNCTION ql3.run_acts_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('act_is_its_runs')
    where not exists (
        select 1 from due_acts
        where audit_key = coalesce(new.call_key, new.audit_key)
          and (run_id, task_key, task_revision, request_key, origin_key) is not distinct from
              (new.run_id, new.task_key, new.task_revision, new.request_key, new.origin_key)
    ) or new.call_key is not null and not exists (
        select 1 from audit_events as asked join audit_events as event using (project_id)
        where asked.audit_key = new.call_key and asked.operation = 'ql.call'
          and asked.outcome = 'allowed' and event.audit_key = new.audit_key
          and event.audit_key > asked.audit_key
          and event.transaction_id = pg_current_xact_id()
          and session_user = (select node_login from runs where run_id = new.run_id)
          and event.operation in (select operation from ql_operations)
          -- A person is a node only for her own `task run`, and only while that lasts.
          and (event.subject_id = 'cronledger/serve' or event.subject_id = (
              select subject_id from runs join audit_events using (audit_key)
              where run_id = new.run_id and finished_at_ms is null
          ))
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.run_acts_guard() IS 'This guard checks that an act is that of its subject, or of a `ql` that its node carries out.';

CREATE FUNCTION ql3.runs_delete_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    perform refuse('only_settled_runs_are_pruned') from removed
    where finished_at_ms is null or cause = 'schedule' and scheduled_at_ms > (
        select cursor_ms from triggers
        where task_key = removed.task_key and trigger_no = removed.trigger_no
    ) or run_id in (table failures_being_retried);
    return null;
end $$;

COMMENT ON FUNCTION ql3.runs_delete_guard() IS 'This guard lets a run be deleted only when it has finished, its trigger''s cursor has reached it, and its retry has ended.';

CREATE FUNCTION ql3.runs_end_matches() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    delete from told_matches where task_key = new.task_key;
    if found then
        insert into alerts select 'task', project_id, task_id from tasks where task_key = new.task_key
        on conflict do nothing;
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.runs_end_matches() IS 'This trigger forgets a task''s matching lines when it succeeds. They become the task''s alert, whose end is then told once.';

CREATE FUNCTION ql3.runs_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    now_ms bigint := (table clock);
begin
    perform refuse('time_is_the_databases') from added
    where admitted_at_ms <> now_ms or finished_at_ms <> now_ms or scheduled_at_ms > now_ms;
    perform refuse('run_follows_its_states') from added
    where state not in ('queued', 'missed', 'skipped') or cause <> 'manual' and node is not null;
    perform refuse('run_is_due') from added
    where cause <> 'manual' and after_run_id is null and not exists (
        select from schedules
        where task_key = added.task_key and trigger_no = added.trigger_no and armed
          and revision = added.trigger_revision and task_revision = added.task_revision
          and case added.cause
              when 'boot' then kind = 'boot' else due_at_ms = added.scheduled_at_ms
          end
        offset 0
    );
    perform refuse('run_is_authorized') from added
    where cause = 'manual' and not exists (
        select from current_authority join tasks using (project_id)
        where audit_key = added.audit_key and task_key = added.task_key
          and revision = added.task_revision and case
              when added.node is null then operation = 'task.start'
              else operation = 'task.run' and task_id = target
          end
        offset 0
    );
    perform refuse('requested_task_may_run') from added
    where cause = 'manual'
      and (select obstacle from task_obstacles where task_key = added.task_key) is not null;
    return null;
end $$;

COMMENT ON FUNCTION ql3.runs_guard() IS 'This guard checks that each new run has a first state and the database''s time, and is either due or covered by an allowed request.';

CREATE FUNCTION ql3.runs_note_their_commit() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    new.commit_id := (
        select commit_id from task_subscriptions join pulls using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.runs_note_their_commit() IS 'This trigger records in a starting run the commit that its task''s subscription last pulled.';

CREATE FUNCTION ql3.runs_note_their_duration() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    insert into task_durations (task_key) values (new.task_key) on conflict do nothing;
    update task_durations
    set longest_ms = greatest(longest_ms, whole_ms),
        hangs_in_a_row = case when sign is null then 0 else hangs_in_a_row + 1 end,
        last_hang_ms = case when sign is not null then duration_ms end
    from (
        select
            duration_ms, sign, case
                when new.state in ('succeeded', 'failed') and new.exit_code = 0 and duration_ms >= 0
                then duration_ms
            end as whole_ms
        from run_durations where run_id = new.run_id offset 0
    ) as run
    where task_key = new.task_key
      and (whole_ms > coalesce(longest_ms, -1) or sign is not null or hangs_in_a_row > 0);
    return null;
end $$;

COMMENT ON FUNCTION ql3.runs_note_their_duration() IS 'This trigger notes how long a run took, and whether it hung. Nobody knows when a lost run ended.';

CREATE FUNCTION ql3.runs_note_their_end() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    -- Not by summary_times, which costs several times as much, at the end of every run.
    from tasks where task_key = new.task_key and (
        select value from setting_revisions
        where project_id = tasks.project_id and name = 'daily-summary' order by revision desc limit 1
    ) is not null;
    return null;
end $$;

COMMENT ON FUNCTION ql3.runs_note_their_end() IS 'This trigger notes a run that has ended, or was settled with no start, for the next summary.';

CREATE FUNCTION ql3.runs_of_node(node text) RETURNS TABLE(run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text, project_id text, task_id text, spec_json text, number bigint, sandbox text, sandbox_label text, fail_on text, had_more_words boolean, is_as_adopted boolean, started_at_ms bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
begin
    return query select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key), sandbox,
        labels_json::jsonb ->> 'cronledger/sandbox',
        (
            select pattern from task_patterns
            where task_key = run.task_key and revision = run.task_revision
        ),
        labels_json::jsonb ->> 'cronledger/dropped-words' is not null,
        (
            select is_as_adopted from task_origins
            where task_key = run.task_key and revision = run.task_revision
        ),
        started_at_ms
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
end $_$;

COMMENT ON FUNCTION ql3.runs_of_node(node text) IS 'This function lists the unfinished runs that this login''s node holds, with what it needs to start them.';

CREATE FUNCTION ql3.runs_tell_of_recovery() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    delete from alerts using tasks
    where task_key = new.task_key and topic = 'task'
      and alerts.project_id = tasks.project_id and subject = task_id;
    if found then
        insert into notifications (project_id, channel, kind, task_key, run_id, queued_at_ms, due_at_ms)
        select project_id, channel, 'task_recovered', task_key, new.run_id, now_ms, now_ms
        from task_channels, clock where task_key = new.task_key;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.runs_tell_of_recovery() IS 'This trigger queues a notification when a task whose failure was told succeeds again.';

CREATE FUNCTION ql3.runs_to_search(project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint, most bigint) RETURNS SETOF ql3.run_overview
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_custom_plan'
    AS $_$
#variable_conflict use_column
begin
    if $1 in (table readable_projects) then
        return query
        select * from run_overview
        where project_id = $1 and ($2 is null or task_key = $2) and started_at_ms is not null
          and ($3 is null or finished_at_ms is null or finished_at_ms >= $3)
          and ($4 is null or started_at_ms < $4) and ($5 is null or run_id <= $5)
        order by run_id desc limit most;
    end if;
end $_$;

COMMENT ON FUNCTION ql3.runs_to_search(project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint, most bigint) IS 'This function gives a page of the runs that were running at some time between two instants, the newest first. Null is no filter.';

CREATE FUNCTION ql3.runs_update_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    starts boolean := old.state = 'queued' and new.state = 'running';
begin
    perform refuse('finished_run_is_final') where old.finished_at_ms is not null;
    perform refuse('run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms, new.attempt, new.after_run_id, new.passed_over,
        new.node, new.node_login
    ) is distinct from (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms, old.attempt, old.after_run_id, old.passed_over,
        coalesce(old.node, new.node), coalesce(old.node_login, new.node_login)
    ) or new.stop_requested < old.stop_requested
      or not starts
        and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox, new.commit_id)
            is distinct from
            (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox, old.commit_id);
    perform refuse('run_follows_its_states')
    where new.state <> old.state and case old.state
        when 'queued' then new.state not in ('running', 'cancelled', 'skipped', 'lost')
        else new.state in ('queued', 'missed', 'skipped')
    end;
    perform refuse('time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (starts and new.started_at_ms <> now_ms);
    if starts then
        perform from tasks where task_key = new.task_key for no key update;
        perform refuse('run_may_start')
        where not exists (
            select
            from startable_runs as task
            join execution_revisions as execution using (execution_key)
            join current_environments as newest using (project_id)
            where run_id = new.run_id and revision = new.task_revision
              and newest.secret_ref is not distinct from new.secret_ref
              and (overlap = 'allow' or not exists (
                  select from runs_alive where task_key = new.task_key
              ))
        );
        perform refuse('run_starts_in_its_sandbox')
        where new.sandbox is distinct from sandbox_of(new.task_key, new.task_revision);
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.runs_update_guard() IS 'This guard lets a run change only along its states. It keeps the run''s facts fixed, and a finished run final.';

CREATE FUNCTION ql3.sandbox_of(task_key bigint, revision integer) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
begin
    return (
        select sandbox from task_sandboxes as task where task.task_key = $1 and task.revision = $2
    );
end $_$;

COMMENT ON FUNCTION ql3.sandbox_of(task_key bigint, revision integer) IS 'This function reads task_sandboxes for one revision. PL/pgSQL keeps the plan, which takes far longer to make than to run.';

CREATE FUNCTION ql3.schema_migrations_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    perform refuse('time_is_the_databases') from clock where new.applied_at_ms <> now_ms;
    return new;
end $$;

COMMENT ON FUNCTION ql3.schema_migrations_guard() IS 'This guard checks that a migration takes the next position and bears the database''s time.';

CREATE FUNCTION ql3.script_edit_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('edit_revisions_follow_the_edit')
    from (select new.project_id, new.path) as touched
    left join script_edits as edit using (project_id, path)
    where (edit.subscription_id, edit.state, edit.digest, edit.upstream)
            is distinct from (new.subscription_id, new.state, new.digest, new.upstream)
       or new.audit_key is distinct from (select audit_key from script_authority)
       or new.revision <> (
           select coalesce(max(revision), 0) + 1 from script_edit_revisions
           where project_id = new.project_id and path = new.path
       );
    return new;
end $$;

COMMENT ON FUNCTION ql3.script_edit_revisions_guard() IS 'This guard checks that a revision comes next under the current change, and says what the edit is.';

CREATE FUNCTION ql3.script_edits_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if tg_op = 'DELETE' then
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('edit_is_listed_once') from script_edits
    where tg_op = 'INSERT' and project_id = new.project_id and path = new.path;
    perform refuse('script_change_is_authorized')
    where new.project_id <> old.project_id or not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    perform refuse('only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state in ('kept', 'outdated') and old.path = new.path) is not true
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    perform refuse('edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.script_edits_guard() IS 'This guard checks that an edit changes under an allowed event, that its text is a version, and that no pull and no run begins to keep one.';

CREATE FUNCTION ql3.script_runs_delete_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('script_run_is_kept_for_30_days')
    where not exists (select from expired_script_runs where audit_key = old.audit_key);
    return old;
end $$;

COMMENT ON FUNCTION ql3.script_runs_delete_guard() IS 'This guard lets a run of a script be deleted only once it has expired.';

CREATE FUNCTION ql3.script_runs_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('script_run_is_authorized')
    where new.node is not null or not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id and operation = 'script.run'
    );
    perform refuse('script_run_begins_now') from clock, lease
    where (new.state, new.stop_requested) <> ('running', false) or new.sandbox is not null
       or new.started_at_ms not between now_ms - 60000 and now_ms
       or new.lease_until_ms not between now_ms and lease.lease_until_ms;
    perform refuse('script_runs_are_few')
    where (
        select count(*) from script_runs, clock
        where project_id = new.project_id and finished_at_ms is null and lease_until_ms >= now_ms
    ) >= 8;
    return new;
end $$;

COMMENT ON FUNCTION ql3.script_runs_guard() IS 'This guard checks that a run of a script was allowed and begins now, and that its Project has room for it.';

CREATE FUNCTION ql3.script_runs_update_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform refuse('script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is distinct from (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.node_login, new.sandbox)
           is distinct from (old.node, old.node_login, old.sandbox);
    perform refuse('time_is_the_databases') from clock where new.finished_at_ms <> now_ms;
    if old.node is null and new.node is not null then
        perform refuse('script_run_starts_in_its_sandbox') from script_run_sandboxes
        where audit_key = new.audit_key and sandbox is distinct from new.sandbox;
    end if;
    return new;
end $$;

COMMENT ON FUNCTION ql3.script_runs_update_guard() IS 'This guard lets a run of a script start once, in its sandbox, and end once, at the database''s time.';

CREATE FUNCTION ql3.script_versions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if tg_op = 'DELETE' then
        perform refuse('only_expired_versions_go')
        where not exists (
            select 1 from expired_script_versions
            where project_id = old.project_id and path = old.path and version = old.version
        );
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('script_versions_count_up')
    where new.version <> (
        select coalesce(max(version), 0) + 1 from script_versions
        where project_id = new.project_id and path = new.path
    );
    perform refuse('script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.script_versions_guard() IS 'This guard checks that a version comes next in order under an allowed event, and that only an expired one is deleted, under such an event too.';

CREATE FUNCTION ql3.scripts_lead_no_chain_out() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('followers_stay_in_the_sandbox')
        from writing_sandbox join relinked_tasks using (audit_key);
        perform require_own_followers(array_agg(task_key))
        from writing_sandbox join task_revisions using (audit_key)
        where operation not in ('task.disable', 'task.archive');
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.scripts_lead_no_chain_out() IS 'This guard lets a sandboxed script link no tasks, and change none that leads out of its sandbox, except to turn it off. With a schedule of its own choice it could start the followers at will.';

CREATE FUNCTION ql3.seal_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, publication_digest bytea, subscription_count integer, last_legacy_id bigint, awaits_envs boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('ledger_seals_open_batch') where not exists (select from open_batch);
    insert into legacy_adoptions values (
        (select audit_key from open_batch), mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count,
        subscription_count, last_legacy_id, awaits_envs, (select now_ms from clock)
    );
$$;

COMMENT ON FUNCTION ql3.seal_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, publication_digest bytea, subscription_count integer, last_legacy_id bigint, awaits_envs boolean) IS 'This routine writes the ledger row, whose guard counts the batch.';

CREATE FUNCTION ql3.seal_change_set(event_id uuid) RETURNS ql3.change_sets
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
    select refuse('change_set_seals_open_batch')
    where not exists (select from open_batch where mutation_id = event_id);
    insert into change_sets
    select * from change_set_contents where audit_key = (select audit_key from open_batch)
    returning *;
$$;

COMMENT ON FUNCTION ql3.seal_change_set(event_id uuid) IS 'This routine counts the open change set and seals it. It returns the seal.';

CREATE FUNCTION ql3.seal_env_step(event_id uuid) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select refuse('step_seals_open_batch')
    where not exists (select from open_env_step where mutation_id = event_id);
    insert into env_steps
    select step.audit_key, plan_key, operation, receipts.task_count, receipts.trigger_count, now_ms
    from open_env_step as step, clock, lateral (
        select
            count(*) filter (where trigger_no = 0) as task_count,
            count(*) filter (where trigger_no > 0) as trigger_count
        from env_receipts where audit_key = step.audit_key
    ) as receipts;
$$;

COMMENT ON FUNCTION ql3.seal_env_step(event_id uuid) IS 'This routine seals the open step of a plan, with the counts of its receipts.';

CREATE FUNCTION ql3.secret_custody_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan', 'setting.set')
            or revises in ('environment', 'hook', 'channel', 'source', 'retirement')
        )
    );
    -- Short of a move, only the first secret chooses.
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(old.place, 'a folder')))
    from current_authority where operation <> 'secret.move' and exists (table living_secrets);
    perform refuse('secrets_are_moved_by_their_owner')
    from current_authority as mover where operation = 'secret.move' and exists (
        select project_id from living_secrets
        except
        select project_id from current_bindings where subject_id = mover.subject_id and role = 'owner'
    );
    perform require_known_key() where exists (table living_secrets);
    return new;
end $$;

COMMENT ON FUNCTION ql3.secret_custody_guard() IS 'This guard lets the place of the secrets be chosen with the first secret. After that only an owner of every Project that has secrets may move them.';

CREATE FUNCTION ql3.secret_ref(project_id text, name text, version integer) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ('qlsecret:v1:'::text || translate(encode(convert_to((((((('{"projectId":'::text || ql3.json_text(project_id)) || ',"name":'::text) || ql3.json_text(name)) || ',"version":'::text) || (version)::text) || '}'::text), 'UTF8'::name), 'base64'::text), '+/=
'::text, '-_'::text));

COMMENT ON FUNCTION ql3.secret_ref(project_id text, name text, version integer) IS 'This function builds the canonical SecretRef of one version of a Project''s secret.';

CREATE FUNCTION ql3.secret_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    perform refuse('secret_revision_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    -- A source has the hooks, which run outside the sandbox. A node keeps only that of a `ql` line.
    perform refuse('node_keeps_only_ql_sources') from current_authority
    where operation = 'source.keep' and not exists (
        select from subscription_heads
        where project_id = new.project_id and subscription_id::text = new.name and alias like 'ql:%'
    );
    perform refuse('secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        project_of_secret_ref(new.secret_ref) is distinct from new.project_id
        or new.secret_ref in (select secret_ref from environments)
    );
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('secret_version_was_issued')
    where new.secret_ref is not null
      and version_of_secret_ref(new.secret_ref) is distinct from issued_secret_version();
    perform require_known_key() where new.secret_ref is not null;
    return new;
end $$;

COMMENT ON FUNCTION ql3.secret_revisions_guard() IS 'This guard checks that a secret''s revision comes next in order, is covered by an allowed event of its kind and names a secret of its own.';

CREATE FUNCTION ql3.sees_whole_store() RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    return not exists (select project_id from projects except table own_projects)
        or exists (select from allowed_operations('store.backup'))
        or pg_has_role(session_user, 'ql3_automation_manager', 'member')
            and exists (table own_projects);
end $$;

COMMENT ON FUNCTION ql3.sees_whole_store() IS 'This function says whether the caller may check the whole store: a node, an owner, who may back it up, or a user with ql3_automation_manager, who may verify it.';

CREATE FUNCTION ql3.send_message(event_id uuid, project_id text, title text, content text) RETURNS TABLE(outcome text, reason text, subject_id text, channels bigint)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'notify.send', project_id, null);
    -- Not a CHECK, whose error would quote the text.
    select refuse('message_length_in_range') from current_authority
    where (octet_length($3) <= 1024 and octet_length($4) <= 65536 and $3 || $4 <> '') is not true;
    select refuse('outbox_has_room') from current_authority join notifications using (project_id)
    where state = 'queued' group by channel having count(*) >= 1000;
    with queued as (
        insert into notifications (
            project_id, channel, kind, detail, audit_key, title, content, queued_at_ms, due_at_ms
        )
        select project_id, channel, 'message', subject_id, audit_key, $3, $4, now_ms, now_ms
        from current_authority join channels using (project_id), clock
        returning 1
    )
    select outcome, reason, subject_id, (select count(*) from queued)
    from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.send_message(event_id uuid, project_id text, title text, content text) IS 'This routine queues a text of the caller''s own for each channel.';

CREATE FUNCTION ql3.sessions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('session_is_a_users')
    where not exists (
        select from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.sessions_guard() IS 'This guard lets a session be opened only for a user''s live token.';

CREATE FUNCTION ql3.set_password(event_id uuid, user_id text, stretching text, secret_digest bytea, second_factor bytea DEFAULT NULL::bytea) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(
        event_id, case user_id when acting_subject() then 'user.own_password' else 'user.password' end,
        null, user_id
    );
    insert into password_revisions
    select
        user_id, (select count(*) + 1 from password_revisions where subject_id = user_id),
        stretching, secret_digest, audit_key, second_factor,
        coalesce(current_setting('ql3.token', true), '') <> ''
    from current_authority;
    select * from audit_events where event_id = set_password.event_id;
$$;

COMMENT ON FUNCTION ql3.set_password(event_id uuid, user_id text, stretching text, secret_digest bytea, second_factor bytea) IS 'This routine audits the setting of a user''s password and, if that is allowed, appends the new digest.';

CREATE FUNCTION ql3.set_project_status(event_id uuid, project_id text, status text) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select record_decision(
        event_id, case status when 'active' then 'project.restore' else 'project.archive' end,
        project_id, project_id
    );
    update projects
    set status = set_project_status.status, version = version + 1, audit_key = authority.audit_key
    from current_authority as authority
    where projects.project_id = authority.project_id;
    select * from audit_events where event_id = set_project_status.event_id;
$$;

COMMENT ON FUNCTION ql3.set_project_status(event_id uuid, project_id text, status text) IS 'This routine archives or restores a Project.';

CREATE FUNCTION ql3.set_schedule(task text, schedule text, timezone text DEFAULT NULL::text, project_id text DEFAULT NULL::text) RETURNS TABLE(outcome text, task_id text, revision integer, message text, event_id uuid)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    schedule := btrim(regexp_replace(schedule, '[ \t\r\n\f\v\u00a0\u3000]+', ' ', 'g'));
    if (schedule in ('@boot', '@once') or is_cron(schedule)) is not true then
        raise invalid_parameter_value using
            message = format('%L is not a schedule.', schedule),
            hint = 'Give five or six cron fields, each within its range, or @boot or @once.';
    elsif not is_timezone(timezone) then
        raise invalid_parameter_value using
            message = format('%L is not a time zone.', timezone),
            hint = 'Give a name from pg_timezone_names, such as Europe/London.';
    end if;
    return query select * from act_on_task('edit', task, project_id, schedule, timezone);
end $$;

COMMENT ON FUNCTION ql3.set_schedule(task text, schedule text, timezone text, project_id text) IS 'This routine replaces the main schedule of the task with this id, number or name. Its misfire policy and extra schedules stay, and so does its zone unless one is given.';

CREATE FUNCTION ql3.setting_origin(project_id text, name text, revision integer) RETURNS integer
    LANGUAGE sql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    with recursive steps (reached) as (
        select $3
        union all
        select (
            select min(undone.revision) from setting_revisions as undone
            where (undone.project_id, undone.name) = ($1, $2) and undone.revision < reached
              and undone.audit_key = key_of_event(event.target)
        ) - 1
        from steps
        join setting_revisions as step on (step.project_id, step.name, step.revision) = ($1, $2, reached)
        join audit_events as event using (audit_key)
        where operation = 'setting.undo'
    )
    select min(reached) from steps;
$_$;

COMMENT ON FUNCTION ql3.setting_origin(project_id text, name text, revision integer) IS 'This function does for a setting what task_origin does.';

CREATE FUNCTION ql3.setting_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    its_kind text := (select kind from known_settings where name = new.name);
begin
    perform refuse('setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) from setting_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    perform refuse('setting_is_known') where its_kind is null;
    if new.name in (select name from code_settings) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
        perform refuse('setting_holds_no_login') where new.value ~ '[@?#]';
    end if;
    -- Only an undo takes up an older secret, and its seal checks which.
    perform refuse('setting_names_its_secret')
    from current_authority
    where case
        when new.secret_name is null then new.value is not null and its_kind = 'key'
        else new.value is null or operation <> 'setting.undo' and not exists (
            select from new_setting_secrets
            where setting = new.name and secret_name = new.secret_name
        )
    end;
    perform refuse('setting_fits_its_kind')
    where new.value collate "C" !~ case its_kind
        when 'timezone' then '^[A-Za-z0-9/_+-]+$'
        when 'duration' then '^[1-9][0-9]{0,14}$'
        when 'size' then '^[1-9][0-9]{3,14}$'
        when 'retention' then '^(3[6-9][0-9]{5}|[4-9][0-9]{6}|[1-9][0-9]{7,14})$'  -- an hour or more
        when 'count' then '^([1-9][0-9]{0,3}|10000)$'
        when 'mirror' then '^https?://(?![/:])[][A-Za-z0-9._~%+:/-]+$'
        when 'proxy' then '^(https?|socks5)://(?!:)[][A-Za-z0-9._:-]+:[0-9]+$'
        when 'key' then '^SHA256:[A-Za-z0-9+/]{43}$'
        when 'words' then '^[A-Za-z0-9,]+$'
        when 'minutes' then '^[0-5]?[0-9](,[0-5]?[0-9])*$'
        when 'schedule' then '^[ -~]+$'
        when 'language' then '^(en|zh)$'
        when 'time' then '^([01][0-9]|2[0-3]):[0-5][0-9]$'
        when 'misfire' then '^(skip|fire_once)$'
        when 'switch' then '^(true|false)$'
    end;
    perform check_url(new.value) where its_kind = 'url';
    perform check_scopes(new.value) where its_kind = 'scopes';
    perform check_retries(new.value, null) where its_kind = 'retries';
    perform check_retries(null, new.value) where its_kind = 'delay';
    return null;
end $_$;

COMMENT ON FUNCTION ql3.setting_revisions_guard() IS 'This guard checks that a setting''s revision comes next in order, is in the open change set, and has a known name and a value of the right kind. A mirror, a proxy or a key is set only by whoever may write code, and holds no login.';

CREATE FUNCTION ql3.setting_secrets_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set'
          and new.name = setting.name || '/' || batch.audit_key::text
    ));
    return new;
end $$;

COMMENT ON FUNCTION ql3.setting_secrets_guard() IS 'This guard lets a setting''s secret be written only in its change set, as SETTING/AUDIT_KEY, or again by a rotation. So an undo can go back to it.';

CREATE FUNCTION ql3.setup_links_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform pg_advisory_xact_lock(x'716c3373'::integer);
    perform refuse('setup_link_is_the_only_one') from tokens where revision = 0;
    return new;
end $$;

COMMENT ON FUNCTION ql3.setup_links_guard() IS 'This guard refuses a link while there is another.';

CREATE FUNCTION ql3.setup_stage() RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
    select case
        when not exists (table projects) then 'empty'
        when exists (table new_stores) then 'new'
        else 'in_use'
    end;
$$;

COMMENT ON FUNCTION ql3.setup_stage() IS 'This function says whether the store is `empty`, `new` or `in_use`.';

CREATE FUNCTION ql3.start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
    -- First, so that of two requests at once the second sees the runs of the first.
    select lock_project(project_id, 'task.start');
    select * from start_tasks(
        $1, $2, $3, array(select task_key from overdue_tasks where task_key = any (task_keys))
    );
$_$;

COMMENT ON FUNCTION ql3.start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) IS 'This routine queues one run of each of these tasks that is still overdue.';

CREATE FUNCTION ql3.start_runs(node text, most integer, shared boolean, by_settings boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    barred bigint[];  -- the tasks that have a run which cannot simply start
    ready  bigint[];
    locked bigint[];
    rooms  jsonb;     -- how many more runs this node may start, of each Project with a limit
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- Settling the queue locks and ends others' runs, which is not for a login that has none.
    if not pg_has_role(session_user, 'ql3_runtime', 'member')
        and not pg_has_role(session_user, 'ql3_owner', 'member')
        and not exists (select from runs where finished_at_ms is null and node_login = session_user)
    then
        return;
    end if;

    perform end_requests_of_lost_logins();
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms
          and (node <> $1 or node_login <> session_user) and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    if by_settings then
        select jsonb_object_agg(project_id, limits.most - (
            select count(*) from runs
            where finished_at_ms is null and state = 'running' and node = $1
              and (select project_id from tasks where task_key = runs.task_key) = limits.project_id
        ))
        into rooms from concurrency_limits as limits;
    end if;

    select
        array_agg(task_key) filter (where verdict <> 'start'),
        array_agg(task_key order by run_id) filter (where is_ready and place <= coalesce(room * 4, place))
    into barred, ready
    from (
        select *, row_number() over (partition by project_id, is_ready order by run_id) as place
        from (
            select
                run_id, task_key, project_id, verdict, (rooms ->> project_id)::integer as room,
                verdict = 'start' and coalesce(node = $1, shared) as is_ready
            from run_queue
        ) as queued
    ) as placed;
    -- More than are wanted, since some will be locked by other nodes.
    locked := lock_tasks(array(select distinct unnest(barred || ready[:greatest(most, 0) * 4])));

    -- Each look at the queue judges all of it again, and these two are seldom needed.
    if barred is not null then
        update runs
        set state = case verdict when 'cancel' then 'cancelled' else 'skipped' end,
            reason = case verdict when 'cancel' then 'task_not_runnable' else 'task_still_running' end,
            finished_at_ms = now_ms, lease_until_ms = null
        from run_queue as queued
        where runs.run_id = queued.run_id and runs.state = 'queued'
          and queued.task_key = any (locked) and verdict in ('cancel', 'skip');
        update runs set stop_requested = true
        where state = 'running' and finished_at_ms is null and not stop_requested and task_key in (
            select task_key from run_queue where task_key = any (locked) and verdict = 'replace'
        );
    end if;

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = sandbox_of(runs.task_key, chosen.revision)
    from (
        select run_id, project_id, revision
        from (
            select
                min(run_id) as run_id, project_id, revision,
                row_number() over (partition by project_id order by min(run_id)) as place
            from run_queue
            where task_key = any (locked) and verdict = 'start'
              and coalesce(node = $1 and node_login = session_user, shared)
            group by task_key, project_id, revision
        ) as placed
        where place <= coalesce((rooms ->> project_id)::integer, place)
        order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $_$;

COMMENT ON FUNCTION ql3.start_runs(node text, most integer, shared boolean, by_settings boolean) IS 'This routine settles the queue, and gives the node its own runs and, if it shares the work, anyone''s. With by_settings, the node runs no more of a Project''s at once than its setting `concurrency`.';

CREATE FUNCTION ql3.start_task(task text, project_id text DEFAULT NULL::text) RETURNS TABLE(outcome text, task_id text, revision integer, message text, event_id uuid)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select * from act_on_task('start', $1, $2, null, null);
$_$;

COMMENT ON FUNCTION ql3.start_task(task text, project_id text) IS 'This routine starts the task with this id, number or name.';

CREATE FUNCTION ql3.start_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) RETURNS ql3.audit_events
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
begin
    perform record_decision(event_id, 'task.start', project_id, target);
    perform require_own_tasks(task_keys), require_own_followers(task_keys);
    -- Or a scheduler that queues the same task's boot run would fail.
    perform from current_authority join tasks using (project_id)
    where task_key = any (task_keys) order by task_key for no key update of tasks;
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority join tasks using (project_id), clock
    where task_key = any (task_keys)
    order by task_key
    on conflict (task_key) where state = 'queued' and node is null
    -- Not null, or the time that it has waited would look like a stalled queue.
    do update set delayed_until_ms = (table clock) where runs.delayed_until_ms > (table clock);
    perform note_tasks(event_id, task_keys);
    return (select event from audit_events as event where event_id = $1);
end $_$;

COMMENT ON FUNCTION ql3.start_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) IS 'This routine queues a run of each task, or ends the delay of the one that is waiting.';

CREATE FUNCTION ql3.stop_run(event_id uuid, project_id text, run_id bigint) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'run.stop', project_id, run_id::text);
    select require_own_tasks(array[task_key]), note_tasks(event_id, array[task_key])
    from runs where run_id = $3;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where run_id = $3 and runs.task_key = tasks.task_key;
    select * from audit_events where event_id = stop_run.event_id;
$_$;

COMMENT ON FUNCTION ql3.stop_run(event_id uuid, project_id text, run_id bigint) IS 'This routine cancels a queued run. A running one is flagged, for its node to act on.';

CREATE FUNCTION ql3.stop_script_run(event_id uuid, project_id text, target text, id bigint) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select record_decision(event_id, 'script.stop', project_id, target);
    update script_runs set stop_requested = true
    where audit_key = $4 and finished_at_ms is null
      and project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$_$;

COMMENT ON FUNCTION ql3.stop_script_run(event_id uuid, project_id text, target text, id bigint) IS 'This routine flags a run of a script, for its node to stop.';

CREATE FUNCTION ql3.stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) RETURNS ql3.audit_events
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    select record_decision(event_id, 'task.stop', project_id, target);
    select require_own_tasks(task_keys);
    select note_tasks(event_id, task_keys);
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where finished_at_ms is null and runs.task_key = tasks.task_key
      and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = stop_tasks.event_id;
$$;

COMMENT ON FUNCTION ql3.stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) IS 'This routine cancels the queued runs of these tasks, and flags the running ones for their nodes to stop.';

CREATE FUNCTION ql3.subject_for(operation text) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    return case
        -- A lock-out is written by a trigger, while nobody has logged in.
        when $1 in ('user.lock', 'app.lock') and pg_trigger_depth() > 0 then 'cronledger/serve'
        -- A node's login also answers requests, and then it is no node.
        when current_setting('role') = 'ql3_gateway' or current_setting('ql3.token', true) <> ''
            then acting_subject()
        when $1 in (select known.operation from operations as known where permission = 'store.upkeep') and (
            pg_has_role(session_user, 'ql3_runtime', 'member')
            or pg_has_role(session_user, 'ql3_owner', 'member')
        ) then 'cronledger/serve'
        else acting_subject()
    end;
end $_$;

COMMENT ON FUNCTION ql3.subject_for(operation text) IS 'This function names the subject of an operation''s audit event. A node''s login need not be a user, so its upkeep has a subject of its own.';

CREATE FUNCTION ql3.subjects_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('subject_is_authorized')
    where (new.audit_key is not null or exists (select from subjects))
      and not exists (
          select from current_authority
          where audit_key = new.audit_key and target = new.subject_id
            and operation in ('user.add', 'role.recover')
      );
    return new;
end $$;

COMMENT ON FUNCTION ql3.subjects_guard() IS 'This guard lets in the first subject, and later ones only under an allowed user.add or role.recover event.';

CREATE FUNCTION ql3.subscription_caption(project_id text, subscription_id bigint) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select subscription_id || coalesce(' (' || left(name, 60) || ')', '')
    from subscription_revisions
    where project_id = $1 and subscription_id = $2 order by revision desc limit 1;
$_$;

COMMENT ON FUNCTION ql3.subscription_caption(project_id text, subscription_id bigint) IS 'This function returns the name by which a notification refers to a subscription.';

CREATE FUNCTION ql3.subscription_revisions_fit() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    allowed text := (select operation from open_batch);
    before  subscription_revisions;
begin
    select * into before from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1;
    perform refuse('subscription_alias_is_unique') from subscription_heads
    where allowed <> 'task.adopt' and project_id = new.project_id
      and subscription_id <> new.subscription_id and alias = new.alias and not new.removed
      and (new.alias is distinct from before.alias or before.removed);
    perform refuse('review_begins_with_no_approval')
    where new.needs_review and not before.needs_review
      and not new.is_held and new.pinned_commit is not null;
    perform refuse('approved_commit_was_waiting')
    where new.revision > 1 and new.needs_review and not new.is_held
      and new.pinned_commit is not null and new.pinned_commit is distinct from before.pinned_commit
      and new.pinned_commit is distinct from (
          select case when state = 'waiting' then commit_id end from pull_attempts
          where project_id = new.project_id and subscription_id = new.subscription_id
            and commit_id is not null
          order by attempt_id desc limit 1
      );
    -- What an adopted one came with may stay.
    perform refuse('subscription_field_length_in_range')
    from jsonb_each_text(new.spec_json::jsonb) as field
    where allowed <> 'task.adopt' and length(field.value) > 4096
      and field.value is distinct from before.spec_json::jsonb ->> field.key;
    -- By itself a node keeps only the subscriptions of `ql` lines, and approves nothing.
    perform refuse('change_fits_its_operation')
    where allowed = 'subscription.refresh' or allowed = 'subscription.keep' and (
        new.alias like 'ql:%' is not true
        or new.revision > 1 and before.alias is distinct from new.alias
        or (new.is_pulled, new.needs_review, new.is_held, new.pinned_commit) is distinct from (
            before.is_pulled is true, before.needs_review is true, before.is_held is true,
            before.pinned_commit
        ) or new.gives_default_schedule <> (before.gives_default_schedule is not false)
    );
    if allowed = 'subscription.edit' and (
        select count(distinct fields) from subscription_code
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision in (new.revision - 1, new.revision)
    ) > 1 then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.subscription_revisions_fit() IS 'This guard checks that a subscription''s alias is free, that only a commit which was waiting for review is approved, and that whoever may not write code keeps it as it is.';

CREATE FUNCTION ql3.subscription_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    allowed text := (
        select operation from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and (
            operation = 'task.adopt'
            or revises = 'subscription' and target = new.subscription_id::text
        )
    );
begin
    perform refuse('write_is_in_open_batch') where allowed is null;
    perform refuse('adoption_only_creates') where allowed = 'task.adopt' and new.revision <> 1;
    perform refuse('subscription_revisions_are_consecutive')
    where new.revision <> (
        select count(*) from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    perform refuse('change_fits_its_operation')
    where (new.revision = 1) <> (allowed in ('task.adopt', 'subscription.add'))
          and allowed <> 'subscription.keep'
       or new.removed <> (allowed = 'subscription.remove');
    return null;
end $$;

COMMENT ON FUNCTION ql3.subscription_revisions_guard() IS 'This guard checks that a subscription''s revision comes next in order, is in the open batch and fits that batch''s operation.';

CREATE FUNCTION ql3.subscription_scripts_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('write_is_in_open_batch') from written
    where (project_id, subscription_id, last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
    return null;
end $$;

COMMENT ON FUNCTION ql3.subscription_scripts_guard() IS 'This guard lets a subscription''s scripts be written only by its open pull.';

CREATE FUNCTION ql3.subscription_tasks_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('task_has_one_subscription') from added
    where subscription_id
        <> (select subscription_id from legacy_adoption_tasks where task_key = added.task_key);
    perform refuse('write_is_in_open_batch') from added
    where (
        audit_key, subscription_id::text,
        (select project_id from tasks where task_key = added.task_key)
    ) in (
        select audit_key, target, project_id from open_batch join operations using (operation)
        where revises = 'subscription'
    ) is not true;
    perform refuse('edit_keeps_the_code') from open_batch
    where operation = 'subscription.edit' and not author_writes_code();
    return null;
end $$;

COMMENT ON FUNCTION ql3.subscription_tasks_guard() IS 'This guard lets a task be linked only in a change set of the subscription, and never to a second subscription. An edit may do so only if its author may write code.';

CREATE FUNCTION ql3.successes_cancel_retries() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- One that is locked is being started or cancelled.
    update runs set state = 'cancelled', reason = 'task_succeeded', finished_at_ms = (table clock)
    where run_id = (
        select run_id from waiting_retries where task_key = new.task_key for update skip locked
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.successes_cancel_retries() IS 'This trigger cancels the waiting retry of a task that has succeeded.';

CREATE FUNCTION ql3.successes_start_followers() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    followers bigint[] := array(select task_key from due_followers where after_run_id = new.run_id);
begin
    if followers = '{}' then
        return null;
    end if;
    perform await_schedulers(followers);
    with queued as (
        insert into runs (
            task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
            after_run_id
        )
        select task_key, task_revision, 'follow', audit_key, now_ms, now_ms, 'queued', after_run_id
        from due_followers, clock where after_run_id = new.run_id order by task_key
        on conflict (task_key) where state = 'queued' and node is null do nothing
        returning task_key
    )
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state, reason,
        finished_at_ms, after_run_id
    )
    select
        task_key, task_revision, 'follow', audit_key, now_ms, now_ms, 'skipped', 'merged', now_ms,
        after_run_id
    from due_followers, clock where after_run_id = new.run_id and task_key not in (table queued);
    return null;
end $$;

COMMENT ON FUNCTION ql3.successes_start_followers() IS 'This trigger queues the followers of a task that has succeeded. One that is queued already gets a run that is merged into that.';

CREATE FUNCTION ql3.summaries_delete_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('summary_is_sent_once') from clock where old.queued_at_ms <= now_ms;
    return old;
end $$;

COMMENT ON FUNCTION ql3.summaries_delete_guard() IS 'This guard lets a day be forgotten only if a clock that ran ahead queued its summary.';

CREATE FUNCTION ql3.summaries_tell() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    outcomes jsonb;
begin
    -- In one statement, so that a run which ends meanwhile is neither counted nor deleted.
    with counted as (delete from uncounted_runs where project_id = new.project_id)
    select jsonb_object_agg(
        outcome, jsonb_build_object('runs', runs, 'tasks', tasks, 'named', named_json)
    )
    into outcomes from summary_outcomes where project_id = new.project_id;
    perform queue_facts(project_id, 'daily_summary', null, jsonb_build_object(
        'timezone', timezone, 'since_ms', counts_since_ms, 'until_ms', new.queued_at_ms,
        'outcomes', coalesce(outcomes, '{}')
    ))
    from summary_schedules where project_id = new.project_id;
    -- A later day is here only if the clock ran ahead, and is to get its true summary.
    delete from summaries where project_id = new.project_id and day > new.day;
    return new;
end $$;

COMMENT ON FUNCTION ql3.summaries_tell() IS 'This trigger queues a day''s summary, of all the runs that were in none yet.';

CREATE FUNCTION ql3.switch_guards(verb text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
declare
    guarded regclass;
begin
    for guarded in select oid from pg_class where relnamespace = 'ql3'::regnamespace and relkind = 'r'
    loop
        execute format('alter table %s %s trigger user', guarded, verb);
    end loop;
end $$;

COMMENT ON FUNCTION ql3.switch_guards(verb text) IS 'This routine disables or enables the triggers of every table, for begin_copy and finish_copy.';

CREATE FUNCTION ql3.task_digest(project_id text, task_id text, name text, enabled boolean, labels_json text, spec_json text, recipe_json text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ql3.digest('task'::text, concat_ws('
'::text, project_id, task_id, name, (enabled)::text, labels_json, spec_json, recipe_json));

COMMENT ON FUNCTION ql3.task_digest(project_id text, task_id text, name text, enabled boolean, labels_json text, spec_json text, recipe_json text) IS 'This function computes the content digest of a task revision.';

CREATE FUNCTION ql3.task_named(task text, project_id text) RETURNS ql3.tasks
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
declare
    keys bigint[];
begin
    select array_agg(task_key) into keys from (
        select task_key, rank() over (
            partition by project_id
            order by task_id = $1 desc, number::text = $1 desc, archived
        ) as place
        from tasks
        join task_numbers using (task_key, project_id)
        join task_states using (task_key, revision, project_id, task_id)
        where $1 in (task_id, number::text, name)
          and project_id = coalesce($2, project_id) and project_id in (table readable_projects)
    ) as matching
    where place = 1;
    if keys is null then
        raise integrity_constraint_violation using
            constraint = 'name_means_one_task',
            message = format('No task that you may read has the id, number or name %L.', $1),
            hint = 'ql3.current_tasks lists the tasks that you may read.';
    elsif cardinality(keys) > 1 then
        raise integrity_constraint_violation using
            constraint = 'name_means_one_task',
            message = format('%s tasks answer to %L.', cardinality(keys), $1),
            hint = 'Give an id, with project_id if need be: ' || (
                select string_agg(format('%s in %s', task_id, project_id), ', ' order by task_key)
                from tasks where task_key = any (keys[:10])
            ) || '.';
    end if;
    return (select tasks from tasks where task_key = keys[1]);
end $_$;

COMMENT ON FUNCTION ql3.task_named(task text, project_id text) IS 'This function finds a readable task by its id, else its number, else its name.';

CREATE FUNCTION ql3.task_numbers_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    perform refuse('numbered_task_exists') from open_batch;
    perform refuse('numbered_task_exists') from added
    where project_id
        is distinct from (select project_id from tasks where task_key = added.task_key);
    return null;
end $$;

COMMENT ON FUNCTION ql3.task_numbers_guard() IS 'This guard lets a number be given only to a task of that Project, and only when no batch is open.';

CREATE FUNCTION ql3.task_origin(task_key bigint, revision integer) RETURNS integer
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
declare
    reached integer := revision;
    event   record;
begin
    loop
        select operation, target into event
        from task_revisions as step join audit_events using (audit_key)
        where (step.task_key, step.revision) = ($1, reached)
          and (operation = 'task.undo' or operation like 'env.%');
        exit when not found;
        reached := case when event.operation <> 'task.undo' then reached else (
            select undone.revision from task_revisions as undone
            where undone.task_key = $1 and undone.revision < reached
              and audit_key = (select key_of_event(event.target))
        ) end - 1;
    end loop;
    return reached;
end $_$;

COMMENT ON FUNCTION ql3.task_origin(task_key bigint, revision integer) IS 'This function gives the revision whose work a revision of a task stands for. An undo stands for the revision that it put back, and a step of the Envs for the revision before it. 0 is the time before the task.';

CREATE FUNCTION ql3.task_revisions_fit_their_change_set() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    batch record;
begin
    select operation, task_change, recipe_key into batch
    from open_batch join current_environments using (project_id) where batch_kind = 'change_set';
    if not found then
        return null;
    end if;

    perform refuse(broken)
    from added,
    lateral (
        select * from task_states
        where task_key = added.task_key and revision = added.revision offset 0
    ) as task
    left join lateral (
        select * from task_states
        where task_key = task.task_key and revision = task.revision - 1 offset 0
    ) as before on true,
    lateral (values (case
        when before.audit_key = task.audit_key then 'change_set_revises_a_task_once'
        when task.revision = 1 and task.task_id like 'legacy-cron:%' then 'legacy_ids_are_reserved'
        when task.recipe_key <> coalesce(before.recipe_key, batch.recipe_key)
            then 'edit_keeps_the_environment'
        when task.archived and task.enabled or before.archived
            and (task.archived or batch.task_change not in ('restore', 'reconcile'))
            and not exists (
                select from pull_changes
                where audit_key = task.audit_key and task_id = task.task_id and change = 'move'
            )
            then 'archived_task_is_final'
        when not case batch.task_change
            when 'add' then task.revision = 1 and not task.archived
            when 'edit' then task.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select from task_transitions
                where task_key = task.task_key and revision = task.revision - 1
                  and change = batch.task_change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
                offset 0
            )
        end then 'change_fits_its_operation'
    end)) as judged (broken)
    where broken is not null;

    if (batch.task_change = 'edit' or batch.operation = 'task.undo') and exists (
        select from added
        where (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision
        ) is distinct from (
            select (spec, sandbox) from task_code
            where task_key = added.task_key and revision = added.revision - 1
        )
    ) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.task_revisions_fit_their_change_set() IS 'This guard checks that a change set revises each task once, and only in the way that its operation allows. Whoever may not write code must keep it as it is.';

CREATE FUNCTION ql3.task_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    batch record;
    span  record;
begin
    select * into batch from open_batch;
    select
        min(task_key) as first_task, max(task_key) as last_task,
        min(execution_key) as first_execution, max(execution_key) as last_execution,
        count(*) filter (where revision <> 1) as later_revisions
    into span from added;

    perform refuse(case
        when (added.audit_key, added.project_id)
            is distinct from (batch.audit_key, batch.project_id)
            then 'write_is_in_open_batch'
        when execution.spec_json is null then 'task_execution_exists'
        when recipe.recipe_json is null then 'task_recipe_exists'
        else 'task_digest_matches_content'
    end)
    from added
    left join execution_revisions as execution
        on execution.execution_key = added.execution_key
       and execution.execution_key between span.first_execution and span.last_execution
    left join context_recipes as recipe using (recipe_key)
    where (
        added.audit_key = batch.audit_key and added.project_id = batch.project_id
        and added.content_digest = task_digest(
            added.project_id, added.task_id, added.name, added.enabled, added.labels_json,
            execution.spec_json, recipe.recipe_json
        )
        and execution.spec_json is not null and recipe.recipe_json is not null
    ) is not true;

    insert into tasks (task_key, revision, project_id, task_id)
    select task_key, revision, project_id, task_id from added where revision = 1;
    if span.later_revisions > 0 then
        perform refuse(case
            when head.revision = added.revision - 1 then 'task_identity_is_fixed'
            else 'task_revisions_are_consecutive'
        end)
        from added
        left join tasks as head
            on head.task_key = added.task_key
           and head.task_key between span.first_task and span.last_task
        where added.revision <> 1 and (head.revision + 1, head.project_id, head.task_id)
            is distinct from (added.revision, added.project_id, added.task_id);
        update tasks as head set revision = added.revision
        from added
        where added.revision <> 1 and head.task_key = added.task_key
          and head.task_key between span.first_task and span.last_task;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.task_revisions_guard() IS 'This guard checks the batch, references and digest of each new task revision, and then makes or moves the task''s head.';

CREATE FUNCTION ql3.tasks_at(instant timestamp with time zone) RETURNS TABLE(task_key bigint, project_id text, task_id text, number bigint, handle text, revision integer, name text, enabled boolean, archived boolean, labels_json text, schedules_json text, line text, spec_json text, content_digest text, subscription_id bigint, created_by text, valid_from timestamp with time zone, valid_until timestamp with time zone, valid_from_ms bigint, valid_until_ms bigint, last_state text, failing boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
    with periods as (
        select *, lead(valid_from_ms) over (partition by task_key order by revision) as valid_until_ms
        from (
            select
                task_key, revision, subject_id,
                min(occurred_at_ms) over (partition by task_key order by revision desc)
                    as valid_from_ms
            from task_revisions as task join attributed_events using (audit_key)
            where task.project_id = any (array(table readable_projects))
              and (select sealed from batches where audit_key = task.audit_key)
        ) as dated
    )
    select
        task_key, task.project_id, task_id,
        (select number from task_numbers where task_key = task.task_key),
        (select handle from task_handles where task_key = task.task_key),
        revision, name, enabled, archived, labels_json,
        (
            select coalesce(to_json(array_agg(array[expression, timezone] order by trigger_no))::text, '[]')
            from (
                select distinct on (trigger_no) * from trigger_revisions as pinning
                where pinning.task_key = task.task_key and task_revision <= task.revision
                order by trigger_no, pinning.revision desc
            ) as newest
            where newest.enabled
        ),
        (select line from execution_lines where execution_key = task.execution_key),
        (select spec_json from execution_revisions where execution_key = task.execution_key),
        encode(content_digest, 'hex'),
        (select subscription_id from task_subscriptions where task_key = task.task_key),
        subject_id, to_timestamp(valid_from_ms / 1000.0),
        coalesce(to_timestamp(valid_until_ms / 1000.0), 'infinity'), valid_from_ms, valid_until_ms,
        (
            select state from runs
            where task_key = task.task_key and to_timestamp(finished_at_ms / 1000.0) <= instant
              and state <> 'skipped'
            order by task_key desc, run_id desc limit 1
        ),
        enabled and (
            select state from runs
            where task_key = task.task_key and to_timestamp(finished_at_ms / 1000.0) <= instant
              and state = any (array(table failed_states) || '{succeeded}')
            order by task_key desc, run_id desc limit 1
        ) <> 'succeeded' is true
    from periods join task_states as task using (task_key, revision)
    where to_timestamp(valid_from_ms / 1000.0) <= instant
      and (valid_until_ms is null or instant < to_timestamp(valid_until_ms / 1000.0));
$$;

COMMENT ON FUNCTION ql3.tasks_at(instant timestamp with time zone) IS 'This function gives each task that the caller may read as it was at an instant, archived or not. A task that did not exist yet has no row. Only the runs that had ended by then count.';

CREATE FUNCTION ql3.tell_of_failed_pull(project_id text, subscription_id bigint) RETURNS void
    LANGUAGE sql
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select queue_facts(
        $1, 'pull_failed', caption || ': ' || error,
        jsonb_build_object('subscription', caption, 'error', error)
    )
    from last_attempts, subscription_caption($1, $2) as caption
    where project_id = $1 and subscription_id = $2 and state = 'failed';
$_$;

COMMENT ON FUNCTION ql3.tell_of_failed_pull(project_id text, subscription_id bigint) IS 'This routine tells of a subscription''s last attempt, which failed.';

CREATE FUNCTION ql3.tell_of_failure(run_id bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_column
begin
    -- Of two runs that end at once, only one changes the alert.
    insert into alerts
    select 'task', project_id, task_id from runs join task_channels using (task_key) where run_id = $1
    on conflict do nothing;
    if found then
        insert into notifications (
            project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
        )
        select
            project_id, channel, 'task_' || state, task_key, run_id,
            coalesce(reason, 'exit code ' || exit_code), now_ms, now_ms
        from runs join task_channels using (task_key), clock where run_id = $1;
    end if;
end $_$;

COMMENT ON FUNCTION ql3.tell_of_failure(run_id bigint) IS 'This routine tells of a failed run, unless its task has been failing. The triggers in runs/retries.sql call it.';

CREATE FUNCTION ql3.tell_of_lost_accounts() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
    locked text[];
begin
    if not exists (select from account_losses where told_key is null and not is_over) then
        return;
    end if;
    -- A Project whose Envs are being changed has its turn a moment later.
    locked := array(
        select project_id from projects
        where project_id in (select project_id from losses_to_tell) for share skip locked
    );
    with told as (
        update account_losses as loss set told_key = due.told_key
        from losses_to_tell as due
        where due.project_id = any (locked) and (loss.project_id, loss.row_id, loss.audit_key)
            = (due.project_id, due.row_id, due.audit_key)
        returning due.*
    )
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, audit_key, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'accounts_lost', task_key, run_id,
        left(culprit || ': ' || string_agg('#' || row_id, ', ' order by row_id), 255), told_key,
        now_ms, now_ms
    from told join channels using (project_id), clock
    where task_key is null or exists (select from task_channels where task_key = told.task_key)
    group by told_key, channel, project_id, task_key, run_id, culprit, now_ms
    order by told_key;
end $$;

COMMENT ON FUNCTION ql3.tell_of_lost_accounts() IS 'This routine queues one message for each run or app in losses_to_tell. claim_notifications calls it. The sender reads the accounts'' names from the Envs.';

CREATE FUNCTION ql3.tell_of_missed_runs() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    if not exists (select from missed_tasks where not is_told) then
        return;
    end if;
    with told as (
        update missed_tasks set is_told = true
        where task_key = any (array(
            select task_key from missed_tasks join tasks using (task_key)
            where not is_told and project_id = any (array(table projects_with_missed_runs_to_tell))
            -- One that is locked is being started or dismissed.
            for update of missed_tasks skip locked
        ))
        returning task_key
    )
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select
        project_id, channel, 'runs_missed',
        string_agg(name, ', ' order by place) filter (where place <= most_names)
            || case when count(*) > most_names then ' (+' || count(*) - most_names || ')' else '' end,
        json_build_object(
            'tasks', json_agg(name order by place) filter (where place <= most_names), 'count', count(*)
        )::text,
        now_ms, now_ms
    from (
        select
            project_id, channel, left(name, 40) as name,
            row_number() over (partition by project_id, channel order by due_at_ms, task_key) as place
        from told, lateral (
            select project_id, channel, name, due_at_ms
            from overdue_tasks
            join task_channels using (task_key, project_id)
            join tasks using (task_key, project_id)
            join task_revisions using (task_key, project_id, revision)
            where task_key = told.task_key offset 0
        ) as task
    ) as listed, clock, missed_run_limits
    group by project_id, channel, most_names, now_ms;
end $$;

COMMENT ON FUNCTION ql3.tell_of_missed_runs() IS 'This routine queues one message for each Project whose missed runs are all known. claim_notifications calls it, for one node at a time.';

CREATE FUNCTION ql3.token_reads_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('token_read_is_audited')
    where not exists (
        select from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
    return new;
end $$;

COMMENT ON FUNCTION ql3.token_reads_guard() IS 'This guard lets a token''s reading of the Envs be noted only if an allowed env.read event records it.';

CREATE FUNCTION ql3.tokens_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse('time_is_the_databases') from clock where new.issued_at_ms <> now_ms;
    perform refuse('token_fits_its_holder')
    where not exists (
        select from token_holders
        where subject_id = new.subject_id and revision = new.revision
          and coalesce(new.expires_at_ms <= new.issued_at_ms + lifetime_ms, lifetime_ms is null)
    );
    return null;
end $$;

COMMENT ON FUNCTION ql3.tokens_guard() IS 'This guard checks that a new token bears the database''s time, stands on its holder''s current secret and lasts no longer than the holder may have one.';

CREATE FUNCTION ql3.trigger_digest(project_id text, task_id text, trigger_no integer, task_revision integer, enabled boolean, spec_json text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ql3.digest('trigger'::text, concat(project_id, '
', task_id, ':cron:', trigger_no, '
', task_revision, '
', (enabled)::text, '
', spec_json));

COMMENT ON FUNCTION ql3.trigger_digest(project_id text, task_id text, trigger_no integer, task_revision integer, enabled boolean, spec_json text) IS 'This function computes the content digest of a trigger revision.';

CREATE FUNCTION ql3.trigger_revisions_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    batch_key bigint := (select audit_key from open_batch);
    span      record;
    moved     bigint;
begin
    select
        min(task_key) as first_task, max(task_key) as last_task,
        count(*) filter (where revision <> 1) as later_revisions
    into span from added;

    perform refuse(case
        when task.task_key is null then 'trigger_pins_task_head_of_open_batch'
        else 'trigger_digest_matches_content'
    end)
    from added
    left join (
        select
            task_key, max(revision) as revision,
            min(project_id) as project_id, min(task_id) as task_id
        from task_revisions
        where task_key between span.first_task and span.last_task and audit_key = batch_key
        group by task_key
    ) as task on task.task_key = added.task_key and task.revision = added.task_revision
    where task.task_key is null or added.content_digest <> trigger_digest(
        task.project_id, task.task_id, added.trigger_no, added.task_revision,
        added.enabled, added.spec_json
    );

    insert into triggers (task_key, trigger_no, revision, fence)
    select task_key, trigger_no, 1, 1 from added where revision = 1;
    if span.later_revisions > 0 then
        -- An occurrence that is due stays so, unless the schedule itself has changed.
        update triggers as head
        set revision = added.revision, fence = fence + 1,
            due_at_ms = case when due_at_ms is not null then (
                select due_at_ms from trigger_revisions
                where task_key = head.task_key and trigger_no = head.trigger_no
                  and revision = head.revision and spec_json = added.spec_json
            ) end
        from added
        where (head.task_key, head.trigger_no) = (added.task_key, added.trigger_no)
          and head.revision = added.revision - 1
          and head.task_key between span.first_task and span.last_task;
        get diagnostics moved = row_count;
        perform refuse('trigger_revisions_are_consecutive') where moved <> span.later_revisions;
    end if;
    return null;
end $$;

COMMENT ON FUNCTION ql3.trigger_revisions_guard() IS 'This guard checks that each new trigger revision has the right digest and pins a task revision of the open batch, and then makes or moves the trigger''s head.';

CREATE FUNCTION ql3.triggers_update_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    perform refuse(broken)
    from (values (case
        when (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no)
            then 'trigger_identity_is_fixed'
        when new.revision <> old.revision then 'trigger_head_is_newest_revision'
        when new.fence <> old.fence + 1 then 'schedule_fence_advances'
        when new.cursor_ms is distinct from (table clock) or not exists (table clock_correction)
            then 'schedule_cursor_never_goes_back'
    end)) as judged (broken)
    where broken is not null;
    return null;
end $$;

COMMENT ON FUNCTION ql3.triggers_update_guard() IS 'This guard refuses an irregular update of a trigger''s head. It lets the cursor go back only to the present, during a correction of the clock.';

CREATE FUNCTION ql3.undo_change_set(undone_event_id uuid, project_id text DEFAULT NULL::text, event_id uuid DEFAULT gen_random_uuid()) RETURNS ql3.audit_events
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $_$
#variable_conflict use_column
declare
    undone record;
    event  audit_events;
begin
    select project_id, undone_by into undone
    from audit_events left join ways_back using (operation)
    where event_id = $1 and project_id = coalesce($2, project_id);
    perform refuse('undo_names_a_change') where not found and $2 is null;
    event := record_decision(
        $3, coalesce(undone.undone_by, 'task.undo'), coalesce($2, undone.project_id), $1::text
    );
    if event.outcome <> 'allowed' then
        return event;
    end if;
    perform check_undo();

    insert into task_revisions
    select
        task_key, execution_key, event.audit_key, revision, recipe_key, enabled, project_id,
        task_id, name, labels_json, revision_mutation_id($3::text, task_key, 0),
        task_digest(
            project_id, task_id, name, enabled, labels_json,
            (select spec_json from execution_revisions where execution_key = task.execution_key),
            (select recipe_json from context_recipes where recipe_key = task.recipe_key)
        )
    from tasks_to_undo as task;
    insert into trigger_revisions
    select
        task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
        misfire_policy, spec_json, revision_mutation_id($3::text, task_key, trigger_no),
        trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
    from triggers_to_undo;
    insert into setting_revisions
    select project_id, name, revision + 1, due.value, event.audit_key, due.secret_name
    from settings_to_undo as due join current_settings using (name)
    where project_id = event.project_id;

    perform seal_change_set($3);
    return event;
end $_$;

COMMENT ON FUNCTION ql3.undo_change_set(undone_event_id uuid, project_id text, event_id uuid) IS 'This routine takes back a change set of tasks or settings, as a new and sealed change set. It returns its audit event: unless the outcome of that is allowed, nothing was undone.';

CREATE FUNCTION ql3.use_setup_link(event_id uuid, token text, stretching text, secret_digest bytea) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    -- Whoever comes second waits here, and then finds the link gone.
    select from tokens where token_digest = secret_digest(token) and revision = 0 for update;
    select refuse('setup_link_is_alive') where not exists (select from find_setup_link(token));
    select present_token(token);
    select record_decision(event_id, 'user.own_password', null, acting_subject());
    -- Only ever the first revision, so that it cannot replace a password that was set meanwhile.
    insert into password_revisions (subject_id, revision, stretching, secret_digest, audit_key)
    select subject_id, 1, $3, $4, audit_key from current_authority;
    delete from tokens where token_digest = presented_digest();
    select set_config('ql3.token', '', true);
$_$;

COMMENT ON FUNCTION ql3.use_setup_link(event_id uuid, token text, stretching text, secret_digest bytea) IS 'This routine spends a link on its owner''s first password. It takes the token itself, so that a digest from a dump is of no use.';

CREATE FUNCTION ql3.used_codes_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    AS $$
begin
    -- One from a clock that was far ahead must not lock the user out.
    perform refuse('code_is_used_once') from clock
    where old.subject_id <> new.subject_id or old.step between new.step and now_ms / 30000 + 1;
    return new;
end $$;

COMMENT ON FUNCTION ql3.used_codes_guard() IS 'This guard refuses a one-time code that is no newer than the last one that the user gave.';

CREATE FUNCTION ql3.version_of_secret_ref(secret_ref text) RETURNS bigint
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN (((convert_from(decode(rpad(translate(substr(secret_ref, 13), '-_'::text, '+/'::text), (((length(secret_ref) - 9) / 4) * 4), '='::text), 'base64'::text), 'UTF8'::name))::jsonb ->> 'version'::text))::bigint;

COMMENT ON FUNCTION ql3.version_of_secret_ref(secret_ref text) IS 'This function reads the version number out of a SecretRef.';

CREATE FUNCTION ql3.wake_nodes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    notify ql3_work;
    return null;
end $$;

COMMENT ON FUNCTION ql3.wake_nodes() IS 'This trigger wakes the nodes when its transaction commits. The message is empty, since any login may listen.';

CREATE FUNCTION ql3.whole_copies_guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'ql3', 'pg_temp'
    SET jit TO 'off'
    AS $$
begin
    perform refuse('version_is_copied_once') from whole_copies where secret_ref = new.secret_ref;
    perform refuse('copy_is_made_for_pruning')
    where not exists (
        select from current_authority, possible_bases as version
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
          and version.secret_ref = new.secret_ref and version.depth > 0
    );
    perform refuse('copy_has_its_own_secret')
    where new.copy_ref is distinct from whole_copy_ref(new.project_id, new.secret_ref)
       or exists (select from environments where secret_ref = new.copy_ref)
       or exists (select from secret_revisions where secret_ref = new.copy_ref);
    perform require_known_key();
    return new;
end $$;

COMMENT ON FUNCTION ql3.whole_copies_guard() IS 'This guard lets a living version that has a base be copied once, under an allowed env.prune or env.expire event.';

CREATE FUNCTION ql3.whole_copy_ref(project_id text, version_ref text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ql3.secret_ref(project_id, 'environment-whole'::text, (ql3.version_of_secret_ref(version_ref))::integer);

COMMENT ON FUNCTION ql3.whole_copy_ref(project_id text, version_ref text) IS 'This function gives the SecretRef that a version''s whole copy has, if there is one.';

CREATE FUNCTION ql3.with_new_path(spec_json text, old_path text, new_path text) RETURNS text
    LANGUAGE sql IMMUTABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
    select regexp_replace(
        spec_json,
        '([ "''`;&|<>(=]|\x5c[nt]|[.]/|(?:scripts|repo)}?/)'
            || regexp_replace(old_path, '[]$()*+.?[^{|}]', chr(92) || chr(92) || '\&', 'g')
            || '(?=[ "''`;&|<>)/\x5c])',
        '\1' || new_path, 'g'
    );
$_$;

COMMENT ON FUNCTION ql3.with_new_path(spec_json text, old_path text, new_path text) IS 'This function replaces a path in a task''s spec, wherever it is a whole word.';

CREATE FUNCTION ql3.write_date_ms(project_id text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    SET search_path TO 'ql3', 'pg_temp'
    AS $_$
begin
    return coalesce((
        select occurred_at_ms from projects as project, audit_events as event, write_dates
        where project.project_id = $1 and occurred_at_ms between earliest_ms and latest_ms
          and event.audit_key = coalesce(project.newest_audit_key, (
              select max(bound.audit_key) from role_bindings as bound where bound.project_id = $1
          ))
    ), (table clock));
end $_$;

COMMENT ON FUNCTION ql3.write_date_ms(project_id text) IS 'This function gives the date of a Project''s next write: the clock, or the date of its last write if that is later. The caller holds the Project''s row.';

CREATE TABLE ql3.account_losses (
    project_id text NOT NULL COLLATE pg_catalog."C",
    row_id bigint NOT NULL,
    audit_key bigint NOT NULL,
    change text NOT NULL,
    name_digest text NOT NULL COLLATE pg_catalog."C",
    value_digest text NOT NULL COLLATE pg_catalog."C",
    identity_digest text COLLATE pg_catalog."C",
    remark_digest text COLLATE pg_catalog."C",
    told_key bigint,
    is_over boolean DEFAULT false NOT NULL,
    CONSTRAINT loss_is_a_disabling_or_a_removal CHECK ((change = ANY (ARRAY['disabled'::text, 'removed'::text]))),
    CONSTRAINT lost_account_is_kept_as_digests CHECK (((name_digest ~ '^[0-9a-f]{32}$'::text) AND (value_digest ~ '^[0-9a-f]{32}$'::text) AND (identity_digest ~ '^[0-9a-f]{32}$'::text) AND (remark_digest ~ '^[0-9a-f]{32}$'::text)))
);

COMMENT ON TABLE ql3.account_losses IS 'Each row is an Env row that a script or an app took out. It stays until it is over and no message needs it.';

COMMENT ON COLUMN ql3.account_losses.audit_key IS 'This is the event whose version of the Envs disabled or removed the row.';

COMMENT ON COLUMN ql3.account_losses.identity_digest IS 'This is the digest of a field such as pt_pin, if the value has one.';

COMMENT ON COLUMN ql3.account_losses.told_key IS 'This is the audit_key of the notification that tells of the loss, once that is queued.';

CREATE VIEW ql3.task_history WITH (security_barrier='true') AS
 SELECT head.task_key,
    head.project_id,
    head.task_id,
    task.revision,
    task.name,
    task.labels_json,
    task.enabled,
    ( SELECT execution_revisions.spec_json
           FROM ql3.execution_revisions
          WHERE (execution_revisions.execution_key = task.execution_key)) AS spec_json,
    recipe.recipe_json,
    (encode(task.mutation_id, 'hex'::text))::uuid AS mutation_id,
    encode(task.content_digest, 'hex'::text) AS content_digest,
    event.event_id AS batch_id,
    event.operation,
    event.subject_id AS created_by,
    dated.created_at_ms,
    (task.revision = head.revision) AS is_current,
    to_timestamp((((dated.created_at_ms)::numeric / 1000.0))::double precision) AS created_at
   FROM ((((ql3.tasks head
     JOIN ql3.task_revisions task USING (task_key))
     JOIN ql3.context_recipes recipe USING (recipe_key))
     JOIN ql3.attributed_events event USING (audit_key))
     CROSS JOIN LATERAL ( SELECT ( SELECT min(audit_events.occurred_at_ms) AS min
                   FROM (ql3.task_revisions later
                     JOIN ql3.audit_events USING (audit_key))
                  WHERE ((later.task_key = task.task_key) AND (later.revision >= task.revision))) AS created_at_ms) dated)
  WHERE ((task.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects))) AND ( SELECT batches.sealed
           FROM ql3.batches
          WHERE (batches.audit_key = task.audit_key)));

COMMENT ON VIEW ql3.task_history IS 'This view shows every sealed revision of each task that the caller may read, with who made it and when.';

CREATE VIEW ql3.adopted_definitions WITH (security_barrier='true') AS
 SELECT task.task_key,
    task.revision,
    task.name,
    task.enabled,
    task.labels_json,
    task.spec_json,
    (( SELECT COALESCE(json_agg(json_build_array(trigger_revisions.enabled, trigger_revisions.spec_json) ORDER BY trigger_revisions.trigger_no), '[]'::json) AS "coalesce"
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision))))::text AS triggers_json,
    task.is_current
   FROM ql3.task_history task
  WHERE (EXISTS ( SELECT
           FROM ql3.legacy_adoption_tasks
          WHERE (legacy_adoption_tasks.task_key = task.task_key)));

COMMENT ON VIEW ql3.adopted_definitions IS 'This view shows the revisions of adopted tasks. triggers_json is as put_task takes it.';

CREATE VIEW ql3.adoption_ledger AS
 SELECT ledger.audit_key,
    ledger.mutation_id,
    ledger.decision_id,
    ledger.project_id,
    ledger.profile,
    event.event_id AS audit_event_id,
    event.subject_id AS reviewer_id,
    encode(ledger.plan_digest, 'hex'::text) AS plan_digest,
    encode(ledger.inventory_digest, 'hex'::text) AS inventory_digest,
    encode(ledger.decision_set_digest, 'hex'::text) AS decision_set_digest,
    encode(ledger.receipt_digest, 'hex'::text) AS receipt_digest,
    encode(ledger.authorization_file_digest, 'hex'::text) AS authorization_file_digest,
    encode(ledger.publication_digest, 'hex'::text) AS publication_digest,
    ledger.row_count,
    ledger.task_count,
    ledger.trigger_count,
    ledger.skipped_count,
    ledger.subscription_count,
    ledger.last_legacy_id,
    ledger.created_at_ms
   FROM (ql3.legacy_adoptions ledger
     JOIN ql3.audit_events event USING (audit_key));

COMMENT ON VIEW ql3.adoption_ledger IS 'This view shows each published adoption, with its reviewer, its counts and its digests in hex.';

CREATE TABLE ql3.alerts (
    topic text NOT NULL COLLATE pg_catalog."C",
    project_id text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C"
);

COMMENT ON TABLE ql3.alerts IS 'Each row is a problem that has been reported and is not yet over. It outlives the runs, which may be pruned.';

COMMENT ON COLUMN ql3.alerts.topic IS 'task, hang, queue_stalled, disk_nearly_full or secrets_out_of_reach.';

COMMENT ON COLUMN ql3.alerts.subject IS 'The task''s id, the run''s, or the machine that has the problem.';

CREATE VIEW ql3.app_overview WITH (security_barrier='true') AS
 SELECT app.project_id,
    app.name,
    app.client_id,
    app.scopes,
    app.token_days,
    (app.secret_digest IS NULL) AS is_removed,
    app.revision,
    event.subject_id AS revised_by,
    event.occurred_at_ms AS revised_at_ms,
    ( SELECT max(tokens.issued_at_ms) AS max
           FROM ql3.tokens
          WHERE ((tokens.subject_id = ((('app/'::text || app.project_id) || '/'::text) || app.name)) AND (tokens.revision = app.revision))) AS token_issued_at_ms
   FROM (( SELECT DISTINCT ON (app_revisions.project_id, app_revisions.name) app_revisions.project_id,
            app_revisions.name,
            app_revisions.revision,
            app_revisions.client_id,
            app_revisions.secret_digest,
            app_revisions.scopes,
            app_revisions.audit_key,
            app_revisions.token_days
           FROM ql3.app_revisions
          ORDER BY app_revisions.project_id, app_revisions.name, app_revisions.revision DESC) app
     JOIN ql3.audit_events event USING (audit_key))
  WHERE (app.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.app_overview IS 'This view shows every app that a Project has had, without its digest.';

CREATE TABLE ql3.variable_asks (
    project_id text NOT NULL COLLATE pg_catalog."C",
    asker text NOT NULL COLLATE pg_catalog."C",
    item text NOT NULL COLLATE pg_catalog."C",
    is_withheld boolean NOT NULL,
    sealed_name text NOT NULL,
    asked_at_ms bigint NOT NULL,
    CONSTRAINT grant_holds_no_name CHECK (((item ~ '^[0-9a-f]{64}$'::text) AND (sealed_name ~ '^[0-9a-f]{57,}$'::text)))
);

COMMENT ON TABLE ql3.variable_asks IS 'Each row is the first time that a script asked for a variable that exists, and got it or did not. It is a help to the owner, and gives nothing.';

COMMENT ON COLUMN ql3.variable_asks.asker IS 'A sandbox, or task/NUMBER for a task that is in none.';

CREATE VIEW ql3.ask_history WITH (security_barrier='true') AS
 SELECT variable_asks.project_id,
    variable_asks.asker,
    variable_asks.item,
    variable_asks.is_withheld,
    variable_asks.sealed_name,
    variable_asks.asked_at_ms
   FROM ql3.variable_asks
  WHERE (variable_asks.project_id = ANY (( SELECT ql3.projects_with_readable_grants() AS projects_with_readable_grants)::text[]));

COMMENT ON VIEW ql3.ask_history IS 'This view shows what each Project''s scripts have asked for.';

CREATE TABLE ql3.pull_attempts (
    attempt_id bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    state text NOT NULL,
    node text,
    lease_until_ms bigint,
    stop_requested boolean DEFAULT false NOT NULL,
    started_at_ms bigint,
    finished_at_ms bigint,
    commit_id text,
    pull_no integer,
    error text,
    node_login text,
    audit_key bigint,
    try_no integer,
    retry_at_ms bigint,
    follows_untold_failure boolean DEFAULT false NOT NULL,
    CONSTRAINT attempt_error_is_a_code CHECK ((error ~ '^[a-z_]{0,60}$'::text)),
    CONSTRAINT attempt_fields_match_state CHECK (
CASE
    WHEN (state = 'queued'::text) THEN (num_nonnulls(node, started_at_ms, finished_at_ms) = 0)
    WHEN (state = 'running'::text) THEN ((finished_at_ms IS NULL) AND (lease_until_ms IS NOT NULL))
    ELSE ((state = ANY (ARRAY['pulled'::text, 'unchanged'::text, 'waiting'::text, 'failed'::text, 'cancelled'::text])) AND (finished_at_ms IS NOT NULL) AND ((error IS NOT NULL) = (state = 'failed'::text)))
END)
);

COMMENT ON TABLE ql3.pull_attempts IS 'Each row is one attempt to pull a subscription, with its node, its lease and how it ended.';

COMMENT ON COLUMN ql3.pull_attempts.commit_id IS 'This is the commit that the attempt installed, or that waits for review.';

COMMENT ON COLUMN ql3.pull_attempts.pull_no IS 'This is the pull whose files were in place when the attempt ended.';

COMMENT ON COLUMN ql3.pull_attempts.node_login IS 'Only this login can say how the attempt ended.';

COMMENT ON COLUMN ql3.pull_attempts.try_no IS 'This counts the tries from 1. It is null if somebody waits for the attempt, which is then not retried.';

COMMENT ON COLUMN ql3.pull_attempts.retry_at_ms IS 'A queued retry waits until this time.';

CREATE VIEW ql3.attempt_history WITH (security_barrier='true') AS
 SELECT pull_attempts.attempt_id,
    pull_attempts.project_id,
    pull_attempts.subscription_id,
    pull_attempts.state,
    pull_attempts.node,
    pull_attempts.lease_until_ms,
    pull_attempts.stop_requested,
    pull_attempts.started_at_ms,
    pull_attempts.finished_at_ms,
    pull_attempts.commit_id,
    pull_attempts.pull_no,
    pull_attempts.error,
    pull_attempts.node_login,
    pull_attempts.audit_key,
    pull_attempts.try_no,
    pull_attempts.retry_at_ms,
    pull_attempts.follows_untold_failure
   FROM ql3.pull_attempts
  WHERE (pull_attempts.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.attempt_history IS 'This view shows the attempts to pull the subscriptions that the caller may read.';

ALTER TABLE ql3.audit_events ALTER COLUMN audit_key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.audit_events_audit_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.task_names AS
 SELECT tasks.project_id,
    tasks.task_id,
    task_numbers.number,
    task_revisions.name,
    tasks.task_key
   FROM ((ql3.tasks
     JOIN ql3.task_revisions USING (task_key, revision))
     LEFT JOIN ql3.task_numbers USING (task_key));

COMMENT ON VIEW ql3.task_names IS 'This view shows what each task can be called by.';

CREATE VIEW ql3.audit_names WITH (security_barrier='true') AS
 SELECT named.project_id,
    named.kind,
    named.item,
    named.number,
    named.name,
    named.is_removed
   FROM ( SELECT task_names.project_id,
            'task'::text AS kind,
            task_names.task_id AS item,
            task_names.number,
            task_names.name,
            false AS is_removed
           FROM ql3.task_names
        UNION ALL
         SELECT newest.project_id,
            'subscription'::text,
            (newest.subscription_id)::text AS subscription_id,
            newest.subscription_id,
            COALESCE(newest.name, newest.alias) AS "coalesce",
            newest.removed
           FROM ql3.subscription_revisions newest
          WHERE (newest.revision = ( SELECT max(subscription_revisions.revision) AS max
                   FROM ql3.subscription_revisions
                  WHERE ((subscription_revisions.project_id = newest.project_id) AND (subscription_revisions.subscription_id = newest.subscription_id))))
        UNION ALL
         SELECT current_bindings.project_id,
            'user'::text,
            current_bindings.subject_id,
            NULL::bigint,
            current_bindings.subject_id,
            false
           FROM ql3.current_bindings
        UNION ALL
         SELECT DISTINCT app_revisions.project_id,
            'app'::text,
            app_revisions.client_id,
            NULL::bigint AS int8,
            app_revisions.name,
            false
           FROM ql3.app_revisions) named
  WHERE (named.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('audit.read'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.audit_names IS 'This view names what the events of the caller''s Projects can be about, also what has been removed since.';

CREATE TABLE ql3.backup_schedules (
    revision integer NOT NULL,
    schedule text,
    timezone text,
    folder text,
    keep integer,
    passphrase_id text,
    audit_key bigint NOT NULL,
    CONSTRAINT backup_schedule_is_whole CHECK (((num_nonnulls(schedule, timezone, folder, keep, passphrase_id) = 0) OR (((schedule <> ''::text) AND (timezone <> ''::text) AND (folder ~ '^/'::text) AND (keep >= 1) AND (keep <= 1000) AND (passphrase_id ~ '^[0-9a-f]{16}$'::text)) IS TRUE)))
);

COMMENT ON TABLE ql3.backup_schedules IS 'Each row is one revision of the schedule of backups. A row of nulls turns it off.';

CREATE TABLE ql3.backups (
    audit_key bigint NOT NULL,
    revision integer,
    state text NOT NULL,
    started_at_ms bigint NOT NULL,
    lease_until_ms bigint,
    error text,
    left_out integer,
    CONSTRAINT backup_error_is_a_code CHECK ((error ~ '^[a-z0-9_]{0,60}$'::text)),
    CONSTRAINT backup_fields_match_state CHECK (((state = ANY (ARRAY['running'::text, 'made'::text, 'failed'::text, 'cancelled'::text])) AND ((error IS NOT NULL) = (state = 'failed'::text)) AND ((lease_until_ms IS NULL) = (revision IS NULL))))
);

COMMENT ON TABLE ql3.backups IS 'Each row is one attempt at a backup, under the event that allowed it.';

COMMENT ON COLUMN ql3.backups.revision IS 'This is the revision of the schedule. It is null for a backup that a person makes.';

COMMENT ON COLUMN ql3.backups.left_out IS 'This counts the files that the backup could not take.';

CREATE VIEW ql3.backup_state AS
 SELECT plan.revision,
    plan.schedule,
    plan.timezone,
    plan.folder,
    plan.keep,
    plan.passphrase_id,
    made.started_at_ms AS made_at_ms,
    made.left_out,
    ( SELECT backups.started_at_ms
           FROM ql3.backups
          WHERE ((backups.revision = plan.revision) AND (backups.state = 'made'::text))
          ORDER BY backups.audit_key DESC
         LIMIT 1) AS kept_at_ms,
    COALESCE(plan.set_at_ms, (0)::bigint) AS set_at_ms,
    ended.started_at_ms AS tried_at_ms,
    ended.error,
    COALESCE(newest.audit_key, (0)::bigint) AS newest_key,
        CASE newest.state
            WHEN 'running'::text THEN newest.lease_until_ms
            ELSE NULL::bigint
        END AS lease_until_ms,
    ( SELECT substr((audit_events.event_id)::text, 1, 8) AS substr
           FROM ql3.audit_events
          ORDER BY audit_events.audit_key
         LIMIT 1) AS store_tag
   FROM ((((ql3.clock
     LEFT JOIN ( SELECT backup_schedules.revision,
            backup_schedules.schedule,
            backup_schedules.timezone,
            backup_schedules.folder,
            backup_schedules.keep,
            backup_schedules.passphrase_id,
            backup_schedules.audit_key,
            audit_events.occurred_at_ms AS set_at_ms
           FROM (ql3.backup_schedules
             JOIN ql3.audit_events USING (audit_key))
          WHERE (backup_schedules.revision = ( SELECT max(backup_schedules_1.revision) AS max
                   FROM ql3.backup_schedules backup_schedules_1))) plan ON (true))
     LEFT JOIN ql3.backups made ON ((made.audit_key = ( SELECT max(backups.audit_key) AS max
           FROM ql3.backups
          WHERE (backups.state = 'made'::text)))))
     LEFT JOIN ql3.backups newest ON ((newest.audit_key = ( SELECT max(backups.audit_key) AS max
           FROM ql3.backups
          WHERE (backups.revision IS NOT NULL)))))
     LEFT JOIN ql3.backups ended ON ((ended.audit_key = ( SELECT max(backups.audit_key) AS max
           FROM ql3.backups
          WHERE ((backups.revision = plan.revision) AND (backups.state = ANY (ARRAY['made'::text, 'failed'::text])))))));

COMMENT ON VIEW ql3.backup_state IS 'This view has one row: the schedule, the newest backup of any kind (made_at_ms) and of this schedule (kept_at_ms), how this schedule''s last attempt ended, and whether one is running.';

CREATE VIEW ql3.batch_counts WITH (security_barrier='true') AS
 SELECT legacy_adoptions.audit_key,
    legacy_adoptions.task_count,
    legacy_adoptions.trigger_count
   FROM ql3.legacy_adoptions
  WHERE ( SELECT ql3.sees_whole_store() AS sees_whole_store);

COMMENT ON VIEW ql3.batch_counts IS 'This view shows the size of each adoption to whoever checks the whole store.';

CREATE TABLE ql3.capabilities (
    contract_version integer NOT NULL,
    capability text NOT NULL,
    capability_version integer NOT NULL,
    earned_by integer NOT NULL,
    CONSTRAINT capability_version_is_positive CHECK ((capability_version >= 1))
);

COMMENT ON TABLE ql3.capabilities IS 'Each row advances the contract by one version.';

COMMENT ON COLUMN ql3.capabilities.earned_by IS 'The migration that completed the capability.';

CREATE VIEW ql3.ways_back AS
 SELECT operations.operation,
        CASE
            WHEN (operations.revises = 'setting'::text) THEN 'setting.undo'::text
            WHEN (operations.operation = ANY (ARRAY['task.adopt'::text, 'task.follow'::text])) THEN NULL::text
            WHEN ((operations.operation ~~ 'task.%'::text) AND (operations.batch_kind = 'change_set'::text)) THEN 'task.undo'::text
            ELSE NULL::text
        END AS undone_by,
        CASE
            WHEN (operations.operation = ANY (ARRAY['task.adopt'::text, 'task.follow'::text])) THEN 'adoption'::text
            WHEN (operations.operation = ANY (ARRAY['subscription.pull'::text, 'subscription.refresh'::text])) THEN 'pull'::text
            WHEN (operations.operation ~~ 'env.%'::text) THEN 'envs'::text
            ELSE NULL::text
        END AS other_way
   FROM ql3.operations
  WHERE ((COALESCE(operations.batch_kind, operations.revises) IS NOT NULL) AND (operations.operation <> 'grant.judge'::text));

COMMENT ON VIEW ql3.ways_back IS 'This view lists the operations that change something, each with the operation that undoes it, or else with the kind of change that has another way back.';

CREATE VIEW ql3.change_history WITH (security_barrier='true') AS
 SELECT event.audit_key,
    event.event_id,
    event.project_id,
    event.operation,
    event.subject_id,
    ( SELECT audit_trail.target
           FROM ql3.audit_trail
          WHERE (audit_trail.audit_key = event.audit_key)) AS target,
    event.occurred_at_ms,
    ways_back.undone_by,
    ways_back.other_way,
    change_sets.task_count,
    change_sets.setting_count,
    to_timestamp((((event.occurred_at_ms)::numeric / 1000.0))::double precision) AS occurred_at
   FROM ((ql3.attributed_events event
     JOIN ql3.ways_back USING (operation))
     LEFT JOIN ql3.change_sets USING (audit_key))
  WHERE ((event.outcome = 'allowed'::text) AND (event.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('audit.read'::text) allowed_operations(project_id, operation)))));

COMMENT ON VIEW ql3.change_history IS 'This view shows each allowed event that changed something in one of the acting user''s Projects, and what its change set holds.';

CREATE VIEW ql3.change_set_contents AS
 SELECT event.audit_key,
    ( SELECT count(*) AS count
           FROM ql3.task_revisions
          WHERE (task_revisions.audit_key = event.audit_key)) AS task_count,
    ( SELECT count(*) AS count
           FROM ql3.task_revisions task,
            LATERAL ( SELECT
                   FROM ql3.trigger_revisions
                  WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision))
                 OFFSET 0) pinning
          WHERE (task.audit_key = event.audit_key)) AS trigger_count,
    ( SELECT count(*) AS count
           FROM ql3.subscription_revisions
          WHERE (subscription_revisions.audit_key = event.audit_key)) AS subscription_count,
    ( SELECT count(*) AS count
           FROM ql3.setting_revisions
          WHERE (setting_revisions.audit_key = event.audit_key)) AS setting_count
   FROM ql3.audit_events event;

COMMENT ON VIEW ql3.change_set_contents IS 'This view shows what each change set really holds. Its seal and store_faults compare the counts with it.';

CREATE TABLE ql3.pull_changes (
    audit_key bigint NOT NULL,
    task_id text NOT NULL COLLATE pg_catalog."C",
    change text NOT NULL,
    script text NOT NULL COLLATE pg_catalog."C",
    schedule_from text,
    CONSTRAINT pull_change_is_known CHECK ((change = ANY (ARRAY['add'::text, 'archive'::text, 'restore'::text, 'recognise'::text, 'move'::text, 'schedule'::text]))),
    CONSTRAINT schedule_source_is_known CHECK ((schedule_from = ANY (ARRAY['header'::text, 'default'::text, 'none'::text])))
);

COMMENT ON TABLE ql3.pull_changes IS 'Each row says what a pull did to one task: add, archive, restore, move, recognise or schedule.';

COMMENT ON COLUMN ql3.pull_changes.schedule_from IS 'This says where the task''s new schedule came from. It is null if the pull left the schedule alone, or if release 0.2.0 added the task.';

CREATE VIEW ql3.given_schedules AS
 SELECT pull.audit_key,
    pull.project_id,
    pull.subscription_id,
    pull.pull_no,
    task.task_key,
    planned.script,
    planned.schedule_from,
    task.revision,
    ( SELECT trigger_revisions.expression
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision) AND trigger_revisions.enabled)) AS expression
   FROM (ql3.pulls pull
     JOIN ql3.pull_changes planned USING (audit_key)),
    LATERAL ( SELECT task_revisions.task_key,
            task_revisions.revision
           FROM ql3.task_revisions
          WHERE ((task_revisions.audit_key = pull.audit_key) AND (task_revisions.task_key = ( SELECT tasks.task_key
                   FROM ql3.tasks
                  WHERE ((tasks.project_id = pull.project_id) AND (tasks.task_id = planned.task_id)))))
         OFFSET 0) task
  WHERE ((planned.schedule_from <> 'header'::text) OR ((planned.schedule_from = 'header'::text) AND (planned.change <> 'add'::text)));

COMMENT ON VIEW ql3.given_schedules IS 'This view shows each schedule that a pull gave, but for those that new tasks had from their headers.';

CREATE TABLE ql3.pull_moves (
    audit_key bigint NOT NULL,
    old_path text NOT NULL COLLATE pg_catalog."C",
    new_path text NOT NULL COLLATE pg_catalog."C",
    is_folder boolean NOT NULL,
    is_shared boolean NOT NULL,
    CONSTRAINT moved_path_is_text CHECK (((new_path !~ '["''`\x5c\x01-\x1f]'::text) AND (NOT (is_folder AND (new_path ~ '[] !#$&()*;<>?[{|}]'::text)))))
);

COMMENT ON TABLE ql3.pull_moves IS 'Each row is a folder or a script that a pull found under a new name. The folder moves first, so a script''s old path is in the new folder.';

COMMENT ON COLUMN ql3.pull_moves.is_shared IS 'Another subscription stays at the old path.';

CREATE VIEW ql3.subscription_heads AS
 SELECT subscription.project_id,
    subscription.subscription_id,
    subscription.revision,
    subscription.legacy_created_at,
    subscription.name,
    subscription.alias,
    subscription.kind,
    subscription.url,
    subscription.branch,
    subscription.whitelist,
    subscription.blacklist,
    subscription.dependences,
    subscription.extensions,
    subscription.schedule,
    subscription.enabled,
    subscription.spec_json,
    subscription.audit_key,
    subscription.removed,
    subscription.adds_tasks,
    subscription.archives_tasks,
    subscription.is_pulled,
    subscription.needs_review,
    subscription.is_held,
    subscription.pinned_commit,
    subscription.gives_default_schedule,
    event.occurred_at_ms AS created_at_ms
   FROM (( SELECT DISTINCT ON (subscription_revisions.project_id, subscription_revisions.subscription_id) subscription_revisions.project_id,
            subscription_revisions.subscription_id,
            subscription_revisions.revision,
            subscription_revisions.legacy_created_at,
            subscription_revisions.name,
            subscription_revisions.alias,
            subscription_revisions.kind,
            subscription_revisions.url,
            subscription_revisions.branch,
            subscription_revisions.whitelist,
            subscription_revisions.blacklist,
            subscription_revisions.dependences,
            subscription_revisions.extensions,
            subscription_revisions.schedule,
            subscription_revisions.enabled,
            subscription_revisions.spec_json,
            subscription_revisions.audit_key,
            subscription_revisions.removed,
            subscription_revisions.adds_tasks,
            subscription_revisions.archives_tasks,
            subscription_revisions.is_pulled,
            subscription_revisions.needs_review,
            subscription_revisions.is_held,
            subscription_revisions.pinned_commit,
            subscription_revisions.gives_default_schedule
           FROM ql3.subscription_revisions
          ORDER BY subscription_revisions.project_id, subscription_revisions.subscription_id, subscription_revisions.revision DESC) subscription
     JOIN ql3.audit_events event USING (audit_key))
  WHERE (NOT subscription.removed);

COMMENT ON VIEW ql3.subscription_heads IS 'This view shows the current revision of each subscription that is not removed, in every Project.';

CREATE VIEW ql3.pull_rules WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.subscription_id,
    COALESCE(head.adds_tasks, (setting.adds = 'true'::text)) AS adds,
    COALESCE(head.archives_tasks, (setting.archives = 'true'::text)) AS archives,
    COALESCE(NULLIF(head.extensions, ''::text), setting.extensions) AS extensions,
    setting.default_schedule,
    (setting.time_limit_ms)::bigint AS time_limit_ms
   FROM (ql3.subscription_heads head
     JOIN ( SELECT current_settings.project_id,
            max(current_settings.value) FILTER (WHERE (current_settings.name = 'pull-adds-tasks'::text)) AS adds,
            max(current_settings.value) FILTER (WHERE (current_settings.name = 'pull-archives-tasks'::text)) AS archives,
            max(current_settings.value) FILTER (WHERE (current_settings.name = 'pull-extensions'::text)) AS extensions,
            max(current_settings.value) FILTER (WHERE (current_settings.name = 'default-schedule'::text)) AS default_schedule,
            max(current_settings.value) FILTER (WHERE (current_settings.name = 'pull-time-limit'::text)) AS time_limit_ms
           FROM ql3.current_settings
          GROUP BY current_settings.project_id) setting USING (project_id))
  WHERE (head.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.pull_rules IS 'This view says how each subscription is pulled: by its own choices, or else by the settings.';

CREATE TABLE ql3.subscription_tasks (
    task_key bigint NOT NULL,
    subscription_id bigint NOT NULL,
    script text NOT NULL,
    audit_key bigint NOT NULL,
    CONSTRAINT script_length_in_range CHECK (((octet_length(script) >= 1) AND (octet_length(script) <= 4096)))
);

COMMENT ON TABLE ql3.subscription_tasks IS 'Each row names the script of a subscription that a task stands for.';

CREATE VIEW ql3.task_states AS
 SELECT task_revisions.task_key,
    task_revisions.execution_key,
    task_revisions.audit_key,
    task_revisions.revision,
    task_revisions.recipe_key,
    task_revisions.enabled,
    task_revisions.project_id,
    task_revisions.task_id,
    task_revisions.name,
    task_revisions.labels_json,
    task_revisions.mutation_id,
    task_revisions.content_digest,
    ((task_revisions.labels_json)::jsonb @> '{"cronledger/archived": "true"}'::jsonb) AS archived
   FROM ql3.task_revisions;

COMMENT ON VIEW ql3.task_states IS 'This view shows the state of each revision of a task. An archived task is disabled, and has the label cronledger/archived. Its digest covers that.';

CREATE VIEW ql3.task_subscriptions AS
 SELECT task.task_key,
    task.project_id,
    COALESCE(link.subscription_id, origin.subscription_id) AS subscription_id,
    link.script
   FROM ((ql3.tasks task
     LEFT JOIN ql3.subscription_tasks link USING (task_key))
     LEFT JOIN ql3.legacy_adoption_tasks origin USING (task_key));

COMMENT ON VIEW ql3.task_subscriptions IS 'This view gives each task its subscription, or null. An adopted task has the one that the panel gave it.';

CREATE VIEW ql3.task_scripts AS
 SELECT head.task_key,
    head.project_id,
    head.task_id,
    link.subscription_id,
    (
        CASE
            WHEN (link.script IS NOT NULL) THEN COALESCE(( SELECT planned.script
               FROM ql3.task_revisions revised,
                LATERAL ( SELECT pull_changes.script
                       FROM ql3.pull_changes
                      WHERE ((pull_changes.audit_key = revised.audit_key) AND (pull_changes.task_id = revised.task_id))
                     OFFSET 0) planned
              WHERE (revised.task_key = head.task_key)
              ORDER BY revised.revision DESC
             LIMIT 1), link.script)
            ELSE NULL::text
        END COLLATE "C") AS linked_script,
        CASE
            WHEN task.archived THEN ( SELECT (audit_events.operation ~~ 'subscription.%'::text)
               FROM (ql3.task_revisions
                 JOIN ql3.audit_events USING (audit_key))
              WHERE ((task_revisions.task_key = head.task_key) AND (task_revisions.revision = (1 + ( SELECT COALESCE(max(task_states.revision), 0) AS "coalesce"
                       FROM ql3.task_states
                      WHERE ((task_states.task_key = head.task_key) AND (NOT task_states.archived)))))))
            ELSE false
        END AS is_retired,
    task.archived,
    execution_revisions.kind,
    execution_revisions.spec_json,
    (regexp_replace(
        CASE execution_revisions.kind
            WHEN 'direct'::text THEN execution_revisions.command
            ELSE COALESCE("substring"(execution_revisions.command, '^task\s+(?:-m \S+\s+)?["'']?([^\s"'';&|>]+)'::text), ''::text)
        END, '^(/ql(/data)?/scripts|\.)/'::text, ''::text) COLLATE "C") AS script,
    (regexp_replace(
        CASE execution_revisions.kind
            WHEN 'direct'::text THEN execution_revisions.args_json
            ELSE ((' '::text || execution_revisions.command) || ' '::text)
        END, '[\s"'';&|>]((/ql(/data)?/scripts|\.)/)?'::text, ' '::text, 'g'::text) COLLATE "C") AS words
   FROM (((ql3.tasks head
     JOIN ql3.task_states task USING (task_key, revision))
     JOIN ql3.execution_revisions USING (execution_key))
     JOIN ql3.task_subscriptions link ON ((link.task_key = head.task_key)));

COMMENT ON VIEW ql3.task_scripts IS 'This view shows the script that each task starts with, and whether a subscription archived the task.';

CREATE VIEW ql3.pull_tasks AS
 WITH pull AS MATERIALIZED (
         SELECT pull.audit_key,
            pull.project_id,
            pull.subscription_id,
            pull.pull_no,
            pull.folder,
            ( SELECT pull_moves.old_path
                   FROM ql3.pull_moves
                  WHERE ((pull_moves.audit_key = pull.audit_key) AND pull_moves.is_folder)) AS old_folder,
            (EXISTS ( SELECT
                   FROM ql3.pull_moves
                  WHERE ((pull_moves.audit_key = pull.audit_key) AND pull_moves.is_shared))) AS is_shared
           FROM ql3.open_pull pull
        ), found AS MATERIALIZED (
         SELECT task.task_key,
            task.project_id,
            task.task_id,
            task.subscription_id,
            task.linked_script,
            task.is_retired,
            task.archived,
            task.kind,
            task.spec_json,
            task.script,
            task.words,
            pull.audit_key,
            pull.subscription_id AS puller_id,
            pull.pull_no,
            pull.folder,
            pull.old_folder,
            ((task.subscription_id = pull.subscription_id) IS TRUE) AS is_ours,
            COALESCE((task.subscription_id = pull.subscription_id), (NOT pull.is_shared)) AS follows
           FROM (pull
             JOIN ql3.task_scripts task USING (project_id))
        ), placed AS (
         SELECT found.task_key,
            found.project_id,
            found.task_id,
            found.subscription_id,
            found.linked_script,
            found.is_retired,
            found.archived,
            found.kind,
            found.spec_json,
            found.script,
            found.words,
            found.audit_key,
            found.puller_id,
            found.pull_no,
            found.folder,
            found.old_folder,
            found.is_ours,
            found.follows,
                CASE
                    WHEN (found.follows AND (strpos(found.script, (found.old_folder || '/'::text)) = 1)) THEN (found.folder || substr(found.script, (length(found.old_folder) + 1)))
                    ELSE found.script
                END AS script_there,
                CASE
                    WHEN (found.follows AND (strpos(found.linked_script, (found.old_folder || '/'::text)) = 1)) THEN (found.folder || substr(found.linked_script, (length(found.old_folder) + 1)))
                    ELSE found.linked_script
                END AS linked_there
           FROM found
        )
 SELECT placed.audit_key,
    placed.project_id,
    placed.puller_id,
    placed.pull_no,
    placed.folder,
    placed.old_folder,
    placed.task_key,
    placed.task_id,
    placed.subscription_id,
    placed.is_ours,
    placed.follows,
    placed.archived,
    placed.is_retired,
    placed.kind,
    placed.spec_json,
    placed.script AS old_script,
    placed.linked_script AS old_linked_script,
    COALESCE(( SELECT pull_moves.new_path
           FROM ql3.pull_moves
          WHERE (placed.follows AND (pull_moves.audit_key = placed.audit_key) AND (pull_moves.old_path = placed.script_there))), placed.script_there) AS script,
    COALESCE(( SELECT pull_moves.new_path
           FROM ql3.pull_moves
          WHERE (placed.follows AND (pull_moves.audit_key = placed.audit_key) AND (pull_moves.old_path = placed.linked_there))), placed.linked_there) AS linked_script,
        CASE
            WHEN (placed.follows AND (placed.old_folder IS NOT NULL)) THEN replace(placed.words, ((' '::text || placed.old_folder) || '/'::text), ((' '::text || placed.folder) || '/'::text))
            ELSE placed.words
        END AS words,
    ((placed.kind = 'shell'::text) OR (placed.words <> '[]'::text)) AS has_words
   FROM placed;

COMMENT ON VIEW ql3.pull_tasks IS 'This view shows each task of the open pull''s Project, with the script that it has after the moves.';

CREATE TABLE ql3.subscription_scripts (
    project_id text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    script text NOT NULL COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    schedule text,
    last_pull_no integer NOT NULL,
    is_default boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE ql3.subscription_scripts IS 'Each row is a script that a pull has found, as its header was last read.';

COMMENT ON COLUMN ql3.subscription_scripts.script IS 'Its path among the scripts.';

COMMENT ON COLUMN ql3.subscription_scripts.task_id IS 'The script''s task gets this id, if a pull adds one.';

COMMENT ON COLUMN ql3.subscription_scripts.schedule IS 'This is the schedule in the script''s header, or the default. It is null if the header''s cannot be read.';

COMMENT ON COLUMN ql3.subscription_scripts.is_default IS 'This is true if the script names no schedule.';

CREATE VIEW ql3.schedules_due AS
 WITH pull AS MATERIALIZED (
         SELECT open_pull.project_id,
            open_pull.subscription_id,
            open_pull.pull_no,
            subscription_heads.gives_default_schedule
           FROM (ql3.open_pull
             JOIN ql3.subscription_heads USING (project_id, subscription_id))
        )
 SELECT subscription_scripts.script,
    subscription_scripts.task_id,
        CASE
            WHEN (NOT subscription_scripts.is_default) THEN 'header'::text
            WHEN pull.gives_default_schedule THEN 'default'::text
            ELSE 'none'::text
        END AS schedule_from,
        CASE
            WHEN ((NOT subscription_scripts.is_default) OR pull.gives_default_schedule) THEN subscription_scripts.schedule
            ELSE NULL::text
        END AS expression
   FROM (pull
     JOIN ql3.subscription_scripts USING (project_id, subscription_id))
  WHERE ((subscription_scripts.last_pull_no = pull.pull_no) AND (subscription_scripts.schedule IS NOT NULL));

COMMENT ON VIEW ql3.schedules_due IS 'This view shows the schedule that each script of the open pull calls for, if it can be read.';

CREATE VIEW ql3.stand_in_schedules WITH (security_barrier='true') AS
 SELECT given.project_id,
    given.subscription_id,
    given.task_key,
    given.schedule_from,
    given.expression,
    ( SELECT task_scripts.linked_script
           FROM ql3.task_scripts
          WHERE ((task_scripts.task_key = given.task_key) AND (NOT task_scripts.archived))) AS live_script
   FROM ql3.given_schedules given
  WHERE ((given.schedule_from <> 'header'::text) AND (given.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])) AND (NOT (EXISTS ( SELECT
           FROM (ql3.task_revisions later
             JOIN ql3.change_sets USING (audit_key))
          WHERE ((later.task_key = given.task_key) AND (later.revision > given.revision) AND ((( SELECT pull_changes.schedule_from
                   FROM ql3.pull_changes
                  WHERE ((pull_changes.audit_key = later.audit_key) AND (pull_changes.task_id = later.task_id))) IS NOT NULL) OR (given.expression IS DISTINCT FROM ( SELECT string_agg(COALESCE(trigger_revisions.expression, trigger_revisions.kind), ','::text) AS string_agg
                   FROM ql3.trigger_revisions
                  WHERE ((trigger_revisions.task_key = later.task_key) AND (trigger_revisions.task_revision = later.revision) AND trigger_revisions.enabled)))))
         OFFSET 0))));

COMMENT ON VIEW ql3.stand_in_schedules IS 'This view lists the tasks that still have the default schedule, or none, as a pull left them.';

CREATE VIEW ql3.changes_due AS
 WITH pull AS MATERIALIZED (
         SELECT open_pull.audit_key,
            open_pull.project_id,
            open_pull.subscription_id,
            open_pull.pull_no,
            open_pull.folder,
            pull_rules.adds,
            pull_rules.archives
           FROM (ql3.open_pull
             JOIN ql3.pull_rules USING (project_id, subscription_id))
        ), placed AS MATERIALIZED (
         SELECT pull_tasks.audit_key,
            pull_tasks.project_id,
            pull_tasks.puller_id,
            pull_tasks.pull_no,
            pull_tasks.folder,
            pull_tasks.old_folder,
            pull_tasks.task_key,
            pull_tasks.task_id,
            pull_tasks.subscription_id,
            pull_tasks.is_ours,
            pull_tasks.follows,
            pull_tasks.archived,
            pull_tasks.is_retired,
            pull_tasks.kind,
            pull_tasks.spec_json,
            pull_tasks.old_script,
            pull_tasks.old_linked_script,
            pull_tasks.script,
            pull_tasks.linked_script,
            pull_tasks.words,
            pull_tasks.has_words
           FROM ql3.pull_tasks
        ), task AS MATERIALIZED (
         SELECT listed.audit_key,
            listed.project_id,
            listed.puller_id,
            listed.pull_no,
            listed.folder,
            listed.old_folder,
            listed.task_key,
            listed.task_id,
            listed.subscription_id,
            listed.is_ours,
            listed.follows,
            listed.archived,
            listed.is_retired,
            listed.kind,
            listed.spec_json,
            listed.old_script,
            listed.old_linked_script,
            listed.script,
            listed.linked_script,
            listed.words,
            listed.has_words,
            listed.last_pull_no,
            (listed.last_pull_no = listed.pull_no) AS is_present,
            ((listed.last_pull_no = (listed.pull_no - 1)) AND (listed.pull_no > 1)) AS has_just_gone,
            (starts_with(listed.script, (listed.folder || '/'::text)) AND ((listed.kind = 'direct'::text) OR ((substr(listed.script, (length(listed.folder) + 1)) ~~ '%.%'::text) AND (listed.script !~ '[$*\\]'::text)))) AS is_in_folder
           FROM ( SELECT placed.audit_key,
                    placed.project_id,
                    placed.puller_id,
                    placed.pull_no,
                    placed.folder,
                    placed.old_folder,
                    placed.task_key,
                    placed.task_id,
                    placed.subscription_id,
                    placed.is_ours,
                    placed.follows,
                    placed.archived,
                    placed.is_retired,
                    placed.kind,
                    placed.spec_json,
                    placed.old_script,
                    placed.old_linked_script,
                    placed.script,
                    placed.linked_script,
                    placed.words,
                    placed.has_words,
                    GREATEST(COALESCE(( SELECT subscription_scripts.last_pull_no
                           FROM ql3.subscription_scripts
                          WHERE ((subscription_scripts.project_id = placed.project_id) AND (subscription_scripts.subscription_id = placed.puller_id) AND (subscription_scripts.script = placed.script))), 0), COALESCE(( SELECT subscription_scripts.last_pull_no
                           FROM ql3.subscription_scripts
                          WHERE ((subscription_scripts.project_id = placed.project_id) AND (subscription_scripts.subscription_id = placed.puller_id) AND (subscription_scripts.script = placed.old_script) AND (placed.old_script <> placed.script))), 0)) AS last_pull_no
                   FROM placed
                 OFFSET 0) listed
        ), line AS MATERIALIZED (
         SELECT task.words
           FROM task
          WHERE ((strpos(task.words, COALESCE(NULLIF(task.folder, ''::text), 'raw_'::text)) > 0) AND (task.is_ours OR (NOT task.is_retired)))
        ), verdict AS MATERIALIZED (
         SELECT task.task_key,
            task.task_id,
            task.script,
            task.linked_script,
            task.archived,
                CASE
                    WHEN (pull.archives AND (NOT task.archived) AND (NOT task.is_present) AND task.follows AND
                    CASE
                        WHEN task.is_ours THEN COALESCE((task.script = task.linked_script), (task.is_in_folder OR task.has_just_gone))
                        ELSE task.has_just_gone
                    END AND (NOT (EXISTS ( SELECT
                       FROM (ql3.task_states archival
                         JOIN ql3.task_revisions next ON (((next.task_key = archival.task_key) AND (next.revision = (archival.revision + 1)))))
                      WHERE ((archival.task_key = task.task_key) AND archival.archived AND (next.audit_key > ( SELECT pulls.audit_key
                               FROM ql3.pulls
                              WHERE ((pulls.project_id = pull.project_id) AND (pulls.subscription_id = pull.subscription_id) AND (pulls.pull_no = (task.last_pull_no + 1)))))))))) THEN 'archive'::text
                    WHEN (pull.adds AND task.is_ours AND task.is_retired AND task.is_present AND (NOT (task.script IN ( SELECT task_1.script
                       FROM task task_1
                      WHERE (task_1.is_ours AND (NOT task_1.archived) AND (task_1.script = task_1.linked_script)))))) THEN 'restore'::text
                    WHEN (task.follows AND ((task.script <> task.old_script) OR (task.linked_script <> task.old_linked_script) OR (strpos(replace(replace(task.spec_json, '"'::text, '/'::text), ' '::text, '/'::text), (task.old_folder || '/'::text)) > 0) OR (task.has_words AND (EXISTS ( SELECT
                       FROM ql3.pull_moves
                      WHERE ((pull_moves.audit_key = pull.audit_key) AND (NOT pull_moves.is_folder) AND (strpos(task.words, ((' '::text || pull_moves.old_path) || ' '::text)) > 0))))))) THEN 'move'::text
                    ELSE NULL::text
                END AS change
           FROM pull,
            task
        ), stand_in AS MATERIALIZED (
         SELECT stand_in_schedules.task_key,
            stand_in_schedules.schedule_from
           FROM (pull
             JOIN ql3.stand_in_schedules USING (project_id, subscription_id))
        ), scheduled AS MATERIALIZED (
         SELECT verdict.task_key,
            verdict.task_id,
            verdict.script,
            verdict.linked_script,
            verdict.archived,
            verdict.change,
                CASE
                    WHEN ((verdict.script = verdict.linked_script) AND ((NOT verdict.archived) OR (verdict.change = 'restore'::text)) AND (verdict.task_key IN ( SELECT stand_in.task_key
                       FROM stand_in))) THEN ( SELECT schedules_due.schedule_from
                       FROM ql3.schedules_due
                      WHERE (schedules_due.script = verdict.script))
                    ELSE NULL::text
                END AS due_from
           FROM verdict
        ), rescheduled AS MATERIALIZED (
         SELECT scheduled.task_key,
            scheduled.task_id,
            scheduled.script,
            scheduled.linked_script,
            scheduled.archived,
            scheduled.change,
            scheduled.due_from,
                CASE
                    WHEN ((scheduled.due_from IS NOT NULL) AND (NOT ((scheduled.task_key, scheduled.due_from) IN ( SELECT stand_in.task_key,
                        stand_in.schedule_from
                       FROM stand_in)))) THEN scheduled.due_from
                    ELSE NULL::text
                END AS schedule_from
           FROM scheduled
        )
 SELECT 'add'::text AS change,
    listed.script,
    listed.schedule_from,
    (listed.task_id ||
        CASE
            WHEN (EXISTS ( SELECT
               FROM ql3.tasks
              WHERE ((tasks.project_id = pull.project_id) AND (tasks.task_id = listed.task_id)))) THEN ('-'::text || pull.pull_no)
            ELSE ''::text
        END) AS task_id
   FROM (pull
     CROSS JOIN ql3.schedules_due listed)
  WHERE (pull.adds AND (listed.task_id <> ''::text) AND (NOT (listed.script IN ( SELECT task.script
           FROM task
          WHERE (task.is_ours OR (NOT task.is_retired))))) AND (NOT (listed.script IN ( SELECT task.linked_script
           FROM task
          WHERE (task.is_ours AND (task.linked_script IS NOT NULL))))) AND (NOT (EXISTS ( SELECT
           FROM line
          WHERE (strpos(line.words, ((' '::text || listed.script) || ' '::text)) > 0)))) AND (NOT (EXISTS ( SELECT
           FROM ql3.pull_moves
          WHERE ((pull_moves.audit_key = pull.audit_key) AND (pull_moves.new_path = listed.script) AND ((pull.folder <> ''::text) OR ((EXISTS ( SELECT
                   FROM line
                  WHERE (strpos(line.words, ((' '::text || pull_moves.old_path) || ' '::text)) > 0))) AND (NOT pull_moves.is_shared))))))))
UNION ALL
 SELECT COALESCE(rescheduled.change, 'schedule'::text) AS change,
        CASE rescheduled.change
            WHEN 'move'::text THEN COALESCE(rescheduled.linked_script, rescheduled.script)
            ELSE rescheduled.script
        END AS script,
    rescheduled.schedule_from,
    rescheduled.task_id
   FROM rescheduled
  WHERE ((rescheduled.change IS NOT NULL) OR (rescheduled.schedule_from IS NOT NULL))
UNION ALL
 SELECT 'recognise'::text AS change,
    task.script,
    NULL::text AS schedule_from,
    min(task.task_id) AS task_id
   FROM task
  WHERE (task.is_present AND (task.subscription_id IS NULL) AND (NOT task.archived) AND (NOT (task.script IN ( SELECT task_1.script
           FROM task task_1
          WHERE task_1.is_ours))) AND (NOT (task.task_id IN ( SELECT verdict.task_id
           FROM verdict
          WHERE (verdict.change IS NOT NULL)))))
  GROUP BY task.script;

COMMENT ON VIEW ql3.changes_due IS 'This view lists the changes that the open pull is to make to tasks. A task that is there keeps its name and all else, and its schedule unless that is in stand_in_schedules.';

CREATE VIEW ql3.channel_overview WITH (security_barrier='true') AS
 SELECT channels.project_id,
    channels.channel AS name,
    given.created_by,
    given.created_at_ms,
    ( SELECT count(*) AS count
           FROM ql3.notifications
          WHERE ((notifications.project_id = channels.project_id) AND (notifications.channel = channels.channel) AND (notifications.state = 'queued'::text))) AS queued,
    newest.tried_at_ms,
    newest.error
   FROM ((ql3.channels
     CROSS JOIN LATERAL ( SELECT secret_history.created_by,
            secret_history.created_at_ms
           FROM ql3.secret_history
          WHERE ((secret_history.project_id = channels.project_id) AND (secret_history.kind = 'channel'::text) AND (secret_history.name = channels.channel) AND (secret_history.operation = 'channel.set'::text))
          ORDER BY secret_history.revision DESC
         LIMIT 1) given)
     LEFT JOIN LATERAL ( SELECT notifications.tried_at_ms,
            notifications.error
           FROM ql3.notifications
          WHERE ((notifications.project_id = channels.project_id) AND (notifications.channel = channels.channel) AND (notifications.tried_at_ms >= given.created_at_ms))
          ORDER BY notifications.tried_at_ms DESC, notifications.notification_id DESC
         LIMIT 1) newest ON (true))
  WHERE (channels.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.channel_overview IS 'This view shows each channel, with how the last attempt went since the channel was given its address.';

CREATE VIEW ql3.channel_secrets AS
 SELECT channels.secret_ref
   FROM ql3.channels;

COMMENT ON VIEW ql3.channel_secrets IS 'This view lists a reference to each channel''s address, which a node reads ahead of an outage of Vault.';

CREATE VIEW ql3.last_pulls AS
 SELECT DISTINCT ON (pulls.project_id, pulls.subscription_id) pulls.project_id,
    pulls.subscription_id,
    pulls.pull_no,
    pulls.commit_id,
    pulls.folder,
    pulls.content_digest,
    pulls.script_count,
    pulls.audit_key
   FROM ql3.pulls
  ORDER BY pulls.project_id, pulls.subscription_id, pulls.pull_no DESC;

COMMENT ON VIEW ql3.last_pulls IS 'This view shows the newest pull of each subscription.';

CREATE VIEW ql3.checkouts WITH (security_barrier='true') AS
 SELECT ranked.project_id,
    ranked.place,
    ranked.is_file,
    ranked.subscription_id,
    ranked.commit_id,
    ranked.is_unfinished,
    ranked.is_being_pulled,
    ranked.is_removed
   FROM ( SELECT pulled.project_id,
            pulled.subscription_id,
            pulled.commit_id,
            pulled.audit_key,
            pulled.is_file,
            pulled.place,
            pulled.is_unfinished,
            pulled.is_being_pulled,
            pulled.is_removed,
            row_number() OVER (PARTITION BY pulled.project_id, pulled.place ORDER BY pulled.is_removed, pulled.audit_key DESC) AS turn
           FROM ( SELECT pull.project_id,
                    pull.subscription_id,
                    pull.commit_id,
                    pull.audit_key,
                    (pull.folder = ''::text) AS is_file,
                    COALESCE(NULLIF(pull.folder, ''::text), ( SELECT min(subscription_scripts.script) AS min
                           FROM ql3.subscription_scripts
                          WHERE ((subscription_scripts.project_id = pull.project_id) AND (subscription_scripts.subscription_id = pull.subscription_id) AND (subscription_scripts.last_pull_no = pull.pull_no)))) AS place,
                    COALESCE(( SELECT ((min(pull_attempts.started_at_ms) <= audit_events.occurred_at_ms) AND (COALESCE(max(pull_attempts.pull_no), 0) < pull.pull_no))
                           FROM ql3.pull_attempts
                          WHERE ((pull_attempts.project_id = pull.project_id) AND (pull_attempts.subscription_id = pull.subscription_id))), false) AS is_unfinished,
                    (EXISTS ( SELECT
                           FROM ql3.pull_attempts,
                            ql3.clock
                          WHERE ((pull_attempts.project_id = pull.project_id) AND (pull_attempts.subscription_id = pull.subscription_id) AND (pull_attempts.state = 'running'::text) AND ((clock.now_ms >= pull_attempts.started_at_ms) AND (clock.now_ms <= pull_attempts.lease_until_ms))))) AS is_being_pulled,
                    (EXISTS ( SELECT
                           FROM ql3.subscription_revisions
                          WHERE ((subscription_revisions.project_id = pull.project_id) AND (subscription_revisions.subscription_id = pull.subscription_id) AND subscription_revisions.removed AND (subscription_revisions.audit_key > pull.audit_key)))) AS is_removed
                   FROM (ql3.last_pulls pull
                     JOIN ql3.audit_events USING (audit_key, project_id))) pulled) ranked
  WHERE ((ranked.turn = 1) AND (ranked.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])));

COMMENT ON VIEW ql3.checkouts IS 'This view gives each folder or single file of a subscription the commit that its checkout must have: that of the newest pull there. A pull is unfinished until an attempt has ended with its files in place. A removed subscription counts only where no other has pulled.';

CREATE VIEW ql3.checkpoint_history AS
 SELECT checkpoints.key_id,
    checkpoints.checkpoint_no,
    checkpoints.digest,
    audit_events.subject_id AS made_by,
    checkpoints.made_at_ms,
    to_timestamp((((checkpoints.made_at_ms)::numeric / 1000.0))::double precision) AS made_at,
    checkpoints.accepts_loss,
    checkpoints.audit_key,
    audit_events.event_id
   FROM (ql3.checkpoints
     LEFT JOIN ql3.audit_events USING (audit_key));

COMMENT ON VIEW ql3.checkpoint_history IS 'This view shows each checkpoint, with who made it and when. Only `verify` can check a digest.';

CREATE VIEW ql3.checkpoint_operations AS
 SELECT "*VALUES*".column1 AS operation
   FROM (VALUES ('ledger.checkpoint'::text), ('ledger.keep'::text), ('ledger.accept_loss'::text)) "*VALUES*";

COMMENT ON VIEW ql3.checkpoint_operations IS 'This view lists the operations that begin a checkpoint. Their target is the key''s id.';

CREATE VIEW ql3.checkpoint_standings WITH (security_barrier='true') AS
 SELECT chain.key_id,
    chain.checkpoint_no,
    chain.digest,
    chain.has_news,
    (chain.has_news AND COALESCE((abs((clock.now_ms - chain.made_at_ms)) >= 86400000), true)) AS is_due
   FROM ( SELECT known.key_id,
            COALESCE(newest.checkpoint_no, (0)::bigint) AS checkpoint_no,
            newest.digest,
            newest.made_at_ms,
            ((newest.digest IS NULL) OR (newest.gaps_json <> '[]'::text) OR (newest.audit_key < ( SELECT max(audit_events.audit_key) AS max
                   FROM ql3.audit_events))) AS has_news
           FROM (ql3.checkpoint_keys known
             LEFT JOIN ql3.checkpoints newest ON (((newest.key_id = known.key_id) AND (newest.checkpoint_no = ( SELECT max(checkpoints.checkpoint_no) AS max
                   FROM ql3.checkpoints
                  WHERE (checkpoints.key_id = known.key_id))))))) chain,
    ql3.clock
  WHERE ( SELECT ql3.may_read_checkpoints() AS may_read_checkpoints);

COMMENT ON VIEW ql3.checkpoint_standings IS 'This view shows each key''s newest checkpoint, whether anything has happened since, and whether the daily one is due.';

CREATE TABLE ql3.clock_mark (
    latest_ms bigint NOT NULL,
    corrections integer NOT NULL,
    stepped_at_ms bigint
);

ALTER TABLE ONLY ql3.clock_mark REPLICA IDENTITY FULL;

COMMENT ON TABLE ql3.clock_mark IS 'This table has one row: the latest time at which a schedule was settled or planned.';

COMMENT ON COLUMN ql3.clock_mark.corrections IS 'This counts the corrections of the clock. A node that sees it change plans its schedules again.';

COMMENT ON COLUMN ql3.clock_mark.stepped_at_ms IS 'When a node last saw the clock jump, either way.';

CREATE VIEW ql3.clock_fault AS
 SELECT clock_mark.latest_ms,
    (clock_mark.latest_ms - clock.now_ms) AS behind_ms,
    to_timestamp((((clock_mark.latest_ms)::numeric / 1000.0))::double precision) AS latest
   FROM ql3.clock_mark,
    ql3.clock
  WHERE (clock_mark.latest_ms > (clock.now_ms + 5000));

COMMENT ON VIEW ql3.clock_fault IS 'This view has a row while the clock is behind a time that it has already shown.';

CREATE VIEW ql3.clock_correction AS
 SELECT current_authority.audit_key
   FROM ql3.current_authority,
    ql3.clock_fault
  WHERE (current_authority.operation = 'clock.correct'::text);

COMMENT ON VIEW ql3.clock_correction IS 'This view has a row while a correction of the clock is being made.';

CREATE TABLE ql3.cluster_legacy_env_migration_plans (
    plan_id text NOT NULL,
    mutation_id text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    plan_digest text NOT NULL,
    reconciliation_bundle_digest text NOT NULL,
    decision_digest text NOT NULL,
    candidate_set_digest text NOT NULL,
    source_row_count integer NOT NULL,
    active_row_count integer NOT NULL,
    disabled_row_count integer NOT NULL,
    effective_binding_count integer NOT NULL,
    secret_ref text NOT NULL,
    task_revision_set_digest text NOT NULL,
    trigger_revision_set_digest text NOT NULL,
    task_count integer NOT NULL,
    trigger_count integer NOT NULL,
    total_effective_bytes integer NOT NULL,
    planned_at_ms bigint NOT NULL,
    plan_json jsonb NOT NULL,
    CONSTRAINT ql3_cluster_legacy_env_plan_digest_check CHECK (((plan_digest ~ '^[0-9a-f]{64}$'::text) AND (reconciliation_bundle_digest ~ '^[0-9a-f]{64}$'::text) AND (decision_digest ~ '^[0-9a-f]{64}$'::text) AND (candidate_set_digest ~ '^[0-9a-f]{64}$'::text) AND (task_revision_set_digest ~ '^[0-9a-f]{64}$'::text) AND (trigger_revision_set_digest ~ '^[0-9a-f]{64}$'::text))),
    CONSTRAINT ql3_cluster_legacy_env_plan_identity_check CHECK (((plan_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$'::text) AND (mutation_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$'::text))),
    CONSTRAINT ql3_cluster_legacy_env_plan_json_check CHECK (((octet_length((plan_json)::text) <= 8192) AND ((plan_json)::text = (jsonb_build_object('schema', 'qinglong/cluster-legacy-env-migration-plan@v1', 'planId', plan_id, 'mutationId', mutation_id, 'projectId', project_id, 'plannedAtMs', planned_at_ms, 'planDigest', plan_digest, 'source', jsonb_build_object('reconciliationBundleDigest', reconciliation_bundle_digest, 'decisionDigest', decision_digest, 'candidateSetDigest', candidate_set_digest, 'sourceRowCount', source_row_count, 'activeRowCount', active_row_count, 'disabledRowCount', disabled_row_count, 'effectiveBindingCount', effective_binding_count), 'target', jsonb_build_object('secretRef', secret_ref, 'taskRevisionSetDigest', task_revision_set_digest, 'triggerRevisionSetDigest', trigger_revision_set_digest, 'taskCount', task_count, 'triggerCount', trigger_count, 'totalEffectiveBytes', total_effective_bytes)))::text))),
    CONSTRAINT ql3_cluster_legacy_env_plan_source_check CHECK (((source_row_count <= 100000) AND (disabled_row_count >= 0) AND (source_row_count = ((active_row_count)::bigint + disabled_row_count)) AND ((effective_binding_count >= 1) AND (effective_binding_count <= active_row_count)))),
    CONSTRAINT ql3_cluster_legacy_env_plan_target_check CHECK (((NOT (ql3.project_of_secret_ref(secret_ref) IS DISTINCT FROM project_id)) AND ((task_count >= 1) AND (task_count <= 100000)) AND ((trigger_count >= 0) AND (trigger_count <= 500000)) AND ((total_effective_bytes >= 1) AND (total_effective_bytes <= 65536)))),
    CONSTRAINT ql3_cluster_legacy_env_plan_time_check CHECK ((planned_at_ms >= 0))
);

COMMENT ON TABLE ql3.cluster_legacy_env_migration_plans IS 'Each row is a plan to migrate Envs, with digests, counts and one SecretRef. Inserting one audits it.';

CREATE VIEW ql3.code_settings AS
 SELECT known_settings.name,
    known_settings.kind
   FROM ql3.known_settings
  WHERE (known_settings.kind = ANY (ARRAY['mirror'::text, 'proxy'::text, 'key'::text]));

COMMENT ON VIEW ql3.code_settings IS 'This view lists the settings that decide what code runs. Only these may have a secret.';

CREATE VIEW ql3.concurrency_limits AS
 SELECT current_settings.project_id,
    (current_settings.value)::integer AS most
   FROM ql3.current_settings
  WHERE ((current_settings.name = 'concurrency'::text) AND current_settings.is_set);

COMMENT ON VIEW ql3.concurrency_limits IS 'This view lists the Projects that have the setting `concurrency`.';

ALTER TABLE ql3.context_recipes ALTER COLUMN recipe_key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.context_recipes_recipe_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.covered_rows_of_users AS
 SELECT event.audit_key,
    'audit_events'::text AS source,
    1 AS since,
    event.subject_id AS who,
        CASE
            WHEN event.is_about_a_user THEN event.target
            ELSE NULL::text
        END AS whom,
    json_build_array(event.event_id, event.operation, event.project_id,
        CASE
            WHEN (NOT event.is_about_a_user) THEN event.target
            ELSE NULL::text
        END, event.outcome, event.reason, event.project_version, event.binding_version, event.occurred_at_ms) AS fields
   FROM ( SELECT audit_events.audit_key,
            audit_events.event_id,
            audit_events.operation,
            audit_events.project_id,
            audit_events.subject_id,
            audit_events.target,
            audit_events.outcome,
            audit_events.reason,
            audit_events.project_version,
            audit_events.binding_version,
            audit_events.occurred_at_ms,
            audit_events.transaction_id,
            ((substr(audit_events.operation, 1, 5) = 'user.'::text) OR (audit_events.operation = ANY (ARRAY['role.grant'::text, 'role.revoke'::text]))) AS is_about_a_user
           FROM ql3.audit_events) event
UNION ALL
 SELECT COALESCE(subjects.audit_key, (0)::bigint) AS audit_key,
    'subjects'::text AS source,
    1 AS since,
    subjects.subject_id AS who,
    NULL::text AS whom,
    json_build_array(subjects.kind) AS fields
   FROM ql3.subjects
UNION ALL
 SELECT role_bindings.audit_key,
    'role_bindings'::text AS source,
    1 AS since,
    role_bindings.subject_id AS who,
    NULL::text AS whom,
    json_build_array(role_bindings.project_id, role_bindings.version, role_bindings.state, role_bindings.role) AS fields
   FROM ql3.role_bindings
UNION ALL
 SELECT password_revisions.audit_key,
    'password_revisions'::text AS source,
    1 AS since,
    password_revisions.subject_id AS who,
    NULL::text AS whom,
    json_build_array(password_revisions.revision, password_revisions.stretching, ql3.hex(password_revisions.secret_digest), ql3.hex(password_revisions.second_factor), length(password_revisions.second_factor), (password_revisions.from_session)::integer) AS fields
   FROM ql3.password_revisions;

COMMENT ON VIEW ql3.covered_rows_of_users IS 'This view lists the covered rows that name users. The names stand apart from the other fields, since `db copy` changes them.';

CREATE TABLE ql3.destroyed_secrets (
    secret_ref text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.destroyed_secrets IS 'Each row is a version of the Envs that was destroyed. Its file is removed after the commit, and its row in environments stays.';

CREATE TABLE ql3.dropped_script_versions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    origin text NOT NULL,
    digest text COLLATE pg_catalog."C",
    size integer,
    written_at_ms bigint,
    audit_key bigint NOT NULL,
    dropping_key bigint NOT NULL
);

COMMENT ON TABLE ql3.dropped_script_versions IS 'Each row was one of script_versions, until it expired.';

COMMENT ON COLUMN ql3.dropped_script_versions.dropping_key IS 'The audit key of the change that dropped it.';

CREATE TABLE ql3.env_plan_freezes (
    plan_key bigint NOT NULL,
    plan_id text NOT NULL,
    base_position integer NOT NULL
);

COMMENT ON TABLE ql3.env_plan_freezes IS 'Each row marks a plan as frozen. It is written after the plan''s items, and no item may follow it.';

COMMENT ON COLUMN ql3.env_plan_freezes.base_position IS 'This is the position of the Envs that the plan''s secret builds on.';

CREATE TABLE ql3.env_plan_items (
    plan_key bigint NOT NULL,
    task_key bigint NOT NULL,
    trigger_no integer NOT NULL,
    revision integer NOT NULL
);

COMMENT ON TABLE ql3.env_plan_items IS 'Each row is the head revision that an item had when its plan was made.';

COMMENT ON COLUMN ql3.env_plan_items.plan_key IS 'The audit_key of the plan''s event.';

CREATE TABLE ql3.env_receipts (
    audit_key bigint NOT NULL,
    task_key bigint NOT NULL,
    trigger_no integer NOT NULL,
    revision integer NOT NULL
);

COMMENT ON TABLE ql3.env_receipts IS 'Each row names the revision that a step appended to an item.';

CREATE TABLE ql3.environment_bases (
    project_id text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    base_position integer NOT NULL,
    depth integer NOT NULL,
    CONSTRAINT chain_of_bases_is_short CHECK (((depth >= 1) AND (depth <= 4)))
);

COMMENT ON TABLE ql3.environment_bases IS 'Each row says that the version at position stores only how it differs from the one at base_position.';

COMMENT ON COLUMN ql3.environment_bases.depth IS 'How many such steps lead to a version that is stored whole.';

CREATE TABLE ql3.followed_rows (
    task_key bigint NOT NULL,
    revision integer NOT NULL,
    source_digest bytea,
    field_digests_json text NOT NULL,
    is_gone boolean NOT NULL,
    CONSTRAINT field_digests_are_an_object CHECK ((jsonb_typeof((field_digests_json)::jsonb) = 'object'::text)),
    CONSTRAINT followed_digest_is_sha256 CHECK ((length(source_digest) = 32))
);

COMMENT ON TABLE ql3.followed_rows IS 'Each row says how the panel''s row stood when a revision followed it.';

COMMENT ON COLUMN ql3.followed_rows.source_digest IS 'This is the digest of the panel''s row. It is null if the row is gone, or was taken only in part.';

COMMENT ON COLUMN ql3.followed_rows.field_digests_json IS 'This object maps each field''s name to a digest, so it holds no command.';

CREATE TABLE ql3.local_legacy_env_migration_plans (
    plan_id text NOT NULL,
    mutation_id text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    plan_digest text NOT NULL,
    reconciliation_bundle_digest text NOT NULL,
    decision_digest text NOT NULL,
    candidate_set_digest text NOT NULL,
    source_row_count integer NOT NULL,
    active_row_count integer NOT NULL,
    disabled_row_count integer NOT NULL,
    effective_binding_count integer NOT NULL,
    secret_ref text NOT NULL,
    task_revision_set_digest text NOT NULL,
    trigger_revision_set_digest text NOT NULL,
    task_count integer NOT NULL,
    trigger_count integer NOT NULL,
    total_effective_bytes integer NOT NULL,
    planned_at_ms bigint NOT NULL,
    plan_json jsonb NOT NULL
);

COMMENT ON TABLE ql3.local_legacy_env_migration_plans IS 'This table holds the Env plans that `db copy` brought from a SQLite store.';

CREATE TABLE ql3.pulled_files (
    project_id text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    path text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint DEFAULT 0 NOT NULL,
    CONSTRAINT path_stays_among_the_scripts CHECK ((path !~ '^[/-]|(^|/)\.\.(/|$)'::text))
);

COMMENT ON TABLE ql3.pulled_files IS 'Each row is a content that a pull has put at a path. Any other that is found there is the owner''s.';

COMMENT ON COLUMN ql3.pulled_files.digest IS 'This is git''s digest of the blob.';

COMMENT ON COLUMN ql3.pulled_files.audit_key IS 'This is the event of the pull that first brought the file. It is 0 if release 0.2.0 pulled it.';

CREATE TABLE ql3.script_edit_revisions (
    project_id text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    subscription_id bigint,
    state text,
    digest text COLLATE pg_catalog."C",
    upstream text COLLATE pg_catalog."C",
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.script_edit_revisions IS 'Each row is one state of a row of script_edits. One with no state says that it was forgotten.';

CREATE TABLE ql3.task_edits (
    audit_key bigint NOT NULL,
    task_key bigint NOT NULL,
    revision integer NOT NULL
);

COMMENT ON TABLE ql3.task_edits IS 'Each row is a seal that release 0.1.0 gave to an edit of one task. The table takes no more rows.';

CREATE TABLE ql3.whole_copies (
    secret_ref text NOT NULL,
    copy_ref text NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.whole_copies IS 'Each row names a secret that holds a version''s rows once more, and needs no base. It is destroyed with the version.';

CREATE VIEW ql3.other_covered_rows AS
 SELECT task_revisions.audit_key,
    'task_revisions'::text AS source,
    1 AS since,
    json_build_array(task_revisions.task_key, task_revisions.revision, task_revisions.project_id, task_revisions.task_id, task_revisions.name, task_revisions.labels_json, (task_revisions.enabled)::integer, task_revisions.execution_key, task_revisions.recipe_key, ql3.hex(task_revisions.mutation_id), ql3.hex(task_revisions.content_digest)) AS fields
   FROM ql3.task_revisions
UNION ALL
 SELECT task.audit_key,
    'trigger_revisions'::text AS source,
    1 AS since,
    json_build_array(task.task_key, pinning.trigger_no, pinning.revision, pinning.task_revision, (pinning.enabled)::integer, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json, ql3.hex(pinning.mutation_id), ql3.hex(pinning.content_digest)) AS fields
   FROM (ql3.task_revisions task
     JOIN ql3.trigger_revisions pinning ON (((pinning.task_key = task.task_key) AND (pinning.task_revision = task.revision))))
UNION ALL
 SELECT task_revisions.audit_key,
    'execution_revisions'::text AS source,
    1 AS since,
    json_build_array(task_revisions.execution_key, execution_revisions.kind, execution_revisions.command, execution_revisions.args_json, execution_revisions.mode, execution_revisions.account_variable, execution_revisions.account_list, execution_revisions.timeout_ms, execution_revisions.before_hook, execution_revisions.after_hook, execution_revisions.work_dir, execution_revisions.log_name, execution_revisions.overlap, execution_revisions.spec_json) AS fields
   FROM (ql3.task_revisions
     JOIN ql3.execution_revisions USING (execution_key))
UNION ALL
 SELECT task_revisions.audit_key,
    'task_numbers'::text AS source,
    1 AS since,
    json_build_array(task_revisions.task_key, task_numbers.project_id, task_numbers.number) AS fields
   FROM (ql3.task_revisions
     JOIN ql3.task_numbers USING (task_key))
  WHERE (task_revisions.revision = 1)
UNION ALL
 SELECT task_revisions.audit_key,
    'followed_rows'::text AS source,
    1 AS since,
    json_build_array(task_revisions.task_key, task_revisions.revision, ql3.hex(followed_rows.source_digest), followed_rows.field_digests_json, (followed_rows.is_gone)::integer) AS fields
   FROM (ql3.task_revisions
     JOIN ql3.followed_rows USING (task_key, revision))
UNION ALL
 SELECT change_sets.audit_key,
    'change_sets'::text AS source,
    1 AS since,
    json_build_array(change_sets.task_count, change_sets.trigger_count, change_sets.subscription_count, change_sets.setting_count) AS fields
   FROM ql3.change_sets
UNION ALL
 SELECT task_edits.audit_key,
    'task_edits'::text AS source,
    1 AS since,
    json_build_array(task_edits.task_key, task_edits.revision) AS fields
   FROM ql3.task_edits
UNION ALL
 SELECT run_acts.audit_key,
    'run_acts'::text AS source,
    1 AS since,
    json_build_array(run_acts.run_id, run_acts.task_key, run_acts.task_revision, run_acts.request_key, run_acts.origin_key, run_acts.call_key) AS fields
   FROM ql3.run_acts
UNION ALL
 SELECT event_tasks.audit_key,
    'event_tasks'::text AS source,
    1 AS since,
    json_build_array(event_tasks.task_key) AS fields
   FROM ql3.event_tasks
UNION ALL
 SELECT legacy_adoptions.audit_key,
    'legacy_adoptions'::text AS source,
    1 AS since,
    json_build_array(legacy_adoptions.mutation_id, legacy_adoptions.decision_id, legacy_adoptions.project_id, legacy_adoptions.profile, ql3.hex(legacy_adoptions.plan_digest), ql3.hex(legacy_adoptions.inventory_digest), ql3.hex(legacy_adoptions.decision_set_digest), ql3.hex(legacy_adoptions.receipt_digest), ql3.hex(legacy_adoptions.authorization_file_digest), ql3.hex(legacy_adoptions.publication_digest), legacy_adoptions.row_count, legacy_adoptions.task_count, legacy_adoptions.trigger_count, legacy_adoptions.skipped_count, legacy_adoptions.subscription_count, legacy_adoptions.last_legacy_id, (legacy_adoptions.awaits_envs)::integer, legacy_adoptions.created_at_ms) AS fields
   FROM ql3.legacy_adoptions
UNION ALL
 SELECT legacy_adoption_tasks.audit_key,
    'legacy_adoption_tasks'::text AS source,
    1 AS since,
    json_build_array(legacy_adoption_tasks.task_key, legacy_adoption_tasks.row_ordinal, legacy_adoption_tasks.legacy_id, legacy_adoption_tasks.legacy_created_at, ql3.hex(legacy_adoption_tasks.source_digest), legacy_adoption_tasks.disposition, legacy_adoption_tasks.subscription_id) AS fields
   FROM ql3.legacy_adoption_tasks
UNION ALL
 SELECT audit_events.audit_key,
    'env_plans'::text AS source,
    1 AS since,
    json_build_array(plan.plan_id, plan.mutation_id, plan.project_id, plan.plan_digest, plan.reconciliation_bundle_digest, plan.decision_digest, plan.candidate_set_digest, plan.source_row_count, plan.active_row_count, plan.disabled_row_count, plan.effective_binding_count, plan.secret_ref, plan.task_revision_set_digest, plan.trigger_revision_set_digest, plan.task_count, plan.trigger_count, plan.total_effective_bytes, plan.planned_at_ms) AS fields
   FROM (( SELECT cluster_legacy_env_migration_plans.plan_id,
            cluster_legacy_env_migration_plans.mutation_id,
            cluster_legacy_env_migration_plans.project_id,
            cluster_legacy_env_migration_plans.plan_digest,
            cluster_legacy_env_migration_plans.reconciliation_bundle_digest,
            cluster_legacy_env_migration_plans.decision_digest,
            cluster_legacy_env_migration_plans.candidate_set_digest,
            cluster_legacy_env_migration_plans.source_row_count,
            cluster_legacy_env_migration_plans.active_row_count,
            cluster_legacy_env_migration_plans.disabled_row_count,
            cluster_legacy_env_migration_plans.effective_binding_count,
            cluster_legacy_env_migration_plans.secret_ref,
            cluster_legacy_env_migration_plans.task_revision_set_digest,
            cluster_legacy_env_migration_plans.trigger_revision_set_digest,
            cluster_legacy_env_migration_plans.task_count,
            cluster_legacy_env_migration_plans.trigger_count,
            cluster_legacy_env_migration_plans.total_effective_bytes,
            cluster_legacy_env_migration_plans.planned_at_ms,
            cluster_legacy_env_migration_plans.plan_json
           FROM ql3.cluster_legacy_env_migration_plans
        UNION ALL
         SELECT local_legacy_env_migration_plans.plan_id,
            local_legacy_env_migration_plans.mutation_id,
            local_legacy_env_migration_plans.project_id,
            local_legacy_env_migration_plans.plan_digest,
            local_legacy_env_migration_plans.reconciliation_bundle_digest,
            local_legacy_env_migration_plans.decision_digest,
            local_legacy_env_migration_plans.candidate_set_digest,
            local_legacy_env_migration_plans.source_row_count,
            local_legacy_env_migration_plans.active_row_count,
            local_legacy_env_migration_plans.disabled_row_count,
            local_legacy_env_migration_plans.effective_binding_count,
            local_legacy_env_migration_plans.secret_ref,
            local_legacy_env_migration_plans.task_revision_set_digest,
            local_legacy_env_migration_plans.trigger_revision_set_digest,
            local_legacy_env_migration_plans.task_count,
            local_legacy_env_migration_plans.trigger_count,
            local_legacy_env_migration_plans.total_effective_bytes,
            local_legacy_env_migration_plans.planned_at_ms,
            local_legacy_env_migration_plans.plan_json
           FROM ql3.local_legacy_env_migration_plans) plan
     JOIN ql3.audit_events USING (project_id))
  WHERE ((audit_events.target = plan.plan_id) AND (audit_events.operation = 'env.plan'::text) AND (audit_events.outcome = 'allowed'::text))
UNION ALL
 SELECT env_plan_items.plan_key AS audit_key,
    'env_plan_items'::text AS source,
    1 AS since,
    json_build_array(env_plan_items.task_key, env_plan_items.trigger_no, env_plan_items.revision) AS fields
   FROM ql3.env_plan_items
UNION ALL
 SELECT env_plan_freezes.plan_key AS audit_key,
    'env_plan_freezes'::text AS source,
    1 AS since,
    json_build_array(env_plan_freezes.plan_id, env_plan_freezes.base_position) AS fields
   FROM ql3.env_plan_freezes
UNION ALL
 SELECT env_steps.audit_key,
    'env_steps'::text AS source,
    1 AS since,
    json_build_array(env_steps.plan_key, env_steps.operation, env_steps.task_count, env_steps.trigger_count, env_steps.created_at_ms) AS fields
   FROM ql3.env_steps
UNION ALL
 SELECT env_receipts.audit_key,
    'env_receipts'::text AS source,
    1 AS since,
    json_build_array(env_receipts.task_key, env_receipts.trigger_no, env_receipts.revision) AS fields
   FROM ql3.env_receipts
UNION ALL
 SELECT environments.audit_key,
    'environments'::text AS source,
    1 AS since,
    json_build_array(environments.project_id, environments."position", environments.secret_ref, environments.recipe_key) AS fields
   FROM ql3.environments
UNION ALL
 SELECT environments.audit_key,
    'environment_bases'::text AS source,
    1 AS since,
    json_build_array(environments.project_id, environments."position", environment_bases.base_position, environment_bases.depth) AS fields
   FROM (ql3.environments
     JOIN ql3.environment_bases USING (project_id, "position"))
UNION ALL
 SELECT environments.audit_key,
    'context_recipes'::text AS source,
    1 AS since,
    json_build_array(environments.recipe_key, recipe.secret_ref, recipe.recipe_json) AS fields
   FROM (ql3.environments
     JOIN ql3.context_recipes recipe USING (recipe_key))
UNION ALL
 SELECT (0)::bigint AS audit_key,
    'context_recipes'::text AS source,
    1 AS since,
    json_build_array(context_recipes.recipe_key, context_recipes.secret_ref, context_recipes.recipe_json) AS fields
   FROM ql3.context_recipes
  WHERE (context_recipes.recipe_key = 1)
UNION ALL
 SELECT secret_revisions.audit_key,
    'secret_revisions'::text AS source,
    1 AS since,
    json_build_array(secret_revisions.project_id, secret_revisions.kind, secret_revisions.name, secret_revisions.revision, secret_revisions.secret_ref) AS fields
   FROM ql3.secret_revisions
UNION ALL
 SELECT destroyed_secrets.audit_key,
    'destroyed_secrets'::text AS source,
    1 AS since,
    json_build_array(destroyed_secrets.secret_ref, destroyed_secrets.project_id) AS fields
   FROM ql3.destroyed_secrets
UNION ALL
 SELECT whole_copies.audit_key,
    'whole_copies'::text AS source,
    1 AS since,
    json_build_array(whole_copies.secret_ref, whole_copies.copy_ref, whole_copies.project_id) AS fields
   FROM ql3.whole_copies
UNION ALL
 SELECT subscription_revisions.audit_key,
    'subscription_revisions'::text AS source,
    1 AS since,
    json_build_array(subscription_revisions.project_id, subscription_revisions.subscription_id, subscription_revisions.revision, subscription_revisions.legacy_created_at, subscription_revisions.name, subscription_revisions.alias, subscription_revisions.kind, subscription_revisions.url, subscription_revisions.branch, subscription_revisions.whitelist, subscription_revisions.blacklist, subscription_revisions.dependences, subscription_revisions.extensions, subscription_revisions.schedule, (subscription_revisions.enabled)::integer, subscription_revisions.spec_json, (subscription_revisions.removed)::integer, (subscription_revisions.adds_tasks)::integer, (subscription_revisions.archives_tasks)::integer, (subscription_revisions.is_pulled)::integer, (subscription_revisions.needs_review)::integer, (subscription_revisions.is_held)::integer, subscription_revisions.pinned_commit, (subscription_revisions.gives_default_schedule)::integer) AS fields
   FROM ql3.subscription_revisions
UNION ALL
 SELECT subscription_tasks.audit_key,
    'subscription_tasks'::text AS source,
    1 AS since,
    json_build_array(subscription_tasks.task_key, subscription_tasks.subscription_id, subscription_tasks.script) AS fields
   FROM ql3.subscription_tasks
UNION ALL
 SELECT pulls.audit_key,
    'pulls'::text AS source,
    1 AS since,
    json_build_array(pulls.project_id, pulls.subscription_id, pulls.pull_no, pulls.commit_id, pulls.folder, ql3.hex(pulls.content_digest), pulls.script_count) AS fields
   FROM ql3.pulls
UNION ALL
 SELECT pull_changes.audit_key,
    'pull_changes'::text AS source,
    1 AS since,
    json_build_array(pull_changes.task_id, pull_changes.change, pull_changes.script, pull_changes.schedule_from) AS fields
   FROM ql3.pull_changes
UNION ALL
 SELECT pull_moves.audit_key,
    'pull_moves'::text AS source,
    1 AS since,
    json_build_array(pull_moves.old_path, pull_moves.new_path, (pull_moves.is_folder)::integer, (pull_moves.is_shared)::integer) AS fields
   FROM ql3.pull_moves
UNION ALL
 SELECT pulled_files.audit_key,
    'pulled_files'::text AS source,
    1 AS since,
    json_build_array(pulled_files.project_id, pulled_files.subscription_id, pulled_files.path, pulled_files.digest) AS fields
   FROM ql3.pulled_files
UNION ALL
 SELECT script_versions.audit_key,
    'script_versions'::text AS source,
    1 AS since,
    json_build_array(script_versions.project_id, script_versions.path, script_versions.version, script_versions.origin, script_versions.digest, script_versions.size, script_versions.written_at_ms) AS fields
   FROM ql3.script_versions
UNION ALL
 SELECT dropped_script_versions.audit_key,
    'script_versions'::text AS source,
    1 AS since,
    json_build_array(dropped_script_versions.project_id, dropped_script_versions.path, dropped_script_versions.version, dropped_script_versions.origin, dropped_script_versions.digest, dropped_script_versions.size, dropped_script_versions.written_at_ms) AS fields
   FROM ql3.dropped_script_versions
UNION ALL
 SELECT dropped_script_versions.dropping_key AS audit_key,
    'dropped_script_versions'::text AS source,
    1 AS since,
    json_build_array(dropped_script_versions.project_id, dropped_script_versions.path, dropped_script_versions.version) AS fields
   FROM ql3.dropped_script_versions
UNION ALL
 SELECT script_edit_revisions.audit_key,
    'script_edit_revisions'::text AS source,
    1 AS since,
    json_build_array(script_edit_revisions.project_id, script_edit_revisions.path, script_edit_revisions.revision, script_edit_revisions.subscription_id, script_edit_revisions.state, script_edit_revisions.digest, script_edit_revisions.upstream) AS fields
   FROM ql3.script_edit_revisions
UNION ALL
 SELECT setting_revisions.audit_key,
    'setting_revisions'::text AS source,
    1 AS since,
    json_build_array(setting_revisions.project_id, setting_revisions.name, setting_revisions.revision, setting_revisions.value, setting_revisions.secret_name) AS fields
   FROM ql3.setting_revisions
UNION ALL
 SELECT library_revisions.audit_key,
    'library_revisions'::text AS source,
    1 AS since,
    json_build_array(library_revisions.project_id, library_revisions.kind, library_revisions.name, library_revisions.revision, (library_revisions.is_listed)::integer) AS fields
   FROM ql3.library_revisions
UNION ALL
 SELECT backup_schedules.audit_key,
    'backup_schedules'::text AS source,
    1 AS since,
    json_build_array(backup_schedules.revision, backup_schedules.schedule, backup_schedules.timezone, backup_schedules.folder, backup_schedules.keep, backup_schedules.passphrase_id) AS fields
   FROM ql3.backup_schedules
UNION ALL
 SELECT app_revisions.audit_key,
    'app_revisions'::text AS source,
    1 AS since,
    json_build_array(app_revisions.project_id, app_revisions.name, app_revisions.revision, app_revisions.client_id, ql3.hex(app_revisions.secret_digest), app_revisions.scopes, app_revisions.token_days) AS fields
   FROM ql3.app_revisions
UNION ALL
 SELECT grant_revisions.audit_key,
    'grant_revisions'::text AS source,
    1 AS since,
    json_build_array(grant_revisions.project_id, grant_revisions.holder, grant_revisions.kind, grant_revisions.item, grant_revisions.revision, (grant_revisions.is_granted)::integer, grant_revisions.sealed_name) AS fields
   FROM ql3.grant_revisions;

COMMENT ON VIEW ql3.other_covered_rows IS 'This view lists the covered rows that name no user.';

CREATE VIEW ql3.covered_rows AS
 SELECT covered_rows_of_users.audit_key,
    covered_rows_of_users.source,
    covered_rows_of_users.since,
    covered_rows_of_users.who,
    covered_rows_of_users.whom,
    covered_rows_of_users.fields
   FROM ql3.covered_rows_of_users
UNION ALL
 SELECT other_covered_rows.audit_key,
    other_covered_rows.source,
    other_covered_rows.since,
    NULL::text AS who,
    NULL::text AS whom,
    other_covered_rows.fields
   FROM ql3.other_covered_rows;

COMMENT ON VIEW ql3.covered_rows IS 'This view lists each row that checkpoints cover, by the event that wrote it.';

CREATE VIEW ql3.grant_history WITH (security_barrier='true') AS
 SELECT grant_revisions.project_id,
    grant_revisions.holder,
    grant_revisions.kind,
    grant_revisions.item,
    grant_revisions.revision,
    grant_revisions.is_granted,
    grant_revisions.sealed_name,
    (attributed_events.operation = 'grant.set'::text) AS is_by_hand,
    attributed_events.subject_id AS created_by,
    attributed_events.occurred_at_ms AS created_at_ms
   FROM (ql3.grant_revisions
     JOIN ql3.attributed_events USING (audit_key, project_id))
  WHERE (grant_revisions.project_id = ANY (( SELECT ql3.projects_with_readable_grants() AS projects_with_readable_grants)::text[]));

COMMENT ON VIEW ql3.grant_history IS 'This view shows every revision of each grant, with who made it and when.';

CREATE VIEW ql3.current_grants AS
 SELECT given.project_id,
    given.holder,
    given.kind,
    given.item,
    given.revision,
    given.is_granted,
    given.sealed_name,
    given.is_by_hand,
    given.created_by,
    given.created_at_ms
   FROM ql3.grant_history given
  WHERE (given.revision = ( SELECT max(grant_revisions.revision) AS max
           FROM ql3.grant_revisions
          WHERE ((grant_revisions.project_id = given.project_id) AND (grant_revisions.holder = given.holder) AND (grant_revisions.kind = given.kind) AND (grant_revisions.item = given.item))));

COMMENT ON VIEW ql3.current_grants IS 'This view shows the newest revision of each grant, whether it gives or withholds.';

CREATE VIEW ql3.current_libraries WITH (security_barrier='true') AS
 SELECT listed_packages.project_id,
    listed_packages.kind,
    listed_packages.name,
    listed_packages.revision,
    audit_events.subject_id AS created_by,
    audit_events.occurred_at_ms AS created_at_ms,
    listed_packages.package
   FROM (ql3.listed_packages
     JOIN ql3.audit_events USING (audit_key, project_id))
  WHERE (listed_packages.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.current_libraries IS 'This view shows the libraries that are on each Project''s list now.';

CREATE VIEW ql3.current_passwords AS
 SELECT DISTINCT ON (password_revisions.subject_id) password_revisions.subject_id,
    password_revisions.stretching,
    password_revisions.second_factor
   FROM ql3.password_revisions
  ORDER BY password_revisions.subject_id, password_revisions.revision DESC;

COMMENT ON VIEW ql3.current_passwords IS 'This view shows how each user''s current password is stretched, and the user''s second factor. It holds no digest.';

CREATE VIEW ql3.subscription_history WITH (security_barrier='true') AS
 SELECT subscription.project_id,
    subscription.subscription_id,
    subscription.revision,
    subscription.legacy_created_at,
    subscription.name,
    subscription.alias,
    subscription.kind,
    subscription.url,
    subscription.branch,
    subscription.whitelist,
    subscription.blacklist,
    subscription.dependences,
    subscription.extensions,
    subscription.schedule,
    subscription.enabled,
    subscription.spec_json,
    subscription.audit_key,
    subscription.removed,
    subscription.adds_tasks,
    subscription.archives_tasks,
    subscription.is_pulled,
    subscription.needs_review,
    subscription.is_held,
    subscription.pinned_commit,
    subscription.gives_default_schedule,
    event.operation,
    event.subject_id AS created_by,
    ( SELECT min(audit_events.occurred_at_ms) AS min
           FROM (ql3.subscription_revisions later
             JOIN ql3.audit_events USING (audit_key))
          WHERE ((later.project_id = subscription.project_id) AND (later.subscription_id = subscription.subscription_id) AND (later.revision >= subscription.revision))) AS created_at_ms
   FROM (ql3.subscription_revisions subscription
     JOIN ql3.attributed_events event USING (audit_key))
  WHERE (subscription.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.subscription_history IS 'This view shows every revision of each subscription that the caller may read, with who made it and when.';

CREATE VIEW ql3.current_subscriptions WITH (security_barrier='true') AS
 SELECT subscription.project_id,
    subscription.subscription_id,
    subscription.revision,
    subscription.legacy_created_at,
    subscription.name,
    subscription.alias,
    subscription.kind,
    subscription.url,
    subscription.branch,
    subscription.whitelist,
    subscription.blacklist,
    subscription.dependences,
    subscription.extensions,
    subscription.schedule,
    subscription.enabled,
    subscription.spec_json,
    subscription.audit_key,
    ( SELECT count(*) AS count
           FROM ql3.task_subscriptions
          WHERE ((task_subscriptions.project_id = subscription.project_id) AND (task_subscriptions.subscription_id = subscription.subscription_id))) AS task_count
   FROM ql3.subscription_history subscription
  WHERE ((NOT subscription.removed) AND (subscription.revision = ( SELECT max(subscription_revisions.revision) AS max
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = subscription.project_id) AND (subscription_revisions.subscription_id = subscription.subscription_id)))));

COMMENT ON VIEW ql3.current_subscriptions IS 'This view shows the current revision of each subscription that is not removed, with its number of tasks.';

CREATE VIEW ql3.execution_lines AS
 SELECT execution_revisions.execution_key,
        CASE execution_revisions.kind
            WHEN 'shell'::text THEN execution_revisions.command
            ELSE (('task '::text ||
            CASE
                WHEN (execution_revisions.timeout_ms IS NULL) THEN ''::text
                WHEN ((execution_revisions.timeout_ms % (86400000)::bigint) = 0) THEN (('-m '::text || (execution_revisions.timeout_ms / 86400000)) || 'd '::text)
                WHEN ((execution_revisions.timeout_ms % (3600000)::bigint) = 0) THEN (('-m '::text || (execution_revisions.timeout_ms / 3600000)) || 'h '::text)
                WHEN ((execution_revisions.timeout_ms % (60000)::bigint) = 0) THEN (('-m '::text || (execution_revisions.timeout_ms / 60000)) || 'm '::text)
                ELSE (('-m '::text || trim_scale(((execution_revisions.timeout_ms)::numeric / 1000.0))) || 's '::text)
            END) || ( SELECT string_agg(
                    CASE
                        WHEN ((listed.word = ''::text) OR (listed.word ~ '[ |&;<>()$`*?[{#~"''\t\n\\]'::text)) THEN ((''''::text || replace(listed.word, ''''::text, '''"''"'''::text)) || ''''::text)
                        ELSE listed.word
                    END, ' '::text ORDER BY listed.place) AS string_agg
               FROM unnest((((ARRAY[
                    CASE
                        WHEN (execution_revisions.command ~~ '-%'::text) THEN '--'::text
                        ELSE NULL::text
                    END, execution_revisions.command, NULLIF(execution_revisions.mode, 'plain'::text)] || execution_revisions.account_variable) || string_to_array(execution_revisions.account_list, ' '::text)) ||
                    CASE
                        WHEN (execution_revisions.args_json <> '[]'::text) THEN (
                        CASE
                            WHEN (execution_revisions.command ~ '[.](m?js|pyc?|ts|sh)$'::text) THEN '--'::text
                            ELSE NULL::text
                        END || ARRAY( SELECT jsonb_array_elements_text((execution_revisions.args_json)::jsonb) AS jsonb_array_elements_text))
                        ELSE NULL::text[]
                    END)) WITH ORDINALITY listed(word, place)))
        END AS line
   FROM ql3.execution_revisions;

COMMENT ON VIEW ql3.execution_lines IS 'This view gives each execution''s line as a person would type it. Lists show and search this line.';

CREATE VIEW ql3.execution_words AS
 SELECT execution_revisions.execution_key,
    (execution_lines.line ~ '[;&|<>`$(\n]'::text) AS needs_a_shell,
    replace(regexp_replace((((' '::text || execution_lines.line) || ' '::text) || COALESCE((execution_revisions.work_dir || '/'::text), ''::text)), '[''";&|()<`\t\n]'::text, ' '::text, 'g'::text), '/'::text, '/ '::text) AS words
   FROM (ql3.execution_revisions
     JOIN ql3.execution_lines USING (execution_key));

COMMENT ON VIEW ql3.execution_words IS 'This view gives each execution''s line and work folder as words between spaces, with a word ending after each slash.';

CREATE VIEW ql3.first_project AS
 SELECT role_bindings.project_id
   FROM ql3.role_bindings
  ORDER BY role_bindings.audit_key
 LIMIT 1;

COMMENT ON VIEW ql3.first_project IS 'This view has one row: the Project that was created first. Its admins answer for the node.';

CREATE VIEW ql3.subscription_places AS
 WITH parts AS (
         SELECT subscription_revisions.project_id,
            subscription_revisions.subscription_id,
            subscription_revisions.revision,
            subscription_revisions.audit_key,
            subscription_revisions.url,
            subscription_revisions.branch,
            (NOT (subscription_revisions.kind IS DISTINCT FROM 'file'::text)) AS is_file,
            "substring"(path.path, '([^/:.]*)/[^/]*$'::text) AS owner,
            "substring"(path.path, '[^/]*$'::text) AS name
           FROM ql3.subscription_revisions,
            LATERAL rtrim(
                CASE
                    WHEN (subscription_revisions.url ~~ '%/%'::text) THEN subscription_revisions.url
                    ELSE replace(subscription_revisions.url, ':'::text, '/'::text)
                END, '/'::text) path(path)
          WHERE ((subscription_revisions.url IS NOT NULL) AND (COALESCE(subscription_revisions.branch, ''::text) !~~ '%..%'::text))
        ), claims AS MATERIALIZED (
         SELECT parts.project_id,
            parts.subscription_id,
            parts.revision,
            parts.audit_key,
            parts.url,
            parts.is_file,
                CASE
                    WHEN parts.is_file THEN ((('raw_'::text || parts.owner) || '_'::text) || parts.name)
                    ELSE concat_ws('_'::text, parts.owner, regexp_replace(parts.name, '(.)[.][^.]*$'::text, '\1'::text), NULLIF(parts.branch, ''::text))
                END AS panel_place,
                CASE
                    WHEN parts.is_file THEN ( SELECT min(subscription_revisions.audit_key) AS min
                       FROM ql3.subscription_revisions
                      WHERE ((subscription_revisions.project_id = parts.project_id) AND (subscription_revisions.subscription_id = parts.subscription_id) AND (subscription_revisions.url = parts.url) AND (subscription_revisions.revision > ( SELECT COALESCE(max(subscription_revisions_1.revision), 0) AS "coalesce"
                               FROM ql3.subscription_revisions subscription_revisions_1
                              WHERE ((subscription_revisions_1.project_id = parts.project_id) AND (subscription_revisions_1.subscription_id = parts.subscription_id) AND subscription_revisions_1.removed AND (subscription_revisions_1.revision < parts.revision))))))
                    ELSE NULL::bigint
                END AS since_key
           FROM parts
        )
 SELECT claim.project_id,
    claim.subscription_id,
    claim.revision,
    claim.audit_key,
    claim.is_file,
    claim.panel_place,
        CASE
            WHEN (claim.is_file AND (EXISTS ( SELECT
               FROM claims other
              WHERE ((other.project_id = claim.project_id) AND (other.panel_place = claim.panel_place) AND (other.subscription_id <> claim.subscription_id) AND (other.url <> claim.url) AND (ROW(other.audit_key, other.subscription_id) < ROW(claim.since_key, claim.subscription_id))))) AND (NOT (EXISTS ( SELECT
               FROM (ql3.subscription_scripts
                 JOIN ql3.pulls USING (project_id, subscription_id))
              WHERE ((subscription_scripts.project_id = claim.project_id) AND (subscription_scripts.subscription_id = claim.subscription_id) AND (subscription_scripts.script = claim.panel_place) AND (pulls.pull_no = subscription_scripts.last_pull_no) AND (pulls.audit_key > claim.since_key)))))) THEN (('raw_'::text || claim.subscription_id) || substr(claim.panel_place, 4))
            ELSE claim.panel_place
        END AS place,
    (NOT (EXISTS ( SELECT
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = claim.project_id) AND (subscription_revisions.subscription_id = claim.subscription_id) AND (subscription_revisions.revision > claim.revision))))) AS is_newest
   FROM claims claim;

COMMENT ON VIEW ql3.subscription_places IS 'This view gives the folder or the single file, among the scripts, of each revision of each subscription. The name is made from the URL as the panel makes it. A single file whose name another URL had first gets its subscription''s id as well.';

CREATE VIEW ql3.sandbox_places AS
 WITH claims AS MATERIALIZED (
         SELECT subscription_places.project_id,
            subscription_places.subscription_id,
            subscription_places.revision,
            subscription_places.audit_key,
            subscription_places.is_file,
            subscription_places.panel_place,
            subscription_places.place,
            subscription_places.is_newest
           FROM ql3.subscription_places
        ), holders AS MATERIALIZED (
         SELECT ranked.project_id,
            ranked.subscription_id,
            ranked.revision,
            ranked.audit_key,
            ranked.is_file,
            ranked.panel_place,
            ranked.place,
            ranked.is_newest,
            ranked.is_there,
            ranked.turn
           FROM ( SELECT judged.project_id,
                    judged.subscription_id,
                    judged.revision,
                    judged.audit_key,
                    judged.is_file,
                    judged.panel_place,
                    judged.place,
                    judged.is_newest,
                    judged.is_there,
                    row_number() OVER (PARTITION BY judged.project_id, judged.place ORDER BY (judged.is_file AND (NOT judged.is_there)), judged.audit_key, judged.subscription_id) AS turn
                   FROM ( SELECT claims.project_id,
                            claims.subscription_id,
                            claims.revision,
                            claims.audit_key,
                            claims.is_file,
                            claims.panel_place,
                            claims.place,
                            claims.is_newest,
                            (count(*) FILTER (WHERE claims.is_newest) OVER (PARTITION BY claims.project_id, claims.place, claims.subscription_id) > 0) AS is_there
                           FROM claims) judged) ranked
          WHERE (ranked.turn = 1)
        )
 SELECT holder.project_id,
    holder.place,
    holder.is_file,
    ('subscription/'::text || COALESCE(( SELECT first.subscription_id
           FROM (claims
             JOIN holders first USING (project_id, place))
          WHERE ((claims.project_id = holder.project_id) AND (claims.subscription_id = holder.subscription_id) AND (NOT claims.is_file) AND (NOT holder.is_file))
          ORDER BY claims.revision
         LIMIT 1), holder.subscription_id)) AS sandbox
   FROM holders holder;

COMMENT ON VIEW ql3.sandbox_places IS 'This view gives each place its sandbox. A folder has that of the first subscription that had it, which brings along the sandbox of its own first folder. That stays so when it moves or is removed, since files may stay. A single file goes to the first subscription that still has it.';

CREATE VIEW ql3.trusted_holders AS
 SELECT trust.project_id,
    trust.holder
   FROM ql3.grant_revisions trust
  WHERE ((trust.kind = 'trust'::text) AND trust.is_granted AND (trust.revision = ( SELECT max(grant_revisions.revision) AS max
           FROM ql3.grant_revisions
          WHERE ((grant_revisions.project_id = trust.project_id) AND (grant_revisions.holder = trust.holder) AND (grant_revisions.kind = 'trust'::text) AND (grant_revisions.item = ''::text)))));

COMMENT ON VIEW ql3.trusted_holders IS 'This view lists the subscriptions and Projects that run with no sandbox of their own.';

CREATE VIEW ql3.sandboxed_projects AS
 SELECT projects.project_id
   FROM ql3.projects
  WHERE ((NOT (projects.project_id IN ( SELECT first_project.project_id
           FROM ql3.first_project))) AND (NOT ((projects.project_id, 'project'::text) IN ( SELECT trusted_holders.project_id,
            trusted_holders.holder
           FROM ql3.trusted_holders))));

COMMENT ON VIEW ql3.sandboxed_projects IS 'This view lists the Projects whose own tasks run in a sandbox.';

CREATE VIEW ql3.task_folders AS
 SELECT task.task_key,
    task.revision,
    ( SELECT candidates.sandbox
           FROM ( SELECT sandbox_places.sandbox,
                    sandbox_places.place,
                    sandbox_places.is_file,
                    (' '::text || replace(sandbox_places.place, '/'::text, '/ '::text)) AS word,
                        CASE
                            WHEN (execution_words.needs_a_shell AND (NOT (sandbox_places.sandbox IN ( SELECT ('subscription/'::text || task_subscriptions.subscription_id)
                               FROM ql3.task_subscriptions
                              WHERE ((task_subscriptions.task_key = task.task_key) AND (task_subscriptions.subscription_id IS NOT NULL)))))) THEN replace(execution_words.words, (' task '::text || sandbox_places.place), ' '::text)
                            ELSE execution_words.words
                        END AS words
                   FROM ql3.execution_words,
                    ql3.sandbox_places
                  WHERE ((execution_words.execution_key = task.execution_key) AND (sandbox_places.project_id = task.project_id) AND (execution_words.words !~~ ' task ql %'::text) AND (execution_words.words !~~ ' ql %'::text))) candidates
          WHERE ((strpos(candidates.words, (candidates.word || '/'::text)) > 0) OR ((strpos(candidates.words, (candidates.word || ' '::text)) > 0) AND (candidates.is_file OR (candidates.words ~~ '% cd %'::text))) OR (strpos(replace(candidates.words, '}'::text, ''::text), (('repo/'::text || candidates.word) || ' '::text)) > 0) OR (candidates.is_file AND (strpos(candidates.words, 'raw'::text) > 0) AND (strpos(candidates.words, ((' '::text || substr(candidates.place, 5)) || ' '::text)) > 0)))
          ORDER BY (length(candidates.place)) DESC, candidates.place
         LIMIT 1) AS sandbox
   FROM ql3.task_revisions task;

COMMENT ON VIEW ql3.task_folders IS 'This view gives each revision of a task the sandbox whose place its line or its work folder names, or null.';

CREATE VIEW ql3.task_sandboxes AS
 SELECT task.task_key,
    task.revision,
    task.project_id,
    COALESCE(( SELECT chosen.sandbox
           FROM ( SELECT
                        CASE
                            WHEN (task.label = 'none'::text) THEN NULL::text
                            WHEN (task.label ~~ 'subscription/%'::text) THEN task.label
                            ELSE COALESCE(( SELECT task_folders.sandbox
                               FROM ql3.task_folders
                              WHERE ((task_folders.task_key = task.task_key) AND (task_folders.revision = task.revision))), ( SELECT ('task/'::text || task_numbers.number)
                               FROM ql3.task_numbers
                              WHERE ((task_numbers.task_key = task.task_key) AND (task.label IS NOT NULL))))
                        END AS sandbox
                 LIMIT 1) chosen
          WHERE (NOT ((task.project_id, chosen.sandbox) IN ( SELECT trusted_holders.project_id,
                    trusted_holders.holder
                   FROM ql3.trusted_holders)))), ( SELECT 'project'::text
           FROM ql3.sandboxed_projects
          WHERE (sandboxed_projects.project_id = task.project_id))) AS sandbox
   FROM ( SELECT task_revisions.task_key,
            task_revisions.execution_key,
            task_revisions.audit_key,
            task_revisions.revision,
            task_revisions.recipe_key,
            task_revisions.enabled,
            task_revisions.project_id,
            task_revisions.task_id,
            task_revisions.name,
            task_revisions.labels_json,
            task_revisions.mutation_id,
            task_revisions.content_digest,
            ((task_revisions.labels_json)::jsonb ->> 'cronledger/sandbox'::text) AS label
           FROM ql3.task_revisions) task;

COMMENT ON VIEW ql3.task_sandboxes IS 'This view gives each revision of a task the sandbox that it would run in now, or null.';

CREATE VIEW ql3.current_task_sandboxes WITH (security_barrier='true') AS
 SELECT tasks.project_id,
    tasks.task_key,
    task_sandboxes.sandbox
   FROM (ql3.tasks
     JOIN ql3.task_sandboxes USING (task_key, revision, project_id))
  WHERE (tasks.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.current_task_sandboxes IS 'This view gives each task''s sandbox, or null.';

CREATE VIEW ql3.current_tasks AS
 SELECT task.task_key,
    task.project_id,
    task.task_id,
    task.revision,
    task.name,
    task.labels_json,
    task.enabled,
    task.spec_json,
    task.recipe_json,
    task.mutation_id,
    task.content_digest,
    task.batch_id,
    task.operation,
    task.created_by,
    task.created_at_ms,
    task.is_current,
    task.created_at,
    (task.task_key IN ( SELECT held_tasks.task_key
           FROM ql3.held_tasks)) AS held,
    ( SELECT task_subscriptions.subscription_id
           FROM ql3.task_subscriptions
          WHERE (task_subscriptions.task_key = task.task_key)) AS subscription_id,
    ( SELECT task_numbers.number
           FROM ql3.task_numbers
          WHERE (task_numbers.task_key = task.task_key)) AS number,
    ( SELECT task_states.archived
           FROM ql3.task_states
          WHERE ((task_states.task_key = task.task_key) AND (task_states.revision = task.revision))) AS archived
   FROM ql3.task_history task
  WHERE task.is_current;

COMMENT ON VIEW ql3.current_tasks IS 'This view shows the current revision of each task, with its number, its subscription and whether it is held or archived.';

CREATE VIEW ql3.trigger_history WITH (security_barrier='true') AS
 SELECT task.task_key,
    pinning.trigger_no,
    task.project_id,
    task.task_id,
    ((task.task_id || ':cron:'::text) || pinning.trigger_no) AS trigger_id,
    pinning.revision,
    pinning.task_revision,
    pinning.enabled,
    pinning.kind,
    pinning.expression,
    pinning.timezone,
    pinning.misfire_policy,
    pinning.spec_json,
    (encode(pinning.mutation_id, 'hex'::text))::uuid AS mutation_id,
    encode(pinning.content_digest, 'hex'::text) AS content_digest,
    (pinning.revision = head.revision) AS is_current
   FROM ((ql3.trigger_revisions pinning
     JOIN ql3.triggers head USING (task_key, trigger_no))
     JOIN ql3.task_revisions task ON (((task.task_key = pinning.task_key) AND (task.revision = pinning.task_revision))))
  WHERE ((task.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects))) AND ( SELECT batches.sealed
           FROM ql3.batches
          WHERE (batches.audit_key = task.audit_key)));

COMMENT ON VIEW ql3.trigger_history IS 'This view shows every sealed revision of each trigger that the caller may read.';

CREATE VIEW ql3.current_triggers AS
 SELECT trigger_history.task_key,
    trigger_history.trigger_no,
    trigger_history.project_id,
    trigger_history.task_id,
    trigger_history.trigger_id,
    trigger_history.revision,
    trigger_history.task_revision,
    trigger_history.enabled,
    trigger_history.kind,
    trigger_history.expression,
    trigger_history.timezone,
    trigger_history.misfire_policy,
    trigger_history.spec_json,
    trigger_history.mutation_id,
    trigger_history.content_digest,
    trigger_history.is_current
   FROM ql3.trigger_history
  WHERE trigger_history.is_current;

COMMENT ON VIEW ql3.current_triggers IS 'This view shows the current revision of each trigger.';

CREATE VIEW ql3.dashboard_labels WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.task_key,
    ((label.key ||
        CASE label.value
            WHEN ''::text THEN ''::text
            ELSE ('='::text || label.value)
        END) COLLATE "C") AS label
   FROM (ql3.tasks head
     JOIN ql3.task_revisions USING (task_key, revision)),
    LATERAL json_each_text((task_revisions.labels_json)::json) label(key, value)
  WHERE ((label.key !~~ 'cronledger/%'::text) AND (label.key !~~ 'qinglong.io/%'::text) AND (head.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('dashboard.read'::text) allowed_operations(project_id, operation)))));

COMMENT ON VIEW ql3.dashboard_labels IS 'This view lists the labels that a person has given to each task, as the API words them.';

CREATE VIEW ql3.run_states AS
 SELECT "*VALUES*".column1 AS state,
    "*VALUES*".column2 AS kind
   FROM (VALUES ('queued'::text,'active'::text), ('running'::text,'active'::text), ('succeeded'::text,'succeeded'::text), ('failed'::text,'failed'::text), ('timed_out'::text,'failed'::text), ('lost'::text,'failed'::text), ('cancelled'::text,'unfinished'::text), ('skipped'::text,'unfinished'::text), ('missed'::text,'unfinished'::text)) "*VALUES*";

COMMENT ON VIEW ql3.run_states IS 'This view sorts the states of a run into kinds. It is the one definition of a failure.';

CREATE VIEW ql3.dashboard_runs WITH (security_barrier='true') AS
 SELECT tasks.project_id,
    runs.task_key,
    runs.run_id,
    runs.state,
    (runs.state = 'succeeded'::text) AS has_succeeded,
    runs.started_at_ms,
    runs.finished_at_ms,
        CASE
            WHEN (runs.finished_at_ms < runs.started_at_ms) THEN (0)::bigint
            ELSE (runs.finished_at_ms - runs.started_at_ms)
        END AS duration_ms
   FROM (ql3.runs
     JOIN ql3.tasks USING (task_key))
  WHERE ((runs.state IN ( SELECT run_states.state
           FROM ql3.run_states
          WHERE (run_states.kind <> 'unfinished'::text))) AND (tasks.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('dashboard.read'::text) allowed_operations(project_id, operation)))));

COMMENT ON VIEW ql3.dashboard_runs IS 'This view shows the runs that are active, or that have succeeded or failed.';

CREATE VIEW ql3.dashboard_tasks WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.task_key,
    task_numbers.number,
    task_states.name,
    task_states.enabled,
    task_states.archived
   FROM ((ql3.tasks head
     JOIN ql3.task_numbers USING (task_key, project_id))
     JOIN ql3.task_states USING (task_key, revision))
  WHERE (head.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('dashboard.read'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.dashboard_tasks IS 'This view shows each task''s number, name and state, to whoever may read the dashboard.';

CREATE VIEW ql3.delayable_executions AS
 SELECT execution_revisions.execution_key,
        CASE execution_revisions.kind
            WHEN 'direct'::text THEN execution_revisions.command
            ELSE "substring"(execution_revisions.command, '^task +([^ ]+) *(?:$|[|&;<>#]|[0-9]>|-- )'::text)
        END AS script
   FROM ql3.execution_revisions
  WHERE ((execution_revisions.mode = 'plain'::text) AND (execution_revisions.args_json = '[]'::text));

COMMENT ON VIEW ql3.delayable_executions IS 'This view says which executions a random delay may apply to: those that begin with a script and have no word after it, such as `now`.';

CREATE VIEW ql3.due_acts AS
 SELECT event.audit_key,
    run.run_id,
    run.task_key,
    run.task_revision,
    run.audit_key AS request_key,
        CASE
            WHEN (parent.audit_key IS NULL) THEN run.audit_key
            ELSE parent.origin_key
        END AS origin_key
   FROM ((ql3.audit_events event
     JOIN ql3.runs run ON ((run.run_id = ("substring"(event.subject_id, '^run/([0-9]{1,18})/'::text))::bigint)))
     LEFT JOIN ql3.run_acts parent ON ((parent.audit_key = run.audit_key)));

COMMENT ON VIEW ql3.due_acts IS 'This view shows the row of run_acts that an event with a run as its subject must have.';

CREATE VIEW ql3.task_links AS
 SELECT task.project_id,
    task.task_key,
    task.task_id,
    task.revision,
    task.audit_key,
    ((task.labels_json)::jsonb ->> ('cronledger/follows'::text COLLATE "C")) AS followed_id
   FROM ql3.task_revisions task
  WHERE ((task.labels_json ~~ '%"cronledger/follows":%'::text) AND (((task.labels_json)::jsonb ->> 'cronledger/follows'::text) <> ''::text) AND (task.revision = ( SELECT tasks.revision
           FROM ql3.tasks
          WHERE (tasks.task_key = task.task_key))));

COMMENT ON VIEW ql3.task_links IS 'This view lists the tasks that follow another.';

CREATE VIEW ql3.due_followers AS
 SELECT run.run_id AS after_run_id,
    link.task_key,
    link.revision AS task_revision,
    run.audit_key
   FROM ((ql3.runs run
     JOIN ql3.tasks followed USING (task_key))
     CROSS JOIN LATERAL ( SELECT task_links.project_id,
            task_links.task_key,
            task_links.task_id,
            task_links.revision,
            task_links.audit_key,
            task_links.followed_id
           FROM ql3.task_links
          WHERE ((task_links.project_id = followed.project_id) AND (task_links.followed_id = followed.task_id))
         OFFSET 0) link)
  WHERE ((run.finished_at_ms = ( SELECT clock.now_ms
           FROM ql3.clock)) AND (run.state = 'succeeded'::text) AND (NOT run.stop_requested) AND (EXISTS ( SELECT
           FROM ql3.runnable_tasks
          WHERE (runnable_tasks.task_key = link.task_key)
         OFFSET 0)));

COMMENT ON VIEW ql3.due_followers IS 'This view lists the runs that follow each run which is succeeding in this transaction.';

CREATE VIEW ql3.passing_pull_errors AS
 SELECT "*VALUES*".column1 AS error
   FROM (VALUES ('source_unreachable'::text), ('source_server_failed'::text), ('pull_timed_out'::text), ('pull_was_cut_off'::text), ('vault_unreachable'::text), ('vault_sealed'::text), ('store_busy'::text), ('store_contended'::text), ('store_unreachable'::text)) "*VALUES*";

COMMENT ON VIEW ql3.passing_pull_errors IS 'This view lists the errors of a pull that may pass by themselves.';

CREATE VIEW ql3.pull_retry_rules AS
 SELECT head.project_id,
    head.subscription_id,
    ( SELECT (current_settings.value)::integer AS value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = head.project_id) AND (current_settings.name = 'pull-retries'::text))) AS retries,
    ( SELECT (current_settings.value)::bigint AS value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = head.project_id) AND (current_settings.name = 'retry-delay'::text))) AS delay_ms
   FROM (ql3.subscription_heads head
     JOIN ql3.projects USING (project_id))
  WHERE (head.enabled AND (projects.status = 'active'::text));

COMMENT ON VIEW ql3.pull_retry_rules IS 'This view lists the subscriptions whose pulls may be retried, how often, and how soon at first.';

CREATE VIEW ql3.due_pull_retries AS
 SELECT pull_attempts.attempt_id,
    (pull_attempts.try_no + 1) AS try_no,
    (pull_attempts.finished_at_ms + (pull_retry_rules.delay_ms << (pull_attempts.try_no - 1))) AS retry_at_ms
   FROM (ql3.pull_attempts
     JOIN ql3.pull_retry_rules USING (project_id, subscription_id))
  WHERE ((pull_attempts.error IN ( SELECT passing_pull_errors.error
           FROM ql3.passing_pull_errors)) AND (pull_attempts.try_no <= pull_retry_rules.retries) AND (NOT pull_attempts.stop_requested));

COMMENT ON VIEW ql3.due_pull_retries IS 'This view shows the retry that each failed attempt calls for. Each pause is twice the one before.';

CREATE VIEW ql3.failed_states AS
 SELECT run_states.state
   FROM ql3.run_states
  WHERE (run_states.kind = 'failed'::text);

COMMENT ON VIEW ql3.failed_states IS 'This view lists the states that count as a failure.';

CREATE VIEW ql3.task_obstacles AS
 SELECT head.task_key,
        CASE
            WHEN task_states.archived THEN 'task_is_archived'::text
            WHEN (EXISTS ( SELECT
               FROM ql3.held_tasks
              WHERE (held_tasks.task_key = head.task_key)
             OFFSET 0)) THEN 'task_is_held'::text
            ELSE NULL::text
        END AS obstacle
   FROM (ql3.tasks head
     JOIN ql3.task_states USING (task_key, revision));

COMMENT ON VIEW ql3.task_obstacles IS 'This view says what keeps a task from starting even by hand, or null. Being disabled does not.';

CREATE VIEW ql3.startable_runs AS
 SELECT run.run_id,
    head.task_key,
    head.project_id,
    head.revision,
    task.execution_key
   FROM ((ql3.runs run
     JOIN ql3.tasks head USING (task_key))
     JOIN ql3.task_states task ON (((task.task_key = head.task_key) AND (task.revision = head.revision))))
  WHERE ((EXISTS ( SELECT
           FROM ql3.runnable_tasks
          WHERE (runnable_tasks.task_key = head.task_key)
         OFFSET 0)) OR ((run.audit_key IS NOT NULL) AND (run.task_revision = head.revision) AND (( SELECT projects.status
           FROM ql3.projects
          WHERE (projects.project_id = head.project_id)) = 'active'::text) AND (( SELECT task_obstacles.obstacle
           FROM ql3.task_obstacles
          WHERE (task_obstacles.task_key = head.task_key)) IS NULL)));

COMMENT ON VIEW ql3.startable_runs IS 'This view lists the runs whose task may start: it is enabled, or was asked for while disabled and has not changed since.';

CREATE VIEW ql3.task_retries AS
 SELECT head.task_key,
    (COALESCE(NULLIF(((task_revisions.labels_json)::jsonb ->> 'cronledger/retries'::text), ''::text), ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = head.project_id) AND (current_settings.name = 'retries'::text)))))::integer AS retries,
    (COALESCE(NULLIF(((task_revisions.labels_json)::jsonb ->> 'cronledger/retry-delay'::text), ''::text), ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = head.project_id) AND (current_settings.name = 'retry-delay'::text)))))::integer AS retry_delay_ms
   FROM (ql3.tasks head
     JOIN ql3.task_revisions USING (task_key, revision));

COMMENT ON VIEW ql3.task_retries IS 'This view gives each task its number of retries and their delay: its own, or else its Project''s.';

CREATE VIEW ql3.due_retries AS
 SELECT run.run_id AS after_run_id,
    run.task_key,
    run.task_revision,
    run.audit_key,
    (run.attempt + 1) AS attempt,
    GREATEST((run.finished_at_ms + task.retry_delay_ms), (run.may_live_until_ms + 1)) AS delayed_until_ms
   FROM ql3.runs run,
    LATERAL ( SELECT task_retries.retries,
            task_retries.retry_delay_ms
           FROM ql3.task_retries
          WHERE (task_retries.task_key = run.task_key)
         OFFSET 0) task
  WHERE ((run.finished_at_ms = ( SELECT clock.now_ms
           FROM ql3.clock)) AND (run.state IN ( SELECT failed_states.state
           FROM ql3.failed_states)) AND (run.attempt <= task.retries) AND (NOT run.stop_requested) AND (COALESCE(run.reason, ''::text) <> ALL (ARRAY['output_matched'::text, 'pattern_too_slow'::text, 'pattern_not_applied'::text])) AND (NOT (EXISTS ( SELECT
           FROM ql3.audit_events
          WHERE ((audit_events.audit_key = run.audit_key) AND (audit_events.operation = 'task.run'::text) AND (run.cause = 'manual'::text))
         OFFSET 0))) AND (EXISTS ( SELECT
           FROM ql3.startable_runs
          WHERE (startable_runs.run_id = run.run_id)
         OFFSET 0)) AND (NOT (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.task_key = run.task_key) AND (runs.state = 'queued'::text) AND (runs.node IS NULL) AND (runs.cause <> 'retry'::text))
         OFFSET 0))));

COMMENT ON VIEW ql3.due_retries IS 'This view shows the retry that each run gets which is failing in this transaction.';

CREATE VIEW ql3.failures_being_retried AS
 SELECT runs.after_run_id AS run_id
   FROM ql3.runs
  WHERE ((runs.finished_at_ms IS NULL) AND (runs.cause = 'retry'::text));

COMMENT ON VIEW ql3.failures_being_retried IS 'This view lists the failures whose retry has not ended. They are kept, as they may yet be told.';

CREATE VIEW ql3.ended_runs AS
 SELECT run.run_id,
    run.finished_at_ms,
    ( SELECT tasks.project_id
           FROM ql3.tasks
          WHERE (tasks.task_key = run.task_key)) AS project_id,
    (((run.cause <> 'schedule'::text) OR COALESCE((run.scheduled_at_ms <= ( SELECT triggers.cursor_ms
           FROM ql3.triggers
          WHERE ((triggers.task_key = run.task_key) AND (triggers.trigger_no = run.trigger_no)))), true)) AND (run.run_id <> ALL (ARRAY( SELECT failures_being_retried.run_id
           FROM ql3.failures_being_retried)))) AS is_settled,
    (( SELECT runs.run_id
           FROM ql3.runs
          WHERE ((runs.task_key = ANY (ARRAY[run.task_key])) AND (runs.run_id > run.run_id))
          ORDER BY runs.task_key, runs.run_id
         OFFSET 19
         LIMIT 1) IS NULL) AS is_among_newest
   FROM ql3.runs run
  WHERE (run.finished_at_ms IS NOT NULL);

COMMENT ON VIEW ql3.ended_runs IS 'This view shows the finished runs. One is not settled while its trigger''s cursor is behind it, as after a clock was put back, or while it is being retried.';

CREATE VIEW ql3.own_projects AS
 SELECT (project_id.project_id COLLATE "C") AS project_id
   FROM ql3.projects_in_sight() project_id(project_id);

COMMENT ON VIEW ql3.own_projects IS 'This view lists the Projects in which the acting user has a role. An app or a run has none. A node and the schema''s owner have all.';

CREATE VIEW ql3.env_custodies WITH (security_barrier='true') AS
 SELECT environments.project_id,
    audit_events.target AS decision_id,
    environments.secret_ref
   FROM (ql3.environments
     JOIN ql3.audit_events USING (audit_key, project_id))
  WHERE ((audit_events.operation = 'env.keep'::text) AND (environments.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects))));

COMMENT ON VIEW ql3.env_custodies IS 'This view lists the Envs that were taken in with no plan, since none was active or there was no task.';

CREATE VIEW ql3.env_plan_limits AS
 SELECT "*VALUES*".column1 AS total_effective_bytes
   FROM (VALUES (65536)) "*VALUES*";

COMMENT ON VIEW ql3.env_plan_limits IS 'This view has one row: the most bytes of Envs that a plan may cover.';

CREATE VIEW ql3.env_plans AS
 SELECT plan.plan_id,
    plan.mutation_id,
    plan.project_id,
    plan.plan_digest,
    plan.reconciliation_bundle_digest,
    plan.decision_digest,
    plan.candidate_set_digest,
    plan.source_row_count,
    plan.active_row_count,
    plan.disabled_row_count,
    plan.effective_binding_count,
    plan.secret_ref,
    plan.task_revision_set_digest,
    plan.trigger_revision_set_digest,
    plan.task_count,
    plan.trigger_count,
    plan.total_effective_bytes,
    plan.planned_at_ms,
    plan.plan_json,
    frozen.plan_key,
    frozen.base_position,
    COALESCE(( SELECT
                CASE env_steps.operation
                    WHEN 'env.apply'::text THEN 'applied'::text
                    WHEN 'env.rollback'::text THEN 'rolled_back'::text
                    ELSE 'completed'::text
                END AS "case"
           FROM ql3.env_steps
          WHERE (env_steps.plan_key = frozen.plan_key)
          ORDER BY env_steps.audit_key DESC
         LIMIT 1), 'planned'::text) AS state
   FROM (( SELECT cluster_legacy_env_migration_plans.plan_id,
            cluster_legacy_env_migration_plans.mutation_id,
            cluster_legacy_env_migration_plans.project_id,
            cluster_legacy_env_migration_plans.plan_digest,
            cluster_legacy_env_migration_plans.reconciliation_bundle_digest,
            cluster_legacy_env_migration_plans.decision_digest,
            cluster_legacy_env_migration_plans.candidate_set_digest,
            cluster_legacy_env_migration_plans.source_row_count,
            cluster_legacy_env_migration_plans.active_row_count,
            cluster_legacy_env_migration_plans.disabled_row_count,
            cluster_legacy_env_migration_plans.effective_binding_count,
            cluster_legacy_env_migration_plans.secret_ref,
            cluster_legacy_env_migration_plans.task_revision_set_digest,
            cluster_legacy_env_migration_plans.trigger_revision_set_digest,
            cluster_legacy_env_migration_plans.task_count,
            cluster_legacy_env_migration_plans.trigger_count,
            cluster_legacy_env_migration_plans.total_effective_bytes,
            cluster_legacy_env_migration_plans.planned_at_ms,
            cluster_legacy_env_migration_plans.plan_json
           FROM ql3.cluster_legacy_env_migration_plans
        UNION ALL
         SELECT local_legacy_env_migration_plans.plan_id,
            local_legacy_env_migration_plans.mutation_id,
            local_legacy_env_migration_plans.project_id,
            local_legacy_env_migration_plans.plan_digest,
            local_legacy_env_migration_plans.reconciliation_bundle_digest,
            local_legacy_env_migration_plans.decision_digest,
            local_legacy_env_migration_plans.candidate_set_digest,
            local_legacy_env_migration_plans.source_row_count,
            local_legacy_env_migration_plans.active_row_count,
            local_legacy_env_migration_plans.disabled_row_count,
            local_legacy_env_migration_plans.effective_binding_count,
            local_legacy_env_migration_plans.secret_ref,
            local_legacy_env_migration_plans.task_revision_set_digest,
            local_legacy_env_migration_plans.trigger_revision_set_digest,
            local_legacy_env_migration_plans.task_count,
            local_legacy_env_migration_plans.trigger_count,
            local_legacy_env_migration_plans.total_effective_bytes,
            local_legacy_env_migration_plans.planned_at_ms,
            local_legacy_env_migration_plans.plan_json
           FROM ql3.local_legacy_env_migration_plans) plan
     JOIN ql3.env_plan_freezes frozen USING (plan_id));

COMMENT ON VIEW ql3.env_plans IS 'This view shows each frozen plan with its state: planned, applied, rolled_back or completed.';

CREATE VIEW ql3.environment_history AS
 SELECT environments.project_id,
    environments."position",
    environments.secret_ref,
    audit_events.operation,
    audit_events.subject_id,
    min(audit_events.occurred_at_ms) OVER (PARTITION BY environments.project_id ORDER BY environments."position" DESC) AS occurred_at_ms,
    audit_events.event_id,
    audit_events.target
   FROM (ql3.environments
     JOIN ql3.audit_events USING (audit_key, project_id));

COMMENT ON VIEW ql3.environment_history IS 'This view shows every version of each Project''s Envs, with the audit event that added it. It holds no value.';

CREATE TABLE ql3.script_edits (
    project_id text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    subscription_id bigint NOT NULL,
    state text NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    upstream text COLLATE pg_catalog."C",
    audit_key bigint NOT NULL,
    is_news boolean NOT NULL,
    CONSTRAINT edit_state_is_known CHECK ((state = ANY (ARRAY['kept'::text, 'outdated'::text, 'released'::text, 'replaced'::text])))
);

COMMENT ON TABLE ql3.script_edits IS 'Each row is a pulled file whose text is, or lately was, not upstream''s.';

COMMENT ON COLUMN ql3.script_edits.state IS 'Pulls leave a kept edit, and an outdated one, under which upstream has changed. The next pull may take a released one. A replaced one was kept by nobody, and a pull has taken it.';

COMMENT ON COLUMN ql3.script_edits.upstream IS 'The digest of upstream''s text, if it is known. Empty if it has none.';

COMMENT ON COLUMN ql3.script_edits.is_news IS 'Whether the last change to this row is worth telling.';

CREATE VIEW ql3.script_limits AS
 SELECT "*VALUES*".column1 AS kept_ms,
    "*VALUES*".column2 AS most_versions,
    "*VALUES*".column3 AS most_run_versions,
    "*VALUES*".column4 AS news_ms
   FROM (VALUES ((30 * (86400000)::bigint),50,3,(7 * 86400000))) "*VALUES*";

COMMENT ON VIEW ql3.script_limits IS 'This view has one row: how long the versions and the runs of a script are kept, how many versions outlast that, how many of those that were written during runs do, and how long a replaced text counts as news.';

CREATE VIEW ql3.script_faults AS
 WITH every_version AS NOT MATERIALIZED (
         SELECT script_versions.project_id,
            script_versions.path,
            script_versions.version,
            script_versions.origin
           FROM ql3.script_versions
        UNION ALL
         SELECT dropped_script_versions.project_id,
            dropped_script_versions.path,
            dropped_script_versions.version,
            dropped_script_versions.origin
           FROM ql3.dropped_script_versions
        )
 SELECT 'script_version_dropped_early'::text AS fault,
    COALESCE((written.event_id)::text, gone.project_id) AS item
   FROM ((ql3.dropped_script_versions gone
     LEFT JOIN ql3.audit_events written ON ((written.audit_key = gone.audit_key)))
     LEFT JOIN ql3.audit_events dropping ON ((dropping.audit_key = gone.dropping_key)))
  WHERE (((dropping.operation = ANY (ARRAY['script.write'::text, 'script.replace'::text, 'script.keep'::text])) AND (written.occurred_at_ms < (dropping.occurred_at_ms - ( SELECT (script_limits.kept_ms - 3600000)
           FROM ql3.script_limits))) AND (( SELECT
                CASE gone.origin
                    WHEN 'run'::text THEN script_limits.most_run_versions
                    ELSE script_limits.most_versions
                END AS most_versions
           FROM ql3.script_limits) <= ( SELECT count(*) AS count
           FROM ( SELECT
                   FROM every_version
                  WHERE ((every_version.project_id = gone.project_id) AND (every_version.path = gone.path) AND (every_version.version > gone.version) AND ((every_version.origin = 'run'::text) = (gone.origin = 'run'::text)))
                  ORDER BY every_version.version
                 LIMIT ( SELECT script_limits.most_versions
                           FROM ql3.script_limits)) newer))) IS NOT TRUE)
UNION ALL
 SELECT 'script_edit_differs'::text AS fault,
    edit.project_id AS item
   FROM ql3.script_edits edit
  WHERE ((edit.state = ANY (ARRAY['kept'::text, 'outdated'::text])) AND (NOT (EXISTS ( SELECT
           FROM ql3.script_versions
          WHERE ((script_versions.digest = edit.digest) AND (script_versions.project_id = edit.project_id) AND (script_versions.path = edit.path))))))
UNION ALL
 SELECT 'script_edit_differs'::text AS fault,
    project_id AS item
   FROM (ql3.script_edits edit
     FULL JOIN ( SELECT DISTINCT ON (script_edit_revisions.project_id, script_edit_revisions.path) script_edit_revisions.project_id,
            script_edit_revisions.path,
            script_edit_revisions.revision,
            script_edit_revisions.subscription_id,
            script_edit_revisions.state,
            script_edit_revisions.digest,
            script_edit_revisions.upstream,
            script_edit_revisions.audit_key
           FROM ql3.script_edit_revisions
          ORDER BY script_edit_revisions.project_id, script_edit_revisions.path, script_edit_revisions.revision DESC) newest USING (project_id, path))
  WHERE ((((edit.subscription_id IS DISTINCT FROM newest.subscription_id) OR (edit.state IS DISTINCT FROM newest.state)) OR (edit.digest IS DISTINCT FROM newest.digest)) OR (edit.upstream IS DISTINCT FROM newest.upstream));

COMMENT ON VIEW ql3.script_faults IS 'This view is a part of store_faults. A monitor reads that view, so no item names a script.';

CREATE VIEW ql3.true_receipts AS
 SELECT receipt.audit_key,
    receipt.task_key,
    receipt.trigger_no,
    receipt.revision,
    task.recipe_key
   FROM ((ql3.env_receipts receipt
     JOIN ql3.task_revisions task USING (task_key, revision, audit_key))
     JOIN ql3.task_revisions before ON (((before.task_key = task.task_key) AND (before.revision = (task.revision - 1)))))
  WHERE ((receipt.trigger_no = 0) AND ((task.name = before.name) AND (task.labels_json = before.labels_json) AND (task.enabled = before.enabled) AND (task.execution_key = before.execution_key)))
UNION ALL
 SELECT receipt.audit_key,
    receipt.task_key,
    receipt.trigger_no,
    receipt.revision,
    NULL::integer AS recipe_key
   FROM (((ql3.env_receipts receipt
     JOIN ql3.trigger_revisions pinning USING (task_key, trigger_no, revision))
     JOIN ql3.trigger_revisions before ON (((before.task_key = pinning.task_key) AND (before.trigger_no = pinning.trigger_no) AND (before.revision = (pinning.revision - 1)))))
     JOIN ql3.env_receipts pinned ON (((pinned.audit_key = receipt.audit_key) AND (pinned.task_key = receipt.task_key) AND (pinned.trigger_no = 0) AND (pinned.revision = pinning.task_revision))))
  WHERE ((pinning.spec_json = before.spec_json) AND (pinning.enabled = before.enabled));

COMMENT ON VIEW ql3.true_receipts IS 'This view lists the receipts whose revision is of their own batch, and differs from the one before only in its recipe or in the task revision that it pins.';

CREATE VIEW ql3.every_fault AS
 SELECT 'batch_not_sealed'::text AS fault,
    (batch.mutation_id)::text AS item
   FROM ql3.batches batch
  WHERE
        CASE
            WHEN (NOT batch.sealed) THEN ((EXISTS ( SELECT
               FROM ql3.task_revisions
              WHERE (task_revisions.audit_key = batch.audit_key))) OR (NOT (EXISTS ( SELECT
               FROM ql3.audit_events
              WHERE ((audit_events.audit_key > batch.audit_key) AND (audit_events.project_id = batch.project_id) AND (audit_events.operation = 'batch.discard'::text) AND (audit_events.outcome = 'allowed'::text))))))
            ELSE NULL::boolean
        END
UNION ALL
 SELECT 'sequence_is_behind'::text AS fault,
    lagging_sequences.sequence_name AS item
   FROM ql3.lagging_sequences() lagging_sequences(sequence_name, needed)
UNION ALL
 SELECT found.fault,
    (ledger.mutation_id)::text AS item
   FROM ql3.legacy_adoptions ledger,
    LATERAL ql3.adoption_contents(ledger.audit_key, (ledger.mutation_id)::text) held(task_count, provenance_count, matching_count, last_row_ordinal, task_ids_are_derived, task_set, trigger_count, trigger_ids_are_derived, trigger_set),
    LATERAL ( VALUES ('ledger_counts_differ'::text,(((held.task_count <> ledger.task_count) OR (held.provenance_count <> ledger.task_count) OR (held.trigger_count <> ledger.trigger_count)) OR (ledger.subscription_count <> ( SELECT count(*) AS count
                   FROM ql3.subscription_revisions
                  WHERE (subscription_revisions.audit_key = ledger.audit_key))))), ('mutation_id_differs'::text,(NOT (held.task_ids_are_derived AND held.trigger_ids_are_derived))), ('publication_digest_differs'::text,(ledger.publication_digest <> ql3.publication_digest(ledger.*, held.task_set, held.trigger_set)))) found(fault, applies)
  WHERE found.applies
UNION ALL
 SELECT 'content_digest_differs'::text AS fault,
    task.task_id AS item
   FROM ((ql3.task_revisions task
     LEFT JOIN ql3.execution_revisions execution USING (execution_key))
     LEFT JOIN ql3.context_recipes recipe USING (recipe_key))
  WHERE (task.content_digest <> ql3.task_digest(task.project_id, task.task_id, task.name, task.enabled, task.labels_json, execution.spec_json, recipe.recipe_json))
UNION ALL
 SELECT 'content_digest_differs'::text AS fault,
    concat(task.task_id, ':cron:', pinning.trigger_no) AS item
   FROM (ql3.trigger_revisions pinning
     LEFT JOIN ql3.task_revisions task ON (((task.task_key = pinning.task_key) AND (task.revision = pinning.task_revision))))
  WHERE (pinning.content_digest <> ql3.trigger_digest(task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision, pinning.enabled, pinning.spec_json))
UNION ALL
 SELECT 'plan_digest_differs'::text AS fault,
    cluster_legacy_env_migration_plans.plan_id AS item
   FROM ql3.cluster_legacy_env_migration_plans
  WHERE (cluster_legacy_env_migration_plans.plan_digest <> ql3.env_plan_digest(cluster_legacy_env_migration_plans.plan_json))
UNION ALL
 SELECT 'plan_digest_differs'::text AS fault,
    local_legacy_env_migration_plans.plan_id AS item
   FROM ql3.local_legacy_env_migration_plans
  WHERE (local_legacy_env_migration_plans.plan_digest <> encode(ql3.digest('local-env-plan'::text, format('{"mutationId":%s,"planId":%s,"projectId":%s,"schema":"cronledger/local-legacy-env-migration-plan@v1","source":{"activeRowCount":%s,"candidateSetDigest":"%s","decisionDigest":"%s","disabledRowCount":%s,"effectiveBindingCount":%s,"reconciliationBundleDigest":"%s","sourceRowCount":%s},"target":{"secretRef":%s,"taskCount":%s,"taskRevisionSetDigest":"%s","totalEffectiveBytes":%s,"triggerCount":%s,"triggerRevisionSetDigest":"%s"}}'::text, ql3.json_text(local_legacy_env_migration_plans.mutation_id), ql3.json_text(local_legacy_env_migration_plans.plan_id), ql3.json_text(local_legacy_env_migration_plans.project_id), local_legacy_env_migration_plans.active_row_count, local_legacy_env_migration_plans.candidate_set_digest, local_legacy_env_migration_plans.decision_digest, local_legacy_env_migration_plans.disabled_row_count, local_legacy_env_migration_plans.effective_binding_count, local_legacy_env_migration_plans.reconciliation_bundle_digest, local_legacy_env_migration_plans.source_row_count, ql3.json_text(local_legacy_env_migration_plans.secret_ref), local_legacy_env_migration_plans.task_count, local_legacy_env_migration_plans.task_revision_set_digest, local_legacy_env_migration_plans.total_effective_bytes, local_legacy_env_migration_plans.trigger_count, local_legacy_env_migration_plans.trigger_revision_set_digest)), 'hex'::text))
UNION ALL
 SELECT 'receipts_differ'::text AS fault,
    (event.event_id)::text AS item
   FROM (ql3.env_steps step
     JOIN ql3.audit_events event USING (audit_key))
  WHERE ((step.task_count + step.trigger_count) <> ( SELECT count(*) AS count
           FROM ql3.true_receipts
          WHERE (true_receipts.audit_key = step.audit_key)))
UNION ALL
 SELECT 'frozen_items_differ'::text AS fault,
    plan.plan_id AS item
   FROM ql3.env_plans plan
  WHERE ((plan.task_count + plan.trigger_count) <> ( SELECT count(*) AS count
           FROM ql3.env_plan_items
          WHERE (env_plan_items.plan_key = plan.plan_key)))
UNION ALL
 SELECT 'environment_has_a_gap'::text AS fault,
    environments.project_id AS item
   FROM ql3.environments
  GROUP BY environments.project_id
 HAVING (count(*) <> max(environments."position"))
UNION ALL
 SELECT 'revision_outside_batch'::text AS fault,
    task.task_id AS item
   FROM ql3.task_revisions task
  WHERE (NOT (EXISTS ( SELECT
           FROM ql3.batches
          WHERE ((batches.audit_key = task.audit_key) AND (batches.project_id = task.project_id)))))
UNION ALL
 SELECT 'execution_without_task'::text AS fault,
    (execution.execution_key)::text AS item
   FROM ql3.execution_revisions execution
  WHERE (NOT (EXISTS ( SELECT
           FROM ql3.task_revisions
          WHERE (task_revisions.execution_key = execution.execution_key))))
UNION ALL
 SELECT 'task_head_differs'::text AS fault,
    line.task_id AS item
   FROM (( SELECT task_revisions.task_key,
            task_revisions.project_id,
            task_revisions.task_id,
            max(task_revisions.revision) AS newest,
            count(*) AS revisions
           FROM ql3.task_revisions
          GROUP BY task_revisions.task_key, task_revisions.project_id, task_revisions.task_id) line
     LEFT JOIN ql3.tasks head USING (task_key, project_id, task_id))
  WHERE ((head.revision IS DISTINCT FROM line.newest) OR (line.revisions <> line.newest))
UNION ALL
 SELECT 'trigger_head_differs'::text AS fault,
    concat(task.task_id, ':cron:', line.trigger_no) AS item
   FROM ((( SELECT trigger_revisions.task_key,
            trigger_revisions.trigger_no,
            max(trigger_revisions.revision) AS newest,
            count(*) AS revisions
           FROM ql3.trigger_revisions
          GROUP BY trigger_revisions.task_key, trigger_revisions.trigger_no) line
     LEFT JOIN ql3.tasks task USING (task_key))
     LEFT JOIN ql3.triggers head USING (task_key, trigger_no))
  WHERE ((head.revision IS DISTINCT FROM line.newest) OR (line.revisions <> line.newest))
UNION ALL
 SELECT 'project_head_differs'::text AS fault,
    project_id AS item
   FROM (( SELECT COALESCE(audit_events.project_id, audit_events.target) AS project_id,
            count(*) AS changes,
            max(audit_events.audit_key) AS newest
           FROM ql3.audit_events
          WHERE ((audit_events.operation = ANY (ARRAY['project.create'::text, 'project.archive'::text, 'project.restore'::text])) AND (audit_events.outcome = 'allowed'::text))
          GROUP BY COALESCE(audit_events.project_id, audit_events.target)) line
     FULL JOIN ql3.projects head USING (project_id))
  WHERE (((head.version IS DISTINCT FROM line.changes) OR (head.audit_key IS DISTINCT FROM line.newest)) OR ((head.status = 'active'::text) IS DISTINCT FROM ((line.changes % (2)::bigint) = 1)))
UNION ALL
 SELECT script_faults.fault,
    script_faults.item
   FROM ql3.script_faults
UNION ALL
 SELECT 'change_set_counts_differ'::text AS fault,
    (event.event_id)::text AS item
   FROM ((ql3.change_sets seal
     JOIN ql3.audit_events event USING (audit_key))
     JOIN ql3.change_set_contents held USING (audit_key))
  WHERE ((seal.task_count <> held.task_count) OR (seal.trigger_count <> held.trigger_count) OR (seal.subscription_count <> held.subscription_count) OR (seal.setting_count <> held.setting_count))
UNION ALL
 SELECT 'task_has_no_number'::text AS fault,
    task.task_id AS item
   FROM ql3.task_revisions task
  WHERE ((task.revision = 1) AND (NOT (task.audit_key IN ( SELECT open_batch.audit_key
           FROM ql3.open_batch))) AND (NOT (EXISTS ( SELECT
           FROM ql3.task_numbers
          WHERE (task_numbers.task_key = task.task_key)))));

COMMENT ON VIEW ql3.every_fault IS 'This view has the rows of store_faults, whoever asks.';

ALTER TABLE ql3.execution_revisions ALTER COLUMN execution_key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.execution_revisions_execution_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.expired_script_runs AS
 SELECT script_runs.project_id,
    script_runs.audit_key
   FROM (ql3.script_runs
     JOIN ql3.audit_events USING (audit_key, project_id)),
    ql3.clock,
    ql3.script_limits
  WHERE ((audit_events.occurred_at_ms < (clock.now_ms - script_limits.kept_ms)) AND (script_runs.lease_until_ms < (clock.now_ms - script_limits.kept_ms)));

COMMENT ON VIEW ql3.expired_script_runs IS 'This view lists the runs of scripts that ended, or were lost, over 30 days ago.';

CREATE VIEW ql3.expired_script_versions AS
 SELECT kept.project_id,
    kept.path,
    kept.version,
    kept.digest
   FROM ql3.script_versions kept
  WHERE ((( SELECT audit_events.occurred_at_ms
           FROM ql3.audit_events
          WHERE (audit_events.audit_key = kept.audit_key)) < ( SELECT (clock.now_ms - script_limits.kept_ms)
           FROM ql3.clock,
            ql3.script_limits)) AND (( SELECT
                CASE kept.origin
                    WHEN 'run'::text THEN script_limits.most_run_versions
                    ELSE script_limits.most_versions
                END AS most_versions
           FROM ql3.script_limits) <= ( SELECT count(*) AS count
           FROM ( SELECT 1 AS "?column?"
                   FROM ql3.script_versions
                  WHERE ((script_versions.project_id = kept.project_id) AND (script_versions.path = kept.path) AND (script_versions.version > kept.version) AND ((script_versions.origin = 'run'::text) = (kept.origin = 'run'::text)))
                 LIMIT ( SELECT script_limits.most_versions
                           FROM ql3.script_limits)) newer)) AND (NOT (EXISTS ( SELECT 1
           FROM ql3.script_edits
          WHERE ((script_edits.project_id = kept.project_id) AND (script_edits.path = kept.path) AND ((kept.digest = script_edits.digest) OR (kept.digest = script_edits.upstream)) AND (script_edits.state = ANY (ARRAY['kept'::text, 'outdated'::text])) AND (NOT (EXISTS ( SELECT 1
                   FROM ql3.script_versions
                  WHERE ((script_versions.digest = kept.digest) AND (script_versions.project_id = kept.project_id) AND (script_versions.path = kept.path) AND (script_versions.version > kept.version))))))))));

COMMENT ON VIEW ql3.expired_script_versions IS 'This view lists the versions that need not be kept: those that are over 30 days old, and not among a script''s newest 50, or its newest 3 that were written during runs. Both texts of a kept edit stay.';

CREATE TABLE ql3.task_durations (
    task_key bigint NOT NULL,
    longest_ms bigint,
    hangs_in_a_row integer DEFAULT 0 NOT NULL,
    last_hang_ms bigint
);

COMMENT ON TABLE ql3.task_durations IS 'Each row says how long a task''s runs have taken. It outlives the runs, which may be pruned.';

COMMENT ON COLUMN ql3.task_durations.longest_ms IS 'This is the duration of the longest run that exited with 0.';

COMMENT ON COLUMN ql3.task_durations.hangs_in_a_row IS 'This counts how many of the task''s last runs hung, one after another.';

COMMENT ON COLUMN ql3.task_durations.last_hang_ms IS 'This is the duration of the last run, if it hung.';

CREATE VIEW ql3.run_durations AS
 SELECT run.run_id,
    run.task_key,
    run.started_at_ms,
    run.finished_at_ms,
    run.lease_until_ms,
    run.stop_requested,
    run.duration_ms,
        CASE
            WHEN (( SELECT count(*) AS count
               FROM ( SELECT runs.reason
                       FROM ql3.runs
                      WHERE ((ROW(runs.task_key, runs.run_id) > ROW(run.task_key, run.run_id)) AND (runs.task_key <= run.task_key))
                      ORDER BY runs.task_key DESC, runs.run_id DESC
                     LIMIT 20) later
              WHERE (later.reason = 'task_still_running'::text)) >= 3) THEN 'task_hangs'::text
            WHEN ((run.duration_ms > 600000) AND (run.duration_ms > ( SELECT (3 * task_durations.longest_ms)
               FROM ql3.task_durations
              WHERE (task_durations.task_key = run.task_key)))) THEN 'task_overdue'::text
            ELSE NULL::text
        END AS sign
   FROM ( SELECT runs.run_id,
            runs.task_key,
            runs.started_at_ms,
            runs.finished_at_ms,
            runs.lease_until_ms,
            runs.stop_requested,
            (COALESCE(runs.finished_at_ms, ( SELECT clock.now_ms
                   FROM ql3.clock)) - GREATEST(runs.started_at_ms, ( SELECT clock_mark.stepped_at_ms
                   FROM ql3.clock_mark
                  WHERE (clock_mark.stepped_at_ms <= ( SELECT clock.now_ms
                           FROM ql3.clock))))) AS duration_ms
           FROM ql3.runs
          WHERE (runs.started_at_ms IS NOT NULL)) run;

COMMENT ON VIEW ql3.run_durations IS 'This view shows how long each run has taken, and the sign that it hangs, if there is one. Time before a step of the clock does not count.';

CREATE VIEW ql3.hanging_runs AS
 SELECT run_durations.run_id,
    run_durations.task_key,
    run_durations.started_at_ms,
    run_durations.stop_requested,
    run_durations.duration_ms,
    run_durations.sign,
    to_timestamp((((run_durations.started_at_ms)::numeric / 1000.0))::double precision) AS started_at
   FROM ql3.run_durations
  WHERE ((run_durations.finished_at_ms IS NULL) AND (run_durations.lease_until_ms >= ( SELECT clock.now_ms
           FROM ql3.clock)) AND (run_durations.sign IS NOT NULL));

COMMENT ON VIEW ql3.hanging_runs IS 'This view lists the runs that hang now. One whose lease has ended is abandoned, and not here.';

CREATE VIEW ql3.item_heads AS
 SELECT tasks.project_id,
    tasks.task_key,
    0 AS trigger_no,
    tasks.revision
   FROM ql3.tasks
UNION ALL
 SELECT tasks.project_id,
    tasks.task_key,
    triggers.trigger_no,
    triggers.revision
   FROM (ql3.tasks
     JOIN ql3.triggers USING (task_key));

COMMENT ON VIEW ql3.item_heads IS 'This view shows the current revision of each task (as trigger number 0) and of each trigger.';

CREATE VIEW ql3.task_provenance WITH (security_barrier='true') AS
 SELECT task.task_key,
    task.project_id,
    task.task_id,
    ledger.mutation_id AS batch_id,
    origin.row_ordinal,
    origin.legacy_id,
    origin.legacy_created_at,
    encode(origin.source_digest, 'hex'::text) AS source_digest,
    origin.disposition,
    origin.subscription_id
   FROM ((ql3.tasks task
     JOIN ql3.legacy_adoption_tasks origin USING (task_key))
     JOIN ql3.legacy_adoptions ledger USING (audit_key))
  WHERE (task.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.task_provenance IS 'This view shows the panel row and the batch that each adopted task came from.';

CREATE VIEW ql3.known_rows WITH (security_barrier='true') AS
 SELECT origin.task_key,
    origin.project_id,
    origin.task_id,
    origin.legacy_id,
    origin.legacy_created_at,
        CASE
            WHEN (noted.task_key IS NULL) THEN origin.source_digest
            ELSE encode(noted.source_digest, 'hex'::text)
        END AS source_digest,
    noted.field_digests_json,
    COALESCE(noted.is_gone, false) AS is_gone,
    ( SELECT task_states.archived
           FROM ql3.task_states
          WHERE (task_states.task_key = origin.task_key)
          ORDER BY task_states.revision DESC
         LIMIT 1) AS archived
   FROM (ql3.task_provenance origin
     LEFT JOIN LATERAL ( SELECT followed_rows.task_key,
            followed_rows.revision,
            followed_rows.source_digest,
            followed_rows.field_digests_json,
            followed_rows.is_gone
           FROM ql3.followed_rows
          WHERE (followed_rows.task_key = origin.task_key)
          ORDER BY followed_rows.revision DESC
         LIMIT 1) noted ON (true));

COMMENT ON VIEW ql3.known_rows IS 'This view shows each adopted row as it was last followed. Until it is followed, it is as in its task''s first revision.';

CREATE VIEW ql3.last_attempts AS
 SELECT DISTINCT ON (pull_attempts.project_id, pull_attempts.subscription_id) pull_attempts.attempt_id,
    pull_attempts.project_id,
    pull_attempts.subscription_id,
    pull_attempts.state,
    pull_attempts.node,
    pull_attempts.lease_until_ms,
    pull_attempts.stop_requested,
    pull_attempts.started_at_ms,
    pull_attempts.finished_at_ms,
    pull_attempts.commit_id,
    pull_attempts.pull_no,
    pull_attempts.error,
    pull_attempts.node_login,
    pull_attempts.audit_key,
    pull_attempts.try_no,
    pull_attempts.retry_at_ms,
    pull_attempts.follows_untold_failure
   FROM ql3.pull_attempts
  WHERE ((pull_attempts.finished_at_ms IS NOT NULL) AND (pull_attempts.state <> 'cancelled'::text))
  ORDER BY pull_attempts.project_id, pull_attempts.subscription_id, pull_attempts.attempt_id DESC;

COMMENT ON VIEW ql3.last_attempts IS 'This view shows each subscription''s newest attempt that ended by itself.';

CREATE VIEW ql3.last_task_numbers AS
 SELECT project.project_id,
    GREATEST((0)::bigint, ( SELECT max(task_numbers.number) AS max
           FROM ql3.task_numbers
          WHERE (task_numbers.project_id = project.project_id)), ( SELECT max(legacy_adoptions.last_legacy_id) AS max
           FROM ql3.legacy_adoptions
          WHERE ((legacy_adoptions.project_id = project.project_id) AND (legacy_adoptions.last_legacy_id < '9007199254740992'::bigint)))) AS last_number
   FROM ql3.projects project;

COMMENT ON VIEW ql3.last_task_numbers IS 'This view shows the number after which a Project''s next tasks are numbered. A row that was left in the panel keeps its id free for a later batch. The panel''s ids end at 2^53, as JavaScript''s integers do.';

CREATE VIEW ql3.missed_run_limits AS
 SELECT "*VALUES*".column1 AS pause_ms,
    "*VALUES*".column2 AS most_names,
    "*VALUES*".column3 AS kept_ms
   FROM (VALUES (5000,20,(7 * 86400000))) "*VALUES*";

COMMENT ON VIEW ql3.missed_run_limits IS 'This view has one row: how long a message waits for more, how many tasks it names, and how long a missed run counts as a problem.';

CREATE TABLE ql3.missed_tasks (
    task_key bigint NOT NULL,
    run_id bigint NOT NULL,
    task_revision integer NOT NULL,
    due_at_ms bigint NOT NULL,
    noted_at_ms bigint NOT NULL,
    is_told boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE ql3.missed_tasks IS 'Each row is a task that has missed a run, until it starts or is dismissed. It outlives the run''s row.';

COMMENT ON COLUMN ql3.missed_tasks.run_id IS 'This is the first run that the task missed.';

COMMENT ON COLUMN ql3.missed_tasks.due_at_ms IS 'The first missed run was due at this time.';

COMMENT ON COLUMN ql3.missed_tasks.noted_at_ms IS 'The last missed run was noted at this time.';

CREATE VIEW ql3.lasting_missed_tasks AS
 SELECT missed.task_key,
    missed.run_id,
    missed.task_revision,
    missed.due_at_ms,
    missed.noted_at_ms,
    missed.is_told,
    task.project_id
   FROM ql3.missed_tasks missed,
    LATERAL ( SELECT runnable_tasks.project_id
           FROM ql3.runnable_tasks
          WHERE (runnable_tasks.task_key = missed.task_key)
         OFFSET 0) task
  WHERE ((missed.noted_at_ms > ( SELECT (clock.now_ms - missed_run_limits.kept_ms)
           FROM ql3.clock,
            ql3.missed_run_limits)) AND (NOT (EXISTS ( SELECT
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = missed.task_key) AND (task_revisions.revision > missed.task_revision) AND (NOT task_revisions.enabled))
         OFFSET 0))));

COMMENT ON VIEW ql3.lasting_missed_tasks IS 'This view lists the missed tasks that may run, have not been disabled since, and missed a run in the last 7 days.';

CREATE VIEW ql3.lease AS
 SELECT (clock.now_ms + 30000) AS lease_until_ms
   FROM ql3.clock;

COMMENT ON VIEW ql3.lease IS 'This view has one row: when a lease taken now would end. A node that does not renew its lease in time is taken for dead.';

CREATE VIEW ql3.script_authority AS
 SELECT current_authority.audit_key,
    current_authority.event_id,
    current_authority.operation,
    current_authority.project_id,
    current_authority.subject_id,
    current_authority.target
   FROM ql3.current_authority
  WHERE (current_authority.operation = ANY (ARRAY['script.write'::text, 'script.replace'::text, 'script.keep'::text]));

COMMENT ON VIEW ql3.script_authority IS 'This view shows the current authority, if it is to change scripts.';

CREATE VIEW ql3.leaving_script_versions AS
 SELECT expired_script_versions.project_id,
    expired_script_versions.path,
    expired_script_versions.version,
    expired_script_versions.digest
   FROM ql3.expired_script_versions
  WHERE ((expired_script_versions.project_id, expired_script_versions.path) IN ( SELECT script_versions.project_id,
            script_versions.path
           FROM ql3.script_versions
          WHERE (script_versions.audit_key = ( SELECT script_authority.audit_key
                   FROM ql3.script_authority))));

COMMENT ON VIEW ql3.leaving_script_versions IS 'This view lists the expired versions of the scripts that are being changed.';

CREATE VIEW ql3.lent_channels WITH (security_barrier='true') AS
 SELECT running_subjects.subject_id,
    channels.channel,
    channels.secret_ref,
    (running_subjects.sandbox IS NULL) AS may_redirect
   FROM (ql3.running_subjects
     JOIN ql3.channels USING (project_id))
  WHERE ((running_subjects.subject_id = ( SELECT ql3.acting_subject() AS acting_subject)) AND (running_subjects.project_id IN ( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('notify.send'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.lent_channels IS 'This view lists the channels that the acting script may send through. Only one outside every sandbox may change where a saved key goes.';

CREATE VIEW ql3.library_history WITH (security_barrier='true') AS
 SELECT library_revisions.project_id,
    library_revisions.kind,
    library_revisions.name,
    library_revisions.revision,
    library_revisions.is_listed,
    audit_events.event_id,
    audit_events.subject_id AS created_by,
    audit_events.occurred_at_ms AS created_at_ms
   FROM (ql3.library_revisions
     JOIN ql3.audit_events USING (audit_key, project_id))
  WHERE (library_revisions.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.library_history IS 'This view shows every addition and removal of a library that the caller may read, with who made it and when.';

CREATE VIEW ql3.library_order_schedules AS
 SELECT ordered.project_id,
    ordered.audit_key,
    ((ordered.error IS NULL) OR (abs((clock.now_ms - ordered.tried_at_ms)) >= LEAST(((60000)::bigint << (2 * LEAST((ordered.attempts - 1), 9))), (
        CASE ordered.error
            WHEN 'registry_unreachable'::text THEN 3600000
            ELSE 86400000
        END)::bigint))) AS is_due,
    ( SELECT max(setting_revisions.audit_key) AS max
           FROM ql3.setting_revisions
          WHERE ((setting_revisions.project_id = ordered.project_id) AND (setting_revisions.name = ANY (ARRAY['node-mirror'::text, 'python-mirror'::text, 'library-proxy'::text])))) AS network_key
   FROM ql3.living_library_orders ordered,
    ql3.clock;

COMMENT ON VIEW ql3.library_order_schedules IS 'This view says which orders are due. Each pause is four times the one before, from a minute up to a day, or to an hour if it is the network that fails. network_key changes with the mirrors and the proxy, and a node then tries at once.';

CREATE VIEW ql3.live_run_counts WITH (security_barrier='true') AS
 SELECT tasks.project_id,
    runs.task_key,
    runs.state,
    count(*) AS count
   FROM (ql3.runs
     JOIN ql3.tasks USING (task_key))
  WHERE ((runs.finished_at_ms IS NULL) AND (tasks.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects))))
  GROUP BY tasks.project_id, runs.task_key, runs.state;

COMMENT ON VIEW ql3.live_run_counts IS 'This view counts the queued and the running runs of each task that the caller may read.';

CREATE TABLE ql3.sessions (
    token_digest bytea NOT NULL,
    address text NOT NULL,
    browser text NOT NULL,
    CONSTRAINT session_texts_are_short CHECK (((octet_length(address) <= 64) AND (octet_length(browser) <= 200)))
);

COMMENT ON TABLE ql3.sessions IS 'Each row records the address and the browser of a user''s token, so that the user can tell their sessions apart.';

CREATE VIEW ql3.live_sessions WITH (security_barrier='true') AS
 SELECT token.subject_id,
    token.token_digest,
    sessions.address,
    sessions.browser,
    tokens.issued_at_ms,
    token.expires_at_ms
   FROM ((ql3.live_tokens token
     JOIN ql3.sessions USING (token_digest))
     JOIN ql3.tokens USING (token_digest, subject_id))
  WHERE ((token.kind = 'user'::text) AND (token.subject_id = ( SELECT ql3.acting_subject() AS acting_subject)));

COMMENT ON VIEW ql3.live_sessions IS 'This view lists the acting user''s own live sessions.';

CREATE VIEW ql3.live_setup_links AS
 SELECT live_tokens.token_digest,
    live_tokens.subject_id,
    store.project_id
   FROM (ql3.live_tokens
     JOIN ql3.new_stores store USING (subject_id))
  WHERE (live_tokens.kind = 'setup'::text);

COMMENT ON VIEW ql3.live_setup_links IS 'This view shows the link that works now, if there is one.';

CREATE TABLE ql3.schedulers (
    node text NOT NULL,
    node_login text NOT NULL,
    serving_since_ms bigint NOT NULL,
    joined_at_ms bigint NOT NULL,
    seen_at_ms bigint NOT NULL,
    troubles text NOT NULL
);

COMMENT ON TABLE ql3.schedulers IS 'Each row is a `serve` process that has joined, and has not left.';

COMMENT ON COLUMN ql3.schedulers.serving_since_ms IS 'Some scheduler has been serving without a break since this time. What fell due earlier fell in downtime.';

COMMENT ON COLUMN ql3.schedulers.troubles IS 'What the node has found wrong, as a list of codes.';

CREATE VIEW ql3.living_schedulers AS
 SELECT schedulers.node,
    schedulers.serving_since_ms,
    schedulers.joined_at_ms,
    schedulers.seen_at_ms,
    schedulers.troubles,
    to_timestamp((((schedulers.serving_since_ms)::numeric / 1000.0))::double precision) AS serving_since,
    to_timestamp((((schedulers.joined_at_ms)::numeric / 1000.0))::double precision) AS joined_at,
    to_timestamp((((schedulers.seen_at_ms)::numeric / 1000.0))::double precision) AS seen_at
   FROM ql3.schedulers
  WHERE (schedulers.seen_at_ms >= (( SELECT clock.now_ms
           FROM ql3.clock) - 15000));

COMMENT ON VIEW ql3.living_schedulers IS 'This view lists the schedulers that were seen lately. Each calls join_schedulers every five seconds.';

CREATE VIEW ql3.living_script_edits AS
 SELECT edit.project_id,
    edit.path,
    edit.subscription_id,
    edit.state,
    edit.digest,
    edit.upstream,
    edit.audit_key,
    edit.is_news,
    audit_events.occurred_at_ms AS changed_at_ms
   FROM (ql3.script_edits edit
     JOIN ql3.audit_events USING (audit_key, project_id))
  WHERE (((edit.project_id, edit.subscription_id) IN ( SELECT subscription_heads.project_id,
            subscription_heads.subscription_id
           FROM ql3.subscription_heads)) AND ((edit.state <> 'replaced'::text) OR (audit_events.occurred_at_ms > ( SELECT (clock.now_ms - script_limits.news_ms)
           FROM ql3.clock,
            ql3.script_limits))));

COMMENT ON VIEW ql3.living_script_edits IS 'This view shows the edits of the subscriptions that are not removed. One that a pull replaced is shown for 7 days.';

CREATE VIEW ql3.living_secrets AS
(
         SELECT environments.project_id,
            environments.secret_ref
           FROM ql3.environments
          WHERE (environments.secret_ref IS NOT NULL)
        UNION
         SELECT secret_revisions.project_id,
            secret_revisions.secret_ref
           FROM ql3.secret_revisions
          WHERE (secret_revisions.secret_ref IS NOT NULL)
        UNION
         SELECT env_plans.project_id,
            env_plans.secret_ref
           FROM ql3.env_plans
        UNION
         SELECT copy.project_id,
            copy.copy_ref AS secret_ref
           FROM ql3.whole_copies copy
          WHERE (NOT (EXISTS ( SELECT
                   FROM ql3.destroyed_secrets
                  WHERE (destroyed_secrets.secret_ref = copy.secret_ref))))
) EXCEPT
 SELECT destroyed_secrets.project_id,
    destroyed_secrets.secret_ref
   FROM ql3.destroyed_secrets;

COMMENT ON VIEW ql3.living_secrets IS 'This view lists each secret that the store refers to and has not destroyed.';

CREATE TABLE ql3.login_failures (
    kind text NOT NULL,
    login text NOT NULL COLLATE pg_catalog."C",
    address text NOT NULL COLLATE pg_catalog."C",
    failed_at_ms bigint NOT NULL,
    CONSTRAINT address_length_in_range CHECK ((octet_length(address) <= 64))
);

ALTER TABLE ONLY ql3.login_failures REPLICA IDENTITY FULL;

COMMENT ON TABLE ql3.login_failures IS 'Each row is a failed login of the last ten minutes. Only logins that exist are recorded, since anything else may be a mistyped secret.';

CREATE VIEW ql3.locked_logins AS
 SELECT login_failures.kind,
    login_failures.login,
    login_failures.address
   FROM ql3.login_failures,
    ql3.clock
  WHERE ((login_failures.failed_at_ms >= (clock.now_ms - 600000)) AND (login_failures.failed_at_ms <= (clock.now_ms + 60000)))
  GROUP BY login_failures.kind, login_failures.login, login_failures.address
 HAVING (count(*) >= 10);

COMMENT ON VIEW ql3.locked_logins IS 'This view lists the logins that ten recent failures have locked. A lock holds only for the address that failed.';

CREATE VIEW ql3.loss_limits AS
 SELECT "*VALUES*".column1 AS run_pause_ms,
    "*VALUES*".column2 AS app_pause_ms,
    "*VALUES*".column3 AS longest_wait_ms
   FROM (VALUES (10000,60000,3600000)) "*VALUES*";

COMMENT ON VIEW ql3.loss_limits IS 'This view has one row: how long a message waits after the last change of a run and of an app, and how long it waits at most.';

CREATE VIEW ql3.loss_overview AS
 SELECT loss.project_id,
    loss.row_id,
    loss.audit_key,
    loss.change,
    loss.told_key,
    loss.is_over,
    audit_events.occurred_at_ms,
    act.task_key,
    act.run_id,
    ( SELECT task_revisions.name
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = act.task_key) AND (task_revisions.revision = act.task_revision))) AS task_name,
    "substring"(audit_events.subject_id, '^app/[^/]+/(.*)'::text) AS app,
    COALESCE(( SELECT earlier.secret_ref
           FROM ql3.environments earlier
          WHERE ((earlier.project_id = version.project_id) AND (earlier."position" = (version."position" - 1)) AND (NOT (EXISTS ( SELECT 1
                   FROM ql3.destroyed_secrets
                  WHERE (destroyed_secrets.secret_ref = earlier.secret_ref)))))), ( SELECT current_environments.secret_ref
           FROM ql3.current_environments
          WHERE (current_environments.project_id = version.project_id))) AS naming_ref
   FROM (((ql3.account_losses loss
     JOIN ql3.audit_events USING (audit_key))
     JOIN ql3.environments version USING (audit_key))
     LEFT JOIN ql3.run_acts act USING (audit_key));

COMMENT ON VIEW ql3.loss_overview IS 'This view shows each loss with who caused it, and with the version that names its row: the one before the loss, or the newest once that is pruned.';

CREATE VIEW ql3.losses_to_tell AS
 SELECT loss.project_id,
    loss.row_id,
    loss.audit_key,
    loss.task_key,
    loss.run_id,
    loss.culprit,
    loss.told_key
   FROM ( SELECT loss_overview.project_id,
            loss_overview.row_id,
            loss_overview.audit_key,
            loss_overview.task_key,
            loss_overview.run_id,
            COALESCE(loss_overview.task_name, loss_overview.app) AS culprit,
            min(loss_overview.audit_key) OVER together AS told_key,
            min(loss_overview.occurred_at_ms) OVER together AS first_ms,
            max(loss_overview.occurred_at_ms) OVER together AS last_ms
           FROM ql3.loss_overview
          WHERE ((loss_overview.told_key IS NULL) AND (NOT loss_overview.is_over))
          WINDOW together AS (PARTITION BY loss_overview.project_id, loss_overview.run_id, loss_overview.app)) loss,
    ql3.clock,
    ql3.loss_limits
  WHERE ((abs((clock.now_ms - loss.first_ms)) >= loss_limits.longest_wait_ms) OR (((clock.now_ms - loss.last_ms) >=
        CASE
            WHEN (loss.run_id IS NULL) THEN loss_limits.app_pause_ms
            ELSE loss_limits.run_pause_ms
        END) AND (NOT (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.run_id = loss.run_id) AND (runs.finished_at_ms IS NULL)))))));

COMMENT ON VIEW ql3.losses_to_tell IS 'This view lists the untold losses of each run that has ended, and of each app that has paused. They share the told_key of their message.';

CREATE VIEW ql3.pull_history WITH (security_barrier='true') AS
 SELECT pull.project_id,
    pull.subscription_id,
    pull.pull_no,
    pull.commit_id,
    pull.folder,
    pull.content_digest,
    pull.script_count,
    pull.audit_key,
    event.subject_id AS pulled_by,
    event.occurred_at_ms AS pulled_at_ms,
    counted.added,
    counted.retired,
    counted.restored
   FROM (ql3.pulls pull
     JOIN ql3.attributed_events event USING (audit_key)),
    LATERAL ( SELECT count(*) FILTER (WHERE (pull_changes.change = 'add'::text)) AS added,
            count(*) FILTER (WHERE (pull_changes.change = 'archive'::text)) AS retired,
            count(*) FILTER (WHERE (pull_changes.change = 'restore'::text)) AS restored
           FROM ql3.pull_changes
          WHERE (pull_changes.audit_key = pull.audit_key)) counted
  WHERE (pull.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.pull_history IS 'This view shows each pull, with who made it, when, and how many tasks it added, retired and restored.';

CREATE VIEW ql3.pull_move_history WITH (security_barrier='true') AS
 SELECT pull.project_id,
    pull.subscription_id,
    pull.pull_no,
    pull_moves.old_path,
    pull_moves.new_path,
    pull_moves.is_folder,
    pull_moves.is_shared,
    (pull.pull_no > ( SELECT COALESCE(max(pull_attempts.pull_no), 0) AS "coalesce"
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = pull.project_id) AND (pull_attempts.subscription_id = pull.subscription_id)))) AS is_pending
   FROM (ql3.pull_history pull
     JOIN ql3.pull_moves USING (audit_key));

COMMENT ON VIEW ql3.pull_move_history IS 'This view shows what each pull moved. A move is pending until its files are known to be in place.';

CREATE VIEW ql3.moving_script_edits AS
 SELECT pull_move_history.project_id,
    pull_move_history.subscription_id,
    script_edits.state,
    script_edits.digest,
    (pull_move_history.new_path || substr(script_edits.path, (length(pull_move_history.old_path) + 1))) AS path
   FROM (ql3.pull_move_history
     JOIN ql3.script_edits USING (project_id, subscription_id))
  WHERE (pull_move_history.is_pending AND ((script_edits.path = pull_move_history.old_path) OR (pull_move_history.is_folder AND (substr(script_edits.path, 1, (length(pull_move_history.old_path) + 1)) = (pull_move_history.old_path || '/'::text)))));

COMMENT ON VIEW ql3.moving_script_edits IS 'This view gives each edit its new path, while a pull is moving its file.';

CREATE VIEW ql3.narrow_subjects AS
 SELECT run_subjects.subject_id,
    run_subjects.project_id,
    run_subjects.sandbox AS holder
   FROM ql3.run_subjects
  WHERE (run_subjects.sandbox <> 'project'::text)
UNION ALL
 SELECT app.subject_id,
    app.project_id,
    ('app/'::text || app.client_id) AS holder
   FROM ql3.current_apps app
  WHERE (EXISTS ( SELECT 1
           FROM ql3.grant_revisions
          WHERE ((grant_revisions.project_id = app.project_id) AND (grant_revisions.holder = ('app/'::text || app.client_id)))));

COMMENT ON VIEW ql3.narrow_subjects IS 'This view lists the runs and apps that see only the variables of one holder of grants.';

CREATE VIEW ql3.needed_bases AS
 SELECT base.project_id,
    entry.secret_ref,
    base.secret_ref AS base_ref
   FROM ql3.environments base,
    LATERAL ( SELECT ( SELECT environments.secret_ref
                   FROM ql3.environments
                  WHERE ((environments.project_id = link.project_id) AND (environments."position" = link."position"))) AS secret_ref
           FROM ql3.environment_bases link
          WHERE ((link.project_id = base.project_id) AND (link.base_position = base."position"))
         OFFSET 0) entry
  WHERE ((NOT (EXISTS ( SELECT
           FROM ql3.destroyed_secrets
          WHERE (destroyed_secrets.secret_ref = entry.secret_ref)
         OFFSET 0))) AND (NOT (EXISTS ( SELECT
           FROM ql3.whole_copies
          WHERE (whole_copies.secret_ref = entry.secret_ref)
         OFFSET 0))));

COMMENT ON VIEW ql3.needed_bases IS 'This view lists each living version that cannot be read without its base.';

CREATE VIEW ql3.new_setting_secrets AS
 SELECT setting.name AS setting,
    secret.name AS secret_name
   FROM ((ql3.open_batch batch
     CROSS JOIN ql3.code_settings setting)
     JOIN ql3.secret_revisions secret ON (((secret.project_id = batch.project_id) AND (secret.kind = 'setting'::text) AND (secret.name = ((setting.name || '/'::text) || (batch.audit_key)::text)))));

COMMENT ON VIEW ql3.new_setting_secrets IS 'This view lists the secrets that the open change set has written, each with its setting.';

CREATE VIEW ql3.newest_secrets WITH (security_barrier='true') AS
 SELECT secret.project_id,
    secret.kind,
    secret.name,
    secret.secret_ref
   FROM ( SELECT current_environments.project_id,
            'environment'::text AS kind,
            ''::text AS name,
            current_environments.secret_ref
           FROM ql3.current_environments
          WHERE (current_environments.secret_ref IS NOT NULL)
        UNION ALL
         SELECT current_secrets.project_id,
            current_secrets.kind,
            current_secrets.name,
            current_secrets.secret_ref
           FROM ql3.current_secrets) secret
  WHERE ((secret.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects))) OR ( SELECT ql3.sees_whole_store() AS sees_whole_store));

COMMENT ON VIEW ql3.newest_secrets IS 'This view lists each secret that a run may need, but not who wrote it: of the caller''s Projects, or of all for whoever checks the whole store.';

CREATE VIEW ql3.next_notifications AS
 SELECT min(due.notification_id) AS notification_id
   FROM ql3.notifications due
  WHERE ((due.state = 'queued'::text) AND (due.due_at_ms <= ( SELECT clock.now_ms
           FROM ql3.clock)) AND (NOT (EXISTS ( SELECT
           FROM ql3.notifications
          WHERE ((notifications.project_id = due.project_id) AND (notifications.channel = due.channel) AND (notifications.claim IS NOT NULL))))) AND (NOT (EXISTS ( SELECT
           FROM ql3.notifications
          WHERE ((notifications.project_id = due.project_id) AND (notifications.channel = due.channel) AND (notifications.state = 'queued'::text) AND (notifications.task_key = due.task_key) AND (notifications.notification_id < due.notification_id))))))
  GROUP BY due.project_id, due.channel;

COMMENT ON VIEW ql3.next_notifications IS 'This view shows the next notification for each channel that nobody is sending to. A task''s notifications keep their order.';

CREATE VIEW ql3.next_subscription_ids WITH (security_barrier='true') AS
 SELECT project.project_id,
    (1 + GREATEST(( SELECT max(subscription_revisions.subscription_id) AS max
           FROM ql3.subscription_revisions
          WHERE (subscription_revisions.project_id = project.project_id)), (
        CASE
            WHEN (project.project_id IN ( SELECT legacy_adoptions.project_id
               FROM ql3.legacy_adoptions)) THEN 1000
            ELSE 0
        END)::bigint)) AS subscription_id
   FROM ql3.projects project
  WHERE (project.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.next_subscription_ids IS 'This view gives each Project''s next subscription id. It is well past those of an adopted panel, which may go on adding its own until the cutover.';

CREATE VIEW ql3.node_admins AS
 SELECT current_bindings.subject_id
   FROM (ql3.current_bindings
     JOIN ql3.first_project USING (project_id))
  WHERE ((current_bindings.role, 'secret.manage'::text) IN ( SELECT role_permissions.role,
            role_permissions.permission
           FROM ql3.role_permissions));

COMMENT ON VIEW ql3.node_admins IS 'This view lists who may let code out of a Project''s sandbox.';

CREATE VIEW ql3.notification_log WITH (security_barrier='true') AS
 SELECT notification_facts.notification_id,
    notification_facts.project_id,
    notification_facts.channel,
    notification_facts.kind,
    notification_facts.task,
    notification_facts.task_name,
    notification_facts.run_id,
    notification_facts.detail,
    notification_facts.queued_at_ms,
    notification_facts.state,
    notification_facts.attempts,
    notification_facts.tried_at_ms,
    notification_facts.error
   FROM ql3.notification_facts
  WHERE (notification_facts.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.notification_log IS 'This view shows what became of each notification. It never shows a message''s text.';

CREATE VIEW ql3.notification_pulse AS
 SELECT (COALESCE((( SELECT min(notifications.due_at_ms) AS min
           FROM ql3.notifications) <= ( SELECT clock.now_ms
           FROM ql3.clock)), false) OR (EXISTS ( SELECT
           FROM ql3.missed_tasks
          WHERE (NOT missed_tasks.is_told))) OR (EXISTS ( SELECT
           FROM ql3.account_losses
          WHERE ((account_losses.told_key IS NULL) AND (NOT account_losses.is_over))))) AS has_due_notifications,
    ((EXISTS ( SELECT
           FROM ql3.alerts
          WHERE (alerts.topic = ANY (ARRAY['queue_stalled'::text, 'disk_nearly_full'::text, 'hang'::text])))) OR (EXISTS ( SELECT
           FROM ql3.hanging_runs))) AS has_conditions,
    ( SELECT min(notifications.due_at_ms) AS min
           FROM ql3.notifications) AS notification_due_at_ms;

COMMENT ON VIEW ql3.notification_pulse IS 'This view has one row, which tells a node whether a notification is due and whether note_conditions has something to look at.';

ALTER TABLE ql3.notifications ALTER COLUMN notification_id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.notifications_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.oldest_runs_of_projects AS
 SELECT placed.run_id
   FROM ( SELECT queued.run_id,
            row_number() OVER (PARTITION BY queued.project_id ORDER BY queued.run_id) AS place
           FROM ( SELECT runs.run_id,
                    ( SELECT tasks.project_id
                           FROM ql3.tasks
                          WHERE (tasks.task_key = runs.task_key)) AS project_id
                   FROM ql3.runs
                  WHERE ((( SELECT count(*) AS count
                           FROM ql3.projects) > 1) AND (EXISTS ( SELECT concurrency_limits.project_id,
                            concurrency_limits.most
                           FROM ql3.concurrency_limits)) AND (runs.state = 'queued'::text) AND (runs.finished_at_ms IS NULL) AND (COALESCE(runs.delayed_until_ms, (0)::bigint) <= ( SELECT clock.now_ms
                           FROM ql3.clock)))) queued) placed
  WHERE (placed.place <= 64);

COMMENT ON VIEW ql3.oldest_runs_of_projects IS 'This view lists the oldest queued runs of each Project, if one has a limit. The long queue of a Project that is at its limit must not hide the runs of the others.';

CREATE VIEW ql3.open_env_step AS
 SELECT event.audit_key,
    event.event_id AS mutation_id,
    event.operation,
    event.project_id,
    plan.plan_key,
    plan.secret_ref,
    plan.base_position,
    plan.task_count,
    plan.trigger_count,
    recipe.recipe_key,
    recipe.recipe_json
   FROM ((ql3.current_authority event
     JOIN ql3.env_plans plan ON (((plan.plan_id = event.target) AND (plan.project_id = event.project_id))))
     LEFT JOIN ql3.context_recipes recipe ON ((NOT (recipe.secret_ref IS DISTINCT FROM
        CASE event.operation
            WHEN 'env.apply'::text THEN plan.secret_ref
            ELSE NULL::text
        END))))
  WHERE ((event.operation = ANY (ARRAY['env.apply'::text, 'env.rollback'::text, 'env.complete'::text])) AND (NOT (event.audit_key IN ( SELECT env_steps.audit_key
           FROM ql3.env_steps))));

COMMENT ON VIEW ql3.open_env_step IS 'This view shows the open batch, if it is a step of a frozen plan, and the recipe that it gives each task.';

CREATE VIEW ql3.open_plan AS
 SELECT current_authority.audit_key AS plan_key,
    plan.plan_id,
    plan.mutation_id,
    plan.project_id,
    plan.plan_digest,
    plan.reconciliation_bundle_digest,
    plan.decision_digest,
    plan.candidate_set_digest,
    plan.source_row_count,
    plan.active_row_count,
    plan.disabled_row_count,
    plan.effective_binding_count,
    plan.secret_ref,
    plan.task_revision_set_digest,
    plan.trigger_revision_set_digest,
    plan.task_count,
    plan.trigger_count,
    plan.total_effective_bytes,
    plan.planned_at_ms,
    plan.plan_json
   FROM (ql3.current_authority
     JOIN ql3.cluster_legacy_env_migration_plans plan ON ((plan.plan_id = current_authority.target)))
  WHERE ((current_authority.operation = 'env.plan'::text) AND (NOT (current_authority.audit_key IN ( SELECT env_plan_freezes.plan_key
           FROM ql3.env_plan_freezes))));

COMMENT ON VIEW ql3.open_plan IS 'This view shows the plan that was just published and is not yet frozen, if there is one.';

CREATE VIEW ql3.open_requests AS
 SELECT asked.run_id,
    asked.attempt_id,
    origin.project_id,
    origin.subject_id,
    origin.operation
   FROM ((( SELECT runs.run_id,
            NULL::bigint AS attempt_id,
            runs.audit_key
           FROM ql3.runs
          WHERE (runs.finished_at_ms IS NULL)
        UNION ALL
         SELECT NULL::bigint,
            pull_attempts.attempt_id,
            pull_attempts.audit_key
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.finished_at_ms IS NULL) AND (pull_attempts.state = 'queued'::text))) asked
     LEFT JOIN ql3.run_acts act ON ((act.audit_key = asked.audit_key)))
     JOIN ql3.audit_events origin ON ((origin.audit_key =
        CASE
            WHEN (act.audit_key IS NULL) THEN asked.audit_key
            ELSE act.origin_key
        END)))
  WHERE (origin.subject_id !~~ 'run/%'::text);

COMMENT ON VIEW ql3.open_requests IS 'This view lists the unfinished runs and queued pulls, with the user or app behind each.';

CREATE VIEW ql3.open_undo AS
 SELECT batch.operation,
    batch.target,
    undone.audit_key AS undone_key,
    undone.undone_by,
    undone.other_way,
    undone.task_count,
    undone.setting_count
   FROM (ql3.open_batch batch
     LEFT JOIN LATERAL ( SELECT audit_events.audit_key,
            audit_events.operation,
            audit_events.event_id,
            audit_events.project_id,
            audit_events.subject_id,
            audit_events.target,
            audit_events.outcome,
            audit_events.reason,
            audit_events.project_version,
            audit_events.binding_version,
            audit_events.occurred_at_ms,
            audit_events.transaction_id,
            ways_back.undone_by,
            ways_back.other_way,
            change_sets.task_count,
            change_sets.trigger_count,
            change_sets.subscription_count,
            change_sets.setting_count
           FROM ((ql3.audit_events
             JOIN ql3.ways_back USING (operation))
             LEFT JOIN ql3.change_sets USING (audit_key))
          WHERE ((audit_events.audit_key = ( SELECT ql3.key_of_event(batch.target) AS key_of_event)) AND (audit_events.project_id = batch.project_id) AND (audit_events.outcome = 'allowed'::text))
         OFFSET 0) undone ON (true))
  WHERE (batch.operation = ANY (ARRAY['task.undo'::text, 'setting.undo'::text]));

COMMENT ON VIEW ql3.open_undo IS 'This view has a row while an undo is open, with the change that it names, if its Project has that.';

CREATE VIEW ql3.operation_kinds AS
 SELECT named.operation,
        CASE
            WHEN (named.operation = ANY (ARRAY['task.run'::text, 'task.start'::text, 'task.stop'::text, 'task.dismiss'::text])) THEN 'runs'::text
            WHEN (named.word = ANY (ARRAY['run'::text, 'log'::text])) THEN 'runs'::text
            WHEN (named.word = 'task'::text) THEN 'tasks'::text
            WHEN (named.word = 'env'::text) THEN 'envs'::text
            WHEN (named.word = ANY (ARRAY['script'::text, 'hook'::text, 'config'::text, 'library'::text, 'code'::text])) THEN 'scripts'::text
            WHEN (named.word = ANY (ARRAY['subscription'::text, 'source'::text, 'ql'::text])) THEN 'subscriptions'::text
            WHEN (named.word = ANY (ARRAY['setting'::text, 'channel'::text, 'notify'::text])) THEN 'settings'::text
            WHEN (named.word = ANY (ARRAY['user'::text, 'role'::text, 'app'::text, 'grant'::text])) THEN 'access'::text
            ELSE 'upkeep'::text
        END AS kind
   FROM ( SELECT operations.operation,
            split_part(operations.operation, '.'::text, 1) AS word
           FROM ql3.operations) named;

COMMENT ON VIEW ql3.operation_kinds IS 'This view sorts the operations into the kinds by which the trail is filtered.';

CREATE VIEW ql3.ordered_libraries AS
 SELECT libraries_to_install.project_id,
    libraries_to_install.kind,
    libraries_to_install.name,
    libraries_to_install.is_supplied
   FROM ql3.libraries_to_install
  WHERE (libraries_to_install.is_usual AND (libraries_to_install.project_id IN ( SELECT living_library_orders.project_id
           FROM ql3.living_library_orders)));

COMMENT ON VIEW ql3.ordered_libraries IS 'This view lists what a node installs by itself: never a name that anyone has added since.';

CREATE VIEW ql3.outbox_limits AS
 SELECT "*VALUES*".column1 AS lease_ms,
    "*VALUES*".column2 AS most_attempts,
    "*VALUES*".column3 AS first_pause_ms,
    "*VALUES*".column4 AS kept_ms
   FROM (VALUES (60000,7,(15000)::bigint,(30 * (86400000)::bigint))) "*VALUES*";

COMMENT ON VIEW ql3.outbox_limits IS 'This view has one row: the lease of a sender, the most attempts, the first pause between them, and how long a settled notification is kept.';

CREATE VIEW ql3.overdue_tasks AS
 SELECT missed.task_key,
    missed.run_id,
    missed.task_revision,
    missed.due_at_ms,
    missed.noted_at_ms,
    missed.is_told,
    missed.project_id
   FROM ql3.lasting_missed_tasks missed
  WHERE (NOT (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.task_key = missed.task_key) AND (runs.finished_at_ms IS NULL) AND COALESCE((runs.lease_until_ms >= ( SELECT clock.now_ms
                   FROM ql3.clock)), true))
         OFFSET 0)));

COMMENT ON VIEW ql3.overdue_tasks IS 'This view lists the tasks that have missed a run, and have no other waiting or running.';

CREATE VIEW ql3.overdue_task_overview WITH (security_barrier='true') AS
 SELECT missed.task_key,
    missed.project_id,
    head.task_id,
    task.name,
    missed.due_at_ms,
    ( SELECT task_handles.handle
           FROM ql3.task_handles
          WHERE (task_handles.task_key = missed.task_key)) AS handle
   FROM ((ql3.overdue_tasks missed
     JOIN ql3.tasks head USING (task_key))
     JOIN ql3.task_revisions task USING (task_key, revision))
  WHERE (missed.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.overdue_task_overview IS 'This view shows the overdue tasks that the caller may read, with their names.';

CREATE VIEW ql3.own_backup_state WITH (security_barrier='true') AS
 SELECT backup_state.revision,
    backup_state.schedule,
    backup_state.timezone,
    backup_state.folder,
    backup_state.keep,
    backup_state.passphrase_id,
    backup_state.made_at_ms,
    backup_state.left_out,
    backup_state.kept_at_ms,
    backup_state.set_at_ms,
    backup_state.tried_at_ms,
    backup_state.error,
    backup_state.newest_key,
    backup_state.lease_until_ms,
    backup_state.store_tag
   FROM ql3.backup_state
  WHERE ( SELECT ql3.may_see_backups() AS may_see_backups);

COMMENT ON VIEW ql3.own_backup_state IS 'This view shows backup_state to whoever may see it.';

CREATE VIEW ql3.own_batches WITH (security_barrier='true') AS
 SELECT adoption_ledger.audit_key,
    adoption_ledger.mutation_id,
    adoption_ledger.decision_id,
    adoption_ledger.project_id,
    adoption_ledger.profile,
    adoption_ledger.audit_event_id,
    adoption_ledger.reviewer_id,
    adoption_ledger.plan_digest,
    adoption_ledger.inventory_digest,
    adoption_ledger.decision_set_digest,
    adoption_ledger.receipt_digest,
    adoption_ledger.authorization_file_digest,
    adoption_ledger.publication_digest,
    adoption_ledger.row_count,
    adoption_ledger.task_count,
    adoption_ledger.trigger_count,
    adoption_ledger.skipped_count,
    adoption_ledger.subscription_count,
    adoption_ledger.last_legacy_id,
    adoption_ledger.created_at_ms
   FROM ql3.adoption_ledger
  WHERE (adoption_ledger.project_id = ANY (ARRAY( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('ledger.read'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.own_batches IS 'This view shows adoption_ledger for the Projects whose ledger the acting subject may read.';

CREATE VIEW ql3.own_bindings WITH (security_barrier='true') AS
 SELECT current_bindings.project_id,
    current_bindings.subject_id,
    current_bindings.version,
    current_bindings.state,
    current_bindings.role,
    current_bindings.audit_key
   FROM ql3.current_bindings
  WHERE (current_bindings.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_bindings IS 'This view shows current_bindings for the caller''s Projects.';

CREATE VIEW ql3.own_clock_fault WITH (security_barrier='true') AS
 SELECT clock_fault.latest_ms,
    clock_fault.behind_ms,
    clock_fault.latest
   FROM ql3.clock_fault
  WHERE (EXISTS ( SELECT own_projects.project_id
           FROM ql3.own_projects));

COMMENT ON VIEW ql3.own_clock_fault IS 'This view shows clock_fault to a user who has a Project.';

CREATE VIEW ql3.own_current_environments WITH (security_barrier='true') AS
 SELECT current_environments.project_id,
    current_environments."position",
    current_environments.secret_ref,
    current_environments.recipe_key,
    current_environments.recipe_json,
    current_environments.is_migrated
   FROM ql3.current_environments
  WHERE (current_environments.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_current_environments IS 'This view shows current_environments for the caller''s Projects.';

CREATE VIEW ql3.own_custody WITH (security_barrier='true') AS
 SELECT secret_custody.place
   FROM ql3.secret_custody
  WHERE ((EXISTS ( SELECT
           FROM ql3.allowed_operations('env.list'::text) allowed_operations(project_id, operation))) OR (EXISTS ( SELECT own_projects.project_id
           FROM ql3.own_projects)) OR (EXISTS ( SELECT
           FROM ql3.allowed_operations() allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.own_custody IS 'This view shows where the secrets are kept, to a node or a subject that may do anything.';

CREATE VIEW ql3.own_destroyed_secrets WITH (security_barrier='true') AS
 SELECT destroyed_secrets.secret_ref,
    destroyed_secrets.project_id,
    destroyed_secrets.audit_key
   FROM ql3.destroyed_secrets
  WHERE (destroyed_secrets.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_destroyed_secrets IS 'This view shows destroyed_secrets for the caller''s Projects.';

CREATE VIEW ql3.own_env_plans WITH (security_barrier='true') AS
 SELECT env_plans.plan_id,
    env_plans.mutation_id,
    env_plans.project_id,
    env_plans.plan_digest,
    env_plans.reconciliation_bundle_digest,
    env_plans.decision_digest,
    env_plans.candidate_set_digest,
    env_plans.source_row_count,
    env_plans.active_row_count,
    env_plans.disabled_row_count,
    env_plans.effective_binding_count,
    env_plans.secret_ref,
    env_plans.task_revision_set_digest,
    env_plans.trigger_revision_set_digest,
    env_plans.task_count,
    env_plans.trigger_count,
    env_plans.total_effective_bytes,
    env_plans.planned_at_ms,
    env_plans.plan_json,
    env_plans.plan_key,
    env_plans.base_position,
    env_plans.state
   FROM ql3.env_plans
  WHERE (env_plans.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_env_plans IS 'This view shows env_plans for the caller''s Projects.';

CREATE VIEW ql3.own_env_steps WITH (security_barrier='true') AS
 SELECT env_steps.audit_key,
    env_steps.plan_key,
    env_steps.operation,
    env_steps.task_count,
    env_steps.trigger_count,
    env_steps.created_at_ms
   FROM ql3.env_steps
  WHERE (env_steps.plan_key IN ( SELECT own_env_plans.plan_key
           FROM ql3.own_env_plans));

COMMENT ON VIEW ql3.own_env_steps IS 'This view shows env_steps for the caller''s Projects.';

CREATE VIEW ql3.own_environments WITH (security_barrier='true') AS
 SELECT entry.project_id,
    entry."position",
    entry.secret_ref,
    entry.operation,
    entry.subject_id,
    entry.occurred_at_ms,
    entry.event_id,
    entry.target,
    (EXISTS ( SELECT
           FROM ql3.destroyed_secrets
          WHERE (destroyed_secrets.secret_ref = entry.secret_ref))) AS is_pruned
   FROM ql3.environment_history entry
  WHERE (entry.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_environments IS 'This view shows environment_history for the acting user''s Projects, and whether each version''s secret was destroyed.';

CREATE VIEW ql3.project_health AS
 SELECT project.project_id,
    project.status,
    ( SELECT count(*) AS count
           FROM (ql3.tasks head
             JOIN ql3.task_revisions USING (task_key, revision))
          WHERE ((head.project_id = project.project_id) AND task_revisions.enabled)) AS enabled_tasks,
    live.queued_runs,
    live.running_runs,
    live.abandoned_runs,
    live.queue_age_ms,
    late.late_triggers,
    ended.runs_in_last_hour,
    ended.failures_in_last_hour,
    outbox.queued_notifications,
    outbox.outbox_age_ms,
    outbox.given_up_notifications,
    ( SELECT GREATEST((0)::bigint, (clock.now_ms - backup_state.made_at_ms)) AS "greatest"
           FROM ql3.backup_state
          WHERE (backup_state.made_at_ms IS NOT NULL)) AS backup_age_ms,
    ( SELECT count(backup_state.error) AS count
           FROM ql3.backup_state) AS failing_backups,
    ( SELECT count(*) AS count
           FROM (ql3.hanging_runs
             JOIN ql3.tasks USING (task_key))
          WHERE (tasks.project_id = project.project_id)) AS hanging_runs,
    ( SELECT count(*) AS count
           FROM ql3.overdue_tasks
          WHERE (overdue_tasks.project_id = project.project_id)) AS missed_tasks,
    ( SELECT count(*) AS count
           FROM ql3.account_losses
          WHERE ((account_losses.project_id = project.project_id) AND (NOT account_losses.is_over))) AS lost_accounts
   FROM ql3.projects project,
    ql3.clock,
    LATERAL ( SELECT count(*) FILTER (WHERE (runs.state = 'queued'::text)) AS queued_runs,
            count(*) FILTER (WHERE (runs.state = 'running'::text)) AS running_runs,
            count(*) FILTER (WHERE (runs.lease_until_ms < clock.now_ms)) AS abandoned_runs,
            GREATEST((0)::bigint, (clock.now_ms - min(COALESCE(runs.delayed_until_ms, runs.admitted_at_ms)) FILTER (WHERE (runs.state = 'queued'::text)))) AS queue_age_ms
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE ((runs.finished_at_ms IS NULL) AND (tasks.project_id = project.project_id))) live,
    LATERAL ( SELECT count(*) AS late_triggers
           FROM (ql3.schedules
             JOIN ql3.tasks USING (task_key))
          WHERE ((schedules.due_at_ms < (clock.now_ms - 10000)) AND schedules.armed AND (tasks.project_id = project.project_id))) late,
    LATERAL ( SELECT count(*) FILTER (WHERE (runs.started_at_ms IS NOT NULL)) AS runs_in_last_hour,
            count(*) FILTER (WHERE (runs.state IN ( SELECT failed_states.state
                   FROM ql3.failed_states))) AS failures_in_last_hour
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE ((runs.finished_at_ms > (clock.now_ms - 3600000)) AND (tasks.project_id = project.project_id))) ended,
    LATERAL ( SELECT count(*) FILTER (WHERE (notifications.state = 'queued'::text)) AS queued_notifications,
            GREATEST((0)::bigint, (clock.now_ms - min(notifications.queued_at_ms) FILTER (WHERE (notifications.state = 'queued'::text)))) AS outbox_age_ms,
            count(*) FILTER (WHERE (notifications.state = 'given_up'::text)) AS given_up_notifications
           FROM ql3.notifications
          WHERE (notifications.project_id = project.project_id)) outbox;

COMMENT ON VIEW ql3.project_health IS 'This view has one row of figures for each Project, for monitoring.';

COMMENT ON COLUMN ql3.project_health.queue_age_ms IS 'This is how long the oldest queued run has waited, after any random delay.';

COMMENT ON COLUMN ql3.project_health.late_triggers IS 'This counts the triggers that are over ten seconds overdue, and that no node has taken up.';

COMMENT ON COLUMN ql3.project_health.given_up_notifications IS 'This counts the notifications that were given up in the last 30 days.';

COMMENT ON COLUMN ql3.project_health.backup_age_ms IS 'This is the age of the store''s newest backup. It is null if the store has none.';

CREATE VIEW ql3.own_health WITH (security_barrier='true') AS
 SELECT project_health.project_id,
    project_health.status,
    project_health.enabled_tasks,
    project_health.queued_runs,
    project_health.running_runs,
    project_health.abandoned_runs,
    project_health.queue_age_ms,
    project_health.late_triggers,
    project_health.runs_in_last_hour,
    project_health.failures_in_last_hour,
    project_health.queued_notifications,
    project_health.outbox_age_ms,
    project_health.given_up_notifications,
    project_health.backup_age_ms,
    project_health.failing_backups,
    project_health.hanging_runs,
    project_health.missed_tasks,
    project_health.lost_accounts
   FROM ql3.project_health
  WHERE (project_health.project_id IN ( SELECT allowed_operations.project_id
           FROM ql3.allowed_operations('metrics.read'::text) allowed_operations(project_id, operation)));

COMMENT ON VIEW ql3.own_health IS 'This view shows project_health for the Projects whose metrics the acting subject may read.';

CREATE VIEW ql3.own_holder WITH (security_barrier='true') AS
 SELECT narrow_subjects.holder
   FROM ql3.narrow_subjects
  WHERE (narrow_subjects.subject_id = ( SELECT ql3.acting_subject() AS acting_subject));

COMMENT ON VIEW ql3.own_holder IS 'This view has a row if the acting subject sees only the variables of one holder of grants, and names that holder.';

CREATE VIEW ql3.own_libraries_to_install WITH (security_barrier='true') AS
 SELECT libraries_to_install.project_id,
    libraries_to_install.kind,
    libraries_to_install.package,
    libraries_to_install.name,
    libraries_to_install.is_supplied,
    libraries_to_install.is_usual
   FROM ql3.libraries_to_install
  WHERE (libraries_to_install.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.own_libraries_to_install IS 'This view shows libraries_to_install for the Projects that the caller may read.';

CREATE VIEW ql3.own_library_orders WITH (security_barrier='true') AS
 SELECT living_library_orders.project_id,
    living_library_orders.audit_key,
    living_library_orders.attempts,
    living_library_orders.tried_at_ms,
    living_library_orders.error
   FROM ql3.living_library_orders
  WHERE (living_library_orders.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.own_library_orders IS 'This view shows living_library_orders for the Projects that the caller may read.';

CREATE VIEW ql3.own_losses WITH (security_barrier='true') AS
 SELECT loss_overview.project_id,
    loss_overview.row_id,
    loss_overview.audit_key,
    loss_overview.change,
    loss_overview.told_key,
    loss_overview.is_over,
    loss_overview.occurred_at_ms,
    loss_overview.task_key,
    loss_overview.run_id,
    loss_overview.task_name,
    loss_overview.app,
    loss_overview.naming_ref
   FROM ql3.loss_overview
  WHERE (loss_overview.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_losses IS 'This view shows loss_overview for the caller''s Projects.';

CREATE VIEW ql3.own_missing_libraries WITH (security_barrier='true') AS
 SELECT missing_libraries.run_id,
    missing_libraries.task_key,
    missing_libraries.project_id,
    missing_libraries.kind,
    missing_libraries.package,
    missing_libraries.name,
    missing_libraries.standing
   FROM ql3.missing_libraries
  WHERE (missing_libraries.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.own_missing_libraries IS 'This view shows missing_libraries for the Projects that the caller may read.';

CREATE VIEW ql3.own_needed_bases WITH (security_barrier='true') AS
 SELECT needed_bases.project_id,
    needed_bases.secret_ref,
    needed_bases.base_ref
   FROM ql3.needed_bases
  WHERE (needed_bases.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_needed_bases IS 'This view shows needed_bases for the caller''s Projects.';

CREATE VIEW ql3.own_password WITH (security_barrier='true') AS
 SELECT current_passwords.subject_id,
    current_passwords.stretching,
    current_passwords.second_factor
   FROM ql3.current_passwords
  WHERE (current_passwords.subject_id = ( SELECT ql3.acting_subject() AS acting_subject));

COMMENT ON VIEW ql3.own_password IS 'This view shows the acting user''s row of current_passwords.';

CREATE VIEW ql3.prunable_secrets AS
 SELECT entry.project_id,
    entry."position",
    entry.secret_ref,
    successor.replaced_at_ms,
    ((entry."position" + 20) > ( SELECT max(environments."position") AS max
           FROM ql3.environments
          WHERE (environments.project_id = entry.project_id))) AS is_among_newest,
    ( SELECT max(( SELECT max(environment_bases.depth) AS max
                   FROM ql3.environment_bases
                  WHERE ((environment_bases.project_id = base.project_id) AND (environment_bases.base_position = base."position")))) AS max
           FROM ql3.environments base
          WHERE (base.secret_ref = entry.secret_ref)) AS depth_of_dependants
   FROM ql3.environments entry,
    LATERAL ( SELECT ( SELECT audit_events.occurred_at_ms
                   FROM ql3.audit_events
                  WHERE (audit_events.audit_key = later.audit_key)) AS replaced_at_ms
           FROM ql3.environments later
          WHERE ((later.project_id = entry.project_id) AND (later."position" = (entry."position" + 1)))
         OFFSET 0) successor
  WHERE ((NOT (EXISTS ( SELECT
           FROM ql3.destroyed_secrets
          WHERE (destroyed_secrets.secret_ref = entry.secret_ref)
         OFFSET 0))) AND (entry."position" = ( SELECT max((environments."position" + 0)) AS max
           FROM ql3.environments
          WHERE (environments.secret_ref = entry.secret_ref))) AND (entry.secret_ref <> ALL (ARRAY( SELECT base.secret_ref
           FROM (ql3.env_plans plan
             JOIN ql3.environments base ON (((base.project_id = plan.project_id) AND (base."position" = plan.base_position))))
          WHERE ((plan.state = 'applied'::text) AND (base.secret_ref IS NOT NULL))))) AND (entry.secret_ref <> ALL (ARRAY( SELECT runs.secret_ref
           FROM ql3.runs
          WHERE ((runs.finished_at_ms IS NULL) AND (runs.secret_ref IS NOT NULL))))));

COMMENT ON VIEW ql3.prunable_secrets IS 'This view lists the versions that may go, each at its last place in the line. One that nothing follows is the newest. Hooks, and the secret of a plan that was never applied, are in no line, and so stay. A base goes only once it is out of needed_bases.';

CREATE VIEW ql3.own_prunable_secrets WITH (security_barrier='true') AS
 SELECT prunable_secrets.project_id,
    prunable_secrets."position",
    prunable_secrets.secret_ref,
    prunable_secrets.replaced_at_ms,
    prunable_secrets.is_among_newest,
    prunable_secrets.depth_of_dependants
   FROM ql3.prunable_secrets
  WHERE (prunable_secrets.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_prunable_secrets IS 'This view shows prunable_secrets for the caller''s Projects.';

CREATE VIEW ql3.own_schedulers WITH (security_barrier='true') AS
 SELECT living_schedulers.node,
    living_schedulers.serving_since_ms,
    living_schedulers.joined_at_ms,
    living_schedulers.seen_at_ms,
    living_schedulers.troubles,
    living_schedulers.serving_since,
    living_schedulers.joined_at,
    living_schedulers.seen_at
   FROM ql3.living_schedulers
  WHERE ((EXISTS ( SELECT own_projects.project_id
           FROM ql3.own_projects)) OR (EXISTS ( SELECT
           FROM ql3.allowed_operations('metrics.read'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.own_schedulers IS 'This view shows the living schedulers to a user who has a Project, or to whoever may read metrics.';

CREATE VIEW ql3.own_secrets WITH (security_barrier='true') AS
 SELECT secret_history.project_id,
    secret_history.kind,
    secret_history.name,
    secret_history.revision,
    secret_history.secret_ref,
    secret_history.operation,
    secret_history.created_by,
    secret_history.created_at_ms
   FROM ql3.secret_history
  WHERE (secret_history.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_secrets IS 'This view shows secret_history for the acting user''s Projects.';

CREATE VIEW ql3.own_settings WITH (security_barrier='true') AS
 SELECT current_settings.project_id,
    current_settings.name,
    current_settings.kind,
    current_settings.value,
    current_settings.is_set,
    current_settings.revision,
    current_settings.meaning,
    current_settings.secret_name
   FROM ql3.current_settings
  WHERE (current_settings.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_settings IS 'This view shows current_settings for the acting user''s Projects.';

CREATE VIEW ql3.project_timezones AS
 SELECT setting.project_id,
    COALESCE(setting.value, ( SELECT first.timezone
           FROM ql3.task_numbers task,
            LATERAL ( SELECT trigger_revisions.timezone
                   FROM ql3.trigger_revisions
                  WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.revision = 1) AND (trigger_revisions.timezone IS NOT NULL))
                  ORDER BY trigger_revisions.trigger_no
                 LIMIT 1) first
          WHERE (task.project_id = setting.project_id)
          ORDER BY task.number
         LIMIT 1), 'Asia/Shanghai'::text) AS timezone
   FROM ql3.current_settings setting
  WHERE (setting.name = 'timezone'::text);

COMMENT ON VIEW ql3.project_timezones IS 'This view gives each Project''s time zone: its setting, else the zone that its first schedule began with, else the panel''s default.';

CREATE VIEW ql3.own_timezones WITH (security_barrier='true') AS
 SELECT project_timezones.project_id,
    project_timezones.timezone
   FROM ql3.project_timezones
  WHERE (project_timezones.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)));

COMMENT ON VIEW ql3.own_timezones IS 'This view shows project_timezones for the caller''s Projects.';

CREATE VIEW ql3.ownerless_projects AS
 SELECT projects.project_id
   FROM ql3.projects
  WHERE (NOT (projects.project_id IN ( SELECT current_bindings.project_id
           FROM ((ql3.current_bindings
             JOIN ql3.subjects USING (subject_id))
             JOIN pg_roles ON ((pg_roles.rolname = current_bindings.subject_id)))
          WHERE ((current_bindings.role = 'owner'::text) AND (subjects.kind = 'user'::text) AND pg_roles.rolcanlogin))));

COMMENT ON VIEW ql3.ownerless_projects IS 'This view lists the Projects none of whose owners is a login of this cluster, as after a restore.';

CREATE VIEW ql3.place_moves_due AS
 SELECT moved.audit_key,
    moved.old_path,
    moved.new_path,
    moved.is_folder,
    (EXISTS ( SELECT
           FROM ql3.subscription_places
          WHERE ((subscription_places.project_id = moved.project_id) AND (subscription_places.subscription_id <> moved.subscription_id) AND (subscription_places.place = moved.old_path) AND subscription_places.is_newest))) AS is_shared
   FROM ( SELECT pull.audit_key,
            pull.project_id,
            pull.subscription_id,
            (pull.folder <> ''::text) AS is_folder,
            COALESCE(NULLIF(pull.folder, ''::text), ( SELECT min(subscription_scripts.script) AS min
                   FROM ql3.subscription_scripts
                  WHERE ((subscription_scripts.project_id = pull.project_id) AND (subscription_scripts.subscription_id = pull.subscription_id) AND (subscription_scripts.last_pull_no = pull.pull_no)))) AS new_path,
            (
                CASE
                    WHEN (pull.pull_no > 1) THEN ( SELECT
                            CASE
                                WHEN (pull.folder <> ''::text) THEN NULLIF(pulls.folder, ''::text)
                                WHEN (pulls.folder = ''::text) THEN ( SELECT min(subscription_scripts.script) AS min
                                   FROM ql3.subscription_scripts
                                  WHERE ((subscription_scripts.project_id = pull.project_id) AND (subscription_scripts.subscription_id = pull.subscription_id) AND (subscription_scripts.last_pull_no = (pull.pull_no - 1))))
                                ELSE NULL::text
                            END AS "case"
                       FROM ql3.pulls
                      WHERE ((pulls.project_id = pull.project_id) AND (pulls.subscription_id = pull.subscription_id) AND (pulls.pull_no = (pull.pull_no - 1))))
                    ELSE ( SELECT subscription_places.panel_place
                       FROM (ql3.subscription_places
                         JOIN ql3.legacy_adoptions USING (audit_key))
                      WHERE ((subscription_places.project_id = pull.project_id) AND (subscription_places.subscription_id = pull.subscription_id) AND (subscription_places.is_file = (pull.folder = ''::text))))
                END COLLATE "C") AS old_path
           FROM ql3.open_pull pull) moved
  WHERE (moved.old_path <> moved.new_path);

COMMENT ON VIEW ql3.place_moves_due IS 'This view has a row if the open pull puts its subscription''s folder or single file under another name than it had.';

CREATE VIEW ql3.possible_bases AS
 SELECT entry."position",
    entry.secret_ref,
    COALESCE(link.depth, 0) AS depth
   FROM (ql3.environments entry
     LEFT JOIN ql3.environment_bases link USING (project_id, "position"))
  WHERE ((entry.project_id = ( SELECT current_authority.project_id
           FROM ql3.current_authority)) AND (entry."position" = ( SELECT min((environments."position" + 0)) AS min
           FROM ql3.environments
          WHERE (environments.secret_ref = entry.secret_ref))) AND (NOT (EXISTS ( SELECT
           FROM ql3.destroyed_secrets
          WHERE (destroyed_secrets.secret_ref = entry.secret_ref)
         OFFSET 0))));

COMMENT ON VIEW ql3.possible_bases IS 'This view lists the living versions of the current audit event''s Project, each at its first place in the line.';

CREATE VIEW ql3.stranded_followers AS
 SELECT link.project_id,
    link.task_key
   FROM ql3.task_links link
  WHERE (( SELECT task_revisions.enabled
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = link.task_key) AND (task_revisions.revision = link.revision))) AND ( SELECT task_states.archived
           FROM (ql3.tasks head
             JOIN ql3.task_states USING (task_key, revision))
          WHERE ((head.project_id = link.project_id) AND (head.task_id = link.followed_id))));

COMMENT ON VIEW ql3.stranded_followers IS 'This view lists the enabled tasks that follow an archived one, which starts them no more.';

CREATE VIEW ql3.project_problems WITH (security_barrier='true') AS
 SELECT found.project_id,
    found.problem,
    found.count,
    found.since_ms,
    found.subject,
    found.code
   FROM ( SELECT tasks.project_id,
            'triggers_late'::text AS "?column?",
            count(*) AS count,
            min(schedules.due_at_ms) AS min,
            NULL::text AS text,
            NULL::text AS text
           FROM (ql3.schedules
             JOIN ql3.tasks USING (task_key))
          WHERE ((schedules.due_at_ms < (( SELECT clock.now_ms
                   FROM ql3.clock) - 10000)) AND schedules.armed)
          GROUP BY tasks.project_id
        UNION ALL
         SELECT tasks.project_id,
            'runs_waiting'::text,
            count(*) AS count,
            min(runs.admitted_at_ms) AS min,
            NULL::text,
            NULL::text
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE ((runs.finished_at_ms IS NULL) AND (runs.state = 'queued'::text) AND (COALESCE(runs.delayed_until_ms, runs.admitted_at_ms) < (( SELECT clock.now_ms
                   FROM ql3.clock) - 30000)))
          GROUP BY tasks.project_id
        UNION ALL
         SELECT tasks.project_id,
            'runs_abandoned'::text,
            count(*) AS count,
            min(runs.lease_until_ms) AS min,
            NULL::text,
            NULL::text
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE ((runs.finished_at_ms IS NULL) AND (runs.lease_until_ms < ( SELECT clock.now_ms
                   FROM ql3.clock)))
          GROUP BY tasks.project_id
        UNION ALL
         SELECT tasks.project_id,
            'task_hangs'::text,
            count(*) AS count,
            min(hanging_runs.started_at_ms) AS min,
            (min(hanging_runs.run_id))::text AS min,
            min(hanging_runs.sign) AS min
           FROM (ql3.hanging_runs
             JOIN ql3.tasks USING (task_key))
          GROUP BY tasks.project_id, hanging_runs.task_key
        UNION ALL
         SELECT tasks.project_id,
            'tasks_held'::text,
            count(*) AS count,
            NULL::bigint,
            NULL::text,
            NULL::text
           FROM (ql3.held_tasks
             JOIN ql3.tasks USING (task_key))
          GROUP BY tasks.project_id
        UNION ALL
         SELECT follower.project_id,
            'followed_task_archived'::text,
            1,
            NULL::bigint,
            ( SELECT (task_handles.handle COLLATE "default") AS handle
                   FROM ql3.task_handles
                  WHERE (task_handles.task_key = follower.task_key)) AS handle,
            NULL::text
           FROM ql3.stranded_followers follower
        UNION ALL
         SELECT living_script_edits.project_id,
                CASE living_script_edits.state
                    WHEN 'outdated'::text THEN 'edits_outdated'::text
                    ELSE 'edits_replaced'::text
                END AS "case",
            count(*) AS count,
            min(living_script_edits.changed_at_ms) AS min,
            NULL::text,
            NULL::text
           FROM ql3.living_script_edits
          WHERE (living_script_edits.state = ANY (ARRAY['outdated'::text, 'replaced'::text]))
          GROUP BY living_script_edits.project_id, living_script_edits.state
        UNION ALL
         SELECT overdue_tasks.project_id,
            'runs_missed'::text,
            count(*) AS count,
            min(overdue_tasks.due_at_ms) AS min,
            NULL::text,
            NULL::text
           FROM ql3.overdue_tasks
          GROUP BY overdue_tasks.project_id
        UNION ALL
         SELECT loss_overview.project_id,
            'accounts_lost'::text,
            count(*) AS count,
            min(loss_overview.occurred_at_ms) AS min,
            NULL::text,
            NULL::text
           FROM ql3.loss_overview
          WHERE (NOT loss_overview.is_over)
          GROUP BY loss_overview.project_id
        UNION ALL
         SELECT channel_overview.project_id,
            'channel_failing'::text,
            1,
            channel_overview.tried_at_ms,
            (channel_overview.name COLLATE "default") AS name,
            channel_overview.error
           FROM ql3.channel_overview
          WHERE (channel_overview.error IS NOT NULL)
        UNION ALL
         SELECT living_library_orders.project_id,
            'libraries_failing'::text,
            1,
            living_library_orders.tried_at_ms,
            NULL::text,
            living_library_orders.error
           FROM ql3.living_library_orders
          WHERE (living_library_orders.error IS NOT NULL)
        UNION ALL
         SELECT projects.project_id,
            'backup_failing'::text,
            1,
            backup_state.tried_at_ms,
            NULL::text,
            backup_state.error
           FROM ql3.backup_state,
            ql3.projects
          WHERE (backup_state.error IS NOT NULL)
        UNION ALL
         SELECT subscription_heads.project_id,
            'pull_failing'::text,
            1,
            last_attempts.finished_at_ms,
            (subscription_heads.subscription_id)::text AS subscription_id,
            last_attempts.error
           FROM (ql3.subscription_heads
             JOIN ql3.last_attempts USING (project_id, subscription_id))
          WHERE (subscription_heads.enabled AND (last_attempts.error IS NOT NULL))) found(project_id, problem, count, since_ms, subject, code)
  WHERE (found.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.project_problems IS 'This view lists what keeps work from being done. It is empty when all is well.';

CREATE VIEW ql3.project_sandboxes WITH (security_barrier='true') AS
 SELECT project.project_id,
    (project.project_id IN ( SELECT sandboxed_projects.project_id
           FROM ql3.sandboxed_projects)) AS is_sandboxed,
    ( SELECT first_project.project_id
           FROM ql3.first_project) AS first_project_id,
    ( SELECT current_secrets.secret_ref
           FROM ql3.current_secrets
          WHERE ((current_secrets.project_id = project.project_id) AND (current_secrets.kind = 'grant'::text))) AS key_ref,
    ( SELECT current_environments.secret_ref
           FROM ql3.current_environments
          WHERE (current_environments.project_id = project.project_id)) AS envs_ref,
    (project.project_id IN ( SELECT channels.project_id
           FROM ql3.channels)) AS has_a_channel
   FROM ql3.projects project
  WHERE (project.project_id = ANY (( SELECT ql3.projects_with_readable_grants() AS projects_with_readable_grants)::text[]));

COMMENT ON VIEW ql3.project_sandboxes IS 'This view tells a node how to shut in each Project''s scripts, and which secret has the key of its grants.';

CREATE VIEW ql3.projects_needing_a_scheduler WITH (security_barrier='true') AS
 SELECT project.project_id
   FROM ql3.readable_projects project
  WHERE ((EXISTS ( SELECT
           FROM ql3.live_run_counts
          WHERE ((live_run_counts.project_id = project.project_id) AND (live_run_counts.state = 'queued'::text)))) OR (EXISTS ( SELECT
           FROM (ql3.tasks
             JOIN ql3.schedules USING (task_key))
          WHERE ((tasks.project_id = project.project_id) AND schedules.armed)
         OFFSET 0)));

COMMENT ON VIEW ql3.projects_needing_a_scheduler IS 'This view lists the Projects in which something is scheduled or queued.';

CREATE VIEW ql3.projects_to_back_up WITH (security_barrier='true') AS
 SELECT project.project_id,
    project.status,
    ( SELECT current_environments.secret_ref
           FROM ql3.current_environments
          WHERE (current_environments.project_id = project.project_id)) AS envs_ref,
    (EXISTS ( SELECT 1
           FROM ql3.library_revisions library
          WHERE ((library.project_id = project.project_id) AND library.is_listed AND (library.revision = ( SELECT max(library_revisions.revision) AS max
                   FROM ql3.library_revisions
                  WHERE ((library_revisions.project_id = library.project_id) AND (library_revisions.kind = library.kind) AND (library_revisions.name = library.name))))))) AS has_libraries
   FROM ql3.projects project
  WHERE ((project.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects))) OR (EXISTS ( SELECT
           FROM ql3.allowed_operations('store.backup'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.projects_to_back_up IS 'This view shows what a backup needs to know of each Project, to whoever may make one.';

CREATE VIEW ql3.projects_with_extra AS
 SELECT current_secrets.project_id,
    envs.secret_ref
   FROM (ql3.current_secrets
     JOIN ql3.current_environments envs USING (project_id))
  WHERE ((current_secrets.kind = 'hook'::text) AND (current_secrets.name = 'extra.sh'::text) AND (current_secrets.project_id IN ( SELECT projects.project_id
           FROM ql3.projects
          WHERE (projects.status = 'active'::text))));

COMMENT ON VIEW ql3.projects_with_extra IS 'This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for it.';

CREATE VIEW ql3.projects_with_missed_runs_to_tell AS
 SELECT untold.project_id
   FROM ( SELECT tasks.project_id,
            max(missed_tasks.noted_at_ms) AS last_ms
           FROM (ql3.missed_tasks
             JOIN ql3.tasks USING (task_key))
          WHERE (NOT missed_tasks.is_told)
          GROUP BY tasks.project_id) untold
  WHERE ((untold.last_ms <= ( SELECT (clock.now_ms - missed_run_limits.pause_ms)
           FROM ql3.clock,
            ql3.missed_run_limits)) AND (NOT (EXISTS ( SELECT
           FROM (ql3.triggers
             JOIN ql3.tasks USING (task_key))
          WHERE ((triggers.due_at_ms < untold.last_ms) AND (tasks.project_id = untold.project_id))
         OFFSET 0))));

COMMENT ON VIEW ql3.projects_with_missed_runs_to_tell IS 'This view lists the Projects whose missed runs are all known. A downtime is settled in many transactions, on any node, so until then some trigger is still overdue.';

ALTER TABLE ql3.pull_attempts ALTER COLUMN attempt_id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.pull_attempts_attempt_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.pull_change_history WITH (security_barrier='true') AS
 SELECT pulls.project_id,
    pulls.subscription_id,
    pulls.pull_no,
    pull_changes.task_id,
    pull_changes.change,
    pull_changes.script
   FROM (ql3.pulls
     JOIN ql3.pull_changes USING (audit_key))
  WHERE (pulls.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.pull_change_history IS 'This view shows what each pull did to each task, for the subscriptions that the caller may read.';

CREATE VIEW ql3.pull_schedule_history WITH (security_barrier='true') AS
 SELECT given_schedules.project_id,
    given_schedules.subscription_id,
    given_schedules.pull_no,
    given_schedules.script,
    given_schedules.schedule_from,
    given_schedules.expression
   FROM ql3.given_schedules
  WHERE (given_schedules.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.pull_schedule_history IS 'This view shows given_schedules, for the subscriptions that the caller may read.';

CREATE VIEW ql3.pull_schedules WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.subscription_id,
        CASE
            WHEN (head.is_pulled AND head.enabled) THEN head.schedule
            ELSE NULL::text
        END AS schedule,
    ( SELECT project_timezones.timezone
           FROM ql3.project_timezones
          WHERE (project_timezones.project_id = head.project_id)) AS timezone,
    COALESCE(newest.attempt_id, (0)::bigint) AS attempt_id,
    COALESCE(newest.started_at_ms, head.created_at_ms) AS since_ms,
        CASE newest.state
            WHEN 'running'::text THEN newest.lease_until_ms
            ELSE NULL::bigint
        END AS lease_until_ms,
    ((EXISTS ( SELECT
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.state = 'queued'::text) AND (((pull_attempts.retry_at_ms > ( SELECT clock.now_ms
                   FROM ql3.clock)) AND (newest.started_at_ms <= ( SELECT clock.now_ms
                   FROM ql3.clock))) IS NOT TRUE)))) OR (head.is_pulled AND head.enabled AND (NOT (newest.error IS DISTINCT FROM 'pull_was_cut_off'::text)) AND (( SELECT pull_attempts.error
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.attempt_id < newest.attempt_id))
          ORDER BY pull_attempts.attempt_id DESC
         LIMIT 1) IS DISTINCT FROM 'pull_was_cut_off'::text))) AS is_wanted,
    ( SELECT current_environments.secret_ref
           FROM ql3.current_environments
          WHERE (current_environments.project_id = head.project_id)) AS envs_ref,
    ( SELECT pull_attempts.retry_at_ms
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.state = 'queued'::text))) AS retry_at_ms
   FROM (ql3.subscription_heads head
     LEFT JOIN LATERAL ( SELECT pull_attempts.attempt_id,
            pull_attempts.project_id,
            pull_attempts.subscription_id,
            pull_attempts.state,
            pull_attempts.node,
            pull_attempts.lease_until_ms,
            pull_attempts.stop_requested,
            pull_attempts.started_at_ms,
            pull_attempts.finished_at_ms,
            pull_attempts.commit_id,
            pull_attempts.pull_no,
            pull_attempts.error,
            pull_attempts.node_login,
            pull_attempts.audit_key,
            pull_attempts.try_no,
            pull_attempts.retry_at_ms,
            pull_attempts.follows_untold_failure
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.started_at_ms IS NOT NULL))
          ORDER BY pull_attempts.attempt_id DESC
         LIMIT 1) newest ON (true))
  WHERE ((head.project_id IN ( SELECT projects.project_id
           FROM ql3.projects
          WHERE (projects.status = 'active'::text))) AND (head.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])));

COMMENT ON VIEW ql3.pull_schedules IS 'This view shows what a node needs to tell when each subscription is due. An attempt that was cut off is made again, once.';

CREATE VIEW ql3.pulled_file_history WITH (security_barrier='true') AS
 SELECT pulled_files.project_id,
    pulled_files.subscription_id,
    pulled_files.path,
    pulled_files.digest,
    pulled_files.audit_key
   FROM ql3.pulled_files
  WHERE (pulled_files.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.pulled_file_history IS 'This view shows every path and digest that pulls have written, for the subscriptions that the caller may read.';

CREATE VIEW ql3.ql_filters WITH (security_barrier='true') AS
 SELECT used.project_id,
    used.subscription_id,
    used.whitelist,
    used.blacklist,
    used.dependences,
    used.extensions,
    COALESCE(used.extensions, ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = used.project_id) AND (current_settings.name = 'pull-extensions'::text)))) AS chosen_extensions,
    COALESCE(used.adds_tasks, ( SELECT (current_settings.value = 'true'::text)
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = used.project_id) AND (current_settings.name = 'pull-adds-tasks'::text)))) AS adds,
    max(used.revision) AS revision,
    (max(used.ended_at_ms) > (( SELECT clock.now_ms
           FROM ql3.clock) - (40 * (86400000)::bigint))) AS is_recent
   FROM ( SELECT subscription.project_id,
            subscription.subscription_id,
            subscription.revision,
            subscription.legacy_created_at,
            subscription.name,
            subscription.alias,
            subscription.kind,
            subscription.url,
            subscription.branch,
            subscription.whitelist,
            subscription.blacklist,
            subscription.dependences,
            subscription.extensions,
            subscription.schedule,
            subscription.enabled,
            subscription.spec_json,
            subscription.audit_key,
            subscription.removed,
            subscription.adds_tasks,
            subscription.archives_tasks,
            subscription.is_pulled,
            subscription.needs_review,
            subscription.is_held,
            subscription.pinned_commit,
            subscription.gives_default_schedule,
            lead(audit_events.occurred_at_ms, 1, ( SELECT clock.now_ms
                   FROM ql3.clock)) OVER (PARTITION BY subscription.project_id, subscription.subscription_id ORDER BY subscription.revision) AS ended_at_ms
           FROM (ql3.subscription_revisions subscription
             JOIN ql3.audit_events USING (audit_key))
          WHERE ((subscription.alias ~~ 'ql:%'::text) AND (subscription.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])))) used
  WHERE (NOT (EXISTS ( SELECT
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = used.project_id) AND (subscription_revisions.subscription_id = used.subscription_id) AND subscription_revisions.removed AND (subscription_revisions.revision >= used.revision)))))
  GROUP BY used.project_id, used.subscription_id, used.whitelist, used.blacklist, used.dependences, used.extensions, used.adds_tasks;

COMMENT ON VIEW ql3.ql_filters IS 'This view lists each set of filters that a `ql repo` subscription has had since it was added. Several lines for one repository take turns in it.';

CREATE VIEW ql3.ql_lines WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.task_key,
    execution_lines.line,
    (count(*) FILTER (WHERE ((task.revision = head.revision) AND (NOT task.archived))) > 0) AS is_live
   FROM (((ql3.tasks head
     JOIN ql3.task_states task USING (task_key))
     JOIN ql3.execution_revisions USING (execution_key))
     JOIN ql3.execution_lines USING (execution_key))
  WHERE (((execution_revisions.command = 'ql'::text) OR (execution_revisions.command ~~ '%ql %'::text)) AND (COALESCE(((task.labels_json)::jsonb ->> 'cronledger/sandbox'::text), ''::text) !~~ 'subscription/%'::text) AND (head.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])))
  GROUP BY head.project_id, head.task_key, execution_lines.line;

COMMENT ON VIEW ql3.ql_lines IS 'This view lists each line of a task that may call `ql`, and whether the task still has it. What a sandboxed script wrote is left out.';

CREATE VIEW ql3.ql_operations AS
 SELECT "*VALUES*".column1 AS operation
   FROM (VALUES ('subscription.add'::text), ('subscription.edit'::text), ('subscription.pull'::text), ('source.set'::text), ('script.replace'::text), ('grant.judge'::text), ('subscription.keep'::text), ('subscription.refresh'::text), ('source.keep'::text), ('script.keep'::text), ('grant.keep'::text), ('subscription.read'::text), ('env.list'::text), ('code.write'::text)) "*VALUES*";

COMMENT ON VIEW ql3.ql_operations IS 'This view lists what a node may do for the `ql` command of a run.';

CREATE VIEW ql3.random_delays AS
 SELECT current_settings.project_id,
    (max(current_settings.value) FILTER (WHERE (current_settings.name = 'random-delay'::text)))::bigint AS longest_ms,
    string_to_array(max(current_settings.value) FILTER (WHERE (current_settings.name = 'random-delay-extensions'::text)), ','::text) AS extensions,
    string_to_array(max(current_settings.value) FILTER (WHERE (current_settings.name = 'random-delay-ignored-minutes'::text)), ','::text) AS ignored_minutes
   FROM ql3.current_settings
  GROUP BY current_settings.project_id
 HAVING (count(current_settings.value) FILTER (WHERE (current_settings.name = 'random-delay'::text)) > 0);

COMMENT ON VIEW ql3.random_delays IS 'This view shows the random delay of each Project that has one.';

CREATE VIEW ql3.readable_audit_events AS
 SELECT audit_trail.audit_key,
    audit_trail.event_id,
    audit_trail.occurred_at,
    audit_trail.operation,
    audit_trail.project_id,
    audit_trail.subject_id,
    audit_trail.target,
    audit_trail.outcome,
    audit_trail.reason,
    audit_trail.touched,
    audit_trail.touched_count,
    audit_trail.claimed_target,
    audit_trail.by_task,
    audit_trail.by_task_name,
    audit_trail.by_run,
    audit_trail.started_by,
    audit_trail.started_by_run,
    audit_trail.judged_as,
    audit_trail.login_change,
    audit_trail.refusals_left_out_until,
    audit_trail.refusals_left_out_until_ms,
    audit_trail.project_version,
    audit_trail.binding_version,
    audit_trail.occurred_at_ms
   FROM ql3.audit_trail
  WHERE
        CASE
            WHEN (audit_trail.project_id IN ( SELECT projects.project_id
               FROM ql3.projects)) THEN (audit_trail.project_id IN ( SELECT allowed_operations.project_id
               FROM ql3.allowed_operations('audit.read'::text) allowed_operations(project_id, operation)))
            ELSE ((audit_trail.judged_as = ( SELECT ql3.acting_subject() AS acting_subject)) OR (EXISTS ( SELECT
               FROM ql3.allowed_operations('user.list'::text) allowed_operations(project_id, operation))))
        END;

COMMENT ON VIEW ql3.readable_audit_events IS 'This view shows the events of the acting user''s Projects, and that user''s own outside any Project. Whoever may list the users sees all of the latter, and the refusals that name a Project which is not there. It is no barrier, so it is only for those who may read audit_trail.';

CREATE VIEW ql3.readable_checkpoints WITH (security_barrier='true') AS
 SELECT checkpoints.key_id,
    checkpoints.checkpoint_no,
    checkpoints.audit_key,
    checkpoints.made_at_ms,
    checkpoints.accepts_loss,
    checkpoints.coverage,
    checkpoints.spans_json,
    checkpoints.gaps_json,
    checkpoints.former_names_json,
    checkpoints.earlier_digest,
    checkpoints.rows_digest,
    checkpoints.digest
   FROM ql3.checkpoints
  WHERE ( SELECT ql3.may_read_checkpoints() AS may_read_checkpoints);

COMMENT ON VIEW ql3.readable_checkpoints IS 'This view shows the checkpoints to whoever may read them.';

CREATE VIEW ql3.readable_script_edits WITH (security_barrier='true') AS
 SELECT living_script_edits.project_id,
    living_script_edits.path,
    living_script_edits.subscription_id,
    living_script_edits.state,
    living_script_edits.digest,
    living_script_edits.upstream,
    living_script_edits.audit_key,
    living_script_edits.is_news,
    living_script_edits.changed_at_ms
   FROM ql3.living_script_edits
  WHERE (living_script_edits.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[]));

COMMENT ON VIEW ql3.readable_script_edits IS 'This view shows living_script_edits to whoever may read the scripts.';

CREATE VIEW ql3.recent_failures AS
 SELECT task_numbers.project_id,
    task_numbers.number AS task_number,
    runs.run_id,
    runs.state,
    runs.reason,
    runs.exit_code,
    runs.node,
    runs.finished_at_ms,
    to_timestamp((((runs.finished_at_ms)::numeric / 1000.0))::double precision) AS finished_at
   FROM (ql3.runs
     JOIN ql3.task_numbers USING (task_key))
  WHERE ((runs.state IN ( SELECT failed_states.state
           FROM ql3.failed_states)) AND (runs.finished_at_ms > (( SELECT clock.now_ms
           FROM ql3.clock) - 86400000)));

COMMENT ON VIEW ql3.recent_failures IS 'This view shows the failed runs of the last 24 hours.';

CREATE VIEW ql3.relinked_tasks AS
 SELECT task.audit_key,
    task.project_id,
    task.task_key
   FROM ql3.task_revisions task
  WHERE ((task.labels_json ~~ '%"cronledger/follows":%'::text) AND (((task.labels_json)::jsonb ->> 'cronledger/follows'::text) IS DISTINCT FROM ( SELECT ((task_revisions.labels_json)::jsonb ->> 'cronledger/follows'::text)
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = task.task_key) AND (task_revisions.revision = (task.revision - 1))))));

COMMENT ON VIEW ql3.relinked_tasks IS 'This view lists the tasks of each batch that follow another one than they did before.';

CREATE VIEW ql3.removed_subscriptions WITH (security_barrier='true') AS
 SELECT gone.project_id,
    gone.subscription_id,
    gone.revision,
    gone.legacy_created_at,
    gone.alias,
    gone.kind,
    gone.url,
    gone.branch,
    (EXISTS ( SELECT 1
           FROM ql3.current_secrets
          WHERE ((current_secrets.project_id = gone.project_id) AND (current_secrets.kind = 'source'::text) AND (current_secrets.name = (gone.subscription_id)::text)))) AS has_secret
   FROM ql3.subscription_revisions gone
  WHERE (gone.removed AND (gone.revision = ( SELECT max(subscription_revisions.revision) AS max
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = gone.project_id) AND (subscription_revisions.subscription_id = gone.subscription_id)))) AND (gone.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])));

COMMENT ON VIEW ql3.removed_subscriptions IS 'This view lists the subscriptions that have been removed, and whether each still has a secret.';

CREATE VIEW ql3.revised_tasks AS
 SELECT task.audit_key,
    task.task_key,
    task.revision,
    head.revision AS newest
   FROM ql3.task_revisions task,
    LATERAL ( SELECT task_revisions.revision
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = task.task_key) AND (task_revisions.audit_key IS DISTINCT FROM ( SELECT open_batch.audit_key
                   FROM ql3.open_batch)))
          ORDER BY task_revisions.revision DESC
         LIMIT 1) head;

COMMENT ON VIEW ql3.revised_tasks IS 'This view gives each revision of a task the newest one, leaving out that of the open batch.';

CREATE VIEW ql3.revoked_requests AS
 SELECT request.run_id,
    request.attempt_id
   FROM (ql3.open_requests request
     JOIN ql3.operations asked USING (operation))
  WHERE ((NOT (EXISTS ( SELECT 1
           FROM (ql3.current_bindings
             JOIN ql3.role_permissions USING (role))
          WHERE ((current_bindings.project_id = request.project_id) AND (current_bindings.subject_id = request.subject_id) AND (role_permissions.permission = asked.permission) AND (current_bindings.subject_id IN ( SELECT living_logins.subject_id
                   FROM ql3.living_logins)))))) AND (NOT (EXISTS ( SELECT 1
           FROM ql3.current_apps
          WHERE ((current_apps.subject_id = request.subject_id) AND (asked.scope = ANY (string_to_array(current_apps.scopes, ','::text))))))));

COMMENT ON VIEW ql3.revoked_requests IS 'This view lists the open requests that their user or app may no longer make.';

CREATE VIEW ql3.revoked_runs AS
 SELECT revoked_requests.run_id
   FROM ql3.revoked_requests
  WHERE (revoked_requests.run_id IS NOT NULL);

COMMENT ON VIEW ql3.revoked_runs IS 'This view lists the runs among revoked_requests.';

CREATE VIEW ql3.revoked_script_runs AS
 SELECT script_runs.audit_key
   FROM (ql3.script_runs
     JOIN ql3.audit_events event USING (audit_key, project_id))
  WHERE ((script_runs.finished_at_ms IS NULL) AND (NOT (EXISTS ( SELECT 1
           FROM (ql3.current_bindings
             JOIN ql3.role_permissions USING (role))
          WHERE ((current_bindings.project_id = event.project_id) AND (current_bindings.subject_id = event.subject_id) AND (role_permissions.permission = 'code.write'::text) AND (current_bindings.subject_id IN ( SELECT living_logins.subject_id
                   FROM ql3.living_logins)))))));

COMMENT ON VIEW ql3.revoked_script_runs IS 'This view lists the unfinished runs of scripts whose starter may no longer write code.';

CREATE VIEW ql3.run_expiries AS
 SELECT current_settings.project_id,
    (( SELECT clock.now_ms
           FROM ql3.clock) - (current_settings.value)::bigint) AS ended_by_ms
   FROM ql3.current_settings
  WHERE (current_settings.name = 'log-retention'::text);

COMMENT ON VIEW ql3.run_expiries IS 'This view gives each Project the time by which a run must have ended to expire, by its setting.';

CREATE VIEW ql3.run_history WITH (security_barrier='true') AS
 SELECT run.run_id,
    run.task_key,
    run.task_revision,
    run.cause,
    run.trigger_no,
    run.trigger_revision,
    run.audit_key,
    run.scheduled_at_ms,
    run.admitted_at_ms,
    run.state,
    run.reason,
    run.node,
    run.node_login,
    run.lease_until_ms,
    run.stop_requested,
    run.secret_ref,
    run.started_at_ms,
    run.finished_at_ms,
    run.exit_code,
    task.project_id,
    task.task_id,
    run.delayed_until_ms,
    run.attempt,
    run.after_run_id
   FROM (ql3.runs run
     JOIN ql3.tasks task USING (task_key))
  WHERE (task.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.run_history IS 'This view shows the runs that the caller may read, with each one''s Project and task id.';

CREATE VIEW ql3.runs_alive AS
 SELECT runs.task_key,
    (runs.lease_until_ms < clock.now_ms) AS is_in_doubt
   FROM ql3.runs,
    ql3.clock
  WHERE ((runs.state = 'running'::text) AND (runs.finished_at_ms IS NULL))
UNION ALL
 SELECT runs.task_key,
    true AS is_in_doubt
   FROM ql3.runs,
    ql3.clock
  WHERE ((runs.may_live_until_ms >= clock.now_ms) AND (runs.may_live_until_ms <= (clock.now_ms + 30000)))
UNION ALL
 SELECT lost.task_key,
    true AS is_in_doubt
   FROM ql3.clock,
    ql3.clock_mark,
    ql3.runs lost
  WHERE ((((clock.now_ms >= clock_mark.stepped_at_ms) AND (clock.now_ms <= (clock_mark.stepped_at_ms + 60000))) OR (clock_mark.latest_ms > (clock.now_ms + 5000))) AND (lost.may_live_until_ms IS NOT NULL) AND (NOT (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.task_key = lost.task_key) AND (runs.run_id > lost.run_id) AND (runs.started_at_ms IS NOT NULL))))));

COMMENT ON VIEW ql3.runs_alive IS 'This view lists the runs whose processes may exist. Once its lease has ended, a run is in doubt.';

CREATE VIEW ql3.run_queue AS
 SELECT run.run_id,
    run.task_key,
    run.node,
    run.node_login,
    task.project_id,
    task.revision,
        CASE
            WHEN (task.task_key IS NULL) THEN 'cancel'::text
            WHEN (NOT (run.task_key IN ( SELECT runs_alive.task_key
               FROM ql3.runs_alive))) THEN 'start'::text
            ELSE ( SELECT
                    CASE
                        WHEN (execution_revisions.overlap = 'allow'::text) THEN 'start'::text
                        WHEN (run.task_key IN ( SELECT runs_alive.task_key
                           FROM ql3.runs_alive
                          WHERE runs_alive.is_in_doubt)) THEN 'wait'::text
                        ELSE execution_revisions.overlap
                    END AS overlap
               FROM ql3.execution_revisions
              WHERE (execution_revisions.execution_key = task.execution_key))
        END AS verdict
   FROM (ql3.runs run
     LEFT JOIN LATERAL ( SELECT startable_runs.run_id,
            startable_runs.task_key,
            startable_runs.project_id,
            startable_runs.revision,
            startable_runs.execution_key
           FROM ql3.startable_runs
          WHERE (startable_runs.run_id = run.run_id)
         OFFSET 0) task ON (true))
  WHERE ((run.state = 'queued'::text) AND (run.finished_at_ms IS NULL) AND (COALESCE(run.delayed_until_ms, (0)::bigint) <= ( SELECT clock.now_ms
           FROM ql3.clock)) AND ((run.run_id IN ( SELECT runs.run_id
           FROM ql3.runs
          WHERE ((runs.state = 'queued'::text) AND (runs.finished_at_ms IS NULL) AND (COALESCE(runs.delayed_until_ms, (0)::bigint) <= ( SELECT clock.now_ms
                   FROM ql3.clock)))
          ORDER BY (runs.run_id + 0)
         LIMIT 256)) OR (run.node IS NOT NULL) OR (run.task_key IN ( SELECT runs.task_key
           FROM ql3.runs
          WHERE ((runs.state = 'running'::text) AND (runs.finished_at_ms IS NULL)))) OR (run.run_id IN ( SELECT oldest_runs_of_projects.run_id
           FROM ql3.oldest_runs_of_projects))));

COMMENT ON VIEW ql3.run_queue IS 'This view says what is to be done with each queued run that cannot wait: the oldest, a node''s own, and those of a task that is running. The rest of a long queue is not judged at every start.';

CREATE VIEW ql3.runs_just_matched AS
 SELECT runs.run_id,
    runs.task_key,
    tasks.project_id,
    tasks.task_id
   FROM (ql3.runs
     JOIN ql3.tasks USING (task_key)),
    ql3.clock
  WHERE ((runs.reason = 'output_matched'::text) AND (runs.finished_at_ms = clock.now_ms));

COMMENT ON VIEW ql3.runs_just_matched IS 'This view lists the runs that end at this moment with matching lines. A notification may carry the lines of no other.';

ALTER TABLE ql3.runs ALTER COLUMN run_id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.runs_run_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.runs_whose_logs_stay WITH (security_barrier='true') AS
 SELECT spared.project_id,
    spared.run_id
   FROM ( SELECT tasks.project_id,
            runs.run_id
           FROM (ql3.runs
             JOIN ql3.tasks USING (task_key))
          WHERE (runs.finished_at_ms IS NULL)
        UNION
         SELECT tasks.project_id,
            ( SELECT runs.run_id
                   FROM ql3.runs
                  WHERE ((runs.task_key = tasks.task_key) AND (runs.started_at_ms IS NOT NULL))
                  ORDER BY runs.run_id DESC
                 LIMIT 1) AS run_id
           FROM ql3.tasks) spared
  WHERE (spared.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.runs_whose_logs_stay IS 'This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task''s newest.';

CREATE VIEW ql3.sandbox_overview WITH (security_barrier='true') AS
 SELECT box.project_id,
    box.place,
    box.is_file,
    box.sandbox,
    (EXISTS ( SELECT
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = box.project_id) AND (('subscription/'::text || pull_attempts.subscription_id) = box.sandbox) AND (pull_attempts.finished_at_ms IS NULL) AND (pull_attempts.state = 'running'::text)))) AS is_being_pulled,
    ((box.project_id, box.sandbox) IN ( SELECT trusted_holders.project_id,
            trusted_holders.holder
           FROM ql3.trusted_holders)) AS is_trusted
   FROM ql3.sandbox_places box
  WHERE (box.project_id = ANY (( SELECT ql3.projects_with_readable_grants() AS projects_with_readable_grants)::text[]));

COMMENT ON VIEW ql3.sandbox_overview IS 'This view lists the places of each Project''s sandboxes, and how each stands.';

CREATE VIEW ql3.schedule_news AS
 SELECT given_schedules.audit_key,
    given_schedules.schedule_from,
    jsonb_build_object('count', count(*), 'schedule', min(given_schedules.expression), 'scripts', (array_agg(given_schedules.script ORDER BY given_schedules.script))[:10]) AS facts
   FROM ql3.given_schedules
  GROUP BY given_schedules.audit_key, given_schedules.schedule_from;

COMMENT ON VIEW ql3.schedule_news IS 'This view has what a notification says of each kind of schedule that a pull gave.';

CREATE TABLE ql3.schema_migrations (
    "position" integer NOT NULL,
    name text NOT NULL,
    checksum text NOT NULL,
    applied_at_ms bigint NOT NULL,
    CONSTRAINT migration_checksum_is_sha256 CHECK ((checksum ~ '^[0-9a-f]{64}$'::text)),
    CONSTRAINT migration_name_has_position CHECK ((name ~ (to_char("position", '"^"FM0000'::text) || '_.'::text)))
);

COMMENT ON TABLE ql3.schema_migrations IS 'Each row records one applied migration. It is written in that migration''s transaction.';

COMMENT ON COLUMN ql3.schema_migrations.checksum IS 'This is the migration''s checksum in checksums.lock.';

CREATE VIEW ql3.scheduler_pulse AS
 SELECT clock.now_ms,
    (( SELECT sum(projects.newest_audit_key) AS sum
           FROM ql3.projects) + (clock_mark.corrections)::numeric) AS edits,
    (( SELECT max(schema_migrations."position") AS max
           FROM ql3.schema_migrations) + (clock.now_ms / 300000)) AS schema_changes,
    ( SELECT triggers.due_at_ms
           FROM ql3.triggers
          WHERE (triggers.due_at_ms IS NOT NULL)
          ORDER BY triggers.due_at_ms
         LIMIT 1) AS due_at_ms,
    (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.finished_at_ms IS NULL) AND (((runs.state = 'queued'::text) AND (COALESCE(runs.delayed_until_ms, (0)::bigint) <= clock.now_ms)) OR (runs.lease_until_ms < clock.now_ms))))) AS has_queue,
    ( SELECT min(COALESCE(runs.delayed_until_ms, runs.admitted_at_ms)) AS min
           FROM ql3.runs
          WHERE ((runs.finished_at_ms IS NULL) AND (runs.state = 'queued'::text))) AS waiting_since_ms,
    (EXISTS ( SELECT clock_fault.latest_ms,
            clock_fault.behind_ms,
            clock_fault.latest
           FROM ql3.clock_fault)) AS clock_went_back,
    (EXISTS ( SELECT
           FROM ql3.runs
          WHERE ((runs.finished_at_ms IS NULL) AND (runs.lease_until_ms IS NOT NULL) AND (runs.lease_until_ms < (clock.now_ms + 5000))))) AS has_ending_lease
   FROM ql3.clock,
    ql3.clock_mark;

COMMENT ON VIEW ql3.scheduler_pulse IS 'This view has one row, with all that an idle scheduler reads.';

CREATE VIEW ql3.script_claims WITH (security_barrier='true') AS
 SELECT claim.project_id,
    claim.subscription_id,
    claim.path,
    claim.digest,
    claim.is_folder
   FROM ( SELECT subscription_heads.project_id,
            subscription_heads.subscription_id,
            pulled_files.path,
            pulled_files.digest,
            false AS is_folder
           FROM (ql3.subscription_heads
             JOIN ql3.pulled_files USING (project_id, subscription_id))
        UNION ALL
         SELECT head.project_id,
            head.subscription_id,
            subscription_places.place,
            NULL::text,
            (NOT subscription_places.is_file)
           FROM (ql3.subscription_heads head
             JOIN ql3.subscription_places USING (project_id, subscription_id, revision))
          WHERE (NOT (EXISTS ( SELECT 1
                   FROM ql3.pulls
                  WHERE ((pulls.project_id = head.project_id) AND (pulls.subscription_id = head.subscription_id)))))) claim
  WHERE (claim.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[]));

COMMENT ON VIEW ql3.script_claims IS 'This view lists the paths that subscriptions write: the files that each has pulled, or before its first pull its whole place.';

CREATE VIEW ql3.script_history WITH (security_barrier='true') AS
 SELECT subscription_scripts.project_id,
    subscription_scripts.subscription_id,
    subscription_scripts.script,
    subscription_scripts.task_id,
    subscription_scripts.name,
    subscription_scripts.schedule,
    subscription_scripts.last_pull_no,
    subscription_scripts.is_default
   FROM ql3.subscription_scripts
  WHERE (subscription_scripts.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.script_history IS 'This view shows every script that pulls have found, for the subscriptions that the caller may read.';

CREATE VIEW ql3.script_news AS
 SELECT script_authority.project_id,
    script_edits.subscription_id,
    script_edits.path,
        CASE script_edits.state
            WHEN 'outdated'::text THEN 'edit_outdated'::text
            ELSE 'edit_replaced'::text
        END AS kind
   FROM (ql3.script_authority
     JOIN ql3.script_edits USING (project_id, audit_key))
  WHERE script_edits.is_news
UNION
 SELECT script_authority.project_id,
    (script_authority.target)::bigint AS subscription_id,
    kept.path,
    'edit_replaced'::text AS kind
   FROM (ql3.script_authority
     JOIN ql3.script_versions kept USING (project_id, audit_key))
  WHERE ((script_authority.operation <> 'script.write'::text) AND (((kept.origin = 'found'::text) AND (NOT (EXISTS ( SELECT 1
           FROM ql3.script_edits
          WHERE ((script_edits.project_id = kept.project_id) AND (script_edits.path = kept.path) AND (script_edits.state = ANY (ARRAY['kept'::text, 'outdated'::text]))))))) OR ((kept.origin = 'run'::text) AND (NOT (EXISTS ( SELECT 1
           FROM (ql3.script_versions
             JOIN ql3.audit_events USING (audit_key, project_id))
          WHERE ((script_versions.project_id = kept.project_id) AND (script_versions.path = kept.path) AND (script_versions.version < kept.version) AND (script_versions.origin = 'run'::text) AND (audit_events.occurred_at_ms > ( SELECT (clock.now_ms - script_limits.news_ms)
                   FROM ql3.clock,
                    ql3.script_limits)))))))));

COMMENT ON VIEW ql3.script_news IS 'This view lists what the current change has to tell. A file that changed during a run is told unless that also happened in the last week.';

CREATE VIEW ql3.script_run_overview WITH (security_barrier='true') AS
 SELECT run.audit_key AS id,
    0 AS run_id,
    run.project_id,
    run.path,
    run.sandbox,
    run.node,
    run.stop_requested,
    run.reason,
    run.exit_code,
        CASE
            WHEN ((run.state = 'running'::text) AND (run.lease_until_ms < clock.now_ms)) THEN 'lost'::text
            ELSE run.state
        END AS state,
    audit_events.subject_id AS started_by,
    run.started_at_ms AS admitted_at_ms,
    run.started_at_ms,
    run.finished_at_ms
   FROM (ql3.script_runs run
     JOIN ql3.audit_events USING (audit_key, project_id)),
    ql3.clock
  WHERE (run.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[]));

COMMENT ON VIEW ql3.script_run_overview IS 'This view shows the runs of scripts. One whose lease has ended is lost.';

CREATE VIEW ql3.script_run_places AS
 SELECT run.audit_key,
    subscription_places.subscription_id,
    subscription_places.place
   FROM (ql3.script_runs run
     JOIN ql3.subscription_places USING (project_id))
  WHERE (substr((run.path || '/'::text), 1, (length(subscription_places.place) + 1)) = (subscription_places.place || '/'::text));

COMMENT ON VIEW ql3.script_run_places IS 'This view lists the subscriptions'' folders and single files in which the script of each run lies.';

CREATE VIEW ql3.script_run_sandboxes AS
 SELECT run.audit_key,
    COALESCE(( SELECT sandbox_places.sandbox
           FROM ql3.sandbox_places
          WHERE ((sandbox_places.project_id = run.project_id) AND (sandbox_places.place IN ( SELECT script_run_places.place
                   FROM ql3.script_run_places
                  WHERE (script_run_places.audit_key = run.audit_key))) AND (NOT ((sandbox_places.project_id, sandbox_places.sandbox) IN ( SELECT trusted_holders.project_id,
                    trusted_holders.holder
                   FROM ql3.trusted_holders))))
          ORDER BY (length(sandbox_places.place)) DESC
         LIMIT 1), ( SELECT ql3.sandbox_of(tasks.task_key, tasks.revision) AS sandbox_of
           FROM ql3.tasks
          WHERE ((tasks.task_key = run.task_key) AND (tasks.project_id = run.project_id))), ( SELECT 'project'::text
           FROM ql3.sandboxed_projects
          WHERE (sandboxed_projects.project_id = run.project_id))) AS sandbox
   FROM ql3.script_runs run;

COMMENT ON VIEW ql3.script_run_sandboxes IS 'This view gives each run of a script the sandbox that a task of that script would run in now, or null.';

CREATE VIEW ql3.script_run_times WITH (security_barrier='true') AS
 SELECT task.project_id,
    task.subscription_id,
    runs.sandbox,
    runs.started_at_ms,
    COALESCE(runs.finished_at_ms, runs.lease_until_ms) AS ended_at_ms
   FROM (ql3.runs
     JOIN ql3.task_subscriptions task USING (task_key))
  WHERE ((runs.started_at_ms IS NOT NULL) AND (task.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[])))
UNION ALL
 SELECT run.project_id,
    ( SELECT min(script_run_places.subscription_id) AS min
           FROM ql3.script_run_places
          WHERE (script_run_places.audit_key = run.audit_key)) AS subscription_id,
    run.sandbox,
    run.started_at_ms,
    COALESCE(run.finished_at_ms, run.lease_until_ms) AS ended_at_ms
   FROM ql3.script_runs run
  WHERE (run.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[]));

COMMENT ON VIEW ql3.script_run_times IS 'This view shows when each run was going, with the subscription of its task or its script.';

CREATE VIEW ql3.script_version_history WITH (security_barrier='true') AS
 SELECT script_versions.project_id,
    script_versions.path,
    script_versions.version,
    script_versions.origin,
    script_versions.digest,
    script_versions.size,
    attributed_events.subject_id AS kept_by,
    attributed_events.occurred_at_ms AS kept_at_ms,
    COALESCE(script_versions.written_at_ms, attributed_events.occurred_at_ms) AS written_at_ms
   FROM (ql3.script_versions
     JOIN ql3.attributed_events USING (audit_key, project_id))
  WHERE (script_versions.project_id = ANY (( SELECT ql3.projects_with_readable_scripts() AS projects_with_readable_scripts)::text[]));

COMMENT ON VIEW ql3.script_version_history IS 'This view shows each version of each script, with who kept it and when.';

CREATE VIEW ql3.scripts_to_remove AS
 SELECT pull.project_id,
    pull.subscription_id,
    pull.script
   FROM ql3.pull_change_history pull
  WHERE ((pull.change = 'archive'::text) AND (pull.pull_no > ( SELECT COALESCE(max(pull_attempts.pull_no), 0) AS "coalesce"
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = pull.project_id) AND (pull_attempts.subscription_id = pull.subscription_id)))) AND ( SELECT task_scripts.archived
           FROM ql3.task_scripts
          WHERE ((task_scripts.project_id = pull.project_id) AND (task_scripts.task_id = pull.task_id))));

COMMENT ON VIEW ql3.scripts_to_remove IS 'This view lists the scripts whose tasks were retired since the files were last known to be in place, and still are.';

CREATE SEQUENCE ql3.secret_versions
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE VIEW ql3.secrets_to_move WITH (security_barrier='true') AS
 SELECT living_secrets.secret_ref
   FROM ql3.living_secrets
  WHERE (EXISTS ( SELECT
           FROM ql3.current_authority
          WHERE (current_authority.operation = 'secret.move'::text)));

COMMENT ON VIEW ql3.secrets_to_move IS 'This view lists the living secrets, but only to a transaction that was allowed to move them. A plan''s SecretRef is among them, which ql3_operator may not otherwise read.';

CREATE VIEW ql3.setting_history WITH (security_barrier='true') AS
 SELECT setting_revisions.project_id,
    setting_revisions.name,
    setting_revisions.revision,
    setting_revisions.value,
    audit_events.subject_id AS created_by,
    min(audit_events.occurred_at_ms) OVER (PARTITION BY setting_revisions.project_id, setting_revisions.name ORDER BY setting_revisions.revision DESC) AS created_at_ms,
    setting_revisions.secret_name
   FROM (ql3.setting_revisions
     JOIN ql3.audit_events USING (audit_key, project_id))
  WHERE (setting_revisions.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.setting_history IS 'This view shows every revision of each setting that the caller may read, with who made it and when.';

CREATE VIEW ql3.settings_to_undo AS
 SELECT DISTINCT ON (changed.name) changed.name,
    old_1.value,
    old_1.secret_name
   FROM (ql3.setting_revisions changed
     LEFT JOIN ql3.setting_revisions old_1 ON (((old_1.project_id = changed.project_id) AND (old_1.name = changed.name) AND (old_1.revision = (changed.revision - 1)))))
  WHERE (changed.audit_key = ( SELECT open_undo.undone_key
           FROM ql3.open_undo))
  ORDER BY changed.name, changed.revision;

COMMENT ON VIEW ql3.settings_to_undo IS 'This view gives the value that the open undo puts back in each of its settings.';

CREATE VIEW ql3.spent_script_texts WITH (security_barrier='true') AS
 SELECT DISTINCT leaving.project_id,
    leaving.digest
   FROM ql3.leaving_script_versions leaving
  WHERE ((leaving.digest IS NOT NULL) AND (NOT (EXISTS ( SELECT 1
           FROM ql3.script_versions
          WHERE ((script_versions.digest = leaving.digest) AND (script_versions.project_id = leaving.project_id) AND (NOT ((script_versions.path, script_versions.version) IN ( SELECT leaving_script_versions.path,
                    leaving_script_versions.version
                   FROM ql3.leaving_script_versions))))))));

COMMENT ON VIEW ql3.spent_script_texts IS 'This view lists the texts that no version needs once finish_script_change is called.';

CREATE VIEW ql3.stalled_projects AS
 SELECT DISTINCT tasks.project_id
   FROM (ql3.runs
     JOIN ql3.tasks USING (task_key))
  WHERE ((runs.finished_at_ms IS NULL) AND (runs.state = 'queued'::text) AND (COALESCE(runs.delayed_until_ms, runs.admitted_at_ms) < (( SELECT clock.now_ms
           FROM ql3.clock) - 30000)));

COMMENT ON VIEW ql3.stalled_projects IS 'This view lists the Projects in which a run has been ready to start for more than 30 seconds.';

CREATE VIEW ql3.store_faults AS
 SELECT find_store_faults.fault,
    find_store_faults.item
   FROM ql3.find_store_faults() find_store_faults(fault, item);

COMMENT ON VIEW ql3.store_faults IS 'This view recomputes every digest and count. A row means that someone went round a guard.';

CREATE VIEW ql3.store_identity AS
 SELECT COALESCE(( SELECT audit_events_1.event_id
           FROM ql3.audit_events audit_events_1
          WHERE ((audit_events_1.operation = 'store.copy'::text) AND (audit_events_1.outcome = 'allowed'::text))
          ORDER BY audit_events_1.audit_key
         LIMIT 1), audit_events.event_id) AS store_id
   FROM ql3.audit_events
  ORDER BY audit_events.audit_key
 LIMIT 1;

COMMENT ON VIEW ql3.store_identity IS 'This view gives the name of the store''s default folder of secrets. A dump keeps it.';

CREATE VIEW ql3.store_setup AS
 SELECT (EXISTS ( SELECT subjects.subject_id,
            subjects.kind,
            subjects.audit_key
           FROM ql3.subjects)) AS has_a_user,
    (EXISTS ( SELECT projects.project_id,
            projects.status,
            projects.version,
            projects.audit_key,
            projects.newest_audit_key
           FROM ql3.projects)) AS has_a_project;

COMMENT ON VIEW ql3.store_setup IS 'This view has one row, which says how far `init` has come.';

CREATE VIEW ql3.subject_events AS
 SELECT filed.subject_id,
    filed.occurred_at_ms,
    filed.audit_key,
    to_timestamp((((filed.occurred_at_ms)::numeric / 1000.0))::double precision) AS occurred_at
   FROM ( SELECT event.subject_id,
            event.occurred_at_ms,
            event.audit_key
           FROM ql3.audit_events event
          WHERE (NOT (EXISTS ( SELECT 1
                   FROM ql3.run_acts
                  WHERE ((run_acts.audit_key = event.audit_key) AND (run_acts.call_key IS NOT NULL)))))
        UNION ALL
         SELECT asked.subject_id,
            event.occurred_at_ms,
            event.audit_key
           FROM ((ql3.audit_events asked
             JOIN ql3.run_acts act ON ((act.call_key = asked.audit_key)))
             JOIN ql3.audit_events event ON ((event.audit_key = act.audit_key)))
          WHERE (asked.operation = 'ql.call'::text)) filed;

COMMENT ON VIEW ql3.subject_events IS 'This view lists the events of each subject, as attributed_events names it.';

CREATE TABLE ql3.subject_turns (
    subject_id text NOT NULL COLLATE pg_catalog."C",
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.subject_turns IS 'Each row names a subject''s newest refusal or change of its own password. Writing the row makes the subject''s sessions take turns, and fails in one whose snapshot is too old to count what the others wrote.';

CREATE VIEW ql3.subscription_code AS
 SELECT subscription_revisions.project_id,
    subscription_revisions.subscription_id,
    subscription_revisions.revision,
    jsonb_build_array(subscription_revisions.legacy_created_at, subscription_revisions.alias, subscription_revisions.kind, subscription_revisions.url, subscription_revisions.branch, subscription_revisions.whitelist, subscription_revisions.blacklist, subscription_revisions.dependences, subscription_revisions.extensions, subscription_revisions.removed, subscription_revisions.adds_tasks, subscription_revisions.archives_tasks, subscription_revisions.needs_review, subscription_revisions.is_held, subscription_revisions.pinned_commit) AS fields
   FROM ql3.subscription_revisions;

COMMENT ON VIEW ql3.subscription_code IS 'This view shows all of a revision that decides which code is pulled. The rest is its name, and whether and when it is pulled.';

CREATE VIEW ql3.subscription_members WITH (security_barrier='true') AS
 SELECT task_scripts.project_id,
    task_scripts.subscription_id,
    task_scripts.task_key,
    task_scripts.archived
   FROM ql3.task_scripts
  WHERE ((task_scripts.subscription_id IS NOT NULL) AND (task_scripts.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[])));

COMMENT ON VIEW ql3.subscription_members IS 'This view lists the tasks of each subscription, and whether each is archived.';

CREATE VIEW ql3.subscription_overview WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.subscription_id,
    head.revision,
    head.legacy_created_at,
    head.name,
    head.alias,
    head.spec_json,
    head.adds_tasks,
    head.archives_tasks,
    head.is_pulled,
    head.needs_review,
    head.is_held,
    head.pinned_commit,
    pull.pull_no,
    pull.commit_id,
    pull.content_digest,
    ( SELECT audit_events.occurred_at_ms
           FROM ql3.audit_events
          WHERE (audit_events.audit_key = pull.audit_key)) AS pulled_at_ms,
    last.state AS last_state,
    last.error AS last_error,
    ( SELECT
                CASE
                    WHEN ((pull_attempts.state = 'waiting'::text) AND (pull_attempts.commit_id IS DISTINCT FROM pull.commit_id) AND (pull_attempts.commit_id IS DISTINCT FROM head.pinned_commit)) THEN pull_attempts.commit_id
                    ELSE NULL::text
                END AS "case"
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.commit_id IS NOT NULL))
          ORDER BY pull_attempts.attempt_id DESC
         LIMIT 1) AS waiting_commit,
    COALESCE(( SELECT max(pull_attempts.state) AS max
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = head.project_id) AND (pull_attempts.subscription_id = head.subscription_id) AND (pull_attempts.finished_at_ms IS NULL) AND (pull_attempts.retry_at_ms IS NULL))), 'idle'::text) AS activity,
    ( SELECT current_secrets.secret_ref
           FROM ql3.current_secrets
          WHERE ((current_secrets.project_id = head.project_id) AND (current_secrets.kind = 'source'::text) AND (current_secrets.name = (head.subscription_id)::text))) AS secret_ref,
    ( SELECT audit_events.occurred_at_ms
           FROM (ql3.subscription_revisions
             JOIN ql3.audit_events USING (audit_key))
          WHERE ((subscription_revisions.project_id = head.project_id) AND (subscription_revisions.subscription_id = head.subscription_id) AND (subscription_revisions.revision = 1))) AS added_at_ms,
    ( SELECT count(*) AS count
           FROM ql3.subscription_revisions
          WHERE ((subscription_revisions.project_id = head.project_id) AND (subscription_revisions.subscription_id = head.subscription_id) AND subscription_revisions.removed)) AS removals,
    head.created_at_ms AS revised_at_ms,
    head.gives_default_schedule,
    pull.script_count
   FROM ((ql3.subscription_heads head
     LEFT JOIN ql3.last_pulls pull USING (project_id, subscription_id))
     LEFT JOIN ql3.last_attempts last USING (project_id, subscription_id))
  WHERE (head.project_id = ANY (( SELECT ql3.projects_to_pull() AS projects_to_pull)::text[]));

COMMENT ON VIEW ql3.subscription_overview IS 'This view shows each current subscription with its last pull, its last attempt and any commit that waits for review.';

CREATE VIEW ql3.subscription_sandboxes WITH (security_barrier='true') AS
 SELECT subscription_heads.project_id,
    subscription_heads.subscription_id,
    sandbox_places.sandbox,
    subscription_places.place
   FROM ((ql3.subscription_heads
     JOIN ql3.subscription_places USING (project_id, subscription_id, revision))
     JOIN ql3.sandbox_places USING (project_id, place))
  WHERE (subscription_heads.project_id = ANY (( SELECT ql3.projects_with_readable_grants() AS projects_with_readable_grants)::text[]));

COMMENT ON VIEW ql3.subscription_sandboxes IS 'This view gives each subscription its sandbox. Two that pull into one folder share it.';

CREATE TABLE ql3.summaries (
    project_id text NOT NULL COLLATE pg_catalog."C",
    day bigint NOT NULL,
    queued_at_ms bigint NOT NULL
);

COMMENT ON TABLE ql3.summaries IS 'Each row is a day whose summary has been queued.';

CREATE TABLE ql3.uncounted_runs (
    run_id bigint NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    task_key bigint NOT NULL,
    state text NOT NULL,
    passed_over bigint
);

COMMENT ON TABLE ql3.uncounted_runs IS 'Each row is a run that has ended, and is in no summary yet.';

CREATE VIEW ql3.summary_counts AS
 SELECT ended.project_id,
    ended.task_key,
    ended.outcome,
    sum(ended.runs) AS runs
   FROM ( SELECT run.project_id,
            run.task_key,
                CASE
                    WHEN ((run.state IN ( SELECT failed_states.state
                       FROM ql3.failed_states)) OR ((run.state <> 'succeeded'::text) AND (EXISTS ( SELECT 1
                       FROM ql3.runs
                      WHERE ((runs.run_id = run.run_id) AND (runs.cause = 'retry'::text)))))) THEN 'failed'::text
                    ELSE run.state
                END AS outcome,
            1 AS runs
           FROM ql3.uncounted_runs run
          WHERE (NOT (EXISTS ( SELECT 1
                   FROM ql3.runs
                  WHERE ((runs.cause = 'retry'::text) AND (runs.after_run_id = run.run_id)))))
        UNION ALL
         SELECT uncounted_runs.project_id,
            uncounted_runs.task_key,
            'missed'::text,
            uncounted_runs.passed_over
           FROM ql3.uncounted_runs
          WHERE (uncounted_runs.passed_over > 0)) ended
  GROUP BY ended.project_id, ended.task_key, ended.outcome;

COMMENT ON VIEW ql3.summary_counts IS 'This view is the one definition of what a summary counts: each task''s runs, by their outcome.';

CREATE VIEW ql3.summary_outcomes AS
 SELECT counted.project_id,
    counted.outcome,
    sum(counted.runs) AS runs,
    count(*) AS tasks,
    COALESCE(jsonb_agg(jsonb_build_array("left"(task_revisions.name, 40), counted.runs)) FILTER (WHERE ((counted.place <= 10) AND (counted.outcome <> 'succeeded'::text))), '[]'::jsonb) AS named_json
   FROM ((( SELECT summary_counts.project_id,
            summary_counts.task_key,
            summary_counts.outcome,
            summary_counts.runs,
            row_number() OVER (PARTITION BY summary_counts.project_id, summary_counts.outcome ORDER BY summary_counts.runs DESC, summary_counts.task_key) AS place
           FROM ql3.summary_counts) counted
     JOIN ql3.tasks USING (task_key))
     JOIN ql3.task_revisions USING (task_key, revision))
  GROUP BY counted.project_id, counted.outcome;

COMMENT ON VIEW ql3.summary_outcomes IS 'This view adds up each outcome, and names the ten tasks that had it most often.';

CREATE VIEW ql3.summary_times AS
 SELECT current_settings.project_id,
    (((("left"(current_settings.value, 2))::bigint * 60) + ("right"(current_settings.value, 2))::bigint) * 60000) AS time_of_day_ms
   FROM ql3.current_settings
  WHERE ((current_settings.name = 'daily-summary'::text) AND (current_settings.value IS NOT NULL));

COMMENT ON VIEW ql3.summary_times IS 'This view gives the time of the summary, for each Project that has one.';

CREATE VIEW ql3.summary_schedules AS
 SELECT summary.project_id,
    project_timezones.timezone,
    summary.time_of_day_ms,
    summary.on_since_ms,
    COALESCE((((summary.day + 1) * 86400000) + summary.time_of_day_ms), (0)::bigint) AS next_local_ms,
    GREATEST(summaries.queued_at_ms, (summary.on_since_ms - 86400000)) AS counts_since_ms
   FROM (((( SELECT summary_1.project_id,
            summary_1.time_of_day_ms,
            ( SELECT max(summaries_1.day) AS max
                   FROM ql3.summaries summaries_1
                  WHERE ((summaries_1.project_id = summary_1.project_id) AND (summaries_1.queued_at_ms <= ( SELECT clock.now_ms
                           FROM ql3.clock)))) AS day,
            LEAST(( SELECT audit_events.occurred_at_ms
                   FROM ql3.audit_events
                  ORDER BY audit_events.audit_key DESC
                 LIMIT 1), ( SELECT min(audit_events.occurred_at_ms) AS min
                   FROM (ql3.setting_revisions
                     JOIN ql3.audit_events USING (audit_key, project_id))
                  WHERE ((setting_revisions.project_id = summary_1.project_id) AND (setting_revisions.name = 'daily-summary'::text) AND (setting_revisions.revision > ( SELECT COALESCE(max(setting_revisions_1.revision), 0) AS "coalesce"
                           FROM ql3.setting_revisions setting_revisions_1
                          WHERE ((setting_revisions_1.project_id = summary_1.project_id) AND (setting_revisions_1.name = 'daily-summary'::text) AND (setting_revisions_1.value IS NULL))))))) AS on_since_ms
           FROM ql3.summary_times summary_1) summary
     JOIN ql3.projects USING (project_id))
     JOIN ql3.project_timezones USING (project_id))
     LEFT JOIN ql3.summaries USING (project_id, day))
  WHERE (projects.status = 'active'::text);

COMMENT ON VIEW ql3.summary_schedules IS 'This view shows, for each active Project that has a summary, the local time before which the next is not due, when it was turned on, and since when it counts. What was written by a clock that ran ahead holds nothing up.';

CREATE VIEW ql3.task_channels AS
 SELECT tasks.task_key,
    tasks.project_id,
    tasks.task_id,
    channels.channel
   FROM ((ql3.tasks
     JOIN ql3.channels USING (project_id))
     JOIN ql3.task_revisions USING (task_key, revision, project_id, task_id))
  WHERE (((task_revisions.labels_json)::jsonb -> 'cronledger/no-notify'::text) IS NULL);

COMMENT ON VIEW ql3.task_channels IS 'This view lists the channels to which the news of each task goes.';

CREATE VIEW ql3.task_code AS
 SELECT task_revisions.task_key,
    task_revisions.revision,
    ((execution_revisions.spec_json)::jsonb - 'overlap'::text) AS spec,
    ( SELECT jsonb_object_agg(jsonb_each.key, jsonb_each.value) AS jsonb_object_agg
           FROM jsonb_each((task_revisions.labels_json)::jsonb) jsonb_each(key, value)
          WHERE (jsonb_each.key ~~ 'cronledger/sandbox%'::text)) AS sandbox
   FROM (ql3.task_revisions
     JOIN ql3.execution_revisions USING (execution_key));

COMMENT ON VIEW ql3.task_code IS 'This view shows all of a revision that decides what runs, with what, and in which sandbox.';

CREATE VIEW ql3.task_events AS
 SELECT task.project_id,
    task.task_id,
    revised.audit_key
   FROM (ql3.tasks task
     JOIN ql3.task_revisions revised USING (task_key))
UNION ALL
 SELECT tasks.project_id,
    tasks.task_id,
    event_tasks.audit_key
   FROM (ql3.tasks
     JOIN ql3.event_tasks USING (task_key))
UNION ALL
 SELECT tasks.project_id,
    tasks.task_id,
    run_acts.audit_key
   FROM (ql3.tasks
     JOIN ql3.run_acts USING (task_key))
UNION ALL
 SELECT task.project_id,
    task.task_id,
    event.audit_key
   FROM (ql3.task_names task
     JOIN ql3.audit_events event USING (project_id))
  WHERE ((event.outcome <> 'allowed'::text) AND (NOT (EXISTS ( SELECT 1
           FROM ql3.event_tasks
          WHERE (event_tasks.audit_key = event.audit_key)))) AND
        CASE
            WHEN (event.operation = 'run.stop'::text) THEN (event.target IN ( SELECT (runs.run_id)::text AS run_id
               FROM ql3.runs
              WHERE (runs.task_key = task.task_key)))
            WHEN (((event.operation ~~ 'task.%'::text) AND (event.operation <> 'task.add'::text)) OR (event.operation = 'code.write'::text)) THEN (EXISTS ( SELECT 1
               FROM ( SELECT task_revisions.name
                       FROM ql3.task_revisions
                      WHERE ((task_revisions.task_key = task.task_key) AND (task_revisions.audit_key < event.audit_key))
                      ORDER BY task_revisions.revision DESC
                     LIMIT 1) at_that_time
              WHERE ((strpos(((', '::text || event.target) || ', '::text), ((', '::text || task.task_id) || ', '::text)) > 0) OR (strpos(((', '::text || event.target) || ', '::text), ((', '::text || task.number) || ', '::text)) > 0) OR (strpos(((', '::text || event.target) || ', '::text), ((', '::text || at_that_time.name) || ', '::text)) > 0))))
            ELSE NULL::boolean
        END);

COMMENT ON VIEW ql3.task_events IS 'This view lists the events that revised, started or stopped each task, those of its script, and the refusals that named it. An event may be listed twice.';

CREATE VIEW ql3.task_facts AS
 SELECT head.task_key,
    head.project_id,
    head.task_id,
    task_numbers.number,
    head.revision,
    task.name,
    task.enabled,
    task.archived,
    task.labels_json,
    ( SELECT execution_revisions.spec_json
           FROM ql3.execution_revisions
          WHERE (execution_revisions.execution_key = task.execution_key)) AS spec_json,
    encode(task.content_digest, 'hex'::text) AS content_digest,
    ((((task.labels_json)::jsonb ->> 'qinglong.io/legacy-pinned'::text) = 'true'::text) IS TRUE) AS pinned,
    ( SELECT execution_lines.line
           FROM ql3.execution_lines
          WHERE (execution_lines.execution_key = task.execution_key)) AS line,
    ( SELECT task_handles.handle
           FROM ql3.task_handles
          WHERE (task_handles.task_key = head.task_key)) AS handle,
    (EXISTS ( SELECT
           FROM ql3.held_tasks
          WHERE (held_tasks.task_key = head.task_key)
         OFFSET 0)) AS held,
    (EXISTS ( SELECT
           FROM ql3.runnable_tasks
          WHERE (runnable_tasks.task_key = head.task_key)
         OFFSET 0)) AS runnable,
    ( SELECT task_obstacles.obstacle
           FROM ql3.task_obstacles
          WHERE (task_obstacles.task_key = head.task_key)) AS obstacle,
    ( SELECT task_subscriptions.subscription_id
           FROM ql3.task_subscriptions
          WHERE (task_subscriptions.task_key = head.task_key)) AS subscription_id,
    ( SELECT COALESCE((to_json(array_agg(ARRAY[trigger_revisions.expression, trigger_revisions.timezone] ORDER BY triggers.trigger_no)))::text, '[]'::text) AS "coalesce"
           FROM (ql3.triggers
             JOIN ql3.trigger_revisions USING (task_key, trigger_no, revision))
          WHERE ((triggers.task_key = head.task_key) AND trigger_revisions.enabled)) AS schedules_json,
    ( SELECT min(own.due_at_ms) AS min
           FROM ( SELECT triggers.due_at_ms
                   FROM ql3.triggers
                  WHERE ((triggers.task_key = head.task_key) AND task.enabled)
                 OFFSET 0) own) AS due_at_ms,
    COALESCE(( SELECT max(runs.state) AS max
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.finished_at_ms IS NULL))), 'idle'::text) AS activity,
    ( SELECT runs.state
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.state <> 'skipped'::text))
          ORDER BY runs.task_key DESC, runs.run_id DESC
         LIMIT 1) AS last_state,
    (task.enabled AND ((( SELECT runs.state
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.state = ANY ((ARRAY( SELECT failed_states.state
                   FROM ql3.failed_states) || '{succeeded}'::text[]))))
          ORDER BY runs.task_key DESC, runs.run_id DESC
         LIMIT 1) <> 'succeeded'::text) IS TRUE)) AS failing,
    ( SELECT COALESCE((json_agg(json_build_array(recent.run_id, recent.state, (recent.state IN ( SELECT failed_states.state
                   FROM ql3.failed_states)))))::text, '[]'::text) AS "coalesce"
           FROM ( SELECT runs.run_id,
                    runs.state
                   FROM ql3.runs
                  WHERE ((runs.task_key = head.task_key) AND (runs.state <> 'skipped'::text))
                  ORDER BY runs.task_key DESC, runs.run_id DESC
                 LIMIT 10) recent) AS recent_runs_json,
    ( SELECT audit_events.occurred_at_ms
           FROM (ql3.task_revisions
             JOIN ql3.audit_events USING (audit_key))
          WHERE ((task_revisions.task_key = head.task_key) AND (task_revisions.revision = 1))) AS added_at_ms,
    ( SELECT audit_events.occurred_at_ms
           FROM ql3.audit_events
          WHERE (audit_events.audit_key = task.audit_key)) AS revised_at_ms,
    ( SELECT runs.run_id
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.started_at_ms IS NOT NULL))
          ORDER BY runs.task_key DESC, runs.run_id DESC
         LIMIT 1) AS run_id,
    ( SELECT runs.started_at_ms
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.started_at_ms IS NOT NULL))
          ORDER BY runs.task_key DESC, runs.run_id DESC
         LIMIT 1) AS started_at_ms,
    ( SELECT runs.finished_at_ms
           FROM ql3.runs
          WHERE ((runs.task_key = head.task_key) AND (runs.started_at_ms IS NOT NULL))
          ORDER BY runs.task_key DESC, runs.run_id DESC
         LIMIT 1) AS finished_at_ms
   FROM ((ql3.tasks head
     JOIN ql3.task_numbers USING (task_key, project_id))
     JOIN ql3.task_states task USING (task_key, revision));

COMMENT ON VIEW ql3.task_facts IS 'This view is task_overview for every Project.';

CREATE VIEW ql3.task_identities AS
 SELECT task.task_key,
    task.revision,
    task.audit_key,
    task.project_id,
    task.archived,
    task.name,
    ( SELECT execution_lines.line
           FROM ql3.execution_lines
          WHERE (execution_lines.execution_key = task.execution_key)) AS line,
    COALESCE(( SELECT COALESCE(trigger_revisions.expression, '@boot'::text) AS "coalesce"
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision) AND trigger_revisions.enabled)
          ORDER BY trigger_revisions.trigger_no
         LIMIT 1), '@once'::text) AS schedule
   FROM ql3.task_states task;

COMMENT ON VIEW ql3.task_identities IS 'This view shows what the panel tells tasks apart by: the name, the line and the first schedule.';

CREATE VIEW ql3.task_key_ranges WITH (security_barrier='true') AS
 SELECT tasks.project_id,
    min(tasks.task_key) AS first_task_key,
    max(tasks.task_key) AS last_task_key
   FROM ql3.tasks
  WHERE (tasks.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects)))
  GROUP BY tasks.project_id;

COMMENT ON VIEW ql3.task_key_ranges IS 'This view shows the range of each Project''s task keys, so that a caller can work in bounded chunks.';

CREATE VIEW ql3.task_logs WITH (security_barrier='true') AS
 SELECT head.task_key,
    head.project_id,
    task_numbers.number,
    execution_revisions.log_name,
        CASE execution_revisions.kind
            WHEN 'direct'::text THEN execution_revisions.command
            ELSE "substring"(execution_revisions.command, '^(?:task +(?:-m +\S+ +)?)?[^\s=]+'::text)
        END AS program
   FROM (((ql3.tasks head
     JOIN ql3.task_numbers USING (task_key, project_id))
     JOIN ql3.task_revisions USING (task_key, revision))
     JOIN ql3.execution_revisions USING (execution_key))
  WHERE (head.project_id = ANY (ARRAY( SELECT projects_with_readable_logs.project_id
           FROM ql3.projects_with_readable_logs)));

COMMENT ON VIEW ql3.task_logs IS 'This view shows what the name of a task''s logs is made from. Whoever may read only logs sees no more of a line.';

CREATE VIEW ql3.task_origins AS
 SELECT task.task_key,
    task.revision,
    (EXISTS ( SELECT
           FROM (ql3.task_revisions earlier
             JOIN ql3.execution_revisions theirs USING (execution_key))
          WHERE ((earlier.task_key = task.task_key) AND (earlier.revision <= task.revision) AND (NOT (theirs.work_dir IS DISTINCT FROM ours.work_dir)) AND ((theirs.command = ours.command) OR ((theirs.kind <> ours.kind) AND (COALESCE(theirs.before_hook, theirs.after_hook, ours.before_hook, ours.after_hook) <> ''::text) AND ((1 = strpos((ours.command || ' '::text), (('task '::text || theirs.command) || ' '::text))) OR (1 = strpos((theirs.command || ' '::text), (('task '::text || ours.command) || ' '::text)))))) AND (( SELECT audit_events.operation
                   FROM ql3.audit_events
                  WHERE (audit_events.audit_key = earlier.audit_key)) = ANY (ARRAY['task.adopt'::text, 'task.follow'::text]))))) AS is_as_adopted
   FROM (ql3.task_revisions task
     JOIN ql3.execution_revisions ours USING (execution_key));

COMMENT ON VIEW ql3.task_origins IS 'This view says whether each revision of a task has a line and a work folder that a panel once had. Only such a task keeps the panel''s ways with a missing folder and with spare words, and only its .sh or its shell line is spared the Project''s time limit.';

CREATE VIEW ql3.task_overview WITH (security_barrier='true') AS
 SELECT task_facts.task_key,
    task_facts.project_id,
    task_facts.task_id,
    task_facts.number,
    task_facts.revision,
    task_facts.name,
    task_facts.enabled,
    task_facts.archived,
    task_facts.labels_json,
    task_facts.spec_json,
    task_facts.content_digest,
    task_facts.pinned,
    task_facts.line,
    task_facts.handle,
    task_facts.held,
    task_facts.runnable,
    task_facts.obstacle,
    task_facts.subscription_id,
    task_facts.schedules_json,
    task_facts.due_at_ms,
    task_facts.activity,
    task_facts.last_state,
    task_facts.failing,
    task_facts.recent_runs_json,
    task_facts.added_at_ms,
    task_facts.revised_at_ms,
    task_facts.run_id,
    task_facts.started_at_ms,
    task_facts.finished_at_ms
   FROM ql3.task_facts
  WHERE (task_facts.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.task_overview IS 'This view shows every task that the caller may read, with all that a list filters, sorts or shows. A column is worked out only if it is used.';

COMMENT ON COLUMN ql3.task_overview.schedules_json IS 'This lists each enabled schedule as [expression, zone].';

COMMENT ON COLUMN ql3.task_overview.failing IS 'This is true if the task is enabled, and has failed since it last succeeded.';

COMMENT ON COLUMN ql3.task_overview.run_id IS 'This is the task''s last run that started.';

CREATE VIEW ql3.task_patterns AS
 SELECT task.task_key,
    task.revision,
    NULLIF(COALESCE(((task.labels_json)::jsonb ->> 'cronledger/fail-on'::text), ( SELECT current_settings.value
           FROM ql3.current_settings
          WHERE ((current_settings.project_id = task.project_id) AND (current_settings.name = 'fail-on'::text)))), 'off'::text) AS pattern
   FROM ql3.task_revisions task;

COMMENT ON VIEW ql3.task_patterns IS 'This view gives the pattern that a run of each task''s revision would get now, or null.';

ALTER TABLE ql3.task_revisions ALTER COLUMN task_key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME ql3.task_revisions_task_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW ql3.task_sequels WITH (security_barrier='true') AS
 SELECT head.project_id,
    head.task_key,
    task_retries.retries,
    task_retries.retry_delay_ms,
    (to_json(ARRAY( SELECT task_links.task_key
           FROM ql3.task_links
          WHERE ((task_links.project_id = head.project_id) AND (task_links.followed_id = head.task_id)))))::text AS followers_json
   FROM (ql3.tasks head
     JOIN ql3.task_retries USING (task_key))
  WHERE (head.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects)));

COMMENT ON VIEW ql3.task_sequels IS 'This view shows what comes after a run of each task that the caller may read: its retries, and the keys of its followers.';

CREATE VIEW ql3.task_transitions AS
 SELECT task.task_key,
    task.execution_key,
    task.audit_key,
    task.revision,
    task.recipe_key,
    task.enabled,
    task.project_id,
    task.task_id,
    task.name,
    task.labels_json,
    task.mutation_id,
    task.content_digest,
    task.archived,
    asked.change,
        CASE asked.change
            WHEN 'enable'::text THEN true
            WHEN 'restore'::text THEN COALESCE(( SELECT task_states.enabled
               FROM ql3.task_states
              WHERE ((task_states.task_key = task.task_key) AND (task_states.revision <= task.revision) AND (NOT task_states.archived))
              ORDER BY task_states.revision DESC
             LIMIT 1), false)
            ELSE false
        END AS next_enabled,
        CASE
            WHEN (asked.change = 'archive'::text) THEN ql3.labels_as_text(((task.labels_json)::jsonb || '{"cronledger/archived": "true"}'::jsonb))
            WHEN ((asked.change = 'restore'::text) AND task.archived) THEN ql3.labels_as_text(((task.labels_json)::jsonb - 'cronledger/archived'::text))
            ELSE task.labels_json
        END AS next_labels_json
   FROM (ql3.task_states task
     CROSS JOIN ( VALUES ('enable'::text), ('disable'::text), ('archive'::text), ('restore'::text)) asked(change));

COMMENT ON VIEW ql3.task_transitions IS 'This view says what each change of state makes of each revision. It leaves the rest as it is.';

CREATE VIEW ql3.tasks_to_export WITH (security_barrier='true') AS
 SELECT task.project_id,
    task.number,
    task.name,
    task.enabled,
    task.archived,
    task.labels_json,
    task.spec_json,
    task.subscription_id,
    (( SELECT COALESCE(json_agg(trigger_revisions.spec_json ORDER BY trigger_revisions.trigger_no), '[]'::json) AS "coalesce"
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision) AND trigger_revisions.enabled)))::text AS triggers_json,
    origin.legacy_id,
    origin.legacy_created_at,
    ( SELECT audit_events.occurred_at_ms
           FROM (ql3.task_revisions
             JOIN ql3.audit_events USING (audit_key))
          WHERE ((task_revisions.task_key = task.task_key) AND (task_revisions.revision = 1))) AS added_at_ms,
    task.created_at_ms AS revised_at_ms
   FROM (ql3.current_tasks task
     LEFT JOIN ql3.legacy_adoption_tasks origin USING (task_key));

COMMENT ON VIEW ql3.tasks_to_export IS 'This view shows every task, archived or not, with its triggers'' specs and the panel''s row that it came from.';

CREATE VIEW ql3.tasks_to_move AS
 WITH task AS MATERIALIZED (
         SELECT task_1.task_key,
            task_1.execution_key,
            task_1.audit_key,
            task_1.revision,
            task_1.recipe_key,
            task_1.enabled,
            task_1.project_id,
            task_1.task_id,
            task_1.name,
            task_1.labels_json,
            task_1.mutation_id,
            task_1.content_digest,
            planned.change,
            planned.schedule_from,
            ql3.moved_spec(pull.audit_key, pull.folder, task_1.execution_key, planned.script) AS spec_json
           FROM (ql3.open_pull pull
             JOIN ql3.pull_changes planned USING (audit_key)),
            LATERAL ( SELECT task_2.task_key,
                    task_2.execution_key,
                    task_2.audit_key,
                    task_2.revision,
                    task_2.recipe_key,
                    task_2.enabled,
                    task_2.project_id,
                    task_2.task_id,
                    task_2.name,
                    task_2.labels_json,
                    task_2.mutation_id,
                    task_2.content_digest
                   FROM (ql3.tasks head
                     JOIN ql3.task_revisions task_2 USING (task_key))
                  WHERE ((head.project_id = pull.project_id) AND (head.task_id = planned.task_id) AND (task_2.audit_key <> pull.audit_key))
                  ORDER BY task_2.revision DESC
                 LIMIT 1) task_1
          WHERE (((planned.change <> 'add'::text) AND (planned.schedule_from IS NOT NULL)) OR ((planned.change = ANY (ARRAY['archive'::text, 'restore'::text, 'move'::text])) AND (EXISTS ( SELECT
                   FROM ql3.pull_moves
                  WHERE (pull_moves.audit_key = pull.audit_key)))))
        )
 SELECT task.task_id,
    task.revision,
    task.name,
    task.spec_json,
    COALESCE(due.next_enabled, task.enabled) AS enabled,
    COALESCE(due.next_labels_json, task.labels_json) AS labels_json
   FROM (task
     LEFT JOIN LATERAL ( SELECT task_transitions.next_enabled,
            task_transitions.next_labels_json
           FROM ql3.task_transitions
          WHERE ((task_transitions.task_key = task.task_key) AND (task_transitions.revision = task.revision) AND (task_transitions.change = task.change))
         OFFSET 0) due ON (true))
  WHERE ((task.change = 'move'::text) OR (task.schedule_from IS NOT NULL) OR (task.spec_json <> ( SELECT execution_revisions.spec_json
           FROM ql3.execution_revisions
          WHERE (execution_revisions.execution_key = task.execution_key))));

COMMENT ON VIEW ql3.tasks_to_move IS 'This view shows the next revision of each task whose paths or schedule the open pull changes.';

CREATE VIEW ql3.tasks_to_undo AS
 SELECT changed.task_key,
    (changed.newest + 1) AS revision,
    old_1.project_id,
    old_1.task_id,
    old_1.name,
        CASE changed.revision
            WHEN 1 THEN old_1.next_labels_json
            ELSE old_1.labels_json
        END AS labels_json,
    ((changed.revision > 1) AND old_1.enabled) AS enabled,
    old_1.execution_key,
    ( SELECT task_revisions.recipe_key
           FROM ql3.task_revisions
          WHERE ((task_revisions.task_key = changed.task_key) AND (task_revisions.revision = changed.newest))) AS recipe_key,
    old_1.revision AS old_revision
   FROM ql3.revised_tasks changed,
    LATERAL ( SELECT task_transitions.task_key,
            task_transitions.execution_key,
            task_transitions.audit_key,
            task_transitions.revision,
            task_transitions.recipe_key,
            task_transitions.enabled,
            task_transitions.project_id,
            task_transitions.task_id,
            task_transitions.name,
            task_transitions.labels_json,
            task_transitions.mutation_id,
            task_transitions.content_digest,
            task_transitions.archived,
            task_transitions.change,
            task_transitions.next_enabled,
            task_transitions.next_labels_json
           FROM ql3.task_transitions
          WHERE ((task_transitions.task_key = changed.task_key) AND (task_transitions.revision = GREATEST((changed.revision - 1), 1)) AND (task_transitions.change = 'archive'::text))
         OFFSET 0) old_1
  WHERE (changed.audit_key = ( SELECT open_undo.undone_key
           FROM ql3.open_undo));

COMMENT ON VIEW ql3.tasks_to_undo IS 'This view gives the next revision of each task that the open undo is about. It is the one before the change, in today''s environment. No task is ever deleted, so one that was added is archived.';

CREATE TABLE ql3.token_reads (
    token_digest bytea NOT NULL,
    project_id text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    audit_key bigint NOT NULL
);

COMMENT ON TABLE ql3.token_reads IS 'Each row is the newest version of the Envs that a token has been audited for reading.';

CREATE VIEW ql3.token_projects WITH (security_barrier='true') AS
 SELECT allowed.project_id,
    project_timezones.timezone,
    ( SELECT store_identity.store_id
           FROM ql3.store_identity) AS store_id,
        CASE
            WHEN allowed.may_list_envs THEN current_environments."position"
            ELSE NULL::integer
        END AS "position",
        CASE
            WHEN allowed.may_list_envs THEN current_environments.secret_ref
            ELSE NULL::text
        END AS secret_ref,
    ((ql3.presented_digest(), allowed.project_id, current_environments."position") IN ( SELECT token_reads.token_digest,
            token_reads.project_id,
            token_reads."position"
           FROM ql3.token_reads)) AS has_read_envs,
    ((EXISTS ( SELECT environments.project_id,
            environments."position",
            environments.secret_ref,
            environments.recipe_key,
            environments.audit_key
           FROM ql3.environments)) OR (EXISTS ( SELECT secret_history.project_id,
            secret_history.kind,
            secret_history.name,
            secret_history.revision,
            secret_history.secret_ref,
            secret_history.operation,
            secret_history.created_by,
            secret_history.created_at_ms
           FROM ql3.secret_history))) AS store_holds_secrets,
    projects.status,
    projects.version
   FROM (((( SELECT allowed_operations.project_id,
            bool_or((allowed_operations.operation = 'env.list'::text)) AS may_list_envs
           FROM ql3.allowed_operations() allowed_operations(project_id, operation)
          GROUP BY allowed_operations.project_id) allowed
     JOIN ql3.current_environments USING (project_id))
     JOIN ql3.project_timezones USING (project_id))
     JOIN ql3.projects USING (project_id));

COMMENT ON VIEW ql3.token_projects IS 'This view shows a gateway the Projects in which its token may do anything.';

CREATE TABLE ql3.told_matches (
    task_key bigint NOT NULL,
    run_id bigint NOT NULL,
    digest bytea NOT NULL,
    has_error boolean NOT NULL,
    CONSTRAINT match_digest_is_sha256 CHECK ((octet_length(digest) = 32))
);

COMMENT ON TABLE ql3.told_matches IS 'Each row is the set of matching lines that was last told of a task, until the task succeeds. It outlives the runs, which may be pruned.';

COMMENT ON COLUMN ql3.told_matches.run_id IS 'This is the run that printed the lines.';

COMMENT ON COLUMN ql3.told_matches.has_error IS 'This is true if the run''s exit code was not 0, so it may have left accounts undone.';

CREATE VIEW ql3.trigger_provenance WITH (security_barrier='true') AS
 SELECT origin.task_key,
    first.trigger_no,
    origin.project_id,
    ((origin.task_id || ':cron:'::text) || first.trigger_no) AS trigger_id,
    origin.batch_id,
    origin.row_ordinal,
    origin.legacy_id,
    origin.legacy_created_at,
    origin.source_digest,
    first.timezone,
        CASE first.trigger_no
            WHEN 1 THEN 'schedule'::text
            ELSE (('extra_schedules['::text || (first.trigger_no - 2)) || ']'::text)
        END AS source_field
   FROM (ql3.task_provenance origin
     JOIN ql3.trigger_revisions first ON (((first.task_key = origin.task_key) AND (first.task_revision = 1))));

COMMENT ON VIEW ql3.trigger_provenance IS 'This view shows the panel row that each adopted trigger came from. The trigger''s number says which of the row''s schedules it was.';

CREATE VIEW ql3.triggers_to_repin AS
 SELECT task.task_key,
    pinning.trigger_no,
    (pinning.revision + 1) AS revision,
    task.revision AS task_revision,
    pinning.enabled,
    pinning.kind,
    pinning.expression,
    pinning.timezone,
    pinning.misfire_policy,
    pinning.spec_json,
    task.project_id,
    task.task_id
   FROM ql3.task_revisions task,
    LATERAL ( SELECT triggers.task_key,
            triggers.trigger_no,
            triggers.revision,
            triggers.fence,
            triggers.cursor_ms,
            triggers.due_at_ms,
            trigger_revisions.task_revision,
            trigger_revisions.enabled,
            trigger_revisions.kind,
            trigger_revisions.expression,
            trigger_revisions.timezone,
            trigger_revisions.misfire_policy,
            trigger_revisions.spec_json,
            trigger_revisions.mutation_id,
            trigger_revisions.content_digest
           FROM (ql3.triggers
             JOIN ql3.trigger_revisions USING (task_key, trigger_no, revision))
          WHERE (triggers.task_key = task.task_key)
         OFFSET 0) pinning
  WHERE ((task.audit_key = ( SELECT open_batch.audit_key
           FROM ql3.open_batch)) AND (pinning.task_revision < task.revision));

COMMENT ON VIEW ql3.triggers_to_repin IS 'This view gives the next revision of each trigger whose task the open batch has revised.';

CREATE VIEW ql3.triggers_to_schedule AS
 SELECT due.project_id,
    due.task_id,
    due.task_key,
    due.revision,
    due.task_revision,
    due.enabled,
    due.expression,
    due.misfire_policy,
    due.timezone,
    concat('{"expression":', ql3.json_text(due.expression), ',"kind":"cron","misfirePolicy":', ql3.json_text(due.misfire_policy), ',"timezone":', ql3.json_text(due.timezone), '}') AS spec_json
   FROM ( SELECT pull.project_id,
            planned.task_id,
            task.task_key,
            (COALESCE(before.revision, 0) + 1) AS revision,
            task.revision AS task_revision,
            (planned.schedule_from <> 'none'::text) AS enabled,
                CASE planned.schedule_from
                    WHEN 'none'::text THEN before.expression
                    ELSE ( SELECT subscription_scripts.schedule
                       FROM ql3.subscription_scripts
                      WHERE ((subscription_scripts.project_id = pull.project_id) AND (subscription_scripts.subscription_id = pull.subscription_id) AND (subscription_scripts.script = planned.script)))
                END AS expression,
            COALESCE(before.misfire_policy, 'skip'::text) AS misfire_policy,
            COALESCE(before.timezone, ( SELECT project_timezones.timezone
                   FROM ql3.project_timezones
                  WHERE (project_timezones.project_id = ( SELECT open_pull.project_id
                           FROM ql3.open_pull)))) AS timezone
           FROM (((ql3.open_pull pull
             JOIN ql3.pull_changes planned USING (audit_key))
             CROSS JOIN LATERAL ( SELECT tasks.task_key,
                    tasks.revision
                   FROM ql3.tasks
                  WHERE ((tasks.project_id = pull.project_id) AND (tasks.task_id = planned.task_id))
                 OFFSET 0) task)
             LEFT JOIN LATERAL ( SELECT trigger_revisions.task_key,
                    trigger_revisions.trigger_no,
                    trigger_revisions.revision,
                    trigger_revisions.task_revision,
                    trigger_revisions.enabled,
                    trigger_revisions.kind,
                    trigger_revisions.expression,
                    trigger_revisions.timezone,
                    trigger_revisions.misfire_policy,
                    trigger_revisions.spec_json,
                    trigger_revisions.mutation_id,
                    trigger_revisions.content_digest
                   FROM ql3.trigger_revisions
                  WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.trigger_no = 1) AND (trigger_revisions.task_revision = (task.revision - 1)))
                 OFFSET 0) before ON (true))
          WHERE ((planned.schedule_from <> 'none'::text) OR ((planned.schedule_from = 'none'::text) AND before.enabled))
         OFFSET 0) due;

COMMENT ON VIEW ql3.triggers_to_schedule IS 'This view shows the first trigger of each task whose schedule the open pull sets, once the task is revised. A zone and a misfire policy that it has stay.';

CREATE VIEW ql3.triggers_to_undo AS
 SELECT task.task_key,
    now.trigger_no,
    (now.revision + 1) AS revision,
    task.revision AS task_revision,
    ((old_1.task_revision = task.old_revision) AND old_1.enabled) AS enabled,
    old_1.kind,
    old_1.expression,
    old_1.timezone,
    old_1.misfire_policy,
    old_1.spec_json,
    task.project_id,
    task.task_id
   FROM ql3.tasks_to_undo task,
    LATERAL ( SELECT trigger_revisions.task_key,
            trigger_revisions.trigger_no,
            trigger_revisions.revision,
            trigger_revisions.task_revision,
            trigger_revisions.enabled,
            trigger_revisions.kind,
            trigger_revisions.expression,
            trigger_revisions.timezone,
            trigger_revisions.misfire_policy,
            trigger_revisions.spec_json,
            trigger_revisions.mutation_id,
            trigger_revisions.content_digest
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = (task.revision - 1)))
         OFFSET 0) now,
    LATERAL ( SELECT trigger_revisions.task_key,
            trigger_revisions.trigger_no,
            trigger_revisions.revision,
            trigger_revisions.task_revision,
            trigger_revisions.enabled,
            trigger_revisions.kind,
            trigger_revisions.expression,
            trigger_revisions.timezone,
            trigger_revisions.misfire_policy,
            trigger_revisions.spec_json,
            trigger_revisions.mutation_id,
            trigger_revisions.content_digest
           FROM ql3.trigger_revisions
          WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.trigger_no = now.trigger_no) AND (trigger_revisions.task_revision = ANY (ARRAY[task.old_revision, now.task_revision])))
          ORDER BY trigger_revisions.task_revision
         LIMIT 1) old_1;

COMMENT ON VIEW ql3.triggers_to_undo IS 'This view gives the next revision of each trigger of those tasks. One that came later is turned off.';

CREATE VIEW ql3.undo_obstacles AS
 SELECT event.event_id,
    later.task_id AS item,
    (((later.name || ' ('::text) || later.task_id) || ')'::text) AS title,
    later.operation AS later_operation,
    later.subject_id AS later_subject,
    (ql3.task_origin(changed.task_key, changed.newest) = ql3.task_origin(changed.task_key, (changed.revision - 1))) AS is_undone
   FROM (ql3.audit_events event
     JOIN ql3.revised_tasks changed USING (audit_key)),
    LATERAL ( SELECT task_revisions.task_id,
            task_revisions.name,
            attributed_events.operation,
            attributed_events.subject_id
           FROM (ql3.task_revisions
             JOIN ql3.attributed_events USING (audit_key))
          WHERE ((task_revisions.task_key = changed.task_key) AND (task_revisions.revision = changed.newest))
         OFFSET 0) later
  WHERE
        CASE
            WHEN (changed.newest <> changed.revision) THEN (ql3.task_origin(changed.task_key, changed.newest) <> ql3.task_origin(changed.task_key, changed.revision))
            ELSE NULL::boolean
        END
UNION ALL
 SELECT event.event_id,
    changed.name AS item,
    changed.name AS title,
    later.operation AS later_operation,
    later.subject_id AS later_subject,
    (ql3.setting_origin(event.project_id, changed.name, later.newest) = ql3.setting_origin(event.project_id, changed.name, (changed.revision - 1))) AS is_undone
   FROM (ql3.audit_events event
     JOIN ql3.setting_revisions changed USING (audit_key, project_id)),
    LATERAL ( SELECT setting_revisions.revision AS newest,
            attributed_events.operation,
            attributed_events.subject_id
           FROM (ql3.setting_revisions
             JOIN ql3.attributed_events USING (audit_key, project_id))
          WHERE ((setting_revisions.project_id = changed.project_id) AND (setting_revisions.name = changed.name) AND (setting_revisions.audit_key IS DISTINCT FROM ( SELECT open_batch.audit_key
                   FROM ql3.open_batch)))
          ORDER BY setting_revisions.revision DESC
         LIMIT 1) later
  WHERE (ql3.setting_origin(event.project_id, changed.name, later.newest) <> ql3.setting_origin(event.project_id, changed.name, changed.revision));

COMMENT ON VIEW ql3.undo_obstacles IS 'This view lists, for each change, the tasks and settings that are no longer as it left them, with the change that each had last. Later changes that were themselves undone are in nobody''s way.';

CREATE VIEW ql3.undue_schedules AS
 SELECT planned.task_id
   FROM (ql3.open_pull pull
     JOIN ql3.pull_changes planned USING (audit_key)),
    LATERAL ( SELECT tasks.task_key,
            tasks.revision
           FROM ql3.tasks
          WHERE ((tasks.project_id = pull.project_id) AND (tasks.task_id = planned.task_id))
         OFFSET 0) task
  WHERE ((planned.change <> 'recognise'::text) AND
        CASE
            WHEN (planned.schedule_from IS NULL) THEN ((planned.change = 'add'::text) OR (EXISTS ( SELECT trigger_revisions.trigger_no,
                trigger_revisions.enabled,
                trigger_revisions.spec_json
               FROM ql3.trigger_revisions
              WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision))
            EXCEPT
             SELECT trigger_revisions.trigger_no,
                trigger_revisions.enabled,
                trigger_revisions.spec_json
               FROM ql3.trigger_revisions
              WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = (task.revision - 1))))))
            ELSE ((NOT ((planned.script, planned.schedule_from, ( SELECT COALESCE(string_agg(COALESCE(trigger_revisions.expression, trigger_revisions.kind), ','::text), ''::text) AS "coalesce"
               FROM ql3.trigger_revisions
              WHERE ((trigger_revisions.task_key = task.task_key) AND (trigger_revisions.task_revision = task.revision) AND trigger_revisions.enabled))) IN ( SELECT schedules_due.script,
                schedules_due.schedule_from,
                COALESCE(schedules_due.expression, ''::text) AS "coalesce"
               FROM ql3.schedules_due))) OR ((planned.change <> 'add'::text) AND (NOT (task.task_key IN ( SELECT stand_in_schedules.task_key
               FROM (ql3.open_pull
                 JOIN ql3.stand_in_schedules USING (project_id, subscription_id)))))))
        END);

COMMENT ON VIEW ql3.undue_schedules IS 'This view lists the tasks to which the open pull has given another schedule than was due.';

CREATE VIEW ql3.unmatched_scripts AS
 WITH pull AS MATERIALIZED (
         SELECT pull.project_id,
            pull.subscription_id,
            pull.pull_no,
            pull.folder,
            ( SELECT pull_moves.old_path
                   FROM ql3.pull_moves
                  WHERE ((pull_moves.audit_key = pull.audit_key) AND pull_moves.is_folder)) AS old_folder
           FROM ql3.open_pull pull
          WHERE ((pull.folder <> ''::text) AND (pull.commit_id <> ( SELECT pulls.commit_id
                   FROM ql3.pulls
                  WHERE ((pulls.project_id = pull.project_id) AND (pulls.subscription_id = pull.subscription_id) AND (pulls.pull_no = (pull.pull_no - 1))))) AND (EXISTS ( SELECT
                   FROM ql3.subscription_scripts
                  WHERE ((subscription_scripts.project_id = pull.project_id) AND (subscription_scripts.subscription_id = pull.subscription_id) AND (subscription_scripts.last_pull_no < pull.pull_no)))))
        ), task AS MATERIALIZED (
         SELECT pull_tasks.audit_key,
            pull_tasks.project_id,
            pull_tasks.puller_id,
            pull_tasks.pull_no,
            pull_tasks.folder,
            pull_tasks.old_folder,
            pull_tasks.task_key,
            pull_tasks.task_id,
            pull_tasks.subscription_id,
            pull_tasks.is_ours,
            pull_tasks.follows,
            pull_tasks.archived,
            pull_tasks.is_retired,
            pull_tasks.kind,
            pull_tasks.spec_json,
            pull_tasks.old_script,
            pull_tasks.old_linked_script,
            pull_tasks.script,
            pull_tasks.linked_script,
            pull_tasks.words,
            pull_tasks.has_words
           FROM ql3.pull_tasks
          WHERE (pull_tasks.is_ours OR (NOT pull_tasks.is_retired))
        ), line AS MATERIALIZED (
         SELECT task.script,
            task.linked_script,
            task.words
           FROM task
          WHERE (task.has_words AND (task.is_ours OR (strpos(task.words, task.folder) > 0)))
        ), listed AS (
         SELECT placed.project_id,
            placed.subscription_id,
            placed.script,
            placed.task_id,
            placed.name,
            placed.schedule,
            placed.last_pull_no,
            placed.is_default,
            placed.pull_no,
            placed.path,
            row_number() OVER (PARTITION BY placed.path ORDER BY placed.last_pull_no DESC) AS turn
           FROM ( SELECT listed.project_id,
                    listed.subscription_id,
                    listed.script,
                    listed.task_id,
                    listed.name,
                    listed.schedule,
                    listed.last_pull_no,
                    listed.is_default,
                    pull.pull_no,
                        CASE
                            WHEN ((listed.last_pull_no < pull.pull_no) AND (strpos(listed.script, (pull.old_folder || '/'::text)) = 1)) THEN (pull.folder || substr(listed.script, (length(pull.old_folder) + 1)))
                            ELSE listed.script
                        END AS path
                   FROM (pull
                     JOIN ql3.subscription_scripts listed USING (project_id, subscription_id))) placed
        ), judged AS (
         SELECT listed.project_id,
            listed.subscription_id,
            listed.script,
            listed.path,
            listed.name,
            (listed.last_pull_no = listed.pull_no) AS is_new,
            (listed.last_pull_no = (listed.pull_no - 1)) AS has_just_gone,
            (substr(listed.script, (length(listed.script) - length(listed.name))) <> ('/'::text || listed.name)) AS is_named,
            ((listed.path IN ( SELECT task.script
                   FROM task)) OR (listed.path IN ( SELECT task.linked_script
                   FROM task
                  WHERE (task.is_ours AND (task.linked_script IS NOT NULL))))) AS has_a_task
           FROM listed
          WHERE (listed.turn = 1)
        )
 SELECT loose.project_id,
    loose.subscription_id,
    loose.script,
    loose.path,
    loose.name,
    loose.is_new,
    loose.has_just_gone,
    loose.is_named,
    loose.has_a_task,
    loose.is_in_a_line
   FROM ( SELECT judged.project_id,
            judged.subscription_id,
            judged.script,
            judged.path,
            judged.name,
            judged.is_new,
            judged.has_just_gone,
            judged.is_named,
            judged.has_a_task,
            (EXISTS ( SELECT
                   FROM line
                  WHERE (((judged.path = line.script) OR (judged.path = line.linked_script)) OR (strpos(line.words, ((' '::text || judged.path) || ' '::text)) > 0)))) AS is_in_a_line
           FROM judged
          WHERE (NOT (judged.is_new AND judged.has_a_task))) loose
  WHERE
        CASE
            WHEN loose.is_new THEN (NOT loose.is_in_a_line)
            ELSE ((loose.has_a_task OR loose.is_in_a_line) AND (loose.has_just_gone OR (NOT (loose.path IN ( SELECT task.script
               FROM task
              WHERE (NOT task.archived))))))
        END;

COMMENT ON VIEW ql3.unmatched_scripts IS 'This view lists what a rename may be between: the scripts that have gone and have a task, and those that are there and have none.';

CREATE VIEW ql3.unplanned_triggers WITH (security_barrier='true') AS
 SELECT task.project_id,
    task.task_id,
    pinning.expression,
    pinning.timezone
   FROM (((ql3.triggers head
     JOIN ql3.trigger_revisions pinning USING (task_key, trigger_no, revision))
     JOIN ql3.tasks task USING (task_key))
     JOIN ql3.task_revisions newest ON (((newest.task_key = task.task_key) AND (newest.revision = task.revision))))
  WHERE ((head.due_at_ms IS NULL) AND pinning.enabled AND newest.enabled AND (pinning.kind = 'cron'::text) AND (task.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects))));

COMMENT ON VIEW ql3.unplanned_triggers IS 'This view lists the enabled schedules for which no node has found a next time.';

CREATE VIEW ql3.untold_hangs AS
 SELECT run.run_id,
    run.task_key,
    task.project_id,
    run.duration_ms,
    run.sign
   FROM (ql3.hanging_runs run
     JOIN ql3.tasks task USING (task_key))
  WHERE ((NOT run.stop_requested) AND (EXISTS ( SELECT
           FROM ql3.task_channels
          WHERE (task_channels.task_key = run.task_key)
         OFFSET 0)) AND (NOT (EXISTS ( SELECT
           FROM ql3.task_durations
          WHERE ((task_durations.task_key = run.task_key) AND (task_durations.hangs_in_a_row >= 3) AND (run.duration_ms <= (3 * task_durations.last_hang_ms)))))) AND (NOT (EXISTS ( SELECT
           FROM ql3.alerts
          WHERE ((alerts.topic = 'hang'::text) AND (alerts.project_id = task.project_id) AND (alerts.subject = (run.run_id)::text))))));

COMMENT ON VIEW ql3.untold_hangs IS 'This view lists the hanging runs that are worth a message and have had none. A task that is simply slower than its schedule would send one for each run, so the fourth in a row has to take three times as long as the last.';

CREATE VIEW ql3.untold_pull_failures AS
 SELECT attempt.attempt_id
   FROM ql3.pull_attempts attempt
  WHERE ((attempt.state = 'failed'::text) AND (attempt.follows_untold_failure OR ('failed'::text IS DISTINCT FROM ( SELECT pull_attempts.state
           FROM ql3.pull_attempts
          WHERE ((pull_attempts.project_id = attempt.project_id) AND (pull_attempts.subscription_id = attempt.subscription_id) AND (pull_attempts.attempt_id < attempt.attempt_id) AND (pull_attempts.finished_at_ms IS NOT NULL) AND (pull_attempts.state <> 'cancelled'::text))
          ORDER BY pull_attempts.attempt_id DESC
         LIMIT 1))));

COMMENT ON VIEW ql3.untold_pull_failures IS 'This view lists the failed attempts that are news: the one before did not fail, or was not told.';

CREATE TABLE ql3.used_codes (
    subject_id text NOT NULL COLLATE pg_catalog."C",
    step bigint NOT NULL
);

COMMENT ON TABLE ql3.used_codes IS 'Each row is the half-minute of a user''s last one-time code.';

CREATE VIEW ql3.visible_lapsed_passwords WITH (security_barrier='true') AS
 SELECT lapsed_passwords.subject_id,
    lapsed_passwords.set_by
   FROM ql3.lapsed_passwords
  WHERE (EXISTS ( SELECT
           FROM ql3.allowed_operations('user.list'::text) allowed_operations(project_id, operation)));

COMMENT ON VIEW ql3.visible_lapsed_passwords IS 'This view shows lapsed_passwords to whoever may list the users.';

CREATE VIEW ql3.visible_projects WITH (security_barrier='true') AS
 SELECT projects.project_id,
    projects.status,
    projects.version
   FROM ql3.projects
  WHERE ((projects.project_id = ANY (ARRAY( SELECT own_projects.project_id
           FROM ql3.own_projects))) OR (EXISTS ( SELECT
           FROM ql3.allowed_operations('user.list'::text) allowed_operations(project_id, operation))));

COMMENT ON VIEW ql3.visible_projects IS 'This view lists the caller''s Projects. Whoever may list the users sees them all.';

CREATE VIEW ql3.visible_subjects WITH (security_barrier='true') AS
 SELECT subjects.subject_id,
    subjects.kind
   FROM ql3.subjects
  WHERE (EXISTS ( SELECT
           FROM ql3.allowed_operations('user.list'::text) allowed_operations(project_id, operation)));

COMMENT ON VIEW ql3.visible_subjects IS 'This view shows the users and agents to whoever may list them.';

CREATE VIEW ql3.waiting_retries AS
 SELECT runs.run_id,
    runs.task_key
   FROM ql3.runs
  WHERE ((runs.state = 'queued'::text) AND (runs.node IS NULL) AND (runs.cause = 'retry'::text));

COMMENT ON VIEW ql3.waiting_retries IS 'This view lists the retries that have not started. A task has one at most.';

CREATE VIEW ql3.wanted_libraries WITH (security_barrier='true') AS
 SELECT missing_libraries.project_id,
    missing_libraries.kind,
    missing_libraries.package,
    missing_libraries.name,
    count(*) AS tasks,
    max(missing_libraries.run_id) AS run_id
   FROM ql3.missing_libraries
  WHERE ((missing_libraries.project_id = ANY (ARRAY( SELECT readable_projects.project_id
           FROM ql3.readable_projects))) AND (missing_libraries.standing = 'wanted'::text) AND (missing_libraries.run_id IN ( SELECT lacking.run_id
           FROM ( SELECT runs.task_key,
                    max(runs.run_id) AS run_id
                   FROM ql3.runs
                  WHERE (runs.missing_library IS NOT NULL)
                  GROUP BY runs.task_key) lacking
          WHERE ((EXISTS ( SELECT
                   FROM ql3.runnable_tasks
                  WHERE (runnable_tasks.task_key = lacking.task_key))) AND (NOT (EXISTS ( SELECT
                   FROM ql3.runs
                  WHERE ((runs.task_key = lacking.task_key) AND (runs.run_id > lacking.run_id) AND (runs.exit_code IS NOT NULL)))))))))
  GROUP BY missing_libraries.project_id, missing_libraries.kind, missing_libraries.package, missing_libraries.name;

COMMENT ON VIEW ql3.wanted_libraries IS 'This view lists the libraries that an enabled task lacked when it last ran, and that are not listed. It keeps to the Projects that the caller may read.';

CREATE VIEW ql3.writing_sandbox AS
 SELECT current_authority.audit_key,
    current_authority.operation,
    run_subjects.sandbox
   FROM (ql3.current_authority
     JOIN ql3.run_subjects USING (subject_id))
  WHERE (run_subjects.sandbox <> 'project'::text);

COMMENT ON VIEW ql3.writing_sandbox IS 'This view has a row if the newest write is a sandboxed script''s, with its sandbox.';

ALTER TABLE ONLY ql3.run_acts
    ADD CONSTRAINT act_has_one_run PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.alerts
    ADD CONSTRAINT alert_is_raised_once PRIMARY KEY (topic, project_id, subject);

ALTER TABLE ONLY ql3.app_revisions
    ADD CONSTRAINT app_is_authorized UNIQUE (audit_key);

ALTER TABLE ONLY ql3.app_revisions
    ADD CONSTRAINT app_revisions_are_consecutive PRIMARY KEY (project_id, name, revision);

ALTER TABLE ONLY ql3.variable_asks
    ADD CONSTRAINT ask_is_noted_once PRIMARY KEY (project_id, asker, item, is_withheld);

ALTER TABLE ONLY ql3.pull_attempts
    ADD CONSTRAINT attempt_id_is_unique PRIMARY KEY (attempt_id);

ALTER TABLE ONLY ql3.audit_events
    ADD CONSTRAINT audit_event_id_is_unique UNIQUE (event_id);

ALTER TABLE ONLY ql3.audit_events
    ADD CONSTRAINT audit_key_is_unique PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.backups
    ADD CONSTRAINT backup_is_begun_once PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.backup_schedules
    ADD CONSTRAINT backup_schedules_are_consecutive PRIMARY KEY (revision);

ALTER TABLE ONLY ql3.legacy_adoptions
    ADD CONSTRAINT batch_is_sealed_once PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.role_bindings
    ADD CONSTRAINT binding_is_authorized UNIQUE (audit_key);

ALTER TABLE ONLY ql3.role_bindings
    ADD CONSTRAINT binding_versions_are_consecutive PRIMARY KEY (project_id, subject_id, version);

ALTER TABLE ONLY ql3.change_sets
    ADD CONSTRAINT change_set_is_sealed_once PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.checkpoints
    ADD CONSTRAINT checkpoint_is_authorized UNIQUE (audit_key);

ALTER TABLE ONLY ql3.checkpoint_keys
    ADD CONSTRAINT checkpoint_key_is_added_once PRIMARY KEY (key_id);

ALTER TABLE ONLY ql3.checkpoints
    ADD CONSTRAINT checkpoints_are_consecutive PRIMARY KEY (key_id, checkpoint_no);

ALTER TABLE ONLY ql3.used_codes
    ADD CONSTRAINT code_is_used_once PRIMARY KEY (subject_id);

ALTER TABLE ONLY ql3.capabilities
    ADD CONSTRAINT contract_versions_are_consecutive PRIMARY KEY (contract_version);

ALTER TABLE ONLY ql3.whole_copies
    ADD CONSTRAINT copy_has_its_own_secret UNIQUE (copy_ref);

ALTER TABLE ONLY ql3.legacy_adoptions
    ADD CONSTRAINT decision_is_published_once UNIQUE (decision_id);

ALTER TABLE ONLY ql3.dropped_script_versions
    ADD CONSTRAINT dropped_version_fills_its_gap PRIMARY KEY (project_id, path, version);

ALTER TABLE ONLY ql3.script_edits
    ADD CONSTRAINT edit_is_listed_once PRIMARY KEY (project_id, path);

ALTER TABLE ONLY ql3.task_edits
    ADD CONSTRAINT edit_is_sealed_once PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.script_edit_revisions
    ADD CONSTRAINT edit_revisions_follow_the_edit PRIMARY KEY (project_id, path, revision);

ALTER TABLE ONLY ql3.environments
    ADD CONSTRAINT environment_is_appended_in_order PRIMARY KEY (project_id, "position");

ALTER TABLE ONLY ql3.environments
    ADD CONSTRAINT environment_is_authorized UNIQUE (audit_key);

ALTER TABLE ONLY ql3.context_recipes
    ADD CONSTRAINT equal_recipes_are_one_row UNIQUE (recipe_json);

ALTER TABLE ONLY ql3.execution_revisions
    ADD CONSTRAINT execution_key_is_unique PRIMARY KEY (execution_key);

ALTER TABLE ONLY ql3.pulled_files
    ADD CONSTRAINT file_is_listed_once PRIMARY KEY (project_id, subscription_id, path, digest);

ALTER TABLE ONLY ql3.grant_revisions
    ADD CONSTRAINT grant_revisions_are_consecutive PRIMARY KEY (project_id, holder, kind, item, revision);

ALTER TABLE ONLY ql3.env_receipts
    ADD CONSTRAINT item_has_one_receipt PRIMARY KEY (audit_key, task_key, trigger_no);

ALTER TABLE ONLY ql3.env_plan_items
    ADD CONSTRAINT item_is_frozen_once PRIMARY KEY (plan_key, task_key, trigger_no);

ALTER TABLE ONLY ql3.library_revisions
    ADD CONSTRAINT library_revisions_are_consecutive PRIMARY KEY (project_id, kind, name, revision);

ALTER TABLE ONLY ql3.local_legacy_env_migration_plans
    ADD CONSTRAINT local_plans_are_only_copied PRIMARY KEY (plan_id);

ALTER TABLE ONLY ql3.account_losses
    ADD CONSTRAINT loss_is_noted_once PRIMARY KEY (project_id, row_id, audit_key);

ALTER TABLE ONLY ql3.schema_migrations
    ADD CONSTRAINT migrations_are_consecutive PRIMARY KEY ("position");

ALTER TABLE ONLY ql3.missed_tasks
    ADD CONSTRAINT missed_task_is_listed_once PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.notifications
    ADD CONSTRAINT notification_id_is_unique PRIMARY KEY (notification_id);

ALTER TABLE ONLY ql3.operations
    ADD CONSTRAINT operation_is_unique PRIMARY KEY (operation);

ALTER TABLE ONLY ql3.password_revisions
    ADD CONSTRAINT password_is_authorized UNIQUE (audit_key);

ALTER TABLE ONLY ql3.password_revisions
    ADD CONSTRAINT password_revisions_are_consecutive PRIMARY KEY (subject_id, revision);

ALTER TABLE ONLY ql3.pull_moves
    ADD CONSTRAINT path_moves_once PRIMARY KEY (audit_key, old_path);

ALTER TABLE ONLY ql3.cluster_legacy_env_migration_plans
    ADD CONSTRAINT plan_digest_is_unique UNIQUE (plan_digest);

ALTER TABLE ONLY ql3.cluster_legacy_env_migration_plans
    ADD CONSTRAINT plan_id_is_unique PRIMARY KEY (plan_id);

ALTER TABLE ONLY ql3.env_plan_freezes
    ADD CONSTRAINT plan_is_frozen_once PRIMARY KEY (plan_key);

ALTER TABLE ONLY ql3.cluster_legacy_env_migration_plans
    ADD CONSTRAINT plan_mutation_id_is_unique UNIQUE (mutation_id);

ALTER TABLE ONLY ql3.env_steps
    ADD CONSTRAINT plan_takes_a_step_once UNIQUE (plan_key, operation);

ALTER TABLE ONLY ql3.library_orders
    ADD CONSTRAINT project_has_one_library_order PRIMARY KEY (project_id);

ALTER TABLE ONLY ql3.projects
    ADD CONSTRAINT project_id_is_unique PRIMARY KEY (project_id);

ALTER TABLE ONLY ql3.pull_changes
    ADD CONSTRAINT pull_changes_a_task_once PRIMARY KEY (audit_key, task_id);

ALTER TABLE ONLY ql3.pulls
    ADD CONSTRAINT pulls_are_consecutive PRIMARY KEY (project_id, subscription_id, pull_no);

ALTER TABLE ONLY ql3.context_recipes
    ADD CONSTRAINT recipe_key_is_unique PRIMARY KEY (recipe_key);

ALTER TABLE ONLY ql3.legacy_adoption_tasks
    ADD CONSTRAINT row_is_adopted_once UNIQUE (audit_key, row_ordinal);

ALTER TABLE ONLY ql3.followed_rows
    ADD CONSTRAINT row_is_followed_once PRIMARY KEY (task_key, revision);

ALTER TABLE ONLY ql3.runs
    ADD CONSTRAINT run_id_is_unique PRIMARY KEY (run_id);

ALTER TABLE ONLY ql3.uncounted_runs
    ADD CONSTRAINT run_is_counted_once PRIMARY KEY (run_id);

ALTER TABLE ONLY ql3.schedulers
    ADD CONSTRAINT scheduler_is_unique PRIMARY KEY (node, node_login);

ALTER TABLE ONLY ql3.subscription_scripts
    ADD CONSTRAINT script_is_listed_once PRIMARY KEY (project_id, subscription_id, script);

ALTER TABLE ONLY ql3.script_runs
    ADD CONSTRAINT script_run_is_authorized PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.script_versions
    ADD CONSTRAINT script_versions_count_up PRIMARY KEY (project_id, path, version);

ALTER TABLE ONLY ql3.destroyed_secrets
    ADD CONSTRAINT secret_is_destroyed_once PRIMARY KEY (secret_ref);

ALTER TABLE ONLY ql3.secret_revisions
    ADD CONSTRAINT secret_revision_has_its_own_secret UNIQUE (secret_ref);

ALTER TABLE ONLY ql3.secret_revisions
    ADD CONSTRAINT secret_revisions_are_consecutive PRIMARY KEY (project_id, kind, name, revision);

ALTER TABLE ONLY ql3.sessions
    ADD CONSTRAINT session_is_opened_once PRIMARY KEY (token_digest);

ALTER TABLE ONLY ql3.setting_revisions
    ADD CONSTRAINT setting_revisions_are_consecutive PRIMARY KEY (project_id, name, revision);

ALTER TABLE ONLY ql3.env_steps
    ADD CONSTRAINT step_is_sealed_once PRIMARY KEY (audit_key);

ALTER TABLE ONLY ql3.subject_turns
    ADD CONSTRAINT subject_has_one_turn PRIMARY KEY (subject_id);

ALTER TABLE ONLY ql3.subjects
    ADD CONSTRAINT subject_id_is_unique PRIMARY KEY (subject_id);

ALTER TABLE ONLY ql3.subscription_revisions
    ADD CONSTRAINT subscription_id_is_unique PRIMARY KEY (project_id, subscription_id, revision);

ALTER TABLE ONLY ql3.summaries
    ADD CONSTRAINT summary_is_sent_once PRIMARY KEY (project_id, day);

ALTER TABLE ONLY ql3.task_durations
    ADD CONSTRAINT task_has_one_duration PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.subscription_tasks
    ADD CONSTRAINT task_has_one_subscription PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.told_matches
    ADD CONSTRAINT task_has_one_told_match PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.tasks
    ADD CONSTRAINT task_id_is_unique UNIQUE (project_id, task_id);

ALTER TABLE ONLY ql3.legacy_adoption_tasks
    ADD CONSTRAINT task_is_adopted_once PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.event_tasks
    ADD CONSTRAINT task_is_noted_once PRIMARY KEY (audit_key, task_key);

ALTER TABLE ONLY ql3.task_numbers
    ADD CONSTRAINT task_is_numbered_once PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.tasks
    ADD CONSTRAINT task_key_is_unique PRIMARY KEY (task_key);

ALTER TABLE ONLY ql3.task_numbers
    ADD CONSTRAINT task_number_is_unique UNIQUE (project_id, number);

ALTER TABLE ONLY ql3.task_revisions
    ADD CONSTRAINT task_revisions_are_consecutive PRIMARY KEY (task_key, revision);

ALTER TABLE ONLY ql3.tokens
    ADD CONSTRAINT token_is_unique PRIMARY KEY (token_digest);

ALTER TABLE ONLY ql3.token_reads
    ADD CONSTRAINT token_read_is_unique PRIMARY KEY (token_digest, project_id);

ALTER TABLE ONLY ql3.triggers
    ADD CONSTRAINT trigger_id_is_unique PRIMARY KEY (task_key, trigger_no);

ALTER TABLE ONLY ql3.trigger_revisions
    ADD CONSTRAINT trigger_revisions_are_consecutive PRIMARY KEY (task_key, trigger_no, revision);

ALTER TABLE ONLY ql3.environment_bases
    ADD CONSTRAINT version_has_one_base PRIMARY KEY (project_id, "position");

ALTER TABLE ONLY ql3.whole_copies
    ADD CONSTRAINT version_is_copied_once PRIMARY KEY (secret_ref);

ALTER TABLE ONLY ql3.checkpoint_marks
    ADD CONSTRAINT window_is_marked_once PRIMARY KEY (audit_key, first_key);

CREATE INDEX acts_of_call ON ql3.run_acts USING btree (call_key) WHERE (call_key IS NOT NULL);

CREATE INDEX acts_of_task ON ql3.run_acts USING btree (task_key);

CREATE INDEX app_revisions_of_event ON ql3.app_revisions USING btree (audit_key);

CREATE INDEX attempts_of_subscription ON ql3.pull_attempts USING btree (project_id, subscription_id, attempt_id);

CREATE INDEX audit_events_by_subject ON ql3.audit_events USING btree (subject_id, occurred_at_ms);

CREATE INDEX audit_events_by_time ON ql3.audit_events USING btree (occurred_at_ms);

CREATE INDEX audit_events_by_transaction ON ql3.audit_events USING btree (transaction_id, audit_key);

CREATE UNIQUE INDEX checkpoint_key_is_authorized ON ql3.checkpoint_keys USING btree ((true)) WHERE (audit_key IS NULL);

CREATE INDEX claimed_notifications ON ql3.notifications USING btree (project_id, channel) WHERE (claim IS NOT NULL);

CREATE INDEX copy_events ON ql3.audit_events USING btree (audit_key) WHERE ((operation = 'store.copy'::text) AND (outcome = 'allowed'::text));

CREATE INDEX destroyed_secrets_of_event ON ql3.destroyed_secrets USING btree (audit_key);

CREATE INDEX dropped_script_versions_by_dropping ON ql3.dropped_script_versions USING btree (dropping_key);

CREATE INDEX dropped_script_versions_of_event ON ql3.dropped_script_versions USING btree (audit_key);

CREATE INDEX environment_bases_by_base ON ql3.environment_bases USING btree (project_id, base_position);

CREATE INDEX environments_by_secret ON ql3.environments USING btree (secret_ref);

CREATE INDEX environments_of_event ON ql3.environments USING btree (audit_key);

CREATE INDEX events_of_task ON ql3.event_tasks USING btree (task_key);

CREATE UNIQUE INDEX failure_is_retried_once ON ql3.runs USING btree (after_run_id) WHERE (cause = 'retry'::text);

CREATE INDEX failures_of_login ON ql3.login_failures USING btree (kind, login, address);

CREATE INDEX grant_revisions_of_event ON ql3.grant_revisions USING btree (audit_key);

CREATE INDEX library_revisions_of_event ON ql3.library_revisions USING btree (audit_key);

CREATE INDEX links_by_followed_task ON ql3.task_revisions USING btree (project_id, (((labels_json)::jsonb ->> ('cronledger/follows'::text COLLATE "C")))) WHERE (labels_json ~~ '%"cronledger/follows":%'::text);

CREATE INDEX live_runs ON ql3.runs USING btree (task_key, state) WHERE (finished_at_ms IS NULL);

CREATE INDEX live_script_runs ON ql3.script_runs USING btree (project_id) WHERE (finished_at_ms IS NULL);

CREATE INDEX losses_of_variable ON ql3.account_losses USING btree (project_id, name_digest) WHERE (NOT is_over);

CREATE INDEX lost_runs ON ql3.runs USING btree (may_live_until_ms) WHERE (may_live_until_ms IS NOT NULL);

CREATE INDEX notifications_by_due_time ON ql3.notifications USING btree (due_at_ms);

CREATE INDEX notifications_of_channel ON ql3.notifications USING btree (project_id, channel, tried_at_ms);

CREATE UNIQUE INDEX occurrence_is_admitted_once ON ql3.runs USING btree (task_key, trigger_no, scheduled_at_ms) WHERE (cause = 'schedule'::text);

CREATE INDEX pull_moves_by_new_path ON ql3.pull_moves USING btree (audit_key, new_path);

CREATE UNIQUE INDEX pull_runs_alone ON ql3.pull_attempts USING btree (project_id, subscription_id, state) WHERE (finished_at_ms IS NULL);

CREATE INDEX pulled_files_of_event ON ql3.pulled_files USING btree (audit_key);

CREATE INDEX pulls_of_batch ON ql3.pulls USING btree (audit_key);

CREATE INDEX queued_notifications ON ql3.notifications USING btree (project_id, channel, task_key) WHERE (state = 'queued'::text);

CREATE UNIQUE INDEX queued_runs_merge ON ql3.runs USING btree (task_key) WHERE ((state = 'queued'::text) AND (node IS NULL));

CREATE INDEX refusals_by_project ON ql3.audit_events USING btree (project_id) WHERE (outcome <> 'allowed'::text);

CREATE INDEX refusals_by_subject ON ql3.audit_events USING btree (subject_id, occurred_at_ms) WHERE (outcome <> 'allowed'::text);

CREATE INDEX role_bindings_of_event ON ql3.role_bindings USING btree (audit_key);

CREATE UNIQUE INDEX run_is_authorized ON ql3.runs USING btree (audit_key, task_key) WHERE (cause = 'manual'::text);

CREATE INDEX runs_by_end ON ql3.runs USING btree (finished_at_ms) WHERE (finished_at_ms IS NOT NULL);

CREATE INDEX runs_lacking_a_library ON ql3.runs USING btree (task_key, run_id) WHERE (missing_library IS NOT NULL);

CREATE INDEX runs_of_task ON ql3.runs USING btree (task_key, run_id);

CREATE UNIQUE INDEX scheduled_backup_runs_alone ON ql3.backups USING btree (state) WHERE ((state = 'running'::text) AND (revision IS NOT NULL));

CREATE INDEX script_edit_revisions_of_event ON ql3.script_edit_revisions USING btree (audit_key);

CREATE INDEX script_versions_of_event ON ql3.script_versions USING btree (audit_key);

CREATE INDEX script_versions_of_text ON ql3.script_versions USING btree (digest);

CREATE INDEX secret_revisions_of_event ON ql3.secret_revisions USING btree (audit_key);

CREATE INDEX setting_revisions_of_batch ON ql3.setting_revisions USING btree (audit_key);

CREATE UNIQUE INDEX subject_is_authorized ON ql3.subjects USING btree ((true)) WHERE (audit_key IS NULL);

CREATE INDEX subscription_revisions_of_batch ON ql3.subscription_revisions USING btree (audit_key);

CREATE INDEX subscription_tasks_of_event ON ql3.subscription_tasks USING btree (audit_key);

CREATE UNIQUE INDEX success_is_followed_once ON ql3.runs USING btree (after_run_id, task_key) WHERE (cause = 'follow'::text);

CREATE INDEX task_revisions_of_batch ON ql3.task_revisions USING btree (audit_key, task_key);

CREATE INDEX triggers_by_due_time ON ql3.triggers USING btree (due_at_ms) WHERE (due_at_ms IS NOT NULL);

CREATE INDEX unsuccessful_runs ON ql3.runs USING btree (run_id) WHERE (state <> ALL (ARRAY['queued'::text, 'running'::text, 'succeeded'::text]));

CREATE INDEX untold_losses ON ql3.account_losses USING btree (project_id) WHERE ((told_key IS NULL) AND (NOT is_over));

CREATE INDEX untold_missed_tasks ON ql3.missed_tasks USING btree (noted_at_ms) WHERE (NOT is_told);

CREATE INDEX whole_copies_of_event ON ql3.whole_copies USING btree (audit_key);

CREATE TRIGGER adoption_only_creates AFTER INSERT ON ql3.task_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.adoption_only_creates();

CREATE TRIGGER adoption_only_creates AFTER INSERT ON ql3.trigger_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.adoption_only_creates();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.app_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.audit_events FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.backup_schedules FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.capabilities FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.change_sets FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.checkpoint_keys FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.checkpoint_marks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.checkpoints FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.cluster_legacy_env_migration_plans FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('env_plans_append_only');

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.context_recipes FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.destroyed_secrets FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.dropped_script_versions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.env_plan_freezes FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.env_plan_items FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.env_receipts FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.env_steps FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.environment_bases FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.environments FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.event_tasks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.execution_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.followed_rows FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.grant_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.legacy_adoption_tasks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.legacy_adoptions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.library_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.password_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.pull_changes FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.pull_moves FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.pulled_files FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.pulls FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.role_bindings FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.run_acts FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.schema_migrations FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.script_edit_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE UPDATE ON ql3.script_versions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.secret_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.setting_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.subjects FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.subscription_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.subscription_tasks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON ql3.task_edits FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.task_numbers FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.task_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.trigger_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.variable_asks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ql3.whole_copies FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change();

CREATE TRIGGER audit AFTER INSERT ON ql3.login_failures FOR EACH ROW EXECUTE FUNCTION ql3.audit_lock_out();

CREATE CONSTRAINT TRIGGER batch_is_sealed_at_commit AFTER INSERT ON ql3.audit_events DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION ql3.require_sealed();

CREATE TRIGGER begin_the_count AFTER INSERT ON ql3.setting_revisions FOR EACH ROW WHEN (((new.name = 'daily-summary'::text) AND (new.value IS NOT NULL))) EXECUTE FUNCTION ql3.begin_the_count();

CREATE TRIGGER begins_running AFTER INSERT ON ql3.backups FOR EACH ROW WHEN ((new.state <> 'running'::text)) EXECUTE FUNCTION ql3.refuse_change('backup_begins_running');

CREATE TRIGGER begins_unfinished AFTER INSERT ON ql3.pull_attempts FOR EACH ROW WHEN (((new.state <> ALL (ARRAY['queued'::text, 'running'::text])) OR (new.commit_id IS NOT NULL))) EXECUTE FUNCTION ql3.refuse_change('attempt_follows_its_states');

CREATE TRIGGER cancel_pull_retries AFTER INSERT ON ql3.change_sets FOR EACH ROW WHEN ((new.subscription_count > 0)) EXECUTE FUNCTION ql3.cancel_pull_retries();

CREATE TRIGGER cancel_pull_retries AFTER UPDATE OF status ON ql3.projects FOR EACH ROW EXECUTE FUNCTION ql3.cancel_pull_retries();

CREATE TRIGGER cancel_retries AFTER INSERT ON ql3.change_sets FOR EACH ROW WHEN ((new.task_count > 0)) EXECUTE FUNCTION ql3.change_sets_cancel_retries();

CREATE TRIGGER cancel_retry AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN ((new.state = 'succeeded'::text)) EXECUTE FUNCTION ql3.successes_cancel_retries();

CREATE TRIGGER check_pattern BEFORE INSERT ON ql3.setting_revisions FOR EACH ROW EXECUTE FUNCTION ql3.check_pattern();

CREATE TRIGGER check_pattern AFTER INSERT ON ql3.task_revisions FOR EACH ROW WHEN ((strpos(new.labels_json, '"cronledger/fail-on"'::text) > 0)) EXECUTE FUNCTION ql3.check_pattern();

CREATE TRIGGER closed BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON ql3.local_legacy_env_migration_plans FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('local_plans_are_only_copied');

CREATE TRIGGER closed BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON ql3.operations FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('operations_come_from_migrations');

CREATE TRIGGER delete_guard BEFORE DELETE ON ql3.account_losses FOR EACH ROW WHEN ((NOT old.is_over)) EXECUTE FUNCTION ql3.refuse_change('loss_is_kept_until_it_is_over');

CREATE TRIGGER delete_guard BEFORE DELETE ON ql3.notifications FOR EACH ROW WHEN ((old.state = 'queued'::text)) EXECUTE FUNCTION ql3.refuse_change('queued_notification_is_kept');

CREATE TRIGGER delete_guard BEFORE DELETE ON ql3.pull_attempts FOR EACH ROW WHEN ((old.state = 'running'::text)) EXECUTE FUNCTION ql3.refuse_change('running_attempt_is_kept');

CREATE TRIGGER delete_guard AFTER DELETE ON ql3.runs REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION ql3.runs_delete_guard();

CREATE TRIGGER delete_guard BEFORE DELETE ON ql3.script_runs FOR EACH ROW EXECUTE FUNCTION ql3.script_runs_delete_guard();

CREATE TRIGGER delete_guard BEFORE DELETE ON ql3.summaries FOR EACH ROW EXECUTE FUNCTION ql3.summaries_delete_guard();

CREATE TRIGGER end_channel AFTER INSERT ON ql3.secret_revisions FOR EACH ROW WHEN (((new.kind = 'channel'::text) AND (new.secret_ref IS NULL))) EXECUTE FUNCTION ql3.end_channel();

CREATE TRIGGER end_losses AFTER INSERT ON ql3.environments FOR EACH ROW EXECUTE FUNCTION ql3.rollback_ends_losses();

CREATE TRIGGER end_matches BEFORE UPDATE OF state ON ql3.runs FOR EACH ROW WHEN ((new.state = 'succeeded'::text)) EXECUTE FUNCTION ql3.runs_end_matches();

CREATE TRIGGER end_runs AFTER INSERT ON ql3.app_revisions FOR EACH ROW WHEN ((new.revision > 1)) EXECUTE FUNCTION ql3.revocations_end_runs();

CREATE TRIGGER end_runs AFTER INSERT ON ql3.role_bindings FOR EACH ROW WHEN ((new.version > 1)) EXECUTE FUNCTION ql3.revocations_end_runs();

CREATE TRIGGER end_sessions AFTER INSERT ON ql3.role_bindings FOR EACH ROW WHEN ((new.state = 'revoked'::text)) EXECUTE FUNCTION ql3.revocations_end_sessions();

CREATE TRIGGER fits_engine BEFORE INSERT ON ql3.legacy_adoptions FOR EACH ROW WHEN ((new.profile <> 'cluster'::text)) EXECUTE FUNCTION ql3.refuse_change('profile_fits_engine');

CREATE TRIGGER follower_guard AFTER INSERT ON ql3.runs FOR EACH ROW WHEN ((new.cause = 'follow'::text)) EXECUTE FUNCTION ql3.followers_guard();

CREATE TRIGGER follows_its_states AFTER UPDATE OF state ON ql3.pull_attempts FOR EACH ROW WHEN (((old.state = 'queued'::text) AND (new.state <> ALL (ARRAY['queued'::text, 'cancelled'::text])))) EXECUTE FUNCTION ql3.refuse_change('attempt_follows_its_states');

CREATE TRIGGER forget_misses AFTER UPDATE OF latest_ms ON ql3.clock_mark FOR EACH ROW WHEN ((new.latest_ms < old.latest_ms)) EXECUTE FUNCTION ql3.forget_misses();

CREATE TRIGGER guard BEFORE INSERT ON ql3.account_losses FOR EACH ROW EXECUTE FUNCTION ql3.account_losses_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.app_revisions FOR EACH ROW EXECUTE FUNCTION ql3.app_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.audit_events FOR EACH ROW EXECUTE FUNCTION ql3.audit_events_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.backup_schedules FOR EACH ROW EXECUTE FUNCTION ql3.backup_schedules_guard();

CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON ql3.backups FOR EACH ROW EXECUTE FUNCTION ql3.backups_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.capabilities FOR EACH ROW EXECUTE FUNCTION ql3.capabilities_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.checkpoint_keys FOR EACH ROW EXECUTE FUNCTION ql3.checkpoint_keys_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.checkpoint_marks FOR EACH ROW EXECUTE FUNCTION ql3.checkpoint_marks_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.checkpoints FOR EACH ROW EXECUTE FUNCTION ql3.checkpoints_guard();

CREATE TRIGGER guard BEFORE UPDATE ON ql3.clock_mark FOR EACH ROW EXECUTE FUNCTION ql3.clock_mark_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.cluster_legacy_env_migration_plans FOR EACH ROW EXECUTE FUNCTION ql3.env_plans_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.context_recipes FOR EACH ROW EXECUTE FUNCTION ql3.context_recipes_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.destroyed_secrets FOR EACH ROW EXECUTE FUNCTION ql3.destroyed_secrets_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.dropped_script_versions FOR EACH ROW EXECUTE FUNCTION ql3.dropped_script_versions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.env_plan_freezes FOR EACH ROW EXECUTE FUNCTION ql3.env_plan_freezes_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.env_plan_items REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.env_plan_items_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.env_receipts REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.env_receipts_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.env_steps FOR EACH ROW EXECUTE FUNCTION ql3.env_steps_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.environment_bases FOR EACH ROW EXECUTE FUNCTION ql3.environment_bases_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.environments FOR EACH ROW EXECUTE FUNCTION ql3.environments_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.event_tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.event_tasks_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.execution_revisions FOR EACH STATEMENT EXECUTE FUNCTION ql3.require_open_batch();

CREATE TRIGGER guard AFTER INSERT ON ql3.followed_rows FOR EACH ROW EXECUTE FUNCTION ql3.followed_rows_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.grant_revisions FOR EACH ROW EXECUTE FUNCTION ql3.grant_revisions_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.legacy_adoption_tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.legacy_adoption_tasks_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.legacy_adoptions FOR EACH ROW EXECUTE FUNCTION ql3.legacy_adoptions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.library_orders FOR EACH ROW EXECUTE FUNCTION ql3.library_orders_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.library_revisions FOR EACH ROW EXECUTE FUNCTION ql3.library_revisions_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.missed_tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.missed_tasks_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.notifications FOR EACH ROW EXECUTE FUNCTION ql3.notifications_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.password_revisions FOR EACH ROW EXECUTE FUNCTION ql3.password_revisions_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.projects FOR EACH ROW EXECUTE FUNCTION ql3.projects_guard();

CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON ql3.pull_attempts FOR EACH ROW EXECUTE FUNCTION ql3.pull_attempts_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.pull_changes REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.pull_changes_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.pull_moves REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.pull_moves_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.pulled_files REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.pulled_files_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.pulls FOR EACH ROW EXECUTE FUNCTION ql3.pulls_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.role_bindings FOR EACH ROW EXECUTE FUNCTION ql3.role_bindings_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.run_acts FOR EACH ROW EXECUTE FUNCTION ql3.run_acts_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.runs REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.runs_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.schema_migrations FOR EACH ROW EXECUTE FUNCTION ql3.schema_migrations_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.script_edit_revisions FOR EACH ROW EXECUTE FUNCTION ql3.script_edit_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT OR DELETE OR UPDATE ON ql3.script_edits FOR EACH ROW EXECUTE FUNCTION ql3.script_edits_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.script_runs FOR EACH ROW EXECUTE FUNCTION ql3.script_runs_guard();

CREATE TRIGGER guard BEFORE INSERT OR DELETE ON ql3.script_versions FOR EACH ROW EXECUTE FUNCTION ql3.script_versions_guard();

CREATE TRIGGER guard BEFORE UPDATE OF place, audit_key ON ql3.secret_custody FOR EACH ROW EXECUTE FUNCTION ql3.secret_custody_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.secret_revisions FOR EACH ROW EXECUTE FUNCTION ql3.secret_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.sessions FOR EACH ROW EXECUTE FUNCTION ql3.sessions_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.setting_revisions FOR EACH ROW EXECUTE FUNCTION ql3.setting_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.subjects FOR EACH ROW EXECUTE FUNCTION ql3.subjects_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.subscription_revisions FOR EACH ROW EXECUTE FUNCTION ql3.subscription_revisions_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.subscription_scripts REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION ql3.subscription_scripts_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.subscription_tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.subscription_tasks_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.task_numbers REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.task_numbers_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.task_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.task_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON ql3.tasks FOR EACH STATEMENT WHEN ((pg_trigger_depth() = 0)) EXECUTE FUNCTION ql3.refuse_change('task_head_is_newest_revision');

CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON ql3.token_reads FOR EACH ROW EXECUTE FUNCTION ql3.token_reads_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.tokens FOR EACH ROW EXECUTE FUNCTION ql3.tokens_guard();

CREATE TRIGGER guard AFTER INSERT ON ql3.trigger_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.trigger_revisions_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.triggers FOR EACH STATEMENT WHEN ((pg_trigger_depth() = 0)) EXECUTE FUNCTION ql3.refuse_change('trigger_head_is_newest_revision');

CREATE TRIGGER guard BEFORE UPDATE ON ql3.used_codes FOR EACH ROW EXECUTE FUNCTION ql3.used_codes_guard();

CREATE TRIGGER guard BEFORE INSERT ON ql3.whole_copies FOR EACH ROW EXECUTE FUNCTION ql3.whole_copies_guard();

CREATE TRIGGER hurry_retry AFTER INSERT ON ql3.runs FOR EACH ROW WHEN ((new.reason = 'merged'::text)) EXECUTE FUNCTION ql3.merged_runs_hurry_retries();

CREATE TRIGGER in_change_set AFTER INSERT ON ql3.subscription_revisions FOR EACH ROW EXECUTE FUNCTION ql3.subscription_revisions_fit();

CREATE TRIGGER in_change_set AFTER INSERT ON ql3.task_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.task_revisions_fit_their_change_set();

CREATE TRIGGER in_its_sandbox BEFORE INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_stay_in_their_sandbox();

CREATE TRIGGER keeps_its_event BEFORE UPDATE OF project_id, audit_key ON ql3.library_orders FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('library_order_is_authorized');

CREATE TRIGGER keeps_its_facts BEFORE UPDATE OF project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest ON ql3.account_losses FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('loss_keeps_its_facts');

CREATE TRIGGER keeps_its_facts BEFORE UPDATE OF notification_id, task_key, run_id, detail, audit_key, queued_at_ms, facts_json ON ql3.notifications FOR EACH ROW WHEN ((old.state = 'queued'::text)) EXECUTE FUNCTION ql3.refuse_change('notification_keeps_its_facts');

CREATE TRIGGER keeps_its_facts BEFORE UPDATE OF attempt_id, project_id, subscription_id, node, node_login, started_at_ms, audit_key ON ql3.pull_attempts FOR EACH ROW WHEN ((old.finished_at_ms IS NULL)) EXECUTE FUNCTION ql3.refuse_change('attempt_keeps_its_facts');

CREATE TRIGGER keeps_its_name BEFORE UPDATE ON ql3.subscription_scripts FOR EACH ROW WHEN (((new.project_id <> old.project_id) OR (new.subscription_id <> old.subscription_id) OR (new.script <> old.script))) EXECUTE FUNCTION ql3.refuse_change('scripts_are_kept');

CREATE TRIGGER keeps_its_run BEFORE UPDATE OF task_key, run_id, task_revision, due_at_ms ON ql3.missed_tasks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('missed_task_has_missed_a_run');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.account_losses FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('loss_is_kept_until_it_is_over');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.backups FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('backups_are_kept');

CREATE TRIGGER kept BEFORE INSERT OR DELETE OR TRUNCATE ON ql3.clock_mark FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('clock_mark_is_kept');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.notifications FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('queued_notification_is_kept');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.projects FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('projects_are_kept');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.pull_attempts FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('running_attempt_is_kept');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.runs FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('only_settled_runs_are_pruned');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.script_edits FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('script_change_is_authorized');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.script_runs FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('script_run_is_kept_for_30_days');

CREATE TRIGGER kept BEFORE TRUNCATE ON ql3.script_versions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('only_expired_versions_go');

CREATE TRIGGER kept BEFORE INSERT OR DELETE OR TRUNCATE ON ql3.secret_custody FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('custody_is_authorized');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.subscription_scripts FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('scripts_are_kept');

CREATE TRIGGER kept BEFORE UPDATE OR TRUNCATE ON ql3.summaries FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('summary_is_sent_once');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.tasks FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('tasks_are_kept');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.triggers FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('triggers_are_kept');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ql3.used_codes FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('code_is_used_once');

CREATE TRIGGER key_is_kept BEFORE INSERT ON ql3.secret_revisions FOR EACH ROW WHEN (((new.kind = 'grant'::text) AND (new.revision > 1))) EXECUTE FUNCTION ql3.grant_key_guard();

CREATE TRIGGER listed_once AFTER INSERT ON ql3.library_revisions FOR EACH ROW WHEN (new.is_listed) EXECUTE FUNCTION ql3.library_is_listed_once();

CREATE TRIGGER local_source AFTER INSERT ON ql3.subscription_revisions FOR EACH ROW WHEN ((new.url ~~* 'file:%'::text)) EXECUTE FUNCTION ql3.local_sources_need_a_node_admin();

CREATE TRIGGER make_up_for_a_miss AFTER UPDATE OF started_at_ms ON ql3.runs FOR EACH ROW WHEN (((old.started_at_ms IS NULL) AND (new.started_at_ms IS NOT NULL))) EXECUTE FUNCTION ql3.make_up_for_a_miss();

CREATE TRIGGER move_environment AFTER INSERT ON ql3.env_steps FOR EACH ROW WHEN ((new.operation <> 'env.complete'::text)) EXECUTE FUNCTION ql3.env_steps_move_environment();

CREATE TRIGGER never_changed BEFORE UPDATE ON ql3.sessions FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('session_is_opened_once');

CREATE TRIGGER never_changed BEFORE UPDATE ON ql3.tokens FOR EACH STATEMENT EXECUTE FUNCTION ql3.refuse_change('token_is_never_changed');

CREATE TRIGGER new_guard BEFORE INSERT ON ql3.cluster_legacy_env_migration_plans FOR EACH ROW EXECUTE FUNCTION ql3.new_plans_guard();

CREATE TRIGGER no_chain_out AFTER INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.scripts_lead_no_chain_out();

CREATE TRIGGER no_twin BEFORE INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_add_no_twin();

CREATE TRIGGER note_commit BEFORE UPDATE OF state ON ql3.runs FOR EACH ROW WHEN (((old.state = 'queued'::text) AND (new.state = 'running'::text))) EXECUTE FUNCTION ql3.runs_note_their_commit();

CREATE TRIGGER note_dropping AFTER DELETE ON ql3.script_versions FOR EACH ROW EXECUTE FUNCTION ql3.note_dropped_version();

CREATE TRIGGER note_duration AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN (((old.state = 'running'::text) AND (new.state <> 'running'::text) AND (new.state <> 'lost'::text))) EXECUTE FUNCTION ql3.runs_note_their_duration();

CREATE TRIGGER note_misses AFTER INSERT ON ql3.runs REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.note_misses();

CREATE TRIGGER note_requests AFTER INSERT ON ql3.runs REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.note_requested_runs();

CREATE TRIGGER note_revision AFTER INSERT OR DELETE OR UPDATE ON ql3.script_edits FOR EACH ROW EXECUTE FUNCTION ql3.note_script_edit();

CREATE TRIGGER note_run AFTER INSERT ON ql3.audit_events FOR EACH ROW WHEN ((new.subject_id ~~ 'run/%'::text)) EXECUTE FUNCTION ql3.note_run_act();

CREATE TRIGGER note_the_end AFTER INSERT OR UPDATE OF finished_at_ms ON ql3.runs FOR EACH ROW WHEN ((new.finished_at_ms IS NOT NULL)) EXECUTE FUNCTION ql3.runs_note_their_end();

CREATE TRIGGER notes_followed_rows AFTER INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_note_followed_rows();

CREATE TRIGGER number_tasks AFTER INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.number_tasks_at_seal();

CREATE TRIGGER number_tasks AFTER INSERT ON ql3.legacy_adoptions FOR EACH ROW EXECUTE FUNCTION ql3.number_tasks_at_seal();

CREATE TRIGGER of_a_pull BEFORE INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_carry_out_their_pull();

CREATE TRIGGER of_setting BEFORE INSERT ON ql3.secret_revisions FOR EACH ROW WHEN ((new.kind = 'setting'::text)) EXECUTE FUNCTION ql3.setting_secrets_guard();

CREATE TRIGGER refusals_are_bounded BEFORE INSERT ON ql3.audit_events FOR EACH ROW WHEN (((new.outcome <> 'allowed'::text) OR (new.operation = 'user.own_password'::text))) EXECUTE FUNCTION ql3.bound_events();

CREATE TRIGGER retry_guard AFTER INSERT ON ql3.runs FOR EACH ROW WHEN ((new.cause = 'retry'::text)) EXECUTE FUNCTION ql3.retries_guard();

CREATE TRIGGER retry_or_tell AFTER UPDATE OF state ON ql3.pull_attempts FOR EACH ROW WHEN ((new.state = 'failed'::text)) EXECUTE FUNCTION ql3.retry_pull_or_tell();

CREATE TRIGGER retry_or_tell AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN (((new.finished_at_ms IS NOT NULL) AND (new.state <> 'succeeded'::text))) EXECUTE FUNCTION ql3.retry_or_tell();

CREATE TRIGGER runnable AFTER INSERT ON ql3.setting_revisions FOR EACH ROW EXECUTE FUNCTION ql3.new_setting_can_run();

CREATE TRIGGER runnable AFTER INSERT ON ql3.subscription_revisions FOR EACH ROW EXECUTE FUNCTION ql3.new_pull_schedule_can_run();

CREATE TRIGGER runnable AFTER INSERT ON ql3.trigger_revisions REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.new_schedules_can_run();

CREATE TRIGGER setup_links_guard BEFORE INSERT ON ql3.tokens FOR EACH ROW WHEN ((new.revision = 0)) EXECUTE FUNCTION ql3.setup_links_guard();

CREATE TRIGGER sound_sequels AFTER INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.check_sequels();

CREATE TRIGGER sound_sequels AFTER INSERT ON ql3.legacy_adoptions FOR EACH ROW EXECUTE FUNCTION ql3.check_sequels();

CREATE TRIGGER start_followers AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN ((new.state = 'succeeded'::text)) EXECUTE FUNCTION ql3.successes_start_followers();

CREATE TRIGGER stays_over BEFORE UPDATE OF is_over ON ql3.account_losses FOR EACH ROW WHEN ((new.is_over < old.is_over)) EXECUTE FUNCTION ql3.refuse_change('loss_keeps_its_facts');

CREATE TRIGGER tell BEFORE UPDATE OF state ON ql3.backups FOR EACH ROW WHEN ((new.state = 'failed'::text)) EXECUTE FUNCTION ql3.backups_tell();

CREATE TRIGGER tell AFTER INSERT ON ql3.login_failures FOR EACH ROW EXECUTE FUNCTION ql3.locked_logins_tell();

CREATE TRIGGER tell BEFORE UPDATE OF state ON ql3.pull_attempts FOR EACH ROW WHEN ((new.state = 'waiting'::text)) EXECUTE FUNCTION ql3.pull_attempts_tell();

CREATE TRIGGER tell AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN ((new.state = 'succeeded'::text)) EXECUTE FUNCTION ql3.runs_tell_of_recovery();

CREATE TRIGGER tell BEFORE INSERT ON ql3.summaries FOR EACH ROW EXECUTE FUNCTION ql3.summaries_tell();

CREATE TRIGGER tell_of_abandoned_retry AFTER UPDATE OF state ON ql3.pull_attempts FOR EACH ROW WHEN (((new.state = 'cancelled'::text) AND new.follows_untold_failure)) EXECUTE FUNCTION ql3.abandoned_pull_retries_tell();

CREATE TRIGGER tell_of_abandoned_retry AFTER UPDATE OF state ON ql3.runs FOR EACH ROW WHEN (((new.cause = 'retry'::text) AND (new.state = ANY (ARRAY['cancelled'::text, 'skipped'::text])) AND (new.reason IS DISTINCT FROM 'task_succeeded'::text))) EXECUTE FUNCTION ql3.abandoned_retries_tell();

CREATE TRIGGER undo BEFORE INSERT ON ql3.change_sets FOR EACH ROW EXECUTE FUNCTION ql3.change_sets_carry_out_their_undo();

CREATE TRIGGER unlock AFTER INSERT ON ql3.app_revisions FOR EACH ROW EXECUTE FUNCTION ql3.new_app_secrets_unlock();

CREATE TRIGGER unlock AFTER INSERT ON ql3.password_revisions FOR EACH ROW EXECUTE FUNCTION ql3.new_passwords_unlock();

CREATE TRIGGER update_guard BEFORE UPDATE ON ql3.notifications FOR EACH ROW WHEN ((old.state <> 'queued'::text)) EXECUTE FUNCTION ql3.refuse_change('settled_notification_is_final');

CREATE TRIGGER update_guard BEFORE UPDATE OF project_id, status, version, audit_key ON ql3.projects FOR EACH ROW EXECUTE FUNCTION ql3.projects_update_guard();

CREATE TRIGGER update_guard BEFORE UPDATE ON ql3.runs FOR EACH ROW EXECUTE FUNCTION ql3.runs_update_guard();

CREATE TRIGGER update_guard BEFORE UPDATE ON ql3.script_runs FOR EACH ROW EXECUTE FUNCTION ql3.script_runs_update_guard();

CREATE TRIGGER update_guard AFTER UPDATE ON ql3.subscription_scripts REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION ql3.subscription_scripts_guard();

CREATE TRIGGER update_guard AFTER UPDATE ON ql3.triggers FOR EACH ROW WHEN (((new.task_key <> old.task_key) OR (new.trigger_no <> old.trigger_no) OR ((new.revision <> old.revision) AND (pg_trigger_depth() = 0)) OR (new.fence <> (old.fence + 1)) OR ((old.cursor_ms IS NOT NULL) AND ((new.cursor_ms >= old.cursor_ms) IS NOT TRUE)))) EXECUTE FUNCTION ql3.triggers_update_guard();

CREATE TRIGGER update_keeps_the_text BEFORE UPDATE ON ql3.notifications FOR EACH ROW WHEN ((((new.project_id <> old.project_id) OR (new.channel <> old.channel) OR (new.kind <> old.kind)) OR ((new.state = 'queued'::text) AND ((new.title IS DISTINCT FROM old.title) OR (new.content IS DISTINCT FROM old.content))))) EXECUTE FUNCTION ql3.refuse_change('message_is_authorized');

CREATE TRIGGER wake_nodes AFTER INSERT ON ql3.notifications FOR EACH ROW EXECUTE FUNCTION ql3.wake_nodes();

CREATE TRIGGER wake_nodes AFTER UPDATE OF newest_audit_key ON ql3.projects FOR EACH ROW EXECUTE FUNCTION ql3.wake_nodes();

CREATE TRIGGER wake_nodes_to_start AFTER INSERT ON ql3.runs REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION ql3.added_runs_wake_nodes();

CREATE TRIGGER wake_nodes_to_stop AFTER UPDATE OF stop_requested, state ON ql3.runs FOR EACH ROW WHEN (((new.stop_requested > old.stop_requested) OR (new.state = 'lost'::text))) EXECUTE FUNCTION ql3.wake_nodes();

ALTER TABLE ONLY ql3.role_bindings
    ADD CONSTRAINT binding_project_exists FOREIGN KEY (project_id) REFERENCES ql3.projects(project_id);

ALTER TABLE ONLY ql3.role_bindings
    ADD CONSTRAINT binding_subject_exists FOREIGN KEY (subject_id) REFERENCES ql3.subjects(subject_id);

ALTER TABLE ONLY ql3.capabilities
    ADD CONSTRAINT capability_is_earned FOREIGN KEY (earned_by) REFERENCES ql3.schema_migrations("position");

ALTER TABLE ONLY ql3.environments
    ADD CONSTRAINT environment_keeps_its_origin FOREIGN KEY (recipe_key) REFERENCES ql3.context_recipes(recipe_key);

ALTER TABLE ONLY ql3.legacy_adoptions
    ADD CONSTRAINT ledger_seals_open_batch FOREIGN KEY (audit_key) REFERENCES ql3.audit_events(audit_key);

ALTER TABLE ONLY ql3.env_steps
    ADD CONSTRAINT plan_is_frozen FOREIGN KEY (plan_key) REFERENCES ql3.env_plan_freezes(plan_key);

ALTER TABLE ONLY ql3.cluster_legacy_env_migration_plans
    ADD CONSTRAINT plan_project_exists FOREIGN KEY (project_id) REFERENCES ql3.projects(project_id) ON UPDATE RESTRICT ON DELETE RESTRICT;

ALTER TABLE ONLY ql3.projects
    ADD CONSTRAINT project_is_authorized FOREIGN KEY (audit_key) REFERENCES ql3.audit_events(audit_key);

ALTER TABLE ONLY ql3.sessions
    ADD CONSTRAINT session_is_a_users FOREIGN KEY (token_digest) REFERENCES ql3.tokens(token_digest) ON DELETE CASCADE;

ALTER TABLE ONLY ql3.subjects
    ADD CONSTRAINT subject_is_authorized FOREIGN KEY (audit_key) REFERENCES ql3.audit_events(audit_key);

ALTER TABLE ONLY ql3.token_reads
    ADD CONSTRAINT token_read_is_audited FOREIGN KEY (token_digest) REFERENCES ql3.tokens(token_digest) ON DELETE CASCADE;

GRANT USAGE ON SCHEMA ql3 TO ql3_admin;
GRANT USAGE ON SCHEMA ql3 TO ql3_automation_manager;
GRANT USAGE ON SCHEMA ql3 TO ql3_operator;
GRANT USAGE ON SCHEMA ql3 TO ql3_runtime;
GRANT USAGE ON SCHEMA ql3 TO ql3_auditor;
GRANT USAGE ON SCHEMA ql3 TO ql3_gateway;
GRANT USAGE ON SCHEMA ql3 TO ql3_monitor;

REVOKE ALL ON FUNCTION ql3.abandoned_pull_retries_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.abandoned_retries_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.account_losses_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.act_on_task(act text, task text, project_id text, schedule text, timezone text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.acting_subject() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.acting_subject() TO ql3_admin;
GRANT ALL ON FUNCTION ql3.acting_subject() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.acting_subject() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.acting_subject() TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.acting_subject() TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.acts_as_a_node() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.add_checkpoint_key(proof bytea, operation text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.add_first_user() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.add_first_user() TO ql3_admin;

GRANT SELECT ON TABLE ql3.audit_events TO ql3_auditor;

GRANT SELECT ON TABLE ql3.operations TO ql3_admin;
GRANT SELECT ON TABLE ql3.operations TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.operations TO ql3_operator;
GRANT SELECT ON TABLE ql3.operations TO ql3_runtime;
GRANT SELECT ON TABLE ql3.operations TO ql3_auditor;
GRANT SELECT ON TABLE ql3.operations TO ql3_gateway;
GRANT SELECT ON TABLE ql3.operations TO ql3_monitor;

GRANT SELECT ON TABLE ql3.clock TO ql3_admin;
GRANT SELECT ON TABLE ql3.clock TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.clock TO ql3_operator;
GRANT SELECT ON TABLE ql3.clock TO ql3_runtime;
GRANT SELECT ON TABLE ql3.clock TO ql3_auditor;
GRANT SELECT ON TABLE ql3.clock TO ql3_gateway;
GRANT SELECT ON TABLE ql3.clock TO ql3_monitor;

REVOKE ALL ON FUNCTION ql3.add_pulled_tasks(pull ql3.open_pull) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.add_subject(event_id uuid, new_subject_id text, kind text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.add_subject(event_id uuid, new_subject_id text, kind text) TO ql3_admin;

REVOKE ALL ON FUNCTION ql3.added_runs_wake_nodes() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.admit_boot_runs() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.admit_boot_runs() TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.admit_runs(claims_json jsonb, serving_since_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.admit_runs(claims_json jsonb, serving_since_ms bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.adopt_subscriptions(subscription_id bigint[], legacy_created_at text[], spec_json text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.adopt_subscriptions(subscription_id bigint[], legacy_created_at text[], spec_json text[]) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.adopt_tasks(row_ordinal integer[], legacy_id bigint[], legacy_created_at text[], source_digest bytea[], disposition text[], subscription_id bigint[], name text[], enabled boolean[], labels_json text[], spec_json text[], mutation_id bytea[], content_digest bytea[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.adopt_tasks(row_ordinal integer[], legacy_id bigint[], legacy_created_at text[], source_digest bytea[], disposition text[], subscription_id bigint[], name text[], enabled boolean[], labels_json text[], spec_json text[], mutation_id bytea[], content_digest bytea[]) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.adopt_triggers(row_ordinal integer[], trigger_no integer[], spec_json text[], mutation_id bytea[], content_digest bytea[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.adopt_triggers(row_ordinal integer[], trigger_no integer[], spec_json text[], mutation_id bytea[], content_digest bytea[]) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.adoption_contents(batch_key bigint, batch_id text, OUT task_count bigint, OUT provenance_count bigint, OUT matching_count bigint, OUT last_row_ordinal integer, OUT task_ids_are_derived boolean, OUT task_set bytea, OUT trigger_count bigint, OUT trigger_ids_are_derived boolean, OUT trigger_set bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.adoption_only_creates() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.allowed_fence(project_id text, operation text) TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.allowed_operations(only_this text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.allowed_operations(only_this text) TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.app_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.append_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.append_environment(after_position integer, secret_ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.append_environment(after_position integer, secret_ref text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.append_environment(after_position integer, secret_ref text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.append_environment(after_position integer, secret_ref text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.args_are_canonical(args_json text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.as_uuid_v4(hashed bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.audit_events_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.audit_lock_out() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.json_text(value text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.json_text(value text) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.labels_are_canonical(labels_json text) FROM PUBLIC;

GRANT SELECT ON TABLE ql3.audit_trail TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.audit_page(project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint, since_ms bigint, until_ms bigint, by_subject text, of_task text, of_kind text, unfolded text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.audit_page(project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint, since_ms bigint, until_ms bigint, by_subject text, of_task text, of_kind text, unfolded text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.author_writes_code() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.await_schedulers(task_keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.backup_schedules_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.backups_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.backups_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.batch_contents(batch_key bigint, OUT task_count bigint, OUT trigger_count bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.begin_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, reviewer_id text, project_version integer, binding_version integer, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, reviewer_id text, project_version integer, binding_version integer, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.begin_backup(event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_backup(event_id uuid) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.begin_change_set(event_id uuid, project_id text, operation text, target text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.begin_channel_test(event_id uuid, project_id text, channel text, claim text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_channel_test(event_id uuid, project_id text, channel text, claim text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.begin_channel_test(event_id uuid, project_id text, channel text, claim text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_checkpoint(event_id uuid, operation text, proof bytea) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.begin_copy() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.begin_env_custody(event_id uuid, project_id text, decision_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_env_custody(event_id uuid, project_id text, decision_id uuid) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.begin_env_step(event_id uuid, project_id text, plan_id text, operation text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_env_step(event_id uuid, project_id text, plan_id text, operation text) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.begin_environment_change(event_id uuid, project_id text, operation text, target text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_environment_change(event_id uuid, project_id text, operation text, target text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_environment_change(event_id uuid, project_id text, operation text, target text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.begin_export(event_id uuid, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_export(event_id uuid, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.begin_library_install(event_id uuid, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_library_install(event_id uuid, project_id text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_library_install(event_id uuid, project_id text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.begin_new_subscription(event_id uuid, project_id text, operation text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.begin_pruning(event_id uuid, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_pruning(event_id uuid, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.begin_pull(project_id text, subscription_id bigint, node text, after_attempt_id bigint, may_be_retried boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_pull(project_id text, subscription_id bigint, node text, after_attempt_id bigint, may_be_retried boolean) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_pull(project_id text, subscription_id bigint, node text, after_attempt_id bigint, may_be_retried boolean) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.begin_script_run(event_id uuid, project_id text, target text, path text, task_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_script_run(event_id uuid, project_id text, target text, path text, task_key bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_script_run(event_id uuid, project_id text, target text, path text, task_key bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.begin_secret_change(event_id uuid, project_id text, operation text, target text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.begin_the_count() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.bind_role(event_id uuid, project_id text, bound_subject_id text, role text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.bind_role(event_id uuid, project_id text, bound_subject_id text, role text) TO ql3_admin;

REVOKE ALL ON FUNCTION ql3.bound_events() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.build_on(base_ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.build_on(base_ref text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.build_on(base_ref text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.cancel_pull_retries() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.capabilities_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.catches_up(task_key bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_add_no_twin() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_cancel_retries() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_carry_out_their_pull() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_carry_out_their_undo() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_note_followed_rows() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_sets_stay_in_their_sandbox() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.change_task_states(change text, task_keys bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.change_task_states(change text, task_keys bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.change_task_states(change text, task_keys bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.changes_project(operation text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_batch_size(row_count bigint, trigger_count bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.check_batch_size(row_count bigint, trigger_count bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.check_chains(project_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_decision(reviewer_id text, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.check_decision(reviewer_id text, issued_at_ms bigint, expires_at_ms bigint, started_at_ms bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.check_env_step(plan_key bigint, operation text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_pattern() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_retries(retries text, delay_ms text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_scopes(scopes text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_sequels() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_undo() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.check_url(url text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.checkpoint_keys_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.checkpoint_marks_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.checkpoints_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.claim_backup(event_id uuid, after_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.claim_backup(event_id uuid, after_key bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.claim_message_of_run(run_id bigint, node text, claim text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.claim_message_of_run(run_id bigint, node text, claim text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.claim_notifications(claim text, most integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.claim_notifications(claim text, most integer) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.claim_script_run(id bigint, node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.claim_script_run(id bigint, node text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.claim_script_run(id bigint, node text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.clock_mark_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.compact_json(fields json) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.context_recipes_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.correct_clock(event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.correct_clock(event_id uuid) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.count_runs(project_id text, from_ms bigint, until_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.count_runs(project_id text, from_ms bigint, until_ms bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.count_store_faults() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.count_store_faults() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.create_project(event_id uuid, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.create_project(event_id uuid, project_id text) TO ql3_admin;

GRANT SELECT ON TABLE ql3.known_scopes TO ql3_admin;
GRANT SELECT ON TABLE ql3.known_scopes TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.known_scopes TO ql3_operator;
GRANT SELECT ON TABLE ql3.known_scopes TO ql3_gateway;

GRANT SELECT ON TABLE ql3.subjects TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.decisions_for(subject text, only_this text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.delay_runs(claims_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.delay_runs(claims_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.delete_settled_runs(run_ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.destroy_secrets(event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.destroy_secrets(event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.destroy_secrets(event_id uuid, project_id text, operation text, target text, secret_refs_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.destroy_unless_needed(secret_ref text, project_id text, audit_key bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.destroyed_secrets_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.digest(domain text, lines text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.digest(domain text, lines text) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.disable_task(task text, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.disable_task(task text, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.dropped_script_versions_guard() FROM PUBLIC;

GRANT SELECT ON TABLE ql3.triggers TO ql3_runtime;

GRANT SELECT ON TABLE ql3.schedules TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.due_schedules(outside_projects text[], most integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.due_schedules(outside_projects text[], most integer) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.enable_task(task text, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.enable_task(task text, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.end_channel() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.end_of_window(proof bytea, first_key bigint, last_key bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.end_requests_of_lost_logins() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.end_revoked_requests() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.end_session(token_digest bytea) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.end_session(token_digest bytea) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.env_plan_digest(plan jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.env_plan_digest(plan jsonb) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.env_plan_freezes_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.env_plan_items_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.env_plans_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.env_receipts_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.env_steps_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.env_steps_move_environment() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.environment_bases_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.environments_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.event_caption(audit_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.event_caption(audit_key bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.event_tasks_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.expire_listed_runs(run_ids_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.expire_listed_runs(run_ids_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.files_of_destroyed_secrets(names_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.files_of_destroyed_secrets(names_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.files_of_destroyed_secrets(names_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.find_moves(pull ql3.open_pull, scripts_json jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.find_setup_link(token text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.find_setup_link(token text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.find_store_faults() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.find_store_faults() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.find_store_faults() TO ql3_monitor;

REVOKE ALL ON FUNCTION ql3.find_tasks(project_id text, names text[], prefers_archived boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.find_tasks(project_id text, names text[], prefers_archived boolean) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.find_tasks(project_id text, names text[], prefers_archived boolean) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.finish_library_order(audit_key bigint, error text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_library_order(audit_key bigint, error text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.finish_matched_run(run_id bigint, node text, state text, exit_code integer, digest bytea, lines text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_matched_run(run_id bigint, node text, state text, exit_code integer, digest bytea, lines text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_matched_run(run_id bigint, node text, state text, exit_code integer, digest bytea, lines text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.finish_notification(notification_id bigint, claim text, error text, sent_parts text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_notification(notification_id bigint, claim text, error text, sent_parts text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_notification(notification_id bigint, claim text, error text, sent_parts text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.finish_pull(node text, state text, commit_id text, error text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_pull(node text, state text, commit_id text, error text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_pull(node text, state text, commit_id text, error text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.finish_run(run_id bigint, node text, state text, reason text, exit_code integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_run(run_id bigint, node text, state text, reason text, exit_code integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_run(run_id bigint, node text, state text, reason text, exit_code integer) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.finish_script_change() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_script_change() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_script_change() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.finish_script_change() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.finish_script_run(node text, state text, reason text, exit_code integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.finish_script_run(node text, state text, reason text, exit_code integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.finish_script_run(node text, state text, reason text, exit_code integer) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.follow_row(task_id text, source_digest bytea, field_digests_json text, is_gone boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.follow_row(task_id text, source_digest bytea, field_digests_json text, is_gone boolean) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.followed_rows_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.followers_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.forget_dead_tokens() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.forget_misses() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.freeze_env_items(first_task_key bigint, last_task_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.freeze_env_items(first_task_key bigint, last_task_key bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.freeze_env_plan(base_position integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.freeze_env_plan(base_position integer) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.gaps_among_events(proof bytea, from_key bigint, to_key bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.grant_key_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.grant_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.has_passwords() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.has_passwords() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.hashed_rows(proof bytea, first_key bigint, last_key bigint, coverage integer, renamed_at_key bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.hex(bytes bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.hold_custody(place text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.hold_custody(place text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.hold_custody(place text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.hold_custody(place text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.hold_custody(place text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.hurry_retry(task_key bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.is_cron(expression text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.is_timezone(zone text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.issue_run_token(run_id bigint, node text, token_digest bytea, sandbox text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.issue_run_token(run_id bigint, node text, token_digest bytea, sandbox text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.issue_run_token(run_id bigint, node text, token_digest bytea, sandbox text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.issue_setup_link(token_digest bytea) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.issue_setup_link(token_digest bytea) TO ql3_admin;

REVOKE ALL ON FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text, expires_by_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text, expires_by_ms bigint) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text, expires_by_ms bigint) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.issue_token(kind text, login text, secret text, token_digest bytea, address text, expires_by_ms bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.issued_secret_version() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.join_schedulers(node text, troubles text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.join_schedulers(node text, troubles text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.keep_whole_copy(secret_ref text, copy_ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.keep_whole_copy(secret_ref text, copy_ref text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.keep_whole_copy(secret_ref text, copy_ref text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.key_of_event(event_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.known_runs(run_ids_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.known_runs(run_ids_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.known_runs(run_ids_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.labels_as_text(labels jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_auditor;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.lagging_sequences(with_secrets boolean) TO ql3_monitor;

REVOKE ALL ON FUNCTION ql3.leave_schedulers(node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.leave_schedulers(node text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.legacy_adoption_tasks_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.legacy_adoptions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.library_is_listed_once() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.library_orders_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.library_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.limit_plan_waits() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.link_task(task_id text, script text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.link_task(task_id text, script text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.link_task(task_id text, script text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.list_runs(project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint, most bigint, has_started boolean, ended_from_ms bigint, ended_until_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.list_runs(project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint, most bigint, has_started boolean, ended_from_ms bigint, ended_until_ms bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.list_runs(project_id text, task_key bigint, states text[], since_ms bigint, before_run_id bigint, most bigint, has_started boolean, ended_from_ms bigint, ended_until_ms bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.list_tasks(project_id text, task_keys bigint[], numbers bigint[], is_archived boolean, subscriptions_json jsonb, states_json jsonb, wanted_labels jsonb, pattern text, search_in_json jsonb, sort text, direction integer, pinned_first boolean, as_the_panel boolean, most bigint, skipped bigint, with_recent_runs boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.list_tasks(project_id text, task_keys bigint[], numbers bigint[], is_archived boolean, subscriptions_json jsonb, states_json jsonb, wanted_labels jsonb, pattern text, search_in_json jsonb, sort text, direction integer, pinned_first boolean, as_the_panel boolean, most bigint, skipped bigint, with_recent_runs boolean) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.list_tasks(project_id text, task_keys bigint[], numbers bigint[], is_archived boolean, subscriptions_json jsonb, states_json jsonb, wanted_labels jsonb, pattern text, search_in_json jsonb, sort text, direction integer, pinned_first boolean, as_the_panel boolean, most bigint, skipped bigint, with_recent_runs boolean) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.live_token(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.local_sources_need_a_node_admin() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.lock_project(project_id text, operation text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.lock_tasks(task_keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.locked_logins_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.locked_projects() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.locked_projects() TO ql3_runtime;

GRANT SELECT ON TABLE ql3.run_logs TO ql3_operator;
GRANT SELECT ON TABLE ql3.run_logs TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.logs_of_tasks(project_id text, task_keys bigint[], most bigint, last_digits integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.logs_of_tasks(project_id text, task_keys bigint[], most bigint, last_digits integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.logs_of_tasks(project_id text, task_keys bigint[], most bigint, last_digits integer) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.make_up_for_a_miss() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.may_build_on(base_ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.may_build_on(base_ref text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.may_build_on(base_ref text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.works_for_every_project() FROM PUBLIC;

GRANT SELECT ON TABLE ql3.any_secret TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.any_secret TO ql3_operator;
GRANT SELECT ON TABLE ql3.any_secret TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.may_introduce_keys() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.may_pull(project_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.may_read_checkpoints() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.may_read_checkpoints() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.may_read_checkpoints() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.may_read_checkpoints() TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.may_see_backups() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.may_see_backups() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.may_see_backups() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.may_see_backups() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.may_try_login(kind text, login text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.merged_runs_hurry_retries() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.missed_tasks_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.move_secrets(event_id uuid, place text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.move_secrets(event_id uuid, place text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.moved_spec(pull_key bigint, folder text, execution_key bigint, script text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_app_secrets_unlock() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_passwords_unlock() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_plans_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_pull_schedule_can_run() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_schedules_can_run() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.new_setting_can_run() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.next_checkpoint_marks(proof bytea, of_key bigint, from_key bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.next_edited_version() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.next_edited_version() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.next_secret_version() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.next_secret_version() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.next_secret_version() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.next_secret_version() TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_account_change(version ql3.current_env_change, row_id bigint, change text, name_digest text, value_digest text, identity_digest text, remark_digest text, created_at_ms bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_account_changes(changes_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_account_changes(changes_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.note_account_changes(changes_json jsonb) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.note_asks(project_id text, asker text, asks_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_asks(project_id text, asker text, asks_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.note_asks(project_id text, asker text, asks_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_clock_step() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_clock_step() TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_conditions(machine text, disk_is_nearly_full boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_conditions(machine text, disk_is_nearly_full boolean) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_dropped_version() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_hangs() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_misses() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_missing_library(run_id bigint, node text, kind text, package text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_missing_library(run_id bigint, node text, kind text, package text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.note_missing_library(run_id bigint, node text, kind text, package text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_ql_act(act_event_id uuid, call_event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_ql_act(act_event_id uuid, call_event_id uuid) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.note_ql_act(act_event_id uuid, call_event_id uuid) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_requested_runs() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_run_act() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_script_edit() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_secrets(machine text, failure text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_secrets(machine text, failure text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.note_tasks(event_id uuid, task_keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.note_token_read(event_id uuid, project_id text, at_position integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.note_token_read(event_id uuid, project_id text, at_position integer) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.notifications_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.split_library(kind text, name text, OUT package text, OUT version text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.notifications_of_claim(claim text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.notifications_of_claim(claim text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.notifications_of_claim(claim text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.number_tasks(batch_key bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.number_tasks_at_seal() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.old_runs(project_id text, ended_by_ms bigint, after_ms bigint, after_run_id bigint, most integer) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.open_session(address text, browser text, code_step bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.open_session(address text, browser text, code_step bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.order_usual_libraries(event_id uuid, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.order_usual_libraries(event_id uuid, project_id text) TO ql3_admin;

REVOKE ALL ON FUNCTION ql3.parse_task_spec(spec_json text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.password_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.password_stretching(login text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.password_stretching(login text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.planned_revisions(project_id text, OUT task_count bigint, OUT task_set_digest text, OUT trigger_count bigint, OUT trigger_set_digest text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.planned_revisions(project_id text, OUT task_count bigint, OUT task_set_digest text, OUT trigger_count bigint, OUT trigger_set_digest text) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.planned_triggers(project_id text, task_id text, wanted_json jsonb, timezone text, misfire_policy text, first_timezone text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.policy_verdict(project_id text, operation text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.present_keys(proofs bytea[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.present_keys(proofs bytea[]) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.present_keys(proofs bytea[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.present_keys(proofs bytea[]) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.present_keys(proofs bytea[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.present_token(token text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.present_token(token text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.secret_digest(secret text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.secret_digest(secret text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.presented_digest() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.presented_digest() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.project_exists(project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.project_exists(project_id text) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.project_exists(project_id text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.project_exists(project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.project_of_secret_ref(ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.project_of_secret_ref(ref text) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.projects_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.projects_in_sight() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_admin;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_auditor;
GRANT ALL ON FUNCTION ql3.projects_in_sight() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.projects_to_pull() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.projects_to_pull() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.projects_to_pull() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.projects_to_pull() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.projects_to_pull() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.projects_update_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.projects_with_readable_grants() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.projects_with_readable_grants() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.projects_with_readable_grants() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.projects_with_readable_grants() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.projects_with_readable_grants() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.projects_with_readable_scripts() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.projects_with_readable_scripts() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.projects_with_readable_scripts() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.projects_with_readable_scripts() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.proven_key(proof bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.prune_listed_runs(event_id uuid, run_ids_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.prune_listed_runs(event_id uuid, run_ids_json jsonb) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.publication_digest(ledger ql3.legacy_adoptions, task_set bytea, trigger_set bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.publish_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.publish_env_plan(intent jsonb, OUT status text, OUT plan_json jsonb) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.pull_attempts_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.pull_attempts_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.pull_changes_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.pull_moves_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.pulled_files_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.pulls_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_app(event_id uuid, project_id text, operation text, name text, client_id text, secret_digest bytea, scopes text, token_days integer) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_backup_schedule(event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_backup_schedule(event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_checkpoint(proof bytea, checkpoint_no bigint, audit_key bigint, made_at_ms bigint, accepts_loss boolean, coverage integer, spans_json text, gaps_json text, former_names_json text, earlier_digest text, rows_digest text, digest text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_checkpoint_marks(proof bytea, audit_key bigint, first_key bigint, last_key bigint, marks text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.put_grants(grants_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_grants(grants_json jsonb) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_grants(grants_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_grants(grants_json jsonb) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.put_grants(grants_json jsonb) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_libraries(event_id uuid, project_id text, operation text, libraries_json text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.put_script_edit(new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.put_script_version(new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.put_secret(kind text, name text, secret_ref text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_setting(name text, value text, after_revision integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_setting(name text, value text, after_revision integer) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_setting(name text, value text, after_revision integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_setting(name text, value text, after_revision integer) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_subscription(subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text, options_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.put_task(task_id text, after_revision integer, name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.queue_facts(project_id text, kind text, detail text, facts_json jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.queue_for_projects(project_ids text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.queue_notice(project_id text, kind text, detail text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.queue_summary(project_id text, utc_offset_ms bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.queue_summary(project_id text, utc_offset_ms bigint) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.rebind_items(first_task_key bigint, last_task_key bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.rebind_items(first_task_key bigint, last_task_key bigint) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.reconcile_pull(attempt_id bigint, commit_id text, folder text, content_digest bytea, scripts_json jsonb, files_json jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.reconcile_pull(attempt_id bigint, commit_id text, folder text, content_digest bytea, scripts_json jsonb, files_json jsonb) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.reconcile_pull(attempt_id bigint, commit_id text, folder text, content_digest bytea, scripts_json jsonb, files_json jsonb) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.record_decision(event_id uuid, operation text, project_id text, target text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.record_file_change(event_id uuid, project_id text, operation text, path text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.record_refusal(event_id uuid, operation text, project_id text, target text) TO ql3_auditor;

REVOKE ALL ON FUNCTION ql3.recover_ownership(event_id uuid, project_id text, login text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.refresh_statistics() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.refresh_statistics() TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.refuse(rule text, facts json) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.refuse_change() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.renew_leases(node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.renew_leases(node text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.renew_leases(node text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.renew_script_run(node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.renew_script_run(node text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.renew_script_run(node text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.report_backup(audit_key bigint, state text, error text, left_out integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.report_backup(audit_key bigint, state text, error text, left_out integer) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.report_backup(audit_key bigint, state text, error text, left_out integer) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.request_pulls(event_id uuid, project_id text, operation text, subscription_ids bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.request_pulls(event_id uuid, project_id text, operation text, subscription_ids bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.request_pulls(event_id uuid, project_id text, operation text, subscription_ids bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.request_run(event_id uuid, project_id text, task_id text, node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.request_run(event_id uuid, project_id text, task_id text, node text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.require_a_node_admin() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_every_secret_in_sight() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.require_every_secret_in_sight() TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.require_known_key() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_open_batch() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_own_followers(task_keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_own_tasks(task_keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_sealed() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.require_serializable() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.reschedule_task(task_key bigint, schedule text, timezone text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.reseed_sequences() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.retries_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.retry_or_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.retry_pull_or_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.revise_libraries(event_id uuid, project_id text, operation text, libraries jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.revision_mutation_id(batch_id text, ordinal bigint, item_no integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.revocations_end_runs() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.revocations_end_sessions() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.role_bindings_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.rollback_ends_losses() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.run_actor(subject_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.run_actor(subject_id text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.run_actor(subject_id text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.run_acts_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_delete_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_end_matches() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_note_their_commit() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_note_their_duration() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_note_their_end() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_of_node(node text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.runs_of_node(node text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.runs_of_node(node text) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.runs_tell_of_recovery() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.runs_to_search(project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint, most bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.runs_to_search(project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint, most bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.runs_to_search(project_id text, task_key bigint, since_ms bigint, until_ms bigint, last_run_id bigint, most bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.runs_update_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.sandbox_of(task_key bigint, revision integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.schema_migrations_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_edit_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_edits_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_runs_delete_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_runs_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_runs_update_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.script_versions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.scripts_lead_no_chain_out() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.seal_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, publication_digest bytea, subscription_count integer, last_legacy_id bigint, awaits_envs boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.seal_adoption(mutation_id uuid, decision_id uuid, project_id text, profile text, plan_digest bytea, inventory_digest bytea, decision_set_digest bytea, receipt_digest bytea, authorization_file_digest bytea, row_count integer, task_count integer, trigger_count integer, skipped_count integer, publication_digest bytea, subscription_count integer, last_legacy_id bigint, awaits_envs boolean) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.seal_change_set(event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.seal_change_set(event_id uuid) TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.seal_change_set(event_id uuid) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.seal_change_set(event_id uuid) TO ql3_gateway;
GRANT ALL ON FUNCTION ql3.seal_change_set(event_id uuid) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.seal_env_step(event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.seal_env_step(event_id uuid) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.secret_custody_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.secret_ref(project_id text, name text, version integer) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.secret_ref(project_id text, name text, version integer) TO ql3_automation_manager;

REVOKE ALL ON FUNCTION ql3.secret_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.sees_whole_store() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.sees_whole_store() TO ql3_automation_manager;
GRANT ALL ON FUNCTION ql3.sees_whole_store() TO ql3_operator;
GRANT ALL ON FUNCTION ql3.sees_whole_store() TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.send_message(event_id uuid, project_id text, title text, content text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.send_message(event_id uuid, project_id text, title text, content text) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.send_message(event_id uuid, project_id text, title text, content text) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.sessions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.set_password(event_id uuid, user_id text, stretching text, secret_digest bytea, second_factor bytea) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.set_password(event_id uuid, user_id text, stretching text, secret_digest bytea, second_factor bytea) TO ql3_admin;
GRANT ALL ON FUNCTION ql3.set_password(event_id uuid, user_id text, stretching text, secret_digest bytea, second_factor bytea) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.set_project_status(event_id uuid, project_id text, status text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.set_project_status(event_id uuid, project_id text, status text) TO ql3_admin;

REVOKE ALL ON FUNCTION ql3.set_schedule(task text, schedule text, timezone text, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.set_schedule(task text, schedule text, timezone text, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.setting_origin(project_id text, name text, revision integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.setting_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.setting_secrets_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.setup_links_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.setup_stage() FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.setup_stage() TO ql3_runtime;
GRANT ALL ON FUNCTION ql3.setup_stage() TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.start_runs(node text, most integer, shared boolean, by_settings boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.start_runs(node text, most integer, shared boolean, by_settings boolean) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.start_runs(node text, most integer, shared boolean, by_settings boolean) TO ql3_runtime;

REVOKE ALL ON FUNCTION ql3.start_task(task text, project_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.start_task(task text, project_id text) TO ql3_operator;

REVOKE ALL ON FUNCTION ql3.start_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.start_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.start_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.stop_run(event_id uuid, project_id text, run_id bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.stop_run(event_id uuid, project_id text, run_id bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.stop_run(event_id uuid, project_id text, run_id bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.stop_script_run(event_id uuid, project_id text, target text, id bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.stop_script_run(event_id uuid, project_id text, target text, id bigint) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.stop_script_run(event_id uuid, project_id text, target text, id bigint) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[]) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.subject_for(operation text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subjects_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subscription_caption(project_id text, subscription_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subscription_revisions_fit() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subscription_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subscription_scripts_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.subscription_tasks_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.successes_cancel_retries() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.successes_start_followers() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.summaries_delete_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.summaries_tell() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.switch_guards(verb text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_digest(project_id text, task_id text, name text, enabled boolean, labels_json text, spec_json text, recipe_json text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_named(task text, project_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_numbers_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_origin(task_key bigint, revision integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_revisions_fit_their_change_set() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.task_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.tasks_at(instant timestamp with time zone) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.tasks_at(instant timestamp with time zone) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.tasks_at(instant timestamp with time zone) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.tell_of_failed_pull(project_id text, subscription_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.tell_of_failure(run_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.tell_of_lost_accounts() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.tell_of_missed_runs() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.token_reads_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.tokens_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.trigger_digest(project_id text, task_id text, trigger_no integer, task_revision integer, enabled boolean, spec_json text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.trigger_revisions_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.triggers_update_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.undo_change_set(undone_event_id uuid, project_id text, event_id uuid) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.undo_change_set(undone_event_id uuid, project_id text, event_id uuid) TO ql3_operator;
GRANT ALL ON FUNCTION ql3.undo_change_set(undone_event_id uuid, project_id text, event_id uuid) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.use_setup_link(event_id uuid, token text, stretching text, secret_digest bytea) FROM PUBLIC;
GRANT ALL ON FUNCTION ql3.use_setup_link(event_id uuid, token text, stretching text, secret_digest bytea) TO ql3_gateway;

REVOKE ALL ON FUNCTION ql3.used_codes_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.version_of_secret_ref(secret_ref text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.wake_nodes() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.whole_copies_guard() FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.whole_copy_ref(project_id text, version_ref text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.with_new_path(spec_json text, old_path text, new_path text) FROM PUBLIC;

REVOKE ALL ON FUNCTION ql3.write_date_ms(project_id text) FROM PUBLIC;

GRANT SELECT ON TABLE ql3.task_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.task_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.adopted_definitions TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.adoption_ledger TO ql3_auditor;

GRANT SELECT ON TABLE ql3.app_overview TO ql3_admin;
GRANT SELECT ON TABLE ql3.app_overview TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.app_overview TO ql3_gateway;
GRANT SELECT ON TABLE ql3.app_overview TO ql3_operator;

GRANT SELECT ON TABLE ql3.ask_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.ask_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.ask_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.ask_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.attempt_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.attempt_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.attempt_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.attempt_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.task_names TO ql3_auditor;

GRANT SELECT ON TABLE ql3.audit_names TO ql3_auditor;
GRANT SELECT ON TABLE ql3.audit_names TO ql3_gateway;

GRANT SELECT ON TABLE ql3.batch_counts TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.capabilities TO ql3_admin;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_operator;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_runtime;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_auditor;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_gateway;
GRANT SELECT ON TABLE ql3.capabilities TO ql3_monitor;

GRANT SELECT ON TABLE ql3.ways_back TO ql3_operator;
GRANT SELECT ON TABLE ql3.ways_back TO ql3_gateway;

GRANT SELECT ON TABLE ql3.change_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.change_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.pull_rules TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_rules TO ql3_runtime;
GRANT SELECT ON TABLE ql3.pull_rules TO ql3_gateway;

GRANT SELECT ON TABLE ql3.stand_in_schedules TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.stand_in_schedules TO ql3_operator;
GRANT SELECT ON TABLE ql3.stand_in_schedules TO ql3_runtime;
GRANT SELECT ON TABLE ql3.stand_in_schedules TO ql3_gateway;

GRANT SELECT ON TABLE ql3.channel_overview TO ql3_gateway;
GRANT SELECT ON TABLE ql3.channel_overview TO ql3_operator;

GRANT SELECT ON TABLE ql3.channel_secrets TO ql3_runtime;

GRANT SELECT ON TABLE ql3.checkouts TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.checkouts TO ql3_operator;
GRANT SELECT ON TABLE ql3.checkouts TO ql3_runtime;
GRANT SELECT ON TABLE ql3.checkouts TO ql3_gateway;

GRANT SELECT ON TABLE ql3.checkpoint_history TO ql3_auditor;

GRANT SELECT ON TABLE ql3.checkpoint_standings TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.checkpoint_standings TO ql3_operator;
GRANT SELECT ON TABLE ql3.checkpoint_standings TO ql3_runtime;

GRANT SELECT ON TABLE ql3.clock_fault TO ql3_monitor;

GRANT SELECT,INSERT ON TABLE ql3.cluster_legacy_env_migration_plans TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.grant_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.grant_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.grant_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.grant_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_grants TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.current_grants TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_grants TO ql3_runtime;
GRANT SELECT ON TABLE ql3.current_grants TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_libraries TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.current_libraries TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_libraries TO ql3_gateway;

GRANT SELECT ON TABLE ql3.subscription_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.subscription_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.subscription_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_subscriptions TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.current_subscriptions TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_subscriptions TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_task_sandboxes TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_task_sandboxes TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_tasks TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_tasks TO ql3_gateway;

GRANT SELECT ON TABLE ql3.trigger_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.trigger_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.current_triggers TO ql3_operator;
GRANT SELECT ON TABLE ql3.current_triggers TO ql3_gateway;

GRANT SELECT ON TABLE ql3.dashboard_labels TO ql3_gateway;

GRANT SELECT ON TABLE ql3.run_states TO ql3_operator;
GRANT SELECT ON TABLE ql3.run_states TO ql3_gateway;

GRANT SELECT ON TABLE ql3.dashboard_runs TO ql3_gateway;

GRANT SELECT ON TABLE ql3.dashboard_tasks TO ql3_gateway;

GRANT SELECT ON TABLE ql3.env_custodies TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.env_plan_limits TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.task_provenance TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.known_rows TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.lent_channels TO ql3_gateway;

GRANT SELECT ON TABLE ql3.library_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.library_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.library_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.library_order_schedules TO ql3_runtime;

GRANT SELECT ON TABLE ql3.live_run_counts TO ql3_operator;
GRANT SELECT ON TABLE ql3.live_run_counts TO ql3_gateway;

GRANT SELECT ON TABLE ql3.live_sessions TO ql3_gateway;

GRANT SELECT ON TABLE ql3.living_schedulers TO ql3_monitor;

GRANT SELECT ON TABLE ql3.pull_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.pull_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.pull_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.pull_move_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_move_history TO ql3_runtime;

GRANT SELECT ON TABLE ql3.newest_secrets TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.newest_secrets TO ql3_operator;
GRANT SELECT ON TABLE ql3.newest_secrets TO ql3_runtime;

GRANT SELECT ON TABLE ql3.notification_log TO ql3_gateway;
GRANT SELECT ON TABLE ql3.notification_log TO ql3_operator;

GRANT SELECT ON TABLE ql3.notification_pulse TO ql3_runtime;

GRANT SELECT ON TABLE ql3.operation_kinds TO ql3_auditor;

GRANT SELECT ON TABLE ql3.ordered_libraries TO ql3_runtime;

GRANT SELECT ON TABLE ql3.overdue_task_overview TO ql3_operator;
GRANT SELECT ON TABLE ql3.overdue_task_overview TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_backup_state TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_backup_state TO ql3_runtime;
GRANT SELECT ON TABLE ql3.own_backup_state TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_batches TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_batches TO ql3_gateway;
GRANT SELECT ON TABLE ql3.own_batches TO ql3_auditor;

GRANT SELECT ON TABLE ql3.own_bindings TO ql3_admin;

GRANT SELECT ON TABLE ql3.own_clock_fault TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_clock_fault TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_current_environments TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_current_environments TO ql3_operator;

GRANT SELECT ON TABLE ql3.own_custody TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_custody TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_custody TO ql3_runtime;
GRANT SELECT ON TABLE ql3.own_custody TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_destroyed_secrets TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_destroyed_secrets TO ql3_runtime;

GRANT SELECT ON TABLE ql3.own_env_plans TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.own_env_steps TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.own_environments TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_environments TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_environments TO ql3_gateway;

GRANT SELECT ON TABLE ql3.project_health TO ql3_monitor;

GRANT SELECT ON TABLE ql3.own_health TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_holder TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_libraries_to_install TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_libraries_to_install TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_library_orders TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_library_orders TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_losses TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_losses TO ql3_runtime;
GRANT SELECT ON TABLE ql3.own_losses TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_missing_libraries TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_missing_libraries TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_needed_bases TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_needed_bases TO ql3_runtime;

GRANT SELECT ON TABLE ql3.own_password TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_prunable_secrets TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_prunable_secrets TO ql3_runtime;

GRANT SELECT ON TABLE ql3.own_schedulers TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_schedulers TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_secrets TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_secrets TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_secrets TO ql3_gateway;
GRANT SELECT ON TABLE ql3.own_secrets TO ql3_runtime;

GRANT SELECT ON TABLE ql3.own_settings TO ql3_admin;
GRANT SELECT ON TABLE ql3.own_settings TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_settings TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_settings TO ql3_runtime;
GRANT SELECT ON TABLE ql3.own_settings TO ql3_auditor;
GRANT SELECT ON TABLE ql3.own_settings TO ql3_gateway;

GRANT SELECT ON TABLE ql3.own_timezones TO ql3_admin;
GRANT SELECT ON TABLE ql3.own_timezones TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.own_timezones TO ql3_operator;
GRANT SELECT ON TABLE ql3.own_timezones TO ql3_runtime;
GRANT SELECT ON TABLE ql3.own_timezones TO ql3_auditor;

GRANT SELECT ON TABLE ql3.ownerless_projects TO ql3_auditor;
GRANT SELECT ON TABLE ql3.ownerless_projects TO ql3_monitor;

GRANT SELECT ON TABLE ql3.project_problems TO ql3_operator;
GRANT SELECT ON TABLE ql3.project_problems TO ql3_gateway;

GRANT SELECT ON TABLE ql3.project_sandboxes TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.project_sandboxes TO ql3_operator;
GRANT SELECT ON TABLE ql3.project_sandboxes TO ql3_runtime;
GRANT SELECT ON TABLE ql3.project_sandboxes TO ql3_gateway;

GRANT SELECT ON TABLE ql3.projects_needing_a_scheduler TO ql3_operator;
GRANT SELECT ON TABLE ql3.projects_needing_a_scheduler TO ql3_gateway;

GRANT SELECT ON TABLE ql3.projects_to_back_up TO ql3_operator;
GRANT SELECT ON TABLE ql3.projects_to_back_up TO ql3_runtime;

GRANT SELECT ON TABLE ql3.projects_with_extra TO ql3_runtime;

GRANT SELECT ON TABLE ql3.pull_change_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.pull_change_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_change_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.pull_change_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.pull_schedule_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.pull_schedule_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_schedule_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.pull_schedule_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.pull_schedules TO ql3_operator;
GRANT SELECT ON TABLE ql3.pull_schedules TO ql3_runtime;

GRANT SELECT ON TABLE ql3.pulled_file_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.pulled_file_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.pulled_file_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.pulled_file_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.ql_filters TO ql3_operator;
GRANT SELECT ON TABLE ql3.ql_filters TO ql3_runtime;
GRANT SELECT ON TABLE ql3.ql_filters TO ql3_gateway;

GRANT SELECT ON TABLE ql3.ql_lines TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.ql_lines TO ql3_operator;
GRANT SELECT ON TABLE ql3.ql_lines TO ql3_runtime;
GRANT SELECT ON TABLE ql3.ql_lines TO ql3_gateway;

GRANT SELECT ON TABLE ql3.readable_audit_events TO ql3_auditor;

GRANT SELECT ON TABLE ql3.readable_checkpoints TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.readable_checkpoints TO ql3_operator;
GRANT SELECT ON TABLE ql3.readable_checkpoints TO ql3_runtime;

GRANT SELECT ON TABLE ql3.readable_script_edits TO ql3_operator;
GRANT SELECT ON TABLE ql3.readable_script_edits TO ql3_runtime;
GRANT SELECT ON TABLE ql3.readable_script_edits TO ql3_gateway;

GRANT SELECT ON TABLE ql3.recent_failures TO ql3_monitor;

GRANT SELECT ON TABLE ql3.removed_subscriptions TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.removed_subscriptions TO ql3_operator;
GRANT SELECT ON TABLE ql3.removed_subscriptions TO ql3_runtime;
GRANT SELECT ON TABLE ql3.removed_subscriptions TO ql3_gateway;

GRANT SELECT ON TABLE ql3.run_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.run_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.runs_whose_logs_stay TO ql3_operator;
GRANT SELECT ON TABLE ql3.runs_whose_logs_stay TO ql3_runtime;

GRANT SELECT ON TABLE ql3.sandbox_overview TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.sandbox_overview TO ql3_operator;
GRANT SELECT ON TABLE ql3.sandbox_overview TO ql3_runtime;
GRANT SELECT ON TABLE ql3.sandbox_overview TO ql3_gateway;

GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_admin;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_operator;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_runtime;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_auditor;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_gateway;
GRANT SELECT ON TABLE ql3.schema_migrations TO ql3_monitor;

GRANT SELECT ON TABLE ql3.scheduler_pulse TO ql3_runtime;

GRANT SELECT ON TABLE ql3.script_claims TO ql3_operator;
GRANT SELECT ON TABLE ql3.script_claims TO ql3_runtime;
GRANT SELECT ON TABLE ql3.script_claims TO ql3_gateway;

GRANT SELECT ON TABLE ql3.script_history TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.script_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.script_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.script_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.script_run_overview TO ql3_operator;
GRANT SELECT ON TABLE ql3.script_run_overview TO ql3_runtime;
GRANT SELECT ON TABLE ql3.script_run_overview TO ql3_gateway;

GRANT SELECT ON TABLE ql3.script_run_times TO ql3_operator;
GRANT SELECT ON TABLE ql3.script_run_times TO ql3_runtime;
GRANT SELECT ON TABLE ql3.script_run_times TO ql3_gateway;

GRANT SELECT ON TABLE ql3.script_version_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.script_version_history TO ql3_runtime;
GRANT SELECT ON TABLE ql3.script_version_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.scripts_to_remove TO ql3_operator;
GRANT SELECT ON TABLE ql3.scripts_to_remove TO ql3_runtime;

GRANT SELECT ON TABLE ql3.secrets_to_move TO ql3_operator;

GRANT SELECT ON TABLE ql3.setting_history TO ql3_operator;
GRANT SELECT ON TABLE ql3.setting_history TO ql3_gateway;

GRANT SELECT ON TABLE ql3.spent_script_texts TO ql3_operator;
GRANT SELECT ON TABLE ql3.spent_script_texts TO ql3_runtime;
GRANT SELECT ON TABLE ql3.spent_script_texts TO ql3_gateway;

GRANT SELECT ON TABLE ql3.store_faults TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.store_faults TO ql3_monitor;

GRANT SELECT ON TABLE ql3.store_identity TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.store_identity TO ql3_operator;
GRANT SELECT ON TABLE ql3.store_identity TO ql3_runtime;

GRANT SELECT ON TABLE ql3.store_setup TO ql3_admin;
GRANT SELECT ON TABLE ql3.store_setup TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.store_setup TO ql3_operator;
GRANT SELECT ON TABLE ql3.store_setup TO ql3_auditor;

GRANT SELECT ON TABLE ql3.subject_events TO ql3_auditor;

GRANT SELECT ON TABLE ql3.subscription_members TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.subscription_members TO ql3_operator;
GRANT SELECT ON TABLE ql3.subscription_members TO ql3_runtime;
GRANT SELECT ON TABLE ql3.subscription_members TO ql3_gateway;

GRANT SELECT ON TABLE ql3.subscription_overview TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.subscription_overview TO ql3_operator;
GRANT SELECT ON TABLE ql3.subscription_overview TO ql3_runtime;
GRANT SELECT ON TABLE ql3.subscription_overview TO ql3_gateway;

GRANT SELECT ON TABLE ql3.subscription_sandboxes TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.subscription_sandboxes TO ql3_operator;
GRANT SELECT ON TABLE ql3.subscription_sandboxes TO ql3_runtime;
GRANT SELECT ON TABLE ql3.subscription_sandboxes TO ql3_gateway;

GRANT SELECT ON TABLE ql3.summary_schedules TO ql3_runtime;

GRANT SELECT ON TABLE ql3.task_events TO ql3_auditor;

GRANT SELECT ON TABLE ql3.task_key_ranges TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.task_logs TO ql3_operator;
GRANT SELECT ON TABLE ql3.task_logs TO ql3_gateway;

GRANT SELECT ON TABLE ql3.task_overview TO ql3_operator;
GRANT SELECT ON TABLE ql3.task_overview TO ql3_gateway;

GRANT SELECT ON TABLE ql3.task_sequels TO ql3_operator;
GRANT SELECT ON TABLE ql3.task_sequels TO ql3_gateway;

GRANT SELECT ON TABLE ql3.tasks_to_export TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.tasks_to_export TO ql3_operator;

GRANT SELECT ON TABLE ql3.token_projects TO ql3_gateway;

GRANT SELECT ON TABLE ql3.trigger_provenance TO ql3_automation_manager;

GRANT SELECT ON TABLE ql3.unplanned_triggers TO ql3_operator;
GRANT SELECT ON TABLE ql3.unplanned_triggers TO ql3_gateway;

GRANT SELECT ON TABLE ql3.visible_lapsed_passwords TO ql3_admin;

GRANT SELECT ON TABLE ql3.visible_projects TO ql3_admin;
GRANT SELECT ON TABLE ql3.visible_projects TO ql3_automation_manager;
GRANT SELECT ON TABLE ql3.visible_projects TO ql3_operator;

GRANT SELECT ON TABLE ql3.visible_subjects TO ql3_admin;

GRANT SELECT ON TABLE ql3.wanted_libraries TO ql3_operator;
GRANT SELECT ON TABLE ql3.wanted_libraries TO ql3_gateway;
