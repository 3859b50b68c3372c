-- What the store knows about itself: its clock, its migrations and its contract.
--
-- Conventions of the whole stream:
--   * An error is the name of the rule that was broken, in the message and the constraint field.
--   * A routine runs as ql3_owner, and its subject is the login (session_user), never an argument.
--   * Rules that span rows are held by guards. On the large tables these fire once a statement,
--     and stand in for foreign keys, which would fire once a row. No row is ever deleted, so a
--     reference that held once holds for good.

set local search_path = ql3, pg_temp;

comment on schema ql3 is 'cronledger: revisioned, audited tasks. Write through its routines.';

create function refuse(rule text, facts json default null) returns void
language plpgsql as $$
begin
    if facts is null then
        raise integrity_constraint_violation using message = rule, constraint = rule;
    end if;
    raise integrity_constraint_violation using message = rule, constraint = rule, hint = facts;
end $$;
comment on function refuse is
    'Fails the statement with the name of a rule, and any ids as the hint.';

create function refuse_change() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse(coalesce(tg_argv[0], tg_table_name || '_append_only'));
    return null;
end $$;

create function require_serializable() returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('transaction_is_serializable')
    where current_setting('transaction_isolation') <> 'serializable';
$$;

-- Limits count characters, and digests cover UTF-8.
do $$
begin
    perform refuse('database_is_utf8') where current_setting('server_encoding') <> 'UTF8';
end $$;

create view clock as
select floor(extract(epoch from transaction_timestamp()) * 1000)::bigint as now_ms;

create table schema_migrations (
    position      integer not null,
    name          text    not null,
    checksum      text    not null,
    applied_at_ms bigint  not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name ~ (to_char(position, '"^"FM0000') || '_.')),
    constraint migration_checksum_is_sha256 check (checksum ~ '^[0-9a-f]{64}$')
);
comment on table schema_migrations is 'Written in the transaction of the DDL that it records.';
comment on column schema_migrations.checksum is 'As in checksums.lock.';

create function schema_migrations_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    perform refuse('time_is_the_databases') from clock where new.applied_at_ms <> now_ms;
    return new;
end $$;

create trigger guard before insert on schema_migrations
for each row execute function schema_migrations_guard();
create trigger append_only before update or delete or truncate on schema_migrations
execute function refuse_change();

create table capabilities (
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,
    constraint contract_versions_are_consecutive primary key (contract_version),
    -- A migration is recorded after it has run, so none can announce its own capability.
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
);
comment on table capabilities is 'Each row advances the contract by one version.';
comment on column capabilities.earned_by is 'The migration that completed the capability.';

create function capabilities_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    perform refuse('capability_is_earned')
    where new.earned_by <= (select max(earned_by) from capabilities);
    return new;
end $$;

create trigger guard before insert on capabilities
for each row execute function capabilities_guard();
create trigger append_only before update or delete or truncate on capabilities
execute function refuse_change();
