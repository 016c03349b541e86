import { CircleX, RefreshCw, RotateCcw } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { tablePath } from "../address";
import { useModel } from "../api/queries";
import type { Model } from "../api/types";
import { AssetPage } from "../asset/AssetPage";
import { OrderButton } from "../asset/OrderButton";
import { RunCharts, RunTable } from "../asset/Runs";
import { count } from "../format";
import { Card, Fact } from "../parts/Card";
import { Loaded } from "../parts/Notice";
import { Sql } from "../parts/Sql";
import { PartitionCard } from "./PartitionCard";
import "./model.css";

function Actions({ model: { name, definition } }: { model: Model }): ReactNode {
  const run = { kind: "model", name, command: "run" } as const;
  const rebuild = {
    title: `Rebuild all of ${name}?`,
    action: "Rebuild",
    danger: true,
    content: (
      <p>
        {definition?.forces_rebuild && "Its definition has changed. "}The whole table is built again from its inputs as
        they are now. Rows whose inputs are gone will be gone too.
      </p>
    ),
  };
  return (
    <>
      <OrderButton icon={RotateCcw} label="Full refresh" order={{ ...run, body: { full: true } }} ask={rebuild} />
      {definition?.partitioned_by && definition.incremental && (
        <OrderButton icon={CircleX} label="Refresh errored" order={{ ...run, body: { errored: true } }} />
      )}
      <OrderButton
        icon={RefreshCw}
        label={definition?.incremental ? "Incremental refresh" : "Refresh"}
        look="primary"
        order={run}
        ask={definition?.forces_rebuild ? rebuild : undefined}
      />
    </>
  );
}

function Facts({ model }: { model: Model }): ReactNode {
  return (
    <>
      <Fact label="Rows">
        <Link to={tablePath(model.name)}>{count(model.tables[0]?.total_rows ?? null)}</Link>
      </Fact>
      {model.inputs.length > 0 && (
        <Fact label="Reads">
          {model.inputs.map((title, place) => (
            <span key={title}>
              {place > 0 && ", "}
              <Link to={tablePath(title)}>{title}</Link>
            </span>
          ))}
        </Fact>
      )}
    </>
  );
}

export function ModelPage({ name }: { name: string }): ReactNode {
  return (
    <Loaded query={useModel(name)}>
      {(model) => (
        <AssetPage asset={model} actions={<Actions model={model} />} facts={<Facts model={model} />}>
          {model.definition?.partitioned_by && (
            <PartitionCard name={name} isIncremental={model.definition.incremental} />
          )}
          {model.definition && (
            <Card title="SQL">
              <div className="card-body">
                <Sql text={model.definition.sql} />
              </div>
            </Card>
          )}
          {model.runs.length > 0 && (
            <div className="cards">
              <RunCharts runs={model.runs} />
            </div>
          )}
          <RunTable runs={model.runs} />
        </AssetPage>
      )}
    </Loaded>
  );
}
