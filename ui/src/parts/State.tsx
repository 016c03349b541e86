import {
  Ban,
  CircleCheck,
  CircleDashed,
  CircleMinus,
  CirclePlus,
  CircleX,
  Clock,
  LoaderCircle,
  type LucideIcon,
  Pencil,
  TriangleAlert,
} from "lucide-react";
import type { ReactNode } from "react";
import "./state.css";

export type Tone = "good" | "bad" | "warn" | "busy" | "fresh" | "quiet";

/** Each has a shape as well as a colour. */
const states = {
  healthy: ["good", CircleCheck],
  success: ["good", CircleCheck],
  done: ["good", CircleCheck],
  equal: ["good", CircleCheck],
  repaired: ["good", CircleCheck],
  failed: ["bad", CircleX],
  failure: ["bad", CircleX],
  errored: ["bad", CircleX],
  different: ["bad", TriangleAlert],
  problem: ["warn", TriangleAlert],
  stale: ["warn", Clock],
  modified: ["warn", Pencil],
  interrupted: ["warn", Ban],
  running: ["busy", LoaderCircle],
  queued: ["busy", CircleDashed],
  new: ["fresh", CirclePlus],
  cancelled: ["quiet", Ban],
  skipped: ["quiet", CircleMinus],
  vanished: ["quiet", CircleMinus],
} satisfies Record<string, [Tone, LucideIcon]>;

export type State = keyof typeof states;

export function toneOf(state: State): Tone {
  return states[state][0];
}

export function StateIcon({ state, silent }: { state: State; silent?: boolean }): ReactNode {
  const [tone, Icon] = states[state];
  const label = silent ? {} : { role: "img", "aria-label": state };
  return <Icon className={`state-icon ${tone} ${state === "running" ? "spin" : ""}`} {...label} />;
}

export function Badge({ state }: { state: State }): ReactNode {
  return (
    <span className={`badge ${toneOf(state)}`}>
      <StateIcon state={state} silent />
      {state}
    </span>
  );
}
