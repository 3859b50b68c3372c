-- Following the panel: a change set of task.follow takes its later edits and deletions. After each
-- put_task, follow_row notes how the row stood, so that the next comparison can tell the panel's
-- edits from the owner's.

create table followed_rows (
    task_key           bigint  not null,
    revision           integer not null,
    source_digest      bytea,
    field_digests_json text    not null,
    is_gone            boolean not null,
    constraint row_is_followed_once primary key (task_key, revision),
    constraint followed_digest_is_sha256 check (length(source_digest) = 32),
    constraint field_digests_are_an_object
        check (jsonb_typeof(field_digests_json::jsonb) = 'object')
);
comment on table followed_rows is
    'Each row says how the panel''s row stood when a revision followed it.';
comment on column followed_rows.source_digest is
    'This is the digest of the panel''s row. It is null if the row is gone, or was taken only in '
    'part.';
comment on column followed_rows.field_digests_json is
    'This object maps each field''s name to a digest, so it holds no command.';

create function followed_rows_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from task_revisions
        where task_key = new.task_key and revision = new.revision
          and audit_key = (select audit_key from open_batch where operation = 'task.follow')
    );
    perform refuse('followed_task_was_adopted')
    where not exists (select from legacy_adoption_tasks where task_key = new.task_key);
    perform refuse('only_a_lost_row_archives') from task_states
    where task_key = new.task_key and revision = new.revision and archived <> new.is_gone;
    return null;
end $$;
comment on function followed_rows_guard is
    'This guard lets a panel row be noted only for an adopted task that the open task.follow '
    'change set revised. The task must be archived exactly if the row is gone.';

create trigger guard after insert on followed_rows
for each row execute function followed_rows_guard();

create trigger append_only before update or delete or truncate on followed_rows
execute function refuse_change();

create function change_sets_note_followed_rows() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if (select operation from audit_events where audit_key = new.audit_key) = 'task.follow' then
        perform refuse('follow_notes_every_row') from task_revisions as task
        where audit_key = new.audit_key and not exists (
            select from followed_rows
            where task_key = task.task_key and revision = task.revision offset 0
        );
    end if;
    return null;
end $$;
comment on function change_sets_note_followed_rows is
    'This guard refuses to seal a task.follow change set unless each of its task revisions has a '
    'row in followed_rows.';

create trigger notes_followed_rows after insert on change_sets
for each row execute function change_sets_note_followed_rows();

create function follow_row(
    task_id text, source_digest bytea, field_digests_json text, is_gone boolean
) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    insert into followed_rows
    select task_key, revision, $2, $3, $4
    from tasks as head
    where project_id = (select project_id from open_batch) and head.task_id = $1;
    perform refuse('write_is_in_open_batch') where not found;
end $$;
comment on function follow_row is
    'This routine notes how the panel''s row stood, for the task revision that the open change '
    'set has just written.';

create view known_rows with (security_barrier) as
select
    origin.task_key, origin.project_id, origin.task_id, origin.legacy_id, origin.legacy_created_at,
    case
        when noted.task_key is null then origin.source_digest
        else encode(noted.source_digest, 'hex')
    end as source_digest,
    noted.field_digests_json, coalesce(noted.is_gone, false) as is_gone,
    (
        select archived from task_states
        where task_key = origin.task_key order by revision desc limit 1
    ) as archived
from task_provenance as origin
left join lateral (
    select * from followed_rows where task_key = origin.task_key order by revision desc limit 1
) as noted on true;
comment on view known_rows is
    'This view shows each adopted row as it was last followed. Until it is followed, it is as in '
    'its task''s first revision.';

create view adopted_definitions with (security_barrier) as
select
    task_key, revision, name, enabled, labels_json, spec_json,
    (
        select coalesce(json_agg(json_build_array(enabled, spec_json) order by trigger_no), '[]')
        from trigger_revisions where task_key = task.task_key and task_revision = task.revision
    )::text as triggers_json,
    is_current
from task_history as task
where exists (select from legacy_adoption_tasks where task_key = task.task_key);
comment on view adopted_definitions is
    'This view shows the revisions of adopted tasks. triggers_json is as put_task takes it.';

create view task_origins as
select task_key, revision, exists (
    select from task_revisions as earlier
    join execution_revisions as theirs using (execution_key)
    where earlier.task_key = task.task_key and earlier.revision <= task.revision
      and theirs.work_dir is not distinct from ours.work_dir and (
          theirs.command = ours.command
          -- With its first hook a script is stored as a line, and without its last as a script.
          or theirs.kind <> ours.kind
          and coalesce(theirs.before_hook, theirs.after_hook, ours.before_hook, ours.after_hook) <> ''
          and 1 in (
              strpos(ours.command || ' ', 'task ' || theirs.command || ' '),
              strpos(theirs.command || ' ', 'task ' || ours.command || ' ')
          )
      )
      and (select operation from audit_events where audit_key = earlier.audit_key)
          in ('task.adopt', 'task.follow')
) as is_as_adopted
from task_revisions as task join execution_revisions as ours using (execution_key);
comment on view task_origins is
    'This view says whether each revision of a task has a line and a work folder that a panel '
    'once had. Only such a task keeps the panel''s ways with a missing folder and '
    'with spare words, and only its .sh or its shell line is spared the Project''s time limit.';
