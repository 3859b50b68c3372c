-- The connection, the migration history, the catalog and change sets.
-- Each daily write goes between begin_change_set and seal_change_set.

-- name: configure_connection
-- Each commit is synced; EXTRA also syncs a rollback journal's removal, which is its commit.
-- Statement journals stay in memory, or they would be written many times the size of the store.
-- A WAL that a large write or a long reader has stretched is cut back to 4 MiB.
-- A freed page is not zeroed, which would need as much room as it frees: it leaves the file.
-- The guards hold what the foreign keys declare.
pragma synchronous = extra;
pragma temp_store = memory;
pragma journal_size_limit = 4194304;
pragma secure_delete = fast;
pragma foreign_keys = off;

-- name: keep_others_out
-- Before the first read, this does without the -shm file.
pragma locking_mode = exclusive;

-- name: free_space
select auto_vacuum = 2 as is_shrinkable, freelist_count as pages
from pragma_auto_vacuum, pragma_freelist_count;

-- name: start_shrinkable
-- It takes effect before the first table, or with a VACUUM.
pragma auto_vacuum = incremental;

-- name: rewrite_as_shrinkable
-- VACUUM builds a copy of the store, which must not be in memory.
pragma auto_vacuum = incremental;
pragma temp_store = file;
vacuum;

-- name: release_a_page
pragma incremental_vacuum(1);

-- name: release_memory
pragma shrink_memory;

-- name: checkpoint
-- It waits for nobody. Once all of the WAL is in the store, the next write starts it anew.
pragma wal_checkpoint(passive);

-- name: wait_briefly
pragma busy_timeout = 3000;

-- name: wait_as_usual
pragma busy_timeout = 30000;

-- name: journal
pragma journal_mode;

-- name: use_wal
pragma journal_mode = wal;

-- name: use_rollback_journal
pragma journal_mode = delete;

-- name: leave_no_journal
pragma journal_mode = off;

-- name: holds_tasks
select true as holds from tasks limit 1;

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
pragma auto_vacuum = incremental;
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

-- name: data_stamp
-- Within one connection, it differs after any commit: of another connection, or of its own.
select data_version || ' ' || total_changes() as stamp from pragma_data_version;

-- name: store_kind
-- yoyo's stock backend makes tables of its own, even for `yoyo list`.
select case
    when application_id = 0x63726c64 then 'store'
    when exists (
        select 1 from sqlite_schema where tbl_name not glob '_yoyo_*' and tbl_name <> 'yoyo_lock'
    ) then 'foreign'
    else 'empty'
end as kind, application_id
from pragma_application_id;

-- name: applied_migrations
select name, checksum from schema_migrations order by position;

-- name: record_migration
insert into schema_migrations (position, name, checksum, applied_at_ms)
select :position, :name, :checksum, now_ms from clock;

-- name: capabilities
select contract_version, capability, capability_version from capabilities order by 1;

-- name: warnings
select 'The store is not using WAL, so a long reader can delay serve. The next write turns it on,'
    || ' unless the store is read-only or its file system cannot share memory.' as warning
from pragma_journal_mode
where journal_mode <> 'wal';

-- name: catalog
select
    type as kind, name, tbl_name as parent, sql as definition,
    printf('drop %s "%w"', type, name) as removal
from sqlite_schema
where sql is not null and name not glob 'sqlite_*'
order by rowid;

-- name: row_printers
-- For each table, a query that prints its rows as SQL. A time in a new store is that of its making.
select tables.name, printf(
    'select ''('' || %s || '')'' from %s',
    group_concat(printf(
        iif(
            columns.name in ('applied_at_ms', 'latest_ms'),
            '''(select now_ms from clock)''', 'quote("%w")'
        ),
        columns.name
    ), ' || '', '' || '),
    tables.name
) as query
from sqlite_schema as tables, pragma_table_info(tables.name) as columns
where tables.type = 'table'
group by tables.name
order by tables.name;

-- name: refuse_writes
pragma query_only = on;

-- name: readiness_stamp
select
    schema_version, (select count(*) from schema_migrations) as migrations,
    (select count(*) from capabilities) as capabilities
from pragma_schema_version;

-- name: begin_change_set
insert into begin_change_set values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: seal_change_set
insert into seal_change_set values (:event_id);
select task_count + subscription_count + setting_count as revisions
from change_sets where audit_key = (select audit_key from audit_events where event_id = :event_id);
