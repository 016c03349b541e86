import { useMutation, type UseMutationResult, useQueryClient } from "@tanstack/react-query";
import { answer, api } from "./client";
import type { operations } from "./schema";
import type { Kind } from "./types";

type Body<Name extends "runPipeline" | "verifyPipeline" | "runModel" | "runWorkflow" | "backfillWorkflow"> =
  NonNullable<operations[Name]["requestBody"]>["content"]["application/json"];

export type Order = { name: string } & (
  | { kind: "pipeline"; command: "run"; body?: Body<"runPipeline"> }
  | { kind: "pipeline"; command: "verify"; body?: Body<"verifyPipeline"> }
  | { kind: "model"; command: "run"; body?: Body<"runModel"> }
  | { kind: "workflow"; command: "run"; body?: Body<"runWorkflow"> }
  | { kind: Kind; command: "backfill"; body: Body<"backfillWorkflow"> }
  | { kind: Kind; command: "cancel" }
);

function post(order: Order): Promise<unknown> {
  const params = { path: { name: order.name } };
  if (order.command === "cancel") return answer(api.POST(`/${order.kind}s/{name}/cancel`, { params }));
  if (order.command === "verify") return answer(api.POST("/pipelines/{name}/verify", { params, body: order.body }));
  if (order.command === "backfill")
    return answer(api.POST(`/${order.kind}s/{name}/backfill`, { params, body: order.body }));
  return answer(api.POST(`/${order.kind}s/{name}/run`, { params, body: order.body }));
}

export function useOrder(): UseMutationResult<unknown, Error, Order> {
  const client = useQueryClient();
  return useMutation({ mutationFn: post, onSuccess: () => client.invalidateQueries({ queryKey: ["activity"] }) });
}

const clickedAt = new Map<string, number>();

/**
 * The server takes no order that is already under way, but a run may be over between two clicks. So a click counts
 * only after a second with none for the same order.
 */
export function isRepeated(order: Order): boolean {
  const key = JSON.stringify(order);
  const before = clickedAt.get(key) ?? -Infinity;
  clickedAt.set(key, performance.now());
  return performance.now() - before < 1000;
}
