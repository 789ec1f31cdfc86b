#include "output/describe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "output/accounts_text.hpp"
#include "output/advice.hpp"
#include "output/finding_words.hpp"
#include "output/remarks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_objects = 3;
constexpr std::size_t max_frames = 40;

std::string objects_in_words(const Finding& finding) {
    std::vector<std::string> parts;
    for (const ObjectGrowth& object : first_of(finding.objects, max_objects)) {
        if (object.per_unit != 0) parts.push_back(count_in_words(object.per_unit, "") + ' ' + object.type);
    }
    return parts.empty() ? "" : fmt::format("{} per {}", joined(parts, ", "), name_of(finding.unit));
}

std::string domains_in_words(const Finding& finding) {
    if (finding.resource.is_counted()) return "";
    const bool is_beyond_sites =
        finding.as<Drift>() != nullptr || finding.mechanism() == Mechanism::fragmentation;
    if (is_beyond_sites) return " of " + resource_in_words(finding.resource);
    if (finding.domains.empty()) return "";
    return fmt::format("{} {}", finding.domains.size() > 1 ? ", mostly" : " of",
                       finding.domains.front().memory_words());
}

// The first site with a line of the user's.
const Site* blamed_site(const Finding& finding) {
    for (const Site& site : finding.sites) {
        if (const Frame* frame = blamed_frame(site.frames); frame != nullptr && frame->user) return &site;
    }
    return finding.sites.empty() ? nullptr : &finding.sites.front();
}

}  // namespace

std::string verdict_sentence(const Report& report) {
    if (report.verdict == Verdict::inconclusive) {
        return report.gaps.empty() ? "The run could not have shown a leak."
                                   : remarks_in_words(report.gaps).front();
    }
    if (report.verdict == Verdict::leak) {
        const auto count = std::ranges::count(report.findings, true, &Finding::gating);
        return fmt::format("{} {} over the limits.", count_in_words(count, "finding"),
                           count == 1 ? "is" : "are");
    }
    std::string text = "No finding gates.";
    for (const std::string& account : accounts_in_words(report)) text += " " + account;
    return text;
}

std::string leak_phrase(const Report& report) {
    std::map<Unit, double> rates;
    const Finding* largest = nullptr;
    for (const Finding& finding : report.findings) {
        if (!finding.gating || finding.as<Breach>() != nullptr) continue;
        if (largest == nullptr) largest = &finding;
        if (!finding.resource.is_counted()) rates[finding.unit] += finding.bytes_per_unit;
    }
    if (largest == nullptr) return "a peak over its ceiling";
    if (largest->resource.is_counted()) return amount_in_words(*largest);
    return rates_in_words(rates, " and ") + domains_in_words(*largest);
}

std::string amount_in_words(const Finding& finding) {
    if (const auto* peak = finding.as<Breach>()) return "a peak of " + size_in_words(peak->bytes);
    const double amount = finding.resource.is_counted() ? finding.count_per_unit() : finding.bytes_per_unit;
    return fmt::format("{} per {}", quantity_in_words(amount, finding.resource), name_of(finding.unit));
}

std::string other_uses_in_words(const Finding& finding) {
    std::vector<std::string> parts;
    for (const auto& [resource, rate] : finding.by_resource) {
        if (resource.is_counted() && resource != finding.resource)
            parts.push_back(quantity_in_words(rate, resource));
    }
    if (finding.resource.is_counted() && finding.bytes_per_unit >= 1)
        parts.push_back(size_in_words(finding.bytes_per_unit));
    if (!finding.is_mostly_pinned && finding.pinned_per_unit > 0)
        parts.push_back(size_in_words(finding.pinned_per_unit) + " of pinned free space");
    return parts.empty() ? "" : fmt::format("{} per {}", joined(parts, " and "), name_of(finding.unit));
}

