-- Backups: when `serve` makes them, and how each went. The passphrase is never here: a schedule has
-- only the id of a file in the home.
--
--   running -> made, failed or cancelled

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

comment on table backup_schedules is
    'Each row is one revision of the schedule of backups. A row of nulls turns it off.';
comment on table backups is 'Each row is one attempt at a backup, under the event that allowed it.';
comment on column backups.revision is
    'This is the revision of the schedule. It is null for a backup that a person makes.';
comment on column backups.left_out is 'This counts the files that the backup could not take.';

create function backup_schedules_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('backup_schedules_are_consecutive')
    where new.revision <> (select coalesce(max(revision), 0) + 1 from backup_schedules);
    perform refuse('backup_schedule_is_authorized') where not exists (
        select from current_authority
        where audit_key = new.audit_key and operation = 'backup.schedule'
    );
    return new;
end $$;
comment on function backup_schedules_guard is
    'This guard checks that a schedule is the next revision, and that an owner has set it.';

create trigger guard before insert on backup_schedules
for each row execute function backup_schedules_guard();

create trigger append_only before update or delete or truncate on backup_schedules
execute function refuse_change();

create function backups_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'INSERT' then
        perform refuse('backup_is_authorized') where not exists (
            select from audit_events
            where audit_key = new.audit_key and outcome = 'allowed'
              and occurred_at_ms = new.started_at_ms
              and operation = case when new.revision is null then 'store.backup' else 'backup.make' end
        );
    else
        perform refuse('finished_backup_is_final')
        where old.state <> 'running' or (new.audit_key, new.revision, new.started_at_ms)
            is distinct from (old.audit_key, old.revision, old.started_at_ms);
    end if;
    return new;
end $$;
comment on function backups_guard is
    'This guard checks that a backup was allowed, and that one which has ended never changes.';

create trigger guard before insert or update on backups
for each row execute function backups_guard();

create trigger begins_running after insert on backups
for each row when (new.state <> 'running') execute function refuse_change('backup_begins_running');

create trigger kept before delete or truncate on backups
execute function refuse_change('backups_are_kept');

create function backups_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform queue_facts(null, 'backup_failed', new.error, jsonb_build_object('error', new.error))
    from backup_state where error is null and revision = new.revision;
    return new;
end $$;
comment on function backups_tell is
    'This trigger tells every Project of a scheduled backup that failed, once until one is made.';

create trigger tell before update of state on backups
for each row when (new.state = 'failed') execute function backups_tell();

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
comment on view backup_state is
    'This view has one row: the schedule, the newest backup of any kind (made_at_ms) and of this '
    'schedule (kept_at_ms), how this schedule''s last attempt ended, and whether one is running.';

create function may_see_backups() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select acts_as_a_node() or exists (table readable_projects)
        or exists (select from allowed_operations('store.backup'));
$$;
comment on function may_see_backups is
    'This function says whether the caller is a node, or may read a Project or back up the store.';

create view own_backup_state with (security_barrier) as
select * from backup_state where (select may_see_backups());
comment on view own_backup_state is 'This view shows backup_state to whoever may see it.';

create view projects_to_back_up with (security_barrier) as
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
from projects as project
where project_id = any (array(table own_projects))
   or exists (select from allowed_operations('store.backup'));
comment on view projects_to_back_up is
    'This view shows what a backup needs to know of each Project, to whoever may make one.';

create function put_backup_schedule(
    event_id uuid, schedule text, timezone text, folder text, keep integer, passphrase_id text
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'backup.schedule', null, null);
    insert into backup_schedules
    select (select coalesce(max(revision), 0) + 1 from backup_schedules), $2, $3, $4, $5, $6, audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$$;
comment on function put_backup_schedule is
    'This routine sets the schedule of backups. With nulls it turns it off.';

create function begin_backup(event_id uuid) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'store.backup', null, null);
    insert into backups (audit_key, state, started_at_ms)
    select audit_key, 'running', occurred_at_ms from audit_events
    where event_id = $1 and outcome = 'allowed';
    select * from audit_events where event_id = $1;
$$;
comment on function begin_backup is
    'This routine asks the policy for store.backup, audits the answer, and begins a backup by hand.';

create function claim_backup(event_id uuid, after_key bigint) returns setof bigint
language sql security definer set search_path = ql3, pg_temp as $$
    select pg_advisory_xact_lock(x'716c3362'::integer, 0);
    update backups set state = 'failed', error = 'backup_was_cut_off' from clock
    where state = 'running' and revision is not null
      and now_ms not between lease_until_ms - 120000 and lease_until_ms;
    select record_decision($1, 'backup.make', null, null) from backup_state
    where schedule is not null and newest_key = after_key and lease_until_ms is null;
    insert into backups (audit_key, revision, state, started_at_ms, lease_until_ms)
    select audit_key, revision, 'running', occurred_at_ms, occurred_at_ms + 60000
    from audit_events, backup_state where event_id = $1 and outcome = 'allowed'
    returning audit_key;
$$;
comment on function claim_backup is
    'This routine begins a scheduled backup for a node, unless another has begun one since '
    'after_key or is still at one. An ended lease is a failure.';

create function report_backup(audit_key bigint, state text, error text, left_out integer)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update backups
    set state = $2, error = $3, left_out = $4,
        lease_until_ms = case when revision is not null then now_ms + 60000 end
    from clock, audit_events as event
    where backups.audit_key = $1 and backups.state = 'running'
      and event.audit_key = $1 and event.subject_id = subject_for(event.operation);
$$;
comment on function report_backup is
    'This routine ends a backup, or with the state `running` renews its lease. It does nothing to '
    'one that has ended, or that is another subject''s.';
