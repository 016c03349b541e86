import { useQueryClient } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { keepToken } from "../api/client";
import { Card } from "../parts/Card";
import { Failure } from "../parts/Notice";

export function TokenPrompt(): ReactNode {
  const client = useQueryClient();
  const [token, setToken] = useState("");
  const [isRefused, setRefused] = useState(false);
  return (
    <main className="gate">
      <title>tidegate</title>
      <Card title="This tidegate needs its token">
        <form
          className="card-body"
          onSubmit={(event) => {
            event.preventDefault();
            keepToken(token.trim());
            // If it is right, this prompt is gone by then.
            void client.refetchQueries().then(() => setRefused(true));
          }}
        >
          <p className="muted">
            It is the value of <code>TIDEGATE_TOKEN</code> on the server. Only this tab keeps it.
          </p>
          <input
            type="password"
            aria-label="Token"
            required
            pattern="[ -~]+"
            value={token}
            onChange={(event) => setToken(event.target.value)}
          />
          {isRefused && <Failure error={{ message: "That is not the token." }} />}
          <button className="primary">Open</button>
        </form>
      </Card>
    </main>
  );
}
