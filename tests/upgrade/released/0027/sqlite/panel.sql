PRAGMA application_id = 0;
BEGIN TRANSACTION;
CREATE TABLE Auths (
    id integer primary key autoincrement,
    type varchar(255), info json
);
CREATE TABLE Crontabs (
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
INSERT INTO "Crontabs" VALUES(1,'每日签到','task job_1.js','0 8 * * *','[{"schedule": "0 20 * * *"}]','["daily"]',0,0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2026-03-01 08:00:00.000 +00:00','2026-03-01 08:00:00.000 +00:00');
INSERT INTO "Crontabs" VALUES(4,'job 2','task job_2.js','0 8 * * *',NULL,'[]',0,1,0,1,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2026-03-01 08:00:00.000 +00:00','2026-03-01 08:00:00.000 +00:00');
INSERT INTO "Crontabs" VALUES(7,'job 3','task a.js | cat','0 8 * * *',NULL,'[]',1,0,0,1,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2026-03-01 08:00:00.000 +00:00','2026-03-01 08:00:00.000 +00:00');
INSERT INTO "Crontabs" VALUES(9,'job 4','task job_4.js','0 25 * * *',NULL,'[]',0,0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2026-03-01 08:00:00.000 +00:00','2026-03-01 08:00:00.000 +00:00');
CREATE TABLE Dependences (
    id integer primary key autoincrement,
    name varchar(255), type number, status number
);
CREATE TABLE Envs (
    id integer primary key autoincrement,
    name varchar(255), value varchar(255), remarks varchar(255), labels json,
    status number default 0, position number, isPinned number,
    createdAt datetime not null default '2026-03-01 08:00:00.000 +00:00'
);
INSERT INTO "Envs" VALUES(1,'COOKIE','first','主号',NULL,0,NULL,NULL,'2026-03-01 08:00:00.000 +00:00');
INSERT INTO "Envs" VALUES(2,'COOKIE','second',NULL,NULL,0,NULL,NULL,'2026-03-01 08:00:00.000 +00:00');
INSERT INTO "Envs" VALUES(3,'OLD','x',NULL,NULL,1,NULL,NULL,'2026-03-01 08:00:00.000 +00:00');
CREATE TABLE Subscriptions (
    id integer primary key autoincrement,
    name varchar(255), alias varchar(255), type varchar(255), url varchar(255), branch varchar(255),
    whitelist varchar(255), blacklist varchar(255), dependences varchar(255),
    extensions varchar(255), schedule_type varchar(255), schedule varchar(255),
    interval_schedule json, is_disabled number,
    -- What may hold a credential, and is not carried over.
    pull_option json, proxy varchar(255), sub_before varchar(255), sub_after varchar(255),
    createdAt datetime not null default '2026-03-01 08:00:00.000 +00:00'
);
INSERT INTO "Subscriptions" VALUES(1,'daily','acme_daily','public-repo','http://git.invalid/acme/daily.git',NULL,NULL,NULL,NULL,'sh','crontab','0 4 29 2 *',NULL,NULL,NULL,NULL,NULL,NULL,'2026-03-01 08:00:00.000 +00:00');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('Crontabs',9);
INSERT INTO "sqlite_sequence" VALUES('Envs',3);
INSERT INTO "sqlite_sequence" VALUES('Subscriptions',1);
COMMIT;
