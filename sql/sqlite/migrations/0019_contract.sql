-- What the store can now do.

insert into capabilities (contract_version, capability, capability_version, earned_by)
values
    (1, 'local_legacy_env_migration_plan', 1, 8),
    (2, 'legacy_task_adoption', 1, 12),
    (3, 'legacy_env_application', 1, 13),
    (4, 'task_edit', 1, 14),
    (5, 'run_admission', 1, 17);
