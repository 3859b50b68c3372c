-- The connection, the migration history, the catalog and change sets.
-- Each daily write goes between begin_change_set and seal_change_set.

-- name: backend
select pg_backend_pid() as pid;

-- name: configure_connection
-- JIT would compile for longer than any of our queries runs.
select set_config('search_path', 'ql3, pg_temp', false), set_config('jit', 'off', false);
-- A run that has started must not be forgotten in a crash, or its occurrence would run again.
select set_config('synchronous_commit', 'local', false)
where current_setting('synchronous_commit') = 'off';
set lock_timeout = '5s';

-- name: wait_briefly
-- A batch makes four attempts.
set lock_timeout = '1s';

-- name: wait_as_usual
set lock_timeout = '5s';

-- name: take_turn
-- The lock is the session's, and outlives this transaction, which only bounds the wait.
begin;
set local lock_timeout = '5min';
select pg_advisory_lock(x'716c3362'::integer);
commit;

-- name: end_turn
select pg_advisory_unlock(x'716c3362'::integer);

-- name: lock_holders
-- A row's lock is not listed, but whoever holds a Project's also has a lock on the table.
select distinct pid from pg_locks left join pg_class on pg_class.oid = relation
where database = (select oid from pg_database where datname = current_database())
  and pid <> pg_backend_pid() and pid not in (select pid from pg_locks where not granted)
  and case locktype
      when 'advisory' then mode = 'ExclusiveLock' and classid = 0
          and objid::bigint >> 8 = x'716c33'::integer
      when 'relation' then relnamespace = to_regnamespace('ql3') and (
          relname = 'projects' and mode <> 'AccessShareLock'
          or mode in ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
      )
  end
order by pid;

-- name: role
select session_user as login from pg_roles where rolname = :role;

-- name: take_role
select set_config('role', :role, false);

-- name: begin
-- Daily work is ordered by the Project's row lock.
begin isolation level read committed;

-- name: begin_batch
-- Two large SERIALIZABLE transactions would only make each other start again, so they queue. The
-- session's lock is taken before the snapshot, and then handed to the transaction.
begin;
set local lock_timeout = '5min';
select pg_advisory_lock(x'716c3362'::integer);
commit;
begin isolation level serializable;
select pg_advisory_xact_lock(x'716c3362'::integer), pg_advisory_unlock(x'716c3362'::integer);

-- name: begin_plan
begin isolation level serializable;
set local statement_timeout = '30s';
set local lock_timeout = '2s';
set local idle_in_transaction_session_timeout = '30s';

-- name: begin_snapshot
begin isolation level repeatable read read only;

-- name: begin_setup
begin isolation level read committed;
set local lock_timeout = '1min';
select pg_advisory_xact_lock(x'716c336d'::integer);
set local lock_timeout = '5s';

-- name: begin_script
set client_encoding = 'UTF8';
begin;

-- name: become_owner
set local role ql3_owner;

-- name: commit
commit;

-- name: roll_back
rollback;

-- name: savepoint
savepoint nested;

-- name: release_savepoint
release nested;

-- name: roll_back_to_savepoint
rollback to nested;
release nested;

-- name: now
select now_ms from ql3.clock;

-- name: data_stamp
-- It differs after any transaction that wrote has ended, in any database of the server.
select pg_current_snapshot()::text as stamp;

-- name: store_kind
-- yoyo's stock backend leaves an empty history, which our roles were never given the right to read.
with history as (
    select oid, relname from pg_class
    where relname in ('schema_migrations', 'capabilities') and relnamespace = to_regnamespace('ql3')
)
select case
    when bool_or(relname = 'schema_migrations' and pg_relation_size(oid) = 0) then 'half_made'
    when count(*) = 2 then 'store'
    when exists (select from pg_class where relnamespace = to_regnamespace('ql3')) then 'foreign'
    else 'empty'
end as kind
from history;

-- name: applied_migrations
select name, checksum from ql3.schema_migrations order by position;

-- name: record_migration
insert into ql3.schema_migrations (position, name, checksum, applied_at_ms)
select :position, :name, :checksum, now_ms from ql3.clock;

