-- Apps, and the tokens with which an app, a run or a user proves who it is.
-- Only digests are kept. A transaction that has called present_token acts as the token's holder,
-- and ql3_gateway can act in no other way. An app is the subject app/PROJECT/NAME, and a run is
-- run/ID/TASK. No user's name has a slash.

create table app_revisions (
    project_id    text    collate "C" not null,
    name          text    collate "C" not null,
    revision      integer not null,
    client_id     text    collate "C" not null,
    secret_digest bytea,
    scopes        text    not null,
    audit_key     bigint  not null,
    token_days    integer not null default 30,
    constraint app_revisions_are_consecutive primary key (project_id, name, revision),
    constraint token_lifetime_in_range check (token_days >= 1 and token_days <= 3650),
    -- One event allows one revision.
    constraint app_is_authorized unique (audit_key),
    constraint app_name_is_printable
        check (name ~ '^[^\x01-\x1f\x7f-\x9f]+$' and octet_length(name) <= 128),
    constraint client_id_is_well_formed check (client_id ~ '^[A-Za-z0-9_-]{1,128}$'),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
);
comment on table app_revisions is
    'Each row is one revision of an app: its client id, its scopes and the digest of its secret. '
    'A revision with no digest removes the app.';
comment on column app_revisions.secret_digest is
    'This is the SHA-256 of the app''s secret. It is null once the app is removed.';
comment on column app_revisions.scopes is 'The app''s scopes are joined by commas.';
comment on column app_revisions.token_days is 'Each token of the app lives this many days.';

create index app_revisions_of_event on app_revisions (audit_key);

create function app_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and revises = 'app' and target = new.name
    );
    is_there boolean := (new.project_id, new.name) in (select project_id, name from current_apps);
begin
    perform refuse('app_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from app_revisions where project_id = new.project_id and name = new.name
    );
    perform refuse('app_is_authorized')
    where allowed is null or exists (select from app_revisions where audit_key = new.audit_key);
    perform refuse('app_name_is_unique') where allowed = 'app.add' and is_there;
    perform refuse('app_exists') where allowed <> 'app.add' and not is_there;
    perform refuse('change_fits_its_operation')
    where (allowed = 'app.remove') <> (new.secret_digest is null);
    perform refuse('app_keeps_its_client_id') from current_apps
    where project_id = new.project_id and name = new.name and client_id <> new.client_id;
    -- A client id is unique in the whole store, which no Project's lock covers.
    perform pg_advisory_xact_lock(x'716c3361'::integer);
    perform refuse('client_id_is_unique') from current_apps
    where client_id = new.client_id and (project_id, name) <> (new.project_id, new.name);
    perform check_scopes(new.scopes);
    return new;
end $$;
comment on function app_revisions_guard is
    'This guard checks that an app''s revision comes next in order, is covered by an allowed '
    'event of its own and fits that event''s operation.';

create trigger guard before insert on app_revisions
for each row execute function app_revisions_guard();

create trigger append_only before update or delete or truncate on app_revisions
execute function refuse_change();

create table tokens (
    token_digest  bytea   not null,
    subject_id    text    collate "C" not null,
    revision      integer not null,
    issued_at_ms  bigint  not null,
    expires_at_ms bigint,
    constraint token_is_unique primary key (token_digest),
    constraint credential_digest_is_sha256 check (length(token_digest) = 32)
);
comment on table tokens is
    'Each row is the digest of a token that was issued to an app, a run or a user. Deleting the '
    'row revokes the token.';
comment on column tokens.revision is
    'This is the revision of the holder''s secret, so a new secret ends the token. A setup link '
    'has 0.';
comment on column tokens.expires_at_ms is
    'The token ends at this time. A run''s token has null, and ends with the run.';

create function tokens_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock where new.issued_at_ms <> now_ms;
    perform refuse('token_fits_its_holder')
    where not exists (
        select from token_holders
        where subject_id = new.subject_id and revision = new.revision
          and coalesce(new.expires_at_ms <= new.issued_at_ms + lifetime_ms, lifetime_ms is null)
    );
    return null;
