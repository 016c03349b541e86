#pragma once

#include <exception>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace tidegate {

// A kind exists only where some caller acts differently on it. Nothing ever matches on a message.
enum class ErrorKind {
  config,       // The user's files or arguments are wrong.
  not_found,    // A store has no such object.
  conflict,     // Someone else got there first, and nothing was changed. Planning again may succeed.
  unknown,      // A commit may or may not have landed, so its files must be kept.
  unavailable,  // A server did not answer, or asks us to come back. What was asked may have been done.
  denied,       // A server refused our credentials.
  damaged,      // A file that a table names is missing or corrupt.
  changed,      // The source table has changed in a way that only a reload can follow.
  unlogged,     // It has changed in a way that its change log does not carry, so its rows must be copied again.
  lost,         // A change log no longer has all the changes since a table's position.
  interrupted,  // A signal asked us to stop.
  failed,       // Anything else: the source, the store or the data.
};

struct Error {
  ErrorKind kind = ErrorKind::failed;
  std::string message;  // Names the thing and the cause. Never holds a secret.
  std::string hint;     // The next step for the person on call.
};

template <typename T>
using Result = std::expected<T, Error>;

inline std::unexpected<Error> fail(ErrorKind kind, std::string message, std::string hint = {}) {
  return std::unexpected(Error{kind, std::move(message), std::move(hint)});
}

inline std::unexpected<Error> fail(std::string message, std::string hint = {}) {
  return fail(ErrorKind::failed, std::move(message), std::move(hint));
}

// Puts "context: " before a failure's message, and gives it `hint` if it has none.
template <typename T>
Result<T> within(std::string_view context, Result<T> result, std::string_view hint = {}) {
  if (!result) {
    result.error().message.insert(0, std::string(context) + ": ");
    if (result.error().hint.empty()) result.error().hint = hint;
  }
  return result;
}

// The border to libraries that throw: runs `body`, which returns a Result, and turns an exception into a failure.
template <typename Body>
auto catching(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& thrown) {
    return fail(thrown.what());
  }
}

}  // namespace tidegate

// The value of a Result, or a return of its error from the enclosing function: `auto x = TG_TRY(f());`.
#define TG_TRY(...) TG_TRY_AS(TG_JOIN(tried_, __COUNTER__), __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared, not evaluated.
#define TG_TRY_AS(name, ...)                           \
  __extension__({                                      \
    auto name = (__VA_ARGS__);                         \
    if (!name) [[unlikely]]                            \
      return std::unexpected(std::move(name).error()); \
    *std::move(name);                                  \
  })
// NOLINTEND(bugprone-macro-parentheses)
#define TG_JOIN(a, b) TG_JOIN_EXPANDED(a, b)
#define TG_JOIN_EXPANDED(a, b) a##b
