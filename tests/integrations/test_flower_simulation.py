"""The tutorial's lines in Flower's simulation, on Ray."""

import json
import re
import shutil
import sys
from pathlib import Path
from textwrap import indent

from tests.docs.pages import blocks

EXAMPLE = Path(__file__).parents[2] / "examples" / "flower"

WRAP, PRINT_GAIN = (indent(code, "    ") for _, code in blocks("docs/tutorial.md", "python not-run"))
PRINT_COUNTS = """
    stats = job.stats(list(grid.get_node_ids()))
    print("counts", [[it.selected, it.completed, it.num_samples or 0] for it in stats])
"""
PRINT_TIMED = """
        stats = job.stats(list(grid.get_node_ids()))
        print("timed", sum(it.mean_duration_seconds is not None for it in stats))
"""


def test_an_in_memory_job_selects_for_the_simulation(spawn, tmp_path):
    script = shutil.copytree(EXAMPLE, tmp_path / "app") / "simulate.py"
    text = script.read_text()
    for old, new in [
        ("min_available_nodes=NODES)\n", "min_available_nodes=NODES)\n" + WRAP),
        ("\n\nif __name__", PRINT_GAIN + PRINT_COUNTS + "\n\nif __name__"),
        ("-> MetricRecord:\n", "-> MetricRecord:" + PRINT_TIMED),
        ("= 20, 30,", "= 8, 4,"),
        ('"num_cpus": 5', '"num_cpus": 2'),
    ]:
        assert old in text
        text = text.replace(old, new)
    script.write_text(text)

    run = spawn(sys.executable, str(script))
    assert run.wait() == 0, run.output()
    assert float(re.search(r"Ended at ([\d.]+)%", run.output())[1]) > 40  # chance is 10
    assert float(re.search(r"random nodes it would take about ([\d.]+) s", run.output())[1]) > 0
    counts = json.loads(re.search(r"counts (.*)", run.output())[1])
    assert sum(selected for selected, _, _ in counts) == 4 * 2
    assert all(completed == selected and size == 20 * bool(selected) for selected, completed, size in counts)
    assert re.findall(r"timed (\d)", run.output())[1:3] == ["0", "2"]  # the first round waits for Ray
