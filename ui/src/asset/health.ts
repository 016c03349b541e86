import { useActivity } from "../api/queries";
import type { Asset } from "../api/types";

export type Health = Asset["health"] | "running";

/** Running comes before whatever its last run left. */
export function useHealth(): (asset: Asset) => Health {
  const running = new Set(useActivity()?.running);
  return (asset) => (running.has(asset.name) ? "running" : asset.health);
}
