"""Tables as spreadsheets save them: any common separator, a title above the header, empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from agent_dlc.errors import InputError
from agent_dlc.files.documents import Document
from agent_dlc.files.text import read_text
from agent_dlc.runtime.limits import Limit

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3}){1,2}([.,]\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def read_table(path: Path, needs: Collection[str], limit: Limit | None = None) -> list[Document]:
    """The rows under the first line that has every needed column. Each maps a column to its text, if it has any."""
    text = read_text(path, limit)
    headers = [(found, separator) for separator in _SEPARATORS if (found := _header(text, separator, needs))]
    if not headers:
        raise InputError(f"{path}: found no header row with the column {' and '.join(map(repr, needs))}")
    (header_line, columns), separator = max(headers, key=lambda header: len(header[0][1]))
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path}:{header_line}: two columns are named {twice[0]!r}")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            if reader.line_num > header_line and [column_name(cell) for cell in cells] != columns:
                rows.append(_row(Document(path, cells, reader.line_num), columns))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: broken table: {error}") from None
    _check_points(rows)
    return [row for row in rows if row.data]


def _header(text: str, separator: str, needs: Collection[str]) -> tuple[int, list[str]] | None:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            columns = [column_name(cell) for cell in cells]
            if set(needs) <= set(columns):
                return reader.line_num, columns
    except csv.Error:
        pass  # Not this separator.
    return None


def _row(line: Document, columns: list[str]) -> Document:
    cells = [cell.strip() for cell in line.data]
    if any(cells[len(columns) :]):
        raise line.error(f"{len(cells)} cells under {len(columns)} columns; put quotes around a cell with a separator")
    row = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
    return Document(line.path, row, line.line)


def _check_points(rows: list[Document]) -> None:
    """In a table with decimal commas, 1.200 may be twelve hundred."""
    cells = [(row, column, cell) for row in rows for column, cell in row.data.items()]
    if any(re.fullmatch(r"[+-]?\d+,(\d{1,2}|\d{4,})", cell) for _, _, cell in cells):
        for row, column, cell in cells:
            if re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", cell):
                raise row.error(f"{column} is {cell!r} in a table with decimal commas; write it with no point")


def cell_value(row: Document, column: str) -> bool | int | float | str:
    """The cell as a number or a truth value where it is one. A decimal comma is read unless it is ambiguous."""
    cell: str = row.data[column]
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    plain = unicodedata.normalize("NFKC", cell)
    digits = plain.replace(" ", "") if _SPACED.fullmatch(plain) else plain.removesuffix("%").strip()
    if not _NUMBER.fullmatch(digits) or re.fullmatch(r"0\d+|\d{19,}", digits):
        return cell
    if _THOUSANDS_OR_DECIMALS.fullmatch(digits):
        thousands, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise row.error(f"{column} is {cell!r}, which may mean {thousands} or {decimal}; write one of those")
    if plain.endswith("%"):
        return float(digits.replace(",", ".")) / 100
    whole = re.fullmatch(r"([+-]?\d+)([.,]0*)?", digits)
    return int(whole[1]) if whole else float(digits.replace(",", "."))