-- name: capabilities
select contract_version, capability, capability_version from ql3.capabilities order by 1;

-- name: warnings
-- Not a fault, since a dump does not hold it.
select 'Every login may connect to this database. Run grants/database.sql.' as warning
where has_database_privilege('public', current_database(), 'connect')
union all
select format(
    'No owner of Project %s is a login here. As ql3_owner, run `cronledger role recover LOGIN`.',
    project_id
)
from ownerless_projects;

-- name: lagging_sequences
select sequence_name from ql3.lagging_sequences(:with_secrets);

-- name: after_migrating
select ql3.reseed_sequences(), ql3.refresh_statistics();

-- name: refresh_statistics
select refresh_statistics();

-- name: catalog_stamp
-- Changes whenever the answer of `catalog` may have, in a tenth of the time. A change to a row of a
-- system catalog writes a new version of it, and (xmin, ctid) names a version within one server.
-- What initdb made has an oid below 16384, and an index passes over it.
with made as (
    select oid, xmin, ctid, relkind, relnamespace from pg_class where oid >= 16384
),
version (xmin, ctid) as (
    select xmin, ctid from made where relnamespace = 'ql3'::regnamespace
    union all
    select xmin, ctid from pg_attribute where attrelid = any (array(
        select oid from made where relnamespace = 'ql3'::regnamespace and relkind <> 'i'
    ))
    union all
    select xmin, ctid from pg_index where indexrelid >= 16384
    union all
    select xmin, ctid from pg_constraint where connamespace = 'ql3'::regnamespace
    union all
    select xmin, ctid from pg_trigger
    union all
    select xmin, ctid from pg_rewrite where ev_class >= 16384
    union all
    select xmin, ctid from pg_proc where oid >= 16384 and pronamespace = 'ql3'::regnamespace
    union all
    select xmin, ctid from pg_type where oid >= 16384 and typnamespace = 'ql3'::regnamespace
    union all
    select xmin, ctid from pg_depend
    where refclassid in ('pg_proc'::regclass, 'pg_operator'::regclass) and refobjid >= 16384
    union all
    select used.* from made, lateral (
        select xmin, ctid from pg_depend
        where refclassid = 'pg_class'::regclass and refobjid = made.oid and deptype = 'n' offset 0
    ) as used
    where relnamespace not in ('ql3'::regnamespace, 'pg_toast'::regnamespace) and relkind <> 'i'
    union all
    select xmin, ctid from pg_namespace where nspname = 'ql3'
    union all
    select xmin, ctid from pg_auth_members
)
select
    (select sha256(array_send(array_agg(xmin)) || array_send(array_agg(ctid))) from version)
        as versions,
    -- Only a superuser may see the versions of roles.
    (select sha256(textsend(string_agg(role::text, ''))) from pg_roles as role) as roles,
    concat(datdba, datacl) as database_grants,
    current_setting('session_replication_role') as firing_of_triggers,
    extract(epoch from pg_postmaster_start_time()) as server
from pg_database where datname = current_database();

