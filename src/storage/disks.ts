import type { Origin } from "./disk/store.ts";

export interface Taken {
  readonly sizeBytes: number;
  readonly takenAt: string;
}

/** Where one node keeps its volumes and their snapshots. Every operation can be repeated. */
export interface Disks {
  /** Makes the volume unless it is there, and gives its size. */
  create(id: string, sizeBytes: number, claim: string, origin?: Origin): Promise<number>;
  sizeOf(id: string): Promise<number | undefined>;
  /** Makes it at least this large, and gives its size. */
  grow(id: string, sizeBytes: number): Promise<number>;
  erase(id: string): Promise<void>;
  /** What a new volume may take. */
  roomBytes(): Promise<number>;
  takeSnapshot(id: string, volume: string, maxFreezeSeconds: number, signal: AbortSignal): Promise<void>;
  findSnapshot(id: string): Promise<Taken | undefined>;
  eraseSnapshot(id: string): Promise<void>;
}
