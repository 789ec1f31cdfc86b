#include "output/export/data.hpp"

#include <algorithm>
#include <array>

#include "base/progress.hpp"
#include "records/fields.hpp"
#include "run/moments.hpp"

namespace stepleak::analyzer {
namespace {

void add_memory(History& history) {
    const Process& process = history.process;
    for (const SiteHistory& site : process.sites) history.domains.try_emplace(site.pool.domain);
    for (auto& entry : history.domains)
        entry.second =
            live_bytes(process, [&](const SiteHistory& site) { return site.pool.domain == entry.first; });
    history.resident.resize(process.snapshots.size());

    for (const Reading& reading : process.gauges.readings(Gauge::resident_bytes))
        history.resident.at(reading.snapshot) = reading.value;
}

}  // namespace

Profile make_profile(const ExportRequest& request) {
    Profile profile;
    const auto add = [&](const Process& process, std::span<const Gain> gains) {
        StackPlanter planter(process, request.dump.symbolizer(), profile.tree);
        for (const auto& [site, gain] : gains) {
            Live& sum = profile.samples[{site->pool.domain, planter.plant(site->stack)}];
            add_saturating(sum.bytes, gain.bytes);
            add_saturating(sum.blocks, gain.blocks);
        }
    };
    profile.warnings = visit_gains(request.dump, request.from, request.to, add);
    return profile;
}

Remarks visit_histories(const Dump& dump, const std::function<void(const History&)>& visit) {
    const Run& run = dump.run();
    Remarks warnings = run.gaps;
    append(warnings, run.warnings);
    std::uint64_t first_ns = UINT64_MAX;
    for (const Member& member : run.members) first_ns = std::min(first_ns, member.info.wall_clock_ns);

    std::map<std::size_t, StepClock> clocks;
    Progress progress("exporting process", run.members.size());
    for (std::size_t index = 0; index < run.members.size(); ++index, progress.advance()) {
        const Member& member = run.members[index];
        const bool is_main = member.role == Role::main && !member.restarted;
        if (!is_main && (member.role != Role::worker || !member.main || !clocks.contains(*member.main)))
            continue;
        const Process process = dump.load(member);
        if (process.info.damage.is_any())
            warnings.emplace_back(remark::DamagedFile{process.info.path, process.info.damage});
        if (process.snapshots.empty()) continue;

        History history{member, process, {}, {}, {}, member.info.wall_clock_ns - first_ns};
        history.timeline = is_main ? make_timeline(process, dump.selection())
                                   : follow_steps(process, clocks.at(*member.main));
        if (is_main) clocks[index] = step_clock(process, history.timeline);
        add_memory(history);
        visit(history);
    }
    if (clocks.empty()) throw dump.lacks_job();
    return warnings;
}

std::string_view boundary_name(const Process& process, const Snapshot& snapshot) {
    constexpr std::array<std::string_view, format::boundary_count> names = {
        "time", "step", "construction", "explicit_trial", "mark", "request", "out_of_memory", "exit"};
    if (const auto kind = process.info.step_kinds.find(snapshot.step_kind);
        kind != process.info.step_kinds.end())
        return kind->second.role == StepRole::declared ? std::string_view("explicit_step")
                                                       : kind->second.name;
    const auto index = static_cast<std::size_t>(snapshot.boundary);
    return index < names.size() ? names.at(index) : "unknown";
}

}  // namespace stepleak::analyzer
