-- What the store can now do.

insert into ql3.capabilities (contract_version, capability, capability_version, earned_by)
values
    (6, 'project_settings', 1, 22),
    (7, 'change_sets', 1, 23),
    (8, 'task_numbers', 1, 24),
    (9, 'run_requests', 1, 25),
    (10, 'tokens', 1, 26),
    (11, 'libraries', 1, 28),
    (12, 'hooks', 1, 29),
    (13, 'random_delay', 1, 30),
    (14, 'clock_correction', 1, 32),
    (15, 'notifications', 1, 34),
    (16, 'pulls', 1, 35),
    (17, 'console', 1, 36),
    (18, 'monitoring', 1, 37);
