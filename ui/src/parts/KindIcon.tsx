import { ArrowDownToLine, Boxes, Workflow } from "lucide-react";
import type { ReactNode } from "react";
import type { Kind } from "../api/types";

const icons = { pipeline: ArrowDownToLine, model: Boxes, workflow: Workflow };

export function KindIcon({ kind }: { kind: Kind }): ReactNode {
  const Icon = icons[kind];
  return <Icon className="muted" />;
}
