-- Noticing that the clock has gone back, and rewinding the schedules to the present.

create table clock_mark (
    -- One row: the latest time at which a schedule was settled or planned.
    latest_ms     integer not null,
    stepped_at_ms integer  -- when a node last saw the clock jump, either way
) strict;

create trigger clock_mark_guard before update on clock_mark
begin
    select raise(abort, 'time_is_the_databases') from clock where new.latest_ms <> now_ms;
    select raise(abort, 'clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (select 1 from clock_correction);
end;

create trigger clock_mark_no_insert before insert on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

create trigger clock_mark_no_delete before delete on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

create view clock_fault as
-- This view has a row while the clock is behind a time that it has already shown.
select
    latest_ms, latest_ms - now_ms as behind_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', latest_ms / 1000.0, 'unixepoch') as latest
from clock_mark, clock
where latest_ms > now_ms + 5000;

create view clock_correction as
-- This view has a row while a correction of the clock is being made.
select audit_key from current_authority, clock_fault where operation = 'clock.correct';

create view correct_clock (event_id) as
-- This routine brings the schedules back to the present, if the clock has gone back. An occurrence
-- that ran ahead of its time keeps its row, which is what keeps it from being admitted again.
select null where false;

create trigger correct_clock_body instead of insert on correct_clock
when exists (select 1 from clock_fault)
begin
    insert into record_decision
    select
        new.event_id, 'clock.correct', null, 'cronledger/serve',
        'back by ' || (behind_ms / 1000) || ' s'
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from uncounted_runs where run_id in (
        select run_id from runs, clock
        where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms
    );
    delete from runs
    where cause = 'schedule' and started_at_ms is null
      and scheduled_at_ms > (select now_ms from clock);
    update runs
    set lease_until_ms = min(runs.lease_until_ms, lease.lease_until_ms), delayed_until_ms = null
    from lease where finished_at_ms is null;
    update triggers set fence = fence + 1, cursor_ms = min(cursor_ms, now_ms), due_at_ms = null
    from clock where due_at_ms > now_ms or cursor_ms > now_ms;
    update notifications set due_at_ms = now_ms + iif(claim is null, 0, lease_ms)
    from clock, outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms from clock;
end;

create view note_clock_step (node) as
-- This routine records that a node saw the clock jump.
select null where false;

create trigger note_clock_step_body instead of insert on note_clock_step
begin
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
end;
