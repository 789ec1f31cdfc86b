#include "gate/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/spelling.hpp"
#include "findings/ids.hpp"

namespace stepleak::analyzer {
namespace {

// The rate of one leak differs between runs, with the stretch that is measured and with sampling.
constexpr double tolerated_ratio = 1.25;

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
        frame.fingerprint = entry.value("fingerprint", 0U);
        frame.kind = frame.module.empty() && entry.contains("line") ? FrameKind::python : FrameKind::native;
    }
    return site;
}

std::vector<std::string> named_path(const nlohmann::json& holder) {
    const bool is_named =
        holder.at("kind") == name_of(HolderKind::python) || holder.at("kind") == name_of(HolderKind::cycle);
    return is_named ? holder.at("path").get<std::vector<std::string>>() : std::vector<std::string>{};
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
        double count = json.contains("resource") ? 0 : std::numeric_limits<double>::infinity();
        for (const nlohmann::json& share : json.at("processes")) {
            finding.shares.push_back({0, share.at("bytes_per_unit"), {}});
            count = std::max(count, share.value("count_per_unit", 0.0));
        }
        baseline.counts.push_back(count);
        for (const nlohmann::json& site : json.value("sites", nlohmann::json::array())) {
            const bool allocates = !site.contains("loses_reference") || site.at("bytes_per_unit") != 0;
            if (!is_fixed_id(finding.id, finding.unit) && allocates) finding.sites.push_back(site_of(site));
        }
        baseline.holders.push_back(json.contains("holder") ? named_path(json.at("holder"))
                                                           : std::vector<std::string>{});
    }
    identify_lines(baseline.findings);
    return baseline;
}

// The part of one of the baseline's findings that a finding of this run may continue. A run may find a holder
// that another misses, and so join or split findings, but their lines stay the same.
struct Claim {
    enum class Reason : std::uint8_t { same_holder, main_line, other_line };  // The surest first.

    Reason reason{};
    double misfit = 0;  // How far the two rates are apart.
    std::size_t finding = 0;
    std::size_t known = 0;
    double bytes_per_unit = 0;
};

class Matcher {
public:
    explicit Matcher(const Baseline& baseline) : baseline_(baseline) {
        for (const Finding& known : baseline.findings) {
            for (const CodeLine& line : known.lines) ids_by_names_.insert(line.id_by_names);
        }
    }

    [[nodiscard]] std::optional<Claim> claim(const Finding& finding, std::size_t position) const {
        const Finding& known = baseline_.findings[position];
        const std::vector<std::string>& path = baseline_.holders[position];
        if (known.unit != finding.unit) return std::nullopt;
        if (finding.holder.is_named() && !path.empty()) {
            const auto is_same = [&](const HolderPath& own) {
                return holder_signature(step_labels(own)) == holder_signature(path) ||
                       holder_signature(step_labels(without_keys(own))) == holder_signature(path);
            };
            if (is_same(finding.holder.path)) return claim_of(Claim::Reason::same_holder, known.worst_rate());
            const auto is_in_container = [&](const HolderPath& own) { return has_container(own, path); };
            if (!is_in_container(finding.holder.path) &&
                std::ranges::none_of(finding.holder.other_paths, is_in_container))
                return std::nullopt;
        }
        double shared = 0;
        double all = 0;
        bool has_main_line = false;
        for (const CodeLine& line : known.lines) all += line.bytes_per_unit;
        for (const CodeLine& line : finding.lines) {
            const CodeLine* former = find_line(line, known, !finding.holder.is_named() && path.empty());
            shared += former != nullptr ? former->bytes_per_unit : 0;
            has_main_line |= former != nullptr && &line == finding.lines.data();
        }
        if (known.id == finding.former_id || (known.lines.empty() && finding.answers_to(known.id)))
            return claim_of(Claim::Reason::main_line, known.worst_rate());
        if (shared <= 0 || all <= 0) return std::nullopt;
        // A report lists only the largest sites, which stand for all.
        return claim_of(has_main_line ? Claim::Reason::main_line : Claim::Reason::other_line,
                        known.worst_rate() * std::min(shared / all, 1.0));
    }

private:
    static Claim claim_of(Claim::Reason reason, double rate) {
        return {.reason = reason, .bytes_per_unit = rate};
    }

    // Past the container, a path leads to one example, which may differ between runs.
    static bool has_container(const HolderPath& own, std::span<const std::string> path) {
        const HolderPath container(own.begin(), std::ranges::find_if(own, &PathStep::is_any_item));
        return holder_signature(step_labels(container)) ==
               holder_signature(path.first(std::min(container.size(), path.size())));
    }

