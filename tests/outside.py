"""Files and programs from outside the project. Without them a test skips, or fails in CI."""

import os
import shutil
from pathlib import Path

import pytest


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared_file(relative):
    """A file such as "data/spam.csv" or "models/xgb_ruby.json"."""
    root = os.environ.get("WEALD_TEST_DATA")
    if not root or not (Path(root) / relative).exists():
        lacking(f"set WEALD_TEST_DATA to a directory that holds {relative}")
    return Path(root) / relative


def program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")
