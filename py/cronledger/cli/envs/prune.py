"""cronledger env prune"""

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import age_in_ms, older_than_option, yes_option
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.common.prompt import is_at_a_terminal, require_agreement
from cronledger.envs.pruning import prune_envs
from cronledger.store.base import Role

_VERSIONS_NAMED = 10


def _named(versions: list[int]) -> str:
    if len(versions) > _VERSIONS_NAMED:
        return f"{counted(len(versions), 'version')} (from {min(versions)} to {max(versions)})"
    return f"{counted(len(versions), 'version')} ({', '.join(map(str, versions))})"


@click.command(cls=Command)
@older_than_option("the version was replaced")
@yes_option
@pass_options
def prune(options: GlobalOptions, age: str, yes: bool) -> None:
    """Destroy old versions, for good. The history keeps who made them, and when.

    The newest stays, and so does any that a rollback or a running task needs.
    """

    def ask(versions: list[int]) -> None:
        if is_at_a_terminal():
            require_agreement(f"Destroy {_named(versions)}, for good?", yes=yes)

    age_ms = age_in_ms(age)
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        versions = prune_envs(actor, options.secret_store(actor.store), age_ms, ask)
    line = f"Destroyed {_named(versions)}." if versions else "No version that old may go."
    print_result({"versions": len(versions), "pruned": versions}, line, as_json=options.as_json)


COMMANDS = [prune]
