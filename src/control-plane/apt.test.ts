import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { bareHost } from "./host.fixture.ts";
import { findExecutable } from "./program.ts";
import { run } from "./run.ts";
import { environmentFor, findProgram } from "./toolchain.ts";

const libraries = `usr/lib/${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;

function write(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode: 0o755 });
}

describe("with the real apt and a repository in a folder", () => {
  beforeEach(({ skip }) => skip(!findExecutable("apt-get") && !process.env.CI, "this host has no apt"));

  /** A host with empty package lists, on which only `libpresent` is installed. Hooks and scripts leave `touched`. */
  function debianHost() {
    const { root, bin } = bareHost("flock", "apt-get", "dpkg", "dpkg-deb", "tar", "rm");
    const control = (name: string) =>
      `Package: ${name}\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n`;
    const touch = `: > ${root}/touched`;
    mkdirSync(join(root, "repository"));
    function publish(name: string, file: string, depends = ""): string {
      const [tree, deb] = [join(root, name), join(root, "repository", `${name}.deb`)];
      write(join(tree, "DEBIAN/control"), control(name) + depends);
      write(join(tree, "DEBIAN/postinst"), `#!/bin/sh\n${touch}\n`);
      write(join(tree, file), '#!/bin/sh\necho "$LD_LIBRARY_PATH"\n');
      execFileSync("dpkg-deb", ["--build", "--root-owner-group", "-Znone", tree, deb]);
      const bytes = readFileSync(deb);
      const sum = createHash("sha256").update(bytes).digest("hex");
      return `${control(name)}${depends}Filename: ./${name}.deb\nSize: ${bytes.length}\nSHA256: ${sum}\n`;
    }
    const index = [
      publish("tini", "usr/bin/tini-static", "Depends: libabsent, libpresent, daemon\n"),
      publish("libabsent", `${libraries}/libabsent.so`),
      publish("libpresent", `${libraries}/libpresent.so`),
      publish("daemon", "usr/bin/daemon"),
    ];
    write(join(root, "repository/Packages"), index.join("\n"));
    write(join(root, "etc/sources.list"), `deb [trusted=yes] copy:${root}/repository ./\n`);
    write(join(root, "status"), `${control("libpresent")}Status: install ok installed\n`);
    mkdirSync(join(root, "state"));
    const settings = {
      "Dir::Etc": `${root}/etc`,
      "Dir::State": `${root}/state`,
      "Dir::State::status": `${root}/status`,
      "APT::Update::Post-Invoke::": touch,
    };
    write(
      join(root, "apt.conf"),
      Object.entries(settings)
        .map(([key, value]) => `${key} "${value}";\n`)
        .join(""),
    );
    vi.stubEnv("APT_CONFIG", join(root, "apt.conf"));
    vi.stubEnv("LD_LIBRARY_PATH", "");
    return { root, bin };
  }

  test("a package is unpacked with the libraries that the host lacks, and the host is left alone", async () => {
    const { root } = debianHost();
    const program = await findProgram("tini-static");
    const libraryFolder = await run(program.path, [], { env: environmentFor([program]) });
    expect(readdirSync(libraryFolder.trim())).toEqual(["libabsent.so"]);
    expect(readdirSync(dirname(program.path))).toEqual(["tini-static"]);
    expect([existsSync(join(root, "touched")), readdirSync(join(root, "state"))]).toEqual([false, []]);
  });

  test("a host's program that needs a loader does not pass for a static one", async () => {
    const { bin } = debianHost();
    symlinkSync("/bin/sh", join(bin, "tini-static"));
    expect((await findProgram("tini-static")).path).toContain("/cache/amarre/");
  });

  test("a package that no source holds gets apt's words and the command", async () => {
    debianHost();
    await expect(findProgram("busybox")).rejects.toThrow(/Unable to locate.*sudo apt-get install busybox-static$/s);
  });
});

test("a program on PATH is used as it is", async () => {
  const { bin } = bareHost();
  write(join(bin, "nft"), "");
  expect(await findProgram("nft")).toEqual({ path: join(bin, "nft"), libraryPath: [] });
});

test("containerd on PATH is not mixed with another release's ctr", async () => {
  const { bin } = bareHost();
  write(join(bin, "containerd"), "");
  await expect(findProgram("containerd")).rejects.toThrow("containerd, ctr, containerd-shim-runc-v2: not on PATH");
});

test.each([
  ["dnf", "sudo dnf install tini-static"],
  ["pacman", "sudo pacman -S tini"],
  ["zypper", "sudo zypper install tini-static"],
  ["another", "Install your distribution's tini package"],
])("a host with %s is told what to install", async (installer, advice) => {
  write(join(bareHost().bin, installer), "");
  await expect(findProgram("tini-static")).rejects.toThrow(advice);
});
