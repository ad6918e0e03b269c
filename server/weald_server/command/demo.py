"""weald demo"""

import logging
from typing import Annotated

import typer

from weald_server.command.output import say, show_table
from weald_server.settings import Settings


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the replay.")] = False,
    grpc: Annotated[str | None, typer.Option(help="Where gRPC listens.")] = None,
    http: Annotated[str | None, typer.Option(help="Where HTTP listens.")] = None,
) -> None:
    """Serve a simulated hospital, and find its three faults."""
    say("A simulated hospital, with no real patients, predicts surgery times and readmissions.")
    from weald_server import logs
    from weald_server.demo import story
    from weald_server.demo.compiling import compiling
    from weald_server.interpreter import stop_signal

    logs.to_stderr()
    logging.getLogger("weald").setLevel(logging.ERROR)  # the story tells of alarms itself
    # A run that exits at once has no use for the usual ports, which may be taken.
    usual = Settings("127.0.0.1:0", "127.0.0.1:0") if once else Settings()
    settings = Settings(grpc or usual.grpc, http or usual.http)
    with (
        compiling(lambda: say("Compiling the kernels for this CPU. Later runs skip this.")),
        story.told(settings, story.Voice(say, show_table)) as server,
    ):
        say()
        if once:
            say("Run it without --once to see this on the dashboard.")
            return
        with stop_signal() as stop:
            say(f"Dashboard: http://{server.http.address}/")
            say(f"Metrics:   http://{server.http.address}/metrics")
            say(f"A call:    {story.grpcurl(server)}")
            say("Still serving; Ctrl-C stops.")
            stop.wait()
