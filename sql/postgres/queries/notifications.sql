-- Channels, and the outbox.

-- name: send_message
select *, :project_id::text as project_id, 'notify.send' as operation
from send_message(:event_id, :project_id, :title, :content);

-- name: begin_channel_test
select * from begin_channel_test(:event_id, :project_id, :channel, :claim);

-- name: note_conditions
select note_conditions(:machine, :disk_is_nearly_full);

-- name: note_secrets
select note_secrets(:machine, :failure);

-- name: channel_secrets
select secret_ref from channel_secrets;

-- name: claim_notifications
select claim_notifications(:claim, :most);

-- name: claim_message_of_run
select claim_message_of_run(:run_id, :node, :claim);

-- name: notifications_of_claim
select * from notifications_of_claim(:claim);

-- name: finish_notification
select finish_notification(:notification_id, :claim, :error, :sent_parts);

-- name: summary_schedules
select project_id, timezone, next_local_ms from summary_schedules;

-- name: queue_summary
select queue_summary(:project_id, :utc_offset_ms);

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
