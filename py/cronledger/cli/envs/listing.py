"""cronledger env list and search"""

from datetime import UTC, datetime
from functools import cache, partial

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.output import Columns, Record, print_list, time_column, utc_text
from cronledger.envs import versions
from cronledger.envs.accounts import account_warnings
from cronledger.envs.listing import RowChoice
from cronledger.envs.read import Account, accounts_by_name, search_values
from cronledger.model.notices import give_notice
from cronledger.sandboxes.read import list_uses, users_of
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor


@click.command("list", cls=Command)
@click.argument("name", type=NAME, required=False)
@pass_options
def list_envs(options: GlobalOptions, name: str | None) -> None:
    """List the rows, or one variable's, with who uses them and without their values.

    A row's place is its number in `desi` and `conc`, and it has one more for each & in its value.
    An unusable row's name is no identifier.
    """
    with options.actor(Role.OPERATOR) as actor:
        bundle = versions.newest(actor, options.secret_store(actor.store), with_values=False)
        rows = RowChoice(name).find(bundle) if name else bundle.rows
        _print(options, actor, accounts_by_name(bundle, row_ids={row.id for row in rows}))
    for warning in account_warnings(rows):
        give_notice(warning)


@click.command(cls=Command)
@click.argument("text", required=False)
@pass_options
def search(options: GlobalOptions, text: str | None) -> None:
    """List the rows whose values have a text, and print no value. This is audited as a reading.

    Everyone on the machine can see an argument. Leave a secret TEXT out: it is asked for, or piped.
    """
    text = read_password("Text") if text is None else text
    with options.actor(Role.OPERATOR) as actor:
        found = search_values(actor, options.secret_store(actor.store), text)
        _print(options, actor, found)
    if not found:
        give_notice("No value has that text.")


def _print(options: GlobalOptions, actor: Actor, accounts: list[Account]) -> None:
    uses, zone = list_uses(actor, options.secret_store(actor.store)), project_zone(actor)
    users = cache(partial(users_of, uses=uses))

    def record_of(account: Account) -> Record:
        own, at_ms = users(account.row["name"] or ""), account.changed_at_ms
        return {
            **account.row,
            "updated_at": at_ms and utc_text(datetime.fromtimestamp(at_ms // 1000, UTC)),
            "updated_at_ms": at_ms,
            "double_of": account.double_of,
            "granted_to": [use["holder"] for use in own if use["state"] == "granted"],
            "used_by": [use["holder"] for use in own if use["is_used"]],
        }

    def names(record: Record) -> list[str]:
        return [use["name"] for use in users(record["name"] or "") if use["state"] != "wanted"]

    columns: Columns = {
        "ID": "id",
        "NAME": "name",
        "PLACE": _places,
        "STATE": "state",
        "UPDATED": time_column("updated_at_ms", zone, seconds=False),
        "FOR": names,
        "REMARK": "remark",
    }
    records = sorted(map(record_of, accounts), key=lambda record: record["name"] or "")
    print_list(records, columns, as_json=options.as_json, shorten=("FOR", "REMARK"), zone=zone)


def _places(record: Record) -> object:
    first, last = record["place"], record["last_place"]
    return first if first == last else f"{first}-{last}"


COMMANDS = [list_envs, search]
