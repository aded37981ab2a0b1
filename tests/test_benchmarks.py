"""The benchmarks still run. Their figures are not judged here."""

import subprocess
import sys
from pathlib import Path


def test_the_quick_sections_print_their_tables():
    sections = ["headline", "strategies", "inputs", "calls"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", "--largest", "1000", "--seconds", "0.001", *sections],
        cwd=Path(__file__).parents[1],
        text=True,
    )
    assert printed.count("| --- |\n") == len(sections)
    assert "| adaptive, with labels |" in printed
