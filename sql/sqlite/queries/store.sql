-- The connection, the migration history and the catalog.

-- name: configure_connection
-- A rollback journal writes a bulk load once, where WAL writes it twice; EXTRA also syncs the
-- journal's removal, which is the commit. Statement journals stay in memory, or they would be
-- written many times the size of the store. The guards hold what the foreign keys declare.
pragma synchronous = extra;
pragma temp_store = memory;
pragma foreign_keys = off;

-- name: begin
begin immediate;

-- name: begin_snapshot
begin deferred;

-- name: begin_batch
begin immediate;

-- name: begin_plan
begin immediate;

-- name: begin_setup
begin immediate;

-- name: begin_script
begin immediate;

-- name: commit
commit;

-- name: roll_back
rollback;

-- name: savepoint
savepoint nested;

-- name: release_savepoint
release nested;

-- name: roll_back_to_savepoint
rollback to nested;
release nested;

-- name: now
select now_ms from clock;

-- name: store_kind
select case
    when application_id = 0x63726c64 then 'store'
    when exists (select 1 from sqlite_schema) then 'foreign'
    else 'empty'
end as kind
from pragma_application_id;

-- name: applied_migrations
select name, checksum from schema_migrations order by position;

-- name: record_migration
insert into schema_migrations (position, name, checksum, applied_at_ms)
select :position, :name, :checksum, now_ms from clock;

-- name: capabilities
select contract_version, capability, capability_version from capabilities order by 1;

-- name: warnings
select null as warning where false;

-- name: catalog
select type as kind, name, tbl_name as parent, sql as definition
from sqlite_schema
where sql is not null and name not glob 'sqlite_*'
order by rowid;
