-- A version of the Envs may store only how it differs from an earlier one.

create table environment_bases (
    -- The version at `position` stores only how it differs from the one at `base_position`.
    project_id    text    not null,
    position      integer not null,
    base_position integer not null,
    depth         integer not null,  -- how many such steps lead to a version that is stored whole
    constraint version_has_one_base primary key (project_id, position),
    constraint chain_of_bases_is_short check (depth >= 1 and depth <= 4)
) strict, without rowid;

create index environment_bases_by_base on environment_bases (project_id, base_position);

create table whole_copies (
    -- A version's rows once more, in a secret that needs no base. It is destroyed with the version.
    secret_ref text    not null,
    copy_ref   text    not null,
    project_id text    not null,
    audit_key  integer not null,
    constraint version_is_copied_once primary key (secret_ref),
    constraint copy_has_its_own_secret unique (copy_ref)
) strict, without rowid;
