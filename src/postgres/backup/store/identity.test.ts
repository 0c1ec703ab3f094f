import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { Folder } from "./folder.ts";

it("trades the pod's token for S3 keys, at a stand-in for STS", async () => {
  const seen: string[] = [];
  const cloud = createServer(async (request, response) => {
    seen.push(request.headers.authorization ?? (await text(request)));
    const keys = "<AccessKeyId>traded</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>";
    const traded = `<R><AssumeRoleWithWebIdentityResult><Credentials>${keys}<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>`;
    response.end(request.method === "POST" ? traded : "<ListBucketResult></ListBucketResult>");
  });
  await once(cloud.listen(0, "127.0.0.1"), "listening");
  const [endpointURL, home] = [
    `http://127.0.0.1:${cloud.address().port}`,
    await mkdtemp(join(tmpdir(), "amarre-identity-")),
  ];
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    cloud.close().closeAllConnections();
    await rm(home, { recursive: true });
  });
  await writeFile(join(home, "token"), "the-pods-token");
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
  const variables = {
    HOME: home,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_ENDPOINT_URL: endpointURL,
    AWS_ROLE_ARN: "arn:aws:iam::000000000000:role/backups",
    AWS_WEB_IDENTITY_TOKEN_FILE: join(home, "token"),
  };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);

  const spec = {
    destinationPath: "s3://backups",
    serverName: "base",
    endpointURL,
    s3Credentials: { inheritFromIAMRole: true },
  };
  expect(await (await Folder.open({ spec, secrets: {} })).entries("", new AbortController().signal)).toEqual([]);
  expect(seen).toEqual([
    expect.stringContaining("WebIdentityToken=the-pods-token"),
    expect.stringContaining("Credential=traded/"),
  ]);
});
