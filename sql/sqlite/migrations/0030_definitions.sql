-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

drop trigger begin_library_install_body;
drop trigger begin_secret_change_body;
drop trigger expire_runs_body;
drop trigger issue_run_token_body;
drop trigger prune_runs_body;
drop trigger put_setting_body;
drop trigger put_subscription_body;
drop trigger revise_task_body;
drop trigger revise_trigger_body;
drop trigger runs_guard;
drop trigger runs_tell_of_failure;
drop trigger runs_update_guard;
drop trigger seal_task_edit_body;
drop trigger secret_envelopes_guard;
drop trigger start_runs_body;
drop trigger start_tasks_body;
drop trigger stop_run_body;
drop trigger stop_tasks_body;
drop trigger subscription_revisions_fit;
drop trigger subscription_tasks_guard;
drop trigger task_edits_guard;
drop trigger task_revisions_fit_their_change_set;
drop trigger begin_pruning_body;
drop view begin_pruning;
drop view changes_due;
drop view expire_runs;
drop view issue_run_token;
drop view known_scopes;
drop view policy_decisions;
drop view project_health;
drop view project_problems;
drop view prune_runs;
drop view put_setting;
drop view recent_failures;
drop view revise_task;
drop view revise_trigger;
drop view role_permissions;
drop view run_subjects;
drop view running_subjects;
drop view scoped_subjects;
drop view seal_task_edit;
drop view startable_runs;
drop view task_activity;
drop view task_board;
drop view task_overview;
drop view task_to_revise;

-- This view lists the permissions that each role has.
create view role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'), ('admin', 'code.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'), ('owner', 'code.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');

create view policy_decisions as
-- One row for each question that has an answer. With no row (the Project, the subject or the
-- operation is unknown) authorization is unavailable.
with judged as (
    select
        project.project_id, subject.subject_id, asked.operation,
        project.version as project_version, binding.version as binding_version,
        case
            when subject.kind = 'agent' and asked.permission <> 'project.read'
                then 'agent_needs_approval'
            when binding.state is null then 'role_missing'
            when binding.state = 'revoked' then 'role_revoked'
            when project.status = 'archived' and not asked.allowed_when_archived
                then 'project_archived'
            when (binding.role, asked.permission) not in (select * from role_permissions)
                then 'role_lacks_permission'
            else 'permitted'
        end as reason
    from projects as project
    cross join subjects as subject
    cross join project_operations as asked
    left join current_bindings as binding
        on binding.project_id = project.project_id and binding.subject_id = subject.subject_id
    union all
    select
        project.project_id, subject.subject_id, asked.operation, project.version, subject.revision,
        case
            when coalesce(instr(',' || subject.scopes || ',', ',' || asked.scope || ','), 0) = 0
                and not exists (
                    select 1 from further_operations as further
                    where further.operation = asked.operation
                      and instr(',' || subject.scopes || ',', ',' || further.scope || ',')
                )
                then 'scope_missing'
            when project.status = 'archived' and not asked.allowed_when_archived
                then 'project_archived'
            else 'permitted'
        end
    from scoped_subjects as subject
    join projects as project using (project_id)
    cross join project_operations as asked
    union all
    -- These belong to no Project. Any owner may ask, and so may the first user of a new store.
    select
        null, subject.subject_id, asked.operation, null, null,
        case
            when subject.kind = 'agent' then 'agent_needs_approval'
            when asked.permission = 'store.own' then 'permitted'
            when not exists (select 1 from projects) then 'permitted'
            when subject.subject_id
                in (select subject_id from current_bindings where role = 'owner')
                then 'permitted'
            else 'owner_required'
        end
    from subjects as subject
    join operations as asked on asked.permission in ('store.manage', 'store.own')
    union all
    select place.project_id, 'cronledger/serve', operation, null, null, 'permitted'
    from (select project_id from projects union all select null) as place
    join operations on permission = 'store.upkeep'
)
select
    project_id, subject_id, operation,
    case reason
        when 'permitted' then 'allowed'
        when 'agent_needs_approval' then 'approval_required'
        else 'denied'
    end as outcome,
    reason, project_version, binding_version
from judged;

-- This view lists who may decide what code runs in each Project.
create view code_writers as
select project_id, subject_id from policy_decisions
where operation = 'code.write' and outcome = 'allowed';

create view known_scopes (scope, writes_code) as
-- What an app or a run can be let at. A scope that writes code can read every secret through it.
values
    ('configs', false), ('crons', true), ('dashboard', false), ('dependencies', true),
    ('envs', false), ('envs-write', false), ('logs', false), ('metrics', false),
    ('scripts', true), ('subscriptions', true), ('system', false);

-- This view lists what a scope allows besides the operations that name it.
create view further_operations (scope, operation) as
select scope, 'code.write' from known_scopes where writes_code
union all
values ('envs-write', 'env.list'), ('envs-write', 'env.edit');

create view scoped_subjects as
-- They have scopes in place of a role, and belong to one Project.
select subject_id, project_id, scopes, revision from current_apps
union all
-- A run may call `ql` if that is its task, or if it could make such a task anyway.
select
    subject_id, project_id,
    iif(sandbox <> 'project', (
        select group_concat(scope) from sandbox_scopes
        where instr(',' || value || ',', ',' || scope || ',') and sandbox like sandboxes
    ), value || iif(instr(value, 'crons') or instr(value, 'subscriptions') or (
        select command || ' ' glob 'ql *' or command glob 'task ql *'
        from runs
        join task_revisions as task on task.task_key = runs.task_key and revision = task_revision
        join execution_revisions using (execution_key)
        where run_id = running_subjects.run_id
    ), ',ql', '')),
    revision
from running_subjects join current_settings using (project_id) where name = 'script-scopes';

-- This view shows each running run as a subject, run/ID/TASK, even if its lease has ended. A pulled
-- script that the run starts with `task` is the subject run/ID/TASK/SANDBOX.
create view run_subjects as
select
    'run/' || run_id || '/' || task_id as subject_id, project_id, run_id, node, lease_until_ms,
    sandbox
