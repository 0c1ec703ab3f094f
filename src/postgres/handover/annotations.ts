export const moveAnnotations = {
  /** On a pod: when somebody last tried to evict it. */
  evictionAttempted: "amarre.dev/eviction-attempted",
  /** On that pod: `evictionAllowed`, or what the eviction waits for. */
  evictionAnswer: "amarre.dev/eviction-answer",
  /** On a pod: the nodes that it was told to keep off, and `spot`. */
  avoids: "amarre.dev/avoids",
  /** On the claim of a lone instance for which only a spot node came. */
  acceptsSpot: "amarre.dev/accepts-spot",
  /** On the claim of an instance that waits for the room which a departing node will leave: until when. */
  awaitsNode: "amarre.dev/awaits-node-until",
} as const;

export const evictionAllowed = "allowed";
