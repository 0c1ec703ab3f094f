import { describe, expect, it } from "vitest";
import { causeIn, saysStarved } from "./programs.ts";

describe.each([
  ["default", ""],
  ["verbose", "00000: "],
])("a log of %s verbosity", (_, code) => {
  const line = (message: string) => `2026-01-01 00:00:00.000 UTC [7] LOG:  ${code}${message}\n`;

  it("tells when recovery has run out of WAL", () => {
    expect(saysStarved(line("waiting for WAL to become available at 0/3000018"))).toBe(true);
    expect(saysStarved(line("statement: SELECT 'waiting for WAL to become available'"))).toBe(false);
  });

  it("tells why a start failed", () => {
    expect(causeIn(line("invalid checkpoint record") + line("shutting down"))).toBe("invalid checkpoint record");
  });
});
