-- The ledger of pulls, with the scripts and files that each one brought.

-- Each row is a pull that brought something new, with its commit and the digest of its content.
create table pulls (
    project_id      text    not null,
    subscription_id integer not null,
    pull_no         integer not null,
    commit_id       text    not null,
    folder          text    not null,  -- among the scripts. Empty for a single file.
    content_digest  blob    not null,  -- of the commit, the files, the scripts and the switches
    script_count    integer not null,
    audit_key       integer not null,
    constraint pulls_are_consecutive primary key (project_id, subscription_id, pull_no),
    constraint commit_id_is_sha1
        check (length(cast(commit_id as blob)) = 40 and commit_id not glob '*[^0-9a-f]*'),
    constraint pull_scripts_within_limit check (script_count between 0 and 20000)
) strict, without rowid;

create index pulls_of_batch on pulls (audit_key);

create trigger pulls_guard before insert on pulls
begin
    select raise(abort, 'pulls_are_consecutive')
    where exists (select 1 from pulls where audit_key = new.audit_key) or new.pull_no <> (
        select count(*) + 1 from pulls
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('subscription.pull', 'subscription.refresh')
          and target = cast(new.subscription_id as text)
    );
    select case
        when new.content_digest = last.content_digest then raise(abort, 'pull_brings_news')
        when is_held and new.commit_id <> pinned_commit or needs_review
            and new.commit_id not in (coalesce(pinned_commit, ''), coalesce(last.commit_id, ''))
            then raise(abort, 'commit_is_approved')
        -- Before the first pull, the adopted tasks tell how many there were.
        when new.script_count = 0 and coalesce(last.script_count, (
            select count(*) from task_scripts
            where project_id = new.project_id and subscription_id = new.subscription_id
              and not archived
        )) > 1 then raise(abort, 'pull_finds_scripts')
    end
    from subscription_heads left join last_pulls as last using (project_id, subscription_id)
    where project_id = new.project_id and subscription_id = new.subscription_id;
end;

create trigger pulls_no_update before update on pulls
begin select raise(abort, 'pulls_append_only'); end;

create trigger pulls_no_delete before delete on pulls
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pulls_append_only'); end;

create table subscription_scripts (
    -- Every script that a pull has found, as its header was last read.
    project_id      text    not null,
    subscription_id integer not null,
    script          text    not null,  -- its path among the scripts
    task_id         text    not null,  -- for its task, should it need one
    name            text    not null,
    schedule        text,              -- null if it cannot be read
    last_pull_no    integer not null,
    is_default      integer not null default false,  -- it names no schedule
    constraint script_is_listed_once primary key (project_id, subscription_id, script)
) strict, without rowid;

create trigger subscription_scripts_guard before insert on subscription_scripts
begin
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull);
end;

create trigger subscription_scripts_update_guard before update on subscription_scripts
begin
    select raise(abort, 'scripts_are_kept')
    where (new.project_id, new.subscription_id, new.script)
        <> (old.project_id, old.subscription_id, old.script);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.last_pull_no)
        not in (select project_id, subscription_id, pull_no from open_pull)
      and (new.project_id, new.subscription_id, new.last_pull_no + 1, old.last_pull_no) not in (
          select project_id, subscription_id, pull_no, pull_no from pulls
          where audit_key in (select audit_key from batches_to_discard)
      );
end;

create trigger subscription_scripts_no_delete before delete on subscription_scripts
begin select raise(abort, 'scripts_are_kept'); end;

create table pulled_files (
    -- Every content that a pull has put at a path. Any other that is found there is the owner's.
    project_id      text    not null,
    subscription_id integer not null,
    path            text    not null,
    digest          text    not null,  -- git's, of the blob
    audit_key       integer not null default 0,  -- of its first pull. 0 if release 0.2.0 made that.
    constraint file_is_listed_once primary key (project_id, subscription_id, path, digest)
) strict, without rowid;

create index pulled_files_of_event on pulled_files (audit_key);

