"""Starting the HTTP side of a node. Flask is imported only when something needs it."""

import socket
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cronledger.access.tokens import has_passwords
from cronledger.cli.common.global_options import Settings
from cronledger.cli.common.output import write_unbuffered
from cronledger.cli.runtime.child_job import start_errand
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import printable
from cronledger.runtime.launch.script_socket import Passes
from cronledger.runtime.node.runner import Site
from cronledger.runtime.wakeup import Messenger
from cronledger.store.base import Role, Store
from cronledger.store.connect import connect
from cronledger.store.pool import Pool
from cronledger.store.readiness import require_migrated
from cronledger.web.address import Address, Network
from cronledger.web.gateway import Gateway

_NO_PASSWORD = "warning: the console has no password yet. `cronledger user password NAME` sets one."


def say_unbuffered(line: str) -> None:
    write_unbuffered(sys.stderr, f"{printable(line)}\n".encode())


def opened(settings: Settings, role: Role) -> Store:
    store = connect(settings.location, role)
    try:
        require_migrated(store)
    except Refusal:
        store.close()
        raise
    return store


def gateway_of(settings: Settings, site: Site, node_role: Role) -> Gateway:
    """Its site answers the scripts that it starts."""

    def answer_scripts(listener: socket.socket, passes: Passes) -> None:
        from cronledger.web.app import scripts_app
        from cronledger.web.server import serve_forever

        serve_forever(scripts_app(replace(gateway, passes=passes)), [listener])

    pool = Pool(lambda: opened(settings, Role.GATEWAY))
    say = Messenger(say_unbuffered, most_waiting=100).send
    errands = partial(start_errand, settings, site, node_role)
    site = site._replace(answer_scripts=answer_scripts, start_errand=errands)
    gateway = Gateway(pool, site, say, node_role)
    return gateway


def listen(
    gateway: Gateway, addresses: Sequence[Address], proxies: Sequence[Network] = ()
) -> list[str]:
    """Serve in a thread of its own. Returns the lines for `serve` to print."""
    from cronledger.web.app import listener_app
    from cronledger.web.server import serve_forever

    warnings = _warnings(gateway)
    sockets = [each for address in dict.fromkeys(addresses) for each in address.listen()]
    lines = [f"Listening on http://{Address(*each.getsockname()[:2])}" for each in sockets]
    app = listener_app(gateway, proxies)
    threading.Thread(target=serve_forever, args=(app, sockets), daemon=True).start()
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
