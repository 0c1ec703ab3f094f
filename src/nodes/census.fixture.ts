import { watch } from "../kube/watch.ts";
import { eventually } from "../testing/eventually.ts";

/** Counts, after every change, the objects that pass the test and are not being deleted. The result ends it. */
export async function census(client, kind, labelSelector, passes = (_object) => true) {
  const stopping = new AbortController();
  const counts: number[] = [];
  const watching = (async () => {
    const counted = new Set();
    for await (const event of watch(client, kind, { labelSelector, signal: stopping.signal })) {
      if (event.type === "listed") counted.clear();
      for (const object of event.objects ?? (event.object ? [event.object] : [])) {
        const counts = event.type !== "deleted" && !object.metadata.deletionTimestamp && passes(object);
        counted[counts ? "add" : "delete"](object.metadata.uid);
      }
      if (event.type !== "failed") counts.push(counted.size);
    }
  })();
  await eventually("the watch", () => counts.length > 0);
  return async () => {
    stopping.abort();
    await watching;
    return { fewest: Math.min(...counts), most: Math.max(...counts) };
  };
}
