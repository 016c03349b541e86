import { type ReactNode, useState } from "react";
import type { Rows } from "../api/types";
import { duration, plural } from "../format";
import { Card } from "../parts/Card";
import { Empty, Warnings } from "../parts/Notice";
import { Pager } from "../parts/Pager";

const pageSize = 100;
const longestShown = 2000;

function Cell({ value, isNumeric }: { value: string | null; isNumeric: boolean | undefined }): ReactNode {
  const text = value && value.length > longestShown ? `${value.slice(0, longestShown)}…` : value;
  return (
    <td className={isNumeric ? "number" : undefined} title={text && text.length > 40 ? text : undefined}>
      {text ?? <em className="muted">null</em>}
    </td>
  );
}

export function Result({ result }: { result: Rows }): ReactNode {
  const { columns, rows, truncated, warnings, duration_seconds } = result;
  const [offset, setOffset] = useState(0);
  const aside = (
    <span className="small" role="status">
      {plural(rows.length, "row")} in {duration(duration_seconds)}
      {truncated && <span className="warn ink">, and there are more</span>}
    </span>
  );
  return (
    <Card title="Result" aside={aside}>
      <Warnings warnings={warnings} />
      <div className="scrolls result">
        <table>
          <thead>
            <tr>
              {columns.map(({ name, numeric }, place) => (
                <th key={place} className={numeric ? "number" : undefined}>
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.slice(offset, offset + pageSize).map((row, number) => (
              <tr key={number}>
                {row.map((value, place) => (
                  <Cell key={place} value={value} isNumeric={columns[place]?.numeric} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length === 0 && <Empty title="No rows" />}
      <Pager offset={offset} size={pageSize} total={rows.length} onMove={setOffset} />
    </Card>
  );
}
