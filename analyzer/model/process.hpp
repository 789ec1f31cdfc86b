// What one file of a dump says, as plain data. Every id in a loaded Process is defined, and no stack loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dump/reader.hpp"
#include "model/id_map.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {

using format::Boundary;
using format::Domain;
using format::FrameKind;

// Ids are the file's own, and 0 means none.
using ModuleId = std::uint32_t;
using StringId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
using SiteId = std::uint32_t;

// A position in Process::snapshots. Sequence numbers have gaps, and positions do not.
using SnapshotIndex = std::uint32_t;

struct Snapshot {
    std::uint32_t sequence = 0;
    Boundary boundary{};
    format::Coverage coverage{};
    std::uint64_t number = 0;
    std::uint64_t time_ns = 0;  // Since the process record.
    std::string label;
};

struct Trial {
    std::uint32_t sequence = 0;
    std::string what;
};

struct Problem {
    format::Severity severity{};
    std::string message;
};

// The small facts about a process, which are cheap to hold for a thousand files at once.
struct ProcessInfo {
    std::string path;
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
    std::vector<Problem> problems;

    std::map<Boundary, std::uint64_t> boundary_counts;  // The highest number of each kind.
    std::uint64_t trial_records = 0;
    std::uint64_t duration_ns = 0;  // Up to the last snapshot.
    bool ended = false;
    std::optional<int> exit_status;
    Damage damage;

    // Empty where the key is absent.
    [[nodiscard]] std::string_view property(std::string_view key) const;
    [[nodiscard]] std::optional<int> number_property(std::string_view key) const;
    [[nodiscard]] std::uint64_t count(Boundary boundary) const;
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
    StringId function = 0;  // Python frames.
    StringId file = 0;
    std::uint32_t line = 0;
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
    Domain domain{};
    Domain recorded_as{};  // Differs for NCCL's heap blocks and mappings.
    std::optional<int> device;
    StackId stack = 0;            // 0 in the untraced site.
    std::vector<Change> changes;  // By ascending snapshot.

    [[nodiscard]] Live at(SnapshotIndex snapshot) const;
};

// A record that the loader leaves in the file: usage, peak, graph, out_of_memory, communicator, spares and
// unknown types.
struct DeferredRecord {
    format::Record type{};
    std::uint32_t size = 0;
    std::uint64_t offset = 0;
    std::optional<SnapshotIndex> after;  // The last snapshot written before it.
};

struct Process {
    ProcessInfo info;
    std::unordered_map<ModuleId, Module> modules;
    std::unordered_map<StringId, std::string> strings;
    std::unordered_map<FrameId, RawFrame> frames;
    IdMap<StackNode> stacks;
    std::vector<SiteHistory> sites;
    IdMap<std::uint32_t> site_positions;
    std::vector<Snapshot> snapshots;  // By ascending sequence number and time.
    std::vector<Trial> trials;
    std::vector<DeferredRecord> deferred;  // In file order.
    std::shared_ptr<const DumpFile> file;

    // Null or empty for an id that the file does not define.
    [[nodiscard]] const SiteHistory* site(SiteId id) const;
    [[nodiscard]] std::string_view string(StringId id) const;

    // Innermost first.
    [[nodiscard]] std::vector<FrameId> frames_of(StackId stack) const;

    // The last snapshot whose sequence number is not above this one.
    [[nodiscard]] std::optional<SnapshotIndex> snapshot_at(std::uint32_t sequence) const;

    [[nodiscard]] std::vector<DeferredRecord> records(format::Record type) const;
    [[nodiscard]] std::vector<std::uint8_t> payload(const DeferredRecord& record) const;
};

// These use whatever is intact, and throw Error for a file of which nothing can be used.
ProcessInfo read_process_record(const std::string& path);
ProcessInfo scan_process(const std::string& path);
Process load_process(const std::string& path);

}  // namespace stepleak::analyzer
