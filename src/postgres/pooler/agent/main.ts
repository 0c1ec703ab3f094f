/** The first process of a Pooler's pod. */
import { Client } from "../../../kube/client.ts";
import { Bell } from "../../agent/bell.ts";
import { answerKubelet, runAsPod } from "../../agent/pod-process.ts";
import { PoolerAgent } from "./agent.ts";
import { readPoolerEnvironment } from "./environment.ts";
import { Orders } from "./orders.ts";
import { Pgbouncer } from "./pgbouncer.ts";

await runAsPod(async () => {
  const env = readPoolerEnvironment(process.env);
  const bell = new Bell();
  const orders = new Orders(await Client.connect(), env, bell.ring);
  const agent = new PoolerAgent(env, orders, await Pgbouncer.find(env, bell.ring), bell);
  await answerKubelet(env, () => agent);
  await agent.run();
});
