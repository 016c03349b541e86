import { keepPreviousData, useQuery, useQueryClient, type UseQueryResult } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { answer, api } from "./client";
import type * as T from "./types";

/** What is in the bucket is asked for again at this pace, and whenever a run starts or ends. */
function useReading<Data>(key: unknown[], queryFn: () => Promise<Data>, keeps = false): UseQueryResult<Data> {
  const placeholderData = keeps ? keepPreviousData : undefined;
  return useQuery({ queryKey: ["bucket", ...key], queryFn, refetchInterval: 5000, placeholderData });
}

export function useOverview(): UseQueryResult<T.Overview> {
  return useReading(["overview"], () => answer(api.GET("/overview")));
}

export function usePipeline(name: string): UseQueryResult<T.Pipeline> {
  return useReading(["pipeline", name], () => answer(api.GET("/pipelines/{name}", { params: { path: { name } } })));
}

export function useModel(name: string): UseQueryResult<T.Model> {
  return useReading(["model", name], () => answer(api.GET("/models/{name}", { params: { path: { name } } })));
}

export function getPartitions(name: string, query: T.PartitionQuery): Promise<T.Partitions> {
  return answer(api.GET("/models/{name}/partitions", { params: { path: { name }, query } }));
}

export function usePartitions(name: string, query: T.PartitionQuery): UseQueryResult<T.Partitions> {
  return useReading(["partitions", name, query], () => getPartitions(name, query), true);
}

export function useWorkflow(name: string, last: number): UseQueryResult<T.Workflow> {
  const params = { path: { name }, query: { last } };
  return useReading(["workflow", name, last], () => answer(api.GET("/workflows/{name}", { params })), true);
}

export function useSession(name: string, time: string): UseQueryResult<T.Session> {
  const params = { path: { name, time } };
  return useReading(["session", name, time], () => answer(api.GET("/workflows/{name}/sessions/{time}", { params })));
}

export function useTables(): UseQueryResult<T.Tables> {
  return useReading(["tables"], () => answer(api.GET("/tables")));
}

export function useColumns(title: string): UseQueryResult<T.Columns> {
  return useReading(["columns", title], () => answer(api.GET("/tables/{title}", { params: { path: { title } } })));
}

export function useJob({ id, state, ended_at }: T.Job): UseQueryResult<T.JobDetails> {
  return useQuery({
    queryKey: ["job", id, state],
    queryFn: () => answer(api.GET("/jobs/{id}", { params: { path: { id } } })),
    refetchInterval: ended_at ? false : 1000,
  });
}

const activity = { queryKey: ["activity"], queryFn: () => answer(api.GET("/activity")) };

/** As `useWatch` last found it. */
export function useActivity(): T.Activity | undefined {
  return useQuery({ ...activity, enabled: false }).data;
}

/** Follows what is running. One component calls it. */
export function useWatch(): UseQueryResult<T.Activity> {
  const client = useQueryClient();
  const result = useQuery({ ...activity, refetchInterval: ({ state }) => (state.data?.running.length ? 500 : 2000) });
  const stamp = result.data && JSON.stringify([result.data.running, result.data.jobs.map((job) => job.ended_at)]);
  const seen = useRef(stamp);
  useEffect(() => {
    if (seen.current !== undefined && seen.current !== stamp) void client.invalidateQueries({ queryKey: ["bucket"] });
    seen.current = stamp;
  }, [client, stamp]);
  return result;
}

/** A query that has no data forgets its error each time that it asks again, which would make the page blink. */
export function useLastError({ error, isPending, errorUpdateCount }: UseQueryResult): Error | null {
  const [last, setLast] = useState(error);
  if (error && error !== last) setLast(error);
  return error ?? (isPending && errorUpdateCount > 0 ? last : null);
}
