#include "sync/file_run.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "run/transfer.h"
#include "sources/files/file_set.h"
#include "sources/files/ledger.h"
#include "sync/cluster_executor.h"
#include "sync/growth.h"

namespace tidegate {
namespace {

// A long load commits this much at a time, and on a cluster as much for every eight cores.
constexpr int64_t most_bytes_a_commit = int64_t{4} << 30;
constexpr size_t most_files_a_commit = 20'000;

constexpr size_t most_bad_files_shown = 20;

class FileRun {
 public:
  FileRun(const RunContext& context, const Folder& folder, const PipelineTable& spec, TableReport& report)
      : context_(context), folder_(folder), spec_(spec), report_(report), record_(report.record) {}

  Result<void> load(Table& table, bool reloads) {
    const std::optional<Bookmark> from = TG_TRY(starting_point(context_, spec_, table, reloads));
    if (from && from->shape.identity != folder_.identity() && spec_.source.method != Method::full)
      return fail(ErrorKind::changed, "it was loaded from another source.url");
    TG_TRY(recall(table, from.has_value()));
    const bool lists_all = !by_name() || whole_ || !position_.retried.empty();
    std::vector<Object> files = TG_TRY(folder_.files_of(spec_.source, lists_all ? "" : position_.last));
    const bool none_match = files.empty() && (whole_ || !by_name());
    if (none_match) record_.warnings.push_back("no file matches " + pattern_of(spec_.source));
    listing_ = by_name() ? "" : listing_digest(files);
    TG_TRY(choose(table, files));
    record_.reading = counted(std::ssize(files), whole_ ? "file" : "new or changed file");
    record_.whole = whole_;
    context_.observer.started(context_.title(spec_), record_.reading, std::nullopt);

    // An empty folder more often means a wrong path than an empty table.
    if (!whole_ || !none_match) TG_TRY(load_in_steps(table, files, whole_ && table.exists()));
    if (context_.options.dry_run && from) record_.bookmark = TG_TRY(from->describe());
    if (!context_.options.dry_run && table.state()) TG_TRY(conclude(context_, spec_, table, report_));
    return complain();
  }

 private:
  bool by_name() const { return !spec_.source.cursor.empty(); }
  Store& lake() const { return context_.target.store(); }

  std::string ledger_path(const std::string& name = "") const {
    return join_path(fmt::format(".tidegate/ledgers/{}/{}", path_safe(context_.pipeline().name), path_safe(spec_.name)),
                     name);
  }

  // A reload needs to know the old files too: it must not drop the rows of one that has gone bad.
  Result<void> recall(const Table& table, bool goes_on) {
    const std::optional<Bookmark> stored = TG_TRY(Bookmark::of(table));
    whole_ = !goes_on || spec_.source.method == Method::full;
    afresh_ = !goes_on;
    if (!stored || stored->reader != Reader::files || stored->method == Method::window || stored->position.is_null())
      return {};
    before_ = TG_TRY(FilePosition::from_json(stored->position));
    dropped_ = stored->dropped;
    continues_ = !whole_ || outlasts_reload(table, context_.pipeline(), spec_);
    if (!whole_) position_ = before_;
    if (continues_) position_.columns = before_.columns;
    if (!whole_ && before_.settings != settings_digest(spec_.source.files, spec_.source.timezone)) {
      record_.warnings.emplace_back(
          "its settings for reading files have changed, which does not touch the files loaded so far; `run --full` "
          "reads those again");
    }
    return {};
  }

  // Nothing if it is lost.
  Result<std::optional<Ledger>> read_ledger() const {
    if (before_.ledger.empty()) return std::nullopt;
    const std::optional<std::string> bytes = TG_TRY(get_if_present(lake(), ledger_path(before_.ledger)));
    if (!bytes) return std::nullopt;
    Result<Ledger> ledger = within("its ledger of files cannot be read", Ledger::decode(*bytes));
    if (!ledger && ledger.error().kind == ErrorKind::damaged) return std::nullopt;
    return ledger;
  }

  // Why the stored rows may not be what their files would give now. Else empty.
  std::string cause_to_reread(const Table& table) const {
    if (table.state_is_presumed()) return "another engine has rewritten it";
    for (const std::string& name : position_.excluded) {
      const ColumnRule* rule = rule_for(spec_.source, name);
      if (rule == nullptr || !rule->exclude) return fmt::format("column {} is no longer excluded", quote(name));
    }
    return "";
  }

