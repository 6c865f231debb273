"""The products of many spectra with each other, in 8-bit arithmetic.

A spectrum is its means over 32 pixels, plus the detail about them. The two parts are orthogonal,
so a product is the sum of theirs. The means are few and are multiplied exactly. The detail is
mostly noise and is rounded to bytes, of which a processor multiplies four times as many as of
floats. AVX2 and AVX-512 give the same integers.
"""

from collections.abc import Sequence
from itertools import pairwise, product, zip_longest
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_CHOSEN = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = set((codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
AVAILABLE, _WIDE = "+avx2" in _FEATURES, {"+avx512vnni", "+avx512bw"} <= _FEATURES

_WIDTH = 32  # bytes in an AVX2 register, and pixels in a mean
_GROUPS = 48  # of that many pixels, at most, that share a scale
# AVX2's instruction takes one factor unsigned, and adds two neighbouring products in 16 bits: so
# 2 × (_LARGEST + _LARGEST) × _LARGEST < 2¹⁵. Such a pair of columns, in every register of a piece,
# is a lane, whose sum stays in 16 bits too: by Cauchy–Schwarz it fits if _LANE_NORM² < 2¹⁵.
_LARGEST, _LANE_NORM = 90, 181
_PANEL = 6  # rows that are multiplied at once, by _OTHERS: sums and factors fill the registers
# AVX-512 has twice the registers, each of which holds two rows, and its lanes are of four columns.
_OTHERS, _SHARING, _LANE = (_PANEL, 2, 4) if _WIDE else (2, 1, 2)
_STRIP = 32 * _PANEL  # rows that stay in the second-level cache

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)  # type: ignore[call-overload]


class Piece(NamedTuple):
    """The detail of N spectra in G groups of 32 pixels. N is padded to P panels of 6."""

    codes: np.ndarray  # (P, G, 6, 32) int8
    scale: np.ndarray  # (N,) float32, of one step
    start: np.ndarray  # (N, lanes in a register): what undoes the other factor's offset in each


class Coded(NamedTuple):
    exact: np.ndarray  # (N, M) float32: the means, scaled to keep products; and pixels left over
    pieces: list[Piece]


def encode(parts: Sequence[np.ndarray]) -> Coded:
    """From float32 arrays (N, n_i), which stand for their concatenation along the second axis."""
    count, exact, pieces = len(parts[0]), [], []
    panels = -(-count // _PANEL)
    for part in map(np.ascontiguousarray, parts):
        whole = part.shape[1] // _WIDTH
        edges = np.linspace(0, whole, -(-whole // _GROUPS) + 1).astype(int).tolist()
        for first, stop in pairwise(edges):
            means = np.empty((count, stop - first), "f4")
            codes = _aligned((panels, stop - first, _PANEL, _WIDTH))
            scale = np.zeros(panels * _PANEL, "f4")
            sums = np.zeros((len(scale), _WIDTH), "i4")
            scratch = np.empty((stop - first) * _WIDTH, "f4"), np.empty(_WIDTH, "f4")
            _round(part, first, means, codes, scale, sums, *scratch)
            start = np.tile(-_LARGEST * sum(sums[:, k::_LANE] for k in range(_LANE)), _SHARING)
            pieces.append(Piece(codes, scale, start.astype(f"i{_LANE}")))  # wraps, as lanes do
            exact.append(means * np.float32(np.sqrt(_WIDTH)))
        exact.append(part[:, whole * _WIDTH :])
    return Coded(np.hstack(exact), pieces)


def products(first: Coded, second: Coded) -> np.ndarray:
    """(A, B) float32. Of a set with itself, only those above the diagonal hold."""
    count = len(first.exact), len(second.exact)
    gram = np.zeros([-(-each // _PANEL) * _PANEL for each in count], "f4")
    np.matmul(first.exact, second.exact.T, out=gram[: count[0], : count[1]])
    sums = np.empty((_PANEL, _STRIP), "i4")
    for own, other in zip(first.pieces, second.pieces, strict=True):
        unsigned = np.add(other.codes, _LARGEST, out=_aligned(other.codes.shape))  # wraps past 127
        _add_products(gram, *own, unsigned, other.scale, first is second, sums)
    return np.ascontiguousarray(gram[: count[0], : count[1]])


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """int8 zeros, of which no register's worth lies across two cache lines."""
    room = np.zeros(np.prod(shape) + 64, "i1")
    return room[-room.ctypes.data % 64 :][: np.prod(shape)].reshape(shape)


@_kernel
def _round(
    flux: np.ndarray,
    first: int,
    means: np.ndarray,
    codes: np.ndarray,
    scale: np.ndarray,
    sums: np.ndarray,
    detail: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Fill `means`, `codes`, `scale` and the codes' `sums` by column, from group `first` on."""
    groups = means.shape[1]
    # Rounding may lengthen a lane by half a step in each of its pixels.
    longest = np.float32(_LANE_NORM - np.sqrt(2.0 * groups) / 2)
    bits = detail.view(np.int32)
    for row in range(len(flux)):
        pixels = flux[row, first * _WIDTH :]
        for k in range(_WIDTH):
            squares[k] = 0
        for group in range(groups):
            total = np.float32(0)
            for k in range(_WIDTH):
                total += pixels[np.uint64(group * _WIDTH + k)]
            means[row, group] = mean = total / np.float32(_WIDTH)
            for k in range(_WIDTH):
                j = np.uint64(group * _WIDTH + k)
                detail[j] = left = pixels[j] - mean
                squares[k] += left * left
        top, widest = np.int32(0), np.float32(0)
        for i in range(len(bits)):  # as only an integer's maximum is vectorised
            size = np.int32(bits[i] & np.int32(0x7FFFFFFF))
            top = size if size > top else top
        for k in range(0, _WIDTH, 2):
            both = squares[k] + squares[k + 1]
            widest = both if both > widest else widest
        step, least = np.sqrt(widest) / longest, np.int32(top).view(np.float32) / _LARGEST
        scale[row] = step = np.float32(step if step > least else least) + np.float32(1e-20)
        per_step, panel, place = np.float32(1) / step, row // _PANEL, np.uint64(row % _PANEL)
        for group in range(groups):
            for k in range(_WIDTH):
                j = np.uint64(group * _WIDTH + k)
                code = np.int32(np.rint(detail[j] * per_step))
                codes[np.uint64(panel), group, place, k] = code
                sums[row, k] += code


@_kernel
def _add_products(
    gram: np.ndarray,
    codes: np.ndarray,
    scale: np.ndarray,
    start: np.ndarray,
    unsigned: np.ndarray,
    other_scale: np.ndarray,
    upper: bool,
    sums: np.ndarray,
) -> None:
    """Add a `Piece`'s products with another's to `gram`; `sums` is scratch."""
    for strip in range(0, len(other_scale), _STRIP):
        stop = min(strip + _STRIP, len(other_scale))
        for i in range(0, stop if upper else len(scale), _PANEL):
            first = max(strip, i) if upper else strip
            for j in range(first, stop, _OTHERS):
                _multiply(codes, start, i, unsigned, j, sums, j - first)  # type: ignore[call-arg]
            for r in range(_PANEL):
                into, own, others = gram[i + r, first:stop], scale[i + r], other_scale[first:]
                for k in range(len(into)):
                    into[k] += np.float32(sums[r, k]) * own * others[k]


@intrinsic
def _multiply(_: Any, codes: Any, start: Any, i: Any, other: Any, j: Any, out: Any, at: Any) -> Any:
    """Multiply the panel of `codes` that begins at row i by the `_OTHERS` that begin at row j, into
    the columns of `out` from `at` on.

    LLVM does not find these instructions by itself, so they are named here.
    """
    octets, lanes, ints = (
        ir.VectorType(ir.IntType(8 * size), _SHARING * _WIDTH // size) for size in (1, _LANE, 4)
    )

    def build(context: Any, code: ir.IRBuilder, signature: Any, values: Any) -> None:
        def x86(name: str, kind: ir.Type, *operands: ir.Value) -> ir.Value:
            form = ir.FunctionType(kind, [each.type for each in operands])
            declared = cgutils.get_or_insert_function(code.module, form, f"llvm.x86.{name}")
            return code.call(declared, operands)

        def pointer(array: Any, unit: ir.Type, index: ir.Value, offset: int) -> ir.Value:
            units = code.bitcast(array.data, unit.as_pointer())
            return code.gep(units, [code.add(index, index.type(offset))])

        def load(place: ir.Value, kind: ir.Type) -> ir.Value:
            return code.load(code.bitcast(place, kind.as_pointer()), align=1)

        def pick(a: ir.Value, b: ir.Value, places: Sequence[int]) -> ir.Value:
            return code.shuffle_vector(a, b, ir.VectorType(ints.element, len(places))([*places]))

        def add_products(sums: ir.Value, *factors: ir.Value) -> ir.Value:
            if _WIDE:
                factors = tuple(code.bitcast(each, ints) for each in factors)
                return x86("avx512.vpdpbusd.512", ints, sums, *factors)
            return code.add(sums, x86("avx2.pmadd.ub.sw", lanes, *factors))

        own, starts, others, into = (
            context.make_array(signature.args[n])(context, code, values[n]) for n in (0, 1, 3, 5)
        )
        i, j, groups = values[2], values[4], code.extract_value(own.shape, 1)
        panel, place = j.type(_PANEL), code.urem(j, j.type(_PANEL))
        firsts = code.mul(i, groups), code.add(code.mul(code.sub(j, place), groups), place)
        row, columns = ir.VectorType(octets.element, _WIDTH), range(0, _OTHERS, _SHARING)
        sums = {
            (r, c): cgutils.alloca_once_value(code, load(pointer(starts, lanes, i, r), lanes))
            for r, c in product(range(_PANEL), columns)
        }
        with cgutils.for_range(code, groups) as group:
            here, there = (code.add(first, code.mul(group.index, panel)) for first in firsts)
            theirs = {c: load(pointer(others, row, there, c), octets) for c in columns}
            for r in range(_PANEL):
                mine = load(pointer(own, row, here, r), row)
                mine = pick(mine, mine, [*range(_WIDTH)] * _SHARING)
                for c in columns:
                    code.store(add_products(code.load(sums[r, c]), theirs[c], mine), sums[r, c])
        totals = [code.load(each) for each in sums.values()]
        if not _WIDE:
            totals = [x86("avx2.pmadd.wd", ints, each, lanes([1] * 16)) for each in totals]
        for _ in range(3):  # a product is in 8 parts, of which neighbours are added
            pairs = zip_longest(totals[::2], totals[1::2], fillvalue=ints(None))
            halves = range(0, 2 * ints.count, 2), range(1, 2 * ints.count, 2)
            totals = [code.add(*(pick(*pair, half) for half in halves)) for pair in pairs]
        for r in range(_PANEL):
            register, first = divmod(r * _OTHERS, ints.count)
            pair = totals[register], totals[min(register + 1, len(totals) - 1)]
            found = pick(*pair, range(first, first + _OTHERS))
            place = pointer(into, ints.element, values[6], r * _STRIP)
            code.store(found, code.bitcast(place, found.type.as_pointer()), align=1)

    return numba.void(codes, start, i, other, j, out, at), build
