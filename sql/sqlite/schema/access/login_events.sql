-- What happens to a login, as the audit trail tells it.

-- This view says what each event that set a password did to the login.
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

-- This trigger audits the failure that locks a login. Only logins that exist have failures.
create trigger lock_outs_are_audited after insert on login_failures
begin
    insert into record_decision
    select
        lower(printf(
            '%s-%s-4%.3s-8%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)),
            hex(randomblob(2)), hex(randomblob(6))
        )),
        kind || '.lock', project_id, 'cronledger/serve', subject_id
    from locked_logins join token_holders as holder using (kind, login)
    where kind = new.kind and login = new.login and address = new.address
      -- Many addresses that guess at one login are one event in ten minutes.
      and not exists (
          select 1 from audit_events
          where subject_id = 'cronledger/serve'
            and occurred_at_ms between new.failed_at_ms - 600000 and new.failed_at_ms + 600000
            and operation = new.kind || '.lock' and target = holder.subject_id
      );
end;

-- The failures were guesses at a secret that is gone, so a new one ends a lock-out.
create trigger new_passwords_unlock after insert on password_revisions
begin delete from login_failures where kind = 'user' and login = new.subject_id; end;

create trigger new_app_secrets_unlock after insert on app_revisions
begin delete from login_failures where kind = 'app' and login = new.client_id; end;
