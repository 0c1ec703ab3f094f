import { main } from "../../sdk/index.ts";
import storage from "../../storage/operator.ts";

await main(storage);
