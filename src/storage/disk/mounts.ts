import { mkdir, rmdir, statfs } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../kube/errors.ts";
import { exists, unlessMissing } from "../../kube/files.ts";
import { VolumeError } from "../volume-error.ts";
import { mount, mountVolume, unmount } from "./mount.ts";
import { type Mount, mountAt, mountTable } from "./mount-table.ts";
import { type DiskStore, type HeldVolume, requirePresent } from "./store.ts";

export interface Usage {
  readonly total: number;
  readonly used: number;
  readonly available: number;
}

/** Mounts volumes. The kernel's mount table is the only state, so a restart forgets nothing. */
export class Mounts {
  readonly #store: DiskStore;
  readonly #warn: (message: string) => void;

  constructor(store: DiskStore, warn: (message: string) => void) {
    this.#store = store;
    this.#warn = warn;
  }

  /** Mounts the volume's filesystem, once for the node. */
  stage(id: string, path: string, options: readonly string[]): Promise<void> {
    return this.#store.hold(id, async (volume) => {
      await requirePresent(volume);
      if (!(await this.#ownMountAt(volume, path))) {
        if (this.#store.isShared) await this.#requireUnusedElsewhere(volume);
        await mountVolume(this.#store.run, volume, path, options);
      }
      for (const device of await this.#store.devicesOf(volume)) {
        await this.#store.run("losetup", ["--direct-io=on", device]).catch((error: unknown) => {
          this.#warn(`volume ${id} is cached twice, since the node's disk refuses direct I/O: ${messageOf(error)}`);
        });
      }
    });
  }

  unstage(id: string, path: string): Promise<void> {
    return this.#store.hold(id, async (volume) => {
      await this.#unmount(viewOf(volume));
      await this.#release(volume, path);
    });
  }

  /** Shows the staged filesystem at a pod's path. */
  publish(id: string, stagedAt: string, path: string, readOnly: boolean): Promise<void> {
    return this.#store.hold(id, async (volume) => {
      await requirePresent(volume);
      const staged = await this.#ownMountAt(volume, stagedAt);
      // Binding the bare folder would let the pod write to the node's disk and believe its data safe.
      if (!staged) throw new VolumeError("NotStaged", `volume ${id} is not mounted at ${stagedAt}`);
      const published = await this.#ownMountAt(volume, path);
      if (published) {
        if (published.readOnly === (readOnly || staged.readOnly)) return;
        const mode = published.readOnly ? "read-only" : "writable";
        throw new VolumeError("Occupied", `volume ${id} is already mounted ${mode} at ${path}`);
      }
      await mkdir(path, { recursive: true, mode: 0o750 });
      if (readOnly) await this.#bindReadOnly(stagedAt, viewOf(volume), path);
      else await this.#mount(["--bind", stagedAt, path]);
    });
  }

  unpublish(id: string, path: string): Promise<void> {
    return this.#store.hold(id, async (volume) => {
      await this.#release(volume, path);
      await unlessMissing(rmdir(path));
    });
  }

  usage(id: string, path: string): Promise<{ readonly bytes: Usage; readonly inodes: Usage }> {
    return this.#store.hold(id, async (volume) => {
      await requirePresent(volume);
      if (!(await this.#ownMountAt(volume, path))) {
        throw new VolumeError("Missing", `volume ${id} is not mounted at ${path}`);
      }
      const { bsize, blocks, bfree, bavail, files, ffree } = await statfs(path);
      return {
        bytes: { total: blocks * bsize, used: (blocks - bfree) * bsize, available: bavail * bsize },
        inodes: { total: files, used: files - ffree, available: ffree },
      };
    });
  }

  /**
   * A bind becomes read-only by a remount, which does not propagate from this container to the node. A bind of a
   * read-only bind is read-only from birth, and everywhere.
   */
  async #bindReadOnly(source: string, view: string, path: string): Promise<void> {
    await this.#unmount(view);
    await mkdir(view, { recursive: true });
    try {
      await this.#mount(["--bind", source, view]);
      await this.#mount(["--options", "remount,bind,ro", view]);
      await this.#mount(["--bind", view, path]);
    } finally {
      await this.#unmount(view);
    }
    await rmdir(view);
  }

  async #ownMountAt(volume: HeldVolume, path: string): Promise<Mount | undefined> {
    const found = await mountAt(path);
    if (!found || (await this.#store.devicesOf(volume)).includes(found.source)) return found;
    throw new VolumeError("Occupied", `${path} holds ${found.source}, which is not volume ${volume.id}`);
  }

  /** A volume whose file was removed by hand can no longer be recognised, but its pod must still be able to end. */
  async #release(volume: HeldVolume, path: string): Promise<void> {
    if (await exists(volume.file)) await this.#ownMountAt(volume, path);
    await this.#unmount(path);
  }

  /** Kubernetes gives up a silent node's attachment in the end, although that node may still be writing. */
  async #requireUnusedElsewhere(volume: HeldVolume): Promise<void> {
    const [device] = await this.#store.devicesOf(volume);
    if (!device || (await mountTable()).some(({ source }) => source === device)) return;
    throw new VolumeError("InUse", `volume ${volume.id} is still mounted on another node`);
  }

  #mount(args: readonly string[]): Promise<void> {
    return mount(this.#store.run, args);
  }

  #unmount(path: string): Promise<void> {
    return unmount(this.#store.run, path);
  }
}

const viewOf = ({ folder }: HeldVolume): string => join(folder, "read-only");
