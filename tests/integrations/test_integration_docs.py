import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_snippet_is_taken_from_an_example_that_the_tests_run():
    examples = [path for name in ("flower", "nvflare") for path in (ROOT / "examples" / name).rglob("*.py")]
    sources = [set(map(str.strip, path.read_text().splitlines())) for path in examples]
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "integrations.md").read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert any(set(map(str.strip, snippet.splitlines())) <= source for source in sources), snippet
