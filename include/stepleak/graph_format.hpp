// The constants of the graph record. docs/dump-format.md gives its layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepleak::format::graph {

// A walk stops at these sizes, and a reader refuses more.
inline constexpr std::uint32_t max_nodes = 4'000'000;
inline constexpr std::uint32_t max_edges = 16'000'000;
inline constexpr std::size_t max_stream_size = std::size_t{256} << 20;
inline constexpr std::size_t max_dimensions = 16;

// The files of the shim's own Python code start with this. Its functions are named by their files.
inline constexpr std::string_view agent_prefix = "<stepleak>";

// The names of roots of Kind::handlers.
inline constexpr std::string_view signal_handlers = "signal handlers";
inline constexpr std::string_view fork_handlers = "fork handlers";

enum GraphFlag : std::uint8_t {
    truncated = 1,  // The walk stopped early, so references are missing.
    searched = 2,   // All of the process's memory was searched for pointers to unreached nodes.
    weighed = 4,    // It has the bytes without a site, as it does in a process that was attached to.
};

enum class Kind : std::uint8_t {
    object,
    sequence,  // Tuples, lists, sets and deques.
    mapping,
    cell,
    function,
    type,
    module,
    frame,  // Frame objects, generators and coroutines.
    tensor,
    model,  // torch.nn.Module
    block,  // Memory that is not a Python object. The type has a mangled C++ name, or none.
    running_frame,
    thread,
    handlers,  // Functions that the interpreter will call. Those for its exit have no name.
};

enum NodeFlag : std::uint8_t {
    has_site = 1,
    has_name = 2,
    root = 4,
    unaccounted = 8,    // Its reference count is above the references in the graph.
    pointed_at = 16,    // The search found a pointer to its start.
    pointed_into = 32,  // The search found a pointer to its inside.
    collectable = 64,   // The collector tracks it, and it is not frozen.
};

// What stops a container from getting longer.
enum class Limit : std::uint8_t {
    none,
    enforced,  // By the interpreter: a deque's maxlen, or an lru_cache's maxsize.
    declared,  // An attribute of its owner names a capacity, which the job's code may fail to keep.
    timed,     // It is an event loop's timer, and its capacity is the milliseconds until it lets go.
};

// A shorter list with no limit is not among a graph's containers.
inline constexpr std::size_t min_listed_length = 8;

// An edge's label is its value, shifted left by label_bits, and one of these.
enum class Edge : std::uint8_t {
    reference,
    attribute,   // The value is a name: of an attribute, a variable or a submodule.
    item,        // The value is a position in a tuple plus 1, or 0.
    key,         // The target is a key of this mapping.
    attributes,  // The target is the dict that holds this node's attributes or variables.
    storage,     // From a tensor to its data, or from a container to its buffer.
    pointer,     // A word in this node's memory holds the target's address.
};
inline constexpr unsigned label_bits = 3;

constexpr std::uint32_t label(Edge kind, std::uint32_t value = 0) {
    return value << label_bits | static_cast<std::uint32_t>(kind);
}
constexpr Edge kind_of(std::uint32_t label) { return static_cast<Edge>(label & ((1U << label_bits) - 1)); }
constexpr std::uint32_t value_of(std::uint32_t label) { return label >> label_bits; }

}  // namespace stepleak::format::graph
