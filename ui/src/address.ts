import { useSearchParams } from "react-router";
import type { Kind } from "./api/types";

export function assetPath(kind: Kind, name: string): string {
  return `/${kind}s/${encodeURIComponent(name)}`;
}

export function tablePath(title: string): string {
  return `/data?table=${encodeURIComponent(title)}`;
}

export interface Address {
  text: (name: string) => string;
  number: (name: string) => number | undefined;
  choice: <T extends string>(name: string, words: readonly T[]) => T | undefined;
  /** An empty value removes its parameter. */
  set: (changes: Record<string, string | number | undefined>) => void;
}

/** What a page shows is kept in its address, so that a link to it can be shared. */
export function useAddress(): Address {
  const [parameters, replace] = useSearchParams();
  const text = (name: string): string => parameters.get(name) ?? "";
  return {
    text,
    number: (name) => (/^\d{1,9}$/.test(text(name)) ? Number(text(name)) : undefined),
    choice: (name, words) => words.find((word) => word === text(name)),
    set: (changes) => {
      const next = new URLSearchParams(location.search);
      for (const [name, value] of Object.entries(changes)) {
        if (value === undefined || value === "") next.delete(name);
        else next.set(name, String(value));
      }
      replace(next, { replace: true });
    },
  };
}
