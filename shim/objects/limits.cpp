// Records how long containers are, and how long they may get. A timer is a container that lets go in time.
#include <algorithm>
#include <array>

#include "objects/attributes.hpp"

namespace stepleak::shim::graph {
namespace {

using Words = std::span<const std::string_view>;

// Not `max_len` or `max_length`, which mostly mean the length of one sequence.
constexpr auto capacity_names = std::to_array<std::string_view>(
    {"capacity", "maxsize", "max_size", "maxlen", "buffer_size", "pool_size", "mem_size", "memory_size"});

// A class is container-like if it has a length, or a method from each list. Image pools do both in `query`.
constexpr auto adding_methods =
    std::to_array<std::string_view>({"push", "add", "append", "put", "insert", "store", "store_transition",
                                     "remember", "__setitem__", "query"});
constexpr auto taking_methods = std::to_array<std::string_view>(
    {"sample", "sample_batch", "sample_buffer", "get", "pop", "__getitem__", "query"});

bool is_among(Words words, std::string_view word) { return std::ranges::find(words, word) != words.end(); }

// "_capacity" and "_Cache__maxsize" without what makes them private.
std::string_view public_name(std::string_view name) {
    if (!name.starts_with('_')) return name;
    const std::size_t mangling = name.find("__", 1);
    name.remove_prefix(mangling == std::string_view::npos ? 1 : mangling + 2);
    return name.starts_with('_') ? std::string_view(name.data() + 1, name.size() - 1) : name;
}

bool derives_from(Address type, std::string_view name) {
    for (; type != 0; type = field(type, offset::type_base)) {
        if (c_name_of(type) == name) return true;
    }
    return false;
}

// What a type says about its instances.
struct Traits {
    bool is_known;
    bool is_deque;
    bool is_lru_cache;
    bool is_timer;
    bool is_tee;
    bool may_declare;       // It is a container-like class.
    std::int64_t capacity;  // From an attribute of the class, or 0.
};

bool is_container(const Type& type) {
    return type.shape == Shape::list || type.shape == Shape::dict || type.shape == Shape::set;
}

Traits traits_of(const Type& type, const Names& names) {
    Traits traits{
        .is_known = true,
        .is_deque = type.shape == Shape::set && derives_from(type.address, "collections.deque"),
        .is_lru_cache = c_name_of(type.address) == "functools._lru_cache_wrapper" &&
                        type.basic_size >= offset::lru_cache_maxsize + word_size,
        .is_timer = c_name_of(type.address) == "TimerHandle" && names.text(type.module) == "asyncio.events",
        .is_tee = c_name_of(type.address) == "itertools._tee",
        .may_declare = false,
        .capacity = 0};
    if (!type.heap || type.built_in || (type.kind != Kind::object && !is_container(type))) return traits;
    bool adds = false;
    bool takes = false;
    traits.may_declare = is_container(type);
    for (const Address base : tuple_items(field(type.address, offset::type_mro))) {
        const Address members = type_has(base, type_flag::heap) ? field(base, offset::type_dict) : 0;
        if (!is_a(members, type_flag::is_dict)) continue;
        for_each_item(members, [&](Address key, Address value) {
            const std::string_view name = text_of(key);
            traits.may_declare |= name == "__len__";
            adds |= is_among(adding_methods, name);
            takes |= is_among(taking_methods, name);
            if (is_a(value, type_flag::is_int) && is_among(capacity_names, public_name(name)))
                traits.capacity = std::max(traits.capacity, natural_number(value));
        });
    }
    traits.may_declare |= adds && takes;
    return traits;
}

// A list that is made at its full length has one placeholder, such as None, in the slots that are not yet
// used.
std::int64_t filled_slots(Address list) {
    const std::span items(field<const Address*>(list, offset::list_items), field(list, offset::size));
    if (items.empty()) return 0;
    const bool repeats = items.size() > 1 && items.back() == items[items.size() - 2];
    return std::ssize(items) - std::ranges::count(items, repeats ? items.back() : py.none);
}

class LimitFinder {
public:
    explicit LimitFinder(Walk& walk) : walk_(walk) {}

    void find() {
        if (!walk_.check(traits_.resize(walk_.types.size()))) return;
        for (NodeId node = 1; node < walk_.nodes.size(); ++node) {
            // Any other object may be half built. A dict of plain values is not tracked either.
            const Type& type = walk_.type(node);
            if (!walk_.nodes[node].tracked &&
                !(walk_.nodes[node].verified && type.built_in && type.shape == Shape::dict))
                continue;
            const Traits& own = traits(node);
            if (own.is_deque && maxlen(node) > 0) {
                add(node, Limit::enforced, maxlen(node));
            } else if (own.is_lru_cache) {
                add_lru_cache(node);
            } else if (own.is_timer) {
                add_timer(node);
            } else if (own.is_tee) {
                add_tee(node);
            } else if (own.may_declare) {
                add_declared(node);
            }
            const bool is_listed = walk_.is_weighed() ? is_container(type) : type.shape == Shape::list;
            if (is_listed && walk_.containers.find(node) == nullptr &&
                length(node) >= static_cast<std::int64_t>(format::graph::min_listed_length))
                add(node, Limit::none, 0);
        }
    }

private:
    const Traits& traits(NodeId node) {
        Traits& known = traits_[walk_.nodes[node].type];
        if (!known.is_known) known = traits_of(walk_.type(node), walk_.names);
        return known;
    }

