"""grpcio with a handler that does nothing: the mark for a server's one-row calls."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    handlers = {"Call": grpc.unary_unary_rpc_method_handler(lambda *_: b"ok")}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", handlers)])
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
