import { Highlight } from "prism-react-renderer";
import type { ReactNode } from "react";
import "./sql.css";

const longestColoured = 50_000;
const byClass = { plain: {}, styles: [] };

export function Sql({ text }: { text: string }): ReactNode {
  if (text.length > longestColoured) return <pre className="sql">{text}</pre>;
  return (
    <Highlight code={text.trim()} language="sql" theme={byClass}>
      {({ tokens }) => (
        <pre className="sql">
          {tokens.map((line, number) => (
            <div key={number}>
              {line.map((token, place) => (
                <span key={place} className={token.types.map((type) => `sql-${type}`).join(" ")}>
                  {token.content}
                </span>
              ))}
            </div>
          ))}
        </pre>
      )}
    </Highlight>
  );
}
