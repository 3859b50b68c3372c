-- Looking after a store: the console, monitoring, exports and backups.

-- -------------------------------------------------------------------------------------------------
-- The console: its users' sessions, and the views that its pages read.
--
-- A session is a user's token. Whoever logs in shows the password to issue_token, and then calls
-- open_session, in the same transaction.

create view current_passwords as
select subject_id, stretching, second_factor from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id);

create table used_codes (
    -- The half-minute of each user's last one-time code.
    subject_id text    not null,
    step       integer not null,
    constraint code_is_used_once primary key (subject_id)
) strict, without rowid;

create trigger used_codes_guard before insert on used_codes
begin
    select raise(abort, 'code_is_used_once')
    from used_codes, clock
    -- One from a clock that was far ahead must not lock the user out.
    where subject_id = new.subject_id and step between new.step and now_ms / 30000 + 1;
end;

create trigger used_codes_no_update before update on used_codes
begin select raise(abort, 'code_is_used_once'); end;

create trigger used_codes_no_delete before delete on used_codes
begin select raise(abort, 'code_is_used_once'); end;

create table sessions (
    -- Where a user's token went, so that the user can tell them apart.
    token_digest blob not null,
    address      text not null,
    browser      text not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_texts_are_short
        check (length(cast(address as blob)) <= 64 and length(cast(browser as blob)) <= 200)
) strict, without rowid;

create trigger sessions_guard before insert on sessions
begin
    select raise(abort, 'session_is_opened_once')
    from sessions where token_digest = new.token_digest;
    select raise(abort, 'session_is_a_users')
    where not exists (
        select 1 from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
end;

create trigger sessions_no_update before update on sessions
begin select raise(abort, 'session_is_opened_once'); end;

create trigger tokens_take_their_sessions after delete on tokens
begin delete from sessions where token_digest = old.token_digest; end;

create trigger revocations_end_sessions after insert on role_bindings when new.state = 'revoked'
begin delete from tokens where subject_id = new.subject_id; end;

create view open_session (token_digest, address, browser, code_step) as
-- The caller has checked the one-time code, and names the half-minute that it was for.
select null, null, null, null where false;

create trigger open_session_body instead of insert on open_session
begin
    insert into sessions values (new.token_digest, new.address, new.browser);
    select raise(abort, 'second_factor_is_shown')
    from tokens join current_passwords using (subject_id), clock
    where token_digest = new.token_digest and second_factor is not null
      and abs(new.code_step - now_ms / 30000) <= 1 is not true;
    insert or replace into used_codes
    select subject_id, new.code_step from tokens
    where token_digest = new.token_digest and new.code_step is not null;
end;

create view live_sessions as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id);

-- Pages.

create index unsuccessful_runs on runs (run_id)
where state not in ('queued', 'running', 'succeeded');

create view task_board as
-- Every task, with all that a list filters, sorts or shows. Each column is worked out only if used.
select
    head.task_key, head.project_id, head.task_id, number, name, enabled, archived, labels_json,
    spec_json, labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    -- As in task_activity, which has no archived tasks.
    iif(
        kind = 'shell', command,
        'task ' || command || iif(mode = 'plain', '', ' ' || mode)
        || coalesce(' ' || account_variable, '') || coalesce(' ' || account_list, '')
        || coalesce(' ' || (select group_concat(value, ' ') from json_each(args_json)), '')
    ) as words,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select 1 from runnable_tasks where task_key = head.task_key) as runnable,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    iif(enabled, (select min(due_at_ms) from triggers where task_key = head.task_key), null)
        as due_at_ms,
    (
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ) as activity,
    (
        select state from runs
        where task_key = head.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by run_id desc limit 1
    ) as started_at_ms,
    (
        select json_group_array(json_array(run_id, state)) from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by run_id desc limit 10
        )
    ) as recent_runs_json
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
where head.revision = 1 or (select sealed from batches where audit_key = task.audit_key);

-- -------------------------------------------------------------------------------------------------
-- What a monitor reads. None of it holds a command, a task's name or a secret.

create view project_health as
-- One row for each Project. The queue's age is of its oldest run, after any random delay.
with live as (
    select
        project_id, count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued') as since_ms
    from clock, runs indexed by live_runs cross join tasks using (task_key)
    where finished_at_ms is null group by project_id
),
ended as (
    select
        project_id, count(*) filter (where started_at_ms is not null) as runs,
        count(*) filter (where state in ('failed', 'timed_out', 'lost')) as failures
    from runs indexed by runs_by_end cross join tasks using (task_key)
    where finished_at_ms > (select now_ms - 3600000 from clock) group by project_id
),
outbox as (
    select
        project_id, count(*) filter (where state = 'queued') as queued,
        min(queued_at_ms) filter (where state = 'queued') as since_ms,
        count(*) filter (where state = 'given_up') as given_up
    from notifications group by project_id
)
select
    project_id, status,
    (
        select count(*) from tasks as head cross join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    coalesce(queued_runs, 0) as queued_runs, coalesce(running_runs, 0) as running_runs,
    coalesce(abandoned_runs, 0) as abandoned_runs,
    coalesce(max(0, now_ms - live.since_ms), 0) as queue_age_ms,
    (
        select count(*) from schedules cross join tasks using (task_key)
        where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
    ) as late_triggers,
    coalesce(ended.runs, 0) as runs_in_last_hour,
    coalesce(ended.failures, 0) as failures_in_last_hour,
    coalesce(outbox.queued, 0) as queued_notifications,
    coalesce(max(0, now_ms - outbox.since_ms), 0) as outbox_age_ms,
    coalesce(outbox.given_up, 0) as given_up_notifications
from projects as project
cross join clock
left join live using (project_id)
left join ended using (project_id)
left join outbox using (project_id);

create view recent_failures as
-- Of the last 24 hours.
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in ('failed', 'timed_out', 'lost')
  and finished_at_ms > (select now_ms - 86400000 from clock);

-- -------------------------------------------------------------------------------------------------
-- Leaving: a Project's export for the panel, and a backup of the whole store. Both carry secrets
-- out, so each is audited before anything is read.

create view begin_export (event_id, subject_id, project_id) as
select null, null, null where false;

create trigger begin_export_body instead of insert on begin_export
begin
    insert into record_decision
    values (new.event_id, 'project.export', new.project_id, new.subject_id, null);
end;

create view begin_backup (event_id, subject_id) as
select null, null where false;

create trigger begin_backup_body instead of insert on begin_backup
begin
    insert into record_decision values (new.event_id, 'store.backup', null, new.subject_id, null);
end;

create view tasks_to_export as
-- Every task, archived or not, with its triggers' specs and the panel's row that it came from.
select
    task.project_id, number, name, enabled, archived, labels_json, spec_json,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (
        select json_group_array(spec_json || '')  -- as texts, and not as nested JSON
        from (
            select spec_json
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms
from task_numbers
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key
where (select sealed from batches where audit_key = task.audit_key);
