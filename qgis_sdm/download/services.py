"""Where the services are, how one is asked, and the cache of what they sent."""

from __future__ import annotations

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.version import VERSION

ADDRESSES = {
    "GBIF": "https://api.gbif.org",
    "CHELSA": "https://os.unil.cloud.switch.ch/chelsa02/chelsa/global",
    "WorldClim": "https://geodata.ucdavis.edu",
}
USER_AGENT = f"SDM-for-QGIS/{VERSION}"
TIMEOUT = 60  # seconds of silence

_BUSY = (429, 502, 503, 504)
_WAITS = (2, 8, 30)  # seconds before each further try, where a busy server names none
_LONGEST_WAIT = 120


def variable(service: str) -> str:
    """The name of its address in the environment and in Processing's settings."""
    return f"SDM_{service.upper()}_URL"


@dataclass(frozen=True)
class Service:
    name: str
    address: str
    cache: Path
    proxy: str | None = field(default=None, repr=False)  # None: the system's; empty: none. It may hold a password

    def failure(self, cause: object) -> SdmError:
        return SdmError(
            f"The download from {self.name} ({self.address}) failed: {str(cause).rstrip('.')}. Check your connection "
            "and proxy, or try again later: it will go on from where it stopped."
        )

    def unexpected(self, cause: str) -> SdmError:
        return SdmError(
            f"{self.name} ({self.address}) {cause}. Its address may have moved: enter the new one under Settings > "
            f"Options > Processing > Providers > SDM for QGIS, or in {variable(self.name)}."
        )

    @contextmanager
    def open(self, path: str, feedback: Feedback, headers: Mapping[str, str] | None = None) -> Iterator[HTTPResponse]:
        """The reply, after any waits that the server asks for."""
        proxies = None if self.proxy is None else dict.fromkeys(("http", "https") if self.proxy else (), self.proxy)
        request = Request(self.address + path, headers={"User-Agent": USER_AGENT, **(headers or {})})
        for usual in (*_WAITS, None):
            feedback.check()
            try:
                with build_opener(ProxyHandler(proxies)).open(request, timeout=TIMEOUT) as reply:
                    yield reply
                return
            except HTTPError as error:
                with error:
                    asked = error.headers.get("Retry-After", "")
                    wait = int(asked) if asked.isdecimal() else usual or 0
                    if error.code not in _BUSY or usual is None or wait > _LONGEST_WAIT:
                        raise self._refusal(error, path) from error
            except HTTPException as error:
                raise self.failure("its reply was cut short") from error
            except OSError as error:
                raise self.failure(f"it could not be reached ({getattr(error, 'reason', error)})") from error
            feedback.info(f"{self.name} is busy. Waiting {wait} s.")
            for _ in range(10 * wait):
                feedback.check()
                time.sleep(0.1)

    def read(self, path: str, feedback: Feedback) -> bytes:
        with self.open(path, feedback) as reply:
            return reply.read()

    def cached(self, key: object, write: Callable[[Path], object], days: float = float("inf")) -> Path:
        """The file that `write` makes, now or in the last `days`. Only whole files enter the cache."""
        path = self.cache / hashlib.sha256(f"{self.address} {key}".encode()).hexdigest()[:32]
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime < days * 86_400:
                return path
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(f".{uuid.uuid4().hex}.part")
        try:
            write(part)
            os.replace(part, path)
        finally:
            part.unlink(missing_ok=True)
        return path

    def _refusal(self, error: HTTPError, path: str) -> SdmError:
        if error.code == 429:
            return self.failure("it has had too many requests (HTTP 429)")
        if error.code >= 500:
            return self.failure(f"it is out of service (HTTP {error.code})")
        if error.code == 400:
            return SdmError(f"{self.name} refused the request (HTTP 400): {error.read(300).decode(errors='replace')}")
        if error.code == 407:
            return self.failure("the proxy wants a user name and a password (HTTP 407)")
        return self.unexpected(f"does not give {path.partition('?')[0]} (HTTP {error.code})")


@dataclass(frozen=True)
class Services:
    """The user's settings. The environment overrides them."""

    addresses: Mapping[str, str] = field(default_factory=dict)
    cache: str = ""
    proxy_for: Callable[[str], str | None] = lambda _: None
    world_map: str | None = None  # the path of QGIS's borders, which tell land from sea

    def __getitem__(self, name: str) -> Service:
        address = (os.environ.get(variable(name)) or self.addresses.get(name) or ADDRESSES[name]).strip().rstrip("/")
        if not address.startswith(("http://", "https://")):
            raise SdmError(f"The address of {name} is '{address}', but must start with https:// or http://.")
        cache = os.environ.get("SDM_CACHE") or self.cache or Path.home() / ".cache" / "qgis_sdm"
        return Service(name, address, Path(cache) / name.lower(), self.proxy_for(address))


@dataclass(frozen=True)
class Credit:
    """What a user of downloaded data owes its source."""

    source: str
    licence: str
    citation: str

    @property
    def text(self) -> str:
        return f"{self.source}. Licence: {self.licence}. Cite: {self.citation}"
