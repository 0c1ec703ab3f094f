/** The two shell scripts that take a process in new namespaces to a running node. */
import { basename } from "node:path";
import { zonalFolder } from "../../storage/driver.ts";
import type { Hierarchy } from "../cgroups.ts";
import { addressOf, gateway, nodePrefixLength } from "../network.ts";
import { commandLine, quoted } from "../shell.ts";

export const initPath = "/etc/node/init.sh";
export const hostsPath = "/etc/containerd/hosts";
export const containerdSocket = "/run/containerd/containerd.sock";

/** On the whole host. */
const loopDevices = 512;

/** Makes the node's disk its root. Its arguments: the disk, the shared /usr, the registries' settings, the zonal disks. */
export const enterScript = `set -e
busybox=$2/bin/busybox
"$busybox" mount -o bind "$1" "$1"
"$busybox" mount -o remount,bind,dev,suid,exec "$1"
cd "$1"
"$busybox" mkdir -p usr dev proc sys run tmp var/log .host .${hostsPath} .${zonalFolder}
for folder in bin sbin; do "$busybox" ln -sfn usr/bin $folder; done
for folder in lib lib64; do "$busybox" ln -sfn usr/lib $folder; done
"$busybox" ln -sfn ../run var/run
"$busybox" mount -o bind "$2" usr
"$busybox" mount -o bind "$3" .${hostsPath}
"$busybox" mount -o bind "$4" .${zonalFolder}
# A copy, so that what a pod writes in the node's /dev stays off the host.
"$busybox" mount -t tmpfs -o mode=755 tmpfs dev
"$busybox" mount -o bind /dev .host
"$busybox" cp -a .host/. dev
"$busybox" umount .host
"$busybox" mount -t proc proc proc
"$busybox" pivot_root . .host
cd /
exec /usr/bin/env -i PATH=/usr/bin /usr/bin/tini-static -- /usr/bin/sh ${initPath}
`;

/** The kubelet writes these unless it reads these values, and they belong to the whole host. */
const kernelSettings = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/keys/root_maxbytes": 25_000_000,
};

export interface Service {
  readonly name: string;
  /** The default is the program of that name. */
  readonly command?: readonly string[];
  readonly args: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
}

export interface Boot {
  readonly hostname: string;
  readonly slot: number;
  readonly hierarchies: readonly Hierarchy[];
  readonly containerd: Service;
  /** Started once containerd listens. */
  readonly services: readonly Service[];
}

/** It prints a line and waits for one while it is plugged in, and prints another once containerd listens. */
export function initScript({ hostname, slot, hierarchies, containerd, services }: Boot): string {
  const start = ({ name, command = [name], args, env = {} }: Service) =>
    `keep ${commandLine([name, "env", ...Object.entries(env).map((pair) => pair.join("=")), ...command, ...args])} &`;
  const pretend = ([name, value]: [string, number]) => `pretend ${name} ${value}`;
  return `set -e
umask 022
umount -l /.host
read_only() { mount -o remount,bind,ro "$1"; }
read_only /usr
read_only ${hostsPath}
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /dev/shm /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t devpts -o newinstance,ptmxmode=0666 devpts /dev/pts
mount -t sysfs sysfs /sys
read_only /sys
# The kernel announces a new loop device only in the host's /dev, so each has its file here beforehand.
[ -e /dev/loop-control ] || mknod -m 600 /dev/loop-control c 10 237
partitions=$(cat /sys/module/loop/parameters/max_part 2> /dev/null || echo 0)
for n in $(seq 0 ${loopDevices - 1}); do
  [ -e /dev/loop$n ] || mknod -m 600 /dev/loop$n b 7 $((n * (partitions + 1)))
done
${cgroupMounts(hierarchies).join("\n")}

# Of the kernel's settings, only those of the node's own network can be written.
mount -o bind /proc/sys /proc/sys
mount -o bind /proc/sys/net /proc/sys/net
read_only /proc/sys
pretend() {
  [ -e "/proc/sys/$1" ] || return 0
  mkdir -p "/run/sysctl/\${1%/*}"
  echo "$2" > "/run/sysctl/$1"
  mount -o bind "/run/sysctl/$1" "/proc/sys/$1"
}
${Object.entries(kernelSettings).map(pretend).join("\n")}
mount --make-rshared /
hostname ${quoted(hostname)}

echo unplugged
read -r plugged
ip link set lo up
ip address add ${addressOf(slot)}/${nodePrefixLength} dev eth0
ip link set eth0 up
ip route add default via ${gateway}
echo 1 > /proc/sys/net/ipv4/ip_forward

keep() {
  exec < /dev/null >> "/var/log/$1.log" 2>&1
  shift
  while :; do "$@" || echo "ended with $?"; sleep 1; done
}
${start(containerd)}
for attempt in $(seq 1200); do [ -S ${containerdSocket} ] && break; sleep 0.05; done
[ -S ${containerdSocket} ] || { tail /var/log/containerd.log >&2; exit 1; }
${services.map(start).join("\n")}
echo running
wait
`;
}

/** Mounted anew in the node's cgroup namespace, a hierarchy shows the node's cgroup as its root. */
function cgroupMounts(hierarchies: readonly Hierarchy[]): string[] {
  const root = "/sys/fs/cgroup";
  if (hierarchies.every(({ controllers }) => !controllers)) return [`mount -t cgroup2 cgroup2 ${root}`];
  return [
    `mount -t tmpfs -o mode=755 tmpfs ${root}`,
    ...hierarchies.flatMap(({ mountPoint, controllers }) => {
      const folder = basename(mountPoint);
      const aliases = controllers.split(",").filter((name) => name !== folder && !name.startsWith("name="));
      const options = controllers.startsWith("name=") ? `none,${controllers}` : controllers;
      return [
        commandLine(["mkdir", mountPoint]),
        commandLine(["mount", "-t", "cgroup", "-o", options, "cgroup", mountPoint]),
        ...aliases.map((name) => commandLine(["ln", "-s", folder, `${root}/${name}`])),
      ];
    }),
  ];
}
