-- Operations: all that can be asked for, as the rows of one table. The policy, the batches and the
-- guards read it, so a new feature adds rows and restates no list.

create table operations (
    operation             text    not null,
    permission            text    not null,  -- that a user's role must have
    scope                 text,              -- that an app or a run must have; null if neither may
    allowed_when_archived integer not null,
    is_read               integer not null,
    batch_kind            text,              -- of the batch that it opens
    task_change           text,              -- what its change set may do to a task
    revises               text,              -- what else it may append to
    constraint operation_is_unique primary key (operation),
    constraint batch_kind_is_known check (batch_kind in ('adoption', 'env_step', 'change_set')),
    constraint task_change_is_known check (
        task_change in ('add', 'edit', 'enable', 'disable', 'archive', 'restore', 'reconcile')
    ),
    constraint task_change_needs_a_change_set
        check (task_change is null or batch_kind is 'change_set'),
    constraint read_writes_nothing check (not is_read or coalesce(batch_kind, revises) is null)
) strict, without rowid;

insert into operations (operation, permission, scope, allowed_when_archived, is_read)
values
    ('task.read',       'project.read',   'crons', true,  true),
    ('role.read',       'project.read',   null,    true,  true),
    ('metrics.read',    'project.read',   'metrics', true, true),
    ('env.list',        'project.read',   'envs',  true,  true),
    ('env.read',        'secret.manage',  'envs',  true,  true),
    ('hook.read',       'secret.manage',  null,    true,  true),
    ('project.export',  'secret.manage',  null,    true,  true),
    ('task.run',        'task.write',     null,    false, false),
    ('task.start',      'task.write',     'crons', false, false),
    ('task.stop',       'task.write',     'crons', true,  false),
    ('run.stop',        'task.write',     'crons', true,  false),
    ('run.prune',       'task.write',     null,    true,  false),
    ('env.plan',        'secret.manage',  null,    false, false),
    ('env.prune',       'secret.manage',  null,    true,  false),
    ('project.archive', 'project.manage', null,    false, false),
    ('project.restore', 'project.manage', null,    true,  false),
    ('role.grant',      'role.manage',    null,    true,  false),
    ('role.revoke',     'role.manage',    null,    true,  false),
    -- No role has this permission. These belong to no Project, and are for the owner of any.
    ('project.create',  'store.manage',   null,    true,  false),
    ('store.backup',    'store.manage',   null,    true,  true),
    ('user.add',        'store.manage',   null,    true,  false),
    ('user.password',   'store.manage',   null,    true,  false),
    -- And this one is for any user.
    ('user.own_password', 'store.own', null,    true,  false),
    -- These are PostgreSQL's, and the last two are for the schema's owner.
    ('secret.move',     'store.manage',   null,    true,  false),
    ('role.recover',    'store.recover',  null,    true,  false),
    ('store.copy',      'store.recover',  null,    true,  false);

insert into operations (
    operation, permission, scope, allowed_when_archived, is_read, batch_kind, revises
)
values
    ('task.adopt',   'project.manage', null,   false, false, 'adoption',   null),
    ('env.keep',     'secret.manage',  null,   false, false, null,         'environment'),
    ('env.edit',     'secret.manage',  'envs', false, false, null,         'environment'),
    ('env.restore',  'secret.manage',  null,   false, false, null,         'environment'),
    ('env.rotate',   'secret.manage',  null,   true,  false, null,         'environment'),
    ('env.apply',    'secret.manage',  null,   false, false, 'env_step',   'environment'),
    ('env.rollback', 'secret.manage',  null,   false, false, 'env_step',   'environment'),
    ('env.complete', 'secret.manage',  null,   false, false, 'env_step',   null),
    ('setting.set',  'project.manage', null,   false, false, 'change_set', 'setting'),
    ('hook.set',     'secret.manage',  null,   false, false, null,         'hook'),
    ('hook.remove',  'secret.manage',  null,   true,  false, null,         'hook'),
    ('app.add',      'secret.manage',  null,   false, false, null,         'app'),
    ('app.reset',    'secret.manage',  null,   true,  false, null,         'app'),
    ('app.remove',   'secret.manage',  null,   true,  false, null,         'app');

-- Files are not in the store. It decides who may touch them, and keeps the record of it.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('system.read',  'project.read',  'system',  true,  true,  null),
    ('log.read',     'task.write',    'logs',    true,  true,  null),
    ('log.delete',   'task.write',    'logs',    true,  false, 'file'),
    ('script.read',  'task.write',    'scripts', true,  true,  null),
    ('script.write', 'task.write',    'scripts', false, false, 'file'),
    ('config.read',  'secret.manage', 'configs', true,  true,  null),
    ('config.write', 'secret.manage', 'configs', false, false, 'file');

