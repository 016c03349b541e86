#include "project/pipe_dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "project/source_keys.h"
#include "sources/files/glob.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

// Pipe ignores keys that it does not know.
Result<Section> lenient(const Setting* setting, const Names& known, Names& warnings) {
  if (setting == nullptr) return Section();
  Section keys = TG_TRY(setting->section());
  for (const Setting& member : keys.members()) {
    if (std::ranges::contains(known, member.key())) continue;
    const std::string name = member.key().substr(0, member.key().find(':'));
    warnings.push_back(fmt::format("{}: the key {} is ignored; {}", member.origin(), quote(name),
                                   suggest(name, known, "DataSpoc Pipe does not know it either")));
  }
  return keys;
}

// Splits as a shell does, but runs none.
Result<Names> words_of(const Setting& tap) {
  const std::string text(trim(TG_TRY(tap.text())));
  if (!text.contains(' ')) return Names{text};
  const auto needs_shell = [&] {
    return tap.wrong("this tap is a shell command, and tidegate runs no shell",
                     "put the command in a script that ends in \"$@\", and name the script here");
  };
  Names words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (open_quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    const bool starts = !std::exchange(in_word, true);
    if (starts) words.emplace_back();
    const std::string_view special = open_quote == 0 ? "|&;<>()$`*?\n" : open_quote == '"' ? "$`" : "";
    const std::string_view escapable = "\"\\$`";
    if (special.contains(c)) return needs_shell();
    if (c == open_quote || (open_quote == 0 && (c == '"' || c == '\''))) {
      open_quote = open_quote == 0 ? c : '\0';
    } else if (c == '\\' && i + 1 < text.size() &&
               (open_quote == 0 || (open_quote == '"' && escapable.contains(text[i + 1])))) {
      words.back() += text[++i];
    } else if (starts && c == '~' && text[i + 1] == '/') {
      words.back() = environment("HOME");
    } else {
      words.back() += c;
    }
  }
  if (open_quote != 0) return needs_shell();
  if (words[0].substr(0, words[0].find('/')).contains('=')) words.insert(words.begin(), "env");
  return words;
}

// The folder that Pipe names after the tap.
std::string short_name(const Names& command) {
  const std::string name = fs::path(command.back()).stem();
  return path_safe(name.starts_with("tap-") ? name.substr(4) : name);
}

// Pipe's own tap of that name reads a file, or those of a folder, into one table.
Result<SourceSpec> parse_parquet_tap(const Setting& config, SourceSpec source, Pipeline& pipeline) {
  const Section keys = TG_TRY(config_keys(config, source.folder));
  source.url = TG_TRY(keys.text("path"));
  if (source.url.empty()) return config.wrong("the parquet tap has no path", "add `path`: a Parquet file or a folder");
  PipelineTable table =
      pipeline.table_named({.table = TG_TRY(keys.text("stream_name", TG_TRY(keys.text("name", "table"))))});
  table.source.origins[""] = config.origin();
  table.source.files = {.path = TG_TRY(keys.text("glob", "**/*.parquet")), .format = FileFormat::parquet};
  if (source.url.ends_with(".parquet")) {
    const size_t slash = source.url.rfind('/');
    table.source.files.path = Glob::escape(source.url.substr(slash + 1));
    source.url = slash == std::string::npos ? "." : source.url.substr(0, slash + 1);
  }
  if (const Result<Glob> glob = Glob::parse(table.source.files.path); !glob)
    return config.wrong("glob " + glob.error().message, "write a pattern beneath `path`, such as **/*.parquet");
  pipeline.tables = {std::move(table)};
  source.tap.clear();
  return source;
}

Result<SourceSpec> parse_tap(const Section& keys, const Names& command, const std::string& folder, Pipeline& pipeline) {
  const Setting& tap = *keys.find("tap");
  SourceSpec source{.tap = command[0],
                    .singer = {.command = command, .discovers = false, .skips_noise = true},
                    .folder = folder,
                    .origin = tap.origin()};
  if (source.tap == "google-sheets-public") {
    return tap.wrong("tidegate has no tap google-sheets-public",
                     "save the sheet as CSV and read its folder, or install tap-google-sheets");
  }
  for (const fs::path& home : {fs::path(folder), fs::path(pipeline.file).parent_path().parent_path()}) {
    if (std::error_code error; !fs::exists(home / "transforms" / (pipeline.name + ".py"), error)) continue;
    return tap.wrong(fmt::format("DataSpoc Pipe passes these rows through transforms/{}.py, which tidegate cannot run",
                                 printable(pipeline.name)),
                     "move that file away to load the rows as they come, and change them in SQL");
  }
  const Setting* config = keys.find("config");
  if (config == nullptr)
    return pipeline.reader == Reader::tap ? Result<SourceSpec>(source)
                                          : tap.wrong("this tap needs a config", "add `config`");
  if (pipeline.reader == Reader::files) return parse_parquet_tap(*config, std::move(source), pipeline);
  TG_TRY(parse_config(*config, pipeline.reader, source));
  return source;
}

}  // namespace

Result<void> parse_pipe_file(const Setting& file, const std::string& folder, Pipeline& pipeline) {
  Names& warnings = pipeline.warnings;
  const Setting whole = file.as_pipe_reads_it();
  const Section keys = TG_TRY(lenient(&whole, {"name", "source", "destination", "incremental", "schedule"}, warnings));
  const Section source = TG_TRY(lenient(keys.find("source"), {"tap", "config", "streams", "native"}, warnings));
  const Section destination =
      TG_TRY(lenient(keys.find("destination"), {"bucket", "path", "partition_by", "compression"}, warnings));
  const Section incremental = TG_TRY(lenient(keys.find("incremental"), {"enabled"}, warnings));
  TG_TRY(lenient(keys.find("schedule"), {"cron"}, warnings));
  if (source.find("tap") == nullptr)
    return file.wrong("the pipeline has no source.tap", "add `source: {tap: tap-csv, config: {...}}`");
  if (destination.find("bucket") == nullptr)
    return file.wrong("the pipeline has no destination.bucket", "add `bucket: s3://my-lake` under `destination`");
  if (const Setting* streams = source.find("streams"))
    warnings.push_back(streams->origin() +
                       ": `streams` is ignored, as DataSpoc Pipe ignores it; `tables` and `target` select streams");

  const Names command = TG_TRY(words_of(*source.find("tap")));
  const bool is_native = source.find("native") == nullptr || TG_TRY(source.flag("native"));
  pipeline.reader = command.size() > 1        ? Reader::tap
                    : command[0] == "parquet" ? Reader::files
                                              : reader_of({.tap = command[0]}, is_native);
  TG_TRY(pipeline.lake.read(destination, "bucket", folder));
  pipeline.lake.catalog.reset();
  pipeline.plain = true;
  const Setting* path = destination.find("path");
  pipeline.prefix = join_path(path != nullptr ? TG_TRY(parse_prefix(*path)) : "raw", short_name(command));

  const bool is_incremental = incremental.find("enabled") != nullptr && TG_TRY(incremental.flag("enabled"));
  if (!is_incremental) pipeline.default_method = Method::full;
  if (is_incremental && pipeline.reader == Reader::database) {
    warnings.push_back(
        incremental.find("enabled")->origin() +
        ": this file names no replication_key, so every table is read in full; list `tables` to read only changes");
  }
  pipeline.source = parse_tap(source, command, folder, pipeline);
  return {};
}

}  // namespace tidegate
