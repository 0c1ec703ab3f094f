import type { Writing } from "./bucket.ts";
import type { Folder } from "./folder.ts";

/** A WAL segment of the usual size fits in one, also when gzip has made it larger. */
const usualPartBytes = 2 ** 24 + 2 ** 16;
/** S3 takes 10,000. The rest is room for data that grows meanwhile. */
const plannedParts = 5000;
const mostInFlight = 2;

/** Left to the collector, spent parts would pile up past a small pod's memory limit. */
const spare: WeakRef<Buffer>[] = [];

function borrow(bytes: number): Buffer {
  for (let kept = spare.pop(); kept; kept = spare.pop()) {
    const buffer = kept.deref();
    if (buffer?.length === bytes) return buffer;
  }
  return Buffer.allocUnsafeSlow(bytes);
}

export interface Uploading extends Writing {
  /** At most about this many bytes will come. */
  readonly roughBytes?: number;
}

/** Streams an object into the store. It appears whole or not at all. False if its key is taken. */
export async function upload(
  folder: Folder,
  key: string,
  source: AsyncIterable<Buffer>,
  { roughBytes = 0, ...writing }: Uploading,
  signal: AbortSignal,
): Promise<boolean> {
  const partBytes = Math.max(usualPartBytes, Math.ceil(roughBytes / plannedParts));
  let [buffer, filled, count] = [borrow(partBytes), 0, 0];
  let parts: Awaited<ReturnType<Folder["begin"]>> | undefined;
  const inFlight = new Set<Promise<void>>();
  const failures: unknown[] = [];

  async function send(): Promise<void> {
    parts ??= await folder.begin(key, writing, signal);
    const sent = buffer;
    const sending: Promise<void> = parts
      .add(++count, sent.subarray(0, filled))
      .then(
        () => void spare.push(new WeakRef(sent)),
        (error: unknown) => void failures.push(error),
      )
      .finally(() => inFlight.delete(sending));
    inFlight.add(sending);
    while (inFlight.size > mostInFlight) await Promise.race(inFlight);
    if (failures.length > 0) throw failures[0];
  }

  try {
    for await (const chunk of source) {
      for (let offset = 0; offset < chunk.length; ) {
        if (filled === partBytes) {
          await send();
          [buffer, filled] = [borrow(partBytes), 0];
        }
        const copied = chunk.copy(buffer, filled, offset);
        [filled, offset] = [filled + copied, offset + copied];
      }
    }
    if (parts) await send();
  } finally {
    await Promise.all(inFlight);
  }
  if (failures.length > 0) throw failures[0];
  if (parts) return parts.finish(count);
  const written = await folder.put(key, buffer.subarray(0, filled), writing, signal);
  spare.push(new WeakRef(buffer));
  return written;
}
