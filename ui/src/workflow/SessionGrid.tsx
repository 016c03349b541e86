import { type ReactNode, useState } from "react";
import type { Workflow } from "../api/types";
import { clock, duration } from "../format";
import { Pager } from "../parts/Pager";
import { type State, StateIcon, toneOf } from "../parts/State";

const pageSize = 40;

interface Props {
  workflow: Workflow;
  chosen: string | undefined;
  chosenStep: string;
  onChoose: (session: string, step?: string) => void;
}

function Mark({ state }: { state: State }): ReactNode {
  return <span className={`mark ${toneOf(state)}`}>{state !== "success" && <StateIcon state={state} silent />}</span>;
}

/** Tab goes from session to session; the steps of the chosen one are beneath the grid. */
export function SessionGrid({ workflow, chosen, chosenStep, onChoose }: Props): ReactNode {
  const [offset, setOffset] = useState(0);
  const columns = workflow.sessions.toReversed().map((session) => ({
    session,
    when: clock(session.session_time, workflow.timezone),
    steps: new Map(session.steps.map((step) => [step.name, step])),
    className: session.session_time === chosen ? "chosen" : undefined,
  }));
  // The session that got furthest gives the order.
  const furthest = workflow.sessions.toSorted((a, b) => b.steps.length - a.steps.length);
  const names = [...new Set(furthest.flatMap((session) => session.steps.map((step) => step.name)))];
  const isDaily = new Set(columns.map(({ when }) => when.slice(0, 10))).size === columns.length;
  return (
    <>
      <div className="scrolls grid-frame">
        <table className="grid">
          <thead>
            <tr>
              <th>Step</th>
              {columns.map(({ session, when, className }) => (
                <th key={session.session_time} className={className}>
                  <button
                    className="plain"
                    aria-label={`Session ${when}: ${session.status}`}
                    title={`${when}: ${session.status}, ${duration(session.duration_seconds)}`}
                    aria-current={session.session_time === chosen}
                    onClick={() => onChoose(session.session_time)}
                  >
                    <span className="when">{when.slice(5, isDaily ? 10 : 16)}</span>
                    <StateIcon state={session.status} silent />
                  </button>
                </th>
              ))}
              <td />
            </tr>
          </thead>
          <tbody>
            {names.slice(offset, offset + pageSize).map((name) => (
              <tr key={name}>
                <th scope="row">
                  <code className="clipped" title={name}>
                    {name}
                  </code>
                </th>
                {columns.map(({ session, when, steps, className }) => {
                  const step = steps.get(name);
                  return (
                    <td key={session.session_time} className={className}>
                      {step ? (
                        <button
                          className="plain"
                          tabIndex={-1}
                          title={`${name} at ${when}: ${step.status}, ${duration(step.duration_seconds)}`}
                          aria-current={session.session_time === chosen && name === chosenStep}
                          onClick={() => onChoose(session.session_time, name)}
                        >
                          <Mark state={step.status} />
                        </button>
                      ) : (
                        <span className="mark" />
                      )}
                    </td>
                  );
                })}
                <td />
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Pager offset={offset} size={pageSize} total={names.length} onMove={setOffset} />
    </>
  );
}
