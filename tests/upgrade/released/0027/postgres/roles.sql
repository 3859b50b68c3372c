-- Step 1, once for a cluster: the roles. Run it as a login with CREATEROLE. It can be rerun.
--
-- None of them can log in, and none is ever given CONNECT. Give a login the roles for its job, and
-- CONNECT on its own database: that keeps two stores in one cluster apart.

do $$
declare
    wanted text;
begin
    foreach wanted in array array[
        'ql3_owner',               -- owns the schema, and migrates it
        'ql3_admin',               -- users, Projects and role bindings
        'ql3_automation_manager',  -- adoption, the Env stages and verification
        'ql3_operator',            -- daily work on tasks, Envs and runs
        'ql3_runtime',             -- the scheduler and runner
        'ql3_auditor',             -- the ledger and the audit trail
        'ql3_monitor',             -- health and faults, and no command
        'ql3_gateway'              -- daily work for whoever presents a token, and nobody else
    ] loop
        begin
            if to_regrole(wanted) is null then
                execute format('create role %I nologin', wanted);
                if wanted in ('ql3_owner', 'ql3_auditor') then  -- to migrate, and to check
                    execute format('grant %I to current_user', wanted);
                end if;
            end if;
        exception when duplicate_object or unique_violation then
            null;  -- another database is being set up at this moment
        end;
    end loop;
end $$;
