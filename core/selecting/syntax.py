"""From a filter's text to a tree, with Python's parser. Nothing here or after runs the text.

Names and values are lifted out first, so that a column may be called `class` or `S/N`, and the
spellings of SQL and TOPCAT become Python's.
"""

import ast
import re
from bisect import bisect_right
from typing import Any, NamedTuple

from fiberscope.errors import InputError
from fiberscope.io.nights import parse_night

MAX_LENGTH = 20_000  # characters: a thousand TARGETIDs

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)
    |(?P<date>20[0-9]{2}(?:[-/.][0-9]{1,2}){2}\b|[0-9]{1,2}[-/.][0-9]{1,2}[-/.]20[0-9]{2}\b)
    |(?P<bits>0[xX][0-9a-fA-F]{1,40}\b)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>@?(?:`[^`]+`|\w+))
    |(?P<sign>&&|\|\||\*\*|//|<>|[<>=!]=|[-+*/%&|~!<>=(),\[\]≤≥≠−])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
_SPELLINGS = {
    **{word: word for word in ("and", "or", "not", "in", "is")},
    **{"&&": "and", "||": "or", "!": "not", "=": "==", "<>": "!=", "≠": "!="},
    **{"≤": "<=", "≥": ">=", "−": "-"},
}
_INSTEAD = {"between": "2 <= z <= 3", "like": '"step" in reason'}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "nan": None}


class FilterError(InputError):
    """A mistake in a filter, from character `start` up to `end` of its `text`."""

    def __init__(self, reason: str, text: str, start: int, end: int) -> None:
        self.reason, self.text, self.start, self.end = reason, text, start, end
        before, after = text[:start], text[end:]
        before = before if len(before) <= 30 else f"…{before[-30:]}"
        after = after if len(after) <= 20 else f"{after[:20]}…"
        place = " ".join(f"{before}»{text[start:end][:40]}«{after}".split())
        super().__init__(f"{reason}, at character {start + 1} of the filter: {place}")

    def __reduce__(self) -> tuple:
        return FilterError, (self.reason, self.text, self.start, self.end)


class Name(NamedTuple):
    """Of a column, a function or, with a leading @, a selection."""

    text: str


def written(name: str) -> str:
    """A name as a filter must have it: between backticks, unless it is one plain word."""
    mark, name = ("@", name[1:]) if name.startswith("@") else ("", name)
    plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _SPELLINGS | _CONSTANTS
    return mark + (name if plain else f"`{name}`")


class Tree:
    """A parsed filter. Each `ast.Name` under `root` stands for a `Name` or a value: see `leaf`."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"The filter has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
                "For many targets, scan them as a list"
            )
        self._tokens = list(_TOKEN.finditer(text))
        self._leaves: dict[str, Any] = {}
        self._starts: list[int] = []  # of each token in what Python parses
        source = ""
        for token in self._tokens:
            self._starts.append(len(source))
            source += self._translate(token) + " "
        try:
            self.root = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            raise self._misread(error) from None
        except (RecursionError, MemoryError):
            raise FilterError("The filter is too intricate", text, 0, len(text)) from None

    def leaf(self, node: ast.Name) -> Any:
        return self._leaves[node.id]

    def bracketed(self, node: ast.expr) -> bool:
        first, last = self._covered(node.col_offset, node.end_col_offset or 0)
        around = self._tokens[max(first - 1, 0) : first] + self._tokens[last + 1 : last + 2]
        return [token[0] for token in around] == ["(", ")"]

    def error(self, node: ast.expr, reason: str) -> FilterError:
        return self._error(reason, node.col_offset, node.end_col_offset or 0)

    def _translate(self, token: re.Match[str]) -> str:
        word, kind = token[0], token.lastgroup
        if word.lower() in _SPELLINGS or kind == "sign":
            return _SPELLINGS.get(word.lower(), word)
        value: Any
        if kind == "stray":
            reason = "This quote is not closed" if word in "\"'`“‘" else f"{word} has no meaning"
            raise FilterError(reason, self.text, *token.span())
        if kind == "text":
            value = word[1:-1]
        elif kind == "name":
            value = _CONSTANTS.get(word.lower(), Name(word.replace("`", "")))
        elif kind == "date":
            try:
                value = parse_night(word)
            except InputError as error:
                raise FilterError(str(error), self.text, *token.span()) from None
        elif kind == "number" and not word.isdecimal():
            value = float(word)
        else:
            value = int(word[:50], 16 if kind == "bits" else 10)
            if value >= 2**63 or len(word) > 50:
                raise FilterError("This number has too many digits", self.text, *token.span())
        stand_in = f"_{len(self._leaves)}"
        self._leaves[stand_in] = value
        return stand_in

    def _misread(self, error: SyntaxError) -> FilterError:
        start = (error.offset or 0) - 1
        if "never closed" in error.msg:
            return self._error("This bracket is not closed", start, start + 1)
        if not 0 <= start <= self._starts[-1]:
            return FilterError("More must follow", self.text, *self._tokens[-1].span())
        words = {token[0].lower() for token in self._tokens}
        hint = "".join(f". Write {form}" for word, form in _INSTEAD.items() if word in words)
        return self._error(f"This cannot be read{hint}", start, (error.end_offset or 0) - 1)

    def _covered(self, start: int, end: int) -> tuple[int, int]:
        first = bisect_right(self._starts, start) - 1
        return first, max(first, bisect_right(self._starts, end - 1) - 1)

    def _error(self, reason: str, start: int, end: int) -> FilterError:
        first, last = (self._tokens[index] for index in self._covered(start, end))
        return FilterError(reason, self.text, first.start(), last.end())
