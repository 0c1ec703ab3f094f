import { BlockList, isIP } from "node:net";

/** The proxy that `HTTPS_PROXY` and `NO_PROXY` choose for a server, by kubectl's rules. */
export function proxyFromEnvironment(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const url = new URL(server);
  const proxy = url.protocol === "https:" ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  const exempt = ["localhost", "127.0.0.0/8", "::1", ...(env.NO_PROXY || env.no_proxy || "").toLowerCase().split(",")];
  if (exempt.some((entry) => covers(entry.trim(), host, port))) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

function covers(entry: string, host: string, port: string): boolean {
  if (entry === "*" || entry === host) return true;
  const [network = "", bits] = entry.split("/");
  if (bits !== undefined) {
    if (!isIP(host) || isIP(host) !== isIP(network)) return false;
    if (!/^\d+$/.test(bits) || Number(bits) > (isIP(host) === 4 ? 32 : 128)) return false;
    const [range, family] = [new BlockList(), isIP(host) === 4 ? "ipv4" : "ipv6"] as const;
    range.addSubnet(network, Number(bits), family);
    return range.check(host, family);
  }
  const name = entry
    .replace(new RegExp(`:${port}$`), "")
    .replace(/^\*\./, ".")
    .replace(/^\[|\]$/g, "");
  return name !== "" && (host === name || host.endsWith(name.startsWith(".") ? name : `.${name}`));
}
