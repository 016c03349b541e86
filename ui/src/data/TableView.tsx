import { KeyRound } from "lucide-react";
import type { ReactNode } from "react";
import { useColumns } from "../api/queries";
import { plural } from "../format";
import { Card } from "../parts/Card";
import { Loaded } from "../parts/Notice";
import { SqlBox } from "./SqlBox";

export function TableView({ title }: { title: string }): ReactNode {
  return (
    <Loaded query={useColumns(title)}>
      {({ columns, sql_name }) => (
        <>
          <Card title={title} aside={<span className="small">{plural(columns.length, "column")}</span>}>
            <ul className="columns" aria-label="Columns">
              {columns.map(({ name, type, key }) => (
                <li key={name}>
                  <span className="named">
                    <span className="clipped" title={name}>
                      {name}
                    </span>
                    {key && <KeyRound className="warn ink" role="img" aria-label="key" />}
                  </span>{" "}
                  <code className="muted clipped" title={type}>
                    {type}
                  </code>
                </li>
              ))}
            </ul>
          </Card>
          <SqlBox preview={`SELECT * FROM ${sql_name} LIMIT 100`} />
        </>
      )}
    </Loaded>
  );
}
