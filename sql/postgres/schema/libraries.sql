-- What an installation brings, the one that `serve` makes for a new Project, and the libraries that
-- runs have failed for. scripts.sql has the list itself.
--
-- A script chooses the name that its run lacks. That name is only ever shown: it reaches an
-- installer when a person who may write code has put it on the list.

create view usual_libraries (kind, package, version, comes) as
values
    -- The panel's image had these. ts-node fails with TypeScript 7, and undici 7 on Node 18.
    ('node', 'typescript', '@5', 'always'), ('node', 'ts-node', '@10', 'always'),
    ('node', 'undici', '@6', 'always'), ('python', 'requests', '', 'always'),
    -- The class Env, which most Node scripts carry, needs the first three.
    ('node', 'got', '@11', 'at_first'), ('node', 'tough-cookie', '@4', 'at_first'),
    ('node', 'iconv-lite', '', 'at_first'), ('node', 'axios', '@1', 'at_first'),
    ('node', 'crypto-js', '', 'at_first'), ('node', 'dotenv', '@16', 'at_first'),
    ('node', 'moment', '', 'at_first'), ('node', 'request', '', 'at_first'),
    ('python', 'beautifulsoup4', '', 'at_first'), ('python', 'pycryptodome', '', 'at_first'),
    ('python', 'rsa', '', 'at_first'),
    -- Like got, these are for `import` alone in their later versions.
    ('node', 'chalk', '@4', 'if_wanted'), ('node', 'nanoid', '@3', 'if_wanted'),
    ('node', 'node-fetch', '@2', 'if_wanted'), ('node', 'p-limit', '@3', 'if_wanted'),
    ('node', 'query-string', '@7', 'if_wanted'), ('node', 'uuid', '@9', 'if_wanted');
comment on view usual_libraries is
    'This view lists the libraries that come with every installation, those that a new Project''s '
    'list has at first, and the versions that are offered of some others.';

create view libraries_to_install as
select
    project_id, kind, package, package || usual.version as name, true as is_supplied, true as is_usual
from projects, usual_libraries as usual
where comes = 'always' and not exists (
    select from listed_packages
    where project_id = projects.project_id and kind = usual.kind and package = usual.package
      and version <> ''
)
union all
select
    project_id, kind, package, name, false,
    (kind, name) in (select kind, package || version from usual_libraries where comes <> 'if_wanted')
from listed_packages
where version <> ''
   or (kind, package) not in (select kind, package from usual_libraries where comes = 'always');
comment on view libraries_to_install is
    'This view lists what an installation brings. A version on the list outranks the image''s.';

create view own_libraries_to_install with (security_barrier) as
select * from libraries_to_install where project_id = any (array(table readable_projects));
comment on view own_libraries_to_install is
    'This view shows libraries_to_install for the Projects that the caller may read.';

create table library_orders (
    project_id  text    collate "C" not null,
    audit_key   bigint  not null,
    attempts    integer not null default 0,
    tried_at_ms bigint,
    error       text,
    constraint project_has_one_library_order primary key (project_id),
    -- A code, so that no mirror's address can be kept here.
    constraint library_order_error_is_a_code check (error ~ '^[a-z_]{0,40}$')
);
comment on table library_orders is
    'Each row asks `serve` to install a new Project''s usual libraries. It stays until that has '
    'worked.';
comment on column library_orders.audit_key is
    'This is the library.install event that allows the order.';
comment on column library_orders.error is 'This is the error code of the last attempt.';

create function library_orders_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('project_has_one_library_order') from library_orders
    where project_id = new.project_id;
    perform refuse('library_order_is_authorized')
    where not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'library.install'
    );
    return new;
end $$;
comment on function library_orders_guard is
    'This guard checks that an allowed library.install covers the order.';

create trigger guard before insert on library_orders
for each row execute function library_orders_guard();

create trigger keeps_its_event before update of project_id, audit_key on library_orders
execute function refuse_change('library_order_is_authorized');

