import { useMutation, useQueryClient } from "@tanstack/react-query";
import { LoaderCircle, ScanSearch, X } from "lucide-react";
import type { ReactNode } from "react";
import { useAddress } from "../address";
import { getPartitions, usePartitions } from "../api/queries";
import { count } from "../format";
import { Card } from "../parts/Card";
import { Empty, Failure, Loaded, Warnings } from "../parts/Notice";
import { Pager } from "../parts/Pager";
import { Search } from "../parts/Search";
import { StateIcon, toneOf } from "../parts/State";
import { Time } from "../parts/Time";
import { PartitionTable, sorts } from "./PartitionTable";
import { states, Strip } from "./Strip";

const pageSize = 15;

export function PartitionCard({ name, isIncremental }: { name: string; isIncremental: boolean }): ReactNode {
  const address = useAddress();
  const sort = address.choice("sort", sorts);
  const query = {
    search: address.text("search"),
    state: address.choice("state", states),
    sort,
    // The last in order are usually the newest.
    direction: address.choice("direction", ["asc", "desc"] as const) ?? (sort ? "asc" : "desc"),
    from: address.number("from"),
    to: address.number("to"),
    offset: address.number("offset") ?? 0,
    limit: pageSize,
  };
  const show: typeof address.set = (changes) => address.set({ offset: undefined, ...changes });
  const partitions = usePartitions(name, query);
  const client = useQueryClient();
  const rescan = useMutation({
    mutationFn: () => getPartitions(name, { fresh: true, limit: 0 }),
    onSuccess: () => client.invalidateQueries({ queryKey: ["bucket"] }),
  });
  const aside = (
    <>
      {partitions.data && (
        <span className="small">
          listed <Time at={partitions.data.as_of} />
        </span>
      )}
      <button onClick={() => rescan.mutate()}>
        {rescan.isPending ? <LoaderCircle className="spin" /> : <ScanSearch />} Look for changes
      </button>
    </>
  );
  return (
    <Card title="Partitions" aside={aside}>
      {rescan.error && <Failure error={rescan.error} />}
      <Loaded query={partitions}>
        {({ total, counts, strip, matches, partitions: shown, warnings }) => (
          <>
            <Warnings warnings={warnings} />
            {total > 0 && (
              <div className="card-body">
                <Strip
                  cells={strip}
                  chosen={query.from}
                  onChoose={(cell) => show({ from: cell?.from, to: cell?.to })}
                />
                <div className="row filters">
                  <button aria-pressed={!query.state} onClick={() => show({ state: undefined })}>
                    All <span className="muted">{count(total)}</span>
                  </button>
                  {states
                    .filter((state) => counts[state] > 0 || state === query.state)
                    .map((state) => (
                      <button
                        key={state}
                        className={toneOf(state)}
                        aria-pressed={state === query.state}
                        onClick={() => show({ state })}
                      >
                        <StateIcon state={state} silent /> {state} <span className="muted">{count(counts[state])}</span>
                      </button>
                    ))}
                  {query.from !== undefined && (
                    <button aria-pressed onClick={() => show({ from: undefined, to: undefined })}>
                      Part of the strip <X />
                    </button>
                  )}
                  <Search label="Search partitions" value={query.search} onChange={(search) => show({ search })} />
                </div>
              </div>
            )}
            {total === 0 && (
              <Empty title="No partitions">
                Nothing matches the model's <code>partitions</code> yet.
              </Empty>
            )}
            {total > 0 && matches === 0 && (
              <Empty title="No partition matches">The search looks in keys, data and errors.</Empty>
            )}
            {matches > 0 && (
              <PartitionTable
                name={name}
                canRefresh={isIncremental}
                partitions={shown}
                sort={sort}
                direction={query.direction}
                onSort={(by, direction) => show({ sort: by, direction })}
              />
            )}
            <Pager
              offset={query.offset}
              size={pageSize}
              total={matches}
              onMove={(offset) => show({ offset: offset || undefined })}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