end $$;
comment on function tokens_guard is
    'This guard checks that a new token bears the database''s time, stands on its holder''s '
    'current secret and lasts no longer than the holder may have one.';

create trigger guard after insert on tokens
for each row execute function tokens_guard();

create trigger never_changed before update on tokens
execute function refuse_change('token_is_never_changed');

create table token_reads (
    token_digest bytea   not null,
    project_id   text    collate "C" not null,
    position     integer not null,
    audit_key    bigint  not null,
    constraint token_read_is_unique primary key (token_digest, project_id),
    constraint token_read_is_audited foreign key (token_digest) references tokens on delete cascade
);
comment on table token_reads is
    'Each row is the newest version of the Envs that a token has been audited for reading.';

create function token_reads_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('token_read_is_audited')
    where not exists (
        select from audit_events join tokens using (subject_id)
        where audit_key = new.audit_key and token_digest = new.token_digest
          and project_id = new.project_id and operation = 'env.read' and outcome = 'allowed'
          and target = 'position ' || new.position
    );
    return new;
end $$;
comment on function token_reads_guard is
    'This guard lets a token''s reading of the Envs be noted only if an allowed env.read event '
    'records it.';

create trigger guard before insert or update on token_reads
for each row execute function token_reads_guard();

create table login_failures (
    kind         text   not null,
    login        text   collate "C" not null,
    address      text   collate "C" not null,
    failed_at_ms bigint not null,
    constraint address_length_in_range check (octet_length(address) <= 64)
);
comment on table login_failures is
    'Each row is a failed login of the last ten minutes. Only logins that exist are recorded, '
    'since anything else may be a mistyped secret.';
alter table login_failures replica identity full;  -- for logical replication, as it has no key

create index failures_of_login on login_failures (kind, login, address);

create view current_apps as
select 'app/' || project_id || '/' || name as subject_id, app.*
from (
    select distinct on (project_id, name) * from app_revisions
    order by project_id, name, revision desc
) as app
where secret_digest is not null;
comment on view current_apps is
    'This view shows the current revision of each app that is not removed, with its subject id.';

create view run_subjects as
select
    'run/' || run_id || '/' || name || ending as subject_id, project_id, run_id, node,
    node_login, lease_until_ms, box.sandbox, stop_requested
from (
    select
        run_id, task_id as name, project_id, node, node_login, lease_until_ms, sandbox, stop_requested
    from runs join tasks using (task_key) where state = 'running' and finished_at_ms is null
    union all
    select 0, audit_key::text, project_id, node, node_login, lease_until_ms, sandbox, stop_requested
    from script_runs where node is not null and finished_at_ms is null
) as run, lateral (
    select '' as ending, run.sandbox
    union all
    select '/subscription/' || subscription_id, 'subscription/' || subscription_id
    from subscription_revisions
    where project_id = run.project_id and revision = 1
      and coalesce(run.sandbox, 'project') = 'project'
) as box;
comment on view run_subjects is
    'This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A '
    'pulled script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.';

create view running_subjects as
select subject_id, project_id, run_id, node, node_login, sandbox
from run_subjects where lease_until_ms >= (table clock) and not stop_requested;
comment on view running_subjects is
    'This view shows the subjects of the running runs whose leases still hold, and that '
    'nobody has told to stop.';

create view token_holders (
    kind, login, subject_id, project_id, revision, secret_digest, lifetime_ms
) as
select
    'app', client_id, subject_id, project_id, revision, secret_digest, token_days * 86400000::bigint
from current_apps
union all
select 'user', subject_id, subject_id, null, revision, secret_digest, 7 * 86400000::bigint
from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id)
  and subject_id not in (select subject_id from lapsed_passwords)
union all
select 'setup', null, subject_id, null, 0, null, 3600000 from new_stores
union all
select 'run', null, subject_id, project_id, 1, null, null from running_subjects;
comment on view token_holders is
    'This view lists who may have a token now, with the revision of the secret that it depends on.';

