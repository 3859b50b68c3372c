"""The manifests before a real kube-apiserver, and their commands on this machine. No pod is run."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import pytest
import requests
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from cronledger.store.connect import connect
from cronledger.store.migrate import migrate
from tests.conftest import JOB_ROLES
from tests.deploy.tools import free_port, running, tool
from tests.docs.generate import DOCS
from tests.support.driver import PostgresDriver
from tests.support.server import HASTY, Server, find_binaries
from tests.support.serving import until, wait_for

JOB, NODES = DOCS / "deploy/migration-job.yaml", DOCS / "deploy/nodes.yaml"
PATH = f"{Path(sys.executable).parent}:{find_binaries()}:{os.environ['PATH']}"


@contextmanager
def api_server(folder):
    """Gives kubectl for it."""
    client, peer, port = free_port(), free_port(), free_port()
    key = rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "key").write_bytes(key.private_bytes(*pem, serialization.NoEncryption()))
    (folder / "tokens").write_text("admin,admin,1,system:masters\n")
    etcd = f"""--data-dir=etcd --listen-peer-urls=http://127.0.0.1:{peer}
        --listen-client-urls=http://127.0.0.1:{client} --advertise-client-urls=http://127.0.0.1:{client}"""
    api = f"""--etcd-servers=http://127.0.0.1:{client} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs
        --token-auth-file=tokens --service-cluster-ip-range=10.0.0.0/24 --authorization-mode=RBAC
        --service-account-issuer=https://127.0.0.1 --service-account-key-file=key
        --service-account-signing-key-file=key"""

    def kubectl(*words, given=None):
        where = (
            f"--server=https://127.0.0.1:{port}",
            "--certificate-authority=certs/apiserver.crt",
        )
        command = [
            tool("kubectl"),
            *where,
            "--token=admin",
            "--kubeconfig=/dev/null",
            "--cache-dir=cache",
            *words,
        ]
        return subprocess.run(command, cwd=folder, input=given, capture_output=True, text=True)

    with (
        running([tool("etcd"), *etcd.split()], folder / "etcd.log", client, cwd=folder),
        running([tool("kube-apiserver"), *api.split()], folder / "api.log", port, cwd=folder),
    ):
        wait_for(lambda: kubectl("get", "--raw=/readyz").returncode == 0, 90)
        yield kubectl


