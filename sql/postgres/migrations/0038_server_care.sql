-- Looking after a server: where its secrets are, a way back in, and taking in a SQLite store.

set local search_path = ql3, pg_temp;

-- Where the secrets are kept.

create table secret_custody (
    place     text,
    audit_key bigint,
    constraint custody_is_a_vault_path check (
        place ~ '^vault:/(/[A-Za-z0-9_][A-Za-z0-9_.-]*){2,}$' and length(place) <= 240
    )
);
comment on table secret_custody is 'One row. Whoever writes a secret shares its lock.';
comment on column secret_custody.place is 'Null for a folder, which each machine may mount elsewhere.';

insert into secret_custody values (null, null);
alter table secret_custody replica identity full;  -- for logical replication, as it has no key

create function secret_custody_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('custody_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and (
            operation in ('secret.move', 'env.plan')
            or revises in ('environment', 'hook', 'channel', 'source')
        )
    );
    -- Short of a move, only the first secret chooses.
    perform refuse('secrets_are_elsewhere', json_build_object('place', coalesce(old.place, 'a folder')))
    from current_authority where operation <> 'secret.move' and exists (table living_secrets);
    perform refuse('secrets_are_moved_by_their_owner')
    from current_authority as mover where operation = 'secret.move' and exists (
        select project_id from living_secrets
        except
        select project_id from current_bindings where subject_id = mover.subject_id and role = 'owner'
    );
    return new;
end $$;

create trigger guard before update on secret_custody
for each row execute function secret_custody_guard();
create trigger kept before insert or delete or truncate on secret_custody
execute function refuse_change('custody_is_authorized');

