#include "export/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "accounts/records.hpp"
#include "accounts/totals.hpp"
#include "dump/progress.hpp"

namespace stepleak::analyzer {
namespace {

void add_memory(History& history) {
    const Process& process = history.process;
    for (const SiteHistory& site : process.sites) history.domains.try_emplace(site.domain);
    for (auto& entry : history.domains)
        entry.second =
            live_bytes(process, [&](const SiteHistory& site) { return site.domain == entry.first; });
    history.resident.resize(process.snapshots.size());
    const Gauges gauges(process);
    for (const Reading& reading : gauges.readings(Gauge::resident_bytes))
        history.resident.at(reading.snapshot) = reading.value;
}

}  // namespace

std::vector<std::string> visit_histories(const ExportRequest& request,
                                         const std::function<void(const History&)>& visit) {
    const Run run = open_run(request.dump, request.settings);
    std::vector<std::string> warnings = run.gaps;
    warnings.insert(warnings.end(), run.warnings.begin(), run.warnings.end());
    std::uint64_t first_ns = UINT64_MAX;
    for (const Member& member : run.members) first_ns = std::min(first_ns, member.info.wall_clock_ns);

    std::map<std::size_t, StepClock> clocks;
    Progress progress("exporting process", run.members.size());
    for (std::size_t index = 0; index < run.members.size(); ++index, progress.advance()) {
        const Member& member = run.members[index];
        const bool is_main = member.role == Role::main;
        if (!is_main && (member.role != Role::worker || !member.main || !clocks.contains(*member.main)))
            continue;
        const Process process = load_process(member.info.path);
        if (process.info.damage.has_holes() || process.info.damage.truncated)
            warnings.push_back(fmt::format("only the intact records of {} were used", process.info.path));
        if (process.snapshots.empty()) continue;

        History history{member, process, {}, {}, {}, member.info.wall_clock_ns - first_ns};
        history.timeline = is_main ? make_timeline(process, request.settings)
                                   : follow_steps(process, clocks.at(*member.main));
        if (is_main) clocks[index] = step_clock(process, history.timeline);
        add_memory(history);
        visit(history);
    }
    if (clocks.empty())
        throw Error(run.gaps.empty() ? "no snapshot of a job was recorded" : run.gaps.front());
    return warnings;
}

std::string_view name_of(Boundary boundary) {
    constexpr std::array<std::string_view, format::boundary_count> names = {
        "time",           "explicit_step", "update",  "forward",       "batch", "construction",
        "explicit_trial", "mark",          "request", "out_of_memory", "exit"};
    const auto index = static_cast<std::size_t>(boundary);
    return index < names.size() ? names.at(index) : "unknown";
}

}  // namespace stepleak::analyzer