from runs indexed by live_runs cross join tasks using (task_key)
where state = 'running' and finished_at_ms is null
union all
select
    'run/' || run_id || '/' || task_id || '/subscription/' || subscription_id, project_id, run_id,
    node, lease_until_ms, 'subscription/' || subscription_id
from runs indexed by live_runs cross join tasks using (task_key)
cross join subscription_revisions as subscription using (project_id)
where state = 'running' and finished_at_ms is null and subscription.revision = 1
  and coalesce(sandbox, 'project') = 'project';

-- This view shows the subjects of the running runs whose leases still hold.
create view running_subjects as
select subject_id, project_id, run_id, node, sandbox
from run_subjects where lease_until_ms >= (select now_ms from clock);

create view issue_run_token (run_id, node, token_digest, sandbox) as
-- For the node that has the run. The sandbox is the run's own, or that of a script which it starts.
select null, null, null, null where false;

create view readable_audit_events as
-- For each reader: the events of their Projects, and their own outside any Project. Whoever may
-- list the users sees all of the latter, and the refusals that name a Project which is not there.
select reader.subject_id as reader_id, event.*
from subjects as reader cross join audit_events as event
where case
    when event.project_id in (select project_id from projects)
        then (reader.subject_id, event.project_id) in (
            select subject_id, project_id from policy_decisions
            where operation = 'audit.read' and outcome = 'allowed'
        )
    else event.subject_id = reader.subject_id or reader.subject_id in (
        select subject_id from policy_decisions
        where operation = 'user.list' and outcome = 'allowed'
    )
end;

-- This view says what keeps a task from starting even by hand, or null. Being disabled does not.
create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select 1 from held_tasks where task_key = head.task_key) then 'task_is_held'
end as obstacle
from tasks as head cross join task_states using (task_key, revision);

create view begin_pruning (event_id, subject_id, project_id) as
-- Audits run.prune. Then call prune_listed_runs, in as many transactions as it takes.
select null, null, null where false;

create view startable_runs as
-- A task must be enabled, unless it was asked for as it is now, disabled.
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
cross join tasks as head using (task_key)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select 1 from runnable_tasks where task_key = head.task_key) or (
    run.cause = 'manual' and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select sealed from batches where audit_key = task.audit_key)
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

-- This view sorts the states of a run into kinds. It is the one definition of a failure.
create view run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

-- This view lists the states that count as a failure.
create view failed_states as
select state from run_states where kind = 'failed';

-- This view lists the subscriptions and Projects that run with no sandbox of their own.
create view trusted_holders as
select project_id, holder from grant_revisions as trust
where kind = 'trust' and is_granted and revision = (
    select max(revision) from grant_revisions
    where project_id = trust.project_id and holder = trust.holder and kind = 'trust' and item = ''
);

-- This view shows every revision of each grant, with who made it and when.
create view grant_history as
select
    project_id, holder, kind, item, revision, is_granted, sealed_name,
    operation = 'grant.set' as is_by_hand, subject_id as created_by,
    occurred_at_ms as created_at_ms
from grant_revisions join audit_events using (audit_key, project_id);

-- This view shows the newest revision of each grant, whether it gives or withholds.
create view current_grants as
select * from grant_history as given
where revision = (
    select max(revision) from grant_revisions
    where project_id = given.project_id and holder = given.holder and kind = given.kind
      and item = given.item
);

-- This routine appends grants, given as [[holder, kind, item, is granted, sealed name], ...]. It
-- passes over what a person has already set so, and over what has been judged before. What a node
-- grants by itself is told through the channels.
create view put_grants (grants_json) as
select null where false;

-- This routine notes what a run or a new commit asked for, given as [[item, is withheld, sealed
-- name], ...]. A withheld variable that is new to the list is told through the channels, unless a
-- person revoked it.
create view note_asks (project_id, asker, asks_json) as
select null, null, null where false;

-- This view shows what each Project's scripts have asked for.
create view ask_history as
select * from variable_asks;

-- This view has one row: the Project that was created first. Its admins answer for the node.
create view first_project as
select project_id from role_bindings order by audit_key limit 1;

-- This view lists who may let code out of a Project's sandbox.
create view node_admins as
select subject_id from current_bindings join first_project using (project_id)
where (role, 'secret.manage') in (select * from role_permissions);

-- This view gives the folder or the single file, among the scripts, of each revision of each
-- subscription. The name is made from the URL as the panel makes it.
create view subscription_places as
-- rtrim(text, replace(text, '/', '')) is the text up to its last slash.
with addresses as (
    select
        project_id, subscription_id, revision, audit_key, branch, kind is 'file' as is_file,
        rtrim(iif(instr(url, '/'), url, replace(url, ':', '/')), '/') as path
    from subscription_revisions where url is not null
),
halves as (select *, rtrim(path, replace(path, '/', '')) as head from addresses),
names as (
    select
        *, substr(path, length(head) + 1) as name,
        replace(replace(substr(head, 1, length(head) - 1), ':', '/'), '.', '/') as above
    from halves
),
parts as (
    select
        *, substr(above, length(rtrim(above, replace(above, '/', ''))) + 1) as owner,
        length(rtrim(name, replace(name, '.', ''))) - 1 as stem_length
    from names
)
select
    project_id, subscription_id, revision, audit_key, is_file,
    iif(
        is_file, 'raw_' || owner || '_' || name,
        owner || '_' || iif(stem_length > 0, substr(name, 1, stem_length), name)
            || coalesce('_' || nullif(branch, ''), '')
    ) as place
from parts where not instr(coalesce(branch, ''), '..');

-- This view gives each place its sandbox: that of the first subscription that had it. It stays so
-- when the subscription moves or is removed, since its files stay.
create view sandbox_places as
select project_id, place, is_file, 'subscription/' || subscription_id as sandbox
from (
    select
        *, row_number() over (partition by project_id, place order by audit_key, subscription_id)
            as turn
    from subscription_places
) as claims
where turn = 1;

