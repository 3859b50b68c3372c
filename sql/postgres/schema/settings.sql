-- A Project's settings. Each has a line of revisions, written in change sets.
-- No value is a secret. A login or a key is a kept secret, which the revision names.

create table setting_revisions (
    project_id  text    collate "C" not null,
    name        text    collate "C" not null,
    revision    integer not null,
    value       text,
    audit_key   bigint  not null,
    secret_name text    collate "C",
    constraint setting_revisions_are_consecutive primary key (project_id, name, revision),
    constraint setting_length_in_range
        check (octet_length(value) <= case name when 'fail-on' then 4000 else 1024 end)
);
comment on table setting_revisions is
    'Each row is one revision of a Project''s setting. A null value means that it was unset.';
comment on column setting_revisions.value is 'A null value brings back the default.';
comment on column setting_revisions.secret_name is
    'This names the setting''s login or key in secret_revisions.';

create index setting_revisions_of_batch on setting_revisions (audit_key);

create function setting_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    its_kind text := (select kind from known_settings where name = new.name);
begin
    perform refuse('setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) from setting_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    perform refuse('setting_is_known') where its_kind is null;
    if new.name in (select name from code_settings) then
        perform refuse('edit_keeps_the_code') where not author_writes_code();
        perform refuse('setting_holds_no_login') where new.value ~ '[@?#]';
    end if;
    -- Only an undo takes up an older secret, and its seal checks which.
    perform refuse('setting_names_its_secret')
    from current_authority
    where case
        when new.secret_name is null then new.value is not null and its_kind = 'key'
        else new.value is null or operation <> 'setting.undo' and not exists (
            select from new_setting_secrets
            where setting = new.name and secret_name = new.secret_name
        )
    end;
    perform refuse('setting_fits_its_kind')
    where new.value collate "C" !~ case its_kind
        when 'timezone' then '^[A-Za-z0-9/_+-]+$'
        when 'duration' then '^[1-9][0-9]{0,14}$'
        when 'size' then '^[1-9][0-9]{3,14}$'
        when 'retention' then '^(3[6-9][0-9]{5}|[4-9][0-9]{6}|[1-9][0-9]{7,14})$'  -- an hour or more
        when 'count' then '^([1-9][0-9]{0,3}|10000)$'
        when 'mirror' then '^https?://(?![/:])[][A-Za-z0-9._~%+:/-]+$'
        when 'proxy' then '^(https?|socks5)://(?!:)[][A-Za-z0-9._:-]+:[0-9]+$'
        when 'key' then '^SHA256:[A-Za-z0-9+/]{43}$'
        when 'words' then '^[A-Za-z0-9,]+$'
        when 'minutes' then '^[0-5]?[0-9](,[0-5]?[0-9])*$'
        when 'schedule' then '^[ -~]+$'
        when 'language' then '^(en|zh)$'
        when 'time' then '^([01][0-9]|2[0-3]):[0-5][0-9]$'
        when 'misfire' then '^(skip|fire_once)$'
        when 'switch' then '^(true|false)$'
    end;
    perform check_url(new.value) where its_kind = 'url';
    perform check_scopes(new.value) where its_kind = 'scopes';
    perform check_retries(new.value, null) where its_kind = 'retries';
    perform check_retries(null, new.value) where its_kind = 'delay';
    return null;
end $$;
comment on function setting_revisions_guard is
    'This guard checks that a setting''s revision comes next in order, is in the open change set, '
    'and has a known name and a value of the right kind. A mirror, a proxy or a key is set only '
    'by whoever may write code, and holds no login.';

create trigger guard after insert on setting_revisions
for each row execute function setting_revisions_guard();

create trigger append_only before update or delete or truncate on setting_revisions
execute function refuse_change();

create function check_url(url text) returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('console_url_is_plain') where url collate "C"
        !~ '^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[1-9][0-9]{0,4})?(/[A-Za-z0-9._~%/-]*)?$';
$$;
comment on function check_url is
    'This routine refuses all but http or https, a host, a port and a plain path. It goes into '
    'every notification and into the setting''s history, so it has no place for a login or a token.';

create view known_settings (name, kind, default_value, meaning) as
values
    ('timezone', 'timezone', null, 'Of new schedules, of tasks'' clocks and of tables.'),
    ('language', 'language', 'en', 'Of notifications: en or zh.'),
    ('console-url', 'url', null, 'For links in notifications, such as http://192.168.1.2:5700.'),
    ('daily-summary', 'time', null, 'When to send the day''s counts, such as 21:00.'),
    ('time-limit', 'duration', null, 'For a task with no -m, unless it is an adopted .sh.'),
    ('log-limit', 'size', '10485760', 'For a run''s log, whose start and end are kept.'),
    ('log-retention', 'retention', '2592000000', 'How long finished runs and their logs are kept.'),
    ('concurrency', 'count', null, 'How many tasks run at once.'),
    ('fail-on', 'pattern', null, 'A run fails if it prints a line that matches this.'),
    ('misfire', 'misfire', 'skip', 'For a run that fell due in downtime: skip or fire_once.'),
    ('random-delay', 'duration', null, 'The longest wait of a scheduled script.'),
    ('random-delay-extensions', 'words', null, 'Only these scripts wait, such as js,py.'),
    ('random-delay-ignored-minutes', 'minutes', null, 'No wait at these minutes, such as 0,30.'),
    ('retries', 'retries', '0', 'How often a failed run is tried again, 10 at most.'),
    ('retry-delay', 'delay', '60000', 'The wait before a retry. A pull''s doubles each time.'),
    ('default-schedule', 'schedule', null, 'For a pulled script that names none.'),
    ('pull-extensions', 'words', 'js,py', 'The files that a pull takes.'),
    ('pull-adds-tasks', 'switch', 'true', 'Whether a new script gets a task.'),
    ('pull-archives-tasks', 'switch', 'true', 'Whether a vanished script loses its task.'),
    ('pull-time-limit', 'duration', '600000', 'For a pull, with its hooks.'),
    ('pull-retries', 'retries', '3', 'How often a pull is tried again if the network fails.'),
    ('pull-proxy', 'proxy', null, 'For a subscription with none, such as 127.0.0.1:7890.'),
    ('ssh-key', 'key', null, 'The private key of SSH subscriptions with none.'),
    ('node-mirror', 'mirror', null, 'For npm, such as https://registry.npmmirror.com.'),
    ('python-mirror', 'mirror', null, 'For pip, such as https://mirrors.aliyun.com/pypi/simple.'),
    ('library-proxy', 'proxy', null, 'For npm and pip, such as socks5://127.0.0.1:1080.'),
    ('script-scopes', 'scopes', 'envs,system', 'What the token of a run may do.');
comment on view known_settings is
    'This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and '
    'commas join a list.';

create view code_settings as
select name, kind from known_settings where kind in ('mirror', 'proxy', 'key');
comment on view code_settings is
    'This view lists the settings that decide what code runs. Only these may have a secret.';

create view new_setting_secrets as
select setting.name as setting, secret.name as secret_name
from open_batch as batch
cross join code_settings as setting
join secret_revisions as secret
    on secret.project_id = batch.project_id and secret.kind = 'setting'
   and secret.name = setting.name || '/' || batch.audit_key::text;
comment on view new_setting_secrets is
    'This view lists the secrets that the open change set has written, each with its setting.';

create function setting_secrets_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set'
          and new.name = setting.name || '/' || batch.audit_key::text
    ));
    return new;
