import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually } from "../../src/testing/eventually.ts";
import { type Lab, newLab, removeLab } from "../lab.fixture.ts";

let lab: Lab;
beforeAll(async () => {
  lab = await newLab();
});
afterAll(() => removeLab(lab));

const version = async () => JSON.parse(await lab.kubectl(["get", "--raw", "/version"])).gitVersion;

test("an upgrade keeps the cluster's objects, and never goes back", async () => {
  await expect(lab.amarre(["lab", "upgrade"])).rejects.toThrow("no cluster is running");
  await expect(lab.amarre(["up", "--simulated", "--kubernetes-version", "1.3"])).rejects.toThrow(
    /runs 1\.33 .* not "1\.3"/,
  );
  await lab.amarre(["up", "--simulated", "--kubernetes-version", "1.33"]);
  expect(await version()).toMatch(/^v1\.33\./);
  await lab.kubectl(["create", "deployment", "kept", "--image", "app:1"]);
  await expect(lab.amarre(["up", "--simulated", "--kubernetes-version", "1.34"])).rejects.toThrow("amarre lab upgrade");

  await lab.amarre(["lab", "upgrade"]);
  expect(await version()).toMatch(/^v1\.34\./);
  await lab.kubectl(["scale", "deployment/kept", "--replicas=2"]);
  const judged = ["get", "pods", "-o", "jsonpath={.items[*].status.conditions[0].reason}"];
  await eventually(
    "the new controllers and scheduler",
    async () => (await lab.kubectl(judged)) === "Unschedulable Unschedulable",
  );
  await expect(lab.amarre(["lab", "upgrade", "--kubernetes-version", "1.33"])).rejects.toThrow("cannot go back");
  await expect(lab.amarre(["lab", "interrupt", "absent"])).rejects.toThrow("has no node absent");
  await expect(lab.amarre(["lab", "interrupt", "absent", "--notice", "soon"])).rejects.toThrow("such as 30s");
});