-- This view gives each subscription its sandbox. Two that pull into one folder share it.
create view subscription_sandboxes as
select project_id, subscription_id, sandbox, place
from subscription_heads
join subscription_places using (project_id, subscription_id, revision)
join sandbox_places using (project_id, place);

-- This view lists the Projects whose own tasks run in a sandbox.
create view sandboxed_projects as
select project_id from projects
where project_id not in (select project_id from first_project)
  and (project_id, 'project') not in (select project_id, holder from trusted_holders);

-- This view gives each execution's line and work folder as words between spaces, with a word ending
-- after each slash.
create view execution_words as
select execution_key, line glob '*[;&|<>`$(' || char(10) || ']*' as needs_a_shell, replace(
    replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(replace(
        ' ' || line || ' ' || coalesce(work_dir || '/', ''),
    '''', ' '), '"', ' '), ';', ' '), '&', ' '), '|', ' '), '(', ' '), ')', ' '), '<', ' '),
    '`', ' '), char(9), ' '), char(10), ' '), '/', '/ '
) as words
from execution_revisions join execution_lines using (execution_key);

-- This view gives each revision of a task the sandbox whose place its line or its work folder
-- names, or null.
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
          and words not like ' task ql %'
    ) as candidates
    where instr(words, word || '/') > 0
       or instr(words, word || ' ') > 0 and (is_file or words like '% cd %')
    order by length(place) desc, place limit 1
) as sandbox
from task_revisions as task;

-- This view gives each revision of a task the sandbox that it would run in now, or null.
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
from (select *, labels_json ->> '$."cronledger/sandbox"' as label from task_revisions) as task;

-- This view gives each task's sandbox, or null.
create view current_task_sandboxes as
select project_id, task_key, sandbox
from tasks cross join task_sandboxes using (task_key, revision, project_id);

-- This view lists the places of each Project's sandboxes, and how each stands.
create view sandbox_overview as
select *, exists (
    select 1 from pull_attempts
    where project_id = box.project_id and 'subscription/' || subscription_id = box.sandbox
      and finished_at_ms is null and state = 'running'
) as is_being_pulled,
(project_id, sandbox) in (select project_id, holder from trusted_holders) as is_trusted
from sandbox_places as box;

-- This view tells a node how to shut in each Project's scripts, and which secret has the key of its
-- grants.
create view project_sandboxes as
select
    project_id, project_id in (select project_id from sandboxed_projects) as is_sandboxed,
    (select project_id from first_project) as first_project_id,
    (
        select secret_ref from current_secrets
        where project_id = project.project_id and kind = 'grant'
    ) as key_ref,
    (select secret_ref from current_environments where project_id = project.project_id) as envs_ref,
    project_id in (select project_id from channels) as has_a_channel
from projects as project;

-- This view lists the runs and apps that see only the variables of one holder of grants.
create view narrow_subjects as
select subject_id, project_id, sandbox as holder from run_subjects where sandbox <> 'project'
union all
select subject_id, project_id, 'app/' || client_id from current_apps as app
where exists (
    select 1 from grant_revisions
    where project_id = app.project_id and holder = 'app/' || app.client_id
);

-- This view has a row if the newest write is a sandboxed script's, with its sandbox.
create view writing_sandbox as
select audit_key, operation, sandbox
from current_authority cross join run_subjects using (subject_id) where sandbox <> 'project';

-- This routine refuses a sandboxed script that starts or stops a task of another sandbox.
create view require_own_tasks (task_keys_json) as
select null where false;

-- This routine refuses an allowed event in a sandboxed Project, unless its subject is an admin of
-- the first Project too. It guards what runs, or reads, with the node's own rights.
create view require_a_node_admin (unused) as
select null where false;

-- This view lists the scopes that a sandboxed script keeps, of those in the setting script-scopes.
-- A task's sandbox has the files that its line names, so it may edit no task.
create view sandbox_scopes (scope, sandboxes) as
values ('envs', '%'), ('envs-write', '%'), ('system', '%'), ('crons', 'subscription/%');

-- This view shows the current authority, if it is to change scripts.
create view script_authority as
select * from current_authority
where operation in ('script.write', 'script.replace', 'script.keep');

-- This view lists the versions that need not be kept: those that are neither among a
-- script's newest 50 nor of the last 30 days, and all but the newest 3 that runs wrote. Both
-- texts of a kept edit stay.
create view expired_script_versions as
select project_id, path, version, digest from script_versions as kept
where case origin
    when 'run' then exists (
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version > kept.version
          and origin = 'run'
        limit 1 offset 2
    )
    else (select occurred_at_ms from audit_events where audit_key = kept.audit_key)
        < (select now_ms from clock) - 2592000000
    and exists (
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version > kept.version
          and origin <> 'run'
        limit 1 offset 49
    )
end and not exists (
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
from script_versions join audit_events using (audit_key, project_id);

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
  and (state <> 'replaced' or occurred_at_ms > (select now_ms from clock) - 604800000);

-- This view shows when each run was going, with the subscription of its task.
create view script_run_times as
select
    task.project_id, task.subscription_id, sandbox, started_at_ms,
    coalesce(finished_at_ms, lease_until_ms) as ended_at_ms
from runs join task_subscriptions as task using (task_key)
where started_at_ms is not null;

-- This view lists what the current change has to tell. That a run rewrites a file is told
-- only the first time.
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
        select 1 from script_versions
        where project_id = kept.project_id and path = kept.path and version < kept.version
          and origin = 'run'
    )
);

-- This routine adds a version, unless the script's newest one has that text.
create view put_script_version (path, origin, digest, size, written_at_ms) as
select null, null, null, null, null where false;

-- This routine sets the state of an edit. With no state it forgets the edit.
create view put_script_edit (path, subscription_id, state, digest, upstream) as
select null, null, null, null, null where false;

-- This routine tells the channels of what a pull met, and drops the expired versions.
create view finish_script_change (nothing_given) as
select null where false;

create view put_setting (name, value, after_revision) as
-- In the open change set. A null value unsets, and what is so already is not written again.
-- after_revision is the one that the caller read, or null if a newer one is no conflict.
select null, null, null where false;

-- This view says how each subscription is pulled: by its own choices, or else by the settings.
create view pull_rules as
select
    project_id, subscription_id,
    coalesce(adds_tasks, setting.adds = 'true') as adds,
    coalesce(archives_tasks, setting.archives = 'true') as archives,
    coalesce(nullif(head.extensions, ''), setting.extensions) as extensions,
    default_schedule, cast(time_limit_ms as bigint) as time_limit_ms
from subscription_heads as head
join (
    select
        project_id,
        max(value) filter (where name = 'pull-adds-tasks') as adds,
        max(value) filter (where name = 'pull-archives-tasks') as archives,
        max(value) filter (where name = 'pull-extensions') as extensions,
        max(value) filter (where name = 'default-schedule') as default_schedule,
        max(value) filter (where name = 'pull-time-limit') as time_limit_ms
    from current_settings group by project_id
) as setting using (project_id);

create view changes_due as
-- What the open pull is to do. A task that is there keeps its name, schedule and all else.
with pull as materialized (
    select project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
task as materialized (
    select
        task.*, task.subscription_id is pull.subscription_id as is_ours,
        listed.last_pull_no is pull_no as is_present,
        listed.last_pull_no is pull_no - 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        substr(task.script, 1, length(folder) + 1) = folder || '/' and (
            kind = 'direct' or substr(task.script, length(folder) + 1) glob '*.*'
                and task.script not glob '*[$*\]*'
        ) as is_in_folder
    from pull
    cross join task_scripts as task using (project_id)
    left join subscription_scripts as listed
        on listed.project_id = pull.project_id and listed.subscription_id = pull.subscription_id
       and listed.script = task.script
),
line as materialized (
    select words from pull, task
    where instr(words, iif(folder = '', 'raw_', folder)) > 0 and (is_ours or not is_retired)
)
select 'add' as change, script, task_id
from pull cross join subscription_scripts using (project_id, subscription_id)
where adds and last_pull_no = pull_no and schedule is not null
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where instr(words, ' ' || script || ' ') > 0)
union all
select 'archive', script, task_id from pull, task
where archives and not archived and not is_present and case
    when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
    else task.subscription_id is null and has_just_gone
end
union all
select 'restore', script, task_id from pull, task
where adds and is_ours and is_retired and is_present
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
group by script;

-- This view shows all of a revision that decides which code is pulled. The rest is its name, and
-- whether and when it is pulled.
create view subscription_code as
select
    project_id, subscription_id, revision,
    json_array(
        legacy_created_at, alias, kind, url, branch, whitelist, blacklist, dependences, extensions,
        removed, adds_tasks, archives_tasks, needs_review, is_held, pinned_commit
    ) as fields
from subscription_revisions;

-- This routine begins the change set of a new subscription, whose id it chooses as the target.
create view begin_new_subscription (event_id, subject_id, project_id, operation) as
select null, null, null, null where false;

-- This view shows what the panel tells tasks apart by: the name, the line and the first schedule.
create view task_identities as
select
    task_key, revision, audit_key, project_id, archived, name,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    coalesce((
        select coalesce(expression, '@boot') from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
        order by trigger_no limit 1
    ), '@once') as schedule
from task_states as task;

create view task_code as
-- All of a revision that decides what runs, with what, and in which sandbox.
select
    task_key, revision, json_remove(spec_json, '$.overlap') as spec,
    (
        select json_group_object(key, value) from json_each(labels_json)
        where key glob 'cronledger/sandbox*'
    ) as sandbox
from task_revisions cross join execution_revisions using (execution_key);

-- This view gives each execution's line as a person would type it. Lists show and search this line.
create view execution_lines as
select execution_key, iif(kind = 'shell', command, 'task ' || case
    when timeout_ms is null then ''
    when timeout_ms % 86400000 = 0 then printf('-m %dd ', timeout_ms / 86400000)
    when timeout_ms % 3600000 = 0 then printf('-m %dh ', timeout_ms / 3600000)
    when timeout_ms % 60000 = 0 then printf('-m %dm ', timeout_ms / 60000)
    when timeout_ms % 1000 = 0 then printf('-m %ds ', timeout_ms / 1000)
    else '-m ' || (timeout_ms / 1000.0) || 's '
end || (
    select group_concat(iif(
        word = '' or word glob '*[ |&;<>()$`*?[{#~"''' || char(9, 10, 92) || ']*',
        '''' || replace(word, '''', '''"''"''') || '''', word
    ), ' ')
    from (
        select '--' as word where command glob '-*'
        union all select command
        union all select mode where mode <> 'plain'
        union all select account_variable where account_variable is not null
        union all select value
            from json_each('[' || replace(json_quote(account_list), ' ', '","') || ']')
            where account_list is not null
        union all select '--' from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]')
            where args_json <> '[]' and command glob '*.' || value
        union all select value from json_each(args_json)
    )
)) as line
from execution_revisions;

