// Decodes graph records, as docs/graph-format.md specifies them.
#include <algorithm>
#include <utility>

#include "dump/cursor.hpp"
#include "explain/doubtful_pointers.hpp"
#include "explain/graph.hpp"

namespace stepleak::analyzer {
namespace {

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
        node.flags = in_.at_most(NodeFlag::pointed_into * 2 - 1);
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

    Cursor in_;
    Graph graph_;
    std::uint32_t node_count_ = 0;
    NameId highest_name_ = 0;
};

struct PartHeader {
    std::uint32_t sequence = 0;
    std::uint32_t index = 0;
    std::size_t size = 0;
};

std::optional<PartHeader> read_header(const Process& process, const DeferredRecord& record) {
    constexpr std::size_t max_header_size = 10;
    const auto start = process.file->read(record.offset, std::min<std::size_t>(record.size, max_header_size));
    try {
        Cursor in(start);
        return PartHeader{in.id(), in.id(), start.size() - in.remaining()};
    } catch (const MalformedRecord&) {
        return std::nullopt;
    }
}

}  // namespace

std::vector<StoredGraph> stored_graphs(const Process& process) {
    std::vector<StoredGraph> whole;
    StoredGraph open;
    for (DeferredRecord record : process.records(format::Record::graph)) {
        const auto header = read_header(process, record);
        if (!header) continue;
        if (header->index == 0) open = {header->sequence, 0, {}};
        if (header->sequence != open.sequence || header->index != open.parts.size()) continue;
        record.offset += header->size;
        record.size -= header->size;
        if (record.size != 0) {
            open.parts.push_back(record);
        } else if (const auto snapshot = process.snapshot_at(open.sequence);
                   snapshot && !open.parts.empty()) {
            open.snapshot = *snapshot;
            whole.push_back(std::exchange(open, {}));
        }
    }
    return whole;
}

Graph load_graph(const Process& process, const StoredGraph& stored) {
    std::vector<std::uint8_t> stream;
    for (const DeferredRecord& part : stored.parts) {
        if (stream.size() + part.size > limits::max_stream_size) throw MalformedRecord("it is too large");
        const auto bytes = process.file->read(part.offset, part.size);
        stream.insert(stream.end(), bytes.begin(), bytes.end());
    }
    Graph graph = decode_graph(stream);
    graph.sequence = stored.sequence;
    doubt_static_pointers(process, graph);
    drop_driver_pointers(process, graph);
    mark_stray_pointers(process, graph);
    return graph;
}

Graph decode_graph(std::span<const std::uint8_t> stream) { return Decoder(stream).decode(); }

}  // namespace stepleak::analyzer
