import "./theme.css";
import "./base.css";

import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { type ComponentType, type ReactNode, StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes, useParams } from "react-router";
import { DataPage } from "./data/DataPage";
import { ModelPage } from "./model/ModelPage";
import { OverviewPage } from "./overview/OverviewPage";
import { Empty } from "./parts/Notice";
import { PipelinePage } from "./pipeline/PipelinePage";
import { Shell } from "./shell/Shell";
import { WorkflowPage } from "./workflow/WorkflowPage";

// Nothing is retried, since whatever is on show is asked for again in a few seconds. Loopback works while offline.
const client = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

/** The key keeps one asset's open dialogs and rows from passing to the next. */
function Named({ page: Page }: { page: ComponentType<{ name: string }> }): ReactNode {
  const { name = "" } = useParams();
  return <Page key={name} name={name} />;
}

const lost = (
  <Empty title="There is no such page">
    <Link to="/">Go to the overview</Link>
  </Empty>
);

createRoot(document.getElementById("root") ?? document.body).render(
  <StrictMode>
    <QueryClientProvider client={client}>
      <BrowserRouter useTransitions={false}>
        <Routes>
          <Route element={<Shell />}>
            <Route index element={<OverviewPage />} />
            <Route path="pipelines/:name" element={<Named page={PipelinePage} />} />
            <Route path="models/:name" element={<Named page={ModelPage} />} />
            <Route path="workflows/:name" element={<Named page={WorkflowPage} />} />
            <Route path="data" element={<DataPage />} />
            <Route path="*" element={lost} />
          </Route>
        </Routes>
      </BrowserRouter>
    </QueryClientProvider>
  </StrictMode>,
);