-- This view shows every task with all that a list filters, sorts or shows. A column is worked out
-- only if it is used.
create view task_overview as
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled, archived,
    labels_json, spec_json, lower(hex(task.content_digest)) as content_digest,
    labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select 1 from held_tasks where task_key = head.task_key) as held,
    exists (select 1 from runnable_tasks where task_key = head.task_key) as runnable,
    (select obstacle from task_obstacles where task_key = head.task_key) as obstacle,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    -- Each as [expression, zone].
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    iif(enabled, (select min(due_at_ms) from triggers where task_key = head.task_key), null)
        as due_at_ms,
    coalesce((
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select state from runs where task_key = head.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state,
    -- It is enabled, and has failed since it last succeeded.
    enabled and (
        select state from runs
        where task_key = head.task_key and (state = 'succeeded' or state in failed_states)
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select json_group_array(json_array(run_id, state, state in failed_states)) from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by run_id desc limit 10
        )
    ) as recent_runs_json,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms,
    -- Of its last run that started.
    last.run_id, last.started_at_ms, last.finished_at_ms
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
-- A first revision has a number only once it is sealed.
where head.revision = 1 or (select sealed from batches where audit_key = task.audit_key);

create view project_problems (project_id, problem, count, since_ms, subject, code) as
-- What keeps work from being done. Empty when all is well. The subject is the subscription or the
-- channel that fails, and the code says why.
select project_id, 'triggers_late', count(*), min(due_at_ms), null, null
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'tasks_held', count(*), null, null, null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'batch_not_sealed', count(*), null, null, null from batches where not sealed
group by project_id
union all
select
    project_id, case state when 'outdated' then 'edits_outdated' else 'edits_replaced' end,
    count(*), min(changed_at_ms), null, null
from living_script_edits where state in ('outdated', 'replaced') group by project_id, state
union all
select project_id, 'channel_failing', 1, tried_at_ms, name, error
from channel_overview where error is not null
union all
select project_id, 'pull_failing', 1, finished_at_ms, cast(subscription_id as text), error
from subscription_heads join last_attempts using (project_id, subscription_id)
where enabled and error is not null;

-- This view lists the Projects in which something is scheduled or queued.
create view projects_needing_a_scheduler as
select project_id from projects as project
where exists (select 1 from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select 1 from tasks cross join schedules using (task_key)
       where project_id = project.project_id and armed
   );

create view project_health as
-- One row for each Project. The queue's age is of its oldest run, after any random delay.
with live as (
    select
        project_id, count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued') as since_ms
    from clock, runs indexed by live_runs cross join tasks using (task_key)
    where finished_at_ms is null group by project_id
),
ended as (
    select
        project_id, count(*) filter (where started_at_ms is not null) as runs,
        count(*) filter (where state in failed_states) as failures
    from runs indexed by runs_by_end cross join tasks using (task_key)
    where finished_at_ms > (select now_ms - 3600000 from clock) group by project_id
),
outbox as (
    select
        project_id, count(*) filter (where state = 'queued') as queued,
        min(queued_at_ms) filter (where state = 'queued') as since_ms,
        count(*) filter (where state = 'given_up') as given_up
    from notifications group by project_id
)
select
    project_id, status,
    (
        select count(*) from tasks as head cross join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    coalesce(queued_runs, 0) as queued_runs, coalesce(running_runs, 0) as running_runs,
    coalesce(abandoned_runs, 0) as abandoned_runs,
    coalesce(max(0, now_ms - live.since_ms), 0) as queue_age_ms,
    (
        select count(*) from schedules cross join tasks using (task_key)
        where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
    ) as late_triggers,
    coalesce(ended.runs, 0) as runs_in_last_hour,
    coalesce(ended.failures, 0) as failures_in_last_hour,
    coalesce(outbox.queued, 0) as queued_notifications,
    coalesce(max(0, now_ms - outbox.since_ms), 0) as outbox_age_ms,
    coalesce(outbox.given_up, 0) as given_up_notifications
from projects as project
cross join clock
left join live using (project_id)
left join ended using (project_id)
left join outbox using (project_id);

create view recent_failures as
-- Of the last 24 hours.
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in failed_states
  and finished_at_ms > (select now_ms - 86400000 from clock);

create trigger issue_run_token_body instead of insert on issue_run_token
begin
    insert into forget_dead_tokens values (null);
    insert into tokens
    select new.token_digest, subject_id, 1, now_ms, null
    from running_subjects, clock
    where run_id = new.run_id and node = new.node and sandbox is new.sandbox;
    select raise(abort, 'token_fits_its_holder') where changes() = 0;
end;

create trigger secret_envelopes_guard before insert on secret_envelopes
begin
    select raise(abort, 'secret_versions_are_consecutive')
    where new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes);
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    -- A plan brings its secret, and its steps bring none.
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and (operation = 'env.plan'
               or revises in ('environment', 'hook', 'channel', 'source', 'grant', 'retirement')
                  and batch_kind is null)
    );
