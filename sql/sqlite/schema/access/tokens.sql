-- Apps, and the tokens with which an app, a run or a user proves who it is.
-- Only digests are kept. SQLite cannot hash, so the caller brings the SHA-256 of each secret.
-- An app is the subject app/PROJECT/NAME, and a run is run/ID/TASK. No user's name has a slash.

-- Each row is one revision of an app: its client id, its scopes and the digest of its secret. A
-- revision with no digest removes the app.
create table app_revisions (
    project_id    text    not null,
    name          text    not null,
    revision      integer not null,
    client_id     text    not null,
    secret_digest blob,              -- null once it is removed
    scopes        text    not null,  -- joined by commas
    audit_key     integer not null,
    token_days    integer not null default 30,  -- how long each of its tokens lives
    constraint app_revisions_are_consecutive primary key (project_id, name, revision),
    constraint token_lifetime_in_range check (token_days between 1 and 3650),
    constraint app_name_is_printable check (
        length(cast(name as blob)) between 1 and 128 and instr(cast(name as blob), x'00') = 0
        and name not glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*'
    ),
    constraint client_id_is_well_formed check (
        client_id not glob '*[^A-Za-z0-9_-]*' and length(client_id) between 1 and 128
        and length(cast(client_id as blob)) = length(client_id)
    ),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
) strict, without rowid;

create index app_revisions_of_event on app_revisions (audit_key);

create trigger app_revisions_guard before insert on app_revisions
begin
    select raise(abort, 'app_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from app_revisions where project_id = new.project_id and name = new.name
    );
    -- One event allows one revision.
    select raise(abort, 'app_is_authorized')
    where exists (select 1 from app_revisions where audit_key = new.audit_key) or not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and revises = 'app' and target = new.name
    );
    select case
        when operation = 'app.add' and app.name is not null then raise(abort, 'app_name_is_unique')
        when operation <> 'app.add' and app.name is null then raise(abort, 'app_exists')
        when (operation = 'app.remove') <> (new.secret_digest is null)
            then raise(abort, 'change_fits_its_operation')
        when new.client_id <> app.client_id then raise(abort, 'app_keeps_its_client_id')
    end
    from current_authority
    left join current_apps as app on app.project_id = new.project_id and app.name = new.name;
    select raise(abort, 'client_id_is_unique')
    from current_apps
    where client_id = new.client_id and (project_id, name) <> (new.project_id, new.name);
    insert into check_scopes values (new.scopes);
end;

create trigger app_revisions_no_update before update on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

create trigger app_revisions_no_delete before delete on app_revisions
begin select raise(abort, 'app_revisions_append_only'); end;

create table tokens (
    -- Deleting one revokes it.
    token_digest  blob    not null,
    subject_id    text    not null,
    revision      integer not null,  -- of the holder's secret: a new secret ends the token
    issued_at_ms  integer not null,
    expires_at_ms integer,           -- null for a run's, which ends with the run
    constraint token_is_unique primary key (token_digest),
    constraint credential_digest_is_sha256 check (length(token_digest) = 32)
) strict, without rowid;

create trigger tokens_guard before insert on tokens
begin
    select raise(abort, 'token_is_unique') from tokens where token_digest = new.token_digest;
    select raise(abort, 'time_is_the_databases') from clock where new.issued_at_ms <> now_ms;
    select raise(abort, 'token_fits_its_holder')
    where not exists (
        select 1 from token_holders
        where subject_id = new.subject_id and revision = new.revision
          and coalesce(new.expires_at_ms <= new.issued_at_ms + lifetime_ms, lifetime_ms is null)
    );
end;

create trigger tokens_no_update before update on tokens
begin select raise(abort, 'token_is_never_changed'); end;

create trigger tokens_take_their_reads after delete on tokens
begin delete from token_reads where token_digest = old.token_digest; end;

create table token_reads (
    -- The newest version of the Envs that a token has been audited for reading.
    token_digest blob    not null,
    project_id   text    not null,
    position     integer not null,
    audit_key    integer not null,
    constraint token_read_is_unique primary key (token_digest, project_id)
) strict, without rowid;

