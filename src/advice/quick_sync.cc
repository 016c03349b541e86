#include "advice/quick_sync.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "advice/pipeline_text.h"
#include "advice/sync_notes.h"
#include "base/interrupt.h"
#include "project/timing.h"
#include "sync/target.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

constexpr const char* project_text = R"(# yaml-language-server: $schema=schemas/project.json
lake: ./lake   # or s3://, gs:// or az://
# timezone: Europe/Berlin
)";

std::optional<std::string> sqlite_file(const std::string& url) {
  if (!url.starts_with("sqlite:")) return std::nullopt;
  return url.substr(url.starts_with("sqlite://") ? 9 : 7);
}

SourceSpec requested_source(const SyncRequest& request) {
  return {.url = request.url, .folder = fs::current_path(), .origin = "URL"};
}

// The source, its tables, and what has been chosen for them before.
class Surveyed {
 public:
  static Result<Surveyed> open(const SyncRequest& request) {
    const SourceSpec spec = requested_source(request);
    if (reader_of(spec, true) != Reader::database) {
      return fail(ErrorKind::config, "URL is not a database's",
                  "write postgres://user@host/database, mysql://user@host/database or sqlite:shop.db; files and APIs "
                  "take a pipeline");
    }
    Surveyed surveyed;
    surveyed.source = TG_TRY(open_source(spec));
    surveyed.inspector = TG_TRY(open_inspector(spec));
    surveyed.name = pipeline_name(surveyed.inspector->database());
    surveyed.signs = TG_TRY(surveyed.inspector->survey());
    if (surveyed.signs.empty()) return no_readable_table();
    if (request.lake.empty()) return surveyed;
    const Setting file = TG_TRY(Setting::parse("lake: " + compact_json(request.lake), "LAKE", Variables::none()));
    TG_TRY(surveyed.lake.read(TG_TRY(file.section()), "lake", spec.folder));
    surveyed.store = TG_TRY(open_store(surveyed.lake.bucket));
    surveyed.notes = TG_TRY(SyncNotes::read(*surveyed.store, surveyed.name));
    return surveyed;
  }

  Result<std::vector<const TableSign*>> wanted(const Names& tables) const {
    std::vector<const TableSign*> chosen;
    Names names;
    for (const TableSign& sign : signs) {
      if (std::ranges::contains(tables, names.emplace_back(sign.name.text())) || tables.empty())
        chosen.push_back(&sign);
    }
    for (const std::string& table : tables) {
      if (!std::ranges::contains(names, table))
        return fail(ErrorKind::config, "the source has no table " + quote(table),
                    suggest(table, names, listing("it has", names)));
    }
    return chosen;
  }

  // For those of `tables` that have no choice yet. One that cannot be looked at fails when it is loaded, and not the
  // rest.
  Result<void> choose(const std::vector<const TableSign*>& tables, const SyncRequest& request) {
    Chooser chooser(*inspector, *source, request.may_make_slot);
    for (const TableSign* sign : tables) {
      TG_TRY(check_interrupt());
      SyncNotes::Table* noted = notes.find(sign->name);
      if (noted != nullptr && !request.full) continue;
      Result<Choice> choice = chooser.choose(*sign);
      if (!choice && (choice.error().kind == ErrorKind::interrupted || choice.error().kind == ErrorKind::unavailable))
        return std::unexpected(choice.error());
      if (!choice)
        choice = Choice{
            .table = sign->name, .reason = "it could not be looked at: " + choice.error().message, .misses = "nothing"};
      // A slot that no table reads would hold WAL for ever.
      if (noted != nullptr && noted->choice.method == Method::log_based && !request.may_make_slot &&
          inspector->log_needs_slot())
        choice = noted->choice;
      if (noted == nullptr) noted = &notes.tables.emplace_back();
      *noted = SyncNotes::Table{.choice = *choice, .version = sign->version, .counts = sign->counts};
      if (request.on_choice) request.on_choice(*choice);
    }
    return {};
  }

  std::vector<Choice> choices() const {
    std::vector<Choice> all;
    all.reserve(notes.tables.size());
    for (const SyncNotes::Table& table : notes.tables) all.push_back(table.choice);
    return all;
  }

  std::unique_ptr<Source> source;
  std::unique_ptr<Inspector> inspector;
  std::string name;
  std::vector<TableSign> signs;
  LakeSettings lake;
  std::shared_ptr<Store> store;
  SyncNotes notes;
};

