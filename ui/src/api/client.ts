import createClient from "openapi-fetch";
import type { paths } from "./schema";
import type { Problem } from "./types";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly hint: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** For this tab only, and never in an address or a cookie. */
export function keepToken(token: string): void {
  sessionStorage.setItem("token", token);
}

export const api = createClient<paths>({ baseUrl: "/api/v1" });

api.use({
  onRequest: ({ request }) => {
    const token = sessionStorage.getItem("token");
    if (token) request.headers.set("Authorization", `Bearer ${token}`);
  },
  onError: () => new ApiError("tidegate does not answer", "check that `tidegate serve` is running", 0),
});

/** The data, or an ApiError. What a proxy refuses comes with no problem of ours. */
export async function answer<T>(
  call: Promise<{ data?: T; error?: { error?: Problem }; response: Response }>,
): Promise<T> {
  const { data, error, response } = await call;
  if (data !== undefined) return data;
  const problem = error?.error ?? { message: `the server answered with status ${response.status}`, hint: "try again" };
  throw new ApiError(problem.message, problem.hint, response.status);
}
