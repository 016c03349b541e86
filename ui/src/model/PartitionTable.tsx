import { ArrowDown, ArrowUp, RefreshCw } from "lucide-react";
import type { ReactNode } from "react";
import { useActivity } from "../api/queries";
import type { Partition } from "../api/types";
import { OrderButton } from "../asset/OrderButton";
import { count, duration } from "../format";
import { Badge } from "../parts/State";
import { Time } from "../parts/Time";

export const sorts = ["key", "data", "state", "rows", "executed_at", "duration"] as const;

type Sort = (typeof sorts)[number];
type Direction = "asc" | "desc";

const headings = { key: "Key", data: "Data", state: "Status", rows: "Rows", executed_at: "Last run", duration: "Took" };

interface Props {
  name: string;
  canRefresh: boolean;
  partitions: Partition[];
  sort: Sort | undefined;
  direction: Direction;
  onSort: (sort: Sort, direction: Direction) => void;
}

export function PartitionTable({ name, canRefresh, partitions, sort, direction, onSort }: Props): ReactNode {
  const jobs = useActivity()?.jobs.filter((job) => job.name === name && !job.ended_at);
  const jobFor = (key: string) => jobs?.find((job) => job.flags.includes(`--partition=${key}`));
  return (
    <div className="scrolls">
      <table className="partitions">
        <thead>
          <tr>
            {sorts.map((by, place) => (
              <th
                key={by}
                className={place > 2 ? "number" : undefined}
                aria-sort={by === sort ? `${direction}ending` : undefined}
              >
                <button
                  className="plain"
                  onClick={() => onSort(by, by === sort && direction === "asc" ? "desc" : "asc")}
                >
                  {headings[by]}
                  {by === sort && (direction === "asc" ? <ArrowUp /> : <ArrowDown />)}
                </button>
              </th>
            ))}
            <th>
              <span className="unseen">Refresh</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {partitions.map(({ key, label, data, state, rows, executed_at, duration_seconds, error, hint }) => (
            <tr key={key}>
              <td>
                <code className="key muted clipped" title={key}>
                  {key}
                </code>
              </td>
              <th scope="row">
                <code className="message" title={JSON.stringify(data, null, 2)}>
                  {label}
                </code>
                {error && (
                  <p className="bad ink small message" title={hint}>
                    {error}
                  </p>
                )}
              </th>
              <td>
                <Badge state={jobFor(key)?.state ?? state} />
              </td>
              <td className="number">{count(executed_at ? rows : null)}</td>
              <td className="number">
                <Time at={executed_at} />
              </td>
              <td className="number">{duration(duration_seconds)}</td>
              <td className="action">
                {canRefresh && (
                  <OrderButton
                    icon={RefreshCw}
                    look="icon"
                    label={`Refresh ${label}`}
                    disabled={state === "vanished"}
                    order={{ kind: "model", name, command: "run", body: { partitions: [key] } }}
                  />
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
