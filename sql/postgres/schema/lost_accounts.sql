-- The Env rows that a script or an app has disabled or removed, and what ends that.
--
-- The rows are encrypted, so whoever appends a version reports what it changed, with
-- note_account_changes. The store gets ids and keyed digests, and never a name, remark or value.

create table account_losses (
    project_id      text    collate "C" not null,
    row_id          bigint  not null,
    audit_key       bigint  not null,
    change          text    not null,
    name_digest     text    collate "C" not null,
    value_digest    text    collate "C" not null,
    identity_digest text    collate "C",
    remark_digest   text    collate "C",
    told_key        bigint,
    is_over         boolean not null default false,
    constraint loss_is_noted_once primary key (project_id, row_id, audit_key),
    constraint loss_is_a_disabling_or_a_removal check (change in ('disabled', 'removed')),
    constraint lost_account_is_kept_as_digests check (
        name_digest ~ '^[0-9a-f]{32}$' and value_digest ~ '^[0-9a-f]{32}$'
        and identity_digest ~ '^[0-9a-f]{32}$' and remark_digest ~ '^[0-9a-f]{32}$'
    )
);
comment on table account_losses is
    'Each row is an Env row that a script or an app took out. It stays until it is over and no '
    'message needs it.';
comment on column account_losses.audit_key is
    'This is the event whose version of the Envs disabled or removed the row.';
comment on column account_losses.identity_digest is
    'This is the digest of a field such as pt_pin, if the value has one.';
comment on column account_losses.told_key is
    'This is the audit_key of the notification that tells of the loss, once that is queued.';

create index untold_losses on account_losses (project_id) where told_key is null and not is_over;
create index losses_of_variable on account_losses (project_id, name_digest) where not is_over;

create function account_losses_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('loss_is_noted_once') from account_losses
    where project_id = new.project_id and row_id = new.row_id and not is_over;
    perform refuse('loss_is_a_programs_change')
    where not exists (
        select from current_env_change
        where audit_key = new.audit_key and project_id = new.project_id and is_by_a_program
    );
    return new;
end $$;
comment on function account_losses_guard is
    'This guard checks that a loss is written with the version by which a script or an app caused '
    'it, and that its row is not lost already.';

create trigger guard before insert on account_losses
for each row execute function account_losses_guard();

create trigger keeps_its_facts before update of
    project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest
on account_losses execute function refuse_change('loss_keeps_its_facts');

create trigger stays_over before update of is_over on account_losses
for each row when (new.is_over < old.is_over) execute function refuse_change('loss_keeps_its_facts');

create trigger delete_guard before delete on account_losses
for each row when (not old.is_over) execute function refuse_change('loss_is_kept_until_it_is_over');

create trigger kept before truncate on account_losses
execute function refuse_change('loss_is_kept_until_it_is_over');

create view current_env_change as
select
    audit_key, project_id, subject_id like 'run/%' or subject_id like 'app/%' as is_by_a_program,
    (
        select started_at_ms from run_acts join runs using (run_id)
        where run_acts.audit_key = event.audit_key
    ) as run_started_at_ms
from current_authority as event join environments using (audit_key, project_id);
comment on view current_env_change is
    'This view has a row once the current audit event has appended a version of the Envs.';

create view loss_limits (run_pause_ms, app_pause_ms, longest_wait_ms) as
values (10000, 60000, 3600000);
comment on view loss_limits is
    'This view has one row: how long a message waits after the last change of a run and of an '
    'app, and how long it waits at most.';

create view loss_overview as
select
    loss.project_id, row_id, audit_key, change, told_key, is_over, occurred_at_ms, task_key, run_id,
    (
        select name from task_revisions where task_key = act.task_key and revision = act.task_revision
    ) as task_name,
    substring(subject_id from '^app/[^/]+/(.*)') as app,
    coalesce(
        (
            select secret_ref from environments as earlier
            where project_id = version.project_id and position = version.position - 1
              and not exists (select 1 from destroyed_secrets where secret_ref = earlier.secret_ref)
        ),
        (select secret_ref from current_environments where project_id = version.project_id)
    ) as naming_ref
from account_losses as loss
join audit_events using (audit_key)
join environments as version using (audit_key)
left join run_acts as act using (audit_key);
comment on view loss_overview is
    'This view shows each loss with who caused it, and with the version that names its row: '
    'the one before the loss, or the newest once that is pruned.';

create view own_losses with (security_barrier) as
select * from loss_overview where project_id = any (array(table own_projects));
comment on view own_losses is 'This view shows loss_overview for the caller''s Projects.';

