"""Taking back one old change of the Envs, and keeping the later ones."""

from functools import partial

import pytest

from cronledger.envs import edit, listing
from cronledger.envs.edit import Fields
from cronledger.envs.listing import one_row
from cronledger.envs.undoing import undo_version
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from tests.support.envs import import_cookies, jd


def put(row_id, **fields):
    return partial(edit.update, choice=one_row(row_id), fields=Fields(**fields))


def add(value):
    return partial(edit.add, wanted=[Fields("JD", value)])


def remove(row_id):
    return partial(edit.remove, choice=one_row(row_id))


def move(row_id, above):
    return partial(listing.put_before, row_id=row_id, other_id=above)


def edited(*edits):
    bundle = Bundle()
    for each in (*map(add, "abcd"), *edits):
        each(bundle)
    return bundle


def undone(change, later):
    bundle = edited(change, later)
    undo_version(bundle, edited(), edited(change), 2)
    return bundle


@pytest.mark.parametrize(
    ("change", "later"),
    [
        (put(1, value="x"), put(2, value="y")),
        (put(1, value="x"), put(1, remark="r", enabled=False)),
        (put(1, value="x"), put(1, value="a")),
        (put(1, name="OTHER"), put(1, value="x")),
        (put(1, enabled=False), put(1, value="x")),
        (remove(2), add("e")),
        (remove(2), remove(1)),
        (add("e"), move(2, 1)),
        (move(2, 1), move(4, 3)),
        (move(2, 1), remove(1)),
        (partial(listing.pin, choice=one_row(3), is_pinned=True), put(3, value="x")),
    ],
)
def test_the_rows_are_as_if_only_the_later_change_had_been_made(change, later):
    found, expected = undone(change, later), edited(later)
    assert (found.rows, found.pinned_ids) == (expected.rows, expected.pinned_ids)


@pytest.mark.parametrize(
    ("change", "later", "cause"),
    [
        (put(1, value="x"), put(1, value="y"), "since_new_value"),
        (put(1, remark="x"), put(1, remark="y"), "since_new_remark"),
        (put(1, value="x"), remove(1), "since_removed"),
        (add("e"), put(5, value="y"), "since_new_value"),
        (add("e"), put(5, enabled=False), "since_switched"),
        (remove(1), add("a"), "since_added_again"),
        (move(3, 1), move(2, 1), "since_moved"),
    ],
)
def test_a_later_change_of_the_same_thing_stops_it(change, later, cause):
    with pytest.raises(Refusal) as raised:
        undone(change, later)
    assert (raised.value.code, raised.value.details["cause"].key) == ("env_changed_since", cause)


def test_the_command(cli):
    import_cookies(cli, "a", "b", "c", "d")
    assert "row 1 (号1), 3 (号3)." in cli.ok("env", "remove", "--row", 1, "--row", 3)
    cli.ok("env", "set", "--row", 2, input="SECRET")
    assert [each["remark"] for each in cli.result("env", "undo", 2, "--dry-run")["changes"]] == [
        "号1",
        "号3",
    ]
    assert "row 2: other value  号2" in cli.run("env", "restore", 1, "--dry-run").stderr
    assert (cli.result("env", "undo", 2)["version"], jd(cli)) == (4, ["a", "SECRET", "c", "d"])
    assert cli.result("env", "undo", 2)["status"] == "existing"
    assert "undid version 2" in cli.ok("env", "history")
    said = cli.refused("env_changed_since", "env", "undo", 1)
    assert ("号2 (JD #2) has got another value" in said, "SECRET" in said) == (True, False)
    cli.refused("env_version_unknown", "env", "undo", 99)
    cli.ok("env", "prune", "--older-than", "0s", "--yes")
    cli.refused("secret_pruned", "env", "undo", 4)
    assert cli.result("verify")["status"] == "ok"
