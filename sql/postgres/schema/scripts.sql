-- The libraries that a Project's scripts need, and the record of changes to its files.
-- Each name has a line of revisions, which list it and remove it in turn. A name is a package and
-- perhaps a version, and the list has one name for each package.

create table library_revisions (
    project_id text    collate "C" not null,
    kind       text    collate "C" not null,
    name       text    collate "C" not null,
    revision   integer not null,
    is_listed  boolean not null,
    audit_key  bigint  not null,
    constraint library_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint library_kind_is_known check (kind in ('node', 'python', 'system')),
    constraint library_name_is_one_word check (name !~ '[^!-~]'),
    constraint library_name_is_no_option check (name !~ '^-'),
    constraint library_name_length_in_range check (octet_length(name) between 1 and 512)
);
comment on table library_revisions is
    'Each row adds a Node, Python or system library to a Project''s list, or removes it.';
comment on column library_revisions.name is
    'This is the name as the installer takes it, perhaps with a version.';

create index library_revisions_of_event on library_revisions (audit_key);

create function library_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    -- No CHECK, whose error would quote the row. A query may be a token, and git@ is no secret.
    perform refuse('library_name_has_no_credentials')
    where replace(new.name, '://git@', '://') ~ '://([^/]*@|.*[?])';
    perform refuse('library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    perform refuse('library_is_authorized')
    where not exists (
        select from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    perform refuse('change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    perform refuse('library_is_unique') where new.is_listed and new.revision % 2 = 0;
    perform refuse('library_is_listed') where not new.is_listed and new.revision % 2 = 1;
    return new;
end $$;
comment on function library_revisions_guard is
    'This guard checks that a library''s name holds no credentials, that an allowed event covers '
    'the change, and that adding and removing take turns.';

create trigger guard before insert on library_revisions
for each row execute function library_revisions_guard();

create trigger append_only before update or delete or truncate on library_revisions
execute function refuse_change();

create function record_file_change(event_id uuid, project_id text, operation text, path text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('change_fits_its_operation')
    where $3 not in (select operation from operations where revises = 'file');
    select record_decision(event_id, operation, project_id, path);
$$;
comment on function record_file_change is
    'This routine audits a change to a file. The caller changes the file, if that is allowed, and '
    'then commits.';

create view library_history with (security_barrier) as
select
    project_id, kind, name, revision, is_listed, event_id,
    subject_id as created_by, occurred_at_ms as created_at_ms
from library_revisions join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));
comment on view library_history is
    'This view shows every addition and removal of a library that the caller may read, with who '
    'made it and when.';

create function split_library(kind text, name text, out package text, out version text)
language sql immutable as $$
    select
        coalesce(case kind
            when 'python' then regexp_replace(lower(parts[1] collate "C"), '[-_.]+', '-', 'g')
            else parts[1]
        end, name),
        coalesce(parts[2], '')
    from regexp_match(name collate "C", case
        when name ~ '^([.]|git@.*:)' then null
        when kind = 'node' then '^((?:@[^/]*/)?[\w.-]+)(@.*|)$'
        when kind = 'python' then '^([\w.-]+)([[<>=~!@].*|)$'
    end) as parts;
$$;
comment on function split_library is
    'This function splits a name into its package and the rest. Python''s packages are compared as '
    'PEP 503 has it. A URL, a path or a system package is a package of its own.';

create view library_entries as
select project_id, kind, name, revision, audit_key, package collate "C" as package, version
from (
    select distinct on (project_id, kind, name) * from library_revisions
    order by project_id, kind, name, revision desc
) as library, split_library(kind, name)
where is_listed;
comment on view library_entries is 'This view splits each listed name into its package and the rest.';

create function library_is_listed_once() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and bool_or(name = new.name);
    return null;
end $$;
comment on function library_is_listed_once is
    'This guard refuses a second name for a package that is listed.';

create trigger listed_once after insert on library_revisions
for each row when (new.is_listed) execute function library_is_listed_once();

create view listed_packages as
select distinct on (project_id, kind, package) * from library_entries
order by project_id, kind, package, version = '', audit_key desc, name desc;
comment on view listed_packages is
    'This view has one name for each package. Release 0.2.0 could list several: of those it takes '
    'the newest that has a version.';

create view current_libraries with (security_barrier) as
select
    project_id, kind, name, revision, subject_id as created_by, occurred_at_ms as created_at_ms,
    package
from listed_packages join audit_events using (audit_key, project_id)
where project_id = any (array(table readable_projects));
comment on view current_libraries is
    'This view shows the libraries that are on each Project''s list now.';

create function revise_libraries(event_id uuid, project_id text, operation text, libraries jsonb)
returns void
language sql set search_path = ql3, pg_temp as $$
    select record_decision(event_id, operation, project_id, null);
    insert into library_revisions
    select
        $2, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = $2 and kind = asked.kind and name = asked.name
        ),
        $3 = 'library.add', audit_key
    from current_authority, (
        select distinct value ->> 0 as kind, value ->> 1 as name from jsonb_array_elements(libraries)
    ) as asked;
$$;
comment on function revise_libraries is
    'This routine writes one event, and a revision of each of these names under it.';

create function put_libraries(event_id uuid, project_id text, operation text, libraries_json text)
returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    to_add jsonb;
    to_remove jsonb;
    verdict audit_events;
begin
    perform refuse('library_is_authorized')
    where not exists (select from operations where operation = $3 and revises = 'library');
    perform lock_project($2, $3);
    with listed as materialized (select * from listed_packages where project_id = $2),
    asked as (
        select
            kind, name, package, exists (
                select from listed
                where kind = given.kind and package = split.package and split.version in ('', version)
            ) as is_listed,
            row_number() over (partition by kind, package order by version = '', place desc) as turn
        from (
            select ordinality as place, value ->> 0 as kind, value ->> 1 as name
            from jsonb_array_elements(libraries_json::jsonb) with ordinality
        ) as given, split_library(kind, name) as split
    ),
    added as (select * from asked where $3 = 'library.add' and turn = 1 and not is_listed),
    removed as (
        select kind, name from library_entries
        where project_id = $2 and (kind, package) in (
            select kind, package from added
            union all
            select kind, package from asked where $3 = 'library.remove' and is_listed
        )
        union all
        select kind, name from asked where $3 = 'library.remove' and not is_listed
    )
    select
        (select jsonb_agg(jsonb_build_array(kind, name)) from added),
        (select jsonb_agg(jsonb_build_array(kind, name)) from removed)
    into to_add, to_remove;
    -- A refused caller gets one event, whatever is listed.
    perform revise_libraries(gen_random_uuid(), $2, 'library.remove', to_remove)
    where to_add is not null and to_remove is not null and exists (select from allowed_fence($2, $3));
    perform revise_libraries($1, $2, $3, case $3 when 'library.add' then to_add else to_remove end);
    select * into verdict from audit_events where event_id = $1;
    return verdict;
end $$;
comment on function put_libraries is
    'This routine carries out library.add or library.remove, for a list [[kind, name], ...]. A '
    'name with no version means whichever is listed. Another version replaces that, which is first '
    'removed under an event of its own.';

create function begin_library_install(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'library.install', project_id, null);
    select require_a_node_admin();
    delete from library_orders where project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$$;
comment on function begin_library_install is
    'This routine audits an installation, which runs other people''s code. It takes the place of '
    'one that was ordered.';

create view projects_with_extra as
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');
comment on view projects_with_extra is
    'This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for '
    'it.';
