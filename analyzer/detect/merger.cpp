#include "detect/merger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "detect/bounded_buffers.hpp"
#include "detect/findings.hpp"
#include "render/words.hpp"
#include "stepleak/checksum.hpp"

namespace stepleak::analyzer {
namespace {

const Frame* leading_frame(const Finding& finding) { return blamed_frame(finding.sites.front()); }

bool is_named_by_holder(const Finding& finding) {
    const Holder& holder = finding.holder;
    return (holder.kind == HolderKind::python || holder.kind == HolderKind::cycle) && !holder.path.empty();
}

// As in ".layers.3.weight", where any of a model's like layers may stand for all.
bool has_numbered_child(std::string_view part) {
    return std::ranges::adjacent_find(part, [](char dot, unsigned char next) {
               return dot == '.' && std::isdigit(next) != 0;
           }) != part.end();
}

// Indices, thread numbers and addresses differ between runs.
std::string holder_signature(std::span<const std::string> path) {
    std::string signature;
    for (const std::string& part : path) {
        const bool is_name =
            !has_numbered_child(part) && std::all_of(part.begin(), part.end(), [](unsigned char letter) {
                return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
            });
        std::copy_if(part.begin(), part.end(), std::back_inserter(signature),
                     [&](unsigned char letter) { return is_name || std::isdigit(letter) == 0; });
        signature += '\n';
    }
    return signature;
}

// What names a finding in every run: no line number, folder, address or size.
std::string signature_of(const Finding& finding) {
    const std::string_view unit = name_of(finding.unit);
    if (finding.summary == scattered_growth) return fmt::format("{}\nscattered", unit);
    if (finding.summary.ends_with(still_filling)) return fmt::format("{}\n{}", unit, finding.summary);
    if (is_named_by_holder(finding))
        return fmt::format("{}\n{}", unit, holder_signature(finding.holder.path));
    const Frame* frame = leading_frame(finding);
    if (frame == nullptr) return fmt::format("{}\nuntraced", unit);
    const bool is_offset = !frame->module.empty() && frame->function.starts_with(frame->module + '+');
    const std::string_view file = frame->kind == FrameKind::python ? base_name(frame->file) : frame->module;
    return fmt::format("{}\n{}\n{}", unit, file, is_offset ? "" : frame->function);
}

std::string line_of(const Finding& finding) {
    const Frame* frame = leading_frame(finding);
    if (frame == nullptr || finding.summary == scattered_growth) return "";
    return fmt::format("{} {:010} {}", base_name(frame->file), frame->line, frame->function);
}

// The Python function that the line calls, which keeps an id from passing to another line of the same
// function.
std::string callee_of(const Finding& finding) {
    if (is_named_by_holder(finding) || finding.summary.ends_with(still_filling) || line_of(finding).empty())
        return "";
    const Frame* frame = leading_frame(finding);
    if (frame == finding.sites.front().frames.data()) return "";
    const Frame& callee = *std::prev(frame);
    return callee.kind == FrameKind::python ? callee.function : "";
}

double largest_share(const Finding& finding) {
    double largest = 0;
    for (const Share& share : finding.shares) largest = std::max(largest, share.bytes_per_unit);
    return largest;
}

void add_share(std::vector<Share>& shares, const Share& share) {
    const auto same = std::find_if(shares.begin(), shares.end(),
                                   [&](const Share& other) { return other.process == share.process; });
    if (same == shares.end()) {
        shares.push_back(share);
        return;
    }
    same->bytes_per_unit += share.bytes_per_unit;
    for (std::size_t domain = 0; domain < format::domain_count; ++domain)
        same->by_domain.at(domain) += share.by_domain.at(domain);
}

bool read_the_same(const Site& a, const Site& b) {
    return a.domain == b.domain && std::equal(a.frames.begin(), a.frames.end(), b.frames.begin(),
                                              b.frames.end(), [](const Frame& x, const Frame& y) {
                                                  return x.line == y.line && x.function == y.function &&
                                                         base_name(x.file) == base_name(y.file);
                                              });
}

// The process with the best knowledge of the holder, or else the largest share, describes the finding.
void merge(Finding& into, Finding other) {
    const auto merit = [](const Finding& finding) {
        return std::tuple(!finding.excuse, finding.holder.kind != HolderKind::unknown,
                          largest_share(finding));
    };
    if (merit(other) > merit(into)) std::swap(into, other);
    if (other.excuse && !into.excuse) return;
    into.bytes_per_unit += other.bytes_per_unit;
    for (const Share& share : other.shares) add_share(into.shares, share);
    for (const Site& site : other.sites) {
        const auto same = std::find_if(into.sites.begin(), into.sites.end(),
                                       [&](const Site& own) { return read_the_same(own, site); });
        if (same == into.sites.end()) continue;
        same->bytes_per_unit += site.bytes_per_unit;
        same->blocks_per_unit += site.blocks_per_unit;
        if (same->device != site.device) same->device.reset();
    }
    for (const ObjectGrowth& object : other.objects) {
        const auto same =
            std::find_if(into.objects.begin(), into.objects.end(), [&](const ObjectGrowth& own) {
                return own.type == object.type && own.tensor.has_value() == object.tensor.has_value() &&
                       (!own.tensor || (own.tensor->shape == object.tensor->shape &&
                                        own.tensor->name == object.tensor->name));
            });
        if (same == into.objects.end()) continue;
        same->per_unit += object.per_unit;
        same->bytes_per_unit += object.bytes_per_unit;
    }
}

// Not every process has an object graph. Where one has, its holder stands for the same line in the others.
void adopt_holders(std::vector<Finding>& findings) {
    std::map<std::pair<Unit, std::string>, Finding*> held;
    for (Finding& finding : findings) {
        if (is_named_by_holder(finding)) held.try_emplace({finding.unit, line_of(finding)}, &finding);
    }
    for (Finding& finding : findings) {
        if (finding.holder.kind != HolderKind::unknown || line_of(finding).empty()) continue;
        const auto twin = held.find({finding.unit, line_of(finding)});
        if (twin != held.end()) merge(*twin->second, std::exchange(finding, {}));
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

// The path up to the container that gains. What follows leads to one example, which may differ by rank.
std::string container_signature(const Holder& holder) {
    const auto element = std::ranges::find_if(
        holder.path, [](const std::string& part) { return part == "[*]" || part.starts_with("key"); });
    return holder_signature({holder.path.begin(), element});
}

bool share_a_process(const Finding& a, const Finding& b) {
    std::set<std::size_t> processes;
    for (const Share& share : a.shares) processes.insert(share.process);
    return std::ranges::any_of(b.shares,
                               [&](const Share& share) { return processes.contains(share.process); });
}

// What one line adds to one container is one finding, whichever part of it each process took for its example.
void join_examples(std::vector<Finding>& findings) {
    std::map<std::tuple<Unit, std::string, std::string>, Finding*> containers;
    for (Finding& finding : findings) {
        if (!is_named_by_holder(finding)) continue;
        const auto [first, is_new] = containers.try_emplace(
            {finding.unit, line_of(finding), container_signature(finding.holder)}, &finding);
        if (!is_new && !share_a_process(*first->second, finding))
            merge(*first->second, std::exchange(finding, {}));
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

// Findings in one function are told apart by their order. Small ones come and go, so they are counted last.
void assign_ids(std::vector<Finding>& findings) {
    const auto order = [](const Finding& finding) {
        const bool is_small = largest_share(finding) < Limits{}.overall.at(finding.unit) / 4;
        return std::tuple(is_small, line_of(finding));
    };
    std::stable_sort(findings.begin(), findings.end(),
                     [&](const Finding& a, const Finding& b) { return order(a) < order(b); });
    std::set<std::uint32_t> used;
    for (Finding& finding : findings) {
        const std::string signature = signature_of(finding) + callee_of(finding);
        const std::span bytes(reinterpret_cast<const std::uint8_t*>(signature.data()), signature.size());
        std::uint32_t twin = 0;
        while (!used.insert(format::crc32(bytes, twin)).second) ++twin;
        finding.id = fmt::format("{:08x}", format::crc32(bytes, twin));
    }
}

void list_ranks_and_domains(Finding& finding, const Report& report) {
    std::sort(finding.shares.begin(), finding.shares.end(),
              [](const Share& a, const Share& b) { return a.process < b.process; });
    std::set<int> ranks;
    std::map<Domain, double> rates;
    for (const Share& share : finding.shares) {
        if (const auto rank = report.processes.at(share.process).rank) ranks.insert(*rank);
        for (std::size_t domain = 0; domain < format::domain_count; ++domain) {
            if (share.by_domain.at(domain) > 0)
                rates[static_cast<Domain>(domain)] += share.by_domain.at(domain);
        }
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    for (const auto& entry : rates) finding.domains.push_back(entry.first);
    std::stable_sort(finding.domains.begin(), finding.domains.end(),
                     [&](Domain a, Domain b) { return rates[a] > rates[b]; });
}

void add_general_text(Finding& finding) {
    const Site& site = finding.sites.front();
    constexpr std::array<std::string_view, format::domain_count> blocks = {
        "Heap blocks",  "Mappings",         "Python objects", "CPU tensors",
        "CUDA tensors", "CUDA allocations", "Pinned buffers", "NCCL buffers"};
    const std::string_view what = blocks.at(static_cast<std::size_t>(site.domain));
    std::string summary;
    std::string advice;
    if (site.frames.empty()) {
        summary = fmt::format("{} pile up that were given no stack", what);
        advice = "record again with --exact to find the line";
    } else if (site.blocks_per_unit * (finding.to - finding.from) < 1.5 && finding.site_count == 1) {
        summary = "A buffer keeps growing";
        advice = "empty or bound the buffer that this line appends to";
    } else {
        const double size = site.blocks_per_unit > 0 ? site.bytes_per_unit / site.blocks_per_unit : 0;
        summary = size > 0 ? fmt::format("{} pile up, about {} each", what, size_in_words(size))
                           : fmt::format("{} keep growing", what);
        advice = "find what keeps the result of this line, and drop or free it";
    }
    if (finding.summary.empty()) finding.summary = std::move(summary);
    if (finding.advice.empty()) finding.advice = std::move(advice);
}

}  // namespace

void Merger::add(Finding finding) {
    const std::string key = signature_of(finding) + (is_named_by_holder(finding) ? "" : line_of(finding));
    if (const auto same = findings_.find(key); same != findings_.end()) {
        merge(same->second, std::move(finding));
    } else {
        findings_.emplace(key, std::move(finding));
    }
}

std::vector<Finding> Merger::finish(const Report& report) && {
    std::vector<Finding> findings;
    findings.reserve(findings_.size());
    for (auto& entry : findings_) findings.push_back(std::move(entry.second));
    join_examples(findings);
    adopt_holders(findings);
    assign_ids(findings);
    for (Finding& finding : findings) {
        list_ranks_and_domains(finding, report);
        add_general_text(finding);
    }
    return findings;
}

}  // namespace stepleak::analyzer
