-- The versions of scripts, and the edits that are kept against pulls.

set local search_path = ql3, pg_temp;

-- A pull keeps what it replaces. The second is for a node's own pulls.
insert into operations (operation, permission, scope, allowed_when_archived, is_read, revises)
values
    ('script.replace', 'code.write',   'subscriptions', false, false, 'file'),
    ('script.keep',    'store.upkeep', null,            true,  false, 'file');

create table script_versions (
    project_id    text    collate "C" not null,
    path          text    collate "C" not null,
    version       integer not null,
    origin        text    not null,
    digest        text    collate "C",
    size          integer,
    written_at_ms bigint,
    audit_key     bigint  not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        case origin
            when 'removed' then digest is null and size is null
            else (digest ~ '^[0-9a-f]{40}$' and size >= 0 and size <= 8388608) is true
        end
    )
);

create index script_versions_of_event on script_versions (audit_key);
create index script_versions_of_text on script_versions (digest);

create table script_edits (
    project_id      text    collate "C" not null,
    path            text    collate "C" not null,
    subscription_id bigint  not null,
    state           text    not null,
    digest          text    collate "C" not null,
    upstream        text    collate "C",
    audit_key       bigint  not null,
    is_news         boolean not null,
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
);
