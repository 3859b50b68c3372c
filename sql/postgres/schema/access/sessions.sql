-- Users' passwords, second factors and console sessions.
-- A session is a user's token. Whoever logs in shows the password to issue_token, and then calls
-- present_token and open_session, in the same transaction.

create table password_revisions (
    subject_id    text    collate "C" not null,
    revision      integer not null,
    stretching    text    not null,
    secret_digest bytea   not null,
    audit_key     bigint  not null,
    second_factor bytea,
    from_session  boolean not null default false,
    login_marks   text[],
    constraint password_revisions_are_consecutive primary key (subject_id, revision),
    constraint password_is_authorized unique (audit_key),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
);
comment on table password_revisions is
    'Each row is one revision of a user''s password. The caller stretches the password, and the '
    'store keeps a digest of the result.';
comment on column password_revisions.stretching is 'The function, its costs and the salt.';
comment on column password_revisions.second_factor is
    'A TOTP key, encrypted under the stretched password.';
comment on column password_revisions.from_session is
    'This is true if the password was changed from a console session, by someone who had shown '
    'only the previous password.';

create function password_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    perform refuse('password_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' and not new.from_session
            or operation = 'user.own_password' and subject_id = target
        )
    );
    perform refuse('password_is_a_users')
    where new.subject_id not in (select subject_id from subjects where kind = 'user');
    -- Whoever sets it can act as the user, and must gain nothing by that.
    perform refuse('password_is_set_by_its_users_owner')
    from current_authority as setter
    where setter.subject_id <> new.subject_id and exists (
        select from current_bindings as held
        where held.subject_id = new.subject_id and held.role is not null and not exists (
            select from current_bindings
            where project_id = held.project_id and subject_id = setter.subject_id and role = 'owner'
        )
    );
    new.login_marks := array(
        select mark from login_marks
        where subject_id in (new.subject_id, (select subject_id from current_authority))
    );
    return new;
end $$;
comment on function password_revisions_guard is
    'This guard checks that a password is a user''s, and is set under an allowed event by that '
    'user or by an owner of all that user''s Projects.';

create trigger guard before insert on password_revisions
for each row execute function password_revisions_guard();

create trigger append_only before update or delete or truncate on password_revisions
execute function refuse_change();

create table used_codes (
    subject_id text   collate "C" not null,
    step       bigint not null,
    constraint code_is_used_once primary key (subject_id)
);
comment on table used_codes is 'Each row is the half-minute of a user''s last one-time code.';

create function used_codes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- One from a clock that was far ahead must not lock the user out.
    perform refuse('code_is_used_once') from clock
    where old.subject_id <> new.subject_id or old.step between new.step and now_ms / 30000 + 1;
    return new;
end $$;
comment on function used_codes_guard is
    'This guard refuses a one-time code that is no newer than the last one that the user gave.';

create trigger guard before update on used_codes
for each row execute function used_codes_guard();

create trigger kept before delete or truncate on used_codes
execute function refuse_change('code_is_used_once');

create table sessions (
    token_digest bytea not null,
    address      text  not null,
    browser      text  not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_is_a_users foreign key (token_digest) references tokens on delete cascade,
    constraint session_texts_are_short
        check (octet_length(address) <= 64 and octet_length(browser) <= 200)
);
comment on table sessions is
    'Each row records the address and the browser of a user''s token, so that the user can tell '
    'their sessions apart.';

