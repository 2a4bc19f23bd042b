"""The lists of `ignore_owners` and `ignore_items`. docs/reference/input.md has the syntax.

A missed entry keeps the data of someone who opted out, so an ambiguous line is refused. Errors
never quote the line: whoever may trigger a run can name any file.
"""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

from incommon.config.jobs import InlineIds
from incommon.errors import Refusal

COMMENT = re.compile(r"#+(\s|$)")
QUOTED_ENTRY = re.compile(r'"(?P<id>(?:[^"\t\0]|"")+)"(?:[ \t]+#.*)?')
# Checked in order against an unquoted entry. Each has the cause that the error names.
AMBIGUOUS_SYNTAX = (
    (re.compile(r"^#"), "it starts with #, but a comment needs a space after the #"),
    (re.compile(r"\s(#|//)"), "only a quoted id may be followed by a comment"),
    (
        re.compile(r"""^["'`“”‘’„«\[{(<]|\""""),
        "it has quotes or brackets that do not enclose one id",
    ),
)
FIELD_SEPARATOR = re.compile(r"[ ,;]+")
# The start of `ann|2015-08-01`, or of the `17.0` that a float column makes of 17.
ID_BEFORE_SUFFIX = re.compile(r"[^|]+(?=\|)|-?\d+(?=\.0+$)")
SYNTAX_ADVICE = (
    'Write one id on each line. To take an id literally, put it in double quotes, as in "Fox, The"'
)


@dataclass(frozen=True)
class IdList:
    """`ids` are distinct and in the list's order.

    `alternatives` maps an unquoted entry that may be a row of several fields to its location and
    the ids that it would then denote. Only the input can show that such an entry is ambiguous.
    """

    ids: list[str] = field(default_factory=list)
    alternatives: dict[str, tuple[str, list[str]]] = field(default_factory=dict)

    def get_alternative_ids(self) -> list[str]:
        return [part for _, candidates in self.alternatives.values() for part in candidates]

    def validate_matches(self, present_ids: set[str]) -> None:
        """Refuse an entry that is not among `present_ids` although one of its fields is."""
        for entry, (location, candidates) in self.alternatives.items():
            if entry not in present_ids and not present_ids.isdisjoint(candidates):
                cause = "it matches no id of the input, but a part of it does"
                raise _make_entry_error(location, cause)


def read_id_list(source: str | InlineIds | None, *, allow_separators: bool = False) -> IdList:
    """Read the file at `source`, or take its inline ids literally.

    With `allow_separators`, an unquoted id may contain spaces, commas and semicolons, as product
    names do. The caller must then call `validate_matches` on its input.
    """
    if not isinstance(source, str):
        return IdList(list(dict.fromkeys(source or ())))
    entries, alternatives = [], {}
    for line_number, line in enumerate(_read_lines(source), 1):
        entry, location = line.strip(" \t"), f"{source}, line {line_number}"
        if not entry or COMMENT.match(entry):
            continue
        if quoted := QUOTED_ENTRY.fullmatch(entry):
            entry = quoted["id"].replace('""', '"')
        elif cause := _find_ambiguity(entry, allow_separators):
            raise _make_entry_error(location, cause)
        elif FIELD_SEPARATOR.search(entry):
            alternatives[entry] = location, list(filter(None, FIELD_SEPARATOR.split(entry)))
        elif prefix := ID_BEFORE_SUFFIX.match(entry):
            alternatives[entry] = location, [prefix[0]]
        entries.append(entry)
    return IdList(list(dict.fromkeys(entries)), alternatives)


def _read_lines(path: str) -> list[str]:
    try:
        content = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        return re.split(r"\r\n?|\n", content.decode())
    except OSError as error:
        raise Refusal(f"cannot read the id list {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{path}, line {line_number}: expected UTF-8 text") from None


def _find_ambiguity(entry: str, allow_separators: bool) -> str | None:
    """Return why the unquoted `entry` cannot be taken as an id, or None if it can."""
    for pattern, cause in AMBIGUOUS_SYNTAX:
        if pattern.search(entry):
            return cause
    if not entry.isprintable():
        return "it contains a tab or an unprintable character"
    if not allow_separators and FIELD_SEPARATOR.search(entry):
        return "it contains a space, a comma or a semicolon, so it may be several fields"
    return None


def _make_entry_error(location: str, cause: str) -> Refusal:
    return Refusal(f"{location}: ambiguous entry: {cause}. {SYNTAX_ADVICE}")
