#include "schedule/shell_script.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate {
namespace {

enum class Place {
  words,
  cases,
  single_quotes,
  double_quotes,
  backticks,
  arithmetic,
  comment,
  document,
  literal_document
};

// Follows the shell's quoting. Where it is mistaken a value is split or shown with quotes, and still not run.
class PlaceFinder {
 public:
  explicit PlaceFinder(std::string_view text) : rest_(text) {}

  Place at_end() && {
    for (char before = '\n'; !rest_.empty();) {
      const char* const start = rest_.data();
      step(before);
      before = rest_.data() > start ? rest_.data()[-1] : before;
    }
    return places_.back();
  }

 private:
  bool take(std::string_view mark) {
    const bool found = rest_.starts_with(mark);
    if (found) rest_.remove_prefix(mark.size());
    return found;
  }

  void skip(size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  void step(char before) {
    const Place place = places_.back();
    const bool is_document = place == Place::document || place == Place::literal_document;
    if (is_document && before == '\n' && trim(rest_.substr(0, rest_.find('\n'))) == last_line_) {
      places_.pop_back();
      skip(rest_.find('\n'));
    } else if (closes(place, before)) {
      places_.pop_back();
    } else if (place == Place::single_quotes || place == Place::comment || place == Place::literal_document) {
      skip(1);
    } else if (!opens(place, before)) {
      skip(rest_[0] == '\\' ? 2 : 1);
    }
  }

  bool take_word(std::string_view word, char before) {
    const bool ends = rest_.size() <= word.size() || std::string_view(" \t\n;)`").contains(rest_[word.size()]);
    return std::string_view(" \t\n;(`").contains(before) && ends && take(word);
  }

  bool closes(Place place, char before) {
    switch (place) {
      case Place::cases: return take_word("esac", before);
      case Place::words: return places_.size() > 1 && take(")");
      case Place::single_quotes: return take("'");
      case Place::double_quotes: return take("\"");
      case Place::backticks: return take("`");
      case Place::arithmetic: return take(")");
      case Place::comment: return rest_[0] == '\n';
      default: return false;
    }
  }

  bool opens(Place place, char before) {
    const bool is_code = place == Place::words || place == Place::cases || place == Place::backticks;
    if (take("$((")) {
      places_.insert(places_.end(), 2, Place::arithmetic);
    } else if (take("$(")) {
      places_.push_back(Place::words);
    } else if (take("`")) {
      places_.push_back(Place::backticks);
    } else if ((is_code || place == Place::arithmetic) && take("(")) {
      places_.push_back(is_code ? Place::words : place);
    } else if (is_code && (rest_[0] == '\'' || rest_[0] == '"')) {
      places_.push_back(rest_[0] == '"' ? Place::double_quotes : Place::single_quotes);
      skip(1);
    } else if (is_code && std::string_view(" \t\n;").contains(before) && take("#")) {
      places_.push_back(Place::comment);
    } else if (is_code && take_word("case", before)) {
      places_.push_back(Place::cases);  // Where a bracket ends a pattern.
    } else if (is_code && take("<<")) {
      announce_document();
    } else if (is_code && announced_ && take("\n")) {
      places_.push_back(*std::exchange(announced_, std::nullopt));
    } else {
      return false;
    }
    return true;
  }

  void announce_document() {
    skip(rest_.find_first_not_of("- \t"));
    last_line_ = rest_.substr(0, rest_.find_first_of(" \t\n;|&<>)"));
    skip(last_line_.size());
    const bool is_quoted = std::erase_if(last_line_, [](char c) { return c == '\'' || c == '"' || c == '\\'; }) > 0;
    if (!last_line_.empty()) announced_ = is_quoted ? Place::literal_document : Place::document;
  }

  std::string_view rest_;
  std::vector<Place> places_{Place::words};
  std::optional<Place> announced_;  // A here-document starts on the next line.
  std::string last_line_;
};

}  // namespace

Result<ShellScript> ShellScript::make(std::string_view command, const Variables& variables) {
  ShellScript script;
  script.text = TG_TRY(
      Variables::rewrite(command, [&](const std::string& before, std::string_view expression) -> Result<std::string> {
        const std::string value = TG_TRY(variables.expand(fmt::format("${{{}}}", expression)));
        const Place place = PlaceFinder(before).at_end();
        if (value.contains('\0')) return fail("a value holds a NUL character, which a shell cannot");
        // Some shells run what they find in a sum.
        if (place == Place::arithmetic && !parse_integer(value))
          return fail("a value within $(( )) is not a whole number");
        if (place == Place::literal_document)
          return fail(ErrorKind::config, "a here-document in quotes cannot take a value",
                      "remove the quotes round its first word");
        const std::string name = fmt::format("TIDEGATE_VALUE_{}", script.variables.size() + 1);
        script.variables.push_back(name + "=" + value);
        if (place == Place::single_quotes) return fmt::format("'\"${{{}}}\"'", name);
        // A backslash before it would escape what we put there.
        const char* lead = (before.size() - before.find_last_not_of('\\') - 1) % 2 == 1 ? "\\" : "";
        const char* mark = place == Place::words || place == Place::cases || place == Place::backticks ? "\"" : "";
        return fmt::format("{0}{1}${{{2}}}{1}", lead, mark, name);
      }));
  return script;
}

}  // namespace tidegate
