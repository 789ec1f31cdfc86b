#include "detect/bounded_buffers.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "policy/pattern.hpp"

namespace stepleak::analyzer {
namespace {

struct Buffer {
    std::string_view name;
    std::string_view bound;
    std::array<std::string_view, 2> frames;  // A site belongs to it if its stack has one of these.
    double max_bytes;  // More than this is not what the entry count leads one to expect, so it is judged.
    double max_blocks = std::numeric_limits<double>::infinity();
};

constexpr std::array buffers = {
    Buffer{"PyTorch's flight recorder",
           "it keeps the last 2,000 collectives, or TORCH_FR_BUFFER_SIZE",
           {"c10d::FlightRecorder::record", "c10d::FlightRecorder::recordWithResetEnabled"},
           64 << 20},
    Buffer{"oneDNN's cache of CPU kernels",
           "it keeps 1,024 kernels, or ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY",
           {"dnnl::impl::*cache*::get_or_create", "ideep::utils::computation_cache::fetch_or_create"},
           1 << 30},
    // Those of threads that have ended stay for good, and show in their number.
    Buffer{"MKL's set of work buffers",
           "it keeps a few for each thread, or none with MKL_DISABLE_FAST_MM=1",
           {"mkl_serv_allocate", "mkl_blas_*_getbufs*"},
           256 << 20,
           16},
    Buffer{
        "cuBLAS's cache of kernels",
        "it loads each of its kernels once, and keeps 8,192 choices, or CUBLASLT_HEURISTICS_CACHE_CAPACITY",
        {"cublasLt*Matmul", "cublasLt*MatmulAlgoGetHeuristic"},
        256 << 20},
    Buffer{"PyTorch's cache of cuDNN's convolution plans",
           "it keeps 10,000 plans for each thread, or TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT",
           {"at::native::run_single_conv", "at::native::run_fused_conv"},
           4.0 * (1 << 30)},
    Buffer{"PyTorch's cache of cuFFT's plans",
           "it keeps 4,096 plans for each device, or torch.backends.cuda.cufft_plan_cache.max_size",
           {"CuFFTParamsLRUCache::lookup", "CuFFTConfig::CuFFTConfig"},
           1 << 30},
    Buffer{"Python's cache of regular expressions",
           "it keeps 512 patterns",
           {"re/_compiler.py:* in compile", "sre_compile.py:* in compile"},
           4 << 20},
};

// Naming frames takes time, so only the fastest sites are looked at.
constexpr std::size_t max_sites = 2048;

const Buffer* buffer_of(const Subject& subject, const Growth& growth) {
    const SiteHistory& site = *subject.process.site(growth.site);
    if (site.device || site.domain == Domain::cpu_tensor) return nullptr;
    if (growth.bytes_per_unit < smallest_reported(subject.limits, growth.unit)) return nullptr;
    const std::vector<Frame> frames = subject.symbolizer.frames(subject.process, site.stack);
    const auto is_in_stack = [&](std::string_view pattern) { return occurs_in(pattern, frames); };
    const auto* found = std::ranges::find_if(
        buffers, [&](const Buffer& buffer) { return std::ranges::any_of(buffer.frames, is_in_stack); });
    return found == buffers.end() ? nullptr : found;
}

bool is_within_bounds(const Buffer& buffer, const Process& process, const std::vector<Growth>& growths) {
    double bytes = 0;
    double blocks = 0;
    for (const Growth& growth : growths) {
        const SiteHistory& site = *process.site(growth.site);
        bytes += static_cast<double>(site.at(growth.last).bytes);
        blocks += static_cast<double>(site.at(growth.last).blocks - site.at(growth.first).blocks);
    }
    return bytes <= buffer.max_bytes && blocks <= buffer.max_blocks;
}

}  // namespace

void add_bounded_finding(const Subject& subject, std::string_view name, std::string_view bound,
                         std::span<const Growth> growths, std::vector<Finding>& findings) {
    Cause cause;
    cause.growths.resize(growths.size());
    std::iota(cause.growths.begin(), cause.growths.end(), 0);
    cause.summary = std::string(name).append(still_filling);
    cause.advice = "nothing; a longer run would show it level off";
    for (Finding& finding : make_findings(subject, growths, {cause})) {
        finding.excuse = {"bounded", std::string(name).append(": ").append(bound)};
        findings.push_back(std::move(finding));
    }
}

std::vector<Finding> take_bounded_buffers(const Subject& subject, std::vector<Growth>& growths) {
    std::vector<Growth> fastest(std::min(growths.size(), max_sites));
    std::ranges::partial_sort_copy(growths, fastest, std::greater{}, &Growth::bytes_per_unit,
                                   &Growth::bytes_per_unit);
    std::map<std::pair<const Buffer*, Unit>, std::vector<Growth>> by_buffer;
    for (const Growth& growth : fastest) {
        if (const Buffer* buffer = buffer_of(subject, growth))
            by_buffer[{buffer, growth.unit}].push_back(growth);
    }

    std::vector<Finding> findings;
    for (const auto& [key, taken] : by_buffer) {
        const Buffer& buffer = *key.first;
        if (!is_within_bounds(buffer, subject.process, taken)) continue;
        add_bounded_finding(subject, buffer.name, buffer.bound, taken, findings);
        for (const Growth& growth : taken)
            std::erase_if(growths, [&](const Growth& other) { return other.site == growth.site; });
    }
    return findings;
}

}  // namespace stepleak::analyzer