end;

create trigger secret_revisions_guard before insert on secret_revisions
begin
    select raise(abort, 'secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        not exists (
            select 1 from secret_envelopes
            where secret_ref = new.secret_ref and audit_key = new.audit_key
        ) or new.secret_ref in (select secret_ref from secret_revisions)
        or new.secret_ref in (select secret_ref from environments)
    );
end;

create trigger secret_revisions_no_update before update on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger secret_revisions_no_delete before delete on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*' and new.operation not glob 'grant.*'
      and new.operation not glob 'retirement.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

-- A migration that adds rows drops this trigger, and makes it again.
create trigger operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger operations_no_update before update on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger notifications_guard before insert on notifications
begin
    select raise(abort, 'notification_id_is_unique')
    from notifications where notification_id = new.notification_id;
    select raise(abort, 'notification_has_a_channel')
    where not exists (
        select 1 from channels where project_id = new.project_id and channel = new.channel
    );
    select raise(abort, 'message_is_authorized')
    where (new.kind = 'message' or coalesce(new.title, new.content) is not null) and not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation = 'notify.send'
    );
end;

create trigger notifications_update_guard before update on notifications
begin
    select raise(abort, 'settled_notification_is_final') where old.state <> 'queued';
    select raise(abort, 'message_is_authorized')
    where (new.project_id, new.channel, new.kind) <> (old.project_id, old.channel, old.kind)
       or new.state = 'queued' and (new.title, new.content) is not (old.title, old.content);
end;

create trigger runs_tell_of_failure after update of state on runs
when new.state in failed_states
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'task_' || new.state, task_key, new.run_id,
        coalesce(new.reason, 'exit code ' || new.exit_code), now_ms, now_ms
    from task_channels as task, clock
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
    insert into alerts
    select distinct 'task', project_id, task_id from task_channels as task
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;

create trigger secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

