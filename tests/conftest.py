import pytest
from fake_radios import FakeRtlTcp, build_soapy_driver
from hypothesis import settings
from support import Subscriber

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def subscriber():
    made = Subscriber()
    yield made
    made.socket.close(0)


@pytest.fixture
def rtl_tcp():
    server = FakeRtlTcp()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def soapy_environment(tmp_path_factory):
    """The environment in which SoapySDR finds the test driver."""
    return build_soapy_driver(tmp_path_factory.mktemp("soapy"))
