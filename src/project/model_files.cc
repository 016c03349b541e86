// Finds the models' files, and makes one set of keys out of each model's.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "project/model_keys.h"
#include "project/text_file.h"
#include "project/timing.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

Result<std::map<fs::path, ModelFiles>> find_model_files(const fs::path& project) {
  std::map<fs::path, ModelFiles> found;  // By path, with no extension.
  std::error_code error;
  if (!fs::exists(project / "models", error) && !error) return found;
  for (fs::recursive_directory_iterator entry(project / "models", error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path path = entry->path().lexically_relative(project);
    const std::string extension = lower(path.extension().string());
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension == ".sql") {
      found[path.parent_path() / path.stem()].sql = path;
    } else if (extension == ".yaml" || extension == ".yml") {
      // With both extensions, they are two models of one name.
      std::string& yaml = found[path.parent_path() / path.stem()].yaml;
      (yaml.empty() ? yaml : found[path].yaml) = path;
    }
  }
  if (!error) return found;
  return fail(ErrorKind::config, "cannot list models/: " + error.message(),
              "check that it is a folder that this user may read");
}

// Its `-- @key: value` comments as YAML, each on the line that it has in the file. A dotted key has a document of its
// own, since several may start alike; the others are under "".
std::map<std::string_view, std::string> annotations_of(std::string_view sql) {
  std::map<std::string_view, std::string> documents{{"", ""}};
  std::map<std::string_view, size_t> last_lines;
  const std::vector<std::string_view> lines = split(sql, '\n');
  for (size_t number = 0; number < lines.size(); ++number) {
    std::string_view line = trim(lines[number]);
    line = line.starts_with("--") ? trim(line.substr(2)) : "";
    const size_t colon = line.find(':');
    if (!line.starts_with('@') || colon == std::string_view::npos || trim(line.substr(0, colon)).contains(' '))
      continue;
    const std::string_view path = trim(line.substr(1, colon - 1));
    const std::vector<std::string_view> keys = split(path, '.');
    const std::string_view document = keys.size() > 1 ? path : "";
    std::string& yaml = documents[document];
    yaml.append(number - std::exchange(last_lines[document], number), '\n');
    for (size_t i = 0; i < keys.size(); ++i) yaml += fmt::format("{}{}: ", i > 0 ? "{" : "", keys[i]);
    yaml.append(line.substr(colon + 1)).append(keys.size() - 1, '}');
  }
  return documents;
}

// `files` are the SQL's annotations and then the YAML, as far as there are such. What any says for `environment` comes
// first.
Result<Layers> layers_of(const std::vector<Setting>& files, const Variables& variables,
                         const std::string& environment) {
  std::vector<Section> layers;
  std::vector<Section> usual;
  for (const Setting& file : files) {
    const Section own = TG_TRY(file.under(variables).section());
    if (environment == "dev" || environment == "prod") layers.push_back(TG_TRY(own.section(environment)));
    layers.push_back(TG_TRY(TG_TRY(own.section("environment_overrides")).section(environment)));
    usual.push_back(own);
  }
  layers.insert(layers.end(), usual.begin(), usual.end());
  return Layers(std::move(layers));
}

Result<ModelSource> read_source(const FileContext& project, const ModelFiles& files) {
  const auto timing = std::make_shared<Timing>(project.timing);
  ModelSource source{.environment = project.variables.find("TIDEGATE_ENVIRONMENT").value_or("prod"), .timing = timing};
  std::vector<Setting> parsed;
  std::string yaml;
  if (!files.sql.empty()) {
    source.sql = TG_TRY(read_text_file(fs::path(project.folder) / files.sql, files.sql));
    for (const auto& [key, document] : annotations_of(source.sql))
      parsed.push_back(TG_TRY(Setting::parse(document, files.sql, {})));
  }
  if (!files.yaml.empty()) {
    yaml = TG_TRY(read_text_file(fs::path(project.folder) / files.yaml, files.yaml));
    parsed.push_back(TG_TRY(Setting::parse(yaml, files.yaml, {})));
  }
  source.keys = TG_TRY(layers_of(parsed, project.variables.in_no_session(), source.environment));
  if (is_other_resource(source.keys)) return source;
  timing->uses_session = Variables::uses_session(source.sql) || Variables::uses_session(yaml);
  TG_TRY(parse_refresh(TG_TRY(source.keys.beneath("refresh")).flat(), source.environment, *timing));
  source.variables = project.variables_for(*timing);
  source.keys = TG_TRY(layers_of(parsed, source.variables, source.environment));
  return source;
}

Pipeline home_of(const FileContext& project, const std::string& name, const std::string& file) {
  Pipeline home{.name = name, .file = file, .reader = Reader::model, .lake = project.lake, .prefix = "models"};
  if (home.lake.catalog && home.lake.catalog->name_space.empty()) home.lake.catalog->name_space = {"models"};
  home.tables.push_back(home.table_named({.table = name}));
  home.tables[0].source.origins[""] = file + ":1";
  return home;
}

}  // namespace

std::optional<ModelEntry> read_model(const FileContext& project, const ModelFiles& files) {
  const std::string file = files.yaml.empty() ? files.sql : files.yaml;
  std::string name = fs::path(file).stem();
  Result<ModelSource> source = read_source(project, files);
  if (source) {
    if (is_other_resource(source->keys)) return std::nullopt;
    const Result<std::string> given = source->keys.flat().text("name", name);
    name = given.value_or(name);
    if (!given) source = std::unexpected(given.error());
  }
  if (!is_utf8(name) || name.empty())
    source = fail(ErrorKind::config, printable(file) + " has a name that is empty, or not UTF-8", "rename it");
  ModelEntry entry{.home = home_of(project, name, file), .files = files};
  entry.home.timing = source ? source->timing : std::make_shared<Timing>(project.timing);
  entry.model = source.and_then([&](const ModelSource& read) { return parse_model(project, entry, read); });
  if (entry.model) entry.home = entry.model->home;
  return entry;
}

Result<std::vector<ModelEntry>> read_models(const FileContext& project) {
  std::vector<ModelEntry> entries;
  for (const auto& [stem, files] : TG_TRY(find_model_files(project.folder))) {
    if (std::optional<ModelEntry> entry = read_model(project, files)) entries.push_back(*std::move(entry));
  }
  return entries;
}

}  // namespace tidegate
