-- Pulling subscriptions. An attempt is the right to pull one, for a while. One that finds something
-- new adds a row to the ledger of pulls, in the change set that adds and retires its tasks.
--
--   begin_pull                    on its own, so that nobody else pulls that subscription
--   begin_change_set, plan_pull   decides what becomes of each task, in pull_changes
--   copy tasks_to_add and tasks_to_change, adding the ids and digests
--   seal_change_set               refuses unless all of that was done, and nothing else
--   finish_pull                   on its own, once the files are in place

create view subscription_heads as
select * from subscription_history as subscription
where not removed and revision = (
    select max(revision) from subscription_history
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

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
        )
    );
end;

-- Attempts.

create table pull_attempts (
    attempt_id      integer constraint attempt_id_is_unique primary key autoincrement,
    project_id      text    not null,
    subscription_id integer not null,
    state           text    not null,
    node            text,
    lease_until_ms  integer,
    stop_requested  integer not null default false,
    started_at_ms   integer,
    finished_at_ms  integer,
    commit_id       text,     -- the one that it installed, or that waits
    pull_no         integer,  -- whose files were in place when it ended
    error           text,
    constraint attempt_fields_match_state check (
        case
            when state = 'queued' then coalesce(node, started_at_ms, finished_at_ms) is null
            when state = 'running' then finished_at_ms is null and lease_until_ms is not null
            else state in ('pulled', 'unchanged', 'waiting', 'failed', 'cancelled')
                and finished_at_ms is not null and (error is not null) = (state = 'failed')
        end
    ),
    -- A code, so that no URL can be kept here.
    constraint attempt_error_is_a_code
        check (error not glob '*[^a-z_]*' and length(cast(error as blob)) <= 60)
) strict;

create index attempts_of_subscription on pull_attempts (project_id, subscription_id);

create trigger pull_attempts_guard before insert on pull_attempts
begin
    select raise(abort, 'attempt_id_is_unique')
    from pull_attempts where attempt_id = new.attempt_id;
    select raise(abort, 'attempt_has_a_subscription')
    where not exists (
        select 1 from subscription_heads join projects using (project_id)
        where project_id = new.project_id and subscription_id = new.subscription_id
          and status = 'active'
    );
    select raise(abort, 'pull_runs_alone') from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and finished_at_ms is null;
end;

create trigger pull_attempts_update_guard before update on pull_attempts
begin
    select raise(abort, 'finished_attempt_is_final')
    where old.finished_at_ms is not null or new.state in ('queued', 'running')
      and (new.project_id, new.subscription_id, new.state)
          <> (old.project_id, old.subscription_id, old.state);
end;

create view last_attempts as
-- Of each subscription, the newest that came to an end of its own.
select * from pull_attempts as attempt
where attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and finished_at_ms is not null and state <> 'cancelled'
);

-- The ledger.

create table pulls (
    project_id      text    not null,
    subscription_id integer not null,
    pull_no         integer not null,
    commit_id       text    not null,
    folder          text    not null,  -- among the scripts. Empty for a single file.
    content_digest  blob    not null,  -- of the commit, the files, the scripts and the switches
    script_count    integer not null,
    audit_key       integer not null,
    constraint pulls_are_consecutive primary key (project_id, subscription_id, pull_no),
    constraint commit_id_is_sha1
        check (length(cast(commit_id as blob)) = 40 and commit_id not glob '*[^0-9a-f]*'),
    constraint pull_scripts_within_limit check (script_count between 0 and 20000)
) strict, without rowid;

create index pulls_of_batch on pulls (audit_key);

create view pull_history as
select
    pull.*, event.subject_id as pulled_by, event.occurred_at_ms as pulled_at_ms,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'add')
        as added,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'archive')
        as retired,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'restore')
        as restored
from pulls as pull join audit_events as event using (audit_key)
where exists (select 1 from change_sets where audit_key = pull.audit_key);

