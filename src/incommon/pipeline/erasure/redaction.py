"""Finds and masks ids in free text: skipped lines, error messages and logs."""

import json
import re
from collections.abc import Collection

MASK = "[erased]"
WORD = re.compile(r"\w+")
# In a quoted line these escapes represent separators, so an id may directly follow one.
ESCAPE = re.compile(r"\\(?:[tnr]|x[0-9a-f]{2}|u00[01][0-9a-f])")
ID_START = r"(?:(?<!\w)|(?<=\\[tnr])|(?<=\\x[0-9a-f]{2})|(?<=\\u00[01][0-9a-f]))"


class IdRedactor:
    """Matches whole ids only. The running time does not depend on the number of `ids`."""

    def __init__(self, ids: Collection[str]) -> None:
        self._variants_by_word: dict[str, set[str]] = {}
        for id in ids:
            for variant in (id, repr(id)[1:-1], json.dumps(id)[1:-1]):
                longest_word = max(WORD.findall(variant), key=len, default="")
                self._variants_by_word.setdefault(longest_word, set()).add(variant)

    def redact(self, text: str) -> str:
        words = {"", *WORD.findall(text), *WORD.findall(ESCAPE.sub(" ", text))}
        candidates = [variant for word in words for variant in self._variants_by_word.get(word, ())]
        if not candidates:
            return text
        alternatives = "|".join(map(re.escape, sorted(candidates, key=len, reverse=True)))
        return re.sub(rf"{ID_START}(?:{alternatives})(?!\w)", MASK, text)

    def redact_bad_lines(self, report: bytes, encoding: str) -> bytes:
        """Mask the whole text of each entry of `_bad_lines.txt` that holds an id."""
        entries = []
        for entry in report.split(b"\n")[:-1]:
            fields = entry.split(b"\t", 3)
            content = b"\t".join(fields[2:])
            texts = (content.decode(codec, "replace") for codec in {"utf-8", encoding})
            if any(self.redact(text) != text for text in texts):
                cause = self.redact(fields[2].decode(errors="replace"))
                fields[2:] = [cause.encode(), MASK.encode()]
            entries.append(b"\t".join(fields) + b"\n")
        return b"".join(entries)
