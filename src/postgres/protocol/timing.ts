/** Only `fenceMs` and `lossyWaitMs` bear on safety, and only for a promotion without overlap. */
export const timing = {
  heartbeatMs: 500,
  /** An instance that has been silent for less is taken to be alive. */
  aliveMs: 1500,
  /** Shorter than `suspectMs`, so that a primary and a standby that lose only each other keep their roles. */
  dropVoterMs: 3000,
  suspectMs: 4000,
  /** How long a candidate waits for living standbys to seal, in case one of them is further on. */
  sealWaitMs: 1000,
  /** How long a candidate leaves the choice to a better one that is alive. */
  rivalWaitMs: 10_000,
  promotionMs: 60_000,
  /** A standby that cannot stream from a living primary for this long checks its history again. */
  recheckMs: 10_000,
  /** How long a stopping standby waits to be dropped as a voter, so that no commit waits for it. */
  farewellMs: 1500,
  /** How long a stopping standby goes on streaming from a primary that is being fenced too. */
  lastWalMs: 45_000,
  /** How long a planned election goes unreported, so that it has the API server to itself. */
  lullMs: 1200,
  fenceMs: 10_000,
  lossyWaitMs: 12_000,
} as const;
