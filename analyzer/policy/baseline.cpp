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

// A run on more ranks is not worse than one on fewer.
double per_rank(double bytes_per_unit, std::size_t ranks) {
    return bytes_per_unit / static_cast<double>(std::max<std::size_t>(ranks, 1));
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
        baseline.rates[{finding.at("id").get<std::string>(), unit}] +=
            per_rank(finding.at("bytes_per_unit").get<double>(), finding.at("ranks").size());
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
        report.warnings.emplace_back("The baseline's run was inconclusive, so old findings may look new.");
    }
    for (Finding& finding : report.findings) {
        const auto known = baseline.rates.find({finding.id, finding.unit});
        if (known == baseline.rates.end() || finding.excuse || finding.suppression_lapsed) continue;
        const double rate = per_rank(finding.bytes_per_unit, finding.ranks.size());
        const std::string before = rate_in_words(known->second, finding.unit);
        if (rate <= known->second * tolerated_ratio) {
            finding.excuse =
                Excuse{"baseline", fmt::format("no worse than the baseline's {} and rank", before)};
        } else {
            report.notes.push_back(
                fmt::format("Finding {} is worse than in the baseline: {} and rank, up from {}.", finding.id,
                            rate_in_words(rate, finding.unit), before));
        }
    }
}

}  // namespace stepleak::analyzer