create view last_pulls as
select * from pull_history as pull
where pull_no = (
    select max(pull_no) from pull_history
    where project_id = pull.project_id and subscription_id = pull.subscription_id
);

create view open_pull as
select pull.*, operation from open_batch join pulls as pull using (audit_key);

create trigger pulls_guard before insert on pulls
begin
    select raise(abort, 'pulls_are_consecutive')
    where exists (select 1 from pulls where audit_key = new.audit_key) or new.pull_no <> (
        select count(*) + 1 from pulls
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('subscription.pull', 'subscription.refresh')
          and target = cast(new.subscription_id as text)
    );
    select case
        when new.content_digest = last.content_digest then raise(abort, 'pull_brings_news')
        when is_held and new.commit_id <> pinned_commit or needs_review
            and new.commit_id not in (coalesce(pinned_commit, ''), coalesce(last.commit_id, ''))
            then raise(abort, 'commit_is_approved')
        -- Before the first pull, the adopted tasks tell how many there were.
        when new.script_count = 0 and coalesce(last.script_count, (
            select count(*) from task_scripts
            where project_id = new.project_id and subscription_id = new.subscription_id
              and not archived
        )) > 1 then raise(abort, 'pull_finds_scripts')
    end
    from subscription_heads left join last_pulls as last using (project_id, subscription_id)
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

create trigger pulls_no_update before update on pulls
begin select raise(abort, 'pulls_append_only'); end;

create trigger pulls_no_delete before delete on pulls
begin select raise(abort, 'pulls_append_only'); end;

create table subscription_scripts (
    -- Every script that a pull has found, as its header was last read.
    project_id      text    not null,
    subscription_id integer not null,
    script          text    not null,  -- its path among the scripts
    task_id         text    not null,  -- for its task, should it need one
    name            text    not null,
    schedule        text,              -- null if it cannot be read
    last_pull_no    integer not null,
    constraint script_is_listed_once primary key (project_id, subscription_id, script)
) strict, without rowid;

create trigger subscription_scripts_guard before insert on subscription_scripts
begin
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
end;

create trigger subscription_scripts_update_guard before update on subscription_scripts
begin
    select raise(abort, 'scripts_are_kept')
    where (new.project_id, new.subscription_id, new.script)
        <> (old.project_id, old.subscription_id, old.script);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
end;

create trigger subscription_scripts_no_delete before delete on subscription_scripts
begin select raise(abort, 'scripts_are_kept'); end;

create table pulled_files (
    -- Every content that a pull has put at a path. Any other that is found there is the owner's.
    project_id      text    not null,
    subscription_id integer not null,
    path            text    not null,
    digest          text    not null,  -- git's, of the blob
    constraint file_is_listed_once primary key (project_id, subscription_id, path, digest)
) strict, without rowid;

create trigger pulled_files_guard before insert on pulled_files
begin
    select raise(abort, 'file_is_listed_once') from pulled_files
    where (project_id, subscription_id, path, digest)
        = (new.project_id, new.subscription_id, new.path, new.digest);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id)
        not in (select project_id, subscription_id from open_pull);
    select raise(abort, 'path_stays_among_the_scripts')
    where new.path glob '[/-]*' or instr('/' || new.path || '/', '/../');
end;

create trigger pulled_files_no_update before update on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

create trigger pulled_files_no_delete before delete on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

-- Reconciling.

