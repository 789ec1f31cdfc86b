#pragma once

#include <string>

#include "account/difference.hpp"
#include "output/formats.hpp"

namespace stepleak::analyzer {

std::string render_diff_text(const Difference& difference, const RenderOptions& options);
std::string render_diff_json(const Difference& difference);

}  // namespace stepleak::analyzer
