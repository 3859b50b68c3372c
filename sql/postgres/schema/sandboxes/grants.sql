-- Grants: the variables, files and trust that a sandbox or an app has been given.
--
--   To change them:   begin_secret_change, put_secret if the Project has no key yet, put_grants
--
-- The store holds no name of a variable. A row has its keyed digest, and the name sealed under the
-- same key, which is the kept secret of the kind 'grant'.

create table grant_revisions (
    project_id  text    collate "C" not null,
    holder      text    collate "C" not null,
    kind        text    collate "C" not null,
    item        text    collate "C" not null,
    revision    integer not null,
    is_granted  boolean not null,
    sealed_name text,
    audit_key   bigint  not null,
    constraint grant_revisions_are_consecutive
        primary key (project_id, holder, kind, item, revision),
    constraint grant_fits_its_holder check (
        case
            when holder ~ '^subscription/[0-9]' then kind in ('variable', 'read', 'write', 'trust')
            when holder ~ '^task/[0-9]' then kind in ('variable', 'read', 'write')
            when holder = 'project' then kind in ('read', 'write', 'trust')
            else holder ~ '^app/.' and kind = 'variable'
        end
    ),
    constraint grant_holds_no_name check (
        case kind
            when 'variable'
                then (item ~ '^[0-9a-f]{64}$' and sealed_name ~ '^[0-9a-f]{57,}$') is true
            else sealed_name is null
        end
    ),
    constraint granted_path_is_absolute check (
        case kind
            when 'variable' then true
            when 'trust' then item = ''
            else item ~ '^/.' and length(item) < 4096
        end
    )
);
comment on table grant_revisions is
    'Each row gives a holder one thing, or withholds it. Each variable is judged once for each '
    'sandbox, by whether its files mention the name. Only a person changes that later.';
comment on column grant_revisions.holder is 'A sandbox, or app/CLIENT_ID.';
comment on column grant_revisions.item is 'A variable''s digest, or a path. Empty for trust.';
comment on column grant_revisions.sealed_name is
    'This is the encrypted name of a variable, or of a pattern such as Ray_*.';

create index grant_revisions_of_event on grant_revisions (audit_key);

create function grant_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    allowed text := (
        select operation from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'grant'
    );
begin
    perform refuse('grant_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from grant_revisions
        where project_id = new.project_id and holder = new.holder and kind = new.kind
          and item = new.item
    );
    perform refuse('grant_is_authorized') where allowed is null;
    perform refuse('mention_decides_only_once')
    where allowed <> 'grant.set'
      and (new.revision > 1 or new.kind <> 'variable' or new.holder like 'app/%');
    perform require_a_node_admin()
    where new.is_granted and (new.kind in ('read', 'write') or new.holder = 'project');
    return new;
end $$;
comment on function grant_revisions_guard is
    'This guard checks that a grant''s revision comes next in order and is covered by an allowed '
    'event. What is judged by mention can only be a first revision.';

create trigger guard before insert on grant_revisions
for each row execute function grant_revisions_guard();

create trigger append_only before update or delete or truncate on grant_revisions
execute function refuse_change();

create function grant_key_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('grant_key_is_kept') from current_authority where operation <> 'env.rotate';
    return new;
end $$;
comment on function grant_key_guard is
    'This guard lets the key of a Project''s grants be written once, and then only encrypted '
    'anew. Under another key, what was revoked would be judged afresh.';

create trigger key_is_kept before insert on secret_revisions
for each row when (new.kind = 'grant' and new.revision > 1) execute function grant_key_guard();

create view trusted_holders as
select project_id, holder from grant_revisions as trust
where kind = 'trust' and is_granted and revision = (
    select max(revision) from grant_revisions
    where project_id = trust.project_id and holder = trust.holder and kind = 'trust' and item = ''
);
comment on view trusted_holders is
    'This view lists the subscriptions and Projects that run with no sandbox of their own.';

