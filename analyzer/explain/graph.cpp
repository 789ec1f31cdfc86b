#include "explain/graph.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace stepleak::analyzer {
namespace {

constexpr auto npos = std::string_view::npos;

// The class without template arguments. A block from make_shared is named for what it holds.
std::string class_name(const std::string& mangled) {
    constexpr std::size_t max_size = 512;  // The demangler recurses.
    if (mangled.empty() || mangled.size() > max_size) return {};
    const char* start = mangled.c_str() + (mangled.starts_with('*') ? 1 : 0);
    const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(start, nullptr, nullptr, nullptr),
                                                      std::free);
    std::string_view name = text ? text.get() : start;
    if (name.starts_with("std::_Sp_counted_ptr_inplace<")) name.remove_prefix(name.find('<') + 1);
    return std::string(name.substr(0, name.find_first_of("<,")));
}

}  // namespace

std::string Graph::type_name(TypeId type) const {
    const std::string& name = names[types[type].name];
    const std::string& module = names[types[type].module];
    if (types[type].kind == Kind::block) return class_name(name);
    return module.empty() || module == "builtins" ? name : module + "." + name;
}

std::string Graph::short_type_name(TypeId type) const {
    const std::string name = type_name(type);
    const std::size_t separator = name.find_last_of(".:");
    return separator == npos ? name : name.substr(separator + 1);
}

bool Graph::is_plain(TypeId type) const {
    constexpr std::array<std::string_view, 14> plain = {"tuple",
                                                        "list",
                                                        "dict",
                                                        "set",
                                                        "frozenset",
                                                        "cell",
                                                        "method",
                                                        "int",
                                                        "float",
                                                        "str",
                                                        "collections.OrderedDict",
                                                        "collections.defaultdict",
                                                        "collections.deque",
                                                        "weakref.ReferenceType"};
    return types[type].module == 0 && std::ranges::find(plain, names[types[type].name]) != plain.end();
}

NodeId Graph::follow(NodeId node, Edge kind) const {
    const auto found = arcs_of(node);
    const auto arc = std::ranges::find(found, kind, &Arc::kind);
    return arc != found.end() ? arc->target : 0;
}

NodeId Graph::attribute(NodeId node, std::string_view name) const {
    for (const NodeId owner : {node, follow(node, Edge::attributes)}) {
        for (const Arc& arc : arcs_of(owner)) {
            if (name_of(arc) == name) return arc.target;
        }
    }
    return 0;
}

}  // namespace stepleak::analyzer
