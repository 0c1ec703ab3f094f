import { judgeByScheduler } from "../oracle-suite.fixture.ts";

judgeByScheduler(1, 1);
