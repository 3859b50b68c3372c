-- The scheduler's own work: the random delay, a wrong clock, retention and notifications.

-- -------------------------------------------------------------------------------------------------
-- The random delay. A run waits it out in the queue, where it holds no process and no slot.

create view delayable_executions as
-- Those that begin with a script and no word after it, such as `now`.
select execution_key, script
from (
    select execution_key, mode, args_json, script, ltrim(substr(line, length(script) + 1)) as rest
    from (
        select *, iif(kind = 'direct', line, substr(line, 1, instr(line || ' ', ' ') - 1)) as script
        from (
            select *, iif(kind = 'direct', command, ltrim(substr(command, 6))) as line
            from execution_revisions where kind = 'direct' or command glob 'task *'
        )
    )
)
where mode = 'plain' and args_json = '[]'
  and (rest = '' or rest glob '[|&;<>#]*' or rest glob '[0-9]>*' or rest glob '-- *');

create view random_delays as
-- One row for each Project that has one. A list has a comma at each end, or is null.
select
    project_id, cast(max(iif(name = 'random-delay', value, null)) as integer) as longest_ms,
    ',' || max(iif(name = 'random-delay-extensions', value, null)) || ',' as extensions,
    ',' || max(iif(name = 'random-delay-ignored-minutes', value, null)) || ',' as ignored_minutes
from current_settings group by project_id having longest_ms is not null;

create view delay_runs (claims_json) as
-- Follows admit_runs in its transaction. Each claim goes on with the occurrence, and its minute of
-- the hour. A delay ends before the trigger's next occurrence.
select null where false;

create trigger delay_runs_body instead of insert on delay_runs
when exists (select 1 from random_delays)
begin
    update runs
    set delayed_until_ms = min(
        admitted_at_ms + 1 + abs(random() % drawn.longest_ms),
        coalesce(drawn.next_ms - 1000, admitted_at_ms + drawn.longest_ms)
    )
    from (
        select run.run_id, delay.longest_ms, claim.value ->> 3 as next_ms
        from random_delays as delay
        cross join json_each(new.claims_json) as claim
        cross join runs as run
            on run.cause = 'schedule' and run.task_key = claim.value ->> 0
           and run.trigger_no = claim.value ->> 1 and run.scheduled_at_ms = claim.value ->> 4
        cross join task_revisions as task
            on task.task_key = run.task_key and task.revision = run.task_revision
        cross join delayable_executions using (execution_key)
        where task.project_id = delay.project_id
          and run.state = 'queued' and run.delayed_until_ms is null
          and not instr(coalesce(ignored_minutes, ''), ',' || (claim.value ->> 5) || ',')
          and exists (
              select 1 from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]') as known
              where script glob '*.' || known.value
                and coalesce(instr(extensions, ',' || known.value || ','), true)
          )
        limit -1 offset 0
    ) as drawn
    where runs.run_id = drawn.run_id;
end;

drop view run_queue;
create view run_queue as
-- What is to be done with each queued run that cannot wait: the oldest, a node's own, and those of
-- a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when run.task_key not in (select task_key from runs_alive) then 'start'
        else (
            select case
                when overlap = 'allow' then 'start'
                when run.task_key in (select task_key from runs_alive where is_in_doubt) then 'wait'
                else overlap
            end
            from execution_revisions where execution_key = task.execution_key
        )
    end as verdict
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from startable_runs where run_id = run.run_id)
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (select now_ms from clock) and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
        order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);

-- -------------------------------------------------------------------------------------------------
-- A scheduler that outlasts a wrong clock and a silent node, and counts what it passes over.

create view clock_fault as
-- A row while the clock is behind a time that it has already shown.
select latest_ms, latest_ms - now_ms as behind_ms from clock_mark, clock
where latest_ms > now_ms + 5000;

create view clock_correction as
-- A row while one is being made.
select audit_key from current_authority, clock_fault where operation = 'clock.correct';

