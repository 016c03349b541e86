import type { UseQueryResult } from "@tanstack/react-query";
import { CircleX, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { useLastError } from "../api/queries";
import { capital } from "../format";
import "./notice.css";

export function Failure({ error }: { error: { message: string; hint?: string } }): ReactNode {
  return (
    <div className="notice bad" role="alert">
      <CircleX />
      <div>
        <p className="message">{error.message}</p>
        {error.hint && <p className="muted">{capital(error.hint)}</p>}
      </div>
    </div>
  );
}

export function Warnings({ warnings }: { warnings: string[] }): ReactNode {
  if (warnings.length === 0) return null;
  return (
    <div className="notice warn">
      <TriangleAlert />
      <p className="message">{[...new Set(warnings)].join("\n")}</p>
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <strong>{title}</strong>
      <p className="muted">{children}</p>
    </div>
  );
}

/** What was last read stays on show beneath a later error. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}): ReactNode {
  const error = useLastError(query);
  return (
    <>
      {query.isPending && !error && <div className="loading" role="status" aria-label="Loading" />}
      {error && <Failure error={error} />}
      {query.data !== undefined && children(query.data)}
    </>
  );
}
