import { judgeByScheduler } from "../oracle-suite.fixture.ts";

judgeByScheduler(11, 15);
