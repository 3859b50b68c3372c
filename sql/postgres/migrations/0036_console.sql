-- The console: its users' sessions, and the views that its pages read.
--
-- A session is a user's token. Whoever logs in shows the password to issue_token, and then calls
-- present_token and open_session, in the same transaction.

set local search_path = ql3, pg_temp;

create view current_passwords as
select distinct on (subject_id) subject_id, stretching, second_factor
from password_revisions order by subject_id, revision desc;

create table used_codes (
    subject_id text   collate "C" not null,
    step       bigint not null,
    constraint code_is_used_once primary key (subject_id)
);
comment on table used_codes is 'The half-minute of each user''s last one-time code.';

create function used_codes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- One from a clock that was far ahead must not lock the user out.
    perform refuse('code_is_used_once') from clock
    where old.subject_id <> new.subject_id or old.step between new.step and now_ms / 30000 + 1;
    return new;
end $$;

create trigger guard before update on used_codes
for each row execute function used_codes_guard();
create trigger kept before delete or truncate on used_codes
execute function refuse_change('code_is_used_once');

create table sessions (
    token_digest bytea not null,
    address      text  not null,
    browser      text  not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_is_a_users foreign key (token_digest) references tokens on delete cascade,
    constraint session_texts_are_short
        check (octet_length(address) <= 64 and octet_length(browser) <= 200)
);
comment on table sessions is 'Where a user''s token went, so that the user can tell them apart.';

create function sessions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('session_is_a_users')
    where not exists (
        select from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
    return new;
end $$;

create trigger guard before insert on sessions
for each row execute function sessions_guard();

create function revocations_end_sessions() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from tokens where subject_id = new.subject_id;
    return null;
end $$;

create trigger end_sessions after insert on role_bindings
for each row when (new.state = 'revoked') execute function revocations_end_sessions();

create function password_stretching(login text) returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select stretching from current_passwords where subject_id = login;
$$;
comment on function password_stretching is 'What it takes to turn a password into the secret.';

create function has_passwords() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select exists (select from password_revisions);
$$;

create view own_password with (security_barrier) as
select * from current_passwords where subject_id = (select acting_subject());

create function open_session(address text, browser text, code_step bigint default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into sessions values (presented_digest(), address, browser);
    select refuse('second_factor_is_shown') from own_password, clock
    where second_factor is not null and abs(code_step - now_ms / 30000) <= 1 is not true;
    insert into used_codes select acting_subject(), code_step where code_step is not null
    on conflict (subject_id) do update set step = excluded.step;
$$;
comment on function open_session is
    'The caller has checked the one-time code, and names the half-minute that it was for.';

create view live_sessions with (security_barrier) as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id)
where subject_id = (select acting_subject());
comment on view live_sessions is 'The acting user''s own.';

create function end_session(token_digest bytea) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from tokens where token_digest = $1 and subject_id = acting_subject();
$$;

-- Pages. The views of other roles show every Project; these show those of the acting user.

create view own_projects as
select project_id from allowed_operations('role.read');
comment on view own_projects is 'No app or run has any.';

create view own_settings with (security_barrier) as
select * from current_settings where project_id = any (array(table own_projects));

create view own_secrets with (security_barrier) as
select * from secret_history where project_id = any (array(table own_projects));

create view own_environments with (security_barrier) as
select
    entry.*, exists (select from destroyed_secrets where secret_ref = entry.secret_ref) as is_pruned
from environment_history as entry where project_id = any (array(table own_projects));

create view own_batches with (security_barrier) as
select * from adoption_ledger where project_id = any (array(table own_projects));

create view own_schedulers with (security_barrier) as
select * from living_schedulers
where exists (table own_projects) or exists (select from allowed_operations('metrics.read'));

create view own_clock_fault with (security_barrier) as
select * from clock_fault where exists (table own_projects);

create function audit_page(project_id text, before_audit_key bigint, most integer)
returns setof audit_events
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from audit_events
    where $1 = any (array(table own_projects)) and audit_key < $2
      and (project_id = $1 or project_id is null and subject_id = (select acting_subject()))
    order by audit_key desc limit most;
$$;

create index unsuccessful_runs on runs (run_id)
where state not in ('queued', 'running', 'succeeded');

create function count_runs(project_id text, from_ms bigint, until_ms bigint)
returns table (succeeded bigint, failed bigint)
language sql stable security definer set search_path = ql3, pg_temp set jit = off as $$
    select
        count(*) filter (where state = 'succeeded'),
        count(*) filter (where state in ('failed', 'timed_out', 'lost'))
    from runs
    where finished_at_ms >= from_ms and finished_at_ms < until_ms and task_key in (
        select task_key from tasks where project_id = $1 and $1 = any (array(table own_projects))
    );
$$;

create view task_board with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, number, name, enabled, archived, labels_json,
    spec_json,
    labels_json::jsonb ->> 'qinglong.io/legacy-pinned' = 'true' is true as pinned,
    searched_words(execution) as words,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select from runnable_tasks where task_key = head.task_key offset 0) as runnable,
    (select subscription_id from task_subscriptions where task_key = head.task_key),
    (
        select coalesce(json_agg(array[expression, timezone] order by trigger_no)::text, '[]')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        where task_key = head.task_key and enabled
    ) as schedules_json,
    (
        -- With the offset, or min() would walk every task's triggers in the order of their times.
        select min(due_at_ms)
        from (select due_at_ms from triggers where task_key = head.task_key and enabled offset 0) own
    ) as due_at_ms,
    (
        select max(state) from runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ) as activity,
    (
        select state from runs
        where task_key = head.task_key and state in ('succeeded', 'failed', 'timed_out', 'lost')
        order by task_key desc, run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select started_at_ms from runs where task_key = head.task_key and started_at_ms is not null
        order by task_key desc, run_id desc limit 1
    ) as started_at_ms,
    (
        select coalesce(json_agg(json_build_array(run_id, state))::text, '[]') from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by task_key desc, run_id desc limit 10
        ) as recent
    ) as recent_runs_json
from tasks as head
join task_numbers using (task_key, project_id)
join task_states as task using (task_key, revision)
join execution_revisions as execution using (execution_key)
where head.project_id = any (array(table own_projects));
comment on view task_board is
    'Every task, with all that a list filters, sorts or shows. Each column is worked out only if used.';
