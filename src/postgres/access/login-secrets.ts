import type { Cluster } from "../../kinds/cluster.ts";
import type { Secret } from "../../kube/generated/core.ts";
import type { Stored } from "../../sdk/index.ts";
import type { Issuer } from "./certificates.ts";
import { textOf } from "./declaration.ts";
import { type Login, loginFields, newPassword, rotatedAtAnnotation } from "./logins.ts";
import { passwordIn } from "./passwords.ts";
import { nextRotation } from "./rotation-schedule.ts";

/**
 * Checks the user's Secret, or keeps the generated one, and gives the time of its next rotation.
 * A rotation is a single write, which the server then follows, so there is no half-way state to be left in.
 */
export async function keepLogin(
  cluster: Cluster,
  login: Login,
  schedule: string | undefined,
  { secrets, now, event }: Issuer,
): Promise<Date | undefined> {
  let secret = secrets.get(login.secret);
  if (login.generated) {
    const held = secrets.own(login.secret);
    const due = held && schedule !== undefined && nextRotation(schedule, rotatedAt(held)) <= now;
    const password = (!due && textOf(held, "password")) || newPassword();
    secret = await secrets.keep(login.secret, {
      type: "kubernetes.io/basic-auth",
      fields: loginFields(cluster, login, password),
      annotations: due ? { [rotatedAtAnnotation]: now.toISOString() } : {},
    });
    if (due) event("PasswordRotated", `the Secret ${login.secret} has a new password for ${login.role}`);
  }
  passwordIn(secret, login.secret, login.role);
  return secret && login.generated && schedule !== undefined ? nextRotation(schedule, rotatedAt(secret)) : undefined;
}

function rotatedAt({ metadata }: Stored<Secret>): Date {
  return new Date(Date.parse(metadata.annotations?.[rotatedAtAnnotation] ?? "") || metadata.creationTimestamp);
}
