import { type ReactNode, useState } from "react";
import type { Run } from "../api/types";
import { age, bytes, clock, compact, count, duration, plural } from "../format";
import { Card } from "../parts/Card";
import { Empty, Failure } from "../parts/Notice";
import { Pager } from "../parts/Pager";
import { Badge } from "../parts/State";
import { RunChart } from "./RunChart";

const pageSize = 8;

export function RunCharts({ runs }: { runs: Run[] }): ReactNode {
  return (
    <>
      <RunChart
        title="Rows"
        runs={runs}
        value={(run) => run.rows ?? 0}
        least={1}
        tick={compact}
        exact={(rows) => plural(rows, "row")}
      />
      <RunChart
        title="Duration"
        runs={runs}
        value={(run) => run.duration_seconds}
        least={0.001}
        tick={(seconds) => (seconds < 7200 ? `${seconds.toLocaleString("en")} s` : age(seconds))}
        exact={duration}
      />
    </>
  );
}

export function RunTable({ runs }: { runs: Run[] }): ReactNode {
  const [offset, setOffset] = useState(0);
  if (runs.length === 0)
    return (
      <Card title="Runs">
        <Empty title="No runs yet">
          Runs appear here wherever they are started: on this page, by a schedule or on the command line.
        </Empty>
      </Card>
    );
  return (
    <Card title="Runs">
      <div className="scrolls">
        <table>
          <thead>
            <tr>
              <th>Started</th>
              <th>Result</th>
              <th className="number">Rows</th>
              <th className="number">Written</th>
              <th className="number">Took</th>
              <th>Notes</th>
            </tr>
          </thead>
          <tbody>
            {runs.slice(offset, offset + pageSize).map((run, place) => (
              <tr key={place}>
                <td>
                  <time dateTime={run.started_at}>{clock(run.started_at)}</time>
                </td>
                <td>
                  <Badge state={run.status} />
                </td>
                <td className="number">{count(run.rows)}</td>
                <td className="number">{bytes(run.bytes_written)}</td>
                <td className="number">{duration(run.duration_seconds)}</td>
                <td className="run-notes small">
                  {run.whole && <p className="muted">Full load</p>}
                  {run.session_time && <p className="muted">Session {clock(run.session_time)}</p>}
                  {run.errors.map((error, number) => (
                    <details key={number}>
                      <summary className="bad ink clipped">{error.message}</summary>
                      <Failure error={error} />
                    </details>
                  ))}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Pager offset={offset} size={pageSize} total={runs.length} onMove={setOffset} />
    </Card>
  );
}