    // Negative if there is none.
    std::int64_t maxlen(NodeId node) {
        return traits(node).is_deque ? field<std::int64_t>(walk_.nodes[node].address, offset::deque_maxlen)
                                     : -1;
    }

    std::int64_t length(NodeId node) {
        const bool is_set = walk_.type(node).shape == Shape::set && !traits(node).is_deque;
        return field<std::int64_t>(walk_.nodes[node].address, is_set ? offset::set_used : offset::size);
    }

    std::int64_t filled(NodeId node, std::int64_t capacity) {
        const bool has_all_slots = walk_.type(node).shape == Shape::list && length(node) == capacity;
        return has_all_slots ? filled_slots(walk_.nodes[node].address) : length(node);
    }

    void add(NodeId node, Limit limit, std::int64_t capacity) {
        walk_.check(walk_.containers.set(node, {length(node), filled(node, capacity), capacity, limit}));
    }

    // The wrapper reports the keys and results as its own references, and its table has the links.
    void add_lru_cache(NodeId node) {
        const Address cache = walk_.nodes[node].address;
        const NodeId table = walk_.object_at(field(cache, offset::lru_cache_table));
        const auto maxsize = field<std::int64_t>(cache, offset::lru_cache_maxsize);
        if (table == 0 || walk_.type(table).shape != Shape::dict || maxsize <= 0 || length(table) == 0)
            return;
        add(table, Limit::enforced, maxsize);
        walk_.check(walk_.containers.set(node, {length(table), length(table), maxsize, Limit::enforced}));
    }

    // Only one that calls a method or was cancelled. Those of asyncio.sleep() wake a task, which may sleep
    // again.
    void add_timer(NodeId timer) {
        constexpr double max_seconds = 1e9;
        const auto has_type = [&](Address value, std::string_view name) {
            return walk_.looks_like_object(value) && c_name_of(type_of(value)) == name;
        };
        bool calls_method = false;
        double when = max_seconds * 2;
        for_each_attribute(walk_, timer, [&](std::string_view name, Address value) {
            if (name == "_callback") calls_method = value == py.none || has_type(value, "method");
            if (name == "_when" && has_type(value, "float")) when = field<double>(value, offset::float_value);
        });
        const double left = when - static_cast<double>(monotonic_time()) / static_cast<double>(second);
        if (calls_method && left < max_seconds)
            walk_.check(walk_.containers.set(
                timer, {1, 1, static_cast<std::int64_t>(std::max(left, 0.0) * 1000), Limit::timed}));
    }

    // The iterators of one tee share its blocks of items. Each is as long as what it has yet to give.
    void add_tee(NodeId tee) {
        const Address object = walk_.nodes[tee].address;
        std::int64_t ahead = -field<int>(object, offset::tee_index);
        for (Address block = field(object, offset::tee_block);
             walk_.object_at(block) != 0 && ahead < format::graph::max_nodes;
             block = field(block, offset::tee_next_block))
            ahead += std::max(field<int>(block, offset::tee_block_length), 1);
        if (ahead > 0) walk_.check(walk_.containers.set(tee, {ahead, ahead, 0, Limit::none}));
    }

    // Calls visit(container) for those that an owner's capacity may be meant for.
    template <typename Visit>
    void for_each_store(NodeId owner, Visit visit) {
        if (is_container(walk_.type(owner))) return visit(owner);
        for_each_attribute(walk_, owner, [&](std::string_view name, Address value) {
            const NodeId node = value != 0 ? walk_.object_at(value) : 0;
            // An asyncio.Queue lets any number of tasks wait.
            if (node != 0 && is_container(walk_.type(node)) && maxlen(node) < 0 && name != "_getters" &&
                name != "_putters")
                visit(node);
        });
    }

    void add_declared(NodeId owner) {
        std::int64_t capacity = traits(owner).capacity;
        std::int64_t used = 0;
        for_each_attribute(walk_, owner, [&](std::string_view name, Address value) {
            const bool is_capacity = is_among(capacity_names, public_name(name));
            if ((!is_capacity && public_name(name) != "currsize") || !walk_.looks_like_object(value)) return;
            std::int64_t& figure = is_capacity ? capacity : used;
            figure = std::max(figure, natural_number(value));
        });
        if (capacity <= 0 || capacity == INT32_MAX) return;  // The second is multiprocessing's for no limit.

        // Parallel lists fill together. So beside a full one, a list that is not full has another purpose.
        bool has_full_store = false;
        for_each_store(owner, [&](NodeId node) { has_full_store |= filled(node, capacity) == capacity; });
        for_each_store(owner, [&](NodeId node) {
            if (has_full_store && filled(node, capacity) != capacity) return;
            // A cache that weighs its items, as those of cachetools can, counts both figures in that unit.
            constexpr double most = 1e18;
            const double share = used > 0 ? static_cast<double>(length(node)) / static_cast<double>(used) : 1;
            const double items = std::min(static_cast<double>(capacity) * share, most);
            add(node, Limit::declared, used > length(node) ? static_cast<std::int64_t>(items) : capacity);
        });
    }

    Walk& walk_;
    Scoped<Vector<Traits>> traits_;  // For each type.
};

}  // namespace

void find_limits(Walk& walk) { LimitFinder(walk).find(); }

}  // namespace stepleak::shim::graph
