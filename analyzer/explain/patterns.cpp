#include "explain/patterns.hpp"

#include <algorithm>
#include <array>

namespace stepleak::analyzer {
namespace {

bool is_cache(const Graph& graph, const Arc& arc) {
    return graph.has_type(arc.target, "functools._lru_cache_wrapper");
}

// A cache with a limit keeps each result in a link of its list.
bool is_unbounded_cache(const Graph& graph, const Arc& arc) {
    const auto is_link = [&](const Arc& item) {
        return graph.has_type(item.target, "functools._lru_list_elem");
    };
    const auto has_links = [&](const Arc& table) {
        return std::ranges::any_of(graph.arcs_of(table.target), is_link);
    };
    return is_cache(graph, arc) && std::ranges::none_of(graph.arcs_of(arc.target), has_links);
}

bool is_handlers(const Graph& graph, const Arc& arc, std::string_view name) {
    return graph.kind(arc.target) == Kind::handlers && graph.names[graph.nodes[arc.target].name] == name;
}

bool is_figure_registry(const Graph& graph, const Arc& arc) {
    return graph.kind(arc.target) == Kind::type && graph.names[graph.nodes[arc.target].name] == "Gcf";
}

struct Row {
    bool (*matches)(const Graph&, const Arc&);
    Pattern pattern;
};

// The first row that matches any step of the path is taken.
constexpr std::array rows = {
    Row{is_unbounded_cache,
        {"an lru_cache with no size limit",
         "call its cache_clear() when you are done, or give it a maxsize; gc.collect() will not help"}},
    Row{is_cache,
        {"an lru_cache",
         "call its cache_clear() when you are done, or lower its maxsize; gc.collect() will not help"}},
    Row{[](const Graph& graph, const Arc& arc) { return graph.name_of(arc).ends_with("_hooks"); },
        {"hooks that are never removed",
         "register the hook once, or call remove() on the handle that registering returns"}},
    Row{[](const Graph& graph, const Arc& arc) { return is_handlers(graph, arc, ""); },
        {"exit handlers",
         "call atexit.unregister() when you are done with the object, or register a function that does not "
         "refer to it"}},
    Row{[](const Graph& graph, const Arc& arc) {
            return is_handlers(graph, arc, format::graph::signal_handlers);
        },
        {"a handler set with signal.signal()",
         "put the previous handler back when you are done with the object, or set one handler for the whole "
         "job"}},
    Row{[](const Graph& graph, const Arc& arc) {
            return is_handlers(graph, arc, format::graph::fork_handlers);
        },
        {"os.register_at_fork() keeps them for good",
         "register one function for all objects, or one that refers to the object weakly"}},
    Row{is_figure_registry,
        {"figures that pyplot keeps open", "call plt.close(figure) when you have saved or logged it"}},
    Row{[](const Graph& graph, const Arc& arc) { return graph.has_type(arc.target, "traceback"); },
        {"the traceback of a kept exception, with the variables of its frames",
         "keep the exception's text and not the exception, or set its __traceback__ to None"}},
    Row{[](const Graph& graph, const Arc& arc) { return graph.kind(arc.target) == Kind::frame; },
        {"a suspended generator or a kept frame",
         "close() or drop it when you are done, or empty the variable"}},
};

// A tensor's link to autograd owns no other tensor.
bool passes_through_gradient(const Graph& graph, const Path& path) {
    const auto name = [&](const Arc& arc) { return graph.type_name(graph.nodes[arc.target].type); };
    return std::ranges::adjacent_find(path, [&](const Arc& link, const Arc& owned) {
               return name(link) == "torch::autograd::AutogradMeta" && name(owned).ends_with("TensorImpl");
           }) != path.end();
}

constexpr Pattern gradient = {"through its .grad",
                              "call zero_grad() in each step, and let it set the gradients to None"};

// No name comes between the defaults and the entry, so the default itself is what gains.
bool is_in_default_argument(const Graph& graph, const Path& path, NodeId entry) {
    std::string_view last_name;
    for (const Arc& arc : path) {
        if (!graph.name_of(arc).empty()) last_name = graph.name_of(arc);
        if (arc.target == entry) break;
    }
    return last_name == "__defaults__" || last_name == "__kwdefaults__";
}

constexpr Pattern default_argument = {
    "a default argument, which all calls share",
    "make the default None and create the container inside the function, or bound it"};

// The handler is the entry or heads a chain of its like. Otherwise it was set once, and what it has gains.
bool gains_handlers(const Graph& graph, const Path& path, NodeId entry) {
    const auto handler = std::find_if(path.begin() + 1, path.end(), [&](const Arc& arc) {
        return arc.target == entry || graph.kind(arc.target) != Kind::sequence;
    });
    return handler == path.end() || handler->target == entry || has_its_like_below(graph, path, handler);
}

constexpr Pattern container = {
    "",
    "stop adding to {}, empty it when you are done, or keep less of each item; gc.collect() will not help"};

}  // namespace

bool has_its_like_below(const Graph& graph, const Path& path, Path::const_iterator head) {
    const TypeId type = graph.nodes[head->target].type;
    return std::any_of(head + 1, path.end(),
                       [&](const Arc& arc) { return graph.nodes[arc.target].type == type; });
}

Pattern match_pattern(const Graph& graph, const Path& path, NodeId entry) {
    const Kind root = graph.kind(path.front().target);
    const bool skips_root =
        root == Kind::frame || (root == Kind::handlers && !gains_handlers(graph, path, entry));
    for (const Row& row : rows) {
        if (std::any_of(path.begin() + (skips_root ? 1 : 0), path.end(),
                        [&](const Arc& arc) { return row.matches(graph, arc); }))
            return row.pattern;
    }
    if (is_in_default_argument(graph, path, entry)) return default_argument;
    // Whole tensors that pile up have their gradients too.
    return graph.is_block(entry) && passes_through_gradient(graph, path) ? gradient : container;
}

bool start_at_dying_frame(const Graph& graph, Path& path) {
    if (path.size() < 3 || graph.names[graph.nodes[path.front().target].name] != "sys" ||
        !graph.name_of(path[2]).starts_with("last_"))
        return false;
    const auto is_frame = [&](const Arc& arc) { return graph.kind(arc.target) == Kind::frame; };
    const auto first = std::ranges::find_if(path, is_frame);
    if (first == path.end()) return false;
    path.erase(path.begin(), std::find_if_not(first, path.end(), is_frame) - 1);
    path.front().label = 0;
    return true;
}

}  // namespace stepleak::analyzer