    // By its names, else by its number, else by its order in the function. A line with other names is only
    // taken for an edited one where no holder says anything against that.
    [[nodiscard]] const CodeLine* find_line(const CodeLine& line, const Finding& known,
                                            bool may_be_edited) const {
        const bool is_known_by_names = !line.id_by_names.empty() && ids_by_names_.contains(line.id_by_names);
        const CodeLine* found = nullptr;
        for (const CodeLine& other : known.lines) {
            if (is_known_by_names) {
                if (other.id_by_names == line.id_by_names) return &other;
            } else if (may_be_edited || line.id_by_names.empty() || other.id_by_names.empty()) {
                if (other.function == line.function && other.number == line.number) return &other;
                if (other.id_by_order == line.id_by_order) found = &other;
            }
        }
        return found;
    }

    const Baseline& baseline_;
    std::set<std::string> ids_by_names_;
};

// In the order in which they are served.
std::vector<Claim> find_claims(const std::vector<Finding>& findings, const Baseline& baseline) {
    const Matcher matcher(baseline);
    std::vector<Claim> claims;
    for (std::size_t finding = 0; finding < findings.size(); ++finding) {
        for (std::size_t known = 0; known < baseline.findings.size(); ++known) {
            const std::optional<Claim> claim = matcher.claim(findings[finding], known);
            if (!claim) continue;
            const double rate = findings[finding].worst_rate();
            const double misfit =
                std::abs(rate - claim->bytes_per_unit) / std::max({rate, claim->bytes_per_unit, 1.0});
            claims.push_back({claim->reason, misfit, finding, known, claim->bytes_per_unit});
        }
    }
    std::ranges::stable_sort(claims, {},
                             [](const Claim& claim) { return std::pair(claim.reason, claim.misfit); });
    return claims;
}

double worst_count(const Finding& finding) {
    double count = 0;
    for (const Share& share : finding.shares) count = std::max(count, finding.count_in(share.by_resource));
    return count;
}

// What piles up with hardly any memory has no bytes to compare, and goes by its id.
void excuse_known_counts(Report& report, const Baseline& baseline) {
    for (Finding& finding : report.findings) {
        const double count = worst_count(finding);
        if (finding.excuse || finding.suppression_lapsed || count <= 0 ||
            finding.worst_rate() > report.limits.overall.at(finding.unit))
            continue;
        for (std::size_t known = 0; known < baseline.findings.size(); ++known) {
            const double before = baseline.counts[known];
            if (finding.answers_to(baseline.findings[known].id) && std::isfinite(before) &&
                count <= before * tolerated_ratio)
                finding.excuse =
                    Excuse{.kind = Excuse::Kind::in_baseline, .baseline_rate = before, .is_count = true};
        }
    }
}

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
    // Each byte of the baseline's rates excuses one finding only, so a new leak cannot live on the tolerance
    // of a large one.
    std::vector<double> left(baseline.findings.size());
    std::ranges::transform(baseline.findings, left.begin(), &Finding::worst_rate);
    struct Grant {
        double used = 0;
        double before = 0;
        double count = 0;
    };
    std::map<std::size_t, Grant> grants;
    for (const Claim& claim : find_claims(report.findings, baseline)) {
        if (claim.reason == Claim::Reason::other_line && !grants.contains(claim.finding)) continue;
        const double rate = report.findings[claim.finding].worst_rate();
        const double offered = std::min(claim.bytes_per_unit, left[claim.known]);
        Grant& grant = grants[claim.finding];
        if (grant.used * tolerated_ratio >= rate && grant.before > 0) continue;
        const double taken = std::min(offered, rate - grant.used);
        left[claim.known] -= taken;
        grant.used += taken;
        grant.before += offered;
        grant.count = std::max(grant.count, baseline.counts[claim.known]);
    }
    excuse_known_counts(report, baseline);
    for (const auto& [position, grant] : grants) {
        Finding& finding = report.findings[position];
        if (finding.excuse || finding.suppression_lapsed || grant.before <= 0) continue;
        if (finding.worst_rate() <= grant.used * tolerated_ratio) {
            if (worst_count(finding) > grant.count * tolerated_ratio) continue;
            finding.excuse = Excuse{.kind = Excuse::Kind::in_baseline, .baseline_rate = grant.before};
        } else {
            report.notes.emplace_back(
                remark::WorseThanBaseline{finding.id, finding.unit, finding.worst_rate(), grant.before});
        }
    }
}

}  // namespace stepleak::analyzer
