// The next step: something that the user can do, or else which library is at fault.
#pragma once

#include <string>

#include "findings/report.hpp"

namespace stepleak::analyzer {

std::string advice_in_words(const Finding& finding);

// For objects that are no finding.
std::string advice_in_words(const Holder& holder);

}  // namespace stepleak::analyzer
