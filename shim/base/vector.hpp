#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

#include "base/system.hpp"

namespace stepleak::shim {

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
        const std::size_t bytes =
            (std::max(count * sizeof(T), mapped_ * 2) + page_size - 1) & ~(page_size - 1);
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

}  // namespace stepleak::shim
