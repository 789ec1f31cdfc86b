#include "holders/path.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "holders/handle.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

using Step = PathStep::Kind;

// Of a longer path, both ends are enough.
constexpr std::size_t max_steps = 32;
constexpr std::size_t max_classes_in_a_row = 3;

// So many like links make a chain, in a path's steps and in its signature.
constexpr std::size_t min_repeats = 4;

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 29);
}

std::uint64_t mix_without_digits(std::uint64_t hash, std::string_view text) {
    for (const char letter : text) {
        if (letter < '0' || letter > '9') hash = mix(hash, static_cast<unsigned char>(letter));
    }
    return hash;
}

bool is_model_table(std::string_view name) { return std::ranges::count(model_tables, name) > 0; }

// Writes the links of a chain once, so that the path does not depend on which link was taken.
void fold_repeats(HolderPath& steps) {
    constexpr std::size_t max_link_size = 12;
    for (std::size_t start = 0; start < std::min(steps.size(), max_steps); ++start) {
        for (std::size_t size = 1; size <= max_link_size && start + size * min_repeats <= steps.size();
             ++size) {
            const auto first = steps.begin() + start;
            const auto end = std::mismatch(first + size, steps.end(), first).first;
            const std::size_t repeats = (end - first) / size;
            if (repeats < min_repeats) continue;
            steps.insert(steps.erase(first + size, first + size * repeats), {Step::repeats});
            break;
        }
    }
}

// If the path to `last` ends in a chain, pairs each node of that with the like node of the link before.
void pair_links(const Graph& graph, const Forest& forest, NodeId last, std::vector<NodeId>& counterparts) {
    constexpr std::size_t max_link_steps = 4;
    std::array<NodeId, max_link_steps * min_repeats + 1> way{last};
    std::size_t length = 1;
    const auto has_counterpart = [&](std::size_t place, std::size_t steps) {
        for (; length <= place + steps; ++length) way.at(length) = forest.parent(way.at(length - 1));
        const NodeId other = way.at(place + steps);
        return other != 0 && graph.nodes[other].type == graph.nodes[way.at(place)].type;
    };
    for (std::size_t steps = 1; steps <= max_link_steps; ++steps) {
        const std::size_t repeated = steps * (min_repeats - 1);
        std::size_t place = 0;
        while (place < repeated && has_counterpart(place, steps) &&
               forest.arc_to(way.at(place)).label == forest.arc_to(way.at(place + steps)).label)
            ++place;
        if (place < repeated) continue;
        if (has_counterpart(place, steps)) ++place;  // The first link is reached by another step.
        while (place-- > 0) counterparts[way.at(place)] = way.at(place + steps);
        return;
    }
}

class Speller {
public:
    Speller(const Ownership& owners, const Path& path)
        : graph_(owners.graph), info_(owners.info), path_(path) {}

    HolderPath spell() {
        for (std::size_t i = 0; i < path_.size(); ++i) {
            if (graph_.is_block(path_[i].target)) {
                i = add_blocks(i);
            } else if (!is_hidden(i)) {
                if (i > 0) add_step(i);
                add_object(i);
            }
        }
        fold_repeats(steps_);
        if (steps_.size() > max_steps) {
            const auto first = steps_.begin() + max_steps / 2;
            const auto last = steps_.end() - max_steps / 4;
            const bool hides_chain = std::find(first, last, PathStep{Step::repeats}) != last;
            const auto cut = steps_.erase(first, last);
            // A chain stays one, even if its links are what is left out.
            steps_.insert(cut, {hides_chain ? Step::repeats : Step::shortened});
        }
        return std::move(steps_);
    }

private:
    [[nodiscard]] Kind kind(std::size_t i) const { return graph_.kind(path_[i].target); }
    [[nodiscard]] std::string_view step_name(std::size_t i) const {
        return i < path_.size() ? graph_.name_of(path_[i]) : "";
    }

