"""What cells mean: numbers in any usual notation, text, flags and gaps."""

import re
import unicodedata
from collections.abc import Callable, Container
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.tables.source import Column

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
GAPS = frozenset(
    ["", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", *_SPREADSHEET_ERRORS]
)
# pandas reads these as gaps too, so a model that lacks such a category learnt it as one.
_PANDAS_GAPS = GAPS | {
    *("None", "#NA", "#N/A N/A", "-NaN", "-nan"),
    *("1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
# Among words, these and other letter case may be meant: "none" is an answer, and "Na" is sodium.
NUMERIC_GAPS = [
    *(gap.lower() for gap in GAPS),
    *("none", "nil", "missing", "n.a.", "-", "--", "\u2013", "\u2014", "."),
]

# Follows a typed number such as 1.234, whose point parts no thousands. As a space, text drops it.
TRUE_POINT = "\x1f"

_SPACES = " '\u00a0\u2009\u202f\u2019"
_SIGN = "[-+\u2212]?"


def _number(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    return rf"{_SIGN}({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


_NOTATIONS = {
    ".": rf"^({_number('.', ',')}|{_SIGN}(?i:inf|infinity))$",
    ",": rf"^({_number(',', '.')}|{_SIGN}(?i:inf|infinity))$",
}
# With these it is an amount and no category, though one that is refused until it is plain.
NUMBER_LIKE = re.compile(
    rf"^[-(]?[$€£¥]? ?({_number('.', ',')}|{_number(',', '.')}) ?[%$€£¥)-]?$", re.ASCII
)
# A leading zero, or more digits than a float holds.
_CODE = r"^(0\d+|\d{16,})$"


class Numbers:
    """Reads numbers. A column keeps the decimal mark that it first shows, from batch to batch."""

    def __init__(
        self, stated: str | None, usual: str | None, sample: Callable[[], list[Column]]
    ) -> None:
        """`usual` is how to read 1.234 when neither its column nor the `sample` of all tells."""
        self._stated, self._usual, self._sample = stated, usual, sample
        self._marks: dict[str, str] = {}

    def read(self, name: str, column: Column, rows: np.ndarray) -> np.ndarray:
        """Floats, with NaN for a gap."""
        column = plain_type(column)
        if pa.types.is_string(column.type):
            column = self._parsed(name, column, rows)
        elif not _is_numeric(column.type):
            raise InputError(f"column {name!r} holds {column.type} where numbers are needed")
        if column.type != pa.float32():
            column = column.cast(pa.float64(), safe=False)
        numbers: np.ndarray = column.to_numpy(zero_copy_only=False)
        return numbers

    def _parsed(self, name: str, column: Column, rows: np.ndarray) -> Column:
        if (numbers := self._plain(name, column)) is not None:
            return numbers
        if pc.any(pc.ends_with(column, TRUE_POINT)).as_py():  # a fourth decimal shows the mark
            column = pc.replace_substring_regex(column, rf"(\.\d+){TRUE_POINT}$", r"\10")
        column = _without_gaps(column)
        if (numbers := self._plain(name, column)) is not None:
            return numbers
        lower = pc.ascii_lower(column)
        column = pc.if_else(pc.equal(lower, "true"), "1", column)
        column = pc.if_else(pc.equal(lower, "false"), "0", column)

        mark = self._mark(name, column, rows)
        if (at := pc.index(_matches(column, _NOTATIONS[mark]), False).as_py()) >= 0:
            in_other = any(re.match(each, column[at].as_py()) for each in _NOTATIONS.values())
            raise InputError(
                f"column {name!r}, row {rows[at]}: "
                + (
                    f"the decimal mark is not {mark!r}, as it is elsewhere; use one mark throughout"
                    if in_other
                    else "there is text where a number is needed; write a plain number, leave the "
                    "cell empty, or delete the row if it holds units or totals"
                )
            )
        group = "," if mark == "." else "."
        column = pc.replace_substring_regex(column, f"[{group}{_SPACES}+]", "")
        column = pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-")
        return column.cast(pa.float64())

    def _plain(self, name: str, column: Column) -> Column | None:
        mark = self._stated or self._marks.get(name)
        if mark != "." and pc.any(pc.match_substring(column, ".")).as_py():
            return None
        try:
            return column.cast(pa.float64())
        except pa.ArrowInvalid:
            return None

    def _mark(self, name: str, column: Column, rows: np.ndarray) -> str:
        if mark := self._stated or self._marks.get(name):
            return mark
        if not (mark := _shown_mark(column)):
            # Whatever has a mark here is like 1,234 or 1.234, or else is no number.
            either = pc.and_(_matches(column, "[.,]"), _matches(column, _NOTATIONS["."]))
            if (at := pc.index(either, True).as_py()) < 0:
                return "."
            has_commas = pc.any(pc.and_(either, _matches(column, ","))).as_py()
            if not (mark := self._mark_elsewhere or (None if has_commas else self._usual)):
                raise InputError(
                    f"column {name!r}, row {rows[at]}: the mark in this number may part decimals "
                    "or thousands; say --decimal . or --decimal ,"
                )
        self._marks[name] = mark
        return mark

    @cached_property
    def _mark_elsewhere(self) -> str | None:
        columns = (_without_gaps(each) for each in self._sample() if each.type == pa.string())
        marks = {_shown_mark(each) for each in columns if _mostly_numbers(each)} - {None}
        return marks.pop() if len(marks) == 1 else None


def _shown_mark(column: Column) -> str | None:
    """The decimal mark that more of the numbers need."""
    points, commas = (
        pc.sum(_matches(column, each), min_count=0).as_py() for each in _NOTATIONS.values()
    )
    if points == commas:
        needs = pc.xor(*(_matches(column, each) for each in _NOTATIONS.values()))
        return "." if pc.any(needs).as_py() else None
    return "." if points > commas else ","


def text_codes(
    name: str, column: Column, typed: bool, meant: Container[str] = ()
) -> tuple[np.ndarray, list[str | None]]:
    """Each cell's index into a list of texts, with None for a gap that is not `meant` as text.

    `typed` text is left as it is, since the same program will send it to the served model.
    """
    column = plain_type(column)
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} holds lists or records; drop it or flatten it")
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        coded = column.cast(pa.string()).dictionary_encode()
    except pa.ArrowException:
        raise InputError(f"column {name!r} holds {column.type}, not text; drop it") from None
    values = coded.dictionary.to_pylist()
    if not typed:
        gaps = _PANDAS_GAPS if meant else GAPS
        values = [text if text in meant or text not in gaps else None for text in map(tidy, values)]
    elif pa.types.is_timestamp(column.type):  # as a text file or a workbook has it
        values = [re.sub(r"( 00:00:00)?(\.0+)?$", "", text) for text in values]
    return pc.fill_null(coded.indices, len(values)).to_numpy(), [*values, None]


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


def kind_of(column: Column, typed: bool) -> str:
    """One of number, flag and text. A few words among numbers are a fault, not categories."""
    column = plain_type(column)
    if pa.types.is_boolean(column.type):
        return "flag"
    if not pa.types.is_string(column.type):
        return "number" if _is_numeric(column.type) else "text"
    if typed:
        return "text"
    cells, column = column, _without_gaps(column).drop_null()
    if not len(column):
        return "text" if any(text_codes("", cells, typed)[1]) else "number"
    if pc.all(pc.is_in(pc.ascii_lower(column), pa.array(["true", "false"]))).as_py():
        return "flag"
    is_text = pc.any(_matches(column, _CODE)).as_py() and not _has_fractions(column)
    return "text" if is_text or not _mostly_numbers(column) else "number"


def plain_type(column: Column) -> Column:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_text = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.string()) if is_text else column


def _is_numeric(kind: object) -> bool:
    tests = ("is_integer", "is_floating", "is_decimal", "is_boolean", "is_null")
    return any(getattr(pa.types, test)(kind) for test in tests)


def _has_fractions(column: Column) -> bool:
    """Large amounts stand among other amounts, whereas a leading zero always marks a code."""
    fractions = pc.any(_matches(column, r"^-?\d*[.,]\d+([eE][-+]?\d+)?$")).as_py()
    return bool(fractions) and not pc.any(_matches(column, r"^0\d+$")).as_py()


def _mostly_numbers(column: Column) -> bool:
    cells = column.drop_null()
    cells = cells.take(np.arange(0, len(cells), len(cells) // 5000 + 1))
    return bool(2 * _matches(cells, NUMBER_LIKE.pattern).true_count >= len(cells))


def _without_gaps(column: Column) -> Column:
    column = pc.utf8_trim_whitespace(column)
    is_gap = pc.is_in(pc.ascii_lower(column), pa.array(NUMERIC_GAPS))
    return pc.if_else(is_gap, None, column) if is_gap.true_count else column


def _matches(column: Column, pattern: str) -> Column:
    return pc.match_substring_regex(column, pattern)
