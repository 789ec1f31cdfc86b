#pragma once

#include <span>
#include <string>

#include "account/peaks.hpp"
#include "findings/report.hpp"
#include "output/formats.hpp"

namespace stepleak::analyzer {

struct ProcessPeaks : Peaks {
    const ProcessSummary& process;
};

// "CUDA tensors", with "on GPU 1" unless that goes without saying.
std::string pool_in_words(const Pool& pool, const Peaks& peaks);

// `others` are the roles of the processes that --all would add.
std::string render_peaks_text(std::span<const ProcessPeaks> processes, std::span<const Role> others,
                              std::span<const std::string> warnings, const RenderOptions& options);
std::string render_peaks_json(std::span<const ProcessPeaks> processes, std::span<const std::string> warnings);

}  // namespace stepleak::analyzer
