import pytest

from cohortd import Tls
from tests.deploy.programs import output


@pytest.fixture(scope="session")
def credentials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy") / "credentials"
    output("sh", "deploy/make-credentials.sh", folder, "cohortd.example.org", "cohortd")
    return folder


@pytest.fixture(scope="session")
def access(credentials):
    """A coordinator's arguments for `Client`."""
    return {
        "tls": Tls((credentials / "client/ca.pem").read_bytes()),
        "token": (credentials / "client/coordinator.token").read_text().strip(),
    }
