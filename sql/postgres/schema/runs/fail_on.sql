-- Runs that fail by what they print: the pattern of each task, and the news of the lines that match.
--
-- A task's label cronledger/fail-on takes the place of its Project's setting fail-on. Either is a
-- regular expression, or `off`. The node applies it, and brings a digest of the set of lines.

create table told_matches (
    task_key  bigint  not null,
    run_id    bigint  not null,
    digest    bytea   not null,
    has_error boolean not null,
    constraint task_has_one_told_match primary key (task_key),
    constraint match_digest_is_sha256 check (octet_length(digest) = 32)
);
comment on table told_matches is
    'Each row is the set of matching lines that was last told of a task, until the task succeeds. '
    'It outlives the runs, which may be pruned.';
comment on column told_matches.run_id is 'This is the run that printed the lines.';
comment on column told_matches.has_error is
    'This is true if the run''s exit code was not 0, so it may have left accounts undone.';

create function check_pattern() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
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
comment on function check_pattern is
    'This guard checks the form of a task''s or a Project''s pattern. Whether it is a regular '
    'expression, only the node can say.';

create trigger check_pattern after insert on task_revisions
for each row when (strpos(new.labels_json, '"cronledger/fail-on"') > 0)
execute function check_pattern();

create trigger check_pattern before insert on setting_revisions
for each row execute function check_pattern();

create view task_patterns as
select task_key, revision, nullif(coalesce(labels_json::jsonb ->> 'cronledger/fail-on', (
    select value from current_settings where project_id = task.project_id and name = 'fail-on'
)), 'off') as pattern
from task_revisions as task;
comment on view task_patterns is
    'This view gives the pattern that a run of each task''s revision would get now, or null.';

create view runs_just_matched as
select run_id, task_key, project_id, task_id
from runs join tasks using (task_key), clock
where reason = 'output_matched' and finished_at_ms = now_ms;
comment on view runs_just_matched is
    'This view lists the runs that end at this moment with matching lines. A notification may '
    'carry the lines of no other.';

create function finish_matched_run(
    run_id bigint, node text, state text, exit_code integer, digest bytea, lines text
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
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
end $$;
comment on function finish_matched_run is
    'This routine is finish_run for a run that printed matching lines. They are told if they are '
    'news: if the set is another, if an error has come or gone, or if another failure has been '
    'told since.';

create function runs_end_matches() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from told_matches where task_key = new.task_key;
    if found then
        insert into alerts select 'task', project_id, task_id from tasks where task_key = new.task_key
        on conflict do nothing;
    end if;
    return new;
end $$;
comment on function runs_end_matches is
    'This trigger forgets a task''s matching lines when it succeeds. They become the task''s '
    'alert, whose end is then told once.';

create trigger end_matches before update of state on runs
for each row when (new.state = 'succeeded') execute function runs_end_matches();
