import { type ReactNode, useState } from "react";
import { Link } from "react-router";
import { tablePath, useAddress } from "../address";
import { useTables } from "../api/queries";
import { compact } from "../format";
import { Card } from "../parts/Card";
import { Empty, Loaded } from "../parts/Notice";
import { contains, Search } from "../parts/Search";
import { SqlBox } from "./SqlBox";
import { TableView } from "./TableView";
import "./data.css";

const mostListed = 300;

function TableChooser({ chosen }: { chosen: string }): ReactNode {
  const [wanted, setWanted] = useState("");
  return (
    <Card title="Tables">
      <div className="card-body">
        <Search label="Search tables" value={wanted} onChange={setWanted} />
      </div>
      <Loaded query={useTables()}>
        {({ tables }) => {
          const found = tables.filter((table) => contains(table.title, wanted));
          if (found.length === 0)
            return (
              <Empty title={tables.length > 0 ? "No table matches" : "No tables yet"}>
                {tables.length === 0 && "Run a pipeline or a model."}
              </Empty>
            );
          return (
            <div className="table-list">
              {found.slice(0, mostListed).map(({ title, name, total_rows }) => (
                <Link key={title} to={tablePath(title)} title={title} aria-current={title === chosen}>
                  <span className="clipped">
                    <span className="muted">{title.slice(0, -name.length)}</span>
                    {name}
                  </span>
                  <span className="muted small">{total_rows !== null && compact(total_rows)}</span>
                </Link>
              ))}
              {found.length > mostListed && (
                <p className="muted small">Search for the other {found.length - mostListed}.</p>
              )}
            </div>
          );
        }}
      </Loaded>
    </Card>
  );
}

export function DataPage(): ReactNode {
  const title = useAddress().text("table");
  return (
    <>
      <title>{`${title || "Data"} · tidegate`}</title>
      <h1>Data</h1>
      <div className="data">
        <TableChooser chosen={title} />
        <div key={title}>{title ? <TableView title={title} /> : <SqlBox />}</div>
      </div>
    </>
  );
}
