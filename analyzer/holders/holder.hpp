// Who holds memory and what is kept, as data. output/finding_words.cpp has the sentences.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rules/rules.hpp"
#include "symbols/frame.hpp"

namespace stepleak::analyzer {

struct TensorInfo {
    std::vector<std::int64_t> shape;
    std::string dtype;
    std::string device;
    std::string placement;
    std::string mesh;
    std::string name;
    std::int64_t local_bytes = 0;
};

struct ObjectGrowth {
    std::string type;
    double per_unit = 0;
    double bytes_per_unit = 0;
    std::optional<TensorInfo> tensor;
};

// One step of a holder's path, as the user's code would spell it. The dicts and cells that only implement a
// variable are left out.
struct PathStep {
    enum class Kind : std::uint8_t {
        object,     // "Trainer", or a module with its global: "__main__.trainer".
        attribute,  // ".outputs"
        variable,   // "variable outputs"
        index,      // "[2]"
        element,    // "[*]": any of a container's.
        key,        // "key": any of a mapping's.
        repeats,    // "...": more links of a chain, like the one before.
        shortened,  // "...": the middle of a long path.
    };

    Kind kind{};
    std::string name{};
    std::string key{};  // Of an element, if the user's code has an attribute of that name.
    bool is_key_an_attribute = false;

    [[nodiscard]] bool is_any_item() const { return kind == Kind::element || kind == Kind::key; }
    bool operator==(const PathStep& other) const { return kind == other.kind && name == other.name; }
};
using HolderPath = std::vector<PathStep>;

// Stored suppressions and baselines match those of a path without its keys, so they never change.
HolderPath without_keys(HolderPath path);
std::vector<std::string> step_labels(std::span<const PathStep> path);
std::string path_label(std::span<const PathStep> path);  // "cache -> [0] -> Net"

// The last thing on the way to a container that the user's code can name.
struct Handle {
    enum class Reach : std::uint8_t {
        none,       // The name is a library's own, or empty.
        outside,    // The container is a private part of what it names.
        container,  // It names the container, as an attribute of a library's object.
        own,        // It names the container, in a namespace or object of the user's.
    };

    std::string name{};  // "app.state.audit"
    Reach reach{};
    std::string package{};  // Whose the container is, unless it is the user's. May be empty.

    bool operator==(const Handle&) const = default;
};

// The line whose native code lost a reference.
struct Loser {
    std::vector<Frame> frames;
    std::vector<std::string> libraries;  // Packages or files: those that were at work there.
    bool is_birthplace = false;          // The frames are those of the finding's first site.
};

enum class HolderKind : std::uint8_t { unknown, python, cycle, native, lost };

inline constexpr std::array<std::string_view, 5> holder_kind_names = {"unknown", "python", "cycle", "native",
                                                                      "lost"};
constexpr std::string_view name_of(HolderKind kind) {
    return holder_kind_names.at(static_cast<std::size_t>(kind));
}

// The ways of holding that belong to no library. Each has its words, and its remedy.
enum class Hold : std::uint8_t {
    unknown,
    container,
    dropped_since,  // It grew while in use, and was garbage only by the time of the graph.
    rebuilt,        // A tensor or array is made anew and larger.
    chain,
    unreturned_calls,
    cycle,
    hidden_reference,  // Python holds native memory that refers back to a Python object.
    static_data,
    static_data_to_newest,  // It points to the newest block only, so it may hold nothing.
    native_pointer,
    unaccounted_references,
    native_blocks,
    lost_cycle,
    lost_object,
    lost_block,
};

// Why a holder will stop gaining.
struct Capacity {
    enum class Kind : std::uint8_t { container, optimizer_state, garbage };

    Kind kind{};
    double items = 0;             // How many it takes: elements, parameters or objects.
    double bytes = 0;             // What the cause's sites will then have in it, all in all.
    double in_earlier_items = 0;  // Of those, what takes the place of items from before an attaching.
};

// All that a holder has at the end of an attached span, with what it had before.
struct Holdings {
    double bytes = 0;
    bool is_estimate = false;  // From its length and its new items. Otherwise it has at least so much.
};

struct Holder {
    HolderKind kind = HolderKind::unknown;
    HolderPath path{};                      // From the root to the leaked object.
    std::vector<HolderPath> other_paths{};  // Holders that must let go too.

    // A library's rule says more than the general way of holding or remedy.
    Hold hold = Hold::unknown;
    const Rule* rule = nullptr;
    Hold remedy = Hold::unknown;
    const Rule* remedy_rule = nullptr;

    Handle handle{};
    HolderPath cycle{};  // Once round.
    std::optional<Loser> loser{};
    bool is_keyed = false;  // The container that gains is a mapping or a set, as a cache would be.
    std::optional<Capacity> capacity{};
    std::optional<Holdings> holdings{};
    std::string library{};              // Whose static data it is.
    std::optional<Frame> pointer_in{};  // What allocated the native block that points to a Python object.

    // Python's own names lead to it, so they are the same in every process and run.
    [[nodiscard]] bool is_named() const {
        return (kind == HolderKind::python || kind == HolderKind::cycle) && !path.empty();
    }
    [[nodiscard]] bool is_plain_container() const { return hold == Hold::container && rule == nullptr; }
};

// How many objects of one type are gained: a whole number in every so many units.
struct Tally {
    std::string type{};
    double count = 0;
    double period = 1;
    bool is_exact = false;               // Otherwise the count is a mean, for a period of 1.
    std::optional<TensorInfo> tensor{};  // The largest. A size of -1 varies.
    std::size_t shapes = 1;              // More if `tensor` does not describe all.
};

// What an object graph shows a cause to gain.
struct Kept {
    enum class Form : std::uint8_t {
        objects,
        objects_in_whole,  // Such as the parameters of a model.
        objects_in_cycle,  // Of `owner`.
        objects_of_lost,   // Of an `owner` that nothing points to.
        one_object,        // `owner` keeps more memory, and no object is gained.
        graph_of_one_tensor,
        graphs_of_tensors,
    };
    enum class Pins : std::uint8_t { nothing, autograd_graph, storage, base_array };

    Form form{};
    std::string owner{};  // A type.
    Tally object{};
    Tally whole{};
    Pins pins{};
    double pinned = 0;  // Autograd nodes per unit, or the bytes of a storage.
};

}  // namespace stepleak::analyzer
