"""The commands of docs/reference/grpc.md, as they stand there."""

import re
from contextlib import ExitStack

import pytest

from cohortd import Client
from cohortd_server.cli.local import local_service
from tests.deploy.programs import ROOT, output, program

PAGE = (ROOT / "docs/reference/grpc.md").read_text()


@pytest.fixture(scope="module", params=["open", "secured"])
def service(request, tmp_path_factory, credentials, access):
    """A new service's address, an SDK client of it, and the variables that another client needs."""
    folder, variables, settings = tmp_path_factory.mktemp("service"), {}, {}
    if request.param == "secured":
        variables = {"COHORTD_CA": str(credentials / "client/ca.pem"), "COHORTD_TOKEN": access["token"]}
        files = {"TLS_CERT": "server.pem", "TLS_KEY": "server.key", "TOKENS_FILE": "tokens.json"}
        settings = {f"COHORTD_{name}": str(credentials / "server" / file) for name, file in files.items()}
    with ExitStack() as stack:
        address = stack.enter_context(local_service("--data-dir", str(folder), env=settings)).address
        yield address, stack.enter_context(Client(address, **access if settings else {})), variables


def follow(heading, address, variables):
    """Run a section's commands in one shell. `make test` has run `npm ci`, so that tests need no network."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = re.sub(r"^npm ci .*", "", script, flags=re.MULTILINE).replace("127.0.0.1:50051", address)
    if variables:
        script = script.replace(*re.search(r"replace `(.*?)` with `(.*?)`", PAGE).groups())
    return output("sh", "-euc", script, **variables)


def test_the_grpcurl_walk_through(service):
    program("grpcurl")
    address, client, variables = service

    printed = follow("A round with grpcurl", address, variables)

    for expected in ('"SERVING"', "SelectionService.ReportResults", '"shortfall": 1', '"low_battery": 1'):
        assert expected in printed
    stats = client.job("keyboard", population="phones").stats(["ada", "bo", "cy"])
    assert [(each.selected, each.completed, each.failed) for each in stats] == [
        (1, 1, 0),
        (0, 0, 0),
        (1, 0, 1),
    ]
    assert stats[0].mean_duration_seconds == 12.5


def test_the_node_client(service):
    program("node")
    address, client, variables = service

    printed = follow("A Node client", address, variables)

    cohorts = re.findall(r"round \d: (\w) (\w) \(2 results accepted\)", printed)
    assert sorted(sum(cohorts, ())) == list("abdefg")  # fair, and without the flat battery
    stats = client.job("handwriting", population="tablets").stats(list("abcdefg"))
    assert [each.completed for each in stats] == [1, 1, 0, 1, 1, 1, 1]
