/** The pieces that the topics of a Cluster's spec share. */
import { z } from "zod";

export const objectName = z.string().min(1).max(253);
export const reference = z.strictObject({ name: objectName });
/** One key of a Secret or a ConfigMap. */
export const keyReference = z.strictObject({ name: objectName, key: objectName });
export const line = (maxLength: number): z.ZodString =>
  z
    .string()
    .max(maxLength)
    .regex(/^[^\r\n]*$/, "expected one line");
/** The name of a role, a database or the like. */
export const identifier = line(63).min(1);
