-- Noticing that the clock has gone back, and rewinding the schedules to the present.

create table clock_mark (
    latest_ms     bigint  not null,
    corrections   integer not null,
    stepped_at_ms bigint
);
comment on table clock_mark is
    'This table has one row: the latest time at which a schedule was settled or planned.';
comment on column clock_mark.corrections is
    'This counts the corrections of the clock. A node that sees it change plans its schedules '
    'again.';
comment on column clock_mark.stepped_at_ms is 'When a node last saw the clock jump, either way.';
alter table clock_mark replica identity full;  -- for logical replication, as it has no key

create function clock_mark_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock where new.latest_ms <> now_ms;
    perform refuse('clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (table clock_correction);
    return new;
end $$;
comment on function clock_mark_guard is
    'This guard lets the mark be set only to the database''s time, and go back only during a '
    'correction of the clock.';

create trigger guard before update on clock_mark
for each row execute function clock_mark_guard();

create trigger kept before insert or delete or truncate on clock_mark
execute function refuse_change('clock_mark_is_kept');

create view clock_fault as
select
    latest_ms, latest_ms - now_ms as behind_ms,
    to_timestamp(latest_ms / 1000.0) as latest
from clock_mark, clock
where latest_ms > now_ms + 5000;
comment on view clock_fault is
    'This view has a row while the clock is behind a time that it has already shown.';

create view clock_correction as
select audit_key from current_authority, clock_fault where operation = 'clock.correct';
comment on view clock_correction is
    'This view has a row while a correction of the clock is being made.';

create function correct_clock(event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    now_ms bigint := (table clock);
begin
    -- A transaction that began long ago has an old clock, though the server's is right.
    perform from clock_mark
    where latest_ms > extract(epoch from clock_timestamp()) * 1000 + 5000 for update;
    if not found then
        return;
    end if;
    perform record_decision(event_id, 'clock.correct', null, 'back by ' || behind_ms / 1000 || ' s')
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    with not_yet_due as (
        delete from runs
        where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms
        returning run_id
    )
    delete from uncounted_runs where run_id in (table not_yet_due);
    update runs set lease_until_ms = (table lease) where lease_until_ms > (table lease);
    update runs set delayed_until_ms = null
    where finished_at_ms is null and delayed_until_ms is not null;
    update triggers set fence = fence + 1, cursor_ms = least(cursor_ms, now_ms), due_at_ms = null
    where due_at_ms > now_ms or cursor_ms > now_ms;
    update schedulers set seen_at_ms = now_ms, serving_since_ms = least(serving_since_ms, now_ms)
    where seen_at_ms > now_ms;
    update notifications set due_at_ms = now_ms + case when claim is null then 0 else lease_ms end
    from outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms, corrections = corrections + 1;
end $$;
comment on function correct_clock is
    'This routine brings the schedules back to the present, if the clock has gone back. An '
    'occurrence that ran ahead of its time keeps its row, which is what keeps it from being '
    'admitted again.';

create function note_clock_step() returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
$$;
comment on function note_clock_step is
    'This routine records that a node saw the clock jump. It does nothing while the clock is '
    'behind the mark.';

create view own_clock_fault with (security_barrier) as
select * from clock_fault where exists (table own_projects);
comment on view own_clock_fault is 'This view shows clock_fault to a user who has a Project.';