    // The tree inside a contextvars.Context takes its form from addresses.
    [[nodiscard]] bool is_context_node(std::size_t i) const {
        return graph_.names[graph_.types[graph_.nodes[path_[i].target].type].name].starts_with("hamt");
    }

    // An object that stands between a name and its value.
    [[nodiscard]] bool is_hidden(std::size_t i) const {
        if (i == 0 || i + 1 == path_.size()) return false;
        if (kind(i) == Kind::cell || is_context_node(i)) return true;
        if (step_name(i + 1).empty()) return false;
        return path_[i].kind() == Edge::attributes || step_name(i) == "__closure__" ||
               is_model_table(step_name(i));
    }

    void add_step(std::size_t i) {
        // A cell's content goes by the name of the cell.
        const Arc& arc = path_[i >= 2 && kind(i - 1) == Kind::cell ? i - 1 : i];
        const std::string_view name = graph_.name_of(arc);
        if (!name.empty()) return add_name(name, i >= 2 && is_model_table(step_name(i - 1)));
        if (arc.kind() == Edge::item)
            steps_.push_back(arc.value() != 0 ? PathStep{Step::index, std::to_string(arc.value() - 1)}
                                              : PathStep{Step::element});
        if (const auto key = graph_.named_keys.find({path_[i - 1].target, arc.target});
            arc.kind() == Edge::item && key != graph_.named_keys.end()) {
            steps_.back().key = graph_.names[key->second];
            steps_.back().is_key_an_attribute = holds_attributes(graph_, path_[i - 1]);
        }
        if (arc.kind() == Edge::key) steps_.push_back({Step::key});
        if (arc.kind() == Edge::attributes) steps_.push_back({Step::attribute, "__dict__"});
        is_in_model_ = false;
    }

    void add_name(std::string_view name, bool is_part_of_model) {
        const Kind owner = graph_.kind(owner_);
        if (is_part_of_model && is_in_model_) {
            steps_.pop_back();  // The submodule's type: `.encoder.0.weight` reads better.
            steps_.back().name += fmt::format(".{}", name);
        } else if (owner == Kind::module && steps_.size() == 1) {
            steps_.back().name += fmt::format(".{}", name);
        } else if (owner == Kind::running_frame || (owner == Kind::frame && graph_.nodes[owner_].name != 0)) {
            steps_.push_back({Step::variable, std::string(name)});
        } else {
            const bool is_free_variable = owner == Kind::function && !name.starts_with("__");
            steps_.push_back({is_free_variable ? Step::variable : Step::attribute, std::string(name)});
        }
        is_in_model_ = is_part_of_model;
    }

    void add_object(std::size_t i) {
        owner_ = path_[i].target;
        // `module.Net` needs no `class Net` after it.
        const std::string& name = graph_.names[graph_.nodes[owner_].name];
        if (i > 0 && i + 1 < path_.size() && !name.empty() && name == step_name(i)) return;
        steps_.push_back({Step::object, object_name(graph_.nodes[owner_], kind(i))});
    }

    // The user's folders differ from one machine to the next, and baselines and suppressions match the path.
    [[nodiscard]] std::string file_name(const std::string& file) const {
        return is_user_file(info_, file) ? std::string(base_name(file)) : short_file_name(info_, file);
    }

    [[nodiscard]] std::string object_name(const Node& node, Kind kind) const {
        const std::string& name = graph_.names[node.name];
        switch (kind) {
            case Kind::thread:
                return "a thread's state";
            case Kind::handlers:
                return name.empty() ? "atexit" : name;
            case Kind::running_frame:
                return fmt::format("{}() in {}", name, file_name(graph_.names[node.origin]));
            case Kind::module:
                return name.empty() ? "module" : name;
            case Kind::type:
                return fmt::format("class {}", name);
            default:
                return name.empty() ? graph_.short_type_name(node.type)
                                    : fmt::format("{} {}", graph_.short_type_name(node.type), name);
        }
    }

