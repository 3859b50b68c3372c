PRAGMA application_id = 1668443236;
BEGIN TRANSACTION;
CREATE TABLE audit_events (
    audit_key       integer not null,
    event_id        text    not null,
    operation       text    not null,
    project_id      text,              -- null for an operation on the whole store
    subject_id      text    not null,  -- no foreign keys: a refusal may name what does not exist
    target          text,              -- the id of what the operation is about
    outcome         text    not null,
    reason          text    not null,
    project_version integer,           -- with binding_version, the fence
    binding_version integer,
    occurred_at_ms  integer not null,
    constraint audit_keys_are_consecutive primary key (audit_key),
    constraint audit_event_id_is_unique unique (event_id),
    constraint audit_event_id_is_uuid check (
        event_id like '________-____-____-____-____________'
        and length(replace(event_id, '-', '')) = 32 and length(cast(event_id as blob)) = 36
        and event_id not glob '*[^0-9a-f-]*'
    ),
    -- In bytes: SQLite's length() of text stops at a NUL.
    constraint audit_names_are_short check (
        length(cast(operation as blob)) <= 255 and length(cast(subject_id as blob)) <= 255
        and length(cast(project_id as blob)) <= 255 and length(cast(target as blob)) <= 255
    )
) strict;
INSERT INTO "audit_events" VALUES(1,'a36be04b-b9cc-4af6-9a34-869609c4007c','project.create',NULL,'owner','default','allowed','permitted',NULL,NULL,1798307689135);
INSERT INTO "audit_events" VALUES(2,'cbe03fcd-be3a-4aff-bacb-f2b99489dc4b','task.adopt','default','owner','affb1fa2-d6f9-4505-93ed-988d7bf3eac3','allowed','permitted',1,1,1798307690422);
INSERT INTO "audit_events" VALUES(3,'de198a50-a296-4579-ad7a-6f41a442d67c','env.plan','default','owner','565e14d6-c02f-4e16-9b14-6f0d159040a0','allowed','permitted',1,1,1798307690702);
INSERT INTO "audit_events" VALUES(4,'02f4f0db-a8bb-4e74-92d2-285a1cb4fde5','env.apply','default','owner','565e14d6-c02f-4e16-9b14-6f0d159040a0','allowed','permitted',1,1,1798307691003);
INSERT INTO "audit_events" VALUES(5,'4c57e242-8b40-452a-be5a-f3c8403d7471','task.edit','default','owner','legacy-cron:1','allowed','permitted',1,1,1798307691193);
INSERT INTO "audit_events" VALUES(6,'9250ca57-b67c-4434-b108-5b50cb609601','task.disable','default','owner','legacy-cron:4','allowed','permitted',1,1,1798307691363);
INSERT INTO "audit_events" VALUES(7,'4dd61487-c56a-485a-b4a3-abe48048d782','user.add',NULL,'owner','ann','allowed','permitted',NULL,NULL,1798307691498);
INSERT INTO "audit_events" VALUES(8,'663ca05d-02be-427c-b650-2aad06ac8dfd','role.grant','default','owner','ann','allowed','permitted',1,1,1798307691657);
INSERT INTO "audit_events" VALUES(9,'54c1bfa5-d33e-44b1-a850-de75141cfd6b','project.create',NULL,'owner','second','allowed','permitted',NULL,NULL,1798307691873);
INSERT INTO "audit_events" VALUES(10,'6df63137-1b61-4f57-aa52-27e3ad479e35','task.adopt','second','owner','78a48ae2-0e91-474b-a274-16eb8e5306db','allowed','permitted',1,1,1798307691890);
INSERT INTO "audit_events" VALUES(11,'29de15b6-8720-4d9c-b40e-9ee4379ccd37','env.plan','second','owner','768e1f30-eccc-4f4e-873e-5d50a849e6bc','allowed','permitted',1,1,1798307691906);
INSERT INTO "audit_events" VALUES(12,'05ae01a0-c394-439e-888a-805b60c453d6','env.apply','second','owner','768e1f30-eccc-4f4e-873e-5d50a849e6bc','allowed','permitted',1,1,1798307691930);
INSERT INTO "audit_events" VALUES(13,'c79206c4-551f-4ed3-a19b-c8f76d967e93','env.complete','second','owner','768e1f30-eccc-4f4e-873e-5d50a849e6bc','allowed','permitted',1,1,1798307692166);
INSERT INTO "audit_events" VALUES(14,'210b61b7-4572-4cbb-be37-c496768c5d6b','env.edit','second','owner',NULL,'allowed','permitted',1,1,1798307692395);
INSERT INTO "audit_events" VALUES(15,'44aca8d7-22b7-4449-876b-e43021bdf027','env.rotate','default','owner',NULL,'allowed','permitted',1,1,1798307692644);
INSERT INTO "audit_events" VALUES(16,'d1a1690a-1248-42da-979c-3974577cb636','env.rotate','second','owner',NULL,'allowed','permitted',1,1,1798307692664);
INSERT INTO "audit_events" VALUES(17,'18e34c1c-69f8-4a41-8be7-660b290d2e25','task.archive','second','owner','legacy-cron:7','allowed','permitted',1,1,1798307692860);
INSERT INTO "audit_events" VALUES(18,'aaee4a1c-e465-4475-96a3-5bec61b1f4f7','task.add','default','owner','boot','allowed','permitted',1,1,1798307693105);
INSERT INTO "audit_events" VALUES(19,'f3ad3aa5-9e03-48d7-a999-b75257c2241c','task.add','default','owner','fails','allowed','permitted',1,1,1798307693544);
INSERT INTO "audit_events" VALUES(20,'c3f24186-9230-4875-ac5a-5f7033a496c6','task.run','default','owner','fails','allowed','permitted',1,1,1798307693735);
INSERT INTO "audit_events" VALUES(21,'280013da-2d22-4551-b3e2-45a660e2a081','task.add','second','owner','works','allowed','permitted',1,1,1798307694027);
INSERT INTO "audit_events" VALUES(22,'6d5fc2e0-c324-4e32-8810-f60cdd13adbe','task.run','second','owner','works','allowed','permitted',1,1,1798307694231);
INSERT INTO "audit_events" VALUES(23,'d7a29687-b214-4952-ab99-a2f7e0313733','task.run','second','owner','works','allowed','permitted',1,1,1798307694474);
INSERT INTO "audit_events" VALUES(24,'c0b719c0-afad-4f82-bf43-a1776dee642d','run.prune','second','owner',NULL,'allowed','permitted',1,1,1798307694671);
INSERT INTO "audit_events" VALUES(25,'91b87eeb-5e41-4f9b-a2aa-c6d428d7decb','project.create',NULL,'owner','third','allowed','permitted',NULL,NULL,1798307694871);
CREATE TABLE capabilities (
    -- Each row advances the contract by one version.
    contract_version   integer not null,
    capability         text    not null,
    capability_version integer not null,
    earned_by          integer not null,  -- the migration that completed it
    constraint contract_versions_are_consecutive primary key (contract_version),
    constraint capability_is_earned foreign key (earned_by) references schema_migrations,
    constraint capability_version_is_positive check (capability_version >= 1)
) strict;
INSERT INTO "capabilities" VALUES(1,'local_legacy_env_migration_plan',1,8);
INSERT INTO "capabilities" VALUES(2,'legacy_task_adoption',1,12);
INSERT INTO "capabilities" VALUES(3,'legacy_env_application',1,13);
INSERT INTO "capabilities" VALUES(4,'task_edit',1,14);
INSERT INTO "capabilities" VALUES(5,'run_admission',1,17);
CREATE TABLE context_recipes (
    -- Where a task's environment comes from. Equal recipes are one row, and the first is none.
    recipe_key  integer not null,
    secret_ref  text,
    recipe_json text    not null,
    constraint recipe_key_is_unique primary key (recipe_key),
    -- A guard sees a key that is yet to be handed out as -1, so no row may have that one.
    constraint key_is_positive check (recipe_key >= 1),
    constraint equal_recipes_are_one_row unique (recipe_json),
    constraint recipe_json_is_canonical check (recipe_json = json_object('secretRef', secret_ref))
) strict;
INSERT INTO "context_recipes" VALUES(1,NULL,'{"secretRef":null}');
INSERT INTO "context_recipes" VALUES(2,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0','{"secretRef":"qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0"}');
INSERT INTO "context_recipes" VALUES(3,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ','{"secretRef":"qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ"}');
CREATE TABLE env_plan_freezes (
    -- Written after the plan's items. It counts them, and ends them.
    plan_key      integer not null,
    plan_id       text    not null,
    base_position integer not null,  -- of the environment that the plan's secret builds on
    constraint plan_is_frozen_once primary key (plan_key),
    constraint freeze_is_of_new_plan
        foreign key (plan_id) references local_legacy_env_migration_plans
) strict;
INSERT INTO "env_plan_freezes" VALUES(3,'565e14d6-c02f-4e16-9b14-6f0d159040a0',0);
INSERT INTO "env_plan_freezes" VALUES(11,'768e1f30-eccc-4f4e-873e-5d50a849e6bc',0);
CREATE TABLE env_plan_items (
    plan_key   integer not null,  -- the audit_key of the plan's event
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
) strict, without rowid;
INSERT INTO "env_plan_items" VALUES(3,1,0,1);
INSERT INTO "env_plan_items" VALUES(3,1,1,1);
INSERT INTO "env_plan_items" VALUES(3,1,2,1);
INSERT INTO "env_plan_items" VALUES(3,2,0,1);
INSERT INTO "env_plan_items" VALUES(3,2,1,1);
INSERT INTO "env_plan_items" VALUES(3,3,0,1);
INSERT INTO "env_plan_items" VALUES(3,3,1,1);
INSERT INTO "env_plan_items" VALUES(11,4,0,1);
INSERT INTO "env_plan_items" VALUES(11,4,1,1);
INSERT INTO "env_plan_items" VALUES(11,4,2,1);
INSERT INTO "env_plan_items" VALUES(11,5,0,1);
INSERT INTO "env_plan_items" VALUES(11,5,1,1);
INSERT INTO "env_plan_items" VALUES(11,6,0,1);
INSERT INTO "env_plan_items" VALUES(11,6,1,1);
CREATE TABLE env_receipts (
    audit_key  integer not null,  -- of the step
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,  -- the one that the step appended
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
) strict, without rowid;
INSERT INTO "env_receipts" VALUES(4,1,0,2);
INSERT INTO "env_receipts" VALUES(4,1,1,2);
INSERT INTO "env_receipts" VALUES(4,1,2,2);
INSERT INTO "env_receipts" VALUES(4,2,0,2);
INSERT INTO "env_receipts" VALUES(4,2,1,2);
INSERT INTO "env_receipts" VALUES(4,3,0,2);
INSERT INTO "env_receipts" VALUES(4,3,1,2);
INSERT INTO "env_receipts" VALUES(12,4,0,2);
INSERT INTO "env_receipts" VALUES(12,4,1,2);
INSERT INTO "env_receipts" VALUES(12,4,2,2);
INSERT INTO "env_receipts" VALUES(12,5,0,2);
INSERT INTO "env_receipts" VALUES(12,5,1,2);
INSERT INTO "env_receipts" VALUES(12,6,0,2);
INSERT INTO "env_receipts" VALUES(12,6,1,2);
CREATE TABLE env_steps (
    -- Seals an application, a rollback or a completion, and is the authority on replay.
    audit_key     integer not null,
    plan_key      integer not null,
    operation     text    not null,
    task_count    integer not null,
    trigger_count integer not null,
    created_at_ms integer not null,
    constraint step_is_sealed_once primary key (audit_key),
    constraint plan_takes_a_step_once unique (plan_key, operation),
    constraint plan_is_frozen foreign key (plan_key) references env_plan_freezes
) strict;
INSERT INTO "env_steps" VALUES(4,3,'env.apply',3,4,1798307691007);
INSERT INTO "env_steps" VALUES(12,11,'env.apply',3,4,1798307691935);
INSERT INTO "env_steps" VALUES(13,11,'env.complete',0,0,1798307692168);
CREATE TABLE environments (
    project_id text    not null,
    position   integer not null,
    secret_ref text,              -- null after a rollback to no environment
    -- What a new task is given: where the panel's Envs began, or 1 until they are migrated.
    recipe_key integer not null,
    audit_key  integer not null,
    constraint environment_is_appended_in_order primary key (project_id, position),
    constraint environment_is_authorized foreign key (audit_key) references audit_events,
    constraint environment_keeps_its_origin foreign key (recipe_key) references context_recipes
) strict, without rowid;
INSERT INTO "environments" VALUES('default',1,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0',2,4);
INSERT INTO "environments" VALUES('default',2,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6NH0',2,15);
INSERT INTO "environments" VALUES('second',1,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ',3,12);
INSERT INTO "environments" VALUES('second',2,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjozfQ',3,14);
INSERT INTO "environments" VALUES('second',3,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjo1fQ',3,16);
CREATE TABLE execution_revisions (
    -- What is started. Task revisions that leave it unchanged share the row.
    execution_key    integer not null,
    kind             text    not null,
    command          text    not null,  -- direct: the script or program; shell: the whole line
    args_json        text    not null,
    mode             text    not null,
    account_variable text,              -- desi and conc: the variable that holds the accounts
    account_list     text,              -- and which of them, as in "1-3 5"
    timeout_ms       integer,
    before_hook      text,
    after_hook       text,
    work_dir         text,
    log_name         text,
    overlap          text    not null,
    spec_json        text    not null,  -- the text that the content digest covers
    constraint execution_key_is_unique primary key (execution_key),
    constraint key_is_positive check (execution_key >= 1),
    -- OR, not IN: SQLite would build a temporary index of three or more values for every row.
    constraint execution_kind_is_known check (kind = 'direct' or kind = 'shell'),
    constraint mode_is_known
        check (mode = 'plain' or mode = 'now' or mode = 'desi' or mode = 'conc'),
    constraint overlap_is_known
        check (overlap = 'allow' or overlap = 'replace' or overlap = 'skip'),
    -- 64 KiB, and room for the "task " that the panel puts in front.
    constraint command_length_in_range check (length(cast(command as blob)) between 1 and 65541),
    constraint hook_length_in_range check (
        length(cast(before_hook as blob)) between 1 and 65536
        and length(cast(after_hook as blob)) between 1 and 65536
    ),
    constraint timeout_is_positive check (timeout_ms > 0),
    constraint accounts_match_mode check (
        case mode
            when 'desi' then account_variable is not null and account_list is not null
            when 'conc' then account_variable is not null
            else account_variable is null and account_list is null
        end
    ),
    constraint hooks_need_a_shell
        check (kind = 'shell' or (before_hook is null and after_hook is null)),
    constraint shell_line_stands_alone
        check (kind = 'direct' or (args_json = '[]' and mode = 'plain' and timeout_ms is null)),
    constraint task_spec_json_is_canonical check (
        spec_json = json_object(
            'accountList', account_list, 'accountVariable', account_variable,
            'afterHook', after_hook, 'args', json(args_json), 'beforeHook', before_hook,
            'command', command, 'kind', kind, 'logName', log_name, 'mode', mode,
            'overlap', overlap, 'timeoutMs', timeout_ms, 'workDir', work_dir
        )
    ),
    -- x'5c' and char(92) are a backslash: look for an escaped NUL, outside of escaped backslashes.
    constraint task_spec_has_no_nul check (
        instr(cast(spec_json as blob), x'5c') = 0
        or instr(replace(spec_json, char(92, 92), ''), char(92) || 'u0000') = 0
    )
) strict;
INSERT INTO "execution_revisions" VALUES(1,'direct','job_1.js','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'replace','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"job_1.js","kind":"direct","logName":null,"mode":"plain","overlap":"replace","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(2,'direct','job_2.js','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"job_2.js","kind":"direct","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(3,'shell','task a.js | cat','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"task a.js | cat","kind":"shell","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(4,'direct','job_1.js','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'replace','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"job_1.js","kind":"direct","logName":null,"mode":"plain","overlap":"replace","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(5,'direct','job_2.js','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"job_2.js","kind":"direct","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(6,'shell','task a.js | cat','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"task a.js | cat","kind":"shell","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(7,'direct','true','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"true","kind":"direct","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(8,'direct','false','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"false","kind":"direct","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
INSERT INTO "execution_revisions" VALUES(9,'direct','true','[]','plain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'skip','{"accountList":null,"accountVariable":null,"afterHook":null,"args":[],"beforeHook":null,"command":"true","kind":"direct","logName":null,"mode":"plain","overlap":"skip","timeoutMs":null,"workDir":null}');
CREATE TABLE legacy_adoption_tasks (
    task_key          integer not null,
    audit_key         integer not null,
    row_ordinal       integer not null,  -- the row's place in the panel, from 1
    legacy_id         integer not null,  -- with legacy_created_at, tells one panel from another
    legacy_created_at text,
    source_digest     blob    not null,
    disposition       text    not null,
    subscription_id   integer,           -- no foreign key: the panel may have lost it
    constraint task_is_adopted_once primary key (task_key),
    constraint row_is_adopted_once unique (audit_key, row_ordinal),
    constraint provenance_matches_task foreign key (task_key) references tasks,
    constraint batch_rows_within_limit check (row_ordinal between 1 and 100000),
    constraint legacy_id_is_positive check (legacy_id >= 1),
    constraint source_digest_is_sha256 check (length(source_digest) = 32)
) strict;
INSERT INTO "legacy_adoption_tasks" VALUES(1,2,1,1,'2026-03-01 08:00:00.000 +00:00',X'13CA03B2909144EA222F6EC27EC04448C2D60B58855642FC312D679602D750E8','adopt',NULL);
INSERT INTO "legacy_adoption_tasks" VALUES(2,2,2,4,'2026-03-01 08:00:00.000 +00:00',X'6F4980CCFE26007A9A50CCE8D95A7507AC24CA524CF0EBBA265FB96D4EB54957','adopt',1);
INSERT INTO "legacy_adoption_tasks" VALUES(3,2,3,7,'2026-03-01 08:00:00.000 +00:00',X'60DF5E9C003E911F2BDFB38C47515F541068C2E78F9C658B13AB9344CFED2D94','adopt_shell_compatibility',1);
INSERT INTO "legacy_adoption_tasks" VALUES(4,10,1,1,'2026-03-01 08:00:00.000 +00:00',X'13CA03B2909144EA222F6EC27EC04448C2D60B58855642FC312D679602D750E8','adopt',NULL);
INSERT INTO "legacy_adoption_tasks" VALUES(5,10,2,4,'2026-03-01 08:00:00.000 +00:00',X'6F4980CCFE26007A9A50CCE8D95A7507AC24CA524CF0EBBA265FB96D4EB54957','adopt',1);
INSERT INTO "legacy_adoption_tasks" VALUES(6,10,3,7,'2026-03-01 08:00:00.000 +00:00',X'60DF5E9C003E911F2BDFB38C47515F541068C2E78F9C658B13AB9344CFED2D94','adopt_shell_compatibility',1);
CREATE TABLE legacy_adoptions (
    audit_key                 integer not null,
    mutation_id               text    not null,  -- the event_id of that audit event
    decision_id               text    not null,
    project_id                text    not null,
    profile                   text    not null,
    plan_digest               blob    not null,
    inventory_digest          blob    not null,
    decision_set_digest       blob    not null,
    receipt_digest            blob    not null,
    authorization_file_digest blob    not null,
    publication_digest        blob    not null,  -- covers this row and every content digest
    row_count                 integer not null,
    task_count                integer not null,
    trigger_count             integer not null,
    skipped_count             integer not null,
    subscription_count        integer not null,
    last_legacy_id            integer not null,  -- a row with a higher id is new since this review
    awaits_envs               integer not null,  -- its tasks are held until the Envs are migrated
    created_at_ms             integer not null,
    constraint batch_is_sealed_once primary key (audit_key),
    constraint decision_is_published_once unique (decision_id),
    constraint ledger_seals_open_batch foreign key (audit_key) references audit_events,
    constraint decision_id_is_uuid check (
        decision_id like '________-____-____-____-____________'
        and length(replace(decision_id, '-', '')) = 32 and length(cast(decision_id as blob)) = 36
        and decision_id not glob '*[^0-9a-f-]*'
    ),
    constraint profile_fits_engine check (profile in ('edge', 'standalone')),
    constraint ledger_digests_are_sha256 check (
        length(plan_digest) = 32 and length(inventory_digest) = 32
        and length(decision_set_digest) = 32 and length(receipt_digest) = 32
        and length(authorization_file_digest) = 32 and length(publication_digest) = 32
    ),
    constraint batch_rows_within_limit check (row_count <= 100000),
    constraint batch_triggers_within_limit check (trigger_count <= 500000),
    constraint ledger_conserves_rows
        check (skipped_count >= 0 and row_count = task_count + skipped_count)
) strict;
INSERT INTO "legacy_adoptions" VALUES(2,'cbe03fcd-be3a-4aff-bacb-f2b99489dc4b','affb1fa2-d6f9-4505-93ed-988d7bf3eac3','default','standalone',X'D92A7EEE2037F96E4647295B58AE01BDEAF6203B257C02EE41AC3554A16A99F5',X'B6498404639C7917E9DF82010A8DDBF07BB9486ABDDB7FC1C4097F40F7DF7F62',X'613A322EE0C36126CB39E7492F7F76BA5ADADE75EC729455E0B3E2C2658EEEAF',X'E470F47046054EC16A0F36543EDFBEC7C2E334FD19CE83289039AF0AE119E850',X'889B63FB605B1BFB190E389274357D260515F70D1919F25C873FB1485954958C',X'43D628F50D923381D85841BC92CED95E6CAEFD5E08E03E96CA6481A7550A5B41',4,3,4,1,1,9,1,1798307690432);
INSERT INTO "legacy_adoptions" VALUES(10,'6df63137-1b61-4f57-aa52-27e3ad479e35','78a48ae2-0e91-474b-a274-16eb8e5306db','second','standalone',X'D92A7EEE2037F96E4647295B58AE01BDEAF6203B257C02EE41AC3554A16A99F5',X'B6498404639C7917E9DF82010A8DDBF07BB9486ABDDB7FC1C4097F40F7DF7F62',X'613A322EE0C36126CB39E7492F7F76BA5ADADE75EC729455E0B3E2C2658EEEAF',X'2D268EDD28E569989EA9D0430A2E5E7379EB08AFFED9F0F926E0D8DAF93248AA',X'E778292DFBE58896D7244E42F7FF977E8072CE81C9D18269F4A181CC43C36F03',X'594109AA95F39B65ADE68DB220221C019ED09C44541EAC6C219B990971F66EDF',4,3,4,1,1,9,1,1798307691895);
CREATE TABLE local_legacy_env_migration_plans (
    plan_id                      text    not null,
    mutation_id                  text    not null,
    project_id                   text    not null,
    plan_digest                  text    not null,
    reconciliation_bundle_digest text    not null,
    decision_digest              text    not null,
    candidate_set_digest         text    not null,
    source_row_count             integer not null,
    active_row_count             integer not null,
    disabled_row_count           integer not null,
    effective_binding_count      integer not null,
    secret_ref                   text    not null,
    task_revision_set_digest     text    not null,
    trigger_revision_set_digest  text    not null,
    task_count                   integer not null,
    trigger_count                integer not null,
    total_effective_bytes        integer not null,
    planned_at_ms                integer not null,
    plan_json                    text    not null,
    constraint plan_id_is_unique primary key (plan_id),
    constraint plan_mutation_id_is_unique unique (mutation_id),
    constraint plan_digests_are_sha256 check (
        length(plan_digest) = 64 and length(reconciliation_bundle_digest) = 64
        and length(decision_digest) = 64 and length(candidate_set_digest) = 64
        and length(task_revision_set_digest) = 64 and length(trigger_revision_set_digest) = 64
        and plan_digest || reconciliation_bundle_digest || decision_digest || candidate_set_digest
            || task_revision_set_digest || trigger_revision_set_digest not glob '*[^0-9a-f]*'
    ),
    constraint plan_conserves_rows check (
        disabled_row_count >= 0 and source_row_count = active_row_count + disabled_row_count
        and effective_binding_count between 1 and active_row_count
    ),
    constraint plan_is_within_limits check (
        source_row_count <= 100000 and total_effective_bytes between 1 and 1048576
        and task_count between 1 and 100000 and trigger_count between 0 and 500000
        and length(cast(plan_json as blob)) <= 8192
    ),
    constraint plan_json_is_canonical check (
        plan_json = json_object(
            'mutationId', mutation_id, 'planDigest', plan_digest, 'planId', plan_id,
            'plannedAtMs', planned_at_ms, 'projectId', project_id,
            'schema', 'cronledger/local-legacy-env-migration-plan@v1',
            'source', json_object(
                'activeRowCount', active_row_count, 'candidateSetDigest', candidate_set_digest,
                'decisionDigest', decision_digest, 'disabledRowCount', disabled_row_count,
                'effectiveBindingCount', effective_binding_count,
                'reconciliationBundleDigest', reconciliation_bundle_digest,
                'sourceRowCount', source_row_count
            ),
            'target', json_object(
                'secretRef', secret_ref, 'taskCount', task_count,
                'taskRevisionSetDigest', task_revision_set_digest,
                'totalEffectiveBytes', total_effective_bytes, 'triggerCount', trigger_count,
                'triggerRevisionSetDigest', trigger_revision_set_digest
            )
        )
    )
) strict, without rowid;
INSERT INTO "local_legacy_env_migration_plans" VALUES('565e14d6-c02f-4e16-9b14-6f0d159040a0','c0dd0264-7c2f-4e66-9c43-f3061bc48091','default','a8e236699793edd3d58fa39e4d6a7aa3f8a4bc10ec4ec337123bbb05338d20a3','b605d2b8385a8563904fb7c0be82f4db0f0b182a4218cd56697132f11475d378','075a11afe91361624a845025d3ad946cc405c0c26970d9cba7c877b3b871e0d1','52b4ad1874333986e517f46aeedbcf259170314a71bdbb420e7cdaa9a0cf4a95',3,2,1,1,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0','2b1405b8db7927e453852383bf3b4dae5592f5efde4843ae5929ee2288c28053','297ae2663827c1c8d2fcb55f00b823b169ac8ef982479e367043348ad6b95c38',3,4,19,1798307690702,'{"mutationId":"c0dd0264-7c2f-4e66-9c43-f3061bc48091","planDigest":"a8e236699793edd3d58fa39e4d6a7aa3f8a4bc10ec4ec337123bbb05338d20a3","planId":"565e14d6-c02f-4e16-9b14-6f0d159040a0","plannedAtMs":1798307690702,"projectId":"default","schema":"cronledger/local-legacy-env-migration-plan@v1","source":{"activeRowCount":2,"candidateSetDigest":"52b4ad1874333986e517f46aeedbcf259170314a71bdbb420e7cdaa9a0cf4a95","decisionDigest":"075a11afe91361624a845025d3ad946cc405c0c26970d9cba7c877b3b871e0d1","disabledRowCount":1,"effectiveBindingCount":1,"reconciliationBundleDigest":"b605d2b8385a8563904fb7c0be82f4db0f0b182a4218cd56697132f11475d378","sourceRowCount":3},"target":{"secretRef":"qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0","taskCount":3,"taskRevisionSetDigest":"2b1405b8db7927e453852383bf3b4dae5592f5efde4843ae5929ee2288c28053","totalEffectiveBytes":19,"triggerCount":4,"triggerRevisionSetDigest":"297ae2663827c1c8d2fcb55f00b823b169ac8ef982479e367043348ad6b95c38"}}');
INSERT INTO "local_legacy_env_migration_plans" VALUES('768e1f30-eccc-4f4e-873e-5d50a849e6bc','a2ece6c9-152b-49de-be0a-0525137aa420','second','1b107cc504df1c82c5a5e839fe4f5a24ac2586a1d3c3f7a0a2f580eea2349cce','61d9728f91f41dd7e0ec5880ca7601d3a479914066a236c31375d9607d06fa09','4489949c12798eaf0b6747dc5047438c47e5653349982e7f3106ef0ada6ec20d','88935f0322478560ba7d5141c827bdc189c77a69cd8ae99a34573ce607ff15a1',3,2,1,1,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ','4c57fb65d8bb8940917c06d04510741dd5a6f2ec912d24cf2b193a5ffdd1184b','00c72fc4fc8108c5d68e9e2c4a5cddfa65640e5aaa1001637baefe708416aa8e',3,4,19,1798307691906,'{"mutationId":"a2ece6c9-152b-49de-be0a-0525137aa420","planDigest":"1b107cc504df1c82c5a5e839fe4f5a24ac2586a1d3c3f7a0a2f580eea2349cce","planId":"768e1f30-eccc-4f4e-873e-5d50a849e6bc","plannedAtMs":1798307691906,"projectId":"second","schema":"cronledger/local-legacy-env-migration-plan@v1","source":{"activeRowCount":2,"candidateSetDigest":"88935f0322478560ba7d5141c827bdc189c77a69cd8ae99a34573ce607ff15a1","decisionDigest":"4489949c12798eaf0b6747dc5047438c47e5653349982e7f3106ef0ada6ec20d","disabledRowCount":1,"effectiveBindingCount":1,"reconciliationBundleDigest":"61d9728f91f41dd7e0ec5880ca7601d3a479914066a236c31375d9607d06fa09","sourceRowCount":3},"target":{"secretRef":"qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ","taskCount":3,"taskRevisionSetDigest":"4c57fb65d8bb8940917c06d04510741dd5a6f2ec912d24cf2b193a5ffdd1184b","totalEffectiveBytes":19,"triggerCount":4,"triggerRevisionSetDigest":"00c72fc4fc8108c5d68e9e2c4a5cddfa65640e5aaa1001637baefe708416aa8e"}}');
CREATE TABLE projects (
    project_id text    not null,
    status     text    not null,
    version    integer not null,
    audit_key  integer not null,  -- the event that made this version
    constraint project_id_is_unique primary key (project_id),
    constraint project_is_authorized foreign key (audit_key) references audit_events,
    constraint project_id_is_well_formed check (
        project_id glob '[a-z0-9]*' and project_id not glob '*[^a-z0-9._-]*'
        and length(cast(project_id as blob)) = length(project_id) and length(project_id) <= 63
    ),
    constraint project_status_is_known check (status in ('active', 'archived'))
) strict, without rowid;
INSERT INTO "projects" VALUES('default','active',1,1);
INSERT INTO "projects" VALUES('second','active',1,9);
INSERT INTO "projects" VALUES('third','active',1,25);
CREATE TABLE role_bindings (
    -- The newest version of a subject's binding is the one that counts.
    project_id text    not null,
    subject_id text    not null,
    version    integer not null,
    state      text    not null,
    role       text,
    audit_key  integer not null,
    constraint binding_versions_are_consecutive primary key (project_id, subject_id, version),
    constraint binding_project_exists foreign key (project_id) references projects,
    constraint binding_subject_exists foreign key (subject_id) references subjects,
    constraint binding_is_authorized foreign key (audit_key) references audit_events,
    constraint binding_role_is_known check (role in ('viewer', 'operator', 'admin', 'owner')),
    constraint binding_state_matches_role check (state = iif(role is null, 'revoked', 'active'))
) strict, without rowid;
INSERT INTO "role_bindings" VALUES('default','ann',1,'active','operator',8);
INSERT INTO "role_bindings" VALUES('default','owner',1,'active','owner',1);
INSERT INTO "role_bindings" VALUES('second','owner',1,'active','owner',9);
INSERT INTO "role_bindings" VALUES('third','owner',1,'active','owner',25);
CREATE TABLE runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request, for a run by hand
    scheduled_at_ms  integer not null,
    admitted_at_ms   integer not null,
    state            text    not null,
    reason           text,
    node             text,              -- the process that has it
    lease_until_ms   integer,
    stop_requested   integer not null default false,
    secret_ref       text,              -- the environment that it got
    started_at_ms    integer,
    finished_at_ms   integer,
    exit_code        integer,
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null and node is not null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
    ),
    constraint run_fields_match_state check (
        (finished_at_ms is null) = (state in ('queued', 'running'))
        and (lease_until_ms is not null) = (finished_at_ms is null and node is not null)
        and case
            when state in ('running', 'succeeded', 'failed', 'timed_out')
                then started_at_ms is not null and node is not null
            when state in ('queued', 'missed', 'skipped') then started_at_ms is null
            else true
        end
    ),
    constraint exit_code_matches_state check (
        case
            when state = 'succeeded' then coalesce(exit_code = 0, false)
            when state = 'failed' then coalesce(exit_code <> 0, reason is not null)
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint key_is_positive check (run_id >= 1)
) strict;
INSERT INTO "runs" VALUES(1,7,1,'boot',1,1,NULL,1798307693312,1798307693312,'succeeded',NULL,'node.example:1612:63a10f',NULL,0,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6NH0',1798307693320,1798307693353,0);
INSERT INTO "runs" VALUES(2,8,1,'manual',NULL,NULL,20,1798307693735,1798307693735,'failed',NULL,'node.example:1622:b1c33e',NULL,0,'qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6NH0',1798307693740,1798307693768,1);
CREATE TABLE schema_migrations (
    -- Written in the transaction of the DDL that it records.
    position      integer not null,
    name          text    not null,
    checksum      text    not null,  -- as in checksums.lock
    applied_at_ms integer not null,
    constraint migrations_are_consecutive primary key (position),
    constraint migration_name_has_position check (name glob printf('%04d_?*', position)),
    constraint migration_checksum_is_sha256
        check (length(checksum) = 64 and checksum not glob '*[^0-9a-f]*')
) strict;
INSERT INTO "schema_migrations" VALUES(1,'0001_history','db8aa783c0cbc7e0d590985a8a4614a540f85a03c9b0039079dc833903f7d0ec',1798307688562);
INSERT INTO "schema_migrations" VALUES(2,'0002_access','c83826a6111de8279f3972b951caa991d890a6708f6a0bc164129a263eda5b45',1798307688599);
INSERT INTO "schema_migrations" VALUES(3,'0003_access_routines','6e7b45f0db6fd2bc4028c11d64b5f86416d1e20dcfa6bae5128a1f37275dac41',1798307688621);
INSERT INTO "schema_migrations" VALUES(4,'0004_tasks','76e204e911f99f257d7ff59fed5eb8577460c1445677f1f1e57ac7639b1fe800',1798307688653);
INSERT INTO "schema_migrations" VALUES(5,'0005_triggers','dada8e8ae5801e24093f78a9fcb6616419830a8b93a35bbf5cbc971b3ba252bd',1798307688668);
INSERT INTO "schema_migrations" VALUES(6,'0006_environments','85468174e158287e5c1bf280c9eb9fbc4a981ea38b84437f57edc69fac82e683',1798307688680);
INSERT INTO "schema_migrations" VALUES(7,'0007_adoption_ledger','cf0489b8811f9eea880960556ad32a2a607a416b40bc8f4354bdd97719cfe6bf',1798307688702);
INSERT INTO "schema_migrations" VALUES(8,'0008_env_plans','2ba0ea4e21d768c5722950794317034664e4022ef132e08dec2c3ebf69ab838a',1798307688713);
INSERT INTO "schema_migrations" VALUES(9,'0009_env_steps','84df6e86dda11ba7d63d0f47e2be2ca07188584fc85438d170d3b62c2db2a37b',1798307688747);
INSERT INTO "schema_migrations" VALUES(10,'0010_task_edits','9ae59e490bf51d90e565f0afa2c45e8d363e6c5ce386b0216f3f47322961969e',1798307688754);
INSERT INTO "schema_migrations" VALUES(11,'0011_batches','72fb6a04b2a610764ba789879085788ac88772dab19448963df7c4461c4d86c4',1798307688759);
INSERT INTO "schema_migrations" VALUES(12,'0012_adoption_routines','a171ca86809357219a452122707d4a22f72db3742aa65f55710bb61a7db85cb1',1798307688797);
INSERT INTO "schema_migrations" VALUES(13,'0013_env_routines','8c0e3f96e67e16829aeb3a39e0f10d7d6ec9e68a5f048a7b64ced8e17b91505d',1798307688830);
INSERT INTO "schema_migrations" VALUES(14,'0014_task_routines','672310a0cde146c83bd607c70c22bccac0626204f241c47b554176955265c3b2',1798307688840);
INSERT INTO "schema_migrations" VALUES(15,'0015_read_views','f89567ac81cf1debeff2e4b2e8b3f7d6478092ac9148bfac225a4a13c92de781',1798307688854);
INSERT INTO "schema_migrations" VALUES(16,'0016_runs','e71b01094b1bde7bbb589ed0e30ce1662b6e4f00411719fe7429a1f43a1a5ea2',1798307688880);
INSERT INTO "schema_migrations" VALUES(17,'0017_run_routines','5760ef466b03d3faee9b1e05bfb5e99a6a50989d1fe93c811752e5eb0318abbe',1798307688907);
INSERT INTO "schema_migrations" VALUES(18,'0018_store_faults','27fabef84dadc384341eb002e49236ce95dcb06ebd714489c0a291f34ef079db',1798307688914);
INSERT INTO "schema_migrations" VALUES(19,'0019_contract','0aea4b14e37272832f23b451464942a906edb1af08c82be2b5d9bfcc32cdbc23',1798307688915);
CREATE TABLE secret_envelopes (
    -- AES-256-GCM, under a key outside the store. PostgreSQL keeps these in files instead.
    version    integer not null,
    project_id text    not null,
    secret_ref text    not null,
    key_id     text    not null,
    nonce      blob    not null,
    ciphertext blob    not null,
    audit_key  integer not null,
    constraint secret_versions_are_consecutive primary key (version),
    constraint secret_ref_is_unique unique (secret_ref),
    constraint secret_is_authorized foreign key (audit_key) references audit_events,
    -- SQLite cannot decode base64. An envelope opens only under the SecretRef that it was made for.
    constraint envelope_is_well_formed check (
        secret_ref glob 'qlsecret:v1:?*' and length(nonce) = 12 and length(ciphertext) > 16
    )
) strict;
INSERT INTO "secret_envelopes" VALUES(1,'default','qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6MX0','eb45b4b5c7d3c7ca',X'08059BEF0A469548CF520F13',X'CCDB7329009DD0AC63E3E5770F7EA31C8BA6AD6F75BC03E92E49D38688137D52EEF09008A1573199D6C0713DA00F09610CC72571F5D93FDD5A78FA75AFACE88B1AB246C1D242A96C3BAAB3485C73A9336EFDA7FC5A5CD3C38936379EFE83D1D7C746D7CB0F19B3E7E91EECE5E844EDEAB8F954EA5E9D1A46FB99BF959ADFD1E90D1873492AD923BCAB38211C31F0D442E823ADCE70E48DB8CA626F29E7C2E4D77DC2F982F03C6F46193CD0FCE88E5046FF4C6179A1D9473A3F257F279CCF13D1C2B76CD4F0969D30EBE8AECDE0D9D48E56C02CF1596548AD0F395951CF266545E2659975CEDC47AA98A2EF4C4B8A36A9BB7505398DD603CD1AB06023EEEB76089DBC3B5F6D82BE277635704A7297B9D2D4E0F102C3D90FDD84EB79AD9051C6D32B583A4CD49F97525D2A0869CB1E3A3986EF650974AB0B834FF67465B49421B4D18E2CA3FEB9F9BE721BE4EA331CCFE387767D6146B88F5975647E91DD136F96F00CBB7056AA894729CB734E2F250778ED14A737A0AE2C7BD54CA1A8982910FDD10ACBEF25',3);
INSERT INTO "secret_envelopes" VALUES(2,'second','qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjoyfQ','eb45b4b5c7d3c7ca',X'E7EED2C7E683189CBFC8A64B',X'7EC530C0182FD7DD297DB06E381AB802E102D048DC9ADCF1605643FA998D56C05B90AB668927CE94C098174D25CFC206AA644B9999AF559C94FFB0294CE6AC150A641C944C27A74E8B564F934FD1EF65B1C39C0AFA007E6CA21705C0E03B2F81D8ADE992A98B0BAFA16D154013EE05C5E625D82427A3F033EE40D41A6A0B8022AB50A8A5B76518EBDAC96B50A963EEA732E688716959277B31A06897F427E19824F796DD15D023695762A670CC171956BAFCAEA4E8CD0FF93F36929004A43D9CC9BF5AC3F637042B1B79561BB8E300057F578F7396588A9C69A8D598A7F26D31B42C49FFE7E7291C66C0211572FE5C818B53EA13A591D847A307229AF781AAAFB921A67BBC63295E00052C6435F2EABC020830AB0E0E99178A8C7D6E6B7C6E67B638D7436E00952B47931AFFCD6C3922C26DBDBD3296BF661997915C639DA15262D0203570239290210F5BAC8B3CF66B1F7C7F7E3F7BADE5FA6661AA858A2AE6F172156CFFD7935FD5273E99E7F4643B4AD27AB43A19355AA38E4A2E23B15A6F0E1AC841EF',11);
INSERT INTO "secret_envelopes" VALUES(3,'second','qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjozfQ','eb45b4b5c7d3c7ca',X'083ACFD672612E5FABE4A2C7',X'F3D9AB94C8118DE6E80F537584FD083CCDE64562D9C668BFD982D69200E7AAFEC34E6D2D5496454C92EB8C36901FD1D0940B3C7B4BDDAE24440C2D89F041E9EF7C061CEB88FBAA4DAA3C1BFC17319F95A58F2FDBDD3E20CFBF8C88ED253E8B507482D11FEAD82B2DDAC4CC293E6D0F6DC0DFC2174452EB31FCC3094A1E576D76C6A16A597E2906B19EA0AF705C423A9DC6C106CCBC1AEEFA944C7B93AFCCBA880C157029C6D01B6F9BADDFECFD52FFEEA8755626230857DB4E025D1122105C947E930BEF4A6BADDE690F6FEE2D9DF29C88B4AC38BD6A6661D01A73730704531C0B5DF10569271C9B2B1BDF934D59EECC3FDBCE869821C702D733CF27BB33F096A824D54ED3C7F35C91E6B19536E079BCD80B4D44057931FAA27F2496845BCC8892985D3A4CA144AD6E8105AA1946F68A173EFCE48D97401D6EE6C0152C03A1F0B660AF840F8A24320E2042C5B41592D6069E1369979E77ACD0868FC2F2E9C8375408FAB1D9D40DFFBBBF877FFAD161A078F4A9F798A83C656830F6EE31FD08DDADA8FCD698BCBB450CCD62C292E8F65AF4AF76601ACEA0C079008676633763821F389833EC04D56E769A1CA645AC49199AC8B0617141850806',14);
INSERT INTO "secret_envelopes" VALUES(4,'default','qlsecret:v1:eyJwcm9qZWN0SWQiOiJkZWZhdWx0IiwibmFtZSI6ImVudmlyb25tZW50IiwidmVyc2lvbiI6NH0','7e62593d85923d9b',X'15EFD61B3329DF1AAE475E2C',X'D3735366558E26311AF097F457CE70E609FF0C0B7B2D327C2E00FB811EDEE10CC1A063CCB68204D753FE8B4831B8A691DB8484B5D753B86F55B6331BC27ECDDB3DD9DEAB7277804E196D8AADC351F819F47E610170B1E34ECBC1966C4097E6521123D76275CF0D057B416CDD75C5F4B52AC70309D359E9AD1F60B8CA2D1B2E1CA18820E14E384CEE074BA80C97E8C500732B9A0B5E3B990E5953882C220FDA381F0671DE27A76C5E97F2AD017ECAF4752F26F38776FC5A7F848E60E905AE5084E1D013DDB8538C7127F99F7BC3C80F20C8DDC7DA03CF87A88AF4557AEB6543DF85C4A1BF6A8F69C217DEBC712F5B0C5DC157F57614A5BF2BF5E3F8CD5A7AC0D1E310B554E36B76B6597EC4261CC12F348C52E57B06845C06F94BAF98D1A80387A34B98BD2AA66976D305330309B500D191A40366A27BFFADBAFAA621DE03D63010D1E6320501F9D056876AFB70CD5D8E02F5B5F4283154E2B794FCB3F63A2731B61A52B6C45A8F7FA931C5D09B93989EB7BDEBD85D97E3CB668265FC8BA54E6590C8C43B54',15);
INSERT INTO "secret_envelopes" VALUES(5,'second','qlsecret:v1:eyJwcm9qZWN0SWQiOiJzZWNvbmQiLCJuYW1lIjoiZW52aXJvbm1lbnQiLCJ2ZXJzaW9uIjo1fQ','7e62593d85923d9b',X'4DB091AFCD3B01A2B8069CDA',X'4FE2DC9A72FB4C64B73EC3ED1C9CE904DD46CAAD8AEE0BD27885FE24AA2D42154A6DD47856D3E5B2A194E45B8494743D15C4B7007B0948D6D69C77136EF61D510A1E78E95295E484531C562193477B41DC044DF2D00D481FA5B93370BA8AFB911BF4D34F97E399D95CED4264E227242EC4AF51421CB7515B0D447E5D85DCF9E84070529B5ED9FB2F41E9C42CE44670767D08E0EE18588C7FE61952F58F4CCCAD8C0E7FEB8E5124B012045A05DBFEABBE450B3A505C5899831F589F3B6F7FDD300FF83A42758A85D8CE348D43836D18B23B58CAC3FF245CEA81D1661842F6B9D4D11D72288D0372F10DD87342916CD88A5E9E30BB24E17873B4B7531C35238573A2648832AED968F4C3EE67CF19E0D9BD1D163C8F36F44BC97245B702041CC03C50A73176C9EE80BC57A5E2CE53666E8F2929F0450CEDBAF8729D411BC3E937CA6B21A34573D1CECC93A62041D124BEE57E4AA9D26DD12F210E4DE4D27337689566AF001A7A832729FAE58B694D46A284F34FC6B0D650352FCCDFD7D8D1C2EAD3C191E82FC59E898E207BBCBFA1D293700B36955C48BC83739A3BC17615498FB567DAADD6295D841D735F5D8226B1D2959E252E2EDC66539BE2',16);
CREATE TABLE subjects (
    subject_id        text    not null,
    kind              text    not null,
    credential_digest blob    not null,  -- PostgreSQL has logins instead
    audit_key         integer,           -- null for the first subject, whom nobody could add
    constraint subject_id_is_unique primary key (subject_id),
    constraint subject_is_authorized foreign key (audit_key) references audit_events,
    constraint subject_id_is_well_formed check (
        subject_id glob '[a-z0-9]*' and subject_id not glob '*[^a-z0-9._-]*'
        and length(cast(subject_id as blob)) = length(subject_id) and length(subject_id) <= 63
    ),
    constraint subject_kind_is_known check (kind in ('user', 'agent')),
    constraint first_subject_is_a_user check (audit_key is not null or kind = 'user'),
    constraint credential_digest_is_sha256 check (length(credential_digest) = 32)
) strict, without rowid;
INSERT INTO "subjects" VALUES('ann','user',X'1699485C3D5DF2466EE6640B443687CC4EF5997C4B12DD1134367FD34C2C6B65',7);
INSERT INTO "subjects" VALUES('owner','user',X'0F143E9FBBF3C1E09975F83B576DCCF26B362DE7991CD634C81339230CC21569',NULL);
CREATE TABLE subscription_revisions (
    -- Where scripts came from, without anything that may hold a credential. Nothing is pulled.
    project_id        text    not null,
    subscription_id   integer not null,  -- the panel's
    revision          integer not null,
    legacy_created_at text,
    name              text,
    alias             text,
    kind              text,
    url               text,
    branch            text,
    whitelist         text,
    blacklist         text,
    dependences       text,
    extensions        text,
    schedule          text,
    enabled           integer not null,
    spec_json         text    not null,
    audit_key         integer not null,
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
    constraint adoption_only_creates check (revision = 1),
    constraint subscription_url_has_no_credential check (
        -- No query, and no @ before the first slash of the path.
        url not glob '*[?#]*'
        and instr(replace(url, '://', '') || '/', '/') < instr(replace(url, '://', '') || '/@', '@')
    ),
    constraint subscription_json_is_canonical check (
        spec_json = json_object(
            'alias', alias, 'blacklist', blacklist, 'branch', branch, 'dependences', dependences,
            'enabled', json(iif(enabled, 'true', 'false')), 'extensions', extensions, 'kind', kind,
            'name', name, 'schedule', schedule, 'url', url, 'whitelist', whitelist
        )
    )
) strict, without rowid;
INSERT INTO "subscription_revisions" VALUES('default',1,1,'2026-03-01 08:00:00.000 +00:00','scripts',NULL,NULL,'https://git.example/a.git',NULL,NULL,NULL,NULL,NULL,'0 4 * * *',1,'{"alias":null,"blacklist":null,"branch":null,"dependences":null,"enabled":true,"extensions":null,"kind":null,"name":"scripts","schedule":"0 4 * * *","url":"https://git.example/a.git","whitelist":null}',2);
INSERT INTO "subscription_revisions" VALUES('second',1,1,'2026-03-01 08:00:00.000 +00:00','scripts',NULL,NULL,'https://git.example/a.git',NULL,NULL,NULL,NULL,NULL,'0 4 * * *',1,'{"alias":null,"blacklist":null,"branch":null,"dependences":null,"enabled":true,"extensions":null,"kind":null,"name":"scripts","schedule":"0 4 * * *","url":"https://git.example/a.git","whitelist":null}',10);
CREATE TABLE task_edits (
    audit_key integer not null,
    task_key  integer not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key),
    constraint edit_seals_one_revision foreign key (task_key, revision) references task_revisions
) strict;
INSERT INTO "task_edits" VALUES(5,1,3);
INSERT INTO "task_edits" VALUES(6,2,3);
INSERT INTO "task_edits" VALUES(17,6,3);
INSERT INTO "task_edits" VALUES(18,7,1);
INSERT INTO "task_edits" VALUES(19,8,1);
INSERT INTO "task_edits" VALUES(21,9,1);
CREATE TABLE task_revisions (
    task_key       integer not null,
    revision       integer not null,
    project_id     text    not null,
    task_id        text    not null,
    name           text    not null,
    labels_json    text    not null,
    enabled        integer not null,
    execution_key  integer not null,
    recipe_key     integer not null,
    -- Unique by derivation from (batch, ordinal, index). An index on hashes would dirty a
    -- random page for each row.
    mutation_id    blob    not null,
    content_digest blob    not null,
    audit_key      integer not null,
    constraint task_revisions_are_consecutive primary key (task_key, revision),
    constraint key_is_positive check (task_key >= 1),
    constraint task_execution_exists foreign key (execution_key) references execution_revisions,
    constraint task_recipe_exists foreign key (recipe_key) references context_recipes,
    constraint write_is_in_open_batch foreign key (audit_key) references audit_events,
    constraint task_id_is_well_formed check (
        task_id not glob '*[^a-z0-9:._-]*'
        and length(cast(task_id as blob)) = length(task_id) and length(task_id) between 1 and 128
    ),
    constraint task_name_length_in_range check (length(name) between 1 and 255),
    constraint task_name_is_printable check (
        name not glob '*[' || char(1) || '-' || char(31, 127) || '-' || char(159) || ']*'
        and instr(cast(name as blob), x'00') = 0
    ),
    constraint labels_length_in_range check (length(cast(labels_json as blob)) <= 65536),
    constraint task_enabled_is_boolean check (enabled in (0, 1)),
    constraint task_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16 and hex(mutation_id) glob '????????????4???[89AB]*'
    ),
    constraint task_digest_is_sha256 check (length(content_digest) = 32)
) strict, without rowid;
INSERT INTO "task_revisions" VALUES(1,1,'default','legacy-cron:1','每日签到','{"daily":""}',1,1,1,X'4434F4038CF94164A95F2BE474CAA45D',X'8E646467945AD703FD3DFEB140E8778E8265502A179E4A823A5DEBD421BE9E80',2);
INSERT INTO "task_revisions" VALUES(1,2,'default','legacy-cron:1','每日签到','{"daily":""}',1,1,2,X'EA5129595DD2454CBA78F9335318EE40',X'B935136F3FACAFAF2C6F264C2B6C11375A2B99FA4C597A808303C5E2A91B7961',4);
INSERT INTO "task_revisions" VALUES(1,3,'default','legacy-cron:1','renamed','{"kind":"edited"}',1,1,2,X'08B93E9F505D4777A022B563645177BC',X'298842BA17ABF53C01722B5CDFF8503897FF3863D6A9DE0904313605BBEF3D29',5);
INSERT INTO "task_revisions" VALUES(2,1,'default','legacy-cron:4','job 2','{"qinglong.io/legacy-pinned":"true"}',1,2,1,X'6B946F6141D24891B7A4349A9752F6A5',X'088FFBCCCD3A3B1CF6BABF6CCC95EDAE804459794A88A56A1B736F1FF443CADB',2);
INSERT INTO "task_revisions" VALUES(2,2,'default','legacy-cron:4','job 2','{"qinglong.io/legacy-pinned":"true"}',1,2,2,X'BA01A848D9B8432382AA97663D7A5717',X'8DCB2D15F32DEA776A74E273A93BFB278C9812F634DA4392FFBB06DAA578F92E',4);
INSERT INTO "task_revisions" VALUES(2,3,'default','legacy-cron:4','job 2','{"qinglong.io/legacy-pinned":"true"}',0,2,2,X'81722AF391D64D57BDCA13402B7BF59E',X'CD03BD507DAFA26D4207BEC99D51C531DA2BBF06EF2A0556A094A2D30E1A59EB',6);
INSERT INTO "task_revisions" VALUES(3,1,'default','legacy-cron:7','job 3','{}',0,3,1,X'90877BA12C744771809C33401EE0A2A1',X'B3353D9A2885417BBB73DC43DDF8A9125B1FE840437BFF0FE66ED68321DD9D23',2);
INSERT INTO "task_revisions" VALUES(3,2,'default','legacy-cron:7','job 3','{}',0,3,2,X'FCCCA4208E474283AE382DD7772BADA7',X'0226ADBFFCF821496CD04C40B26FCD14A3BF61D9DDE48725FDA709D50E968E6A',4);
INSERT INTO "task_revisions" VALUES(4,1,'second','legacy-cron:1','每日签到','{"daily":""}',1,4,1,X'95C3F5D5BE914754A93C6E6841E47666',X'14EE9855A2A44C886598D609C91E2AA0257305B0B25785A64332E0748CD45F7E',10);
INSERT INTO "task_revisions" VALUES(4,2,'second','legacy-cron:1','每日签到','{"daily":""}',1,4,3,X'7EA6B141C8CC41FDBBB7A345AC5DABB5',X'69634DA578E1BF3CC30C9366E3F8F680D5A6A2D5D8B8CC1DB1A16E2F814007A8',12);
INSERT INTO "task_revisions" VALUES(5,1,'second','legacy-cron:4','job 2','{"qinglong.io/legacy-pinned":"true"}',1,5,1,X'FFE0A30D1A064661AD3AEB3FA9BC24B5',X'9D66480F299FA7989F3BF3F2A7E9862AF455625EE359B9E0ABD85145E1D1D1B1',10);
INSERT INTO "task_revisions" VALUES(5,2,'second','legacy-cron:4','job 2','{"qinglong.io/legacy-pinned":"true"}',1,5,3,X'C7D8C371C56046888E3BF827D96A662E',X'771FBE1FEC5B454D4C889CDC82E94600E3FDBBB753D673F401B836EC7C0B2C88',12);
INSERT INTO "task_revisions" VALUES(6,1,'second','legacy-cron:7','job 3','{}',0,6,1,X'0BA7FD442767486693E12F334C0B802B',X'2BDE9FBDA0A9F0EB30290759E8D6EDAB5634F4F549D31AC27B8BFB5553422A7E',10);
INSERT INTO "task_revisions" VALUES(6,2,'second','legacy-cron:7','job 3','{}',0,6,3,X'892335C58F16421F826A5DF86B6BFBF6',X'709F944C5C51CE808E74496CEEA08B734B75EC60D59846348A500629B5E64FD7',12);
INSERT INTO "task_revisions" VALUES(6,3,'second','legacy-cron:7','job 3','{"cronledger/archived":"true"}',0,6,3,X'7D1D5EC797794DD7864C6C5D894427A5',X'7D1C47CE4B57F01222B373303CC5198527CC4B875631168C9D36EDB1904FC08D',17);
INSERT INTO "task_revisions" VALUES(7,1,'default','boot','boot','{}',1,7,2,X'9981C7584B92486AAF6F6076D022869E',X'AD7760B862705C25086422C8D1D1BF94F08F82C4181292C0C5DB0B2C58134CAD',18);
INSERT INTO "task_revisions" VALUES(8,1,'default','fails','fails','{}',1,8,2,X'670556AB13F443A9950F650998F1F672',X'C212B542A521552B65862833592730F8E73B2E230E52A034B6D18E3127D67818',19);
INSERT INTO "task_revisions" VALUES(9,1,'second','works','works','{}',1,9,3,X'C9404A33D9C74C2B91E0D1756010A786',X'D6DE927E8EE1D25AB15D0A5A508C8E07567AE245FA247305B94AA548F4F54401',21);
CREATE TABLE tasks (
    task_key   integer not null,
    project_id text    not null,
    task_id    text    not null,
    revision   integer not null,
    constraint task_key_is_unique primary key (task_key),
    constraint task_id_is_unique unique (project_id, task_id),
    constraint task_head_is_newest_revision
        foreign key (task_key, revision) references task_revisions
) strict;
INSERT INTO "tasks" VALUES(1,'default','legacy-cron:1',3);
INSERT INTO "tasks" VALUES(2,'default','legacy-cron:4',3);
INSERT INTO "tasks" VALUES(3,'default','legacy-cron:7',2);
INSERT INTO "tasks" VALUES(4,'second','legacy-cron:1',2);
INSERT INTO "tasks" VALUES(5,'second','legacy-cron:4',2);
INSERT INTO "tasks" VALUES(6,'second','legacy-cron:7',3);
INSERT INTO "tasks" VALUES(7,'default','boot',1);
INSERT INTO "tasks" VALUES(8,'default','fails',1);
INSERT INTO "tasks" VALUES(9,'second','works',1);
CREATE TABLE trigger_revisions (
    task_key       integer not null,
    trigger_no     integer not null,
    revision       integer not null,
    task_revision  integer not null,  -- pinned; written in the same batch as this row
    enabled        integer not null,
    kind           text    not null,
    expression     text,
    timezone       text,
    misfire_policy text,
    spec_json      text    not null,  -- the text that the content digest covers
    mutation_id    blob    not null,
    content_digest blob    not null,
    constraint trigger_revisions_are_consecutive primary key (task_key, trigger_no, revision),
    constraint trigger_pins_task_head_of_open_batch
        foreign key (task_key, task_revision) references task_revisions,
    -- The main schedule, and 64 extra ones.
    constraint trigger_no_in_range check (trigger_no between 1 and 65),
    constraint trigger_enabled_is_boolean check (enabled in (0, 1)),
    constraint trigger_kind_is_known check (kind in ('cron', 'boot')),
    constraint misfire_policy_is_known check (misfire_policy in ('skip', 'fire_once')),
    constraint trigger_fields_match_kind check (
        (expression is not null) + (timezone is not null) + (misfire_policy is not null)
        = iif(kind = 'cron', 3, 0)
    ),
    constraint expression_length_in_range check (length(expression) between 1 and 1024),
    constraint timezone_length_in_range check (length(timezone) between 1 and 64),
    -- Neither an expression nor a zone holds a character that JSON escapes with a backslash.
    constraint trigger_spec_is_plain_text check (instr(cast(spec_json as blob), x'5c') = 0),
    constraint trigger_spec_json_is_canonical check (
        spec_json = json_object(
            'expression', expression, 'kind', kind,
            'misfirePolicy', misfire_policy, 'timezone', timezone
        )
    ),
    constraint trigger_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16 and hex(mutation_id) glob '????????????4???[89AB]*'
    ),
    constraint trigger_digest_is_sha256 check (length(content_digest) = 32)
) strict, without rowid;
INSERT INTO "trigger_revisions" VALUES(1,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'8AF8B3CFBF9947499897E9D7776159CE',X'E7CDBB8818CCB464F10D933376D354DB7B2B3A687F6B591BBF1803D3741FD5DB');
INSERT INTO "trigger_revisions" VALUES(1,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'32F83B8755CF43AFA460C1659619E9DB',X'734720E0A384517F34EC09F74848283E88A858512AA49968C1DC77079AD61D7A');
INSERT INTO "trigger_revisions" VALUES(1,1,3,3,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'825E97C475CD459BB01F273FBCD52BA5',X'56375B974F56058BD607AAD17B97312193F69DA2B88C26E1563D1903FD41655D');
INSERT INTO "trigger_revisions" VALUES(1,2,1,1,1,'cron','0 20 * * *','Asia/Shanghai','skip','{"expression":"0 20 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'BB40EFD9F6164310A465FA70B30F53E7',X'53DB9E94BFB798D2B20361DD40415C29F117D496F6E66029A29DA5345AA11856');
INSERT INTO "trigger_revisions" VALUES(1,2,2,2,1,'cron','0 20 * * *','Asia/Shanghai','skip','{"expression":"0 20 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'456C1F0138C84FFDAA4E8BF27493B756',X'0EFA81FB8CEADDA021E46DAC21000D519FF4CF1B1DC35811C9942914C2FD233B');
INSERT INTO "trigger_revisions" VALUES(1,2,3,3,1,'cron','0 20 * * *','Asia/Shanghai','skip','{"expression":"0 20 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'53CFB86D8A734C3F860A54C704A1550B',X'8492A30FFC413FF1F3DE5403E25A19A8301ECA5885D4408214AAFBF546ADFE8A');
INSERT INTO "trigger_revisions" VALUES(2,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'EC3A5D8D3B71409C8ACA029AC52E0F62',X'B9A24ACC1A6BBB4392D30ABD0F27A3319FC8435C030B1EE41A81227BC08E3235');
INSERT INTO "trigger_revisions" VALUES(2,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'F9CE39A60B424E4DAEFF4984861337F3',X'0CCA3A55F8523017CFB0F966D63F95C4EB86CECA3167C8B7C228F1F7842D50F1');
INSERT INTO "trigger_revisions" VALUES(2,1,3,3,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'FB419CDE1A874C7FA33184992A89CDDF',X'23D458E7D4275C6FD594711A2B115371E292A72E292533EDD8A378845668950A');
INSERT INTO "trigger_revisions" VALUES(3,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'4AC17766535440CB85253FEA9793D3CF',X'D3126A209681420C6385C5D77A2D2522A02146D1626460C8E1F25B2324406E3B');
INSERT INTO "trigger_revisions" VALUES(3,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'4B25F9D764824C0B8EB88B0C42CE6559',X'953E5202848D66341848B64C166ABB526AC8471E7302D8C6AF12299147ADEADB');
INSERT INTO "trigger_revisions" VALUES(4,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'A90D71E4184A483887A0DC25A1A81E57',X'F3C4C870633B60A887B70E3572F94148A3D2B2696C1ECF7D3666B87CA4856C02');
INSERT INTO "trigger_revisions" VALUES(4,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'7008D4E928AF44959CAC2B80C48C6D58',X'55EFF4C4414679871EB38DBDE727CBEAFDBD8EAD9B76A8576182F614E34B28E3');
INSERT INTO "trigger_revisions" VALUES(4,2,1,1,1,'cron','0 20 * * *','Asia/Shanghai','skip','{"expression":"0 20 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'317691725F3645BAA1600DF9EA885271',X'D1E28B018D21B4BE8F26944E1BF3318D238D8AAE0183A3D9630E1BF8DF189346');
INSERT INTO "trigger_revisions" VALUES(4,2,2,2,1,'cron','0 20 * * *','Asia/Shanghai','skip','{"expression":"0 20 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'94547B84F1D94DDEBCE1539114347E3A',X'673B504D40E3E5812B9089E4E3F4FBCE815BB5C82031F607CE46A57C73C4EBF9');
INSERT INTO "trigger_revisions" VALUES(5,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'F23EA82C72334DC4A746B6DB09879FCB',X'61CC6DD6E2943F8F779581580962100753250450A1906DB1751DCA7AF6CE35AE');
INSERT INTO "trigger_revisions" VALUES(5,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'F9DEC8D4A6AD4DF4BCBB8392CF4ADF48',X'C5D065275E267E67E56653F05316B78C710ABC000621AE9C526CDF215D12A246');
INSERT INTO "trigger_revisions" VALUES(6,1,1,1,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'40E05516BD5048B78DF568A69A940988',X'74D8C0EF1A6C6AEE5C938BE6684DC15CC90643B85D82EBDA19C33098B75EB40C');
INSERT INTO "trigger_revisions" VALUES(6,1,2,2,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'0B4D3460D7FD49ABB554111807BCB7D8',X'B1D613906E413BCFED3BB12F5E76CD71E3F47563C75D6DF0E1FE564D70CBD2EF');
INSERT INTO "trigger_revisions" VALUES(6,1,3,3,1,'cron','0 8 * * *','Asia/Shanghai','skip','{"expression":"0 8 * * *","kind":"cron","misfirePolicy":"skip","timezone":"Asia/Shanghai"}',X'BB511F2949D1460899645527590606D7',X'1228A43D13831CDE4F62B2F3B0B06FE98206BE8427FF4FA88416ED76235BB8D8');
INSERT INTO "trigger_revisions" VALUES(7,1,1,1,1,'boot',NULL,NULL,NULL,'{"expression":null,"kind":"boot","misfirePolicy":null,"timezone":null}',X'074A70A7DA824667B2DB469024AD6954',X'0F9B202E92D2858394DBC487FD50E683C33A64FE5151AAEA1B7EFDAEECBB5296');
CREATE TABLE triggers (
    -- The head is also the trigger's schedule, so that no trigger can lack one.
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    fence      integer not null,  -- advances with each change, which voids what was read before
    cursor_ms  integer,           -- occurrences up to this instant are settled
    due_at_ms  integer,           -- the next occurrence; null until a scheduler has worked it out
    constraint trigger_id_is_unique primary key (task_key, trigger_no),
    constraint trigger_head_is_newest_revision
        foreign key (task_key, trigger_no, revision) references trigger_revisions,
    constraint schedule_is_due_after_cursor
        check (due_at_ms is null or (due_at_ms > cursor_ms) is true)
) strict, without rowid;
INSERT INTO "triggers" VALUES(1,1,3,4,1798307693318,1798329600000);
INSERT INTO "triggers" VALUES(1,2,3,4,1798307693318,1798372800000);
INSERT INTO "triggers" VALUES(2,1,3,3,NULL,NULL);
INSERT INTO "triggers" VALUES(3,1,2,2,NULL,NULL);
INSERT INTO "triggers" VALUES(4,1,2,3,1798307693318,1798329600000);
INSERT INTO "triggers" VALUES(4,2,2,3,1798307693318,1798372800000);
INSERT INTO "triggers" VALUES(5,1,2,3,1798307693318,1798329600000);
INSERT INTO "triggers" VALUES(6,1,3,3,NULL,NULL);
INSERT INTO "triggers" VALUES(7,1,1,1,NULL,NULL);
CREATE VIEW clock as
select cast(round((julianday('now') - 2440587.5) * 86400000) as integer) as now_ms;
CREATE TRIGGER schema_migrations_guard before insert on schema_migrations
begin
    select raise(abort, 'migrations_are_consecutive')
    where new.position <> (select count(*) + 1 from schema_migrations);
    select raise(abort, 'time_is_the_databases')
    where new.applied_at_ms <> (select now_ms from clock);
end;
CREATE TRIGGER schema_migrations_no_update before update on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;
CREATE TRIGGER schema_migrations_no_delete before delete on schema_migrations
begin select raise(abort, 'schema_migrations_append_only'); end;
CREATE TRIGGER capabilities_guard before insert on capabilities
begin
    select raise(abort, 'contract_versions_are_consecutive')
    where new.contract_version <> (select count(*) + 1 from capabilities);
    -- A migration is recorded after it has run, so none can announce its own capability.
    select raise(abort, 'capability_is_earned')
    where new.earned_by not in (select position from schema_migrations)
       or new.earned_by <= (select max(earned_by) from capabilities);
end;
CREATE TRIGGER capabilities_no_update before update on capabilities
begin select raise(abort, 'capabilities_append_only'); end;
CREATE TRIGGER capabilities_no_delete before delete on capabilities
begin select raise(abort, 'capabilities_append_only'); end;
CREATE VIEW role_permissions (role, permission) as
values
    ('viewer',   'project.read'),
    ('operator', 'project.read'), ('operator', 'task.write'),
    ('admin',    'project.read'), ('admin',    'task.write'),
    ('admin',    'project.manage'), ('admin',  'secret.manage'),
    ('owner',    'project.read'), ('owner',    'task.write'),
    ('owner',    'project.manage'), ('owner',  'secret.manage'), ('owner', 'role.manage');
CREATE VIEW project_operations (operation, permission, allowed_when_archived) as
values
    ('task.read',       'project.read',   true),
    ('role.read',       'project.read',   true),
    ('task.add',        'task.write',     false),
    ('task.edit',       'task.write',     false),
    ('task.enable',     'task.write',     false),
    ('task.disable',    'task.write',     false),
    ('task.archive',    'task.write',     false),
    ('task.run',        'task.write',     false),
    ('run.stop',        'task.write',     true),
    ('run.prune',       'task.write',     true),
    ('task.adopt',      'project.manage', false),
    ('project.archive', 'project.manage', false),
    ('project.restore', 'project.manage', true),
    ('env.list',        'project.read',   true),
    ('env.read',        'secret.manage',  true),
    ('env.rotate',      'secret.manage',  true),
    ('env.edit',        'secret.manage',  false),
    ('env.keep',        'secret.manage',  false),
    ('env.plan',        'secret.manage',  false),
    ('env.apply',       'secret.manage',  false),
    ('env.rollback',    'secret.manage',  false),
    ('env.complete',    'secret.manage',  false),
    ('role.grant',      'role.manage',    true),
    ('role.revoke',     'role.manage',    true);
CREATE VIEW current_bindings as
select project_id, subject_id, version, state, role, audit_key
from role_bindings as binding
where version = (
    select max(version) from role_bindings
    where project_id = binding.project_id and subject_id = binding.subject_id
);
CREATE VIEW policy_decisions as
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
    -- These belong to no Project. Any owner may ask, and so may the first user of a new store.
    select
        null, subject.subject_id, asked.operation, null, null,
        case
            when subject.kind = 'agent' then 'agent_needs_approval'
            when not exists (select 1 from projects) then 'permitted'
            when subject.subject_id
                in (select subject_id from current_bindings where role = 'owner')
                then 'permitted'
            else 'owner_required'
        end
    from subjects as subject
    cross join (select 'project.create' as operation union all select 'user.add') as asked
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
CREATE VIEW current_authority as
-- A revocation or an archiving is itself a newer event, so it ends any authority before it.
select audit_key, event_id, operation, project_id, subject_id, target
from audit_events
where audit_key = (select max(audit_key) from audit_events) and outcome = 'allowed';
CREATE TRIGGER audit_events_guard before insert on audit_events
begin
    select raise(abort, 'audit_keys_are_consecutive')
    where new.audit_key <> (select coalesce(max(audit_key), 0) + 1 from audit_events);
    select raise(abort, 'audit_event_id_is_unique')
    where exists (select 1 from audit_events where event_id = new.event_id);
    select raise(abort, 'time_is_the_databases')
    where new.occurred_at_ms <> (select now_ms from clock);
    select raise(abort, 'audit_states_the_policy_decision')
    where (
        nullif(new.outcome, 'authorization_unavailable'), nullif(new.reason, 'policy_unavailable'),
        new.project_version, new.binding_version
    ) is not (
        select outcome, reason, project_version, binding_version
        from policy_decisions
        where project_id is new.project_id
          and subject_id = new.subject_id
          and operation = new.operation
    );
end;
CREATE TRIGGER audit_events_no_update before update on audit_events
begin select raise(abort, 'audit_events_append_only'); end;
CREATE TRIGGER audit_events_no_delete before delete on audit_events
begin select raise(abort, 'audit_events_append_only'); end;
CREATE TRIGGER subjects_guard before insert on subjects
begin
    select raise(abort, 'subject_id_is_unique')
    where exists (select 1 from subjects where subject_id = new.subject_id);
    select raise(abort, 'subject_is_authorized')
    where (new.audit_key is not null or exists (select 1 from subjects))
      and not exists (
          select 1 from current_authority
          where audit_key = new.audit_key and operation = 'user.add' and target = new.subject_id
      );
end;
CREATE TRIGGER subjects_no_update before update on subjects
begin select raise(abort, 'subjects_append_only'); end;
CREATE TRIGGER subjects_no_delete before delete on subjects
begin select raise(abort, 'subjects_append_only'); end;
CREATE TRIGGER projects_guard before insert on projects
begin
    select raise(abort, 'project_id_is_unique')
    where exists (select 1 from projects where project_id = new.project_id);
    select raise(abort, 'project_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and operation = 'project.create'
          and target = new.project_id and new.status = 'active'
    );
    select raise(abort, 'project_versions_are_consecutive') where new.version <> 1;
end;
CREATE TRIGGER projects_bind_creator after insert on projects
begin
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select new.project_id, subject_id, 1, 'active', 'owner', audit_key from current_authority;
end;
CREATE TRIGGER projects_update_guard before update on projects
begin
    select raise(abort, 'project_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key
          and project_id = old.project_id and project_id = new.project_id
          and operation = iif(new.status = 'active', 'project.restore', 'project.archive')
    );
    select raise(abort, 'project_version_changes_status') where new.status = old.status;
    select raise(abort, 'project_versions_are_consecutive') where new.version <> old.version + 1;
end;
CREATE TRIGGER projects_no_delete before delete on projects
begin select raise(abort, 'projects_are_kept'); end;
CREATE TRIGGER role_bindings_guard before insert on role_bindings
begin
    select raise(abort, 'binding_project_exists')
    where not exists (select 1 from projects where project_id = new.project_id);
    select raise(abort, 'binding_subject_exists')
    where not exists (select 1 from subjects where subject_id = new.subject_id);
    select raise(abort, 'binding_versions_are_consecutive')
    where new.version <> (
        select count(*) + 1 from role_bindings
        where project_id = new.project_id and subject_id = new.subject_id
    );
    -- One event allows one binding.
    select raise(abort, 'binding_is_authorized')
    where exists (select 1 from role_bindings where audit_key = new.audit_key)
       or not exists (
           select 1 from current_authority
           where audit_key = new.audit_key
             and (operation, coalesce(project_id, subject_id), target) in (values
                 (
                     iif(new.role is null, 'role.revoke', 'role.grant'),
                     new.project_id, new.subject_id
                 ),
                 (
                     'project.create', new.subject_id,
                     (select project_id from projects where audit_key = new.audit_key)
                 )
             )
             and new.project_id = coalesce(project_id, target)
       );
    select raise(abort, 'revocation_ends_a_role')
    where new.role is null and not exists (
        select 1 from current_bindings
        where project_id = new.project_id and subject_id = new.subject_id and state = 'active'
    );
    select raise(abort, 'project_keeps_an_owner')
    where new.role is not 'owner' and not exists (
        select 1 from current_bindings
        where project_id = new.project_id and subject_id <> new.subject_id and role = 'owner'
          and subject_id in (select subject_id from subjects where kind = 'user')
    );
end;
CREATE TRIGGER role_bindings_no_update before update on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;
CREATE TRIGGER role_bindings_no_delete before delete on role_bindings
begin select raise(abort, 'role_bindings_append_only'); end;
CREATE VIEW record_decision (event_id, operation, project_id, subject_id, target) as
select null, null, null, null, null where false;
CREATE TRIGGER record_decision_body instead of insert on record_decision
begin
    insert into audit_events (
        audit_key, event_id, operation, project_id, subject_id, target,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
    select
        (select coalesce(max(audit_key), 0) + 1 from audit_events),
        new.event_id, new.operation, new.project_id, new.subject_id, new.target,
        coalesce(decision.outcome, 'authorization_unavailable'),
        coalesce(decision.reason, 'policy_unavailable'),
        decision.project_version, decision.binding_version, clock.now_ms
    from clock
    left join policy_decisions as decision
        on decision.project_id is new.project_id
       and decision.subject_id = new.subject_id
       and decision.operation = new.operation;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW record_refusal (event_id, operation, project_id, subject_id) as
-- For a caller that only asked: an allowed question leaves no event.
select null, null, null, null where false;
CREATE TRIGGER record_refusal_body instead of insert on record_refusal
when not exists (
    select 1 from policy_decisions
    where project_id is new.project_id and subject_id = new.subject_id
      and operation = new.operation and outcome = 'allowed'
)
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, null);
end;
CREATE VIEW add_first_user (subject_id, credential_digest) as
select null, null where false;
CREATE TRIGGER add_first_user_body instead of insert on add_first_user
begin
    insert into subjects (subject_id, kind, credential_digest)
    values (new.subject_id, 'user', new.credential_digest);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW add_subject (event_id, subject_id, new_subject_id, kind, credential_digest) as
select null, null, null, null, null where false;
CREATE TRIGGER add_subject_body instead of insert on add_subject
begin
    insert into record_decision
    values (new.event_id, 'user.add', null, new.subject_id, new.new_subject_id);
    insert into subjects (subject_id, kind, credential_digest, audit_key)
    select new.new_subject_id, new.kind, new.credential_digest, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE VIEW create_project (event_id, subject_id, project_id) as
-- The subject becomes the Project's owner.
select null, null, null where false;
CREATE TRIGGER create_project_body instead of insert on create_project
begin
    insert into record_decision
    values (new.event_id, 'project.create', null, new.subject_id, new.project_id);
    insert into projects (project_id, status, version, audit_key)
    select new.project_id, 'active', 1, audit_key from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE VIEW set_project_status (event_id, subject_id, project_id, status) as
select null, null, null, null where false;
CREATE TRIGGER set_project_status_body instead of insert on set_project_status
begin
    insert into record_decision
    values (
        new.event_id, iif(new.status = 'active', 'project.restore', 'project.archive'),
        new.project_id, new.subject_id, new.project_id
    );
    update projects
    set status = new.status, version = version + 1, audit_key = authority.audit_key
    from current_authority as authority
    where projects.project_id = new.project_id;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE VIEW bind_role (event_id, subject_id, project_id, bound_subject_id, role) as
-- A null role revokes.
select null, null, null, null, null where false;
CREATE TRIGGER bind_role_body instead of insert on bind_role
begin
    insert into record_decision
    values (
        new.event_id, iif(new.role is null, 'role.revoke', 'role.grant'),
        new.project_id, new.subject_id, new.bound_subject_id
    );
    insert into role_bindings (project_id, subject_id, version, state, role, audit_key)
    select
        new.project_id, new.bound_subject_id,
        (
            select count(*) + 1 from role_bindings
            where project_id = new.project_id and subject_id = new.bound_subject_id
        ),
        iif(new.role is null, 'revoked', 'active'), new.role, audit_key
    from current_authority;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE TRIGGER context_recipes_guard before insert on context_recipes
begin
    select raise(abort, 'recipe_key_is_unique')
    where exists (select 1 from context_recipes where recipe_key = new.recipe_key);
    select raise(abort, 'equal_recipes_are_one_row')
    where exists (select 1 from context_recipes where recipe_json = new.recipe_json);
    select raise(abort, 'recipe_is_authorized')
    where not exists (select 1 from current_authority where operation in ('env.apply', 'env.keep'));
end;
CREATE TRIGGER context_recipes_no_update before update on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;
CREATE TRIGGER context_recipes_no_delete before delete on context_recipes
begin select raise(abort, 'context_recipes_append_only'); end;
CREATE TRIGGER execution_revisions_guard before insert on execution_revisions
begin
    select raise(abort, 'execution_key_is_unique')
    where exists (select 1 from execution_revisions where execution_key = new.execution_key);
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'args_json_is_canonical')
    where new.args_json <> '[]' and (
        not json_valid(new.args_json) or new.args_json <> (
            select json_group_array(value) from json_each(new.args_json) where type = 'text'
        )
    );
end;
CREATE TRIGGER execution_revisions_no_update before update on execution_revisions
begin select raise(abort, 'execution_revisions_append_only'); end;
CREATE TRIGGER execution_revisions_no_delete before delete on execution_revisions
begin select raise(abort, 'execution_revisions_append_only'); end;
CREATE TRIGGER task_revisions_guard before insert on task_revisions
begin
    select raise(abort, 'task_revisions_are_consecutive')
    where new.revision
        <> 1 + coalesce((select revision from tasks where task_key = new.task_key), 0);
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and project_id = new.project_id
    );
    select raise(abort, 'task_execution_exists')
    where not exists (select 1 from execution_revisions where execution_key = new.execution_key);
    select raise(abort, 'task_recipe_exists')
    where not exists (select 1 from context_recipes where recipe_key = new.recipe_key);
    select raise(abort, 'labels_json_is_canonical')
    where new.labels_json <> '{}' and (
        not json_valid(new.labels_json) or new.labels_json <> (
            select json_group_object(key, value)
            from (
                select key, value from json_each(new.labels_json)
                where type = 'text' and typeof(key) = 'text' and key <> ''
                  and instr(key || value, char(0)) = 0
                group by key order by key
            )
        )
    );
end;
CREATE TRIGGER task_revisions_create_head after insert on task_revisions
when new.revision = 1
begin
    insert into tasks (task_key, project_id, task_id, revision)
    values (new.task_key, new.project_id, new.task_id, 1);
end;
CREATE TRIGGER task_revisions_move_head after insert on task_revisions
when new.revision > 1
begin
    -- Setting the ids too, for the head's guard to compare, would rewrite their index entry.
    update tasks set revision = new.revision
    where task_key = new.task_key and project_id = new.project_id and task_id = new.task_id;
    select raise(abort, 'task_identity_is_fixed') where changes() = 0;
end;
CREATE TRIGGER task_revisions_no_update before update on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;
CREATE TRIGGER task_revisions_no_delete before delete on task_revisions
begin select raise(abort, 'task_revisions_append_only'); end;
CREATE TRIGGER tasks_guard before insert on tasks
begin
    select raise(abort, 'task_key_is_unique')
    where exists (select 1 from tasks where task_key = new.task_key);
    select raise(abort, 'task_id_is_unique')
    where exists (select 1 from tasks where project_id = new.project_id and task_id = new.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where not exists (
        select 1 from task_revisions where task_key = new.task_key and revision = new.revision
    );
end;
CREATE TRIGGER tasks_update_guard before update on tasks
begin
    select raise(abort, 'task_identity_is_fixed')
    where (new.task_key, new.project_id, new.task_id)
        <> (old.task_key, old.project_id, old.task_id);
    select raise(abort, 'task_head_is_newest_revision')
    where new.revision <> old.revision + 1 or not exists (
        select 1 from task_revisions where task_key = new.task_key and revision = new.revision
    );
end;
CREATE TRIGGER tasks_no_delete before delete on tasks
begin select raise(abort, 'tasks_are_kept'); end;
CREATE TRIGGER trigger_revisions_guard before insert on trigger_revisions
begin
    select raise(abort, 'trigger_revisions_are_consecutive')
    where new.revision <> 1 + coalesce((
        select revision from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    ), 0);
    select raise(abort, 'trigger_pins_task_head_of_open_batch')
    where (
        select revision = new.task_revision and audit_key = (select audit_key from open_batch)
        from task_revisions where task_key = new.task_key order by revision desc limit 1
    ) is not true;
end;
CREATE TRIGGER trigger_revisions_create_head after insert on trigger_revisions
when new.revision = 1
begin
    insert into triggers (task_key, trigger_no, revision, fence)
    values (new.task_key, new.trigger_no, 1, 1);
end;
CREATE TRIGGER trigger_revisions_move_head after insert on trigger_revisions
when new.revision > 1
begin
    -- An occurrence that is due stays so, unless the schedule itself has changed.
    update triggers
    set revision = new.revision, fence = fence + 1,
        due_at_ms = iif(due_at_ms is null, null, (
            select due_at_ms from trigger_revisions
            where task_key = new.task_key and trigger_no = new.trigger_no
              and revision = new.revision - 1 and spec_json = new.spec_json
        ))
    where task_key = new.task_key and trigger_no = new.trigger_no;
end;
CREATE TRIGGER trigger_revisions_no_update before update on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;
CREATE TRIGGER trigger_revisions_no_delete before delete on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;
CREATE TRIGGER triggers_guard before insert on triggers
begin
    select raise(abort, 'trigger_id_is_unique')
    where exists (
        select 1 from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'trigger_head_is_newest_revision')
    where not exists (
        select 1 from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no and revision = new.revision
    );
end;
CREATE TRIGGER triggers_update_guard before update on triggers
begin
    select raise(abort, 'trigger_identity_is_fixed')
    where (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no);
    select raise(abort, 'trigger_head_is_newest_revision')
    where new.revision <> (
        select max(revision) from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'schedule_fence_advances') where new.fence <> old.fence + 1;
    select raise(abort, 'schedule_cursor_never_goes_back')
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true;
end;
CREATE TRIGGER triggers_no_delete before delete on triggers
begin select raise(abort, 'triggers_are_kept'); end;
CREATE TRIGGER secret_envelopes_guard before insert on secret_envelopes
begin
    select raise(abort, 'secret_versions_are_consecutive')
    where new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes);
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.plan', 'env.keep', 'env.edit', 'env.rotate')
    );
end;
CREATE TRIGGER secret_envelopes_no_update before update on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;
CREATE TRIGGER secret_envelopes_no_delete before delete on secret_envelopes
begin select raise(abort, 'secret_envelopes_append_only'); end;
CREATE VIEW current_environments as
-- One row for each Project, at position 0 while its line is empty.
select
    project.project_id, coalesce(newest.position, 0) as position, newest.secret_ref,
    recipe.recipe_key, recipe.recipe_json, recipe.secret_ref is not null as is_migrated
from projects as project
left join environments as newest
    on newest.project_id = project.project_id
   and newest.position
       = (select max(position) from environments where project_id = project.project_id)
join context_recipes as recipe on recipe.recipe_key = coalesce(newest.recipe_key, 1);
CREATE TRIGGER environments_guard before insert on environments
begin
    select raise(abort, 'environment_is_appended_in_order')
    from current_environments where project_id = new.project_id and position <> new.position - 1;
    -- One event allows one entry.
    select raise(abort, 'environment_is_authorized')
    where (new.project_id, new.position - 1, new.audit_key) in (
        select project_id, position, audit_key from environments where project_id = new.project_id
    ) or not exists (
        select 1 from current_authority
        where audit_key = new.audit_key and project_id = new.project_id
          and operation in ('env.keep', 'env.edit', 'env.rotate', 'env.apply', 'env.rollback')
    );
    select raise(abort, 'environment_is_the_projects_secret')
    from current_authority
    where (new.secret_ref is not null or operation <> 'env.rollback') and not exists (
        select 1 from secret_envelopes
        where secret_ref = new.secret_ref and project_id = new.project_id
    );
    select raise(abort, 'only_a_rollback_goes_back')
    from current_authority join environments using (project_id)
    where operation <> 'env.rollback' and secret_ref = new.secret_ref;
    select raise(abort, 'envs_are_migrated_once')
    from current_authority join current_environments using (project_id)
    where operation in ('env.keep', 'env.apply') and is_migrated;
    select raise(abort, 'environment_keeps_its_origin')
    from current_authority join current_environments as before using (project_id)
    where new.recipe_key is not case
        when operation in ('env.keep', 'env.apply')
            then (select recipe_key from context_recipes where secret_ref = new.secret_ref)
        when operation = 'env.rollback' then 1
        else before.recipe_key
    end;
end;
CREATE TRIGGER environments_no_update before update on environments
begin select raise(abort, 'environments_append_only'); end;
CREATE TRIGGER environments_no_delete before delete on environments
begin select raise(abort, 'environments_append_only'); end;
CREATE TRIGGER subscription_revisions_guard before insert on subscription_revisions
begin
    select raise(abort, 'subscription_id_is_unique')
    from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where (new.audit_key, new.project_id, 'task.adopt')
        not in (select audit_key, project_id, operation from open_batch);
end;
CREATE TRIGGER subscription_revisions_no_update before update on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;
CREATE TRIGGER subscription_revisions_no_delete before delete on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;
CREATE TRIGGER adoption_only_creates_tasks before insert on task_revisions
when new.revision > 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;
CREATE TRIGGER adoption_only_creates_triggers before insert on trigger_revisions
-- An adoption has only first revisions to pin, so re-pinning a whole Project never pays for this.
when new.revision > 1 and new.task_revision = 1
begin
    select raise(abort, 'adoption_only_creates') from open_batch where operation = 'task.adopt';
end;
CREATE TRIGGER legacy_adoption_tasks_guard before insert on legacy_adoption_tasks
begin
    select raise(abort, 'task_is_adopted_once')
    where exists (select 1 from legacy_adoption_tasks where task_key = new.task_key);
    select raise(abort, 'row_is_adopted_once')
    where exists (
        select 1 from legacy_adoption_tasks
        where audit_key = new.audit_key and row_ordinal = new.row_ordinal
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation = 'task.adopt'
    );
end;
CREATE TRIGGER legacy_adoption_tasks_no_update before update on legacy_adoption_tasks
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;
CREATE TRIGGER legacy_adoption_tasks_no_delete before delete on legacy_adoption_tasks
begin select raise(abort, 'legacy_adoption_tasks_append_only'); end;
CREATE TRIGGER legacy_adoptions_guard before insert on legacy_adoptions
begin
    select raise(abort, 'batch_is_sealed_once')
    where exists (select 1 from legacy_adoptions where audit_key = new.audit_key);
    select raise(abort, 'decision_is_published_once')
    where exists (select 1 from legacy_adoptions where decision_id = new.decision_id);
    select raise(abort, 'ledger_seals_open_batch')
    where not exists (
        select 1 from open_batch
        where audit_key = new.audit_key and operation = 'task.adopt'
          and mutation_id = new.mutation_id and project_id = new.project_id
          and target = new.decision_id
    );
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);
    select raise(abort, 'ledger_counts_its_batch')
    where not exists (
        select 1 from batch_contents
        where audit_key = new.audit_key
          and task_count = new.task_count and provenance_count = new.task_count
          and trigger_count = new.trigger_count and last_row_ordinal <= new.row_count
          and subscription_count = new.subscription_count
    );
    select raise(abort, 'provenance_matches_task')
    where new.task_count <> (
        select count(*)
        from legacy_adoption_tasks as origin
        cross join task_revisions as created using (task_key, audit_key)
        cross join execution_revisions as execution using (execution_key)
        where origin.audit_key = new.audit_key
          and created.recipe_key
              = (select recipe_key from current_environments where project_id = new.project_id)
          and created.task_id = 'legacy-cron:' || origin.legacy_id
          and origin.disposition
              = iif(execution.kind = 'shell', 'adopt_shell_compatibility', 'adopt')
    );
end;
CREATE TRIGGER legacy_adoptions_no_update before update on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;
CREATE TRIGGER legacy_adoptions_no_delete before delete on legacy_adoptions
begin select raise(abort, 'legacy_adoptions_append_only'); end;
CREATE VIEW env_plan_limits (total_effective_bytes) as values (1048576);
CREATE TRIGGER env_plans_guard before insert on local_legacy_env_migration_plans
begin
    select raise(abort, 'plan_id_is_unique')
    where exists (select 1 from local_legacy_env_migration_plans where plan_id = new.plan_id);
    select raise(abort, 'plan_mutation_id_is_unique')
    from local_legacy_env_migration_plans where mutation_id = new.mutation_id;
    select raise(abort, 'time_is_the_databases')
    where new.planned_at_ms <> (select now_ms from clock);
    select raise(abort, 'plan_is_authorized')
    where not exists (
        select 1 from current_authority
        where operation = 'env.plan' and project_id = new.project_id and target = new.plan_id
    );
end;
CREATE TRIGGER env_plans_no_update before update on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;
CREATE TRIGGER env_plans_no_delete before delete on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;
CREATE VIEW open_plan as
select audit_key as plan_key, plan.*
from current_authority
join local_legacy_env_migration_plans as plan on plan.plan_id = target
where operation = 'env.plan' and audit_key not in (select plan_key from env_plan_freezes);
CREATE VIEW item_heads as
-- Each item's newest revision.
select project_id, task_key, 0 as trigger_no, revision from tasks
union all
select project_id, task_key, trigger_no, triggers.revision
from tasks cross join triggers using (task_key);
CREATE VIEW moved_items as
-- Frozen items whose head is elsewhere now.
select plan_key, task_key, trigger_no
from env_plan_items as item
where revision is not iif(
    trigger_no = 0,
    (select revision from tasks where task_key = item.task_key),
    (select revision from triggers where task_key = item.task_key and trigger_no = item.trigger_no)
);
CREATE TRIGGER env_plan_items_guard before insert on env_plan_items
begin
    select raise(abort, 'item_is_frozen_once')
    from env_plan_items
    where plan_key = new.plan_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'freeze_is_of_new_plan')
    where new.plan_key <> (select max(audit_key) from audit_events)
       or exists (select 1 from env_plan_freezes where plan_key = new.plan_key);
end;
CREATE TRIGGER env_plan_items_no_update before update on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;
CREATE TRIGGER env_plan_items_no_delete before delete on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;
CREATE TRIGGER env_plan_freezes_guard before insert on env_plan_freezes
begin
    select raise(abort, 'plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select raise(abort, 'freeze_is_of_new_plan')
    where (new.plan_key, new.plan_id) not in (select plan_key, plan_id from open_plan);
    select raise(abort, 'envs_are_migrated_once')
    from open_plan join current_environments using (project_id) where is_migrated;
    select raise(abort, 'plan_environment_is_unmoved')
    from open_plan join current_environments using (project_id) where position <> new.base_position;
    select raise(abort, 'environment_is_the_projects_secret')
    from open_plan
    where (secret_ref, project_id) not in (select secret_ref, project_id from secret_envelopes);
    -- Each plus keeps SQLite from building, in memory, an index of every head.
    select raise(abort, 'plan_freezes_every_head')
    from open_plan as plan
    where (task_count, trigger_count) is not (
        select count(*) filter (where trigger_no = 0), count(*) filter (where trigger_no > 0)
        from env_plan_items where plan_key = new.plan_key
    ) or task_count + trigger_count <> (
        select count(*)
        from item_heads cross join env_plan_items using (task_key, trigger_no, revision)
        where +project_id = plan.project_id and plan_key = new.plan_key
    ) or task_count + trigger_count
        <> (select count(*) from item_heads where +project_id = plan.project_id);
end;
CREATE TRIGGER env_plan_freezes_no_update before update on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;
CREATE TRIGGER env_plan_freezes_no_delete before delete on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;
CREATE VIEW env_plans as
select
    plan.*, frozen.plan_key, frozen.base_position,
    coalesce((
        select case operation
            when 'env.apply' then 'applied'
            when 'env.rollback' then 'rolled_back'
            else 'completed'
        end
        from env_steps where plan_key = frozen.plan_key order by audit_key desc limit 1
    ), 'planned') as state
from local_legacy_env_migration_plans as plan
join env_plan_freezes as frozen using (plan_id);
CREATE VIEW open_env_step as
-- The open batch, if it is a step of a frozen plan, and the recipe that it gives each task.
select
    batch.audit_key, batch.mutation_id, batch.operation, batch.project_id,
    plan.plan_key, plan.secret_ref, plan.base_position, plan.task_count, plan.trigger_count,
    recipe.recipe_key, recipe.recipe_json
from open_batch as batch
join env_plans as plan on plan.plan_id = batch.target and plan.project_id = batch.project_id
left join context_recipes as recipe
    on recipe.secret_ref is iif(batch.operation = 'env.apply', plan.secret_ref, null)
where batch.operation in ('env.apply', 'env.rollback', 'env.complete');
CREATE VIEW check_env_step (plan_key, operation) as
-- Whether a plan may take this step now. Asked before the work, and again at its seal.
select null, null where false;
CREATE TRIGGER check_env_step_body instead of insert on check_env_step
begin
    select case
        when new.operation = 'env.apply' then
            iif(state = 'planned', null, raise(abort, 'plan_takes_a_step_once'))
        when state = 'planned' then raise(abort, 'plan_is_applied_first')
        when state = 'completed' then raise(abort, 'completion_is_final')
        when state = 'rolled_back' then raise(abort, 'rollback_is_final')
    end
    from env_plans where plan_key = new.plan_key;
    select raise(abort, 'plan_environment_is_unmoved')
    from env_plans join current_environments using (project_id)
    where plan_key = new.plan_key and new.operation = 'env.apply' and position <> base_position;
end;
CREATE TRIGGER env_receipts_guard before insert on env_receipts
begin
    select raise(abort, 'item_has_one_receipt')
    from env_receipts
    where audit_key = new.audit_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation glob 'env.*'
    );
end;
CREATE TRIGGER env_receipts_no_update before update on env_receipts
begin select raise(abort, 'env_receipts_append_only'); end;
CREATE TRIGGER env_receipts_no_delete before delete on env_receipts
begin select raise(abort, 'env_receipts_append_only'); end;
CREATE VIEW true_receipts as
-- Receipts for a revision of their own batch, which differs from the one before only in its
-- recipe, or in the task revision that it pins.
select
    receipt.*,
    iif(trigger_no = 0, (
        select recipe_key from task_revisions
        where task_key = receipt.task_key and revision = receipt.revision
    ), null) as recipe_key
from env_receipts as receipt
where case trigger_no
    when 0 then exists (
        select 1
        from task_revisions as task
        cross join task_revisions as before
            using (task_key, name, labels_json, enabled, execution_key)
        where task.task_key = receipt.task_key and task.audit_key = receipt.audit_key
          and task.revision = receipt.revision and before.revision = receipt.revision - 1
    )
    else exists (
        select 1
        from trigger_revisions as pinning
        cross join trigger_revisions as before using (task_key, trigger_no, spec_json, enabled)
        cross join env_receipts as pinned using (task_key)
        where pinning.task_key = receipt.task_key and pinning.trigger_no = receipt.trigger_no
          and pinning.revision = receipt.revision and before.revision = receipt.revision - 1
          and pinned.audit_key = receipt.audit_key and pinned.trigger_no = 0
          and pinned.revision = pinning.task_revision
    )
end;
CREATE TRIGGER env_steps_guard before insert on env_steps
begin
    select raise(abort, 'step_is_sealed_once') from env_steps where audit_key = new.audit_key;
    select raise(abort, 'step_seals_open_batch')
    where (new.audit_key, new.plan_key, new.operation)
        not in (select audit_key, plan_key, operation from open_env_step);
    insert into check_env_step values (new.plan_key, new.operation);
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);

    select raise(abort, 'step_counts_its_batch')
    where (new.task_count, new.trigger_count) is not (
        select task_count, trigger_count from batch_contents where audit_key = new.audit_key
    );
    select raise(abort, 'each_revision_has_a_true_receipt')
    from open_env_step as step
    where new.task_count + new.trigger_count
            <> (select count(*) from env_receipts where audit_key = new.audit_key)
       or new.task_count + new.trigger_count <> (
           select count(*) from true_receipts
           where audit_key = new.audit_key
             and coalesce(recipe_key = step.recipe_key, trigger_no > 0)
       );
    select raise(abort, 'step_covers_its_items')
    from open_env_step as step
    where case new.operation
        when 'env.apply' then
            (new.task_count, new.trigger_count) <> (step.task_count, step.trigger_count)
            or step.task_count + step.trigger_count <> (
                select count(*)
                from env_plan_items as item cross join env_receipts using (task_key, trigger_no)
                where plan_key = new.plan_key and audit_key = new.audit_key
                  and env_receipts.revision = item.revision + 1
            )
        when 'env.rollback' then
            exists (
                select 1 from tasks join task_revisions using (task_key, revision, project_id)
                where project_id = step.project_id and recipe_key <> 1
            ) or new.trigger_count <> (
                select count(*) from env_receipts as task cross join triggers using (task_key)
                where task.audit_key = new.audit_key and task.trigger_no = 0
            )
        else new.task_count > 0
    end;
end;
CREATE TRIGGER env_steps_move_environment after insert on env_steps
when new.operation <> 'env.complete'
begin
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, newest.position + 1,
        iif(new.operation = 'env.apply', plan.secret_ref, (
            select secret_ref from environments
            where project_id = plan.project_id and position = plan.base_position
        )),
        iif(new.operation = 'env.apply', (
            select recipe_key from context_recipes where secret_ref = plan.secret_ref
        ), 1),
        new.audit_key
    from env_plans as plan join current_environments as newest using (project_id)
    where plan_key = new.plan_key;
end;
CREATE TRIGGER environment_follows_its_step before insert on environments
begin
    select raise(abort, 'environment_is_authorized') from open_batch;
end;
CREATE TRIGGER env_steps_no_update before update on env_steps
begin select raise(abort, 'env_steps_append_only'); end;
CREATE TRIGGER env_steps_no_delete before delete on env_steps
begin select raise(abort, 'env_steps_append_only'); end;
CREATE TRIGGER task_edits_guard before insert on task_edits
begin
    select raise(abort, 'edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    select raise(abort, 'edit_seals_one_revision')
    where (select task_count from batch_contents where audit_key = new.audit_key) is not 1
       or not exists (
           select 1
           from open_batch as batch
           join task_revisions as task using (audit_key)
           where audit_key = new.audit_key and task_key = new.task_key and revision = new.revision
             and task_id = batch.target and operation glob 'task.*' and operation <> 'task.adopt'
             and (operation = 'task.add') = (revision = 1)
       );
    select case
        when task.revision = 1 and task.task_id glob 'legacy-cron:*'
            then raise(abort, 'legacy_ids_are_reserved')
        when before.labels_json ->> '$."cronledger/archived"' = 'true'
            then raise(abort, 'archived_task_is_final')
        when task.labels_json ->> '$."cronledger/archived"' = 'true' and task.enabled
            then raise(abort, 'archived_task_is_final')
        when task.recipe_key <> coalesce(before.recipe_key, newest.recipe_key)
            then raise(abort, 'edit_keeps_the_environment')
    end
    from task_revisions as task
    join current_environments as newest using (project_id)
    left join task_revisions as before
        on before.task_key = task.task_key and before.revision = task.revision - 1
    where task.task_key = new.task_key and task.revision = new.revision;
    select raise(abort, 'edit_repins_every_trigger')
    from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key = new.task_key and task_revision <> new.revision;
end;
CREATE TRIGGER task_edits_no_update before update on task_edits
begin select raise(abort, 'task_edits_append_only'); end;
CREATE TRIGGER task_edits_no_delete before delete on task_edits
begin select raise(abort, 'task_edits_append_only'); end;
CREATE VIEW batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case
        when operation = 'task.adopt'
            then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
        when operation like 'env.%'
            then exists (select 1 from env_steps where audit_key = event.audit_key)
        else exists (select 1 from task_edits where audit_key = event.audit_key)
    end as sealed
from audit_events as event
-- OR, not IN, for which SQLite would build an index each time that a guard asks.
where outcome = 'allowed' and (
    operation = 'task.adopt'
    or operation = 'env.apply' or operation = 'env.rollback' or operation = 'env.complete'
    or operation = 'task.add' or operation = 'task.edit' or operation = 'task.archive'
    or operation = 'task.enable' or operation = 'task.disable'
);
CREATE VIEW open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer event ends it.
select audit_key, mutation_id, operation, project_id, target
from batches
where audit_key = (select max(audit_key) from audit_events) and not sealed;
CREATE VIEW batch_contents as
-- What each batch really holds. Its seal and store_faults compare the counts with it.
select
    audit_key,
    (select count(*) from task_revisions where audit_key = batch.audit_key) as task_count,
    (
        select count(*)
        from task_revisions as task
        cross join trigger_revisions as pinning
            on pinning.task_key = task.task_key and pinning.task_revision = task.revision
        where task.audit_key = batch.audit_key
    ) as trigger_count,
    (select count(*) from legacy_adoption_tasks where audit_key = batch.audit_key)
        as provenance_count,
    (
        select coalesce(max(row_ordinal), 0) from legacy_adoption_tasks
        where audit_key = batch.audit_key
    ) as last_row_ordinal,
    (select count(*) from subscription_revisions where audit_key = batch.audit_key)
        as subscription_count
from batches as batch;
CREATE VIEW check_batch_size (row_count, trigger_count) as
-- The ledger's caps, for a caller that wants to know before it does the work.
select null, null where false;
CREATE TRIGGER check_batch_size_body instead of insert on check_batch_size
begin
    select raise(abort, 'batch_rows_within_limit') where new.row_count > 100000;
    select raise(abort, 'batch_triggers_within_limit') where new.trigger_count > 500000;
end;
CREATE VIEW check_decision (subject_id, reviewer_id, issued_at_ms, expires_at_ms, started_at_ms) as
-- Whether a signed decision may create anything. Its life is judged as of when the work began.
select null, null, null, null, null where false;
CREATE TRIGGER check_decision_body instead of insert on check_decision
begin
    select raise(abort, 'publisher_is_the_reviewer')
    where (new.subject_id = new.reviewer_id) is not true;
    select raise(abort, 'decision_lifetime_in_range')
    where (new.expires_at_ms - new.issued_at_ms between 1 and 30 * 60000) is not true;
    select raise(abort, 'decision_not_yet_valid') where new.started_at_ms < new.issued_at_ms;
    select raise(abort, 'decision_expired')
    where (new.started_at_ms < new.expires_at_ms) is not true;
end;
CREATE VIEW begin_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count,
    subject_id, reviewer_id,
    project_version, binding_version,           -- the fence, as policy_decisions gave it
    issued_at_ms, expires_at_ms, started_at_ms  -- the decision's life, and when publishing began
) as
select
    null, null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null, null, null
where false;
CREATE TRIGGER begin_adoption_body instead of insert on begin_adoption
begin
    select raise(abort, 'project_fence_changed')
    where not exists (
        select 1 from projects where project_id = new.project_id and version = new.project_version
    );
    select raise(abort, 'binding_fence_changed')
    where not exists (
        select 1 from policy_decisions
        where project_id = new.project_id and subject_id = new.subject_id
          and operation = 'task.adopt' and outcome = 'allowed'
          and binding_version = new.binding_version
    );

    -- An exact replay ends here, expired or not, and writes nothing.
    select raise(ignore)
    from legacy_adoptions
    where (
        mutation_id, decision_id, project_id, profile, plan_digest, inventory_digest,
        decision_set_digest, receipt_digest, authorization_file_digest,
        row_count, task_count, trigger_count, skipped_count
    ) = (
        new.mutation_id, new.decision_id, new.project_id, new.profile, new.plan_digest,
        new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count
    );
    select raise(abort, 'mutation_conflict') from audit_events where event_id = new.mutation_id;
    select raise(abort, 'decision_conflict')
    from legacy_adoptions where decision_id = new.decision_id;

    insert into check_decision
    values (
        new.subject_id, new.reviewer_id, new.issued_at_ms, new.expires_at_ms, new.started_at_ms
    );
    insert into check_batch_size values (new.row_count, new.trigger_count);

    insert into record_decision
    values (new.mutation_id, 'task.adopt', new.project_id, new.subject_id, new.decision_id);
end;
CREATE VIEW adopt_task (
    row_ordinal, legacy_id, legacy_created_at, source_digest, disposition, subscription_id,
    name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;
CREATE TRIGGER adopt_task_body instead of insert on adopt_task
begin
    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    values (
        new.spec_json ->> '$.kind', new.spec_json ->> '$.command', new.spec_json -> '$.args',
        new.spec_json ->> '$.mode', new.spec_json ->> '$.accountVariable',
        new.spec_json ->> '$.accountList', new.spec_json ->> '$.timeoutMs',
        new.spec_json ->> '$.beforeHook', new.spec_json ->> '$.afterHook',
        new.spec_json ->> '$.workDir', new.spec_json ->> '$.logName',
        new.spec_json ->> '$.overlap', new.spec_json
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;

    -- VALUES, not SELECT: SQLite would pass each selected row through a temporary table.
    insert into task_revisions (
        task_key, revision, project_id, task_id, name, labels_json, enabled,
        execution_key, recipe_key, mutation_id, content_digest, audit_key
    )
    values (
        (select coalesce(max(task_key), 0) + 1 from tasks), 1,
        (select project_id from current_authority), 'legacy-cron:' || new.legacy_id,
        new.name, new.labels_json, new.enabled,
        last_insert_rowid(),
        coalesce((
            select recipe_key from environments
            where project_id = (select project_id from current_authority)
            order by position desc limit 1
        ), 1),
        new.mutation_id, new.content_digest, (select max(audit_key) from audit_events)
    );
    insert into legacy_adoption_tasks (
        task_key, audit_key, row_ordinal, legacy_id, legacy_created_at, source_digest, disposition,
        subscription_id
    )
    values (
        (select max(task_key) from tasks), (select max(audit_key) from audit_events),
        new.row_ordinal, new.legacy_id, new.legacy_created_at, new.source_digest, new.disposition,
        new.subscription_id
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW adopt_trigger (row_ordinal, trigger_no, spec_json, mutation_id, content_digest) as
select null, null, null, null, null where false;
CREATE TRIGGER adopt_trigger_body instead of insert on adopt_trigger
begin
    insert into trigger_revisions (
        task_key, trigger_no, revision, task_revision, enabled,
        kind, expression, timezone, misfire_policy, spec_json, mutation_id, content_digest
    )
    values (
        (
            select task_key from legacy_adoption_tasks
            where audit_key = (select max(audit_key) from audit_events)
              and row_ordinal = new.row_ordinal
        ),
        new.trigger_no, 1, 1, true,
        new.spec_json ->> '$.kind', new.spec_json ->> '$.expression',
        new.spec_json ->> '$.timezone', new.spec_json ->> '$.misfirePolicy',
        new.spec_json, new.mutation_id, new.content_digest
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW adopt_subscription (subscription_id, legacy_created_at, spec_json) as
select null, null, null where false;
CREATE TRIGGER adopt_subscription_body instead of insert on adopt_subscription
begin
    insert into subscription_revisions
    select
        project_id, new.subscription_id, 1, new.legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', spec ->> 'enabled', spec, audit_key
    from (select new.spec_json as spec), open_batch;
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW seal_adoption (
    mutation_id, decision_id, project_id, profile,
    plan_digest, inventory_digest, decision_set_digest, receipt_digest, authorization_file_digest,
    row_count, task_count, trigger_count, skipped_count, publication_digest,
    subscription_count, last_legacy_id, awaits_envs
) as
select
    null, null, null, null, null, null, null, null, null,
    null, null, null, null, null, null, null, null
where false;
CREATE TRIGGER seal_adoption_body instead of insert on seal_adoption
begin
    insert into legacy_adoptions (
        audit_key, mutation_id, decision_id, project_id, profile,
        plan_digest, inventory_digest, decision_set_digest, receipt_digest,
        authorization_file_digest, publication_digest,
        row_count, task_count, trigger_count, skipped_count,
        subscription_count, last_legacy_id, awaits_envs, created_at_ms
    )
    values (
        (select audit_key from audit_events where event_id = new.mutation_id),
        new.mutation_id, new.decision_id, new.project_id, new.profile,
        new.plan_digest, new.inventory_digest, new.decision_set_digest, new.receipt_digest,
        new.authorization_file_digest, new.publication_digest,
        new.row_count, new.task_count, new.trigger_count, new.skipped_count,
        new.subscription_count, new.last_legacy_id, new.awaits_envs, (select now_ms from clock)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW begin_environment_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;
CREATE TRIGGER begin_environment_change_body instead of insert on begin_environment_change
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;
CREATE VIEW keep_envelope (version, secret_ref, key_id, nonce, ciphertext) as
select null, null, null, null, null where false;
CREATE TRIGGER keep_envelope_body instead of insert on keep_envelope
begin
    insert into secret_envelopes values (
        new.version, (select project_id from current_authority), new.secret_ref,
        new.key_id, new.nonce, new.ciphertext, (select audit_key from current_authority)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW append_environment (after_position, secret_ref) as
-- Compares and appends: the line must still end where the caller read it.
select null, null where false;
CREATE TRIGGER append_environment_body instead of insert on append_environment
begin
    insert into context_recipes (secret_ref, recipe_json)
    select new.secret_ref, json_object('secretRef', new.secret_ref)
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, new.after_position + 1, new.secret_ref,
        iif(operation = 'env.keep', (select max(recipe_key) from context_recipes), recipe_key),
        audit_key
    from current_authority join current_environments using (project_id);
    select raise(abort, 'environment_is_authorized') where changes() = 0;
end;
CREATE VIEW publish_env_plan (event_id, subject_id, intent_json, plan_digest) as
-- The intent is a plan in canonical JSON, without plannedAtMs and planDigest.
select null, null, null, null where false;
CREATE TRIGGER publish_env_plan_body instead of insert on publish_env_plan
begin
    select iif(
        json_remove(plan_json, '$.plannedAtMs', '$.planDigest') = new.intent_json,
        raise(ignore), raise(abort, 'mutation_conflict')
    )
    from local_legacy_env_migration_plans where mutation_id = new.intent_json ->> 'mutationId';

    insert into record_decision values (
        new.event_id, 'env.plan', new.intent_json ->> 'projectId', new.subject_id,
        new.intent_json ->> 'planId'
    );
    insert into local_legacy_env_migration_plans
    select
        target, intent ->> 'mutationId', project_id, new.plan_digest,
        intent ->> '$.source.reconciliationBundleDigest', intent ->> '$.source.decisionDigest',
        intent ->> '$.source.candidateSetDigest', intent ->> '$.source.sourceRowCount',
        intent ->> '$.source.activeRowCount', intent ->> '$.source.disabledRowCount',
        intent ->> '$.source.effectiveBindingCount', intent ->> '$.target.secretRef',
        intent ->> '$.target.taskRevisionSetDigest', intent ->> '$.target.triggerRevisionSetDigest',
        intent ->> '$.target.taskCount', intent ->> '$.target.triggerCount',
        intent ->> '$.target.totalEffectiveBytes', now_ms,
        -- The two new keys, in their sorted places.
        json_patch(
            json_object(
                'mutationId', '', 'planDigest', new.plan_digest, 'planId', '', 'plannedAtMs', now_ms
            ),
            intent
        )
    from (select new.intent_json as intent), current_authority, clock;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE VIEW freeze_env_items (first_task_key, last_task_key) as
select null, null where false;
CREATE TRIGGER freeze_env_items_body instead of insert on freeze_env_items
begin
    -- The plus keeps the planner on the range of keys.
    insert into env_plan_items
    select (select plan_key from open_plan), task_key, trigger_no, revision
    from item_heads
    where task_key between new.first_task_key and new.last_task_key
      and +project_id = (select project_id from open_plan)
    order by task_key, trigger_no;
end;
CREATE VIEW freeze_env_plan (base_position) as
select null where false;
CREATE TRIGGER freeze_env_plan_body instead of insert on freeze_env_plan
begin
    insert into env_plan_freezes select plan_key, plan_id, new.base_position from open_plan;
    select raise(abort, 'freeze_is_of_new_plan') where changes() = 0;
end;
CREATE VIEW begin_env_step (event_id, subject_id, project_id, plan_id, operation) as
-- The operation is env.apply, env.rollback or env.complete.
select null, null, null, null, null where false;
CREATE TRIGGER begin_env_step_body instead of insert on begin_env_step
begin
    -- A replay ends here, whatever has happened since.
    select raise(ignore)
    from env_plans join env_steps using (plan_key)
    where plan_id = new.plan_id and project_id = new.project_id and operation = new.operation;

    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.plan_id);
    select raise(ignore) where not exists (select 1 from current_authority);

    select raise(abort, 'plan_is_frozen') where not exists (select 1 from open_env_step);
    insert into check_env_step select plan_key, operation from open_env_step;
    select raise(abort, 'plan_heads_are_unmoved')
    from open_env_step cross join moved_items using (plan_key) where operation = 'env.apply';
    insert into context_recipes (secret_ref, recipe_json)
    select secret_ref, json_object('secretRef', secret_ref)
    from open_env_step where recipe_key is null;
end;
CREATE VIEW tasks_to_rebind as
-- The next revision of each task that the open step covers, but for its id and digest.
select
    task.task_key, task.revision + 1 as revision, task.project_id, task.task_id, task.name,
    task.labels_json, task.enabled, task.execution_key, step.recipe_key, step.audit_key,
    step.mutation_id as batch_id, execution.spec_json, step.recipe_json
from (select * from open_env_step limit 1) as step
cross join tasks as head on +head.project_id = step.project_id
cross join task_revisions as task using (task_key, revision)
cross join execution_revisions as execution using (execution_key)
where task.recipe_key <> step.recipe_key and case step.operation
    when 'env.apply' then exists (
        select 1 from env_plan_items
        where plan_key = step.plan_key and task_key = head.task_key and trigger_no = 0
    )
    else step.operation = 'env.rollback'
end;
CREATE VIEW triggers_to_rebind as
-- The same for the triggers of the tasks that it has rebound.
select
    head.task_key, head.trigger_no, head.revision + 1 as revision, task.revision as task_revision,
    pinning.enabled, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy,
    pinning.spec_json, step.audit_key, step.mutation_id as batch_id, step.project_id, task.task_id
from (select * from open_env_step limit 1) as step
cross join env_receipts as receipt on receipt.audit_key = step.audit_key and receipt.trigger_no = 0
cross join tasks as task on task.task_key = receipt.task_key
cross join triggers as head on head.task_key = receipt.task_key
cross join trigger_revisions as pinning
    on pinning.task_key = head.task_key and pinning.trigger_no = head.trigger_no
   and pinning.revision = head.revision
where pinning.task_revision < task.revision;
CREATE VIEW rebind_task (
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;
CREATE TRIGGER rebind_task_body instead of insert on rebind_task
begin
    insert into task_revisions values (
        new.task_key, new.revision, new.project_id, new.task_id, new.name, new.labels_json,
        new.enabled, new.execution_key, new.recipe_key, new.mutation_id, new.content_digest,
        new.audit_key
    );
    insert into env_receipts values (new.audit_key, new.task_key, 0, new.revision);
end;
CREATE VIEW rebind_trigger (
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null where false;
CREATE TRIGGER rebind_trigger_body instead of insert on rebind_trigger
begin
    insert into trigger_revisions values (
        new.task_key, new.trigger_no, new.revision, new.task_revision, new.enabled, new.kind,
        new.expression, new.timezone, new.misfire_policy, new.spec_json, new.mutation_id,
        new.content_digest
    );
    insert into env_receipts values (new.audit_key, new.task_key, new.trigger_no, new.revision);
end;
CREATE VIEW seal_env_step (event_id) as
select null where false;
CREATE TRIGGER seal_env_step_body instead of insert on seal_env_step
begin
    insert into env_steps
    select step.audit_key, plan_key, operation, receipts.task_count, receipts.trigger_count, now_ms
    from open_env_step as step, clock, (
        select
            count(*) filter (where trigger_no = 0) as task_count,
            count(*) filter (where trigger_no > 0) as trigger_count
        from env_receipts where audit_key = (select audit_key from open_env_step)
    ) as receipts
    where step.mutation_id = new.event_id;
    select raise(abort, 'step_seals_open_batch') where changes() = 0;
end;
CREATE VIEW task_to_revise as
-- Where the open edit's revision goes. A new task has the next key, and its Project's recipe.
select
    batch.audit_key, batch.mutation_id as batch_id, batch.project_id, batch.target as task_id,
    coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)) as task_key,
    head.revision, before.execution_key, recipe.recipe_key, recipe.recipe_json
from open_batch as batch
join current_environments as newest using (project_id)
left join tasks as head on head.project_id = batch.project_id and head.task_id = batch.target
left join task_revisions as before using (task_key, revision)
join context_recipes as recipe
    on recipe.recipe_key = coalesce(before.recipe_key, newest.recipe_key);
CREATE VIEW revise_task (
    after_revision, name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
-- after_revision is the one that the caller read, or 0 for a new task.
select null, null, null, null, null, null, null where false;
CREATE TRIGGER revise_task_body instead of insert on revise_task
begin
    select raise(abort, 'task_id_is_unique')
    from task_to_revise where new.after_revision = 0 and revision is not null;
    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    select
        spec ->> 'kind', spec ->> 'command', spec -> 'args', spec ->> 'mode',
        spec ->> 'accountVariable', spec ->> 'accountList', spec ->> 'timeoutMs',
        spec ->> 'beforeHook', spec ->> 'afterHook', spec ->> 'workDir', spec ->> 'logName',
        spec ->> 'overlap', spec
    from (select new.spec_json as spec)
    where spec is not (
        select spec_json from task_to_revise join execution_revisions using (execution_key)
    );
    insert into task_revisions
    select
        task_key, new.after_revision + 1, project_id, task_id,
        new.name, new.labels_json, new.enabled,
        (
            select max(execution_key) from execution_revisions
            where execution_key
                in (task.execution_key, (select max(execution_key) from execution_revisions))
              and spec_json = new.spec_json
        ),
        recipe_key, new.mutation_id, new.content_digest, audit_key
    from task_to_revise as task;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW revise_trigger (trigger_no, enabled, spec_json, mutation_id, content_digest) as
select null, null, null, null, null where false;
CREATE TRIGGER revise_trigger_body instead of insert on revise_trigger
begin
    insert into trigger_revisions
    select
        task_key, new.trigger_no,
        1 + coalesce((
            select revision from triggers
            where task_key = task.task_key and trigger_no = new.trigger_no
        ), 0),
        revision, new.enabled, new.spec_json ->> 'kind', new.spec_json ->> 'expression',
        new.spec_json ->> 'timezone', new.spec_json ->> 'misfirePolicy', new.spec_json,
        new.mutation_id, new.content_digest
    from task_to_revise as task;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;
CREATE VIEW seal_task_edit (event_id) as
select null where false;
CREATE TRIGGER seal_task_edit_body instead of insert on seal_task_edit
begin
    insert into task_edits
    select audit_key, task_key, revision from task_to_revise where batch_id = new.event_id;
end;
CREATE VIEW held_tasks as
-- Adopted from a panel with Envs that the Project does not have yet. They do not start.
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;
CREATE VIEW task_history as
select
    task.task_key, task.project_id, task.task_id, task.revision, task.name, task.labels_json,
    task.enabled, execution.spec_json, recipe.recipe_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(task.mutation_id, 1, 4)), hex(substr(task.mutation_id, 5, 2)),
        hex(substr(task.mutation_id, 7, 2)), hex(substr(task.mutation_id, 9, 2)),
        hex(substr(task.mutation_id, 11))
    )) as mutation_id,
    lower(hex(task.content_digest)) as content_digest,
    event.event_id as batch_id, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms
from task_revisions as task
join execution_revisions as execution using (execution_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
where (select sealed from batches where audit_key = task.audit_key);
CREATE VIEW current_tasks as
select
    task.*, exists (select 1 from held_tasks where task_key = task.task_key) as held,
    (select subscription_id from legacy_adoption_tasks where task_key = task.task_key)
        as subscription_id
from tasks join task_history as task using (task_key, project_id, task_id, revision);
CREATE VIEW trigger_history as
select
    task.task_key, pinning.trigger_no, task.project_id, task.task_id,
    task.task_id || ':cron:' || pinning.trigger_no as trigger_id,
    pinning.revision, pinning.task_revision, pinning.enabled,
    pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(pinning.mutation_id, 1, 4)), hex(substr(pinning.mutation_id, 5, 2)),
        hex(substr(pinning.mutation_id, 7, 2)), hex(substr(pinning.mutation_id, 9, 2)),
        hex(substr(pinning.mutation_id, 11))
    )) as mutation_id,
    lower(hex(pinning.content_digest)) as content_digest
from trigger_revisions as pinning
join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where (select sealed from batches where audit_key = task.audit_key);
CREATE VIEW current_triggers as
select pinning.*
from triggers join trigger_history as pinning using (task_key, trigger_no, revision);
CREATE VIEW env_custodies as
-- Envs that were taken in with no plan, since none was active or there was no task.
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id) where operation = 'env.keep';
CREATE VIEW task_key_ranges as
-- What a caller cuts into ranges, to work on a Project in bounded chunks.
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks group by project_id;
CREATE VIEW current_subscriptions as
select
    subscription.*,
    (
        select count(*) from legacy_adoption_tasks join legacy_adoptions using (audit_key)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_revisions as subscription
where (select sealed from batches where audit_key = subscription.audit_key);
CREATE VIEW adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    lower(hex(ledger.plan_digest)) as plan_digest,
    lower(hex(ledger.inventory_digest)) as inventory_digest,
    lower(hex(ledger.decision_set_digest)) as decision_set_digest,
    lower(hex(ledger.receipt_digest)) as receipt_digest,
    lower(hex(ledger.authorization_file_digest)) as authorization_file_digest,
    lower(hex(ledger.publication_digest)) as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);
CREATE VIEW "QingLong3LegacyAdoptions" as
-- The ledger under the name that QingLong's own design gives it.
select * from adoption_ledger;
CREATE VIEW task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    lower(hex(origin.source_digest)) as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);
CREATE VIEW trigger_provenance as
-- A trigger's number says which schedule of its row it was, so nothing more is stored.
select
    origin.task_key, first.trigger_no, origin.project_id, first.trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    iif(first.trigger_no = 1, 'schedule', printf('extra_schedules[%d]', first.trigger_no - 2))
        as source_field
from task_provenance as origin
join trigger_history as first on first.task_key = origin.task_key and first.task_revision = 1;
CREATE UNIQUE INDEX occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';
CREATE INDEX runs_of_task on runs (task_key);
CREATE INDEX live_runs on runs (task_key, state) where finished_at_ms is null;
CREATE INDEX triggers_by_due_time on triggers (due_at_ms) where due_at_ms is not null;
CREATE VIEW runnable_tasks as
select head.task_key, head.project_id, head.revision, task.execution_key
from tasks as head
cross join task_revisions as task using (task_key, revision)
cross join projects as project on project.project_id = head.project_id
where task.enabled and project.status = 'active'
  and (select sealed from batches where audit_key = task.audit_key)
  and not exists (select 1 from held_tasks where task_key = head.task_key);
CREATE VIEW schedules as
-- A trigger is armed if it may fire: it is enabled, and pins the head of a task that may run.
select
    head.*, pinning.task_revision, pinning.kind, pinning.expression, pinning.timezone,
    pinning.misfire_policy,
    pinning.enabled and exists (
        select 1 from runnable_tasks
        where task_key = head.task_key and revision = pinning.task_revision
    ) as armed
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision);
CREATE VIEW run_queue as
-- What is to be done with each queued run that cannot wait: the oldest, a node's own, and those of
-- a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when not exists (
            select 1 from runs
            where task_key = run.task_key and state = 'running' and finished_at_ms is null
        ) then 'start'
        else (
            select iif(overlap = 'allow', 'start', overlap) from execution_revisions
            where execution_key = task.execution_key
        )
    end as verdict
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from runnable_tasks where task_key = head.task_key)
where run.state = 'queued' and run.finished_at_ms is null and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);
CREATE TRIGGER runs_guard before insert on runs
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
            where audit_key = new.audit_key and operation = 'task.run' and task_id = target
              and task_key = new.task_key and revision = new.task_revision
        )
    );
    select raise(abort, 'queued_runs_merge')
    from runs
    where new.state = 'queued' and new.node is null
      and task_key = new.task_key and state = 'queued' and finished_at_ms is null and node is null;
end;
CREATE TRIGGER runs_update_guard before update on runs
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
        and (new.task_revision, new.secret_ref, new.started_at_ms)
            is not (old.task_revision, old.secret_ref, old.started_at_ms);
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
        from runnable_tasks as task
        join execution_revisions as execution using (execution_key)
        join current_environments as newest using (project_id)
        where task_key = new.task_key and revision = new.task_revision
          and newest.secret_ref is new.secret_ref
          and (overlap = 'allow' or not exists (
              select 1 from runs
              where task_key = new.task_key and state = 'running' and finished_at_ms is null
          ))
    );
end;
CREATE TRIGGER runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    );
end;
CREATE VIEW run_history as
select run.*, task.project_id, task.task_id
from runs as run cross join tasks as task using (task_key);
CREATE VIEW lease (lease_until_ms) as
-- A node renews it every few seconds. When it ends, the node is taken for dead.
select now_ms + 30000 from clock;
CREATE VIEW admit_runs (claims_json, serving_since_ms) as
-- A claim is [task key, trigger number, the fence that was read, the next occurrence]. One whose
-- fence has moved is ignored. What fell due before serving_since_ms fell in downtime.
select null, null where false;
CREATE TRIGGER admit_runs_body instead of insert on admit_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null)
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select 1 from runs
                where task_key = due.task_key and state = 'queued' and finished_at_ms is null
                  and node is null
            ) as merged
        from (
            select
                task_key, trigger_no, revision, task_revision, due_at_ms, now_ms,
                due_at_ms < new.serving_since_ms and misfire_policy = 'skip' as missed
            from clock cross join json_each(new.claims_json) as claim cross join schedules
            where task_key = claim.value ->> 0 and trigger_no = claim.value ->> 1
              and fence = claim.value ->> 2 and due_at_ms <= now_ms and armed
              and not exists (
                  select 1 from runs
                  where cause = 'schedule' and task_key = schedules.task_key
                    and trigger_no = schedules.trigger_no and scheduled_at_ms = due_at_ms
              )
        ) as due
    );
    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers
    set fence = fence + 1, due_at_ms = iif(claim.armed, claim.next_ms, null),
        cursor_ms = coalesce(
            due_at_ms, max(coalesce(cursor_ms, 0), min(now_ms, claim.next_ms - 1)), cursor_ms
        )
    from (
        select task_key, trigger_no, armed, now_ms, value ->> 3 as next_ms
        from clock cross join json_each(new.claims_json) cross join schedules
        where task_key = value ->> 0 and trigger_no = value ->> 1 and fence = value ->> 2
          and coalesce(due_at_ms, 0) <= now_ms
        limit -1 offset 0  -- or the planner may read every claim again for each trigger
    ) as claim
    where triggers.task_key = claim.task_key and triggers.trigger_no = claim.trigger_no;
