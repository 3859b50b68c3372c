-- Each object and COMMENT in the schema, under the key that statements.py gives its statement.
-- The shape is what CREATE OR REPLACE must keep: a view's columns, a function's signature.
with relation as (
    select
        oid, relname::text as name, relkind, relreplident, relpersistence, reloptions,
        case relkind
            when 'r' then 'table' when 'v' then 'view' when 'i' then 'index'
            when 'S' then 'sequence' when 'c' then 'type'
        end as kind
    from pg_class where relnamespace = 'ql3'::regnamespace
),
attribute as (
    select
        attrelid, attnum, attname,
        concat_ws(
            ' ', attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull,
            attidentity, attgenerated, pg_get_expr(adbin, adrelid)
        ) as definition
    from relation join pg_attribute on attrelid = relation.oid
    left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    where attnum > 0 and not attisdropped
),
defined (class, id, key, text, shape) as (
    select
        'pg_class'::regclass, oid, kind || ' ' || name,
        concat_ws(
            ' ', columns, relreplident, relpersistence, reloptions, pg_get_viewdef(oid),
            pg_get_indexdef(oid), (
                select (seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)
                from pg_sequence where seqrelid = relation.oid
            )
        ),
        case kind when 'view' then columns end
    from relation, lateral (
        select array_agg(definition order by attnum) from attribute where attrelid = relation.oid
    ) as listed (columns)
    where not exists (select from pg_constraint where conindid = relation.oid)
    union all
    select
        'pg_constraint'::regclass, rule.oid, format('constraint %s on %s', conname, name),
        pg_get_constraintdef(rule.oid), null
    from relation join pg_constraint as rule on conrelid = relation.oid
    where contype not in ('n', 't')
    union all
    select
        'pg_trigger'::regclass, guard.oid, format('trigger %s on %s', tgname, name),
        concat(pg_get_triggerdef(guard.oid), tgenabled), null
    from relation join pg_trigger as guard on tgrelid = relation.oid where not tgisinternal
    union all
    select
        'pg_proc'::regclass, oid, 'function ' || proname, pg_get_functiondef(oid),
        array[pg_get_function_arguments(oid), pg_get_function_result(oid)]
    from pg_proc where pronamespace = 'ql3'::regnamespace
    union all
    select 'pg_namespace'::regclass, 'ql3'::regnamespace, 'schema ql3', '', null
)
select * from defined
union all
select
    null, null,
    'comment on ' || coalesce('column ' || split_part(key, ' ', 2) || '.' || attname, key),
    description, null
from defined join pg_description on (classoid, objoid) = (class, id)
left join attribute on (attrelid, attnum) = (id, objsubid)
union all
select null, null, 'comment on type ' || name, description, null
from relation join pg_type on typrelid = relation.oid
join pg_description on (classoid, objoid) = ('pg_type'::regclass, pg_type.oid)
