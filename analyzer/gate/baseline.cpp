#include "gate/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/spelling.hpp"
#include "findings/ids.hpp"

namespace stepleak::analyzer {
namespace {

// The rate of one leak differs between runs, with the stretch that is measured and with sampling.
constexpr double tolerated_ratio = 1.25;

// How sure it is that a finding is one of the baseline's, or a part of it.
enum class Link : std::uint8_t { none, moved_line, same_line, same_name };

Site site_of(const nlohmann::json& json) {
    Site site;
    site.bytes_per_unit = json.at("bytes_per_unit");
    for (const nlohmann::json& entry : json.at("frames")) {
        Frame& frame = site.frames.emplace_back();
        frame.function = entry.at("function");
        frame.file = entry.value("file", "");
        frame.line = entry.value("line", 0U);
        frame.module = entry.value("module", "");
        frame.user = entry.value("user", false);
        frame.kind = frame.module.empty() && entry.contains("line") ? FrameKind::python : FrameKind::native;
    }
    return site;
}

std::string holder_of(const nlohmann::json& finding) {
    const nlohmann::json& holder = finding.at("holder");
    const bool is_named =
        holder.at("kind") == name_of(HolderKind::python) || holder.at("kind") == name_of(HolderKind::cycle);
    return is_named ? holder_signature(holder.at("path").get<std::vector<std::string>>()) : "";
}

Baseline baseline_of(const nlohmann::json& report) {
    if (!report.contains("findings") || !report.at("findings").is_array())
        throw Error("it has no list of findings");
    if (const int schema = report.at("schema"); schema != 1) {
        throw Error(fmt::format("it has schema {}, and this stepleak reads schema 1", schema));
    }
    Baseline baseline;
    baseline.inconclusive = report.at("verdict") == "inconclusive";
    for (const nlohmann::json& json : report.at("findings")) {
        Finding& finding = baseline.findings.emplace_back();
        finding.id = json.at("id");
        finding.unit = static_cast<Unit>(choose("unit", json.at("unit").get<std::string>(), unit_names));
        finding.bytes_per_unit = json.at("bytes_per_unit");
        for (const nlohmann::json& share : json.at("processes"))
            finding.shares.push_back({0, share.at("bytes_per_unit"), {}});
        if (!is_fixed_id(finding.id, finding.unit))
            std::ranges::transform(json.value("sites", nlohmann::json::array()),
                                   std::back_inserter(finding.sites), site_of);
        baseline.holders.push_back(json.contains("holder") ? holder_of(json) : "");
    }
    identify_lines(baseline.findings);
    return baseline;
}

Link link_of(const CodeLine& line, const Finding& old) {
    Link best = Link::none;
    for (const CodeLine& other : old.lines) {
        if (other.code == line.code && other.number == line.number) return Link::same_line;
        if (other.id == line.id) best = Link::moved_line;
    }
    return best;
}

// A run may find a holder that another misses, and so join or split findings. Their lines stay the same.
class Links {
public:
    Links(const std::vector<Finding>& findings, const Baseline& baseline)
        : baseline_(baseline), best_(baseline.findings.size()) {
        for (const Finding& finding : findings) {
            for (std::size_t old = 0; old < best_.size(); ++old)
                best_[old] = std::max(best_[old], link(finding, old, false));
        }
    }

    // The baseline's findings that this one continues. None unless its name or a main line is among them.
    [[nodiscard]] std::vector<std::size_t> of(const Finding& finding) const {
        std::vector<std::size_t> linked;
        bool is_known = false;
        for (std::size_t old = 0; old < best_.size(); ++old) {
            const Link own = link(finding, old, false);
            // A weaker link than another finding has is only good for a part that lost its holder.
            const bool is_part = own == Link::same_line && !has_other_holder(finding, old);
            if (own == Link::none || (own < best_[old] && !is_part)) continue;
            linked.push_back(old);
            is_known |= link(finding, old, true) != Link::none;
        }
        return is_known ? linked : std::vector<std::size_t>{};
    }

private:
    static std::string holder_of(const Finding& finding) {
        return finding.holder.is_named() ? holder_signature(step_labels(finding.holder.path)) : "";
    }

    [[nodiscard]] bool has_other_holder(const Finding& finding, std::size_t old) const {
        return finding.holder.is_named() && !baseline_.holders[old].empty() &&
               holder_of(finding) != baseline_.holders[old];
    }

    [[nodiscard]] Link link(const Finding& finding, std::size_t old, bool by_main_lines) const {
        const Finding& known = baseline_.findings[old];
        if (known.unit != finding.unit) return Link::none;
        const bool has_its_holder = finding.holder.is_named() && holder_of(finding) == baseline_.holders[old];
        if (has_its_holder || known.id == finding.former_id ||
            (known.lines.empty() && finding.answers_to(known.id)))
            return Link::same_name;
        Link best = Link::none;
        for (const CodeLine& line : finding.lines) {
            if (line.is_main || !by_main_lines) best = std::max(best, link_of(line, known));
        }
        // Another holder on another line is a new leak, though it has taken the old one's place in its
        // function.
        return best == Link::moved_line && has_other_holder(finding, old) ? Link::none : best;
    }

    const Baseline& baseline_;
    std::vector<Link> best_;  // For each of the baseline's findings.
};

}  // namespace

Baseline parse_baseline(std::string_view json, const std::string& path) {
    try {
        return baseline_of(nlohmann::json::parse(json));
    } catch (const std::exception& error) {
        std::string_view why = error.what();
        if (why.starts_with("[json.")) why.remove_prefix(why.find(' ') + 1);
        throw Error(fmt::format(
            "cannot use the baseline {}: {:.200}; make one with `stepleak report DIR --format json`", path,
            why));
    }
}

void excuse_known(Report& report, const Baseline& baseline) {
    if (baseline.inconclusive) report.warnings.emplace_back(remark::Plain::baseline_inconclusive);
    const Links links(report.findings, baseline);
    // The parts of a finding that has split share its allowance.
    std::vector<double> allowances;
    allowances.reserve(baseline.findings.size());
    for (const Finding& old : baseline.findings) allowances.push_back(old.worst_rate() * tolerated_ratio);
    for (Finding& finding : report.findings) {
        const std::vector<std::size_t> linked = links.of(finding);
        double before = 0;
        double excess = finding.worst_rate();
        for (const std::size_t old : linked) {
            before += baseline.findings[old].worst_rate();
            const double covered = std::min(excess, allowances[old]);
            allowances[old] -= covered;
            excess -= covered;
        }
        if (linked.empty() || finding.excuse || finding.suppression_lapsed) continue;
        if (excess <= 0) {
            finding.excuse = Excuse{.kind = Excuse::Kind::in_baseline, .baseline_rate = before};
        } else if (finding.worst_rate() > before) {
            report.notes.emplace_back(
                remark::WorseThanBaseline{finding.id, finding.unit, finding.worst_rate(), before});
        }
    }
}

}  // namespace stepleak::analyzer
