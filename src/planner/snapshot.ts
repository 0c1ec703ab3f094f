/** All that a plan depends on, as plain data. `snapshotOf` makes it. */
export interface Snapshot {
  readonly nowMs: number;
}
