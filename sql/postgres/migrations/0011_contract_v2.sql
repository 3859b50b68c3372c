-- The store can now keep plans to migrate a panel's Envs.

insert into ql3.capabilities (contract_version, capability, capability_version, earned_by)
values (2, 'cluster_legacy_env_migration_plan', 1, 10);
