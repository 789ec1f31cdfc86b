#pragma once

#include <span>
#include <string>

#include "accounts/peaks.hpp"
#include "render/formats.hpp"

namespace stepleak::analyzer {

// `others` are the roles of the processes that --all would add.
std::string render_peaks_text(std::span<const Peaks> processes, std::span<const Role> others,
                              std::span<const std::string> warnings, const RenderOptions& options);
std::string render_peaks_json(std::span<const Peaks> processes, std::span<const std::string> warnings);

}  // namespace stepleak::analyzer
