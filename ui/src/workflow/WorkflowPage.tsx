import { Play } from "lucide-react";
import type { ReactNode } from "react";
import { useAddress } from "../address";
import { useWorkflow } from "../api/queries";
import { AssetPage } from "../asset/AssetPage";
import { OrderButton } from "../asset/OrderButton";
import { Card } from "../parts/Card";
import { Empty, Loaded } from "../parts/Notice";
import { SessionCard } from "./SessionCard";
import { SessionGrid } from "./SessionGrid";
import "./workflow.css";

export function WorkflowPage({ name }: { name: string }): ReactNode {
  const address = useAddress();
  const last = address.choice("last", ["90", "365"]) ?? "30";
  const range = (
    <select aria-label="Sessions shown" value={last} onChange={(event) => address.set({ last: event.target.value })}>
      {["30", "90", "365"].map((number) => (
        <option key={number} value={number}>
          Last {number}
        </option>
      ))}
    </select>
  );
  return (
    <Loaded query={useWorkflow(name, Number(last))}>
      {(workflow) => {
        const chosen = address.text("session") || workflow.sessions[0]?.session_time;
        const step = address.text("step");
        return (
          <AssetPage
            asset={workflow}
            actions={
              <OrderButton icon={Play} label="Run" look="primary" order={{ kind: "workflow", name, command: "run" }} />
            }
          >
            <Card title="Sessions" aside={range}>
              {workflow.sessions.length === 0 ? (
                <Empty title="No sessions yet">Run it now, or wait for its schedule.</Empty>
              ) : (
                <SessionGrid
                  workflow={workflow}
                  chosen={chosen}
                  chosenStep={step}
                  onChoose={(session, its) => address.set({ session, step: its })}
                />
              )}
            </Card>
            {chosen && <SessionCard key={chosen} workflow={workflow} time={chosen} chosenStep={step} />}
          </AssetPage>
        );
      }}
    </Loaded>
  );
}
