-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

create table subscription_revisions (
    project_id        text    collate "C" not null,
    subscription_id   bigint  not null,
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
    enabled           boolean not null,
    spec_json         text    not null,
    audit_key         bigint  not null,
    removed           boolean not null default false,
    adds_tasks        boolean,
    archives_tasks    boolean,
    is_pulled         boolean not null default false,
    needs_review      boolean not null default false,
    is_held           boolean not null default false,
    pinned_commit     text,
    gives_default_schedule boolean not null default true,
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
    constraint subscription_url_has_no_credential check (url !~ '[?#]|(^|://)[^/]*@'),
    constraint subscription_json_is_canonical check (
        spec_json = concat(
            '{"alias":', json_text(alias), ',"blacklist":', json_text(blacklist),
            ',"branch":', json_text(branch), ',"dependences":', json_text(dependences),
            ',"enabled":', enabled::text, ',"extensions":', json_text(extensions),
            ',"kind":', json_text(kind), ',"name":', json_text(name),
            ',"schedule":', json_text(schedule), ',"url":', json_text(url),
            ',"whitelist":', json_text(whitelist), '}'
        )
    ),
    constraint held_subscription_names_a_commit
        check (pinned_commit is not null or not is_held)
);
comment on table subscription_revisions is
    'Each row says where scripts come from, without anything that may hold a credential.';
comment on column subscription_revisions.removed is
    'A removed subscription stays so until a later revision brings it back.';
comment on column subscription_revisions.adds_tasks is
    'If this is null, the setting pull-adds-tasks decides.';
comment on column subscription_revisions.archives_tasks is
    'If this is null, the setting pull-archives-tasks decides.';
comment on column subscription_revisions.is_pulled is
    'This is true if the owner has agreed that the subscription is pulled on its schedule.';
comment on column subscription_revisions.pinned_commit is
    'This is the commit that was approved, or at which the subscription is held.';
comment on column subscription_revisions.gives_default_schedule is
    'This is true if a script that names no schedule gets the default one.';

create index subscription_revisions_of_batch on subscription_revisions (audit_key);

create function subscription_revisions_guard() returns trigger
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
comment on function subscription_revisions_guard is
    'This guard checks that a subscription''s revision comes next in order, is in the open batch '
    'and fits that batch''s operation.';

create trigger guard after insert on subscription_revisions
for each row execute function subscription_revisions_guard();

create trigger append_only before update or delete or truncate on subscription_revisions
execute function refuse_change();

create function subscription_revisions_fit() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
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
comment on function subscription_revisions_fit is
    'This guard checks that a subscription''s alias is free, that only a commit which was '
    'waiting for review is approved, and that whoever may not write code keeps it as it is.';

create trigger in_change_set after insert on subscription_revisions
for each row execute function subscription_revisions_fit();

create view subscription_code as
select
    project_id, subscription_id, revision,
    jsonb_build_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;
comment on view subscription_code is
    'This view shows all of a revision that decides which code is pulled. The rest is its name, '
    'and whether and when it is pulled.';

create table subscription_tasks (
    task_key        bigint not null,
    subscription_id bigint not null,
    script          text   not null,
    audit_key       bigint not null,
    constraint task_has_one_subscription primary key (task_key),
    constraint script_length_in_range check (octet_length(script) between 1 and 4096)
);
comment on table subscription_tasks is
    'Each row names the script of a subscription that a task stands for.';

create index subscription_tasks_of_event on subscription_tasks (audit_key);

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
    perform refuse('edit_keeps_the_code') from open_batch
    where operation = 'subscription.edit' and not author_writes_code();
    return null;
end $$;
comment on function subscription_tasks_guard is
    'This guard lets a task be linked only in a change set of the subscription, and never to a '
    'second subscription. An edit may do so only if its author may write code.';

create trigger guard after insert on subscription_tasks referencing new table as added
execute function subscription_tasks_guard();

create trigger append_only before update or delete or truncate on subscription_tasks
execute function refuse_change();

create view current_subscriptions with (security_barrier) as
select
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled, spec_json, audit_key,
    (
        select count(*) from task_subscriptions
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);
comment on view current_subscriptions is
    'This view shows the current revision of each subscription that is not removed, with its '
    'number of tasks.';

create view task_subscriptions as
select
    task.task_key, task.project_id,
    coalesce(link.subscription_id, origin.subscription_id) as subscription_id, link.script
from tasks as task
left join subscription_tasks as link using (task_key)
left join legacy_adoption_tasks as origin using (task_key);
comment on view task_subscriptions is
    'This view gives each task its subscription, or null. An adopted task has the one that the '
    'panel gave it.';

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
end $$;
comment on function put_subscription is
    'This routine appends a subscription''s revision in the open batch. after_revision is the one '
    'that the caller read, or 0 for a new one.';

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
    'This routine makes a task stand for a script of the open change set''s subscription.';

