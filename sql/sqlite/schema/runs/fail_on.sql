-- Runs that fail by what they print: the pattern of each task, and the news of the lines that match.
--
-- A task's label cronledger/fail-on takes the place of its Project's setting fail-on. Either is a
-- regular expression, or `off`. The node applies it, and brings a digest of the set of lines.

-- Each row is the set of matching lines that was last told of a task, until the task succeeds. It
-- outlives the runs, which may be pruned.
create table told_matches (
    task_key  integer not null,
    run_id    integer not null,  -- that printed them
    digest    blob    not null,
    has_error integer not null,  -- its exit code was not 0, so it may have left accounts undone
    constraint task_has_one_told_match primary key (task_key),
    constraint match_digest_is_sha256 check (length(digest) = 32)
) strict, without rowid;

create trigger told_matches_guard before insert on told_matches
begin
    select raise(abort, 'task_has_one_told_match') from told_matches where task_key = new.task_key;
end;

create view check_pattern (pattern) as
-- This routine checks the form of a pattern, for the guards. Whether it is a regular expression,
-- only the node can say.
select null where false;

create trigger check_pattern_body instead of insert on check_pattern
begin
    select raise(abort, 'pattern_is_one_short_line')
    where length(new.pattern) not between 1 and 1000 or instr(cast(new.pattern as blob), x'00')
       or new.pattern glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*';
end;

create trigger task_revisions_check_pattern after insert on task_revisions
when instr(new.labels_json, '"cronledger/fail-on"') and json_valid(new.labels_json)
begin insert into check_pattern values (new.labels_json ->> '$."cronledger/fail-on"'); end;

create trigger setting_revisions_check_pattern before insert on setting_revisions
when new.name in (select name from known_settings where kind = 'pattern')
begin insert into check_pattern values (new.value); end;

-- This view gives the pattern that a run of each task's revision would get now, or null.
create view task_patterns as
select task_key, revision, nullif(coalesce(labels_json ->> '$."cronledger/fail-on"', (
    select value from current_settings where project_id = task.project_id and name = 'fail-on'
)), 'off') as pattern
from task_revisions as task;

-- This view lists the runs that end at this moment with matching lines. A notification may carry
-- the lines of no other.
create view runs_just_matched as
select run_id, task_key, project_id, task_id
from runs cross join tasks using (task_key), clock
where reason = 'output_matched' and finished_at_ms = now_ms;

create view finish_matched_run (run_id, node, state, exit_code, digest, lines) as
-- This routine is finish_run for a run that printed matching lines. They are told if they are news:
-- if the set is another, if an error has come or gone, or if another failure has been told since.
select null, null, null, null, null, null where false;

create trigger finish_matched_run_body instead of insert on finish_matched_run
begin
    select raise(abort, 'matched_run_has_failed')
    where (new.state in ('failed', 'timed_out') and new.exit_code is not null) is not true;
    select raise(abort, 'matched_lines_in_range')
    where (length(cast(new.lines as blob)) between 1 and 4096) is not true;
    select raise(abort, 'match_digest_is_sha256') where length(new.digest) is not 32;
    select raise(ignore) where not exists (
        select 1 from runs where run_id = new.run_id and node = new.node and finished_at_ms is null
    );

    delete from told_matches
    where task_key = (select task_key from runs where run_id = new.run_id) and (
        (digest, has_error) <> (new.digest, new.exit_code <> 0)
        or new.state = 'failed' and exists (
            select 1 from tasks cross join alerts using (project_id)
            where task_key = told_matches.task_key and topic = 'task' and subject = task_id
        )
    );
    insert into told_matches
    select distinct task_key, run_id, new.digest, new.exit_code <> 0
    from runs cross join task_channels using (task_key)
    where run_id = new.run_id and task_key not in (select task_key from told_matches);

    -- The lines take the place of the usual message, which the task's alert holds back. The alert
    -- stays only after a time limit, or one dead account would hide every later failure.
    insert into alerts
    select 'task', project_id, task_id from runs cross join tasks as task using (task_key)
    where run_id = new.run_id
      and (new.state = 'failed' or (task_key, run_id) in (select task_key, run_id from told_matches))
      and not exists (
          select 1 from alerts
          where topic = 'task' and project_id = task.project_id and subject = task.task_id
      );
    insert into finish_run values (new.run_id, new.node, new.state, 'output_matched', new.exit_code);
    delete from alerts
    where topic = 'task' and new.state = 'failed' and (project_id, subject) = (
        select project_id, task_id from runs_just_matched where run_id = new.run_id
    );

    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, iif(new.state = 'failed', 'output_matched', 'task_timed_out'),
        task_key, run_id, 'exit code ' || new.exit_code, new.lines, now_ms, now_ms
    from runs cross join told_matches using (task_key, run_id)
    cross join task_channels using (task_key), clock
    where run_id = new.run_id;
end;

-- A success ends the matching lines. They become the task's alert, whose end is then told once.
create trigger runs_end_matches before update of state on runs
when new.state = 'succeeded' and new.task_key in (select task_key from told_matches)
begin
    delete from told_matches where task_key = new.task_key;
    insert into alerts
    select 'task', project_id, task_id from tasks as task
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;