end $$;
comment on function setting_secrets_guard is
    'This guard lets a setting''s secret be written only in its change set, as SETTING/AUDIT_KEY, '
    'or again by a rotation. So an undo can go back to it.';

create trigger of_setting before insert on secret_revisions
for each row when (new.kind = 'setting') execute function setting_secrets_guard();

create view current_settings as
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning,
    own.secret_name
from projects as project
cross join known_settings as known
left join lateral (
    select * from setting_revisions
    where project_id = project.project_id and name = known.name order by revision desc limit 1
) as own on true;
comment on view current_settings is
    'This view has a row for each Project and setting, at revision 0 while it has never been set.';

create function put_setting(name text, value text, after_revision integer default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('write_is_in_open_batch') where not exists (select from open_batch);
    select refuse('setting_is_known') where $1 not in (select name from known_settings);
    select refuse('setting_revisions_are_consecutive')
    from open_batch join current_settings as setting using (project_id)
    where setting.name = $1 and revision <> after_revision;
    insert into setting_revisions
    select project_id, $1, revision + 1, $2, audit_key, secret.secret_name
    from open_batch join current_settings as setting using (project_id)
    left join new_setting_secrets as secret on secret.setting = $1
    where setting.name = $1 and (case when is_set then setting.value end, setting.secret_name)
        is distinct from ($2, secret.secret_name);
$$;
comment on function put_setting is
    'This routine sets a setting in the open change set, or unsets it with null. An unchanged '
    'value is not written. For a value with a login, or for a key, call put_secret first. '
    'after_revision is the one that the caller read, or null if a newer one is no conflict.';

create view setting_history with (security_barrier) as
select
    project_id, name, revision, value, subject_id as created_by,
    min(occurred_at_ms) over (partition by project_id, name order by revision desc) as created_at_ms,
    secret_name
from setting_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));
comment on view setting_history is
    'This view shows every revision of each setting that the caller may read, with who made it '
    'and when.';

create view project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers as task, lateral (
        select timezone from trigger_revisions
        where task_key = task.task_key and revision = 1 and timezone is not null
        order by trigger_no limit 1
    ) as first
    where project_id = setting.project_id
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';
comment on view project_timezones is
    'This view gives each Project''s time zone: its setting, else the zone that its first schedule '
    'began with, else the panel''s default.';

create view own_settings with (security_barrier) as
select * from current_settings where project_id = any (array(table own_projects));
comment on view own_settings is 'This view shows current_settings for the acting user''s Projects.';
