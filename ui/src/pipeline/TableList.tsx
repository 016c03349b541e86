import { RotateCcw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "react-router";
import { tablePath } from "../address";
import type { Pipeline, TableStatus } from "../api/types";
import { OrderButton } from "../asset/OrderButton";
import { bytes, count, nothing } from "../format";
import { Card } from "../parts/Card";
import { Empty } from "../parts/Notice";
import { Pager } from "../parts/Pager";
import { contains, Search } from "../parts/Search";
import { StateIcon } from "../parts/State";
import { Time } from "../parts/Time";

const pageSize = 25;

function changesOf({ last_result: result }: TableStatus): string {
  if (result?.status !== "success") return result?.status ?? nothing;
  const parts = [
    [result.inserted, "new"],
    [result.updated, "updated"],
    [result.deleted, "deleted"],
  ] as const;
  const told = parts.filter(([rows]) => rows > 0).map(([rows, word]) => `${count(rows)} ${word}`);
  return told.join(", ") || (result.rows > 0 ? `${count(result.rows)} loaded` : "no change");
}

function TableRow({ name, table }: { name: string; table: TableStatus }): ReactNode {
  const result = table.last_result;
  const content = (
    <p>
      Every row of <strong>{table.name}</strong> is read from the source again. Rows that the source no longer has are
      deleted; with <code>write_mode: append</code> they stay in the history. Readers see the old rows until the load is
      complete.
    </p>
  );
  return (
    <tr>
      <th scope="row">
        <Link className="named" to={tablePath(`${name}.${table.name}`)}>
          <StateIcon state={result?.status ?? "new"} />
          {table.name}
        </Link>
        {result?.error && <p className="bad ink small message">{result.error.message}</p>}
        {[...new Set([...(result?.warnings ?? []), ...table.notes])].map((warning) => (
          <p key={warning} className="warn ink small message">
            {warning}
          </p>
        ))}
      </th>
      <td>{table.method}</td>
      <td>
        <code>{table.bookmark || nothing}</code>
      </td>
      <td className="number">{count(table.total_rows)}</td>
      <td>{changesOf(table)}</td>
      <td className="number">
        <Time at={table.last_success_at} bare />
        {table.lag_bytes !== null && <span className="muted"> · {bytes(table.lag_bytes)} of log</span>}
      </td>
      <td className="action">
        <OrderButton
          icon={RotateCcw}
          look="icon"
          label={`Reload ${table.name}`}
          order={{ kind: "pipeline", name, command: "run", body: { tables: [table.name], full: true } }}
          ask={{ title: `Reload all of ${table.name}?`, action: "Reload", danger: true, content }}
        />
      </td>
    </tr>
  );
}

export function TableList({ pipeline }: { pipeline: Pipeline }): ReactNode {
  const [{ wanted, offset }, setView] = useState({ wanted: "", offset: 0 });
  const all = pipeline.status.tables ?? [];
  const found = all.filter((table) => contains(table.name, wanted));
  if (all.length === 0)
    return (
      <Card title="Tables">
        <Empty title="No tables yet">They appear once the pipeline has run.</Empty>
      </Card>
    );
  const search = all.length > 10 && (
    <Search label="Search tables" value={wanted} onChange={(text) => setView({ wanted: text, offset: 0 })} />
  );
  return (
    <Card title="Tables" aside={search}>
      <div className="scrolls">
        <table>
          <thead>
            <tr>
              <th>Table</th>
              <th>Method</th>
              <th>Bookmark</th>
              <th className="number" title="With write_mode: append, each version counts">
                Rows
              </th>
              <th>Last run</th>
              <th className="number" title="Since the start of its last successful run">
                Lag
              </th>
              <th>
                <span className="unseen">Reload</span>
              </th>
            </tr>
          </thead>
          <tbody>
            {found.slice(offset, offset + pageSize).map((table) => (
              <TableRow key={table.name} name={pipeline.name} table={table} />
            ))}
          </tbody>
        </table>
      </div>
      <Pager offset={offset} size={pageSize} total={found.length} onMove={(to) => setView({ wanted, offset: to })} />
    </Card>
  );
}
