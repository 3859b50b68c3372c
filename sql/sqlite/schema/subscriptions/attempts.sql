-- Pulling subscriptions. An attempt is the right to pull one, for a while. One that finds something
-- new adds a row to the ledger of pulls, in the change set that adds and retires its tasks.
--
--   begin_pull                    on its own, so that nobody else pulls that subscription
--   begin_change_set, plan_pull   decides what becomes of each task, in pull_changes
--   copy tasks_to_add, tasks_to_move, tasks_to_change and triggers_to_schedule, with ids and digests
--   seal_change_set               refuses unless all of that was done, and nothing else
--   finish_pull                   on its own, once the files are in place

-- Each row is one attempt to pull a subscription, with its node, its lease and how it ended.
create table pull_attempts (
    attempt_id      integer constraint attempt_id_is_unique primary key autoincrement,
    project_id      text    not null,
    subscription_id integer not null,
    state           text    not null,
    node            text,
    lease_until_ms  integer,
    stop_requested  integer not null default false,
    started_at_ms   integer,
    finished_at_ms  integer,
    commit_id       text,     -- the one that it installed, or that waits
    pull_no         integer,  -- whose files were in place when it ended
    error           text,
    audit_key       integer,  -- of the request, for one that was queued
    try_no          integer,  -- from 1, or null if somebody waits for it, so that it is not retried
    retry_at_ms     integer,  -- a queued retry waits until then
    follows_untold_failure integer not null default false,
    constraint attempt_fields_match_state check (
        case
            when state = 'queued' then coalesce(node, started_at_ms, finished_at_ms) is null
            when state = 'running' then finished_at_ms is null and lease_until_ms is not null
            else state in ('pulled', 'unchanged', 'waiting', 'failed', 'cancelled')
                and finished_at_ms is not null and (error is not null) = (state = 'failed')
        end
    ),
    -- A code, so that no URL can be kept here.
    constraint attempt_error_is_a_code
        check (error not glob '*[^a-z_]*' and length(cast(error as blob)) <= 60)
) strict;

create index attempts_of_subscription on pull_attempts (project_id, subscription_id);

create trigger pull_attempts_guard before insert on pull_attempts
begin
    select raise(abort, 'attempt_id_is_unique')
    from pull_attempts where attempt_id = new.attempt_id;
    select raise(abort, 'attempt_has_a_subscription')
    where not exists (
        select 1 from subscription_heads join projects using (project_id)
        where project_id = new.project_id and subscription_id = new.subscription_id
          and status = 'active'
    );
    select raise(abort, 'pull_runs_alone') from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and finished_at_ms is null;
end;

create trigger pull_attempts_update_guard before update on pull_attempts
begin
    select raise(abort, 'finished_attempt_is_final')
    where old.finished_at_ms is not null
       or new.state in ('queued', 'running') and new.state <> old.state;
    select raise(abort, 'attempt_commit_is_sha1')
    where new.commit_id glob '*[^0-9a-f]*' or length(new.commit_id) <> 40
       or length(cast(new.commit_id as blob)) <> 40;
end;

create trigger pull_attempts_begin_unfinished after insert on pull_attempts
when new.state not in ('queued', 'running') or new.commit_id is not null
begin select raise(abort, 'attempt_follows_its_states'); end;

create trigger pull_attempts_follow_their_states after update of state on pull_attempts
when old.state = 'queued' and new.state not in ('queued', 'cancelled')
begin select raise(abort, 'attempt_follows_its_states'); end;

create trigger pull_attempts_keep_their_facts
before update of attempt_id, project_id, subscription_id, node, started_at_ms, audit_key
on pull_attempts when old.finished_at_ms is null
begin select raise(abort, 'attempt_keeps_its_facts'); end;

create trigger pull_attempts_delete_guard before delete on pull_attempts
when old.state = 'running'
begin select raise(abort, 'running_attempt_is_kept'); end;

create trigger pull_attempts_tell before update of state on pull_attempts
when new.state = 'waiting' and not exists (
    select 1 from last_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and state = new.state and commit_id is new.commit_id
)
begin
    insert into queue_facts
    select
        project_id, 'pull_waiting', caption || ': ' || substr(new.commit_id, 1, 12),
        json_object('subscription', caption, 'commit', new.commit_id)
    from subscription_captions
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

-- This view shows each subscription's newest attempt that ended by itself.
create view last_attempts as
select * from pull_attempts as attempt
where attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = attempt.project_id and subscription_id = attempt.subscription_id
      and finished_at_ms is not null and state <> 'cancelled'
);

-- This routine starts or stops pulls. subscription.start queues an attempt for any `serve`, and
-- subscription.stop ends those that live.
create view request_pulls (event_id, subject_id, project_id, operation, ids_json) as
select null, null, null, null, null where false;

