-- The schedule of backups, and how each went.

drop trigger if exists operations_guard;

insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('backup.schedule', 'store.manage', true, false),
    ('backup.make',     'store.upkeep', true, true);

create table backup_schedules (
    revision      integer not null,
    schedule      text,              -- null once it is turned off, and so are the next four
    timezone      text,
    folder        text,
    keep          integer,
    passphrase_id text,
    audit_key     integer not null,
    constraint backup_schedules_are_consecutive primary key (revision),
    constraint backup_schedule_is_whole check (
        coalesce(schedule, timezone, folder, keep, passphrase_id) is null or (
            schedule <> '' and timezone <> '' and folder glob '/*' and keep between 1 and 1000
            and length(passphrase_id) = 16 and passphrase_id not glob '*[^0-9a-f]*'
        ) is true
    )
) strict;

create table backups (
    audit_key      integer not null,
    revision       integer,           -- of its schedule; null for one that a person makes
    state          text    not null,
    started_at_ms  integer not null,
    lease_until_ms integer,
    error          text,
    left_out       integer,           -- how many files it could not take
    constraint backup_is_begun_once primary key (audit_key),
    constraint backup_fields_match_state check (
        state in ('running', 'made', 'failed', 'cancelled')
        and (error is not null) = (state = 'failed')
        and (lease_until_ms is null) = (revision is null)
    ),
    -- A code, so that no path or secret can be kept here.
    constraint backup_error_is_a_code
        check (error not glob '*[^a-z0-9_]*' and length(cast(error as blob)) <= 60)
) strict;

create unique index scheduled_backup_runs_alone on backups (state)
where state = 'running' and revision is not null;
