import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.server import Server, recording

settings.register_profile(
    "quick", max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=int(os.environ.get("EXAMPLES", 1000)), derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure():
    """No test here uses TLS, and each new HTTP client would spend 50 ms on loading certificates.

    This is a hook because the integration tests import this file, and need the certificates to download models.
    """
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = os.path.dirname(__file__)  # a folder is read only on demand


def pytest_collection_finish():
    """The SDKs' types and the tests themselves last to the end, so the collector need not keep visiting them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def server():
    with Server(recording) as server:
        yield server
