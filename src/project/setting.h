#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "project/variables.h"

namespace YAML {  // NOLINT(readability-identifier-naming)
class Node;
}

namespace tidegate {

class Section;

// One value of a YAML file. It knows its key and line, so every failure is a config error that points there.
// No failure repeats the value unless the caller puts it in.
class Setting {
 public:
  // `shown` is the file's name in messages.
  static Result<Setting> parse(std::string_view text, const std::string& shown, const Variables& variables);

  const std::string& key() const { return key_; }
  std::string origin() const;  // "pipelines/shop.yaml:7"
  const std::string& file() const { return file_->shown; }
  int line() const { return line_; }
  bool is_section() const;
  bool is_list() const;
  bool is_empty() const;

  const Variables& variables() const { return file_->variables; }
  Setting under(Variables variables) const;  // The same, with other values to fill in.

  // Then `$$` is two dollar signs, and yes, no, on and off are booleans to `json`.
  Setting as_pipe_reads_it() const;

  Result<std::string> text() const;     // With variables filled in.
  Result<std::string> written() const;  // And without.
  Result<bool> flag() const;
  Result<int64_t> count(int64_t least, int64_t most) const;
  Result<Names> names() const;  // One name, or a list of them.
  Result<std::vector<Setting>> items() const;

  // All of it, as JSON. A value with no quotes is a number or a boolean if JSON would read it as one.
  Result<std::string> json() const;

  // Its text in lower case, which must be one of `choices`.
  Result<std::string> choice(const Names& choices) const;

  // Fails for a key that is given twice or, unless `known` is empty, is not among them. Follows `<<` merges.
  Result<Section> section(const Names& known = {}) const;

  Result<void> check_key(const Names& known) const;

  std::unexpected<Error> wrong(std::string_view problem, std::string hint) const;

 private:
  struct File {
    std::string shown;
    Variables variables;
    bool is_of_pipe = false;
  };

  Setting(std::shared_ptr<const File> file, std::string key, int line, const YAML::Node& node);
  Result<void> collect(std::vector<Setting>& members, int& merges_left) const;
  Result<void> write_json(std::string& out, int depth) const;

  std::shared_ptr<const File> file_;
  std::string key_;
  int line_;
  std::shared_ptr<const YAML::Node> node_;
};

// The keys of a YAML mapping, in the order written.
class Section {
 public:
  explicit Section(std::vector<Setting> members = {}) : members_(std::move(members)) {}

  const std::vector<Setting>& members() const { return members_; }

  // Null if the key is missing or has nothing after it.
  const Setting* find(std::string_view key) const;

  // These give `otherwise`, false, or an empty section for a missing key. Only a flag may not be left empty.
  Result<std::string> text(std::string_view key, std::string otherwise = {}) const;
  Result<bool> flag(std::string_view key) const;
  Result<Section> section(std::string_view key, const Names& known = {}) const;

  // The IANA zone under `timezone` or `time_zone`, or "".
  Result<std::string> timezone() const;

  // Fails if one of `keys` is set: they belong to the interface, but not to this version.
  Result<void> refuse(const Names& keys) const;

 private:
  std::vector<Setting> members_;
};

}  // namespace tidegate
