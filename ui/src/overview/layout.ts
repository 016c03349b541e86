import dagre from "@dagrejs/dagre";
import type { Node } from "./lineage";

export const nodeSize = { width: 224, height: 34 };

export type Shape = Pick<Node, "id" | "role" | "inputs">;

interface Point {
  x: number;
  y: number;
}

export interface Layout {
  width: number;
  height: number;
  centres: Map<string, Point>;
  edges: { from: string; to: string; path: string }[];
}

/** Sources, then tables, then each model to the right of all that it reads. */
function columnsOf(shapes: Map<string, Shape>): (id: string) => number {
  const known = new Map<string, number>();
  const columnOf = (id: string): number => {
    const shape = shapes.get(id);
    if (shape?.role !== "model") return shape?.role === "table" ? 1 : 0;
    if (!known.has(id)) {
      known.set(id, 2); // Ends a circle.
      known.set(id, Math.max(2, ...shape.inputs.map((input) => columnOf(input) + 1)));
    }
    return known.get(id) ?? 2;
  };
  return columnOf;
}

/** Level through each column on the way, and curved between them. */
function pathThrough(stops: Point[]): string {
  const half = nodeSize.width / 2;
  return stops
    .map(({ x, y }, place) => {
      const before = stops[place - 1];
      if (!before) return `M${x + half},${y}`;
      const middle = (before.x + x) / 2;
      return `C${middle},${before.y} ${middle},${y} ${x - half},${y}${place < stops.length - 1 ? `H${x + half}` : ""}`;
    })
    .join("");
}

export function layOut(all: Shape[]): Layout {
  const shapes = new Map(all.map((shape) => [shape.id, shape]));
  const columnOf = columnsOf(shapes);
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 10, edgesep: 10, ranksep: 60 });
  // Its nodes are members of plain objects, so a model called __proto__ needs another name.
  const key = (id: string): string => `:${id}`;
  const links = all.flatMap(({ id, inputs }) =>
    inputs.filter((from) => from !== id && shapes.has(from)).map((from) => ({ from, to: id })),
  );
  for (const { id } of all) graph.setNode(key(id), { ...nodeSize });
  for (const { from, to } of links)
    graph.setEdge(key(from), key(to), { minlen: Math.max(columnOf(to) - columnOf(from), 1) });
  dagre.layout(graph);

  const centre = (id: string): Point => graph.node(key(id)) as Point;
  const edges = links.map(({ from, to }) => {
    // Every other point lies in a column, and the rest between them.
    const { points } = graph.edge(key(from), key(to)) as { points: Point[] };
    const passed = points.slice(1, -1).filter((_, place) => place % 2 === 1);
    return { from, to, path: pathThrough([centre(from), ...passed, centre(to)]) };
  });
  const { width, height } = graph.graph() as { width: number; height: number };
  return { width, height, centres: new Map(all.map(({ id }) => [id, centre(id)])), edges };
}
