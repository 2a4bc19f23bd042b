"""Random text through the kernel that splits plain logs, against the manual's rules."""

import random
import re

import pytest

from tests.support.readers import make_reader, read_sets

WORDS = ["a", "b", "é", "longer-than-sixteen-bytes", "\\N", "#", "+", "\n", "\n", "\r\n"]


def split_delimited(line, delimiter):
    """Return the ids of `line`, or None if it is bad."""
    if line.lstrip(" \t").startswith("#"):
        return []
    field = rf'[ \t]*+(?:"((?:[^"\t]|"")*+)"[ \t]*+|(?!")([^{delimiter}\t]*+))'
    ids, rest = [], line.removesuffix("\r") + delimiter
    while rest:
        owner_end = "" if ids else r"|\t"
        result = re.match(rf"{field}(?:[ \t]*[{delimiter}]{owner_end})", rest)
        if not result:
            return None
        word = (result[2] if result[1] is None else result[1].replace('""', '"')).strip(" ")
        ids, rest = ids + [word] * bool(word), rest[result.end() :]
    return ids


def split_on_whitespace(line, _):
    words = line.split()
    words = [] if line.startswith("#") else words[: [*words, "#"].index("#")]
    return None if any("," in word for word in words) else words


def parse_reference(text, delimiter):
    sets, bad = {}, []
    for number, line in enumerate(text.split("\n"), 1):
        ids = (
            None
            if "\0" in line
            else (split_delimited if delimiter else split_on_whitespace)(line, delimiter)
        )
        if ids is None:
            bad.append(number)
        elif ids and ids[0] != "\\N" and set(ids[1:]) != {"\\N"}:
            sets[ids[0]] = sorted({*sets.get(ids[0], ()), *ids[1:]} - {"\\N"})
    return sets, bad


@pytest.mark.parametrize("delimiter", [None, ",", "|"])
def test_random_text_matches_the_reference_parser(delimiter):
    generator = random.Random(7)
    others = (
        [*delimiter * 8, *'""",  \t\0', '""'] if delimiter else [*" " * 12, *"\t\t\xa0\0,", '"x']
    )
    options = {"layout": "sets", "comments": True, "header": False, "null": "\\N"}
    for _ in range(15):
        # Plain lines come first, because the separator is detected from them if it is not set.
        text = f"o{delimiter or ' '}i\n" * 300 + "".join(
            generator.choices(WORDS * 2 + others, k=1600)
        )
        reader = make_reader(**options, delimiter=delimiter, max_bad_lines=999)
        result = read_sets(text, reader), sorted(bad.line for bad in reader.report.bad_lines)
        assert result == parse_reference(text, delimiter), repr(text[1200:])
