#include "records/graph.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "records/fields.hpp"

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

// Decodes graph records, as docs/dump-format.md specifies them.
namespace limits = format::graph;

class Decoder {
public:
    explicit Decoder(std::span<const std::uint8_t> stream) : in_(stream) {}

    Graph decode() {
        const std::uint64_t flags = in_.number();
        graph_.truncated = (flags & limits::truncated) != 0;
        graph_.searched = (flags & limits::searched) != 0;
        for (std::size_t left = count(5); left > 0; --left) read_type();
        node_count_ = count(3);
        graph_.nodes.reserve(node_count_ + 1);
        while (graph_.nodes.size() <= node_count_) read_node();
        for (std::size_t left = count(8); left > 0; --left) read_tensor();
        for (std::size_t left = count(1); left > 0; --left) graph_.names.emplace_back(in_.text());
        if (highest_name_ >= graph_.names.size()) throw MalformedRecord("a name is not defined");
        if (!in_.at_end()) {
            read_collector();
            for (std::size_t left = count(5); left > 0; --left) read_container();
        }
        if ((flags & limits::weighed) != 0) {
            graph_.earlier_bytes.resize(graph_.end());
            for (NodeId node = 1; node < graph_.end(); ++node)
                graph_.earlier_bytes[node] = in_.at_most(Cursor::max_count);
        }
        if (!in_.at_end()) read_users_code();
        return std::move(graph_);
    }

private:
    // A count cannot promise more items than there are bytes for.
    std::size_t count(std::size_t min_item_size) {
        return in_.at_most(std::min<std::size_t>(limits::max_nodes, in_.remaining() / min_item_size));
    }

    // The names come last, so only the highest id is kept to be checked.
    NameId note_name(NameId name) {
        highest_name_ = std::max(highest_name_, name);
        return name;
    }

    NameId name() { return note_name(in_.id()); }

    void read_type() {
        GraphType& type = graph_.types.emplace_back();
        type.kind = in_.choice(Kind::handlers);
        type.module = name();
        type.name = name();
        type.live_count = in_.at_most(Cursor::max_count);
        type.live_bytes = in_.at_most(Cursor::max_count);
    }

    void read_node() {
        Node node;
        node.type = in_.id();
        if (node.type >= graph_.types.size()) throw MalformedRecord("a type is not defined");
        node.flags = in_.at_most(NodeFlag::collectable * 2 - 1);
        if (node.has(NodeFlag::has_site)) {
            node.site = in_.id();
            node.size = in_.at_most(Cursor::max_count);
            node.birth = in_.id();
            node.weight = in_.id();
        }
        if (node.has(NodeFlag::has_name)) node.name = name();
        if (node.has(NodeFlag::root)) node.origin = name();
        if (node.has(NodeFlag::pointed_at)) node.origin = name();
        node.first_arc = graph_.arcs.size();
        read_arcs();
        graph_.nodes.push_back(node);
    }

    void read_arcs() {
        std::int64_t target = graph_.end();
        while (const std::uint32_t label = in_.id()) {
            target += in_.count();
            const Arc arc{static_cast<NodeId>(target), label - 1};
            if (target < 1 || target > node_count_ || arc.kind() > Edge::pointer)
                throw MalformedRecord("an edge is out of range");
            if (graph_.arcs.size() == limits::max_edges) throw MalformedRecord("there are too many edges");
            if (arc.kind() == Edge::attribute) note_name(arc.value());
            graph_.arcs.push_back(arc);
        }
    }

    std::vector<std::int64_t> dimensions() {
        std::vector<std::int64_t> sizes(in_.at_most(limits::max_dimensions));
        for (std::int64_t& size : sizes) size = in_.signed_number();
        return sizes;
    }

    void read_tensor() {
        const auto node = static_cast<NodeId>(in_.at_most(node_count_));
        GraphTensor tensor;
        tensor.dtype = in_.id();
        tensor.device_type = in_.id();
        tensor.device_index = in_.signed_number();
        tensor.storage_bytes = std::min<std::uint64_t>(in_.number(), Cursor::max_count);
        tensor.placement = name();
        tensor.shape = dimensions();
        tensor.mesh = dimensions();
        if (node != 0) graph_.tensors[node] = std::move(tensor);
    }

    void read_collector() {
        Collector& collector = graph_.collector;
        collector.is_enabled = in_.number() != 0;
        for (std::uint32_t& threshold : collector.thresholds) threshold = in_.id();
        collector.objects = in_.at_most(Cursor::max_count);
    }

    void read_container() {
        const auto node = static_cast<NodeId>(in_.at_most(node_count_));
        GraphContainer container;
        container.length = in_.at_most(Cursor::max_count);
        container.filled = in_.at_most(container.length);
        container.limit = in_.choice(Limit::timed);
        container.capacity = in_.number();
        if (node != 0) graph_.containers[node] = container;
    }

    void read_users_code() {
        const auto node = [&] { return static_cast<NodeId>(in_.at_most(node_count_)); };
        const auto defined_name = [&] { return static_cast<NameId>(in_.at_most(graph_.names.size() - 1)); };
        graph_.knows_users_code = true;
        for (std::size_t left = count(1); left > 0; --left)
            graph_.users_attributes.insert(graph_.names[defined_name()]);
        for (std::size_t left = count(3); left > 0; --left) {
            const std::pair<NodeId, NodeId> place{node(), node()};
            graph_.named_keys[place] = defined_name();
        }
        for (std::size_t left = count(1); left > 0; --left) graph_.nodes[node()].is_users_code = true;
    }

    Cursor in_;
    Graph graph_;
    std::uint32_t node_count_ = 0;
    NameId highest_name_ = 0;
};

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

Graph load_graph(const Process& process, const StoredGraph& stored) {
    std::vector<std::uint8_t> stream;
    for (const Pack::Extent& part : stored.parts) {
        if (stream.size() + part.size > limits::max_stream_size) throw MalformedRecord("it is too large");
        const auto bytes = process.file->read(part.offset, part.size);
        stream.insert(stream.end(), bytes.begin(), bytes.end());
    }
    Graph graph = decode_graph(stream);
    graph.sequence = stored.sequence;
    constexpr std::uint32_t last_few = 4;  // Without steps, only these snapshots are sure to be in the loop.
    const auto step = std::ranges::find(process.snapshots, Boundary::step, &Snapshot::boundary);
    graph.loop_start = step != process.snapshots.end() && step->sequence < stored.sequence
                           ? step->sequence
                           : stored.sequence - std::min(stored.sequence, last_few);
    return graph;
}

Graph decode_graph(std::span<const std::uint8_t> stream) { return Decoder(stream).decode(); }

}  // namespace stepleak::analyzer