create trigger clock_mark_guard before update on clock_mark
begin
    select raise(abort, 'time_is_the_databases') from clock where new.latest_ms <> now_ms;
    select raise(abort, 'clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (select 1 from clock_correction);
end;

create trigger clock_mark_no_insert before insert on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

create trigger clock_mark_no_delete before delete on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

drop trigger triggers_update_guard;
create trigger triggers_update_guard before update on triggers
begin
    select raise(abort, 'trigger_identity_is_fixed')
    where (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no);
    select raise(abort, 'trigger_head_is_newest_revision')
    where new.revision <> (
        select max(revision) from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'schedule_fence_advances') where new.fence <> old.fence + 1;
    select raise(abort, 'schedule_cursor_never_goes_back')
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true
      and (new.cursor_ms is not (select now_ms from clock)
           or not exists (select 1 from clock_correction));
end;

create view correct_clock (event_id) as
-- Brings the schedules back to the present, if the clock has gone back. An occurrence that ran
-- ahead of its time keeps its row, which is what keeps it from being admitted again.
select null where false;

create trigger correct_clock_body instead of insert on correct_clock
when exists (select 1 from clock_fault)
begin
    insert into record_decision
    select
        new.event_id, 'clock.correct', null, 'cronledger/serve',
        'back by ' || (behind_ms / 1000) || ' s'
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from runs
    where cause = 'schedule' and started_at_ms is null
      and scheduled_at_ms > (select now_ms from clock);
    update runs
    set lease_until_ms = min(runs.lease_until_ms, lease.lease_until_ms), delayed_until_ms = null
    from lease where finished_at_ms is null;
    update triggers set fence = fence + 1, cursor_ms = min(cursor_ms, now_ms), due_at_ms = null
    from clock where due_at_ms > now_ms or cursor_ms > now_ms;
    update notifications set due_at_ms = now_ms + iif(claim is null, 0, lease_ms)
    from clock, outbox_limits where state = 'queued' and due_at_ms > now_ms + lease_ms;
    update clock_mark set latest_ms = now_ms from clock;
end;

create view note_clock_step (node) as
-- A node says that it has seen the clock jump.
select null where false;

create trigger note_clock_step_body instead of insert on note_clock_step
begin
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
end;

drop trigger admit_runs_body;
create trigger admit_runs_body instead of insert on admit_runs
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null), passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select 1 from runs
                where task_key = due.task_key and state = 'queued' and finished_at_ms is null
                  and node is null
            ) as merged
        from (
            select
                task_key, trigger_no, revision, task_revision, due_at_ms, now_ms,
                due_at_ms < new.serving_since_ms and misfire_policy = 'skip' as missed,
                nullif(claim.value ->> 6, 0) as passed_over
            from clock cross join json_each(new.claims_json) as claim cross join schedules
            where task_key = claim.value ->> 0 and trigger_no = claim.value ->> 1
              and fence = claim.value ->> 2 and due_at_ms <= now_ms and armed
              and not exists (
                  select 1 from runs
                  where cause = 'schedule' and task_key = schedules.task_key
                    and trigger_no = schedules.trigger_no and scheduled_at_ms = due_at_ms
              )
        ) as due
    );
    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers
    set fence = fence + 1, due_at_ms = iif(claim.armed, claim.next_ms, null),
        cursor_ms = coalesce(
            due_at_ms, max(coalesce(cursor_ms, 0), min(now_ms, claim.next_ms - 1)), cursor_ms
        )
    from (
        select task_key, trigger_no, armed, now_ms, value ->> 3 as next_ms
        from clock cross join json_each(new.claims_json) cross join schedules
        where task_key = value ->> 0 and trigger_no = value ->> 1 and fence = value ->> 2
          and coalesce(due_at_ms, 0) <= now_ms
        limit -1 offset 0  -- or the planner may read every claim again for each trigger
    ) as claim
    where triggers.task_key = claim.task_key and triggers.trigger_no = claim.trigger_no;
    update clock_mark set latest_ms = now_ms from clock where latest_ms < now_ms - 1000;
end;

drop trigger admit_boot_runs_body;
create trigger admit_boot_runs_body instead of insert on admit_boot_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, task_revision, 'boot', min(trigger_no), revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      )
    group by task_key;
end;

