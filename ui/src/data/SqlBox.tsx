import { skipToken, useMutation, useQuery } from "@tanstack/react-query";
import { Download, LoaderCircle, Play, Square } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useAddress } from "../address";
import { answer, api } from "../api/client";
import type { Question, Rows } from "../api/types";
import { age, count, plural } from "../format";
import { Card } from "../parts/Card";
import { Failure, Loaded, Warnings } from "../parts/Notice";
import { Result } from "./Result";

const mostCsvRows = 1_000_000;
const longestLinkedSql = 6000; // The server refuses an address of 8 KiB.

/** Gives a warning if the file lacks rows. */
async function download(question: Question): Promise<string[]> {
  const call = api.POST("/query", { body: { ...question, csv: true, limit: mostCsvRows }, parseAs: "blob" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(await answer(call)),
    download: "query.csv",
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  const { headers } = (await call).response;
  if (headers.get("Tidegate-Truncated") !== "true") return [];
  return [
    `The file holds only the first ${plural(Number(headers.get("Tidegate-Rows")), "row")}. \`tidegate query --output csv\` has no limit.`,
  ];
}

/** `preview` runs at once. SQL from a link is only filled in, as anyone may have written it. */
export function SqlBox({ preview }: { preview?: string }): ReactNode {
  const address = useAddress();
  const [sql, setSql] = useState(address.text("sql") || (preview ?? ""));
  const [limit, setLimit] = useState(1000);
  const [timeout_seconds, setPatience] = useState(30);
  const question = { sql, limit, timeout_seconds };
  const [asked, setAsked] = useState(sql === preview ? { question, at: 0 } : undefined);
  const result = useQuery({
    queryKey: ["sql", asked],
    queryFn: asked
      ? ({ signal }) => answer(api.POST("/query", { body: asked.question, signal })) as Promise<Rows>
      : skipToken,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
    gcTime: 0,
  });
  const csv = useMutation({ mutationFn: download });
  const isEmpty = sql.trim() === "";
  const run = (): void => {
    if (isEmpty) return;
    csv.reset();
    setAsked({ question, at: Date.now() });
    address.set({ sql: new URLSearchParams({ sql }).toString().length < longestLinkedSql ? sql : undefined });
  };
  return (
    <>
      <Card title="SQL" aside={<span className="small">Read-only, over the lake's tables. Ctrl+Enter runs it.</span>}>
        <div className="card-body">
          <textarea
            aria-label="Query"
            spellCheck={false}
            placeholder="Choose a table, or write a SELECT"
            value={sql}
            onChange={(event) => setSql(event.target.value)}
            onKeyDown={(event) => {
              if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
            }}
          />
          <div className="row">
            <button className="primary" disabled={isEmpty} onClick={run}>
              <Play /> Run
            </button>
            <select aria-label="Row limit" value={limit} onChange={(event) => setLimit(Number(event.target.value))}>
              {[100, 1000, 10_000].map((rows) => (
                <option key={rows} value={rows}>
                  Up to {count(rows)} rows
                </option>
              ))}
            </select>
            <select
              aria-label="Timeout"
              value={timeout_seconds}
              onChange={(event) => setPatience(Number(event.target.value))}
            >
              {[5, 30, 300].map((seconds) => (
                <option key={seconds} value={seconds}>
                  Stop after {age(seconds)}
                </option>
              ))}
            </select>
            <button disabled={isEmpty || csv.isPending} onClick={() => csv.mutate(question)}>
              {csv.isPending ? <LoaderCircle className="spin" /> : <Download />} Download CSV
            </button>
            {result.isFetching && (
              <button onClick={() => setAsked(undefined)}>
                <Square /> Stop
              </button>
            )}
          </div>
          {csv.error && <Failure error={csv.error} />}
          <Warnings warnings={csv.data ?? []} />
        </div>
      </Card>
      {asked && (
        <Loaded key={asked.at} query={result}>
          {(rows) => <Result result={rows} />}
        </Loaded>
      )}
    </>
  );
}
