#include "cli/analysis_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/spelling.hpp"
#include "cli/output.hpp"
#include "gate/verdict.hpp"
#include "output/words.hpp"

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

void parse_trials(std::string_view text, Selection& selection) {
    constexpr std::array<std::string_view, 5> names = {"auto", "explicit", "construction", "mark:NAME",
                                                       "none"};
    const bool is_mark = text.starts_with("mark:");
    selection.trials =
        is_mark ? TrialChoice::marks : static_cast<TrialChoice>(choose("kind of trial", text, names));
    if (is_mark) selection.trial_mark = text.substr(5);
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

Limits AnalysisOptions::limits_over(Limits limits) const {
    for (const auto& [unit, bytes] : one_per_unit(max_growth_, parse_rate)) limits.overall[unit] = bytes;
    for (const auto& [unit, bytes] : one_per_unit(max_unexplained_, parse_rate))
        limits.unexplained[unit] = bytes;
    for (const auto& [unit, span] : one_per_unit(warm_up_, parse_span)) limits.warm_up[unit] = span;
    return limits;
}

Selection AnalysisOptions::selection() const {
    Selection selection;
    if (!ranks_.empty()) selection.ranks = parse_ranks(ranks_);
    if (!steps_.empty()) selection.steps = steps_;
    if (!trials_.empty()) parse_trials(trials_, selection);
    selection.run = run_;
    selection.live_files = live_files_;
    selection.one_launch = one_launch_;
    for (const std::string& folder : symbols_) {
        if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored))
            throw Error(fmt::format("--symbols {} is not a folder", folder));
    }
    selection.symbol_folders = symbols_;
    return selection;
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

const Policy& AnalysisOptions::policy(const Dump* dump) const {
    if (policy_) return *policy_;
    const std::set<Domain> domains = dump != nullptr ? dump->domains() : built_in_domains();
    std::vector<std::string_view> names(domains.size());
    std::ranges::transform(domains, names.begin(), &Domain::name);
    Policy policy =
        load_policy(config_.empty() ? variable_or("STEPLEAK_CONFIG", "") : config_, baseline_, names);
    policy.config.limits = limits_over(policy.config.limits);
    policy_ = std::make_shared<const Policy>(std::move(policy));
    return *policy_;
}

int exit_code(Verdict verdict) {
    if (verdict == Verdict::inconclusive) return exit_inconclusive;
    return verdict == Verdict::leak ? exit_leak : exit_clean;
}

}  // namespace stepleak::analyzer
