// What one file of a dump says, as plain data. Every id in a loaded Process is defined, and no stack loops.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/id_map.hpp"
#include "records/file.hpp"
#include "records/pools.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {

using format::Boundary;

using format::FrameKind;
using format::Gauge;
using format::StepRole;

// Ids are the file's own, and 0 means none.
using ModuleId = std::uint32_t;
using StringId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
using SiteId = std::uint32_t;
using StepKindId = std::uint32_t;

// A position in Process::snapshots. Sequence numbers have gaps, and positions do not.
using SnapshotIndex = std::uint32_t;

struct Snapshot {
    std::uint32_t sequence = 0;
    Boundary boundary{};
    format::Coverage coverage{};
    StepKindId step_kind = 0;
    std::uint64_t number = 0;
    std::uint64_t time_ns = 0;  // Since the process record.
    std::string label;
};

struct StepKind {
    StepKindId id = 0;
    std::string name;
    StepRole role{};
    std::uint32_t priority = 0;
    std::string words;
    std::uint64_t count = 0;  // The highest number of its steps.
};

struct Trial {
    std::uint32_t sequence = 0;
    std::string what;
};

struct Problem {
    format::Severity severity{};
    std::string message;
};

// What a parent has seen of a process that it started. Times are since the parent's process record.
struct Child {
    std::uint32_t pid = 0;  // 0 for the shell of system().
    std::uint64_t start_ns = 0;
    std::uint64_t seen_ns = 0;       // When it ended, or was last seen.
    std::optional<int> wait_status;  // As waitpid() gives it.
    bool has_file = false;           // It was seen to write to the dump.
    std::string program;
    bool was_killed_by_parent = false;

    // With those of the children that it has waited for.
    std::uint64_t processor_ms = 0;
    std::uint64_t touched_bytes = 0;

    // How often its parent read its memory, while it had no file.
    std::uint64_t readings = 0;
    std::uint64_t readings_at_steps = 0;
    std::uint64_t processor_ms_at_last_step = 0;
};

// The small facts about a process, which are cheap to hold for a thousand files at once.
struct ProcessInfo {
    std::string path;
    std::uint64_t file_size = 0;
    std::uint32_t pid = 0;
    std::uint32_t parent_pid = 0;
    std::uint64_t start_ticks = 0;
    format::Origin origin{};
    bool exact = false;
    std::uint64_t wall_clock_ns = 0;
    std::uint64_t monotonic_ns = 0;
    std::string host;
    std::string run;
    std::string executable;
    std::vector<std::string> arguments;

    std::map<std::string, std::string, std::less<>> properties;
    std::vector<std::string> library_paths;
    std::map<std::string, std::string> versions;  // Of the packages that it has imported.
    // By the file name of a notebook's cell: its name, and then its lines.
    std::map<std::string, std::vector<std::string>, std::less<>> cells;
    std::vector<Problem> problems;
    std::map<std::pair<std::uint32_t, std::uint64_t>, Child> children;  // By pid and start.

    std::vector<Domain> domains;  // Of memory.
    std::map<StepKindId, StepKind> step_kinds;
    std::map<Boundary, std::uint64_t> boundary_counts;  // The highest number of each kind.
    std::uint64_t trial_records = 0;
    std::uint64_t duration_ns = 0;                           // Up to the last snapshot.
    std::map<std::uint64_t, std::uint64_t> processor_times;  // Each `cpu_ms`, by the time of its snapshot.
    bool ended = false;
    std::optional<int> exit_status;
    Damage damage;
    bool died_writing = false;  // Its file ends inside a record, and that is no damage.

    // Empty where the key is absent.
    [[nodiscard]] std::string_view property(std::string_view key) const;
    [[nodiscard]] std::optional<int> number_property(std::string_view key) const;
    [[nodiscard]] std::uint64_t count(Boundary boundary) const;
    [[nodiscard]] bool has_stopped_recording() const;

