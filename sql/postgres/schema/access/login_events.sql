-- What happens to a login, as the audit trail tells it.

create view password_changes as
select password.audit_key, password.subject_id, case
    when password.second_factor is not null and earlier.second_factor is null then 'second_factor_on'
    when password.second_factor is null and earlier.second_factor is not null
        then case when password.from_session then 'second_factor_off' else 'password_reset' end
    else 'password_changed'
end as login_change
from password_revisions as password
left join password_revisions as earlier
    on earlier.subject_id = password.subject_id and earlier.revision = password.revision - 1;
comment on view password_changes is
    'This view says what each event that set a password did to the login.';

create function audit_lock_out() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform record_decision(gen_random_uuid(), kind || '.lock', project_id, subject_id)
    from locked_logins join token_holders as holder using (kind, login)
    where kind = new.kind and login = new.login and address = new.address
      -- Many addresses that guess at one login are one event in ten minutes.
      and not exists (
          select 1 from audit_events
          where subject_id = 'cronledger/serve'
            and occurred_at_ms between new.failed_at_ms - 600000 and new.failed_at_ms + 600000
            and operation = new.kind || '.lock' and target = holder.subject_id
      );
    return null;
end $$;
comment on function audit_lock_out is
    'This trigger audits the failure that locks a login. Only logins that exist have failures.';

create trigger audit after insert on login_failures
for each row execute function audit_lock_out();

create function new_passwords_unlock() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from login_failures where kind = 'user' and login = new.subject_id;
    return null;
end $$;
comment on function new_passwords_unlock is
    'This trigger ends a user''s lock-outs, whose failures were guesses at the password before.';

create trigger unlock after insert on password_revisions
for each row execute function new_passwords_unlock();

create function new_app_secrets_unlock() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from login_failures where kind = 'app' and login = new.client_id;
    return null;
end $$;
comment on function new_app_secrets_unlock is
    'This trigger ends an app''s lock-outs, whose failures were guesses at the secret before.';

create trigger unlock after insert on app_revisions
for each row execute function new_app_secrets_unlock();