create trigger token_reads_guard before insert on token_reads
begin
    select raise(abort, 'token_read_is_audited')
    where not exists (
        select 1 from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
end;

create trigger token_reads_no_update before update on token_reads
begin select raise(abort, 'token_read_is_audited'); end;

create table login_failures (
    -- Of the last ten minutes, and only of logins that exist: anything else may be a mistyped secret.
    kind         text    not null,
    login        text    not null,
    address      text    not null,
    failed_at_ms integer not null,
    constraint address_length_in_range check (length(cast(address as blob)) <= 64)
) strict;

create index failures_of_login on login_failures (kind, login, address);

-- This view shows the current revision of each app that is not removed, with its subject id.
create view current_apps as
select 'app/' || project_id || '/' || name as subject_id, app.*
from app_revisions as app
where secret_digest is not null and revision = (
    select max(revision) from app_revisions where project_id = app.project_id and name = app.name
);

-- This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A pulled
-- script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.
-- script_runs.sql says how those with no task are named.
create view run_subjects as
select
    'run/' || run_id || '/' || task_id as subject_id, project_id, run_id, node, lease_until_ms,
    sandbox, stop_requested
from runs indexed by live_runs cross join tasks using (task_key)
where state = 'running' and finished_at_ms is null
union all
select
    'run/' || run_id || '/' || task_id || '/subscription/' || subscription_id, project_id, run_id,
    node, lease_until_ms, 'subscription/' || subscription_id, stop_requested
from runs indexed by live_runs cross join tasks using (task_key)
cross join subscription_revisions as subscription using (project_id)
where state = 'running' and finished_at_ms is null and subscription.revision = 1
  and coalesce(sandbox, 'project') = 'project'
union all
select 'run/0/' || audit_key, project_id, 0, node, lease_until_ms, sandbox, stop_requested
from script_runs indexed by live_script_runs where node is not null and finished_at_ms is null
union all
select
    'run/0/' || run.audit_key || '/subscription/' || subscription_id, project_id, 0,
    node, lease_until_ms, 'subscription/' || subscription_id, stop_requested
from script_runs as run indexed by live_script_runs
cross join subscription_revisions as subscription using (project_id)
where node is not null and finished_at_ms is null and subscription.revision = 1
  and coalesce(sandbox, 'project') = 'project';

-- This view shows the subjects of the running runs whose leases still hold, and that nobody has
-- told to stop.
create view running_subjects as
select subject_id, project_id, run_id, node, sandbox
from run_subjects where lease_until_ms >= (select now_ms from clock) and not stop_requested;

create view token_holders (
    kind, login, subject_id, project_id, revision, secret_digest, lifetime_ms
) as
-- Who may have a token now, and the revision of the secret that it stands on.
select 'app', client_id, subject_id, project_id, revision, secret_digest, token_days * 86400000
from current_apps
union all
select 'user', subject_id, subject_id, null, revision, secret_digest, 7 * 86400000
from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id)
  and subject_id not in (select subject_id from lapsed_passwords)
union all
select 'setup', null, subject_id, null, 0, null, 3600000 from new_stores
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;

-- This view lists the tokens that work now: they have not expired, and their holder's secret is
-- unchanged.
create view live_tokens as
select token.token_digest, holder.kind, subject_id, holder.project_id, token.expires_at_ms
from tokens as token
join token_holders as holder using (subject_id, revision)
where token.expires_at_ms is null or token.expires_at_ms > (select now_ms from clock);

create view locked_logins as
-- One address cannot lock a login for the others.
select kind, login, address
from login_failures, clock where failed_at_ms between now_ms - 600000 and now_ms
group by kind, login, address having count(*) >= 10;

create view put_app (
    event_id, subject_id, project_id, operation, name, client_id, secret_digest, scopes, token_days
) as
-- The operation is app.add, app.reset or app.remove. What is null stays as it is, but the secret.
select null, null, null, null, null, null, null, null, null where false;

