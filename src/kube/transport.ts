import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "./connection.ts";
import { ApiError, codeOf, messageOf } from "./errors.ts";

export interface CallOptions {
  readonly signal?: AbortSignal;
  /** For the whole call, retries included. The default is 30 s. */
  readonly timeoutMs?: number;
}

export interface Call extends CallOptions {
  readonly method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  /** False hands a 429 straight back, for calls such as evictions where it is an answer. */
  readonly retry?: boolean;
}

const maxAttempts = 8;

/** HTTP to one API server: kept-alive connections, credentials, deadlines and Retry-After. */
export class Transport {
  readonly #connection: Connection;
  #agent: Promise<http.Agent> | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** The whole body of a successful reply. */
  async text(call: Call): Promise<string> {
    const { timeoutMs = 30_000 } = call;
    // A login may take longer than any call's deadline.
    await this.#connection.credentials.current();
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    const forward = (): void => deadline.abort(call.signal?.reason);
    call.signal?.addEventListener("abort", forward);
    try {
      call.signal?.throwIfAborted();
      return await text(await this.open({ ...call, signal: deadline.signal }));
    } catch (error) {
      call.signal?.throwIfAborted();
      if (error instanceof ApiError) throw error;
      const why = messageOf(deadline.signal.reason ?? error) || String(codeOf(error));
      throw new Error(`${call.method ?? "GET"} ${this.#connection.server}${call.path}: ${why}`, { cause: error });
    } finally {
      clearTimeout(timer);
      call.signal?.removeEventListener("abort", forward);
    }
  }

  /** A successful reply, unread. It has no deadline but the call's signal. */
  async open(call: Call): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.#send(call);
      const code = response.statusCode ?? 0;
      if (code >= 200 && code < 300) return response;
      const error = refusal(code, await text(response));
      const waitSeconds = Number(response.headers["retry-after"]);
      // A write that timed out on the server may have happened, so only its caller can decide to repeat it.
      const undone = code === 429 || code === 503 || (code >= 500 && isRead(call));
      if (code === 401 && attempt === 1) this.#connection.credentials.forget();
      else if (!undone || !(waitSeconds >= 0) || call.retry === false || attempt === maxAttempts) throw error;
      else await sleep(waitSeconds * 1000 * (1 + Math.random() / 4), undefined, { signal: call.signal });
    }
  }

  close(): void {
    void this.#agent?.then((agent) => agent.destroy());
  }

  async #send(call: Call): Promise<IncomingMessage> {
    const { server, credentials, ca, serverName, insecure, headers } = this.#connection;
    const url = new URL(server.replace(/\/$/, "") + call.path);
    for (const [name, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const secure = url.protocol === "https:";
    this.#agent ??= this.#newAgent(secure);
    const { token, cert, key } = await credentials.current();
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    const options: https.RequestOptions = {
      method: call.method,
      agent: await this.#agent,
      signal: call.signal,
      ...{ ca, cert, key, servername: serverName, rejectUnauthorized: !insecure },
      headers: {
        ...headers,
        "user-agent": "amarre",
        accept: call.accept ?? "application/json",
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body && { "content-type": call.contentType ?? "application/json", "content-length": body.length }),
      },
    };
    return new Promise((resolve, reject) => {
      let answered = false;
      const request = (secure ? https : http).request(url, options, (response) => {
        answered = true;
        resolve(response);
      });
      request.on("error", (error) => {
        // The server may close an idle connection just as we take it up again.
        const stale = request.reusedSocket && ["ECONNRESET", "EPIPE"].includes(String(codeOf(error)));
        if (stale && !answered && isRead(call)) resolve(this.#send(call));
        else reject(error);
      });
      request.end(body);
    });
  }

  async #newAgent(secure: boolean): Promise<http.Agent> {
    const { proxyUrl } = this.#connection;
    if (proxyUrl) return (await import("./proxy-agent.ts")).proxyAgent(proxyUrl);
    // Idle connections go before the 60 s after which common load balancers drop them without a word.
    return new (secure ? https : http).Agent({ keepAlive: true, timeout: 50_000, maxFreeSockets: 64 });
  }
}

function isRead({ method = "GET" }: Call): boolean {
  return method === "GET";
}

function refusal(code: number, body: string): ApiError {
  let status: { reason?: string; message?: string } | null;
  try {
    status = JSON.parse(body);
  } catch {
    status = { message: `HTTP ${code}: ${body.trim().slice(0, 200)}` };
  }
  return new ApiError(code, status?.reason ?? "Unknown", status?.message ?? `HTTP ${code}`);
}
