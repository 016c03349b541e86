import { Wrench } from "lucide-react";
import type { ReactNode } from "react";
import type { Verdict } from "../api/types";
import { count } from "../format";
import { Badge } from "../parts/State";
import { OrderButton } from "./OrderButton";

const figures = [
  ["source_rows", "In the source"],
  ["lake_rows", "In the lake"],
  ["missing", "Missing"],
  ["extra", "Extra"],
  ["different", "Different"],
] as const;

export function Verdicts({ name, verdicts }: { name: string; verdicts: Verdict[] }): ReactNode {
  return (
    <table aria-label="Verdicts">
      <thead>
        <tr>
          <th>Table</th>
          <th>Verdict</th>
          {figures.map(([key, heading]) => (
            <th key={key} className="number">
              {heading}
            </th>
          ))}
          <th>
            <span className="unseen">Repair</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {verdicts.map((verdict) => (
          <tr key={verdict.name}>
            <th scope="row">
              <strong>{verdict.name}</strong>
              {verdict.error && <p className="bad ink small message">{verdict.error.message}</p>}
              {verdict.notes.map((note) => (
                <p key={note} className="muted small">
                  {note}
                </p>
              ))}
            </th>
            <td>
              <Badge state={verdict.status} />
            </td>
            {figures.map(([key]) => (
              <td key={key} className="number">
                {count(verdict.error ? null : verdict[key])}
              </td>
            ))}
            <td className="action">
              {verdict.status === "different" && (
                <OrderButton
                  icon={Wrench}
                  label="Repair"
                  order={{ kind: "pipeline", name, command: "verify", body: { tables: [verdict.name], repair: true } }}
                  ask={{
                    title: `Repair ${verdict.name}?`,
                    action: "Repair",
                    danger: true,
                    content: (
                      <p>
                        Missing and different rows are copied from the source, and extra ones are deleted from the lake.
                      </p>
                    ),
                  }}
                />
              )}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
