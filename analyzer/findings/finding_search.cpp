#include "findings/finding_search.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace stepleak::analyzer {
namespace {

constexpr std::size_t shortest_id = 3;

double rate_at(const Finding& finding, std::string_view place) {
    double rate = 0;
    for (const Site& site : finding.sites) {
        const Frame* frame = blamed_frame(site.frames);
        if (frame != nullptr &&
            fmt::format("/{}:{}", frame->file, frame->line).ends_with(fmt::format("/{}", place)))
            rate += site.bytes_per_unit;
    }
    return rate;
}

// Past the container and the type of its elements, a path leads to one example of many.
bool share_a_container(const HolderPath& growing, const HolderPath& path) {
    const auto element = std::ranges::find_if(growing, &PathStep::is_any_item);
    const auto end = growing.end() - element > 2 ? element + 2 : growing.end();
    return !growing.empty() && std::mismatch(growing.begin(), end, path.begin(), path.end()).first == end;
}

// A chain has no container, and two graphs may reach it from different roots. Its path repeats a type with
// one attribute, or is cut short after it.
bool share_a_chain(const HolderPath& growing, const HolderPath& path) {
    const auto fold = std::ranges::find(growing, PathStep{PathStep::Kind::repeats});
    for (auto type = growing.begin(); growing.end() - type > 2; ++type) {
        if (type[1].kind != PathStep::Kind::attribute || type[1].name.starts_with("__")) continue;
        const bool repeats = std::search(type + 2, growing.end(), type, type + 2) != growing.end();
        const bool leads_to_fold = fold != growing.end() && fold > type && fold - type <= 3;
        if ((repeats || leads_to_fold) && std::ranges::count(path, *type) > 0) return true;
    }
    return false;
}

bool holds(const Holder& holder, const HolderPath& path) {
    const auto leads_there = [&](const auto& growing) { return share_a_container(growing, path); };
    return leads_there(holder.path) || std::ranges::any_of(holder.other_paths, leads_there) ||
           share_a_chain(holder.path, path);
}

}  // namespace

const Finding* named_finding(const Report& report, std::string_view name) {
    for (std::size_t i = 0; i < report.findings.size(); ++i) {
        if (report.findings[i].id == name || std::to_string(i + 1) == name) return &report.findings[i];
    }
    const auto former =
        std::ranges::find_if(report.findings, [&](const Finding& one) { return one.answers_to(name); });
    return former != report.findings.end() ? &*former : nullptr;
}

const Finding* finding_like(const Report& report, std::string_view word) {
    const Finding* best = nullptr;
    double most = 0;
    for (const Finding& finding : report.findings) {
        if (word.size() >= shortest_id && finding.id.starts_with(word)) return &finding;
        if (const double rate = rate_at(finding, word); rate > most) {
            best = &finding;
            most = rate;
        }
    }
    return best;
}

const Finding* finding_behind(const Report& report, std::size_t process, const Holder& holder) {
    const auto is_here = [&](const Share& share) { return share.process == process; };
    for (const Finding& finding : report.findings) {
        if (holds(finding.holder, holder.path) && std::ranges::any_of(finding.shares, is_here))
            return &finding;
    }
    return nullptr;
}

}  // namespace stepleak::analyzer
