// The dump format: the constants that the shim's writer and the analyzer's reader share.
// docs/dump-format.md gives the layout of each record.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepleak::format {

inline constexpr std::string_view magic = "STEPLEAK";
inline constexpr std::uint32_t version = 2;
inline constexpr std::string_view file_suffix = ".stepleak";
// Touching this file in the dump asks each running process for a snapshot with an object graph.
inline constexpr std::string_view request_file = "snapshot-request";

// A property whose key is this and a package's name has its version.
inline constexpr std::string_view version_prefix = "version of ";
// One whose key is this and a file's name has the name of that notebook cell, and then its lines.
inline constexpr std::string_view cell_prefix = "cell ";

inline constexpr std::size_t file_header_size = 12;    // magic, u32 version
inline constexpr std::size_t record_header_size = 10;  // u8 sync, u8 type, u32 length, u32 checksum
inline constexpr std::uint8_t record_sync = 0xa7;

inline constexpr std::size_t max_record_size = std::size_t{16} << 20;
inline constexpr std::size_t max_string_size = 4096;
inline constexpr std::size_t max_stack_depth = 1024;

enum class Record : std::uint8_t {
    process = 1,
    property = 2,
    module = 3,
    strings = 4,
    frames = 5,
    stacks = 6,
    sites = 7,
    snapshot = 8,
    trial = 9,
    usage = 10,
    problem = 11,
    end = 12,
    peak = 13,
    graph = 14,
    out_of_memory = 15,
    communicator = 16,
    spares = 17,
    resource = 18,
    pool = 19,
    step_kind = 20,
    fingerprints = 21,
    domain_peak = 22,
    pinned = 23,
    untouched = 24,
    copied = 25,
    child = 26,
    lost_reference = 27,
    array_census = 28,
    step_course = 29,
    sketch = 30,
    tensor_peak = 31,
    host_peak = 32,
    functions = 33,
};

// What a thread counts for among the mappings: about what one takes that only waits, in the kernel too. No
// mapping has this size.
inline constexpr std::int64_t thread_bytes = 32'000;

// What a job can run out of. The last three are counted, and the others measured in bytes.
enum class ResourceKind : std::uint8_t {
    host_memory,
    device_memory,  // Each device's is a resource of its own.
    shared_memory,
    descriptors,
    threads,
    processes,
    unknown,  // A newer shim's.
};

// A dump has the name.
inline constexpr std::array<std::string_view, 7> resource_names = {
    "host_memory", "device_memory", "shared_memory", "descriptors", "threads", "processes", "unknown"};

constexpr std::string_view name_of(ResourceKind kind) {
    return resource_names[static_cast<std::size_t>(kind)];
}

// What a pool's blocks are. The analyzer goes by this, and never by a pool's name.
enum class Contents : std::uint8_t {
    buffers,        // Plain memory. A value from a newer shim reads as this.
    heap_blocks,    // From malloc. Native code keeps its pointers in them.
    mappings,       // Ranges of pages.
    objects,        // The interpreter's.
    arrays,         // The storage of tensors or arrays.
    communication,  // A collective library's buffers.
    items,          // Of a resource that is counted. Their bytes are host memory that no other site has.
};

// An allocator. It is declared once for each resource that it hands out, such as once for each device.
struct PoolKind {
    std::string_view name;  // Users know it as a domain.
    Contents contents{};
    std::string_view memory_words;  // As in "2 MB of heap memory".
    std::string_view block_words;   // As in "Heap blocks pile up".
};

// What the steps of a kind say about the job.
enum class StepRole : std::uint8_t {
    loop,      // Each is a turn of the main loop. A value from a newer shim reads as this.
    declared,  // The job marks them itself, so they replace all others, however few they are.
    call,      // Many are a loop, but a few say nothing.
    worker,    // They place a worker on its parent's steps, and are never judged themselves.
    phase,     // Calls made while the main loop rests. Those after its last step are judged on their own.
};

struct StepKind {
    std::string_view name;  // For `--steps`.
    StepRole role{};
    std::uint32_t priority = 0;  // Of the kinds with enough steps for a verdict, the highest counts.
    std::string_view words;      // As in "steps, which are optimizer updates".
};

enum class FrameKind : std::uint8_t {
    native,
    python,
    waited_for_by,  // The frames outside this one belong to the thread that waits for this work.
    started_by,     // The frames outside this one belong to the thread that started this one.
    omitted,        // Frames are left out here.
};

// Why a snapshot was taken. Each boundary, and each kind of step, numbers its own snapshots from 1.
enum class Boundary : std::uint8_t {
    time,
    step,            // Of a declared kind.
    construction,    // A model or trainer is about to be built. A trial record may point here.
    explicit_trial,  // stepleak_trial()
    mark,
    request,  // `stepleak snapshot`
    out_of_memory,
    exit,  // The program's own code has ended, and nothing is torn down yet.
};
inline constexpr std::size_t boundary_count = 8;

// Which small heap and Python blocks were given a site since the snapshot before.
enum class Coverage : std::uint8_t {
    none,       // Start-up.
    selective,  // All but those from callers whose blocks have so far died young.
    all,
    asleep,  // None, for at least a part of that time. Sites that grew steadily were charged for their share.
};

enum class Origin : std::uint8_t { exec, fork };

enum class Severity : std::uint8_t {
    note,     // Findings lose detail, but no growth is hidden.
    blind,    // Some memory is not seen.
    stopped,  // Nothing more is recorded.
};

enum class Gauge : std::uint8_t {
    resident_bytes,
    private_bytes,
    shared_bytes,
    heap_slack_bytes,
    python_slack_bytes,
    threads,
    descriptors,
    shim_bytes,
    memory_limit_bytes,
    device_process_bytes,
    device_used_bytes,
    device_total_bytes,
    torch_allocated_bytes,
    torch_reserved_bytes,
    torch_fragmented_bytes,
    pool_cached_bytes,
    device_tracked_bytes,
    device_context_bytes,
    device_peak_bytes,
    driver_calls,
    driver_acquired_bytes,
    anonymous_bytes,
    mapped_file_bytes,
    inherited_bytes,
    descriptor_limit,
    process_limit,
    shared_memory_used_bytes,
    shared_memory_total_bytes,
    children,
    unrecorded_bytes,
    thread_limit,
    most_resident_bytes,
    earlier_freed_bytes,
};
inline constexpr std::size_t gauge_count = 33;

// What a model or an optimizer says that a tensor is.
enum class TensorRole : std::uint8_t { parameter, gradient, optimizer_state, buffer };
inline constexpr std::size_t tensor_role_count = 4;

// Who refused a request for device or pinned memory.
enum class Refuser : std::uint8_t { driver, torch };

enum class CommunicatorEvent : std::uint8_t { created, destroyed };

}  // namespace stepleak::format