  // Leaves those of `files` that are to be read, in the order of their names.
  Result<void> choose(const Table& table, std::vector<Object>& files) {
    std::string cause = whole_ ? "" : cause_to_reread(table);
    if (!whole_ && by_name()) {
      if (!cause.empty()) return fail(ErrorKind::changed, cause);
      std::erase_if(files, [&](const Object& file) {
        return file.path <= position_.last && !std::ranges::binary_search(position_.retried, file.path);
      });
      // Those that are gone need no more tries.
      std::erase_if(position_.retried,
                    [&](const std::string& path) { return !std::ranges::contains(files, path, &Object::path); });
    } else if (!whole_ && cause.empty() && listing_ == position_.listing) {
      files.clear();
      ledger_is_read_ = false;
    } else if (!whole_) {
      if (std::optional<Ledger> stored = TG_TRY(read_ledger())) {
        ledger_ = *std::move(stored);
      } else {
        cause = "its ledger of files is lost";
        position_.has_gaps = true;
      }
      rereads_ = !cause.empty();
      if (rereads_) {
        record_.warnings.push_back(cause + ", so every file is read again");
        for (const Object& file : files) ledger_.files[file.path] = {};
      }
      std::erase_if(files, [&](const Object& file) {
        const auto entry = ledger_.files.find(file.path);
        return entry != ledger_.files.end() && entry->second.version == file.version;
      });
    }
    std::ranges::sort(files, {}, &Object::path);
    const auto is_fresh = [time = now()](const Object& file) { return file.modified > time - tick_of_file_times; };
    return folder_.store().is_local() && std::ranges::any_of(files, is_fresh) ? pause_for(tick_of_file_times)
                                                                              : Result<void>();
  }

  Result<void> load_in_steps(Table& table, std::span<const Object> files, bool at_once) {
    Cluster* const cluster = files.empty() ? nullptr : context_.options.cluster;
    do {
      const int width = cluster != nullptr ? TG_TRY(cluster->width()) : 1;
      const int64_t most_bytes = most_bytes_a_commit * (1 + width / 8);
      size_t count = 0;
      for (int64_t bytes = 0; count < files.size() && (at_once || (bytes < most_bytes && count < most_files_a_commit));)
        bytes += files[count++].bytes;
      FileSet set(folder_.store(), spec_.source,
                  {position_.columns, !whole_, context_.executor.threads(), cluster, width});
      TG_TRY(set.survey(files.first(count), ledger_));
      files = files.subspan(count);
      TG_TRY(load_set(table, set, files.empty()));
      for (const FileSet::File& file : set.files()) {
        if (file.error) bad_.push_back(*file.error);
      }
      files_read_ += std::ssize(set.files());
      std::ranges::move(set.warnings(), std::back_inserter(record_.warnings));
    } while (!files.empty());
    return {};
  }

  // Some faults show only when rows are made. Looking for them first would cost every sound file another reading.
  Result<void> load_set(Table& table, FileSet& set, bool is_last) {
    if (context_.options.dry_run) {
      record_.rows_read += set.rows();
      return set.columns().fields().empty() ? Result<void>() : set.plan().transform([](const Plan&) {});
    }
    for (Result<void> done;;) {
      const bool is_costly = done && continues_ && !set.columns().fields().empty() &&
                             needs_rewrite(table, position_.columns, *TG_TRY(set.plan()).columns);
      const bool found = (!done || is_costly) && TG_TRY(set.try_out());
      if (!done && !found) return done;
      const std::optional<TableState> state = table.state();
      done = commit(table, set, is_last);
      const bool may_be_a_file =
          !done && (done.error().kind == ErrorKind::failed || done.error().kind == ErrorKind::conflict);
      if (!may_be_a_file || (table.state() && (!state || state->bookmark != table.state()->bookmark))) return done;
    }
  }

  Result<bool> would_lose_rows(const FileSet& set) const {
    if (std::ranges::all_of(set.files(), &FileSet::File::is_loaded)) return false;
    const std::optional<Ledger> old = TG_TRY(read_ledger());
    return std::ranges::any_of(set.files(), [&](const FileSet::File& file) {
      return file.error && (!old || before_.has_gaps || old->files.contains(file.object.path));
    });
  }

  // Where the table stands once `set` is committed. `replaced` gets the files that have rows in it already.
  FilePosition advance(const FileSet& set, bool is_last, Ledger& ledger, Names& replaced) const {
    FilePosition next = position_;
    next.columns = set.columns();
    next.settings = settings_digest(spec_.source.files, spec_.source.timezone);
    next.excluded.clear();
    for (const auto& [name, evidence] : next.columns.fields()) {
      if (!destination_of(spec_.source, name, evidence).type) next.excluded.push_back(name);
    }
    bool left_some = !is_last || !bad_.empty();
    for (const FileSet::File& file : set.files()) {
      const std::string& path = file.object.path;
      left_some = left_some || file.error;
      if (by_name()) {
        std::erase(next.retried, path);
        if (file.error) next.retried.push_back(path);
        if (!file.error) next.last = std::max(next.last, path);
        if (!file.error) ++next.files;
      } else if (!file.error) {
        const bool is_new =
            ledger.files.insert_or_assign(path, Ledger::Entry{file.object.version, file.content}).second;
        if ((!is_new || next.has_gaps) && file.is_loaded()) replaced.push_back(path);
      }
    }
    std::ranges::sort(next.retried);
    if (!by_name() && ledger_is_read_) next.files = std::ssize(ledger.files);
    next.listing = left_some ? "" : listing_;
    return next;
  }

