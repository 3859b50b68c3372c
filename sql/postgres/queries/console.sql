-- Sessions, and what only the console's pages read.

-- name: set_password
select * from set_password(:event_id, :user_id, :stretching, :secret_digest, :second_factor);

-- name: password_stretching
select password_stretching(:login) as stretching;

-- name: has_passwords
select has_passwords() as has_any;

-- name: own_password
select stretching, second_factor from own_password;

-- name: open_session
select open_session(:address, :browser, :code_step);

-- name: present_session
select present_token(:token);
select subject_id from live_sessions where token_digest = :token_digest;

-- name: own_sessions
select * from live_sessions order by issued_at_ms desc;

-- name: end_session
select end_session(:token_digest);

-- name: own_permissions
select project_id, operation from allowed_operations() order by project_id;

-- name: audit_page
select event.*, task.name as task_name
from audit_page(:project_id, :before, :most) as event
left join current_tasks as task
    on task.project_id = :project_id and task_id = target and starts_with(event.operation, 'task.')
order by event.audit_key desc;

-- name: count_runs
select * from count_runs(:project_id, :from_ms, :until_ms);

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
  and case :state::text
      when 'archived' then archived
      when 'disabled' then not enabled and not archived
      when 'failing' then enabled and failing
      when 'active' then activity is not null
      else not archived
  end
  and (:subscription_id::bigint is null or subscription_id = :subscription_id)
  and (:label::text is null or exists (
      select from jsonb_each_text(labels_json::jsonb) where :label in (key, key || '=' || value)
  ))
  and (
      :search::text is null or strpos(lower(name collate "C"), lower(:search collate "C")) > 0
      or strpos(lower(words collate "C"), lower(:search collate "C")) > 0
      or cast(number as text) = :search
  )
order by
    case :sort::text when 'name' then name end collate "C",
    case :sort::text when 'next' then due_at_ms when 'last' then -started_at_ms end nulls last,
    case :sort::text when 'newest' then -number end, pinned desc, number
limit :most offset :skipped;

-- name: board_cards
select
    task_key, handle, number, name, enabled, archived, pinned, runnable, labels_json, spec_json,
    subscription_id, schedules_json, activity, failing, started_at_ms, recent_runs_json
from task_board
where project_id = :project_id
  and task_key = any (array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb)));
