-- Notifications: an outbox with a row for each channel, written with the fact that it tells of.
--
--   queued -> sent or given_up
--
-- A channel is a secret of the kind 'channel'. A claim is a lease, so what a dead node had is sent
-- by another.

-- Each row is one notification for one channel, which is queued and then sent or given up. A
-- message's text is erased when it is settled.
create table notifications (
    notification_id integer constraint notification_id_is_unique primary key autoincrement,
    project_id      text    not null,
    channel         text    not null,
    kind            text    not null,
    task_key        integer,
    run_id          integer,
    detail          text,              -- how the run ended, whose login, or who sent it
    audit_key       integer,           -- of the request, or of the first account's loss
    title           text,              -- a message's, while it is queued
    content         text,
    queued_at_ms    integer not null,
    state           text    not null default 'queued',
    due_at_ms       integer not null,  -- of its next attempt, its lease's end, or its expiry
    attempts        integer not null default 0,
    claim           text,              -- the random word of whoever is sending it
    tried_at_ms     integer,
    error           text,              -- of the last attempt
    -- What its words are made from, in any language. The detail is for the log.
    facts_json      text constraint notification_facts_are_an_object
        check (json_valid(facts_json) and facts_json glob '{*' or facts_json is null),
    sent_parts      text,              -- a mark for each part that has arrived, while it is queued
    constraint notification_kind_is_known check (kind in (
        'task_failed', 'task_timed_out', 'task_lost', 'task_recovered',
        'task_hangs', 'task_overdue',
        'queue_stalled', 'disk_nearly_full', 'login_locked', 'message', 'test', 'backup_failed',
        'edit_outdated', 'edit_replaced',
        'daily_summary',
        'output_matched',
        'runs_missed',
        'accounts_lost',
        'pull_changed_tasks', 'pull_waiting', 'pull_failed', 'secrets_out_of_reach',
        'variables_granted', 'variables_wanted'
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
    select raise(abort, 'notification_begins_queued') where new.state <> 'queued';
    select raise(abort, 'notification_has_a_channel')
    where not exists (
        select 1 from channels where project_id = new.project_id and channel = new.channel
    );
    select raise(abort, 'message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    ) and not exists (
        select 1 from runs_just_matched
        where run_id = new.run_id and task_key = new.task_key and project_id = new.project_id
          and new.kind in ('output_matched', 'task_timed_out') and new.title is null
    );
end;

create trigger notifications_update_guard before update on notifications
begin
    select raise(abort, 'settled_notification_is_final') where old.state <> 'queued';
    select raise(abort, 'message_is_authorized')
    where (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
       or new.state = 'queued' and (new.title, new.content) is not (old.title, old.content);
end;

create trigger notifications_keep_their_facts
before update of notification_id, task_key, run_id, detail, audit_key, queued_at_ms, facts_json
on notifications when old.state = 'queued'
begin select raise(abort, 'notification_keeps_its_facts'); end;

create trigger notifications_delete_guard before delete on notifications
when old.state = 'queued'
begin select raise(abort, 'queued_notification_is_kept'); end;

create table alerts (
    -- What has been told and is not yet over. It outlives the runs, which may be pruned.
    topic      text not null,  -- task, hang, queue_stalled or disk_nearly_full
    project_id text not null,
    subject    text not null,  -- the task's id, the run's, or the machine of the disk
    constraint alert_is_raised_once primary key (topic, project_id, subject)
) strict, without rowid;

create trigger alerts_guard before insert on alerts
begin
    select raise(abort, 'alert_is_raised_once')
    from alerts where topic = new.topic and project_id = new.project_id and subject = new.subject;
end;

create trigger alerts_tell after insert on alerts
when new.topic in ('queue_stalled', 'disk_nearly_full')
begin insert into queue_notice values (new.project_id, new.topic, nullif(new.subject, '')); end;

-- This routine tells of a failed run, unless its task has been failing. runs/retries.sql calls it.
create view tell_of_failure (run_id) as
select null where false;

create trigger tell_of_failure_body instead of insert on tell_of_failure
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'task_' || state, task_key, run_id,
        coalesce(reason, 'exit code ' || exit_code), now_ms, now_ms
    from runs cross join task_channels as task using (task_key), clock
    where run_id = new.run_id and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
    insert into alerts
    select distinct 'task', project_id, task_id
    from runs cross join task_channels as task using (task_key)
    where run_id = new.run_id and not exists (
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

create trigger secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null, sent_parts = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

create trigger locked_logins_tell after insert on login_failures
begin
    -- No attempt is counted while it is locked. A user belongs to no Project, so all are told.
    insert into queue_facts
    select
        project_id, 'login_locked', subject_id || ' from ' || address,
        json_object('login', subject_id, 'address', address)
    from locked_logins join token_holders using (kind, login)
    where kind = new.kind and login = new.login and address = new.address;
end;

-- This view lists each Project's notification channels, with a reference to each one's secret
-- address.
create view channels as
select project_id, name as channel, secret_ref from current_secrets where kind = 'channel';

-- This view has one row: the lease of a sender, the most attempts, the first pause between them,
-- and how long a settled notification is kept.
create view outbox_limits (lease_ms, most_attempts, first_pause_ms, kept_ms) as
values (60000, 7, 15000, 30 * 86400000);

-- This view lists the channels to which the news of each task goes.
create view task_channels as
select task_key, project_id, task_id, channel
from tasks
cross join channels using (project_id)
cross join task_revisions using (task_key, revision, project_id, task_id)
where labels_json -> '$."cronledger/no-notify"' is null;

-- This routine queues a notification for each of a Project's channels, or with null for every
-- Project's. Other routines call it.
create view queue_notice (project_id, kind, detail) as
select null, null, null where false;

create trigger queue_notice_body instead of insert on queue_notice
begin insert into queue_facts values (new.project_id, new.kind, new.detail, null); end;

-- This routine is queue_notice for news whose words need more than one value.
create view queue_facts (project_id, kind, detail, facts_json) as
select null, null, null, null where false;

create trigger queue_facts_body instead of insert on queue_facts
begin
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select project_id, channel, new.kind, substr(new.detail, 1, 255), new.facts_json, now_ms, now_ms
    from channels, clock where new.project_id is null or project_id = new.project_id;
end;

-- This view lists the Projects in which a run has been ready to start for more than 30 seconds.
create view stalled_projects as
select distinct project_id
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock);

-- This routine tells of a stalled queue, a nearly full disk and a hanging run, once while each
-- lasts.
create view note_conditions (machine, disk_is_nearly_full) as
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
    insert into note_hangs values (null);
end;

-- This routine queues a text of the caller's own for each channel.
create view send_message (event_id, subject_id, project_id, title, content) as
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

-- This routine queues a test, for the caller who claims it or else for a node.
create view begin_channel_test (event_id, subject_id, project_id, channel, claim) as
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

-- This view has one row, which tells a node whether a notification is due and whether
-- note_conditions has something to look at.
create view notification_pulse as
select
    exists (
        select 1 from notifications where due_at_ms <= (select now_ms from clock)
    )
        or exists (select 1 from missed_tasks where not is_told)
        or exists (select 1 from account_losses where told_key is null and not is_over)
        as has_due_notifications,
    exists (
        select 1 from alerts where topic in ('queue_stalled', 'disk_nearly_full', 'hang')
    ) or exists (select 1 from hanging_runs) as has_conditions,
    (select min(due_at_ms) from notifications where due_at_ms is not null)
        as notification_due_at_ms;

-- This view shows the next notification for each channel that nobody is sending to. A task's
-- notifications keep their order.
create view next_notifications as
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

-- This view shows each notification with the name and handle of its task.
create view notification_facts as
select
    notification.*, task.name as task_name,
    (select handle from task_handles where task_key = notification.task_key) as task
from notifications as notification
left join tasks as head on head.task_key = notification.task_key
left join task_revisions as task on task.task_key = head.task_key and task.revision = head.revision;

-- This view shows each claimed notification with all that its sender needs, including a reference
-- to the channel's secret.
create view notifications_being_sent as
select
    audit_key,
    notification_id, claim, project_id, channel, kind, task, task_name, run_id, detail, title,
    content, (
        select secret_ref from channels
        where project_id = notification.project_id and channel = notification.channel
    ) as secret_ref, (
        select value from current_settings
        where project_id = notification.project_id and name = 'language'
    ) as language, (
        select value from current_settings
        where project_id = notification.project_id and name = 'console-url'
    ) as console_url,
    facts_json, (select reason from runs where run_id = notification.run_id) as reason,
    (select exit_code from runs where run_id = notification.run_id) as exit_code,
    (
        select json_object('kind', kind, 'package', package, 'name', name, 'standing', standing)
        from missing_libraries
        where run_id = notification.run_id and notification.kind in ('task_failed', 'output_matched')
    ) as missing_library_json,
    sent_parts
from notification_facts as notification where claim is not null;

-- This routine records an attempt to send, which succeeded if the error is null. It does nothing
-- unless the claim still holds.
create view finish_notification (notification_id, claim, error, sent_parts) as
select null, null, null, null where false;

create trigger finish_notification_body instead of insert on finish_notification
begin
    update notifications
    set claim = null, error = new.error, tried_at_ms = now_ms,
        sent_parts = coalesce(new.sent_parts, sent_parts),
        -- Each pause is four times the one before.
        due_at_ms = now_ms + (first_pause_ms << 2 * (attempts - 1))
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim
      and new.error is not null and attempts < most_attempts and kind <> 'test'
      -- Those who got it would get it again.
      and new.error <> 'partly_delivered';
    update notifications
    set state = iif(new.error is null, 'sent', 'given_up'), claim = null, error = new.error,
        tried_at_ms = now_ms, due_at_ms = now_ms + kept_ms, title = null, content = null,
        sent_parts = null
    from clock, outbox_limits
    where notification_id = new.notification_id and claim = new.claim;
end;

-- This routine claims notifications to send. It also deletes those that have expired, and counts an
-- ended lease as a failed attempt.
create view claim_notifications (claim, most) as
select null, null where false;

create trigger claim_notifications_body instead of insert on claim_notifications
begin
    insert into tell_of_missed_runs values (null);
    insert into tell_of_lost_accounts values (null);
    delete from notifications where notification_id in (
        select notification_id from notifications
        where due_at_ms <= (select now_ms from clock) and state <> 'queued' limit 500
    );
    insert into finish_notification
    select notification_id, claim, 'lease_ended', null from notifications
    where claim is not null and due_at_ms <= (select now_ms from clock);
    update notifications set claim = new.claim, attempts = attempts + 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where notification_id in (select * from next_notifications order by 1 limit max(new.most, 0));
end;

-- This routine serves `task run`, when no node is there to send what its script said. It claims the
-- run's next message that nobody has tried. One that has failed holds up the rest for its channel.
create view claim_message_of_run (run_id, node, claim) as
select null, null, null where false;

create trigger claim_message_of_run_body instead of insert on claim_message_of_run
begin
    update notifications set claim = new.claim, attempts = 1, due_at_ms = now_ms + lease_ms
    from clock, outbox_limits
    where notification_id = (
        select min(notification_id) from (
            select min(notification_id) as notification_id
            from notifications indexed by queued_notifications
            where state = 'queued' and kind = 'message' and detail glob 'run/' || new.run_id || '/*'
              and (exists (select 1 from runs where run_id = new.run_id and node = new.node) or exists (
                  select 1 from script_runs as run
                  where node = new.node and detail || '/' glob 'run/0/' || run.audit_key || '/*'
              ))
            group by channel having max(attempts) = 0
        ) as untried
    );
end;

-- This view shows what became of each notification. It never shows a message's text.
create view notification_log as
select
    notification_id, project_id, channel, kind, task, task_name, run_id, detail, queued_at_ms,
    state, attempts, tried_at_ms, error
from notification_facts;

-- This view shows each channel, with how the last attempt went since the channel was given its
-- address.
create view channel_overview as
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
