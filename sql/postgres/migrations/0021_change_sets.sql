-- Daily writes: subscriptions and settings that can be revised, the change sets that revise them
-- and the tasks, and the tasks' numbers.

set local search_path = ql3, pg_temp;

-- -------------------------------------------------------------------------------------------------
-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

alter table subscription_revisions
    drop constraint adoption_only_creates,
    add column removed boolean not null default false,
    add column adds_tasks boolean,
    add column archives_tasks boolean,
    add column is_pulled boolean not null default false,
    add column needs_review boolean not null default false,
    add column is_held boolean not null default false,
    add column pinned_commit text,
    add constraint held_subscription_names_a_commit
        check (pinned_commit is not null or not is_held);
comment on table subscription_revisions is
    'Where scripts come from, without anything that may hold a credential.';
comment on column subscription_revisions.removed is 'Until a later revision brings it back.';
comment on column subscription_revisions.adds_tasks is 'Null leaves it to the setting.';
comment on column subscription_revisions.archives_tasks is 'Null leaves it to the setting.';
comment on column subscription_revisions.is_pulled is 'The owner''s consent to its schedule.';
comment on column subscription_revisions.pinned_commit is 'That was approved, or that it is held at.';

create index subscription_revisions_of_batch on subscription_revisions (audit_key);

create or replace function subscription_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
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

create table subscription_tasks (
    task_key        bigint not null,
    subscription_id bigint not null,
    script          text   not null,
    audit_key       bigint not null,
    constraint task_has_one_subscription primary key (task_key),
    constraint script_length_in_range check (octet_length(script) between 1 and 4096)
);
comment on table subscription_tasks is 'The script of a subscription that a task stands for.';

create view task_subscriptions as
select
    task.task_key, task.project_id,
    coalesce(link.subscription_id, origin.subscription_id) as subscription_id, link.script
from tasks as task
left join subscription_tasks as link using (task_key)
left join legacy_adoption_tasks as origin using (task_key);
comment on view task_subscriptions is
    'Each task''s subscription, or null. An adopted task has the one that the panel gave it.';

create function subscription_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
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
    return null;
end $$;

create trigger guard after insert on subscription_tasks referencing new table as added
execute function subscription_tasks_guard();
create trigger append_only before update or delete or truncate on subscription_tasks
execute function refuse_change();

