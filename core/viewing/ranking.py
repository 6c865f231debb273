"""Re-ranking spectra by the labels given so far.

A Gaussian process is fitted to "is of the class", in the spaces where more-like-this would look for
the class's examples. It needs no training run, and works from the first label.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import to_frame
from fiberscope.labels.label import ANOMALY, UNSURE, key_frame
from fiberscope.selecting.spaces import DECIDING, SPACES, Space, usual_spaces
from fiberscope.selecting.vectors import stored_rows
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

_LABEL_NOISE = 0.1  # variance, against a kernel that peaks at 1
_PAIRS = 1e8  # of a label and a spectrum: the longer the queue, the fewer labels teach
_FEWEST, _MOST = 100, 2_000
_AT_ONCE = 4_000


def _properties(table: pa.Table) -> np.ndarray:
    """What the scan said, scaled so that 1 is a clear difference."""
    sizes = [np.arcsinh(table[name].fill_null(0)) for name in ("SCORE", "NOVELTY", "SNR")]
    flagged = table["ZWARN"].fill_null(0).to_numpy() != 0
    return np.column_stack([*sizes, flagged]).astype("f4")


_SPACES = SPACES | {
    "scan": Space(("SNR",), "KIND", 4.0, _properties, ("SCORE", "NOVELTY", "ZWARN"))
}
_COLUMNS = [*DECIDING, *(name for space in _SPACES.values() for name in space.columns)]


def class_likeness(
    workspace: Workspace, keys: pd.DataFrame, verdicts: Mapping[Observation, str], wanted: str
) -> np.ndarray:
    """(N,) near 1 for a spectrum like those labelled `wanted`, and near 0 for one like the others.

    Args:
        workspace: Where the labelled spectra are, which need not be among `keys`.
        keys: The `KEY` columns of the N spectra to rank.
        verdicts: One inspector's in one scheme, oldest first.
        wanted: The class. For Anomaly, what resembles no label keeps the order of its SCORE.
    """
    likeness = np.full(len(keys), -np.inf)
    if keys.empty:
        return likeness
    taught = _teachers(verdicts, wanted, int(np.clip(_PAIRS / len(keys), _FEWEST, _MOST)))
    if not taught:
        return np.zeros(len(keys))
    places, known = next(stored_rows(workspace, key_frame(taught), _COLUMNS, whole=True))
    is_wanted = np.array([verdicts[each] == wanted for each in taught], bool)[places]
    kernel = _Kernel(known, _shares(known, is_wanted, wanted))
    weights = None
    for places, table in stored_rows(workspace, keys, ["SCORE", *kernel.columns]):
        if weights is None:
            kernel.fit_scales(table.take(np.arange(0, len(table), len(table) // _AT_ONCE + 1)))
            covariance = kernel.times(np.eye(len(known)), known)
            covariance += _LABEL_NOISE * np.eye(len(known))
            weights = np.linalg.solve(covariance, is_wanted - _prior(known, wanted))
        likeness[places] = _prior(table, wanted) + kernel.times(weights, table)
    return likeness


def _teachers(verdicts: Mapping[Observation, str], wanted: str, most: int) -> list[Observation]:
    """The latest labels, with up to half the room kept for the class itself."""
    own = [each for each, verdict in verdicts.items() if verdict == wanted]
    others = [each for each, verdict in verdicts.items() if verdict not in (wanted, UNSURE)]
    own = own[-max(most // 2, most - len(others)) :]
    return own + others[::-1][: most - len(own)]


def _prior(table: pa.Table, wanted: str) -> np.ndarray:
    score = table["SCORE"].fill_null(0).to_numpy().clip(0)
    return 0.75 * (1 - 5 / (5 + score)) * (wanted == ANOMALY)


def _shares(known: pa.Table, is_wanted: np.ndarray, wanted: str) -> dict[str, float]:
    """How much each space counts. What the scan said always does a little, to break ties."""
    names = usual_spaces(to_frame(known.select(DECIDING)))
    names = names[is_wanted] if is_wanted.any() else names
    shares = {name: float((names == name).mean()) for name in np.unique(names).tolist()}
    if wanted == ANOMALY:  # it may be a fault that the scan missed
        return shares | {"fault": max(shares.get("fault", 0), 0.3), "scan": 0.3}
    return shares | {"scan": 0.01}


class _Kernel:
    """The sum over spaces of share × exp(−distance / scale), from the labelled spectra."""

    def __init__(self, known: pa.Table, shares: dict[str, float]) -> None:
        self._shares, self._scales = shares, dict.fromkeys(shares, 1.0)
        self._known = {name: list(_SPACES[name].groups(known)) for name in shares}
        self.columns = [column for name in shares for column in _SPACES[name].columns]

    def fit_scales(self, sample: pa.Table) -> None:
        """A space's scale is the median distance from a label to a spectrum."""
        for name in self._shares:
            if found := [squares.ravel() for *_, squares in self._pairs(name, sample)]:
                self._scales[name] = float(np.sqrt(np.median(np.concatenate(found)))) or 1.0

    def times(self, weights: np.ndarray, table: pa.Table) -> np.ndarray:
        """`weights` (..., L) times the kernel (L, N) between the labelled spectra and `table`."""
        total = np.zeros((*weights.shape[:-1], len(table)))
        for name, share in self._shares.items():
            for known, rows, squares in self._pairs(name, table):
                near = np.exp(np.sqrt(squares, out=squares) / -self._scales[name], out=squares)
                total[..., rows] += (share * weights[..., known]).astype("f4") @ near
        return total

    def _pairs(self, name: str, table: pa.Table) -> Iterator[tuple[np.ndarray, ...]]:
        for group in _SPACES[name].groups(table):
            for many in group.parts(_AT_ONCE):
                for few in self._known[name]:
                    if (squares := _SPACES[name].squares(few, many)) is not None:
                        yield few.rows, many.rows, squares
