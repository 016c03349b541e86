#include "sources/files/file_set.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "base/parallel.h"

namespace tidegate {
namespace {

constexpr int64_t large_file_bytes = int64_t{8} << 20;
constexpr int64_t most_cached_bytes = int64_t{4} << 30;

class NoLease final : public Lease {
 public:
  explicit NoLease(int64_t rows) : rows_(rows) {}
  Result<int64_t> expected_rows() override { return rows_; }
  Result<void> release() override { return {}; }

 private:
  int64_t rows_;
};

Names names_of(const Evidence& columns) {
  Names names;
  for (const auto& field : columns.fields()) names.push_back(field.name);
  return names;
}

// As `columns` spells it.
std::optional<std::string> find_name(const Evidence& columns, const std::string& name) {
  if (columns.find(name) != nullptr) return name;
  const auto found =
      std::ranges::find(columns.fields(), lower(name), [](const auto& field) { return lower(field.name); });
  return found == columns.fields().end() ? std::nullopt : std::optional(found->name);
}

bool turns_to_text(const arrow::DataType& before, const arrow::DataType& after) {
  if (before.id() != after.id()) return after.id() == arrow::Type::STRING;
  for (int i = 0; i < before.num_fields(); ++i) {
    if (turns_to_text(*before.field(i)->type(), *after.field(i)->type())) return true;
  }
  return false;
}

}  // namespace

FileSet::FileSet(Store& store, const TableSpec& spec, Options options)
    : store_(store), spec_(spec), options_(std::move(options)), columns_(options_.known) {}

FileSet::~FileSet() = default;

// What would befall any other file too ends the work.
Result<void> FileSet::reject(size_t index, Error error) {
  if (error.kind == ErrorKind::interrupted || error.kind == ErrorKind::unavailable) return std::unexpected(error);
  if (error.kind == ErrorKind::conflict)
    error = {.message = "it changed while it was read",
             .hint = "write files under another name, and rename them when they are whole"};
  files_[index].error = FileBytes(store_, files_[index].object).blame(error).error();
  files_[index].error->kind = ErrorKind::failed;
  opened_[index] = {};
  return {};
}

Result<void> FileSet::look_at(size_t index, const Ledger& ledger, int threads) {
  File& file = files_[index];
  if (!is_utf8(file.object.path)) return fail("its name is not UTF-8", "rename it");
  FileBytes bytes(store_, file.object);
  const bool caches = !store_.is_local() && cache_->size() + bytes.size() <= most_cached_bytes;
  file.content = TG_TRY(bytes.fetch(caches ? cache_ : nullptr));
  const auto entry = ledger.files.find(file.object.path);
  file.is_unchanged = entry != ledger.files.end() && entry->second.content == file.content;
  if (file.is_unchanged) return {};
  Opened& opened = opened_[index];
  opened.reader = TG_TRY(open_file(bytes, spec_));
  opened.survey = TG_TRY(opened.reader->survey(options_.keeps_types ? names_of(options_.known) : Names(), threads));
  return {};
}

Result<void> FileSet::look_at_all(const Ledger& ledger) {
  // Large files share the threads if there are too few files to keep those busy.
  const auto is_large = [](const File& file) { return file.object.bytes >= large_file_bytes; };
  const int each = std::ranges::count_if(files_, is_large) >= int64_t{4} * options_.threads ? 1 : options_.threads;
  return parallel_for(files_.size(), std::max(options_.threads, concurrent_requests(store_)), [&](size_t i) {
    const Result<void> looked = catching([&] { return look_at(i, ledger, is_large(files_[i]) ? each : 1); });
    return looked ? looked : reject(i, looked.error());
  });
}

Result<void> FileSet::survey(std::span<const Object> objects, const Ledger& ledger) {
  for (const Object& object : objects) files_.push_back({.object = object});
  opened_.resize(files_.size());
  TG_TRY(options_.cluster != nullptr ? look_on_cluster(ledger) : look_at_all(ledger));
  if (!options_.keeps_types) TG_TRY(reject_strangers());
  return settle();
}

// While the table has no columns to compare a header with, those of a file with the commonest name stand in.
Result<void> FileSet::reject_strangers() {
  std::map<std::string, size_t> counts;
  for (const Opened& file : opened_) {
    for (const auto& field : file.survey.columns.fields()) ++counts[lower(field.name)];
  }
  size_t usual = 0;
  for (size_t i = 0, most = 0; i < opened_.size(); ++i) {
    for (const auto& field : opened_[i].survey.columns.fields()) {
      if (const size_t count = counts[lower(field.name)]; count > std::exchange(most, std::max(most, count))) usual = i;
    }
  }
  for (size_t i = 0; i < opened_.size(); ++i) {
    const Survey& own = opened_[i].survey;
    const auto is_shared = [&](const auto& field) {
      return find_name(opened_[usual].survey.columns, field.name).has_value();
    };
    if (own.header_line == 0 || own.columns.fields().empty() || std::ranges::any_of(own.columns.fields(), is_shared))
      continue;
    const Error error{.message = "this line should name the columns, but it names none that " +
                                 printable(files_[usual].object.path) + " has",
                      .hint = "check `path`, `delimiter` and `skip_rows`; or set `header: true` to add these columns"};
    TG_TRY(reject(i, FileBytes(store_, files_[i].object).blame(error, own.header_line).error()));
  }
  return {};
}

// Adds the file's columns to the table's, or fails and leaves those as they are.
Result<void> FileSet::add_columns(Opened& file) {
  const Evidence& own = file.survey.columns;
  file.names.clear();
  for (const auto& [written, evidence] : own.fields()) {
    std::string name = find_name(columns_, written).value_or(written);
    if (name != written && (own.find(name) != nullptr || std::ranges::contains(file.names, name))) name = written;
    file.names.push_back(name);
    const ColumnRule* rule = rule_for(spec_, name);
    if (rule != nullptr && (rule->exclude || rule->type)) continue;
    if (name.empty() || lower(name) == file_column) {
      return fail(fmt::format("a column cannot be named {}", quote(name)),
                  fmt::format("leave it out with `columns: {{{}: {{exclude: true}}}}`", compact_json(name)));
    }
    const Evidence* stored = options_.known.find(name);
    if (!options_.keeps_types || stored == nullptr) continue;
    Evidence joined = *columns_.find(name);
    joined.add(evidence);
    if (!turns_to_text(*stored->type(), *joined.type())) continue;
    return fail(fmt::format("column {} holds {} so far, but this file has values of type {} in it", quote(name),
                            type_name(*stored->type()), type_name(*evidence.type())),
                fmt::format("mend the file, or set `columns: {{{}: {{type: string}}}}` to make the column text; "
                            "`type: {}` finds the line",
                            compact_json(name), type_name(*stored->type())));
  }
  for (const std::string& key : spec_.primary_key.value_or(Names())) {
    if (file.survey.rows > 0 && !find_name(own, key))
      return fail("it lacks the key column " + quote(key),
                  suggest(key, file.names, listing("its columns are", file.names)));
  }
  const auto added = std::ranges::count_if(file.names, [&](const std::string& name) { return !columns_.find(name); });
  if (columns_.fields().size() + added > Evidence::most_columns)
    return fail("the table would have more than 10,000 columns");
  for (size_t i = 0; i < file.names.size(); ++i) columns_.field(file.names[i]).add(own.fields()[i].evidence);
  return {};
}

// A file's doubts count only once the types are known, and without that file the types may be others.
Result<void> FileSet::settle() {
  for (bool again = true; std::exchange(again, false);) {
    columns_ = options_.known;
    for (size_t i = 0; i < files_.size(); ++i) {
      const Result<void> joined = files_[i].is_loaded() ? add_columns(opened_[i]) : Result<void>();
      if (!joined) TG_TRY(reject(i, joined.error()));
    }
    for (size_t i = 0; i < files_.size(); ++i) {
      const Survey& survey = opened_[i].survey;
      if (survey.doubts.empty() && survey.guesses.empty()) continue;
      for (const Destination& column : destinations(opened_[i])) {
        if (!column.type || column.type->id() == arrow::Type::STRING) continue;
        const bool guesses =
            survey.guesses.contains(column.from) && columns_.find(column.name)->has(Evidence::decimal_comma);
        if (!guesses && !survey.doubts.contains(column.from)) continue;
        TG_TRY(reject(i, (guesses ? survey.guesses : survey.doubts).at(column.from)));
        again = true;
        break;
      }
    }
  }
  return {};
}

std::vector<Destination> FileSet::destinations(const Opened& file) const {
  std::vector<Destination> all;
  for (size_t i = 0; i < file.names.size(); ++i) {
    Destination& column = all.emplace_back(destination_of(spec_, file.names[i], *columns_.find(file.names[i])));
    column.from = file.survey.columns.fields()[i].name;
    column.is_key = std::ranges::any_of(spec_.primary_key.value_or(Names()), [&](const std::string& key) {
      return find_name(columns_, key) == column.name;
    });
  }
  return all;
}

Result<void> FileSet::try_one(size_t index) {
  const Opened& file = opened_[index];
  for (size_t part = 0; files_[index].is_loaded() && part < file.survey.parts; ++part) {
    const Result<ReadStats> read = catching(
        [&] { return file.reader->read(part, destinations(file), [](const Batch&) { return Result<void>(); }); });
    if (!read) TG_TRY(reject(index, read.error()));
  }
  return {};
}

Result<bool> FileSet::try_out() {
  const auto sound = std::ranges::count_if(files_, &File::is_loaded);
  TG_TRY(options_.cluster != nullptr ? try_on_cluster() : parallel_for(files_.size(), options_.threads, [&](size_t i) {
    return try_one(i);
  }));
  const bool found = std::ranges::count_if(files_, &File::is_loaded) < sound;
  if (found) TG_TRY(settle());
  return found;
}

int64_t FileSet::rows() const {
  int64_t count = 0;
  for (const Opened& file : opened_) count += file.survey.rows;
  return count;
}

Names FileSet::warnings() const {
  std::map<std::string, std::vector<size_t>> files_by_warning;
  for (size_t i = 0; i < files_.size(); ++i) {
    for (const std::string& warning : opened_[i].survey.warnings) files_by_warning[warning].push_back(i);
  }
  Names all;
  for (const auto& [warning, some] : files_by_warning) {
    const std::string others = some.size() > 1 ? fmt::format(" (and {})", counted(std::ssize(some) - 1, "other")) : "";
    all.push_back(fmt::format("{}{}: {}", printable(files_[some[0]].object.path), others, warning));
  }
  return all;
}

// A task is a list of [file, part]. Rows with a key must come in order, and so in one task.
std::vector<Task> FileSet::tasks() const {
  int64_t total = 0;
  for (const File& file : files_) total += file.is_loaded() ? file.object.bytes : 0;
  const bool is_keyed = !spec_.primary_key.value_or(Names()).empty();
  if (options_.cluster != nullptr) return tasks_for_cluster(is_keyed);
  const int64_t share = is_keyed ? INT64_MAX : std::max(total / options_.threads * 9 / 10, least_task_bytes);
  std::vector<Task> all;
  int64_t bytes = share;
  for (size_t i = 0; i < files_.size(); ++i) {
    const Survey& survey = opened_[i].survey;
    for (size_t part = 0; survey.rows > 0 && part < survey.parts; ++part) {
      if (bytes >= share) {
        all.push_back({.work = Json::array()});
        bytes = 0;
      }
      all.back().work.push_back(Json::array({i, part}));
      bytes += files_[i].object.bytes / static_cast<int64_t>(survey.parts);
    }
  }
  return all;
}

Result<Plan> FileSet::plan() const {
  const Names names = names_of(columns_);
  const auto name_for = [&](const std::string& setting, const std::string& name) -> Result<std::string> {
    if (const auto found = find_name(columns_, name)) return *found;
    return spec_.wrong(setting, "has no column " + quote(name),
                       suggest(name, names, listing("its columns are", names)));
  };
  for (const ColumnRule& rule : spec_.columns) TG_TRY(name_for("columns." + rule.name, rule.name));
  arrow::FieldVector fields;
  for (const auto& [name, evidence] : columns_.fields()) {
    if (const Type type = destination_of(spec_, name, evidence).type) fields.push_back(arrow::field(name, type));
  }
  fields.push_back(arrow::field(file_column, arrow::utf8()));
  Plan plan{.columns = arrow::schema(std::move(fields)), .tasks = tasks(), .moved = true};
  plan.lease = std::make_unique<NoLease>(rows());
  for (const std::string& key : spec_.primary_key.value_or(Names())) {
    plan.key.push_back(TG_TRY(name_for("primary_key", key)));
    if (plan.columns->GetFieldByName(plan.key.back())) continue;
    return spec_.wrong("primary_key", fmt::format("excludes {}, which its primary_key needs", quote(key)),
                       "keep that column");
  }
  return plan;
}

Result<ReadStats> FileSet::read_part(size_t index, size_t part, Sink& sink) const {
  const arrow::StringScalar path(files_.at(index).object.path);
  return opened_[index].reader->read(part, destinations(opened_[index]), [&](const Batch& rows) -> Result<void> {
    const auto paths = TG_TRY(checked(arrow::MakeArrayFromScalar(path, rows->num_rows())));
    return sink.upsert(TG_TRY(checked(rows->AddColumn(rows->num_columns(), file_column, paths))));
  });
}

Result<ReadStats> FileSet::read(const Json& task, Sink& sink) {
  ReadStats stats;
  for (const Json& item : task) {
    if (!joined_) {
      stats.add(TG_TRY(read_part(item.at(0).get<size_t>(), item.at(1).get<size_t>(), sink)));
      continue;
    }
    TG_TRY(take_up(item));
    for (size_t part = 0; part < opened_[0].survey.parts; ++part) stats.add(TG_TRY(read_part(0, part, sink)));
  }
  return stats;
}

}  // namespace tidegate
