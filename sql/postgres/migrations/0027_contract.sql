-- What the store can now do.

insert into ql3.capabilities (contract_version, capability, capability_version, earned_by)
values
    (6, 'change_sets', 1, 21),
    (7, 'requests', 1, 22),
    (8, 'belongings', 1, 23),
    (9, 'scheduler', 1, 24),
    (10, 'pulls', 1, 25),
    (11, 'administration', 1, 26);
