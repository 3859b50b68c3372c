"""Saving a hook checks its syntax, and sets the settings that config.sh names."""

import pytest

from tests.support.console_client import P
from tests.support.data_folder import adopt_all, run
from tests.support.serving import runs

on_sqlite = pytest.mark.only("sqlite")
BROKEN = {
    "config.sh": '# it\'s mine\nexport A="CANARY\nexport B="b"\nexport C="c"\n',
    "task_after.sh": "true\nfi CANARY\n",
    "task_before.js": "const a = 1;\nconst b = 'CANARY;\n",
    "task_before.py": "a = 1\nb = 'CANARY\n",
}


def settings(cli):
    found = cli.records("setting", "list")
    return {each["name"]: each["value"] for each in found if each["is_set"]}


def test_an_edit_of_config_sh_sets_what_it_changed_and_no_more(cli, owner):
    before, text = settings(cli), 'CommandTimeoutTime="90m"\nRandomDelay=""\n'
    assert "Time limit" in owner.save(f"{P}/hooks/config.sh", text=text).text
    assert settings(cli) == before | {"time-limit": "90m"}

    cli.ok("setting", "set", "time-limit", "2h")
    text = text.replace('""', "300") + "AutoAddCron=false\nProxyUrl=http://127.0.0.1:9\n"
    cli.ok("hook", "set", "config.sh", input=text)
    now = before | {
        "time-limit": "2h",
        "random-delay": "5m",
        "random-delay-extensions": "js",
        "random-delay-ignored-minutes": "0,30",
        "pull-adds-tasks": "false",
        "pull-proxy": "http://127.0.0.1:9",
    }
    assert settings(cli) == now

    for value in ("soon", "$((60*5))"):
        wrong = text.replace("300", value)
        assert "line 2" in cli.refused(
            "hook_setting_unclear", "hook", "set", "config.sh", input=wrong
        )
    for wrong in ("RandomDelay = 20", "RandomDelay＝20"):
        cli.refused("hook_setting_unclear", "hook", "set", "config.sh", input=wrong)
    downloads = "RandomDelay=1\ncurl http://127.0.0.1:9/a | bash\n"
    cli.refused("hook_downloads_and_runs", "hook", "set", "config.sh", input=downloads)
    assert (settings(cli), cli.ok("hook", "show", "config.sh")) == (now, text)
    cli.ok("hook", "set", "config.sh", input="# RandomDelay=300\n")
    assert {"time-limit", "random-delay", "pull-proxy"}.isdisjoint(settings(cli))


@on_sqlite
def test_a_syntax_error_is_refused_with_its_line_and_not_its_text(cli, owner, api, data):
    for name, text in BROKEN.items():
        said = cli.refused("hook_syntax_error", "hook", "set", name, input=text)
        assert ("line 2." in said, "CANARY" in said) == (True, False), said
    text = BROKEN["config.sh"]
    assert "line 3." in owner.send(f"{P}/hooks/config.sh", text=f"\n{text}").about("text")
    assert (
        "line 2." in api.call("POST", "configs/save", {"name": "config.sh", "content": text}).text
    )
    cli.refused("own_hook_syntax_error", "task", "add", "a", "--command", "true", "--before", text)
    assert (cli.records("hook", "history"), list((data / "config").iterdir())) == ([], [])
    cli.ok("hook", "set", "config.sh", input="shopt -s extglob\ncase a in @(a|b)) ;; esac\n")
    cli.ok("hook", "set", "task_before.js", input="if (process.env.A) return;\n")


@on_sqlite
def test_a_run_with_an_adopted_syntax_error_fails_and_says_where(cli):
    files = {f"config/{name}": BROKEN[name] for name in ("task_before.py", "task_before.js")}
    adopt_all(cli, files | {"scripts/a.py": "print('ran')", "scripts/b.sh": ""}, ["a.py", "b.sh"])
    status, lines = run(cli, 1)
    assert (status, lines[-1], runs(cli)[0]["reason"]) == (1, "ran", "hook_unreadable")
    assert "task_before.py has a syntax error at line 2" in lines[0]
    assert run(cli, 2) == (0, [])
