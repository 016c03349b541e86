const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const nothing = "–";

export function count(value: number | null): string {
  return value === null ? nothing : whole.format(value);
}

export function compact(value: number): string {
  return brief.format(value);
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Messages are worded for the command line, where they start with the name of what they are about. */
export function about(name: string, message: string): string {
  return message.startsWith(`${name}: `) ? message.slice(name.length + 2) : message;
}

export function bytes(value: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${(value / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "KiB", "MiB", "GiB"][power] ?? "TiB"}`;
}

export function duration(seconds: number | null): string {
  if (seconds === null) return nothing;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(1))} s`;
  const rounded = Math.round(seconds);
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  return `${Math.floor(rounded / 3600)} h ${Math.floor(rounded / 60) % 60} min`;
}

/** In one unit, rounded down. */
export function age(seconds: number): string {
  if (seconds < 60) return `${Math.max(Math.floor(seconds), 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** As in 2026-04-01 07:00:00, in that zone or else the browser's. Swedish happens to write dates so. */
export function clock(time: string, timeZone?: string): string {
  try {
    return new Date(time).toLocaleString("sv", { timeZone });
  } catch {
    return time; // The browser does not know the zone, and this names its own.
  }
}
