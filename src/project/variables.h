#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/session.h"

namespace tidegate {

// The values for ${VAR}: those that we give, a session's, the environment's, and then a .env file's. Failures name
// variables, never their values.
class Variables {
 public:
  using Values = std::map<std::string, std::string>;

  // Lines of NAME=value, with optional `export`, quotes and # comments. Values are taken as they are written.
  static Result<Variables> from_dotenv(std::string_view text);

  // For a file of another tool's, in which a dollar sign means nothing.
  static Variables none();

  // Puts `values` in `into`. A new `a` takes the place of every old `a.b` too.
  static void overlay(Values& into, const Values& values);

  // With `values` too, whose names may hold dots.
  Variables with(const Values& values) const;
  const Values& given() const { return given_; }
  Values from_file() const { return from_file_ ? *from_file_ : Values(); }

  Variables in_session(Session session) const;
  Variables in_no_session() const;
  const Session* session() const { return session_.get(); }  // May be null.

  // Fills in ${VAR}, ${VAR:-default} and ${moment(...)...}, and turns $$ into $. What is filled in is not looked at
  // again.
  Result<std::string> expand(std::string_view text) const;

  // The same walk, with `replace` for each ${...}. It is given what has come out so far, and what is inside the braces.
  using Replace = std::function<Result<std::string>(const std::string& before, std::string_view expression)>;
  static Result<std::string> rewrite(std::string_view text, const Replace& replace);

  // Not those of the session.
  std::optional<std::string> find(const std::string& name) const;

  // Fails if `text` could not be filled in whatever the variables held.
  static Result<void> check(std::string_view text);

  // The variables that the ${...} in `text` read. A moment() of the present counts as session_time.
  static Names names_in(std::string_view text);

  // Whether `text` can come out otherwise in another session.
  static bool uses_session(std::string_view text);

 private:
  Result<std::string> evaluate(std::string_view expression) const;
  Result<std::optional<std::string>> look_up(const std::string& name) const;
  Result<std::string> value_of(const std::string& name) const;

  Values given_;
  std::shared_ptr<const Session> session_;
  std::shared_ptr<const Values> from_file_;  // May be null.
  bool expands_ = true;
};

}  // namespace tidegate
