import { Play, ShieldCheck } from "lucide-react";
import type { ReactNode } from "react";
import { usePipeline } from "../api/queries";
import { AssetPage } from "../asset/AssetPage";
import { OrderButton } from "../asset/OrderButton";
import { RunCharts, RunTable } from "../asset/Runs";
import { bytes, count } from "../format";
import { Fact } from "../parts/Card";
import { Loaded } from "../parts/Notice";
import { Saving } from "./Saving";
import { TableList } from "./TableList";

const verifiable = ["postgres", "mysql", "mariadb", "sqlite", "database"];

export function PipelinePage({ name }: { name: string }): ReactNode {
  const actions = (source: string | null): ReactNode => (
    <>
      {verifiable.includes(source ?? "") && (
        <OrderButton icon={ShieldCheck} label="Verify" order={{ kind: "pipeline", name, command: "verify" }} />
      )}
      <OrderButton icon={Play} label="Run" look="primary" order={{ kind: "pipeline", name, command: "run" }} />
    </>
  );
  return (
    <Loaded query={usePipeline(name)}>
      {(pipeline) => {
        const held = pipeline.status.log?.held_bytes ?? null;
        const facts = (
          <>
            <Fact label="Rows in the lake">
              {count(pipeline.tables.reduce((sum, table) => sum + (table.total_rows ?? 0), 0))}
            </Fact>
            {held !== null && <Fact label="WAL held">{bytes(held)}</Fact>}
          </>
        );
        return (
          <AssetPage asset={pipeline} actions={actions(pipeline.source)} facts={facts}>
            <TableList pipeline={pipeline} />
            {pipeline.runs.length > 0 && (
              <div className="cards">
                <RunCharts runs={pipeline.runs} />
                <Saving runs={pipeline.runs} />
              </div>
            )}
            <RunTable runs={pipeline.runs} />
          </AssetPage>
        );
      }}
    </Loaded>
  );
}
