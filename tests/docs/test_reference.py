import re
import sys

from cohortd import Client
from scripts.reference.protocol import PROTOC
from tests.deploy.programs import ROOT, output, program


def test_the_generated_parts_are_up_to_date():
    """If this fails, run `make docs`."""
    program(str(PROTOC))
    assert "(changed)" not in output(sys.executable, "-m", "scripts.reference", "--check")


def test_every_strategy_has_a_section_and_every_parameter_is_named():
    page = (ROOT / "docs/reference/strategies.md").read_text()
    with Client(":memory:") as client:
        strategies = client.strategies()
    assert set(re.findall(r"^## `(\w+)`$", page, re.MULTILINE)) == {each.name for each in strategies}
    for strategy in strategies:
        for parameter in strategy.parameters:
            assert f"`{parameter.name}`" in page
