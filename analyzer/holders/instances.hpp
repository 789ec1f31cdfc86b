// The live instances of some types, and who holds them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "holders/ownership.hpp"
#include "run/remarks.hpp"

namespace stepleak::analyzer {

struct LiveType {
    std::string type;
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;  // Of the objects themselves, without their buffers.
};

// Instances whose paths read the same.
struct InstanceGroup {
    std::string type;
    std::size_t count = 0;
    double bytes = 0;  // Of the blocks with a site that they own.
    std::optional<TensorInfo> tensor;
    Holder holder;
    SiteId site = 0;  // Of one of them.
};

// A name matches a type's full name or any end of it that follows a dot. `Tensor` and `Module` also match
// PyTorch's subclasses of those. No names match all types. Largest first.
std::vector<LiveType> count_types(const Graph& graph, std::span<const std::string> names);

// The live type that a misspelt name most likely means. Empty if none is close.
std::string closest_type(const Graph& graph, const std::string& name);

// The largest groups of the instances that were allocated after snapshot `since`, if that is given. One that
// another of them holds counts as part of that one.
std::vector<InstanceGroup> group_instances(const Ownership& owners, std::span<const std::string> names,
                                           std::optional<std::uint32_t> since, std::size_t max_groups);

// A note for each holder of models that the user's code has dropped and a library has not. Meant for the
// graph at exit, where one trial is enough to show them.
Remarks find_leftover_models(const Ownership& owners);

}  // namespace stepleak::analyzer
