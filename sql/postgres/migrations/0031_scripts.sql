-- What a pull records, and the versions and kept edits of scripts.

set local search_path = ql3, pg_temp;

alter table subscription_revisions add column gives_default_schedule boolean not null default true;

alter table subscription_scripts add column is_default boolean not null default false;

alter table pull_attempts
    add column node_login text,
    add column audit_key bigint,
    add column try_no integer,
    add column retry_at_ms bigint,
    add column follows_untold_failure boolean not null default false;

alter table pull_changes
    add column schedule_from text,
    drop constraint pull_change_is_known,
    add constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move', 'schedule')),
    add constraint schedule_source_is_known check (schedule_from in ('header', 'default', 'none'));

create table pull_moves (
    audit_key bigint  not null,
    old_path  text    collate "C" not null,
    new_path  text    collate "C" not null,
    is_folder boolean not null,
    is_shared boolean not null,
    constraint path_moves_once primary key (audit_key, old_path),
    -- It goes into tasks' lines. A folder's name is always plain.
    constraint moved_path_is_text check (
        new_path !~ '["''`\x5c\x01-\x1f]' and not (is_folder and new_path ~ '[] !#$&()*;<>?[{|}]')
    )
);

create index pull_moves_by_new_path on pull_moves (audit_key, new_path);

alter table pulled_files add column audit_key bigint not null default 0;

create index pulled_files_of_event on pulled_files (audit_key);

create table script_versions (
    project_id    text    collate "C" not null,
    path          text    collate "C" not null,
    version       integer not null,
    origin        text    not null,
    digest        text    collate "C",
    size          integer,
    written_at_ms bigint,
    audit_key     bigint  not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        case origin
            when 'removed' then digest is null and size is null
            else (digest ~ '^[0-9a-f]{40}$' and size >= 0 and size <= 8388608) is true
        end
    )
);

create index script_versions_of_event on script_versions (audit_key);
create index script_versions_of_text on script_versions (digest);

create table script_edits (
    project_id      text    collate "C" not null,
    path            text    collate "C" not null,
    subscription_id bigint  not null,
    state           text    not null,
    digest          text    collate "C" not null,
    upstream        text    collate "C",
    audit_key       bigint  not null,
    is_news         boolean not null,
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
);

create table dropped_script_versions (
    project_id    text    collate "C" not null,
    path          text    collate "C" not null,
    version       integer not null,
    origin        text    not null,
    digest        text    collate "C",
    size          integer,
    written_at_ms bigint,
    audit_key     bigint  not null,
    dropping_key  bigint  not null,
    constraint dropped_version_fills_its_gap primary key (project_id, path, version)
);

create index dropped_script_versions_of_event on dropped_script_versions (audit_key);
create index dropped_script_versions_by_dropping on dropped_script_versions (dropping_key);

create table script_edit_revisions (
    project_id      text    collate "C" not null,
    path            text    collate "C" not null,
    revision        integer not null,
    subscription_id bigint,
    state           text,
    digest          text    collate "C",
    upstream        text    collate "C",
    audit_key       bigint  not null,
    constraint edit_revisions_follow_the_edit primary key (project_id, path, revision)
);

create index script_edit_revisions_of_event on script_edit_revisions (audit_key);

create table script_runs (
    audit_key      bigint  not null,
    project_id     text    collate "C" not null,
    path           text    collate "C" not null,  -- among the scripts
    task_key       bigint,  -- a task of that script, whose sandbox it takes
    started_at_ms  bigint  not null,
    lease_until_ms bigint  not null,
    node           text,
    node_login     text,
    sandbox        text,
    stop_requested boolean not null default false,
    state          text    not null default 'running',
    reason         text,
    exit_code      integer,
    finished_at_ms bigint,
    constraint script_run_is_authorized primary key (audit_key),
    constraint script_run_fields_match_state check (
        state in ('running', 'succeeded', 'failed', 'timed_out', 'cancelled')
        and (finished_at_ms is null) = (state = 'running')
        and (state <> 'succeeded' or coalesce(exit_code = 0, false))
    ),
    constraint script_run_reason_is_a_code check (reason ~ '^[a-z_]{0,40}$')
);

create index live_script_runs on script_runs (project_id) where finished_at_ms is null;
