"""What a filter means. Only the constructs that have a method here are allowed.

Missing values behave as NaN does in numpy: no comparison with one holds, so `not` and `!=` give
exactly the spectra that the plain test leaves.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.selecting.fields import Field, Fields, Kind
from fiberscope.selecting.syntax import Name, Tree, written

MAX_STEPS = 200
_NUMBERS = Kind.NUMBER, Kind.WHOLE, Kind.ID
_WHOLE = Kind.WHOLE, Kind.ID
_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_REAL = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_REAL |= {ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide}
_EXACT = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_}
_EXACT |= {ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv}
_FUNCTIONS = {"abs": np.abs, "log10": np.log10, "sqrt": np.sqrt}
_LITERALS = {bool: Kind.FLAG, int: Kind.WHOLE, float: Kind.NUMBER, str: Kind.TEXT}
_BRACKETS = "Join tests with `and` or `or`; to test bits, write (zwarn & 4) != 0"

Columns = Mapping[str, pd.Series]


class Term(NamedTuple):
    """A part of a filter: `get` gives a column, or one value if the part is `constant`."""

    kind: Kind | None
    get: Callable[[Columns], Any]
    constant: bool = False
    choices: tuple[str, ...] = ()

    @property
    def holds(self) -> str:
        return self.kind.value if self.kind else "null"


class Filter:
    """A filter's text, checked.

    Attributes:
        used: The fields that it reads, by name.
    """

    def __init__(self, text: str, fields: Fields) -> None:
        self._tree, self._fields, self._steps = Tree(text), fields, 0
        self.used: dict[str, Field] = {}
        self._test = self._flag(self._tree.root)

    def __call__(self, columns: Columns, count: int) -> np.ndarray:
        """(count,) whether each row passes, from the values of the fields `used`."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._test(columns), count).copy()

    def _term(self, node: ast.expr, *kinds: Kind) -> Term:
        self._steps += 1
        if self._steps > MAX_STEPS:
            reason = f"A filter may have {MAX_STEPS} parts; for many values, write x in (1, 2, 3)"
            raise self._tree.error(node, reason)
        if not (read := getattr(self, f"_read_{type(node).__name__.lower()}", None)):
            hint = ". Write decimals with a point" * isinstance(node, ast.Tuple)
            raise self._tree.error(node, f"A filter cannot have this here{hint}")
        term: Term = read(node)
        if kinds and term.kind not in kinds:
            raise self._tree.error(node, f"This is {term.holds}, where {kinds[0].value} is needed")
        return term

    def _flag(self, node: ast.expr) -> Callable[[Columns], np.ndarray]:
        term = self._term(node)
        if term.kind != Kind.FLAG:
            raise self._tree.error(node, "This is not true or false: compare it with something")
        return lambda columns: _holds(term.get(columns))

    def _read_name(self, node: ast.Name) -> Term:
        leaf = self._tree.leaf(node)
        if not isinstance(leaf, Name):
            return Term(_LITERALS.get(type(leaf)), lambda _: leaf, constant=True)
        if not (field := self._fields.find(leaf.text)):
            raise self._tree.error(node, self._unknown(leaf.text))
        self.used[field.name] = field
        return Term(field.kind, lambda columns: columns[field.name], choices=field.choices)

    def _unknown(self, name: str) -> str:
        fields = self._fields.all()
        known = [field.name.lower() for field in fields]
        near = [f.name.lower() for f in fields if f.label.lower() == name.lower()]
        near = near or [each for each in known if len(name) > 2 and each.startswith(name.lower())]
        near = near[:3] or get_close_matches(name.lower(), known, 2, 0.7)
        if name.startswith("@"):
            kept = ", ".join(written(each) for each in known if each.startswith("@"))
            return f"No selection is named {name[1:41]} (there are: {kept[:200] or 'none'})"
        hint = f"did you mean {' or '.join(map(written, near))}?" if near else "text needs quotes"
        if near and re.search(rf"=\s*{re.escape(name)}", self._tree.text):
            hint = f"text needs quotes; or {hint}"
        return f"No column is named {name[:40]} ({hint})"

    def _read_boolop(self, node: ast.BoolOp) -> Term:
        tests = [self._flag(value) for value in node.values]
        join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
        return Term(Kind.FLAG, lambda columns: reduce(join, (test(columns) for test in tests)))

    def _read_unaryop(self, node: ast.UnaryOp) -> Term:
        if isinstance(node.op, ast.Not | ast.Invert):
            test = self._flag(node.operand)
            return Term(Kind.FLAG, lambda columns: ~test(columns))
        term = self._term(node.operand, *_NUMBERS)
        sign = -1 if isinstance(node.op, ast.USub) else 1
        return term._replace(get=lambda columns: sign * term.get(columns))

    def _read_binop(self, node: ast.BinOp) -> Term:
        left, right, sign = self._term(node.left), self._term(node.right), type(node.op)
        kinds, constant = {left.kind, right.kind}, left.constant and right.constant
        if kinds == {Kind.FLAG} and sign in (ast.BitAnd, ast.BitOr):
            join = _EXACT[sign]
            return Term(Kind.FLAG, lambda c: join(_holds(left.get(c)), _holds(right.get(c))))
        if sign in _EXACT and kinds <= set(_WHOLE):
            if sign in _REAL and right.constant and not right.get({}):
                raise self._tree.error(node, "This divides by zero")
            kind = Kind.ID if Kind.ID in kinds else Kind.WHOLE
            return Term(kind, lambda c: _EXACT[sign](left.get(c), right.get(c)), constant)
        if sign not in _REAL:
            raise self._tree.error(node, _BRACKETS)
        if Kind.ID in kinds:
            raise self._tree.error(node, "This sum would round the TARGETID")
        if not kinds <= set(_NUMBERS):
            raise self._tree.error(node, "Sums need numbers")
        return Term(
            Kind.NUMBER, lambda c: _REAL[sign](_real(left.get(c)), _real(right.get(c))), constant
        )

    def _read_call(self, node: ast.Call) -> Term:
        leaf = self._tree.leaf(node.func) if isinstance(node.func, ast.Name) else None
        name = leaf.text.lower() if isinstance(leaf, Name) else ""
        if name not in (*_FUNCTIONS, "len") or len(node.args) != 1 or node.keywords:
            reason = f"The functions are {', '.join(_FUNCTIONS)} and len, each of one value"
            raise self._tree.error(node, reason)
        if name == "len":
            term = self._term(node.args[0], Kind.LIST, Kind.WORDS)
            return Term(Kind.NUMBER, lambda c: _real(term.get(c).map(len, na_action="ignore")))
        term = self._term(node.args[0], Kind.NUMBER, Kind.WHOLE)
        return Term(Kind.NUMBER, lambda c: _FUNCTIONS[name](_real(term.get(c))), term.constant)

    def _read_compare(self, node: ast.Compare) -> Term:
        for middle in node.comparators[:-1]:  # Python reads a == 0 & b == 3 as a == (0 & b) == 3
            bits = isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr)
            if bits and not self._tree.bracketed(middle):
                raise self._tree.error(middle, _BRACKETS)
        pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        tests = [self._comparison(left, sign, right) for (left, right), sign in pairs]
        return Term(Kind.FLAG, lambda c: reduce(operator.and_, (test(c) for test in tests)))

    def _comparison(
        self, left: ast.expr, sign: ast.cmpop, right: ast.expr
    ) -> Callable[[Columns], np.ndarray]:
        if isinstance(sign, ast.In | ast.NotIn):
            listed = isinstance(right, ast.Tuple | ast.List) or self._tree.bracketed(right)
            test = self._among(left, right) if listed else self._within(left, right)
        else:
            test = self._against(left, _ORDER.get(type(sign), operator.eq), right)
        negated = isinstance(sign, ast.NotEq | ast.NotIn | ast.IsNot)
        return lambda columns: _holds(test(columns)) ^ negated

    def _against(self, left: ast.expr, compare: Callable, right: ast.expr) -> Callable:
        one, other = self._term(left), self._term(right)
        if compare is operator.eq and None in (one.kind, other.kind):
            return lambda columns: pd.isna((one if one.kind else other).get(columns))
        self._match(one, other, right)
        self._match(other, one, left)
        return lambda columns: compare(_folded(one, columns), _folded(other, columns))

    def _among(self, left: ast.expr, right: ast.expr) -> Callable:
        term, values = self._term(left), []
        if term.constant:
            raise self._tree.error(left, "A column is needed here")
        for node in getattr(right, "elts", [right]):
            steps, value = self._steps, self._term(node)
            self._steps = steps  # a list is one step, however long
            if not value.constant:
                raise self._tree.error(node, "A list holds only numbers or text")
            self._match(term, value, node)
            values.append(_folded(value, {}))

        def test(columns: Columns) -> pd.Series:
            column = _folded(term, columns)
            return column.isin(np.array(values, "f4") if column.dtype == "f4" else values)

        return test

    def _within(self, left: ast.expr, right: ast.expr) -> Callable:
        part, whole = self._term(left), self._term(right, Kind.TEXT, Kind.WORDS)
        if not (part.constant and part.kind == Kind.TEXT) or whole.constant:
            raise self._tree.error(left, 'Write "bal" in tags, or petal in (1, 2)')
        word = _folded(part, {})
        if whole.kind == Kind.TEXT:
            return lambda columns: _folded(whole, columns).str.contains(word, regex=False)
        return lambda columns: whole.get(columns).map(
            lambda words: word in map(_fold, words), na_action="ignore"
        )

    def _match(self, term: Term, other: Term, node: ast.expr) -> None:
        """Refuse to compare `term` with `other`, which is at `node`, if that must be a mistake."""
        kinds = {term.kind, other.kind}
        if None in kinds:
            raise self._tree.error(node, "To test for a missing value, write z is null")
        if kinds & {Kind.WORDS, Kind.LIST}:
            raise self._tree.error(node, 'For a list, write "bal" in tags or len(dlas) > 0')
        if kinds == {Kind.ID, Kind.NUMBER}:
            raise self._tree.error(node, "A TARGETID needs a whole number with all its digits")
        if Kind.FLAG in kinds and other.kind == Kind.WHOLE and other.constant:
            kinds -= {Kind.WHOLE} if other.get({}) in (0, 1) else set()
        elif Kind.FLAG in kinds and term.kind == Kind.WHOLE and term.constant:
            return  # it is checked the other way round
        if len(kinds) > 1 and not kinds <= set(_NUMBERS):
            reason = f"This is {other.holds}, and cannot be compared with {term.holds}"
            raise self._tree.error(node, reason)
        allowed = [_fold(choice) for choice in term.choices]
        if allowed and other.constant and _folded(other, {}) not in allowed:
            raise self._tree.error(node, f"This is none of {', '.join(term.choices)}")


def _holds(values: Any) -> np.ndarray:
    """As plain booleans, false where missing."""
    if isinstance(values, pd.Series):
        return values.astype("boolean").to_numpy(bool, na_value=False)
    return np.asarray(values, bool)


def _real(values: Any) -> Any:
    return values.astype("f8") if isinstance(values, pd.Series) else np.float64(values)


def _fold(text: str) -> str:
    """The screens write "arm step" for the stored arm_step."""
    return text.lower().replace("_", " ")


def _folded(term: Term, columns: Columns) -> Any:
    """A term's values; text as `_fold` makes it."""
    values = term.get(columns)
    if term.kind != Kind.TEXT:
        return values
    return (
        _fold(values) if term.constant else values.astype("str").str.lower().str.replace("_", " ")
    )
