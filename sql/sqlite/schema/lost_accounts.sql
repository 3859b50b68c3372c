-- The Env rows that a script or an app has disabled or removed, and what ends that.
--
-- The rows are encrypted, so whoever appends a version reports what it changed, with
-- note_account_changes. The store gets ids and keyed digests, and never a name, remark or value.

create table account_losses (
    -- One row that one version took out. It stays until it is over and no message needs it.
    project_id      text    not null,
    row_id          integer not null,
    audit_key       integer not null,  -- of that version
    change          text    not null,
    name_digest     text    not null,
    value_digest    text    not null,
    identity_digest text,              -- of a field such as pt_pin, if the value has one
    remark_digest   text,
    told_key        integer,           -- the audit_key of its message, once that is queued
    is_over         integer not null default false,
    constraint loss_is_noted_once primary key (project_id, row_id, audit_key),
    constraint loss_is_a_disabling_or_a_removal check (change in ('disabled', 'removed')),
    constraint lost_account_is_kept_as_digests check (
        name_digest || value_digest || coalesce(identity_digest, '') || coalesce(remark_digest, '')
            not glob '*[^0-9a-f]*'
        and length(name_digest) = 32 and length(value_digest) = 32
        and length(identity_digest) = 32 and length(remark_digest) = 32
    )
) strict, without rowid;

create index untold_losses on account_losses (project_id) where told_key is null and not is_over;
create index losses_of_variable on account_losses (project_id, name_digest) where not is_over;

create trigger account_losses_guard before insert on account_losses
begin
    select raise(abort, 'loss_is_noted_once') from account_losses
    where project_id = new.project_id and row_id = new.row_id
      and (audit_key = new.audit_key or not is_over);
    select raise(abort, 'loss_is_a_programs_change')
    where not exists (
        select 1 from current_env_change
        where audit_key = new.audit_key and project_id = new.project_id and is_by_a_program
    );
end;

create trigger account_losses_keep_their_facts before update of
    project_id, row_id, audit_key, change, name_digest, value_digest, identity_digest, remark_digest
on account_losses
begin select raise(abort, 'loss_keeps_its_facts'); end;

create trigger account_losses_stay_over before update of is_over on account_losses
when new.is_over < old.is_over
begin select raise(abort, 'loss_keeps_its_facts'); end;

create trigger account_losses_delete_guard before delete on account_losses
when not old.is_over
begin select raise(abort, 'loss_is_kept_until_it_is_over'); end;

-- This view has a row once the current audit event has appended a version of the Envs.
create view current_env_change as
select
    audit_key, project_id, subject_id glob 'run/*' or subject_id glob 'app/*' as is_by_a_program,
    (
        select started_at_ms from run_acts join runs using (run_id)
        where run_acts.audit_key = event.audit_key
    ) as run_started_at_ms
from current_authority as event cross join environments using (audit_key, project_id);

-- This view has one row: how long a message waits after the last change of a run and of an app,
-- and how long it waits at most.
create view loss_limits (run_pause_ms, app_pause_ms, longest_wait_ms) as
values (10000, 60000, 3600000);

-- This view shows each loss with who caused it, and with the version that names its row: the
-- one before the loss, or the newest once that is pruned.
create view loss_overview as
select
    loss.project_id, row_id, audit_key, change, told_key, is_over, occurred_at_ms, task_key, run_id,
    (
        select name from task_revisions where task_key = act.task_key and revision = act.task_revision
    ) as task_name,
    iif(subject_id glob 'app/*', substr(subject_id, length(loss.project_id) + 6), null) as app,
    coalesce(
        (
            select secret_ref from environments as earlier
            where project_id = version.project_id and position = version.position - 1
              and not exists (select 1 from destroyed_secrets where secret_ref = earlier.secret_ref)
        ),
        (select secret_ref from current_environments where project_id = version.project_id)
    ) as naming_ref
from account_losses as loss
cross join audit_events using (audit_key)
cross join environments as version using (audit_key)
left join run_acts as act using (audit_key);

-- This routine takes one row's change: added, enabled, edited (while enabled), disabled, removed
-- or other.
create view note_account_change (
    row_id, change, name_digest, value_digest, identity_digest, remark_digest, created_at_ms
) as
select null, null, null, null, null, null, null where false;

