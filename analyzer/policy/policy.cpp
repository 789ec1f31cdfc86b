#include "policy/policy.hpp"

#include <fmt/core.h>

#include <ctime>

#include "policy/text_file.hpp"
#include "policy/unexplained.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_baseline_size = std::size_t{64} << 20;

std::string today_in_utc() {
    const std::time_t now = std::time(nullptr);
    std::tm date{};
    ::gmtime_r(&now, &date);
    return fmt::format("{:04}-{:02}-{:02}", date.tm_year + 1900, date.tm_mon + 1, date.tm_mday);
}

}  // namespace

Policy load_policy(const std::string& config_path, const std::string& baseline_path) {
    Policy policy{load_config(config_path), std::nullopt};
    if (!baseline_path.empty()) {
        policy.baseline =
            parse_baseline(read_text_file(baseline_path, "baseline", max_baseline_size), baseline_path);
    }
    return policy;
}

void apply_policy(const Policy& policy, Report& report) {
    const std::size_t with_sites = report.findings.size();
    add_unexplained_findings(report);
    suppress(report, policy.config.suppressions, today_in_utc());
    if (policy.baseline) excuse_known(report, *policy.baseline);
    for (Finding& finding : std::span(report.findings).subspan(with_sites)) finding.gating = !finding.excuse;
    enforce(report, policy.config.ceilings);
    if (!policy.config.path.empty()) report.notes.push_back("the limits are those of " + policy.config.path);
}

}  // namespace stepleak::analyzer
