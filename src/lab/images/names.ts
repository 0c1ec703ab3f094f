/** Which of the lab's images answers for a name that CloudNativePG publishes. */

export const postgresRepository = "ghcr.io/cloudnative-pg/postgresql";
const pgbouncerRepository = "ghcr.io/cloudnative-pg/pgbouncer";
export const pgbouncerName = `${pgbouncerRepository}:distribution`;

export const defaultPostgresVersion = "18.6";
const newestMinors: Readonly<Record<string, string>> = { 16: "16.14", 17: "17.10", 18: defaultPostgresVersion };

/** Such as `17.4` for the tag `17.4-standard-bookworm`. A major alone stands for one pinned minor. */
export function postgresVersionOf(image: string): string | undefined {
  const [, repository, major = "", minor] = /^(.+):(\d+)(\.(?:0|[1-9]\d?))?(?:-[\w.-]+)?$/.exec(image) ?? [];
  const newest = repository === postgresRepository ? newestMinors[major] : undefined;
  return newest && minor ? major + minor : newest;
}

export function shelfNameOf(image: string): string | undefined {
  if (image.startsWith(`${pgbouncerRepository}:`)) return pgbouncerName;
  const version = postgresVersionOf(image);
  return version && `${postgresRepository}:${version}`;
}
