-- The schedule of backups, and how each went.

set local search_path = ql3, pg_temp;

insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('backup.schedule', 'store.manage', true, false),
    ('backup.make',     'store.upkeep', true, true);

create table backup_schedules (
    revision      integer not null,
    schedule      text,
    timezone      text,
    folder        text,
    keep          integer,
    passphrase_id text,
    audit_key     bigint  not null,
    constraint backup_schedules_are_consecutive primary key (revision),
    constraint backup_schedule_is_whole check (
        num_nonnulls(schedule, timezone, folder, keep, passphrase_id) = 0 or (
            schedule <> '' and timezone <> '' and folder ~ '^/' and keep >= 1 and keep <= 1000
            and passphrase_id ~ '^[0-9a-f]{16}$'
        ) is true
    )
);

create table backups (
    audit_key      bigint not null,
    revision       integer,
    state          text   not null,
    started_at_ms  bigint not null,
    lease_until_ms bigint,
    error          text,
    left_out       integer,
    constraint backup_is_begun_once primary key (audit_key),
    constraint backup_fields_match_state check (
        state in ('running', 'made', 'failed', 'cancelled')
        and (error is not null) = (state = 'failed')
        and (lease_until_ms is null) = (revision is null)
    ),
    -- A code, so that no path or secret can be kept here.
    constraint backup_error_is_a_code check (error ~ '^[a-z0-9_]{0,60}$')
);

create unique index scheduled_backup_runs_alone on backups (state)
where state = 'running' and revision is not null;
