#include "policy/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "dump/error.hpp"
#include "policy/spelling.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

// The rate of one leak differs between runs, with the stretch that is measured and with sampling.
constexpr double tolerated_ratio = 1.25;

// Limits hold for each process, so a run on more ranks is not worse than one on fewer.
double worst_rate(const nlohmann::json& finding) {
    if (!finding.contains("processes")) {
        return finding.at("bytes_per_unit").get<double>() /
               std::max(static_cast<double>(finding.at("ranks").size()), 1.0);
    }
    double worst = 0;
    for (const nlohmann::json& share : finding.at("processes"))
        worst = std::max(worst, share.at("bytes_per_unit").get<double>());
    return worst;
}

Baseline baseline_of(const nlohmann::json& report) {
    if (!report.contains("findings") || !report.at("findings").is_array())
        throw Error("it has no list of findings");
    if (const int schema = report.at("schema"); schema != 1) {
        throw Error(fmt::format("it has schema {}, and this stepleak reads schema 1", schema));
    }
    Baseline baseline;
    baseline.inconclusive = report.at("verdict") == "inconclusive";
    for (const nlohmann::json& finding : report.at("findings")) {
        const auto unit =
            static_cast<Unit>(choose("unit", finding.at("unit").get<std::string>(), unit_names));
        baseline.rates[{finding.at("id").get<std::string>(), unit}] = worst_rate(finding);
    }
    return baseline;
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
    if (baseline.inconclusive) {
        report.warnings.emplace_back("the baseline's run was inconclusive, so old findings may look new");
    }
    for (Finding& finding : report.findings) {
        const auto known = baseline.rates.find({finding.id, finding.unit});
        if (known == baseline.rates.end() || finding.excuse || finding.suppression_lapsed) continue;
        const double rate = std::ranges::max(finding.shares, {}, &Share::bytes_per_unit).bytes_per_unit;
        const std::string before = rate_in_words(known->second, finding.unit);
        if (rate <= known->second * tolerated_ratio) {
            finding.excuse = Excuse{"baseline", fmt::format("no worse than the baseline's {}", before)};
        } else {
            report.notes.push_back(
                fmt::format("finding {} is worse than in the baseline: {} in one process, up from {}",
                            finding.id, rate_in_words(rate, finding.unit), before));
        }
    }
}

}  // namespace stepleak::analyzer
