// Hashing, and the containers that replace the C++ library's, which would call malloc.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/system.hpp"

namespace stepleak::shim {

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

// Folds `value` into `hash`. Equal hashes are taken for equal inputs: 64 bits make a clash unlikely
// among the millions of keys that a process can have.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
    const __uint128_t product = static_cast<__uint128_t>(hash ^ value ^ 0x2d358dccaa6c78a5) * golden_ratio;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

constexpr std::uint64_t hash_text(std::string_view text) {
    std::uint64_t hash = text.size();
    for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
    return hash;
}

// A value that threads share with no ordering. Unlike std::atomic it has no constructor, which a compiler
// would have to run for each element of a large constinit table.
template <typename T>
struct Relaxed {
    [[nodiscard]] T get() const {
        T copy;  // NOLINT(*-init*): the load fills it
        __atomic_load(&value, &copy, __ATOMIC_RELAXED);
        return copy;
    }
    void set(T other) { __atomic_store(&value, &other, __ATOMIC_RELAXED); }

    // Only for a value that one thread writes. It costs no more than on a plain integer.
    T add(T amount) {
        const T sum = get() + amount;
        set(sum);
        return sum;
    }

    T value;
};

// A growing array in the shim's own mappings. Growth can fail, and it moves the elements.
//
// It has no destructor, because hooks still run after static destructors have: call release(), or
// use Scoped<Vector<T>>. Not thread-safe.
template <typename T>
class Vector {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    constexpr Vector() = default;
    Vector(const Vector&) = delete;
    Vector& operator=(const Vector&) = delete;

    [[nodiscard]] bool reserve(std::size_t count) { return count * sizeof(T) <= mapped_ || grow(count); }

    // New elements are zero.
    [[nodiscard]] bool resize(std::size_t count) {
        if (!reserve(count)) return false;
        // Pages that were never used are zero already, and stay out of memory if left alone.
        const std::size_t stale_end = std::min(count, most_used_);
        if (stale_end > size_)
            std::memset(static_cast<void*>(data_ + size_), 0, (stale_end - size_) * sizeof(T));
        set_size(count);
        return true;
    }

    [[nodiscard]] bool push_back(const T& value) {
        if (!reserve(size_ + 1)) return false;
        data_[size_] = value;
        set_size(size_ + 1);
        return true;
    }

    [[nodiscard]] bool append(std::span<const T> values) { return replace(size_, size_, values); }

    // Puts `values` in the place of the elements from `first` up to `last`.
    [[nodiscard]] bool replace(std::size_t first, std::size_t last, std::span<const T> values) {
        const std::size_t count = size_ - (last - first) + values.size();
        if (!reserve(count)) return false;
        if (last < size_)
            std::memmove(data_ + first + values.size(), data_ + last, (size_ - last) * sizeof(T));
        std::copy(values.begin(), values.end(), data_ + first);
        set_size(count);
        return true;
    }

    void truncate(std::size_t count) { size_ = std::min(size_, count); }
    template <typename Predicate>
    std::size_t erase_if(Predicate predicate) {
        const std::size_t erased = end() - std::remove_if(begin(), end(), predicate);
        size_ -= erased;
        return erased;
    }
    void pop_back() { --size_; }
    void clear() { size_ = 0; }

    void release() {
        if (data_ != nullptr) unmap_pages(data_, mapped_);
        data_ = nullptr;
        size_ = most_used_ = mapped_ = 0;
    }

    void swap(Vector& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(most_used_, other.most_used_);
        std::swap(mapped_, other.mapped_);
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] T* data() const { return data_; }
    [[nodiscard]] T* begin() const { return data_; }
    [[nodiscard]] T* end() const { return data_ + size_; }
    [[nodiscard]] T& back() const { return data_[size_ - 1]; }
    T& operator[](std::size_t index) const { return data_[index]; }

private:
    void set_size(std::size_t count) {
        size_ = count;
        most_used_ = std::max(most_used_, count);
    }

    [[gnu::noinline]] bool grow(std::size_t count) {
        const std::size_t bytes = whole_pages(std::max(count * sizeof(T), mapped_ * 2));
        void* start = data_ == nullptr ? map_pages(bytes) : remap_pages(data_, mapped_, bytes);
        if (start == nullptr) return false;
        data_ = static_cast<T*>(start);
        mapped_ = bytes;
        return true;
    }

    T* data_ = nullptr;
    std::size_t size_ = 0;
    std::size_t most_used_ = 0;
    std::size_t mapped_ = 0;
};

// A container that gives its memory back at the end of its scope.
template <typename Container>
class Scoped : public Container {
public:
    Scoped() = default;
    Scoped(const Scoped&) = delete;
    Scoped& operator=(const Scoped&) = delete;
    ~Scoped() { this->release(); }
};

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
