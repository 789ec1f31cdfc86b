#include "holders/handle.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "holders/path.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

using Reach = Handle::Reach;

bool is_number(std::string_view name) {
    return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) != 0;
}

// Follows a path as long as the user's code could spell it. Past a library's private attribute, it starts
// anew at the next object of one of the user's classes, or at a variable of one of the user's functions.
class Follower {
public:
    explicit Follower(const Ownership& owners) : owners_(owners), graph_(owners.graph) {}

    void start(NodeId top) {
        const Node& node = graph_.nodes[top];
        owner_ = top;
        is_library_global_ = node.has(NodeFlag::root) && graph_.kind(top) == Kind::module && !is_users(top);
        if (graph_.kind(top) == Kind::module && graph_.names[node.name] != "__main__" &&
            graph_.names[node.name] != "__mp_main__")
            handle_.name = graph_.names[node.name];
        note_package(top);
    }

    void follow(NodeId source, const Arc& arc) {
        const std::string_view name = graph_.name_of(arc);
        const bool was_open = is_open();
        if (name.empty() && graph_.has_type(owner_, "_thread._local")) return;  // On to a thread's namespace.
        if (std::ranges::count(model_tables, name) > 0) {
            is_in_model_table_ = true;
        } else if (arc.kind() == Edge::attributes || name == "__closure__" ||
                   graph_.kind(source) == Kind::cell || arc.kind() == Edge::storage) {
            if (graph_.kind(source) == Kind::cell) arrive(arc.target);
        } else if (!name.empty()) {
            add_name(name);
            if (graph_.kind(arc.target) != Kind::cell) arrive(arc.target);
        } else if (arc.kind() == Edge::item) {
            add_item(source, arc);
            arrive(arc.target);
        } else {
            close();
            arrive(arc.target);
        }
        if (was_open && !is_open()) closed_at_ = arc.target;
        last_ = arc;
    }

    [[nodiscard]] const Handle& handle() const { return handle_; }

    // A library's object may grow in native memory, where no path shows its attribute.
    Handle finish() && {
        const bool is_data = graph_.kind(owner_) == Kind::tensor ||
                             graph_.has_type(owner_, "numpy.ndarray") ||
                             graph_.kind(owner_) == Kind::sequence || graph_.kind(owner_) == Kind::mapping;
        if (!is_data && !package_of_node(owner_).empty()) close();
        constexpr std::string_view any_item = "[...]";
        while (handle_.name.ends_with(any_item)) handle_.name.resize(handle_.name.size() - any_item.size());
        return std::move(handle_);
    }

private:
    [[nodiscard]] bool is_open() const { return handle_.reach >= Reach::container; }

    void close() {
        if (is_open()) handle_.reach = Reach::outside;
        is_library_global_ = false;
    }

    // The module that a node's class comes from, or the root itself. 0 if it is not known.
    [[nodiscard]] NodeId module_of(NodeId id) const {
        if (graph_.nodes[id].has(NodeFlag::root)) return id;
        const std::string type = graph_.type_name(graph_.nodes[id].type);
        const auto& modules = owners_.roots.modules;
        auto module = modules.find(type.substr(0, type.rfind('.')));
        if (module == modules.end()) module = modules.find(type.substr(0, type.find_first_of(".:")));
        return module != modules.end() && type.find_first_of(".:") != std::string::npos ? module->second : 0;
    }

    [[nodiscard]] bool is_users(NodeId id) const {
        const Kind kind = graph_.kind(id);
        if (kind == Kind::function || kind == Kind::frame)
            return graph_.knows_users_code ? graph_.nodes[id].is_users_code : is_open();
        if (kind == Kind::type) return is_open() && !owners_.roots.is_imported[id];
        // A worker gets the classes of its driver's script, but not their module.
        const bool is_drivers = owners_.info.property("role") == "managed" &&
                                graph_.types[graph_.nodes[id].type].module != 0 && module_of(id) == 0;
        return is_drivers || graph_.type_name(graph_.nodes[id].type).starts_with("__mp_main__.") ||
               std::ranges::count(owners_.roots.users, module_of(id)) > 0;
    }

    [[nodiscard]] std::string package_of_node(NodeId id) const {
        return package_of(owners_.info, graph_.names[graph_.nodes[module_of(id)].origin]);
    }

    void note_package(NodeId id) {
        if (std::string package = package_of_node(id); !package.empty() && graph_.kind(id) != Kind::tensor)
            handle_.package = std::move(package);
    }

