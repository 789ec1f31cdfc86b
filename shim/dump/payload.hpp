#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/vector.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Encodes the fields of a record. After a failure to grow, is_whole() stays false until clear().
class Payload {
public:
    template <typename Number>
        requires std::is_integral_v<Number> || std::is_enum_v<Number>
    Payload& number(Number field) {
        auto value = static_cast<std::uint64_t>(field);
        for (; value >= 0x80; value >>= 7)
            whole_ &= bytes_.push_back(static_cast<std::uint8_t>(value | 0x80));
        whole_ &= bytes_.push_back(static_cast<std::uint8_t>(value));
        return *this;
    }

    Payload& signed_number(std::int64_t value) {
        return number((static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63));
    }

    Payload& text(std::string_view value) {
        const std::size_t size = std::min(value.size(), format::max_string_size);
        number(size);
        whole_ &= bytes_.append({reinterpret_cast<const std::uint8_t*>(value.data()), size});
        return *this;
    }

    // Fields that are encoded already.
    Payload& encoded(std::span<const std::uint8_t> fields) {
        whole_ &= bytes_.append(fields);
        return *this;
    }

    [[nodiscard]] std::span<const std::uint8_t> bytes() const { return {bytes_.data(), bytes_.size()}; }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }
    [[nodiscard]] bool is_whole() const { return whole_; }

    void clear() {
        bytes_.clear();
        whole_ = true;
    }

    void release() {
        bytes_.release();
        whole_ = true;
    }

private:
    Vector<std::uint8_t> bytes_;
    bool whole_ = true;
};

}  // namespace stepleak::shim
