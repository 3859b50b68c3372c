"""What a raw INSERT may put into the revision tables, even inside an open batch."""

import json

import pytest

from tests.support.sql.batches import execution, schedule

SPEC = execution()["spec_json"]
SHELL = {"kind": "shell", "command": "task a.js | cat"}
NOT_V4 = bytes(16)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"kind": "magic"}, "execution_kind_is_known"),
        ({"mode": "magic"}, "mode_is_known"),
        ({"overlap": "magic"}, "overlap_is_known"),
        ({"command": ""}, "command_length_in_range"),
        ({"command": "字" * 21848}, "command_length_in_range"),
        (SHELL | {"before_hook": "x" * 65537}, "hook_length_in_range"),
        (SHELL | {"after_hook": ""}, "hook_length_in_range"),
        ({"timeout_ms": 0}, "timeout_is_positive"),
        ({"mode": "desi", "account_variable": "A"}, "accounts_match_mode"),
        ({"mode": "conc"}, "accounts_match_mode"),
        ({"account_list": "1"}, "accounts_match_mode"),
        ({"before_hook": "true"}, "hooks_need_a_shell"),
        (SHELL | {"args_json": '["a"]'}, "shell_line_stands_alone"),
        ({"args_json": "[1]"}, "args_json_is_canonical"),
        ({"args_json": "{}"}, "args_json_is_canonical"),
        ({"args_json": '[["a"]]'}, "args_json_is_canonical"),
        ({"spec_json": SPEC.replace("job.js", "other.js")}, "task_spec_json_is_canonical"),
        ({"spec_json": SPEC.replace(":", ": ")}, "task_spec_json_is_canonical"),
        ({"spec_json": SPEC[:-1] + ',"x":1}'}, "task_spec_json_is_canonical"),
        ({"spec_json": SPEC[:-1] + ',"workDir":null}'}, "task_spec_json_is_canonical"),
        (
            {"spec_json": json.dumps(dict(reversed(json.loads(SPEC).items())), separators=",:")},
            "task_spec_json_is_canonical",
        ),
    ],
)
def test_execution_rules(db, batch, changes, rule):
    with db.refuses(rule):
        db.insert("execution_revisions", {"execution_key": 900} | execution(**changes))


def test_any_text_is_kept_as_text(db, batch):
    text = "签到 \"a\" 'b' \\u0000 \\ / \t\n\x01\x7f\u2028 😀"
    row = execution(command=text, args_json=json.dumps([text], ensure_ascii=False), log_name=text)
    db.insert("execution_revisions", {"execution_key": 900} | row)
    assert db.value("select command from execution_revisions where execution_key = 900") == text


@pytest.mark.only("sqlite")
def test_no_row_has_the_key_that_a_guard_takes_for_none(db, batch):
    for table, row in [
        ("execution_revisions", {"execution_key": -1} | execution()),
        ("task_revisions", batch.task_revision_row(task_key=-1)),
    ]:
        with db.refuses("key_is_positive"):
            db.insert(table, row)


@pytest.mark.only("sqlite")
def test_a_spec_has_no_nul(db, batch):
    with db.refuses("task_spec_has_no_nul"):
        db.insert("execution_revisions", {"execution_key": 900} | execution(command="a\0b"))


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"task_id": "Legacy Cron"}, "task_id_is_well_formed"),
        ({"task_id": "legacy-cron:1"}, "task_id_is_unique"),
        ({"name": ""}, "task_name_length_in_range"),
        ({"name": "字" * 256}, "task_name_length_in_range"),
        ({"name": "a\nb"}, "task_name_is_printable"),
        ({"name": "a\x9bb"}, "task_name_is_printable"),
        ({"labels_json": '{"a":"' + "x" * 65536 + '"}'}, "labels_length_in_range"),
        ({"labels_json": '{"b":"","a":""}'}, "labels_json_is_canonical"),
        ({"labels_json": '{"a":"","a":""}'}, "labels_json_is_canonical"),
        ({"labels_json": '{"a": ""}'}, "labels_json_is_canonical"),
        ({"labels_json": '{"a":1.5}'}, "labels_json_is_canonical"),
        ({"labels_json": '{"":""}'}, "labels_json_is_canonical"),
        ({"labels_json": '["a"]'}, "labels_json_is_canonical"),
        ({"labels_json": "{"}, "labels_json_is_canonical"),
        ({"mutation_id": NOT_V4}, "task_mutation_id_is_uuid_v4"),
        ({"content_digest": b"short"}, "task_digest_is_sha256"),
        ({"execution_key": 900}, "task_execution_exists"),
        ({"recipe_key": 900}, "task_recipe_exists"),
        ({"audit_key": 1}, "write_is_in_open_batch"),
        ({"project_id": "q"}, "write_is_in_open_batch"),
    ],
)
def test_task_revision_rules(db, batch, changes, rule):
    with db.refuses(rule):
        db.insert("task_revisions", batch.task_revision_row(**changes))
    db.insert("task_revisions", batch.task_revision_row(labels_json='{"a":"","b":"x","字":""}'))


