-- The versions of scripts, and the edits that are kept against pulls.

drop trigger if exists operations_guard;

-- A pull keeps what it replaces. The second is for a node's own pulls.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('script.replace', 'code.write',   'subscriptions', false, false, 'file'),
    ('script.keep',    'store.upkeep', null,            true,  false, 'file');

create table script_versions (
    project_id    text    not null,
    path          text    not null,  -- among the scripts
    version       integer not null,
    origin        text    not null,
    digest        text,              -- git's, as in pulled_files. Null for a removal.
    size          integer,
    written_at_ms integer,           -- the file's own time, if it was there before it was kept
    audit_key     integer not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        iif(origin = 'removed', coalesce(digest, size) is null, coalesce(
            length(cast(digest as blob)) = 40 and digest not glob '*[^0-9a-f]*'
            and size between 0 and 8388608, false
        ))
    )
) strict, without rowid;

create index script_versions_of_event on script_versions (audit_key);
create index script_versions_of_text on script_versions (digest);

create table script_edits (
    project_id      text    not null,
    path            text    not null,
    subscription_id integer not null,
    state           text    not null,
    digest          text    not null,  -- of the owner's text
    upstream        text,              -- of upstream's, if it is known. Empty if it has none.
    audit_key       integer not null,  -- of the last change to this row
    is_news         integer not null,  -- whether that change is worth telling
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
) strict, without rowid;
