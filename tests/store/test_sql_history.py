"""The migration history and the contract."""

import pytest

from tests.support.sql.database import NOW


def next_migration(db, **changes):
    position = db.count("schema_migrations") + 1
    row = {"position": position, "name": f"{position:04}_next", "checksum": "a" * 64}
    return row | {"applied_at_ms": NOW} | changes


def next_capability(db, **changes):
    return {
        "contract_version": db.count("capabilities") + 1,
        "capability": "more",
        "capability_version": 1,
        "earned_by": db.count("schema_migrations"),
    } | changes


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"position": 999, "name": "0999_next"}, "migrations_are_consecutive"),
        ({"name": "0001_next"}, "migration_name_has_position"),
        ({"checksum": "A" * 64}, "migration_checksum_is_sha256"),
        ({"applied_at_ms": 1}, "time_is_the_databases"),
    ],
)
def test_migration_rules(db, changes, rule):
    with db.refuses(rule):
        db.insert("schema_migrations", next_migration(db, **changes))
    db.insert("schema_migrations", next_migration(db))


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"contract_version": 99}, "contract_versions_are_consecutive"),
        ({"earned_by": 999}, "capability_is_earned"),
        ({"earned_by": 1}, "capability_is_earned"),
        ({"capability_version": 0}, "capability_version_is_positive"),
    ],
)
def test_capability_rules(db, changes, rule):
    with db.refuses(rule):
        db.insert("capabilities", next_capability(db, **changes))
    db.insert("capabilities", next_capability(db))
