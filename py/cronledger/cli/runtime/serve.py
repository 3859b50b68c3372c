"""cronledger serve"""

from dataclasses import replace

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options_without_json
from cronledger.cli.common.node_context import (
    missing_files,
    node_context_of,
    run_as_option,
    with_own_connections,
)
from cronledger.cli.runtime.first_start import setup_lines, setup_of
from cronledger.cli.runtime.listening import (
    Listener,
    gateway_of,
    listen,
    listen_unasked,
    opened,
    say_unbuffered,
)
from cronledger.model.units.duration import parse_duration_ms
from cronledger.runtime.launch.run_as import unwritable_scripts
from cronledger.runtime.node.dispatcher import Limits
from cronledger.runtime.node.heap import share_one_heap
from cronledger.runtime.node.serve import Server, default_concurrency
from cronledger.store.base import Role
from cronledger.upkeep.first_start import FirstStart
from cronledger.web.address import Address, Network, parse_network


@click.command(cls=Command)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="How many runs at once. Default: the setting concurrency, or else 64, or with little"
    " memory one for each 48 MiB.",
)
@click.option(
    "--keep",
    "keep_ms",
    type=parse_duration_ms,
    metavar="DURATION",
    help="How long to keep finished runs and their logs. Default: the setting log-retention.",
)
@run_as_option
@click.option("--admit-only", is_flag=True, help="Queue what is due, and start nothing.")
@click.option(
    "--listen",
    "addresses",
    type=Address.parse,
    multiple=True,
    metavar="HOST:PORT",
    help="Serve the console and the panel's API there, as at 127.0.0.1:5700. May be repeated.",
)
@click.option(
    "--trusted-proxy",
    "proxies",
    type=parse_network,
    multiple=True,
    metavar="ADDRESS",
    help="Believe the X-Forwarded headers of this address or network. May be repeated.",
)
@click.option(
    "--allow-http-login",
    is_flag=True,
    envvar="CRONLEDGER_ALLOW_HTTP_LOGIN",
    show_envvar=True,
    help="Take passwords and apps' secrets over plain HTTP from public addresses too.",
)
@pass_options_without_json
def serve(
    options: GlobalOptions,
    concurrency: int | None,
    keep_ms: int | None,
    run_as: str | None,
    admit_only: bool,
    addresses: tuple[Address, ...],
    proxies: tuple[Network, ...],
    allow_http_login: bool,
) -> None:
    """Schedule and run the tasks of every Project, until SIGTERM.

    It sees edits by itself. On PostgreSQL, any number of them share the work.

    On an empty home it does what `init` does, and prints a one-time link at which you choose the
    console's password. With no --listen, such a home is served at 127.0.0.1:5700.
    """
    share_one_heap()
    start = FirstStart(setup_of(options))
    start.prepare(has_addresses=bool(addresses))
    for line in start.lines:  # now, since --run-as may go on to move the folder that they name
        say_unbuffered(line)
    most = 0 if admit_only else (concurrency or default_concurrency())
    node_context = with_own_connections(node_context_of(options, run_as), options, Role.RUNTIME)
    gateway = gateway_of(options, node_context, Role.RUNTIME)
    lines = [] if admit_only else [f"warning: {each}" for each in missing_files(options)]
    if node_context.run_as:
        lines += unwritable_scripts(
            node_context.run_as, options.home_folder, options.scripts_folder(options.project_id)
        )
    public, listener = replace(gateway, allows_http_login=allow_http_login), Listener()
    if addresses:
        listener = listen(public, addresses, proxies)
    elif start.serves_the_console_unasked:
        listener = listen_unasked(public, proxies)
    lines += listener.lines + setup_lines(
        start, listener.bound, has_passwords=listener.has_passwords
    )
    server = Server(
        lambda: opened(options, Role.RUNTIME),
        gateway.node_context,
        Limits(most, keep_ms, by_settings=not (admit_only or concurrency)),
        say_unbuffered,
        gateway.pool,
        listener_problems=gateway.crowding.problems,
        set_readiness=gateway.set_readiness,
    )
    server.serve(lines)