create trigger pulled_files_guard before insert on pulled_files
begin
    select raise(abort, 'file_is_listed_once') from pulled_files
    where (project_id, subscription_id, path, digest)
        = (new.project_id, new.subscription_id, new.path, new.digest);
    select raise(abort, 'write_is_in_open_batch')
    where (new.project_id, new.subscription_id, new.audit_key)
        not in (select project_id, subscription_id, audit_key from open_pull);
    select raise(abort, 'path_stays_among_the_scripts')
    where new.path glob '[/-]*' or instr('/' || new.path || '/', '/../');
end;

create trigger pulled_files_no_update before update on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

create trigger pulled_files_no_delete before delete on pulled_files
begin select raise(abort, 'pulled_files_append_only'); end;

create trigger runs_note_their_commit after update of state on runs
when new.state = 'running' and old.state = 'queued' and exists (select 1 from pulls)
begin
    update runs set commit_id = (
        select commit_id
        from task_subscriptions join pull_history using (project_id, subscription_id)
        where task_key = new.task_key order by pull_no desc limit 1
    )
    where run_id = new.run_id;
end;

-- The trigger above writes a run's commit just after the start, so one write must get through.
create trigger runs_keep_their_commit before update of commit_id on runs
when new.commit_id is not old.commit_id
begin
    select raise(abort, 'run_keeps_its_facts')
    where old.state <> 'running' or old.commit_id is not null or not exists (
        select 1 from task_subscriptions join pulls using (project_id, subscription_id)
        where task_key = new.task_key and commit_id = new.commit_id
    );
end;

create trigger pulls_tell after insert on change_sets
begin
    insert into queue_facts
    select
        project_id, 'pull_changed_tasks',
        printf('%s: %d added, %d retired: %s', caption, added + restored, retired, paths),
        json_object(
            'subscription', caption, 'added', added + restored, 'retired', retired, 'paths', paths,
            'schedules', json((
                select json_group_object(schedule_from, json(facts)) from schedule_news
                where audit_key = new.audit_key
            ))
        )
    from pull_history join subscription_captions using (project_id, subscription_id), (
        select group_concat(sign || script, ' ') as paths from (
            select script, case change
                when 'archive' then '-' when 'add' then '+' when 'restore' then '+' else '~'
            end as sign
            from pull_changes
            where audit_key = new.audit_key
              and (change not in ('recognise', 'move') or schedule_from is not null)
            limit 10
        )
    )
    where audit_key = new.audit_key and paths is not null;
end;

-- This view shows each pull, with who made it, when, and how many tasks it added, retired and
-- restored.
create view pull_history as
select
    pull.*, event.subject_id as pulled_by, event.occurred_at_ms as pulled_at_ms,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'add')
        as added,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'archive')
        as retired,
    (select count(*) from pull_changes where audit_key = pull.audit_key and change = 'restore')
        as restored
from pulls as pull join attributed_events as event using (audit_key)
where exists (select 1 from change_sets where audit_key = pull.audit_key);

-- This view shows the newest pull of each subscription.
create view last_pulls as
select * from pull_history as pull
where pull_no = (
    select max(pull_no) from pull_history
    where project_id = pull.project_id and subscription_id = pull.subscription_id
);

-- This view shows the pull of the open change set, if it has one.
create view open_pull as
select pull.*, operation from open_batch join pulls as pull using (audit_key);

-- This view shows every script that pulls have found.
create view script_history as
select * from subscription_scripts;

-- This view shows every path and digest that pulls have written.
create view pulled_file_history as
select * from pulled_files;

-- This view lists the scripts whose tasks were retired since the files were last known to be in
-- place, and still are.
create view scripts_to_remove as
select project_id, subscription_id, script
from pulls as pull cross join pull_changes using (audit_key)
where change = 'archive' and audit_key in (select audit_key from change_sets) and pull_no > (
    select coalesce(max(pull_no), 0) from pull_attempts
    where project_id = pull.project_id and subscription_id = pull.subscription_id
) and (
    select archived from task_scripts
    where project_id = pull.project_id and task_id = pull_changes.task_id
);
