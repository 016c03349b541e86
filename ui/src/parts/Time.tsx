import { type ReactNode, useSyncExternalStore } from "react";
import { age, clock, nothing } from "../format";

const ticks = new EventTarget();
let now = Date.now();

setInterval(() => {
  now = Date.now();
  ticks.dispatchEvent(new Event("tick"));
}, 1000);

function subscribe(listener: () => void): () => void {
  ticks.addEventListener("tick", listener);
  return () => ticks.removeEventListener("tick", listener);
}

function words(seconds: number, isBare: boolean): string {
  if (isBare) return age(seconds);
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `${age(seconds)} ago` : `in ${age(-seconds)}`;
}

/** "3 min ago", or if bare "3 min". It is drawn again only when its words change. */
export function Time({ at, bare = false }: { at: string | null; bare?: boolean }): ReactNode {
  const text = useSyncExternalStore(subscribe, () => at && words((now - Date.parse(at)) / 1000, bare));
  if (!at) return <span className="muted">{nothing}</span>;
  return (
    <time dateTime={at} title={clock(at)}>
      {text}
    </time>
  );
}
