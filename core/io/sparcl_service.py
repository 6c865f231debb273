"""Asking the SPARCL service for targets, through its own client."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fiberscope.errors import InputError
from fiberscope.io import sparcl
from fiberscope.sky import MATCH_RADIUS
from fiberscope.spectra import Spectra

SPARCL_URL = "https://astrosparcl.datalab.noirlab.edu"
PAGE = 500  # IDs in a request, as the client's own default; it refuses more than 24,000
_PAUSES = 2, 10, 30, 60  # seconds to wait each time that the service says "too many requests"
_FOUND = ["sparcl_id", "specid", "targetid", "ra", "dec", "specprimary", "exptime"]
_INSTALL = (
    "SPARCL needs its client: pip install 'fiberscope[sparcl]' and, before Python 3.13, "
    "also pip install --no-deps sparclclient"
)


class Service:
    """One data release at SPARCL. Every failure is an `InputError`."""

    def __init__(self, release: str, url: str = SPARCL_URL) -> None:
        try:
            from sparcl.client import SparclClient
        except ImportError as error:
            raise InputError(_INSTALL) from error
        self._url = url
        options = {"announcement": False, "connect_timeout": 3, "read_timeout": 600}
        self._client = self._ask(partial(SparclClient, url=url, **options))
        releases = {name.upper(): name for name in self._client.all_datasets}
        if release.upper() not in releases:
            known = ", ".join(sorted(releases.values()))
            raise InputError(f"SPARCL has no data release {release!r}; it has: {known}")
        self.release = releases[release.upper()]

    def with_ids(self, targetids: Sequence[int]) -> dict[int, dict[str, Any]]:
        """The best record of each of up to `PAGE` targets that the release has."""
        return {record["targetid"]: record for record in self._find(targetid=list(targetids))}

    def nearest(self, ra: float, dec: float) -> dict[str, Any] | None:
        """The best record of the target nearest to a position, if it is within `MATCH_RADIUS`."""
        from astropy.coordinates import angular_separation

        wide = min(MATCH_RADIUS / np.cos(np.radians(min(abs(dec) + MATCH_RADIUS, 90))), 180)
        # A range may not wrap around RA = 0, so there it takes two.
        ranges = [[max(ra + turn - wide, 0), min(ra + turn + wide, 360)] for turn in (-360, 0, 360)]
        records = [
            record
            for low, high in ranges
            if low < high
            for record in self._find(ra=[low, high], dec=[dec - MATCH_RADIUS, dec + MATCH_RADIUS])
        ]

        def distance(record: dict[str, Any]) -> float:
            return np.degrees(
                angular_separation(*np.radians([ra, dec, record["ra"], record["dec"]]))
            )

        closest = min(records, key=distance, default=None)
        if closest is None or distance(closest) > MATCH_RADIUS:
            return None
        return [record for record in records if record["targetid"] == closest["targetid"]][-1]

    def spectra(self, records: Sequence[dict[str, Any]]) -> Spectra:
        """The spectra of up to `PAGE` records."""
        offered = self._client.get_available_fields(dataset_list=[self.release])
        options = {"include": [f for f in sparcl.FIELDS if f in offered], "limit": PAGE}
        ids = [record["sparcl_id"] for record in records]
        result = self._ask(
            partial(self._client.retrieve, ids, dataset_list=[self.release], **options)
        )
        return sparcl.from_result(result)[0]

    def _find(self, **constraints: list) -> list[dict[str, Any]]:
        """Records, the best last: a target's primary spectrum, else its longest exposure."""
        constraints["data_release"] = [self.release]
        # The client has no paging, and cuts an answer off at `limit` in silence.
        found = self._ask(
            partial(self._client.find, _FOUND, constraints=constraints, limit=50 * PAGE)
        )
        return sorted(found.records, key=lambda r: (bool(r["specprimary"]), r["exptime"] or 0))

    def _ask(self, request: Callable[[], Any]) -> Any:
        from sparcl.exceptions import TooManyRequests

        try:
            for pause in _PAUSES:
                try:
                    return request()
                except TooManyRequests:
                    time.sleep(pause)
            return request()
        except Exception as error:  # the client raises its own, requests', and bare ones
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"SPARCL at {self._url} failed: {cause}") from error
