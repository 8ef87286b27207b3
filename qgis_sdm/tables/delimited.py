"""Delimited text to rows of cells, such that no row is lost to a stray quote or shifted by a stray separator."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, repeat

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from .numerals import SAMPLE_ROWS, SEMICOLONS, decimal_mark, has_fractions, parse_numbers, with_numbers

HeaderTest = Callable[[list[str]], bool]

HEADER_WITHIN = 100  # lines
_SEPARATORS = (b"\t", b";", b",", b"|")
_CHUNK = 25_000  # rows between looks at Cancel
_LEADING_ZERO = re.compile(rb"0(?<![\w.:/-]0)\d")
_ROW_NAME = re.compile(rb'"\d+"')


class _Splitter:
    """Cuts lines at one separator. A quote counts only where it encloses a whole cell."""

    def __init__(self, separator: bytes) -> None:
        self.separator = separator
        mark = re.escape(separator)
        self._cell = re.compile(rb'(?: *"([^"]*(?:""[^"]*)*)" *|([^%b]*))%b' % (mark, mark))
        # Of each byte outside quotes it matters only whether it is a quote, a separator or anything else.
        self._kinds = bytes(byte if byte in b'"' + separator else ord("a") for byte in range(256))

    def cells(self, line: bytes) -> list[bytes]:
        return [bare or quoted.replace(b'""', b'"') for quoted, bare in self._cell.findall(line + self.separator)]

    def width(self, record: bytes) -> int:
        """The number of cells, or 0 if a quote is out of place."""
        parts = record.split(b'"')
        outside = b'"'.join(parts[::2]).translate(self._kinds, b" ")
        return 0 if len(parts) % 2 == 0 or b'a"' in outside or b'"a' in outside else outside.count(self.separator) + 1

    def join(self, cells: list[bytes]) -> bytes:
        return self.separator.join(b'"%b"' % cell.replace(b'"', b'""') for cell in cells)


def header_row(rows: Sequence[list[str]], is_header: HeaderTest) -> int:
    """The row of column names, below any titles: the one that `is_header` knows, else the first that is well filled."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if known := [i for i, row in enumerate(rows) if is_header(row)]:
        return max(known, key=filled.__getitem__)
    usual = float(np.median([count for count in filled if count] or [0]))
    return next((i for i, count in enumerate(filled) if count >= max(min(2, usual), 0.65 * usual)), 0)


def split_table(
    lines: list[bytes], name: str, is_header: HeaderTest, feedback: Feedback
) -> tuple[list[str], int, pd.DataFrame]:
    """The column names, their line, and the cells below (NaN where empty), indexed by line. Alters `lines`."""
    splitter, header, top = _layout(lines, is_header)
    widths = _mend_quotes(lines, top + 1, len(header), splitter, feedback)
    filler = splitter.separator + b' \t"\x1a'
    rows = top + 1 + np.flatnonzero(np.fromiter(map(bool, map(bytes.strip, lines[top + 1 :], repeat(filler))), bool))
    if not len(rows):
        return header, top + 1, pd.DataFrame()
    if (widths[rows] == len(header) + 1).all() and all(_ROW_NAME.match(lines[i]) for i in rows):
        header = ["", *header]  # R's write.table gives its row names no heading
    width = max(len(header), int(np.median(widths[rows])))  # some programs end each row with a separator

    def ragged(row: int) -> SdmError:
        return SdmError(
            f"{name}: line {row + 1} has {widths[row]} cells but line {top + 1} names {len(header)} columns, so its "
            f"values may be in the wrong ones: “{lines[row].decode()[:80]}”. Give each row one cell per column, with "
            f"double quotes round any value that contains {splitter.separator.decode()!r}."
        )

    if (long := widths[rows] > width).any():
        raise ragged(rows[long.argmax()])
    names = header + [""] * (width - len(header))
    cells = _cells([lines[i] for i in rows.tolist()], names, splitter.separator, feedback)
    cells.index = pd.Index(rows + 1)
    doubtful = cells.iloc[:, len(header) :].notna().any(axis=1).to_numpy()
    if width > len(header):
        cells = cells.iloc[:, : len(header)]
    named = max((j + 1 for j, label in enumerate(header) if label.strip()), default=0)
    if (short := widths[rows] < named).any():
        doubtful = doubtful | _maybe_shifted(cells.iloc[:, :named], widths[rows], short)
        feedback.note(f"{name}: {short.sum():,} short rows, first on line {rows[short][0] + 1}, end in empty cells.")
    if doubtful.any():
        raise ragged(rows[doubtful.argmax()])
    cells.attrs[SEMICOLONS] = splitter.separator == b";"
    return header, top + 1, cells