// What a user would not expect of the source as a whole.
Result<void> warn_of_source(Surveyed& surveyed, const SyncRequest& request, bool has_left_log, Observer& observer) {
  const std::optional<std::string> file = sqlite_file(request.url);
  const std::string source = digest(file ? fs::weakly_canonical(*file).string() : PublicUrl::of(request.url, "db").url);
  if (const std::string last = std::exchange(surveyed.notes.source, source); !last.empty() && last != source) {
    observer.warn(surveyed.name,
                  "this lake was last synced from another URL. If that was another database, give each a LAKE of its "
                  "own: `query --as-of` has the earlier rows");
  }
  if (!has_left_log || !surveyed.inspector->log_needs_slot()) return {};
  for (const ServerFinding& finding : TG_TRY(surveyed.inspector->log_findings())) {
    if (finding.is_of_our_slot)
      observer.warn(surveyed.name,
                    fmt::format("no table follows the log any more, and {}; {}", finding.message, finding.fix));
  }
  return {};
}

// Why a choice no longer fits, by the counters and by the run that has just been made. Empty if it does.
Result<std::string> misfit(Surveyed& surveyed, const SyncRequest& request, const SyncNotes::Table& noted,
                           const TableSign& sign, const TableRecord& run) {
  const Choice& choice = noted.choice;
  const auto since = [&](int64_t WriteCounts::* count) {
    if (!sign.counts || !noted.counts) return int64_t{0};
    // They may have been reset.
    return (*sign.counts).*count - ((*sign.counts).*count >= (*noted.counts).*count ? (*noted.counts).*count : 0);
  };
  if (choice.is_by_id && since(&WriteCounts::updates) > 0)
    return fmt::format("it has had {}, which a cursor on {} misses", counted(since(&WriteCounts::updates), "update"),
                       choice.cursor);
  if (choice.method == Method::incremental && since(&WriteCounts::deletes) > 0)
    return fmt::format("it has had {}, which a cursor misses", counted(since(&WriteCounts::deletes), "delete"));
  const bool has_grown = choice.method == Method::full && run.rows_read >= small_table_rows;
  const bool may_miss_updates = choice.method == Method::incremental && since(&WriteCounts::updates) > run.updated;
  if (!has_grown && !may_miss_updates && (noted.version == sign.version || choice.method == Method::log_based))
    return "";
  const Choice fresh = TG_TRY(Chooser(*surveyed.inspector, *surveyed.source, request.may_make_slot).choose(sign));
  return fresh.describe() == choice.describe() || (fresh.is_small && !run.error)
             ? ""
             : fmt::format("{} would suit it now, as {}", fresh.describe(), fresh.reason);
}

}  // namespace

