#include "server/assets.h"

// The assembler finds the files: CMakeLists.txt gives it their folder.
#define TG_EMBED(symbol, file)                                                                                  \
  asm(".pushsection .rodata\n.global " #symbol "\n" #symbol ":\n.incbin \"" file "\"\n.byte 0\n.popsection\n"); \
  extern "C" const char(symbol)[]

TG_EMBED(tidegate_page, "index.html");
TG_EMBED(tidegate_script, "app.js");
TG_EMBED(tidegate_style, "app.css");
TG_EMBED(tidegate_icon, "icon.svg");
TG_EMBED(tidegate_openapi, "openapi.json");

namespace tidegate::web {

Reply asset(std::string_view name) {
  if (name == "app.js") return {.type = "text/javascript; charset=utf-8", .body = tidegate_script};
  if (name == "app.css") return {.type = "text/css; charset=utf-8", .body = tidegate_style};
  if (name == "icon.svg") return {.type = "image/svg+xml", .body = tidegate_icon};
  if (name == "openapi.json") return {.body = tidegate_openapi};
  return {.type = "text/html; charset=utf-8", .body = tidegate_page};
}

}  // namespace tidegate::web
