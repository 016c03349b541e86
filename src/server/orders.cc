#include "server/orders.h"

#include <fmt/format.h>

#include <algorithm>

#include "sync/target.h"

namespace tidegate::web {
namespace {

using Kind = Runnable::Kind;

// The members that each takes.
const std::map<std::pair<Kind, std::string_view>, Names> commands{
    {{Kind::pipeline, "run"}, {"tables", "full"}},           {{Kind::pipeline, "verify"}, {"tables", "keys", "repair"}},
    {{Kind::pipeline, "backfill"}, {"from", "to", "rerun"}}, {{Kind::model, "run"}, {"partitions", "errored", "full"}},
    {{Kind::model, "backfill"}, {"from", "to", "rerun"}},    {{Kind::workflow, "run"}, {"session", "rerun"}},
    {{Kind::workflow, "backfill"}, {"from", "to", "rerun"}},
};

bool is_partition_key(const std::string& key) {
  return key.size() == 32 && key.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

Result<Order> order_for(const Asset& asset, const std::string& command, const Request& request) {
  const auto known = commands.find({asset.kind, command});
  if (known == commands.end())
    return fail(ErrorKind::not_found, fmt::format("a {} has no action {}", name_of(asset.kind), quote(command)),
                "see /api/v1/openapi.json");
  const Fields fields = TG_TRY(Fields::of(request, known->second));
  const Runnable runnable = TG_TRY(asset.runnable);
  Order order{asset.name, command};
  for (const std::string flag : {"full", "keys", "repair", "rerun"}) {
    if (TG_TRY(fields.flag(flag))) order.flags.push_back("--" + flag);
  }
  if (TG_TRY(fields.flag("errored"))) order.flags.emplace_back("--errored-partitions");
  for (const std::string flag : {"session", "from", "to"}) {
    const std::string time = TG_TRY(fields.text(flag));
    if (time.empty() && (flag != "from" || command != "backfill")) continue;
    std::ignore = TG_TRY(within(quote(flag), parse_session_time(time, runnable.timing->zone)));
    order.flags.push_back(fmt::format("--{}={}", flag, time));
  }
  const Names tables = TG_TRY(fields.texts("tables"));
  if (!tables.empty() && !asset.home->tables.empty()) TG_TRY(choose_tables(*asset.home, asset.home->tables, tables));
  for (const std::string& table : tables) {
    if (table.empty()) return fail(ErrorKind::config, "a table's name is empty", "leave `tables` out for all of them");
    order.flags.push_back("--table=" + table);
  }
  for (const std::string& key : TG_TRY(fields.texts("partitions"))) {
    if (!is_partition_key(key))
      return fail(ErrorKind::config, quote(key) + " is no partition's key", "a key has 32 hexadecimal digits");
    order.flags.push_back("--partition=" + key);
  }
  return order;
}

}  // namespace tidegate::web
