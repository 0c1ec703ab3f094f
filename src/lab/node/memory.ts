import { NoRoom } from "../machines.ts";

const mebibyte = 2 ** 20;
/** What an idle node comes to, with the volume driver's pod. */
const nodeBytes = 256 * mebibyte;
const growthMs = 30_000;
/** For the user's own programs. */
const spareBytes = 256 * mebibyte;

/** Returns a function that admits one more node or throws `NoRoom`. Those that are still growing count in full. */
export function memoryGuard(availableBytes: () => number, nowMs: () => number): () => void {
  let admittedMs: number[] = [];
  return () => {
    admittedMs = admittedMs.filter((time) => nowMs() - time < growthMs);
    const leftBytes = Math.max(0, availableBytes() - admittedMs.length * nodeBytes);
    if (leftBytes < nodeBytes + spareBytes)
      throw new NoRoom(`this host has ${Math.floor(leftBytes / mebibyte)} MiB of memory left, too little for a node`);
    admittedMs.push(nowMs());
  };
}
