import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { eventually } from "../../testing/eventually.ts";
import { socketPath } from "./plugin.ts";
import { mebibyte, newVolume, node, size } from "./volume.fixture.ts";

const refusal = (code: status, text: string) => ({ code, details: expect.stringContaining(text) });

describe("the wire", () => {
  // Bytes are spelt out here, so that a wrong field number cannot agree with itself.
  const field = (id: number, ...parts: (string | Buffer)[]) => {
    const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.from([(id << 3) | 2, body.length]), body]);
  };
  const number = (id: number, value: number) => Buffer.from([id << 3, value]);
  const ask = (path: string, ...fields: Buffer[]) => node.callRaw(path, Buffer.concat(fields));

  test("introduces the driver to the kubelet", async () => {
    expect(await ask("/pluginregistration.Registration/GetInfo")).toEqual(
      Buffer.concat([
        field(1, "CSIPlugin"),
        field(2, "local.amarre.dev"),
        field(3, socketPath(node.kubelet)),
        field(4, "1.0.0"),
      ]),
    );
    expect(await ask("/csi.v1.Identity/GetPluginInfo")).toEqual(
      Buffer.concat([field(1, "local.amarre.dev"), field(2, "1.2.3")]),
    );
    expect(await ask("/csi.v1.Node/NodeGetInfo")).toEqual(field(1, "node-a"));
    expect(await ask("/csi.v1.Node/NodeGetCapabilities")).toEqual(
      Buffer.concat([field(1, field(1, number(1, 1))), field(1, field(1, number(1, 2)))]),
    );
  });

  test("passes on the kubelet's reason for a failed registration", async () => {
    await ask("/pluginregistration.Registration/NotifyRegistrationStatus", field(2, "no CSINode"));
    await eventually("the reason", () => node.warnings.includes("registration: no CSINode"));
  });

  test("reads a request past fields that it does not know", async () => {
    const capability = field(4, field(2, field(1, "xfs")), field(3, number(1, 1)));
    const context = field(6, field(1, "key"), field(2, "value"));
    await expect(
      ask("/csi.v1.Node/NodeStageVolume", field(1, "absent"), context, field(3, `${node.kubelet}/x`), capability),
    ).rejects.toMatchObject(refusal(status.NOT_FOUND, "volume absent is not on this node"));
  });

  test("says that it lacks the other calls", async () => {
    await expect(ask("/csi.v1.Node/NodeExpandVolume")).rejects.toMatchObject({ code: status.UNIMPLEMENTED });
  });
});

