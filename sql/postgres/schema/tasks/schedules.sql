-- A new schedule must be one that a node can read. One that its task, subscription or setting has
-- had before may stay or come back, so that what an older release stored can be edited and undone.

create function is_cron(expression text) returns boolean
language plpgsql immutable set search_path = ql3, pg_temp as $$
declare
    fields text[] := string_to_array(btrim(regexp_replace(expression, ' +', ' ', 'g')), ' ');
    lows   integer[] := '{0,0,0,1,1,0}';
    highs  integer[] := '{59,59,23,31,12,7}';
    names  text[];
    field  text;
    term   text;
    parts  numeric[];
begin
    if expression is null then
        return null;
    elsif cardinality(fields) = 5 then
        fields := '{0}' || fields;
    elsif cardinality(fields) <> 6 then
        return expression in ('@yearly', '@monthly', '@weekly', '@daily', '@hourly');
    end if;
    for place in 1..6 loop
        field := case when place in (4, 6) then replace(fields[place], '?', '*') else fields[place] end;
        if place >= 5 and field ~ '[A-Za-z]' then
            names := case place
                when 5 then '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}'
                else '{sun,mon,tue,wed,thu,fri,sat}'
            end;
            for n in 1..cardinality(names) loop
                field := regexp_replace(field, names[n], (lows[place] + n - 1)::text, 'gi');
            end loop;
        end if;
        field := replace(field, '*', lows[place] || '-' || highs[place]);
        foreach term in array string_to_array(field, ',') loop
            continue when place = 4 and term = 'L' or place = 6 and term ~ '^[0-7](L|#[1-5])$';
            parts := regexp_match(term, '^([0-9]+)(?:-([0-9]+))?(?:/([0-9]+))?$');
            if parts is null or parts[1] < lows[place] or coalesce(parts[3], 1) < 1
                or coalesce(parts[2], parts[1]) not between parts[1] and highs[place]
            then
                return false;
            end if;
        end loop;
    end loop;
    return true;
end $$;
comment on function is_cron is
    'This function says whether each field of a cron expression is well formed and in range.';

create function is_timezone(zone text) returns boolean
language plpgsql stable set search_path = ql3, pg_temp as $$
begin
    if zone is null then
        return null;
    end if;
    -- The list is slow to read. AT TIME ZONE is quick, but also takes offsets and abbreviations.
    if zone ~ '^[A-Z][a-z]+(/[A-Z][A-Za-z_-]+)+$' or zone = 'UTC' then
        return now() at time zone zone is not null;
    end if;
    return zone in (select name from pg_timezone_names);
exception when invalid_parameter_value then
    return false;
end $$;
comment on function is_timezone is 'This function says whether the server knows a zone by this name.';

create function new_schedules_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    -- An expression that the task had before is not judged again: an Env step repeats them all.
    bad_expressions text[] := array(
        select expression from (
            select distinct expression from added
            where task_revision = 1 or not exists (
                select from trigger_revisions
                where task_key = added.task_key and task_revision < added.task_revision
                  and expression = added.expression offset 0
            ) offset 0
        ) as given
        where not is_cron(expression)
    );
    bad_zones text[] := array(
        select timezone from (select distinct timezone from added offset 0) as given
        where not is_timezone(timezone)
    );
begin
    perform refuse('schedule_is_cron') from added
    where expression = any (bad_expressions) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and expression = added.expression offset 0
    );
    perform refuse('schedule_zone_is_known') from added
    where timezone = any (bad_zones) and not exists (
        select from trigger_revisions
        where task_key = added.task_key and task_revision < added.task_revision
          and timezone = added.timezone offset 0
    );
    return null;
end $$;
comment on function new_schedules_can_run is
    'This guard judges each distinct expression and zone once in a statement.';

create trigger runnable after insert on trigger_revisions referencing new table as added
execute function new_schedules_can_run();

create function new_setting_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and value = new.value
          and revision < new.revision
    ) then
        perform refuse(case kind when 'timezone' then 'schedule_zone_is_known' else 'schedule_is_cron' end)
        from known_settings
        where name = new.name and case kind
            when 'timezone' then not is_timezone(new.value)
            when 'schedule' then not is_cron(new.value)
        end;
    end if;
    return null;
end $$;
comment on function new_setting_can_run is
    'This guard refuses a setting that is an unknown zone or a malformed schedule.';

create trigger runnable after insert on setting_revisions
for each row execute function new_setting_can_run();

create function new_pull_schedule_can_run() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('schedule_is_cron') from open_batch
    where operation in ('subscription.add', 'subscription.edit')
      and new.schedule !~ '^$|^every [1-9][0-9]{0,6} (day|hour|minute|second)s?$'
      and not is_cron(new.schedule) and not exists (
          select from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision < new.revision and schedule = new.schedule
      );
    return null;
end $$;
comment on function new_pull_schedule_can_run is
    'This guard refuses a subscription''s malformed schedule. One from a panel is kept as it was.';

create trigger runnable after insert on subscription_revisions
for each row execute function new_pull_schedule_can_run();
