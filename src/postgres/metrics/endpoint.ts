import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../kube/errors.ts";

export interface ServerCertificate {
  readonly cert: string;
  readonly key: string;
}

/** Serves `/metrics`, with or without TLS. Scrapes that overlap share one collection. */
export class MetricsEndpoint {
  readonly #address: { readonly port: number; readonly host: string | undefined };
  readonly #collect: () => Promise<string>;
  #collecting: Promise<string> | undefined;
  #open: { readonly server: Server; readonly certificate: ServerCertificate | undefined } | undefined;

  constructor(port: number, host: string | undefined, collect: () => Promise<string>) {
    this.#address = { port, host };
    this.#collect = collect;
  }

  /** Listens, or listens anew if the certificate has changed. */
  async serve(certificate: ServerCertificate | undefined): Promise<void> {
    if (this.#open && isDeepStrictEqual(this.#open.certificate, certificate)) return;
    const server = certificate ? createHttpsServer(certificate, this.#answer) : createHttpServer(this.#answer);
    server.maxConnections = 32;
    server.setTimeout(60_000);
    this.#open?.server.close().closeAllConnections();
    this.#open = undefined;
    await once(server.listen(this.#address), "listening");
    this.#open = { server, certificate };
  }

  readonly #answer: RequestListener = ({ url = "" }, response) => {
    if (url.split("?")[0] !== "/metrics") return void response.writeHead(404).end();
    this.#collecting ??= this.#collect().finally(() => {
      this.#collecting = undefined;
    });
    this.#collecting.then(
      (text) => response.writeHead(200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(text),
      (error: unknown) => response.writeHead(500).end(messageOf(error)),
    );
  };
}
