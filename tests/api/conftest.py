import pytest

from tests.api.clients import InProcess, Listening
from tests.cli.conftest import cli, fresh  # noqa: F401


@pytest.fixture
def data(cli):  # noqa: F811
    """An empty data folder, whose scripts the commands use."""
    for folder in ("scripts", "config"):
        (cli.folder / "data" / folder).mkdir(parents=True)
    cli.env["CRONLEDGER_SCRIPTS"] = str(cli.folder / "data" / "scripts")
    return cli.folder / "data"


@pytest.fixture
def api(cli, data):  # noqa: F811
    """The handlers in this process, with a token that has every scope."""
    with InProcess(cli) as client:
        yield client.with_app("tool")


@pytest.fixture
def listening(cli, data):  # noqa: F811
    """A real `serve --listen`, with a token that has every scope."""
    with Listening(cli) as client:
        yield client.with_app("tool")
