import { LayoutDashboard, Table2 } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { NavLink, useNavigate } from "react-router";
import { assetPath } from "../address";
import { useOverview } from "../api/queries";
import { useHealth } from "../asset/health";
import { contains, Search } from "../parts/Search";
import { StateIcon } from "../parts/State";
import { ThemeSwitch } from "./ThemeSwitch";

const groups = [
  ["pipeline", "Pipelines"],
  ["model", "Models"],
  ["workflow", "Workflows"],
] as const;

export function Sidebar(): ReactNode {
  const { data } = useOverview();
  const healthOf = useHealth();
  const navigate = useNavigate();
  const [wanted, setWanted] = useState("");
  const box = useRef<HTMLInputElement>(null);
  const found = data?.assets.filter((asset) => contains(asset.name, wanted)) ?? [];

  useEffect(() => {
    const listen = (event: KeyboardEvent): void => {
      if (event.key !== "/" || document.activeElement?.matches("input, textarea")) return;
      event.preventDefault();
      box.current?.focus();
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);

  return (
    <nav className="sidebar" aria-label="Project">
      <div className="brand">
        <img src="/icon.svg" alt="" width={30} height={30} />
        <div className="clipped">
          <strong>tidegate</strong>
          <div className="muted small clipped">{data?.project}</div>
        </div>
        <ThemeSwitch />
      </div>
      <NavLink to="/" end>
        <LayoutDashboard /> Overview
      </NavLink>
      <NavLink to="/data">
        <Table2 /> Data
      </NavLink>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const chosen = found.find((asset) => asset.name === wanted) ?? found[0];
          if (!chosen) return;
          void navigate(assetPath(chosen.kind, chosen.name));
          setWanted("");
          document.getElementById("content")?.focus();
        }}
      >
        <Search ref={box} label="Go to" value={wanted} onChange={setWanted} />
        {!wanted && <kbd>/</kbd>}
      </form>
      <div className="assets">
        {groups.map(([kind, heading]) => {
          const assets = found.filter((asset) => asset.kind === kind);
          return (
            assets.length > 0 && (
              <div key={kind}>
                <h2>{heading}</h2>
                {assets.map((asset) => (
                  <NavLink key={asset.file} to={assetPath(kind, asset.name)}>
                    <StateIcon state={healthOf(asset)} />
                    <span className="clipped">{asset.name}</span>
                  </NavLink>
                ))}
              </div>
            )
          );
        })}
      </div>
    </nav>
  );
}
