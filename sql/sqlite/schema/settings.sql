-- A Project's settings. Each has a line of revisions, written in change sets.
-- No value is a secret. A login or a key is a kept secret, which the revision names.

-- Each row is one revision of a Project's setting. A null value means that it was unset.
create table setting_revisions (
    project_id  text    not null,
    name        text    not null,
    revision    integer not null,
    value       text,              -- null goes back to the default
    audit_key   integer not null,
    secret_name text,              -- of its login or key, in secret_revisions
    constraint setting_revisions_are_consecutive primary key (project_id, name, revision),
    constraint setting_length_in_range check (
        length(cast(value as blob)) <= case name when 'fail-on' then 4000 else 1024 end
    )
) strict, without rowid;

create index setting_revisions_of_batch on setting_revisions (audit_key);

create trigger setting_revisions_guard before insert on setting_revisions
begin
    select raise(abort, 'setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from setting_revisions
        where project_id = new.project_id and name = new.name
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'edit_keeps_the_code')
    from code_settings, current_authority as author
    where name = new.name and not exists (
        select 1 from code_writers
        where project_id = new.project_id and subject_id = author.subject_id
    );
    select raise(abort, 'setting_holds_no_login')
    from code_settings where name = new.name and new.value glob '*[@?#]*';
    -- Only an undo takes up an older secret, and its seal checks which.
    select raise(abort, 'setting_names_its_secret')
    from current_authority
    where iif(
        new.secret_name is null,
        new.value is not null and new.name in (select name from code_settings where kind = 'key'),
        new.value is null or operation <> 'setting.undo' and (new.name, new.secret_name) not in (
            select setting, secret_name from new_setting_secrets
        )
    );
    insert into check_url select new.value from known_settings where name = new.name and kind = 'url';
    select raise(abort, 'setting_fits_its_kind')
    from known_settings
    where name = new.name and kind <> 'pattern'  -- which check_pattern judges
      and (length(cast(new.value as blob)) <> length(new.value) or not case kind
        when 'timezone' then new.value not glob '*[^A-Za-z0-9/_+-]*' and new.value <> ''
        when 'duration' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) <= 15
        when 'size' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) between 4 and 15
        when 'retention' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) <= 15 and cast(new.value as integer) >= 3600000
        when 'count' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and cast(new.value as integer) <= 10000
        when 'mirror' then (new.value glob 'http://[^/:]*' or new.value glob 'https://[^/:]*')
            and new.value not glob '*[^][A-Za-z0-9._~%+:/-]*'
        when 'proxy' then (
                new.value glob 'http://[^:]*' or new.value glob 'https://[^:]*'
                or new.value glob 'socks5://[^:]*'
            ) and substr(new.value, instr(new.value, '://') + 3) not glob '*[^][A-Za-z0-9._:-]*'
            and rtrim(new.value, '0123456789') glob '*:' and new.value not glob '*:'
        when 'key' then new.value glob 'SHA256:*' and length(new.value) = 50
            and substr(new.value, 8) not glob '*[^A-Za-z0-9+/]*'
        when 'words' then new.value not glob '*[^A-Za-z0-9,]*' and new.value <> ''
        when 'minutes' then new.value not glob '*[^0-9,]*' and instr(',' || new.value || ',', ',,') = 0
            and new.value not glob '*[6-9][0-9]*' and new.value not glob '*[0-9][0-9][0-9]*'
        when 'schedule' then new.value not glob '*[^ -~]*' and new.value <> ''
        when 'language' then new.value in ('en', 'zh')
        when 'time' then new.value glob '[0-2][0-9]:[0-5][0-9]' and new.value < '24'
        when 'misfire' then new.value in ('skip', 'fire_once')
        when 'switch' then new.value in ('true', 'false')
        else true
    end);
    insert into check_scopes
    select new.value from known_settings where name = new.name and kind = 'scopes';
    insert into check_retries
    select iif(kind = 'retries', new.value, null), iif(kind = 'delay', new.value, null)
    from known_settings where name = new.name;
end;

create trigger setting_revisions_no_update before update on setting_revisions
begin select raise(abort, 'setting_revisions_append_only'); end;

create trigger setting_revisions_no_delete before delete on setting_revisions
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'setting_revisions_append_only'); end;

-- This routine refuses all but http or https, a host, a port and a plain path. It goes into every
-- notification and into the setting's history, so it has no place for a login or a token.
create view check_url (url) as
select null where false;

