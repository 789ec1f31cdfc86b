#include "objects/referrers.hpp"

#include <algorithm>
#include <array>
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
            std::ranges::for_each(tuple_items(object), add);
            // NumPy releases an item before it overwrites the slot, and a finalizer may run in between.
            for (const Address item : references_of_array(object)) {
                if (is_live_object(item)) add(item);
            }
        }
    }

    bool can_read(Address start) {
        return std::ranges::all_of(std::array{start, start + offset::type}, [&](Address word) {
            const Address page = small_page_of(word);
            return page != 0 && word % word_size == 0 &&
                   (readable_pages_.find(page) != nullptr ||
                    (is_readable(page) && readable_pages_.set(page, true)));
        });
    }

    // It may miss an instance of a class with a metaclass, which is tracked, and so is counted all the same.
    bool is_live_object(Address word) {
        if (filter_[bit_of(word)] && std::ranges::count(objects_, word, &Referred::object) > 0) return true;
        return can_read(word) && field(word, 0) - 1 < max_count && can_read(type_of(word)) &&
               type_of(type_of(word)) == py.type_type;
    }

    void add_reference(Address target, int depth) {
        if (target == 0) return;
        if (filter_[bit_of(target)]) {
            const auto referred = std::ranges::find(objects_, target, &Referred::object);
            if (referred != objects_.end()) ++referred->references;
        }
        const bool is_plain = is_exactly(target, type_flag::is_tuple, "tuple") ||
                              is_exactly(target, type_flag::is_dict, "dict");
        const bool is_untracked =
            is_plain ? field(target, offset::gc_header) == 0 : !references_of_array(target).empty();
        const Address count = field(target, 0);
        if (!is_untracked || count == 0 || depth == max_untracked_depth) return;
        if (count > 1 && (shared_.find(target) != nullptr || !shared_.set(target, true))) return;
        add_contents(target, false, depth + 1);
    }

    static constexpr std::size_t filter_size = 4096;

    std::span<Referred> objects_;
    std::bitset<filter_size> filter_;
    Scoped<Map<bool>> shared_;  // Untracked containers that have been counted.
    Scoped<Map<bool>> readable_pages_;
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
