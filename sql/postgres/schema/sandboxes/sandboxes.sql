-- Sandboxes: which one a task runs in, and what the token of such a run may touch.
--
--   subscription/ID   the scripts of a subscription, with the variables that it was granted
--   task/NUMBER       one task that its owner shut in, likewise
--   project           every other task of a Project that is not the store's first
--
-- A task's label cronledger/sandbox is `own` to shut it in, `none` to let it out, or the sandbox
-- of the script that wrote it.

create view first_project as
select project_id from role_bindings order by audit_key limit 1;
comment on view first_project is
    'This view has one row: the Project that was created first. Its admins answer for the node.';

create view node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);
comment on view node_admins is 'This view lists who may let code out of a Project''s sandbox.';

create view subscription_places as
with parts as (
    select
        project_id, subscription_id, revision, audit_key, url, branch,
        kind is not distinct from 'file' as is_file,
        substring(path from '([^/:.]*)/[^/]*$') as owner, substring(path from '[^/]*$') as name
    from subscription_revisions,
        rtrim(case when url like '%/%' then url else replace(url, ':', '/') end, '/') as path
    where url is not null and coalesce(branch, '') not like '%..%'
),
claims as materialized (
    select
        project_id, subscription_id, revision, audit_key, url, is_file,
        case when is_file then 'raw_' || owner || '_' || name else concat_ws(
            '_', owner, regexp_replace(name, '(.)[.][^.]*$', '\1'), nullif(branch, '')
        ) end as panel_place,
        -- When it was given this URL, or was added again with it.
        case when is_file then (
            select min(audit_key) from subscription_revisions
            where project_id = parts.project_id and subscription_id = parts.subscription_id
              and url = parts.url and revision > (
                  select coalesce(max(revision), 0) from subscription_revisions
                  where project_id = parts.project_id and subscription_id = parts.subscription_id
                    and removed and revision < parts.revision
              )
        ) end as since_key
    from parts
)
select
    project_id, subscription_id, revision, audit_key, is_file, panel_place,
    case when is_file and exists (
        select from claims as other
        where project_id = claim.project_id and panel_place = claim.panel_place
          and subscription_id <> claim.subscription_id and url <> claim.url
          and (audit_key, subscription_id) < (claim.since_key, claim.subscription_id)
    ) and not exists (
        -- One that has pulled under the panel's name, as every one did in 0.2.0, keeps it.
        select from subscription_scripts join pulls using (project_id, subscription_id)
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and script = panel_place and pull_no = last_pull_no and pulls.audit_key > since_key
    ) then 'raw_' || subscription_id || substr(panel_place, 4) else panel_place end as place,
    not exists (
        select from subscription_revisions
        where project_id = claim.project_id and subscription_id = claim.subscription_id
          and revision > claim.revision
    ) as is_newest
from claims as claim;
comment on view subscription_places is
    'This view gives the folder or the single file, among the scripts, of each revision of each '
    'subscription. The name is made from the URL as the panel makes it. A single file whose name '
    'another URL had first gets its subscription''s id as well.';

create view sandbox_places as
with claims as materialized (select * from subscription_places),
holders as materialized (
    select * from (
        select *, row_number() over (
            partition by project_id, place
            order by is_file and not is_there, audit_key, subscription_id
        ) as turn
        from (
            select *, count(*) filter (where is_newest)
                over (partition by project_id, place, subscription_id) > 0 as is_there
            from claims
        ) as judged
    ) as ranked
    where turn = 1
)
select project_id, place, is_file, 'subscription/' || coalesce((
    select first.subscription_id from claims join holders as first using (project_id, place)
    where project_id = holder.project_id and claims.subscription_id = holder.subscription_id
      and not claims.is_file and not holder.is_file
    order by claims.revision limit 1
), subscription_id) as sandbox
from holders as holder;
comment on view sandbox_places is
    'This view gives each place its sandbox. A folder has that of the first subscription that had '
    'it, which brings along the sandbox of its own first folder. That stays so when it moves or '
    'is removed, since files may stay. A single file goes to the first subscription that still '
    'has it.';

