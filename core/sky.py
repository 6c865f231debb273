"""Positions on the sky. All are ICRS degrees."""

import numpy as np

MATCH_RADIUS = 1.5 / 3600  # the width of a DESI fiber


def pairs_within(
    ra: np.ndarray, dec: np.ndarray, other_ra: np.ndarray, other_dec: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the first and in the other arrays of all pairs within `MATCH_RADIUS`."""
    known, others = np.flatnonzero(np.isfinite(ra + dec)), np.argsort(other_dec)
    low, high = (
        np.searchsorted(other_dec[others], dec[known] + side * MATCH_RADIUS) for side in (-1, 1)
    )
    counts = high - low
    first = known.repeat(counts)
    second = others[np.arange(counts.sum()) + (high - counts.cumsum()).repeat(counts)]
    east = ((ra[first] - other_ra[second] + 180) % 360 - 180) * np.cos(np.radians(dec[first]))
    near = np.hypot(east, dec[first] - other_dec[second]) <= MATCH_RADIUS
    return first[near], second[near]


def healpix(ra: np.ndarray, dec: np.ndarray, nside: int = 64) -> np.ndarray:
    """The nested pixel of each position (Górski et al. 2005), as DESI's files are numbered."""
    z, turn = np.sin(np.radians(dec)), np.asarray(ra) % 360 / 90
    # In the equatorial belt, the lines of pixel edges that rise and that fall number the pixel.
    up, down = (np.floor(nside * (0.5 + turn + side * 0.75 * z)).astype(int) for side in (-1, 1))
    a, b = up // nside, down // nside
    belt = np.where(a == b, a | 4, np.where(a < b, a, b + 8)), down % nside, nside - 1 - up % nside
    quarter, reach = np.minimum(turn.astype(int), 3), nside * np.sqrt(3 * (1 - np.abs(z)))
    east, west = (
        np.minimum((share * reach).astype(int), nside - 1)
        for share in (turn - quarter, 1 - turn + quarter)
    )
    cap = np.where(z > 0, [quarter, nside - 1 - west, nside - 1 - east], [quarter + 8, east, west])
    face, x, y = np.where(np.abs(z) <= 2 / 3, belt, cap)
    bits = range(nside.bit_length())
    return face * nside**2 + sum((x >> n & 1) << 2 * n | (y >> n & 1) << 2 * n + 1 for n in bits)
