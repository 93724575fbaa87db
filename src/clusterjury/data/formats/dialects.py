"""How a text file parts its cells."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from clusterjury.data.formats.layout import Row
from clusterjury.data.limits import MAX_CELL_BYTES
from clusterjury.runtime.errors import InputError

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 100
_JUDGED_LINES = 14
"""So few that the header counts for much, and more than most titles take."""
_QUOTED = re.compile(r'"(?<![^,;\t|\n]")(?:[^"]++|"")*+(?:"(?![^,;\t|\r\n])|\Z)')
"""A whole cell in quotes, whose text says nothing of the dialect."""
_NUMBER = r"(?:[-+]?\.?\d[\d.eE+-]*|NaN?|nan|\?)"
_SPACED = re.compile(rf"(?:\S+ +)??{_NUMBER}(?: +{_NUMBER})+(?: +[^\s,;|]+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    quote: str = '"'
    escape: str | None = None

    def rows(self, data: bytes) -> Iterator[tuple[int, Row]]:
        """Each row that is not a blank line, with the number of its last line."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        ended = []

        def feed() -> Iterator[str]:
            yield from (line.strip() + "\n" for line in lines) if self.separator == " " else lines
            ended.append(True)

        reader = csv.reader(
            feed(),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
        )
        previous = 0
        try:
            for row in reader:
                if ended:
                    raise InputError(f"a quote in line {previous + 1:,} is never closed. Close it.")
                previous = reader.line_num
                if row:
                    yield previous, row
        except csv.Error as error:
            raise InputError(
                f"line {previous + 1:,} has a cell of over {MAX_CELL_BYTES >> 20} MB. "
                "Shorten it, or close its quote."
            ) from error


def with_dialect(data: bytes) -> tuple[bytes, Dialect]:
    """The text, and how to read it. Files that are not CSV come first, since CleverCSV would
    take them for it.
    """
    if stated := re.match(rb'"?sep=([^\w\r\n"])"?\s*?(\r\n?|\n)', data):
        return b"\n" + data[stated.end() :], Dialect(stated[1].decode())
    lines = _first_lines(data)
    if all(re.fullmatch(r"\w+(::[\w.]+)+", line) for line in lines):  # As in MovieLens.
        return data.replace(b"::", b"\t"), Dialect("\t")
    if " " in lines[0].strip() and _SPACED.fullmatch(lines[-1].strip()) and "," not in lines[0]:
        return data, Dialect(" ")
    is_list = len(lines) > 2 and lines[0].isidentifier()
    if (
        is_list
        and any("," in line for line in lines)
        and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    ):
        return data, Dialect(";")  # One column, with decimal commas.
    if "\t" in lines[0] and _has_bare_quotes(data):
        return data, Dialect("\t", "")
    return data, _csv_dialect(lines)


def _first_lines(data: bytes) -> list[str]:
    text = _QUOTED.sub('"x"', data[:_SAMPLE_BYTES].decode(errors="ignore").replace("\0", ""))
    lines = [line for line in text.splitlines() if line.strip() and line[0] not in "#%"]
    is_cut = len(data) > _SAMPLE_BYTES and len(lines) > 2
    return lines[: len(lines) - is_cut][:_SAMPLE_LINES] or [""]


def _has_bare_quotes(data: bytes) -> bool:
    """Whether each line is a row of tabs, and a cell opens with a quote but does not end in one."""
    opens = b'"' in data and re.search(rb'(?m)(?:^|\t)"(?:[^\t\n]*[^"\t\r\n])?(?:\t|\r?$)', data)
    return bool(opens) and len({line.count(b"\t") for line in data.splitlines() if line}) == 1


def _csv_dialect(lines: list[str]) -> Dialect:
    sample = "\n".join(lines[:_JUDGED_LINES]) + "\n"
    usual = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(usual) < 2 and not re.search(r"""(?m)\\"|(?:^|[,;\t|] ?)'.*'(?:$|[,;\t|])""", sample):
        return Dialect(*usual)  # There is nothing to choose, and the import is slow.
    import clevercsv

    found = clevercsv.Detector().detect(sample, delimiters=usual or [","])
    if not (found and found.delimiter):
        return Dialect()
    # A sample without quotes says nothing of the rest.
    quote = "'" if found.quotechar == "'" else '"'
    return Dialect(found.delimiter, quote, "\\" if found.escapechar == "\\" else None)
