"""Where the services are, and how one is asked: the time limit, further tries, and what a failure means."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

from ...core.errors import SdmError
from ...core.feedback import Feedback
from .cache import Cache
from .transport import TICK, TIMEOUT, Broken, Fault, Head, Transfer, Transport, python_transport

T = TypeVar("T")

ADDRESSES = {
    "GBIF": "https://api.gbif.org",
    "CHELSA": "https://os.unil.cloud.switch.ch/chelsa02/chelsa/global",
    "WorldClim": "https://geodata.ucdavis.edu",
}

_LEAST_BYTES = 100_000  # that a reply must bring in each TIMEOUT, until it ends
_PASSING = (408, 429, 500, 502, 503, 504)
_WAITS = (2, 8, 30)  # seconds before each further try, where the server names none
_LONGEST_WAIT = 120


class Missing(SdmError):
    """The server has no such file."""


class Spoilt(ValueError):
    """A reply that came whole, but is wrong in a way that the user should be told."""


def variable(service: str) -> str:
    """Return the name of a service's address in the environment and in Processing's settings."""
    return f"SDM_{service.upper()}_URL"


@dataclass(frozen=True)
class Service:
    """One server, with its cache and the way to reach it."""

    name: str
    address: str
    cache: Cache
    transport: Transport

    def ask(
        self,
        path: str,
        take: Callable[[Head, Iterator[bytes]], T],
        feedback: Feedback,
        headers: Mapping[str, str] | None = None,
    ) -> T:
        """Return what `take` makes of a good reply. It raises ValueError if the body is spoilt, and gets another."""
        waits = list(_WAITS)
        while True:
            feedback.check()
            asked = ""
            try:
                with closing(self.transport(self.address + path, headers or {})) as transfer:
                    parts = _watched(transfer, feedback)
                    head, body = cast(Head, next(parts)), cast("Iterator[bytes]", parts)
                    if head.status < 300 and not _is_page(head):
                        return take(head, body)
                    error, passing = self._refusal(head, body, path), head.status in _PASSING
                    asked = head.headers.get("retry-after", "")
            except Broken as broken:
                error, passing = self._breakage(broken), broken.fault is Fault.CUT
            except ValueError as flaw:
                cause = flaw if isinstance(flaw, Spoilt) else "its reply was cut short, or is not the expected data"
                error, passing = self.failure(str(cause)), True
            if not passing or not waits or (asked.isdecimal() and int(asked) > _LONGEST_WAIT):
                raise error
            usual = waits.pop(0)
            wait = int(asked) if asked.isdecimal() else usual
            feedback.info(f"{self.name} gave no good reply. Trying again in {wait} s.")
            for _ in range(round(wait / TICK)):
                feedback.check()
                time.sleep(TICK)

    def read(self, path: str, parse: Callable[[bytes], T], feedback: Feedback) -> T:
        return self.ask(path, lambda _, body: parse(b"".join(body)), feedback)

    def failure(self, cause: str, remedy: str = "Try again later") -> SdmError:
        return SdmError(
            f"The download from {self.name} ({self.address}) failed: {cause}. {remedy}. The next run will go on from "
            "where this one stopped."
        )

    def _breakage(self, broken: Broken) -> SdmError:
        detail = str(broken.detail).rstrip(".")
        if broken.fault is Fault.UNTRUSTED:
            return self.failure(
                f"the certificate that came is not trusted ({detail})",
                "If this network wants you to sign in, do that in a browser. If your employer inspects connections, "
                "add its certificate under Settings > Options > Authentication, and restart QGIS",
            )
        causes = {
            Fault.UNREACHABLE: f"it could not be reached ({detail})",
            Fault.CUT: "its reply was cut short",
            Fault.SLOW: "it sent almost nothing within the time limit",
        }
        return self.failure(causes[broken.fault], "Check your connection and proxy, or try again later")

    def _refusal(self, head: Head, body: Iterator[bytes], path: str) -> SdmError:
        code = head.status
        if code == 511 or (_is_page(head) and (code < 300 or code in (401, 403))):
            return self.failure(
                "a web page came in place of the data",
                "This network may want you to sign in, or may block the address: open it in a browser to see",
            )
        if code == 429:
            return self.failure("it has had too many requests (HTTP 429)")
        if code >= 500 or code == 408:
            return self.failure(f"it is out of service (HTTP {code})")
        if code == 407:
            remedy = "Enter them under Settings > Options > Network"
            return self.failure("the proxy wants a user name and a password (HTTP 407)", remedy)
        if code == 400:
            reason = next(body, b"")[:300].decode(errors="replace")
            return SdmError(f"{self.name} refused the request (HTTP 400): {reason}")
        return Missing(
            f"{self.name} ({self.address}) does not give {path.partition('?')[0]} (HTTP {code}). Its address may have "
            "moved: enter the new one under Settings > Options > Processing > Providers > SDM for QGIS, or in "
            f"{variable(self.name)}."
        )


def _is_page(head: Head) -> bool:
    return head.headers.get("content-type", "").lower().startswith("text/html")


def _watched(transfer: Transfer, feedback: Feedback) -> Iterator[Head | bytes]:
    """Yield a reply's head and parts, while the user has not cancelled and it comes faster than a trickle."""
    deadline, size = time.monotonic() + TIMEOUT, 0
    for part in transfer:
        feedback.check()
        size += len(part) if isinstance(part, bytes) else 0
        if size >= _LEAST_BYTES:
            deadline, size = time.monotonic() + TIMEOUT, 0
        if time.monotonic() > deadline:
            raise Broken(Fault.SLOW)
        if part:
            yield part


@dataclass(frozen=True)
class Services:
    """The services by name, as the user has set them. The environment overrides those settings."""

    addresses: Mapping[str, str] = field(default_factory=dict)
    cache: str = ""
    transport: Transport = python_transport

    def __getitem__(self, name: str) -> Service:
        address = (os.environ.get(variable(name)) or self.addresses.get(name) or ADDRESSES[name]).strip().rstrip("/")
        if not address.startswith(("http://", "https://")):
            raise SdmError(f"The address of {name} is '{address}', but must start with https:// or http://.")
        cache = os.environ.get("SDM_CACHE") or self.cache or Path.home() / ".cache" / "qgis_sdm"
        return Service(name, address, Cache(Path(cache) / name.lower(), address), self.transport)


@dataclass(frozen=True)
class Credit:
    """What a user of downloaded data owes its source."""

    source: str
    licence: str
    citation: str

    @property
    def text(self) -> str:
        return f"{self.source}. Licence: {self.licence}. Cite: {self.citation}"
