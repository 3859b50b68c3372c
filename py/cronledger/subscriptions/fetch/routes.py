"""How git and ssh reach a source: through which proxy, and at which host."""

import re
import shlex
import sys

from cronledger.model.errors.refusal import Refusal
from cronledger.subscriptions.fetch.source import Remote

# ssh puts the host into a shell line, and git would find another in a path with a bracket.
_USER, _HOST = r"(?:\w[\w.+-]*@)?", r"(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_PLAIN_SSH_URL = re.compile(
    rf"(?:ssh://{_USER}{_HOST}(?::[0-9]*)?/|{_USER}{_HOST}:(?!//))(?!.*(?:\[|%5[Bb])).*", re.ASCII
)
_GITHUB = re.compile(r"(?i)ssh://([^/@]*@)?github\.com(:22)?/|([^/@]*@)?github\.com:")
# Port 22 is often blocked. The host's keys are the same on both.
_TO_GITHUB = ("HostName=ssh.github.com", "Port=443", "HostKeyAlias=github.com")


def git_proxy(source: Remote) -> str:
    """Returns the value of http.proxy. With socks5h it is the proxy that looks the host up."""
    if source.proxy.startswith("socks4"):  # which only git knows
        return source.proxy
    return source.proxy_endpoint.url.replace("socks5://", "socks5h://", 1)


def ssh_route(source: Remote) -> tuple[list[str], dict[str, str]]:
    """ssh's options, and the variables that they need."""
    options, variables = list(_TO_GITHUB if _GITHUB.match(source.url) else ()), {}
    if source.proxy and source.is_ssh:
        if not _PLAIN_SSH_URL.fullmatch(source.url):
            raise Refusal("url_invalid")
        tunnel = shlex.join([sys.executable, "-P", "-m", "cronledger.model.tunnels"])
        options.append(f"ProxyCommand={tunnel.replace('%', '%%')} '%h' %p")
        proxy = source.proxy_endpoint.url
        # ssh runs that line with the user's shell, which for a service may be nologin.
        variables = {
            "PULL_PROXY": proxy if "://" in source.proxy else source.proxy,
            "SHELL": "/bin/sh",
        }
    return [word for option in options for word in ("-o", option)], variables