def _layout(lines: list[bytes], is_header: HeaderTest) -> tuple[_Splitter, list[str], int]:
    """The separator, the column names, and the position of their line."""
    separators: Sequence[bytes] = _SEPARATORS
    if declared := re.fullmatch(rb'(?i)"?sep=([ -~\t])"?[,;]*', lines[0]):
        separators, lines[0] = [declared[1]], b""
    head = lines[:HEADER_WITHIN]
    options = []
    for splitter in (_Splitter(mark) for mark in separators if any(mark in line for line in head)):
        rows = [[cell.decode() for cell in splitter.cells(line)] for line in head]
        top = header_row(rows, is_header)
        width = len(rows[top])
        agreeing = sum(len(row) == width for row in rows[top:]) if width > 1 else 0
        options.append(((is_header(rows[top]), agreeing, width), splitter, rows[top], top))
        if is_header(rows[top]) and agreeing > 1:
            break
    if not any(score[0] or score[1] > 1 for score, *_ in options) and any(
        is_header(line.decode().replace('"', "").split()) for line in head
    ):
        lines[:] = [b"\t".join(re.findall(rb'"[^"]*"|\S+', line)) for line in lines]  # columns set apart by spaces
        if any(b"\t" in line for line in lines[:HEADER_WITHIN]) and lines[:HEADER_WITHIN] != head:
            return _layout(lines, is_header)
    if options:
        return max(options, key=lambda option: option[0])[1:]
    top = next((i for i, line in enumerate(lines) if line.strip()), 0)
    return _Splitter(b","), [lines[top].decode().strip('"')], top


def _mend_quotes(lines: list[bytes], start: int, width: int, splitter: _Splitter, feedback: Feedback) -> Array:
    """Make each line one well-quoted record or empty, and count its cells."""
    separator = splitter.separator
    widths = np.fromiter(map(bytes.count, lines, repeat(separator)), int) + 1
    feedback.check()
    quoted = [i for i in range(start, len(lines)) if 34 in lines[i]]
    odd = [i for i in quoted if lines[i].count(b'"') % 2]
    next_odd = dict(pairwise(odd))
    for step, i in enumerate(quoted):
        if step % _CHUNK == 0:
            feedback.check()
        found = splitter.width(lines[i])
        if found != width and separator == b"\t" and widths[i] == width and i not in next_odd and lines[i]:
            cells = lines[i].split(separator)  # GBIF encloses nothing, so its quotes are all part of the text
        elif found:
            widths[i] = found
            continue
        else:
            cells = splitter.cells(lines[i])
            if separator == b"\t" and widths[i] == width:
                cells = lines[i].split(separator) if len(cells) != width else cells
            end = next_odd.get(i, i)
            # A cell may hold line breaks, but two stray quotes on rows that are whole must not swallow those between.
            if end > i and not len(cells) == len(splitter.cells(lines[end])) == width:
                record = b"\n".join(lines[i : end + 1])
                if found := splitter.width(record):
                    lines[i : end + 1] = [record] + [b""] * (end - i)
                    widths[i] = found
                    continue
        lines[i], widths[i] = splitter.join(cells), len(cells)
    return widths


def _cells(lines: list[bytes], names: list[str], separator: bytes, feedback: Feedback) -> pd.DataFrame:
    """Columns of plain numbers as numbers, which is several times quicker, and the rest as text."""
    heading = separator.join(b"%d" % j for j in range(len(names)))

    def parse(chunk: bytes, as_text: Iterable[int], columns: list[int] | None = None) -> pd.DataFrame:
        feedback.check()
        kinds = dict.fromkeys(map(str, as_text), object)
        return pd.read_csv(
            io.BytesIO(chunk),
            sep=separator.decode(),
            usecols=columns,
            dtype=kinds,
            na_values={str(j): [""] if str(j) in kinds else ["", "NA"] for j in range(len(names))},
            keep_default_na=False,
            float_precision="round_trip",
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )

    def whole_column(j: int) -> Array:
        feedback.check()
        return np.concatenate([part.pop(str(j)).to_numpy() for part in parts])

    parts: list[pd.DataFrame]
    sample = parse(b"\n".join([heading, *lines[:SAMPLE_ROWS]]), range(len(names)))
    if len(lines) <= SAMPLE_ROWS:
        return sample
    chunks = [b"\n".join([heading, *lines[start : start + _CHUNK]]) for start in range(0, len(lines), _CHUNK)]
    typed = with_numbers(sample.set_axis([f"{j} {name}" for j, name in enumerate(names)], axis=1), "", feedback)
    numeric = {j for j, kind in enumerate(typed.dtypes) if kind.kind in "if"} if decimal_mark(sample) != "," else set()
    whole = {j for j in numeric if not has_fractions(typed.iloc[:, j].to_numpy())}
    if whole and any(map(_LEADING_ZERO.search, chunks)):  # they may be codes
        numeric -= whole
    parts = [parse(chunk, set(range(len(names))) - numeric) for chunk in chunks]
    columns = {j: whole_column(j) for j in range(len(names))}
    if again := [j for j in sorted(numeric) if columns[j].dtype.kind not in "if" or (np.abs(columns[j]) >= 1e15).any()]:
        parts = [parse(chunk, again, again) for chunk in chunks]
        columns |= {j: whole_column(j) for j in again}
    return pd.DataFrame({j: pd.Series(values, dtype=values.dtype) for j, values in columns.items()}, copy=False)


def _maybe_shifted(cells: pd.DataFrame, widths: Array, short: Array) -> Array:
    """Short rows that may lack a cell in the middle. The others have only left out text at their end."""
    rows = cells[short]
    doubtful = pd.isna(rows.to_numpy()[np.arange(len(rows)), widths[short] - 1]) | short.all()
    for name, column in cells[~short].head(1000).items():
        whole = parse_numbers(column)
        if np.isfinite(whole.values).sum() > whole.unread.sum():
            doubtful |= parse_numbers(rows[name]).unread | (name == cells.columns[-1])
    shifted = np.zeros(len(cells), bool)
    shifted[short] = doubtful & (rows.notna().sum(axis=1) > 1).to_numpy()  # a lone cell is a remark
    return shifted
