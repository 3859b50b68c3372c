-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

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
    gives_default_schedule integer not null default true,  -- to a script that names none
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
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_revisions_append_only'); end;

create trigger subscription_revisions_fit after insert on subscription_revisions
when not exists (select 1 from open_batch where operation = 'task.adopt')
begin
    select raise(abort, 'subscription_alias_is_unique') from subscription_heads
    where project_id = new.project_id and subscription_id <> new.subscription_id
      and alias = new.alias and not new.removed and new.alias is not (
          select alias from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision = new.revision - 1 and not removed
      );
    select raise(abort, 'review_begins_with_no_approval') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not before.needs_review
      and not new.is_held and new.pinned_commit is not null;
    select raise(abort, 'approved_commit_was_waiting') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not new.is_held
      and new.pinned_commit is not null and new.pinned_commit is not before.pinned_commit
      and new.pinned_commit is not (
          select iif(state = 'waiting', commit_id, null) from pull_attempts
          where project_id = new.project_id and subscription_id = new.subscription_id
            and commit_id is not null
          order by attempt_id desc limit 1
      );
    -- What an adopted one came with may stay.
    select raise(abort, 'subscription_field_length_in_range') from json_each(new.spec_json) as field
    where length(field.value) > 4096 and field.value is not (
        select spec_json ->> field.key from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    -- By itself a node keeps only the subscriptions of `ql` lines, and approves nothing.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    left join subscription_revisions as before
        on before.project_id = new.project_id and before.subscription_id = new.subscription_id
       and before.revision = new.revision - 1
    where operation = 'subscription.refresh' or operation = 'subscription.keep' and (
        new.alias glob 'ql:*' is not true or new.revision > 1 and before.alias is not new.alias
        or (new.is_pulled, new.needs_review, new.is_held, new.pinned_commit) is not (
            before.is_pulled is true, before.needs_review is true, before.is_held is true,
            before.pinned_commit
        ) or new.gives_default_schedule <> (before.gives_default_schedule is not false)
    );
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and (
        select count(distinct fields) from subscription_code
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision in (new.revision - 1, new.revision)
    ) > 1 and not exists (
        select 1 from code_writers
        where project_id = new.project_id and subject_id = authority.subject_id
    );
end;

-- This view shows all of a revision that decides which code is pulled. The rest is its name, and
-- whether and when it is pulled.
create view subscription_code as
select
    project_id, subscription_id, revision,
    json_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;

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

create index subscription_tasks_of_event on subscription_tasks (audit_key);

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
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and not exists (
        select 1 from code_writers
        where project_id = authority.project_id and subject_id = authority.subject_id
    );
end;

create trigger subscription_tasks_no_update before update on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

create trigger subscription_tasks_no_delete before delete on subscription_tasks
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'subscription_tasks_append_only'); end;

-- This view shows the current revision of each subscription that is not removed, with its number of
-- tasks.
create view current_subscriptions as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions join task_numbers using (task_key, project_id)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

-- This view gives each task its subscription, or null. An adopted task has the one that the panel
-- gave it.
create view task_subscriptions as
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

-- This routine revises a subscription in the open batch. after_revision is the one that the caller
-- read, or 0 for a new subscription.
create view put_subscription (
    subscription_id, after_revision, legacy_created_at, spec_json, options_json
) as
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
        -- Turning review on or off clears an approval, which could otherwise count again.
        iif(options ->> 'is_held' is true or not exists (
            select 1 from subscription_revisions
            where project_id = open_batch.project_id and subscription_id = new.subscription_id
              and revision = new.after_revision
              and needs_review <> (options ->> 'needs_review' is true)
        ), options ->> 'pinned_commit', null),
        options ->> 'gives_default_schedule' is not false
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- This routine makes a task stand for a script of the open change set's subscription.
create view link_task (task_id, script) as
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

-- This view shows every revision of each subscription, with who made it and when.
create view subscription_history as
select
    subscription.*, event.operation, event.subject_id as created_by,
    -- time_travel.sql says why the later revisions count.
    (
        select min(occurred_at_ms)
        from subscription_revisions as later join audit_events using (audit_key)
        where later.project_id = subscription.project_id
          and later.subscription_id = subscription.subscription_id
          and later.revision >= subscription.revision
    ) as created_at_ms
