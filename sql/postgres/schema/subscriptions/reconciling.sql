-- What a pull does to its subscription's tasks: which it adds, archives, restores, moves,
-- recognises or schedules.

create table pull_changes (
    audit_key     bigint not null,
    task_id       text   collate "C" not null,
    change        text   not null,
    script        text   collate "C" not null,
    schedule_from text,
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move', 'schedule')),
    constraint schedule_source_is_known check (schedule_from in ('header', 'default', 'none'))
);
comment on table pull_changes is
    'Each row says what a pull did to one task: add, archive, restore, move, recognise or '
    'schedule.';
comment on column pull_changes.schedule_from is
    'This says where the task''s new schedule came from. It is null if the pull left the schedule '
    'alone, or if release 0.2.0 added the task.';

create function pull_changes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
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
comment on function pull_changes_guard is
    'This guard checks that each change belongs to the open pull, and that a task is archived '
    'only if its script has gone.';

create trigger guard after insert on pull_changes referencing new table as added
execute function pull_changes_guard();

create trigger append_only before update or delete or truncate on pull_changes
execute function refuse_change();

create function change_sets_carry_out_their_pull() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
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
comment on function change_sets_carry_out_their_pull is
    'This guard refuses to seal a pull''s change set unless it did all that pull_changes planned, '
    'and nothing else.';

create trigger of_a_pull before insert on change_sets
for each row execute function change_sets_carry_out_their_pull();

create view task_scripts as
select
    head.task_key, head.project_id, head.task_id, link.subscription_id,
    -- A pull that moves a task gives it the script's new path.
    case when link.script is not null then coalesce((
        select script from task_revisions as revised, lateral (
            select script from pull_changes
            where audit_key = revised.audit_key and task_id = revised.task_id offset 0
        ) as planned
        where task_key = head.task_key order by revision desc limit 1
    ), link.script) end collate "C" as linked_script,
    -- By the revision that archived it, since a move may have come after.
    case when archived then (
        select operation like 'subscription.%'
        from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1 + (
            select coalesce(max(revision), 0) from task_states
            where task_key = head.task_key and not archived
        )
    ) else false end as is_retired,
    archived, kind, spec_json,
    regexp_replace(
        case kind
            when 'direct' then command
            else coalesce(
                substring(command from '^task\s+(?:-m \S+\s+)?["'']?([^\s"'';&|>]+)'), ''
            )
        end,
        '^(/ql(/data)?/scripts|\.)/', ''
    ) collate "C" as script,
    -- Where it may name others, as in `node x.js` or `sleep 9; task x.js`.
    regexp_replace(
        case kind when 'direct' then args_json else ' ' || command || ' ' end,
        '[\s"'';&|>]((/ql(/data)?/scripts|\.)/)?', ' ', 'g'
    ) collate "C" as words
from tasks as head
join task_states as task using (task_key, revision)
join execution_revisions using (execution_key)
join task_subscriptions as link on link.task_key = head.task_key;
comment on view task_scripts is
    'This view shows the script that each task starts with, and whether a subscription archived '
    'the task.';

create view pull_rules with (security_barrier) as
select
    project_id, subscription_id,
    coalesce(adds_tasks, setting.adds = 'true') as adds,
    coalesce(archives_tasks, setting.archives = 'true') as archives,
    coalesce(nullif(head.extensions, ''), setting.extensions) as extensions,
    default_schedule, cast(time_limit_ms as bigint) as time_limit_ms
from subscription_heads as head
join (
    select
        project_id,
        max(value) filter (where name = 'pull-adds-tasks') as adds,
        max(value) filter (where name = 'pull-archives-tasks') as archives,
        max(value) filter (where name = 'pull-extensions') as extensions,
        max(value) filter (where name = 'default-schedule') as default_schedule,
        max(value) filter (where name = 'pull-time-limit') as time_limit_ms
    from current_settings group by project_id
) as setting using (project_id)
where project_id = any ((select projects_to_pull())::text[]);
comment on view pull_rules is
    'This view says how each subscription is pulled: by its own choices, or else by the settings.';

