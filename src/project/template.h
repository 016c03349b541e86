#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/text.h"
#include "project/variables.h"

namespace tidegate {

struct TemplateTree;

// Text with the actions of Go's templates, as Rill has them, and with ${VAR}. Threads may share it.
class Template {
 public:
  struct Origin {
    std::string file;
    int line = 1;  // Of the text's start.
  };

  struct Scope {
    Json partition;  // Either of these two is null if there is none.
    Json state;
    bool incremental = false;
  };

  struct Rendered {
    std::string text;
    std::vector<int> lines;  // For each of its lines, the file's.
  };

  // `constants` has "environment" and "self". A variable that is not set is an error only once it is reached.
  static Result<Template> parse(const std::string& text, Origin origin, const Variables& variables,
                                const Json& constants);

  bool is_empty() const { return tree_ == nullptr; }
  const std::string& text() const { return text_; }
  const Origin& origin() const { return origin_; }

  const std::map<std::string, std::string>& variables() const { return variables_; }  // Those that it uses.
  bool depends_on_earlier_runs() const { return depends_on_earlier_runs_; }           // By `incremental` or `.state`.

  // As SQL with all of its branches, for finding the tables that it names.
  const std::string& outline() const { return outline_; }

  // Each value is escaped for the quotes that it stands in. Outside any, text from the scope gets its own, unless it is
  // a number or a plain name.
  Result<Rendered> render_sql(const Scope& scope) const;
  Result<std::string> render_text(const Scope& scope) const;

 private:
  friend class TemplateParser;

  std::string text_;
  Origin origin_;
  std::shared_ptr<const TemplateTree> tree_;
  std::map<std::string, std::string> variables_;
  bool depends_on_earlier_runs_ = false;
  std::string outline_;
};

}  // namespace tidegate