create function order_usual_libraries(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select begin_library_install(event_id, project_id);
    insert into library_orders (project_id, audit_key)
    select project_id, audit_key from current_authority;
    select put_libraries(gen_random_uuid(), $2, 'library.add', (
        select jsonb_agg(jsonb_build_array(kind, package || version))::text from usual_libraries
        where comes = 'at_first'
          and (kind, package) not in (select kind, package from listed_packages where project_id = $2)
    ))
    from current_authority;
    select * from audit_events where event_id = $1;
$$;
comment on function order_usual_libraries is
    'This routine puts the usual libraries on a Project''s list, and orders their installation.';

create view living_library_orders as
select ordered.*
from library_orders as ordered
join audit_events as event using (audit_key, project_id)
where event.operation = 'library.install' and exists (
    select from policy_decisions
    where project_id = event.project_id and subject_id = event.subject_id
      and operation = 'library.install' and outcome = 'allowed'
);
comment on view living_library_orders is 'This view lists the orders of those who may still install.';

create view own_library_orders with (security_barrier) as
select * from living_library_orders where project_id = any (array(table readable_projects));
comment on view own_library_orders is
    'This view shows living_library_orders for the Projects that the caller may read.';

create view library_order_schedules as
select
    project_id, audit_key,
    -- Without abs(), a clock that is put back would hold it up.
    error is null or abs(now_ms - tried_at_ms) >= least(
        60000::bigint << 2 * least(attempts - 1, 9),
        case error when 'registry_unreachable' then 3600000 else 86400000 end
    ) as is_due,
    (
        select max(audit_key) from setting_revisions
        where project_id = ordered.project_id
          and name in ('node-mirror', 'python-mirror', 'library-proxy')
    ) as network_key
from living_library_orders as ordered, clock;
comment on view library_order_schedules is
    'This view says which orders are due. Each pause is four times the one before, from a minute '
    'up to a day, or to an hour if it is the network that fails. network_key changes with the '
    'mirrors and the proxy, and a node then tries at once.';

create view ordered_libraries as
select project_id, kind, name, is_supplied from libraries_to_install
where is_usual and project_id in (select project_id from living_library_orders);
comment on view ordered_libraries is
    'This view lists what a node installs by itself: never a name that anyone has added since.';

create function finish_library_order(audit_key bigint, error text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from library_orders where audit_key = $1 and $2 is null;
    update library_orders set attempts = attempts + 1, tried_at_ms = now_ms, error = $2
    from clock where audit_key = $1;
$$;
comment on function finish_library_order is
    'This routine records a node''s attempt at an order, which has worked if the error is null.';

create index runs_lacking_a_library on runs (task_key, run_id) where missing_library is not null;

create function note_missing_library(run_id bigint, node text, kind text, package text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update runs set missing_kind = $3, missing_library = $4
    where run_id = $1 and node = $2 and node_login = session_user and state = 'running';
$$;
comment on function note_missing_library is
    'This routine notes the library for which a run is about to fail. It does nothing unless the '
    'run is still this node''s.';

create view missing_libraries as
select
    run_id, task_key, task.project_id, missing_kind as kind, missing_library as package,
    coalesce(coming.name, missing_library || coalesce(usual.version, '')) as name,
    case
        when coming.name is null then 'wanted'
        when is_usual and task.project_id in (
            select project_id from living_library_orders where error is null
        ) then 'ordered'
        else 'listed'
    end as standing
from runs join tasks as task using (task_key)
left join libraries_to_install as coming
    on (coming.project_id, coming.kind, coming.package) = (task.project_id, missing_kind, missing_library)
left join usual_libraries as usual on (usual.kind, usual.package) = (missing_kind, missing_library)
where missing_library is not null;
comment on view missing_libraries is
    'This view shows the library that each run lacked, under the name to install. Its standing is '
    'wanted (not on the list), ordered (`serve` is bringing it) or listed.';

create view own_missing_libraries with (security_barrier) as
select * from missing_libraries where project_id = any (array(table readable_projects));
comment on view own_missing_libraries is
    'This view shows missing_libraries for the Projects that the caller may read.';

create view wanted_libraries with (security_barrier) as
select project_id, kind, package, name, count(*) as tasks, max(run_id) as run_id
from missing_libraries
where project_id = any (array(table readable_projects)) and standing = 'wanted' and run_id in (
    select run_id
    from (
        select task_key, max(run_id) as run_id from runs
        where missing_library is not null group by task_key
    ) as lacking
    where exists (select from runnable_tasks where task_key = lacking.task_key) and not exists (
        select from runs
        where task_key = lacking.task_key and run_id > lacking.run_id and exit_code is not null
    )
)
group by project_id, kind, package, name;
comment on view wanted_libraries is
    'This view lists the libraries that an enabled task lacked when it last ran, and that are not '
    'listed. It keeps to the Projects that the caller may read.';
