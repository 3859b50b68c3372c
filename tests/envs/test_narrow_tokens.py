"""Tokens that may not read a value, or may not write code."""

import pytest

from cronledger.envs.steering import steers_a_run


def values(api):
    return [(env["name"], env["value"]) for env in api.ok("GET", "envs")]


def test_envs_write_adds_and_updates_and_learns_no_value(cli, api):
    row = {"name": "COOKIE", "value": "hunter2"}
    (first,) = api.ok("POST", "envs", [row | {"remarks": "ann"}])
    tool, ids = api.with_app("writer", ["envs-write"]), [first["id"]]
    replies = [
        tool.ok("GET", "envs"),
        tool.ok("GET", f"envs/{first['id']}"),
        tool.ok("POST", "envs/labels", {"ids": ids, "labels": ["a"]}),
        tool.ok("PUT", f"envs/{first['id']}/move", {"toIndex": 0}),
        tool.ok("PUT", "envs", row | {"id": first["id"]}),
        tool.ok("POST", "envs", [row]),  # a refusal would confirm the guess
    ]
    assert ("hunter2" in str(replies), str(replies).count("'value': ''")) == (False, len(replies))
    assert tool.ok("GET", "envs", searchValue="hunt") == []
    (found,) = tool.ok("GET", "envs", searchValue="ann")
    updated = tool.ok("PUT", "envs", {"id": found["id"], "name": "COOKIE", "value": "fresh"})
    assert updated["updatedAt"] == first["createdAt"]
    tool.ok("PUT", "envs/disable", ids)
    tool.ok("PUT", "envs/enable", ids)
    for reply in (
        tool.call("PUT", "envs/name", {"ids": ids, "name": "PRINTED"}),
        tool.call("DELETE", "envs", ids),
    ):
        assert (reply.status, reply.refusal) == (403, "env_change_needs_reading")
    assert values(api) == [("COOKIE", "fresh"), ("COOKIE", "hunter2")]
    reads = [each for each in cli.records("audit") if each["operation"] == "env.read"]
    assert {each["outcome"] for each in reads if "writer" in each["subject"]} == {"denied"}


@pytest.mark.parametrize("scope", ["envs", "envs-write"])
def test_only_a_token_that_writes_code_changes_what_steers_a_run(cli, api, scope):
    plain, proxy, off = api.add_envs(("A", "-r /a.js"), ("https_proxy", "p"), ("BASH_ENV", "b"))
    api.ok("PUT", "envs/disable", [off])
    tool, before = api.with_app("narrow", [scope]), api.ok("GET", "envs")
    for call in (
        ("POST", "envs", [{"name": "B", "value": "b"}, {"name": "NODE_OPTIONS", "value": "x"}]),
        ("PUT", "envs", {"id": plain, "name": "NODE_OPTIONS", "value": "x"}),
        ("PUT", "envs/name", {"ids": [plain], "name": "NODE_OPTIONS"}),
        ("PUT", "envs", {"id": proxy, "name": "https_proxy", "value": "theirs"}),
        ("PUT", "envs/enable", [off]),
        ("DELETE", "envs", [proxy]),
    ):
        assert tool.call(*call).refusal == "env_name_steers_code", call
    assert api.ok("GET", "envs") == before
    assert [each["outcome"] for each in cli.records("audit") if "narrow" in each["subject"]] == [
        "denied"
    ] * 6
    tool.ok("PUT", "envs", {"id": plain, "name": "A", "value": "new"})
    assert values(api) == [("A", "new"), ("https_proxy", "p"), ("BASH_ENV", "b")]


def test_which_names_steer_a_run():
    steering = """
        NODE_OPTIONS NODE_PATH LD_PRELOAD PYTHONSTARTUP BASH_ENV ENV PATH SHELLOPTS PS4 BASH_FUNC_a
        GIT_SSH_COMMAND ALL_PROXY no_proxy OPENSSL_CONF REQUESTS_CA_BUNDLE npm_config_registry HOME
        RANDOM PERL5OPT TASK_CONFIG _task_line file_notify_js dir_scripts cmd_task
    """
    plain = "JD_COOKIE JD_WSCK Ray_BiliBiliCookies__0 GITHUB_TOKEN ENV_NAME PUSH_KEY HOME_ID elmck"
    assert [name for name in steering.split() if not steers_a_run(name)] == []
    assert [name for name in plain.split() if steers_a_run(name)] == []