create view task_words as
-- Each task's line as words between spaces, with paths from the scripts folder.
select *, replace(replace(replace(
    ' ' || spaced || ' ', ' /ql/data/scripts/', ' '), ' /ql/scripts/', ' '), ' ./', ' '
) as words
from (
    select
        head.task_key, head.project_id, head.task_id, link.subscription_id,
        link.script as linked_script, archived, kind, args_json,
        archived and operation glob 'subscription.*' as is_retired,
        iif(kind = 'direct', command, replace(replace(replace(replace(replace(replace(replace(
            replace(command, char(9), ' '), char(10), ' '), '"', ' '), '''', ' '), ';', ' '),
            '&', ' '), '|', ' '), '>', ' '
        )) as spaced
    from tasks as head
    cross join task_states as task using (task_key, revision)
    cross join execution_revisions using (execution_key)
    cross join audit_events as event on event.audit_key = task.audit_key
    cross join task_subscriptions as link on link.task_key = head.task_key
);

create view task_scripts as
-- The script that each task starts with, and whether it was a subscription that archived it.
select
    task_key, project_id, task_id, subscription_id, linked_script, archived, is_retired, kind,
    case
        when kind = 'direct' then substr(words, 2, length(words) - 2)
        -- What follows `task` and its -m, in a line that is kept whole.
        when words glob ' task *' then substr(rest, 1, instr(rest, ' ') - 1)
        else ''
    end as script,
    -- Where it may name others, as in `node x.js` or `sleep 9; task x.js`.
    iif(kind = 'direct', replace(replace(replace(
        args_json, '"/ql/data/scripts/', ' '), '"/ql/scripts/', ' '), '"', ' '
    ), words) as words
from (
    select *, ltrim(
        substr(words, iif(words glob ' task -m *', 10 + instr(substr(words, 10), ' '), 7))
    ) as rest
    from task_words
);

create view changes_due as
-- What the open pull is to do. A task that is there keeps its name, schedule and all else.
with pull as materialized (
    select
        project_id, subscription_id, pull_no, folder,
        coalesce(adds_tasks, (
            select value = 'true' from current_settings
            where project_id = head.project_id and name = 'pull-adds-tasks'
        )) as adds,
        coalesce(archives_tasks, (
            select value = 'true' from current_settings
            where project_id = head.project_id and name = 'pull-archives-tasks'
        )) as archives
    from open_pull join subscription_heads as head using (project_id, subscription_id)
),
task as materialized (
    select
        task.*, task.subscription_id is pull.subscription_id as is_ours,
        listed.last_pull_no is pull_no as is_present,
        listed.last_pull_no is pull_no - 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        substr(task.script, 1, length(folder) + 1) = folder || '/' and (
            kind = 'direct' or substr(task.script, length(folder) + 1) glob '*.*'
                and task.script not glob '*[$*\]*'
        ) as is_in_folder
    from pull
    cross join task_scripts as task using (project_id)
    left join subscription_scripts as listed
        on listed.project_id = pull.project_id and listed.subscription_id = pull.subscription_id
       and listed.script = task.script
),
line as materialized (
    select words from pull, task
    where instr(words, iif(folder = '', 'raw_', folder)) > 0 and (is_ours or not is_retired)
)
select 'add' as change, script, task_id
from pull cross join subscription_scripts using (project_id, subscription_id)
where adds and last_pull_no = pull_no and schedule is not null
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where instr(words, ' ' || script || ' ') > 0)
union all
select 'archive', script, task_id from pull, task
where archives and not archived and not is_present and case
    when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
    else task.subscription_id is null and has_just_gone
end
union all
select 'restore', script, task_id from pull, task
where adds and is_ours and is_retired and is_present
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
group by script;

create table pull_changes (
    audit_key integer not null,
    task_id   text    not null,
    change    text    not null,
    script    text    not null,
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known check (change in ('add', 'archive', 'restore', 'recognise'))
) strict, without rowid;

create trigger pull_changes_guard before insert on pull_changes
begin
    select raise(abort, 'pull_changes_a_task_once')
    from pull_changes where audit_key = new.audit_key and task_id = new.task_id;
    select raise(abort, 'write_is_in_open_batch')
    where new.audit_key not in (select audit_key from open_pull);
    -- Only a script that has gone loses its task, and only one that is there gets one.
    select raise(abort, 'pull_change_fits_its_script') from open_pull as pull
    where (new.change = 'archive') = exists (
        select 1 from subscription_scripts
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and script = new.script and last_pull_no = pull.pull_no
    ) or new.change in ('archive', 'restore', 'recognise') and new.script is not (
        select script from task_scripts where project_id = pull.project_id and task_id = new.task_id
    );
end;

create trigger pull_changes_no_update before update on pull_changes
begin select raise(abort, 'pull_changes_append_only'); end;

create trigger pull_changes_no_delete before delete on pull_changes
begin select raise(abort, 'pull_changes_append_only'); end;

create view tasks_to_add as
select
    pull.project_id, task_id, script, name,
    json_object(
        'accountList', null, 'accountVariable', null, 'afterHook', null, 'args', json_array(),
        'beforeHook', null, 'command', script, 'kind', 'direct', 'logName', null, 'mode', 'plain',
        'overlap', 'skip', 'timeoutMs', null, 'workDir', null
    ) as spec_json,
    json_object(
        'expression', schedule, 'kind', 'cron', 'misfirePolicy', 'skip',
        'timezone', (
            select timezone from project_timezones
            where project_id = (select project_id from open_pull)
        )
    ) as trigger_json
from open_pull as pull
cross join pull_changes using (audit_key)
cross join subscription_scripts using (project_id, subscription_id, script, task_id)
where change = 'add';

create view plan_pull (attempt_id, commit_id, folder, content_digest, scripts_json, files_json) as
-- In the open change set. A script is [path, task id, name, schedule], and a file [path, digest].
select null, null, null, null, null, null where false;

create trigger plan_pull_body instead of insert on plan_pull
begin
    insert into pulls
    select
        project_id, subscription_id,
        (
            select count(*) + 1 from pulls
            where project_id = attempt.project_id and subscription_id = attempt.subscription_id
        ),
        new.commit_id, new.folder, new.content_digest, json_array_length(new.scripts_json),
        coalesce((select audit_key from open_batch), 0)
    from pull_attempts as attempt, clock
    where attempt_id = new.attempt_id and state = 'running' and lease_until_ms >= now_ms;
    select raise(abort, 'pull_holds_its_lease') where changes() = 0;

    insert into subscription_scripts
    select project_id, subscription_id, value ->> 0, value ->> 1, value ->> 2, value ->> 3, pull_no
    from open_pull, json_each(new.scripts_json) where true
    on conflict do update
    set name = excluded.name, schedule = excluded.schedule, last_pull_no = excluded.last_pull_no;
    insert into pulled_files
    select project_id, subscription_id, value ->> 0, value ->> 1
    from open_pull, json_each(new.files_json)
    where (project_id, subscription_id, value ->> 0, value ->> 1) not in pulled_files;
    select raise(abort, 'path_stays_among_the_scripts') from json_each(new.scripts_json)
    where value ->> 0 not in (select value ->> 0 from json_each(new.files_json));

    insert into pull_changes
    select (select audit_key from open_pull), task_id, change, script from changes_due;
    insert into link_task
    select task_id, pull_changes.script
    from open_pull as pull cross join pull_changes using (audit_key)
    cross join tasks using (project_id, task_id)
    where (select subscription_id from task_subscriptions where task_key = tasks.task_key) is null;
end;

create trigger change_sets_carry_out_their_pull before insert on change_sets
when exists (select 1 from open_pull)
  or exists (select 1 from open_batch where operation = 'subscription.refresh')
begin
    select raise(abort, 'pull_is_carried_out')
    where not exists (select 1 from open_pull) or new.task_count <> (
        select count(*) from pull_changes where audit_key = new.audit_key and change <> 'recognise'
    ) or new.task_count <> (
        select count(*)
        from task_states as task cross join pull_changes using (audit_key, task_id)
        where audit_key = new.audit_key and case change
            when 'add' then revision = 1 and not archived and script
                = (select command from execution_revisions where execution_key = task.execution_key)
            else exists (
                select 1 from task_transitions as due
                where task_key = task.task_key and revision = task.revision - 1
                  and due.change = pull_changes.change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
            )
        end
    );
end;

create trigger runs_note_their_commit after update of state on runs
when new.state = 'running' and old.state = 'queued' and exists (select 1 from pulls)
begin
    update runs set commit_id = (
        select commit_id
        from task_subscriptions join pull_history using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    )
    where run_id = new.run_id;
end;

-- What is worth telling.

create view subscription_captions as
-- As a notification names each.
select
    project_id, subscription_id,
    subscription_id || coalesce(' (' || substr(name, 1, 60) || ')', '') as caption
from subscription_revisions as subscription
where revision = (
    select max(revision) from subscription_revisions
    where project_id = subscription.project_id and subscription_id = subscription.subscription_id
);

create trigger pulls_tell after insert on change_sets
begin
    insert into queue_notice
    select
        project_id, 'pull_changed_tasks',
        printf('%s: %d added, %d retired: ', caption, added + restored, retired) || (
            select group_concat(iif(change = 'archive', '-', '+') || script, ' ') from (
                select * from pull_changes
                where audit_key = new.audit_key and change <> 'recognise' limit 10
            )
        )
    from pull_history join subscription_captions using (project_id, subscription_id)
    where audit_key = new.audit_key and added + restored + retired > 0;
end;

create trigger pull_attempts_tell before update of state on pull_attempts
when new.state in ('failed', 'waiting') and not exists (
    select 1 from last_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and commit_id is new.commit_id
)
begin
    insert into queue_notice
    select
        project_id, 'pull_' || new.state,
        caption || ': ' || coalesce(new.error, substr(new.commit_id, 1, 12))
    from subscription_captions
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

-- Routines.

create view request_pulls (event_id, subject_id, project_id, operation, target, ids_json) as
-- subscription.start queues an attempt for any `serve`, and subscription.stop ends those that live.
select null, null, null, null, null, null where false;

create trigger request_pulls_body instead of insert on request_pulls
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in ('subscription.start', 'subscription.stop');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
    insert into pull_attempts (project_id, subscription_id, state)
    select project_id, subscription_id, 'queued'
    from current_authority as authority join subscription_heads using (project_id)
    where authority.operation = 'subscription.start'
      and subscription_id in (select value from json_each(new.ids_json))
      and (project_id, subscription_id)
          not in (select project_id, subscription_id from pull_attempts where state = 'queued');
    update pull_attempts
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null)
    where finished_at_ms is null and subscription_id in (select value from json_each(new.ids_json))
      and project_id
          = (select project_id from current_authority where operation = 'subscription.stop');
end;

create view begin_pull (project_id, subscription_id, node, after_attempt_id) as
-- With after_attempt_id, it does nothing if another node has begun one since.
select null, null, null, null where false;

create trigger begin_pull_body instead of insert on begin_pull
when not exists (
    select 1 from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and started_at_ms is not null and attempt_id > new.after_attempt_id
)
begin
    update pull_attempts set state = 'failed', error = 'pull_was_cut_off', finished_at_ms = now_ms
    from clock
    where state = 'running' and now_ms not between started_at_ms and lease_until_ms
      and project_id = new.project_id and subscription_id = new.subscription_id;
    insert into pull_attempts (
        project_id, subscription_id, state, node, started_at_ms, lease_until_ms
    )
    select
        new.project_id, new.subscription_id, 'running', new.node, now_ms, now_ms + 60000 + (
            select cast(value as integer) from current_settings
            where project_id = new.project_id and name = 'pull-time-limit'
        )
    from clock;
    -- This one answers any request, and the newest fifty are kept.
    delete from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id and (
        state = 'queued' or attempt_id not in (
            select attempt_id from pull_attempts
            where project_id = new.project_id and subscription_id = new.subscription_id
            order by attempt_id desc limit 50
        )
    );
end;

create view finish_pull (node, state, commit_id, error) as
-- A node has one attempt. Whoever finds the node dead may end it too.
select null, null, null, null where false;

create trigger finish_pull_body instead of insert on finish_pull
begin
    update pull_attempts
    set state = new.state, commit_id = new.commit_id, error = new.error,
        finished_at_ms = (select now_ms from clock),
        pull_no = (
            select pull_no from last_pulls
            where project_id = pull_attempts.project_id
              and subscription_id = pull_attempts.subscription_id
              and new.state in ('pulled', 'unchanged', 'waiting')
        )
    where node = new.node and state = 'running';
end;

-- Views to read.

create view attempt_history as
select * from pull_attempts;

create view script_history as
select * from subscription_scripts;

create view pulled_file_history as
select * from pulled_files;

create view scripts_to_remove as
-- Those whose tasks were retired since the files were last known to be in place.
select project_id, subscription_id, script
from pulls as pull cross join pull_changes using (audit_key)
where change = 'archive' and audit_key in (select audit_key from change_sets) and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
);

create view pull_change_history as
select project_id, subscription_id, pull_no, task_id, change, script
from pulls cross join pull_changes using (audit_key)
where audit_key in (select audit_key from change_sets);

create view subscription_overview as
select
    head.project_id, head.subscription_id, head.revision, legacy_created_at, name, alias, spec_json,
    adds_tasks, archives_tasks, is_pulled, needs_review, is_held, pinned_commit,
    pull.pull_no, pull.commit_id, pull.content_digest, pull.pulled_at_ms,
    last.state as last_state, last.error as last_error,
    (
        select iif(state = 'waiting' and commit_id is not pull.commit_id, commit_id, null)
        from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and pull_attempts.commit_id is not null
        order by attempt_id desc limit 1
    ) as waiting_commit,
    coalesce((
        select max(state) from pull_attempts  -- running sorts after queued
        where project_id = head.project_id and subscription_id = head.subscription_id
          and finished_at_ms is null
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
    head.created_at_ms as revised_at_ms
from subscription_heads as head
left join last_pulls as pull using (project_id, subscription_id)
left join last_attempts as last using (project_id, subscription_id);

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

create view subscription_members as
select project_id, subscription_id, task_key, archived
from task_scripts where subscription_id is not null;

create view runs_whose_logs_stay as
-- `ql rmlog` spares those that live, and each task's newest.
select project_id, run_id from runs join tasks using (task_key) where finished_at_ms is null
union
select project_id, (
    select run_id from runs where task_key = tasks.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
from tasks;

create view next_subscription_ids as
-- Well past those of an adopted panel, which may go on adding its own until the cutover.
select project_id, 1 + max(
    (
        select coalesce(max(subscription_id), 0) from subscription_revisions
        where project_id = project.project_id
    ),
    iif(project_id in (select project_id from legacy_adoptions), 1000, 0)
) as subscription_id
from projects as project;

create view pull_schedules as
-- What a node needs to tell when each is due. An attempt that was cut off is made again, once.
select
    head.project_id, head.subscription_id,
    iif(is_pulled and enabled, schedule, null) as schedule,
    (select timezone from project_timezones where project_id = head.project_id) as timezone,
    coalesce(newest.attempt_id, 0) as attempt_id,
    coalesce(newest.started_at_ms, head.created_at_ms) as since_ms,
    iif(newest.state = 'running', newest.lease_until_ms, null) as lease_until_ms,
    exists (
        select 1 from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
    ) or is_pulled and enabled and newest.error is 'pull_was_cut_off' and (
        select error from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and attempt_id < newest.attempt_id
        order by attempt_id desc limit 1
    ) is not 'pull_was_cut_off' as is_wanted,
    (select secret_ref from current_environments where project_id = head.project_id) as envs_ref
from subscription_heads as head
left join pull_attempts as newest on newest.attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = head.project_id and subscription_id = head.subscription_id
      and started_at_ms is not null
)
where head.project_id in (select project_id from projects where status = 'active');
