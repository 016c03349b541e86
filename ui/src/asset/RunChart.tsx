import { type ReactNode, useState } from "react";
import type { Run } from "../api/types";
import { clock } from "../format";
import { Card } from "../parts/Card";
import { toneOf } from "../parts/State";
import "./chart.css";

interface Scale {
  ticks: number[];
  share: (value: number) => number;
  isLogarithmic: boolean;
}

/** Logarithmic if a full load would flatten all the other runs. */
function scaleOf(values: number[], least: number): Scale {
  const sorted = values.filter((value) => value > 0).toSorted((a, b) => a - b);
  const most = Math.max(sorted.at(-1) ?? 0, least);
  if (most > 25 * (sorted[Math.floor((sorted.length - 1) / 2)] ?? most)) {
    const top = Math.ceil(Math.log10(most));
    const half = Math.ceil((top - Math.log10(sorted[0] ?? most) + 0.3) / 2);
    const bottom = top - 2 * half;
    const share = (value: number): number => Math.max(Math.log10(value) - bottom, 0) / (top - bottom);
    return { ticks: [10 ** top, 10 ** (top - half), 10 ** bottom], share, isLogarithmic: true };
  }
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * ([2, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
  return { ticks: [top, top / 2, 0], share: (value) => value / top, isLogarithmic: false };
}

interface Props {
  title: string;
  /** Newest first. */
  runs: Run[];
  value: (run: Run) => number;
  /** The smallest value that means anything. */
  least: number;
  tick: (value: number) => string;
  exact: (value: number) => string;
}

export function RunChart({ title, runs, value, least, tick, exact }: Props): ReactNode {
  const [pointed, setPointed] = useState<Run>();
  const { ticks, share, isLogarithmic } = scaleOf(runs.map(value), least);
  const [newest, oldest] = [runs[0], runs.at(-1)];
  if (!newest || !oldest) return null;
  const words = (run: Run): string =>
    `${exact(value(run))} at ${clock(run.started_at).slice(5, 16)}${run.status !== "success" ? `, ${run.status}` : run.whole ? ", full load" : ""}`;
  return (
    <Card title={title} aside={<span className="small">{words(pointed ?? newest)}</span>}>
      <div
        className="chart"
        role="img"
        aria-label={`${title}, newest first: ${runs.slice(0, 10).map(words).join("; ")}`}
      >
        <div className="ticks">
          {ticks.map((one) => (
            <span key={one}>{tick(one < least ? 0 : one)}</span>
          ))}
        </div>
        <div className="bars" onPointerLeave={() => setPointed(undefined)}>
          {runs.toReversed().map((run, place) => (
            <div key={place} onPointerEnter={() => setPointed(run)}>
              <i
                className={run.status !== "success" ? toneOf(run.status) : run.whole ? "fresh" : "busy"}
                style={{ height: `${100 * share(value(run))}%` }}
              />
            </div>
          ))}
        </div>
        <div className="dates">
          <span>{clock(oldest.started_at).slice(5, 16)}</span>
          {isLogarithmic && <span>log scale</span>}
          <span>{clock(newest.started_at).slice(5, 16)}</span>
        </div>
      </div>
    </Card>
  );
}