-- name: catalog
-- What this reads, `catalog_stamp` must cover.
-- Each object and grant in the schema, with a fingerprint of its definition. How the server prints
-- an expression varies with its version, and across a dump, so that text is reduced to its words.
with relation as (
    select * from pg_class where relnamespace = 'ql3'::regnamespace
),
routine as (
    select * from pg_proc where pronamespace = 'ql3'::regnamespace
),
our_role as (
    select * from pg_roles where rolname in (
        'ql3_owner', 'ql3_admin', 'ql3_automation_manager', 'ql3_operator', 'ql3_runtime',
        'ql3_auditor', 'ql3_gateway', 'ql3_monitor'
    )
),
privilege (object, owner, acl) as (
    select 'schema ql3', nspowner, nspacl from pg_namespace where nspname = 'ql3'
    union all
    select relname, relowner, relacl from relation
    union all
    select relname || '.' || attname, relowner, attacl
    from relation join pg_attribute on attrelid = relation.oid where attacl is not null
    union all
    select proname, proowner, coalesce(proacl, acldefault('f', proowner)) from routine
),
object (name, enabled, exact, printed) as (
    select
        case relkind when 'v' then 'view ' else 'table ' end || relname, true,
        concat_ws(' ', relowner::regrole, relpersistence, relrowsecurity, relhassubclass, (
            select option from unnest(reloptions) as option where option like 'security%'
        ), (
            select string_agg(concat(attname, atttypid, attnotnull, atthasdef), ',' order by attnum)
            from pg_attribute where attrelid = relation.oid and attnum > 0 and not attisdropped
        )),
        pg_get_viewdef(oid)
    from relation where relkind in ('r', 'v')
    union all
    select 'index ' || relname, indisvalid, '', pg_get_indexdef(oid)
    from relation join pg_index on indexrelid = oid
    where not exists (select from pg_constraint where conindid = relation.oid)
    union all
    select
        format('constraint %s on %s', conname, relname),
        convalidated and not exists (
            select from pg_trigger where tgconstraint = rule.oid and tgenabled not in ('O', 'A')
        ),
        '', pg_get_constraintdef(rule.oid)
    from relation join pg_constraint as rule on conrelid = relation.oid
    where contype not in ('n', 't')
    union all
    select
        format('trigger %s on %s', tgname, relname), tgenabled in ('O', 'A'),
        '', pg_get_triggerdef(guard.oid)
    from relation join pg_trigger as guard on tgrelid = relation.oid where not tgisinternal
    union all
    select format('rule %s on %s', rulename, relname), true, '', ''
    from relation join pg_rewrite on ev_class = relation.oid where rulename <> '_RETURN'
    union all
    select
        format('routine %s/%s', proname, pronargs), true,
        concat_ws(
            ' ', proowner::regrole, prosecdef, provolatile, proisstrict, proleakproof,
            proconfig, prosrc
        ),
        concat(
            pg_get_function_arguments(oid), pg_get_function_result(oid),
            pg_get_function_sqlbody(oid)
        )
    from routine
    union all
    select
        format(
            'grant %s on %s to %s', privilege_type, object,
            case grantee when 0 then 'PUBLIC' else grantee::regrole::text end
        ),
        true, is_grantable::text, ''
    from privilege, aclexplode(acl) where grantee <> owner
    union all
    select distinct
        'a use of ' || (pg_identify_object(refclassid, refobjid, 0)).identity, true, '', ''
    from pg_depend
    where deptype = 'n' and refobjid >= 16384  -- not built in
      and refclassid in ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_class'::regclass)
      and (pg_identify_object(refclassid, refobjid, 0)).schema <> 'ql3'
      and (pg_identify_object(classid, objid, 0)).identity ~ '(^| on )ql3\.'
    union all
    select 'schema ql3', true, nspowner::regrole::text, '' from pg_namespace where nspname = 'ql3'
    union all
    select
        'the firing of triggers', current_setting('session_replication_role') <> 'replica', '', ''
    union all
    select format('grant %s on the database to %s', privilege_type, rolname), true, '', ''
    from pg_database, aclexplode(datacl) join our_role on our_role.oid = grantee
    where datname = current_database() and grantee <> datdba
    union all
    select format('grant %s to %s', roleid::regrole, rolname), true, '', ''
    from our_role join pg_auth_members on member = our_role.oid
    union all
    select
        'role ' || rolname, true,
        concat(rolcanlogin, rolsuper, rolcreaterole, rolcreatedb, rolreplication, rolbypassrls), ''
    from our_role
)
select
    name,
    case when enabled then left(encode(sha256(convert_to(
        concat(exact, translate(  -- in the pattern, these would double the time of the query
            regexp_replace(lower(printed), '::\w+(\[\])?|\mas [\w"?]+|[\w*"]+\.', '', 'g'),
            E' \t\r\n()"', ''
        )),
        'UTF8'
    )), 'hex'), 16) else 'disabled' end as definition
from object
order by name collate "C";

-- name: begin_change_set
select * from begin_change_set(:event_id, :project_id, :operation, :target);

-- name: seal_change_set
select task_count + subscription_count + setting_count as revisions from seal_change_set(:event_id);
