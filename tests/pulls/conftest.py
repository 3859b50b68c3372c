import pytest

from tests.api.conftest import api, data, listening  # noqa: F401
from tests.cli.conftest import cli, fresh  # noqa: F401
from tests.git_host import script


@pytest.fixture
def repository(host):
    return host.repository("acme/daily.git", {f"{name}.py": script(name=name) for name in "abc"})


@pytest.fixture
def scripts(data):  # noqa: F811
    return data / "scripts"


@pytest.fixture
def pulled(cli, scripts, repository):  # noqa: F811
    """The folder of subscription 1, after its first pull."""
    cli.ok("subscription", "add", repository.url)
    cli.ok("subscription", "pull", 1)
    return scripts / "acme_daily"


@pytest.fixture
def serve(cli, data):  # noqa: F811
    started = []

    def start(*options):
        started.append(process := cli.spawn("serve", *options))
        next(line for line in process.stderr if line.startswith("Serving"))
        return process

    yield start
    for process in started:
        process.terminate()
        process.communicate()
