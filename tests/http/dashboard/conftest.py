import pytest

from tests.http.conftest import shared_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Not the API's, since both try names that can't be made their own, such as `..`."""
    yield from shared_server(tmp_path_factory)
