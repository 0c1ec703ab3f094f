import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../kube/kind.ts";

type Step = { op: "add"; path: string; value: unknown } | { op: "remove"; path: string };

/** The JSON patch that does to `target` what a merge patch would. Admission takes no other kind. */
export function jsonPatchOf(target: object, merge: Readonly<Record<string, unknown>>, at = ""): Step[] {
  const fields = new Map(Object.entries(target));
  return Object.entries(merge).flatMap(([field, value]): Step[] => {
    const path = `${at}/${field.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    const current = fields.get(field);
    if (value === null) return fields.has(field) ? [{ op: "remove", path }] : [];
    if (value === undefined || isDeepStrictEqual(current, value)) return [];
    if (!isRecord(value)) return [{ op: "add", path, value }];
    if (isRecord(current)) return jsonPatchOf(current, value, path);
    return [{ op: "add", path, value: {} }, ...jsonPatchOf({}, value, path)];
  });
}
