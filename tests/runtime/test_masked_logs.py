"""Each way in which output reaches a log, with real scripts."""

import json

import pytest

from tests.support.console_client import P
from tests.support.data_folder import adopt_all, printed
from tests.support.serving import add, until, wait_for

ANN, BOB = "key=7Qz9xW2mL5vR8tY1;pin=ann;", "key=P4nB6cD0fG3hJ5sK;pin=bob;"
on_sqlite = pytest.mark.only("sqlite")


@pytest.fixture(autouse=True)
def accounts(cli, data):
    cli.ok("env", "set", "SHOP", "--remark", "Ann <b>", input=ANN)
    cli.ok("env", "set", "SHOP", "--add", input=BOB)


def log_of(cli, task=1):
    return cli.ok("runs", "log", "--task", task)


@on_sqlite
def test_task_run_shows_what_its_log_masks(cli, data):
    cli.ok("hook", "set", "config.sh", input="if true; then export PUSH='SCT42abcDEF'; fi")
    (data / "scripts" / "a.sh").write_text('echo "$SHOP"')
    (data / "scripts" / "b.sh").write_text('echo "$PUSH $OWN"')
    line = "task b.sh; task a.sh conc SHOP; task a.sh desi SHOP 2 >&2"
    add(cli, "show", line, "--before", "export OWN=own-9f8e7d")
    assert printed(cli) == ["SCT42abcDEF own-9f8e7d", ANN, BOB, BOB]
    assert log_of(cli) == "[PUSH] [OWN]\n[SHOP #1]\n[SHOP #2]\n[SHOP #2]\n"


@on_sqlite
def test_a_live_log_waits_only_for_the_rest_of_a_secret(cli, data, serve):
    cli.ok("hook", "set", "extra.sh", input='echo "$SHOP"')
    (data / "scripts" / "a.sh").write_text(
        "await() { until [[ -e $1 ]]; do sleep 0.05; done; }\n"
        'printf "Press any k"; await one; printf "! ${SHOP:0:9}"; await two; printf "${SHOP:9}"'
    )
    add(cli, "slow", "a.sh", "--schedule", "@boot")
    serve()
    for gate, so_far in (("one", "Press any k"), ("two", "Press any k! ")):
        wait_for(lambda so_far=so_far: cli.run("runs", "log", 1).stdout == so_far)
        (data / "scripts" / gate).touch()
    until(cli, lambda states: states == ["succeeded"])
    assert log_of(cli) == "Press any k! [SHOP #1]&[SHOP #2]"
    wait_for(lambda: (cli.home / "logs/default/extra.log").read_text() == "[SHOP #1]&[SHOP #2]\n")


def test_what_qlapi_fetches_or_stores_is_masked_from_then_on(cli, data):
    cli.ok("setting", "set", "script-scopes", "envs")
    cli.ok("env", "set", "OFF", input="disabled-5a6b7c")
    cli.ok("env", "disable", "OFF")
    (data / "scripts" / "a.py").write_text(
        "print(QLAPI.getEnvs({'searchValue': 'OFF'})['data'][0]['value'])\n"
        "QLAPI.createEnv({'envs': [{'name': 'NEW', 'value': 'made-1q2w3e4r'}]})\n"
        "QLAPI.updateEnv({'env': {'id': 1, 'value': 'fresh-0p9o8i7u'}})\n"
        "print('made-1q2w3e4r', 'fresh-0p9o8i7u'[3:])"
    )
    add(cli, "fetch", "a.py")
    assert printed(cli)[0] == "disabled-5a6b7c"
    assert log_of(cli) == "[OFF #3]\n[NEW #4] [SHOP #1]\n"


@on_sqlite
def test_a_log_past_its_limit_is_masked_to_its_end_and_stays_within_it(cli):
    name = "A_NAME_THAT_IS_LONGER_THAN_ITS_VALUE"
    cli.ok("setting", "set", "log-limit", "64K")
    cli.ok("env", "set", name, input="k9x2mq")
    add(cli, "long", f'yes "${name}" | head -n 50000; echo "$SHOP"')
    assert printed(cli)[-1] == f"{ANN}&{BOB}"
    log = log_of(cli)
    assert log.endswith(f"[{name} #3]\n[SHOP #1]&[SHOP #2]\n")
    assert ("k9x2mq" in log, "bytes left out" in log, len(log) <= 65_536) == (False, True, True)


def test_the_console_shows_whose_account_it_is(cli, visitor, repository):
    add(cli, "show", 'echo "$SHOP"')
    printed(cli)
    cli.ok("subscription", "add", repository.url, "--before", 'echo "$SHOP"')
    cli.ok("subscription", "pull", 1)
    assert cli.ok("subscription", "log", 1).startswith("[SHOP #1]&[SHOP #2]\n")
    operator, shown = visitor("operator"), "[SHOP #1](Ann <b>)&[SHOP #2]"
    for path in ("runs/1", "subscriptions/1"):
        assert shown in operator.get(f"{P}/{path}").text
    assert json.loads(operator.get(f"{P}/runs/1/log").html)["text"] == f"{shown}\n"


@pytest.mark.only("sqlite")
def test_a_value_that_config_sh_computes_is_masked_too(cli):
    del cli.env["CRONLEDGER_SCRIPTS"]
    files = {
        "config/config.sh": 'export TOKEN=$(cat "$dir_config/token")',
        "config/token": "c0mputed-CANARY-1234",
        "scripts/a.sh": 'echo "got $TOKEN"',
        "scripts/a.py": "import os; print('got', os.environ['TOKEN'])",
        "scripts/acme_daily/a.sh": 'echo "got $TOKEN"',
    }
    rows = ["task a.sh", "task a.py", "task a.py | cat", "task acme_daily/a.sh"]
    adopt_all(cli, files, [*rows, "ql repo https://git.example/acme/daily.git"], name="panel")
    for number in range(1, len(rows) + 1):
        assert printed(cli, number) == ["got c0mputed-CANARY-1234"]
        assert cli.ok("runs", "log", number) == "got [TOKEN]\n"
