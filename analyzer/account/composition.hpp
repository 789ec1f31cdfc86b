// What the arrays that were live at one moment were for.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "holders/holder.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {

using LiveSites = std::vector<std::pair<const SiteHistory*, Live>>;

// The first four are in the order of format::TensorRole. The last is of no tensor.
enum class Use : std::uint8_t {
    parameters,
    gradients,
    optimizer,
    buffers,
    activations,
    temporary,
    other,
    workspaces
};

inline constexpr std::array<std::string_view, 8> use_names = {
    "parameters", "gradients", "optimizer", "buffers", "activations", "temporary", "other", "workspaces"};
constexpr std::string_view name_of(Use use) { return use_names.at(static_cast<std::size_t>(use)); }

// The activations of a module and of all below it.
struct ModuleShare {
    std::string name;
    std::string type;  // Empty if it made no tensor itself.
    std::size_t depth = 0;
    std::uint64_t repeats = 1;  // How many layers it stands for, where that is known.
    std::int64_t bytes = 0;
    std::int64_t checkpointed = 0;  // Of those.
};

struct HeldBytes {
    HolderPath path;
    std::int64_t bytes = 0;
};

// Why a part cannot be told.
enum class Doubt : std::uint8_t { no_census, no_model, compiled, cuda_graphs, unreduced_gradients };

struct Composition {
    std::int64_t bytes = 0;
    std::map<Use, std::int64_t> parts;  // Each use of tensors. They sum to `bytes`.
    std::int64_t workspaces = 0;        // Beside them in their pool.
    std::map<std::pair<Use, std::string_view>, std::int64_t>
        details;                       // By a rule's words, such as DDP's buckets.
    std::vector<ModuleShare> modules;  // Each before those below it, and the largest first.
    std::vector<HeldBytes> models;     // Of parameters and buffers. The largest first.
    std::vector<HeldBytes> holders;    // Of `other`.
    std::int64_t bytes_elsewhere = 0;  // Tensors with a role that lie outside the pools of arrays.
    std::set<Doubt> doubts;
};

// Of the sites that hold arrays. `moment` is the last snapshot by then. What `bytes` has beyond the sites is
// in many small ones, and counts as temporary.
Composition compose(const Process& process, const LiveSites& sites, std::int64_t bytes, SnapshotIndex moment);

// What a site's stack says that its new arrays are for.
Use use_by_stack(const Process& process, SiteId site);

// The same for each height, as the part of a step: "in forward", a rule's words such as "in backward", or
// empty.
std::vector<std::string_view> phases_of(const Process& process, const StepCourse& course);

}  // namespace stepleak::analyzer
