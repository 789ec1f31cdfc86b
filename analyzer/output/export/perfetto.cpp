// Track events. The field numbers are those of Perfetto's perfetto_trace.proto.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "output/export/data.hpp"
#include "output/export/protobuf.hpp"

namespace stepleak::analyzer {
namespace {

namespace in_trace {
enum : unsigned { packet = 1 };
}
namespace in_packet {
enum : unsigned { timestamp = 8, sequence = 10, event = 11, track = 60 };
}
namespace in_track {
enum : unsigned { id = 1, name = 2, parent = 5, counter = 8 };
}
namespace in_counter {
enum : unsigned { unit = 3 };
}
namespace in_event {
enum : unsigned { type = 9, track = 11, name = 23, value = 30 };
}

enum EventType : std::uint8_t { slice_begin = 1, slice_end, instant, counter };
constexpr unsigned unit_bytes = 3;

using Track = std::uint64_t;

class TraceWriter {
public:
    // A plain track, since Perfetto would merge process tracks with the same pid on two hosts.
    void add(const History& history) {
        const ProcessInfo& info = history.process.info;
        const auto& rank = history.member.rank;
        const Track group =
            add_track(fmt::format("{}{}, pid {} on {}", rank ? fmt::format("rank {} ", *rank) : "",
                                  name_of(history.member.role), info.pid, info.host),
                      0, false);
        times_.clear();
        for (const Snapshot& snapshot : history.process.snapshots)
            times_.push_back(history.start_ns + snapshot.time_ns);

        if (history.member.role == Role::main) add_steps(history.timeline, group);
        add_trials(history.timeline.trial_starts, group);
        add_marks(history.process, group);
        for (const auto& [domain, bytes] : history.domains)
            add_counter(domain.name(), {bytes.begin(), bytes.end()}, group);
        add_counter("resident", history.resident, group);
    }

    std::string& bytes() { return trace_.bytes(); }

private:
    Track add_track(std::string_view name, Track parent, bool is_counter) {
        Message track;
        track.number(in_track::id, ++last_track_).text(in_track::name, printable(name));
        if (parent != 0) track.number(in_track::parent, parent);
        if (is_counter) track.message(in_track::counter, Message().number(in_counter::unit, unit_bytes));
        trace_.message(in_trace::packet,
                       Message().number(in_packet::sequence, 1).message(in_packet::track, track));
        return last_track_;
    }

    void add_event(Track track, EventType type, SnapshotIndex snapshot, Message event = {}) {
        event.number(in_event::type, type).number(in_event::track, track);
        Message packet;
        packet.number(in_packet::timestamp, times_[snapshot]).number(in_packet::sequence, 1);
        trace_.message(in_trace::packet, packet.message(in_packet::event, event));
    }

    void add_slice(Track track, std::string_view name, SnapshotIndex first, SnapshotIndex last) {
        add_event(track, slice_begin, first, Message().text(in_event::name, name));
        add_event(track, slice_end, last);
    }

    // Only a step's end is recorded. The first starts with the snapshot before that.
    void add_steps(const Timeline& timeline, Track group) {
        if (timeline.steps.empty()) return;
        const Track track = add_track("steps", group, false);
        Tick before{std::max(timeline.steps.front().snapshot, 1U) - 1, timeline.steps.front().position - 1};
        for (const Tick& step : timeline.steps) {
            const double first = before.position + 1;
            add_slice(track,
                      first < step.position ? fmt::format("steps {:.0f} to {:.0f}", first, step.position)
                                            : fmt::format("step {:.0f}", step.position),
                      before.snapshot, step.snapshot);
            before = step;
        }
    }

    void add_trials(const Axis& starts, Track group) {
        const Track track = starts.empty() ? 0 : add_track("trials", group, false);
        for (std::size_t trial = 0; trial < starts.size(); ++trial) {
            const SnapshotIndex end =
                trial + 1 < starts.size() ? starts[trial + 1].snapshot : times_.size() - 1;
            add_slice(track, fmt::format("trial {:.0f}", starts[trial].position), starts[trial].snapshot,
                      end);
        }
    }

    void add_marks(const Process& process, Track group) {
        Track track = 0;
        for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
            const Snapshot& snapshot = process.snapshots[index];
            constexpr std::array shown = {Boundary::mark, Boundary::request, Boundary::out_of_memory,
                                          Boundary::exit};
            if (std::ranges::count(shown, snapshot.boundary) == 0) continue;
            if (track == 0) track = add_track("marks", group, false);
            const std::string_view name =
                snapshot.label.empty() ? boundary_name(process, snapshot) : snapshot.label;
            add_event(track, instant, index, Message().text(in_event::name, printable(name)));
        }
    }

    void add_counter(std::string_view name, const std::vector<std::optional<std::int64_t>>& values,
                     Track group) {
        Track track = 0;
        for (SnapshotIndex index = 0; index < values.size(); ++index) {
            if (!values[index] || (index > 0 && values[index] == values[index - 1])) continue;
            if (track == 0) track = add_track(name, group, true);
            add_event(track, counter, index, Message().number(in_event::value, *values[index]));
        }
    }

    Message trace_;
    Track last_track_ = 0;
    std::vector<std::uint64_t> times_;  // Of the current process's snapshots.
};

Exported export_perfetto(const ExportRequest& request) {
    TraceWriter writer;
    auto warnings = visit_histories(request.dump, [&](const History& history) { writer.add(history); });
    return {std::move(writer.bytes()), std::move(warnings)};
}

const ExportFormat perfetto("perfetto", {".pftrace", ".perfetto"},
                            {.run = export_perfetto, .is_binary = true});

}  // namespace
}  // namespace stepleak::analyzer
