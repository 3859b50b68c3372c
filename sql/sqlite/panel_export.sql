-- Writing a database for QingLong 2.21. It is built in memory, from nothing or from a panel's copy.

-- name: create_tables
-- Those that are not there. The panel's unique keys come later, if the rows allow them.
create table if not exists Crontabs (
    id integer primary key autoincrement, name varchar(255), command varchar(255),
    schedule varchar(255), timestamp varchar(255), saved tinyint(1), status number, isSystem number,
    pid number, isDisabled number, isPinned number, log_path varchar(255), labels json,
    last_running_time number, last_execution_time number, sub_id number, extra_schedules json,
    task_before varchar(255), task_after varchar(255), log_name varchar(255),
    allow_multiple_instances number, work_dir varchar(255),
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists Envs (
    id integer primary key autoincrement, value varchar(255), timestamp varchar(255), status number,
    position number, name varchar(255), remarks varchar(255), isPinned number, labels json,
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists Subscriptions (
    id integer primary key autoincrement, name varchar(255), url varchar(255),
    schedule varchar(255), interval_schedule json, type varchar(255), whitelist varchar(255),
    blacklist varchar(255), status number, dependences varchar(255), extensions varchar(255),
    sub_before varchar(255), sub_after varchar(255), branch varchar(255), pull_type varchar(255),
    pull_option json, pid number, is_disabled number, log_path varchar(255),
    schedule_type varchar(255), alias varchar(255), proxy varchar(255), autoAddCron number,
    autoDelCron number, createdAt datetime not null, updatedAt datetime not null
);
create table if not exists Dependences (
    id integer primary key autoincrement, name varchar(255), type number, timestamp varchar(255),
    status number, log json, remark varchar(255),
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists Auths (
    id integer primary key autoincrement, ip varchar(255), type varchar(255), info json,
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists Apps (
    id integer primary key autoincrement, name varchar(255) unique, scopes json,
    client_id varchar(255), client_secret varchar(255), tokens json,
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists CrontabViews (
    id integer primary key autoincrement, name varchar(255) unique, position number,
    isDisabled number, filters json, sorts json, filterRelation varchar(255), type number,
    createdAt datetime not null, updatedAt datetime not null
);
create table if not exists CrontabStats (
    id integer primary key autoincrement, ref_id number not null, date varchar(255) not null,
    run_count number default 0, success_count number default 0, fail_count number default 0,
    total_time number default 0, max_time number default 0,
    createdAt datetime not null, updatedAt datetime not null
);
create unique index if not exists crontab_stats_ref_id_date on CrontabStats (ref_id, date);
create index if not exists crontab_stats_date on CrontabStats (date);
create table if not exists RunningInstances (
    id integer primary key autoincrement, cron_id number not null, pid number,
    log_path varchar(255), started_at number not null, finished_at number,
    status number not null default 0, exit_code number,
    createdAt datetime not null, updatedAt datetime not null
);

-- name: columns
select object.name, info.name, info.type
from sqlite_schema as object, pragma_table_info(object.name) as info
where object.type = 'table' and object.name not glob 'sqlite_*';

-- name: add_column
-- As the panel does for a database of an older version. Each {} is from create_tables.
alter table {} add column {} {};

-- name: set_old_rows_aside
pragma temp_store = memory;
create temp table old_crontabs as
select
    id, name, command, schedule, timestamp, saved, 1 as status, isSystem, null as pid, isDisabled,
    isPinned, log_path, labels, last_running_time, last_execution_time, sub_id, extra_schedules,
    task_before, task_after, log_name, allow_multiple_instances, work_dir,
    coalesce(createdAt, '') as createdAt, coalesce(updatedAt, '') as updatedAt
from Crontabs;
create temp table old_envs as
select
    id, value, timestamp, status, position, name, remarks, isPinned, labels,
    coalesce(createdAt, '') as createdAt, coalesce(updatedAt, '') as updatedAt
from Envs;
create temp table old_subscriptions as
select
    id, name, url, schedule, interval_schedule, type, whitelist, blacklist, 1 as status,
    dependences, extensions, sub_before, sub_after, branch, pull_type, pull_option, null as pid,
    is_disabled, log_path, schedule_type, alias, proxy, autoAddCron, autoDelCron,
    coalesce(createdAt, '') as createdAt, coalesce(updatedAt, '') as updatedAt
from Subscriptions;
create index temp.old_crontabs_by_id on old_crontabs (id);
drop table Crontabs;
drop table Envs;
drop table Subscriptions;

-- name: add_task
insert into Crontabs values (
    :id, :name, :command, :schedule, :timestamp, true, 1, false, null, :is_disabled, :is_pinned,
    '', :labels, 0, 0, :sub_id, :extra_schedules, :task_before, :task_after, :log_name,
    :allow_multiple_instances, :work_dir, :created_at, :updated_at
);

-- name: add_env
-- A text that is not UTF-8 is bound as a blob.
insert into Envs values (
    :id, cast(:value as text), :timestamp, :status, :position, cast(:name as text),
    cast(:remarks as text), :is_pinned, cast(:labels as text), :created_at, :updated_at
);

-- name: add_subscription
insert into Subscriptions values (
    :id, :name, cast(:url as text), :schedule, :interval_schedule, :kind, :whitelist, :blacklist, 1,
    :dependences, :extensions, cast(:before as text), cast(:after as text), :branch, :pull_type,
    :pull_option, null, :is_disabled, null, :schedule_type, :alias, cast(:proxy as text),
    :adds_tasks, :archives_tasks, :created_at, :updated_at
);

-- name: add_library
-- The panel installs at its start whatever is listed as installed, which is status 1.
insert into Dependences (name, type, timestamp, status, log, remark, createdAt, updatedAt)
select :name, :type, :timestamp, 1, '[]', '', :created_at, :updated_at
where not exists (select 1 from Dependences where name = :name and type = :type);

-- name: set_timezone
insert into Auths (type, info, createdAt, updatedAt)
select 'systemConfig', '{}', :created_at, :updated_at
where not exists (select 1 from Auths where type = 'systemConfig');
update Auths set info = json_set(iif(json_valid(info), info, '{}'), '$.timezone', :timezone)
where type = 'systemConfig';

-- name: patch_system_settings
-- After set_timezone, which makes the row. A null removes its field.
update Auths set info = json_patch(info, :fields_json) where type = 'systemConfig';

-- name: has_login
-- The panel reads the first such row. With none, or with its default, it lets a visitor choose.
select id from (select id, info from Auths where type = 'authConfig' order by id limit 1)
where iif(json_valid(info), json_type(info) = 'object' and info ->> '$.password' is not 'admin', 0);

-- name: set_login
delete from Auths where type = 'authConfig';
insert into Auths (type, info, createdAt, updatedAt)
values ('authConfig', :info, :created_at, :updated_at);

-- name: forget_task
-- A row that was adopted. The store says what has become of it.
delete from old_crontabs where id = :id and createdAt = coalesce(:created_at, '');

-- name: forget_subscription
-- An adoption moves an id that is taken up in steps of 500.
delete from old_subscriptions
where id <= :id and (:id - id) % 500 = 0 and createdAt = coalesce(:created_at, '');

-- name: keep_old_source
-- Of a subscription whose login, proxy and hooks were never adopted.
update Subscriptions
set (url, pull_type, pull_option, proxy, sub_before, sub_after)
    = (old.url, old.pull_type, old.pull_option, old.proxy, old.sub_before, old.sub_after)
from old_subscriptions as old
where Subscriptions.id = :id and old.id = :id and old.createdAt = Subscriptions.createdAt
  and public_url(cast(old.url as blob)) = Subscriptions.url
returning id;

-- name: keep_old_subscriptions
-- One whose number is taken gets a new one, and its tasks follow.
create temp table renumbered as
select id as old_id, row_number() over (order by id) + (
    select max(id) from (select id from Subscriptions union select id from old_subscriptions)
) as new_id
from old_subscriptions where id in (select id from Subscriptions);
update old_crontabs set sub_id = new_id from renumbered where sub_id = old_id;
update old_subscriptions set id = new_id from renumbered where id = old_id;
insert into Subscriptions select * from old_subscriptions returning id;

-- name: keep_old_tasks
update old_crontabs set id = null where id in (select id from Crontabs);
insert into Crontabs select * from old_crontabs order by id nulls last returning id;

-- name: keep_old_envs
insert into Envs select * from old_envs returning id;

-- name: dropped_envs
select id from old_envs as old
where not exists (select 1 from Envs where name is old.name and value is old.value)
  and (id, createdAt) not in (select id, createdAt from Envs)
order by id;

-- name: unique_Crontabs
create unique index crontabs_are_unique on Crontabs (name, command, schedule);

-- name: unique_Envs
create unique index envs_are_unique on Envs (value, name);

-- name: unique_Subscriptions
create unique index subscription_aliases_are_unique on Subscriptions (alias);
create unique index subscriptions_are_unique
    on Subscriptions (name, url, schedule, interval_schedule);

-- name: finish
-- So that no old cookie lingers in a free page.
vacuum;
