-- Whatever decides what code runs takes the permission code.write, which an operator lacks.

set local search_path = ql3, pg_temp;

drop trigger closed on operations;

update operations set permission = 'code.write'
where operation in (
    'task.add', 'task.run', 'script.read', 'script.write', 'ql.call',
    'library.add', 'library.remove', 'library.install',
    'subscription.add', 'subscription.remove', 'subscription.pull'
);

insert into operations (operation, permission, allowed_when_archived, is_read)
values ('code.write', 'code.write', true, true);
