// The free lists and the cache move within the interpreter's state from one patch release to the next. So
// they are found by putting an object of our own into each, and looking for its address.
#include "cpython/spares.hpp"

#include <array>

#include "cpython/objects.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t largest_state = 1 << 20;

constexpr std::size_t tuple_lengths = 20;
constexpr std::size_t tuples_per_list = 2000;

struct CacheEntry {
    std::uint32_t type_version;
    Address name;
    Address value;
};
constexpr std::size_t cache_entries = 4096;
// A name has one entry for each type that it was looked up in. More references than this are the job's.
constexpr std::uint32_t most_entries_of_a_name = 8;

constinit Address interpreter = 0;
constinit std::array<Address, tuple_lengths> list_heads{};  // Where each is kept, from length 1 on.
constinit std::size_t link_offset = 0;
constinit Address name_cache = 0;

// The first place in the interpreter's state that holds `value` and passes, or 0. `passes` may read the page
// before it and the page after.
template <typename Passes>
Address find_in_state(Address value, Passes passes) {
    for (Address at = interpreter + word_size; at < interpreter + largest_state; at += word_size) {
        if ((at == interpreter + word_size || at % small_page == 0) && !is_readable(at + small_page)) break;
        if (load<Address>(at) == value && passes(at)) return at;
    }
    return 0;
}

// A freed tuple becomes the head of the free list for its length.
Address make_dead_tuple(std::size_t length) {
    const Address tuple = py.PyTuple_New(static_cast<std::ptrdiff_t>(length));
    py.Py_DecRef(tuple);
    return tuple;
}

bool find_link_offset() {
    const Address first = py.PyTuple_New(1);
    const Address second = py.PyTuple_New(1);
    py.Py_DecRef(first);
    py.Py_DecRef(second);
    if (first == 0 || second == 0) return false;
    link_offset = load<Address>(second) == first ? 0 : python_layout.tuple_items;
    return load<Address>(second + link_offset) == first;
}

void find_free_lists() {
    if (!find_link_offset()) return;
    std::array<Address, tuple_lengths> heads{};
    for (std::size_t i = 0; i < heads.size(); ++i) heads[i] = make_dead_tuple(i + 1);
    // Some versions keep each list's length beside its head, and some have one list fewer.
    for (const std::size_t stride : {word_size, 2 * word_size}) {
        const auto is_head = [&](Address first, std::size_t i) {
            return heads[i] != 0 && load<Address>(first + i * stride) == heads[i];
        };
        const Address first = find_in_state(heads[0], [&](Address at) { return is_head(at, 1); });
        if (first == 0) continue;
        for (std::size_t i = 0; i < heads.size() && is_head(first, i); ++i)
            list_heads[i] = first + i * stride;
        return;
    }
}

// The start of the cache, as one name's entry and the interpreter's hash function imply it, or 0.
Address probe_name_cache(const char* text) {
    const Address name = py.PyUnicode_FromString(text);
    if (name == 0) return 0;
    py.PyObject_HasAttr(py.none, name);
    const Address place = find_in_state(name, [](Address at) { return load<Address>(at + word_size) == 0; });
    py.Py_DecRef(name);
    if (place == 0) return 0;
    const Address entry = place - offsetof(CacheEntry, name);
    return entry - (load<CacheEntry>(entry).type_version ^ name >> 3) % cache_entries * sizeof(CacheEntry);
}

bool list_tuples(Vector<Spare>& spares) {
    for (std::size_t i = 0; i < list_heads.size() && list_heads[i] != 0; ++i) {
        const std::size_t size = python_layout.tuple_items + (i + 1) * word_size - offset::gc_header;
        auto tuple = load<Address>(list_heads[i]);
        for (std::size_t count = 0; tuple != 0 && count < tuples_per_list; ++count) {
            if (!spares.push_back({tuple + offset::gc_header, size})) return false;
            tuple = load<Address>(tuple + link_offset);
        }
    }
    return true;
}

bool list_names(Vector<Spare>& spares) {
    Scoped<Map<std::uint32_t>> entries_seen;
    for (std::size_t i = 0; name_cache != 0 && i < cache_entries; ++i) {
        const Address name = load<CacheEntry>(name_cache + i * sizeof(CacheEntry)).name;
        if (name == 0 || type_of(name) != py.str_type) continue;
        const auto references = load<std::uint32_t>(name);
        std::uint32_t* seen = references <= most_entries_of_a_name ? entries_seen.find_or_add(name) : nullptr;
        if (seen == nullptr || ++*seen != references) continue;
        const std::size_t size = python_layout.ascii_data + load<std::size_t>(name + offset::size) + 1;
        if (!spares.push_back({name, size})) return false;
    }
    return true;
}

}  // namespace

void find_python_spares() {
    interpreter = py.PyInterpreterState_Get();
    find_free_lists();
    const Address start = probe_name_cache("stepleak_probe");
    if (start > interpreter && start == probe_name_cache("stepleak_second_probe")) name_cache = start;
    py.PyErr_Clear();
}

bool list_python_spares(Vector<Spare>& spares) {
    // Another interpreter may have a GIL of its own.
    return interpreter != 0 && py.PyInterpreterState_Get() == interpreter && list_tuples(spares) &&
           list_names(spares);
}

}  // namespace stepleak::shim
