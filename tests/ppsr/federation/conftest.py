import pytest

from ppsr.federation.graph import fuse
from tests.federations import coded_data, seeded_upload


@pytest.fixture(scope="session")
def members():
    return {name: coded_data(seed, users=600) for seed, name in enumerate("abcd")}


@pytest.fixture(scope="session")
def uploads(members):
    return {name: seeded_upload(own) for name, own in members.items()}


@pytest.fixture(scope="session")
def graph(uploads):
    return fuse(uploads)
