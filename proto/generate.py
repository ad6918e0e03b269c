"""Writes the Python stubs, or with --check fails if they are stale. Run it by `make stubs`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
STUBS = PROTO.parent / "clients/python/weald_client/v1"
PLUGINS = Path(sys.executable).parent


def protoc(*arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", *arguments], check=True
    )


def generate() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as out:
        protoc(
            f"--plugin={PLUGINS}/protoc-gen-mypy",
            f"--python_out={out}",
            f"--mypy_out=quiet:{out}",
            *map(str, sorted(PROTO.glob("weald/v1/*.proto"))),
        )
        protoc(
            f"--plugin={PLUGINS}/protoc-gen-mypy_grpc",
            f"--grpc_python_out={out}",
            f"--mypy_grpc_out=quiet:{out}",
            str(PROTO / "weald/v1/service.proto"),
        )
        return {path.name: relocated(path.read_text()) for path in Path(out, "weald/v1").iterdir()}


def relocated(code: str) -> str:
    """protoc names modules after the proto package, and `weald` is the library's name."""
    return re.sub(r"\bweald(\.v1(?: import|\.\w+_pb2))", r"weald_client\1", code)


def main() -> None:
    fresh = generate()
    present = {path.name: path.read_text() for path in STUBS.glob("*_pb2*")}
    if "--check" in sys.argv:
        sys.exit(None if fresh == present else "the stubs are stale; run `make stubs`")
    for name in present.keys() - fresh.keys():
        (STUBS / name).unlink()
    for name, code in fresh.items():
        if code != present.get(name):
            (STUBS / name).write_text(code)


if __name__ == "__main__":
    main()
