"""Ids and conditions as people type them, matched with what a file or a round holds."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from cohortd import Candidates, InvalidRequest, Where
from cohortd.tables.headings import heading
from cohortd_server.cli.remote import output

_BOOLEANS = {"true": ["1", "true", "True", "TRUE"], "false": ["0", "false", "False", "FALSE"]}
"""As they are stored from JSON or the SDK, and from CSV."""
_WHERE_FIELDS = {"=": "one_of", "!=": "none_of", ">=": "at_least", "<=": "at_most"}


def split(texts: Iterable[str], whole: Collection[Any] = ()) -> list[str]:
    """The items of lists such as "003,004". A text that is in `whole` is one item, whatever it holds."""
    lists = ([text] if text in whole else map(str.strip, re.split(r"[,;\n]", text)) for text in texts)
    return [item for items in lists for item in items if item]


def _as_saved(text: str) -> str:
    """Equal for texts that differ as a spreadsheet makes them differ: 007 and 7, 8.0 and 8, true and TRUE."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", unicodedata.normalize("NFC", text).casefold())


def client_ids(option: str, texts: Sequence[str] | None, candidates: Candidates | None) -> list[str]:
    """The candidates that an option names. An id that is no candidate's is kept, with a warning."""
    if not texts or candidates is None:
        return split(texts or ())
    known = set(map(str, candidates.ids))
    ids = []
    for text in split(texts, known):
        ids += text.split() if text not in known and known.intersection(text.split()) else [text]
    near: dict[str, list[str]] = {_as_saved(text): [] for text in ids if text not in known}
    for each in sorted(known) if near else ():
        near.get(_as_saved(each), []).append(each)
    for at, text in enumerate(ids):
        if text not in known:
            meant = near[_as_saved(text)]
            if len(meant) > 1:
                raise InvalidRequest(f"{option} {text!r} could be any of {meant}: write it as the file does")
            ids[at] = meant[0] if meant else text
            output.warn(
                [f"{option} {text!r} is not in the file" + (f"; taken as {meant[0]!r}" if meant else "")]
            )
    return ids


def check_spelling(reported: Iterable[Any], members: Iterable[Any]) -> None:
    """Refuses results that a spreadsheet has parted from their clients, who would be blamed for silence."""
    sent, expected = set(map(str, reported)), set(map(str, members))
    silent = {_as_saved(member): member for member in expected - sent}
    for text in sorted(sent - expected):
        if member := silent.get(_as_saved(text)):
            raise InvalidRequest(
                f"the file has the id {text!r} where the round has {member!r}, so nothing was reported: "
                "format the column as text, and write the ids as `cohortd rounds ROUND` shows them"
            )


def attribute(condition: str) -> str:
    return heading(re.split("[!<>=]", condition)[0])


def where(condition: str, candidates: Candidates | None) -> Where:
    parts = re.fullmatch(r"[^!<>=]+(=|!=|>=|<=)=?\s*(.+)", condition)
    if not parts:
        raise InvalidRequest(
            f"--where is {condition!r}: write os=android,ios or site!=lab or app_version>=5.2"
        )
    name, operator, value = attribute(condition), parts[1], parts[2].strip()
    operand: Any = value
    if operator in ("=", "!="):
        sent = candidates and candidates.attributes.get(name, candidates.columns.get(name))
        labels = set(sent.decode().split("\0")) if isinstance(sent, bytes) else set()
        items = split([value], labels)
        items += [text for item in items for text in _BOOLEANS.get(item.lower(), ()) if text != item]
        spellings = set(map(_as_saved, items))
        operand = items + sorted(text for text in labels - set(items) if _as_saved(text) in spellings)
    elif "version" not in name and re.fullmatch(r"-?[0-9]*\.?[0-9]+", value):
        operand = float(value)
    return Where(name, **{_WHERE_FIELDS[operator]: operand})
