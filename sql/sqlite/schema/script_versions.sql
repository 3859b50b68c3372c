-- The versions of scripts, and the edits that an owner keeps against a subscription's pulls.
--
--   To change scripts:   record_file_change, then put_script_version and put_script_edit for each
--                        file, then finish_script_change. The files change after the commit.
--
-- The store holds no text. A version names its text by digest, and the text is a file in the home.

-- Each row is one text that a script has had, or its removal. The origin says how it came:
--   saved    through cronledger            pulled   from a subscription
--   found    written on the disk           run      written while its subscription's scripts ran
--   offered  upstream's, and not put in place, since an edit is kept
--   carried  from the folder kept/ of release 0.2.0
create table script_versions (
    project_id    text    not null,
    path          text    not null,  -- among the scripts
    version       integer not null,
    origin        text    not null,
    digest        text,              -- git's, as in pulled_files. Null for a removal.
    size          integer,
    written_at_ms integer,           -- the file's own time, if it was there before it was kept
    audit_key     integer not null,
    constraint script_versions_count_up primary key (project_id, path, version),
    constraint script_origin_is_known check (
        origin in ('saved', 'pulled', 'found', 'run', 'offered', 'carried', 'removed')
    ),
    constraint script_version_has_a_text check (
        iif(origin = 'removed', coalesce(digest, size) is null, coalesce(
            length(cast(digest as blob)) = 40 and digest not glob '*[^0-9a-f]*'
            and size between 0 and 8388608, false
        ))
    )
) strict, without rowid;

create index script_versions_of_event on script_versions (audit_key);
create index script_versions_of_text on script_versions (digest);

-- Each row is a pulled file whose text is, or lately was, not upstream's. Its state is one of:
--   kept      pulls leave it            outdated  so they do, and upstream has changed under it
--   released  the next pull may take it replaced  a pull has replaced what nobody had kept
create table script_edits (
    project_id      text    not null,
    path            text    not null,
    subscription_id integer not null,
    state           text    not null,
    digest          text    not null,  -- of the owner's text
    upstream        text,              -- of upstream's, if it is known. Empty if it has none.
    audit_key       integer not null,  -- of the last change to this row
    is_news         integer not null,  -- whether that change is worth telling
    constraint edit_is_listed_once primary key (project_id, path),
    constraint edit_state_is_known check (state in ('kept', 'outdated', 'released', 'replaced'))
) strict, without rowid;

