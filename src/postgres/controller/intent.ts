/** The vocabulary between the operator's decisions and its writes. */

import type { Pod } from "../../kube/generated/core.ts";
import type { DraftOf, MergePatch, Stored } from "../../kube/kind.ts";
import type { Authority } from "../protocol/authority.ts";
import type { InstanceId } from "../protocol/wire.ts";
import type { Instance } from "./observed.ts";

type Annotations = Readonly<Record<string, string>>;

export type Change =
  | { readonly do: "record"; readonly record: Authority; readonly why?: string }
  | { readonly do: "create-claim"; readonly serial: number; readonly annotations?: Annotations }
  | {
      readonly do: "annotate-claim";
      readonly instance: Instance;
      readonly annotations: Annotations;
      readonly warning?: { readonly reason: string; readonly message: string };
    }
  | { readonly do: "annotate-pod"; readonly pod: Stored<Pod>; readonly annotations: Record<string, string | null> }
  | { readonly do: "grow-claim" | "delete-claim" | "share-node" | "create-pod"; readonly instance: Instance }
  | { readonly do: "label-pod"; readonly pod: Stored<Pod>; readonly patch: MergePatch<Pod> }
  /** With a `successor`, only if the API server would admit that. */
  | {
      readonly do: "delete-pod";
      readonly pod: Stored<Pod>;
      readonly why: string;
      readonly successor?: DraftOf<typeof Pod>;
      /** Without waiting for its kubelet. */
      readonly force?: boolean;
    };

/** What the moves between nodes ask of the operator. */
export interface Intent {
  /** No update begins meanwhile. */
  readonly moving: boolean;
  /** One instance more than the spec says, whose claim gets these annotations. */
  readonly spare?: { readonly annotations: Annotations } | undefined;
  readonly switchover?: Switchover | undefined;
  /** The instances that are not to share a node yet. */
  readonly keptApart: readonly InstanceId[];
  readonly changes: readonly Change[];
}

/** A switchover that the operator wants. */
export interface Switchover {
  readonly heir: Instance;
  readonly why: string;
  /** It overrides one that a person has asked for. */
  readonly urgent?: boolean;
  /** The digest of the settings for which it stands in for a restart. */
  readonly forSettings?: string;
}
