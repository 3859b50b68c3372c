"""What npm and pip are told of a Project's mirrors and proxy."""

import os

from cronledger.keys.secret_store import SecretStore
from cronledger.model.endpoints import Endpoint, parse_mirror, parse_proxy
from cronledger.model.proxies import goes_through
from cronledger.model.proxy_bridge import http_proxy_url
from cronledger.model.tunnels import basic_login
from cronledger.settings.secret_parts import whole_value
from cronledger.store.policy import Actor


def installer_variables(actor: Actor, secret_store: SecretStore) -> dict[str, str]:
    """Returns the installers' extra variables. They may hold logins, so never show them.

    They reach a SOCKS proxy through this process, which must live until they have ended.
    """
    node, python, proxy = (
        whole_value(actor, secret_store, name)
        for name in ("node-mirror", "python-mirror", "library-proxy")
    )
    variables: dict[str, str] = {}
    if node:
        variables |= _of_npm(parse_mirror(node))
    if python:
        variables |= _of_pip(parse_mirror(python))
    if proxy:
        mirrors = [parse_mirror(text) for text in (node, python) if text]
        variables |= _of_proxy(parse_proxy(proxy), mirrors)
    return variables


def _of_npm(mirror: Endpoint) -> dict[str, str]:
    variables = _in_both_cases({"npm_config_registry": f"{mirror.public_url}/"})
    if mirror.login:  # npm would not send one in the URL for the packages themselves
        place = mirror.place.removesuffix(":443" if mirror.scheme == "https" else ":80")
        variables[f"npm_config_//{place}{mirror.path}/:_auth"] = basic_login(mirror)
    return variables


def _of_pip(mirror: Endpoint) -> dict[str, str]:
    variables = {"PIP_INDEX_URL": f"{mirror.url}/"}
    if mirror.scheme == "http":  # or pip passes it over
        trusted = [os.environ.get("PIP_TRUSTED_HOST"), mirror.place]
        variables["PIP_TRUSTED_HOST"] = " ".join(filter(None, trusted))
    return variables


def _of_proxy(proxy: Endpoint, mirrors: list[Endpoint]) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "npm_config_proxy", "npm_config_https_proxy")
    variables = dict.fromkeys(names, http_proxy_url(proxy))
    direct = [each.host for each in mirrors if not goes_through(proxy.public_url, each.public_url)]
    given = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if direct and given != "*":
        hosts = ",".join(filter(None, [given, *(host.strip("[]") for host in direct)]))
        variables |= dict.fromkeys(("no_proxy", "npm_config_noproxy"), hosts)
    return _in_both_cases(variables)


def _in_both_cases(variables: dict[str, str]) -> dict[str, str]:
    """Sets each name in both cases, or one that we inherit in the other case might win."""
    return variables | {name.upper(): text for name, text in variables.items()}
