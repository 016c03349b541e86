#include "project/file_keys.h"

#include <fmt/format.h>

#include <cctype>
#include <set>

#include "base/encoding.h"
#include "sources/files/glob.h"

namespace tidegate {
namespace {

constexpr int64_t most_skipped_rows = 1000;

// Nothing for the word "none".
Result<std::optional<char>> parse_mark(const Setting& setting) {
  const std::string text = TG_TRY(setting.text());
  if (lower(text) == "none" && setting.key() != "delimiter") return std::nullopt;
  if (text == "\\t" || lower(text) == "tab") return '\t';
  const auto mark = static_cast<unsigned char>(text[0]);
  if (text.size() == 1 && mark < 0x80 && std::isalnum(mark) == 0 && mark != '\n' && mark != '\r') return text[0];
  return setting.wrong(fmt::format("{} cannot be {}", setting.key(), quote(text)),
                       R"(write one ASCII mark in quotes, such as ";" or "\t")");
}

Result<std::optional<int64_t>> parse_count(const Section& keys, const char* key, int64_t least) {
  const Setting* setting = keys.find(key);
  if (setting == nullptr) return std::nullopt;
  return TG_TRY(setting->count(least, most_skipped_rows));
}

Result<void> parse_place(const Section& keys, FileSettings& files) {
  if (const Setting* path = keys.find("path")) {
    files.path = TG_TRY(path->text());
    if (const Result<Glob> glob = Glob::parse(files.path); !glob)
      return path->wrong("path " + glob.error().message, "write a pattern beneath source.url, such as orders/*.csv");
  }
  if (const Setting* format = keys.find("format")) {
    const std::string word = TG_TRY(format->choice({"csv", "tsv", "json", "jsonl", "parquet"}));
    files.format = word == "parquet" ? FileFormat::parquet : word[0] == 'j' ? FileFormat::json : FileFormat::csv;
    if (word == "tsv") files.delimiter = '\t';
  }
  if (const Setting* encoding = keys.find("encoding")) {
    files.encoding = TG_TRY(encoding->text());
    if (!TextDecoder::open(files.encoding)) {
      return encoding->wrong("unknown encoding " + quote(files.encoding),
                             "write a name such as utf-8, utf-16le, windows-1252 or shift_jis");
    }
  }
  return {};
}

Result<void> parse_layout(const Section& keys, FileSettings& files) {
  for (const auto& [key, mark] :
       {std::pair{"delimiter", &files.delimiter}, {"quote", &files.quote}, {"escape", &files.escape}}) {
    if (const Setting* setting = keys.find(key)) *mark = TG_TRY(parse_mark(*setting));
  }
  if (files.escape == files.quote) files.escape.reset();  // A doubled quote is always read.
  if (files.delimiter && (files.delimiter == files.quote || files.delimiter == files.escape)) {
    const Setting* setting = keys.find(keys.find("delimiter") != nullptr ? "delimiter" : "format");
    return setting->wrong("the delimiter is also the quote or the escape", "change one of them");
  }
  files.skip_rows = TG_TRY(parse_count(keys, "skip_rows", 0));
  files.skip_footer = TG_TRY(parse_count(keys, "skip_footer", 0));
  files.header_rows = TG_TRY(parse_count(keys, "header_rows", 1));
  files.pad_rows = TG_TRY(keys.flag("pad_rows"));
  if (const Setting* header = keys.find("header")) {
    if (header->is_list()) files.names = TG_TRY(header->names());
    std::set<std::string> seen;
    for (const std::string& name : files.names) {
      if (!name.empty() && !seen.insert(name).second)
        return header->wrong("header names " + quote(name) + " twice", "rename one");
    }
    files.header = !header->is_list() && TG_TRY(header->flag());
  }
  return {};
}

Result<void> parse_spelling(const Section& keys, FileSettings& files) {
  if (const Setting* decimal = keys.find("decimal")) files.decimal = TG_TRY(decimal->choice({".", ","}))[0];
  if (const Setting* order = keys.find("date_order")) {
    const std::string word = TG_TRY(order->choice({"dmy", "mdy", "ymd"}));
    files.date_order = word == "dmy" ? DateOrder::dmy : word == "mdy" ? DateOrder::mdy : DateOrder::ymd;
  }
  if (const Setting* nulls = keys.find("null_values")) files.null_values = TG_TRY(nulls->names());
  return {};
}

}  // namespace

const Names& file_keys() {
  static const Names keys{"path",        "format", "encoding",    "delimiter", "quote",   "escape",     "skip_rows",
                          "skip_footer", "header", "header_rows", "pad_rows",  "decimal", "date_order", "null_values"};
  return keys;
}

Result<FileSettings> parse_file_keys(const Section& keys) {
  FileSettings files;
  TG_TRY(parse_place(keys, files));
  TG_TRY(parse_layout(keys, files));
  TG_TRY(parse_spelling(keys, files));
  return files;
}

}  // namespace tidegate
