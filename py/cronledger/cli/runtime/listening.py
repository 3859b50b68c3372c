"""Starting the HTTP side of a node. Flask is imported only when something needs it."""

import os
import socket
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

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

USUAL_PORT = 5700


class Listener(NamedTuple):
    bound: Sequence[Address] = ()
    has_passwords: bool = True  # or there is no reason to speak of them
    warnings: Sequence[str] = ()

    @property
    def lines(self) -> list[str]:
        return [*self.warnings, *(f"Listening on http://{address}" for address in self.bound)]


def say_unbuffered(line: str) -> None:
    write_unbuffered(sys.stderr, f"{printable(line)}\n".encode())


def opened(options: GlobalOptions, role: Role) -> Store:
    store = connect(options.location, role)
    store.is_resident = True
    try:
        require_migrated(store)
    except Refusal:
        store.close()
        raise
    return store


def gateway_of(options: GlobalOptions, node_context: NodeContext, node_role: Role) -> Gateway:
    """Returns the gateway, with a NodeContext through which scripts can call it."""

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
) -> Listener:
    """Binds the addresses, and serves them on a thread of its own."""
    from cronledger.web.app import listener_app
    from cronledger.web.listener.server import serve_forever

    has_any = _has_passwords(gateway)
    sockets = [each for address in dict.fromkeys(addresses) for each in address.listen()]
    bound = [Address(*each.getsockname()[:2]) for each in sockets]
    os.environ["BACK_PORT"] = str(bound[0].port)  # the panel's tasks inherit it
    app = listener_app(gateway, proxies)
    serving = partial(serve_forever, app, sockets, gateway, proxies)
    threading.Thread(target=serving, daemon=True).start()
    return Listener(bound, has_any)


def listen_unasked(gateway: Gateway, proxies: Sequence[Network]) -> Listener:
    """Listens on loopback, on any port if the usual one is taken. A failure is only a warning."""
    for port in (USUAL_PORT, 0):
        try:
            return listen(gateway, [Address("127.0.0.1", port)], proxies)
        except Refusal as refusal:
            cause = refusal.sentence
    return Listener(warnings=[f"warning: the console is not served. {cause}"])


def _has_passwords(gateway: Gateway) -> bool:
    """Returns whether any user has a password.

    A missing database role is refused. Any other fault may pass, and the scheduler reports it.
    """
    try:
        with gateway.pool.lend() as store:
            return has_passwords(store)
    except Refusal as refusal:
        if refusal.code == "database_role_missing":
            raise
        return True
    finally:
        gateway.pool.close_idle()