create view subscription_history with (security_barrier) as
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
where subscription.project_id = any (array(table readable_projects));
comment on view subscription_history is
    'This view shows every revision of each subscription that the caller may read, with who made '
    'it and when.';

create view subscription_heads as
select subscription.*, event.occurred_at_ms as created_at_ms
from (
    select distinct on (project_id, subscription_id) * from subscription_revisions
    order by project_id, subscription_id, revision desc
) as subscription
join audit_events as event using (audit_key)
where not removed;
comment on view subscription_heads is
    'This view shows the current revision of each subscription that is not removed, in every '
    'Project.';

create function subscription_caption(project_id text, subscription_id bigint) returns text
language sql stable set search_path = ql3, pg_temp as $$
    select subscription_id || coalesce(' (' || left(name, 60) || ')', '')
    from subscription_revisions
    where project_id = $1 and subscription_id = $2 order by revision desc limit 1;
$$;
comment on function subscription_caption is
    'This function returns the name by which a notification refers to a subscription.';

create view subscription_overview with (security_barrier) as
select
    head.project_id, head.subscription_id, head.revision, legacy_created_at, name, alias, spec_json,
    adds_tasks, archives_tasks, is_pulled, needs_review, is_held, pinned_commit,
    pull.pull_no, pull.commit_id, pull.content_digest,
    (select occurred_at_ms from audit_events where audit_key = pull.audit_key) as pulled_at_ms,
    last.state as last_state, last.error as last_error,
    (
        select case
            when state = 'waiting' and commit_id is distinct from pull.commit_id
                and commit_id is distinct from pinned_commit then commit_id
        end
        from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and commit_id is not null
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
          and name = head.subscription_id::text
    ) as secret_ref,
    (
        select occurred_at_ms from subscription_revisions join audit_events using (audit_key)
        where subscription_revisions.project_id = head.project_id
          and subscription_id = head.subscription_id and revision = 1
    ) as added_at_ms,
    (
        select count(*) from subscription_revisions
        where project_id = head.project_id and subscription_id = head.subscription_id and removed
    ) as removals,
    head.created_at_ms as revised_at_ms, gives_default_schedule, pull.script_count
from subscription_heads as head
left join last_pulls as pull using (project_id, subscription_id)
left join last_attempts as last using (project_id, subscription_id)
where head.project_id = any ((select projects_to_pull())::text[]);
comment on view subscription_overview is
    'This view shows each current subscription with its last pull, its last attempt and any '
    'commit that waits for review.';

create view removed_subscriptions with (security_barrier) as
select
    project_id, subscription_id, revision, legacy_created_at, alias, kind, url, branch,
    exists (
        select 1 from current_secrets
        where project_id = gone.project_id and kind = 'source'
          and name = cast(gone.subscription_id as text)
    ) as has_secret
from subscription_revisions as gone
where removed and revision = (
    select max(revision) from subscription_revisions
    where project_id = gone.project_id and subscription_id = gone.subscription_id
) and project_id = any ((select projects_to_pull())::text[]);
comment on view removed_subscriptions is
    'This view lists the subscriptions that have been removed, and whether each still has a '
    'secret.';

create view subscription_members with (security_barrier) as
select project_id, subscription_id, task_key, archived from task_scripts
where subscription_id is not null and project_id = any ((select projects_to_pull())::text[]);
comment on view subscription_members is
    'This view lists the tasks of each subscription, and whether each is archived.';

create view runs_whose_logs_stay with (security_barrier) as
select project_id, run_id from (
    select project_id, run_id from runs join tasks using (task_key) where finished_at_ms is null
    union
    select project_id, (
        select run_id from runs where task_key = tasks.task_key and started_at_ms is not null
        order by run_id desc limit 1
    )
    from tasks
) as spared
where project_id = any ((select projects_to_pull())::text[]);
comment on view runs_whose_logs_stay is
    'This view lists the runs whose logs `ql rmlog` spares: the live ones, and each task''s '
    'newest.';

create view next_subscription_ids with (security_barrier) as
select project_id, 1 + greatest(
    (select max(subscription_id) from subscription_revisions where project_id = project.project_id),
    case when project_id in (select project_id from legacy_adoptions) then 1000 else 0 end
) as subscription_id
from projects as project where project_id = any ((select projects_to_pull())::text[]);
comment on view next_subscription_ids is
    'This view gives each Project''s next subscription id. It is well past those of an adopted '
    'panel, which may go on adding its own until the cutover.';

create function begin_new_subscription(event_id uuid, project_id text, operation text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select lock_project(project_id, operation);  -- first, or two at once would choose the same
    select begin_change_set(event_id, project_id, operation, (
        select subscription_id::text from next_subscription_ids where project_id = $2
    ));
$$;
comment on function begin_new_subscription is
    'This routine begins the change set of a new subscription, whose id it chooses as the target.';
