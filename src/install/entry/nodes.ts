import { nodesOperator } from "../../nodes/operator.ts";
import { plannerThread } from "../../nodes/provision/planner-thread.ts";
import { machineApiVariables } from "../../providers/local/machine-api.ts";
import { localProvider } from "../../providers/local/provider.ts";
import { main } from "../../sdk/index.ts";
import { requiredVariable } from "../variables.ts";

const provider = localProvider({
  url: requiredVariable(machineApiVariables.url),
  token: requiredVariable(machineApiVariables.token),
  ca: requiredVariable(machineApiVariables.ca),
});
const planner = new URL("planner.mjs", import.meta.url);
await main(nodesOperator(provider, plannerThread(planner), plannerThread(planner)));
