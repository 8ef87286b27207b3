"""Users' text files, in whatever encoding, as UTF-8."""

from __future__ import annotations

import math

from charset_normalizer import from_bytes

from ..core.errors import SdmError
from ..core.feedback import Feedback

# The first that fits is taken: the library's own ranking can prefer cp1252 for valid UTF-8, and offered more it takes
# a degree sign for Japanese. Any other code page keeps its numbers under these.
_ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]


def as_utf8(data: bytes, name: str, feedback: Feedback) -> bytes:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise SdmError(f"{name} is not a text file. Save it again, as UTF-8 text.")
    if match.encoding not in ("ascii", "utf_8"):
        feedback.note(f"{name}: read as {match.encoding} text. If accents look wrong, save it as UTF-8.")
    return str(match).encode()
