-- The audit trail, the operations that can be asked for, and the faults that `verify` reports.
-- Authority flows one way. An audit event must state what the policy decides at that moment,
-- and every other write must name the newest audit event, which must have allowed it.
-- An audited read neither gives authority nor ends it.

-- Each row records what the policy decided. There are no foreign keys, since a refusal may name
-- what does not exist.
create table audit_events (
    audit_key       integer not null,
    event_id        text    not null,
    operation       text    not null,
    project_id      text,              -- null for an operation on the whole store
    subject_id      text    not null,  -- no foreign keys: a refusal may name what does not exist
    target          text,              -- the id of what the operation is about
    outcome         text    not null,
    reason          text    not null,
    project_version integer,           -- with binding_version, the fence
    binding_version integer,
    occurred_at_ms  integer not null,
    constraint audit_keys_are_consecutive primary key (audit_key),
    constraint audit_event_id_is_unique unique (event_id),
    constraint audit_event_id_is_uuid check (
        event_id like '________-____-____-____-____________'
        and length(replace(event_id, '-', '')) = 32 and length(cast(event_id as blob)) = 36
        and event_id not glob '*[^0-9a-f-]*'
    ),
    -- In bytes: SQLite's length() of text stops at a NUL.
    constraint audit_names_are_short check (
        length(cast(operation as blob)) <= 255 and length(cast(subject_id as blob)) <= 255
        and length(cast(project_id as blob)) <= 255 and length(cast(target as blob)) <= 255
    )
) strict;

create index audit_events_by_time on audit_events (occurred_at_ms);
create index audit_events_by_subject on audit_events (subject_id, occurred_at_ms);
create index refusals_by_project on audit_events (project_id) where outcome <> 'allowed';
create index refusals_by_subject on audit_events (subject_id, occurred_at_ms)
where outcome <> 'allowed';

create trigger audit_events_guard before insert on audit_events
begin
    select raise(abort, 'audit_keys_are_consecutive')
    where new.audit_key <> (select coalesce(max(audit_key), 0) + 1 from audit_events);
    select raise(abort, 'audit_event_id_is_unique')
    where exists (select 1 from audit_events where event_id = new.event_id);
    select raise(abort, 'time_is_the_databases')
    from clock, write_date where new.occurred_at_ms not in (now_ms, date_ms);
    select raise(abort, 'revisions_are_dated_in_order')
    from write_date where new.occurred_at_ms < date_ms;
    select raise(abort, 'audit_states_the_policy_decision')
    where (
        nullif(new.outcome, 'authorization_unavailable'), nullif(new.reason, 'policy_unavailable'),
        new.project_version, new.binding_version
    ) is not (
        select outcome, reason, project_version, binding_version
        from policy_decisions
        where project_id is new.project_id
          and subject_id = new.subject_id
          and operation = new.operation
    );
end;

create trigger audit_events_no_update before update on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

create trigger audit_events_no_delete before delete on audit_events
begin select raise(abort, 'audit_events_append_only'); end;

create trigger audit_events_move_newest_write after insert on audit_events
when not exists (select 1 from operations where operation = new.operation and is_read)
begin
    update newest_write
    set (
        audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind,
        task_change
    ) = (select * from newest_write_in_audit);
end;

-- All that can be asked for. Only migrations fill it.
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
    ('task.run',        'code.write',     null,    false, false),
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
    ('script.read',  'code.write',    'scripts', true,  true,  null),
    ('script.write', 'code.write',    'scripts', false, false, 'file'),
    ('config.read',  'secret.manage', 'configs', true,  true,  null),
    ('config.write', 'secret.manage', 'configs', false, false, 'file');

-- A script is run with no task, and stopped.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('script.run', 'code.write', false, false), ('script.stop', 'code.write', true, false);

insert into operations
values ('task.follow', 'project.manage', null, false, false, 'change_set', 'reconcile', null);

insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('library.add',     'code.write', 'dependencies', false, false, 'library'),
    ('library.remove',  'code.write', 'dependencies', false, false, 'library'),
    ('library.install', 'code.write', null,           false, false, null);

insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('channel.set',    'secret.manage', null,     false, false, 'channel'),
    ('channel.remove', 'secret.manage', null,     true,  false, 'channel'),
    ('channel.test',   'secret.manage', null,     false, false, null),
    ('notify.send',    'task.write',    'system', false, false, null);

-- A retirement is the secret that opens a panel's sealed files.
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('audit.read',        'project.read',  true, true,  null),
    ('ledger.read',       'project.read',  true, true,  null),
    ('user.list',         'store.manage',  true, true,  null),
    ('retirement.add',    'secret.manage', true, false, 'retirement'),
    ('retirement.remove', 'secret.manage', true, false, 'retirement');

-- A subscription's source is its credentials, its proxy and its hooks. No app can be given the scope
-- `ql`: see scoped_subjects.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('subscription.read',  'project.read',  'subscriptions', true,  true,  null),
    ('subscription.start', 'task.write',    'subscriptions', false, false, null),
    ('subscription.stop',  'task.write',    'subscriptions', true,  false, null),
    ('source.set',         'secret.manage', 'subscriptions', false, false, 'source'),
    ('ql.call',            'code.write',    'ql',            false, false, 'file');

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

-- The store itself records a lock-out. Like a read, that gives no authority and ends none.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('user.lock', 'store.upkeep', true, true), ('app.lock', 'store.upkeep', true, true);

