import { type KeyboardEvent, type ReactNode, useState } from "react";
import type { Partitions } from "../api/types";
import { count } from "../format";
import { toneOf } from "../parts/State";

export const states = ["done", "new", "modified", "errored", "vanished"] as const;

type Cell = Partitions["strip"][number];

function wordsOf({ from, to, first, last, counts }: Cell): string {
  const present = states.filter((state) => counts[state] > 0);
  if (to - from === 1) return `${first}: ${present.join()}`;
  return `${first} to ${last}: ${present.map((state) => `${count(counts[state])} ${state}`).join(", ")}`;
}

interface Props {
  cells: Cell[];
  /** Where the chosen cell starts. */
  chosen: number | undefined;
  onChoose: (cell: Cell | undefined) => void;
}

/** One stop for Tab; the arrow keys move within it. */
export function Strip({ cells, chosen, onChoose }: Props): ReactNode {
  const [focused, setFocused] = useState(0);
  const move = (event: KeyboardEvent<HTMLButtonElement>, place: number): void => {
    const to = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: cells.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    event.currentTarget.parentElement?.querySelectorAll("button")[to]?.focus();
  };
  return (
    <div>
      <div className="strip" role="toolbar" aria-label="Strip of partitions">
        {cells.map((cell, place) => (
          <button
            key={cell.from}
            className="plain"
            title={wordsOf(cell)}
            aria-pressed={cell.from === chosen}
            tabIndex={place === Math.min(focused, cells.length - 1) ? 0 : -1}
            onFocus={() => setFocused(place)}
            onKeyDown={(event) => move(event, place)}
            onClick={() => onChoose(cell.from === chosen ? undefined : cell)}
          >
            {states.map(
              (state) =>
                cell.counts[state] > 0 && (
                  <i key={state} className={toneOf(state)} style={{ flexGrow: cell.counts[state] }} />
                ),
            )}
          </button>
        ))}
      </div>
      <div className="strip-ends muted small">
        <span className="clipped">{cells[0]?.first}</span>
        <span className="clipped">{cells.at(-1)?.last}</span>
      </div>
    </div>
  );
}
