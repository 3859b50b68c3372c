"""The link to the console that `serve` prints on a new store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.model.errors.refusal import Refusal
from cronledger.upkeep.first_start import FirstStart, Setup, new_link
from cronledger.web.address import Address

_NO_PASSWORD = "warning: the console has no password yet. `cronledger user password NAME` sets one."


def setup_of(options: GlobalOptions) -> Setup:
    named = options.scripts_folder(options.project_id) if options.scripts else None
    return Setup(options.home_folder, options.location, options.user, options.project_id, named)


def setup_lines(start: FirstStart, bound: Sequence[Address], *, has_passwords: bool) -> list[str]:
    """Returns the lines that tell how to set up the console.

    Call it once the ports are bound, so that a `serve` which fails does not end another's link.
    """
    if start.stage == "new" and not bound:
        return ["`serve --listen 5700` serves the console, and prints a link to set it up."]
    if start.stage == "new":
        with suppress(Refusal):  # this login is not the owner's
            return list(_link_lines(bound, new_link(start.setup)))
    return [] if has_passwords else [_NO_PASSWORD]


def _link_lines(bound: Sequence[Address], token: str) -> Iterator[str]:
    """Yields the setup link with its instructions.

    The token is the fragment, which no browser sends to a proxy or in a Referer.
    """
    from cronledger.web.own_addresses import addresses_to_visit

    yield "Open this link within an hour, to choose a password. It works once:"
    yield "请在一小时内打开此链接设置密码，链接只能使用一次："
    for address in addresses_to_visit(bound):
        yield f"    http://{address}/setup#{token}"
    if all(ip_address(address.host).is_loopback for address in bound):
        yield "That is for this machine alone. For a phone, use `serve --listen 0.0.0.0:5700`."
        yield "该链接只能在本机打开。要用手机访问，请改用 `serve --listen 0.0.0.0:5700`。"
    yield "If you reach this machine by another address, port or proxy, put that before /setup."
    yield "若通过其他地址、端口或代理访问本机，请替换 /setup 之前的部分。"