create function sessions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('session_is_a_users')
    where not exists (
        select from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
    return new;
end $$;
comment on function sessions_guard is
    'This guard lets a session be opened only for a user''s live token.';

create trigger guard before insert on sessions
for each row execute function sessions_guard();

create trigger never_changed before update on sessions
execute function refuse_change('session_is_opened_once');

create function revocations_end_sessions() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from tokens where subject_id = new.subject_id;
    return null;
end $$;
comment on function revocations_end_sessions is
    'This trigger deletes a subject''s tokens, and so its sessions, when a role of its is '
    'revoked.';

create trigger end_sessions after insert on role_bindings
for each row when (new.state = 'revoked') execute function revocations_end_sessions();

create function set_password(
    event_id uuid, user_id text, stretching text, secret_digest bytea,
    second_factor bytea default null
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(
        event_id, case user_id when acting_subject() then 'user.own_password' else 'user.password' end,
        null, user_id
    );
    insert into password_revisions
    select
        user_id, (select count(*) + 1 from password_revisions where subject_id = user_id),
        stretching, secret_digest, audit_key, second_factor,
        coalesce(current_setting('ql3.token', true), '') <> ''
    from current_authority;
    select * from audit_events where event_id = set_password.event_id;
$$;
comment on function set_password is
    'This routine audits the setting of a user''s password and, if that is allowed, appends the '
    'new digest.';

create view current_passwords as
select distinct on (subject_id) subject_id, stretching, second_factor
from password_revisions order by subject_id, revision desc;
comment on view current_passwords is
    'This view shows how each user''s current password is stretched, and the user''s second '
    'factor. It holds no digest.';

-- Whoever set a password can log in and change it, so a change from a session keeps its setter.
create view password_setters as
select distinct on (password.subject_id) password.subject_id, event.subject_id as set_by
from password_revisions as password join audit_events as event using (audit_key)
where not from_session
order by password.subject_id, revision desc;
comment on view password_setters is
    'This view shows who last set each user''s password, not counting changes from a session.';

create view living_logins as
select rolname::text collate "C" as subject_id from pg_roles
where rolcanlogin and coalesce(rolvaliduntil > now(), true);
comment on view living_logins is
    'This view lists the cluster''s roles that may log in, and have not expired.';

-- A dump brings no role's oid along, so a mark says nothing outside the cluster that made it.
create view login_marks as
select rolname::text collate "C" as subject_id, system_identifier || '/' || role.oid as mark
from pg_roles as role, pg_control_system();

comment on view login_marks is
    'This view gives each role a mark that a later role of the same name does not have.';

create view passwords_of_dropped_logins as
select subject_id
from (
    select distinct on (subject_id) subject_id, login_marks from password_revisions
    where not from_session
    order by subject_id, revision desc
) as password, unnest(password.login_marks) as noted, pg_control_system()
where starts_with(noted, system_identifier || '/') and noted not in (select mark from login_marks);

comment on view passwords_of_dropped_logins is
    'This view lists the users whose login, or whose password''s setter''s, has been dropped since '
    'the password was set, even if its name is in use again.';

create view lapsed_passwords as
select subject_id, set_by from password_setters as password
where subject_id in (table passwords_of_dropped_logins)
   or subject_id not in (table living_logins) or set_by not in (table living_logins)
   or set_by <> subject_id and exists (
        select from current_bindings as held
        where held.subject_id = password.subject_id and held.role is not null and not exists (
            select from current_bindings
            where project_id = held.project_id and subject_id = password.set_by and role = 'owner'
        )
    );
comment on view lapsed_passwords is
    'This view lists the passwords that open nothing: the user or the setter is no longer a '
    'login, or the user has a role in a Project that the setter does not own.';

create function password_stretching(login text) returns text
language sql stable security definer set search_path = ql3, pg_temp as $$
    select stretching from current_passwords where subject_id = login;
$$;
comment on function password_stretching is
    'This function returns the parameters with which a user''s password is stretched.';

create function has_passwords() returns boolean
language sql stable security definer set search_path = ql3, pg_temp as $$
    select exists (select from password_revisions);
$$;
comment on function has_passwords is 'This function says whether any user has a password.';

create view own_password with (security_barrier) as
select * from current_passwords where subject_id = (select acting_subject());
comment on view own_password is 'This view shows the acting user''s row of current_passwords.';

create function open_session(address text, browser text, code_step bigint default null)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    insert into sessions values (presented_digest(), address, browser);
    select refuse('second_factor_is_shown') from own_password, clock
    where second_factor is not null and abs(code_step - now_ms / 30000) <= 1 is not true;
    insert into used_codes select acting_subject(), code_step where code_step is not null
    on conflict (subject_id) do update set step = excluded.step;
$$;
comment on function open_session is
    'This routine opens a session for a user. The caller has checked the one-time code, and names '
    'the half-minute that it was for.';

create view live_sessions with (security_barrier) as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id)
where kind = 'user' and subject_id = (select acting_subject());
comment on view live_sessions is 'This view lists the acting user''s own live sessions.';

create function end_session(token_digest bytea) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from tokens where token_digest = $1 and subject_id = acting_subject();
$$;
comment on function end_session is
    'This routine ends one of the acting subject''s own sessions, by deleting its token.';
