import { ChevronLeft, ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { count } from "../format";

interface Props {
  offset: number;
  size: number;
  total: number;
  onMove: (offset: number) => void;
}

export function Pager({ offset, size, total, onMove }: Props): ReactNode {
  if (offset === 0 && total <= size) return null;
  const last = Math.max(Math.ceil(total / size) - 1, 0) * size;
  return (
    <nav className="pager row muted" aria-label="Pages">
      {count(Math.min(offset + 1, total))}–{count(Math.min(offset + size, total))} of {count(total)}
      <button
        className="icon"
        aria-label="Previous page"
        disabled={offset === 0}
        onClick={() => onMove(Math.min(Math.max(offset - size, 0), last))}
      >
        <ChevronLeft />
      </button>
      <button
        className="icon"
        aria-label="Next page"
        disabled={offset + size >= total}
        onClick={() => onMove(offset + size)}
      >
        <ChevronRight />
      </button>
    </nav>
  );
}
