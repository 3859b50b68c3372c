-- The tables of a QingLong 2.21 panel that cronledger reads.

create table Crontabs (
    id integer primary key autoincrement,
    name varchar(255), command varchar(255), schedule varchar(255), extra_schedules json,
    labels json, isDisabled number, isPinned number, isSystem number, sub_id number,
    task_before varchar(255), task_after varchar(255), log_name varchar(255),
    work_dir varchar(255), allow_multiple_instances number,
    -- Run state, which is not carried over.
    status number, pid number, saved tinyint(1), log_path varchar(255), timestamp varchar(255),
    last_running_time number, last_execution_time number,
    createdAt datetime not null default '2026-03-01 08:00:00.000 +00:00',
    updatedAt datetime not null default '2026-03-01 08:00:00.000 +00:00'
);

create table Auths (
    id integer primary key autoincrement,
    type varchar(255), info json
);

create table Envs (
    id integer primary key autoincrement,
    name varchar(255), value varchar(255), remarks varchar(255), labels json,
    status number default 0, position number, isPinned number,
    createdAt datetime not null default '2026-03-01 08:00:00.000 +00:00'
);

create table Subscriptions (
    id integer primary key autoincrement,
    name varchar(255), alias varchar(255), type varchar(255), url varchar(255), branch varchar(255),
    whitelist varchar(255), blacklist varchar(255), dependences varchar(255),
    extensions varchar(255), schedule_type varchar(255), schedule varchar(255),
    interval_schedule json, is_disabled number,
    -- What may hold a credential, and is not carried over.
    pull_option json, proxy varchar(255), sub_before varchar(255), sub_after varchar(255),
    createdAt datetime not null default '2026-03-01 08:00:00.000 +00:00'
);

create table Dependences (
    id integer primary key autoincrement,
    name varchar(255), type number, status number
);