-- A person says that she has seen a missed run, or an account that a script or an app took out.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('task.dismiss', 'task.write', true, false), ('env.dismiss', 'secret.manage', true, false);

-- The figures of the panel's dashboard, for an app with that scope.
insert into operations (operation, permission, scope, allowed_when_archived, is_read)
values ('dashboard.read', 'project.read', 'dashboard', true, true);

-- An owner schedules backups, and `serve` makes them.
insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('backup.schedule', 'store.manage', true, false),
    ('backup.make',     'store.upkeep', true, true);

-- An owner makes a checkpoint, and so does `serve`. With the third, an owner goes on although the
-- key or the newest checkpoints have gone.
insert into operations (operation, permission, allowed_when_archived, is_read)
values
    ('ledger.checkpoint',  'store.manage', true, false),
    ('ledger.keep',        'store.upkeep', true, false),
    ('ledger.accept_loss', 'store.manage', true, false);

-- A pull keeps what it replaces. The second is for a node's own pulls.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('script.replace', 'code.write',   'subscriptions', false, false, 'file'),
    ('script.keep',    'store.upkeep', null,            true,  false, 'file');

-- A person sets a grant. The other two judge a variable by whether a sandbox's files mention it.
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values
    ('grant.set',   'secret.manage', true,  false, 'grant'),
    ('grant.judge', 'task.write',    false, false, 'grant'),
    ('grant.keep',  'store.upkeep',  true,  false, 'grant');

with changing (operation, permission, scope, task_change, revises) as (
    values
        ('task.add',            'code.write', 'crons',         'add',       null),
        ('task.edit',           'task.write', 'crons',         'edit',      null),
        ('task.enable',         'task.write', 'crons',         'enable',    null),
        ('task.disable',        'task.write', 'crons',         'disable',   null),
        ('task.archive',        'task.write', 'crons',         'archive',   null),
        ('task.restore',        'task.write', 'crons',         'restore',   null),
        ('subscription.add',    'code.write', 'subscriptions', null,        'subscription'),
        ('subscription.edit',   'task.write', 'subscriptions', null,        'subscription'),
        ('subscription.remove', 'code.write', 'subscriptions', 'archive',   'subscription'),
        ('subscription.pull',   'code.write', 'subscriptions', 'reconcile', 'subscription')
)
insert into operations
select operation, permission, scope, false, false, 'change_set', task_change, revises
from changing;

-- The target of an undo is the event that it takes back. No scope allows one.
insert into operations
values
    ('task.undo',    'task.write',     null, false, false, 'change_set', 'reconcile', null),
    ('setting.undo', 'project.manage', null, false, false, 'change_set', null,        'setting');

-- The target of this one is the version of the Envs whose change it takes back.
insert into operations (operation, permission, allowed_when_archived, is_read, revises)
values ('env.undo', 'secret.manage', false, false, 'environment');

-- This one is only a question, so it gives no authority. It is asked where another operation may or
-- may not decide what code runs, as an edit of a task does.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('code.write', 'code.write', true, true);

-- This one is SQLite's, where a batch can be committed without its seal.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('batch.discard', 'project.manage', true, false);

-- A migration that adds rows drops this trigger, and makes it again.
create trigger operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_update before update on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_delete before delete on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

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

create view current_authority as
-- A revocation or an archiving is itself a newer write, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from newest_write where outcome = 'allowed';

-- This routine asks the policy, and audits its answer. Other routines call it.
create view record_decision (event_id, operation, project_id, subject_id, target) as
select null, null, null, null, null where false;

create trigger record_decision_body instead of insert on record_decision
begin
    insert into audit_events (
        audit_key, event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select
        (select coalesce(max(audit_key), 0) + 1 from audit_events),
        new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version, write_date.date_ms
    from write_date
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view record_refusal (event_id, operation, project_id, subject_id, target) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null, null where false;

create trigger record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create view store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from unsealed_batches
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count, held.subscription_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count, ledger.subscription_count)
union all
select 'receipts_differ', event.event_id
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task_id
from task_revisions as task
where not exists (
    select 1 from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', cast(execution_key as text)
from execution_revisions
where execution_key not in (select execution_key from task_revisions)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', task.task_id || ':cron:' || line.trigger_no
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'audit_event_missing', 'before ' || event_id
from audit_events
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events)
union all
-- A Project is created, and then archived and restored in turn.
select 'project_head_differs', project_id
from (
    select coalesce(project_id, target) as project_id, count(*) as changes, max(audit_key) as newest
    from audit_events
    where operation in ('project.create', 'project.archive', 'project.restore') and outcome = 'allowed'
    group by 1
) as line
full join projects as head using (project_id)
where (head.version, head.audit_key, head.status = 'active')
    is not (line.changes, line.newest, line.changes % 2 = 1)
union all
select * from script_faults
union all
select 'change_set_counts_differ', event.event_id
from change_sets as seal
join audit_events as event using (audit_key)
where (task_count, trigger_count, subscription_count, setting_count) is not (
    select task_count, trigger_count, subscription_count, setting_count
    from change_set_contents where audit_key = seal.audit_key
)
union all
select 'task_has_no_number', task_id from current_tasks where number is null;

create view newest_write_in_audit as
-- The newest event that asked for more than a read, whether or not it was allowed.
select
    audit_key, event_id, operation, project_id, subject_id, target, outcome, batch_kind, task_change
from audit_events left join operations using (operation)
where is_read is not true
order by audit_key desc limit 1;
