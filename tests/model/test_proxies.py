"""No client hands the environment's proxy a secret that is meant for a host nearby."""

import pytest

from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.vault import VaultSecrets
from cronledger.keys.vault_path import VaultPath
from cronledger.model.proxies import may_use_proxy, with_proxy_only_for_tls
from cronledger.notifications.send.delivery import Message, deliver
from cronledger.subscriptions.fetch.download import download
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.fetch.source import Remote
from tests.support.git_host import hosting
from tests.support.webhook import listening


@pytest.fixture(params=["http_proxy", "ALL_PROXY"])
def proxy(request, monkeypatch):
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with listening() as hook:
        monkeypatch.setenv(request.param, f"http://{hook.host}")
        yield hook


def test_vault_and_apprise_go_direct(proxy, monkeypatch):
    with listening() as server:
        monkeypatch.setenv("VAULT_ADDR", f"http://{server.host}")
        monkeypatch.setenv("VAULT_TOKEN", "HIDDEN")
        VaultSecrets(VaultPath("secret", "cron"), "store").has(SecretRef("default", "envs", 1))
        assert deliver(f"json://{server.host}/HIDDEN", Message("a", "b")).error is None
        assert (len(server.requests), proxy.requests) == (2, [])


def test_git_and_a_download_go_direct(proxy, tmp_path):
    with hosting(tmp_path / "host") as host:
        host.files["/secret/one.py"] = "print()"
        theirs = host.repository("secret/a.git", {"a.py": "print()"})
        assert download(Remote(f"{host.url}/secret/one.py", *host.login), Programs(60))
        (ours := Repository(tmp_path / "ours.git", Programs(60))).create()
        assert ours.fetch(Remote(theirs.url, *host.login), None) == theirs.first
    assert proxy.requests == []


def test_the_rule():
    for host in "localhost LOCALHOST. a.localhost 127.1 127.9.9.9 [::1] [::ffff:7f00:1] 0".split():
        assert not may_use_proxy(f"https://me@{host}:1/", has_secret=False)
    for host in "192.168.1.2 10.0.0.1 100.64.0.1 [fd00::1] gotify nas.local git.ops.svc".split():
        assert not may_use_proxy(f"http://{host}/", has_secret=True)
        assert may_use_proxy(f"http://{host}/", has_secret=False)
        assert may_use_proxy(f"https://{host}/", has_secret=True)
    assert may_use_proxy("http://a.invalid/", has_secret=True)
    assert may_use_proxy("https://127.a.invalid/", has_secret=True)
    assert with_proxy_only_for_tls({"ALL_PROXY": "p", "http_proxy": "q", "NO_PROXY": "lan"}) == {
        "https_proxy": "p",
        "no_proxy": "lan,localhost,127.0.0.0/8,::1",
    }
