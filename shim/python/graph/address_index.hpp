#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/map.hpp"
#include "python/graph/large_vector.hpp"
#include "python/graph/runtime.hpp"

namespace stepleak::shim::graph {

// A 32-bit value for every 16 bytes of the pages in use. Objects that refer to each other mostly lie close
// together, so this misses the cache far less often than a hash table would, and it finds the inside of a
// block as fast as its start.
class AddressIndex {
public:
    static constexpr std::size_t granule = 16;

    // Zero where nothing was put.
    std::uint32_t at(Address address) {
        const std::uint32_t table = find_table(address / page_size);
        return table == 0 ? 0 : tables_[table - 1][address % page_size / granule];
    }

    // Valid until the next call. Null if there is no memory for it.
    std::uint32_t* slot(Address address) {
        std::uint32_t table = find_table(address / page_size);
        if (table == 0) table = add_table(address / page_size);
        return table == 0 ? nullptr : &tables_[table - 1][address % page_size / granule];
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
    using Table = std::array<std::uint32_t, page_size / granule>;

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
