-- The versions of scripts, and the edits that an owner keeps against a subscription's pulls.
--
--   To change scripts:   record_file_change, then put_script_version and put_script_edit for each
--                        file, then finish_script_change. The files change after the commit.
--
-- The store holds no text. A version names its text by digest, and the text is a file in the home.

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

comment on table script_versions is
    'Each row is one text that a script has had, or its removal.';
comment on column script_versions.origin is
    'This says where the text came from: it was saved through cronledger, pulled, found on the '
    'disk, written during a run of its subscription, offered by upstream under a kept edit, or '
    'carried from the folder kept/ of release 0.2.0. A removal has the origin removed.';
comment on column script_versions.digest is
    'This is git''s digest of the text, as in pulled_files. It is null for a removal.';
comment on column script_versions.written_at_ms is
    'The file''s own time, if it was there before it was kept.';
comment on table script_edits is
    'Each row is a pulled file whose text is, or lately was, not upstream''s.';
comment on column script_edits.state is
    'Pulls leave a kept edit, and an outdated one, under which upstream has changed. The next '
    'pull may take a released one. A replaced one was kept by nobody, and a pull has taken it.';
comment on column script_edits.upstream is
    'The digest of upstream''s text, if it is known. Empty if it has none.';
comment on column script_edits.is_news is
    'Whether the last change to this row is worth telling.';