create trigger request_pulls_body instead of insert on request_pulls
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in ('subscription.start', 'subscription.stop');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, (
        select group_concat(value, ', ') from (select value from json_each(new.ids_json) limit 10)
    ) || iif(
        json_array_length(new.ids_json) > 10, ' (+' || (json_array_length(new.ids_json) - 10) || ')', ''
    ));
    insert into pull_attempts (project_id, subscription_id, state, audit_key)
    select project_id, subscription_id, 'queued', authority.audit_key
    from current_authority as authority join subscription_heads using (project_id)
    where authority.operation = 'subscription.start'
      and subscription_id in (select value from json_each(new.ids_json))
      and (project_id, subscription_id)
          not in (select project_id, subscription_id from pull_attempts where state = 'queued');
    update pull_attempts set retry_at_ms = null
    where state = 'queued' and subscription_id in (select value from json_each(new.ids_json))
      and project_id
          = (select project_id from current_authority where operation = 'subscription.start');
    update pull_attempts
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null)
    where finished_at_ms is null and subscription_id in (select value from json_each(new.ids_json))
      and project_id
          = (select project_id from current_authority where operation = 'subscription.stop');
end;

-- This routine takes a subscription's one attempt for a node. With after_attempt_id, it does
-- nothing if another node has begun one since.
create view begin_pull (project_id, subscription_id, node, after_attempt_id, may_be_retried) as
select null, null, null, null, null where false;

create trigger begin_pull_body instead of insert on begin_pull
when not exists (
    select 1 from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id
      and started_at_ms is not null and attempt_id > new.after_attempt_id
)
begin
    update pull_attempts set state = 'failed', error = 'pull_was_cut_off', finished_at_ms = now_ms
    from clock
    where state = 'running' and now_ms not between started_at_ms and lease_until_ms
      and project_id = new.project_id and subscription_id = new.subscription_id;
    insert into pull_attempts (
        project_id, subscription_id, state, node, started_at_ms, lease_until_ms,
        try_no, follows_untold_failure
    )
    select
        new.project_id, new.subscription_id, 'running', new.node, now_ms, now_ms + 60000 + (
            select cast(value as integer) from current_settings
            where project_id = new.project_id and name = 'pull-time-limit'
        ),
        iif(new.may_be_retried, coalesce(try_no, 1), null), coalesce(follows_untold_failure, false)
    from clock left join pull_attempts
        on project_id = new.project_id and subscription_id = new.subscription_id
       and state = 'queued';
    -- This one answers any request or retry, and the newest fifty are kept.
    delete from pull_attempts
    where project_id = new.project_id and subscription_id = new.subscription_id and (
        state = 'queued' or attempt_id not in (
            select attempt_id from pull_attempts
            where project_id = new.project_id and subscription_id = new.subscription_id
            order by attempt_id desc limit 50
        )
    );
end;

-- This routine ends a node's one attempt. Whoever finds the node dead may end it too.
create view finish_pull (node, state, commit_id, error) as
select null, null, null, null where false;

create trigger finish_pull_body instead of insert on finish_pull
begin
    update pull_attempts
    set state = new.state, commit_id = new.commit_id, error = new.error,
        finished_at_ms = (select now_ms from clock),
        pull_no = (
            select pull_no from last_pulls
            where project_id = pull_attempts.project_id
              and subscription_id = pull_attempts.subscription_id
              and new.state in ('pulled', 'unchanged', 'waiting')
        )
    where node = new.node and state = 'running';
end;

-- This view shows the attempts to pull the subscriptions.
create view attempt_history as
select * from pull_attempts;

-- This view has what a node needs to tell when each subscription is due. An attempt that was cut
-- off is made again, once.
create view pull_schedules as
select
    head.project_id, head.subscription_id,
    iif(is_pulled and enabled, schedule, null) as schedule,
    (select timezone from project_timezones where project_id = head.project_id) as timezone,
    coalesce(newest.attempt_id, 0) as attempt_id,
    coalesce(newest.started_at_ms, head.created_at_ms) as since_ms,
    iif(newest.state = 'running', newest.lease_until_ms, null) as lease_until_ms,
    exists (
        select 1 from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
          -- A clock that has gone back ends a retry's wait.
          and (retry_at_ms is null
              or (select now_ms from clock) not between newest.started_at_ms and retry_at_ms - 1)
    ) or is_pulled and enabled and newest.error is 'pull_was_cut_off' and (
        select error from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and attempt_id < newest.attempt_id
        order by attempt_id desc limit 1
    ) is not 'pull_was_cut_off' as is_wanted,
    (select secret_ref from current_environments where project_id = head.project_id) as envs_ref,
    (
        select retry_at_ms from pull_attempts
        where project_id = head.project_id and subscription_id = head.subscription_id
          and state = 'queued'
    ) as retry_at_ms
from subscription_heads as head
left join pull_attempts as newest on newest.attempt_id = (
    select max(attempt_id) from pull_attempts
    where project_id = head.project_id and subscription_id = head.subscription_id
      and started_at_ms is not null
)
where head.project_id in (select project_id from projects where status = 'active');
