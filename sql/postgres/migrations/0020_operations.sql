-- Operations: all that can be asked for, as the rows of one table. The policy, the batches and the
-- guards read it, so a new feature adds rows and restates no list.

set local search_path = ql3, pg_temp;

create table operations (
    operation             text    not null,
    permission            text    not null,
    scope                 text,
    allowed_when_archived boolean not null,
    is_read               boolean not null,
    batch_kind            text,
    task_change           text,
    revises               text,
    constraint operation_is_unique primary key (operation),
    constraint batch_kind_is_known check (batch_kind in ('adoption', 'env_step', 'change_set')),
    constraint task_change_is_known check (
        task_change in ('add', 'edit', 'enable', 'disable', 'archive', 'restore', 'reconcile')
    ),
    constraint task_change_needs_a_change_set
        check (task_change is null or batch_kind is not distinct from 'change_set'),
    constraint read_writes_nothing check (not is_read or coalesce(batch_kind, revises) is null)
);
comment on table operations is 'All that can be asked for. Only migrations fill it.';
comment on column operations.permission is 'That a user''s role must have.';
comment on column operations.scope is 'That an app or a run must have. Null if neither may.';
comment on column operations.batch_kind is 'Of the batch that it opens.';
comment on column operations.task_change is 'What its change set may do to a task.';
comment on column operations.revises is 'What else it may append to.';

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

-- A migration that adds rows disables this trigger, and enables it again.
create trigger closed before insert or update or delete or truncate on operations
execute function refuse_change('operations_come_from_migrations');

create or replace view project_operations as
select operation, permission, allowed_when_archived, scope
from operations where permission not like 'store.%';

-- A plan changes nothing either, so it only reads its Project.
create or replace function changes_project(operation text) returns boolean
stable
return operation <> 'env.plan'
   and operation not in (select operation from operations where is_read);

create or replace view current_authority as
select audit_key, event_id, operation, project_id, subject_id, target
from (
    -- The time too, since a restored dump holds another cluster's transaction ids.
    select * from audit_events
    where transaction_id = pg_current_xact_id_if_assigned()
      and occurred_at_ms = (select now_ms from clock)
      and operation not in (select operation from operations where is_read)
    order by audit_key desc limit 1
) as newest
where outcome = 'allowed';
comment on view current_authority is
    'This transaction''s newest write, if it was allowed. An audited read does not end it.';

-- These ask `operations` what may append to an environment.

create or replace function environments_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before  current_environments;
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'environment'
    );
begin
    select * into before from current_environments where project_id = new.project_id;
    perform refuse('environment_is_appended_in_order') where before.position <> new.position - 1;
    -- One event allows one entry, and a step's is written by its seal.
    perform refuse('environment_is_authorized')
    where allowed is null or exists (select from open_batch)
       or exists (select from environments where audit_key = new.audit_key);
    perform refuse('environment_is_the_projects_secret')
    where (new.secret_ref is not null or allowed <> 'env.rollback')
      and project_of_secret_ref(new.secret_ref) is distinct from new.project_id;
    perform refuse('secret_revision_has_its_own_secret')
    from secret_revisions where secret_ref = new.secret_ref;
    perform refuse('only_a_rollback_goes_back') from environments
    where allowed <> 'env.rollback' and project_id = new.project_id and secret_ref = new.secret_ref;
    perform refuse('envs_are_migrated_once')
    where allowed in ('env.keep', 'env.apply') and before.is_migrated;
    perform refuse('environment_keeps_its_origin')
    where new.recipe_key is distinct from case
        when allowed in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when allowed = 'env.rollback' then 1
        else before.recipe_key
    end;
    return new;
end $$;

drop function begin_environment_change;
create function begin_environment_change(
    event_id uuid, project_id text, operation text, target text default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    -- Taking in a panel's Envs, and the steps of a plan, have routines of their own.
    select refuse('environment_is_authorized')
    where operation <> 'env.read' and operation not in (
        select operation from operations
        where revises = 'environment' and batch_kind is null and operation <> 'env.keep'
    );
    select record_decision(event_id, operation, project_id, target);
$$;
comment on function begin_environment_change is
    'Audits a change to the environment, which locks the Project, or a reading of its values.';

-- A client that stalls with a Project's row would hold up all of that Project's work.
create or replace function lock_project(project_id text, operation text) returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    idle_limit interval := current_setting('idle_in_transaction_session_timeout');
begin
    -- Someone who may not write cannot hold up those who may.
    perform from projects
    where projects.project_id = $1 and changes_project($2)
      and (select outcome from policy_verdict($1, $2)) = 'allowed'
    for no key update;
    if found and idle_limit not between '1ms' and '1min' then
        set local idle_in_transaction_session_timeout = '1min';
    end if;
end $$;