drop trigger start_runs_body;
create trigger start_runs_body instead of insert on start_runs
begin
    -- A node that was only kept out of the store finds this at once, and has time to stop the run.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms
            = iif(state = 'running', max(lease_until_ms + 30000, now_ms + 15000), null)
    from clock
    where finished_at_ms is null and lease_until_ms < now_ms and node <> new.node;

    update runs
    set state = iif(verdict = 'cancel', 'cancelled', 'skipped'),
        reason = iif(verdict = 'cancel', 'task_not_runnable', 'task_still_running'),
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue, clock
    where runs.run_id = run_queue.run_id and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested
      and task_key in (select task_key from run_queue where verdict = 'replace');

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from clock, lease, (
        select min(run_id) as run_id, project_id, revision from run_queue
        where verdict = 'start' and coalesce(node = new.node, new.shared)
        group by task_key order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;

-- -------------------------------------------------------------------------------------------------
-- Retention: old versions of the Envs are destroyed, and old runs go a few at a time.

create table destroyed_secrets (
    -- A row here takes the envelope away. The version keeps its place in `environments`.
    secret_ref text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint secret_is_destroyed_once primary key (secret_ref)
) strict, without rowid;

create index environments_by_secret on environments (secret_ref);

create view prunable_secrets as
-- The versions that may go, each at its last place in the line. One that nothing follows is the
-- newest. Hooks, and the secret of a plan that was never applied, are in no line, and so stay.
select
    entry.project_id, entry.position, entry.secret_ref, event.occurred_at_ms as replaced_at_ms,
    not exists (
        select 1 from environments
        where project_id = entry.project_id and position = entry.position + 20
    ) as is_among_newest
from environments as entry
cross join environments as successor
    on successor.project_id = entry.project_id and successor.position = entry.position + 1
cross join audit_events as event on event.audit_key = successor.audit_key
where entry.secret_ref is not null
  and not exists (select 1 from destroyed_secrets where secret_ref = entry.secret_ref)
  and not exists (
      select 1 from environments indexed by environments_by_secret
      where secret_ref = entry.secret_ref and project_id = entry.project_id
        and position > entry.position
  )
  -- What a rollback would go back to.
  and entry.secret_ref not in (
      select base.secret_ref
      from env_plans as plan cross join environments as base
          on base.project_id = plan.project_id and base.position = plan.base_position
      where plan.state = 'applied' and base.secret_ref is not null
  )
  and entry.secret_ref not in (
      select secret_ref from runs indexed by live_runs
      where finished_at_ms is null and secret_ref is not null
  )
  -- The next version is numbered after this one. PostgreSQL has a sequence instead.
  and entry.secret_ref <> (select secret_ref from secret_envelopes order by version desc limit 1);

create trigger destroyed_secrets_guard before insert on destroyed_secrets
begin
    select raise(abort, 'secret_is_destroyed_once')
    from destroyed_secrets where secret_ref = new.secret_ref;
    select raise(abort, 'destruction_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.prune', 'env.expire')
    );
    select raise(abort, 'needed_secret_is_kept')
    where not exists (
        select 1 from prunable_secrets
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    -- Whatever the clock says.
    select raise(abort, 'expiry_keeps_the_newest_versions')
    from current_authority cross join prunable_secrets
    where operation = 'env.expire' and secret_ref = new.secret_ref and is_among_newest;
end;

create trigger destroyed_secrets_take_envelope after insert on destroyed_secrets
begin
    delete from secret_envelopes where secret_ref = new.secret_ref;
end;

create trigger destroyed_secrets_no_update before update on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

create trigger destroyed_secrets_no_delete before delete on destroyed_secrets
begin select raise(abort, 'destroyed_secrets_append_only'); end;

drop trigger secret_envelopes_no_delete;
create trigger secret_envelopes_no_delete before delete on secret_envelopes
when not exists (select 1 from destroyed_secrets where secret_ref = old.secret_ref)
begin select raise(abort, 'secret_envelopes_append_only'); end;

create trigger secret_envelopes_stay_destroyed before insert on secret_envelopes
begin
    select raise(abort, 'secret_ref_is_unique')
    from destroyed_secrets where secret_ref = new.secret_ref;
end;

create view destroy_secrets (
    event_id, subject_id, project_id, operation, target, secret_refs_json
) as
-- For env.prune and env.expire. It passes over those that may no longer go.
select null, null, null, null, null, null where false;

create trigger destroy_secrets_body instead of insert on destroy_secrets
begin
    select raise(abort, 'destruction_is_authorized')
    where new.operation not in ('env.prune', 'env.expire');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
    insert into destroyed_secrets
    select secret_ref, new.project_id, audit_key
    from current_authority cross join prunable_secrets as secret
    where secret_ref in (select value from json_each(new.secret_refs_json))
      and +secret.project_id = new.project_id;
end;

-- Runs.

create view ended_runs as
-- A run is not settled while its trigger's cursor is behind it, as after a clock was put back.
select
    run_id, finished_at_ms,
    (select project_id from tasks where task_key = run.task_key) as project_id,
    cause <> 'schedule' or not exists (
        select 1 from triggers
        where task_key = run.task_key and trigger_no = run.trigger_no
          and cursor_ms < run.scheduled_at_ms
    ) as is_settled,
    (
        select run_id from runs indexed by runs_of_task
        where task_key = run.task_key and run_id > run.run_id order by run_id limit 1 offset 19
    ) is null as is_among_newest
from runs as run
where finished_at_ms is not null;

drop trigger expire_runs_body;
create trigger expire_runs_body instead of insert on expire_runs
begin
    delete from runs
    where run_id in (
        select run_id from ended_runs
        where finished_at_ms <= (select now_ms - new.age_ms from clock) and is_settled
          and (new.project_id is null or project_id = new.project_id)
    );
end;

create view expire_listed_runs (run_ids_json) as
-- One step of a scheduler's retention, which leaves each task its newest 20 runs.
select null where false;

create trigger expire_listed_runs_body instead of insert on expire_listed_runs
begin
    delete from runs
    where run_id in (
        select run_id from json_each(new.run_ids_json) cross join ended_runs on run_id = value
        where is_settled and not is_among_newest
    );
end;

create view begin_pruning (event_id, subject_id, project_id) as
-- prune_runs in steps: this, and then prune_listed_runs in as many transactions as it takes.
select null, null, null where false;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create view prune_listed_runs (event_id, subject_id, run_ids_json) as
-- Those of the event's Project that had ended by its time, while the policy still allows it.
select null, null, null where false;

create trigger prune_listed_runs_body instead of insert on prune_listed_runs
begin
    select raise(abort, 'pruning_is_authorized')
    where not exists (
        select 1 from audit_events as event
        where event_id = new.event_id and subject_id = new.subject_id
          and operation = 'run.prune' and outcome = 'allowed' and exists (
              select 1 from policy_decisions
              where project_id = event.project_id and subject_id = new.subject_id
                and operation = 'run.prune' and outcome = 'allowed'
          )
    );
    delete from runs
    where run_id in (
        select run_id
        from audit_events as event
        cross join json_each(new.run_ids_json) cross join ended_runs as run on run_id = value
        where event_id = new.event_id and run.project_id = event.project_id
          and finished_at_ms <= occurred_at_ms and is_settled
    );
end;

-- -------------------------------------------------------------------------------------------------
-- Notifications: an outbox with a row for each channel, written with the fact that it tells of.
--
--   queued -> sent or given_up
--
-- A channel is a secret of the kind 'channel'. A claim is a lease, so what a dead node had is sent
-- by another.

create view channels as
select project_id, name as channel, secret_ref from current_secrets where kind = 'channel';

create view outbox_limits (lease_ms, most_attempts, first_pause_ms, kept_ms) as
values (60000, 7, 15000, 30 * 86400000);

create table notifications (
    notification_id integer constraint notification_id_is_unique primary key autoincrement,
    project_id      text    not null,
    channel         text    not null,
    kind            text    not null,
    task_key        integer,
    run_id          integer,
    detail          text,              -- how the run ended, whose login, or who sent it
    audit_key       integer,           -- of the request, for a message or a test
    title           text,              -- a message's, while it is queued
    content         text,
    queued_at_ms    integer not null,
    state           text    not null default 'queued',
    due_at_ms       integer not null,  -- of its next attempt, its lease's end, or its expiry
    attempts        integer not null default 0,
    claim           text,              -- the random word of whoever is sending it
    tried_at_ms     integer,
    error           text,              -- of the last attempt
    constraint notification_kind_is_known check (kind in (
        'task_failed', 'task_timed_out', 'task_lost', 'task_recovered',
        'queue_stalled', 'disk_nearly_full', 'login_locked', 'message', 'test',
        'pull_changed_tasks', 'pull_waiting', 'pull_failed'
    )),
    constraint notification_fields_match_state check (
        state = 'queued'
        or state in ('sent', 'given_up') and coalesce(title, content, claim) is null
    ),
    -- A code, so that no address can be kept here.
    constraint notification_error_is_a_code
        check (error not glob '*[^a-z0-9_]*' and length(cast(error as blob)) <= 40)
) strict;

create index notifications_by_due_time on notifications (due_at_ms);
create index notifications_of_channel on notifications (project_id, channel, tried_at_ms);
create index queued_notifications on notifications (project_id, channel, task_key)
where state = 'queued';
create index claimed_notifications on notifications (project_id, channel) where claim is not null;

create trigger notifications_guard before insert on notifications
begin
    select raise(abort, 'notification_id_is_unique')
    from notifications where notification_id = new.notification_id;
    select raise(abort, 'notification_has_a_channel')
    where not exists (
        select 1 from channels where project_id = new.project_id and channel = new.channel
    );
    select raise(abort, 'message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    );
end;

create trigger notifications_update_guard before update on notifications
begin
    select raise(abort, 'settled_notification_is_final') where old.state <> 'queued';
    select raise(abort, 'message_is_authorized')
    where (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
       or new.state = 'queued' and (new.title, new.content) is not (old.title, old.content);
end;

create table alerts (
    -- What has been told and is not yet over. It outlives the runs, which may be pruned.
    topic      text not null,  -- task, queue_stalled or disk_nearly_full
    project_id text not null,
    subject    text not null,  -- the task's id, or the machine of the disk
    constraint alert_is_raised_once primary key (topic, project_id, subject)
) strict, without rowid;

create trigger alerts_guard before insert on alerts
begin
    select raise(abort, 'alert_is_raised_once')
    from alerts where topic = new.topic and project_id = new.project_id and subject = new.subject;
end;

-- What is worth telling.

create view task_channels as
-- Where the news of each task goes.
select task_key, project_id, task_id, channel
from tasks
cross join channels using (project_id)
cross join task_revisions using (task_key, revision, project_id, task_id)
where labels_json -> '$."cronledger/no-notify"' is null;

create trigger runs_tell_of_failure after update of state on runs
when new.state in ('failed', 'timed_out', 'lost')
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'task_' || new.state, task_key, new.run_id,
        coalesce(new.reason, 'exit code ' || new.exit_code), now_ms, now_ms
    from task_channels as task, clock
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
    insert into alerts
    select distinct 'task', project_id, task_id from task_channels as task
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;

create trigger runs_tell_of_recovery after update of state on runs
when new.state = 'succeeded' and exists (
    select 1 from tasks cross join alerts using (project_id)
    where task_key = new.task_key and topic = 'task' and subject = task_id
)
begin
    insert into notifications (project_id, channel, kind, task_key, run_id, queued_at_ms, due_at_ms)
    select project_id, channel, 'task_recovered', task_key, new.run_id, now_ms, now_ms
    from task_channels, clock where task_key = new.task_key;
    delete from alerts
    where topic = 'task'
      and (project_id, subject)
          = (select project_id, task_id from tasks where task_key = new.task_key);
end;

create view queue_notice (project_id, kind, detail) as
-- For other routines. A null Project is every Project.
select null, null, null where false;

create trigger queue_notice_body instead of insert on queue_notice
begin
    insert into notifications (project_id, channel, kind, detail, queued_at_ms, due_at_ms)
    select project_id, channel, new.kind, substr(new.detail, 1, 255), now_ms, now_ms
    from channels, clock where new.project_id is null or project_id = new.project_id;
end;

create trigger alerts_tell after insert on alerts when new.topic <> 'task'
begin insert into queue_notice values (new.project_id, new.topic, nullif(new.subject, '')); end;

create view stalled_projects as
select distinct project_id
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock);

create view note_conditions (machine, disk_is_nearly_full) as
-- Tells of a stalled queue and of a nearly full disk, once while each lasts.
select null, null where false;

create trigger note_conditions_body instead of insert on note_conditions
begin
    delete from alerts where topic = 'queue_stalled' and project_id not in stalled_projects;
    delete from alerts
    where topic = 'disk_nearly_full' and subject = new.machine and not new.disk_is_nearly_full;
    insert into alerts
    select 'queue_stalled', project_id, '' from channels where project_id in stalled_projects
    union
    select 'disk_nearly_full', project_id, new.machine from channels where new.disk_is_nearly_full
    except
    select * from alerts;
end;

create view send_message (event_id, subject_id, project_id, title, content) as
-- Queues a text of the caller's own for each channel.
select null, null, null, null, null where false;

create trigger send_message_body instead of insert on send_message
begin
    insert into record_decision
    values (new.event_id, 'notify.send', new.project_id, new.subject_id, null);
    select raise(abort, 'message_length_in_range') from current_authority
    where (
        length(cast(new.title as blob)) <= 1024 and length(cast(new.content as blob)) <= 65536
        and new.title || new.content <> ''
    ) is not true;
    select raise(abort, 'outbox_has_room')
    from current_authority cross join notifications indexed by queued_notifications
        using (project_id)
    where state = 'queued' group by channel having count(*) >= 1000;
    insert into notifications (
        project_id, channel, kind, detail, audit_key, title, content, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'message', subject_id, audit_key, new.title, new.content,
        now_ms, now_ms
    from current_authority join channels using (project_id), clock;
end;

create view begin_channel_test (event_id, subject_id, project_id, channel, claim) as
-- Queues a test, for the caller who claims it or else for a node.
select null, null, null, null, null where false;

create trigger begin_channel_test_body instead of insert on begin_channel_test
begin
    insert into record_decision
    values (new.event_id, 'channel.test', new.project_id, new.subject_id, new.channel);
    insert into notifications (
        project_id, channel, kind, detail, audit_key, queued_at_ms, due_at_ms, attempts, claim
    )
    select
        project_id, new.channel, 'test', subject_id, audit_key, now_ms,
        -- With no claim, it is for a node to send.
        now_ms + iif(new.claim is null, 0, lease_ms), new.claim is not null, new.claim
    from current_authority, clock, outbox_limits;
end;

-- Sending.

create view notification_pulse as
select
    exists (
        select 1 from notifications where due_at_ms <= (select now_ms from clock)
    ) as has_due_notifications,
    exists (
        select 1 from alerts where topic in ('queue_stalled', 'disk_nearly_full')
    ) as has_conditions;

create view next_notifications as
-- One for each channel that nobody is sending to. The news of a task keeps its order.
select min(notification_id) as notification_id
from notifications as due indexed by queued_notifications
where state = 'queued' and due_at_ms <= (select now_ms from clock)
  and not exists (
      select 1 from notifications indexed by claimed_notifications
      where project_id = due.project_id and channel = due.channel and claim is not null
  )
  and not exists (
      select 1 from notifications indexed by queued_notifications
      where project_id = due.project_id and channel = due.channel and state = 'queued'
        and task_key = due.task_key and notification_id < due.notification_id
  )
group by project_id, channel;

create view notification_facts as
select
    notification.*, task.name as task_name,
    (select handle from task_handles where task_key = notification.task_key) as task
from notifications as notification
left join tasks as head on head.task_key = notification.task_key
left join task_revisions as task on task.task_key = head.task_key and task.revision = head.revision;

create view notifications_being_sent as
select
    notification_id, claim, project_id, channel, kind, task, task_name, run_id, detail, title,
    content, (
        select secret_ref from channels
        where project_id = notification.project_id and channel = notification.channel
    ) as secret_ref
from notification_facts as notification where claim is not null;

create view finish_notification (notification_id, claim, error) as
-- With no error it was sent. Does nothing unless the claim still holds.
select null, null, null where false;

create trigger finish_notification_body instead of insert on finish_notification
begin
    update notifications
    set claim = null, error = new.error, tried_at_ms = now_ms,
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim
      and new.error is not null and attempts < most_attempts and kind <> 'test';
    update notifications
    set state = iif(new.error is null, 'sent', 'given_up'), claim = null, error = new.error,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim;
end;

create view claim_notifications (claim, most) as
-- Also deletes what has expired, and counts an ended lease as an attempt that failed.
select null, null where false;

create trigger claim_notifications_body instead of insert on claim_notifications
begin
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (select now_ms from clock) and state <> 'queued' limit 500
    );
    insert into finish_notification
    select notification_id, claim, 'lease_ended' from notifications
    where claim is not null and due_at_ms <= (select now_ms from clock);
    update notifications set claim = new.claim, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where notification_id in (select * from next_notifications order by 1 limit max(new.most, 0));
end;

create trigger secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

-- Reading.

create view notification_log as
-- Never a message's text.
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts;

create view channel_overview as
-- Each channel, with how the last attempt went since it was given its address.
select
    given.project_id, given.name, given.created_by, given.created_at_ms,
    (
        select count(*) from notifications
        where project_id = given.project_id and channel = given.name and state = 'queued'
    ) as queued,
    newest.tried_at_ms, newest.error
from channels
join secret_history as given
    on given.project_id = channels.project_id and given.kind = 'channel'
   and given.name = channels.channel and given.revision = (
       select max(revision) from secret_history
       where project_id = channels.project_id and kind = 'channel' and name = channels.channel
         and operation = 'channel.set'
   )
left join notifications as newest on newest.notification_id = (
    select notification_id from notifications
    where project_id = given.project_id and channel = given.name
      and tried_at_ms >= given.created_at_ms
    order by tried_at_ms desc, notification_id desc limit 1
);

create trigger locked_logins_tell after insert on login_failures
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    insert into queue_notice
    select project_id, 'login_locked', subject_id || ' from ' || address
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
end;
