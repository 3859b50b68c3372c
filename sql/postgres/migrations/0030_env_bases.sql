-- A version of the Envs may store only how it differs from an earlier one.

set local search_path = ql3, pg_temp;

create table environment_bases (
    project_id    text    collate "C" not null,
    position      integer not null,
    base_position integer not null,
    depth         integer not null,
    constraint version_has_one_base primary key (project_id, position),
    constraint chain_of_bases_is_short check (depth >= 1 and depth <= 4)
);
comment on table environment_bases is
    'Each row says that the version at position stores only how it differs from the one at '
    'base_position.';
comment on column environment_bases.depth is
    'How many such steps lead to a version that is stored whole.';

create index environment_bases_by_base on environment_bases (project_id, base_position);

create table whole_copies (
    secret_ref text   not null,
    copy_ref   text   not null,
    project_id text   collate "C" not null,
    audit_key  bigint not null,
    constraint version_is_copied_once primary key (secret_ref),
    constraint copy_has_its_own_secret unique (copy_ref)
);
comment on table whole_copies is
    'Each row names a secret that holds a version''s rows once more, and needs no base. It is '
    'destroyed with the version.';
