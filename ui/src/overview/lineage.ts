import { assetPath, tablePath } from "../address";
import type { Asset } from "../api/types";
import { compact, plural } from "../format";

export interface Node {
  id: string;
  role: "source" | "table" | "model";
  label: string;
  note: string;
  path: string;
  /** Whose health it shows. */
  asset?: Asset;
  hasFailed?: boolean;
  /** The ids of the nodes that it reads. */
  inputs: string[];
}

const mostTables = 5;

function rowsOf(rows: number | null | undefined): string {
  return typeof rows === "number" ? `${compact(rows)} ${rows === 1 ? "row" : "rows"}` : "not loaded";
}

function pipelineNodes(asset: Asset, read: Set<string>): Node[] {
  const id = `source ${asset.name}`;
  const path = assetPath("pipeline", asset.name);
  const tables = asset.tables.filter(
    (table) => asset.tables.length <= mostTables || table.failed || read.has(table.title),
  );
  const nodes: Node[] = [{ id, role: "source", label: asset.name, note: asset.source ?? "", path, asset, inputs: [] }];
  for (const { title, name, total_rows, failed } of tables)
    nodes.push({
      id: title,
      role: "table",
      label: name,
      note: rowsOf(total_rows),
      path: tablePath(title),
      hasFailed: failed,
      inputs: [id],
    });
  const rest = asset.tables.length - tables.length;
  if (rest > 0)
    nodes.push({
      id: `rest ${asset.name}`,
      role: "table",
      label: plural(rest, tables.length > 0 ? "more table" : "table"),
      note: "",
      path,
      inputs: [id],
    });
  return nodes;
}

function modelNodes(asset: Asset): Node[] {
  const path = assetPath("model", asset.name);
  const model: Node = {
    id: asset.name,
    role: "model",
    label: asset.name,
    note: rowsOf(asset.tables[0]?.total_rows),
    path,
    asset,
    inputs: asset.inputs,
  };
  if (!asset.source) return [model];
  const id = `source ${asset.name}`;
  return [
    { id, role: "source", label: asset.source, note: "", path, inputs: [] },
    { ...model, inputs: [id, ...asset.inputs] },
  ];
}

/** Sources, tables and models. Of a pipeline with many tables, only those that a model reads or that have failed. */
export function nodesOf(assets: Asset[]): Node[] {
  const read = new Set(assets.flatMap((asset) => asset.inputs));
  return assets.flatMap((asset) =>
    asset.kind === "pipeline" ? pipelineNodes(asset, read) : asset.kind === "model" ? modelNodes(asset) : [],
  );
}

/** The ids of `starts`, of all that they come from, and of all that comes from them. */
export function relatives(nodes: Node[], starts: string[]): Set<string> {
  const [above, below] = [new Set(starts), new Set(starts)];
  const inputs = new Map(nodes.map((node) => [node.id, node.inputs]));
  const readers = Map.groupBy(
    nodes.flatMap(({ id, inputs }) => inputs.map((input) => ({ id, input }))),
    (edge) => edge.input,
  );
  // A set's loop also visits what is added meanwhile.
  for (const id of above) inputs.get(id)?.forEach((input) => above.add(input));
  for (const id of below) readers.get(id)?.forEach((edge) => below.add(edge.id));
  return new Set([...above, ...below]);
}
