-- The new operations, and the permission code.write.

drop trigger operations_guard;
drop trigger operations_no_update;

-- Whatever decides what code runs takes the permission code.write, which an operator lacks.
update operations set permission = 'code.write'
where operation in (
    'task.add', 'task.run', 'script.read', 'script.write', 'ql.call',
    'library.add', 'library.remove', 'library.install',
    'subscription.add', 'subscription.remove', 'subscription.pull'
);

insert into operations (operation, permission, allowed_when_archived, is_read)
values ('code.write', 'code.write', true, true);

insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('audit.read',        'project.read',  true, true,  null),
    ('ledger.read',       'project.read',  true, true,  null),
    ('user.list',         'store.manage',  true, true,  null),
    ('retirement.add',    'secret.manage', true, false, 'retirement'),
    ('retirement.remove', 'secret.manage', true, false, 'retirement');

insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('grant.set',   'secret.manage', true,  false, 'grant'),
    ('grant.judge', 'task.write',    false, false, 'grant'),
    ('grant.keep',  'store.upkeep',  true,  false, 'grant');

-- The target of an undo is the event that it takes back. No scope allows one.
insert into operations
values
    ('task.undo',    'task.write',     null, false, false, 'change_set', 'reconcile', null),
    ('setting.undo', 'project.manage', null, false, false, 'change_set', null,        'setting');

-- The target of this one is the version of the Envs whose change it takes back.
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values ('env.undo', 'secret.manage', false, false, 'environment');

insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('backup.schedule', 'store.manage', true, false),
    ('backup.make',     'store.upkeep', true, true);

-- A pull keeps what it replaces. The second is for a node's own pulls.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('script.replace', 'code.write',   'subscriptions', false, false, 'file'),
    ('script.keep',    'store.upkeep', null,            true,  false, 'file');

-- A script is run with no task, and stopped.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('script.run', 'code.write', false, false), ('script.stop', 'code.write', true, false);

-- This one is SQLite's, where a batch can be committed without its seal.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('batch.discard', 'project.manage', true, false);

-- The store itself records a lock-out. Like a read, that gives no authority and ends none.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('user.lock', 'store.upkeep', true, true), ('app.lock', 'store.upkeep', true, true);

-- An owner makes a checkpoint, and so does `serve`. With the third, an owner goes on although the
-- key or the newest checkpoints have gone.
insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('ledger.checkpoint',  'store.manage', true, false),
    ('ledger.keep',        'store.upkeep', true, false),
    ('ledger.accept_loss', 'store.manage', true, false);

-- A person says that she has seen a missed run, or an account that a script or an app took out.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('task.dismiss', 'task.write', true, false), ('env.dismiss', 'secret.manage', true, false);

-- The figures of the panel's dashboard, for an app with that scope.
insert into operations (operation, permission, scope, allowed_when_archived, is_read)
values ('dashboard.read', 'project.read', 'dashboard', true, true);
