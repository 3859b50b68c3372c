"""A week with many accounts, by command and in the console: fresh cookies, searching, bulk acts."""

import io

import pytest

from tests.support.console_client import P
from tests.support.envs import accounts, ck, import_cookies, jd

V = f"{P}/variables"


def test_an_import_matches_accounts_after_a_dry_run(cli):
    import_cookies(cli, ck("a"), ck("b"), ck("c"), disabled=[2])
    fresh = [ck("a", "SECRET"), ck("b", "SECRET"), ck("c"), ck("d", "SECRET")]
    (file := cli.folder / "cookies.txt").write_text("\n".join(fresh))
    command = ("env", "import", file, "--match", "pt_pin")
    trial = cli.run(*command, "--dry-run")
    assert "2 replaced, 1 added, 1 unchanged." in trial.stdout
    assert ("号2" in trial.stdout, "Still disabled: row 2." in trial.stderr) == (True, True)
    assert ("SECRET" in trial.output, jd(cli)) == (False, [ck("a"), ck("c")])
    done = cli.result(*command, "--enable")
    assert (done["version"], done["replaced"], jd(cli)) == (2, 2, fresh)
    assert [row["remark"] for row in accounts(cli)] == ["号1", "号2", "号3", ""]
    assert cli.result(*command)["status"] == "existing"
    cli.refused("env_match_key_invalid", "env", "import", file, "--match", "pt_pin=a")
    file.write_text(f"export JD='{ck('a')}'")
    assert "--match pt_pin" in cli.run("env", "import", file).stderr
    assert "rows 1 and 5" in cli.run("env", "set", "JD", "--add", input=ck("a")).stderr


def test_a_list_says_when_a_row_changed_and_who_has_it(cli):
    import_cookies(cli, "a", "b", disabled=[2])
    cli.ok("app", "add", "bot", "--scope", "envs", "--variable", "JD")
    cli.ok("env", "set", "OTHER", input="x")
    assert "env enable --row 2" in cli.ok("env", "set", "--row", 2, input="c")
    cli.ok("env", "set", "--row", 2, "--enable", input="d")
    first, second = cli.records("env", "list", "JD")
    assert first["updated_at_ms"] < second["updated_at_ms"]
    assert (second["updated_at"][-1], second["state"], second["used_by"]) == ("Z", "active", [])
    assert second["granted_to"] == [cli.result("env", "grants")["holder"]]
    assert "bot" in cli.ok("env", "list", "JD")
    cli.refused("env_unknown", "env", "list", "NONE")


def test_only_an_admin_searches_values_and_the_text_is_kept_nowhere(cli, owner, visitor):
    import_cookies(cli, ck("%E5%A6%88", "CANARY"), ck("b_c"), ck("bxc"))
    for text, ids in {"妈": [1], "%e5%a6%88": [1], "b_c": [2], "号": []}.items():
        assert [row["id"] for row in cli.records("env", "search", text)] == ids
    assert "号1" in cli.ok("env", "search", input="canary\n")
    cli.refused("env_search_is_empty", "env", "search", " ")
    owner.get(V)
    answer = owner.post(f"{V}/search", {"part": "CANARY"})
    page = owner.then(answer)
    assert (answer.location, "号1" in page.text, "号2" in page.text) == (f"{V}?rows=1", True, False)
    assert "No variable matches." in owner.press(f"{V}/search", part="none").text
    operator = visitor("operator")
    assert "Search the values" not in operator.get(V).text
    assert operator.post(f"{V}/search", {"part": "CANARY"}).status == 403
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    cli.refused("role_lacks_permission", "env", "search", "CANARY", *cli.as_user("ann"))
    events = [event for event in cli.records("audit") if event["operation"] == "env.read"]
    assert sorted(event["outcome"] for event in events) == ["allowed"] * 7 + ["denied"] * 2
    assert "CANARY" not in (page.html + str(cli.sql("select * from audit_events"))).upper()


