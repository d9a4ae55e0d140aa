// Argument checks. A wrong type is a TypeError and a wrong value a RangeError, with the parameter's name and value.

import { inspect } from "node:util";

const INSPECT_OPTIONS = { depth: 0, maxArrayLength: 3, maxStringLength: 40, breakLength: Infinity, compact: true };

function formatMismatch(name: string, value: unknown, expected: string): string {
  return `${name} is ${inspect(value, INSPECT_OPTIONS)}, expected ${expected}`;
}

export function checkType(isValid: boolean, name: string, value: unknown, expected: string): void {
  if (!isValid) {
    throw new TypeError(formatMismatch(name, value, expected));
  }
}

export function checkNumber(name: string, value: number, min: number, max: number): number {
  checkType(typeof value === "number", name, value, "a number");
  if (!(value >= min && value <= max)) {
    throw new RangeError(formatMismatch(name, value, `a number from ${min} to ${max}`));
  }
  return value;
}

export function checkInteger(name: string, value: number, min: number, max: number): number {
  if (!Number.isInteger(checkNumber(name, value, min, max))) {
    throw new RangeError(formatMismatch(name, value, "an integer"));
  }
  return value;
}

export function checkBoolean(name: string, value: boolean): boolean {
  checkType(typeof value === "boolean", name, value, "a boolean");
  return value;
}

export function checkChoice<T extends string>(name: string, value: T, choices: readonly T[]): T {
  checkType(typeof value === "string", name, value, "a string");
  if (!choices.includes(value)) {
    throw new RangeError(formatMismatch(name, value, `one of ${choices.join(", ")}`));
  }
  return value;
}

/** Rejects unknown keys, because a misspelled option would otherwise be ignored. */
export function checkOptions(options: object, knownKeys: readonly string[]): void {
  checkType(
    typeof options === "object" && options !== null && !Array.isArray(options),
    "options",
    options,
    "an object",
  );
  for (const [key, value] of Object.entries(options)) {
    checkType(knownKeys.includes(key), `options.${key}`, value, `only the options ${knownKeys.join(", ")}`);
  }
}
