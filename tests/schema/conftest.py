from uuid import uuid4

import pytest

from tests.schema.postgres import PostgresScratch
from tests.schema.sqlite import SqliteScratch


@pytest.fixture(scope="session")
def postgres_scratch(server):
    with server.database(name := f"scratch_{uuid4().hex}"):
        yield PostgresScratch(server.url(name))


@pytest.fixture
def scratch(engine, request):
    return SqliteScratch() if engine == "sqlite" else request.getfixturevalue("postgres_scratch")
