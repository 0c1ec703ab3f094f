import { postgresOperator } from "../../postgres/operator.ts";
import { main } from "../../sdk/index.ts";
import { imageVariable, requiredVariable } from "../variables.ts";

await main(postgresOperator(requiredVariable(imageVariable)));