create trigger put_app_body instead of insert on put_app
begin
    select raise(abort, 'app_is_authorized')
    where new.operation not in (select operation from operations where revises = 'app');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.name);
    insert into app_revisions
    select
        new.project_id, new.name,
        (
            select count(*) + 1 from app_revisions
            where project_id = new.project_id and name = new.name
        ),
        coalesce(new.client_id, app.client_id, ''), new.secret_digest,
        coalesce(new.scopes, app.scopes, ''), authority.audit_key,
        coalesce(new.token_days, app.token_days, 30)
    from current_authority as authority
    left join current_apps as app on app.project_id = new.project_id and app.name = new.name;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

-- This routine deletes the tokens that no longer work, except those of runs that are still running.
create view forget_dead_tokens (unused) as
select null where false;

create trigger forget_dead_tokens_body instead of insert on forget_dead_tokens
begin
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens
    where token_digest not in (select token_digest from live_tokens)
      and subject_id not in (select subject_id from run_subjects);
end;

create view issue_token (kind, login, secret_digest, token_digest, address, expires_by_ms) as
-- For an app's client id or a user's name. A wrong secret gives no token and no error, so that the
-- failure is kept. To ask again for a token that is alive writes nothing.
select null, null, null, null, null, null where false;

create trigger issue_token_body instead of insert on issue_token
begin
    select raise(abort, 'login_is_not_locked') from locked_logins
    where kind = new.kind and login = new.login and address = coalesce(new.address, '');
    insert into forget_dead_tokens values (null);
    delete from login_failures where failed_at_ms < (select now_ms - 600000 from clock);
    insert into login_failures
    select kind, login, coalesce(new.address, ''), now_ms
    from token_holders, clock
    where kind = new.kind and login = new.login and secret_digest is not new.secret_digest;
    insert into tokens
    select
        new.token_digest, subject_id, revision, now_ms,
        min(now_ms + lifetime_ms, coalesce(new.expires_by_ms, now_ms + lifetime_ms))
    from token_holders as holder, clock
    where kind = new.kind and login = new.login and secret_digest = new.secret_digest
      and not exists (
          select 1 from tokens
          where token_digest = new.token_digest and subject_id = holder.subject_id
      );
end;

create view issue_run_token (run_id, node, token_digest, sandbox) as
-- For the node that has the run. The sandbox is the run's own, or that of a script which it starts.
select null, null, null, null where false;

create trigger issue_run_token_body instead of insert on issue_run_token
begin
    insert into forget_dead_tokens values (null);
    insert into tokens
    select new.token_digest, subject_id, 1, now_ms, null
    from running_subjects, clock
    where run_id = new.run_id and node = new.node and sandbox is new.sandbox;
    select raise(abort, 'token_fits_its_holder') where changes() = 0;
end;

create view note_token_read (event_id, token_digest, project_id, at_position) as
-- Audits a token's first reading of a version of the Envs.
select null, null, null, null where false;

create trigger note_token_read_body instead of insert on note_token_read
begin
    select raise(abort, 'token_is_alive')
    where not exists (select 1 from live_tokens where token_digest = new.token_digest);
    insert into record_decision
    select new.event_id, 'env.read', new.project_id, subject_id, 'position ' || new.at_position
    from tokens as token
    where token_digest = new.token_digest and not exists (
        select 1 from token_reads
        where token_digest = token.token_digest and project_id = new.project_id
          and position = new.at_position
    );
    insert or replace into token_reads
    select new.token_digest, project_id, new.at_position, audit_key
    from audit_events where event_id = new.event_id and outcome = 'allowed';
end;

create view app_overview as
-- Every app that a Project has had, with no digest.
select
    app.project_id, name, client_id, scopes, token_days, secret_digest is null as is_removed,
    revision, event.subject_id as revised_by, event.occurred_at_ms as revised_at_ms,
    (
        select max(issued_at_ms) from tokens
        where subject_id = 'app/' || app.project_id || '/' || name and revision = app.revision
    ) as token_issued_at_ms
from app_revisions as app join audit_events as event using (audit_key)
where revision = (
    select max(revision) from app_revisions where project_id = app.project_id and name = app.name
);
