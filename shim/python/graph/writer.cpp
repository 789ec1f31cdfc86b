// Encodes a walk as docs/graph-format.md says.
#include "dump/dump.hpp"
#include "dump/payload.hpp"
#include "python/graph/passes.hpp"
#include "python/graph/selection.hpp"

namespace stepleak::shim::graph {
namespace {

using format::graph::GraphFlag;

constexpr std::size_t part_size = std::size_t{256} << 10;

class Writer {
public:
    Writer(Walk& walk, std::uint32_t sequence) : walk_(walk), selection_(walk), sequence_(sequence) {}

    void write() {
        if (!selection_.choose() || !numbers_.resize(walk_.nodes.size())) return;
        NodeId count = 0;
        for (NodeId id = 1; id < walk_.nodes.size(); ++id) {
            if (selection_.has(id)) numbers_[id] = ++count;
        }
        start_part();
        out_.number((walk_.truncated ? GraphFlag::truncated : 0) |
                    (walk_.searched ? GraphFlag::searched : 0));
        write_types();
        out_.number(count);
        for (NodeId id = 1; id < walk_.nodes.size(); ++id) {
            if (selection_.has(id)) write_node(id);
        }
        write_tensors();
        out_.number(written_names_.size());
        for (const NameId name : written_names_) next_item().text(walk_.names.text(name));
        end_part();
        start_part();  // An empty part ends the graph.
        end_part();
    }

private:
    void start_part() {
        out_.clear();
        out_.number(sequence_).number(parts_++);
    }

    void end_part() {
        whole_ &= out_.is_whole();
        const Locked locked;
        if (!whole_ || !locked) return;
        for (const SiteId site : new_sites_) define_site(locked, site);
        new_sites_.clear();
        write_record(locked, format::Record::graph, out_);
        flush_dump(locked);
    }

    Payload& next_item() {
        if (out_.size() >= part_size) {
            end_part();
            start_part();
        }
        return out_;
    }

    std::uint32_t number_of(NameId name) {
        std::uint32_t* number = name != 0 ? name_numbers_.find_or_add(walk_.names.key(name)) : nullptr;
        if (number == nullptr) return 0;
        if (*number == 0 && written_names_.push_back(name)) *number = written_names_.size();
        return *number;
    }

    void write_types() {
        out_.number(walk_.types.size());
        for (TypeId id = 0; id < walk_.types.size(); ++id) {
            const Type& type = walk_.types[id];
            next_item().number(type.kind).number(number_of(type.module)).number(number_of(type.name));
            out_.number(type.live_count).number(type.live_bytes);
        }
    }

    // Functions and classes carry their own names.
    Extra describe(NodeId id) {
        const Node& node = walk_.nodes[id];
        const Type& type = walk_.types[node.type];
        Extra extra = node.flags != 0 || type.kind == Kind::frame ? walk_.extra(id) : Extra{};
        if (type.shape == Shape::function && node.tracked) {
            // Python 3.10's collector takes the code from a function that it is about to free.
            const Address code = field(node.address, offset::function_code);
            const Address file = code != 0 ? field(code, walk_.runtime.layout.code_file) : 0;
            const bool is_agents = walk_.runtime.text(file).starts_with(format::graph::agent_prefix);
            extra.name = walk_.names.add_str(is_agents ? file : field(node.address, offset::function_name));
        } else if (type.shape == Shape::type && node.tracked) {
            extra.name = walk_.names.add_str(field(node.address, walk_.runtime.layout.type_qualified_name));
        }
        return extra;
    }

    void write_node(NodeId id) {
        const Node& node = walk_.nodes[id];
        const Extra extra = describe(id);
        const unsigned flags = node.flags | (node.block != 0 ? NodeFlag::has_site : 0) |
                               (extra.name != 0 ? NodeFlag::has_name : 0) |
                               (node.unaccounted > 0 ? NodeFlag::unaccounted : 0);
        next_item().number(node.type).number(flags);
        if (node.block != 0) write_block(walk_.blocks[node.block].live);
        if (extra.name != 0) out_.number(number_of(extra.name));
        if ((flags & NodeFlag::root) != 0) out_.number(number_of(extra.file));
        if ((flags & NodeFlag::pointed_at) != 0) out_.number(number_of(extra.pointer_source));

        std::int64_t previous = numbers_[id];
        selection_.for_each_arc(id, [&](const Arc& arc) {
            const bool is_named = kind_of(arc.label) == Edge::attribute;
            const std::uint32_t arc_label =
                is_named ? label(Edge::attribute, number_of(value_of(arc.label))) : arc.label;
            next_item().number(arc_label + 1).signed_number(numbers_[arc.target] - previous);
            previous = numbers_[arc.target];
        });
        out_.number(0);
    }

    void write_block(const LiveBlock& block) {
        bool* is_defined = defined_sites_.find_or_add(static_cast<std::uint64_t>(block.site) + 1);
        if (is_defined == nullptr || !*is_defined) whole_ &= new_sites_.push_back(block.site);
        if (is_defined != nullptr) *is_defined = true;
        out_.number(block.site).number(block.size).number(block.birth).number(block.weight);
    }

    void write_dimensions(const Dimensions& dimensions) {
        out_.number(dimensions.count);
        for (std::size_t i = 0; i < dimensions.count; ++i) out_.signed_number(dimensions.sizes[i]);
    }

    void write_tensors() {
        out_.number(walk_.tensors.size());
        for (const Tensor& tensor : walk_.tensors) {
            next_item().number(numbers_[tensor.node]).number(tensor.dtype).number(tensor.device_type);
            out_.signed_number(tensor.device_index)
                .number(tensor.storage_bytes)
                .number(number_of(tensor.placement));
            write_dimensions(tensor.shape);
            write_dimensions(tensor.mesh);
        }
    }

    Walk& walk_;
    Selection selection_;
    std::uint32_t sequence_;
    std::uint32_t parts_ = 0;
    bool whole_ = true;
    Scoped<Payload> out_;
    Scoped<Vector<NodeId>> numbers_;  // Of the nodes in the file.
    Scoped<Map<std::uint32_t>> name_numbers_;
    Scoped<Vector<NameId>> written_names_;
    Scoped<Map<bool>> defined_sites_;
    Scoped<Vector<SiteId>> new_sites_;
};

}  // namespace

void write_graph(Walk& walk, std::uint32_t sequence) { Writer(walk, sequence).write(); }

}  // namespace stepleak::shim::graph
