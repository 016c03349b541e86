#include "sync/tap_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/singer/catalog.h"
#include "sync/tap_session.h"

namespace tidegate {
namespace {

constexpr int usage_status = 2;  // With which Python's argument parsers refuse a flag.

// Whether every run gives all rows, so that they can take the place of the stored ones. An API's FULL_TABLE stream
// often has just the children of the parents that have changed.
bool sends_every_row(const CatalogStream& stream, const PipelineTable& spec, const TapCatalog& catalog) {
  if (stream.method.value_or(Method::full) != Method::full) return false;
  if (stream.is_database_table) return true;
  const auto is_full = [](const CatalogStream& other) { return other.method == Method::full; };
  return spec.source.primary_key.value_or(stream.key).empty() && std::ranges::all_of(catalog.streams(), is_full);
}

Result<std::vector<PipelineTable>> every_stream(const Pipeline& pipeline, const TapCatalog& catalog) {
  std::vector<PipelineTable> tables;
  for (const CatalogStream& stream : catalog.streams()) {
    const bool is_unique = std::ranges::count(catalog.streams(), stream.name, &CatalogStream::name) == 1;
    tables.push_back(pipeline.table_named({.table = is_unique ? stream.name : stream.id}));
  }
  TG_TRY(check_distinct(tables));
  return tables;
}

// Selects the tables' streams, and says whether the pipeline has others.
Result<bool> add_discovered(const RunContext& context, TapCatalog& catalog, TapSession& session) {
  const Pipeline& pipeline = context.pipeline();
  const std::vector<PipelineTable> all =
      pipeline.tables.empty() ? TG_TRY(every_stream(pipeline, catalog)) : pipeline.tables;
  for (const CatalogStream& stream : catalog.streams()) session.know_of({stream.id, stream.name});
  std::map<size_t, PipelineTable> chosen;
  std::vector<size_t> order;
  for (PipelineTable& spec : TG_TRY(choose_tables(pipeline, all, context.options.tables))) {
    order.push_back(TG_TRY(catalog.find(spec.source)));
    if (!chosen.try_emplace(order.back(), spec).second)
      return spec.source.wrong("name", "is a stream that another table reads too", "list each stream once");
  }
  for (const size_t index : order) {
    PipelineTable& spec = chosen.at(index);
    const CatalogStream& stream = catalog.streams()[index];
    std::optional<Method> told = spec.source.method;
    if (spec.source.method_is_open) {
      // Database taps have no method of their own.
      told = stream.is_database_table && !stream.method ? std::optional(Method::full) : std::nullopt;
      if (sends_every_row(stream, spec, catalog)) spec.source.method = Method::full;
      if (spec.source.method == Method::full && !spec.source.origins.contains("write_mode"))
        spec.mode = WriteMode::merge;
    }
    Names names{stream.id};
    if (stream.name != stream.id) names.push_back(stream.name);
    if (session.add(spec, names, stream.key).is_open()) catalog.select(index, spec.source, told);
  }
  return chosen.size() < all.size();
}

Result<bool> add_undiscovered(const RunContext& context, const TapState& saved, TapSession& session) {
  const Pipeline& pipeline = context.pipeline();
  std::vector<PipelineTable> all = pipeline.tables;
  if (all.empty()) {
    Names names = context.options.tables;
    for (const PipelineTable& known : TG_TRY(context.target.known_tables())) names.push_back(known.name);
    for (const auto& [name, commits] : saved.commits) names.push_back(name);
    for (const std::string& name : std::set(names.begin(), names.end()))
      all.push_back(pipeline.table_named({.table = name}));
  }
  const std::vector<PipelineTable> chosen = TG_TRY(choose_tables(pipeline, all, context.options.tables));
  const auto streams_of = [](const PipelineTable& spec) {
    const auto& [schema, table] = spec.source.name;
    return schema.empty() ? Names{table} : Names{schema + "-" + table, schema + "." + table};
  };
  for (const PipelineTable& spec : all) session.know_of(streams_of(spec));
  for (const PipelineTable& spec : chosen) session.add(spec, streams_of(spec), std::nullopt);
  return !context.options.tables.empty() && (pipeline.tables.empty() || chosen.size() < all.size());
}

// An older tap takes its catalog only through --properties. Given --catalog, it may just as well exit 0 and send
// nothing. `set` is the user's flag, and `found` the one that worked last time. Either may be empty.
Result<void> run_with_catalog(Tap& tap, TapSession& session, const std::string& set, const std::string& found,
                              Names arguments) {
  const auto run_with = [&](const std::string& flag) {
    session.remember_flag(flag);
    arguments[0] = flag;
    Result<void> ran = tap.run(arguments, session.listener());
    if (!session.has_heard()) session.remember_flag(found);
    return ran;
  };
  const std::string likely = !set.empty() ? set : !found.empty() ? found : "--catalog";
  Result<void> first = run_with(likely);
  const std::optional<int> status = tap.exit_status();
  const bool may_be_the_flag = found.empty() ? status.has_value() : status == 0 || status == usage_status;
  if (!set.empty() || session.has_heard() || !may_be_the_flag) return first;

  // A tap that has ignored its catalog may have moved its state all the same.
  std::optional<std::string> first_state = session.exchange_state(std::nullopt);
  const std::string other = likely == "--catalog" ? "--properties" : "--catalog";
  Result<void> second = run_with(other);
  if (session.has_heard() || status == usage_status) return second;
  session.exchange_state(std::move(first_state));
  if (second || tap.exit_status() == usage_status) return first;
  if (first) return found.empty() ? second : first;
  return fail(fmt::format("{}\nand with {}: {}", first.error().message, other, second.error().message),
              first.error().hint);
}

Result<void> run_tap(const RunContext& context, const SourceSpec& source, Tap& tap, const TapState& saved,
                     TapSession& session) {
  std::optional<TapCatalog> catalog;
  if (source.singer.discovers) catalog = TG_TRY(TapCatalog::parse(TG_TRY(tap.discover())));
  const bool is_partial =
      TG_TRY(catalog ? add_discovered(context, *catalog, session) : add_undiscovered(context, saved, session));
  if (context.options.dry_run || session.has_only_failures()) return {};

  Names arguments;
  if (catalog) arguments = {"", TG_TRY(tap.give("catalog.json", catalog->text()))};
  if (const std::string state = TG_TRY(session.begin(is_partial)); !state.empty())
    arguments.insert(arguments.end(), {"--state", TG_TRY(tap.give("state.json", state))});
  const Result<void> ran =
      catalog ? run_with_catalog(tap, session, source.singer.catalog_flag, saved.catalog_flag, arguments)
              : tap.run(arguments, session.listener());
  if (ran && !session.has_heard())
    context.observer.warn(context.pipeline().name,
                          "the tap sent no stream; some need a catalog with a `replication_method` for each table");
  return session.end(ran);
}

}  // namespace

Result<void> load_tap(const RunContext& context, std::vector<TableReport>& reports) {
  const SourceSpec source = TG_TRY(context.pipeline().source);
  const TapState saved = TG_TRY(TapState::read(context.target));
  Tap tap = TG_TRY(Tap::open(source));
  TapSession session(context, source, tap, saved);
  const Result<void> ran = catching([&] { return run_tap(context, source, tap, saved, session); });
  reports = std::move(session).reports(ran ? std::nullopt : std::optional(ran.error()));
  return ran;
}

}  // namespace tidegate