create function note_account_change(
    version current_env_change, row_id bigint, change text, name_digest text, value_digest text,
    identity_digest text, remark_digest text, created_at_ms bigint
) returns void
language plpgsql set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    -- A new row replaces the likeliest lost one of its variable, unless they are known to differ.
    -- A row that was there already replaces only one that is known to be the same account.
    update account_losses set is_over = true
    where (project_id, row_id, audit_key) = (
        select project_id, row_id, audit_key from account_losses
        where project_id = version.project_id and name_digest = $4 and not is_over
          and $3 in ('added', 'enabled', 'edited') and (
              row_id = $2 or value_digest = $5
              or coalesce(identity_digest = $6, $3 = 'added' and coalesce(remark_digest = $7, true))
          )
        order by
            row_id = $2 desc, value_digest = $5 desc, identity_digest = $6 desc nulls last,
            remark_digest = $7 desc nulls last, audit_key desc, row_id
        limit 1
    );
    -- Whatever a person does to the row shows that she knows.
    update account_losses set is_over = true
    where project_id = version.project_id and row_id = $2
      and (not version.is_by_a_program or $3 in ('added', 'enabled'));
    insert into account_losses
    select version.project_id, $2, version.audit_key, $3, $4, $5, $6, $7
    where version.is_by_a_program and $3 in ('disabled', 'removed')
      -- A script may keep a note in a variable for as long as it runs.
      and ($3 = 'removed' and $8 >= version.run_started_at_ms) is not true
      and not exists (
          select from account_losses
          where project_id = version.project_id and row_id = $2 and not is_over
      );
end $$;
comment on function note_account_change is
    'This routine takes one row''s change: added, enabled, edited (while enabled), disabled, '
    'removed or other.';

create function note_account_changes(changes_json jsonb) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    version current_env_change;
begin
    select * into version from current_env_change;
    perform refuse('loss_is_a_programs_change') where not found;
    perform note_account_change(
        version, (value ->> 0)::bigint, value ->> 1, value ->> 2, value ->> 3, value ->> 4,
        value ->> 5, (value ->> 6)::bigint
    )
    from jsonb_array_elements(changes_json) with ordinality
    -- The losses come first, so that the same version may replace them.
    order by value ->> 1 not in ('disabled', 'removed'), ordinality;
    delete from account_losses as loss
    where project_id = version.project_id and is_over and not exists (
        select from notifications
        where project_id = loss.project_id and state = 'queued' and audit_key = told_key
    );
end $$;
comment on function note_account_changes is
    'This routine follows append_environment. For each changed row it takes an array: the id, the '
    'change, the four digests, and when the row was created.';

create function rollback_ends_losses() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    update account_losses set is_over = true
    where project_id = new.project_id
      and (select operation from audit_events where audit_key = new.audit_key) = 'env.rollback';
    return null;
end $$;
comment on function rollback_ends_losses is
    'This trigger ends every loss at a rollback, after which an id may stand for another row.';

create trigger end_losses after insert on environments
for each row execute function rollback_ends_losses();

create view losses_to_tell as
select project_id, row_id, audit_key, task_key, run_id, culprit, told_key
from (
    select
        project_id, row_id, audit_key, task_key, run_id, coalesce(task_name, app) as culprit,
        min(audit_key) over together as told_key, min(occurred_at_ms) over together as first_ms,
        max(occurred_at_ms) over together as last_ms
    from loss_overview where told_key is null and not is_over
    window together as (partition by project_id, run_id, app)
) as loss, clock, loss_limits
-- Without abs(), a clock that is put back would hold the message up.
where abs(now_ms - first_ms) >= longest_wait_ms
   or now_ms - last_ms >= case when run_id is null then app_pause_ms else run_pause_ms end
      and not exists (select from runs where run_id = loss.run_id and finished_at_ms is null);
comment on view losses_to_tell is
    'This view lists the untold losses of each run that has ended, and of each app that has '
    'paused. They share the told_key of their message.';

create function tell_of_lost_accounts() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    locked text[];
begin
    if not exists (select from account_losses where told_key is null and not is_over) then
        return;
    end if;
    -- A Project whose Envs are being changed has its turn a moment later.
    locked := array(
        select project_id from projects
        where project_id in (select project_id from losses_to_tell) for share skip locked
    );
    with told as (
        update account_losses as loss set told_key = due.told_key
        from losses_to_tell as due
        where due.project_id = any (locked) and (loss.project_id, loss.row_id, loss.audit_key)
            = (due.project_id, due.row_id, due.audit_key)
        returning due.*
    )
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, audit_key, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'accounts_lost', task_key, run_id,
        left(culprit || ': ' || string_agg('#' || row_id, ', ' order by row_id), 255), told_key,
        now_ms, now_ms
    from told join channels using (project_id), clock
    where task_key is null or exists (select from task_channels where task_key = told.task_key)
    group by told_key, channel, project_id, task_key, run_id, culprit, now_ms
    order by told_key;
end $$;
comment on function tell_of_lost_accounts is
    'This routine queues one message for each run or app in losses_to_tell. claim_notifications '
    'calls it. The sender reads the accounts'' names from the Envs.';

create function dismiss_lost_accounts(event_id uuid, project_id text, target text, row_ids_json jsonb)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'env.dismiss', project_id, target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value::bigint from jsonb_array_elements(row_ids_json));
    select * from audit_events where event_id = $1;
$$;
comment on function dismiss_lost_accounts is
    'This routine ends the losses of these rows, and leaves the Envs as they are.';
