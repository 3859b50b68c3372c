-- Reading the records needs a role, and a panel's files can be retired under a secret.

drop trigger if exists operations_guard;
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('audit.read',        'project.read',  true, true,  null),
    ('ledger.read',       'project.read',  true, true,  null),
    ('user.list',         'store.manage',  true, true,  null),
    ('retirement.add',    'secret.manage', true, false, 'retirement'),
    ('retirement.remove', 'secret.manage', true, false, 'retirement');

pragma legacy_alter_table = on;
alter table secret_revisions rename to old_secret_revisions;
pragma legacy_alter_table = off;

create table secret_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,
    revision   integer not null,
    secret_ref text,              -- null once it is removed
    audit_key  integer not null,
    constraint secret_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint secret_name_is_known check (
        kind in ('channel', 'source', 'retirement') or kind = 'hook' and name in (
            'config.sh', 'task_before.sh', 'task_before.js', 'task_before.py', 'task_after.sh',
            'extra.sh'
        )
    ),
    constraint channel_name_is_well_formed check (
        kind <> 'channel' or name glob '[a-z0-9]*' and name not glob '*[^a-z0-9._-]*'
        and length(cast(name as blob)) = length(name) and length(name) <= 63
    )
) strict, without rowid;

insert into secret_revisions select * from old_secret_revisions;
drop table old_secret_revisions;
