import { get as getHttp } from "node:http";
import { get as getHttps, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";

/** Each series of a pod's `/metrics`, as written, with its value. */
export async function scrape(
  pod: { host: string; metricsPort: number },
  tls?: RequestOptions,
): Promise<Record<string, number>> {
  const options = { host: pod.host, port: pod.metricsPort, path: "/metrics", agent: false, ...tls };
  const body = await new Promise<string>((resolve, reject) => {
    (tls ? getHttps : getHttp)(options, (response) => resolve(text(response))).on("error", reject);
  });
  const samples = body.split("\n").filter((line) => line && !line.startsWith("#"));
  return Object.fromEntries(
    samples.map((line) => {
      const [, series, value] = /^(\w+(?:\{.*\})?) (\S+)$/.exec(line) ?? [];
      if (!series) throw new Error(`not a sample: ${line}`);
      return [series, Number(value)];
    }),
  );
}
