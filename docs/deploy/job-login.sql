-- The migration Job's login: psql DATABASE -v password=... -f job-login.sql
\set ON_ERROR_STOP on
select now() + interval '1 hour' as expiry \gset
create role migration login password :'password' valid until :'expiry' connection limit 3
    in role ql3_automation_manager;
grant connect on database :"DBNAME" to migration;
