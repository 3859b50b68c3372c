-- No row of the trail can be deleted, so a subject may add only so many of the events that need no
-- role: refusals, and changes of one's own password. Past the limit a refusal is an error, which
-- also keeps an earlier event's authority from being used.

create view refusal_limit (most, span_ms, most_tasks) as
select 200, 3600000, 50;
comment on view refusal_limit is
    'This view says how many refusals of one subject are recorded in each hour of the clock, and '
    'how many tasks one of them notes.';

-- SQLite has no such table, since it has one writer at a time.
create table subject_turns (
    subject_id text   collate "C" not null,
    audit_key  bigint not null,
    constraint subject_has_one_turn primary key (subject_id)
);
comment on table subject_turns is
    'Each row names a subject''s newest refusal or change of its own password. Writing the row '
    'makes the subject''s sessions take turns, and fails in one whose snapshot is too old to count '
    'what the others wrote.';

create function bound_events() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    bound    refusal_limit := (select refusal_limit from refusal_limit);
    start_ms bigint := new.occurred_at_ms / bound.span_ms * bound.span_ms;
begin
    insert into subject_turns values (new.subject_id, new.audit_key)
    on conflict (subject_id) do update set audit_key = excluded.audit_key;
    if new.outcome = 'allowed' then
        perform refuse('password_changes_are_bounded') from audit_events
        where subject_id = new.subject_id and operation = new.operation
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    else
        perform refuse(new.reason, json_build_object(
            'operation', new.operation, 'project_id', new.project_id, 'subject_id', new.subject_id
        )) from audit_events
        where subject_id = new.subject_id and outcome <> 'allowed'
          and occurred_at_ms between start_ms and start_ms + bound.span_ms - 1
        having count(*) >= bound.most;
    end if;
    return new;
end $$;
comment on function bound_events is
    'Past the limit, this guard raises the reason of a refusal instead of recording it, and refuses '
    'a change of one''s own password.';

create trigger refusals_are_bounded before insert on audit_events
for each row when (new.outcome <> 'allowed' or new.operation = 'user.own_password')
execute function bound_events();

create view last_refusals as
select audit_key, (occurred_at_ms / span_ms + 1) * span_ms as until_ms
from audit_events as event cross join refusal_limit
where outcome <> 'allowed' and most = (
    select count(*) from audit_events as earlier
    where earlier.subject_id = event.subject_id and earlier.outcome <> 'allowed'
      and earlier.occurred_at_ms >= event.occurred_at_ms / span_ms * span_ms
      and earlier.occurred_at_ms < (event.occurred_at_ms / span_ms + 1) * span_ms
      and earlier.audit_key <= event.audit_key
);
comment on view last_refusals is
    'This view lists the refusals that reached the limit, each with the end of its hour.';