create trigger note_account_change_body instead of insert on note_account_change
begin
    -- A new row replaces the likeliest lost one of its variable, unless they are known to differ.
    -- A row that was there already replaces only one that is known to be the same account.
    update account_losses set is_over = true
    where (project_id, row_id, audit_key) = (
        select project_id, row_id, loss.audit_key
        from current_env_change cross join account_losses as loss using (project_id)
        where name_digest = new.name_digest and not is_over
          and new.change in ('added', 'enabled', 'edited') and (
              row_id = new.row_id or value_digest = new.value_digest or coalesce(
                  identity_digest = new.identity_digest,
                  new.change = 'added' and coalesce(remark_digest = new.remark_digest, true)
              )
          )
        order by
            row_id = new.row_id desc, value_digest = new.value_digest desc,
            identity_digest = new.identity_digest desc, remark_digest = new.remark_digest desc,
            loss.audit_key desc, row_id
        limit 1
    );
    -- Whatever a person does to the row shows that she knows.
    update account_losses set is_over = true
    from current_env_change as version
    where account_losses.project_id = version.project_id and row_id = new.row_id
      and (not is_by_a_program or new.change in ('added', 'enabled'));
    insert into account_losses
    select
        project_id, new.row_id, audit_key, new.change, new.name_digest, new.value_digest,
        new.identity_digest, new.remark_digest, null, false
    from current_env_change as version
    where is_by_a_program and new.change in ('disabled', 'removed')
      -- A script may keep a note in a variable for as long as it runs.
      and (new.change = 'removed' and new.created_at_ms >= run_started_at_ms) is not true
      and not exists (
          select 1 from account_losses
          where project_id = version.project_id and row_id = new.row_id and not is_over
      );
end;

-- This routine follows append_environment. It takes the arguments of note_account_change for each
-- changed row, as an array of arrays.
create view note_account_changes (changes_json) as
select null where false;

create trigger note_account_changes_body instead of insert on note_account_changes
begin
    select raise(abort, 'loss_is_a_programs_change') where not exists (select 1 from current_env_change);
    insert into note_account_change
    select value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6
    from json_each(new.changes_json)
    -- The losses come first, so that the same version may replace them.
    order by value ->> 1 not in ('disabled', 'removed'), key;
    delete from account_losses
    where project_id = (select project_id from current_env_change) and is_over and not exists (
        select 1 from notifications indexed by queued_notifications
        where project_id = account_losses.project_id and state = 'queued' and audit_key = told_key
    );
end;

-- After a rollback an id may come to stand for another row.
create trigger rollback_ends_losses after insert on environments
when (select operation from current_authority) = 'env.rollback'
begin
    update account_losses set is_over = true where project_id = new.project_id;
end;

-- This view lists the untold losses of each run that has ended, and of each app that has paused.
-- They share the told_key of their message.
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
   or now_ms - last_ms >= iif(run_id is null, app_pause_ms, run_pause_ms)
      and not exists (select 1 from runs where run_id = loss.run_id and finished_at_ms is null);

-- This routine queues one message for each such run or app. claim_notifications calls it. The
-- sender reads the accounts' names from the Envs.
create view tell_of_lost_accounts (unused) as
select null where false;

create trigger tell_of_lost_accounts_body instead of insert on tell_of_lost_accounts
when exists (select 1 from losses_to_tell)
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, audit_key, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'accounts_lost', task_key, run_id,
        substr(culprit || ': ' || group_concat('#' || row_id, ', '), 1, 255), told_key, now_ms, now_ms
    from (select * from losses_to_tell order by told_key, row_id) as loss
    cross join channels using (project_id), clock
    where task_key is null or exists (select 1 from task_channels where task_key = loss.task_key)
    group by told_key, channel;
    update account_losses set told_key = due.told_key
    from losses_to_tell as due
    where (account_losses.project_id, account_losses.row_id, account_losses.audit_key)
        = (due.project_id, due.row_id, due.audit_key);
end;

-- This routine ends the losses of these rows, and leaves the Envs as they are.
create view dismiss_lost_accounts (event_id, subject_id, project_id, target, row_ids_json) as
select null, null, null, null, null where false;

create trigger dismiss_lost_accounts_body instead of insert on dismiss_lost_accounts
begin
    insert into record_decision
    values (new.event_id, 'env.dismiss', new.project_id, new.subject_id, new.target);
    update account_losses set is_over = true
    where project_id = (select project_id from current_authority)
      and row_id in (select value from json_each(new.row_ids_json));
end;
