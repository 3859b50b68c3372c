-- Sandboxes, retries, followers and missing libraries of runs, and what is told about runs.
-- A table whose CHECKs or columns change is copied and made anew.

create table former_runs as select * from runs;
update sqlite_sequence set name = 'former_runs' where name = 'runs';
drop table runs;

create table runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request behind it, if there is one
    scheduled_at_ms  integer not null,
    admitted_at_ms   integer not null,
    state            text    not null,
    reason           text,
    node             text,              -- the process that has it
    lease_until_ms   integer,
    stop_requested   integer not null default false,
    secret_ref       text,              -- the environment that it got
    started_at_ms    integer,
    finished_at_ms   integer,
    exit_code        integer,
    delayed_until_ms integer,           -- it stays queued until then
    passed_over      integer,           -- how many occurrences after it got no row
    may_live_until_ms integer,          -- of a lost run: by then its node has stopped it
    commit_id        text,              -- of its subscription, when it started
    sandbox          text,              -- that it started in
    attempt          integer not null default 1,
    after_run_id     integer,           -- the failure that it retries, or the success that it follows
    missing_kind     text,              -- of the library for which it failed
    -- A script chooses it, so it is never a URL, a path, a file, an option or a version. With
    -- six digits it is more likely a token or a telephone's number.
    missing_library  text constraint missing_library_is_a_registry_name check (
        (missing_kind is null) = (missing_library is null)
        and length(cast(missing_library as blob)) = length(missing_library)
        and missing_library not glob '*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*'
        and length(missing_library) <= 64 and case
            when missing_library is null then true
            when missing_library glob '*.tgz' or missing_library glob '*.tar'
                or missing_library glob '*.tar.gz' then false
            when missing_kind = 'python'
                then missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9-]*'
            when missing_kind <> 'node' then false
            when missing_library glob '@[a-z0-9]*/[a-z0-9]*'
                then missing_library not glob '*/*/*' and missing_library not glob '@*[^a-z0-9._/-]*'
            else missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9._-]*'
        end
    ),
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            when 'retry' then trigger_no is null
            when 'follow' then trigger_no is null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
        and (after_run_id is not null) = (cause in ('retry', 'follow'))
        and case cause when 'retry' then attempt > 1 else attempt = 1 end
    ),
    constraint run_fields_match_state check (
        (finished_at_ms is null) = (state in ('queued', 'running'))
        and (lease_until_ms is not null) = (finished_at_ms is null and node is not null)
        and case
            when state in ('running', 'succeeded', 'failed', 'timed_out')
                then started_at_ms is not null and node is not null
            when state in ('queued', 'missed', 'skipped') then started_at_ms is null
            else true
        end
    ),
    constraint exit_code_matches_state check (
        case
            when state = 'succeeded' then coalesce(exit_code = 0, false)
            when state = 'failed' then coalesce(exit_code <> 0, false) or reason is not null
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint run_waits_out_its_delay check (
        delayed_until_ms is null
        or cause in ('schedule', 'retry') and started_at_ms >= delayed_until_ms
    ),
    constraint key_is_positive check (run_id >= 1)
) strict;

update sqlite_sequence set name = 'runs' where name = 'former_runs';
insert into runs select *, null, 1, null, null, null from former_runs;
drop table former_runs;

create index runs_lacking_a_library on runs (task_key, run_id) where missing_library is not null;
create unique index occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';
create unique index failure_is_retried_once on runs (after_run_id) where cause = 'retry';
create unique index success_is_followed_once on runs (after_run_id, task_key) where cause = 'follow';
create index runs_of_task on runs (task_key);
create index live_runs on runs (task_key, state) where finished_at_ms is null;
create index runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;
create index lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;
create index unsuccessful_runs on runs (run_id, state)
where state not in ('queued', 'running', 'succeeded');
create index links_by_followed_task
on task_revisions (project_id, cast(labels_json ->> '$."cronledger/follows"' as text))
where instr(labels_json, '"cronledger/follows":');

create table task_durations (
    task_key       integer constraint task_has_one_duration primary key,
    longest_ms     integer,                     -- of the runs that exited with 0
    hangs_in_a_row integer not null default 0,  -- among its last runs
    last_hang_ms   integer                      -- how long the last of those took
) strict;

insert into task_durations (task_key, longest_ms)
select task_key, max(finished_at_ms - started_at_ms) from runs
where state = 'succeeded' and finished_at_ms >= started_at_ms group by task_key;

