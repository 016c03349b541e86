import { Moon, Sun } from "lucide-react";
import { type ReactNode, useLayoutEffect, useState, useSyncExternalStore } from "react";

const system = matchMedia("(prefers-color-scheme: dark)");

function subscribe(listener: () => void): () => void {
  system.addEventListener("change", listener);
  return () => system.removeEventListener("change", listener);
}

/** The system's theme holds until the user chooses one. */
export function ThemeSwitch(): ReactNode {
  const [chosen, setChosen] = useState(localStorage.getItem("theme"));
  useLayoutEffect(() => {
    if (chosen) document.documentElement.dataset.theme = chosen;
  }, [chosen]);
  const isDark = useSyncExternalStore(subscribe, () => (chosen ? chosen === "dark" : system.matches));
  const other = isDark ? "light" : "dark";
  const choose = (): void => {
    localStorage.setItem("theme", other);
    setChosen(other);
  };
  return (
    <button className="icon" aria-label={`Use the ${other} theme`} onClick={choose}>
      {isDark ? <Sun /> : <Moon />}
    </button>
  );
}
