-- Reading the records needs a role, and a panel's files can be retired under a secret.

set local search_path = ql3, pg_temp;

drop trigger if exists closed on operations;
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('audit.read',        'project.read',  true, true,  null),
    ('ledger.read',       'project.read',  true, true,  null),
    ('user.list',         'store.manage',  true, true,  null),
    ('retirement.add',    'secret.manage', true, false, 'retirement'),
    ('retirement.remove', 'secret.manage', true, false, 'retirement');

alter table secret_revisions
    drop constraint secret_name_is_known,
    add constraint secret_name_is_known check (
        kind in ('channel', 'source', 'retirement') or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    );