create function hold_custody(place text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('custody_is_authorized') where not exists (select from current_authority);
    update secret_custody set place = $1, audit_key = (select audit_key from current_authority)
    where place is distinct from $1;
    select from secret_custody for share;
    select refuse('secrets_are_elsewhere', json_build_object('place', coalesce(place, 'a folder')))
    from secret_custody where place is distinct from $1;
$$;
comment on function hold_custody is
    'Before a secret is written to that place. No move can begin until this transaction ends.';

create function move_secrets(event_id uuid, place text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'secret.move', null, coalesce(place, 'a folder'));
    update secret_custody set place = $2, audit_key = authority.audit_key
    from current_authority as authority;
    select * from audit_events where event_id = $1;
$$;
comment on function move_secrets is 'The caller copies every one of living_secrets, and then commits.';

create view own_custody with (security_barrier) as
select place from secret_custody where exists (select from allowed_operations());

-- A way back in, for the schema's owner.

create or replace function subjects_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('subject_is_authorized')
    where (new.audit_key is not null or exists (select from subjects))
      and not exists (
          select from current_authority
          where audit_key = new.audit_key and target = new.subject_id
            and operation in ('user.add', 'role.recover')
      );
    return new;
end $$;

create or replace function role_bindings_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    before role_bindings;
begin
    select * into before from role_bindings
    where project_id = new.project_id and subject_id = new.subject_id and version = new.version - 1;
    perform refuse('binding_versions_are_consecutive') where new.version <> 1 and before is null;
    perform refuse('binding_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and case operation
            when 'project.create' then (subject_id, target) = (new.subject_id, new.project_id)
                and target = (select project_id from projects where audit_key = new.audit_key)
            else (project_id, target) = (new.project_id, new.subject_id) and case operation
                when 'role.grant' then new.role is not null
                when 'role.revoke' then new.role is null
                when 'role.recover' then new.role = 'owner'
            end
        end
    );
    perform refuse('revocation_ends_a_role') where new.role is null and before.role is null;
    perform refuse('project_keeps_an_owner')
    where not exists (
        select from current_bindings join subjects using (subject_id)
        where project_id = new.project_id and role = 'owner' and kind = 'user'
    );
    return null;
end $$;

create function recover_ownership(event_id uuid, project_id text, login text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'role.recover', project_id, login);
    select refuse('subject_is_a_login') from current_authority
    where not exists (select from pg_roles where rolname = login and rolcanlogin)
       or login in (select subject_id from subjects where kind = 'agent');
    insert into subjects (subject_id, kind, audit_key)
    select login, 'user', audit_key from current_authority
    where login not in (select subject_id from subjects);
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        $2, login, (select count(*) + 1 from role_bindings where project_id = $2 and subject_id = login),
        'active', 'owner', audit_key
    from current_authority;
    select * from audit_events where event_id = $1;
$$;
comment on function recover_ownership is 'Makes a login an owner. Only ql3_owner may call it.';

-- Sequences and statistics.

create function reseed_sequences() returns void
language sql set search_path = ql3, pg_temp as $$
    select setval(sequence_name::regclass, needed) from lagging_sequences();
$$;

create function refresh_statistics() returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    grown regclass;
begin
    for grown in
        select oid from pg_class
        where relnamespace = 'ql3'::regnamespace and relkind = 'r'
          and pg_relation_size(oid) / current_setting('block_size')::integer > 2 * relpages + 4
    loop
        execute format('analyze (skip_locked) %s', grown);
    end loop;
end $$;
comment on function refresh_statistics is
    'Of the tables that have doubled since they were analyzed. Autovacuum comes a minute too late.';

-- The plan ledger's waits, for any caller.

create function limit_plan_waits() returns void
language sql as $$
    set local statement_timeout = '30s';  -- from the next statement on
    set local lock_timeout = '2s';
    set local idle_in_transaction_session_timeout = '30s';
$$;

alter function publish_env_plan rename to append_env_plan;

create function publish_env_plan(intent jsonb, out status text, out plan_json jsonb)
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    select * into status, plan_json from append_env_plan(intent);
end $$;
comment on function publish_env_plan is
    'The intent is a plan without plannedAtMs and planDigest. The status is created, existing, or '
    'the reason of a refusal by the policy, which is audited.';
comment on function append_env_plan is 'The body of publish_env_plan.';

create function new_plans_guard() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    perform refuse('plan_id_is_unique') from local_legacy_env_migration_plans
    where plan_id = new.plan_id;
    return new;
end $$;

create trigger new_guard before insert on cluster_legacy_env_migration_plans
for each row execute function new_plans_guard();

-- Taking in a SQLite store. Its ledgers keep their profile and their schema, which digests cover.

alter table legacy_adoptions drop constraint profile_fits_engine;
create trigger fits_engine before insert on legacy_adoptions
for each row when (new.profile <> 'cluster') execute function refuse_change('profile_fits_engine');

create index copy_events on audit_events (audit_key)
where operation = 'store.copy' and outcome = 'allowed';

-- Each copy is a store of its own, so that a rehearsal shares no secret with the real one.
create or replace view store_identity as
select coalesce((
    select event_id from audit_events where operation = 'store.copy' and outcome = 'allowed'
    order by audit_key limit 1
), event_id) as store_id
from audit_events order by audit_key limit 1;

create function begin_copy() returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    lock table subjects, audit_events;
    perform refuse('copy_is_into_an_empty_store')
    where exists (table subjects) or exists (table audit_events);
    perform switch_guards('disable');
    delete from context_recipes;
end $$;
comment on function begin_copy is
    'No guard lets a past be written, so they are off until finish_copy. CHECKs and keys stay on.';

create function switch_guards(verb text) returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    guarded regclass;
begin
    for guarded in select oid from pg_class where relnamespace = 'ql3'::regnamespace and relkind = 'r'
    loop
        execute format('alter table %s %s trigger user', guarded, verb);
    end loop;
end $$;

create function finish_copy(latest_ms bigint, last_ids jsonb, renamings text[], place text)
returns void
language plpgsql set search_path = ql3, pg_temp as $$
declare
    found_fault record;
begin
    update clock_mark set latest_ms = $1;
    update secret_custody set place = $4;
    perform switch_guards('enable');
    -- Pruning may have left no row with the last id that was given.
    perform setval(pg_get_serial_sequence(key, case key
        when 'runs' then 'run_id' when 'notifications' then 'notification_id' else 'attempt_id'
    end), value::bigint)
    from jsonb_each_text(last_ids) where value::bigint > 0;
    perform reseed_sequences(), refresh_statistics();
    select * into found_fault from store_faults limit 1;
    perform refuse('copy_is_sound', to_json(found_fault)) where found;
    perform refuse('copy_is_sound', json_build_object('fault', reason, 'item', target))
    from unnest(renamings) as renaming,
        record_decision(gen_random_uuid(), 'store.copy', null, renaming)
    where outcome <> 'allowed';
end $$;
comment on function finish_copy is
    'Recomputes every digest and count, and audits which login each user has become.';