    // Names a run of blocks by its first few classes, and returns the position of its last.
    std::size_t add_blocks(std::size_t first) {
        constexpr std::size_t max_examined = 64;
        std::vector<std::string> classes;
        std::size_t end = first;
        for (; end < path_.size() && kind(end) == Kind::block; ++end) {
            if (classes.size() == max_classes_in_a_row || end - first >= max_examined) continue;
            const std::string name = graph_.type_name(graph_.nodes[path_[end].target].type);
            if (!name.empty() && !name.starts_with("std::") &&
                std::ranges::find(classes, name) == classes.end())
                classes.push_back(name);
        }
        const bool is_objects_own = first > 0 && end == path_.size() && end - first == 1;
        if (classes.empty() && !is_objects_own) classes.emplace_back("native memory");
        for (std::string& name : classes) steps_.push_back({Step::object, std::move(name)});
        is_in_model_ = false;
        return end - 1;
    }

    const Graph& graph_;
    const ProcessInfo& info_;
    const Path& path_;
    HolderPath steps_;
    NodeId owner_ = 0;          // The last object that was spelled.
    bool is_in_model_ = false;  // The last step named a submodule.
};

}  // namespace

HolderPath spell_path(const Ownership& owners, const Path& path) { return Speller(owners, path).spell(); }

HolderPath without_keys(HolderPath path) {
    for (PathStep& step : path) step.key.clear();
    return path;
}

std::vector<std::string> step_labels(std::span<const PathStep> path) {
    // What stands before and after the name, for each kind of step.
    constexpr std::array<std::array<std::string_view, 2>, 8> marks = {
        {{""}, {"."}, {"variable "}, {"[", "]"}, {"[*]"}, {"key"}, {"..."}, {"..."}}};
    std::vector<std::string> labels;
    for (const PathStep& step : path) {
        const auto& [before, after] = marks.at(static_cast<std::size_t>(step.kind));
        if (step.key.empty()) {
            labels.push_back(fmt::format("{}{}{}", before, step.name, after));
        } else {
            labels.push_back(step.is_key_an_attribute ? "." + step.key : fmt::format("[\"{}\"]", step.key));
        }
    }
    return labels;
}

std::string path_label(std::span<const PathStep> path) { return joined(step_labels(path), " -> "); }

std::uint64_t step_signature(const Graph& graph, std::uint64_t source, const Arc& arc) {
    return mix_without_digits(mix(source, static_cast<std::uint64_t>(arc.kind()) + 1), graph.name_of(arc));
}

std::vector<std::uint64_t> path_signatures(const Graph& graph, const Forest& forest) {
    std::vector<std::uint64_t> of_type;
    of_type.reserve(graph.types.size());
    for (const GraphType& type : graph.types) {
        of_type.push_back(mix_without_digits(static_cast<std::uint64_t>(type.kind),
                                             type.kind == Kind::block ? "" : graph.names[type.name]));
    }
    std::vector<NodeId> counterparts(graph.end());
    for (const NodeId id : forest.order()) {
        if (!graph.is_block(id)) pair_links(graph, forest, id, counterparts);
    }
    std::vector<std::uint64_t> signatures(graph.end());
    for (const NodeId id : forest.order()) {
        const Node& node = graph.nodes[id];
        const NodeId parent = forest.parent(id);
        if (parent == 0) {
            // Whether a stale pointer happens to lead to a lost object makes no other holder of it.
            const bool is_unowned =
                forest.kind(id) != HolderKind::python && forest.kind(id) != HolderKind::cycle;
            const auto kind = static_cast<std::uint64_t>(is_unowned ? HolderKind::native : forest.kind(id));
            signatures[id] = mix_without_digits(mix(of_type[node.type], kind), graph.names[node.name]);
        } else if (graph.is_block(id) && graph.is_block(parent)) {
            signatures[id] = signatures[parent];
        } else if (counterparts[id] != 0) {
            signatures[id] = signatures[counterparts[id]];
        } else {
            signatures[id] =
                mix(step_signature(graph, signatures[parent], forest.arc_to(id)), of_type[node.type]);
        }
    }
    return signatures;
}

}  // namespace stepleak::analyzer
