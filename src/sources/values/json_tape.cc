#include "sources/values/json_tape.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/json.h"
#include "base/text.h"
#include "sources/values/json_pattern.h"
#include "sources/values/json_token.h"

namespace tidegate {
namespace {

namespace lazy = simdjson::ondemand;
using Kind = JsonValue::Kind;

static_assert(JsonTape::padding >= simdjson::SIMDJSON_PADDING);

void write_string(std::string_view text, std::string& out) {
  const auto needs_escape = [](unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; };
  if (std::ranges::any_of(text, needs_escape)) {
    out += compact_json(text);
  } else {
    out.append("\"").append(text).append("\"");
  }
}

void write(const JsonValue& value, std::string& out) {
  if (value.kind == Kind::string) {
    write_string(value.text, out);
    return;
  }
  out += value.text;
  if (!value.is_nested()) return;
  out += value.kind == Kind::object ? '{' : '[';
  for (const JsonValue& member : value) {
    if (&member != &*value.begin()) out += ',';
    if (value.kind == Kind::object) write_string(member.key, out);
    if (value.kind == Kind::object) out += ':';
    write(member, out);
  }
  out += value.kind == Kind::object ? '}' : ']';
}

}  // namespace

std::string JsonValue::json() const {
  std::string out;
  write(*this, out);
  return out;
}

// simdjson's own tree would turn each number into a double.
class JsonTape::Parser {
 public:
  simdjson::error_code parse(std::string_view text, bool mends) {
    values_.clear();
    mends_ = mends;
    has_escapes_ = text.contains('\\');
    lazy::document document;
    lazy::value root;
    if (const auto error = parser_.iterate(text.data(), text.size(), text.size() + padding).get(document)) return error;
    if (const auto error = document.get_value().get(root)) return error;
    if (const auto error = take(root, {}, 1)) return error;
    return document.at_end() ? simdjson::SUCCESS : simdjson::TRAILING_CONTENT;
  }

  const JsonValue* root() const { return values_.data(); }

 private:
  // Inlined, so that a value which is not nested stays in registers.
  [[gnu::always_inline]] simdjson::error_code take(lazy::value& value, std::string_view key, int level) {
    std::string_view token = value.raw_json_token();
    if (token.empty()) return simdjson::TAPE_ERROR;
    if (token[0] == '{' || token[0] == '[') return take_nested(value, token[0] == '{', key, level);
    if (token.back() <= ' ') token = trim(token);
    if (token[0] == '"') {
      std::string_view& text = values_.emplace_back(Kind::string, 1, key, token.substr(1, token.size() - 2)).text;
      // Either way it must be taken: simdjson would pass over one that has a colon after it, with all that follows.
      return has_escapes_ ? value.get_string(mends_).get(text) : value.get_raw_json_string().error();
    }
    return take_bare_token(token, values_.emplace_back(Kind::null, 1, key)) ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
  }

  [[gnu::noinline]] simdjson::error_code take_nested(lazy::value& value, bool is_object, std::string_view key,
                                                     int level) {
    if (level > most_levels) return simdjson::DEPTH_ERROR;
    const size_t at = values_.size();
    values_.emplace_back(is_object ? Kind::object : Kind::list, 1, key);
    const auto error = is_object ? take_members(value, level + 1) : take_items(value, level + 1);
    values_[at].size = static_cast<uint32_t>(values_.size() - at);
    return error;
  }

  [[gnu::flatten]] simdjson::error_code take_members(lazy::value& object, int level) {
    for (auto member : object.get_object()) {
      std::string_view key;
      lazy::value value;
      if (const auto error = member.escaped_key().get(key)) return error;
      if (has_escapes_ && key.contains('\\')) {
        if (const auto error = member.unescaped_key(mends_).get(key)) return error;
      }
      if (const auto error = member.value().get(value)) return error;
      if (const auto error = take(value, key, level)) return error;
    }
    return simdjson::SUCCESS;
  }

  simdjson::error_code take_items(lazy::value& list, int level) {
    for (auto item : list.get_array()) {
      lazy::value value;
      if (const auto error = item.get(value)) return error;
      if (const auto error = take(value, {}, level)) return error;
    }
    return simdjson::SUCCESS;
  }

  lazy::parser parser_;
  std::vector<JsonValue> values_;
  bool mends_ = false;
  bool has_escapes_ = false;
};

JsonTape::JsonTape() : parser_(std::make_unique<Parser>()), pattern_(std::make_unique<JsonPattern>()) {}
JsonTape::~JsonTape() = default;

Result<const JsonValue*> JsonTape::parse_padded(std::string_view text) {
  mended_ = false;
  if (const JsonValue* like_the_last = pattern_->match(text)) return like_the_last;
  simdjson::error_code error = parser_->parse(text, false);
  mended_ = error == simdjson::STRING_ERROR;
  if (mended_) error = parser_->parse(text, true);
  switch (error) {
    case simdjson::SUCCESS: pattern_->learn(text, *parser_->root()); return parser_->root();
    case simdjson::DEPTH_ERROR: return fail(fmt::format("is nested deeper than {} levels", most_levels));
    case simdjson::UTF8_ERROR: return fail("is not UTF-8");
    case simdjson::SCALAR_DOCUMENT_AS_VALUE: return fail("is not a JSON object");
    default: return fail("is not valid JSON");
  }
}

Result<const JsonValue*> JsonTape::parse(std::string_view text) {
  copy_.assign(text).append(padding, ' ');
  return parse_padded(std::string_view(copy_).substr(0, text.size()));
}

size_t valid_utf8_length(std::string_view text) {
  if (simdjson::validate_utf8(text)) return text.size();
  size_t length = 0;
  for (size_t more = text.size(); more > 0;) {
    const std::string_view piece = text.substr(length, more);
    const size_t whole = more <= 4 ? piece.size() : utf8_prefix(text.substr(length), more).size();
    if (whole > 0 && simdjson::validate_utf8(piece.substr(0, whole))) {
      length += whole;
      more = std::max<size_t>(more, 4);
    } else {
      more = more > 4 ? std::max<size_t>(more / 2, 4) : more - 1;
    }
  }
  return length;
}

}  // namespace tidegate
