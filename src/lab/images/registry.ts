/** The pulling half of the OCI distribution API. Nodes use it as a mirror, and name the real host in `?ns=`. */
import { createReadStream } from "node:fs";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { type Document, mediaTypes } from "../../image/image.ts";
import { messageOf } from "../../kube/errors.ts";
import type { NamedImage } from "./shelf.ts";

export interface RegistryOptions {
  images(): Promise<readonly NamedImage[]>;
  /** Whether a name with the tag `*` answers for every tag. Off when the real image can be pulled instead. */
  readonly standIns: boolean;
  /** The name on the shelf that answers for `name`, if any, once it is there. */
  provide?(name: string): Promise<string | undefined>;
}

export function registry(options: RegistryOptions): RequestListener {
  return (request, response) => {
    serve(request, response, options).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(500).end(messageOf(error));
    });
  };
}

async function serve(request: IncomingMessage, response: ServerResponse, options: RegistryOptions): Promise<void> {
  if (request.method !== "GET" && request.method !== "HEAD") return void response.writeHead(405).end();
  const { pathname, searchParams } = new URL(request.url ?? "", "http://registry");
  if (pathname === "/v2/") return void response.end("{}");
  const [, repository, what, reference] = /^\/v2\/(.+)\/(manifests|blobs)\/([^/]+)$/.exec(pathname) ?? [];
  const images = await options.images();
  const begin = (type: string, digest: string, size: number) =>
    response.writeHead(200, { "content-type": type, "content-length": size, "docker-content-digest": digest });
  const send = (type: string, { digest, json }: Document) =>
    void begin(type, digest, Buffer.byteLength(json)).end(json);

  if (what === "manifests") {
    const source = `${searchParams.get("ns") ?? request.headers.host}/${repository}`;
    const found = reference?.includes(":")
      ? images.find(({ image }) => image.manifest.digest === reference)
      : await findTagged(source, reference ?? "", options);
    if (found) return send(mediaTypes.manifest, found.image.manifest);
  } else if (what === "blobs") {
    const config = images.find(({ image }) => image.config.digest === reference)?.image.config;
    if (config) return send(mediaTypes.config, config);
    const layer = images.flatMap(({ image }) => image.layers).find(({ digest }) => digest === reference);
    if (layer) {
      begin(mediaTypes.layer, layer.digest, layer.size);
      if (request.method === "HEAD") return void response.end();
      return pipeline(createReadStream(layer.path, { highWaterMark: 1 << 20 }), response);
    }
  }
  const code = what === "blobs" ? "BLOB_UNKNOWN" : "MANIFEST_UNKNOWN";
  response.writeHead(404, { "content-type": "application/json" }).end(JSON.stringify({ errors: [{ code }] }));
}

async function findTagged(source: string, tag: string, options: RegistryOptions): Promise<NamedImage | undefined> {
  const named = async (name = "") => (await options.images()).find(({ names }) => names.includes(name));
  return (
    (await named(`${source}:${tag}`)) ??
    (options.standIns ? await named(`${source}:*`) : undefined) ??
    named(await options.provide?.(`${source}:${tag}`))
  );
}