create view changes_due as
with pull as materialized (
    select audit_key, project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
placed as materialized (select * from pull_tasks),
task as materialized (
    select
        *, last_pull_no = pull_no as is_present,
        last_pull_no = pull_no - 1 and pull_no > 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        starts_with(script, folder || '/') and (
            kind = 'direct' or substr(script, length(folder) + 1) like '%.%' and script !~ '[$*\\]'
        ) as is_in_folder
    from (
        select *, greatest(coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = placed.script
        ), 0), coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = old_script and old_script <> placed.script
        ), 0)) as last_pull_no  -- or 0, if it was never listed
        from placed offset 0
    ) as listed
),
line as materialized (
    select words from task
    where strpos(words, coalesce(nullif(folder, ''), 'raw_')) > 0 and (is_ours or not is_retired)
),
verdict as materialized (
    select task_key, task_id, script, linked_script, archived, case
        when archives and not archived and not is_present and follows and case
            when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
            else has_just_gone
        end
        -- One that the owner has restored since its script went is theirs.
        and not exists (
            select from task_states as archival
            join task_revisions as next
                on next.task_key = archival.task_key and next.revision = archival.revision + 1
            where archival.task_key = task.task_key and archival.archived and next.audit_key > (
                select audit_key from pulls
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and pull_no = last_pull_no + 1
            )
        ) then 'archive'
        when adds and is_ours and is_retired and is_present and script not in (
            select script from task where is_ours and not archived and script = linked_script
        ) then 'restore'
        when follows and (
            script <> old_script or linked_script <> old_linked_script
            or strpos(replace(replace(spec_json, '"', '/'), ' ', '/'), old_folder || '/') > 0
            or has_words and exists (
                select from pull_moves
                where audit_key = pull.audit_key and not is_folder
                  and strpos(words, ' ' || old_path || ' ') > 0
            )
        ) then 'move'
    end as change
    from pull, task
),
stand_in as materialized (
    select task_key, schedule_from from pull join stand_in_schedules using (project_id, subscription_id)
),
-- With no join of two such lists, which the planner takes for short and compares row by row.
scheduled as materialized (
    select *, case
        when script = linked_script and (not archived or change = 'restore')
            and task_key in (select task_key from stand_in)
        then (select schedule_from from schedules_due where script = verdict.script)
    end as due_from
    from verdict
),
rescheduled as materialized (
    select *, case
        when due_from is not null and (task_key, due_from) not in (table stand_in) then due_from
    end as schedule_from
    from scheduled
)
select 'add' as change, script, schedule_from, task_id || case
    -- The task that was first made for this path may have moved on.
    when exists (select from tasks where project_id = pull.project_id and task_id = listed.task_id)
    then '-' || pull_no else ''
end as task_id
from pull cross join schedules_due as listed
where adds and task_id <> ''
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select from line where strpos(words, ' ' || script || ' ') > 0)
  and not exists (
      select from pull_moves where audit_key = pull.audit_key and new_path = script and (
          folder <> '' or exists (select from line where strpos(words, ' ' || old_path || ' ') > 0)
              and not is_shared
      )
  )
union all
select
    coalesce(change, 'schedule'),
    case change when 'move' then coalesce(linked_script, script) else script end,
    schedule_from, task_id
from rescheduled where change is not null or schedule_from is not null
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, null, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
  and task_id not in (select task_id from verdict where change is not null)
group by script;
comment on view changes_due is
    'This view lists the changes that the open pull is to make to tasks. A task that is there '
    'keeps its name and all else, and its schedule unless that is in stand_in_schedules.';

create function add_pulled_tasks(pull open_pull) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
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
comment on function add_pulled_tasks is
    'This routine writes the tasks that a pull plans to add.';

create function reconcile_pull(
    attempt_id bigint, commit_id text, folder text, content_digest bytea,
    scripts_json jsonb, files_json jsonb
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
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
end $$;
comment on function reconcile_pull is
    'This routine brings a subscription''s tasks in line with a pull, in the open change set. A '
    'file is [path, digest]. A script is [path, task id, name, schedule], and then, if git takes '
    'it for a renamed one, the old path and their likeness in percent. The schedule is empty if '
    'the script names none, and null if it cannot be read.';

create view pull_change_history with (security_barrier) as
select project_id, subscription_id, pull_no, task_id, change, script
from pulls join pull_changes using (audit_key)
where project_id = any ((select projects_to_pull())::text[]);
comment on view pull_change_history is
    'This view shows what each pull did to each task, for the subscriptions that the caller may '
    'read.';
