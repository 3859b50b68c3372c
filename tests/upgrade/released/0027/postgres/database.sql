-- Step 2, once for a database: close it, and make the schema. Run it as the database's owner, who
-- must be a member of ql3_owner. It can be rerun.

do $$
begin
    execute format(
        'revoke all on database %I from public, ql3_admin, ql3_automation_manager, ql3_operator, '
        'ql3_runtime, ql3_auditor, ql3_gateway, ql3_monitor', current_database()
    );
    if to_regnamespace('ql3') is null then
        create schema ql3 authorization ql3_owner;
    end if;
end $$;
