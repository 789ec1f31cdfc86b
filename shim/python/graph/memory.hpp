// Reads memory that other threads may unmap at any moment, or that may not exist at all.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/vector.hpp"
#include "python/graph/runtime.hpp"

namespace stepleak::shim::graph {

// A private, readable mapping. Shared and device mappings are never read.
struct Region {
    Address start;
    Address end;
    bool writable;
    std::string_view file;  // Without its folder. Empty for anonymous memory.
};

class Memory {
public:
    // Lists the regions. False if that cannot be done.
    [[nodiscard]] bool open();

    [[nodiscard]] std::span<const Region> regions() const { return {regions_.data(), regions_.size()}; }
    [[nodiscard]] const Region* region_of(Address address) const;

    // The words from an aligned address to the end of its page, valid until the next read. Empty if they
    // cannot be read.
    std::span<const Address> words_at(Address address);

    // Zero if the address is misaligned or cannot be read.
    Address word(Address address) {
        const auto words = words_at(address);
        return words.empty() ? 0 : words.front();
    }

    // A word of a live object. Some objects are smaller than their type says, such as a datetime without a
    // time zone, so only the page in which it starts is taken to exist.
    Address word_of(Address object, std::size_t offset) {
        return object % page_size + offset + word_size <= page_size ? field(object + offset, 0)
                                                                    : word(object + offset);
    }

    // A string that ends within the buffer, or else an empty one.
    std::string_view c_string(Address address, std::span<char> buffer);

private:
    static constexpr std::size_t cached_pages = 256;

    struct Page {
        std::array<Address, page_size / word_size> words;
    };

    bool read_maps();
    void add_region(std::string_view line);

    Scoped<Vector<char>> maps_;
    Scoped<Vector<Region>> regions_;
    Scoped<Vector<Page>> pages_;
    Scoped<Vector<Address>> page_addresses_;
};

}  // namespace stepleak::shim::graph
