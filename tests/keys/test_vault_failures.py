"""The code for each of Vault's complaints. tests/deploy/check_vault.py asks a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.vault import VaultSecrets
from cronledger.keys.vault_path import VaultPath
from cronledger.model.errors.refusal import Refusal

REF = SecretRef("default", "envs", 1)


class _Complaining(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, complaint = self.server.answer
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"errors": [complaint]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def complaining(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), _Complaining) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("VAULT_ADDR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HOME", str(tmp_path))  # with no .vault-token
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("code", "token", "status", "complaint"),
    [
        ("vault_token_missing", "", 200, ""),
        ("vault_token_malformed", "two\nlines", 200, ""),
        ("vault_token_rejected", "token", 403, "permission denied"),
        ("vault_engine_missing", "token", 404, "no handler for route"),
        ("vault_secret_exists", "token", 400, "check-and-set parameter did not match"),
        ("vault_sealed", "token", 503, "Vault is sealed"),
        ("vault_not_initialised", "token", 503, "Vault is not initialized"),
        ("vault_refused", "token", 500, "internal error"),
    ],
)
def test_a_write(complaining, monkeypatch, code, token, status, complaint):
    complaining.answer = status, complaint
    monkeypatch.setenv("VAULT_TOKEN", token)
    with pytest.raises(Refusal, match=f"^{code}: "):
        VaultSecrets(VaultPath("secret", "cron"), "store").write(REF, b"value")