create trigger script_versions_guard before insert on script_versions
begin
    select raise(abort, 'script_versions_count_up')
    where new.version <> (
        select coalesce(max(version), 0) + 1 from script_versions
        where project_id = new.project_id and path = new.path
    );
    select raise(abort, 'script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
end;

create trigger script_versions_no_update before update on script_versions
begin select raise(abort, 'script_versions_append_only'); end;

create trigger script_versions_delete_guard before delete on script_versions
begin
    select raise(abort, 'only_expired_versions_go')
    where not exists (
        select 1 from expired_script_versions
        where project_id = old.project_id and path = old.path and version = old.version
    );
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

create trigger script_edits_guard before insert on script_edits
begin
    select raise(abort, 'edit_is_listed_once')
    from script_edits where project_id = new.project_id and path = new.path;
    select raise(abort, 'script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    select raise(abort, 'edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
end;

create trigger script_edits_update_guard before update on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where new.project_id <> old.project_id or not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state not in ('kept', 'outdated') or old.path <> new.path)
      and (new.project_id, new.subscription_id, new.state, new.digest, new.path)
          not in (select * from moving_script_edits);
    select raise(abort, 'edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
end;

create trigger script_edits_delete_guard before delete on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority where project_id = old.project_id);
end;

-- This view shows the current authority, if it is to change scripts.
create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

-- This view has one row: how long the versions and the runs of a script are kept, how many versions
-- outlast that, how many of those that were written during runs do, and how long a replaced text
-- counts as news.
create view script_limits (kept_ms, most_versions, most_run_versions, news_ms) as
values (30 * cast(86400000 as bigint), 50, 3, 7 * 86400000);

-- This view lists the versions that need not be kept: those that are over 30 days old, and
-- not among a script's newest 50, or its newest 3 that were written during runs. Both texts of a
-- kept edit stay.
create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
    < (select now_ms - kept_ms from clock, script_limits)
and (
    select iif(origin = 'run', most_run_versions, most_versions) from script_limits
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

-- This view lists the expired versions of the scripts that are being changed.
create view leaving_script_versions as
select * from expired_script_versions
where (project_id, path) in (
    select project_id, path from script_versions
    where audit_key = (select audit_key from script_authority)
);

-- This view lists the texts that no version needs once finish_script_change is called.
create view spent_script_texts as
select distinct project_id, digest from leaving_script_versions as leaving
where digest is not null and not exists (
    select 1 from script_versions
    where digest = leaving.digest and project_id = leaving.project_id
      and (path, version) not in (select path, version from leaving_script_versions)
);

-- This view shows each version of each script, with who kept it and when.
create view script_version_history as
select
    project_id, path, version, origin, digest, size, subject_id as kept_by,
    occurred_at_ms as kept_at_ms, coalesce(written_at_ms, occurred_at_ms) as written_at_ms
from script_versions join attributed_events using (audit_key, project_id);

-- This view lists the paths that subscriptions write: the files that each has pulled, or
-- before its first pull its whole place.
create view script_claims as
select project_id, subscription_id, path, digest, false as is_folder
from subscription_heads join pulled_files using (project_id, subscription_id)
union all
select project_id, subscription_id, place, null, not is_file
from subscription_heads as head
join subscription_places using (project_id, subscription_id, revision)
where not exists (
    select 1 from pulls where project_id = head.project_id and subscription_id = head.subscription_id
);

-- This view shows the edits of the subscriptions that are not removed. One that a pull
-- replaced is shown for 7 days.
create view living_script_edits as
select edit.*, occurred_at_ms as changed_at_ms
from script_edits as edit
join audit_events using (audit_key, project_id)
where (project_id, subscription_id) in (select project_id, subscription_id from subscription_heads)
  and (state <> 'replaced' or occurred_at_ms > (select now_ms - news_ms from clock, script_limits));

-- This view gives each edit its new path, while a pull is moving its file.
create view moving_script_edits as
select
    project_id, subscription_id, state, digest,
    new_path || substr(path, length(old_path) + 1) as path
from pull_move_history join script_edits using (project_id, subscription_id)
where is_pending
  and (path = old_path or is_folder and substr(path, 1, length(old_path) + 1) = old_path || '/');

-- This view shows when each run was going, with the subscription of its task or its script.
create view script_run_times as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null
union all
select project_id, (
    select min(subscription_id) from script_run_places where audit_key = run.audit_key
), sandbox, started_at_ms, coalesce(finished_at_ms, lease_until_ms)
from script_runs as run;

-- This view lists what the current change has to tell. A file that changed during a run is told
-- unless that also happened in the last week.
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

-- This routine adds a version, unless the script's newest one has that text.
create view put_script_version (path, origin, digest, size, written_at_ms) as
select null, null, null, null, null where false;

create trigger put_script_version_body instead of insert on put_script_version
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into script_versions
    select
        project_id, new.path,
        (
            select coalesce(max(version), 0) + 1 from script_versions as kept
            where kept.project_id = authority.project_id and kept.path = new.path
        ),
        case when new.origin = 'found' and exists (
            select 1 from pulled_files as pulled
            where pulled.project_id = authority.project_id and pulled.path = new.path
              and pulled.digest = new.digest and subscription_id in (
                  select subscription_id from subscription_revisions
                  where project_id = authority.project_id
              )
        ) then 'pulled' else new.origin end,
        new.digest, new.size, new.written_at_ms, audit_key
    from script_authority as authority
    -- What a run wrote, or upstream offered, does not make the text before it new again.
    where coalesce(new.digest, '') <> coalesce((
        select coalesce(kept.digest, '') from script_versions as kept
        where kept.project_id = authority.project_id and kept.path = new.path
          and (kept.origin not in ('run', 'offered') or kept.origin = new.origin)
        order by version desc limit 1
    ), '');
end;

-- This routine sets the state of an edit. With no state it forgets the edit.
create view put_script_edit (path, subscription_id, state, digest, upstream) as
select null, null, null, null, null where false;

create trigger put_script_edit_body instead of insert on put_script_edit
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    delete from script_edits
    where new.state is null and path = new.path
      and project_id = (select project_id from script_authority);
    update script_edits
    set subscription_id = new.subscription_id, state = new.state,
        digest = new.digest, upstream = new.upstream, audit_key = authority.audit_key,
        is_news = case new.state
            when 'outdated' then upstream is not new.upstream
            when 'replaced' then true
            else false
        end
    from script_authority as authority
    where script_edits.project_id = authority.project_id and path = new.path;
    insert into script_edits
    select
        project_id, new.path, new.subscription_id, new.state,
        new.digest, new.upstream, audit_key, new.state = 'replaced'
    from script_authority as authority
    where new.state is not null and not exists (
        select 1 from script_edits as edit
        where edit.project_id = authority.project_id and edit.path = new.path
    );
end;

-- This routine tells the channels of what a pull met, and drops the expired versions.
create view finish_script_change (nothing_given) as
select null where false;

create trigger finish_script_change_body instead of insert on finish_script_change
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into queue_facts
    select
        project_id, kind, caption || ': ' || group_concat(path, ' '),
        json_object('subscription', caption, 'paths', substr(group_concat(path, ' '), 1, 255))
    from (select * from script_news order by path)
    join subscription_captions using (project_id, subscription_id)
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end;
