#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

// The part of Moment.js that Digdag's users write. Failures are ErrorKind::config, and repeat no variable's value.
namespace tidegate {

// By Moment's tokens, as in "YYYY-MM-DD". Fails for one that we do not have.
Result<std::string> format_moment(Micros instant, std::string_view zone, std::string_view format);

// Whether `text` starts as a chain of calls on a moment does.
bool is_moment_chain(std::string_view text);

// The variables that a chain reads, as far as it can be read.
Names variables_of_moment(std::string_view chain);

// Fails if it is not even a chain of calls.
Result<void> check_moment(std::string_view chain);

// The value of a chain such as moment(session_time).subtract(2, 'days').format('YYYY-MM-DD'), worked out in `zone`.
Result<std::string> evaluate_moment(std::string_view chain, std::string_view zone,
                                    const std::function<Result<std::string>(const std::string&)>& value_of);

}  // namespace tidegate
