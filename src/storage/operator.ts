import { operator } from "../sdk/index.ts";
import { claims } from "./provision/claims.ts";
import { volumes } from "./provision/volumes.ts";

export default operator("amarre-storage", [claims, volumes]);