    void arrive(NodeId id) {
        owner_ = id;
        note_package(id);
    }

    [[nodiscard]] bool is_spelled_by_user(std::string_view name) const {
        if (name.ends_with("__") || (!is_users(owner_) && name.starts_with('_'))) return false;
        if (graph_.users_attributes.contains(std::string(name))) return true;
        // It may be set by name, or else by a library's base class.
        const bool may_be_inherited = name.starts_with('_') || graph_.kind(owner_) == Kind::model;
        return is_users(owner_) && (graph_.knows_users_code ? !may_be_inherited : !name.ends_with("_hooks"));
    }

    void append(std::string_view name) {
        if (is_number(name)) {
            handle_.name += fmt::format("[{}]", name);
        } else {
            handle_.name += fmt::format("{}{}", handle_.name.empty() ? "" : ".", name);
        }
    }

    void add_name(std::string_view name) {
        const Kind kind = graph_.kind(owner_);
        const bool is_variable = kind == Kind::running_frame || kind == Kind::frame ||
                                 (kind == Kind::function && !name.starts_with("__"));
        const bool is_member = std::exchange(is_in_model_table_, false);
        if (is_library_global_) return append(name);
        if (is_users(owner_) && (is_variable || graph_.nodes[owner_].has(NodeFlag::root))) {
            handle_ = {is_variable ? "" : handle_.name, Reach::own};
        } else if (is_variable || !(is_member || is_spelled_by_user(name))) {
            return close();
        } else if (is_users(owner_)) {
            const bool is_plain_chain =
                is_open() && handle_.name.find("[...]") == std::string::npos && handle_.name != "self";
            const bool is_instance = kind != Kind::type && kind != Kind::function;
            if (!is_plain_chain && is_instance)
                handle_.name = graph_.short_type_name(graph_.nodes[owner_].type);
            handle_.reach = Reach::own;
            handle_.package.clear();
        } else if (is_open()) {
            handle_.reach = Reach::container;
        } else {
            return;
        }
        append(name);
    }

    void add_item(NodeId dict, const Arc& arc) {
        const auto key = graph_.named_keys.find({dict, arc.target});
        const bool is_named = key != graph_.named_keys.end();
        if (is_named && holds_attributes(graph_, last_) && (is_open() || closed_at_ == dict)) {
            const std::string hidden = fmt::format(".{}", graph_.name_of(last_));
            if (hidden.starts_with("._") && handle_.name.ends_with(hidden))
                handle_.name.resize(handle_.name.size() - hidden.size());
            handle_.reach = Reach::own;
            append(graph_.names[key->second]);
        } else if (is_open()) {
            handle_.name += is_named ? fmt::format("[\"{}\"]", graph_.names[key->second]) : "[...]";
        }
        is_library_global_ = false;
    }

    const Ownership& owners_;
    const Graph& graph_;
    Handle handle_;
    NodeId owner_ = 0;  // Whose attributes or variables come next.
    NodeId closed_at_ = 0;
    Arc last_;
    bool is_library_global_ = false;
    bool is_in_model_table_ = false;
};

}  // namespace

bool holds_attributes(const Graph& graph, const Arc& arc) {
    const std::string_view name = graph.name_of(arc);
    return !graph.is_plain(graph.nodes[arc.target].type) ||
           (name.starts_with('_') && graph.has_type(arc.target, "dict") &&
            !graph.users_attributes.contains(std::string(name)));
}

Handle find_handle(const Ownership& owners, const Path& way) {
    // The rest of a longer path is a chain.
    constexpr std::size_t max_steps = 256;
    Follower follower(owners);
    follower.start(way.front().target);
    for (std::size_t i = 1; i < std::min(way.size(), max_steps); ++i)
        follower.follow(way[i - 1].target, way[i]);
    return std::move(follower).finish();
}

Handle find_handle_on_cycle(const Ownership& owners, const Path& cycle) {
    Follower follower(owners);
    follower.start(cycle.front().target);
    Handle top = follower.handle();
    for (std::size_t i = 1; i < cycle.size(); ++i) {
        follower.follow(cycle[i - 1].target, cycle[i]);
        if (follower.handle().reach == Reach::own && follower.handle().name.find('.') != std::string::npos)
            return follower.handle();
    }
    return top;
}

}  // namespace stepleak::analyzer
