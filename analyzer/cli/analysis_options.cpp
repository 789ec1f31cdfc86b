#include "cli/analysis_options.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <charconv>

#include "accounts/forecast.hpp"
#include "cli/output.hpp"
#include "detect/analysis.hpp"
#include "dump/error.hpp"
#include "policy/policy.hpp"
#include "policy/quantity.hpp"
#include "policy/spelling.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr int max_rank = 1 << 20;

std::set<int> parse_ranks(const std::string& text) {
    std::string_view rest = text;
    const auto fault = [&] {
        return Error(fmt::format("cannot read --ranks '{}': write ranks and ranges, such as 0,4-7", text));
    };
    const auto take = [&](char sign) {
        while (rest.starts_with(' ')) rest.remove_prefix(1);
        const bool is_there = rest.starts_with(sign);
        rest.remove_prefix(is_there ? 1 : 0);
        return is_there;
    };
    const auto take_rank = [&] {
        take(' ');
        int rank = -1;
        const char* end = std::from_chars(rest.begin(), rest.end(), rank).ptr;
        if (rank < 0 || rank > max_rank) throw fault();
        rest = {end, rest.end()};
        return rank;
    };
    std::set<int> ranks;
    do {
        const int first = take_rank();
        const int last = take('-') ? take_rank() : first;
        if (last < first) throw fault();
        for (int rank = first; rank <= last; ++rank) ranks.insert(rank);
    } while (take(','));
    if (!rest.empty()) throw fault();
    return ranks;
}

void parse_trials(std::string_view text, Settings& settings) {
    constexpr std::array<std::string_view, 5> names = {"auto", "explicit", "construction", "mark:NAME",
                                                       "none"};
    const bool is_mark = text.starts_with("mark:");
    settings.trials =
        is_mark ? TrialChoice::marks : static_cast<TrialChoice>(choose("kind of trial", text, names));
    if (is_mark) settings.trial_mark = text.substr(5);
}

}  // namespace

void AnalysisOptions::add_selection_to(std::vector<Option>& options) {
    options.push_back({"--ranks", "Look at these ranks only, such as 0,4-7", &ranks_, "LIST"});
    options.push_back({"--run", "Which run of a reused folder (default: the latest)", &run_, "NAME"});
    options.push_back(
        {"--steps", "What a step is: auto, explicit, update, forward or none", &steps_, "KIND"});
    options.push_back({"--trials", "What starts a trial: auto, explicit, construction, mark:NAME or none",
                       &trials_, "KIND"});
    options.push_back(
        {"--symbols", "A folder with copies of the job's libraries; may repeat", &symbols_, "DIR"});
}

void AnalysisOptions::add_to(std::vector<Option>& options) {
    options.push_back({"--max-growth", "Once per unit (default: 4KiB/step, 128KiB/trial, 64KiB/second)",
                       &max_growth_, "RATE"});
    options.push_back({"--max-unexplained", "Also gate on growth that has no site, such as 1MB/step",
                       &max_unexplained_, "RATE"});
    options.push_back(
        {"--warm-up", "Leave out the start, such as 50steps, 1trial or 30s", &warm_up_, "SPAN"});
    options.push_back({"--config",
                       "Limits and suppressions (STEPLEAK_CONFIG; default: the nearest stepleak.toml)",
                       &config_, "FILE"});
    options.push_back(
        {"--baseline", "An earlier JSON report: only new or worse findings gate", &baseline_, "FILE"});
    add_selection_to(options);
}

Settings AnalysisOptions::settings() const { return settings_over({}); }

Settings AnalysisOptions::settings_over(const Config& config) const {
    constexpr std::array<std::string_view, 5> step_names = {"auto", "explicit", "update", "forward", "none"};
    Settings settings;
    settings.limits = config.limits;
    for (const auto& [unit, bytes] : one_per_unit(max_growth_, parse_rate))
        settings.limits.overall[unit] = bytes;
    for (const auto& [unit, bytes] : one_per_unit(max_unexplained_, parse_rate))
        settings.limits.unexplained[unit] = bytes;
    settings.warm_up = config.warm_up;
    for (const auto& [unit, span] : one_per_unit(warm_up_, parse_span)) settings.warm_up[unit] = span;
    if (!ranks_.empty()) settings.ranks = parse_ranks(ranks_);
    if (!steps_.empty()) settings.steps = static_cast<StepChoice>(choose("kind of step", steps_, step_names));
    if (!trials_.empty()) parse_trials(trials_, settings);
    settings.run = run_;
    settings.live_files = live_files_;
    settings.one_launch = one_launch_;
    for (const std::string& folder : symbols_) {
        struct stat status{};
        if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))
            throw Error(fmt::format("--symbols {} is not a folder", folder));
    }
    settings.symbol_folders = symbols_;
    return settings;
}

std::string AnalysisOptions::as_arguments() const {
    AnalysisOptions given = *this;
    std::vector<Option> options;
    given.add_to(options);
    std::string text;
    for (const Option& option : options) {
        auto* const* one = std::get_if<std::string*>(&option.target);
        for (const std::string& value :
             one != nullptr ? std::vector{**one} : *std::get<std::vector<std::string>*>(option.target)) {
            if (!value.empty()) text += fmt::format(" {} {}", option.names, shell_word(value));
        }
    }
    return text;
}

void AnalysisOptions::choose_run(const std::string& token, bool one_launch) {
    run_ = token;
    one_launch_ = one_launch;
}

const Policy& AnalysisOptions::policy() const {
    if (!policy_) {
        const std::string config(config_.empty() ? variable("STEPLEAK_CONFIG") : config_);
        policy_ = std::make_shared<const Policy>(load_policy(config, baseline_));
    }
    return *policy_;
}

Report AnalysisOptions::analyze(const std::string& dump) const {
    Report report = measure(dump, settings_over(policy().config));
    forecast_hosts(report);
    apply_policy(policy(), report);
    judge(report);
    return report;
}

int exit_code(Verdict verdict) {
    if (verdict == Verdict::inconclusive) return exit_inconclusive;
    return verdict == Verdict::leak ? exit_leak : exit_clean;
}

}  // namespace stepleak::analyzer
