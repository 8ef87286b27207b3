"""The one way to the network: what a transport does, and the one that serves where there is no QGIS."""

from __future__ import annotations

import ssl
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from enum import Enum, auto
from http.client import HTTPException, IncompleteRead
from queue import Empty, Full, Queue
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, build_opener

from ...core.version import VERSION

TICK = 0.1  # seconds
TIMEOUT = 60  # seconds


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by name in lower case


class Fault(Enum):
    UNREACHABLE = auto()
    UNTRUSTED = auto()
    CUT = auto()
    SLOW = auto()


class Broken(Exception):
    """No whole reply came. Not an OSError, which is left to mean the disk."""

    def __init__(self, fault: Fault, detail: object = "") -> None:
        self.fault, self.detail = fault, detail


# Given an address and headers, a transport yields the reply's head and then its body in parts. While it waits, it
# yields b"" at every TICK, so that its caller can give up. Closing it ends the request.
Transfer = Generator[Head | bytes, None, None]
Transport = Callable[[str, Mapping[str, str]], Transfer]


def python_transport(url: str, headers: Mapping[str, str]) -> Transfer:
    """Make a request with the system's proxy and certificates. urllib cannot be interrupted, so it gets a thread."""
    arrived: Queue[Head | bytes | Broken | None] = Queue(64)
    abandoned = threading.Event()

    def hand(item: Head | bytes | Broken | None) -> None:
        while not abandoned.is_set():
            with suppress(Full):
                return arrived.put(item, timeout=TICK)

    def receive() -> None:
        request = Request(url, headers={"User-Agent": f"SDM-for-QGIS/{VERSION}", **headers})
        try:
            try:
                reply = build_opener().open(request, timeout=2 * TIMEOUT)
            except HTTPError as refusal:
                reply = refusal
            with reply:
                hand(Head(reply.status, {name.lower(): value for name, value in reply.headers.items()}))
                while not abandoned.is_set() and (part := reply.read1(2**18)):
                    hand(part)
                if reply.length:
                    raise IncompleteRead(b"")
            hand(None)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error) if not isinstance(error, ssl.SSLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                hand(Broken(Fault.UNTRUSTED, cause.verify_message))
            else:
                cut = isinstance(cause, IncompleteRead | ConnectionResetError | ConnectionAbortedError)
                hand(Broken(Fault.CUT if cut else Fault.UNREACHABLE, cause))

    threading.Thread(target=receive, daemon=True).start()
    try:
        while True:
            try:
                item = arrived.get(timeout=TICK)
            except Empty:
                item = b""
            if item is None:
                return
            if isinstance(item, Broken):
                raise item
            yield item
    finally:
        abandoned.set()
