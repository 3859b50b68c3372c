-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

-- SQLite cannot drop a CHECK, so the table is made anew. With this pragma the views and the other
-- tables' triggers stay with the name, and do not follow the old table.
pragma legacy_alter_table = on;
alter table subscription_revisions rename to former_subscription_revisions;
pragma legacy_alter_table = off;

create table subscription_revisions (
    -- Where scripts come from, without anything that may hold a credential.
    project_id        text    not null,
    subscription_id   integer not null,  -- the panel's, if it was adopted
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
    removed           integer not null default false,  -- until a later revision brings it back
    adds_tasks        integer,                         -- null leaves these two to the settings
    archives_tasks    integer,
    is_pulled         integer not null default false,  -- the owner's consent to its schedule
    needs_review      integer not null default false,
    is_held           integer not null default false,
    pinned_commit     text,                            -- that was approved, or that it is held at
    constraint held_subscription_names_a_commit check (pinned_commit is not null or not is_held),
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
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

insert into subscription_revisions
select *, false, null, null, false, false, false, null from former_subscription_revisions;
drop table former_subscription_revisions;

create index subscription_revisions_of_batch on subscription_revisions (audit_key);

create trigger subscription_revisions_guard before insert on subscription_revisions
begin
    select raise(abort, 'subscription_id_is_unique')
    from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and (
            operation = 'task.adopt'
            or revises = 'subscription' and target = cast(new.subscription_id as text)
        )
    );
    select raise(abort, 'adoption_only_creates')
    from open_batch where operation = 'task.adopt' and new.revision <> 1;
    select raise(abort, 'subscription_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    where (new.revision = 1) <> (operation in ('task.adopt', 'subscription.add'))
          and operation <> 'subscription.keep'
       or new.removed <> (operation = 'subscription.remove');
end;

create trigger subscription_revisions_no_update before update on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

create trigger subscription_revisions_no_delete before delete on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

create table subscription_tasks (
    -- The script of a subscription that a task stands for.
    task_key        integer not null,
    subscription_id integer not null,
    script          text    not null,
    audit_key       integer not null,
    constraint task_has_one_subscription primary key (task_key),
    constraint key_is_positive check (task_key >= 1),
    constraint script_length_in_range check (length(cast(script as blob)) between 1 and 4096)
) strict;

create view task_subscriptions as
-- Each task's subscription, or null. An adopted task has the one that the panel gave it.
select
    task.task_key, task.project_id,
    coalesce(link.subscription_id, origin.subscription_id) as subscription_id, link.script
from tasks as task
-- Unlike PostgreSQL, SQLite can commit a link whose batch was given up.
left join subscription_tasks as link on link.task_key = task.task_key and (
    (select sealed from batches where audit_key = link.audit_key)
    or link.audit_key = (select audit_key from newest_write)
)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key;

create trigger subscription_tasks_guard before insert on subscription_tasks
begin
    select raise(abort, 'task_has_one_subscription')
    where exists (select 1 from subscription_tasks where task_key = new.task_key) or exists (
        select 1 from legacy_adoption_tasks
        where task_key = new.task_key and subscription_id <> new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation) join tasks using (project_id)
        where audit_key = new.audit_key and task_key = new.task_key
          and revises = 'subscription' and target = cast(new.subscription_id as text)
    );
end;

create trigger subscription_tasks_no_update before update on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

create trigger subscription_tasks_no_delete before delete on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

create view put_subscription (
    subscription_id, after_revision, legacy_created_at, spec_json, options_json
) as
-- In the open batch. after_revision is the one that the caller read, or 0 for a new subscription.
select null, null, null, null, null where false;

create trigger put_subscription_body instead of insert on put_subscription
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    insert into subscription_revisions
    select
        project_id, new.subscription_id, new.after_revision + 1, new.legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', spec ->> 'enabled', spec, audit_key, operation = 'subscription.remove',
        options ->> 'adds_tasks', options ->> 'archives_tasks', options ->> 'is_pulled' is true,
        options ->> 'needs_review' is true, options ->> 'is_held' is true,
        options ->> 'pinned_commit'
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

drop trigger adopt_subscription_body;
create trigger adopt_subscription_body instead of insert on adopt_subscription
begin
    insert into put_subscription
    values (new.subscription_id, 0, new.legacy_created_at, new.spec_json, null);
end;

create view link_task (task_id, script) as
-- Makes a task stand for a script of the open change set's subscription.
select null, null where false;

create trigger link_task_body instead of insert on link_task
begin
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join tasks using (project_id) where task_id = new.task_id
    );
    insert into subscription_tasks
    select task_key, cast(target as integer), new.script, audit_key
    from open_batch join tasks using (project_id) where task_id = new.task_id;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