create trigger start_tasks_body instead of insert on start_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.start', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority cross join clock cross join tasks as task
    where task_key in (select value from json_each(new.task_keys_json))
      and +task.project_id = new.project_id and not exists (
          select 1 from runs
          where task_key = task.task_key and state = 'queued' and finished_at_ms is null
            and node is null
      );
    update runs set delayed_until_ms = null
    where finished_at_ms is null and state = 'queued' and delayed_until_ms is not null
      and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create trigger start_runs_body instead of insert on start_runs
begin
    -- A node that was only kept out of the store finds this at once, and has time to stop the run.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms
            = iif(state = 'running', max(lease_until_ms + 30000, now_ms + 15000), null)
    from clock
    where finished_at_ms is null and lease_until_ms < now_ms and node <> new.node;

    update runs
    set state = iif(verdict = 'cancel', 'cancelled', 'skipped'),
        reason = iif(verdict = 'cancel', 'task_not_runnable', 'task_still_running'),
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue, clock
    where runs.run_id = run_queue.run_id and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested
      and task_key in (select task_key from run_queue where verdict = 'replace');

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = (
            select sandbox from task_sandboxes
            where task_key = runs.task_key and revision = chosen.revision
        )
    from clock, lease, (
        select min(run_id) as run_id, project_id, revision from run_queue
        where verdict = 'start' and coalesce(node = new.node, new.shared)
        group by task_key order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;

create trigger stop_run_body instead of insert on stop_run
begin
    insert into record_decision
    values (new.event_id, 'run.stop', new.project_id, new.subject_id, new.run_id);
    insert into require_own_tasks select json_array(task_key) from runs where run_id = new.run_id;
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', now_ms, null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    from current_authority join tasks using (project_id), clock
    where run_id = new.run_id and runs.task_key = tasks.task_key;
end;

create trigger stop_tasks_body instead of insert on stop_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.stop', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where finished_at_ms is null and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and not exists (
        select 1 from schedules
        where task_key = new.task_key and trigger_no = new.trigger_no and armed
          and revision = new.trigger_revision and task_revision = new.task_revision
          and iif(new.cause = 'boot', kind = 'boot', due_at_ms = new.scheduled_at_ms)
    );
    select raise(abort, 'run_is_authorized')
    where new.cause = 'manual' and (
        exists (select 1 from runs where task_key = new.task_key and audit_key = new.audit_key)
        or not exists (
            select 1 from current_authority join tasks using (project_id)
            where audit_key = new.audit_key and task_key = new.task_key
              and revision = new.task_revision and iif(
                  new.node is null,
                  operation = 'task.start', operation = 'task.run' and task_id = target
              )
        )
    );
    select raise(abort, 'requested_task_may_run') from task_obstacles
    where new.cause = 'manual' and task_key = new.task_key and obstacle is not null;
    select raise(abort, 'queued_runs_merge')
    from runs
    where new.state = 'queued' and new.node is null
      and task_key = new.task_key and state = 'queued' and finished_at_ms is null and node is null;
end;

create trigger runs_update_guard before update on runs
begin
    select raise(abort, 'finished_run_is_final') where old.finished_at_ms is not null;
    select raise(abort, 'run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms
    ) is not (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms
    ) or new.node is not coalesce(old.node, new.node) or new.stop_requested < old.stop_requested
      or (old.state <> 'queued' or new.state <> 'running')
        and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox)
            is not (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox);
    select raise(abort, 'run_follows_its_states')
    where new.state <> old.state and iif(
        old.state = 'queued',
        new.state not in ('running', 'cancelled', 'skipped', 'lost'),
        new.state in ('queued', 'missed', 'skipped')
    );
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (old.state = 'queued' and new.started_at_ms <> now_ms);
    select raise(abort, 'run_may_start')
    where old.state = 'queued' and new.state = 'running' and not exists (
        select 1
        from startable_runs as task
        join execution_revisions as execution using (execution_key)
        join current_environments as newest using (project_id)
        where run_id = new.run_id and revision = new.task_revision
          and newest.secret_ref is new.secret_ref
          and (overlap = 'allow' or not exists (
              select 1 from runs_alive where task_key = new.task_key
          ))
    );
end;

-- A trigger of its own, which SQLite compiles only for a statement that sets this column.
create trigger runs_start_in_their_sandbox after update of started_at_ms, sandbox on runs
when old.state = 'queued' and new.state = 'running'
begin
    select raise(abort, 'run_starts_in_its_sandbox') from task_sandboxes
    where task_key = new.task_key and revision = new.task_revision and sandbox is not new.sandbox;
end;

-- This guard checks that a grant's revision comes next in order and is covered by an allowed event.
-- What is judged by mention can only be a first revision.
create trigger grant_revisions_guard before insert on grant_revisions
begin
    select raise(abort, 'grant_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from grant_revisions
        where project_id = new.project_id and holder = new.holder and kind = new.kind
          and item = new.item
    );
    select raise(abort, 'grant_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'grant'
    );
    select raise(abort, 'mention_decides_only_once')
    from current_authority
    where operation <> 'grant.set'
      and (new.revision > 1 or new.kind <> 'variable' or new.holder glob 'app/*');
    insert into require_a_node_admin
    select null where new.is_granted and (new.kind in ('read', 'write') or new.holder = 'project');
end;

create trigger grant_revisions_no_update before update on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

create trigger grant_revisions_no_delete before delete on grant_revisions
begin select raise(abort, 'grant_revisions_append_only'); end;

-- This guard lets the key of a Project's grants be written once, and then only encrypted anew.
-- Under another key, what was revoked would be judged afresh.
create trigger grant_key_guard before insert on secret_revisions
when new.kind = 'grant' and new.revision > 1
begin
    select raise(abort, 'grant_key_is_kept') from current_authority where operation <> 'env.rotate';
end;

