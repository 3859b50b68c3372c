-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

set local search_path = ql3, pg_temp;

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
