import type { ReactNode } from "react";
import type { Details } from "../api/types";
import { about, capital } from "../format";
import { Fact } from "../parts/Card";
import { Failure, Warnings } from "../parts/Notice";
import { Badge, toneOf } from "../parts/State";
import { Time } from "../parts/Time";
import { BackfillButton } from "./BackfillButton";
import { Dock } from "./Dock";
import { useHealth } from "./health";
import "./asset.css";

interface Props {
  asset: Details;
  actions: ReactNode;
  facts?: ReactNode;
  children: ReactNode;
}

const mostProblems = 3;

/** What the pages of pipelines, models and workflows have in common. */
export function AssetPage({ asset, actions, facts, children }: Props): ReactNode {
  const health = useHealth()(asset);
  const { problems, schedules } = asset.status;
  const schedule = schedules.find((one) => one.kind === "run");
  const needsReason = health !== "running" && problems.length === 0;
  return (
    <>
      <title>{`${asset.name} · tidegate`}</title>
      <header className="heading">
        <div>
          <div className="row">
            <h1>{asset.name}</h1>
            <Badge state={health} />
            {needsReason && <span className={`${toneOf(health)} ink`}>{asset.reason}</span>}
          </div>
          <p className="muted">
            {capital(asset.kind)}
            {asset.source && ` from ${asset.source}`} · <code>{asset.file}</code>
          </p>
        </div>
        <div className="row">
          <BackfillButton asset={asset} />
          {actions}
        </div>
      </header>
      <dl className="facts">
        <Fact label="Last success">
          <Time at={asset.last_success_at} />
        </Fact>
        <Fact label="Schedule">{schedule ? `${schedule.schedule}, ${schedule.timezone}` : "None"}</Fact>
        {schedule && (
          <Fact label="Next run">
            <Time at={schedule.next_run} />
          </Fact>
        )}
        {facts}
      </dl>
      {problems.slice(0, mostProblems).map((problem, place) => (
        <Failure key={place} error={{ ...problem, message: about(asset.name, problem.message) }} />
      ))}
      {problems.length > mostProblems && (
        <p className="muted">
          And {problems.length - mostProblems} more problems, which <code>tidegate status</code> lists.
        </p>
      )}
      <Warnings warnings={asset.warnings.map((warning) => about(asset.name, warning))} />
      {children}
      <Dock asset={asset} />
    </>
  );
}
