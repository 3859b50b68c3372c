"""`env import`, rows that are several accounts, and variables that are very long."""

import json
import re

import pytest

from tests.support.panels import make_panel

EXPORT = [
    {"name": "COOKIE", "value": "pin=甲", "remarks": "first"},
    {"name": "COOKIE", "value": "off", "remarks": None, "status": 1},
    {"name": "COOKIE", "value": "pin=b", "status": 0},
    {"name": "OFF", "value": "off", "status": 1},
    {"name": "PHONE", "value": 13800000000},
    {"name": "MINE", "value": "CANARY"},
    {"name": "CANARY=1", "value": "x"},
]
SPLIT = "the 2 rows of ACC are 4 accounts"


def test_the_panels_export(cli):
    cli.ok("env", "set", "MINE", input="m")
    text = json.dumps(EXPORT, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (export := cli.folder / "env.json").write_bytes(text.encode("utf-8-sig"))
    assert cli.ok("env", "import", export).splitlines() == [
        "Left, as an Env of that name wins: entry 6 MINE",
        "Left, as no task could get that name: entry 7",
        "Imported 3 variables, in 5 rows. COOKIE OFF PHONE",
    ]
    assert cli.variables() == {"MINE": "m", "COOKIE": "pin=甲&pin=b", "PHONE": "13800000000"}
    assert [(row["state"], row["remark"]) for row in cli.records("env", "list")[:2]] == [
        ("active", "first"),
        ("disabled", ""),
    ]
    assert cli.result("env", "import", export)["status"] == "existing"


@pytest.mark.only("sqlite")
def test_any_other_file_is_refused(cli):
    for text in (
        "",
        "[]",
        '[{"name": "A", "value": "CANARY"',
        '[{"name": "job", "command": "CANARY"}]',
        '{"code": 401}',
        "<html>CANARY</html>",
        "A=CANARY\n",
    ):
        (other := cli.folder / "other").write_text(text)
        assert "CANARY" not in cli.refused("env_file_unknown", "env", "import", other)


@pytest.mark.only("sqlite")
def test_empty_names_are_counted(cli):
    empty = "".join(f'export KEY_{n}=""\n' for n in range(65))
    (config := cli.folder / "config.sh").write_text(f"{empty}export A=$B\n")
    assert cli.ok("env", "import", config).splitlines() == [
        "Left, as empty: 65 names.",
        "Left, as not one literal value: line 66 A",
        "Imported 0 variables.",
    ]


def test_rows_that_are_several_accounts(cli):
    rows = [("ACC", "id=ann&pw=1"), ("ACC", "id=bob&pw=2"), ("ONE", "a&b")]
    assert SPLIT in cli.ok("adopt", make_panel(cli.folder / "source", [{}], rows), "--yes")
    places = [(row["place"], row["last_place"]) for row in cli.records("env", "list")]
    assert places == [(1, 2), (3, 4), (1, 2)]
    listed = cli.run("env", "list")
    assert ("3-4" in listed.stdout, SPLIT in listed.stderr) == (True, True)
    assert "ONE" not in listed.stderr
    assert SPLIT in cli.run("env", "set", "--row", 2, input="id=cy&pw=3").stderr
    assert cli.run("env", "set", "OTHER", input="x").stderr == ""

    cli.ok("env", "remove", "ACC")
    export = cli.folder / "env.json"
    export.write_text(json.dumps([{"name": name, "value": value} for name, value in rows]))
    assert SPLIT in cli.run("env", "import", export).stderr


def test_exec_names_what_it_cannot_pass_on(cli):
    cli.ok("env", "set", "FITS", input="x" * (131_071 - len("FITS=")))
    cli.ok("env", "set", "LONG", input="x" * (131_072 - len("LONG=")))
    process = cli.spawn("env", "exec", "--", "sh", "-c", "echo ${#FITS} ${LONG-unset}")
    output, errors = process.communicate()
    assert (output, process.returncode) == ("131066 unset\n", 0)
    assert ("LONG is not passed on" in errors, "FITS" in errors) == (True, False)


def test_long_variables_are_adopted_or_the_advice_brings_them(cli):
    values = [f"{n:0700}" for n in range(200)]
    rows = [("COOKIE", value) for value in values]
    rows += [("COOKIE", "off", {"status": 1}), ("BIG", "x" * 70_000), ("SMALL", "s")]
    source = make_panel(cli.folder / "source", [{}], rows)
    if cli.engine == "sqlite":
        cli.ok("adopt", source, "--yes")
    else:
        said = cli.refused("env_total_too_large", "adopt", source, "--yes")
        skips, _, *commands = re.findall("`(.*?)`", said.replace("SOURCE", str(source)))
        cli.ok("adopt", source, "--yes", *skips.split())
        assert len(commands) == 3
        for command in commands:
            cli.ok(*command.split(), *(["--yes"] if "sync" in command else []))
    assert cli.ok("env", "get", "COOKIE") == "&".join(values) + "\n"
    assert cli.result("verify", "--source", source)["source"]["counts"]["env"] == {"equal": 203}
