-- What stays of a script's version that retention drops, and of an edit that changes or ends.
-- Checkpoints cover these rows, which hold no text. Only the triggers here write them.

-- Each row was one of script_versions, until it expired.
create table dropped_script_versions (
    project_id    text    not null,
    path          text    not null,
    version       integer not null,
    origin        text    not null,
    digest        text,
    size          integer,
    written_at_ms integer,
    audit_key     integer not null,
    dropping_key  integer not null,  -- the audit key of the change that dropped it
    constraint dropped_version_fills_its_gap primary key (project_id, path, version)
) strict, without rowid;

create index dropped_script_versions_of_event on dropped_script_versions (audit_key);
create index dropped_script_versions_by_dropping on dropped_script_versions (dropping_key);

-- Each row is one state of a row of script_edits. One with no state says that it was forgotten.
create table script_edit_revisions (
    project_id      text    not null,
    path            text    not null,
    revision        integer not null,
    subscription_id integer,
    state           text,
    digest          text,
    upstream        text,
    audit_key       integer not null,
    constraint edit_revisions_follow_the_edit primary key (project_id, path, revision)
) strict, without rowid;

create index script_edit_revisions_of_event on script_edit_revisions (audit_key);

create trigger script_versions_note_their_dropping after delete on script_versions
begin
    insert into dropped_script_versions
    select
        old.project_id, old.path, old.version, old.origin, old.digest, old.size, old.written_at_ms,
        old.audit_key, audit_key
    from script_authority;
end;

-- Only a version that has gone, and that a later one follows. The trigger above fills each such gap
-- at once, which leaves none for anyone else.
create trigger dropped_script_versions_guard before insert on dropped_script_versions
begin
    select raise(abort, 'dropped_version_fills_its_gap')
    where new.version < 1 or (new.version = (
        select min(version) from script_versions
        where project_id = new.project_id and path = new.path and version >= new.version
    )) is not false or exists (
        select 1 from dropped_script_versions
        where project_id = new.project_id and path = new.path and version = new.version
    );
end;

create trigger dropped_script_versions_no_update before update on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

create trigger dropped_script_versions_no_delete before delete on dropped_script_versions
begin select raise(abort, 'dropped_script_versions_append_only'); end;

-- This routine appends what an edit has become. The three triggers below call it.
create view note_script_edit (project_id, path) as
select null, null where false;

create trigger note_script_edit_body instead of insert on note_script_edit
begin
    insert into script_edit_revisions
    select
        new.project_id, new.path,
        (
            select coalesce(max(revision), 0) + 1 from script_edit_revisions
            where project_id = new.project_id and path = new.path
        ),
        subscription_id, state, digest, upstream, authority.audit_key
    from script_authority as authority
    left join script_edits as edit on edit.project_id = new.project_id and edit.path = new.path;
end;

create trigger script_edits_note_their_start after insert on script_edits
begin insert into note_script_edit values (new.project_id, new.path); end;

create trigger script_edits_note_their_change after update on script_edits
begin
    insert into note_script_edit select old.project_id, old.path union select new.project_id, new.path;
end;

create trigger script_edits_note_their_end after delete on script_edits
begin insert into note_script_edit values (old.project_id, old.path); end;

create trigger script_edit_revisions_guard before insert on script_edit_revisions
begin
    select raise(abort, 'edit_revisions_follow_the_edit')
    where (new.subscription_id, new.state, new.digest, new.upstream) is not (
        select subscription_id, state, digest, upstream from script_edits
        where project_id = new.project_id and path = new.path
    ) or new.audit_key is not (select audit_key from script_authority) or new.revision <> (
        select coalesce(max(revision), 0) + 1 from script_edit_revisions
        where project_id = new.project_id and path = new.path
    );
end;

create trigger script_edit_revisions_no_update before update on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

create trigger script_edit_revisions_no_delete before delete on script_edit_revisions
begin select raise(abort, 'script_edit_revisions_append_only'); end;

-- This view is a part of store_faults. A monitor reads that, so no item names a script.
create view script_faults (fault, item) as
with every_version as not materialized (
    select project_id, path, version, origin from script_versions
    union all
    select project_id, path, version, origin from dropped_script_versions
)
-- As in expired_script_versions, at the time of the dropping. An event is dated a moment before
-- its statements read the clock, so an hour is taken off the time that a version is kept.
select 'script_version_dropped_early', coalesce(written.event_id, gone.project_id)
from dropped_script_versions as gone
left join audit_events as written on written.audit_key = gone.audit_key
left join audit_events as dropping on dropping.audit_key = gone.dropping_key
where (
    dropping.operation in ('script.write', 'script.replace', 'script.keep')
    and written.occurred_at_ms < dropping.occurred_at_ms
        - (select kept_ms - 3600000 from script_limits)
    and (
        select iif(origin = 'run', most_run_versions, most_versions) from script_limits
    ) <= (select count(*) from (
        select 1 from every_version
        where project_id = gone.project_id and path = gone.path and version > gone.version
          and (origin = 'run') = (gone.origin = 'run')
        limit (select most_versions from script_limits)
    ))
) is not true
union all
select 'script_edit_differs', project_id
from script_edits as edit
where state in ('kept', 'outdated') and not exists (
    select 1 from script_versions
    where digest = edit.digest and project_id = edit.project_id and path = edit.path
)
union all
select 'script_edit_differs', project_id
from (
    select project_id, path from script_edits union select project_id, path from script_edit_revisions
) as touched
where (
    select subscription_id, state, digest, upstream from script_edits
    where project_id = touched.project_id and path = touched.path
) is not (
    select subscription_id, state, digest, upstream from script_edit_revisions
    where project_id = touched.project_id and path = touched.path order by revision desc limit 1
);
