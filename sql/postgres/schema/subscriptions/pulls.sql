-- The ledger of pulls, with the scripts and files that each one brought.

create table pulls (
    project_id      text    collate "C" not null,
    subscription_id bigint  not null,
    pull_no         integer not null,
    commit_id       text    not null,
    folder          text    collate "C" not null,
    content_digest  bytea   not null,
    script_count    integer not null,
    audit_key       bigint  not null,
    constraint pulls_are_consecutive primary key (project_id, subscription_id, pull_no),
    constraint commit_id_is_sha1 check (commit_id ~ '^[0-9a-f]{40}$'),
    constraint pull_scripts_within_limit check (script_count >= 0 and script_count <= 20000)
);
comment on table pulls is
    'Each row is a pull that brought something new, with its commit and the digest of its '
    'content.';
comment on column pulls.folder is
    'This is the subscription''s folder among the scripts. It is empty for a single file.';
comment on column pulls.content_digest is
    'This digest covers the commit, the files, the scripts and the switches.';

create index pulls_of_batch on pulls (audit_key);

create function pulls_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('pulls_are_consecutive')
    where exists (select from pulls where audit_key = new.audit_key) or new.pull_no <> (
        select count(*) + 1 from pulls
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    perform refuse('write_is_in_open_batch')
    where not exists (
        select from open_batch
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('subscription.pull', 'subscription.refresh')
          and target = new.subscription_id::text
    );
    perform refuse(broken)
    from subscription_heads left join last_pulls as last using (project_id, subscription_id),
    lateral (values (case
        when new.content_digest = last.content_digest then 'pull_brings_news'
        when is_held and new.commit_id <> pinned_commit or needs_review
            and new.commit_id not in (coalesce(pinned_commit, ''), coalesce(last.commit_id, ''))
            then 'commit_is_approved'
        -- Before the first pull, the adopted tasks tell how many there were.
        when new.script_count = 0 and coalesce(last.script_count, (
            select count(*) from task_scripts
            where project_id = new.project_id and subscription_id = new.subscription_id
              and not archived
        )) > 1 then 'pull_finds_scripts'
    end)) as judged (broken)
    where project_id = new.project_id and subscription_id = new.subscription_id
      and broken is not null;
    return new;
end $$;
comment on function pulls_guard is
    'This guard checks that a pull comes next in order, is in its subscription''s open change '
    'set, brings something new and has a commit that may be pulled.';

create trigger guard before insert on pulls
for each row execute function pulls_guard();

create trigger append_only before update or delete or truncate on pulls
execute function refuse_change();

create table subscription_scripts (
    project_id      text    collate "C" not null,
    subscription_id bigint  not null,
    script          text    collate "C" not null,
    task_id         text    collate "C" not null,
    name            text    not null,
    schedule        text,
    last_pull_no    integer not null,
    is_default      boolean not null default false,
    constraint script_is_listed_once primary key (project_id, subscription_id, script)
);
comment on table subscription_scripts is
    'Each row is a script that a pull has found, as its header was last read.';
comment on column subscription_scripts.script is 'Its path among the scripts.';
comment on column subscription_scripts.task_id is
    'The script''s task gets this id, if a pull adds one.';
comment on column subscription_scripts.schedule is
    'This is the schedule in the script''s header, or the default. It is null if the header''s '
    'cannot be read.';
comment on column subscription_scripts.is_default is
    'This is true if the script names no schedule.';

create function subscription_scripts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from written
    where (project_id, subscription_id, last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
    return null;
end $$;
comment on function subscription_scripts_guard is
    'This guard lets a subscription''s scripts be written only by its open pull.';

create trigger guard after insert on subscription_scripts referencing new table as written
execute function subscription_scripts_guard();

create trigger update_guard after update on subscription_scripts referencing new table as written
execute function subscription_scripts_guard();

create trigger keeps_its_name before update on subscription_scripts
for each row when (
    (new.project_id, new.subscription_id, new.script)
        <> (old.project_id, old.subscription_id, old.script)
) execute function refuse_change('scripts_are_kept');

create trigger kept before delete or truncate on subscription_scripts
execute function refuse_change('scripts_are_kept');

create table pulled_files (
    project_id      text   collate "C" not null,
    subscription_id bigint not null,
    path            text   collate "C" not null,
    digest          text   collate "C" not null,
    audit_key       bigint not null default 0,
    constraint file_is_listed_once primary key (project_id, subscription_id, path, digest),
    constraint path_stays_among_the_scripts check (path !~ '^[/-]|(^|/)\.\.(/|$)')
);
comment on table pulled_files is
    'Each row is a content that a pull has put at a path. Any other that is found there is the '
    'owner''s.';
comment on column pulled_files.digest is 'This is git''s digest of the blob.';
comment on column pulled_files.audit_key is
    'This is the event of the pull that first brought the file. It is 0 if release 0.2.0 pulled '
    'it.';

create index pulled_files_of_event on pulled_files (audit_key);

create function pulled_files_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from added
    where (project_id, subscription_id, audit_key)
        not in (select project_id, subscription_id, audit_key from open_pull);
    return null;
end $$;
comment on function pulled_files_guard is
    'This guard lets a subscription''s files be recorded only by its open pull.';

create trigger guard after insert on pulled_files referencing new table as added
execute function pulled_files_guard();

create trigger append_only before update or delete or truncate on pulled_files
execute function refuse_change();

create function runs_note_their_commit() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    new.commit_id := (
        select commit_id from task_subscriptions join pulls using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    );
    return new;
end $$;
comment on function runs_note_their_commit is
    'This trigger records in a starting run the commit that its task''s subscription last pulled.';

create trigger note_commit before update of state on runs
for each row when (old.state = 'queued' and new.state = 'running')
execute function runs_note_their_commit();

create view last_pulls as
select distinct on (project_id, subscription_id) * from pulls
order by project_id, subscription_id, pull_no desc;
comment on view last_pulls is 'This view shows the newest pull of each subscription.';

create view open_pull as
select pull.*, mutation_id from open_batch join pulls as pull using (audit_key);
comment on view open_pull is 'This view shows the pull of the open change set, if it has one.';

create view script_history with (security_barrier) as
select * from subscription_scripts where project_id = any ((select projects_to_pull())::text[]);
comment on view script_history is
    'This view shows every script that pulls have found, for the subscriptions that the caller '
    'may read.';

create view pulled_file_history with (security_barrier) as
select * from pulled_files where project_id = any ((select projects_to_pull())::text[]);
comment on view pulled_file_history is
    'This view shows every path and digest that pulls have written, for the subscriptions that '
    'the caller may read.';

create view pull_history with (security_barrier) as
select pull.*, event.subject_id as pulled_by, event.occurred_at_ms as pulled_at_ms, counted.*
from pulls as pull join attributed_events as event using (audit_key), lateral (
    select
        count(*) filter (where change = 'add') as added,
        count(*) filter (where change = 'archive') as retired,
        count(*) filter (where change = 'restore') as restored
    from pull_changes where audit_key = pull.audit_key
) as counted
where pull.project_id = any ((select projects_to_pull())::text[]);
comment on view pull_history is
    'This view shows each pull, with who made it, when, and how many tasks it added, retired and '
    'restored.';

create view scripts_to_remove as
select project_id, subscription_id, script from pull_change_history as pull
where change = 'archive' and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) and (
    select archived from task_scripts where project_id = pull.project_id and task_id = pull.task_id
);
comment on view scripts_to_remove is
    'This view lists the scripts whose tasks were retired since the files were last known to be '
    'in place, and still are.';