describe("a volume", () => {
  test("keeps its data between mounts, and leaves nothing when erased", async () => {
    const volume = newVolume();
    await volume.mount();
    await writeFile(volume.file(), "kept");
    await volume.unmount();
    expect(existsSync(volume.target)).toBe(false);
    await volume.mount();
    expect(await readFile(volume.file(), "utf8")).toBe("kept");
    await volume.discard();
    expect(await node.mountsUnder(volume.folder)).toEqual([]);
    expect(await readdir(join(node.data, "volumes"))).not.toContain(volume.id);
    expect(await readdir(join(node.data, "scratch"))).toEqual([]);
  });

  test("has its space reserved, holds no more than its size, and reports its use", async () => {
    const volume = newVolume();
    await volume.mount();
    expect((await stat(node.diskOf(volume.id))).blocks * 512).toBeGreaterThanOrEqual(size);
    await expect(node.run("fallocate", "-l", String(size), `${volume.target}/big`)).rejects.toThrow("No space left");
    await rm(node.at(volume.target, "big"));
    await node.run("fallocate", "-l", String(100 * mebibyte), `${volume.target}/fits`);
    await eventually("the figures that df gives", async () => {
      const columns = await node.run("df", "-B1", "--output=size,used,avail,itotal,iused,iavail", volume.target);
      const [total, used, available, ...inodes] = (columns.split("\n")[1] ?? "").trim().split(/\s+/).map(Number);
      expect(used).toBeGreaterThan(100 * mebibyte);
      expect(await node.call("getStats", { volumeId: volume.id, volumePath: volume.target })).toEqual({
        usage: [
          { total, used, available, unit: 1 },
          { total: inodes[0], used: inodes[1], available: inodes[2], unit: 2 },
        ],
      });
      return true;
    });
    await volume.discard();
  });

  test("is mounted once however often, and however concurrently, it is asked for", async () => {
    const volume = newVolume();
    const thrice = (call: () => Promise<unknown>) => Promise.all([call(), call(), call()]);
    expect(await thrice(volume.create)).toEqual([size, size, size]);
    await thrice(volume.stage);
    await thrice(volume.publish);
    expect((await node.mountsUnder(volume.folder)).map(({ path }) => path)).toEqual([volume.staging, volume.target]);
    expect(await node.loopsOf(volume.id)).toHaveLength(1);
    await thrice(volume.unpublish);
    await thrice(volume.unstage);
    await volume.discard();
    await volume.erase();
  });

  test("is read-only on the node for one pod while another writes, and keeps its mount options", async () => {
    const volume = newVolume(["noexec,noatime", "logbufs=4"]);
    await volume.mount();
    const targetPath = join(volume.folder, "reader");
    await volume.publish({ targetPath, readonly: true });
    await volume.publish({ targetPath, readonly: true });
    await writeFile(volume.file(), "shared");
    expect(await readFile(node.at(targetPath, "rows"), "utf8")).toBe("shared");
    await expect(writeFile(node.at(targetPath, "rows"), "")).rejects.toMatchObject({ code: "EROFS" });
    for (const path of [volume.target, targetPath]) {
      const options = (await node.run("findmnt", "-no", "OPTIONS", path)).split(",");
      expect(options).toEqual(expect.arrayContaining(["noexec", "noatime", "logbufs=4"]));
    }
    await expect(volume.publish({ targetPath })).rejects.toMatchObject(refusal(status.ALREADY_EXISTS, "read-only"));
    await volume.unpublish({ targetPath });
    await volume.discard();
  });

  test("is not erased while mounted", async () => {
    const volume = newVolume();
    await volume.mount();
    await node.startPlugin();
    await expect(volume.erase()).rejects.toThrow("is still mounted");
    await volume.discard();
  });

  test("is left as it is, never formatted, when it will not mount", async () => {
    const volume = newVolume();
    await volume.create();
    await writeFile(node.diskOf(volume.id), "junk", { flag: "r+" });
    await volume.create();
    await expect(volume.stage()).rejects.toMatchObject(refusal(status.INTERNAL, "mount failed"));
    expect(await node.run("head", "-c4", node.diskOf(volume.id))).toBe("junk");
    await volume.discard();
  });

  test("opens with stock tools, as the manual says", async () => {
    const volume = newVolume();
    await volume.mount();
    await writeFile(volume.file(), "kept");
    await volume.unmount();
    const owners = await node.run("grep", "-r", "--include=claim", ".", join(node.data, "volumes"));
    expect(owners).toContain(`${volume.id}/claim:shop/orders`);
    await node.run("xfs_repair", "-n", "-f", node.diskOf(volume.id));
    await node.run("mount", "-o", "loop,ro", node.diskOf(volume.id), volume.staging);
    expect(await readFile(node.at(volume.staging, "rows"), "utf8")).toBe("kept");
    await volume.discard();
  });

  test("can be unmounted and recovered after its filesystem has shut down", async () => {
    const volume = newVolume();
    await volume.mount();
    await writeFile(volume.file(), "kept", { flush: true });
    await node.run("xfs_io", "-x", "-c", "shutdown", volume.target);
    await expect(readFile(volume.file())).rejects.toMatchObject({ code: "EIO" });
    await volume.unmount();
    await volume.mount();
    expect(await readFile(volume.file(), "utf8")).toBe("kept");
    await volume.discard();
  });

  test("lets its pod end after its file was removed by hand", async () => {
    const volume = newVolume();
    await volume.mount();
    await rm(node.diskOf(volume.id));
    await volume.discard();
    expect(await node.mountsUnder(volume.folder)).toEqual([]);
  });
});

describe("a wrong request", () => {
  test.each([
    [{ volumeId: "../volumes" }, "volume id"],
    [{ volumeId: "" }, "volume id"],
    [{ stagingTargetPath: "relative" }, "stagingTargetPath: must be a plain path"],
    [{ volumeCapability: undefined }, "volumeCapability: is required"],
    [{ volumeCapability: { block: {}, accessMode: { value: 1 } } }, "raw block"],
    [{ volumeCapability: { mount: { fsType: "ext4" }, accessMode: { value: 1 } } }, "fsType: only xfs"],
    [{ volumeCapability: { mount: {}, accessMode: { value: 5 } } }, "serves one node"],
    [{ volumeCapability: { mount: { mountFlags: ["ro,offset=1"] }, accessMode: { value: 1 } } }, '"offset=1"'],
  ])("%j is refused", async (changes, text) => {
    await expect(newVolume().stage(changes)).rejects.toMatchObject(refusal(status.INVALID_ARGUMENT, text));
  });

  test("cannot reach outside the kubelet's folder or the data folder", async () => {
    const beside = join(node.root, "beside");
    await mkdir(beside);
    const unpublished = newVolume().unpublish({ targetPath: `${node.kubelet}/../beside` });
    await expect(unpublished).rejects.toMatchObject({ code: status.INVALID_ARGUMENT });
    await expect(node.order("erase", "../../beside")).rejects.toThrow("volume id");
    expect(existsSync(beside)).toBe(true);
  });

  test("never gives a pod the bare staging folder, or another volume", async () => {
    const [volume, other] = [newVolume(), newVolume()];
    await volume.create();
    await other.mount();
    await expect(volume.publish()).rejects.toMatchObject(refusal(status.FAILED_PRECONDITION, "is not mounted"));
    const mistaken = refusal(status.ALREADY_EXISTS, `is not volume ${volume.id}`);
    await expect(volume.publish({ stagingTargetPath: other.staging })).rejects.toMatchObject(mistaken);
    await expect(volume.unpublish({ targetPath: other.target })).rejects.toMatchObject(mistaken);
    await other.discard();
    await volume.discard();
  });
});

