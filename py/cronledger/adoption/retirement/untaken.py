"""The panel's changes that the store never took. The owner's own later edits do not count."""

from cronledger.adoption.tasks.compare import EQUAL, SKIPPED, ComparedRow, compare, compare_envs
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.reader import Panel
from cronledger.store.policy import Actor


def untaken_changes(actor: Actor, secret_store: SecretStore, panel: Panel) -> list[ComparedRow]:
    differing = [row for row in compare(actor, secret_store, panel).rows if row.state != SKIPPED]
    envs = _never_held(actor, secret_store, panel, [row for row in differing if row.kind == "env"])
    return [row for row in differing if row.kind != "env"] + envs


def _never_held(
    actor: Actor, secret_store: SecretStore, panel: Panel, differing: list[ComparedRow]
) -> list[ComparedRow]:
    """A variable was taken if any version had it as the panel has it now."""
    versions = list(actor.store.rows("environment_versions", project_id=actor.project_id))
    panel_rows, details = panel.envs(), panel.env_details()
    for version in versions:
        if not differing:
            break
        try:
            compared = compare_envs(panel_rows, secret_store.open(version["secret_ref"]))
            names = {row.name for row in compared if row.state not in (EQUAL, SKIPPED)}
            differing = [row for row in differing if row.name in names]
        except Refusal:  # it was pruned, or its key retired, so the panel's own dates must tell
            unchanged = {
                row_id
                for row_id, each in details.items()
                if each.changed_at_ms and each.changed_at_ms <= versions[0]["occurred_at_ms"]
            }
            differing = [row for row in differing if row.id not in unchanged]
    return differing
