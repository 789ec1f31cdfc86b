#include "policy/suppressions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "policy/pattern.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

// A small site that was merged into a finding does not speak for it: only its cause, or most of its bytes.
bool has_frame(const Finding& finding, std::string_view pattern) {
    double matched = 0;
    for (const Site& site : finding.sites) {
        if (!occurs_in(pattern, site.frames)) continue;
        if (&site == &finding.sites.front()) return true;
        matched += site.bytes_per_unit;
    }
    return matched > finding.bytes_per_unit / 2;
}

bool has_type(const Finding& finding, std::string_view pattern) {
    return std::ranges::any_of(finding.objects,
                               [&](const ObjectGrowth& object) { return occurs_in(pattern, object.type); });
}

bool has_holder(const Finding& finding, std::string_view pattern) {
    const auto is_on = [&](const auto& path) { return occurs_in(pattern, path_in_words(path)); };
    return is_on(finding.holder.path) || std::ranges::any_of(finding.holder.other_paths, is_on);
}

bool matches(const Suppression& suppression, const Finding& finding) {
    return (suppression.id.empty() || suppression.id == finding.id) &&
           (suppression.frame.empty() || has_frame(finding, suppression.frame)) &&
           (suppression.type.empty() || has_type(finding, suppression.type)) &&
           (suppression.holder.empty() || has_holder(finding, suppression.holder));
}

// Why the suppression does not cover these findings. Empty if it does.
std::string objection(const Suppression& suppression, std::span<Finding* const> findings,
                      std::string_view today) {
    if (!suppression.expires.empty() && suppression.expires < today)
        return "expired on " + suppression.expires;
    if (suppression.budget.empty()) return "";
    std::map<std::pair<Unit, std::size_t>, double> spent;
    for (const Finding* finding : findings) {
        for (const Share& share : finding->shares)
            spent[{finding->unit, share.process}] += share.bytes_per_unit;
    }
    for (const auto& [key, bytes] : spent) {
        const Unit unit = key.first;
        const auto budget = suppression.budget.find(unit);
        if (budget == suppression.budget.end()) return fmt::format("has no budget per {}", name_of(unit));
        if (bytes > budget->second) {
            return fmt::format("is over its budget: {}, where {} is allowed", rate_in_words(bytes, unit),
                               limit_in_words(budget->second, unit));
        }
    }
    return "";
}

}  // namespace

void suppress(Report& report, std::span<const Suppression> suppressions, std::string_view today) {
    for (const Suppression& suppression : suppressions) {
        std::vector<Finding*> matched;
        for (Finding& finding : report.findings) {
            if (!finding.excuse && matches(suppression, finding)) matched.push_back(&finding);
        }
        const std::string name = fmt::format("{} ({})", suppression.where, suppression.reason);
        if (matched.empty()) {
            report.unused_suppressions.push_back(name);
        } else if (const std::string why = objection(suppression, matched, today); !why.empty()) {
            report.warnings.push_back(
                fmt::format("the suppression at {} {}, so it does not apply", name, why));
            for (Finding* finding : matched) finding->suppression_lapsed = true;
        } else {
            const std::string until = suppression.expires.empty() ? "" : ", until " + suppression.expires;
            const Excuse excuse{"suppressed",
                                fmt::format("{} ({}{})", suppression.reason, suppression.where, until)};
            for (Finding* finding : matched) finding->excuse = excuse;
        }
    }
}

}  // namespace stepleak::analyzer