describe("a crash", () => {
  test("of the plugin leaves pods their mounts, and the next plugin takes them over", async () => {
    const volume = newVolume();
    await volume.mount();
    const before = await node.mountsUnder(volume.folder);
    await node.startPlugin();
    await writeFile(volume.file(), "still writable", { flush: true });
    await volume.mount();
    expect(await node.mountsUnder(volume.folder)).toEqual(before);
    await volume.discard();
  });

  test("after any program that the plugin runs is made good by the repeated call", async () => {
    const volume = newVolume();
    const publishReadOnly = () => volume.publish({ readonly: true });
    let crashes = 0;
    /** Each attempt gets one program further than the last, until one completes. */
    async function despiteCrashes(call: () => Promise<unknown>): Promise<void> {
      for (let programs = 1; ; programs++) {
        await node.order("dieAfterPrograms", programs);
        const failure = await call().then(() => undefined, String);
        if (!failure) return void (await node.order("dieAfterPrograms", -1));
        expect(failure).toMatch(/plugin died|UNAVAILABLE|CANCELLED/);
        crashes++;
        await node.startPlugin();
      }
    }
    for (const call of [volume.create, volume.stage, publishReadOnly]) await despiteCrashes(call);
    expect(await node.mountsUnder(volume.folder)).toMatchObject([{ readOnly: false }, { readOnly: true }]);
    expect(await node.loopsOf(volume.id)).toHaveLength(1);
    expect(await readdir(join(node.data, "scratch"))).toEqual([]);
    for (const call of [volume.unpublish, volume.unstage]) await despiteCrashes(call);
    expect(await node.mountsUnder(volume.folder)).toEqual([]);
    expect(crashes).toBeGreaterThan(10);
    await volume.discard();
  });

  test("of the node frees the loop device and keeps the data", async () => {
    const volume = newVolume();
    await volume.mount();
    await writeFile(volume.file(), "kept", { flush: true });
    await node.boot();
    await eventually("the loop device to clear", async () => (await node.loopsOf(volume.id)).length === 0);
    await node.startPlugin();
    await volume.mount();
    expect(await readFile(volume.file(), "utf8")).toBe("kept");
    await volume.discard();
  });
});

describe("on a small disk", () => {
  async function bootFrom(image: string): Promise<void> {
    await node.boot();
    node.data = join(node.root, `mounted-${basename(image)}`);
    await mkdir(node.data);
    await node.run("mount", "-o", "loop,nouuid", image, node.data);
    await node.startPlugin();
  }
  async function bootFromNewDisk(name: string): Promise<string> {
    const image = join(node.root, name);
    await node.run("mkfs.xfs", "-q", "-d", `file,name=${image},size=640m`);
    await bootFrom(image);
    return image;
  }

  test("only the volumes that fit are made, even when asked for at once", async () => {
    await bootFromNewDisk("small");
    const outcomes = await Promise.all([newVolume(), newVolume()].map(({ create }) => create().catch(String)));
    expect(outcomes).toContain(size);
    expect(outcomes).toContainEqual(expect.stringMatching(/has room for \d+Mi, not 300Mi/));
    expect(await readdir(node.at(node.data, "volumes"))).toHaveLength(1);
    expect(await readdir(node.at(node.data, "scratch"))).toEqual([]);
  });

  test("what a pod has synced survives a power cut", async () => {
    const image = await bootFromNewDisk("before");
    const volume = newVolume();
    await volume.mount();
    await writeFile(volume.file(), "committed", { flush: true });
    // The copy holds what reached the node's disk, and nothing from the caches of the two filesystems above it.
    const copy = join(node.root, "after");
    await node.run("cp", "--sparse=always", image, copy);
    await volume.discard();
    await bootFrom(copy);
    await volume.stage();
    await volume.publish();
    expect(await readFile(volume.file(), "utf8")).toBe("committed");
  });
});