def test_a_paste_is_shown_first_and_again_if_its_rows_or_its_text_change(cli, owner):
    import_cookies(cli, ck("a"), ck("b"), disabled=[2])
    fresh = [ck(pin, "new") for pin in "abc"]
    shown = owner.send(f"{V}/new", name="JD", value="\n".join(fresh))
    assert "2 to replace, 1 to add" in shown.text
    assert ("pt_key=old" in shown.html, jd(cli)) == (False, [ck("a")])
    assert owner.send(f"{V}/new", shown, value=ck("a", "other")).status == 200
    cli.ok("env", "set", "--row", 1, input=ck("a", "bot"))
    again = owner.send(f"{V}/new", shown)
    page = owner.save(f"{V}/new", again, enable=None)
    assert jd(cli) == [fresh[0], fresh[2]]
    owner.undo(page)
    shown = owner.send(f"{V}/new", name="JD", value=ck("a"))
    assert "Same account as #1" in owner.save(f"{V}/new", shown, as_new="1").text
    assert "None of the values" in owner.send(f"{V}/new", shown, key="pin").about("key")


def test_a_file_is_shown_first_and_a_fresh_value_enables_its_row(cli, owner):
    import_cookies(cli, ck("a"), ck("b"), ck("c"), disabled=[1, 2, 3])
    file = io.BytesIO(f"JD=“{ck('a', 'new')}”\r\nQ=‘x’\r\n".encode("utf-8-sig")), ".env"
    shown = owner.send(f"{V}/import", file=file)
    assert "2 rows were imported." in owner.send(f"{V}/import", shown).text
    assert cli.variables() == {"JD": ck("a", "new"), "Q": "x"}
    owner.save(f"{V}/2", remark="only this")
    owner.save(f"{V}/2", value=ck("b", "new"), enable=None)
    owner.save(f"{V}/3", value=f"export JD=“{ck('c', 'new')}”")
    assert jd(cli) == [ck("a", "new"), ck("c", "new")]


def test_each_act_returns_to_its_row_and_many_rows_are_one_version(cli, owner):
    import_cookies(cli, *map(ck, range(1, 61)))
    for answer, location in (
        (owner.send(f"{V}/55", value="x"), "?page=2#row-55"),
        (owner.send(f"{V}/55?search=号5", value="y"), "?search=%E5%8F%B75#row-55"),
        (owner.send(f"{V}/55?search=号5", remark="z"), "?page=2#row-55"),
        (owner.post(f"{V}/55/remove?rows=3,55"), "?rows=3,55#row-3"),
        (owner.post(f"{V}/56/remove"), "?page=2#row-57"),
        (owner.post(f"{V}/40/move?after=41", {"back": V}), "?page=2#row-40"),
        (owner.post(f"{V}/50/move?before=49", {"back": f"{V}?page=2"}), "?page=2"),
        (owner.send(f"{V}/new", name="JD", value=ck("new")), "?page=2#row-61"),
    ):
        assert answer.location == V + location
    before = accounts(cli)
    for act in ("disable", "remove"):
        page = owner.press(f"{V}/{act}", row=["1", "1,2,60"])
        assert (f"3 rows were {act}d." in page.text, len(jd(cli))) == (True, 56)
        owner.undo(page)
        assert accounts(cli) == before
    for chosen, status in (([], 400), (["x"], 400), (["1", "55"], 404)):
        assert owner.post(f"{V}/disable", {"row": chosen}).status == status
    cli.refused("env_row_unknown", "env", "disable", "--row", 1, "--row", 55)
    assert accounts(cli) == before


@pytest.mark.only("sqlite")
def test_a_pasted_list_of_new_accounts_gets_a_row_for_each(cli, owner):
    import_cookies(cli, ck("a"))
    owner.save(f"{P}/variables/new?name=JD", value=f"JD={ck('b')}\r\n{ck('c')}\r\n# {ck('d')}")
    assert jd(cli) == [ck("a"), ck("b"), ck("c")]
