import pytest

from tests.benchmarks.running import TINY, benchmark
from tests.stack.conftest import home, stack  # noqa: F401


@pytest.fixture(scope="session")
def invented(tmp_path_factory):
    """Both parties' files, for 200 users and items."""
    folder = tmp_path_factory.mktemp("invented")
    benchmark("synthetic", folder, *TINY)
    return folder
