// The sentences for gaps, warnings and notes. Text from the job is not yet escaped in them.
#pragma once

#include <exception>
#include <span>
#include <string>
#include <vector>

#include "run/remarks.hpp"

namespace stepleak::analyzer {

// Each thing is said once, however many processes it is true of.
std::vector<std::string> remarks_in_words(std::span<const Remark> remarks);

// Of a Refusal too.
std::string error_message(const std::exception& error);

}  // namespace stepleak::analyzer
