// Buffers in libraries that are known to stop growing. A run can be too short to show that they do.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "detect/findings.hpp"

namespace stepleak::analyzer {

// How the summary of such a finding ends.
inline constexpr std::string_view still_filling = " is still filling";

// Adds one excused finding for growths of one unit, unless they are too small to report.
void add_bounded_finding(const Subject& subject, std::string_view name, std::string_view bound,
                         std::span<const Growth> growths, std::vector<Finding>& findings);

// Takes the sites of such buffers out of `growths`, and gives an excused finding for each buffer. They are
// taken by site, so that a real leak on the same line of the user's code is still judged.
std::vector<Finding> take_bounded_buffers(const Subject& subject, std::vector<Growth>& growths);

}  // namespace stepleak::analyzer