  Result<Load::Options> options_for(Table& table, const Plan& plan, Names replaced) {
    Load::Options options = TG_TRY(context_.target.load_options(spec_, table, plan));
    options.scope = whole_ ? Scope::whole : Scope::changes;
    options.rebuilds = afresh_;
    options.repeats = !plan.key.empty();
    options.adds_only = plan.key.empty();
    options.cancels = plan.key.empty() && spec_.mode == WriteMode::append && spec_.source.method != Method::full;
    options.threads = context_.executor.threads();
    if (plan.key.empty() && !replaced.empty()) options.replaced = {.column = file_column, .among = std::move(replaced)};
    if (!continues_) return options;
    Result<void> grown = grow(table, spec_, position_.columns, dropped_, options, record_.warnings);
    // A reload keeps a history if it can.
    if (!grown && (!whole_ || grown.error().kind != ErrorKind::changed)) return std::unexpected(grown.error());
    return options;
  }

  // It is named after what it holds, and so does no harm before the commit that names it. Gives the others' paths.
  Result<Names> write_ledger(const Ledger& ledger, FilePosition& next) const {
    const std::string bytes = TG_TRY(ledger.encode());
    next.ledger = digest(bytes);
    Names others;
    for (const std::string& name : TG_TRY(lake().list(ledger_path()))) {
      if (!name.starts_with('.')) others.push_back(ledger_path(name));  // That would be a write under way.
    }
    const bool is_there = std::erase(others, ledger_path(next.ledger)) > 0 && !whole_ && !rereads_;
    if (!is_there) TG_TRY(lake().put(ledger_path(next.ledger), bytes));
    return others;
  }

  Result<void> commit(Table& table, FileSet& set, bool is_last) {
    if (set.columns().fields().empty()) return {};
    if (whole_ && table.exists() && TG_TRY(would_lose_rows(set))) {
      record_.warnings.emplace_back("nothing was replaced, because the rows of a bad file would have been lost");
      return {};
    }
    Plan plan = TG_TRY(set.plan());
    Ledger ledger = ledger_;
    Names replaced;
    FilePosition next = advance(set, is_last, ledger, replaced);
    const Load::Options options = TG_TRY(options_for(table, plan, std::move(replaced)));

    const Names outdated = by_name() || !ledger_is_read_ ? Names() : TG_TRY(write_ledger(ledger, next));
    plan.shape.identity = folder_.identity();
    plan.position = next.to_json(by_name());
    Bookmark bookmark = Bookmark::of(spec_.source, plan);
    bookmark.reader = Reader::files;
    if (options.evolution) bookmark.dropped = options.evolution->dropped;
    const bool is_idle = plan.tasks.empty() && !options.replaced && table.state() && !table.state_is_presumed() &&
                         table.state()->bookmark == bookmark.to_json() && table.layout() == options.layout && !whole_;
    const OnRows on_rows = [&](int64_t rows) -> Result<void> {
      context_.observer.advanced(context_.title(spec_), rows);
      return {};
    };
    Transfer transfer{set, plan, table, options, bookmark.to_json(), on_rows};
    ClusterExecutor elsewhere(context_, spec_, table, set);
    if (!is_idle)
      TG_TRY(context_.options.cluster != nullptr ? transfer.run(elsewhere, record_)
                                                 : transfer.run(context_.executor, record_));

    position_ = std::move(next);
    ledger_ = std::move(ledger);
    dropped_ = bookmark.dropped;
    whole_ = false;
    continues_ = true;
    if (const Result<void> removed = remove_all(lake(), outdated); !removed)
      record_.warnings.push_back("its old ledger was left behind: " + removed.error().message);
    return {};
  }

  Result<void> complain() {
    if (bad_.empty()) return {};
    for (size_t i = 1; i < std::min(bad_.size(), most_bad_files_shown); ++i)
      record_.warnings.push_back(bad_[i].message + (bad_[i].hint.empty() ? "" : "; " + bad_[i].hint));
    return fail(fmt::format("{} ({} of {} not loaded, and tried again next time)", bad_[0].message,
                            thousands(std::ssize(bad_)), counted(files_read_, "file")),
                bad_[0].hint.empty() ? "mend the file, or narrow `path`" : bad_[0].hint);
  }

  const RunContext& context_;
  const Folder& folder_;
  const PipelineTable& spec_;
  TableReport& report_;
  TableRecord& record_;

  bool afresh_ = false;
  bool whole_ = false;      // The next commit takes the place of all rows.
  bool continues_ = false;  // And it keeps the stored columns, as does any other.
  FilePosition before_;
  FilePosition position_;
  Names dropped_;
  Ledger ledger_;
  bool ledger_is_read_ = true;
  bool rereads_ = false;
  std::string listing_;
  std::vector<Error> bad_;
  int64_t files_read_ = 0;
};

}  // namespace

TableReport load_files(const RunContext& context, const Folder& folder, const PipelineTable& spec) {
  return run_table(context, spec, [&](Table& table, bool reloads, TableReport& report) {
    return spec.source.window ? load_file_window(context, folder, spec, table, reloads, report)
                              : FileRun(context, folder, spec, report).load(table, reloads);
  });
}

}  // namespace tidegate
