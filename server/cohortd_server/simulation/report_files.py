"""Writes a report as JSON, as one HTML page that needs no other file, and as a PNG for each figure."""

import base64
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np

from cohortd_server.simulation.extras import needs_extra
from cohortd_server.simulation.plots import figure_png
from cohortd_server.simulation.report import Report

with needs_extra("simulate"):
    import jinja2


def write_report(report: Report, folder: Path) -> Path:
    """Write `report.json`, `report.html` and `<section name>.png` in `folder`. Returns the page's path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_bytes(msgspec.json.encode(report, enc_hook=_plain))
    figures = {section.name: figure_png(section.plots) for section in report.sections if section.plots}
    for name, png in figures.items():
        (folder / f"{name}.png").write_bytes(png)
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    encoded = {name: base64.b64encode(png).decode() for name, png in figures.items()}
    page = folder / "report.html"
    page.write_text(template.render(report=report, figures=encoded), "utf-8")
    return page


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, PurePath):
        return str(value)
    raise NotImplementedError(f"cannot write a {type(value).__name__} as JSON")