create function script_versions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'DELETE' then
        perform refuse('only_expired_versions_go')
        where not exists (
            select 1 from expired_script_versions
            where project_id = old.project_id and path = old.path and version = old.version
        );
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('script_versions_count_up')
    where new.version <> (
        select coalesce(max(version), 0) + 1 from script_versions
        where project_id = new.project_id and path = new.path
    );
    perform refuse('script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    return new;
end $$;
comment on function script_versions_guard is
    'This guard checks that a version comes next in order under an allowed event, and that only '
    'an expired one is deleted, under such an event too.';

create trigger guard before insert or delete on script_versions
for each row execute function script_versions_guard();

create trigger append_only before update on script_versions
execute function refuse_change();

create trigger kept before truncate on script_versions
execute function refuse_change('only_expired_versions_go');

create function script_edits_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if tg_op = 'DELETE' then
        perform refuse('script_change_is_authorized')
        where not exists (select 1 from script_authority where project_id = old.project_id);
        return old;
    end if;
    perform refuse('edit_is_listed_once') from script_edits
    where tg_op = 'INSERT' and project_id = new.project_id and path = new.path;
    perform refuse('script_change_is_authorized')
    where new.project_id <> old.project_id or not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    perform refuse('only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state in ('kept', 'outdated') and old.path = new.path) is not true
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    perform refuse('edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
    return new;
end $$;
comment on function script_edits_guard is
    'This guard checks that an edit changes under an allowed event, that its text is a version, '
    'and that no pull and no run begins to keep one.';

create trigger guard before insert or update or delete on script_edits
for each row execute function script_edits_guard();

create trigger kept before truncate on script_edits
execute function refuse_change('script_change_is_authorized');

create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');
comment on view script_authority is
    'This view shows the current authority, if it is to change scripts.';

create function projects_with_readable_scripts() returns text[]
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    if acts_as_a_node() then
        return array(select project_id from projects);
    end if;
    return array(
        select project_id from allowed_operations('script.read')
        union
        select project_id from allowed_operations('script.replace')
    );
end $$;
comment on function projects_with_readable_scripts is
    'This function lists the Projects whose scripts the caller may read or pull. A node has all.';

create view script_limits (kept_ms, most_versions, most_run_versions, news_ms) as
values (30 * cast(86400000 as bigint), 50, 3, 7 * 86400000);
comment on view script_limits is
    'This view has one row: how long the versions and the runs of a script are kept, how many '
    'versions outlast that, how many of those that were written during runs do, and how long a '
    'replaced text counts as news.';

create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
    < (select now_ms - kept_ms from clock, script_limits)
and (
    select case origin when 'run' then most_run_versions else most_versions end from script_limits
) <= (select count(*) from (
    select 1 from script_versions
    where project_id = kept.project_id and path = kept.path and version > kept.version
      and (origin = 'run') = (kept.origin = 'run')
    limit (select most_versions from script_limits)
) as newer)
and not exists (
    select 1 from script_edits
    where project_id = kept.project_id and path = kept.path and kept.digest in (digest, upstream)
      and state in ('kept', 'outdated') and not exists (
          select 1 from script_versions
          where digest = kept.digest and project_id = kept.project_id and path = kept.path
            and version > kept.version
      )
);
comment on view expired_script_versions is
    'This view lists the versions that need not be kept: those that are over 30 days old, and '
    'not among a script''s newest 50, or its newest 3 that were written during runs. Both texts '
    'of a kept edit stay.';

create view leaving_script_versions as
select * from expired_script_versions
where (project_id, path) in (
    select project_id, path from script_versions
    where audit_key = (select audit_key from script_authority)
);
comment on view leaving_script_versions is
    'This view lists the expired versions of the scripts that are being changed.';

create view spent_script_texts with (security_barrier) as
select distinct project_id, digest from leaving_script_versions as leaving
where digest is not null and not exists (
    select 1 from script_versions
    where digest = leaving.digest and project_id = leaving.project_id
      and (path, version) not in (select path, version from leaving_script_versions)
);
comment on view spent_script_texts is
    'This view lists the texts that no version needs once finish_script_change is called.';

create view script_version_history with (security_barrier) as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join attributed_events using (audit_key, project_id)
where project_id = any ((select projects_with_readable_scripts())::text[]);
comment on view script_version_history is
    'This view shows each version of each script, with who kept it and when.';

create view script_claims with (security_barrier) as
select * from (
    select project_id, subscription_id, path, digest, false as is_folder
    from subscription_heads join pulled_files using (project_id, subscription_id)
    union all
    select project_id, subscription_id, place, null, not is_file
    from subscription_heads as head
    join subscription_places using (project_id, subscription_id, revision)
    where not exists (
        select 1 from pulls
        where project_id = head.project_id and subscription_id = head.subscription_id
    )
) as claim
where project_id = any ((select projects_with_readable_scripts())::text[]);
comment on view script_claims is
    'This view lists the paths that subscriptions write: the files that each has pulled, or '
    'before its first pull its whole place.';

create view living_script_edits as
select edit.*, occurred_at_ms as changed_at_ms
from script_edits as edit
join audit_events using (audit_key, project_id)
where (project_id, subscription_id) in (select project_id, subscription_id from subscription_heads)
  and (state <> 'replaced' or occurred_at_ms > (select now_ms - news_ms from clock, script_limits));
comment on view living_script_edits is
    'This view shows the edits of the subscriptions that are not removed. One that a pull '
    'replaced is shown for 7 days.';

create view readable_script_edits with (security_barrier) as
select * from living_script_edits
where project_id = any ((select projects_with_readable_scripts())::text[]);
comment on view readable_script_edits is
    'This view shows living_script_edits to whoever may read the scripts.';

create view moving_script_edits as
select
    project_id, subscription_id, state, digest,
    new_path || substr(path, length(old_path) + 1) as path
from pull_move_history join script_edits using (project_id, subscription_id)
where is_pending
  and (path = old_path or is_folder and substr(path, 1, length(old_path) + 1) = old_path || '/');
comment on view moving_script_edits is
    'This view gives each edit its new path, while a pull is moving its file.';

create view script_run_times with (security_barrier) as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null
  and task.project_id = any ((select projects_with_readable_scripts())::text[])
union all
select project_id, (
    select min(subscription_id) from script_run_places where audit_key = run.audit_key
), sandbox, started_at_ms, coalesce(finished_at_ms, lease_until_ms)
from script_runs as run
where project_id = any ((select projects_with_readable_scripts())::text[]);
comment on view script_run_times is
    'This view shows when each run was going, with the subscription of its task or its script.';

create view script_news as
select
    project_id, subscription_id, path,
    case state when 'outdated' then 'edit_outdated' else 'edit_replaced' end as kind
from script_authority join script_edits using (project_id, audit_key) where is_news
union
select project_id, cast(target as bigint), path, 'edit_replaced'
from script_authority join script_versions as kept using (project_id, audit_key)
where operation <> 'script.write' and (
    origin = 'found' and not exists (
        select 1 from script_edits
        where project_id = kept.project_id and path = kept.path and state in ('kept', 'outdated')
    )
    or origin = 'run' and not exists (
        select 1 from script_versions join audit_events using (audit_key, project_id)
        where project_id = kept.project_id and path = kept.path and version < kept.version
          and origin = 'run' and occurred_at_ms > (select now_ms - news_ms from clock, script_limits)
    )
);
comment on view script_news is
    'This view lists what the current change has to tell. A file that changed during a run is '
    'told unless that also happened in the last week.';

create function put_script_version(
    new_path text, new_origin text, new_digest text, new_size integer, new_written_at_ms bigint
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into script_versions
    select
        project_id, new_path,
        (
            select coalesce(max(version), 0) + 1 from script_versions as kept
            where kept.project_id = authority.project_id and kept.path = new_path
        ),
        case when new_origin = 'found' and exists (
            select 1 from pulled_files as pulled
            where pulled.project_id = authority.project_id and pulled.path = new_path
              and pulled.digest = new_digest and subscription_id in (
                  select subscription_id from subscription_revisions
                  where project_id = authority.project_id
              )
        ) then 'pulled' else new_origin end,
        new_digest, new_size, new_written_at_ms, audit_key
    from script_authority as authority
    -- What a run wrote, or upstream offered, does not make the text before it new again.
    where coalesce(new_digest, '') <> coalesce((
        select coalesce(kept.digest, '') from script_versions as kept
        where kept.project_id = authority.project_id and kept.path = new_path
          and (kept.origin not in ('run', 'offered') or kept.origin = new_origin)
        order by version desc limit 1
    ), '');
end $$;
comment on function put_script_version is
    'This routine adds a version, unless the script''s newest one has that text.';

create function put_script_edit(
    new_path text, new_subscription_id bigint, new_state text, new_digest text, new_upstream text
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    delete from script_edits as edit
    where new_state is null and edit.path = new_path
      and project_id = (select project_id from script_authority);
    update script_edits as edit
    set subscription_id = new_subscription_id, state = new_state,
        digest = new_digest, upstream = new_upstream, audit_key = authority.audit_key,
        is_news = case new_state
            when 'outdated' then edit.upstream is distinct from new_upstream
            when 'replaced' then true
            else false
        end
    from script_authority as authority
    where edit.project_id = authority.project_id and edit.path = new_path;
    insert into script_edits
    select
        project_id, new_path, new_subscription_id, new_state,
        new_digest, new_upstream, audit_key, new_state = 'replaced'
    from script_authority as authority
    where new_state is not null and not exists (
        select 1 from script_edits as edit
        where edit.project_id = authority.project_id and edit.path = new_path
    );
end $$;
comment on function put_script_edit is
    'This routine sets the state of an edit. With no state it forgets the edit.';

create function finish_script_change() returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_change_is_authorized')
    where not exists (select 1 from script_authority);
    perform queue_facts(
        project_id, kind,
        subscription_caption(project_id, subscription_id) || ': '
            || string_agg(path, ' ' order by path),
        jsonb_build_object(
            'subscription', subscription_caption(project_id, subscription_id),
            'paths', left(string_agg(path, ' ' order by path), 255)
        )
    )
    from script_news
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end $$;
comment on function finish_script_change is
    'This routine tells the channels of what a pull met, and drops the expired versions.';
