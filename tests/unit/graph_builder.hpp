// Makes up an object graph whose root is the module __main__.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "records/graph.hpp"

namespace stepleak::analyzer {

class Builder {
public:
    Builder() : main_(add(Kind::module, "module")) {
        at(main_).flags = NodeFlag::root;
        at(main_).name = name("__main__");
    }

    NodeId add(Kind kind, const std::string& type, SiteId site = 0, std::uint32_t birth = 0,
               std::uint64_t size = 64) {
        const auto [known, is_new] = types_.try_emplace(type, graph.types.size());
        if (is_new) graph.types.push_back({kind, 0, name(type), 0, 0});
        Node& node = graph.nodes.emplace_back();
        node.type = known->second;
        node.site = site;
        node.birth = birth;
        node.size = site != 0 ? size : 0;
        return graph.end() - 1;
    }

    Node& at(NodeId node) { return graph.nodes[node]; }

    NodeId link(NodeId source, Edge kind, NodeId target) {
        arcs_[source].push_back({target, format::graph::label(kind)});
        return target;
    }

    NodeId attribute(NodeId source, const std::string& text, NodeId target) {
        arcs_[source].push_back({target, format::graph::label(Edge::attribute, name(text))});
        return target;
    }

    NodeId global(const std::string& variable, NodeId target) { return attribute(main_, variable, target); }

    Graph finish() {
        for (NodeId node = 1; node < graph.end(); ++node) {
            at(node).first_arc = graph.arcs.size();
            graph.arcs.insert(graph.arcs.end(), arcs_[node].begin(), arcs_[node].end());
        }
        return std::move(graph);
    }

    Graph graph;

private:
    NameId name(const std::string& text) {
        graph.names.push_back(text);
        return graph.names.size() - 1;
    }

    std::map<std::string, TypeId> types_;
    std::map<NodeId, std::vector<Arc>> arcs_;
    NodeId main_;
};

}  // namespace stepleak::analyzer
