"""The commands, the API and the console refuse the same Env rows, with the same codes."""

import json

from tests.support.console_client import P


def rows(api):
    return [(env["name"], env["value"], env["status"]) for env in api.ok("GET", "envs")]


def test_a_duplicate_row(cli, api, owner):
    api.add_envs(("CK", "a"), ("CK", "b"))
    cli.refused("env_row_is_unique", "env", "set", "CK", "--add", input="a")
    cli.refused("env_row_is_unique", "env", "set", "--row", 2, input="a")
    assert api.call("PUT", "envs", {"id": 2, "name": "CK", "value": "a"}).json["code"] == 400
    assert "Another row has" in owner.send(f"{P}/variables/2", value="a").about("value")
    assert rows(api) == [("CK", "a", 0), ("CK", "b", 0)]


def test_setting_a_variable_to_a_value_that_it_has_had_takes_that_row(cli, api):
    api.add_envs(("CK", "a"), ("CK", "b"))
    cli.ok("env", "set", "CK", "--yes", input="b")
    assert rows(api) == [("CK", "a", 1), ("CK", "b", 0)]
    cli.ok("env", "set", "CK", "--yes", input="a")
    assert rows(api) == [("CK", "a", 0), ("CK", "b", 1)]


def test_a_name_that_no_task_can_read(cli, api, owner):
    api.add_envs(("CK", "a"))
    cli.refused("env_name_invalid", "env", "set", "my-ck", input="a")
    for path, sent in (
        ("envs", {"id": 1, "name": "my-ck", "value": "a"}),
        ("envs/name", {"ids": [1], "name": "my-ck"}),
    ):
        assert api.call("PUT", path, sent).refusal == "env_name_invalid"
    assert "No task could get" in owner.send(f"{P}/variables/1", name="my-ck").about("name")
    assert rows(api) == [("CK", "a", 0)]


def test_an_unknown_row(cli, api, owner):
    api.add_envs(("CK", "a"))
    cli.refused("env_row_unknown", "env", "disable", "--row", 9)
    for call in (
        ("GET", "envs/9"),
        ("PUT", "envs", {"id": 9, "name": "CK", "value": "b"}),
        ("PUT", "envs/9/move", {"toIndex": 0}),
    ):
        assert api.call(*call).refusal == "env_row_unknown"
    assert owner.post(f"{P}/variables/9/disable").status == 404
    # The panel's calls on many ids pass over an unknown one.
    api.ok("PUT", "envs/disable", [1, 9])
    assert rows(api) == [("CK", "a", 1)]


def test_an_import_makes_no_duplicate_either(cli, api):
    api.ok("PUT", "envs/disable", api.add_envs(("CK", "a")))
    entries = [{"name": "CK", "value": value} for value in "abb"]
    (path := cli.folder / "envs.json").write_text(json.dumps(entries))
    cli.ok("env", "import", path)
    assert rows(api) == [("CK", "a", 0), ("CK", "b", 0)]
