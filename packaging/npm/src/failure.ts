// Sorts whatever the MCP SDK throws by what it says about the request's fate.

import { ProtocolError, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client";
import { Predicate } from "effect";

export interface Failure {
  /**
   * - `refused`: the server answered with an error.
   * - `unreached`: it certainly did not act.
   * - `lost`: it may have acted.
   * - `garbled`: it answered with something that does not decode.
   */
  readonly kind: "refused" | "unreached" | "lost" | "garbled";
  readonly detail: string;
  /** A refusal's JSON-RPC code and data. */
  readonly code?: number;
  readonly data?: Readonly<Record<string, unknown>>;
}

/** The JSON-RPC code with which our transport reports a reply that broke off. */
export const BROKEN_OFF = -32000;

const TURNED_AWAY = new Set([400, 401, 403, 404, 405]);
const NEVER_CONNECTED = new Set<unknown>([
  "ECONNREFUSED",
  "ENOTFOUND",
  "EAI_AGAIN",
  "UND_ERR_CONNECT_TIMEOUT",
]);

export function toFailure(error: unknown): Failure {
  const causes = causesOf(error);
  const detail = causes.at(-1)?.message || causes[0]?.message || String(error);
  if (error instanceof ProtocolError && error.code !== BROKEN_OFF) {
    return {
      kind: "refused",
      detail,
      code: error.code,
      data: Predicate.isRecord(error.data) ? error.data : {},
    };
  }
  if (error instanceof SdkHttpError) {
    if (error.status === 413)
      return { kind: "refused", detail, data: { reason: "content-invalid" } };
    return { kind: TURNED_AWAY.has(error.status) ? "unreached" : "lost", detail };
  }
  if (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult) {
    return { kind: "garbled", detail };
  }
  const isUnreached = causes.some((cause) => "code" in cause && NEVER_CONNECTED.has(cause.code));
  return { kind: isUnreached ? "unreached" : "lost", detail };
}

/** `fetch` says only "fetch failed", and keeps the reason in `cause`. */
const causesOf = (error: unknown): Error[] =>
  error instanceof Error ? [error, ...causesOf(error.cause)] : [];
