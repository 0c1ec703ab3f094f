export type Quantity = string | number;

const form = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const binary = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const exponents: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

export function isQuantity(value: unknown): value is Quantity {
  return typeof value === "number" ? Number.isFinite(value) : typeof value === "string" && form.test(value);
}

function scaled(quantity: Quantity, shift: number): number {
  const match = form.exec(String(quantity));
  if (!match) throw new Error(`${JSON.stringify(quantity)} is not a quantity; write one like 250m, 2 or 1.5Gi`);
  const [, digits, binarySuffix = "", decimalSuffix = "", exponent] = match;
  // Moving the exponent in text keeps 0.07 CPU at 70m, where 0.07 * 1000 would round up to 71.
  const power = Number(exponent ?? exponents[decimalSuffix] ?? 0) + shift;
  return Math.ceil(Number(`${digits}e${power}`) * 1024 ** binary.indexOf(binarySuffix));
}

/** Whole units (bytes, devices), rounded up as Kubernetes does. */
export function toUnits(quantity: Quantity): number {
  return scaled(quantity, 0);
}

/** Thousandths (millicpu), rounded up as Kubernetes does. */
export function toMilli(quantity: Quantity): number {
  return scaled(quantity, 3);
}

/** The exact quantity with the largest binary suffix, such as `1536Mi`. */
export function fromBytes(bytes: number): string {
  let [value, power] = [bytes, 0];
  while (value !== 0 && value % 1024 === 0 && power < binary.length - 1) [value, power] = [value / 1024, power + 1];
  return `${value}${binary[power]}`;
}

export function fromMilli(milli: number): string {
  return milli % 1000 === 0 ? String(milli / 1000) : `${milli}m`;
}
