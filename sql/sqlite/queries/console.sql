-- Sessions, and what only the console's pages read.

-- name: set_password
insert into set_password
values (:event_id, :subject_id, :user_id, :stretching, :secret_digest, :second_factor);
select * from audit_events where event_id = :event_id;

-- name: password_stretching
select stretching from current_passwords where subject_id = :login;

-- name: has_passwords
select exists (select 1 from password_revisions) as has_any;

-- name: own_password
select stretching, second_factor from current_passwords where subject_id = :subject_id;

-- name: open_session
insert into open_session values (:token_digest, :address, :browser, :code_step);

-- name: present_session
select subject_id from live_sessions where token_digest = :token_digest;

-- name: own_sessions
select * from live_sessions where subject_id = :subject_id order by issued_at_ms desc;

-- name: end_session
delete from tokens where token_digest = :token_digest and subject_id = :subject_id;

-- name: own_permissions
select project_id, operation from policy_decisions
where subject_id = :subject_id and outcome = 'allowed' and project_id is not null
order by project_id;

-- name: audit_page
-- The newest first. Of the events that belong to no Project, one sees one's own.
select event.*, (
    select name from tasks cross join task_revisions using (task_key, revision)
    where tasks.project_id = event.project_id and tasks.task_id = target and operation glob 'task.*'
) as task_name
from audit_events as event
where audit_key < :before
  and (project_id = :project_id or project_id is null and subject_id = :subject_id)
order by audit_key desc limit :most;

-- name: count_runs
select
    count(*) filter (where state = 'succeeded') as succeeded,
    count(*) filter (where state in ('failed', 'timed_out', 'lost')) as failed
from runs indexed by runs_by_end
where finished_at_ms >= :from_ms and finished_at_ms < :until_ms
  and task_key in (select task_key from tasks where project_id = :project_id);

-- name: board_counts
select
    count(*) as total, count(*) filter (where enabled) as enabled,
    count(*) filter (where enabled and failing) as failing
from task_board where project_id = :project_id and not archived;

-- name: board_page
-- Null is no filter.
select task_key, count(*) over () as total
from task_board
where project_id = :project_id
  and case :state
      when 'archived' then archived
      when 'disabled' then not enabled and not archived
      when 'failing' then enabled and failing
      when 'active' then activity is not null
      else not archived
  end
  and (:subscription_id is null or subscription_id = :subscription_id)
  and (:label is null or exists (
      select 1 from json_each(labels_json) where :label in (key, key || '=' || value)
  ))
  and (
      :search is null or instr(lower(name), lower(:search)) or instr(lower(words), lower(:search))
      or cast(number as text) = :search
  )
order by
    case :sort when 'name' then name end,
    case :sort when 'next' then due_at_ms when 'last' then -started_at_ms end nulls last,
    case :sort when 'newest' then -number end, pinned desc, number
limit :most offset :skipped;

-- name: board_cards
select
    task_key, handle, number, name, enabled, archived, pinned, runnable, labels_json, spec_json,
    subscription_id, schedules_json, activity, failing, started_at_ms, recent_runs_json
from task_board
where project_id = :project_id
  and task_key in (select value from json_each(:task_keys_json));
