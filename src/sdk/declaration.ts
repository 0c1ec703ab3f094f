/** What controllers, responders and webhooks all declare. */
import type { PolicyRule } from "../kube/generated/rbac.ts";
import type { Kind } from "../kube/kind.ts";

// biome-ignore lint/suspicious/noConfusingVoidType: a function without a return statement must be accepted
export type Returns<T> = T | void | Promise<T | void>;

export interface Access<Read extends Kind, Write extends Kind> {
  readonly reads?: readonly Read[];
  /** Kinds that it changes without owning them. */
  readonly writes?: readonly Write[];
  /** Further RBAC rules, for calls through `client` and for rights that it grants to others. */
  readonly rules?: readonly PolicyRule[];
  /** When `signal` aborts a run. The default is `"2m"`. */
  readonly timeout?: string;
  /** Wait this long after a change before running, so that a burst of changes is one run. */
  readonly debounce?: string;
}
