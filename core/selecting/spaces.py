"""The spaces in which spectra are compared, and how each is read from the stored rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fiberscope.qa.likeness import RESIDUAL_LENGTH, STEP


class Group(NamedTuple):
    """The rows of a table that share a space's `group`: positions, vectors and their norms."""

    name: str
    rows: np.ndarray
    vectors: np.ndarray
    squared_lengths: np.ndarray

    def parts(self, size: int) -> Iterator["Group"]:
        for start in range(0, len(self.rows), size):
            yield Group(self.name, *(each[start : start + size] for each in self[1:]))


class Space(NamedTuple):
    """A way to be alike.

    Attributes:
        needs: The columns of which a row must have one, to have a place here.
        group: The column whose different values lie `apart` in squared distance.
        also: Other columns that `vectors` reads.
    """

    needs: tuple[str, ...]
    group: str
    apart: float
    vectors: Callable[[pa.Table], np.ndarray]
    also: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.needs, self.group, *self.also]))

    def groups(self, table: pa.Table) -> Iterator[Group]:
        placed = np.any([table[name].is_valid().to_numpy() for name in self.needs], axis=0)
        coded = table[self.group].fill_null("").combine_chunks().dictionary_encode()
        for code, name in enumerate(coded.dictionary.to_pylist()):
            if len(rows := np.flatnonzero(placed & (coded.indices.to_numpy() == code))):
                own = table.select(self.columns)
                vectors = self.vectors(own if len(rows) == len(own) else own.take(rows))
                yield Group(name, rows, vectors, np.einsum("ij,ij->i", vectors, vectors))

    def squares(self, few: Group, many: Group) -> np.ndarray | None:
        """(F, M) squared distances; None if the two cannot be compared."""
        apart = 0.0 if few.name == many.name else self.apart
        if np.isinf(apart):
            return None
        squares = (-2 * few.vectors) @ many.vectors.T
        squares += many.squared_lengths
        squares += (few.squared_lengths + apart)[:, None]
        return np.maximum(squares, 0, out=squares)


def _latents(table: pa.Table) -> np.ndarray:
    return pc.list_flatten(table["LATENT"]).to_numpy().reshape(len(table), -1)


def _unpacked(column: pa.ChunkedArray) -> np.ndarray:
    packed = column.combine_chunks().cast(pa.binary(length := len(column[0].as_py())))
    steps = np.frombuffer(packed.buffers()[1], "i1", len(packed) * length, packed.offset * length)
    return steps.reshape(-1, length) * np.float32(STEP)


def _faults(table: pa.Table) -> np.ndarray:
    """Where a fault lies is known even in a batch that was scanned without residuals."""
    limits = [table[name].fill_null(6000).to_numpy() for name in ("WAVE_MIN", "WAVE_MAX")]
    residuals = _unpacked(table["RESIDUAL"].fill_null(bytes(RESIDUAL_LENGTH)))
    return np.column_stack([residuals, *5 * np.log(np.divide(limits, 6000))]).astype("f4")


SPACES = {
    # Two models' latents have nothing in common.
    "quasar": Space(("LATENT",), "MODEL", np.inf, _latents),
    "object": Space(("DESCRIPTION",), "SPECTYPE", 9.0, lambda rows: _unpacked(rows["DESCRIPTION"])),
    "fault": Space(("RESIDUAL", "KIND"), "KIND", 9.0, _faults, ("WAVE_MIN", "WAVE_MAX")),
}
DECIDING = ["MODEL", "CANDIDATE", "BAL_PROBABILITY"]


def usual_spaces(rows: pd.DataFrame) -> np.ndarray:
    """(N,) the name of the space for each row, which has the `DECIDING` columns."""
    faulty = rows["CANDIDATE"].to_numpy(bool, na_value=False)
    # Deep troughs can pass for a fault.
    quasar = rows["MODEL"].notna() & (~faulty | (rows["BAL_PROBABILITY"] > 0.5))
    return np.select([quasar, faulty], ["quasar", "fault"], "object")
