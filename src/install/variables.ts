/** Amarre's own image, from which database pods copy their agent. */
export const imageVariable = "AMARRE_IMAGE";

/** For an operator's entry point: a setting that is missing ends the process with one line. */
export function requiredVariable(name: string): string {
  const value = process.env[name];
  if (value) return value;
  console.error(`error: the environment variable ${name} is not set`);
  process.exit(1);
}
