-- The libraries that a Project's scripts need, and the record of changes to its files.
-- Each name has a line of revisions, which list it and remove it in turn. A name is a package and
-- perhaps a version, and the list has one name for each package.

-- Each row adds a Node, Python or system library to a Project's list, or removes it.
create table library_revisions (
    project_id text    not null,
    kind       text    not null,
    name       text    not null,  -- as its installer takes it, perhaps with a version
    revision   integer not null,
    is_listed  integer not null,
    audit_key  integer not null,
    constraint library_revisions_are_consecutive primary key (project_id, kind, name, revision),
    constraint library_kind_is_known check (kind in ('node', 'python', 'system')),
    constraint library_name_is_one_word
        check (name not glob '*[^!-~]*' and length(cast(name as blob)) = length(name)),
    constraint library_name_is_no_option check (name not glob '-*'),
    constraint library_name_length_in_range check (length(cast(name as blob)) between 1 and 512)
) strict, without rowid;

create index library_revisions_of_event on library_revisions (audit_key);

create trigger library_revisions_guard before insert on library_revisions
begin
    -- A query may be a token, and git@ is no secret. Each part but the first begins with a host.
    select raise(abort, 'library_name_has_no_credentials')
    from json_each(
        '[' || replace(json_quote(replace(new.name, '://git@', '://')), '://', '","') || ']'
    ) as part
    where part.key > 0 and (
        instr(part.value, '?') or instr(part.value, '@') between 1 and instr(part.value || '/', '/')
    );
    select raise(abort, 'library_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from library_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'library'
    );
    select raise(abort, 'change_fits_its_operation')
    from current_authority where new.is_listed <> (operation = 'library.add');
    -- Adding and removing take turns, so the odd revisions are those that list it.
    select raise(abort, 'library_is_unique') where new.is_listed and new.revision % 2 = 0;
    select raise(abort, 'library_is_listed') where not new.is_listed and new.revision % 2 = 1;
end;

create trigger library_revisions_no_update before update on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

create trigger library_revisions_no_delete before delete on library_revisions
begin select raise(abort, 'library_revisions_append_only'); end;

-- This routine audits a change to a file. The caller changes the file, if that is allowed, and then
-- commits.
create view record_file_change (event_id, subject_id, project_id, operation, path) as
select null, null, null, null, null where false;

create trigger record_file_change_body instead of insert on record_file_change
begin
    select raise(abort, 'change_fits_its_operation')
    where new.operation not in (select operation from operations where revises = 'file');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.path);
end;

-- This view shows every addition and removal of a library, with who made it and when.
create view library_history as
select
    project_id, kind, name, revision, is_listed, event_id,
    subject_id as created_by, occurred_at_ms as created_at_ms
from library_revisions join audit_events using (audit_key, project_id);

-- This view splits each listed name into its package and the rest. Python's packages are compared
-- as PEP 503 has it. A URL, a path or a system package is a package of its own.
create view library_entries as
select
    project_id, kind, name, revision, audit_key,
    case
        when not is_plain then name
        when kind = 'node' then head
        else replace(replace(replace(replace(
            replace(lower(head), '_', '-'), '.', '-'), '-', '<>'), '><', ''), '<>', '-')
    end as package,
    iif(is_plain, rest, '') as version
from (
    select
        *, substr(name, 1, length(name) - length(rest)) as head,
        kind <> 'system' and rest <> name and name not glob '[.]*' and name not glob 'git@*:*'
            and rest || '@' glob iif(kind = 'node', '@*', '[[<>=~!@]*') as is_plain
    from (
        select library.*, ltrim(
            iif(kind = 'node' and name glob '@*/*', substr(name, instr(name, '/') + 1), name),
            (select characters from package_alphabet)
        ) as rest
        from library_revisions as library
        where is_listed and revision = (
            select max(revision) from library_revisions
            where project_id = library.project_id and kind = library.kind and name = library.name
        )
    )
);

-- This view has one row: the characters of a package's name.
create view package_alphabet (characters) as
values ('abcdefghijklmnopqrstuvwxyz-0123456789._ABCDEFGHIJKLMNOPQRSTUVWXYZ');

create trigger library_is_listed_once after insert on library_revisions when new.is_listed
begin
    select raise(abort, 'library_is_listed_once') from library_entries
    where project_id = new.project_id and kind = new.kind
    group by package having count(*) > 1 and max(name = new.name);
end;

-- This view has one name for each package. Release 0.2.0 could list several: of those it takes the
-- newest that has a version.
create view listed_packages as
select project_id, kind, name, revision, audit_key, package, version
from (
    select *, row_number() over (
        partition by project_id, kind, package order by version = '', audit_key desc, name desc
    ) as turn
    from library_entries
)
where turn = 1;

