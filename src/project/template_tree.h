#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/text.h"

// What the parser of templates, their renderer and their functions share.
namespace tidegate {

struct TemplateValue {
  enum class Trust {
    sql,   // Goes into the SQL as it is.
    own,   // From the project: SQL outside quotes, and text within them.
    data,  // From a partition or the state: always text.
  };

  Json json;
  Trust trust = Trust::own;
  std::vector<TemplateValue> parts;  // Of a string that was put together, so that each keeps its own trust.

  std::string text() const;
  bool is_true() const;
};

struct TemplateTerm {
  enum class Kind { constant, field, call, failure };

  Kind kind = Kind::constant;
  Json value;        // Or a failure's hint.
  std::string name;  // Of the function; of the variable that a field is of, or "."; or a failure's message.
  Names path;
  std::vector<TemplateTerm> arguments;
  TemplateValue::Trust trust = TemplateValue::Trust::own;  // Of a constant.
};

struct TemplateNode {
  enum class Kind { text, print, assign, branch, with, range };

  Kind kind = Kind::text;
  int line = 0;
  std::string text;
  Names variables;  // That it declares or sets.
  bool declares = false;
  TemplateTerm term;
  std::vector<TemplateNode> body;
  std::vector<TemplateNode> otherwise;
};

struct TemplateTree {
  std::vector<TemplateNode> nodes;
  Json constants;
};

Names template_function_names();
Result<TemplateValue> call_template_function(const std::string& name, std::span<const TemplateValue> arguments);

}  // namespace tidegate
