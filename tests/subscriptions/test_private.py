"""Logins, keys, proxies and certificates."""

import os
import shutil
import ssl
import subprocess
from urllib.parse import quote

import pytest

from tests.subscriptions.pull_results import everything_but_secrets, live_tasks, pull
from tests.support.git_host import hosting, script


@pytest.fixture
def arguments(monkeypatch, tmp_path):
    """A file with those of each git that is started. `programs` is first on the PATH."""
    (programs := tmp_path / "programs").mkdir()
    (programs / "git").write_text(
        f'#!/bin/sh\necho "$@" >> {tmp_path}/arguments\n'
        f'GIT_TRACE={tmp_path}/arguments exec {shutil.which("git")} "$@"'
    )
    (programs / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    return tmp_path / "arguments"


def test_a_password_is_in_no_argument_log_or_row(cli, scripts, host, api, arguments):
    private = host.repository("secret/a.git", {"a.py": script(name="a")})
    host.repository("secret/b.git", {"b.py": script(name="b")})
    name, password = host.login
    cli.ok("subscription", "add", private.url, "--username", name, input=f"{password}\r\n")
    in_url = host.url.replace("//", f"//{name}:{quote(password, safe='')}@")
    said = cli.ok("subscription", "add", f"{in_url}/secret/b.git")
    for number in (1, 2):
        said += cli.ok("subscription", "pull", number) + cli.ok("subscription", "show", number)
    assert live_tasks(cli) == ["a", "b"]
    said += api.call("GET", "subscriptions").text + arguments.read_text()
    assert "remote-http" in said
    assert b"HIDDEN" not in said.encode() + everything_but_secrets(cli, scripts)

    cli.ok("keys", "rotate")
    assert pull(cli)["status"] == "unchanged"
    cli.ok("subscription", "edit", 1, "--url", private.url.replace("127.0.0.1", "localhost"))
    cli.refused("source_wants_a_login", "subscription", "pull", 1)
    cli.ok("verify")


@pytest.mark.only("sqlite")
def test_a_key_reaches_ssh_from_memory(cli, scripts, repository, arguments, tmp_path):
    # In place of ssh and its server: it runs the command here, if it can read the right key.
    ssh = tmp_path / "programs/ssh"
    ssh.write_text(
        '#!/bin/bash\n[ "$1" = -G ] && exit\n'
        'while [ "$1" != -i ]; do shift; done\n'
        'grep -qx HIDDEN "$2" || { echo Permission denied >&2; exit 255; }\n'
        'exec sh -c "${@: -1}"'
    )
    ssh.chmod(0o755)
    (key := tmp_path / "key").write_bytes(b"\xef\xbb\xbfBEGIN\r\nHIDDEN\r\nEND")
    cli.ok("subscription", "add", f"git@localhost:{repository.path}", "--ssh-key", key)
    assert len(pull(cli)["added"]) == 3
    assert b"HIDDEN" not in arguments.read_bytes() + everything_but_secrets(cli, scripts)
    key.write_text("another")
    cli.ok("subscription", "edit", 1, "--ssh-key", key)
    cli.refused("source_wants_a_login", "subscription", "pull", 1)


@pytest.mark.only("sqlite")
def test_a_proxy_and_a_token_in_a_files_query(cli, scripts, host, repository):
    host.files["/raw/one.py?token=HIDDEN"] = script(name="one")
    through = ("--proxy", host.url.replace("//", "//me:HIDDEN@"))
    cli.ok("subscription", "add", "http://git.invalid/acme/daily.git", *through)
    cli.ok("subscription", "add", "--file", "http://git.invalid/raw/one.py?token=HIDDEN", *through)
    assert [len(pull(cli, number)["added"]) for number in (1, 2)] == [3, 1]
    assert {path.startswith("http://git.invalid/") for path in host.requests} == {True}
    host.files.clear()
    assert "404" in cli.refused("source_not_found", "subscription", "pull", 2)
    assert b"HIDDEN" not in everything_but_secrets(cli, scripts)


@pytest.mark.only("sqlite")
def test_certificates_are_checked(cli, scripts, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with hosting(tmp_path / "host", tls) as host:
        host.files["/raw/one.py"] = script()
        cli.ok("subscription", "add", host.repository("a/b.git", {"a.py": script()}).url)
        cli.ok("subscription", "add", "--file", f"{host.url}/raw/one.py")
        for number in (1, 2):
            cli.refused("source_certificate_untrusted", "subscription", "pull", number)
        for name in ("GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(name, str(certificate))
        assert [pull(cli, number)["status"] for number in (1, 2)] == ["pulled"] * 2
