import pytest

import mpctensor as mt


@pytest.fixture(scope="session")
def cluster():
    with mt.local(clients=["alice", "bob", "carol"]) as parties:
        yield parties


@pytest.fixture
def secure(cluster):
    """A session of its own on three real party processes."""
    with cluster.connect("client") as session:
        yield session
