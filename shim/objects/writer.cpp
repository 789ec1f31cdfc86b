// Chooses the nodes of a walk that are worth keeping, and encodes them as docs/dump-format.md says.
#include <algorithm>

#include "dump/dump.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

using format::graph::GraphFlag;

constexpr std::size_t part_size = std::size_t{256} << 10;

// Each round drops the nodes that do not matter and lead to no chosen node. Two catch most, mainly functions.
constexpr int rounds = 2;

// Less memory without a site counts for the nearest node above it that is written.
constexpr std::uint64_t least_earlier_bytes = 16 << 10;

// Users ask about instances of classes by name, but about Python's own objects only where they have a site.
bool matters_itself(const Node& node, const Type& type) {
    if (node.block != 0 || (node.flags & NodeFlag::root) != 0 || type.kind == Kind::tensor) return true;
    return type.kind == Kind::block ? type.shape >= Shape::autograd : type.from_library && !type.built_in;
}

// Adds the bytes of each node that `passes` to its parent's.
template <typename Predicate>
void pass_upwards(const Earlier& earlier, Vector<std::uint64_t>& bytes, Predicate passes) {
    for (std::size_t place = earlier.order.size(); place-- > 0;) {
        if (const NodeId id = earlier.order[place]; passes(id)) bytes[earlier.parents[id]] += bytes[id];
    }
}

// The nodes and arcs of a walk that could explain something, which is about half of them.
class Selection {
public:
    explicit Selection(const Walk& walk) : walk_(walk) {}

    // False if there is no memory for it.
    [[nodiscard]] bool choose() {
        Scoped<Vector<std::uint64_t>> below;
        if (!roles_.resize(walk_.nodes.size()) || !below.append(walk_.earlier.bytes)) return false;
        pass_upwards(walk_.earlier, below, [](NodeId) { return true; });
        Scoped<Vector<NodeId>> doubtful;
        for (NodeId id = walk_.nodes.size() - 1; id > 0; --id) {
            if (walk_.is_sketch() && !walk_.reached[id]) continue;
            const bool matters = walk_.is_sketch()
                                     ? walk_.nodes[id].block != 0 || walk_.type(id).is_array()
                                     : matters_itself(walk_.nodes[id], walk_.type(id)) || has_limit(id) ||
                                           (!below.empty() && below[id] >= least_earlier_bytes);
            if (!matters && walk_.references.of(id).empty() && walk_.pointers.of(id).empty()) continue;
            roles_[id] = role_of(id);
            if (!matters && !doubtful.push_back(id)) return false;
        }
        for (int round = 0; round < rounds; ++round) {
            for (const NodeId id : doubtful) {
                if (has(id) && !leads_on(id)) roles_[id] = Role::left_out;
            }
        }
        return true;
    }

    [[nodiscard]] bool has(NodeId node) const { return roles_[node] != Role::left_out; }

    template <typename Visit>
    void for_each_arc(NodeId source, Visit visit) const {
        for (const std::span<Arc> arcs : {walk_.references.of(source), walk_.pointers.of(source)}) {
            for (const Arc& arc : arcs) {
                if (has(source, arc)) visit(arc);
            }
        }
    }

private:
    // A byte for each node stays in the cache, where the nodes would not.
    enum class Role : std::uint8_t { left_out, ordinary, root, root_namespace, old_class };

    // A root needs no path to it, and the class of an instance needs none through that.
    [[nodiscard]] bool has(NodeId source, const Arc& arc) const {
        switch (roles_[arc.target]) {
            case Role::ordinary:
                return true;
            case Role::root_namespace:
                return roles_[source] == Role::root && walk_.nodes[source].verified;
            case Role::old_class:
                return walk_.nodes[arc.target].address != walk_.type(source).address;
            default:
                return false;
        }
    }

    // One that is still empty adds to the bound of others like it.
    [[nodiscard]] bool has_limit(NodeId id) const {
        const Kind kind = walk_.type(id).kind;
        const Container* container =
            kind == Kind::sequence || kind == Kind::mapping ? walk_.containers.find(id) : nullptr;
        return container != nullptr && container->limit != Limit::none;
    }

    [[nodiscard]] Role role_of(NodeId id) const {
        const Node& node = walk_.nodes[id];
        if ((node.flags & NodeFlag::root) != 0) return Role::root;
        if (node.is_root_namespace) return Role::root_namespace;
        const bool is_old_class = walk_.type(id).kind == Kind::type && node.block == 0 && walk_.reached[id];
        return is_old_class ? Role::old_class : Role::ordinary;
    }

