-- Backups: when `serve` makes them, and how each went. The passphrase is never here: a schedule has
-- only the id of a file in the home.
--
--   running -> made, failed or cancelled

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

create trigger backup_schedules_guard before insert on backup_schedules
begin
    select raise(abort, 'backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    select raise(abort, 'backup_schedule_is_authorized') where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
end;

create trigger backup_schedules_no_update before update on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

create trigger backup_schedules_no_delete before delete on backup_schedules
begin select raise(abort, 'backup_schedules_append_only'); end;

create trigger backups_guard before insert on backups
begin
    select raise(abort, 'backup_is_begun_once') from backups where audit_key = new.audit_key;
    select raise(abort, 'backup_is_authorized') where not exists (
        select 1 from audit_events
        where audit_key = new.audit_key and outcome = 'allowed'
          and occurred_at_ms = new.started_at_ms
          and operation = iif(new.revision is null, 'store.backup', 'backup.make')
    );
    select raise(abort, 'scheduled_backup_runs_alone') from backups
    where state = 'running' and revision is not null
      and new.state = 'running' and new.revision is not null;
end;

create trigger backups_begin_running after insert on backups
when new.state <> 'running'
begin select raise(abort, 'backup_begins_running'); end;

create trigger backups_update_guard before update on backups
when old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
    is not (old.audit_key, old.revision, old.started_at_ms)
begin select raise(abort, 'finished_backup_is_final'); end;

create trigger backups_no_delete before delete on backups
begin select raise(abort, 'backups_are_kept'); end;

-- A failure is told once, until a backup has been made. One by hand tells whoever makes it.
create trigger backups_tell before update of state on backups
when new.state = 'failed' and new.revision is not null
begin
    insert into queue_facts
    select null, 'backup_failed', new.error, json_object('error', new.error) from backup_state
    where error is null and revision = new.revision;
end;

-- This view has one row: the schedule, the newest backup of any kind (made_at_ms) and of this
-- schedule (kept_at_ms), how this schedule's last attempt ended, and whether one is running.
create view backup_state as
select
    plan.revision, schedule, timezone, folder, keep, passphrase_id, made.started_at_ms as made_at_ms,
    made.left_out,
    (
        select started_at_ms from backups where revision = plan.revision and state = 'made'
        order by audit_key desc limit 1
    ) as kept_at_ms,
    coalesce(set_at_ms, 0) as set_at_ms, ended.started_at_ms as tried_at_ms, ended.error,
    coalesce(newest.audit_key, 0) as newest_key,
    case newest.state when 'running' then newest.lease_until_ms end as lease_until_ms,
    (select substr(cast(event_id as text), 1, 8) from audit_events order by audit_key limit 1) as store_tag
from clock
left join (
    select backup_schedules.*, occurred_at_ms as set_at_ms
    from backup_schedules join audit_events using (audit_key)
    where revision = (select max(revision) from backup_schedules)
) as plan on true
left join backups as made
    on made.audit_key = (select max(audit_key) from backups where state = 'made')
left join backups as newest
    on newest.audit_key = (select max(audit_key) from backups where revision is not null)
left join backups as ended on ended.audit_key = (
    select max(audit_key) from backups where revision = plan.revision and state in ('made', 'failed')
);

-- This view shows what a backup needs to know of each Project.
create view projects_to_back_up as
select
    project_id, status,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    exists (
        select 1 from library_revisions as library
        where project_id = project.project_id and is_listed and revision = (
            select max(revision) from library_revisions
            where project_id = library.project_id and kind = library.kind and name = library.name
        )
    ) as has_libraries
from projects as project;

-- This routine sets the schedule. With nulls it turns it off.
create view put_backup_schedule (
    event_id, subject_id, schedule, timezone, folder, keep, passphrase_id
) as select null, null, null, null, null, null, null where false;

create trigger put_backup_schedule_body instead of insert on put_backup_schedule
begin
    insert into record_decision values (new.event_id, 'backup.schedule', null, new.subject_id, null);
    insert into backup_schedules
    select
        (select coalesce(max(revision), 0) + 1 from backup_schedules),
        new.schedule, new.timezone, new.folder, new.keep, new.passphrase_id, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

-- This routine asks the policy for store.backup, audits the answer, and begins a backup by hand.
create view begin_backup (event_id, subject_id) as
select null, null where false;

create trigger begin_backup_body instead of insert on begin_backup
begin
    insert into record_decision values (new.event_id, 'store.backup', null, new.subject_id, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = new.event_id and outcome = 'allowed';
end;

-- This routine begins a scheduled backup for a node, unless another has begun one since after_key
-- or is still at one. An ended lease is a failure.
create view claim_backup (event_id, after_key) as
select null, null where false;

create trigger claim_backup_body instead of insert on claim_backup
begin
    update backups set state = 'failed', error = 'backup_was_cut_off' from clock
    where state = 'running' and revision is not null
      and now_ms not between lease_until_ms - 120000 and lease_until_ms;
    insert into record_decision
    select new.event_id, 'backup.make', null, 'cronledger/serve', null from backup_state
    where schedule is not null and newest_key = new.after_key and lease_until_ms is null;
    insert into backups (audit_key, revision, state, started_at_ms, lease_until_ms)
    select audit_key, revision, 'running', occurred_at_ms, occurred_at_ms + 60000
    from audit_events, backup_state where event_id = new.event_id and outcome = 'allowed';
end;

-- This routine ends a backup, or with the state `running` renews its lease. It does nothing to one
-- that has ended.
create view report_backup (audit_key, state, error, left_out) as
select null, null, null, null where false;

create trigger report_backup_body instead of insert on report_backup
begin
    update backups
    set state = new.state, error = new.error, left_out = new.left_out,
        lease_until_ms = iif(revision is null, null, now_ms + 60000)
    from clock where audit_key = new.audit_key and state = 'running';
end;
