-- What the store knows about itself: its clock, its migrations and its contract.
--
-- Conventions of the whole stream:
--   * A routine is a view with an INSTEAD OF trigger: INSERT into it to call it.
--   * An error is the name of the rule that was broken. SQLite names only CHECKs, and its
--     shell has foreign keys off, so each table's guard raises the names of its keys.
--   * INSERT OR REPLACE fires no DELETE trigger, so a guard also covers each unique key.
--   * A table has an INTEGER PRIMARY KEY or no rowid: a hidden rowid is one more key to replace.

-- "crld": tells a store from any other SQLite file.
pragma application_id = 0x63726c64;

-- SQLite reads 'now' once a statement, so a guard sees the instant that its routine saw.
create view clock as
select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) as now_ms;

create table schema_migrations (
    -- Written in the transaction of the DDL that it records.
    position      integer not null,
    name          text    not null,
    checksum      text    not null,  -- as in checksums.lock
    applied_at_ms integer not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name glob printf('%04d_?*', position)),
    constraint migration_checksum_is_sha256
        check (length(checksum) = 64 and checksum not glob '*[^0-9a-f]*')
) strict;

create trigger schema_migrations_guard before insert on schema_migrations
begin
    select raise(abort, 'migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    select raise(abort, 'time_is_the_databases')
    where new.applied_at_ms <> (select now_ms from clock);
end;

create trigger schema_migrations_no_update before update on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

create trigger schema_migrations_no_delete before delete on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;

create table capabilities (
    -- Each row advances the contract by one version.
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,  -- the migration that completed it
    constraint contract_versions_are_consecutive primary key (contract_version),
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
) strict;

create trigger capabilities_guard before insert on capabilities
begin
    select raise(abort, 'contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    -- A migration is recorded after it has run, so none can announce its own capability.
    select raise(abort, 'capability_is_earned')
    where new.earned_by not in (select position from schema_migrations)
       or new.earned_by <= (select max(earned_by) from capabilities);
end;

create trigger capabilities_no_update before update on capabilities
begin select raise(abort, 'capabilities_append_only'); end;

create trigger capabilities_no_delete before delete on capabilities
begin select raise(abort, 'capabilities_append_only'); end;
