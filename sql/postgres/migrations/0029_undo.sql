-- The operations that take a change set back.

set local search_path = ql3, pg_temp;

-- The target of an undo is the event that it takes back. No scope allows one.
insert into operations
values
    ('task.undo',    'task.write',     null, false, false, 'change_set', 'reconcile', null),
    ('setting.undo', 'project.manage', null, false, false, 'change_set', null,        'setting');
