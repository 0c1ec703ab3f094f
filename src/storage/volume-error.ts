export type VolumeProblem = "Invalid" | "Missing" | "NoRoom" | "InUse" | "NotStaged" | "Occupied" | "TooSlow";

/** A refusal whose cause the caller can act on. */
export class VolumeError extends Error {
  override readonly name = "VolumeError";
  readonly problem: VolumeProblem;

  constructor(problem: VolumeProblem, message: string) {
    super(message);
    this.problem = problem;
  }
}
