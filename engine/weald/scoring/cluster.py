"""Bulk scoring on Ray Data: tasks read the table's parts, and actors that hold the forest score."""

import logging
import os
import pickle
import site
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from weald.engine.threads import thread_count
from weald.errors import InputError, WealdError
from weald.forest import Forest
from weald.model import Schema
from weald.scoring.scorer import ChunkReader, Request, Scored, Scorer
from weald.tables import Table

# A row of the Ray dataset is one pickled chunk, its scores, or the refusal that ends the job. As
# data, a refusal arrives in order and reaches no worker's log.
_ITEM = "item"
_BLOCK_BYTES = 2**23
_MOST_TASKS = 2000


def score_on_ray(
    address: str, forest: Forest, table: Table, request: Request
) -> Generator[Scored, None, None]:
    if table.path is None:
        raise InputError("--ray needs a table in a file that every node can read")
    # A table in many parts is sent as it is, or every task would read the index of every file.
    reopen = partial(Table, table.path.absolute(), table.format)
    open_table = (lambda: table) if table.parts > 1 else reopen
    with _connected(address) as ray:
        context = ray.data.DataContext.get_current().copy()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = _BLOCK_BYTES
        cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
        spans = np.array_split(np.arange(table.parts), min(max(table.parts, 1), _MOST_TASKS))
        with ray.data.DataContext.current(context):
            parts = ray.data.from_items(
                [{_ITEM: pickle.dumps(span.tolist())} for span in spans],
                override_num_blocks=len(spans),
            )
            chunks = parts.map_batches(
                _read,
                fn_args=(open_table, table.path.absolute(), forest.schema, request),
                batch_size=None,
                compute=ray.data.TaskPoolStrategy(size=min(cpus, len(spans))),
                num_cpus=0,  # or else the actors could leave no CPU to feed them
            )
            scores = chunks.map_batches(
                _Worker,
                fn_constructor_args=(forest, request),
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=cpus),
                num_cpus=1,
            )
            for batch in scores.iter_batches(batch_size=None, batch_format="pyarrow"):
                for item in batch[_ITEM]:
                    if isinstance(result := pickle.loads(item.as_py()), WealdError):
                        raise result
                    yield result


def _read(
    batch: Any, open_table: Callable[[], Table], path: Path, schema: Schema, request: Request
) -> Iterator[Any]:
    try:
        reader = ChunkReader(open_table(), schema, request)
        for part in (part for item in batch[_ITEM] for part in pickle.loads(item)):
            yield from map(_packed, reader.chunks(part))
    except WealdError as error:
        yield _packed(error if path.exists() else _unshared(path))


def _unshared(path: Path) -> InputError:
    return InputError(f"a node cannot see {path}; put the table on storage that all nodes mount")


class _Worker:
    def __init__(self, forest: Forest, request: Request) -> None:
        os.environ["WEALD_THREADS"] = "1"  # Ray gave it one CPU
        thread_count.cache_clear()
        self._scorer = Scorer(forest, request)

    def __call__(self, batch: Any) -> Iterator[Any]:
        for chunk in map(pickle.loads, batch[_ITEM]):
            try:
                yield _packed(chunk if isinstance(chunk, WealdError) else self._scorer(chunk))
            except WealdError as error:
                yield _packed(error)


def _packed(item: object) -> Any:
    return pa.table({_ITEM: pa.array([pickle.dumps(item)], pa.large_binary())})


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    if find_spec("ray") is None:
        raise InputError(
            "--ray needs Ray; install it from Weald's source with: pip install '.[ray]'"
        )
    with _private_ray() if address == "local" else _environment({}) as local:
        import ray
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        if ray.is_initialized():  # the caller's own connection
            yield ray
            return
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
        except (ConnectionError, ValueError):
            raise InputError(
                f"there is no Ray cluster at {address}; give its head's HOST:PORT, auto or local"
            ) from None
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def _private_ray() -> Iterator[dict[str, Any]]:
    """Arguments of `ray.init` for a Ray that uses only loopback. Import Ray inside the block."""
    with tempfile.TemporaryDirectory() as home:
        # Even with statistics off, Ray asks the clouds' metadata addresses where it is running,
        # unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # or else any other busy program starves the workers
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback
        }
        with _environment(variables):
            yield {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[dict[str, Any]]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield {}
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
