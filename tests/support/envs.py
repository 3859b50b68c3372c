"""Env rows for the tests of accounts."""

import json


def accounts(cli):
    """What `env list` says of each row that a new value must leave as it is."""
    keys = ("id", "name", "place", "last_place", "state", "remark")
    return [{key: row[key] for key in keys} for row in cli.records("env", "list")]


def ck(pin, key="old"):
    return f"pt_key={key};pt_pin={pin};"


def import_cookies(cli, *values, disabled=()):
    """Rows of JD with the ids 1, 2 and so on, and the remarks 号1, 号2 and so on."""
    rows = [
        {"name": "JD", "value": value, "remarks": f"号{n}", "status": int(n in disabled)}
        for n, value in enumerate(values, 1)
    ]
    (export := cli.folder / "env.json").write_text(json.dumps(rows))
    cli.ok("env", "import", export)


def jd(cli):
    return cli.result("env", "get", "JD")["value"].split("&")