create view subscription_sandboxes with (security_barrier) as
select project_id, subscription_id, sandbox, place
from subscription_heads
join subscription_places using (project_id, subscription_id, revision)
join sandbox_places using (project_id, place)
where project_id = any ((select projects_with_readable_grants())::text[]);
comment on view subscription_sandboxes is
    'This view gives each subscription its sandbox. Two that pull into one folder share it.';

create view sandboxed_projects as
select project_id from projects
where project_id not in (select project_id from first_project)
  and (project_id, 'project') not in (select project_id, holder from trusted_holders);
comment on view sandboxed_projects is
    'This view lists the Projects whose own tasks run in a sandbox.';

create view execution_words as
select execution_key, line ~ '[;&|<>`$(\n]' as needs_a_shell, replace(
    regexp_replace(
        ' ' || line || ' ' || coalesce(work_dir || '/', ''), '[''";&|()<`\t\n]', ' ', 'g'
    ), '/', '/ '
) as words
from execution_revisions join execution_lines using (execution_key);
comment on view execution_words is
    'This view gives each execution''s line and work folder as words between spaces, with a word '
    'ending after each slash.';

create view task_folders as
select task_key, revision, (
    select sandbox
    from (
        select
            sandbox, place, is_file, ' ' || replace(place, '/', '/ ') as word,
            -- In the owner's line of several commands, each `task` finds its script's sandbox.
            case when needs_a_shell and sandbox not in (
                select 'subscription/' || subscription_id from task_subscriptions
                where task_key = task.task_key and subscription_id is not null
            ) then replace(words, ' task ' || place, ' ') else words end as words
        from execution_words, sandbox_places
        where execution_key = task.execution_key and project_id = task.project_id
          -- `ql` works only outside a sandbox. The node sandboxes what the line runs next.
          and words not like ' task ql %' and words not like ' ql %'
    ) as candidates
    where strpos(words, word || '/') > 0
       or strpos(words, word || ' ') > 0 and (is_file or words like '% cd %')
       -- Its checkout: the folder itself in $dir_repo, or the file in $dir_raw, with no raw_.
       or strpos(replace(words, '}', ''), 'repo/' || word || ' ') > 0
       or is_file and strpos(words, 'raw') > 0 and strpos(words, ' ' || substr(place, 5) || ' ') > 0
    order by length(place) desc, place limit 1
) as sandbox
from task_revisions as task;
comment on view task_folders is
    'This view gives each revision of a task the sandbox whose place its line or its work folder '
    'names, or null.';

create view task_sandboxes as
select task_key, revision, project_id, coalesce(
    (
        select sandbox from (
            select case
                when label = 'none' then null
                when label like 'subscription/%' then label
                else coalesce(
                    (
                        select sandbox from task_folders
                        where task_key = task.task_key and revision = task.revision
                    ),
                    (
                        select 'task/' || number from task_numbers
                        where task_key = task.task_key and label is not null
                    )
                )
            end as sandbox
            limit 1  -- so that it is worked out once
        ) as chosen
        where (task.project_id, sandbox) not in (select project_id, holder from trusted_holders)
    ),
    (select 'project' from sandboxed_projects where project_id = task.project_id)
) as sandbox
from (select *, labels_json::jsonb ->> 'cronledger/sandbox' as label from task_revisions) as task;
comment on view task_sandboxes is
    'This view gives each revision of a task the sandbox that it would run in now, or null.';

create function sandbox_of(task_key bigint, revision integer) returns text
language plpgsql stable set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan as $$
begin
    return (
        select sandbox from task_sandboxes as task where task.task_key = $1 and task.revision = $2
    );
end $$;
comment on function sandbox_of is
    'This function reads task_sandboxes for one revision. PL/pgSQL keeps the plan, which takes '
    'far longer to make than to run.';

create view current_task_sandboxes with (security_barrier) as
select project_id, task_key, sandbox
from tasks join task_sandboxes using (task_key, revision, project_id)
where project_id = any (array(table readable_projects));
comment on view current_task_sandboxes is 'This view gives each task''s sandbox, or null.';

