"""A damaged file is refused with its path and the reason, or else is a forest that scores."""

import hashlib
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.forests import random_model, reference_leaves
from weald import Forest
from weald.errors import InputError, InvalidModelError
from weald.model import file

CONTENT = file.to_bytes(random_model(0, [6, 0, 3], numbers=2, categories=(9,)))
BODY = msgpack.unpackb(CONTENT)[3]


def sealed(body, number=file.FORMAT):
    return msgpack.packb([file.MAGIC, number, hashlib.sha256(body).digest(), body])


def with_first(name, value):
    plain = msgpack.unpackb(BODY)
    array = plain["trees"][name]
    array["data"] = value.to_bytes(4, "little") + array["data"][4:]
    return sealed(msgpack.packb(plain))


DAMAGED = {
    "not a Weald model": b"",
    "truncated": CONTENT[:-9],
    "checksum": CONTENT[:-1] + b"?",
    "upgrade Weald": sealed(BODY, file.FORMAT + 1),
    "cycle": with_first("children", 0),
    "feature is out of range": with_first("feature", 99),
}


@pytest.mark.parametrize("reason", DAMAGED)
def test_refusals(tmp_path, reason):
    path = tmp_path / "1.weald"
    path.write_bytes(DAMAGED[reason])
    with pytest.raises(InvalidModelError, match=rf"1\.weald: .*{reason}"):
        file.read(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=600)
@given(st.integers(0, 2**32))
def test_a_mutated_file_is_refused_or_scores(seed):
    rng, body = np.random.default_rng(seed), bytearray(BODY)
    for _ in range(rng.integers(1, 3)):
        body[rng.integers(len(body))] = rng.choice([0, 1, 127, 192, 255, rng.integers(256)])
    with suppress(InvalidModelError, InputError):
        forest = Forest(file.from_bytes(sealed(bytes(body))))
        rows = forest.encode(rng.integers(-2, 12, (20, len(forest.schema.features))) / 2)
        assert (forest.leaf_indices(rows) == reference_leaves(forest.model, rows.values)).all()
        assert len(forest.predict(rows)) == 20
