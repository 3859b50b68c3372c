import pytest

from cronledger.keys import passwords
from tests.api.clients import InProcess
from tests.api.conftest import data  # noqa: F401
from tests.cli.conftest import cli, fresh, panel  # noqa: F401
from tests.console.client import PASSWORD, Visitor


@pytest.fixture(autouse=True)
def quick_passwords(monkeypatch):
    """The costs are kept with each password. test_login.py has one at the real ones."""
    monkeypatch.setattr(passwords, "_COSTS", "scrypt 16 1 1")


@pytest.fixture
def app(cli, data):  # noqa: F811
    cli.ok("user", "password", cli.first_user, input=PASSWORD)
    with InProcess(cli) as client:
        yield client.app


@pytest.fixture
def visitor(cli, app):  # noqa: F811
    """Logs in the first user, or a new one with that role."""

    def log_in(role=None):
        if role:
            cli.ok("user", "add", role)
            cli.ok("role", "grant", role, role)
            cli.ok("user", "password", role, input=PASSWORD)
        browser = Visitor(app)
        browser.then(browser.log_in(role or cli.first_user))
        browser.get("/account")
        return browser

    return log_in


@pytest.fixture
def owner(visitor):
    return visitor()
