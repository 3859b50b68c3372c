"""Starting the HTTP side of a node. Flask is imported only when something needs it."""

import socket
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cronledger.access.tokens import has_passwords
from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.output import write_unbuffered
from cronledger.cli.runtime.child_job import start_child_job
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import printable
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.script_socket import ScriptTokens
from cronledger.runtime.node.background_writer import BackgroundWriter
from cronledger.store.base import Role, Store
from cronledger.store.connect import connect
from cronledger.store.pool import Pool
from cronledger.store.readiness import require_migrated
from cronledger.web.address import Address, Network
from cronledger.web.gateway import Gateway

_NO_PASSWORD = "warning: the console has no password yet. `cronledger user password NAME` sets one."


def say_unbuffered(line: str) -> None:
    write_unbuffered(sys.stderr, f"{printable(line)}\n".encode())


def opened(options: GlobalOptions, role: Role) -> Store:
    store = connect(options.location, role)
    try:
        require_migrated(store)
    except Refusal:
        store.close()
        raise
    return store


def gateway_of(options: GlobalOptions, node_context: NodeContext, node_role: Role) -> Gateway:
    """The gateway, with a NodeContext through which scripts can call it."""

    def answer_scripts(listener: socket.socket, script_tokens: ScriptTokens) -> None:
        from cronledger.web.app import scripts_app
        from cronledger.web.listener.server import serve_forever

        of_scripts = replace(gateway, script_tokens=script_tokens)
        serve_forever(scripts_app(of_scripts), [listener], of_scripts)

    pool = Pool(lambda: opened(options, Role.GATEWAY))
    say = BackgroundWriter(say_unbuffered, most_waiting=100).send
    start_job = partial(start_child_job, options, node_context, node_role)
    node_context = node_context._replace(answer_scripts=answer_scripts, start_child_job=start_job)
    gateway = Gateway(pool, node_context, say, node_role)
    return gateway


def listen(
    gateway: Gateway, addresses: Sequence[Address], proxies: Sequence[Network] = ()
) -> list[str]:
    """Serve in a thread of its own. Returns the lines for `serve` to print."""
    from cronledger.web.app import listener_app
    from cronledger.web.listener.server import serve_forever

    warnings = _warnings(gateway)
    sockets = [each for address in dict.fromkeys(addresses) for each in address.listen()]
    lines = [f"Listening on http://{Address(*each.getsockname()[:2])}" for each in sockets]
    app = listener_app(gateway, proxies)
    serving = partial(serve_forever, app, sockets, gateway, proxies)
    threading.Thread(target=serving, daemon=True).start()
    return warnings + lines


def _warnings(gateway: Gateway) -> list[str]:
    """A missing role is refused. Any other trouble may pass, and the scheduler reports it."""
    try:
        with gateway.pool.lend() as store:
            return [] if has_passwords(store) else [_NO_PASSWORD]
    except Refusal as refusal:
        if refusal.code == "database_role_missing":
            raise
        return []
    finally:
        gateway.pool.close_idle()
