import { CalendarRange } from "lucide-react";
import type { ReactNode } from "react";
import type { Details } from "../api/types";
import { OrderButton } from "./OrderButton";

/** Only what has a schedule or a window has sessions to fill in. */
export function BackfillButton({ asset: { kind, name, status, timezone } }: { asset: Details }): ReactNode {
  const hasWindow = status.tables?.some((table) => table.method === "window");
  if (!hasWindow && !status.schedules.some((schedule) => schedule.kind === "run")) return null;
  const content = (
    <>
      <p className="muted">
        Runs each session of the range, oldest first. Write a date, or a date and a time, in {timezone}.
      </p>
      <label className="field">
        From <input name="from" required placeholder="YYYY-MM-DD" />
      </label>
      <label className="field">
        To <input name="to" placeholder="The latest session" />
      </label>
      <label className="row">
        <input type="checkbox" name="rerun" /> Run completed sessions again
      </label>
    </>
  );
  return (
    <OrderButton
      icon={CalendarRange}
      label="Backfill"
      order={{ kind, name, command: "backfill", body: { from: "" } }}
      ask={{ title: `Backfill ${name}`, action: "Start", content }}
    />
  );
}
