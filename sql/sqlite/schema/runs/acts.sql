-- Which run an audit event is the act of, and who started that run.

-- Each row says that an audit event is the act of a run. It outlives the run.
create table run_acts (
    audit_key     integer not null,
    run_id        integer not null,  -- whose row may have been pruned
    task_key      integer not null,
    task_revision integer not null,
    request_key   integer,  -- the event that asked for the run, if one did
    origin_key    integer,  -- the request of the user or app behind it, through any other runs
    call_key      integer,  -- the ql.call event, if the node did this at the run's request
    constraint act_has_one_run primary key (audit_key)
) strict;

create index acts_of_task on run_acts (task_key);
create index acts_of_call on run_acts (call_key) where call_key is not null;

-- This view shows the row of run_acts that an event with a run as its subject must have.
create view due_acts as
select
    event.audit_key, run.run_id, run.task_key, run.task_revision, run.audit_key as request_key,
    case when parent.audit_key is null then run.audit_key else parent.origin_key end as origin_key
from audit_events as event
join runs as run on run.run_id = iif(event.subject_id glob 'run/*', cast(substr(event.subject_id, 5) as integer), null)
left join run_acts as parent on parent.audit_key = run.audit_key;

create trigger run_acts_guard before insert on run_acts
begin
    select raise(abort, 'act_has_one_run') from run_acts where audit_key = new.audit_key;
    select raise(abort, 'act_is_its_runs')
    where not exists (
        select 1 from due_acts
        where audit_key = coalesce(new.call_key, new.audit_key)
          and (run_id, task_key, task_revision, request_key, origin_key) is
              (new.run_id, new.task_key, new.task_revision, new.request_key, new.origin_key)
    ) or new.call_key is not null and not exists (
        select 1 from audit_events as asked join audit_events as event using (project_id)
        where asked.audit_key = new.call_key and asked.operation = 'ql.call'
          and asked.outcome = 'allowed' and event.audit_key = new.audit_key
          and event.audit_key > asked.audit_key
          and event.audit_key = (select max(audit_key) from audit_events)
          and event.operation in (select operation from ql_operations)
          -- A person is a node only for her own `task run`, and only while that lasts.
          and (event.subject_id = 'cronledger/serve' or event.subject_id = (
              select subject_id from runs join audit_events using (audit_key)
              where run_id = new.run_id and finished_at_ms is null
          ))
    );
end;

create trigger run_acts_no_update before update on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

create trigger run_acts_no_delete before delete on run_acts
begin select raise(abort, 'run_acts_append_only'); end;

create trigger audit_events_note_their_run after insert on audit_events
when new.subject_id glob 'run/*'
begin
    insert into run_acts select *, null from due_acts where audit_key = new.audit_key;
end;

-- This view lists what a node may do for the `ql` command of a run.
create view ql_operations (operation) as
values
    ('subscription.add'), ('subscription.edit'), ('subscription.pull'), ('source.set'),
    ('script.replace'), ('grant.judge'),
    -- The same, by `serve`.
    ('subscription.keep'), ('subscription.refresh'), ('source.keep'), ('script.keep'), ('grant.keep'),
    -- Of these, only a refusal is recorded.
    ('subscription.read'), ('env.list'), ('code.write');

-- This routine notes that the node wrote an event for the `ql` command of one of its runs.
create view note_ql_act (act_event_id, call_event_id) as
select null, null where false;

create trigger note_ql_act_body instead of insert on note_ql_act
begin
    insert into run_acts
    select event.audit_key, run_id, task_key, task_revision, request_key, origin_key, act.audit_key
    from run_acts as act join audit_events as asked using (audit_key), audit_events as event
    where event.event_id = new.act_event_id and asked.event_id = new.call_event_id;
end;

-- This view shows each event under the subject whose act it is. What a node does for a `ql` line is
-- the run's act, though the policy judged the node or the user of `task run`.
create view attributed_events as
select
    audit_key, event_id, operation, project_id,
    coalesce((
        select asked.subject_id from run_acts join audit_events as asked on asked.audit_key = call_key
        where run_acts.audit_key = event.audit_key
    ), subject_id) as subject_id,
    subject_id as judged_as, target, outcome, reason, project_version, binding_version, occurred_at_ms
from audit_events as event;