    // Whether `stepleak run` wrote it about its job, which is its one child.
    [[nodiscard]] bool is_run_file() const { return property("role") == "run"; }

    // Whether it ran before its recording began.
    [[nodiscard]] bool was_attached() const { return !property("attached").empty(); }

    // A kind in this role of which it has taken steps, or null.
    [[nodiscard]] const StepKind* steps_as(StepRole role) const;
};

struct Module {
    std::string path;
    std::string build_id;  // Raw bytes.
    std::uint64_t file_size = 0;
    std::uint64_t modified_s = 0;
};

struct RawFrame {
    FrameKind kind{};
    ModuleId module = 0;  // Native frames.
    std::uint64_t address = 0;
    StringId function = 0;  // A native frame's is its symbol, if the shim has looked that up.
    StringId file = 0;      // Python frames.
    std::uint32_t line = 0;
    std::uint32_t fingerprint = 0;
};

struct StackNode {
    StackId outer = 0;
    FrameId frame = 0;
    std::uint32_t depth = 0;
};

struct Live {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
};

struct Change {
    SnapshotIndex snapshot = 0;
    Live live;
};

struct SiteHistory {
    SiteId id = 0;
    Pool pool;
    Contents recorded_as{};       // Differs where a rule has moved the site to a library's pool.
    StackId stack = 0;            // 0 in the untraced site.
    std::vector<Change> changes;  // By ascending snapshot.

    [[nodiscard]] Live at(SnapshotIndex snapshot) const;
};

using LiveBySite = std::map<SiteId, Live>;
using Censuses = std::map<SnapshotIndex, LiveBySite>;  // A figure for each site, taken now and then.
using Place = std::optional<int>;                      // A device, or the host.

struct Reading {
    SnapshotIndex snapshot = 0;
    std::int64_t value = 0;
};

// What the usage records say.
struct Gauges {
    std::map<std::pair<Gauge, Place>, std::vector<Reading>> all;  // Each by ascending snapshot.

    [[nodiscard]] std::span<const Reading> readings(Gauge gauge, Place place = {}) const;

    // The last value at or before the snapshot.
    [[nodiscard]] std::optional<std::int64_t> at(Gauge gauge, Place place, SnapshotIndex snapshot) const;

    // The highest value after `first` and up to `last`, or 0.
    [[nodiscard]] std::int64_t highest(Gauge gauge, Place place, SnapshotIndex first,
                                       SnapshotIndex last) const;

    [[nodiscard]] std::vector<int> devices() const;
};

struct PeakRecord {
    std::uint32_t sequence = 0;
    std::int64_t bytes = 0;
    std::vector<std::pair<SiteId, Live>> sites;  // Without the smallest.
    bool is_own = true;  // False for a pool's part in a peak of several, which format 1 has.
};

// A request for device or pinned memory that failed. A figure that is not known is 0.
struct FailedRequest {
    std::uint32_t sequence = 0;
    Place device;
    SiteId site = 0;
    std::int64_t requested = 0;
    std::int64_t live = 0;
    std::int64_t unused = 0;  // In the caches, with the fragmented bytes.
    std::int64_t fragmented = 0;
    std::int64_t free = 0;
    std::int64_t total = 0;
    std::int64_t own = 0;  // The process's share of the device.
};

struct CommunicatorRecord {
    format::CommunicatorEvent event{};
    SiteId site = 0;
    SnapshotIndex snapshot = 0;  // The first that follows it.
};

// An object whose reference count rose for good while one line ran.
struct LostReference {
    std::string type;  // Of one that has no site.
    SiteId birth = 0;
    SiteId line = 0;                // Its stack has only Python's frames.
    std::vector<SiteId> witnesses;  // What was allocated meanwhile.
};

// An object graph that was written to its end. It is large, so it stays in the file until it is needed.
struct StoredGraph {
    std::uint32_t sequence = 0;
    SnapshotIndex snapshot = 0;
    std::vector<Pack::Extent> parts;
};