def test_the_manifests_are_accepted_under_the_restricted_standard(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    applying = ("apply", "--validate=strict", "--warnings-as-errors", "-f", "-")
    with api_server(tmp_path) as kubectl:
        wait_for(
            lambda: (
                kubectl(
                    "label", "namespace/default", "pod-security.kubernetes.io/warn=restricted"
                ).returncode
                == 0
            )
        )
        for manifest in (JOB.read_text(), NODES.read_text()):
            for good, bad in (
                ("runAsUser", "runAsUsers"),
                ("runAsNonRoot: true", "runAsNonRoot: false"),
            ):
                assert kubectl(
                    *applying, "--dry-run=server", given=manifest.replace(good, bad)
                ).returncode
            applied = kubectl(*applying, given=manifest)
            assert (applied.returncode, applied.stderr) == (0, "")
        assert len(kubectl("get", "job,deployment", "-o=name").stdout.split()) == 2
        kubectl(
            "label", "--overwrite", "namespace/default", "pod-security.kubernetes.io/warn=baseline"
        )
        volume_job = (DOCS / "deploy/volume-job.yaml").read_text()
        wait_for(lambda: kubectl(*applying, "--dry-run=server", given=volume_job).returncode == 0)


@pytest.fixture
def store(tmp_path):
    """On a server that asks the Job's login for its password."""
    with Server(**HASTY) as server:
        rules = server.data / "pg_hba.conf"
        rules.write_text("local all migration scram-sha-256\n" + rules.read_text())
        server.sql("select pg_reload_conf()")
        server.sql("create role dba login createrole createdb")
        server.sql("create database cron", login="dba")
        with connect(server.url("cron", "dba")) as opened:
            migrate(opened)
        for login, roles in (("ann", JOB_ROLES), ("node", "ql3_runtime, ql3_gateway")):
            made = f"create role {login} login in role {roles}"
            server.sql(f"{made}; grant connect on database cron to {login}", "cron", "dba")
        cli = PostgresDriver(tmp_path, server, "cron", "ann")
        cli.ok("init")
        yield cli


def container_of(manifest, store, vault, data, home, **secret):
    """Its own command and variables, with this machine's hosts and folders in place of a pod's."""
    (container,) = next(yaml.safe_load_all(manifest.read_text()))["spec"]["template"]["spec"][
        "containers"
    ]

    def here(text):
        return (
            text.replace("/ql/data", str(data))
            .replace("db.example", "")
            .replace("/tmp/home", str(home))
        )

    variables = {each["name"]: here(each["value"]) for each in container["env"] if "value" in each}
    variables |= vault.variables() | secret | {"PATH": PATH, "PGHOST": store.server.folder}
    if "VAULT_TOKEN_FILE" in variables:
        (token := home.with_suffix(".token")).write_text(variables.pop("VAULT_TOKEN"))
        variables["VAULT_TOKEN_FILE"] = str(token)
    entrypoint = here((DOCS / "deploy/entrypoint.sh").read_text())
    return ["sh", "-c", entrypoint, "entrypoint", *map(here, container["args"])], variables


def test_the_jobs_command_twice_and_then_a_nodes(store, vault, data, tmp_path):
    steps = dedent(
        re.search(r"(?s)```sh\n( *psql .*?)```", (DOCS / "kubernetes.md").read_text("utf-8"))[1]
    )
    as_dba = {
        "PATH": PATH,
        "PGHOST": store.server.folder,
        "PGUSER": "dba",
        "PASSWORD": "it's brief",
    }
    subprocess.run(
        ["bash", "-ec", steps], env=as_dba | {"HOME": tmp_path}, cwd=DOCS.parent, check=True
    )

    def job(attempt):
        home = tmp_path / f"pod-{attempt}"
        command, variables = container_of(
            JOB, store, vault, data, home, PGPASSWORD=as_dba["PASSWORD"]
        )
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    first, second = (json.loads(ran.stdout or ran.stderr) for ran in map(job, (1, 2)))
    assert (first.get("status"), first["envs"]["status"]) == ("created", "created"), first
    assert (second["status"], second["envs"], store.adopted()[2], len(vault.keys())) == (
        "existing",
        None,
        1,
        1,
    )
    store.server.sql("alter role migration valid until 'yesterday'")
    assert "password authentication failed" in job(3).stderr
    store.ok("role", "revoke", "migration")
    store.server.sql(
        "revoke connect on database cron from migration; drop role migration", "cron", "dba"
    )

    (copying,) = next(yaml.safe_load_all(NODES.read_text()))["spec"]["template"]["spec"][
        "initContainers"
    ]
    *shell, line = copying["command"]
    line = line.replace("/tmp/home", str(tmp_path / "pod-4"))
    subprocess.run([*shell, line.replace("/key/", f"{store.home}/keyrings/")], check=True)
    command, variables = container_of(NODES, store, vault, data, tmp_path / "pod-4")
    command[-1] = f"127.0.0.1:{(port := free_port())}"
    with running(command, tmp_path / "node.log", port, env=variables) as node:
        try:
            assert requests.get(f"http://127.0.0.1:{port}/health", timeout=5).text == "ok\n"
            store.ok("task", "start", "1")
            until(store, lambda states: states == ["succeeded"])
            assert "checkpoint_key_missing" not in (tmp_path / "node.log").read_text()
        finally:
            node.terminate()
        assert (node.wait(20), (data / "seen").read_text()) == (0, "first\n")
