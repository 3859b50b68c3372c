"""Versions that store only what changed, and the versions that they are built on."""

import json

import pytest

from tests.support.sql.env_steps import (
    copy_whole,
    decide,
    edit_environment,
    edit_on,
    keep,
    newest_secret,
)
from tests.support.sql.plans import secret_ref


def line(db, length):
    """A whole version, and each later one built on the one before."""
    edit_environment(db)
    refs = [newest_secret(db)]
    while len(refs) < length:
        refs.append(edit_on(db, refs[-1]))
    return refs


def authority(db):
    return {"project_id": "p", "audit_key": db.value("select audit_key from current_authority")}


def destroy(db, refs):
    asked = {"operation": "env.prune", "target": None, "secret_refs_json": json.dumps(refs)}
    db.ask("destroy_secrets", "admin", project_id="p", **asked)
    return {ref for (ref,) in db.run("select secret_ref from destroyed_secrets")}


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"position": 2}, "version_has_one_base"),
        ({"position": 1}, "base_comes_with_its_version"),
        ({"project_id": "q"}, "base_comes_with_its_version"),
        ({"base_position": 3}, "base_is_a_living_version"),
        ({"base_position": 0}, "base_is_a_living_version"),
        ({"depth": 1}, "chain_of_bases_is_short"),
    ],
)
def test_a_links_rules(db, changes, rule):
    line(db, 2)
    edit_environment(db)
    link = {"project_id": "p", "position": 3, "base_position": 2, "depth": 2}
    with db.refuses(rule):
        db.insert("environment_bases", link | changes)
    db.insert("environment_bases", link)


def test_no_chain_has_a_fifth_delta_and_a_rotation_is_whole(db):
    refs = line(db, 5)
    with db.refuses("chain_of_bases_is_short"):
        edit_on(db, refs[-1])
    edit_environment(db, "env.rotate")
    with db.refuses("base_comes_with_its_version"):
        db.call("build_on", base_ref=refs[0])


def test_a_base_stays_until_what_is_built_on_it_is_gone_or_copied(db):
    first, second, third, _ = refs = line(db, 4)
    assert destroy(db, refs) == set()
    with db.refuses("base_outlives_what_is_built_on_it"):
        db.insert("destroyed_secrets", {"secret_ref": first} | authority(db))
    copy_whole(db, third)
    assert destroy(db, [first, second]) == {first, second}
    with db.refuses("base_is_a_living_version"):
        edit_on(db, second)


def test_a_whole_chain_goes_at_once_with_its_copies(db):
    refs = line(db, 5)
    decide(db, "env.prune")
    copy_whole(db, refs[2])
    edit_environment(db)
    assert destroy(db, refs) == set(refs)
    living = "secret_envelopes" if db.engine == "sqlite" else "living_secrets"
    assert db.run(f"select secret_ref from {living}") == [(newest_secret(db),)]


def test_a_copys_rules(db):
    whole, built = line(db, 2)
    row = {"secret_ref": built, "copy_ref": secret_ref(9)}
    with db.refuses("copy_is_made_for_pruning"):
        db.insert("whole_copies", row | authority(db))
    decide(db, "env.prune")
    with db.refuses("copy_is_made_for_pruning"):
        db.insert("whole_copies", row | authority(db) | {"secret_ref": whole})
    for other in (whole, secret_ref(9)):
        with db.refuses("copy_has_its_own_secret"):
            db.insert("whole_copies", row | authority(db) | {"copy_ref": other})
    copy_whole(db, built)
    copy = db.value("select copy_ref from whole_copies")
    decide(db, "env.edit")
    with db.refuses("environment_is_the_projects_secret"):
        db.call("append_environment", after_position=2, secret_ref=copy)


@pytest.mark.only("sqlite")
def test_a_copy_takes_no_versions_number_and_is_not_deleted_alone(db):
    _, built = line(db, 2)
    decide(db, "env.prune")
    with db.refuses("secret_versions_are_consecutive"):
        keep(db, secret_ref(3))
    copy_whole(db, built)
    with db.refuses("secret_envelopes_append_only"):
        db.run("delete from secret_envelopes where version < 0")
