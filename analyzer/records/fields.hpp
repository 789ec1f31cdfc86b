// The fields of a payload, in both directions.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {

inline std::int64_t without_zigzag(std::uint64_t value) {
    return static_cast<std::int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// Decodes the fields of one payload, which it does not own. A bad field throws MalformedRecord.
class Cursor {
public:
    // No machine holds more, and sums of such counts cannot overflow.
    static constexpr std::int64_t max_count = std::int64_t{1} << 50;

    explicit Cursor(std::span<const std::uint8_t> payload) : rest_(payload) {}

    [[nodiscard]] bool at_end() const { return rest_.empty(); }
    [[nodiscard]] std::size_t remaining() const { return rest_.size(); }

    // The lengths of a snapshot's numbers cannot be predicted, so up to four bytes are joined without a
    // branch.
    [[gnu::always_inline]] std::uint64_t number() {
        constexpr std::uint32_t continuations = 0x80808080;
        std::uint32_t word = continuations;
        if (rest_.size() >= sizeof word) std::memcpy(&word, rest_.data(), sizeof word);
        const std::uint32_t ends = ~word & continuations;
        if (ends == 0) [[unlikely]]
            return long_number();
        rest_ = rest_.subspan(std::countr_zero(ends) / 8 + 1);
        word &= ends ^ (ends - 1);
        return (word & 0x7f) | (word >> 1 & 0x7f << 7) | (word >> 2 & 0x7f << 14) | (word >> 3 & 0x7f << 21);
    }

    // Three numbers at once, if they lie within eight bytes and are each below 2^28.
    [[gnu::always_inline]] bool read_small(std::array<std::uint64_t, 3>& numbers) {
        std::uint64_t word = 0;
        if (rest_.size() < sizeof word) return false;
        std::memcpy(&word, rest_.data(), sizeof word);
        std::uint64_t ends = ~word & 0x8080808080808080;
        // Joins the bytes' seven bits.
        word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
        word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
        word = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
        std::size_t size = 0;
        for (std::uint64_t& value : numbers) {
            if (ends == 0) return false;
            const std::size_t end = std::countr_zero(ends) / 8 + 1;
            value = (word & ((std::uint64_t{1} << 7 * end) - 1)) >> 7 * size;
            size = end;
            ends &= ends - 1;
        }
        if ((numbers[0] | numbers[1] | numbers[2]) >> 28 != 0) return false;
        rest_ = rest_.subspan(size);
        return true;
    }

    std::int64_t signed_number() { return without_zigzag(number()); }

    std::uint32_t id() {
        return static_cast<std::uint32_t>(at_most(std::numeric_limits<std::uint32_t>::max()));
    }

    // A signed count of bytes or blocks.
    std::int64_t count() {
        const std::int64_t value = signed_number();
        if (value > max_count || value < -max_count) refuse("a count is out of range");
        return value;
    }

    std::uint64_t at_most(std::uint64_t limit) {
        const std::uint64_t value = number();
        if (value > limit) refuse("a number is out of range");
        return value;
    }

    template <typename Enum>
    Enum choice(Enum last) {
        return static_cast<Enum>(at_most(static_cast<std::uint64_t>(last)));
    }

    std::span<const std::uint8_t> bytes(std::size_t size) {
        if (size > rest_.size()) refuse("a field is cut short");
        const auto field = rest_.first(size);
        rest_ = rest_.subspan(size);
        return field;
    }

    std::string_view text() {
        const auto field = bytes(at_most(format::max_string_size));
        return {reinterpret_cast<const char*>(field.data()), field.size()};
    }

private:
    [[noreturn, gnu::cold, gnu::noinline]] static void refuse(const char* fault) {
        throw MalformedRecord(fault);
    }

    [[gnu::always_inline]] std::uint64_t long_number() {
        std::uint64_t value = 0;
        for (std::size_t i = 0; i < rest_.size() && i < 10; ++i) {
            value |= std::uint64_t{rest_[i] & 0x7fU} << (7 * i);
            if ((rest_[i] & 0x80U) == 0) {
                rest_ = rest_.subspan(i + 1);
                return value;
            }
        }
        refuse("a number is cut short");
    }

    std::span<const std::uint8_t> rest_;
};

// Protocol buffers use the same two encodings.
inline void append_number(std::string& bytes, std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80U);
    bytes += static_cast<char>(value);
}

inline void append_text(std::string& bytes, std::string_view text) {
    append_number(bytes, text.size());
    bytes += text;
}

// A damaged file may hold any numbers.
inline void add_saturating(std::int64_t& sum, std::int64_t value) {
    constexpr std::int64_t limit = std::int64_t{1} << 61;
    sum = std::clamp(sum + value, -limit, limit);
}

}  // namespace stepleak::analyzer
