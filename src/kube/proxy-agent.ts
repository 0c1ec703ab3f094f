// Imported by name here, and this file lazily: a split bundle gives a lazily imported CommonJS library no names.
import type { Agent, AgentOptions } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";

export function proxyAgent(proxyUrl: string, options: Pick<AgentOptions, "keepAlive" | "timeout">): Agent {
  // kubectl lets a SOCKS proxy resolve the server's name, which is what socks5h means to the library.
  if (proxyUrl.startsWith("socks")) return new SocksProxyAgent(proxyUrl.replace(/^socks5:/, "socks5h:"), options);
  return new HttpsProxyAgent(proxyUrl, options);
}