insert into operations
values ('task.follow', 'project.manage', null, false, false, 'change_set', 'reconcile', null);

insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('library.add',     'task.write', 'dependencies', false, false, 'library'),
    ('library.remove',  'task.write', 'dependencies', false, false, 'library'),
    ('library.install', 'task.write', null,           false, false, null);

insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('channel.set',    'secret.manage', null,     false, false, 'channel'),
    ('channel.remove', 'secret.manage', null,     true,  false, 'channel'),
    ('channel.test',   'secret.manage', null,     false, false, null),
    ('notify.send',    'task.write',    'system', false, false, null);

-- A subscription's source is its credentials, its proxy and its hooks. No app can be given the scope
-- `ql`: see scoped_subjects.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('subscription.read',  'project.read',  'subscriptions', true,  true,  null),
    ('subscription.start', 'task.write',    'subscriptions', false, false, null),
    ('subscription.stop',  'task.write',    'subscriptions', true,  false, null),
    ('source.set',         'secret.manage', 'subscriptions', false, false, 'source'),
    ('ql.call',            'task.write',    'ql',            false, false, 'file');

-- No role has store.upkeep. `serve` does these by itself, as the subject cronledger/serve.
insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('clock.correct', 'store.upkeep', true, false),
    ('env.expire',    'store.upkeep', true, false);

insert into operations (
    operation, permission, allowed_when_archived, is_read, batch_kind, task_change, revises
)
values
    ('subscription.refresh', 'store.upkeep', true, false, 'change_set', 'reconcile', 'subscription'),
    ('subscription.keep',    'store.upkeep', true, false, 'change_set', null,        'subscription'),
    ('source.keep',          'store.upkeep', true, false, null,         null,        'source');

with changing (operation, scope, task_change, revises) as (
    values
        ('task.add',            'crons',         'add',       null),
        ('task.edit',           'crons',         'edit',      null),
        ('task.enable',         'crons',         'enable',    null),
        ('task.disable',        'crons',         'disable',   null),
        ('task.archive',        'crons',         'archive',   null),
        ('task.restore',        'crons',         'restore',   null),
        ('subscription.add',    'subscriptions', null,        'subscription'),
        ('subscription.edit',   'subscriptions', null,        'subscription'),
        ('subscription.remove', 'subscriptions', 'archive',   'subscription'),
        ('subscription.pull',   'subscriptions', 'reconcile', 'subscription')
)
insert into operations
select operation, 'task.write', scope, false, false, 'change_set', task_change, revises
from changing;

-- A migration that adds rows drops this trigger, and makes it again.
create trigger operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_update before update on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_delete before delete on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

drop view project_operations;
create view project_operations as
select operation, permission, allowed_when_archived, scope
from operations where permission not like 'store.%';

-- Authority. An audited read neither gives it nor ends it.

create view newest_write_in_audit as
-- The newest event that asked for more than a read, whether or not it was allowed.
select
    audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind, task_change
from audit_events left join operations using (operation)
where is_read is not true
order by audit_key desc limit 1;

create table newest_write (
    -- One row: that view's, or nulls before the first event. Guards here run for each row, where
    -- PostgreSQL's run for each statement, and asking the view made a large publish 15% slower.
    audit_key   integer,
    event_id    text,
    operation   text,
    project_id  text,
    subject_id  text,
    target      text,
    outcome     text,
    batch_kind  text,
    task_change text
) strict;

insert into newest_write select newest.* from (select 1) left join newest_write_in_audit as newest;

create trigger audit_events_move_newest_write after insert on audit_events
when not exists (select 1 from operations where operation = new.operation and is_read)
begin
    update newest_write
    set (
        audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind,
        task_change
    ) = (select * from newest_write_in_audit);
end;

create trigger newest_write_update_guard before update on newest_write
begin
    select raise(abort, 'newest_write_follows_the_audit')
    where (
        new.audit_key, new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        new.outcome, new.batch_kind, new.task_change
    ) is not (select * from newest_write_in_audit);
end;

create trigger newest_write_guard before insert on newest_write
begin select raise(abort, 'newest_write_follows_the_audit'); end;

create trigger newest_write_no_delete before delete on newest_write
begin select raise(abort, 'newest_write_follows_the_audit'); end;

