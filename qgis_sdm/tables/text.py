"""Users' text files, in whatever encoding, as UTF-8."""

from __future__ import annotations

from charset_normalizer import from_bytes

from ..core.errors import SdmError
from ..core.feedback import Feedback

# Offered more code pages, the library takes a degree sign for Japanese. Numbers read the same in all of them.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def as_utf8(data: bytes, name: str, feedback: Feedback) -> bytes:
    """Return a text file's bytes as UTF-8, with a note if they were in another encoding."""
    # The library checks that every byte decodes. Its test for prose, which tables of numbers fail, gets only one byte.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise SdmError(f"{name} is not a text file. Save it again, as UTF-8 text.")
    if match.encoding not in ("ascii", "utf_8"):
        feedback.note(f"{name}: read as {match.encoding} text. If accents look wrong, save it as UTF-8.")
    return str(match).encode()
