-- What stays of a script's version that retention drops, and of an edit that changes or ends.
-- Checkpoints cover these rows, which hold no text. Only the triggers here write them.

create table dropped_script_versions (
    project_id    text    collate "C" not null,
    path          text    collate "C" not null,
    version       integer not null,
    origin        text    not null,
    digest        text    collate "C",
    size          integer,
    written_at_ms bigint,
    audit_key     bigint  not null,
    dropping_key  bigint  not null,
    constraint dropped_version_fills_its_gap primary key (project_id, path, version)
);
comment on table dropped_script_versions is 'Each row was one of script_versions, until it expired.';
comment on column dropped_script_versions.dropping_key is 'The audit key of the change that dropped it.';

create index dropped_script_versions_of_event on dropped_script_versions (audit_key);
create index dropped_script_versions_by_dropping on dropped_script_versions (dropping_key);

create table script_edit_revisions (
    project_id      text    collate "C" not null,
    path            text    collate "C" not null,
    revision        integer not null,
    subscription_id bigint,
    state           text,
    digest          text    collate "C",
    upstream        text    collate "C",
    audit_key       bigint  not null,
    constraint edit_revisions_follow_the_edit primary key (project_id, path, revision)
);
comment on table script_edit_revisions is
    'Each row is one state of a row of script_edits. One with no state says that it was forgotten.';

create index script_edit_revisions_of_event on script_edit_revisions (audit_key);

create function note_dropped_version() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into dropped_script_versions select old.*, audit_key from script_authority;
    return null;
end $$;
comment on function note_dropped_version is 'This trigger keeps the row of a version that is dropped.';

create trigger note_dropping after delete on script_versions
for each row execute function note_dropped_version();

create function dropped_script_versions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('dropped_version_fills_its_gap')
    where new.version < 1 or (new.version = (
        select min(version) from script_versions
        where project_id = new.project_id and path = new.path and version >= new.version
    )) is not false;
    return new;
end $$;
comment on function dropped_script_versions_guard is
    'This guard takes only a version that has gone, and that a later one follows. The trigger '
    'fills each such gap at once, which leaves none for anyone else.';

create trigger guard before insert on dropped_script_versions
for each row execute function dropped_script_versions_guard();

create trigger append_only before update or delete or truncate on dropped_script_versions
execute function refuse_change();

create function note_script_edit() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into script_edit_revisions
    select
        project_id, path,
        (
            select coalesce(max(revision), 0) + 1 from script_edit_revisions
            where project_id = touched.project_id and path = touched.path
        ),
        subscription_id, state, digest, upstream, (select audit_key from script_authority)
    from (select old.project_id, old.path union select new.project_id, new.path) as touched
    left join script_edits using (project_id, path)
    where path is not null;
    return null;
end $$;
comment on function note_script_edit is 'This trigger appends what an edit has become.';

create trigger note_revision after insert or update or delete on script_edits
for each row execute function note_script_edit();

create function script_edit_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('edit_revisions_follow_the_edit')
    from (select new.project_id, new.path) as touched
    left join script_edits as edit using (project_id, path)
    where (edit.subscription_id, edit.state, edit.digest, edit.upstream)
            is distinct from (new.subscription_id, new.state, new.digest, new.upstream)
       or new.audit_key is distinct from (select audit_key from script_authority)
       or new.revision <> (
           select coalesce(max(revision), 0) + 1 from script_edit_revisions
           where project_id = new.project_id and path = new.path
       );
    return new;
end $$;
comment on function script_edit_revisions_guard is
    'This guard checks that a revision comes next under the current change, and says what the edit is.';

create trigger guard before insert on script_edit_revisions
for each row execute function script_edit_revisions_guard();

create trigger append_only before update or delete or truncate on script_edit_revisions
execute function refuse_change();

create view script_faults (fault, item) as
with every_version as not materialized (
    select project_id, path, version, origin from script_versions
    union all
    select project_id, path, version, origin from dropped_script_versions
)
-- As in expired_script_versions, at the time of the dropping. An event is dated a moment before
-- its statements read the clock, so an hour is taken off the time that a version is kept.
select 'script_version_dropped_early', coalesce(written.event_id::text, gone.project_id)
from dropped_script_versions as gone
left join audit_events as written on written.audit_key = gone.audit_key
left join audit_events as dropping on dropping.audit_key = gone.dropping_key
where (
    dropping.operation in ('script.write', 'script.replace', 'script.keep')
    and written.occurred_at_ms < dropping.occurred_at_ms
        - (select kept_ms - 3600000 from script_limits)
    and (
        select case origin when 'run' then most_run_versions else most_versions end from script_limits
    ) <= (select count(*) from (
        select from every_version
        where project_id = gone.project_id and path = gone.path and version > gone.version
          and (origin = 'run') = (gone.origin = 'run')
        order by version limit (select most_versions from script_limits)
    ) as newer)
) is not true
union all
select 'script_edit_differs', project_id
from script_edits as edit
where state in ('kept', 'outdated') and not exists (
    select from script_versions
    where digest = edit.digest and project_id = edit.project_id and path = edit.path
)
union all
select 'script_edit_differs', project_id
from script_edits as edit
full join (
    select distinct on (project_id, path) * from script_edit_revisions
    order by project_id, path, revision desc
) as newest using (project_id, path)
where (edit.subscription_id, edit.state, edit.digest, edit.upstream)
    is distinct from (newest.subscription_id, newest.state, newest.digest, newest.upstream);
comment on view script_faults is
    'This view is a part of store_faults. A monitor reads that view, so no item names a script.';
