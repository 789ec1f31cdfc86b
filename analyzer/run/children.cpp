#include "run/children.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

// Less than both of these is no more than an interpreter takes to start.
constexpr double least_processor_seconds = 0.25;
constexpr double least_touched_bytes = 64e6;
// A child that takes less of its parent's life is a helper, such as an encoder that runs once per episode.
constexpr double least_share_of_life = 0.2;
constexpr double busy_seconds = 1;
constexpr std::uint64_t least_readings = 8;

double seconds_of(std::uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

double family_seconds(const ProcessInfo& info) {
    return seconds_of(info.number_property("cpu_ms").value_or(0)) +
           seconds_of(info.number_property("children_cpu_ms").value_or(0));
}

// Whether its memory is a series on the axis by which its parent is judged, up to its last real work.
bool was_measured(const ProcessInfo& parent, const Child& child) {
    if (parent.count(Boundary::step) < min_steps)
        return child.readings >= least_readings && life_of(child) >= min_seconds;
    const double during = seconds_of(child.processor_ms_at_last_step);
    const double after = seconds_of(child.processor_ms) - during;
    return child.readings_at_steps >= least_readings && after <= std::max(during, busy_seconds);
}

bool did_real_work(const Sighting& sighting, const Relatives& relatives) {
    const Child& child = *sighting.child;
    double busy = seconds_of(child.processor_ms);
    if (busy < least_processor_seconds && static_cast<double>(child.touched_bytes) < least_touched_bytes)
        return false;
    // A static launcher passes LD_PRELOAD on, and is told the work of those whom it starts.
    if (const double recorded = relatives.seconds_of_orphans(sighting); recorded > 0) {
        busy -= recorded;
        if (busy < std::max(recorded, least_processor_seconds)) return false;
    }
    const double life = life_of(child);
    const double parents_life = seconds(std::max(sighting.parent->duration_ns, child.seen_ns));
    const bool runs_job_code = child.program.starts_with("python");
    return life >= least_share_of_life * parents_life ||
           (busy >= busy_seconds && (runs_job_code || life >= min_seconds));
}

// A process that exits writes an end record, unless it has called exec and left the shim behind. A few
// readings prove nothing, since a file is also closed while a process starts or dies.
bool left_its_file(const Child& child, const Member& file) {
    if (file.info.ended) return false;
    return child.readings >= least_readings ||
           (child.wait_status && WIFEXITED(*child.wait_status) &&
            seconds_of(child.processor_ms) > 2 * family_seconds(file.info));
}

}  // namespace

double life_of(const Child& child) { return seconds(child.seen_ns - child.start_ns); }

Relatives::Relatives(std::span<const Member> members) {
    for (const Member& member : members) {
        const ProcessInfo& info = member.info;
        files_.emplace(Key{info.host, info.pid}, &member);
        files_by_parent_.emplace(Key{info.host, info.parent_pid}, &member);
        if (!member.parent && !member.replaced) orphans_.push_back(&member);
        for (const auto& [key, child] : info.children) {
            if (child.wait_status) ends_.emplace(Key{info.host, child.pid}, Sighting{&info, &child});
        }
    }
}

const Sighting* Relatives::end_of(const ProcessInfo& info) const {
    // Pids are used again, so it is the first end after its start.
    const Sighting* first = nullptr;
    for (auto [entry, end] = ends_.equal_range({info.host, info.pid}); entry != end; ++entry) {
        const Sighting& sighting = entry->second;
        if (sighting.parent->pid == info.parent_pid && sighting.parent->run == info.run &&
            sighting.seen_at_ns() >= info.monotonic_ns &&
            (first == nullptr || sighting.seen_at_ns() < first->seen_at_ns()))
            first = &sighting;
    }
    return first;
}

const Member* Relatives::file_of(const Sighting& sighting) const {
    const ProcessInfo& parent = *sighting.parent;
    const Child& child = *sighting.child;
    const bool has_pid = child.pid != 0;
    const Member* found = nullptr;
    auto [entry, end] = has_pid ? files_.equal_range({parent.host, child.pid})
                                : files_by_parent_.equal_range({parent.host, parent.pid});
    for (; entry != end; ++entry) {
        const ProcessInfo& info = entry->second->info;
        const bool is_too_late = child.wait_status && info.monotonic_ns > sighting.seen_at_ns();
        // A process keeps its children when it calls exec, so they may be older than its file.
        const bool is_too_early = has_pid ? info.monotonic_ns < parent.monotonic_ns && child.start_ns != 0
                                          : info.monotonic_ns < sighting.started_at_ns();
        if (is_too_late || is_too_early) continue;
        if (has_pid || found == nullptr || found->info.pid == info.pid) found = entry->second;
    }
    if (found != nullptr) return found;
    // In a namespace of its own, a child knows itself by another pid.
    for (std::tie(entry, end) = files_.equal_range({parent.host, 1}); entry != end; ++entry) {
        const std::uint64_t start = entry->second->info.monotonic_ns;
        if (start >= sighting.started_at_ns() && start <= sighting.seen_at_ns() &&
            start > parent.monotonic_ns)
            found = entry->second;
    }
    return found;
}

double Relatives::seconds_of_orphans(const Sighting& sighting) const {
    double sum = 0;
    for (const Member* orphan : orphans_) {
        const ProcessInfo& info = orphan->info;
        if (&info != sighting.parent && info.host == sighting.parent->host &&
            info.run == sighting.parent->run && info.monotonic_ns >= sighting.started_at_ns() &&
            info.monotonic_ns <= sighting.seen_at_ns())
            sum += family_seconds(info);
    }
    return sum;
}

void find_absent_children(std::vector<Member>& members) {
    const Relatives relatives(members);
    for (Member& member : members) {
        for (const auto& entry : member.info.children) {
            const Child& child = entry.second;
            const Sighting sighting{&member.info, &child};
            const Member* file = relatives.file_of(sighting);
            if (file == nullptr && child.has_file) {
                member.missing_children.push_back(child);
            } else if ((file == nullptr || left_its_file(child, *file)) &&
                       !was_measured(member.info, child) && did_real_work(sighting, relatives)) {
                member.unrecorded_children.push_back(child);
            }
        }
    }
}

}  // namespace stepleak::analyzer
