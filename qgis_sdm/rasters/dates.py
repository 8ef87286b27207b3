"""Bands that are one variable at several dates. As predictors, they would match another file's dates by number."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from ..geo.libgdal import gdal

_SINCE = re.compile(r"(sec|min|hour|day|week|month|year)\w* since (\d{1,4})(?:-(\d\d?))?(?:-(\d\d?))?", re.IGNORECASE)
_YEAR = 365.2425
_DAYS = {"sec": 1 / 86400, "min": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": _YEAR / 12, "year": _YEAR}
_CALENDARS = {"360_day": 360, "365_day": 365, "noleap": 365, "366_day": 366, "all_leap": 366}  # days in a year
_WRITTEN = re.compile(r"[xy]?((?:19|2[012])\d\d)(?:[-_./]?(\d\d)(?:[-_./]?(\d\d))?)?(?:[T ][\d:.]+Z?)?", re.IGNORECASE)


def band_date(band: gdal.Band, metadata: Mapping[str, str], description: str) -> str:
    """Return a band's date, such as 2010-01-01, or "". A band that someone has named is a predictor, and has none."""
    with suppress(ValueError, OverflowError):
        if description:
            return str(_day(*written.groups())) if (written := _WRITTEN.fullmatch(description)) else ""
        for key, text in band.GetMetadata().items():
            if key == "GRIB_VALID_TIME":
                return str(_day("1970") + int(text.split()[0]) // 86400)
            if (axis := key.removeprefix("NETCDF_DIM_")) == key:
                continue
            if since := _SINCE.match(metadata.get(f"{axis}#units", "")):
                unit, calendar = since[1].lower(), metadata.get(f"{axis}#calendar", "")
                year = _YEAR if unit in ("month", "year") else _CALENDARS.get(calendar, _YEAR)
                days = float(text) * _DAYS[unit] * _YEAR / year
                # A step that is not in true days is only near its date, and must not slip into the month before.
                exact = year == _YEAR and unit not in ("month", "year")
                day = _day(*since.groups()[1:]) + np.timedelta64(int(np.floor(days + (1e-6 if exact else 3))), "D")
                return str(day if exact else day.astype("datetime64[M]"))
            if re.fullmatch(r"time|years?|decade", axis, re.IGNORECASE) and 1800 <= float(text) <= 2300:
                return str(int(float(text)))
    return ""


def is_series(dates: Sequence[str]) -> bool:
    """Return whether the dates make a time series.

    The months or seasons of one year do not, as they mean the same in every file.
    """
    days = np.unique(np.array([date for date in dates if date], "datetime64[D]")).astype(int)
    return len(days) > 1 and bool(np.ptp(days) > 340 or np.diff(days).min() < 28)


def _day(year: str, month: str | None = None, day: str | None = None) -> np.datetime64:
    return np.datetime64(f"{int(year):04}-{int(month or 1):02}-{int(day or 1):02}")
