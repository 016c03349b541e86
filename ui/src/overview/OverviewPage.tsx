import type { ReactNode } from "react";
import { useAddress } from "../address";
import { useOverview } from "../api/queries";
import type { Asset } from "../api/types";
import { useHealth } from "../asset/health";
import { capital, count } from "../format";
import { Card } from "../parts/Card";
import { Empty, Loaded } from "../parts/Notice";
import { contains, Search } from "../parts/Search";
import { StateIcon, toneOf } from "../parts/State";
import { AssetTable } from "./AssetTable";
import { Graph } from "./Graph";
import "./overview.css";

const tiles = ["healthy", "running", "failed", "stale", "new"] as const;
const urgency = ["failed", "running", "stale", "new", "healthy"];

function Assets({ assets }: { assets: Asset[] }): ReactNode {
  const address = useAddress();
  const healthOf = useHealth();
  const chosen = address.choice("health", tiles);
  const shown = assets.filter(
    (asset) => contains(asset.name, address.text("search")) && (!chosen || healthOf(asset) === chosen),
  );
  return (
    <>
      <header className="heading">
        <h1>Overview</h1>
        <Search label="Filter by name" value={address.text("search")} onChange={(search) => address.set({ search })} />
      </header>
      <div className="tiles">
        {tiles.map((health) => {
          const number = assets.filter((asset) => healthOf(asset) === health).length;
          return (
            <button
              key={health}
              className={number > 0 ? toneOf(health) : "quiet"}
              aria-pressed={health === chosen}
              onClick={() => address.set({ health: health === chosen ? undefined : health })}
            >
              <strong>{count(number)}</strong>{" "}
              <span className="named muted">
                {number > 0 && <StateIcon state={health} silent />}
                {health === "new" ? "Not run yet" : capital(health)}
              </span>
            </button>
          );
        })}
      </div>
      {shown.some((asset) => asset.kind !== "workflow") && (
        <Card title="Lineage">
          <Graph assets={assets} shown={shown} />
        </Card>
      )}
      <Card title="Pipelines, models and workflows">
        {shown.length === 0 ? (
          <Empty title="Nothing matches" />
        ) : (
          <AssetTable assets={shown.toSorted((a, b) => urgency.indexOf(healthOf(a)) - urgency.indexOf(healthOf(b)))} />
        )}
      </Card>
    </>
  );
}

export function OverviewPage(): ReactNode {
  return (
    <>
      <title>Overview · tidegate</title>
      <Loaded query={useOverview()}>
        {({ assets }) =>
          assets.length > 0 ? (
            <Assets assets={assets} />
          ) : (
            <Empty title="This project is empty">
              Add a file to <code>pipelines/</code>, <code>models/</code> or <code>workflows/</code>, or let{" "}
              <code>tidegate init</code> write one. It appears here by itself.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