create function projects_with_readable_grants() returns text[]
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(table readable_projects union select project_id from allowed_operations());
end $$;
comment on function projects_with_readable_grants is
    'This function lists the Projects whose grants the caller may read. A node may read all.';

create view grant_history with (security_barrier) as
select
    project_id, holder, kind, item, revision, is_granted, sealed_name,
    operation = 'grant.set' as is_by_hand, subject_id as created_by,
    occurred_at_ms as created_at_ms
from grant_revisions join attributed_events using (audit_key, project_id)
where project_id = any ((select projects_with_readable_grants())::text[]);
comment on view grant_history is
    'This view shows every revision of each grant, with who made it and when.';

create view current_grants as
select * from grant_history as given
where revision = (
    select max(revision) from grant_revisions
    where project_id = given.project_id and holder = given.holder and kind = given.kind
      and item = given.item
);
comment on view current_grants is
    'This view shows the newest revision of each grant, whether it gives or withholds.';

create function put_grants(grants_json jsonb) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('grant_is_authorized') where not exists (select from current_authority);
    insert into grant_revisions
    select
        authority.project_id, value ->> 0, value ->> 1, value ->> 2,
        coalesce(before.revision, 0) + 1, (value ->> 3)::boolean, value ->> 4, audit_key
    from current_authority as authority
    cross join jsonb_array_elements(grants_json)
    left join current_grants as before
        on (before.project_id, holder, kind, item)
            = (authority.project_id, value ->> 0, value ->> 1, value ->> 2)
    where before.revision is null
       or operation = 'grant.set' and (not is_by_hand or is_granted <> (value ->> 3)::boolean);
    select queue_notice(project_id, 'variables_granted', holder)
    from current_authority join grant_revisions using (project_id, audit_key)
    where operation = 'grant.keep' and is_granted group by project_id, holder;
$$;
comment on function put_grants is
    'This routine appends grants, given as [[holder, kind, item, is granted, sealed name], ...]. '
    'It passes over what a person has already set so, and over what has been judged before. What '
    'a node grants by itself is told through the channels.';

create table variable_asks (
    project_id  text    collate "C" not null,
    asker       text    collate "C" not null,
    item        text    collate "C" not null,
    is_withheld boolean not null,
    sealed_name text    not null,
    asked_at_ms bigint  not null,
    constraint ask_is_noted_once primary key (project_id, asker, item, is_withheld),
    constraint grant_holds_no_name
        check (item ~ '^[0-9a-f]{64}$' and sealed_name ~ '^[0-9a-f]{57,}$')
);
comment on table variable_asks is
    'Each row is the first time that a script asked for a variable that exists, and got it or did '
    'not. It is a help to the owner, and gives nothing.';
comment on column variable_asks.asker is 'A sandbox, or task/NUMBER for a task that is in none.';

create trigger append_only before update or delete or truncate on variable_asks
execute function refuse_change();

create function note_asks(project_id text, asker text, asks_json jsonb) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('grant_is_authorized')
    where not acts_as_a_node() and not exists (select from allowed_fence($1, 'grant.judge'));
    with noted as (
        insert into variable_asks
        select $1, $2, value ->> 0, (value ->> 1)::boolean, value ->> 2, now_ms
        from jsonb_array_elements(asks_json), clock
        on conflict do nothing returning item, is_withheld
    )
    select queue_notice($1, 'variables_wanted', $2) where exists (
        select from noted where is_withheld and item not in (
            select item from current_grants where project_id = $1 and holder = $2 and is_by_hand
        )
    );
$$;
comment on function note_asks is
    'This routine notes what a run or a new commit asked for, given as [[item, is withheld, '
    'sealed name], ...]. A withheld variable that is new to the list is told through the '
    'channels, unless a person revoked it.';

create view ask_history with (security_barrier) as
select * from variable_asks
where project_id = any ((select projects_with_readable_grants())::text[]);
comment on view ask_history is 'This view shows what each Project''s scripts have asked for.';
