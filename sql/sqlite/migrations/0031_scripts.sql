-- What a pull records, and the versions and kept edits of scripts.
-- A table whose CHECKs or columns change is copied and made anew.

alter table subscription_revisions add column gives_default_schedule integer not null default true;

alter table subscription_scripts add column is_default integer not null default false;

create table former_pull_attempts as select * from pull_attempts;
update sqlite_sequence set name = 'former_pull_attempts' where name = 'pull_attempts';
drop table pull_attempts;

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
    audit_key       integer,  -- of the request, for one that was queued
    try_no          integer,  -- from 1, or null if somebody waits for it, so that it is not retried
    retry_at_ms     integer,  -- a queued retry waits until then
    follows_untold_failure integer not null default false,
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

update sqlite_sequence set name = 'pull_attempts' where name = 'former_pull_attempts';
insert into pull_attempts select *, null, null, null, false from former_pull_attempts;
drop table former_pull_attempts;

create index attempts_of_subscription on pull_attempts (project_id, subscription_id);

create table former_pull_changes as select * from pull_changes;
drop table pull_changes;

create table pull_changes (
    audit_key     integer not null,
    task_id       text    not null,
    change        text    not null,
    script        text    not null,
    schedule_from text,  -- null if it left the schedule alone, or if release 0.2.0 added the task
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move', 'schedule')),
    constraint schedule_source_is_known check (schedule_from in ('header', 'default', 'none'))
) strict, without rowid;

insert into pull_changes select *, null from former_pull_changes;
drop table former_pull_changes;

create table pull_moves (
    -- Each row is a folder or a script that a pull found under a new name. The folder moves first,
    -- so a script's old path is in the new folder.
    audit_key integer not null,
    old_path  text    not null,
    new_path  text    not null,
    is_folder integer not null,
    is_shared integer not null,  -- another subscription stays at the old path
    constraint path_moves_once primary key (audit_key, old_path),
    -- It goes into tasks' lines. A folder's name is always plain.
    constraint moved_path_is_text check (
        new_path not glob '*["''`' || char(92, 1) || '-' || char(31) || ']*'
        and not (is_folder and new_path glob '*[] !#$&()*;<>?[{|}]*')
    )
) strict, without rowid;

create index pull_moves_by_new_path on pull_moves (audit_key, new_path);

alter table pulled_files add column audit_key integer not null default 0;

create index pulled_files_of_event on pulled_files (audit_key);

create table script_versions (
    project_id    text    not null,
    path          text    not null,  -- among the scripts
    version       integer not null,
    origin        text    not null,
    digest        text,              -- git's, as in pulled_files. Null for a removal.
    size          integer,
    written_at_ms integer,           -- the file's own time, if it was there before it was kept
    audit_key     integer not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        iif(origin = 'removed', coalesce(digest, size) is null, coalesce(
            length(cast(digest as blob)) = 40 and digest not glob '*[^0-9a-f]*'
            and size between 0 and 8388608, false
        ))
    )
) strict, without rowid;

create index script_versions_of_event on script_versions (audit_key);
create index script_versions_of_text on script_versions (digest);

create table script_edits (
    project_id      text    not null,
    path            text    not null,
    subscription_id integer not null,
    state           text    not null,
    digest          text    not null,  -- of the owner's text
    upstream        text,              -- of upstream's, if it is known. Empty if it has none.
    audit_key       integer not null,  -- of the last change to this row
    is_news         integer not null,  -- whether that change is worth telling
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
) strict, without rowid;

create table dropped_script_versions (
    project_id    text    not null,
    path          text    not null,
    version       integer not null,
    origin        text    not null,
    digest        text,
    size          integer,
    written_at_ms integer,
    audit_key     integer not null,
    dropping_key  integer not null,  -- the audit key of the change that dropped it
    constraint dropped_version_fills_its_gap primary key (project_id, path, version)
) strict, without rowid;

create index dropped_script_versions_of_event on dropped_script_versions (audit_key);
create index dropped_script_versions_by_dropping on dropped_script_versions (dropping_key);

create table script_edit_revisions (
    project_id      text    not null,
    path            text    not null,
    revision        integer not null,
    subscription_id integer,
    state           text,
    digest          text,
    upstream        text,
    audit_key       integer not null,
    constraint edit_revisions_follow_the_edit primary key (project_id, path, revision)
) strict, without rowid;

create index script_edit_revisions_of_event on script_edit_revisions (audit_key);

create table script_runs (
    audit_key      integer not null,
    project_id     text    not null,
    path           text    not null,  -- among the scripts
    task_key       integer,           -- a task of that script, whose sandbox it takes
    started_at_ms  integer not null,
    lease_until_ms integer not null,
    node           text,
    sandbox        text,
    stop_requested integer not null default false,
    state          text    not null default 'running',
    reason         text,
    exit_code      integer,
    finished_at_ms integer,
    constraint script_run_is_authorized primary key (audit_key),
    constraint script_run_fields_match_state check (
        state in ('running', 'succeeded', 'failed', 'timed_out', 'cancelled')
        and (finished_at_ms is null) = (state = 'running')
        and (state <> 'succeeded' or coalesce(exit_code = 0, false))
    ),
    constraint script_run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40)
) strict;

create index live_script_runs on script_runs (project_id) where finished_at_ms is null;
