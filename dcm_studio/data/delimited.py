"""Comma-, semicolon-, tab- and space-separated text as cells."""

import csv
import io
import re
from itertools import islice
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcm_studio.data.audit import DataError
from dcm_studio.data.header import LINES_SEARCHED, find_header
from dcm_studio.data.limits import MAX_COLUMNS, check_shape

_SEPARATORS = (",", ";", "\t", "|", " ")
_COMMENT = re.compile(r"^[ \t]*#(?!N/A).*", re.MULTILINE)


def read_delimited(content: bytes, sheet: str | None = None) -> tuple[list[str], pd.DataFrame, dict[str, Any]]:
    """Return the header, the rows under it indexed by line, and what else a `Table` holds."""
    text = _decode(content)
    check_shape(text.count("\n"), 1)
    filled = islice(re.finditer(r"^.*\S.*", text, re.MULTILINE), LINES_SEARCHED)
    top = {text.count("\n", 0, line.start()) + 1: line for line in filled}
    if not top:
        raise DataError("The file is empty.")
    splits = {separator: [_split(line[0], separator) for line in top.values()] for separator in _SEPARATORS}
    found = {separator: find_header(rows) for separator, rows in splits.items()}
    # Spaces cut any sentence into many cells, so they count only on the strength of known names.
    separator = max(
        found, key=lambda s: found[s][0] if s != " " else (found[s][0][0], found[s][0][1] * (found[s][0][0] > 1), -1)
    )
    position = found[separator][1]
    numbers = list(top)
    header, end = splits[separator][position], top[numbers[position]].end() + 1
    check_shape(1, sum(map(bool, header)))
    body, short = _rows(text[end:], separator, len(header[:MAX_COLUMNS]), first_line=numbers[position] + 1)
    header = header[: body.shape[1]]
    if body.shape[1] == len(header) + 1 and len(body) > 1 and body[0].is_unique and (body.iloc[:, -1] != "").all():
        header = ["", *header]  # R's write.table gives its row names no header
    return header, body, {"titles": tuple(numbers[:position]), "short": short, "separator": separator}


def _decode(content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1
    ).best()
    if match is None or "\0" in (text := str(match).rstrip("\0\x1a")):
        raise DataError("This is no table that can be read. Save it as CSV (UTF-8), xlsx or SAS xpt.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _split(line: str, separator: str) -> list[str]:
    line = line[:100_000]  # within the csv module's limit, and past any header's
    if separator == " ":
        words = re.findall(r'"[^"]*"|\S+(?: [(\[][^()\[\]]*[)\]])?', line.lstrip("#@ \t"))
        return [word.strip('"') for word in words]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _rows(text: str, separator: str, named: int, first_line: int) -> tuple[pd.DataFrame, tuple[int, ...]]:
    if "#" in text:  # a comment becomes one cell, whatever separators and quotes it holds
        text = _COMMENT.sub(lambda comment: '"' + comment[0].strip().replace('"', '""') + '"', text)
    lines = pc.split_pattern(pa.array([text.rstrip("\n")], pa.large_string()), "\n").values
    widths = _widths(lines, separator)
    if widths.max() > MAX_COLUMNS:  # spreadsheets can end each row in thousands of empty cells
        lines = pc.utf8_rtrim(lines, separator + " ")
        widths, text = _widths(lines, separator), "\n".join(lines.to_pylist())
    width = max(int(widths.max()), named)
    check_shape(len(lines), width)
    try:
        body = pd.read_csv(
            io.StringIO(separator.join(map(str, range(width))) + "\n" + (separator * (width - 1) + "\n") + text),
            sep=r"\s+" if separator == " " else separator,
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]  # the empty row keeps pandas from taking a long first row's cells for an index
    except pd.errors.ParserError:
        odd = np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2)
        where = f"line {first_line + odd[0]}: " if len(odd) else ""
        raise DataError(f'{where}A quotation mark (") is out of place or never closed. Remove it.') from None
    spans = np.ones(len(body), dtype=int)
    if '"' in text and len(body) < len(lines):
        spans += sum(cells.str.count("\n").to_numpy() for _, cells in body.items())
    offsets = np.cumsum(spans) - spans
    body = body.set_axis(range(width), axis=1).set_axis(first_line + offsets)
    cut = (widths[np.minimum(offsets, len(widths) - 1)] < named) & (spans == 1)
    return body, tuple(body.index[cut].tolist())


def _widths(lines: pa.Array, separator: str) -> np.ndarray:
    unquoted = (
        pc.replace_substring_regex(lines, r'(^|[,;\t| ])"([^"]|"")*"', r"\1q")
        if pc.any(pc.match_substring(lines, '"')).as_py()
        else lines
    )
    if separator == " ":
        return pc.count_substring_regex(unquoted, r"[^ \t]+").to_numpy()
    return pc.count_substring(unquoted, separator).to_numpy() + 1