create trigger put_grants_body instead of insert on put_grants
begin
    select raise(abort, 'grant_is_authorized') where not exists (select 1 from current_authority);
    insert into grant_revisions
    select
        authority.project_id, value ->> 0, value ->> 1, value ->> 2,
        coalesce(before.revision, 0) + 1, value ->> 3, value ->> 4, audit_key
    from current_authority as authority
    cross join json_each(new.grants_json)
    left join current_grants as before
        on (before.project_id, holder, kind, item)
            = (authority.project_id, value ->> 0, value ->> 1, value ->> 2)
    where before.revision is null
       or operation = 'grant.set' and (not is_by_hand or is_granted <> value ->> 3);
    insert into queue_notice
    select distinct project_id, 'variables_granted', holder
    from current_authority join grant_revisions using (project_id, audit_key)
    where operation = 'grant.keep' and is_granted;
end;

create trigger variable_asks_guard before insert on variable_asks
begin
    select raise(abort, 'ask_is_noted_once') from variable_asks
    where (project_id, asker, item, is_withheld)
        = (new.project_id, new.asker, new.item, new.is_withheld);
end;

create trigger variable_asks_no_update before update on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

create trigger variable_asks_no_delete before delete on variable_asks
begin select raise(abort, 'variable_asks_append_only'); end;

create trigger note_asks_body instead of insert on note_asks
begin
    insert into queue_notice
    select new.project_id, 'variables_wanted', new.asker from json_each(new.asks_json)
    where value ->> 1 and value ->> 0 not in (
        select item from variable_asks
        where project_id = new.project_id and asker = new.asker and is_withheld
        union all
        select item from current_grants
        where project_id = new.project_id and holder = new.asker and is_by_hand
    )
    limit 1;
    insert into variable_asks
    select new.project_id, new.asker, value ->> 0, value ->> 1, value ->> 2, now_ms
    from json_each(new.asks_json), clock
    where not exists (
        select 1 from variable_asks
        where (project_id, asker, item, is_withheld)
            = (new.project_id, new.asker, value ->> 0, value ->> 1)
    );
end;

-- This guard lets a sandboxed script change only its sandbox's tasks. What it adds or edits must
-- bear that sandbox's label, so that no line of its own can lead out.
create trigger change_sets_stay_in_their_sandbox before insert on change_sets
when exists (select 1 from newest_write where subject_id glob 'run/*')
begin
    select raise(abort, 'script_stays_in_its_sandbox')
    from writing_sandbox as writer cross join task_revisions as task using (audit_key)
    where operation in ('task.add', 'task.edit')
          and labels_json ->> '$."cronledger/sandbox"' is not writer.sandbox
       or revision > 1 and writer.sandbox is not (
           select sandbox from task_sandboxes
           where task_key = task.task_key and revision = task.revision - 1
       );
end;

create trigger require_own_tasks_body instead of insert on require_own_tasks
when exists (select 1 from writing_sandbox)
begin
    select raise(abort, 'script_stays_in_its_sandbox')
    from writing_sandbox as writer cross join current_task_sandboxes as task
    where task_key in (select value from json_each(new.task_keys_json))
      and task.sandbox is not writer.sandbox;
end;

create trigger require_a_node_admin_body instead of insert on require_a_node_admin
begin
    select raise(abort, 'only_a_node_admin_lets_code_out')
    from current_authority join sandboxed_projects using (project_id)
    where subject_id not in node_admins;
end;

-- This guard keeps a sandboxed Project from pulling the node's own files, such as its keyring.
create trigger local_sources_need_a_node_admin after insert on subscription_revisions
when new.url like 'file:%' and new.url is not (
    select url from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision - 1
)
begin insert into require_a_node_admin values (null); end;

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
      and new.state in ('kept', 'outdated');
    select raise(abort, 'edit_is_a_version')
    where not exists (
        select 1 from script_versions
        where digest = new.digest and project_id = new.project_id and path = new.path
    );
end;

create trigger script_edits_update_guard before update on script_edits
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (
        select 1 from script_authority
        where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'only_the_owner_keeps_an_edit') from script_authority
    where (operation <> 'script.write' or subject_id like 'run/%')
      and new.state in ('kept', 'outdated')
      and (old.state not in ('kept', 'outdated') or old.path <> new.path);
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

create trigger finish_script_change_body instead of insert on finish_script_change
begin
    select raise(abort, 'script_change_is_authorized')
    where not exists (select 1 from script_authority);
    insert into queue_notice
    select project_id, kind, caption || ': ' || group_concat(path, ' ')
    from (select * from script_news order by path)
    join subscription_captions using (project_id, subscription_id)
    where (project_id, subscription_id)
        in (select project_id, subscription_id from subscription_heads)
    group by project_id, subscription_id, kind;
    delete from script_versions
    where (project_id, path, version)
        in (select project_id, path, version from leaving_script_versions);
end;

create trigger begin_library_install_body instead of insert on begin_library_install
begin
    insert into record_decision
    values (new.event_id, 'library.install', new.project_id, new.subject_id, null);
    insert into require_a_node_admin values (null);
end;

create trigger put_setting_body instead of insert on put_setting
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'setting_revisions_are_consecutive')
    from open_batch join current_settings using (project_id)
    where name = new.name and revision <> new.after_revision;
    -- Not by current_settings, which does not show what this batch has written.
    select raise(ignore)
    from open_batch as batch
    where new.value is (
        select value from setting_revisions as line
        where project_id = batch.project_id and name = new.name and (
            audit_key = batch.audit_key
            or (select sealed from batches where audit_key = line.audit_key)
        )
        order by revision desc limit 1
    );
    insert into setting_revisions
    select
        project_id, new.name,
        (
            select count(*) + 1 from setting_revisions
            where project_id = batch.project_id and name = new.name
        ),
        new.value, audit_key
    from open_batch as batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger subscription_revisions_fit after insert on subscription_revisions