@pytest.mark.parametrize(
    ("spec", "changes", "rule"),
    [
        ({}, {"trigger_no": 66}, "trigger_no_in_range"),
        ({}, {"task_revision": 2}, "trigger_pins_task_head_of_open_batch"),
        ({}, {"task_key": 900}, "trigger_pins_task_head_of_open_batch"),
        ({}, {"mutation_id": NOT_V4}, "trigger_mutation_id_is_uuid_v4"),
        ({}, {"content_digest": b"short"}, "trigger_digest_is_sha256"),
        ({}, {"expression": "1 1 * * *"}, "trigger_spec_json_is_canonical"),
        (dict.fromkeys(schedule()) | {"kind": "moon"}, {}, "trigger_kind_is_known"),
        ({"kind": "boot"}, {}, "trigger_fields_match_kind"),
        ({"timezone": None}, {}, "trigger_fields_match_kind"),
        ({"misfire_policy": "all"}, {}, "misfire_policy_is_known"),
        ({"expression": ""}, {}, "expression_length_in_range"),
        ({"timezone": "x" * 65}, {}, "timezone_length_in_range"),
        ({"expression": "0 8\n* * *"}, {}, "trigger_spec_is_plain_text"),
    ],
)
def test_trigger_revision_rules(db, batch, spec, changes, rule):
    with db.refuses(rule):
        db.insert("trigger_revisions", batch.trigger_revision_row(schedule(**spec), **changes))
    db.insert("trigger_revisions", batch.trigger_revision_row())


@pytest.mark.only("sqlite")
def test_enabled_is_boolean(db, batch):
    with db.refuses("task_enabled_is_boolean"):
        db.insert("task_revisions", batch.task_revision_row(enabled=2))
    with db.refuses("trigger_enabled_is_boolean"):
        db.insert("trigger_revisions", batch.trigger_revision_row(enabled=2))


def second_revision(batch, **changes):
    identity = {"task_key": batch.key_of(1), "task_id": "legacy-cron:1", "revision": 2}
    return batch.task_revision_row(**identity | changes)


def test_adoption_only_creates(db, batch):
    with db.refuses("adoption_only_creates"):
        db.insert("task_revisions", second_revision(batch))
    with db.refuses("adoption_only_creates"):
        db.insert("trigger_revisions", batch.trigger_revision_row(trigger_no=1, revision=2))


def test_a_revision_moves_its_head_by_one(db, batch):
    db.drop_trigger("task_revisions", "adoption_only_creates")
    db.drop_trigger("trigger_revisions", "adoption_only_creates")
    with db.refuses("task_revisions_are_consecutive"):
        db.insert("task_revisions", second_revision(batch, revision=3))
    with db.refuses("task_identity_is_fixed"):
        db.insert("task_revisions", second_revision(batch, task_id="renamed"))
    db.insert("task_revisions", second_revision(batch))

    repinned = {"trigger_no": 1, "revision": 2, "task_revision": 2}
    with db.refuses("trigger_pins_task_head_of_open_batch"):
        db.insert(
            "trigger_revisions", batch.trigger_revision_row(**repinned | {"task_revision": 1})
        )
    with db.refuses("trigger_revisions_are_consecutive"):
        db.insert("trigger_revisions", batch.trigger_revision_row(**repinned | {"revision": 3}))
    db.insert("trigger_revisions", batch.trigger_revision_row(**repinned))
    heads = db.run(
        "select task.revision, head.revision, fence from tasks as task"
        " join triggers as head using (task_key)"
        " order by task_key"
    )
    assert heads == [(2, 2, 2), (1, 1, 1)]
