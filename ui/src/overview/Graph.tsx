import { Boxes, Database, Table2 } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { Link } from "react-router";
import type { Asset } from "../api/types";
import { useHealth } from "../asset/health";
import { Empty } from "../parts/Notice";
import { StateIcon, toneOf } from "../parts/State";
import { layOut, nodeSize, type Shape } from "./layout";
import { type Node, nodesOf, relatives } from "./lineage";

const icons = { source: Database, table: Table2, model: Boxes };
const mostNodes = 800;

function Drawing({ nodes }: { nodes: Node[] }): ReactNode {
  const healthOf = useHealth();
  const [pointed, setPointed] = useState<string>();
  // Laid out again only when its shape changes, and not with each count of rows.
  const shapes = JSON.stringify(nodes, ["id", "role", "inputs"]);
  const { width, height, centres, edges } = useMemo(() => layOut(JSON.parse(shapes) as Shape[]), [shapes]);
  const lit = pointed === undefined ? undefined : relatives(nodes, [pointed]);
  const dim = (...ids: string[]): string => (lit && !ids.every((id) => lit.has(id)) ? "dim" : "");
  return (
    <div className="graph scrolls">
      <div style={{ width, height }}>
        <svg width={width} height={height} aria-hidden>
          {edges.map(({ from, to, path }) => (
            <path key={`${from}\n${to}`} className={dim(from, to)} d={path} />
          ))}
        </svg>
        {nodes.map(({ id, role, label, note, path, asset, hasFailed }) => {
          const Icon = icons[role];
          const { x, y } = centres.get(id) ?? { x: 0, y: 0 };
          const state = asset ? healthOf(asset) : hasFailed ? "failed" : undefined;
          return (
            <Link
              key={id}
              to={path}
              title={label}
              className={`node ${state && state !== "healthy" ? toneOf(state) : ""} ${dim(id)}`}
              style={{ ...nodeSize, left: x, top: y }}
              onPointerEnter={() => setPointed(id)}
              onPointerLeave={() => setPointed(undefined)}
              onFocus={() => setPointed(id)}
              onBlur={() => setPointed(undefined)}
            >
              <Icon className="muted" />
              <strong className="clipped">{label}</strong>
              <span className="muted">{note}</span>
              {state && <StateIcon state={state} />}
            </Link>
          );
        })}
      </div>
    </div>
  );
}

/** The assets that are shown, with all that they come from and lead to. */
export function Graph({ assets, shown }: { assets: Asset[]; shown: Asset[] }): ReactNode {
  const all = nodesOf(assets);
  const wanted = new Set(shown);
  const kept = relatives(
    all,
    all.filter(({ asset }) => asset && wanted.has(asset)).map(({ id }) => id),
  );
  if (kept.size > mostNodes) return <Empty title="Too much to draw">Filter by name or status to see a part.</Empty>;
  return <Drawing nodes={all.filter(({ id }) => kept.has(id))} />;
}
