"""Delimited text to a table.

pandas parses the cells. Alone it would lose rows at a stray quote and shift values at a stray separator, so the lines
are first repaired or refused here.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise, repeat

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from .numerals import SAMPLE_ROWS, SEMICOLONS, decimal_mark, is_whole, parse_numbers, with_numbers

HeaderTest = Callable[[list[str]], bool]

HEADER_WITHIN = 100  # lines
_SEPARATORS = (b"\t", b";", b",", b"|")
_CHUNK = 25_000  # rows between checks for Cancel
_LEADING_ZERO = re.compile(rb"0(?<![\w.:/-]0)\d")
_ROW_NAME = re.compile(rb'"\d+"')


def header_row(rows: Sequence[list[str]], is_header: HeaderTest) -> int:
    """Return the position of the column names: a row that `is_header` accepts, or else the first well-filled row."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if known := [i for i, row in enumerate(rows) if is_header(row)]:
        return max(known, key=filled.__getitem__)
    usual = float(np.median([count for count in filled if count] or [0]))
    return next((i for i, count in enumerate(filled) if count >= max(min(2, usual), 0.65 * usual)), 0)


def split_table(
    lines: list[bytes], name: str, is_header: HeaderTest, feedback: Feedback
) -> tuple[list[str], int, pd.DataFrame]:
    """Return the column names, their line, and the cells below (NaN where empty), indexed by line. Alters `lines`."""
    separator, header, top = _layout(lines, is_header)
    widths = _repair_quotes(lines, top + 1, len(header), separator, feedback)
    filler = separator + b' \t"\x1a'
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
            f"double quotes round any value that contains {separator.decode()!r}."
        )

    if (long := widths[rows] > width).any():
        raise ragged(rows[long.argmax()])
    names = header + [""] * (width - len(header))
    cells = _cells([lines[i] for i in rows.tolist()], names, separator, feedback)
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
    cells.attrs[SEMICOLONS] = separator == b";"
    return header, top + 1, cells


def _split(line: bytes, separator: bytes) -> list[bytes]:
    """Return a line's cells. Unlike in the csv module, a quote counts only where it encloses a whole cell."""
    cell = rb'(?: *"([^"]*(?:""[^"]*)*)" *|([^%b]*))%b' % ((re.escape(separator),) * 2)
    return [bare or quoted.replace(b'""', b'"') for quoted, bare in re.findall(cell, line + separator)]


def _layout(lines: list[bytes], is_header: HeaderTest) -> tuple[bytes, list[str], int]:
    """Return the separator, the column names, and the position of their line."""
    separators: Sequence[bytes] = _SEPARATORS
    if declared := re.fullmatch(rb'(?i)"?sep=([ -~\t])"?[,;]*', lines[0]):
        separators, lines[0] = [declared[1]], b""
    head = lines[:HEADER_WITHIN]
    options = []
    for separator in (mark for mark in separators if any(mark in line for line in head)):
        rows = [[cell.decode() for cell in _split(line, separator)] for line in head]
        top = header_row(rows, is_header)
        width = len(rows[top])
        agreeing = sum(len(row) == width for row in rows[top:]) if width > 1 else 0
        options.append(((is_header(rows[top]), agreeing, width), separator, rows[top], top))
        if is_header(rows[top]) and agreeing > 1:
            break
    separated = any(known or agreeing > 1 for (known, agreeing, _), *_ in options)
    if not separated and any(is_header(line.decode().replace('"', "").split()) for line in head):
        lines[:] = [b"\t".join(re.findall(rb'"[^"]*"|\S+', line)) for line in lines]  # columns set apart by spaces
        if any(b"\t" in line for line in lines[:HEADER_WITHIN]) and lines[:HEADER_WITHIN] != head:
            return _layout(lines, is_header)
    if options:
        return max(options, key=lambda option: option[0])[1:]
    top = next((i for i, line in enumerate(lines) if line.strip()), 0)
    return b",", [lines[top].decode().strip('"')], top


