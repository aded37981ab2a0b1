"""The options that say how a file of clients is read."""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, BinaryIO

import typer

from cohortd import Candidates, Results
from cohortd_server.cli.option_groups import first_from


class _Mark(enum.StrEnum):
    POINT = "."
    COMMA = ","


@dataclass(frozen=True)
class FileReader:
    id_column: Annotated[
        str, typer.Option(metavar="HEADING", help="The file's ids, if the heading does not say.")
    ] = ""
    encoding: Annotated[str, typer.Option(help="The file's encoding, if it is not Unicode.")] = ""
    decimal: Annotated[
        _Mark | None, typer.Option(help="The file's decimal mark, if its numbers do not show it.")
    ] = None

    def candidates(self, file: BinaryIO, attributes: Collection[str] | None = None) -> Candidates:
        from cohortd_server.cli.remote.files import read_candidates

        return read_candidates(file.read(), attributes, **vars(self))

    def results(self, file: BinaryIO) -> Results:
        from cohortd_server.cli.remote.files import read_results

        return read_results(file.read(), **vars(self))


reads_files = first_from(FileReader)
"""Replaces a command's first parameter, a `FileReader`, with the options that make one."""
