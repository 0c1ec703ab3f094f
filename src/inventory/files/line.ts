import { EVENT_ID, type Event, getScalarValue, parseEvents } from "js-yaml";

export type Path = readonly PropertyKey[];

const largestSearched = 16 * 1024 ** 2;

/** Finds fields in YAML or JSON. The first path step is the document's index. It parses only when first asked. */
export function lineFinder(text: string, firstLine: () => number): (path: Path) => number | undefined {
  let events: readonly Event[] | undefined;
  return (path) => {
    events ??= eventsOf(text);
    const offset = offsetOf(text, events, path);
    return offset === undefined ? undefined : firstLine() + linesBefore(text, offset);
  };
}

export function linesBefore(text: string, offset: number): number {
  let lines = 0;
  for (let at = text.indexOf("\n"); at !== -1 && at < offset; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

function eventsOf(text: string): readonly Event[] {
  try {
    return text.length > largestSearched ? [] : parseEvents(text, {});
  } catch {
    // The rare JSON that is not YAML goes without line numbers.
    return [];
  }
}

/** The offset of the last step of the path that is in the text: a missing field is reported at its parent. */
function offsetOf(text: string, events: readonly Event[], [document, ...path]: Path): number | undefined {
  const after = (start: number) => {
    let [at, depth] = [start, 0];
    do {
      const type = events[at++]?.type ?? EVENT_ID.POP;
      if (type === EVENT_ID.POP) depth--;
      else if (type !== EVENT_ID.SCALAR && type !== EVENT_ID.ALIAS) depth++;
    } while (depth > 0);
    return at;
  };
  const nth = (first: number, index: PropertyKey | undefined) => {
    let at = first;
    for (let skipped = 0; skipped < Number(index); skipped++) at = after(at);
    return at;
  };
  let at = nth(0, document) + 1;
  let offset = startOf(events[at]);
  for (const step of path) {
    const type = events[at]?.type;
    if (type === EVENT_ID.SEQUENCE) {
      at = nth(at + 1, step);
      offset = startOf(events[at]) ?? offset;
      continue;
    }
    if (type !== EVENT_ID.MAPPING) break;
    let key = events[++at];
    while (key?.type === EVENT_ID.SCALAR && getScalarValue(text, key) !== step) {
      at = after(at + 1);
      key = events[at];
    }
    if (key?.type !== EVENT_ID.SCALAR) break;
    offset = key.valueStart;
    at++;
  }
  return offset;
}

function startOf(event: Event | undefined): number | undefined {
  if (!event || event.type === EVENT_ID.POP || event.type === EVENT_ID.DOCUMENT) return undefined;
  const start = "start" in event ? event.start : "valueStart" in event ? event.valueStart : event.anchorStart;
  return start < 0 ? undefined : start;
}