end;
CREATE VIEW admit_boot_runs (node) as
select null where false;
CREATE TRIGGER admit_boot_runs_body instead of insert on admit_boot_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, task_revision, 'boot', min(trigger_no), revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (select task_key from runs where finished_at_ms is null)
    group by task_key;
end;
CREATE VIEW request_run (event_id, subject_id, project_id, task_id, node) as
-- Queues a run that only this node will start.
select null, null, null, null, null where false;
CREATE TRIGGER request_run_body instead of insert on request_run
begin
    insert into record_decision
    values (new.event_id, 'task.run', new.project_id, new.subject_id, new.task_id);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        node, lease_until_ms
    )
    select
        task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued', new.node, lease_until_ms
    from current_authority join tasks using (project_id), clock, lease
    where task_id = target;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;
CREATE VIEW start_runs (node, most, shared) as
-- Settles the queue, and gives the node its own runs and, if it shares the work, anyone's.
select null, null, null where false;
CREATE TRIGGER start_runs_body instead of insert on start_runs
begin
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null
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
        )
    from clock, lease, (
        select min(run_id) as run_id, project_id, revision from run_queue
        where verdict = 'start' and coalesce(node = new.node, new.shared)
        group by task_key order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;
CREATE VIEW renew_leases (node) as
select null where false;
CREATE TRIGGER renew_leases_body instead of insert on renew_leases
begin
    update runs set lease_until_ms = (select lease_until_ms from lease)
    where finished_at_ms is null and node = new.node;
end;
CREATE VIEW finish_run (run_id, node, state, reason, exit_code) as
-- Does nothing unless the run is still this node's.
select null, null, null, null, null where false;
CREATE TRIGGER finish_run_body instead of insert on finish_run
begin
    update runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock), lease_until_ms = null
    where run_id = new.run_id and node = new.node and finished_at_ms is null;
