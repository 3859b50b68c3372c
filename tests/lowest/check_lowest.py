"""Each dependency does some real work."""

import re
import subprocess

import requests

from tests.support.api_clients import Listening
from tests.support.console_client import PASSWORD, P
from tests.support.data_folder import adopt_all, printed
from tests.support.git_host import script
from tests.support.serving import until

IMPORT_EVERYTHING = """
import importlib, pkgutil
import cronledger, hvac
for module in pkgutil.walk_packages(cronledger.__path__, "cronledger."):
    if module.name != "cronledger.__main__":
        importlib.import_module(module.name)
"""


def test_every_module_imports(python):
    subprocess.run([python, "-I", "-c", IMPORT_EVERYTHING], check=True)


def test_a_panel_is_adopted_run_and_served(cli, host, webhook):
    rows = [{"command": "task job.sh", "schedule": "0 0 1 1 *", "name": "签到"}]
    adopt_all(cli, {"scripts/job.sh": "echo $COOKIE"}, rows, [("COOKIE", "crumb")])
    assert printed(cli) == ["crumb"]

    host.files["/raw/one.py"] = script()
    added = cli.result("subscription", "add", "--file", f"{host.url}/raw/one.py")
    cli.ok("subscription", "pull", added["id"])

    cli.ok("notify", "add", "hook", input=webhook.address())
    cli.ok("notify", "add", "apprise", input=f"json://{webhook.host}/")
    cli.ok("notify", "test")
    assert len(webhook.messages()) >= 2

    cli.ok("user", "password", cli.first_user, input=PASSWORD)
    with Listening(cli) as listener:
        use_the_api(cli, listener.with_app("tool", ("crons", "metrics")))
        use_the_console(cli, f"http://127.0.0.1:{listener.ports[0]}")
    cli.ok("verify")


def use_the_api(cli, api):
    task = api.add_task("sleep 600", name="sleeper")
    api.ok("PUT", "crons/run", [task])
    until(cli, lambda states: states == ["running"], "sleeper")
    api.ok("PUT", "crons/stop", [task])
    until(cli, lambda states: states == ["cancelled"], "sleeper")
    assert api.call("GET", "/metrics").status == 200


def use_the_console(cli, url):
    with requests.Session() as browser:
        csrf = re.search(r'name="csrf" value="(.*?)"', browser.get(f"{url}/login").text)[1]
        browser.post(f"{url}/login", {"csrf": csrf, "user": cli.first_user, "password": PASSWORD})
        assert "签到" in browser.get(f"{url}{P}/tasks").text
        assert 'class="qr"' in browser.get(f"{url}/account/second-factor").text
