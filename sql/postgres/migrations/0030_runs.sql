-- Sandboxes, retries, followers and missing libraries of runs, and what is told about runs.

set local search_path = ql3, pg_temp;

alter table runs
    add column sandbox text,
    add column attempt integer not null default 1,
    add column after_run_id bigint,
    add column missing_kind text collate "C",
    add column missing_library text collate "C",
    drop constraint run_waits_out_its_delay,
    add constraint run_waits_out_its_delay check (
        delayed_until_ms is null
        or cause in ('schedule', 'retry') and started_at_ms >= delayed_until_ms
    ),
    drop constraint run_fields_match_cause,
    add constraint run_fields_match_cause check (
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
    drop constraint exit_code_matches_state,
    add constraint exit_code_matches_state check (
        case
            when state = 'succeeded' then coalesce(exit_code = 0, false)
            when state = 'failed' then coalesce(exit_code <> 0, false) or reason is not null
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    add constraint missing_library_is_a_registry_name check (
        (missing_kind is null) = (missing_library is null)
        and length(missing_library) <= 64 and missing_library !~ '[.](tgz|tar|tar[.]gz)$'
        and missing_library !~ '([0-9].*){6}'
        and case missing_kind
            when 'python' then missing_library ~ '^[a-z0-9][a-z0-9-]*$'
            when 'node' then missing_library ~ '^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*$'
            else missing_kind is null
        end
    );

-- A retry or a follower bears the request of the run before it.
drop index run_is_authorized;
create unique index run_is_authorized on runs (audit_key, task_key) where cause = 'manual';
create unique index failure_is_retried_once on runs (after_run_id) where cause = 'retry';
create unique index success_is_followed_once on runs (after_run_id, task_key) where cause = 'follow';
create index runs_lacking_a_library on runs (task_key, run_id) where missing_library is not null;
create index links_by_followed_task
on task_revisions (project_id, (labels_json::jsonb ->> 'cronledger/follows' collate "C"))
where labels_json like '%"cronledger/follows":%';

create table task_durations (
    task_key       bigint  not null,
    longest_ms     bigint,
    hangs_in_a_row integer not null default 0,
    last_hang_ms   bigint,
    constraint task_has_one_duration primary key (task_key)
);

insert into task_durations (task_key, longest_ms)
select task_key, max(finished_at_ms - started_at_ms) from runs
where state = 'succeeded' and finished_at_ms >= started_at_ms group by task_key;

create table told_matches (
    task_key  bigint  not null,
    run_id    bigint  not null,
    digest    bytea   not null,
    has_error boolean not null,
    constraint task_has_one_told_match primary key (task_key),
    constraint match_digest_is_sha256 check (octet_length(digest) = 32)
);

create table missed_tasks (
    task_key      bigint  not null,
    run_id        bigint  not null,
    task_revision integer not null,
    due_at_ms     bigint  not null,
    noted_at_ms   bigint  not null,
    is_told       boolean not null default false,
    constraint missed_task_is_listed_once primary key (task_key)
);

create index untold_missed_tasks on missed_tasks (noted_at_ms) where not is_told;

create table uncounted_runs (
    run_id      bigint not null,
    project_id  text   collate "C" not null,
    task_key    bigint not null,
    state       text   not null,
    passed_over bigint,
    constraint run_is_counted_once primary key (run_id)
);

create table summaries (
    project_id   text   collate "C" not null,
    day          bigint not null,
    queued_at_ms bigint not null,
    constraint summary_is_sent_once primary key (project_id, day)
);

alter table notifications
    add column facts_json text,
    add column sent_parts text,
    drop constraint notification_kind_is_known,
    add constraint notification_kind_is_known check (kind in (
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
    add constraint notification_facts_are_an_object
        check (json_typeof(facts_json::json) = 'object');

create table library_orders (
    project_id  text    collate "C" not null,
    audit_key   bigint  not null,
    attempts    integer not null default 0,
    tried_at_ms bigint,
    error       text,
    constraint project_has_one_library_order primary key (project_id),
    -- A code, so that no mirror's address can be kept here.
    constraint library_order_error_is_a_code check (error ~ '^[a-z_]{0,40}$')
);
