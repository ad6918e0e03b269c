"""One call: the version that answers it, its rows and its limits."""

from typing import TYPE_CHECKING, Any, Protocol

from weald.engine.encoder import Rows
from weald.errors import LimitError
from weald.forest import Forest
from weald_client.rows import count_rows, read_rows
from weald_client.v1 import data_pb2 as data
from weald_server.core.served import Served
from weald_server.settings import MIB

if TYPE_CHECKING:
    from weald_server.core.core import Core

# Memory that a call may fill on its way to a reply, in multiples of the largest message.
_WORKING_MESSAGES = 4
# What an element costs in a reply that is written out, against 8 bytes packed.
_READABLE_BYTES = 128


class Addressed(Protocol):
    @property
    def model(self) -> str: ...
    @property
    def version(self) -> str: ...


class Call:
    """What a handler works with. It notes what the call used, for the metrics."""

    __slots__ = ("core", "name", "rows", "served", "shadow", "test")

    def __init__(self, core: "Core") -> None:
        self.core = core
        self.name = ""  # only ever a name that the registry holds, since it labels series
        self.rows = 0
        self.served: Served | None = None
        self.shadow: Served | None = None
        self.test = False  # its rows are not the model's traffic

    def serve(self, request: Addressed) -> Served:
        """The version that answers."""
        return self.serve_version(request.model, request.version)

    def serve_version(self, name: str, version: str) -> Served:
        catalog = self.core.catalog
        route = catalog.route(name)
        self.name = name
        self.served = served = catalog.pick(name, route, version)
        if served is route.live:
            self.shadow = route.shadow
        return served

    def read(self, forest: Forest, rows: data.Rows) -> Any:
        """A message's rows, within the limits, as `Forest.encode` takes them."""
        schema = forest.schema
        self.admit(forest, count_rows(rows))
        return read_rows(rows, schema.names, schema.naming != "generated")

    def encode(self, forest: Forest, rows: data.Rows) -> Rows:
        """A message's rows, checked against the schema."""
        return forest.encode(self.read(forest, rows))

    def admit(self, forest: Forest, rows: int) -> None:
        """Count rows, unless they are too many."""
        most = self.core.settings.max_rows
        if rows > most:
            raise LimitError(f"the call has {rows:,} rows; send at most {most:,} at a time")
        self.limit_memory(rows, 8 * (len(forest.schema.features) + forest.model.trees.outputs))
        self.rows += rows

    def limit_reply(self, rows: int, row_elements: int, readable: bool = False) -> None:
        """Refuse, before any work, a reply of `row_elements` numbers a row that would not fit."""
        most = self.core.settings.max_message_mib
        _limit("reply", rows, row_elements * (_READABLE_BYTES if readable else 8), most)

    def limit_memory(self, rows: int, row_bytes: int) -> None:
        """Refuse, before any work, a call that would fill too much memory along the way."""
        _limit("work", rows, row_bytes, _WORKING_MESSAGES * self.core.settings.max_message_mib)


def _limit(what: str, rows: int, row_bytes: int, most_mib: int) -> None:
    if rows * row_bytes > most_mib * MIB:
        raise LimitError(
            f"the {what} would take over {most_mib:,} MiB; "
            f"send at most {most_mib * MIB // row_bytes:,} rows at a time"
        )