create view sandbox_overview with (security_barrier) as
select *, exists (
    select from pull_attempts
    where project_id = box.project_id and 'subscription/' || subscription_id = box.sandbox
      and finished_at_ms is null and state = 'running'
) as is_being_pulled,
(project_id, sandbox) in (select project_id, holder from trusted_holders) as is_trusted
from sandbox_places as box
where project_id = any ((select projects_with_readable_grants())::text[]);
comment on view sandbox_overview is
    'This view lists the places of each Project''s sandboxes, and how each stands.';

create view project_sandboxes with (security_barrier) as
select
    project_id, project_id in (select project_id from sandboxed_projects) as is_sandboxed,
    (select project_id from first_project) as first_project_id,
    (
        select secret_ref from current_secrets
        where project_id = project.project_id and kind = 'grant'
    ) as key_ref,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    project_id in (select project_id from channels) as has_a_channel
from projects as project
where project_id = any ((select projects_with_readable_grants())::text[]);
comment on view project_sandboxes is
    'This view tells a node how to shut in each Project''s scripts, and which secret has the key '
    'of its grants.';

create view narrow_subjects as
select subject_id, project_id, sandbox as holder from run_subjects where sandbox <> 'project'
union all
select subject_id, project_id, 'app/' || client_id from current_apps as app
where exists (
    select 1 from grant_revisions
    where project_id = app.project_id and holder = 'app/' || app.client_id
);
comment on view narrow_subjects is
    'This view lists the runs and apps that see only the variables of one holder of grants.';

create view own_holder with (security_barrier) as
select holder from narrow_subjects where subject_id = (select acting_subject());
comment on view own_holder is
    'This view has a row if the acting subject sees only the variables of one holder of grants, '
    'and names that holder.';

create view writing_sandbox as
select audit_key, operation, sandbox
from current_authority join run_subjects using (subject_id) where sandbox <> 'project';
comment on view writing_sandbox is
    'This view has a row if the newest write is a sandboxed script''s, with its sandbox.';

create function change_sets_stay_in_their_sandbox() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer join task_revisions using (audit_key)
        where operation in ('task.add', 'task.edit')
              and labels_json::jsonb ->> 'cronledger/sandbox' is distinct from writer.sandbox
           or revision > 1 and sandbox_of(task_key, revision - 1) is distinct from writer.sandbox;
    end if;
    return new;
end $$;
comment on function change_sets_stay_in_their_sandbox is
    'This guard lets a sandboxed script change only its sandbox''s tasks. What it adds or edits '
    'must bear that sandbox''s label, so that no line of its own can lead out.';

create trigger in_its_sandbox before insert on change_sets
for each row execute function change_sets_stay_in_their_sandbox();

create function require_own_tasks(task_keys bigint[]) returns void
language plpgsql set search_path = ql3, pg_temp as $$
begin
    if exists (select from current_authority where subject_id like 'run/%') then
        perform refuse('script_stays_in_its_sandbox')
        from writing_sandbox as writer, tasks
        where task_key = any (task_keys)
          and sandbox_of(task_key, revision) is distinct from writer.sandbox;
    end if;
end $$;
comment on function require_own_tasks is
    'This routine refuses a sandboxed script that starts or stops a task of another sandbox.';

create function require_a_node_admin() returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse('only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in (table node_admins);
$$;
comment on function require_a_node_admin is
    'This routine refuses an allowed event in a sandboxed Project, unless its subject is an admin '
    'of the first Project too. It guards what runs, or reads, with the node''s own rights.';

create function local_sources_need_a_node_admin() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform require_a_node_admin() where new.url is distinct from (
        select url from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    return null;
end $$;
comment on function local_sources_need_a_node_admin is
    'This guard keeps a sandboxed Project from pulling the node''s own files, such as its '
    'keyring.';

create trigger local_source after insert on subscription_revisions
for each row when (new.url ilike 'file:%') execute function local_sources_need_a_node_admin();

create view sandbox_scopes (scope, sandboxes) as
values ('envs', '%'), ('envs-write', '%'), ('system', '%'), ('crons', 'subscription/%');
comment on view sandbox_scopes is
    'This view lists the scopes that a sandboxed script keeps, of those in the setting '
    'script-scopes. A task''s sandbox has the files that its line names, so it may edit no task.';
