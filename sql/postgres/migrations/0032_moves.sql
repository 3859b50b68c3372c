-- A pull moves a task along with its script.

set local search_path = ql3, pg_temp;

alter table pull_changes
    drop constraint pull_change_is_known,
    add constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move'));

create table pull_moves (
    audit_key bigint  not null,
    old_path  text    collate "C" not null,
    new_path  text    collate "C" not null,
    is_folder boolean not null,
    is_shared boolean not null,
    constraint path_moves_once primary key (audit_key, old_path),
    -- It goes into tasks' lines. A folder's name is always plain.
    constraint moved_path_is_text check (
        new_path !~ '["''`\x5c\x01-\x1f]' and not (is_folder and new_path ~ '[] !#$&()*;<>?[{|}]')
    )
);

create index pull_moves_by_new_path on pull_moves (audit_key, new_path);
