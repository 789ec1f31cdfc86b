#include "gate/suppressions.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/pattern.hpp"

namespace stepleak::analyzer {
namespace {

// A small site that was merged into a finding does not speak for it: only its cause, or most of its bytes.
bool has_frame(const Finding& finding, std::string_view pattern) {
    if (finding.holder.loser && occurs_in(pattern, finding.holder.loser->frames)) return true;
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
    const auto is_on = [&](const auto& path) {
        return occurs_in(pattern, path_label(path)) || occurs_in(pattern, path_label(without_keys(path)));
    };
    return is_on(finding.holder.path) || std::ranges::any_of(finding.holder.other_paths, is_on);
}

bool matches(const Suppression& suppression, const Finding& finding) {
    return (suppression.id.empty() || finding.answers_to(suppression.id)) &&
           (suppression.frame.empty() || has_frame(finding, suppression.frame)) &&
           (suppression.type.empty() || has_type(finding, suppression.type)) &&
           (suppression.holder.empty() || has_holder(finding, suppression.holder));
}

std::optional<remark::OverBudget> find_excess(const Suppression& suppression,
                                              std::span<Finding* const> findings) {
    if (suppression.budget.empty()) return std::nullopt;
    std::map<std::pair<Unit, std::size_t>, double> spent;
    for (const Finding* finding : findings) {
        for (const Share& share : finding->shares)
            spent[{finding->unit, share.process}] += share.bytes_per_unit;
    }
    for (const auto& [key, bytes] : spent) {
        const Unit unit = key.first;
        const auto budget = suppression.budget.find(unit);
        if (budget == suppression.budget.end()) return {{unit, bytes, std::nullopt}};
        if (bytes > budget->second) return {{unit, bytes, budget->second}};
    }
    return std::nullopt;
}

}  // namespace

void suppress(Report& report, std::span<const Suppression> suppressions, std::string_view today) {
    for (const Suppression& suppression : suppressions) {
        std::vector<Finding*> matched;
        for (Finding& finding : report.findings) {
            if (!finding.excuse && matches(suppression, finding)) matched.push_back(&finding);
        }
        const remark::SuppressionName& name = suppression.name;
        const bool has_expired = !name.expires.empty() && name.expires < today;
        const auto excess = has_expired ? std::nullopt : find_excess(suppression, matched);
        if (matched.empty()) {
            report.unused_suppressions.emplace_back(name);
        } else if (has_expired || excess) {
            report.warnings.emplace_back(remark::LapsedSuppression{name, excess});
            for (Finding* finding : matched) finding->suppression_lapsed = true;
        } else {
            for (Finding* finding : matched) finding->excuse = Excuse{Excuse::Kind::suppressed, name};
        }
    }
}

}  // namespace stepleak::analyzer