-- This view shows the libraries that are on each Project's list now.
create view current_libraries as
select
    project_id, kind, name, revision, subject_id as created_by, occurred_at_ms as created_at_ms,
    package
from listed_packages join audit_events using (audit_key, project_id);

-- This routine writes one event, and a revision of each of these names under it.
create view revise_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

create trigger revise_libraries_body instead of insert on revise_libraries
begin
    insert into record_decision
    values (
        coalesce(new.event_id, lower(printf(
            '%s-%s-4%.3s-8%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)),
            hex(randomblob(2)), hex(randomblob(6))
        ))),
        new.operation, new.project_id, new.subject_id, null
    );
    insert into library_revisions
    select
        new.project_id, asked.kind, asked.name,
        (
            select count(*) + 1 from library_revisions
            where project_id = new.project_id and kind = asked.kind and name = asked.name
        ),
        new.operation = 'library.add', audit_key
    from current_authority cross join (
        select distinct value ->> 0 as kind, value ->> 1 as name from json_each(new.libraries_json)
    ) as asked;
end;

-- This routine adds or removes libraries, given as [[kind, name], ...]. A name with no version
-- means whichever is listed. Another version replaces that, which is first removed under an event
-- of its own.
create view put_libraries (event_id, subject_id, project_id, operation, libraries_json) as
select null, null, null, null, null where false;

create trigger put_libraries_body instead of insert on put_libraries
begin
    select raise(abort, 'library_is_authorized')
    where not exists (
        select 1 from operations where operation = new.operation and revises = 'library'
    );
    insert into revise_libraries
    -- SQLite has no functions, so these split a name as library_entries does.
    with given as (select key, value ->> 0 as kind, value ->> 1 as name from json_each(new.libraries_json)),
    trimmed as (
        select given.*, ltrim(
            iif(kind = 'node' and name glob '@*/*', substr(name, instr(name, '/') + 1), name),
            characters
        ) as rest
        from given, package_alphabet
    ),
    split as (
        select
            *, substr(name, 1, length(name) - length(rest)) as head,
            kind <> 'system' and rest <> name and name not glob '[.]*' and name not glob 'git@*:*'
                and rest || '@' glob iif(kind = 'node', '@*', '[[<>=~!@]*') as is_plain
        from trimmed
    ),
    named as (
        select
            key, kind, name,
            case
                when not is_plain then name
                when kind = 'node' then head
                else replace(replace(replace(replace(
                    replace(lower(head), '_', '-'), '.', '-'), '-', '<>'), '><', ''), '<>', '-')
            end as package,
            iif(is_plain, rest, '') as version
        from split
    ),
    listed as materialized (select * from listed_packages where project_id = new.project_id),
    asked as materialized (
        select
            *, exists (
                select 1 from listed
                where kind = named.kind and package = named.package and named.version in ('', version)
            ) as is_listed,
            row_number() over (partition by kind, package order by version = '', key desc) as turn
        from named
    ),
    added as (select * from asked where new.operation = 'library.add' and turn = 1 and not is_listed),
    removed as materialized (
        select kind, name from library_entries
        where project_id = new.project_id and (kind, package) in (
            select kind, package from added
            union all
            select kind, package from asked where new.operation = 'library.remove' and is_listed
        )
        union all
        select kind, name from asked where new.operation = 'library.remove' and not is_listed
    )
    select
        iif(new.operation = 'library.remove', new.event_id, null), new.subject_id, new.project_id,
        'library.remove', (select json_group_array(json_array(kind, name)) from removed)
    where new.operation = 'library.remove' or exists (select 1 from removed)
    union all
    select
        new.event_id, new.subject_id, new.project_id, 'library.add',
        (select json_group_array(json_array(kind, name)) from added)
    where new.operation = 'library.add';
end;

-- This routine audits an installation, which runs other people's code. It takes the place of one
-- that was ordered.
create view begin_library_install (event_id, subject_id, project_id) as
select null, null, null where false;

create trigger begin_library_install_body instead of insert on begin_library_install
begin
    insert into record_decision
    values (new.event_id, 'library.install', new.project_id, new.subject_id, null);
    insert into require_a_node_admin values (null);
    delete from library_orders where project_id = (select project_id from current_authority);
end;

-- This view lists the Projects whose extra.sh a node runs when it starts, with the Envs for it.
create view projects_with_extra as
select project_id, envs.secret_ref
from current_secrets join current_environments as envs using (project_id)
where kind = 'hook' and name = 'extra.sh'
  and project_id in (select project_id from projects where status = 'active');
