import { type ReactNode, useEffect } from "react";
import { Outlet, useLocation } from "react-router";
import { ApiError } from "../api/client";
import { useLastError, useWatch } from "../api/queries";
import { Warnings } from "../parts/Notice";
import { Sidebar } from "./Sidebar";
import { TokenPrompt } from "./TokenPrompt";
import "./shell.css";

export function Shell(): ReactNode {
  const activity = useWatch();
  const error = useLastError(activity);
  const { pathname } = useLocation();
  useEffect(() => {
    scrollTo(0, 0);
  }, [pathname]);
  if (error instanceof ApiError && error.status === 401) return <TokenPrompt />;
  return (
    <div className="shell">
      <a className="skip" href="#content">
        Skip to the content
      </a>
      <Sidebar />
      <main id="content" tabIndex={-1}>
        <Warnings warnings={activity.data?.warnings ?? []} />
        <Outlet />
      </main>
    </div>
  );
}
