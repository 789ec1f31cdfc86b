// Prometheus's text format, for the textfile collector of its node exporter.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <map>

#include "output/describe.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// Each value of a label is a series that the server keeps, so there are only so many, however large the job
// is.
constexpr std::size_t max_accounts = 64;
constexpr std::size_t max_leaks = 10;
constexpr std::size_t max_value_size = 120;

using Labels = std::map<std::string_view, std::string>;

class Metrics {
public:
    explicit Metrics(std::string dump) : dump_(std::move(dump)) {}

    void set(std::string_view name, std::string_view help, Labels labels, double value) {
        labels["dump"] = dump_;
        std::vector<std::string> pairs;
        for (const auto& [label, text] : labels) {
            const std::string escaped =
                replace_all(replace_all(printable(text, max_value_size), '\\', "\\\\"), '"', "\\\"");
            pairs.push_back(fmt::format("{}=\"{}\"", label, escaped));
        }
        families_[fmt::format("# HELP stepleak_{0} {1}\n# TYPE stepleak_{0} gauge\n", name, help)]
            .try_emplace(fmt::format("stepleak_{}{{{}}}", name, joined(pairs, ",")), value);
    }

    [[nodiscard]] std::string text() const {
        std::string text;
        for (const auto& [head, samples] : families_) {
            text += head;
            for (const auto& [series, value] : samples) text += fmt::format("{} {:.15g}\n", series, value);
        }
        return text;
    }

private:
    std::string dump_;
    std::map<std::string, std::map<std::string, double>> families_;
};

// Without a gating finding, what rises may be warm-up.
std::optional<double> seconds_until_full(const Report& report, const JobAccount& account) {
    const auto draws_on_it = [&](const Finding& finding) {
        return finding.gating && finding.by_resource.contains(account.resource);
    };
    if (!account.forecast || std::ranges::none_of(report.findings, draws_on_it)) return std::nullopt;
    for (const ProcessSummary& process : report.processes) {
        if (process.host == account.host && process.seconds_per.contains(account.forecast->unit))
            return std::round(account.forecast->units_left * process.seconds_per.at(account.forecast->unit));
    }
    return std::nullopt;
}

void add_account(Metrics& metrics, const Report& report, const JobAccount& account) {
    Labels labels = {{"host", account.host}, {"resource", std::string(name_of(account.resource.kind))}};
    if (account.resource.device) labels["device"] = std::to_string(*account.resource.device);
    const std::string unit = account.resource.is_counted() ? "items" : "bytes";
    const double others = account.is_shared_with_others() ? account.parts.at(Part::others) : 0;
    metrics.set("resource_" + unit, "What the job uses of a resource.", labels, account.total - others);
    if (account.is_shared_with_others())
        metrics.set("resource_others_" + unit, "What other programs use of it.", labels, others);
    if (account.limit > 0)
        metrics.set("resource_limit_" + unit, "The most that there is of a resource.", labels, account.limit);
    if (const std::optional seconds = seconds_until_full(report, account))
        metrics.set("resource_full_in_seconds", "How long a resource lasts, if a leak draws on it.", labels,
                    *seconds);
    labels["per"] = name_of(account.unit);
    metrics.set("resource_growth_" + unit, "Its steady growth per step, trial or second.", labels,
                account.grows ? account.per_unit : 0);
}

void add_leak(Metrics& metrics, const Finding& finding) {
    const Frame* frame = blamed_frame(finding);
    const Labels labels = {{"id", finding.id},
                           {"line", frame != nullptr ? label_of(*frame) : ""},
                           {"per", std::string(name_of(finding.unit))},
                           {"resource", std::string(name_of(finding.resource.kind))}};
    const bool is_counted = finding.resource.is_counted();
    metrics.set(is_counted ? "leak_growth_items" : "leak_growth_bytes", "The rate of a gating finding.",
                labels, is_counted ? finding.count_per_unit() : finding.bytes_per_unit);
}

}  // namespace

std::string render_metrics(const Report& report, bool is_running) {
    // One exporter may serve the files of several jobs, whose series must differ.
    const std::string path = std::filesystem::weakly_canonical(std::filesystem::absolute(report.dump));
    Metrics metrics(path.substr(path.size() - std::min(path.size(), max_value_size)));
    std::size_t leaks = 0;
    for (const Finding& finding : report.findings) {
        if (finding.gating && ++leaks <= max_leaks) add_leak(metrics, finding);
    }
    metrics.set("leaks", "How many findings fail the gate.", {}, static_cast<double>(leaks));
    metrics.set("can_judge", "1 once the run is long enough to show a leak.", {},
                report.sensitivity.empty() ? 0 : 1);
    metrics.set("running", "1 until the job has ended.", {}, is_running ? 1 : 0);
    metrics.set("steps", "How many steps the first rank has taken.", {},
                report.processes.empty() ? 0 : static_cast<double>(report.processes.front().steps));
    const auto now =
        std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch());
    metrics.set("updated_timestamp_seconds", "When this file was written.", {},
                static_cast<double>(now.count()));

    std::vector<JobAccount> accounts = report.accounts;
    std::ranges::stable_sort(accounts, std::greater{}, [](const JobAccount& account) {
        return std::pair(account.grows, account.limit > 0 ? account.total / account.limit : 0);
    });
    for (const JobAccount& account : first_of(accounts, max_accounts)) add_account(metrics, report, account);
    return metrics.text();
}

}  // namespace stepleak::analyzer
