"""A table file's bytes and text, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from weald.errors import InputError, LimitError
from weald.tables.source import Format

MAX_LINE = 2**24
Done = Callable[[], float]  # the share of the file that has been read


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[Any, Done]]:
    size = max(path.stat().st_size, 1)
    with path.open("rb") as file:
        try:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            yield stream, lambda: 1.0 if file.closed else file.tell() / size
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError("the gzip file is damaged or cut short; copy it again") from None
        except UnicodeError:
            raise InputError(
                "the text is not in the expected encoding; save it as UTF-8, or state its own, "
                "such as --encoding cp1252 or --encoding utf-16"
            ) from None


@contextmanager
def open_text(path: Path, format: Format) -> Iterator[tuple[TextIO, Done]]:
    encoding = "utf-8-sig" if format.encoding == "utf-8" else format.encoding
    with open_bytes(path) as (stream, done), io.TextIOWrapper(stream, encoding, newline="") as text:
        yield text, done


def lines(stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise LimitError(f"a line is over {MAX_LINE >> 20} MiB long; is this file a table?")
        yield line