// What a site's live arrays were, in bytes.
struct SiteArrays {
    std::array<std::int64_t, format::tensor_role_count> by_role{};
    std::int64_t largest_gradient = 0;
    std::int64_t lasting = 0;  // It has no role, and is older than the step.
};

struct ArrayCensus {
    SnapshotIndex snapshot = 0;
    SiteId first_in_module = 0;        // Sites with lower ids are of the set-up.
    std::int64_t bytes_elsewhere = 0;  // Of tensors with a role, outside the pools of arrays.
    std::map<SiteId, SiteArrays> sites;
};

struct ModuleName {
    std::string model;  // The class of the outermost module.
    std::string path;   // "layers.*.mlp"
    std::string type;
    std::uint64_t repeats = 1;

    auto operator<=>(const ModuleName&) const = default;
};

// How a pool rose and fell in one step: its bytes after each new array, and at the end.
struct StepCourse {
    SnapshotIndex end = 0;
    Pool pool;
    std::int64_t bytes_at_end = 0;
    std::vector<std::pair<SiteId, std::int64_t>> heights;
};

struct Process {
    ProcessInfo info;
    std::unordered_map<ModuleId, Module> modules;
    std::unordered_map<StringId, std::string> strings;
    std::unordered_map<FrameId, RawFrame> frames;
    IdMap<StackNode> stacks;
    std::vector<SiteHistory> sites;       // Of memory.
    std::vector<SiteHistory> item_sites;  // Of the resources that are counted. site() does not find them.
    IdMap<std::uint32_t> site_positions;
    std::vector<Snapshot> snapshots;  // By ascending sequence number and time.
    std::vector<Trial> trials;
    Gauges gauges;
    std::map<Pool, PeakRecord> peaks;         // The last of each.
    std::map<Pool, PeakRecord> tensor_peaks;  // Their `bytes` are without workspaces, but not their sites.
    std::set<SiteId> workspaces;              // Sites in a pool of tensors whose blocks only kernels use.
    std::map<Pool, std::int64_t> host_peak;   // When the host's pools had the most together,
    SnapshotIndex before_host_peak = 0;       // which was after this.
    std::int64_t domain_peak = 0;             // The most that one domain held at once on several devices.
    Censuses spares;                          // The part of each site that Python kept for reuse.
    std::map<Place, Censuses> pinned;         // The free space that its blocks keep from being returned.
    Censuses untouched;                       // The part that is not resident.
    LiveBySite copied;  // The pages that this forked child has copied, by the sites of its parent.
    std::optional<FailedRequest> failed_request;  // The last.
    std::uint64_t failed_requests = 0;
    std::vector<CommunicatorRecord> communicators;
    std::vector<LostReference> lost_references;
    std::vector<StoredGraph> graphs;    // Oldest first.
    std::vector<StoredGraph> sketches;  // Graphs of no more than the ways to arrays.
    std::vector<ArrayCensus> array_censuses;
    std::map<SiteId, std::map<ModuleName, std::int64_t>> bytes_by_module;  // Of each site's first arrays.
    std::optional<StepCourse> highest_step;
    std::shared_ptr<const DumpFile> file;

    // Null or empty for an id that the file does not define.
    [[nodiscard]] const SiteHistory* site(SiteId id) const;
    [[nodiscard]] std::string_view string(StringId id) const;

    // Innermost first.
    [[nodiscard]] std::vector<FrameId> frames_of(StackId stack) const;

    // The last snapshot whose sequence number is not above this one.
    [[nodiscard]] std::optional<SnapshotIndex> snapshot_at(std::uint32_t sequence) const;

    // Whether the snapshot is a step of a kind in this role.
    [[nodiscard]] bool is_step_as(StepRole role, SnapshotIndex snapshot) const;
};

// The live bytes of the chosen sites, for each snapshot.
std::vector<std::int64_t> live_bytes(const Process& process,
                                     const std::function<bool(const SiteHistory&)>& choose);

}  // namespace stepleak::analyzer