def _repair_quotes(lines: list[bytes], start: int, width: int, separator: bytes, feedback: Feedback) -> Array:
    """Make each line one correctly quoted record, or empty. Returns the number of cells on each line."""
    others_to_a = bytes(byte if byte in b'"' + separator else ord("a") for byte in range(256))

    def count_cells(record: bytes) -> int:
        """Count a record's cells, or return 0 if a quote is unpaired or touches text outside it."""
        parts = record.split(b'"')
        outside = b'"'.join(parts[::2]).translate(others_to_a, b" ")
        return 0 if len(parts) % 2 == 0 or b'a"' in outside or b'"a' in outside else outside.count(separator) + 1

    widths = np.fromiter(map(bytes.count, lines, repeat(separator)), int) + 1
    feedback.check()
    quote = ord('"')  # searching for a number is quicker than for bytes
    quoted = [i for i in range(start, len(lines)) if quote in lines[i]]
    next_unpaired = dict(pairwise(i for i in quoted if lines[i].count(quote) % 2))
    for step, i in enumerate(quoted):
        if step % _CHUNK == 0:
            feedback.check()
        found = count_cells(lines[i])
        fits_unquoted = separator == b"\t" and widths[i] == width  # as in GBIF's files, whose quotes are all text
        if found != width and fits_unquoted and i not in next_unpaired and lines[i]:
            cells = lines[i].split(separator)
        elif found:
            widths[i] = found
            continue
        else:
            cells = _split(lines[i], separator)
            if fits_unquoted and len(cells) != width:
                cells = lines[i].split(separator)
            end = next_unpaired.get(i, i)
            # A cell may hold line breaks. But if both lines are complete rows, their quotes are strays.
            if end > i and not len(cells) == len(_split(lines[end], separator)) == width:
                record = b"\n".join(lines[i : end + 1])
                if found := count_cells(record):
                    lines[i : end + 1], widths[i] = [record] + [b""] * (end - i), found
                    continue
        lines[i], widths[i] = separator.join(b'"%b"' % cell.replace(b'"', b'""') for cell in cells), len(cells)
    return widths


def _cells(lines: list[bytes], names: list[str], separator: bytes, feedback: Feedback) -> pd.DataFrame:
    """Return the cells as text.

    In a long table, columns of plain numbers are read as numbers, which is much quicker.
    """
    heading = separator.join(b"%d" % j for j in range(len(names)))

    def read(chunk: bytes, numeric: Collection[int] = (), columns: list[int] | None = None) -> dict[int, Array]:
        feedback.check()
        table = pd.read_csv(
            io.BytesIO(chunk),
            sep=separator.decode(),
            usecols=columns,
            dtype={str(j): object for j in range(len(names)) if j not in numeric},
            na_values={str(j): ["", "NA"] if j in numeric else [""] for j in range(len(names))},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            float_precision="round_trip",  # or over 15 digits may round wrongly, which moves a point on a cell's edge
        )
        return {int(j): column.to_numpy() for j, column in table.items()}

    sample = _frame([read(b"\n".join([heading, *lines[:SAMPLE_ROWS]]))], feedback)
    if len(lines) <= SAMPLE_ROWS:
        return sample
    chunks = [b"\n".join([heading, *lines[start : start + _CHUNK]]) for start in range(0, len(lines), _CHUNK)]
    typed = with_numbers(sample.set_axis([f"{j} {name}" for j, name in enumerate(names)], axis=1), "", feedback)
    numeric = {j for j, kind in enumerate(typed.dtypes) if kind.kind in "if"} if decimal_mark(sample) != "," else set()
    whole = {j for j in numeric if is_whole(typed.iloc[:, j].dropna().to_numpy())}
    if whole and any(map(_LEADING_ZERO.search, chunks)):  # they may be codes, such as 007
        numeric -= whole
    table = _frame([read(chunk, numeric) for chunk in chunks], feedback)
    # A column that has text or long codes further down is read again, as text.
    if again := [j for j in sorted(numeric) if table[j].dtype.kind not in "if" or (table[j].abs() >= 1e15).any()]:
        table[again] = _frame([read(chunk, columns=again) for chunk in chunks], feedback)
    for j in (numeric & whole).difference(again):
        if is_whole(table[j].to_numpy()):
            table[j] = table[j].astype(np.int64)
    return table


def _frame(parts: list[dict[int, Array]], feedback: Feedback) -> pd.DataFrame:
    """Join the chunks one column at a time, freeing each as it is used."""
    columns = {}
    for j in list(parts[0]):
        feedback.check()
        values = np.concatenate([part.pop(j) for part in parts])
        columns[j] = pd.Series(values, dtype=values.dtype)
    return pd.DataFrame(columns, copy=False)


def _maybe_shifted(cells: pd.DataFrame, widths: Array, short: Array) -> Array:
    """Return a mask of the short rows that may lack a cell in the middle, and not just text at their end."""
    rows = cells[short]
    doubtful = pd.isna(rows.to_numpy()[np.arange(len(rows)), widths[short] - 1]) | short.all()
    for name, column in cells[~short].head(1000).items():
        whole = parse_numbers(column)
        if np.isfinite(whole.values).sum() > whole.unread.sum():
            doubtful |= parse_numbers(rows[name]).unread | (name == cells.columns[-1])
    shifted = np.zeros(len(cells), bool)
    shifted[short] = doubtful & (rows.notna().sum(axis=1) > 1).to_numpy()  # a lone cell is a remark
    return shifted