create table told_matches (
    task_key  integer not null,
    run_id    integer not null,  -- that printed them
    digest    blob    not null,
    has_error integer not null,  -- its exit code was not 0, so it may have left accounts undone
    constraint task_has_one_told_match primary key (task_key),
    constraint match_digest_is_sha256 check (length(digest) = 32)
) strict, without rowid;

create table missed_tasks (
    -- A task that has missed a run, until it starts or is dismissed. It outlives the run's row.
    task_key      integer not null,
    run_id        integer not null,  -- the first run that it missed
    task_revision integer not null,
    due_at_ms     integer not null,  -- of that run
    noted_at_ms   integer not null,  -- of the last one
    is_told       integer not null default false,
    constraint missed_task_is_listed_once primary key (task_key)
) strict, without rowid;

create index untold_missed_tasks on missed_tasks (noted_at_ms) where not is_told;

-- Each row is a run that has ended, and is in no summary yet.
create table uncounted_runs (
    run_id      integer not null,
    project_id  text    not null,
    task_key    integer not null,
    state       text    not null,
    passed_over integer,
    constraint run_is_counted_once primary key (run_id)
) strict;

-- Each row is a day whose summary has been queued.
create table summaries (
    project_id   text    not null,
    day          integer not null,
    queued_at_ms integer not null,
    constraint summary_is_sent_once primary key (project_id, day)
) strict, without rowid;

create table former_notifications as select * from notifications;
update sqlite_sequence set name = 'former_notifications' where name = 'notifications';
drop table notifications;

create table notifications (
    notification_id integer constraint notification_id_is_unique primary key autoincrement,
    project_id      text    not null,
    channel         text    not null,
    kind            text    not null,
    task_key        integer,
    run_id          integer,
    detail          text,              -- how the run ended, whose login, or who sent it
    audit_key       integer,           -- of the request, or of the first account's loss
    title           text,              -- a message's, while it is queued
    content         text,
    queued_at_ms    integer not null,
    state           text    not null default 'queued',
    due_at_ms       integer not null,  -- of its next attempt, its lease's end, or its expiry
    attempts        integer not null default 0,
    claim           text,              -- the random word of whoever is sending it
    tried_at_ms     integer,
    error           text,              -- of the last attempt
    -- What its words are made from, in any language. The detail is for the log.
    facts_json      text constraint notification_facts_are_an_object
        check (json_valid(facts_json) and facts_json glob '{*' or facts_json is null),
    sent_parts      text,              -- a mark for each part that has arrived, while it is queued
    constraint notification_kind_is_known check (kind in (
        'task_failed', 'task_timed_out', 'task_lost', 'task_recovered',
        'task_hangs', 'task_overdue',
        'queue_stalled', 'disk_nearly_full', 'login_locked', 'message', 'test', 'backup_failed',
        'edit_outdated', 'edit_replaced',
        'daily_summary',
        'output_matched',
        'runs_missed',
        'accounts_lost',
        'pull_changed_tasks', 'pull_waiting', 'pull_failed', 'secrets_out_of_reach',
        'variables_granted', 'variables_wanted'
    )),
    constraint notification_fields_match_state check (
        state = 'queued'
        or state in ('sent', 'given_up') and coalesce(title, content, claim) is null
    ),
    -- A code, so that no address can be kept here.
    constraint notification_error_is_a_code
        check (error not glob '*[^a-z0-9_]*' and length(cast(error as blob)) <= 40)
) strict;

update sqlite_sequence set name = 'notifications' where name = 'former_notifications';
insert into notifications select *, null, null from former_notifications;
drop table former_notifications;

create index notifications_by_due_time on notifications (due_at_ms);
create index notifications_of_channel on notifications (project_id, channel, tried_at_ms);
create index queued_notifications on notifications (project_id, channel, task_key)
where state = 'queued';
create index claimed_notifications on notifications (project_id, channel) where claim is not null;

-- Each row asks `serve` to install a new Project's usual libraries. It stays until that has worked.
create table library_orders (
    project_id  text    not null,
    audit_key   integer not null,  -- of the library.install that allows it
    attempts    integer not null default 0,
    tried_at_ms integer,
    error       text,              -- of the last attempt
    constraint project_has_one_library_order primary key (project_id),
    -- A code, so that no mirror's address can be kept here.
    constraint library_order_error_is_a_code
        check (error not glob '*[^a-z_]*' and length(cast(error as blob)) <= 40)
) strict, without rowid;
