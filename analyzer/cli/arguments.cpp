// Reads the options that all commands share which open a dump, so that all of them see the same findings.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/spelling.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"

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

Selection Arguments::selection() const {
    Selection selection;
    if (!ranks.empty()) selection.ranks = parse_ranks(ranks);
    if (!steps.empty()) selection.steps = steps;
    if (!trials.empty()) parse_trials(trials, selection);
    selection.run = run;
    for (const std::string& path : symbols) {
        if (std::error_code ignored; !std::filesystem::is_directory(path, ignored))
            throw Error(fmt::format("--symbols {} is not a folder", path));
    }
    selection.symbol_folders = symbols;
    return selection;
}

Limits Arguments::limits_over(Limits limits) const {
    for (const auto& [unit, bytes] : one_per_unit(max_growth, parse_rate)) limits.overall[unit] = bytes;
    for (const auto& [unit, bytes] : one_per_unit(max_unexplained, parse_rate))
        limits.unexplained[unit] = bytes;
    for (const auto& [unit, span] : one_per_unit(warm_up, parse_span)) limits.warm_up[unit] = span;
    return limits;
}

Policy Arguments::read_policy(const std::set<Domain>& domains) const {
    std::vector<std::string_view> names(domains.size());
    std::ranges::transform(domains, names.begin(), &Domain::name);
    Policy policy =
        load_policy(config.empty() ? variable_or("STEPLEAK_CONFIG", "") : config, baseline, names);
    policy.config.limits = limits_over(policy.config.limits);
    return policy;
}

}  // namespace stepleak::analyzer