create function put_subscription(
    subscription_id bigint, after_revision integer, legacy_created_at text, spec_json text,
    options_json jsonb default null
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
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
        (options ->> 'is_held')::boolean is true, options ->> 'pinned_commit'
    from open_batch, (select spec_json::jsonb as spec, options_json as options) as parsed;
    perform refuse('write_is_in_open_batch') where not found;
exception when integrity_constraint_violation or data_exception then
    -- The error would print the row, and so a URL that was refused for its password.
    get stacked diagnostics rule = constraint_name;
    perform refuse(coalesce(nullif(rule, ''), 'subscription_json_is_canonical'));
end $$;
comment on function put_subscription is
    'In the open batch. after_revision is the one that the caller read, or 0 for a new one.';

create function link_task(task_id text, script text) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    insert into subscription_tasks
    select task.task_key, batch.target::bigint, script, batch.audit_key
    from open_batch as batch
    join operations using (operation)
    join tasks as task using (project_id)
    where task.task_id = link_task.task_id and revises = 'subscription';
    perform refuse('write_is_in_open_batch') where not found;
end $$;
comment on function link_task is
    'Makes a task stand for a script of the open change set''s subscription.';

-- -------------------------------------------------------------------------------------------------
-- A Project's settings. Each has a line of revisions, written in change sets. None is a secret.

create view known_scopes (scope) as
values
    ('configs'), ('crons'), ('dashboard'), ('dependencies'), ('envs'),
    ('logs'), ('metrics'), ('scripts'), ('subscriptions'), ('system');
comment on view known_scopes is 'What an app or a run can be let at, by the panel''s names.';

create view known_settings (name, kind, default_value, meaning) as
values
    ('timezone', 'timezone', null, 'Of new schedules, of tasks'' clocks and of tables.'),
    ('time-limit', 'duration', null, 'For a task with no -m, unless it is a .sh.'),
    ('log-limit', 'size', '10485760', 'For a run''s log, whose start and end are kept.'),
    ('random-delay', 'duration', null, 'The longest wait of a scheduled script.'),
    ('random-delay-extensions', 'words', null, 'Only these scripts wait, such as js,py.'),
    ('random-delay-ignored-minutes', 'minutes', null, 'No wait at these minutes, such as 0,30.'),
    ('default-schedule', 'schedule', null, 'For a pulled script that names none.'),
    ('pull-extensions', 'words', 'js,py', 'The files that a pull takes.'),
    ('pull-adds-tasks', 'switch', 'true', 'Whether a new script gets a task.'),
    ('pull-archives-tasks', 'switch', 'true', 'Whether a vanished script loses its task.'),
    ('pull-time-limit', 'duration', '600000', 'For a pull, with its hooks.'),
    ('script-scopes', 'scopes', 'envs,system', 'What the token of a run may do.');
comment on view known_settings is 'A duration is in ms, a size in bytes; commas join a list.';

create function check_scopes(scopes text) returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('scopes_are_known')
    from string_to_array(scopes, ',') as listed
    where cardinality(listed) <> (select count(*) from known_scopes where scope = any (listed));
$$;

create table setting_revisions (
    project_id text    collate "C" not null,
    name       text    collate "C" not null,
    revision   integer not null,
    value      text,
    audit_key  bigint  not null,
    constraint setting_revisions_are_consecutive primary key (project_id, name, revision),
    constraint setting_length_in_range check (octet_length(value) <= 1024)
);
comment on column setting_revisions.value is 'Null goes back to the default.';

create index setting_revisions_of_batch on setting_revisions (audit_key);

create function setting_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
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
    perform refuse('setting_fits_its_kind')
    where new.value collate "C" !~ case its_kind
        when 'timezone' then '^[A-Za-z0-9/_+-]+$'
        when 'duration' then '^[1-9][0-9]{0,14}$'
        when 'size' then '^[1-9][0-9]{3,14}$'
        when 'words' then '^[A-Za-z0-9,]+$'
        when 'minutes' then '^[0-5]?[0-9](,[0-5]?[0-9])*$'
        when 'schedule' then '^[ -~]+$'
        when 'switch' then '^(true|false)$'
    end;
    perform check_scopes(new.value) where its_kind = 'scopes';
    return null;
end $$;

create trigger guard after insert on setting_revisions
for each row execute function setting_revisions_guard();
create trigger append_only before update or delete or truncate on setting_revisions
execute function refuse_change();

create view current_settings as
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning
from projects as project
cross join known_settings as known
left join lateral (
    select * from setting_revisions
    where project_id = project.project_id and name = known.name order by revision desc limit 1
) as own on true;
comment on view current_settings is
    'One row for each Project and setting, at revision 0 while it has never been set.';

create function put_setting(name text, value text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    select refuse('setting_is_known') where $1 not in (select name from known_settings);
    insert into setting_revisions
    select project_id, $1, revision + 1, $2, audit_key
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and case when is_set then setting.value end is distinct from $2;
$$;
comment on function put_setting is
    'In the open change set. A null value unsets, and what is so already is not written again.';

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
comment on table change_sets is 'Seals the batch that a daily write opened, and counts it.';

insert into change_sets
select
    audit_key, 1,
    (
        select count(*) from trigger_revisions
        where task_key = edit.task_key and task_revision = edit.revision
    ),
    0, 0
from task_edits as edit;

-- With the task's key, or the guard of each chunk would read the whole batch's entries.
create index task_revisions_of_batch on task_revisions (audit_key, task_key);

create or replace view batches as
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

create or replace view open_batch as
select audit_key, mutation_id, operation, project_id, target, batch_kind, task_change
from batches
where audit_key = (select audit_key from current_authority) and not sealed;

-- What the states of a task mean.

create view task_states as
select *, labels_json::jsonb @> '{"cronledger/archived": "true"}' as archived from task_revisions;
comment on view task_states is
    'An archived task is disabled, and has the label cronledger/archived. Its digest covers that.';

create function labels_as_text(labels jsonb) returns text
stable parallel safe
return '{' || coalesce((
    select string_agg(json_text(key) || ':' || json_text(value), ',' order by key collate "C")
    from jsonb_each_text(labels)
), '') || '}';

create view task_transitions as
select
    task.*, asked.change,
    case asked.change
        when 'enable' then true
        when 'restore' then coalesce((
            select enabled from task_states
            where task_key = task.task_key and revision <= task.revision and not archived
            order by revision desc limit 1
        ), false)
        else false
    end as next_enabled,
    case
        when asked.change = 'archive'
            then labels_as_text(task.labels_json::jsonb || '{"cronledger/archived": "true"}')
        when asked.change = 'restore' and task.archived
            then labels_as_text(task.labels_json::jsonb - 'cronledger/archived')
        else task.labels_json
    end as next_labels_json
from task_states as task
cross join (values ('enable'), ('disable'), ('archive'), ('restore')) as asked (change);
comment on view task_transitions is
    'What each change of state makes of each revision. It leaves the rest as it is.';

-- Guards. A change set is small beside its tables, so each lateral lookup ends in OFFSET 0, which
-- keeps the planner from reading a whole table in its place.

create function task_revisions_fit_their_change_set() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    batch record;
begin
    select task_change, recipe_key into batch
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
    return null;
end $$;

-- Triggers fire in the order of their names, so this one comes after `guard`.
create trigger in_change_set after insert on task_revisions referencing new table as added
execute function task_revisions_fit_their_change_set();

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
    'What each change set really holds. Its seal and store_faults compare the counts with it.';

create view triggers_to_repin as
select
    task.task_key, pinning.trigger_no, pinning.revision + 1 as revision,
    task.revision as task_revision, pinning.enabled, pinning.kind, pinning.expression,
    pinning.timezone, pinning.misfire_policy, pinning.spec_json, task.project_id, task.task_id
from task_revisions as task, lateral (
    select * from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key = task.task_key offset 0
) as pinning
where task.audit_key = (select audit_key from open_batch) and pinning.task_revision < task.revision;
comment on view triggers_to_repin is
    'The next revision of each trigger whose task the open batch has revised.';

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

create trigger guard before insert on change_sets
for each row execute function change_sets_guard();
create trigger append_only before update or delete or truncate on change_sets
execute function refuse_change();

-- Routines.

create function begin_change_set(event_id uuid, project_id text, operation text, target text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('operation_opens_a_change_set')
    where not exists (select from operations where operation = $3 and batch_kind = 'change_set');
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_change_set is
    'The target is the id of the one task or subscription, or says how several were chosen.';

create function put_task(
    task_id text, after_revision integer,
    name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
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
comment on function put_task is
    'after_revision is the one that the caller read, or 0 for a new task. triggers_json lists '
    '[enabled, spec as text] for each of its triggers, in order.';

create function change_task_states(change text, task_keys bigint[]) returns setof bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off as $$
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
end $$;
comment on function change_task_states is
    'The change is enable, disable, archive or restore. Returns the keys of the tasks that it made '
    'a difference to.';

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

-- The routine for one task takes the same path. A row of task_edits seals a change set that holds
-- the one task that its event names.

create or replace function task_edits_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    perform refuse('edit_seals_one_revision')
    where (select count(*) from task_revisions where audit_key = new.audit_key) <> 1
       or not exists (
           select from open_batch join task_revisions using (audit_key)
           where audit_key = new.audit_key and task_key = new.task_key and revision = new.revision
             and task_id = target and batch_kind = 'change_set'
       );
    perform seal_change_set(mutation_id) from open_batch;
    return new;
end $$;

create or replace function revise_task(
    event_id uuid, project_id text, operation text, task_id text, after_revision integer,
    name text, enabled boolean, labels_json text, spec_json text, triggers_json jsonb
) returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    verdict audit_events;
begin
    perform refuse('edit_seals_one_revision') where operation not in (
        select known.operation from operations as known
        where task_change is not null and revises is null
    );
    verdict := begin_change_set(event_id, project_id, operation, task_id);
    if verdict.outcome = 'allowed' then
        perform refuse('edit_seals_one_revision')
        where (operation = 'task.add') <> (after_revision = 0);
        perform put_task(
            task_id, after_revision, name, enabled, labels_json, spec_json, triggers_json
        );
        insert into task_edits
        select audit_key, task_key, revision
        from task_revisions where audit_key = verdict.audit_key;
    end if;
    return verdict;
end $$;
comment on function revise_task is 'A whole change set of one task, with put_task''s arguments.';

-- -------------------------------------------------------------------------------------------------
-- Every task has a number: stable, and never used again in its Project. A batch's seal hands them
-- out, since only then is it known which of the panel's ids the batch itself needs.

create table task_numbers (
    task_key   bigint not null,
    number     bigint not null,
    project_id text   collate "C" not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
);

create function task_numbers_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    perform refuse('numbered_task_exists') from open_batch;
    perform refuse('numbered_task_exists') from added
    where project_id
        is distinct from (select project_id from tasks where task_key = added.task_key);
    return null;
end $$;

create trigger guard after insert on task_numbers referencing new table as added
execute function task_numbers_guard();
create trigger append_only before update or delete or truncate on task_numbers
execute function refuse_change();

create view last_task_numbers as
select project_id, greatest(
    0, (select max(number) from task_numbers where project_id = project.project_id),
    (
        select max(last_legacy_id) from legacy_adoptions
        where project_id = project.project_id and last_legacy_id < 9007199254740992
    )
) as last_number
from projects as project;
comment on view last_task_numbers is
    'A row that was left in the panel keeps its id free, for a later batch. The panel''s ids end '
    'at 2^53, as JavaScript''s integers do.';

create function number_tasks(batch_key bigint) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off
-- The table may be empty when this is planned, and large a moment later.
set enable_seqscan = off as $$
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
comment on function number_tasks is
    'For the seals. An adopted task keeps the panel''s id wherever that is free.';

-- The tasks that there are: first the adopted ones, then the others.
do $$
begin
    perform number_tasks(audit_key) from (table legacy_adoptions order by audit_key) as sealed;
    perform number_tasks(audit_key) from (table task_edits order by audit_key) as sealed;
end $$;

create function number_tasks_at_seal() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform number_tasks(new.audit_key);
    return null;
end $$;

create trigger number_tasks after insert on legacy_adoptions
for each row execute function number_tasks_at_seal();
create trigger number_tasks after insert on change_sets
for each row execute function number_tasks_at_seal();
