#include "account/job_peaks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "run/roles.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

using Kind = Resource::Kind;

constexpr double least_bytes_of_line = 64 << 10;

struct Tenancy {
    const Member* member = nullptr;
    JobPeak peak;
};

// A compiler or `git` comes and goes from run to run, and not at the job's own peak.
bool counts(const Member& member, std::uint64_t longest_life) {
    const bool works =
        member.role == Role::main || member.role == Role::worker || !name_of(member).target.empty();
    return !member.info.is_run_file() && !member.replaced && !member.restarted &&
           (works || 2 * member.info.duration_ns >= longest_life);
}

LineKey key_of(const Process& process, const SiteHistory& site, FrameId line, Symbolizer& symbolizer) {
    LineKey key{site.pool.domain, "", ""};
    if (line == 0) return key;
    if (const RawFrame& frame = process.frames.at(line); frame.kind == FrameKind::python) {
        key.function = process.string(frame.function);
        key.names = frame.fingerprint != 0
                        ? std::to_string(frame.fingerprint)
                        : fmt::format("{}:{}", base_name(process.string(frame.file)), frame.line);
    } else if (const std::vector<Frame> frames = symbolizer.frames(process, site.stack); !frames.empty()) {
        key.function = blamed_frame(frames)->function;
        key.names = std::to_string(blamed_frame(frames)->line);
    }
    return key;
}

void add_line(std::map<LineKey, LineAtPeak>& lines, const LineKey& key, const LineAtPeak& more) {
    LineAtPeak& line = lines[key];
    const double bytes = line.bytes + more.bytes;
    if (more.bytes_of_site > line.bytes_of_site) line = more;
    line.bytes = bytes;
}

JobPeak summarize(const Dump& dump, std::size_t member, const Process& process, const ResourcePeak& peak) {
    JobPeak summary{peak.of_the_job(), peak.doubt_of_remainder, peak.parts, {}, {}, {}};
    summary.parts.erase(Part::stepleak);
    summary.parts.erase(Part::others);
    if (peak.arrays) {
        for (const ModuleShare& module : peak.arrays->modules)
            summary.modules[module.name] += static_cast<double>(module.bytes);
        for (const std::vector<HeldBytes>* list : {&peak.arrays->models, &peak.arrays->holders}) {
            for (const HeldBytes& held : *list)
                summary.holders[step_labels(held.path)] += static_cast<double>(held.bytes);
        }
    }
    UserLines user_lines(process);
    std::map<std::pair<Domain, FrameId>, LineKey> keys;
    for (const auto& [site, live] : peak.sites) {
        const std::pair line(site->pool.domain, user_lines.line(site->stack));
        if (!keys.contains(line)) keys.emplace(line, key_of(process, *site, line.second, dump.symbolizer()));
        const auto bytes = static_cast<double>(live.bytes);
        add_line(summary.lines, keys.at(line), {bytes, member, site->stack, bytes});
    }
    std::erase_if(summary.lines, [](const auto& entry) { return entry.second.bytes < least_bytes_of_line; });
    return summary;
}

bool is_alive_at(const Member& member, const Member& starting) {
    const ProcessInfo& info = member.info;
    const std::uint64_t end = member.ending
                                  ? std::max(member.ending->at_ns, info.monotonic_ns + info.duration_ns)
                                  : info.monotonic_ns + info.duration_ns;
    return info.host == starting.info.host && info.monotonic_ns <= starting.info.monotonic_ns &&
           starting.info.monotonic_ns <= end;
}

JobPeak fullest_together(const std::vector<Tenancy>& tenancies, bool is_shared) {
    const auto counts_with = [&](const Tenancy& one, const Tenancy& starting) {
        return &one == &starting || (is_shared && is_alive_at(*one.member, *starting.member));
    };
    const Tenancy* best = tenancies.data();
    double most = 0;
    for (const Tenancy& starting : tenancies) {
        double total = 0;
        for (const Tenancy& one : tenancies) total += counts_with(one, starting) ? one.peak.total : 0;
        if (total > std::exchange(most, std::max(most, total))) best = &starting;
    }
    JobPeak sum;
    for (const Tenancy& one : tenancies) {
        if (counts_with(one, *best)) sum.add(one.peak);
    }
    return sum;
}

}  // namespace

void JobPeak::add(const JobPeak& other) {
    total += other.total;
    doubt_of_remainder += other.doubt_of_remainder;
    for (const auto& [part, amount] : other.parts) parts[part] += amount;
    for (const auto& [name, bytes] : other.modules) modules[name] += bytes;
    for (const auto& [path, bytes] : other.holders) holders[path] += bytes;
    for (const auto& [key, line] : other.lines) add_line(lines, key, line);
}

std::map<Kind, JobPeak> find_job_peaks(const Dump& dump) {
    const std::vector<Member>& members = dump.members();
    std::uint64_t longest_life = 0;
    for (const Member& member : members) longest_life = std::max(longest_life, member.info.duration_ns);
    const auto read = [&](std::size_t index) {
        std::vector<std::pair<Kind, Tenancy>> found;
        if (!counts(members[index], longest_life)) return found;
        const Process process = dump.load(members[index]);
        if (process.snapshots.empty()) return found;
        const Timeline timeline = make_timeline(process, dump.selection());
        const Scales scales(process, timeline, {});
        for (const ResourcePeak& peak : find_resource_peaks({process, timeline, scales}, PeakOf::need))
            found.emplace_back(peak.resource.kind,
                               Tenancy{&members[index], summarize(dump, index, process, peak)});
        return found;
    };
    std::map<Kind, std::vector<Tenancy>> by_kind;
    Progress progress("finding the peaks of process", members.size());
    for_each_in_order(members.size(), dump.threads(), read, [&](std::vector<std::pair<Kind, Tenancy>> found) {
        progress.advance();
        for (auto& [kind, tenancy] : found) by_kind[kind].push_back(std::move(tenancy));
    });
    std::map<Kind, JobPeak> peaks;
    for (const auto& [kind, tenancies] : by_kind)
        peaks[kind] = fullest_together(tenancies, kind != Kind::device_memory && kind != Kind::descriptors);
    return peaks;
}

}  // namespace stepleak::analyzer
