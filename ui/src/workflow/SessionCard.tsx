import { Play, RotateCcw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useSession } from "../api/queries";
import type { Session, Workflow } from "../api/types";
import { OrderButton } from "../asset/OrderButton";
import { clock, duration, plural } from "../format";
import { Card } from "../parts/Card";
import { Failure, Loaded, Warnings } from "../parts/Notice";
import { Pager } from "../parts/Pager";
import { Badge, StateIcon } from "../parts/State";
import { Time } from "../parts/Time";

const pageSize = 50;

function Actions({ name, session }: { name: string; session: Session }): ReactNode {
  const run = { kind: "workflow", name, command: "run" } as const;
  const { status, session_time: time } = session;
  const content = <p>All of its steps run again from the first, also those that have succeeded.</p>;
  return (
    <>
      <span className="small">
        started <Time at={session.started_at} /> · {duration(session.duration_seconds)} ·{" "}
        {plural(session.attempts, "attempt")}
      </span>
      <Badge state={status} />
      {status !== "running" && (
        <OrderButton
          icon={RotateCcw}
          label="Rerun"
          order={{ ...run, body: { session: time, rerun: true } }}
          ask={{ title: "Run this session again?", action: "Rerun", content }}
        />
      )}
      {(status === "failure" || status === "interrupted") && (
        <OrderButton icon={Play} label="Retry" look="primary" order={{ ...run, body: { session: time } }} />
      )}
    </>
  );
}

function Steps({
  session: { steps, error, skipped },
  chosenStep,
}: {
  session: Session;
  chosenStep: string;
}): ReactNode {
  const opened = steps.findIndex((step) => (chosenStep ? step.name === chosenStep : step.status === "failure"));
  const [offset, setOffset] = useState(Math.max(opened - (opened % pageSize), 0));
  return (
    <>
      {error && !steps.some((step) => step.error) && <Failure error={error} />}
      {skipped && <Warnings warnings={[`${plural(skipped.sessions, "session")} skipped: ${skipped.reason}`]} />}
      {steps.slice(offset, offset + pageSize).map((step) => (
        <details key={step.name} className="step" open={step === steps[opened]}>
          <summary>
            <StateIcon state={step.status} />
            <code className="clipped">{step.name}</code>
            <span className="muted number">{duration(step.duration_seconds)}</span>
          </summary>
          <div className="card-body">
            {step.error && <Failure error={step.error} />}
            {step.log ? <pre>{step.log}</pre> : <p className="muted">It printed nothing.</p>}
          </div>
        </details>
      ))}
      <Pager offset={offset} size={pageSize} total={steps.length} onMove={setOffset} />
    </>
  );
}

export function SessionCard({
  workflow,
  time,
  chosenStep,
}: {
  workflow: Workflow;
  time: string;
  chosenStep: string;
}): ReactNode {
  const query = useSession(workflow.name, time);
  return (
    <Card
      title={`Session ${clock(time, workflow.timezone)}`}
      aside={query.data && <Actions name={workflow.name} session={query.data} />}
    >
      <Loaded query={query}>{(session) => <Steps key={chosenStep} session={session} chosenStep={chosenStep} />}</Loaded>
    </Card>
  );
}