std::string why_it_gates(const Finding& finding) {
    if (!finding.gating) return "";
    if (finding.end) return end_in_words(*finding.end) + ", and that does not fit";
    if (!finding.is_fast) return "";
    return fmt::format("under the limit, but at the job's pace it fills {} in about {}",
                       resource_in_words(finding.resource),
                       estimate_in_words(finding.seconds_left, Unit::second));
}

std::string children_with(const Finding& finding, const Report& report) {
    std::vector<ProcessName> names;
    names.reserve(finding.shares.size());
    for (const Share& share : finding.shares) names.push_back(report.processes.at(share.process).name);
    return children_in_words(names);
}

std::string growth_phrase(const Finding& finding, const Report& report) {
    const bool has_main = std::ranges::any_of(finding.shares, [&](const Share& share) {
        return report.processes.at(share.process).name.is_plain_main();
    });
    std::vector<std::string> parts = {children_with(finding, report),
                                      finding.ranks.empty() ? "" : ranks_in_words(finding.ranks)};
    std::erase(parts, "");
    const std::string text = amount_in_words(finding) + domains_in_words(finding);
    return parts.empty() ? text : fmt::format("{} ({})", text, joined(parts, has_main ? " and " : " of "));
}

std::string tensor_and_name(const TensorInfo& tensor) {
    return tensor_in_words(tensor) + (tensor.name.empty() ? "" : ", such as " + tensor.name);
}

std::vector<Fact> facts_about(const Finding& finding) {
    const Holder& holder = finding.holder;
    std::vector<Fact> facts = {{"What", summary_in_words(finding)},
                               {"Objects", objects_in_words(finding), true}};
    facts.push_back({"Also takes", other_uses_in_words(finding)});
    facts.push_back({"Gates", why_it_gates(finding)});
    facts.push_back({"Held by", path_label(holder.path), true});
    for (const auto& path : holder.other_paths) facts.push_back({"And by", path_label(path), true});
    if (std::string holdings = holdings_in_words(finding); !holdings.empty())
        facts.push_back({"Which has", std::move(holdings)});
    if (holder.kind != HolderKind::unknown) facts.push_back({"Holder", holder_in_words(holder)});
    if (holder.loser) facts.push_back({"Lost at", label_of(*blamed_frame(holder.loser->frames)), true});
    if (const Site* site = blamed_site(finding); site != nullptr && !site->frames.empty()) {
        facts.push_back({only_started_thread(site->frames) ? "In a thread from" : "Allocated",
                         label_of(*blamed_frame(site->frames)), true});
    }
    facts.push_back({"Next", advice_in_words(finding)});
    if (finding.excuse) facts.push_back({"Does not gate", excuse_in_words(finding).both()});
    std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
    return facts;
}

std::string facts_as_text(const Finding& finding) {
    std::string text;
    for (const Fact& fact : facts_about(finding))
        text += fmt::format("{}: {}\n", fact.label, printable(fact.text));
    return text;
}

std::string stack_as_text(const Finding& finding) {
    if (finding.sites.empty()) return "";
    const std::vector<Frame>& frames = finding.sites.front().frames;
    std::string text;
    for (const Frame& frame : first_of(frames, max_frames))
        text += fmt::format("    {}\n", printable(label_of(frame)));
    if (frames.size() > max_frames) text += fmt::format("    and {} more\n", frames.size() - max_frames);
    return text;
}

const Frame* blamed_frame(const Finding& finding) {
    if (finding.holder.loser) return blamed_frame(finding.holder.loser->frames);
    const Site* site = blamed_site(finding);
    return site != nullptr ? blamed_frame(site->frames) : nullptr;
}

std::vector<Fact> remarks_on(const Report& report) {
    std::vector<Fact> remarks;
    const auto add = [&](std::string_view label, const Remarks& list) {
        for (const std::string& text : remarks_in_words(list)) remarks.push_back({label, text});
    };
    add("Incomplete", report.gaps);
    add("Warning", report.warnings);
    add("Unused suppression", report.unused_suppressions);
    add("Note", report.notes);
    return remarks;
}

}  // namespace stepleak::analyzer
