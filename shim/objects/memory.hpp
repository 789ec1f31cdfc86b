// The job's address space during a walk: reading it safely, and finding what lies at an address.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/containers.hpp"
#include "base/system.hpp"
#include "cpython/objects.hpp"

namespace stepleak::shim::graph {

// A private, readable mapping. Shared and device mappings are never read.
struct Region {
    Address start;
    Address end;
    bool writable;
    std::string_view file;  // Without its folder. Empty for anonymous memory.
};

// Reads memory that other threads may unmap at any moment, or that may not exist at all.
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

    // The same at any address.
    Address unaligned_word(Address address) {
        const std::size_t shift = address % word_size * 8;
        const Address first = address - address % word_size;
        return shift == 0 ? word(first) : word(first) >> shift | word(first + word_size) << (64 - shift);
    }

    // A word of a live object. Some objects are smaller than their type says, such as a datetime without a
    // time zone, so only the page in which it starts is taken to exist.
    Address word_of(Address object, std::size_t offset) {
        return object % small_page + offset + word_size <= small_page ? field(object + offset, 0)
                                                                      : word(object + offset);
    }

    // The usable size of the block of glibc's malloc that starts here and is in use, or zero.
    std::size_t size_in_malloc(Address address);

    // A string that ends within the buffer, or else an empty one.
    std::string_view c_string(Address address, std::span<char> buffer);

private:
    static constexpr std::size_t cached_pages = 256;

    struct Page {
        std::array<Address, small_page / word_size> words;
    };

    bool read_maps();
    void add_region(std::string_view line);

    Scoped<Vector<char>> maps_;
    Scoped<Vector<Region>> regions_;
    Scoped<Vector<Page>> pages_;
    Scoped<Vector<Address>> page_addresses_;
};

// For the tables that take tens of megabytes. With small pages, a third of a walk's time goes to faults and
// to misses of the TLB.
template <typename T>
class LargeVector : public Scoped<Vector<T>> {
public:
    LargeVector() {
        constexpr std::size_t bytes = std::size_t{16} << 20;
        if (this->reserve(bytes / sizeof(T))) prefer_huge_pages(this->data(), bytes);
    }
};

// A 32-bit value for every 16 bytes of the pages in use. Objects that refer to each other mostly lie close
// together, so this misses the cache far less often than a hash table would, and it finds the inside of a
// block as fast as its start.
class AddressIndex {
public:
    static constexpr std::size_t granule = 16;

    // Zero where nothing was put.
    std::uint32_t at(Address address) {
        const std::uint32_t table = find_table(address / small_page);
        return table == 0 ? 0 : tables_[table - 1][address % small_page / granule];
    }

    // Valid until the next call. Null if there is no memory for it.
    std::uint32_t* slot(Address address) {
        std::uint32_t table = find_table(address / small_page);
        if (table == 0) table = add_table(address / small_page);
        return table == 0 ? nullptr : &tables_[table - 1][address % small_page / granule];
    }

    bool fill(Address start, std::size_t size, std::uint32_t value) {
        for (Address address = start; address < start + size; address += granule) {
            std::uint32_t* place = slot(address);
            if (place == nullptr) return false;
            *place = value;
        }
        return true;
    }

private:
    // Neighbouring pages share a group, which keeps the hash table small enough to stay in the cache.
    static constexpr std::size_t group_size = 16;
    using Group = std::array<std::uint32_t, group_size>;
    using Table = std::array<std::uint32_t, small_page / granule>;

    std::uint32_t find_table(Address page) {
        const Address key = page / group_size + 1;
        if (key != last_key_) {
            last_key_ = key;
            last_group_ = groups_.find(key);
        }
        return last_group_ == nullptr ? 0 : (*last_group_)[page % group_size];
    }

    std::uint32_t add_table(Address page) {
        last_key_ = page / group_size + 1;
        last_group_ = groups_.find_or_add(last_key_);
        if (last_group_ == nullptr || !tables_.resize(tables_.size() + 1)) return 0;
        return (*last_group_)[page % group_size] = tables_.size();
    }

    Scoped<Map<Group>> groups_;
    LargeVector<Table> tables_;
    Address last_key_ = 0;
    Group* last_group_ = nullptr;
};

}  // namespace stepleak::shim::graph
