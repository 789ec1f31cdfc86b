#include "objects/referrers.hpp"

#include <algorithm>
#include <bitset>
#include <utility>

#include "base/containers.hpp"
#include "base/system.hpp"
#include "stacks/python_stack.hpp"

namespace stepleak::shim::graph {
namespace {

// Tuples and dicts of plain values are not tracked, and are found only through those that refer to them.
constexpr int max_untracked_depth = 4;

constinit Vector<Address> running_frames;
constinit Vector<Address> counted_containers;  // Untracked ones that have a reference, since they are shared.

bool is_exactly(Address object, std::uint64_t flag, std::string_view name) {
    return is_a(object, flag) && c_name_of(type_of(object)) == name;
}

// NumPy hides from the collector the base of a view, and the items of an array of objects.
std::span<const Address> references_of_array(Address object) {
    constexpr int data = 16;
    constexpr int dimension_count = 24;
    constexpr int dimensions = 32;
    constexpr int base = 48;
    constexpr int dtype = 56;
    constexpr int dtype_kind = 24;
    const char* name = field<const char*>(type_of(object), offset::type_name);
    if (name[0] != 'n' || std::string_view(name) != "numpy.ndarray") return {};
    if (field(object, base) != 0) return {reinterpret_cast<const Address*>(object + base), 1};
    if (field(object, dtype) == 0 || field<char>(field(object, dtype), dtype_kind) != 'O' ||
        field(object, data) == 0)
        return {};
    std::size_t count = 1;
    for (const std::size_t size :
         std::span(field<const std::size_t*>(object, dimensions), field<int>(object, dimension_count)))
        count *= size;
    return {field<const Address*>(object, data), count};
}

// The variables of a frame, and its stack if the interpreter has noted how much of that is in use.
std::span<const Address> slots_of(Address frame, bool with_stack) {
    std::ptrdiff_t count = 0;
    for_each_variable(code_of(frame), [&](Address /*name*/) { ++count; });
    const Address start = frame + python_layout.frame.variables;
    std::ptrdiff_t top = field<int>(frame, python_layout.frame.stack_top) + (python_at_least(11) ? 0 : count);
    if (python_at_least(14))
        top = static_cast<std::ptrdiff_t>(field(frame, python_layout.frame.stack_top) - start) / 8;
    if (with_stack && top - count <= field<int>(code_of(frame), python_layout.code.stack_size))
        count = std::max(count, top);
    return {reinterpret_cast<const Address*>(start), static_cast<std::size_t>(count)};
}

class Counter {
public:
    explicit Counter(std::span<Referred> objects) : objects_(objects) {
        running_frames.clear();
        counted_containers.clear();
        for (Referred& referred : objects) {
            referred.references = 0;
            filter_[bit_of(referred.object)] = true;
        }
    }

    void add_frames(Address result) {
        add_reference(result, 0);
        for_each_thread([&](Address state) {
            const bool is_own = state == py.state_with_gil();
            // The stack of a thread that has died abruptly may be gone.
            if (!is_own && !is_readable(field(state, python_layout.thread.frame))) return;
            bool with_stack = !is_own || result == 0;
            for (Address frame = innermost_python_frame(state); frame != 0;
                 frame = field(frame, python_layout.frame.previous)) {
                if (!is_own && !is_readable(frame)) return;
                if (is_entry_frame(frame) || !running_frames.push_back(frame)) continue;
                for (const Address slot : slots_of(frame, std::exchange(with_stack, true))) {
                    if ((slot & reference_tags) == 0) add_reference(slot, 0);
                }
            }
        });
        std::ranges::sort(running_frames);
    }

    void add_list(Address head) {
        for (Address link = field(head, 0) & link_mask; link != head; link = field(link, 0) & link_mask) {
            const Address object = link - offset::gc_header;
            // A generator that runs reports a frame that has been counted.
            if (!std::ranges::binary_search(running_frames, object + python_layout.generator_frame))
                add_contents(object, true, 0);
        }
    }

private:
    static std::size_t bit_of(Address object) { return (object >> 4) % filter_size; }

    void add_contents(Address object, bool is_tracked, int depth) {
        const auto add = [&](Address target) { add_reference(target, depth); };
        if (is_exactly(object, type_flag::is_dict, "dict") && field(object, offset::dict_values) == 0) {
            for_each_item(object, [&](Address key, Address value) {
                add(key);
                add(value);
            });
        } else if (is_tracked || is_exactly(object, type_flag::is_dict, "dict")) {
            traverse(object, add);
        } else {
            const bool is_tuple = is_exactly(object, type_flag::is_tuple, "tuple");
            std::ranges::for_each(is_tuple ? tuple_items(object) : references_of_array(object), add);
        }
    }

    void add_reference(Address target, int depth) {
        if (target == 0) return;
        if (filter_[bit_of(target)]) {
            const auto referred = std::ranges::find(objects_, target, &Referred::object);
            if (referred != objects_.end()) {
                ++referred->references;
                ++found_;
            }
        }
        const bool is_tracked =
            is_a(target, type_flag::is_tuple | type_flag::is_dict) && field(target, offset::gc_header) != 0;
        if (is_tracked || depth == max_untracked_depth || std::ranges::count(counted_containers, target) > 0)
            return;
        const std::size_t found_before = found_;
        add_contents(target, false, depth + 1);
        if (found_ != found_before && !counted_containers.push_back(target)) return;
    }

    static constexpr std::size_t filter_size = 4096;

    std::span<Referred> objects_;
    std::bitset<filter_size> filter_;
    std::size_t found_ = 0;
};

}  // namespace

void count_references(const Collector& collector, Referrers which, Address result,
                      std::span<Referred> objects) {
    Counter counter(objects);
    counter.add_frames(result);
    counter.add_list(collector.heads[0]);
    if (which == Referrers::young) return;
    for (const Address head : {collector.heads[1], collector.heads[2], collector.frozen_head})
        counter.add_list(head);
}

}  // namespace stepleak::shim::graph
