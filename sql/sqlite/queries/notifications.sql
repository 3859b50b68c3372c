-- Channels, and the outbox.

-- name: send_message
insert into send_message values (:event_id, :subject_id, :project_id, :title, :content);
select *, (
    select count(*) from channels where project_id = :project_id
) as channels
from audit_events where event_id = :event_id;

-- name: begin_channel_test
insert into begin_channel_test values (:event_id, :subject_id, :project_id, :channel, :claim);
select * from audit_events where event_id = :event_id;

-- name: note_conditions
insert into note_conditions values (:machine, :disk_is_nearly_full);

-- name: claim_notifications
-- A long text has pages of its own. An update moves it, and `fast` would leave the old ones.
pragma secure_delete = on;
insert into claim_notifications values (:claim, :most);
pragma secure_delete = fast;

-- name: claim_message_of_run
pragma secure_delete = on;
insert into claim_message_of_run values (:run_id, :node, :claim);
pragma secure_delete = fast;

-- name: notifications_of_claim
select * from notifications_being_sent where claim = :claim;

-- name: finish_notification
pragma secure_delete = on;
insert into finish_notification values (:notification_id, :claim, :error, :sent_parts);
pragma secure_delete = fast;

-- name: summary_schedules
select project_id, timezone, next_local_ms from summary_schedules;

-- name: queue_summary
insert into queue_summary values (:project_id, :utc_offset_ms);

-- name: notification_log
select
    notification_id as id, channel, kind, task, task_name, run_id, detail, queued_at_ms, state,
    attempts, tried_at_ms, error
from notification_log where project_id = :project_id order by notification_id desc limit :most;

-- name: channels
select name, created_by, created_at_ms, queued, tried_at_ms, error from channel_overview
where project_id = :project_id order by name;

-- name: any_queued_notification
select 1 as found from channel_overview where project_id = :project_id and queued > 0 limit 1;

-- name: lent_channels
-- The adopted one first, since a script was written for the panel's one channel.
select secret_ref, may_redirect from lent_channels
where subject_id = :subject_id order by channel <> 'panel', channel;