Result<Synced> sync_database(const SyncRequest& request, Observer& observer) {
  Surveyed surveyed = TG_TRY(Surveyed::open(request));
  const std::vector<const TableSign*> wanted = TG_TRY(surveyed.wanted(request.tables));
  std::string stored = surveyed.notes.text();
  const bool had_log = std::ranges::contains(surveyed.choices(), Method::log_based, &Choice::method);
  TG_TRY(surveyed.choose(wanted, request));
  const auto save = [&]() -> Result<void> {
    std::string text = surveyed.notes.text();
    if (request.dry_run || text == std::exchange(stored, text)) return {};
    return within("its choices cannot be kept", surveyed.store->put(SyncNotes::path(surveyed.name), text));
  };
  TG_TRY(save());

  // Tables that are left out stay in the pipeline, so that the log is kept for them. Those that are gone do not.
  const std::vector<Choice> choices = surveyed.choices();
  const Names names = lake_names(choices);
  const Timing timing{.zone = "UTC"};
  Pipeline pipeline{.name = surveyed.name,
                    .source = requested_source(request),
                    .lake = surveyed.lake,
                    .timing = std::make_shared<Timing>(timing)};
  RunOptions options{.full = request.full, .dry_run = request.dry_run, .threads = request.threads};
  Synced synced;
  std::map<std::string, const TableSign*> signs;
  for (size_t i = 0; i < choices.size(); ++i) {
    const auto sign = std::ranges::find(surveyed.signs, choices[i].table.text(),
                                        [](const TableSign& one) { return one.name.text(); });
    if (sign == surveyed.signs.end()) {
      if (request.tables.empty())
        observer.warn(surveyed.name + "." + names[i], "the source no longer has it, and the lake keeps it as it was");
      continue;
    }
    PipelineTable& table = pipeline.tables.emplace_back(pipeline.table_named(choices[i].table));
    table.name = names[i];
    table.source.method = choices[i].method;
    table.source.cursor = choices[i].cursor;
    table.source.origins[""] = "sync";
    if (!std::ranges::contains(wanted, &*sign)) continue;
    options.tables.push_back(names[i]);
    synced.choices.push_back(choices[i]);
    signs[names[i]] = &*sign;
  }

  const bool has_log = std::ranges::any_of(
      pipeline.tables, [](const PipelineTable& table) { return table.source.method == Method::log_based; });
  TG_TRY(warn_of_source(surveyed, request, had_log && !has_log, observer));

  SyncLookout lookout(*surveyed.inspector, surveyed.signs, surveyed.notes);
  if (!request.dry_run) options.lookout = &lookout;
  synced.run = TG_TRY(PipelineRunner(pipeline, options, observer).run());
  for (TableRecord& run : synced.run.tables) {
    if (interrupting_signal() != 0) break;
    const TableSign& sign = *signs.at(run.name);
    SyncNotes::Table& noted = *surveyed.notes.find(sign.name);
    if (run.whole && !run.error) noted.counts = sign.counts;
    const Result<std::string> why = misfit(surveyed, request, noted, sign, run);
    if (!run.error && why == "") {
      noted.version = sign.version;
      if (noted.counts && sign.counts) noted.counts->updates = sign.counts->updates;
    }
    if (why == "") continue;
    run.warnings.push_back(
        why ? fmt::format("its choice, {}, no longer fits: {}; sync with {} to choose and load it anew",
                          noted.choice.describe(), *why, "--full --table " + shell_word(sign.name.text()))
            : "whether its choice still fits is not known: " + why.error().message);
    observer.warn(surveyed.name + "." + run.name, run.warnings.back());
  }
  if (const Result<void> saved = save(); !saved) observer.warn(surveyed.name, saved.error().message);
  return synced;
}

Result<Initialised> init_project(const SyncRequest& request, const std::string& folder) {
  Surveyed surveyed = TG_TRY(Surveyed::open(request));
  const fs::path project = fs::absolute(folder).lexically_normal();
  const std::shared_ptr<Store> files = TG_TRY(open_store(project.string()));
  const std::string path = fmt::format("pipelines/{}.yaml", surveyed.name);
  const auto taken = [](const std::string& file) {
    return fail(ErrorKind::config, printable(file) + " is there already, and init overwrites nothing",
                "rename it, or name another folder with --project");
  };
  for (const std::string& file : {path, path.substr(0, path.size() - 4) + "yml"}) {
    if (TG_TRY(files->exists(file))) return taken(file);
  }
  const std::vector<const TableSign*> wanted = TG_TRY(surveyed.wanted(request.tables));
  TG_TRY(surveyed.choose(wanted, request));

  // Paths in a project start at its folder.
  const auto from_project = [&](const std::string& written) {
    return fs::path(written).is_absolute()
               ? written
               : fs::absolute(written).lexically_normal().lexically_proximate(project).string();
  };
  std::string url = request.url;
  if (const auto file = sqlite_file(url)) url = "sqlite:" + from_project(*file);
  const PublicUrl source = PublicUrl::of(url, surveyed.name);
  Initialised made{.pipeline = surveyed.name, .variables = source.variables};
  const std::vector<Choice> all = surveyed.choices();
  Names names;
  for (size_t i = 0; const std::string& name : lake_names(all)) {
    const Choice& choice = all[i++];
    if (std::ranges::none_of(wanted, [&](const TableSign* sign) { return sign->name.text() == choice.table.text(); }))
      continue;
    made.choices.push_back(choice);
    names.push_back(name);
  }
  const std::string lake =
      request.lake.empty() || request.lake.contains("://") ? request.lake : from_project(request.lake);

  std::vector<std::pair<std::string, std::string>> texts{{path, pipeline_text(source, made.choices, names, lake)}};
  if (!TG_TRY(files->exists("tidegate.yml"))) texts.emplace_back("tidegate.yaml", project_text);
  for (const auto& [kind, schema] : file_schemas()) texts.emplace_back(fmt::format("schemas/{}.json", kind), schema);
  for (const auto& [name, text] : texts) {
    const Result<void> put = files->put_if_absent(name, text);
    if (put) made.written.push_back(name);
    if (!put && put.error().kind != ErrorKind::conflict) return std::unexpected(put.error());
    if (!put && name == path) return taken(path);
  }
  return made;
}

}  // namespace tidegate