drop view current_authority;
create view current_authority as
-- A revocation or an archiving is itself a newer write, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from newest_write where outcome = 'allowed';

-- These write under the newest event that is not a read.

drop trigger adopt_task_body;
create trigger adopt_task_body instead of insert on adopt_task
begin
    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    values (
        new.spec_json ->> '$.kind', new.spec_json ->> '$.command', new.spec_json -> '$.args',
        new.spec_json ->> '$.mode', new.spec_json ->> '$.accountVariable',
        new.spec_json ->> '$.accountList', new.spec_json ->> '$.timeoutMs',
        new.spec_json ->> '$.beforeHook', new.spec_json ->> '$.afterHook',
        new.spec_json ->> '$.workDir', new.spec_json ->> '$.logName',
        new.spec_json ->> '$.overlap', new.spec_json
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;

    -- VALUES, not SELECT: SQLite would pass each selected row through a temporary table.
    insert into task_revisions (
        task_key, revision, project_id, task_id, name, labels_json, enabled,
        execution_key, recipe_key, mutation_id, content_digest, audit_key
    )
    values (
        (select coalesce(max(task_key), 0) + 1 from tasks), 1,
        (select project_id from current_authority), 'legacy-cron:' || new.legacy_id,
        new.name, new.labels_json, new.enabled,
        last_insert_rowid(),
        coalesce((
            select recipe_key from environments
            where project_id = (select project_id from current_authority)
            order by position desc limit 1
        ), 1),
        new.mutation_id, new.content_digest, (select audit_key from newest_write)
    );
    insert into legacy_adoption_tasks (
        task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest, disposition,
        subscription_id
    )
    values (
        (select max(task_key) from tasks), (select audit_key from newest_write),
        new.row_ordinal, new.legacy_id, new.legacy_created_at, new.source_digest, new.disposition,
        new.subscription_id
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

drop trigger adopt_trigger_body;
create trigger adopt_trigger_body instead of insert on adopt_trigger
begin
    insert into trigger_revisions (
        task_key, trigger_no, revision, task_revision, enabled,
        kind, expression, timezone, misfire_policy, spec_json, mutation_id, content_digest
    )
    values (
        (
            select task_key from legacy_adoption_tasks
            where audit_key = (select audit_key from newest_write) and row_ordinal = new.row_ordinal
        ),
        new.trigger_no, 1, 1, true,
        new.spec_json ->> '$.kind', new.spec_json ->> '$.expression',
        new.spec_json ->> '$.timezone', new.spec_json ->> '$.misfirePolicy',
        new.spec_json, new.mutation_id, new.content_digest
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

drop trigger env_plan_items_guard;
create trigger env_plan_items_guard before insert on env_plan_items
begin
    select raise(abort, 'item_is_frozen_once')
    from env_plan_items
    where plan_key = new.plan_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'freeze_is_of_new_plan')
    where new.plan_key <> (select audit_key from newest_write)
       or exists (select 1 from env_plan_freezes where plan_key = new.plan_key);
end;

-- These ask `operations` what may append to an environment.

drop trigger secret_envelopes_guard;
create trigger secret_envelopes_guard before insert on secret_envelopes
begin
    select raise(abort, 'secret_versions_are_consecutive')
    where new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes);
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    -- A plan brings its secret, and its steps bring none.
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and (operation = 'env.plan'
               or revises in ('environment', 'hook', 'channel', 'source') and batch_kind is null)
    );
end;

drop trigger environments_guard;
create trigger environments_guard before insert on environments
begin
    select raise(abort, 'environment_is_appended_in_order')
    from current_environments where project_id = new.project_id and position <> new.position - 1;
    -- One event allows one entry.
    select raise(abort, 'environment_is_authorized')
    where exists (
        select 1 from environments
        where project_id = new.project_id and position = new.position - 1
          and audit_key = new.audit_key
    ) or not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
    select raise(abort, 'environment_is_the_projects_secret')
    from current_authority
    where (new.secret_ref is not null or operation <> 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    select raise(abort, 'only_a_rollback_goes_back')
    from current_authority join environments using (project_id)
    where operation <> 'env.rollback' and secret_ref = new.secret_ref;
    select raise(abort, 'envs_are_migrated_once')
    from current_authority join current_environments using (project_id)
    where operation in ('env.keep', 'env.apply') and is_migrated;
    select raise(abort, 'environment_keeps_its_origin')
    from current_authority join current_environments as before using (project_id)
    where new.recipe_key is not case
        when operation in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when operation = 'env.rollback' then 1
        else before.recipe_key
    end;
end;
