import { expect, it } from "vitest";
import { instanceTypesFor } from "../../catalog/instance-types.ts";
import { Warnings } from "../warnings.ts";
import { catalogOf } from "./read.ts";

const read = (text: string, name = "prices.csv", warnings = new Warnings()) => catalogOf({ name, text }, warnings);
const typesIn = (text: string, name?: string) =>
  instanceTypesFor({ kind: "EC2NodeClass" }, { catalog: read(text, name) });
const clean = "name,cpu,memory,on-demand-price,spot-price\nbig,8,32768,1.25,0.5\nsmall,2,4096,0.05,\n";

it.each([
  [
    "semicolons and decimal commas",
    "a.csv",
    "sep=;\nname;cpu;memory;on-demand-price;spot-price\nbig;8;32.768;1,25;0,5\nsmall;2;4.096;0,05;\n",
  ],
  [
    "a title, gaps and a spreadsheet's formats",
    "a.csv",
    'Our prices,,\n\n,Instance type,vCPUs,Memory (GiB),On-Demand Price,Spot Price\n,small,2.0,4,$0.05,N/A\n,,,,,\n,"big", 8 ,32,$1.25,$0.50\n',
  ],
  ["a row of totals", "a.csv", `${clean}Total,10,36864,1.3,0.5\n`],
  ["tabs and units", "a.txt", "name\tcpu\tmemory\tprice\tspot_price\nbig\t8\t32 GiB\t1.25\t.5\nsmall\t2\t4Gi\t5e-2\n"],
  [
    "JSON",
    "a.json",
    '[{"name":"big","cpu":8,"memory":"32Gi","onDemandPrice":1.25,"spotPrice":0.5},{"name":"small","cpu":2,"memory":4096,"onDemandPrice":0.05,"spotPrice":null}]',
  ],
  [
    "YAML",
    "a.yaml",
    "version: 1\ninstanceTypes:\n- { name: big, cpu: 8, memory: 32Gi, on-demand-price: 1.25, spot-price: 0.5 }\n- { name: small, cpu: 2, memory: 4Gi, on-demand-price: 0.05 }\n",
  ],
])("reads %s as the clean file", (_, name, text) => {
  expect(typesIn(text, name)).toEqual(typesIn(clean));
  expect(typesIn(text, name)[0]).toMatchObject({
    name: "big",
    capacity: { cpu: 8000 },
    offerings: { 0: { hourlyPrice: 1.25 }, length: 6 },
  });
});

it("takes the size of a built-in type from its name, and none of its prices", () => {
  const [type] = typesIn("name,on-demand-price,region\nm5.large,0.107,eu-west-1\n");
  expect(type?.allocatable).toMatchObject({ cpu: 1930, pods: 29 });
  expect(type?.offerings.map(({ zone, hourlyPrice }) => [zone, hourlyPrice])).toEqual(
    [..."abc"].map((zone) => [`eu-west-1${zone}`, 0.107]),
  );
});

it("keeps stated allocatable amounts, zones and labels", () => {
  const [type] = typesIn(
    "name,cpu,memory,price,allocatable-millicpu,zones,example.com/rack\nbox,4,8192,1,3500,hall-1 hall-2,r7\n",
  );
  expect(type).toMatchObject({ allocatable: { cpu: 3500 }, labels: { "example.com/rack": "r7" } });
  expect(type?.offerings.map(({ zone }) => zone)).toEqual(["hall-1", "hall-2"]);
});

it("gives Azure's spot nodes their taint", () => {
  const [type] = typesIn("name,spot-price\nStandard_D4s_v5,0.03\n");
  expect(type?.offerings[0]?.taints).toEqual([
    { key: "kubernetes.azure.com/scalesetpriority", value: "spot", effect: "NoSchedule" },
  ]);
});

it("never takes a type for free, and warns of a column that it does not know", () => {
  const warnings = new Warnings();
  const { machines } = read("name,price,spot-prices\nm5.large,0,1\nm5.xlarge,0.2,\n", "prices.csv", warnings);
  expect(machines[0]?.prices).toEqual({});
  expect(warnings.list()).toEqual([
    expect.stringContaining("did you mean spot-price?"),
    "prices.csv:2: m5.large: on-demand-price: 0 is taken as no price",
  ]);
});

it.each([
  [
    clean.replace("1.25", "cheap"),
    'prices.csv:2: big: on-demand-price: expected USD an hour with a decimal point, such as 0.096; found "cheap"',
  ],
  [clean.replace("1.25", "-1"), "prices.csv:2: big: on-demand-price"],
  [clean.replace("1.25", "€1.25"), "expected USD"],
  [
    clean.replace("4096", "4"),
    'prices.csv:3: small: memory: expected MiB such as 16384, or a size such as 16Gi; found "4"',
  ],
  [clean.replace("1.25", "1,25"), "prices.csv:2: 6 cells under 5 headings"],
  [clean.replace("small", "big"), "prices.csv:3: big is also at prices.csv:2"],
  [clean.replace("big", '"big'), "prices.csv: not valid CSV"],
  ["name,price\nmystery,1\n", "prices.csv:2: mystery: cpu: is required for a type that is not built in"],
  ["name,cpu\nm5.large,2\n", "no instance type has an on-demand-price or a spot-price"],
  ["big,8,32768,1.25\n", "prices.csv: no header row"],
])("refuses %j by line and column", (text, message) => {
  expect(() => read(text)).toThrow(message);
});