from subscription_revisions as subscription
join attributed_events as event using (audit_key)
where (select sealed from batches where audit_key = subscription.audit_key);

-- This view shows the current revision of each subscription that is not removed, in every Project.
create view subscription_heads as
select * from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

-- This view names each subscription as a notification does.
create view subscription_captions as
select
    project_id, subscription_id,
    subscription_id || coalesce(' (' || substr(name, 1, 60) || ')', '') as caption
from subscription_revisions as subscription
where revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

-- This view shows each current subscription with its last pull, its last attempt and any commit
-- that waits for review.
create view subscription_overview as
select
    head.project_id, head.subscription_id, head.revision, legacy_created_at, name, alias, spec_json,
    adds_tasks, archives_tasks, is_pulled, needs_review, is_held, pinned_commit,
    pull.pull_no, pull.commit_id, pull.content_digest, pull.pulled_at_ms,
    last.state as last_state, last.error as last_error,
    (
        select iif(
            state = 'waiting' and commit_id is not pull.commit_id and commit_id is not pinned_commit,
            commit_id, null
        )
        from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and pull_attempts.commit_id is not null
        order by attempt_id desc limit 1
    ) as waiting_commit,
    coalesce((
        select max(state) from pull_attempts  -- running sorts after queued
        where project_id = head.project_id and subscription_id = head.subscription_id
          and finished_at_ms is null and retry_at_ms is null
    ), 'idle') as activity,
    (
        select secret_ref from current_secrets
        where project_id = head.project_id and kind = 'source'
          and name = cast(head.subscription_id as text)
    ) as secret_ref,
    (
        select created_at_ms from subscription_history
        where project_id = head.project_id and subscription_id = head.subscription_id
          and revision = 1
    ) as added_at_ms,
    (
        select count(*) from subscription_history
        where project_id = head.project_id and subscription_id = head.subscription_id and removed
    ) as removals,
    head.created_at_ms as revised_at_ms, gives_default_schedule, pull.script_count
from subscription_heads as head
left join last_pulls as pull using (project_id, subscription_id)
left join last_attempts as last using (project_id, subscription_id);

-- This view lists the subscriptions that have been removed, and whether each still has a secret.
create view removed_subscriptions as
select
    project_id, subscription_id, revision, legacy_created_at, alias, kind, url, branch,
    exists (
        select 1 from current_secrets
        where project_id = gone.project_id and kind = 'source'
          and name = cast(gone.subscription_id as text)
    ) as has_secret
from subscription_history as gone
where removed and revision = (
    select max(revision) from subscription_history
    where project_id = gone.project_id and subscription_id = gone.subscription_id
);

-- This view lists the tasks of each subscription, and whether each is archived.
create view subscription_members as
select project_id, subscription_id, task_key, archived
from task_scripts where subscription_id is not null;

-- This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task's newest.
create view runs_whose_logs_stay as
select project_id, run_id from runs join tasks using (task_key) where finished_at_ms is null
union
select project_id, (
    select run_id from runs where task_key = tasks.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
from tasks;

-- This view gives each Project's next subscription id. It is well past those of an adopted panel,
-- which may go on adding its own until the cutover.
create view next_subscription_ids as
select project_id, 1 + max(
    (
        select coalesce(max(subscription_id), 0) from subscription_revisions
        where project_id = project.project_id
    ),
    iif(project_id in (select project_id from legacy_adoptions), 1000, 0)
) as subscription_id
from projects as project;

-- This routine begins the change set of a new subscription, whose id it chooses as the target.
create view begin_new_subscription (event_id, subject_id, project_id, operation) as
select null, null, null, null where false;

create trigger begin_new_subscription_body instead of insert on begin_new_subscription
begin
    insert into begin_change_set values (
        new.event_id, new.subject_id, new.project_id, new.operation,
        (
            select cast(subscription_id as text) from next_subscription_ids
            where project_id = new.project_id
        )
    );
end;
