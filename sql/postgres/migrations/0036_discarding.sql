-- The operation that discards the batches which were committed without a seal.

set local search_path = ql3, pg_temp;

-- This one is SQLite's, where a batch can be committed without its seal.
insert into operations (operation, permission, allowed_when_archived, is_read)
values ('batch.discard', 'project.manage', true, false);
