"""Streams a table through a forest into a file."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from weald.errors import InputError
from weald.forest import Forest
from weald.scoring.scorer import ChunkReader, Request, Scored, Scorer
from weald.tables import Format, Table, write_table
from weald.tables.features import warn_of_unseen

Item = TypeVar("Item")


def score(
    forest: Forest,
    table: Any,
    output: str | os.PathLike[str],
    *,
    ray: str | None = None,
    format: Format | None = None,
    progress: Callable[[int, float], None] = lambda rows, done: None,
    **request: Any,
) -> int:
    """Write a row of answers for each row of `table`, in order, and return how many there are.

    `request` is the fields of `Request`. `ray` is the address of a cluster, or "local".
    """
    asked, source = Request(**request), Table(table, format)
    if source.path and _is_part_of(Path(output), source.path):
        raise InputError(
            f"{output} would replace or join the table that is read; name another file"
        )
    reader, scorer = ChunkReader(source, forest.schema, asked), Scorer(forest, asked)
    if ray is None:
        results = _ahead(map(scorer, _ahead(reader.chunks())))
    else:
        from weald.scoring.cluster import score_on_ray

        results = score_on_ray(ray, forest, source, asked)
    rows, unseen = 0, Counter[str]()

    def tables(results: Iterator[Scored]) -> Iterator[Any]:
        nonlocal rows
        with source.blamed():
            for scored in results:
                yield scored.table
                rows += len(scored.table)
                unseen.update(scored.unseen)
                progress(rows, scored.done)
            if not rows:
                raise InputError("the table has a header but no rows; export it again")

    with closing(results):
        write_table(output, tables(results))
    warn_of_unseen(unseen)
    return rows


def _is_part_of(output: Path, table: Path) -> bool:
    if table.is_dir():
        return output.suffix == ".parquet" and output.resolve().parent == table.resolve()
    return output.exists() and output.samefile(table)


def _ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Makes each item on another thread while the caller works on the one before."""

    def following() -> Item | None:
        return next(items, None)

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(following)
        while (item := coming.result()) is not None:
            coming = thread.submit(following)
            yield item
