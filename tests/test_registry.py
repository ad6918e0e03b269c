import subprocess
import sys

import pytest

import weald
from tests.forests import random_model
from weald.errors import InputError
from weald.registry import Registry
from weald.rollout import Rollouts

FOREST = weald.Forest(random_model(0, [3]))
PUBLISHER = """
import sys, weald
forest = weald.load(sys.argv[1], "m")
print(flush=True)
sys.stdin.read()
print(*(weald.publish(sys.argv[1], "m", forest) for _ in range(10)))
"""


def test_concurrent_publishers_get_distinct_numbers(tmp_path):
    weald.publish(tmp_path, "m", FOREST)
    command, pipe = [sys.executable, "-c", PUBLISHER, tmp_path], subprocess.PIPE
    jobs = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(3)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.close()
    numbers = [int(word) for job in jobs for word in job.stdout.read().split()]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert sorted(numbers) == Registry(tmp_path).versions("m")[1:] == list(range(2, 32))


def test_a_removed_number_is_not_reused(tmp_path):
    for _ in range(2):
        weald.publish(tmp_path, "m", FOREST)
    rollouts = Rollouts(Registry(tmp_path), "m")
    rollouts.promote(1)
    rollouts.remove(2)
    assert weald.publish(tmp_path, "m", FOREST) == 3


@pytest.mark.parametrize("name", ["", ".", "..", "../m", "a/b", "a\\b", "m\n", "m\0", "m" * 200])
def test_a_name_cannot_escape(tmp_path, name):
    with pytest.raises(InputError, match="a model name is"):
        weald.publish(tmp_path / "registry", name, FOREST)
    assert not list(tmp_path.iterdir())