when not exists (select 1 from open_batch where operation = 'task.adopt')
begin
    select raise(abort, 'subscription_alias_is_unique') from subscription_heads
    where project_id = new.project_id and subscription_id <> new.subscription_id
      and alias = new.alias and not new.removed and new.alias is not (
          select alias from subscription_revisions
          where project_id = new.project_id and subscription_id = new.subscription_id
            and revision = new.revision - 1 and not removed
      );
    select raise(abort, 'review_begins_with_no_approval') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not before.needs_review
      and not new.is_held and new.pinned_commit is not null;
    select raise(abort, 'approved_commit_was_waiting') from subscription_revisions as before
    where before.project_id = new.project_id and before.subscription_id = new.subscription_id
      and before.revision = new.revision - 1 and new.needs_review and not new.is_held
      and new.pinned_commit is not null and new.pinned_commit is not before.pinned_commit
      and new.pinned_commit is not (
          select iif(state = 'waiting', commit_id, null) from pull_attempts
          where project_id = new.project_id and subscription_id = new.subscription_id
            and commit_id is not null
          order by attempt_id desc limit 1
      );
    -- What an adopted one came with may stay.
    select raise(abort, 'subscription_field_length_in_range') from json_each(new.spec_json) as field
    where length(field.value) > 4096 and field.value is not (
        select spec_json ->> field.key from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision = new.revision - 1
    );
    -- By itself a node keeps only the subscriptions of `ql` lines, and approves nothing.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    left join subscription_revisions as before
        on before.project_id = new.project_id and before.subscription_id = new.subscription_id
       and before.revision = new.revision - 1
    where operation = 'subscription.refresh' or operation = 'subscription.keep' and (
        new.alias glob 'ql:*' is not true or new.revision > 1 and before.alias is not new.alias
        or (new.is_pulled, new.needs_review, new.is_held, new.pinned_commit) is not (
            before.is_pulled is true, before.needs_review is true, before.is_held is true,
            before.pinned_commit
        )
    );
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and (
        select count(distinct fields) from subscription_code
        where project_id = new.project_id and subscription_id = new.subscription_id
          and revision in (new.revision - 1, new.revision)
    ) > 1 and not exists (
        select 1 from code_writers
        where project_id = new.project_id and subject_id = authority.subject_id
    );
end;

create trigger subscription_tasks_guard before insert on subscription_tasks
begin
    select raise(abort, 'task_has_one_subscription')
    where exists (select 1 from subscription_tasks where task_key = new.task_key) or exists (
        select 1 from legacy_adoption_tasks
        where task_key = new.task_key and subscription_id <> new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation) join tasks using (project_id)
        where audit_key = new.audit_key and task_key = new.task_key
          and revises = 'subscription' and target = cast(new.subscription_id as text)
    );
    select raise(abort, 'edit_keeps_the_code')
    from current_authority as authority
    where operation = 'subscription.edit' and not exists (
        select 1 from code_writers
        where project_id = authority.project_id and subject_id = authority.subject_id
    );
end;

create trigger put_subscription_body instead of insert on put_subscription
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    insert into subscription_revisions
    select
        project_id, new.subscription_id, new.after_revision + 1, new.legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', spec ->> 'enabled', spec, audit_key, operation = 'subscription.remove',
        options ->> 'adds_tasks', options ->> 'archives_tasks', options ->> 'is_pulled' is true,
        options ->> 'needs_review' is true, options ->> 'is_held' is true,
        -- Turning review on or off clears an approval, which could otherwise count again.
        iif(options ->> 'is_held' is true or not exists (
            select 1 from subscription_revisions
            where project_id = open_batch.project_id and subscription_id = new.subscription_id
              and revision = new.after_revision
              and needs_review <> (options ->> 'needs_review' is true)
        ), options ->> 'pinned_commit', null)
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger begin_new_subscription_body instead of insert on begin_new_subscription
begin
    insert into begin_change_set values (
        new.event_id, new.subject_id, new.project_id, new.operation,
        (
            select cast(subscription_id as text) from next_subscription_ids
            where project_id = new.project_id
        )
    );
end;

create trigger task_edits_no_insert before insert on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_revisions_fit_their_change_set after insert on task_revisions
-- The row's batch is the open one by now.
when (select batch_kind from newest_write) = 'change_set'
begin
    select case
        when before.audit_key = new.audit_key then raise(abort, 'change_set_revises_a_task_once')
        -- Or a batch that was never checked could be brought into force by the next.
        when not (select sealed from batches where audit_key = before.audit_key)
            then raise(abort, 'change_follows_a_sealed_revision')
        when new.revision = 1 and new.task_id glob 'legacy-cron:*'
            then raise(abort, 'legacy_ids_are_reserved')
        when new.recipe_key <> coalesce(before.recipe_key, newest.recipe_key)
            then raise(abort, 'edit_keeps_the_environment')
        when task.archived and new.enabled
            or before.archived and (task.archived or task_change not in ('restore', 'reconcile'))
            then raise(abort, 'archived_task_is_final')
        when not case task_change
            when 'add' then new.revision = 1 and not task.archived
            when 'edit' then new.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select 1 from task_transitions
                where task_key = new.task_key and revision = new.revision - 1
                  and change = task_change and (name, execution_key, next_enabled, next_labels_json)
                      = (new.name, new.execution_key, new.enabled, new.labels_json)
            )
        end then raise(abort, 'change_fits_its_operation')
        when task_change = 'edit' and (
            select spec, sandbox from task_code
            where task_key = new.task_key and revision = new.revision
        ) is not (
            select spec, sandbox from task_code
            where task_key = new.task_key and revision = new.revision - 1
        ) and not exists (
            select 1 from code_writers
            where project_id = new.project_id and subject_id = (select subject_id from newest_write)
        ) then raise(abort, 'edit_keeps_the_code')
    end
    from open_batch
    cross join current_environments as newest using (project_id)
    cross join task_states as task on task.task_key = new.task_key and task.revision = new.revision
    left join task_states as before
        on before.task_key = new.task_key and before.revision = new.revision - 1;
end;

create trigger change_sets_add_no_twin before insert on change_sets
-- The panel's clients count on its refusal to add a task twice. A user may.
when exists (
    select 1 from newest_write
    where task_change in ('add', 'edit') and (subject_id glob 'app/*' or subject_id glob 'run/*')
)
begin
    select raise(abort, 'task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select 1 from tasks as head cross join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
end;
