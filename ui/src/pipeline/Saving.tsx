import type { ReactNode } from "react";
import type { Run } from "../api/types";
import { bytes, compact, duration, plural } from "../format";
import { Card } from "../parts/Card";
import { Empty } from "../parts/Notice";
import "./saving.css";

const measures = [
  ["rows_read", "Rows", compact],
  ["bytes_read", "Bytes", bytes],
  ["duration_seconds", "Time", duration],
] as const;

export function Saving({ runs }: { runs: Run[] }): ReactNode {
  const savings = runs.flatMap((run) => run.saving ?? []);
  const sum = (side: "read" | "full_load", measure: (typeof measures)[number][0]): number =>
    savings.reduce((total, saving) => total + saving[side][measure], 0);
  if (sum("full_load", "rows_read") === 0)
    return (
      <Card title="Saving">
        <Empty title="Nothing to compare yet">It shows once a run has gone on from a bookmark.</Empty>
      </Card>
    );
  // Rounded towards less, so that it never claims all.
  const saved = Math.floor(1000 * (1 - sum("read", "rows_read") / sum("full_load", "rows_read"))) / 10;
  return (
    <Card title="Saving" aside={<span className="small">over {plural(savings.length, "run")}</span>}>
      <div className="card-body saving">
        <p className="muted">
          <strong>{Math.abs(saved)}%</strong> {saved < 0 ? "more" : "fewer"} rows read than by full loads
        </p>
        <dl>
          {measures.map(([measure, label, format]) => (
            <div key={measure}>
              <dt className="muted">{label}</dt>
              <dd className="share">
                <i style={{ width: `${Math.min((100 * sum("read", measure)) / sum("full_load", measure), 100)}%` }} />
              </dd>
              <dd className="number">
                {format(sum("read", measure))} <span className="muted">of {format(sum("full_load", measure))}</span>
              </dd>
            </div>
          ))}
        </dl>
      </div>
    </Card>
  );
}