    [[nodiscard]] bool leads_on(NodeId node) const {
        const auto is_chosen = [&](const Arc& arc) { return has(node, arc); };
        return std::ranges::any_of(walk_.references.of(node), is_chosen) ||
               std::ranges::any_of(walk_.pointers.of(node), is_chosen);
    }

    const Walk& walk_;
    Scoped<Vector<Role>> roles_;
};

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
                    (walk_.searched ? GraphFlag::searched : 0) |
                    (walk_.is_weighed() ? GraphFlag::weighed : 0));
        write_types();
        out_.number(count);
        for (NodeId id = 1; id < walk_.nodes.size(); ++id) {
            if (selection_.has(id)) write_node(id);
        }
        write_tensors();
        walk_.named_keys.erase_if([&](const NamedKey& key) {
            return numbers_[key.dict] == 0 || numbers_[key.item] == 0 || number_of(key.name) == 0;
        });
        out_.number(written_names_.size());
        for (const NameId name : written_names_) next_item().text(walk_.names.text(name));
        write_collector();
        write_containers();
        if (walk_.is_weighed()) write_earlier_bytes();
        if (!walk_.is_sketch() && knows_users_attributes()) write_users_names();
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
        for (const SiteId site : sites_in_part_) define_site(locked, site);
        sites_in_part_.clear();
        write_record(locked, walk_.is_sketch() ? format::Record::sketch : format::Record::graph, out_);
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
            const Address file = code != 0 ? field(code, python_layout.code.file) : 0;
            extra.file = walk_.names.add_str(file);
            const bool is_agents = text_of(file).starts_with(format::graph::agent_prefix);
            extra.name = walk_.names.add_str(is_agents ? file : field(node.address, offset::function_name));
        } else if (type.shape == Shape::type && node.tracked) {
            extra.name = walk_.names.add_str(field(node.address, python_layout.type_qualified_name));
        }
        return extra;
    }

    void write_node(NodeId id) {
        const Node& node = walk_.nodes[id];
        const Extra extra = describe(id);
        if (extra.file != 0 && is_users_file(walk_.names.text(extra.file)))
            whole_ &= users_code_.push_back(numbers_[id]);
        const unsigned flags = node.flags | (node.block != 0 ? NodeFlag::has_site : 0) |
                               (extra.name != 0 ? NodeFlag::has_name : 0) |
                               (node.unaccounted > 0 ? NodeFlag::unaccounted : 0) |
                               (node.is_collectable ? NodeFlag::collectable : 0);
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
        whole_ &= sites_in_part_.push_back(block.site);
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

    void write_collector() {
        next_item().number(walk_.collector.is_enabled ? 1 : 0);
        for (const std::uint32_t threshold : walk_.collector.thresholds) out_.number(threshold);
        out_.number(std::ranges::count_if(walk_.nodes, [](const Node& node) { return node.is_collectable; }));
    }

    void write_containers() {
        std::size_t count = 0;
        walk_.containers.for_each(
            [&](std::uint64_t node, const Container&) { count += numbers_[node] != 0 ? 1 : 0; });
        out_.number(count);
        walk_.containers.for_each([&](std::uint64_t node, const Container& container) {
            if (numbers_[node] == 0) return;
            next_item().number(numbers_[node]).number(container.length).number(container.filled);
            out_.number(container.limit).number(container.capacity);
        });
    }

    void write_earlier_bytes() {
        pass_upwards(walk_.earlier, walk_.earlier.bytes, [&](NodeId id) { return !selection_.has(id); });
        for (NodeId id = 1; id < walk_.nodes.size(); ++id) {
            if (selection_.has(id)) next_item().number(walk_.earlier.bytes[id]);
        }
    }

    void write_users_names() {
        const auto is_users = [&](NameId name) { return is_users_attribute(walk_.names.text(name)); };
        out_.number(std::ranges::count_if(written_names_, is_users));
        for (const NameId name : written_names_) {
            if (is_users(name)) next_item().number(number_of(name));
        }
        out_.number(walk_.named_keys.size());
        for (const NamedKey& key : walk_.named_keys)
            next_item().number(numbers_[key.dict]).number(numbers_[key.item]).number(number_of(key.name));
        out_.number(users_code_.size());
        for (const NodeId number : users_code_) next_item().number(number);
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
    Scoped<Vector<NodeId>> users_code_;
    Scoped<Vector<SiteId>> sites_in_part_;
};

}  // namespace

void write_graph(Walk& walk, std::uint32_t sequence) { Writer(walk, sequence).write(); }

}  // namespace stepleak::shim::graph
