-- The store can now adopt a panel's tasks.

insert into ql3.capabilities (contract_version, capability, capability_version, earned_by)
values (1, 'legacy_task_adoption', 1, 8);
