import type { SecureClientSessionOptions } from "node:http2";

import { type Client, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { ForestService } from "./generated/weald/v1/service_pb.js";

export { Code, ConnectError } from "@connectrpc/connect";
export { matrix, read } from "./arrays.js";
export { ForestService };

export interface Options {
  token?: string;
  /** For an https address: `ca`, and for mutual TLS `cert` and `key`. */
  tls?: SecureClientSessionOptions;
  /** For each call that does not give its own. */
  timeoutMs?: number;
}

/** A client with every RPC of the service, for an address such as "http://127.0.0.1:8500". */
export function connect(address: string, options: Options = {}): Client<typeof ForestService> {
  const { token, tls, timeoutMs = 60_000 } = options;
  const authorize: Interceptor = (next) => (request) => {
    request.header.set("authorization", `Bearer ${token?.trim()}`);
    return next(request);
  };
  return createClient(
    ForestService,
    createGrpcTransport({
      baseUrl: address,
      nodeOptions: tls,
      defaultTimeoutMs: timeoutMs,
      interceptors: token ? [authorize] : [],
    }),
  );
}
