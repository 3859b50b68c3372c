-- A pull moves a task along with its script.

pragma legacy_alter_table = on;
alter table pull_changes rename to old_pull_changes;
pragma legacy_alter_table = off;

create table pull_changes (
    audit_key integer not null,
    task_id   text    not null,
    change    text    not null,
    script    text    not null,
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move'))
) strict, without rowid;

insert into pull_changes select * from old_pull_changes;
drop table old_pull_changes;

create table pull_moves (
    -- Each row is a folder or a script that a pull found under a new name. The folder moves first,
    -- so a script's old path is in the new folder.
    audit_key integer not null,
    old_path  text    not null,
    new_path  text    not null,
    is_folder integer not null,
    is_shared integer not null,  -- another subscription stays at the old path
    constraint path_moves_once primary key (audit_key, old_path),
    -- It goes into tasks' lines. A folder's name is always plain.
    constraint moved_path_is_text check (
        new_path not glob '*["''`' || char(92, 1) || '-' || char(31) || ']*'
        and not (is_folder and new_path glob '*[] !#$&()*;<>?[{|}]*')
    )
) strict, without rowid;

create index pull_moves_by_new_path on pull_moves (audit_key, new_path);
