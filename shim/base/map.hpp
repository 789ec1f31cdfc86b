#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/hash.hpp"
#include "base/vector.hpp"

namespace stepleak::shim {

// A hash map from non-zero 64-bit keys, by linear probing. Any change invalidates pointers to values.
// Like Vector, it has no destructor and is not thread-safe.
template <typename Value>
class Map {
public:
    [[nodiscard]] Value* find(std::uint64_t key) const {
        if (size_ == 0) return nullptr;
        Slot& slot = slots_[position_of(key)];
        return slot.key != 0 ? &slot.value : nullptr;
    }

    // A new value is zero. Null if there is no memory for it.
    [[nodiscard]] Value* find_or_add(std::uint64_t key) {
        if (size_ * 4 >= slots_.size() * 3 && !grow()) return nullptr;
        Slot& slot = slots_[position_of(key)];
        if (slot.key == 0) {
            slot = Slot{key, Value{}};
            ++size_;
        }
        return &slot.value;
    }

    [[nodiscard]] bool set(std::uint64_t key, const Value& value) {
        Value* place = find_or_add(key);
        if (place != nullptr) *place = value;
        return place != nullptr;
    }

    // Removes the key, and gives its value if it was there.
    bool take(std::uint64_t key, Value& value) {
        if (size_ == 0) return false;
        std::size_t hole = position_of(key);
        if (slots_[hole].key == 0) return false;
        value = slots_[hole].value;
        const std::size_t mask = slots_.size() - 1;
        for (std::size_t next = (hole + 1) & mask; slots_[next].key != 0; next = (next + 1) & mask) {
            if (((next - home_of(slots_[next].key)) & mask) >= ((next - hole) & mask)) {
                slots_[hole] = slots_[next];
                hole = next;
            }
        }
        slots_[hole].key = 0;
        --size_;
        return true;
    }

    bool erase(std::uint64_t key) {
        Value ignored{};
        return take(key, ignored);
    }

    // Calls visit(key, value), which must not add or remove keys.
    template <typename Visit>
    void for_each(Visit visit) const {
        for (Slot& slot : slots_) {
            if (slot.key != 0) visit(slot.key, slot.value);
        }
    }

    [[nodiscard]] std::size_t size() const { return size_; }

    void release() {
        slots_.release();
        size_ = 0;
    }

private:
    struct Slot {
        std::uint64_t key;
        Value value;
    };

    [[nodiscard]] std::size_t home_of(std::uint64_t key) const { return (key * golden_ratio) >> shift_; }

    [[nodiscard]] std::size_t position_of(std::uint64_t key) const {
        std::size_t position = home_of(key);
        while (slots_[position].key != key && slots_[position].key != 0) {
            position = (position + 1) & (slots_.size() - 1);
        }
        return position;
    }

    [[gnu::noinline]] bool grow() {
        Scoped<Vector<Slot>> other;
        if (!other.resize(slots_.empty() ? 256 : slots_.size() * 2)) return false;
        prefer_huge_pages(other.data(), other.size() * sizeof(Slot));
        slots_.swap(other);
        shift_ = 64 - std::countr_zero(slots_.size());
        for (const Slot& slot : other) {
            if (slot.key != 0) slots_[position_of(slot.key)] = slot;
        }
        return true;
    }

    Vector<Slot> slots_;
    std::size_t size_ = 0;
    int shift_ = 0;
};

}  // namespace stepleak::shim