end;
CREATE VIEW stop_run (event_id, subject_id, project_id, run_id) as
-- A queued run is cancelled. A running one is flagged, for its node to act on.
select null, null, null, null where false;
CREATE TRIGGER stop_run_body instead of insert on stop_run
begin
    insert into record_decision
    values (new.event_id, 'run.stop', new.project_id, new.subject_id, new.run_id);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', now_ms, null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    from current_authority join tasks using (project_id), clock
    where run_id = new.run_id and runs.task_key = tasks.task_key;
end;
CREATE VIEW expire_runs (project_id, age_ms) as
-- Deletes the runs that ended longer ago than this, in one Project or, with null, in all.
select null, null where false;
CREATE TRIGGER expire_runs_body instead of insert on expire_runs
begin
    delete from runs
    where finished_at_ms <= (select now_ms - new.age_ms from clock)
      and (
          new.project_id is null
          or task_key in (select task_key from tasks where project_id = new.project_id)
      );
end;
CREATE VIEW prune_runs (event_id, subject_id, project_id, age_ms) as
select null, null, null, null where false;
CREATE TRIGGER prune_runs_body instead of insert on prune_runs
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
    insert into expire_runs select project_id, new.age_ms from current_authority;
end;
CREATE VIEW store_faults (fault, item) as
-- Empty in a sound store. All but the first need a guard to have been dropped.
select 'batch_not_sealed', mutation_id from batches where not sealed
union all
select 'ledger_counts_differ', ledger.mutation_id
from legacy_adoptions as ledger
left join batch_contents as held using (audit_key)
where (held.task_count, held.provenance_count, held.trigger_count, held.subscription_count)
    is not (ledger.task_count, ledger.task_count, ledger.trigger_count, ledger.subscription_count)
union all
select 'receipts_differ', event.event_id
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task_id
from task_revisions
where (audit_key, project_id) not in (select audit_key, project_id from batches)
union all
select 'execution_without_task', cast(execution_key as text)
from execution_revisions
where execution_key not in (select execution_key from task_revisions)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', task.task_id || ':cron:' || line.trigger_no
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is not line.newest or line.revisions <> line.newest
union all
select 'audit_event_missing', 'before ' || event_id
from audit_events
where audit_key > 1 and audit_key - 1 not in (select audit_key from audit_events);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
