#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "output/accounts_text.hpp"
#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_growers = 5;
constexpr std::size_t spark_width = 32;

struct DomainState {
    double bytes = 0;
    const Curve* fullest = nullptr;  // The history of the process that has the most.
};

struct Sizes {
    std::vector<ProcessName> names;
    std::map<Domain, DomainState> domains;

    void add(const ProcessSummary& process) {
        names.push_back(process.name);
        for (const auto& [domain, curve] : process.curves) {
            if (curve.empty()) continue;
            DomainState& state = domains[domain];
            state.bytes += curve.back().bytes;
            if (state.fullest == nullptr || curve.back().bytes > state.fullest->back().bytes)
                state.fullest = &curve;
        }
    }
};

// The main processes, and then the workers and any other children that grow. A forked child counts its
// parent's heap as its own, so the two are not summed.
std::vector<Sizes> sizes_of(const Report& report) {
    std::set<std::size_t> growing;
    for (const Finding& finding : report.findings) {
        for (const Share& share : finding.shares) growing.insert(share.process);
    }
    std::vector<Sizes> groups(2);
    for (std::size_t index = 0; index < report.processes.size(); ++index) {
        const ProcessSummary& process = report.processes[index];
        if (process.curves.empty() || (process.role == Role::helper && !growing.contains(index))) continue;
        groups[process.role == Role::main ? 0 : 1].add(process);
    }
    std::erase_if(groups, [](const Sizes& sizes) { return sizes.domains.empty(); });
    return groups;
}

// It may be warm-up, until the run is long enough for a verdict.
std::string_view provisional_mark(const Finding& finding, const Report& report) {
    return finding.as<Breach>() != nullptr || report.sensitivity.contains(finding.unit) ? ""
                                                                                        : " (provisional)";
}

std::string position_in_words(const Report& report) {
    const auto mains = std::ranges::count(report.processes, Role::main, &ProcessSummary::role);
    if (mains == 0) return "starting";
    const ProcessSummary& first = report.processes.front();
    std::string text;
    if (first.steps > 0) text += fmt::format("step {}, ", count_in_words(first.steps, ""));
    if (first.trials > 1) text += fmt::format("trial {}, ", first.trials);
    text += fmt::format("{:.0f} s", first.seconds);
    return mains == 1 ? text : fmt::format("{}, {}", text, count_in_words(mains, "process"));
}

std::string place_of(const Finding& finding) {
    const Frame* frame = blamed_frame(finding);
    return frame == nullptr ? summary_in_words(finding) : label_of(*frame);
}

std::string_view why_no_growers(const Report& report) {
    return report.sensitivity.empty() ? "too early to judge growth" : "nothing keeps growing";
}

}  // namespace

std::string render_watch_screen(const Report& report, Terminal terminal) {
    Screen screen(terminal);
    screen.put(report.dump, Style::bold).line("  " + position_in_words(report));
    for (const auto& [names, domains] : sizes_of(report)) {
        screen.end_line();
        if (const std::string children = children_in_words(names); !children.empty())
            screen.line(children, Style::bold);
        for (const auto& [domain, state] : domains) {
            screen.put(fmt::format("  {:<16}{:>10}  ", domain.memory_words(), size_in_words(state.bytes)));
            screen.line(sparkline(*state.fullest, spark_width), Style::dim);
        }
    }
    screen.end_line().line("Top growers", Style::bold);
    if (report.findings.empty()) screen.line(fmt::format("  {}", why_no_growers(report)), Style::dim);
    for (const Finding& finding : first_of(report.findings, max_growers)) {
        const std::string rate =
            finding.as<Breach>() != nullptr ? "over a ceiling" : amount_in_words(finding);
        screen.put(fmt::format("  {:>18}", rate), finding.gating ? Style::red : Style::plain);
        screen.put("  " + place_of(finding));
        if (const std::string children = children_with(finding, report); !children.empty())
            screen.put(" (" + children + ')');
        screen.put("  [" + finding.id + ']', Style::dim)
            .line(provisional_mark(finding, report), Style::yellow);
    }
    if (const std::string forecast = forecast_in_words(report); !forecast.empty())
        screen.end_line().line(forecast, Style::yellow);
    return screen.text();
}

std::string render_watch_line(const Report& report) {
    std::string line = position_in_words(report);
    for (const auto& [names, domains] : sizes_of(report)) {
        const std::string children = children_in_words(names);
        std::string separator = children.empty() ? " | " : " | " + children + ": ";
        for (const auto& [domain, state] : domains)
            line += fmt::format("{}{} {}", std::exchange(separator, ", "), domain.name(),
                                size_in_words(state.bytes));
    }
    if (report.findings.empty()) {
        line += fmt::format(" | {}", why_no_growers(report));
    } else {
        const Finding& top = report.findings.front();
        line += fmt::format(" | {} at {}{}", growth_phrase(top, report), place_of(top),
                            provisional_mark(top, report));
    }
    if (const std::string forecast = forecast_in_words(report); !forecast.empty()) line += " | " + forecast;
    return printable(line) + '\n';
}

std::string render_watch_end(const Report& report, RenderOptions options) {
    options.brief = true;
    return "\nThe job has ended.\n" + render_text(report, options);
}

}  // namespace stepleak::analyzer
