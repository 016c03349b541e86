import { Square, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useActivity, useJob, useOverview } from "../api/queries";
import type { Asset, Job, LiveRun, Verdict } from "../api/types";
import { count, plural } from "../format";
import { Failure } from "../parts/Notice";
import { Badge } from "../parts/State";
import { Time } from "../parts/Time";
import { OrderButton } from "./OrderButton";
import { Verdicts } from "./Verdicts";

function commandOf(job: Job): string {
  return ["tidegate", job.command, job.name, ...job.flags].join(" ");
}

function Progress({ run }: { run: LiveRun }): ReactNode {
  return run.tables.map(({ name, reading, rows, expected_rows }) => (
    <div key={name} className="progress">
      <span className="clipped">
        <strong>{name}</strong> <span className="muted">{reading}</span>
      </span>
      <progress aria-label={name} max={expected_rows ?? undefined} value={expected_rows ? rows : undefined} />
      <span className="number">
        {plural(rows, "row")}
        {expected_rows !== null && rows < expected_rows && ` of about ${count(expected_rows)}`}
      </span>
    </div>
  ));
}

function Outcome({ job }: { job: Job }): ReactNode {
  const { data, error } = useJob(job);
  if (error) return <Failure error={error} />;
  const tables = job.command === "verify" ? data?.result?.pipelines?.[0]?.tables : undefined;
  return (
    <>
      {tables && <Verdicts name={job.name} verdicts={tables as Verdict[]} />}
      {data?.log && (
        <details open={job.state === "failure"}>
          <summary className="muted">Log</summary>
          <pre>{data.log}</pre>
        </details>
      )}
    </>
  );
}

/**
 * What is under way, and how each job ended that was not over when the page was opened. It floats, so that no button
 * moves away from under the pointer.
 */
export function Dock({ asset }: { asset: Asset }): ReactNode {
  const activity = useActivity();
  const jobs = activity?.jobs.filter((job) => job.name === asset.name) ?? [];
  const { data: overview } = useOverview();
  const ended = jobs.filter((job) => job.ended_at);
  const [dismissed, setDismissed] = useState<string[]>();
  if (activity && !dismissed) setDismissed(ended.map((job) => job.id));

  const [current, ...waiting] = jobs.filter((job) => !job.ended_at).toReversed();
  const titles = new Set(asset.tables.map((table) => table.title));
  const run = activity?.runs.find((one) => one.name === asset.name || one.tables.some(({ name }) => titles.has(name)));
  const news = ended.filter((job) => dismissed && !dismissed.includes(job.id));
  // A later success must not hide a failure.
  const last = news.find((job) => job.state === "failure") ?? news[0];

  if (current ?? run) {
    const name = current?.name ?? run?.name ?? asset.name;
    const kind =
      name === asset.name ? asset.kind : (overview?.assets.find((one) => one.name === name)?.kind ?? "workflow");
    return (
      <section className="dock" aria-label="Activity">
        <header role="status">
          <Badge state={current?.state ?? "running"} />
          <OrderButton
            icon={Square}
            label={name === asset.name ? "Cancel" : `Cancel the ${kind} ${name}`}
            order={{ kind, name, command: "cancel" }}
          />
          <span className="clipped">
            {current ? (
              <code>{commandOf(current)}</code>
            ) : (
              `${name} on ${run?.process.host ?? ""}, process ${run?.process.pid ?? ""}`
            )}
          </span>
          {waiting.length > 0 && <span className="muted">{waiting.length} more queued</span>}
          <span className="muted" aria-hidden>
            <Time at={run?.started_at ?? current?.asked_at ?? null} bare />
          </span>
        </header>
        {run && <Progress run={run} />}
        {current && <Outcome job={current} />}
      </section>
    );
  }
  if (!last) return null;
  return (
    <section className="dock" aria-label="Activity">
      <header role="status">
        <Badge state={last.state} />
        <code className="clipped">{commandOf(last)}</code>
        <button className="icon" aria-label="Dismiss" onClick={() => setDismissed(ended.map((job) => job.id))}>
          <X />
        </button>
      </header>
      <Outcome job={last} />
    </section>
  );
}
