-- Which run an audit event is the act of, and who started that run.

create table run_acts (
    audit_key     bigint  not null,
    run_id        bigint  not null,  -- whose row may have been pruned
    task_key      bigint  not null,
    task_revision integer not null,
    request_key   bigint,  -- the event that asked for the run, if one did
    origin_key    bigint,  -- the request of the user or app behind it, through any other runs
    call_key      bigint,  -- the ql.call event, if the node did this at the run's request
    constraint act_has_one_run primary key (audit_key)
);
comment on table run_acts is
    'Each row says that an audit event is the act of a run. It outlives the run.';

create index acts_of_task on run_acts (task_key);
create index acts_of_call on run_acts (call_key) where call_key is not null;

create view due_acts as
select
    event.audit_key, run.run_id, run.task_key, run.task_revision, run.audit_key as request_key,
    case when parent.audit_key is null then run.audit_key else parent.origin_key end as origin_key
from audit_events as event
join runs as run on run.run_id = substring(event.subject_id from '^run/([0-9]{1,18})/')::bigint
left join run_acts as parent on parent.audit_key = run.audit_key;
comment on view due_acts is
    'This view shows the row of run_acts that an event with a run as its subject must have.';

create view ql_operations (operation) as
values
    ('subscription.add'), ('subscription.edit'), ('subscription.pull'), ('source.set'),
    ('script.replace'), ('grant.judge'),
    -- The same, by `serve`.
    ('subscription.keep'), ('subscription.refresh'), ('source.keep'), ('script.keep'), ('grant.keep'),
    -- Of these, only a refusal is recorded.
    ('subscription.read'), ('env.list'), ('code.write');
comment on view ql_operations is
    'This view lists what a node may do for the `ql` command of a run.';

create function run_acts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('act_is_its_runs')
    where not exists (
        select 1 from due_acts
        where audit_key = coalesce(new.call_key, new.audit_key)
          and (run_id, task_key, task_revision, request_key, origin_key) is not distinct from
              (new.run_id, new.task_key, new.task_revision, new.request_key, new.origin_key)
    ) or new.call_key is not null and not exists (
        select 1 from audit_events as asked join audit_events as event using (project_id)
        where asked.audit_key = new.call_key and asked.operation = 'ql.call'
          and asked.outcome = 'allowed' and event.audit_key = new.audit_key
          and event.audit_key > asked.audit_key
          and event.transaction_id = pg_current_xact_id()
          and session_user = (select node_login from runs where run_id = new.run_id)
          and event.operation in (select operation from ql_operations)
          -- A person is a node only for her own `task run`, and only while that lasts.
          and (event.subject_id = 'cronledger/serve' or event.subject_id = (
              select subject_id from runs join audit_events using (audit_key)
              where run_id = new.run_id and finished_at_ms is null
          ))
    );
    return new;
end $$;
comment on function run_acts_guard is
    'This guard checks that an act is that of its subject, or of a `ql` that its node carries out.';

create trigger guard before insert on run_acts
for each row execute function run_acts_guard();

create trigger append_only before update or delete or truncate on run_acts
execute function refuse_change();

create function note_run_act() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
    return null;
end $$;
comment on function note_run_act is
    'This trigger links an event to the run that is its subject.';

create trigger note_run after insert on audit_events
for each row when (new.subject_id like 'run/%') execute function note_run_act();

create function note_ql_act(act_event_id uuid, call_event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = $1 and asked.event_id = $2;
end $$;
comment on function note_ql_act is
    'This routine notes that the node wrote an event for the `ql` command of one of its runs.';

create view attributed_events as
select
    audit_key, event_id, operation, project_id,
    coalesce((
        select asked.subject_id from run_acts join audit_events as asked on asked.audit_key = call_key
        where run_acts.audit_key = event.audit_key
    ), subject_id) as subject_id,
    subject_id as judged_as, target, outcome, reason, project_version, binding_version, occurred_at_ms
from audit_events as event;
comment on view attributed_events is
    'This view shows each event under the subject whose act it is. What a node does for a `ql` line '
    'is the run''s act, though the policy judged the node or the user of `task run`.';
