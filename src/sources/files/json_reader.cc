#include "sources/files/json_reader.h"

#include "base/encoding.h"
#include "sources/files/text_reader.h"

namespace tidegate {
namespace {

constexpr size_t none = std::string_view::npos;
constexpr std::string_view between_records = " \t\r\n,\x1E";
constexpr const char* shape_hint = "write one object a line, or one list of objects; the file may also be cut short";

// Where the object that opens at `from` ends, by its brackets alone.
size_t end_of_object(std::string_view text, size_t from) {
  int depth = 0;
  for (size_t at = from; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return at + 1;
    }
  }
  return none;
}

class JsonReader final : public TextReader {
 public:
  JsonReader(FileBytes file, const TableSpec& spec) : TextReader(std::move(file), spec) {}

 private:
  size_t whole_records(std::string_view text) const override {
    for (size_t length = 0;;) {
      const size_t start = text.find_first_not_of(between_records, length);
      if (start == none) return text.size();
      if (text[start] != '{') return length > 0 ? length : start + 1;  // Whoever reads it will say what is wrong.
      const size_t end = end_of_object(text, start);
      if (end == none) return start;
      length = end;
    }
  }

  // Counts the brackets that close a list at the end of the block.
  template <typename Visit>
  Result<int> for_each_record(const Block& block, const Visit& visit) const {
    const std::string_view text = block.text();
    JsonTape tape;
    for (size_t at = 0; (at = text.find_first_not_of(between_records, at)) != none;) {
      const int64_t offset = block.offset + static_cast<int64_t>(at);
      if (is_list_ && block.is_last && trim(text.substr(at)) == "]") return 1;
      if (text[at] != '{') return file().wrong(offset, "what starts here is not a JSON object", shape_hint);
      const size_t end = end_of_object(text, at);
      const Result<const JsonValue*> record = tape.parse_padded(text.substr(at, end - at));
      if (!record) return file().wrong(offset, "the record that starts here " + record.error().message, shape_hint);
      if (const Result<void> done = visit(**record, tape); !done) return file().blame(offset, done.error());
      at = end;
    }
    return 0;
  }

  Result<Survey> look(const Names& /*known*/, int threads) override {
    const Block start = TG_TRY(file().start(size_t{64} << 10));
    size_t from = start.text().starts_with(utf8_mark) ? utf8_mark.size() : 0;
    const size_t first = start.text().find_first_not_of(between_records, from);
    is_list_ = first != none && start.text()[first] == '[';
    if (is_list_) from = first + 1;

    std::mutex mutex;
    Survey survey;
    std::map<int64_t, Evidence> waiting;  // Columns keep the order of the file, whichever thread is first.
    std::map<int64_t, int64_t> ends;
    auto next = static_cast<int64_t>(from);
    TG_TRY(look_at_blocks(next, threads, [&](Block& block) -> Result<void> {
      Evidence columns;
      int64_t rows = 0;
      const int closed = TG_TRY(for_each_record(block, [&](const JsonValue& record, const JsonTape&) -> Result<void> {
        ++rows;
        columns.see_members(record, !spec().timezone.empty());
        return check_width(columns);
      }));
      const int64_t end = block.offset + std::ssize(block.text());
      if (is_list_ && block.is_last && closed == 0) return file().wrong(end, "the list is never closed", shape_hint);
      const std::scoped_lock lock(mutex);
      survey.rows += rows;
      waiting[block.offset] = std::move(columns);
      ends[block.offset] = end;
      while (const auto ready = waiting.extract(next)) {
        survey.columns.add(ready.mapped());
        next = ends.extract(next).mapped();
      }
      return check_width(survey.columns);
    }));
    return survey;
  }

  Result<void> read_block(Block& block, ValueRows& rows) const override {
    std::ignore = TG_TRY(for_each_record(block, [&](const JsonValue& record, const JsonTape& tape) -> Result<void> {
      if (tape.was_mended()) TG_TRY(rows.count_mended());
      return rows.append(record);
    }));
    return {};
  }

  bool is_list_ = false;
};

}  // namespace

std::unique_ptr<FileReader> open_json(FileBytes file, const TableSpec& spec) {
  return std::make_unique<JsonReader>(std::move(file), spec);
}

}  // namespace tidegate
