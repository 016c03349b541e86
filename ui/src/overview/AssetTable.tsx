import type { ReactNode } from "react";
import { Link } from "react-router";
import { assetPath } from "../address";
import type { Asset, PastRun } from "../api/types";
import { useHealth } from "../asset/health";
import { about, count, duration } from "../format";
import { KindIcon } from "../parts/KindIcon";
import { Badge, toneOf } from "../parts/State";
import { Time } from "../parts/Time";

function Recent({ runs }: { runs: PastRun[] }): ReactNode {
  const words = `${runs.filter((run) => run.status === "success").length} of the last ${runs.length} succeeded`;
  return (
    <div className="recent" role="img" aria-label={words} title={words}>
      {runs.map((run, place) => (
        <i key={place} className={toneOf(run.status)} />
      ))}
    </div>
  );
}

export function AssetTable({ assets }: { assets: Asset[] }): ReactNode {
  const healthOf = useHealth();
  return (
    <div className="scrolls">
      <table className="asset-table">
        <thead>
          <tr>
            <th>Name</th>
            <th>Status</th>
            <th>Recent runs</th>
            <th className="number">Last run</th>
            <th className="number">Rows</th>
            <th className="number">Took</th>
            <th className="number">Next run</th>
          </tr>
        </thead>
        <tbody>
          {assets.map((asset) => {
            const last = asset.recent_runs[0];
            const health = healthOf(asset);
            return (
              <tr key={asset.file}>
                <th scope="row">
                  <Link className="named" title={asset.kind} to={assetPath(asset.kind, asset.name)}>
                    <KindIcon kind={asset.kind} />
                    {asset.name}
                  </Link>
                </th>
                <td className="status">
                  <div>
                    <Badge state={health} />
                    {health !== "running" && (
                      <span className="muted small clipped" title={asset.reason}>
                        {about(asset.name, asset.reason)}
                      </span>
                    )}
                  </div>
                </td>
                <td>
                  <Recent runs={asset.recent_runs} />
                </td>
                <td className="number">
                  <Time at={last?.started_at ?? null} />
                </td>
                <td className="number">{count(last?.rows ?? null)}</td>
                <td className="number">{duration(last?.duration_seconds ?? null)}</td>
                <td className="number">
                  <Time at={asset.next_run} />
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
