export interface PlanOptions {
  /** `provision` finds a place for the pods that have none and moves nothing. `repack` also replaces nodes to save. */
  readonly mode: "provision" | "repack";
  /** In a repack, remove only as many nodes as the pools' budgets allow now. The default is the end state. */
  readonly withinBudgets?: boolean;
  /** In a repack, also replace priced nodes that belong to no NodePool, as a what-if. */
  readonly replaceUnmanaged?: boolean;
}
