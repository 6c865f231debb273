"""The products of many spectra with each other, in 8-bit arithmetic.

A spectrum is its means over 32 pixels, plus the detail about them. The two parts are orthogonal,
so a product is the sum of theirs. The means are few and are multiplied exactly. The detail is
mostly noise and is rounded to bytes, of which AVX2 multiplies four times as many as of floats.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

AVAILABLE = bool(
    binding.get_host_cpu_features().get("avx2")
    and numba.config.ENABLE_AVX  # type: ignore[attr-defined]
    and numba.config.CPU_NAME is None  # type: ignore[attr-defined]
)

_WIDTH = 32  # bytes in a register, and pixels in a mean
_GROUPS = 48  # of that many pixels, at most, that share a scale
# The instruction takes one factor unsigned, and adds two neighbouring products in 16 bits: so
# 2 × (_LARGEST + _LARGEST) × _LARGEST < 2¹⁵. Such a pair of columns, in every register of a piece,
# is a lane, whose sum stays in 16 bits too: by Cauchy–Schwarz it fits if _LANE_NORM² < 2¹⁵.
_LARGEST, _LANE_NORM = 90, 181
_PANEL, _PAIR = 6, 2  # rows that are multiplied at once: sums and factors fill the 16 registers
_STRIP = 32 * _PANEL  # rows that stay in the second-level cache

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)  # type: ignore[call-overload]


class Piece(NamedTuple):
    """The detail of N spectra in G groups of 32 pixels. N is padded to P panels of 6."""

    codes: np.ndarray  # (P, G, 6, 32) int8
    scale: np.ndarray  # (N,) float32, of one step
    start: np.ndarray  # (N, 16) int16: what each lane needs to undo the other factor's offset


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
            start = -_LARGEST * (sums[:, ::2] + sums[:, 1::2])
            pieces.append(Piece(codes, scale, start.astype("i2")))  # it may wrap, as lanes do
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
    room = np.zeros(np.prod(shape) + _WIDTH, "i1")
    return room[-room.ctypes.data % _WIDTH :][: np.prod(shape)].reshape(shape)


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
            for j in range(first, stop, _PAIR):
                found: Any = _multiply(codes, start, i, unsigned, j)  # type: ignore[call-arg]
                for r in range(_PANEL):
                    for c in range(_PAIR):
                        sums[r, np.uint64(j - first + c)] = found[r * _PAIR + c]
            for r in range(_PANEL):
                into, own, others = gram[i + r, first:stop], scale[i + r], other_scale[first:]
                for k in range(len(into)):
                    into[k] += np.float32(sums[r, k]) * own * others[k]


@intrinsic
def _multiply(_: Any, codes: Any, start: Any, i: Any, unsigned: Any, j: Any) -> Any:
    """The products of the panel of `codes` that begins at row i, with rows j and j + 1.

    LLVM does not find these instructions by itself, so they are named here.
    """
    whole = ir.IntType(32)
    octets, lanes, ints = (ir.VectorType(ir.IntType(n), 256 // n) for n in (8, 16, 32))

    def build(context: Any, code: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def avx2(name: str, kind: ir.Type, a: ir.Value, b: ir.Value) -> ir.Value:
            form = ir.FunctionType(kind, [a.type, b.type])
            declared = cgutils.get_or_insert_function(code.module, form, f"llvm.x86.avx2.{name}")
            return code.call(declared, [a, b])

        def load(array: Any, register: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
            place = code.add(register, register.type(offset))
            registers = code.bitcast(array.data, kind.as_pointer())
            return code.load(code.gep(registers, [place]), align=1)

        own, starts, others = (
            context.make_array(signature.args[n])(context, code, values[n]) for n in (0, 1, 3)
        )
        i, j, groups = values[2], values[4], code.extract_value(own.shape, 1)
        panel, place = j.type(_PANEL), code.urem(j, j.type(_PANEL))
        firsts = code.mul(i, groups), code.add(code.mul(code.sub(j, place), groups), place)
        sums = {
            (r, c): cgutils.alloca_once_value(code, load(starts, i, r, lanes))
            for r, c in product(range(_PANEL), range(_PAIR))
        }
        with cgutils.for_range(code, groups) as group:
            here, there = (code.add(first, code.mul(group.index, panel)) for first in firsts)
            pair = [load(others, there, c, octets) for c in range(_PAIR)]
            for r in range(_PANEL):
                row = load(own, here, r, octets)
                for c, other in enumerate(pair):
                    more = avx2("pmadd.ub.sw", lanes, other, row)
                    code.store(code.add(code.load(sums[r, c]), more), sums[r, c])
        wide = [avx2("pmadd.wd", ints, code.load(one), lanes([1] * 16)) for one in sums.values()]
        for _ in range(2):  # each half of a register then has its share of four products
            wide = [avx2("phadd.d", ints, a, b) for a, b in zip(wide[::2], wide[1::2], strict=True)]
        totals = [
            code.add(*(code.extract_element(four, whole(n + half)) for half in (0, 4)))
            for four in wide
            for n in range(4)
        ]
        return context.make_tuple(code, signature.return_type, totals)

    return numba.types.UniTuple(numba.int32, _PANEL * _PAIR)(codes, start, i, unsigned, j), build