create view live_tokens as
select token.token_digest, holder.kind, subject_id, holder.project_id, token.expires_at_ms
from tokens as token
join token_holders as holder using (subject_id, revision)
where token.expires_at_ms is null or token.expires_at_ms > (table clock);
comment on view live_tokens is
    'This view lists the tokens that work now: they have not expired, and their holder''s secret '
    'is unchanged.';

-- A minute's grace, unlike on SQLite: this transaction may have begun before a failure's.
create view locked_logins as
select kind, login, address
from login_failures, clock where failed_at_ms >= now_ms - 600000 and failed_at_ms <= now_ms + 60000
group by kind, login, address having count(*) >= 10;
comment on view locked_logins is
    'This view lists the logins that ten recent failures have locked. A lock holds only for the '
    'address that failed.';

create function secret_digest(secret text) returns bytea
stable parallel safe
return sha256(convert_to(secret, 'UTF8'));
comment on function secret_digest is
    'This function computes the SHA-256 of a secret or a token, which is all that the store keeps '
    'of it.';

create function put_app(
    event_id uuid, project_id text, operation text,
    name text, client_id text, secret_digest bytea, scopes text, token_days integer default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('app_is_authorized')
    where $3 not in (select operation from operations where revises = 'app');
    select record_decision(event_id, operation, project_id, name);
    insert into app_revisions
    select
        $2, $4, (select count(*) + 1 from app_revisions where project_id = $2 and name = $4),
        coalesce($5, app.client_id, ''), $6, coalesce($7, app.scopes, ''), authority.audit_key,
        coalesce($8, app.token_days, 30)
    from current_authority as authority
    left join current_apps as app on app.project_id = $2 and app.name = $4;
    select * from audit_events where event_id = put_app.event_id;
$$;
comment on function put_app is
    'This routine carries out app.add, app.reset or app.remove. A null argument keeps its value, '
    'except for the secret.';

create function forget_dead_tokens() returns void
language sql set search_path = ql3, pg_temp as $$
    -- Not that of a run whose lease has lapsed, since its node may yet renew it.
    delete from tokens where token_digest in (
        select token_digest from tokens
        where token_digest not in (select token_digest from live_tokens)
          and subject_id not in (select subject_id from run_subjects)
        for update skip locked
    );
$$;
comment on function forget_dead_tokens is
    'This routine deletes the tokens that no longer work, except those of runs that are still '
    'running.';

create function may_try_login(kind text, login text) returns boolean
stable
-- A caller names the address, and can roll a failure back. So only a server may try any login.
return pg_has_role(session_user, 'ql3_runtime', 'member')
    or pg_has_role(session_user, 'ql3_owner', 'member')
    or not exists (
        select from unnest(array['ql3_admin', 'ql3_automation_manager', 'ql3_operator']) as job
        where pg_has_role(session_user, job, 'member')
    )
    or kind = 'app' and exists (
        select from current_apps
        join current_bindings as held using (project_id)
        join subjects as person on person.subject_id = held.subject_id and person.kind = 'user'
        join role_permissions using (role)
        where client_id = login and held.subject_id = session_user and permission = 'secret.manage'
    );
comment on function may_try_login is
    'This function says whether the login may show issue_token a secret. A person may do so only '
    'for an app whose secret she could reset anyway.';

create function issue_token(
    kind text, login text, secret text, token_digest bytea,
    address text default '', expires_by_ms bigint default null
) returns setof live_tokens
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('login_is_tried_by_a_server') where may_try_login($1, $2) is not true;
    -- One attempt at a time, or many at once would all pass the limit.
    select pg_advisory_xact_lock(x'716c336c'::integer, hashtext(login));
    select refuse('login_is_not_locked') from locked_logins
    where kind = $1 and login = $2 and address = coalesce($5, '');
    select forget_dead_tokens();
    delete from login_failures where ctid = any (array(
        select ctid from login_failures where failed_at_ms < (table clock) - 600000
        for update skip locked
    ));
    insert into login_failures
    select kind, login, coalesce($5, ''), now_ms from token_holders, clock
    where kind = $1 and login = $2 and secret_digest is distinct from secret_digest($3);
    insert into tokens
    select $4, subject_id, revision, now_ms, least(now_ms + lifetime_ms, expires_by_ms)
    from token_holders as holder, clock
    where kind = $1 and login = $2 and secret_digest = secret_digest($3) and not exists (
        select from tokens where token_digest = $4 and subject_id = holder.subject_id
    );
    select token.* from live_tokens as token join token_holders as holder using (kind, subject_id)
    where token_digest = $4 and kind = $1 and login = $2 and secret_digest = secret_digest($3);
$$;
comment on function issue_token is
    'This routine issues a token for an app''s client id or a user''s name. It takes the secret '
    'itself, so that a digest from a dump is of no use. A wrong one gives no row and no error, so '
    'that the failure is kept. To ask again for a token that is alive writes nothing.';

create function issue_run_token(
    run_id bigint, node text, token_digest bytea, sandbox text default null
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform forget_dead_tokens();
    insert into tokens
    select $3, subject_id, 1, now_ms, null
    from running_subjects as run, clock
    where run.run_id = $1 and run.node = $2 and node_login = session_user
      and run.sandbox is not distinct from $4;
    perform refuse('token_fits_its_holder') where not found;
end $$;
comment on function issue_run_token is
    'This routine registers a run''s token. Only the node that has the run may call it. The '
    'sandbox is the run''s own, or that of a script which it starts.';

create function live_token(token text) returns live_tokens
language plpgsql stable set search_path = ql3, pg_temp set plan_cache_mode = force_generic_plan as $$
declare
    sought bytea := secret_digest(token);
    holder text := (select subject_id from tokens where token_digest = sought);
    alive live_tokens;
begin
    if holder like 'app/%' then
        select * into alive from live_tokens where kind = 'app' and token_digest = sought;
    elsif holder like 'run/%' then
        select * into alive from live_tokens where kind = 'run' and token_digest = sought;
    else
        select * into alive from live_tokens where kind = 'user' and token_digest = sought;
        if not found then
            select * into alive from live_tokens where kind = 'setup' and token_digest = sought;
        end if;
    end if;
    return alive;
end $$;
comment on function live_token is
    'This function gives the token''s row of live_tokens, or nulls. Each view of a request asks '
    'it, and a plan for one kind of token starts much sooner than one for all.';

create function present_token(token text) returns live_tokens
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    presented live_tokens := live_token(token);
begin
    perform refuse('token_is_alive') where presented.subject_id is null;
    perform set_config('ql3.token', token, true);
    return presented;
end $$;
comment on function present_token is
    'This routine makes the rest of this transaction act as the token''s holder.';

create function presented_digest() returns bytea
stable
return secret_digest(current_setting('ql3.token', true));
comment on function presented_digest is
    'This function returns the digest of the token that this transaction presented.';

create function note_token_read(event_id uuid, project_id text, at_position integer)
returns setof audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('token_is_alive')
    where not exists (select from live_tokens where token_digest = presented_digest());
    select from tokens where token_digest = presented_digest() for no key update;
    select record_decision(event_id, 'env.read', project_id, 'position ' || $3)
    where (presented_digest(), $2, $3)
        not in (select token_digest, project_id, position from token_reads);
    insert into token_reads
    select presented_digest(), $2, $3, audit_key
    from audit_events where event_id = $1 and outcome = 'allowed'
    on conflict (token_digest, project_id)
    do update set position = excluded.position, audit_key = excluded.audit_key;
    select * from audit_events where event_id = $1;
$$;
comment on function note_token_read is
    'This routine audits the presented token''s first reading of a version of the Envs.';

create view app_overview with (security_barrier) as
select
    app.project_id, name, client_id, scopes, token_days, secret_digest is null as is_removed,
    revision, event.subject_id as revised_by, event.occurred_at_ms as revised_at_ms,
    (
        select max(issued_at_ms) from tokens
        where subject_id = 'app/' || app.project_id || '/' || name and revision = app.revision
    ) as token_issued_at_ms
from (
    select distinct on (project_id, name) * from app_revisions
    order by project_id, name, revision desc
) as app
join audit_events as event using (audit_key)
where app.project_id = any (array(table readable_projects));
comment on view app_overview is
    'This view shows every app that a Project has had, without its digest.';
