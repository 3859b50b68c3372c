-- Users' passwords, second factors and console sessions.
-- A session is a user's token. Whoever logs in shows the password to issue_token, and then calls
-- open_session, in the same transaction.

create table password_revisions (
    -- The caller stretches a password, and the result is the user's secret.
    subject_id    text    not null,
    revision      integer not null,
    stretching    text    not null,  -- the function, its costs and the salt
    secret_digest blob    not null,
    audit_key     integer not null,
    second_factor blob,              -- a TOTP key, encrypted under the stretched password
    from_session  integer not null default 0,  -- by someone who had shown only the one before
    constraint password_revisions_are_consecutive primary key (subject_id, revision),
    constraint credential_digest_is_sha256 check (length(secret_digest) = 32)
) strict, without rowid;

create trigger password_revisions_guard before insert on password_revisions
begin
    select raise(abort, 'password_revisions_are_consecutive')
    where new.revision
        <> (select count(*) + 1 from password_revisions where subject_id = new.subject_id);
    select raise(abort, 'password_is_authorized')
    where exists (select 1 from password_revisions where audit_key = new.audit_key) or not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and target = new.subject_id and (
            operation = 'user.password' and not new.from_session
            or operation = 'user.own_password' and subject_id = target
        )
    );
    select raise(abort, 'password_is_a_users')
    where new.subject_id not in (select subject_id from subjects where kind = 'user');
    -- Whoever sets it can act as the user, and must gain nothing by that.
    select raise(abort, 'password_is_set_by_its_users_owner')
    from current_authority as setter
    where setter.subject_id <> new.subject_id and exists (
        select 1 from current_bindings as held
        where held.subject_id = new.subject_id and held.role is not null and not exists (
            select 1 from current_bindings
            where project_id = held.project_id and subject_id = setter.subject_id and role = 'owner'
        )
    );
end;

create trigger password_revisions_no_update before update on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

create trigger password_revisions_no_delete before delete on password_revisions
begin select raise(abort, 'password_revisions_append_only'); end;

create table used_codes (
    -- The half-minute of each user's last one-time code.
    subject_id text    not null,
    step       integer not null,
    constraint code_is_used_once primary key (subject_id)
) strict, without rowid;

create trigger used_codes_guard before insert on used_codes
begin
    select raise(abort, 'code_is_used_once')
    from used_codes, clock
    -- One from a clock that was far ahead must not lock the user out.
    where subject_id = new.subject_id and step between new.step and now_ms / 30000 + 1;
end;

create trigger used_codes_no_update before update on used_codes
begin select raise(abort, 'code_is_used_once'); end;

create trigger used_codes_no_delete before delete on used_codes
begin select raise(abort, 'code_is_used_once'); end;

create table sessions (
    -- Where a user's token went, so that the user can tell them apart.
    token_digest blob not null,
    address      text not null,
    browser      text not null,
    constraint session_is_opened_once primary key (token_digest),
    constraint session_texts_are_short
        check (length(cast(address as blob)) <= 64 and length(cast(browser as blob)) <= 200)
) strict, without rowid;

create trigger sessions_guard before insert on sessions
begin
    select raise(abort, 'session_is_opened_once')
    from sessions where token_digest = new.token_digest;
    select raise(abort, 'session_is_a_users')
    where not exists (
        select 1 from live_tokens where token_digest = new.token_digest and kind = 'user'
    );
end;

create trigger sessions_no_update before update on sessions
begin select raise(abort, 'session_is_opened_once'); end;

create trigger tokens_take_their_sessions after delete on tokens
begin delete from sessions where token_digest = old.token_digest; end;

create trigger revocations_end_sessions after insert on role_bindings when new.state = 'revoked'
begin delete from tokens where subject_id = new.subject_id; end;

-- This routine audits the setting of a user's password and, if that is allowed, appends the new
-- digest.
create view set_password (
    event_id, subject_id, user_id, stretching, secret_digest, second_factor, from_session
) as
select null, null, null, null, null, null, null where false;

create trigger set_password_body instead of insert on set_password
begin
    insert into record_decision
    values (
        new.event_id, iif(new.user_id = new.subject_id, 'user.own_password', 'user.password'),
        null, new.subject_id, new.user_id
    );
    insert into password_revisions
    select
        new.user_id,
        (select count(*) + 1 from password_revisions where subject_id = new.user_id),
        new.stretching, new.secret_digest, audit_key, new.second_factor,
        coalesce(new.from_session, false)
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

-- This view shows how each user's current password is stretched, and the user's second factor. It
-- holds no digest.
create view current_passwords as
select subject_id, stretching, second_factor from password_revisions as password
where revision
    = (select max(revision) from password_revisions where subject_id = password.subject_id);

-- This view shows who last set each user's password, not counting changes from a session.
create view password_setters as
select password.subject_id, event.subject_id as set_by
from password_revisions as password cross join audit_events as event using (audit_key)
where revision = (
    select max(revision) from password_revisions
    where subject_id = password.subject_id and not from_session
);

-- This view lists the passwords that open nothing, since the user has a role in a Project that the
-- setter does not own.
create view lapsed_passwords as
select subject_id, set_by from password_setters as password
where set_by <> subject_id and exists (
    select 1 from current_bindings as held
    where held.subject_id = password.subject_id and held.role is not null and not exists (
        select 1 from current_bindings
        where project_id = held.project_id and subject_id = password.set_by and role = 'owner'
    )
);

create view open_session (token_digest, address, browser, code_step) as
-- The caller has checked the one-time code, and names the half-minute that it was for.
select null, null, null, null where false;

create trigger open_session_body instead of insert on open_session
begin
    insert into sessions values (new.token_digest, new.address, new.browser);
    select raise(abort, 'second_factor_is_shown')
    from tokens join current_passwords using (subject_id), clock
    where token_digest = new.token_digest and second_factor is not null
      and abs(new.code_step - now_ms / 30000) <= 1 is not true;
    insert or replace into used_codes
    select subject_id, new.code_step from tokens
    where token_digest = new.token_digest and new.code_step is not null;
end;

-- This view lists the sessions whose tokens still work.
create view live_sessions as
select subject_id, token_digest, address, browser, issued_at_ms, token.expires_at_ms
from live_tokens as token
join sessions using (token_digest)
join tokens using (token_digest, subject_id);
