import { mkdtemp, readdir, rename, rm, stat, statfs, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { exists, flush, unlessMissing } from "../../kube/files.ts";
import { fromBytes } from "../../kube/quantity.ts";
import { Turns } from "../../kube/turns.ts";
import { VolumeError } from "../volume-error.ts";
import { diskFile, prepareLayout, volumeFolder } from "./layout.ts";
import { type RunProgram, runProgram } from "./program.ts";

const mebibyte = 2 ** 20;
const gibibyte = 2 ** 30;

/** A volume while one operation has it to itself. */
export interface HeldVolume {
  readonly id: string;
  readonly folder: string;
  readonly file: string;
}

/** The volumes of one node, each a file that holds an XFS filesystem. Every operation can be repeated. */
export class DiskStore {
  readonly run: RunProgram;
  readonly #root: string;
  readonly #volumes = new Turns();
  readonly #space = new Turns();

  private constructor(root: string, run: RunProgram) {
    this.#root = root;
    this.run = run;
  }

  static async open(root: string, run = runProgram): Promise<DiskStore> {
    await prepareLayout(root);
    return new DiskStore(root, run);
  }

  /** Runs `operation` once every earlier one on this volume has ended. */
  async hold<T>(id: string, operation: (volume: HeldVolume) => Promise<T>): Promise<T> {
    const folder = volumeFolder(this.#root, id);
    return this.#volumes.take(id, () => operation({ id, folder, file: join(folder, diskFile) }));
  }

  ids(): Promise<string[]> {
    return readdir(join(this.#root, "volumes"));
  }

  /** The volume's size in bytes, when it is here. */
  async sizeOf(id: string): Promise<number | undefined> {
    return (await unlessMissing(stat(join(volumeFolder(this.#root, id), diskFile))))?.size;
  }

  /** Makes the volume unless it is here, and gives its size. Only a file that this call made is ever formatted. */
  create(id: string, sizeBytes: number, claim: string): Promise<number> {
    return this.hold(id, async ({ folder, file }) => {
      if (!(await exists(folder))) {
        await this.#inScratch(async (draft) => {
          const disk = join(draft, diskFile);
          await this.#reserve(disk, sizeBytes);
          // -K keeps the reservation, which a discard would undo. Sectors of 4 KiB suit every host disk.
          await this.run("mkfs.xfs", ["-q", "-K", "-s", "size=4096", disk]);
          await writeFile(join(draft, "claim"), `${claim}\n`, { flush: true });
          await flush(disk);
          await flush(draft);
          await rename(draft, folder);
        });
      }
      await flush(dirname(folder));
      return (await stat(file)).size;
    });
  }

  erase(id: string): Promise<void> {
    return this.hold(id, async (volume) => {
      const [device] = await this.devicesOf(volume);
      if (device) throw new VolumeError("InUse", `volume ${id} is still mounted, through ${device}`);
      // Removal in place could be cut short, and leave a folder that looks like a volume.
      const doomed = join(this.#root, "scratch", id);
      await unlessMissing(rename(volume.folder, doomed));
      await rm(doomed, { recursive: true, force: true });
      await flush(dirname(volume.folder));
    });
  }

  /** The loop devices on the volume's file, matched by inode: their recorded paths belong to containers long gone. */
  async devicesOf({ file }: HeldVolume): Promise<string[]> {
    if (!(await exists(file))) return [];
    const listed = await this.run("losetup", ["--list", "--noheadings", "--output", "NAME", "--associated", file]);
    return listed.split(/\s+/).filter(Boolean);
  }

  /** What a new volume may take. Part of the disk is left to the node's images and logs. */
  async roomBytes(): Promise<number> {
    const { bsize, blocks, bavail } = await statfs(this.#root);
    const keptBytes = Math.min(0.15 * blocks * bsize, 5 * gibibyte);
    return Math.max(0, Math.floor((bavail * bsize - keptBytes) / mebibyte) * mebibyte);
  }

  /** A sparse file would turn a full host disk into I/O errors inside every volume, so all blocks are taken now. */
  #reserve(file: string, sizeBytes: number): Promise<void> {
    return this.#space.take("", async () => {
      const room = await this.roomBytes();
      if (sizeBytes > room) {
        // A figure that moved with every log line would make each retry a new Event.
        const about = fromBytes(room < gibibyte ? room : room - (room % gibibyte));
        throw new VolumeError("NoRoom", `${this.#root} has room for ${about}, not ${fromBytes(sizeBytes)}`);
      }
      await this.run("fallocate", ["--length", String(sizeBytes), file]);
    });
  }

  async #inScratch(work: (folder: string) => Promise<void>): Promise<void> {
    const folder = await mkdtemp(join(this.#root, "scratch", "new."));
    try {
      await work(folder);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }
}