create trigger check_url_body instead of insert on check_url when new.url is not null
begin
    select raise(abort, 'console_url_is_plain')
    from (
        select *, substr(origin, length(host) + 1) as port
        from (
            select *, substr(origin, 1, iif(
                origin glob '[[]*', instr(origin, ']'), instr(origin || ':', ':') - 1
            )) as host
            from (
                select rest, substr(rest, 1, instr(rest || '/', '/') - 1) as origin
                from (select substr(new.url, instr(new.url, '://') + 3) as rest)
            )
        )
    )
    where not (
        (new.url glob 'http://*' or new.url glob 'https://*')
        and iif(
            host glob '[[]?*]', substr(host, 2, length(host) - 2) not glob '*[^0-9A-Fa-f:.]*',
            host <> '' and host not glob '*[^A-Za-z0-9._-]*'
        )
        and (port = '' or port glob ':[1-9]*' and port not glob ':*[^0-9]*' and length(port) <= 6)
        and substr(rest, length(origin) + 1) not glob '*[^A-Za-z0-9._~%/-]*'
    );
end;

-- This view lists the settings and their kinds. A duration is in ms, a size is in bytes, and commas
-- join a list.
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

-- This view lists the settings that decide what code runs. Only these may have a secret.
create view code_settings as
select name, kind from known_settings where kind in ('mirror', 'proxy', 'key');

-- This view lists the secrets that the open change set has written, each with its setting.
create view new_setting_secrets as
select setting.name as setting, secret.name as secret_name
from open_batch as batch
cross join code_settings as setting
cross join secret_revisions as secret
    on secret.project_id = batch.project_id and secret.kind = 'setting'
   and secret.name = setting.name || '/' || batch.audit_key;

-- A setting's secret is named SETTING/AUDIT_KEY. It never changes, so an undo can go back to it.
create trigger setting_secrets_guard before insert on secret_revisions
when new.kind = 'setting'
begin
    select raise(abort, 'setting_secret_is_written_once')
    from current_authority
    where operation <> 'env.rotate' and not (new.revision = 1 and exists (
        select 1 from open_batch as batch, code_settings as setting
        where batch.operation = 'setting.set' and new.name = setting.name || '/' || batch.audit_key
    ));
end;

-- This view has one row for each Project and setting, at revision 0 while it has never been set.
create view current_settings as
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning,
    own.secret_name
from projects as project
cross join known_settings as known
left join setting_revisions as own
    on own.project_id = project.project_id and own.name = known.name and own.revision = (
        select max(revision) from setting_revisions as line
        where project_id = project.project_id and name = known.name
          and (select sealed from batches where audit_key = line.audit_key)
    );

-- This routine sets a setting in the open change set. A null value unsets, and what is so already
-- is not written again. after_revision is the one that the caller read, or null if a newer one is
-- no conflict. For a value with a login, or for a key, call put_secret first.
create view put_setting (name, value, after_revision) as
select null, null, null where false;

create trigger put_setting_body instead of insert on put_setting
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'setting_revisions_are_consecutive')
    from open_batch join current_settings using (project_id)
    where name = new.name and revision <> new.after_revision;
    -- Not by current_settings, which does not show what this batch has written.
    select raise(ignore)
    from open_batch as batch
    where (new.value, (select secret_name from new_setting_secrets where setting = new.name)) is (
        select value, secret_name from setting_revisions as line
        where project_id = batch.project_id and name = new.name and (
            audit_key = batch.audit_key
            or (select sealed from batches where audit_key = line.audit_key)
        )
        order by revision desc limit 1
    );
    insert into setting_revisions
    select
        project_id, new.name,
        (
            select count(*) + 1 from setting_revisions
            where project_id = batch.project_id and name = new.name
        ),
        new.value, audit_key, (select secret_name from new_setting_secrets where setting = new.name)
    from open_batch as batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- This view shows every revision of each setting, with who made it and when.
create view setting_history as
select
    project_id, name, revision, value, subject_id as created_by,
    min(occurred_at_ms) over (partition by project_id, name order by revision desc) as created_at_ms,
    secret_name
from setting_revisions as setting join audit_events using (audit_key, project_id)
where (select sealed from batches where audit_key = setting.audit_key);

-- This view gives each Project's zone: the setting, else the zone that its first schedule began
-- with, else that of the panel's image.
create view project_timezones as
select project_id, coalesce(value, (
    select timezone
    from task_numbers cross join trigger_revisions using (task_key)
    where project_id = setting.project_id and revision = 1 and timezone is not null
    order by number limit 1
), 'Asia/Shanghai') as timezone
from current_settings as setting where name = 'timezone';
