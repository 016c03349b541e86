import { readFileSync } from "node:fs";
import { defineConfig, type Plugin } from "vite";
import { parse } from "yaml";

const description: Plugin = {
  name: "openapi",
  generateBundle() {
    const source = JSON.stringify(parse(readFileSync("../src/server/openapi.yaml", "utf8"), { maxAliasCount: -1 }));
    this.emitFile({ type: "asset", fileName: "openapi.json", source });
  },
};

export default defineConfig({
  plugins: [description],
  build: {
    rolldownOptions: {
      // src/server/assets.cc embeds the files by these names.
      output: { entryFileNames: "app.js", assetFileNames: "app[extname]", codeSplitting: false },
      // The libraries' "use client" is for rendering on a server.
      onLog: (level, log, pass) => {
        if (log.code !== "MODULE_LEVEL_DIRECTIVE") pass(level, log);
      },
    },
    license: { fileName: "licenses.md" },
    chunkSizeWarningLimit: 1000,
  },
  server: { proxy: { "/api": { target: "http://localhost:9700", changeOrigin: false } } },
});
