"""Writes the Python stubs, or with --check fails if they are stale. Run it by `make stubs`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
# Each folder of proto files, and where its stubs go.
STUBS = {
    "weald/v1": PROTO.parent / "clients/python/weald_client/v1",
    "weald/inference/v1": PROTO.parent / "server/weald_server/inference",
}
PLUGINS = Path(sys.executable).parent


def protoc(*arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", *arguments], check=True
    )


def generate() -> dict[Path, str]:
    with tempfile.TemporaryDirectory() as out:
        protoc(
            f"--plugin={PLUGINS}/protoc-gen-mypy",
            f"--python_out={out}",
            f"--mypy_out=quiet:{out}",
            *map(str, sorted(PROTO.rglob("*.proto"))),
        )
        protoc(
            f"--plugin={PLUGINS}/protoc-gen-mypy_grpc",
            f"--grpc_python_out={out}",
            f"--mypy_grpc_out=quiet:{out}",
            str(PROTO / "weald/v1/service.proto"),
        )
        return {
            home / path.name: relocated(path.read_text())
            for folder, home in STUBS.items()
            for path in Path(out, folder).iterdir()
        }


def relocated(code: str) -> str:
    """protoc names modules after the proto package, and `weald` is the library's name."""
    return re.sub(r"\bweald(\.v1(?: import|\.\w+_pb2))", r"weald_client\1", code)


def main() -> None:
    fresh = generate()
    present = {path: path.read_text() for home in STUBS.values() for path in home.glob("*_pb2*")}
    if "--check" in sys.argv:
        sys.exit(None if fresh == present else "the stubs are stale; run `make stubs`")
    for path in present.keys() - fresh.keys():
        path.unlink()
    for path, code in fresh.items():
        if code != present.get(path):
            path.write_text(code)


if __name__ == "__main__":
    main()
