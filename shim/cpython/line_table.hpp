// The line of a bytecode offset, from a code object's table. Both give 0 where there is none.
#pragma once

#include <cstdint>
#include <span>

namespace stepleak::shim {

// Python 3.10: pairs of a length in bytes and a change of line.
inline int line_in_pair_table(std::span<const std::uint8_t> table, int first_line, std::int64_t offset) {
    constexpr int no_line = -128;
    int line = first_line;
    std::int64_t end = 0;
    for (std::size_t i = 0; i + 1 < table.size(); i += 2) {
        const int change = static_cast<std::int8_t>(table[i + 1]);  // NOLINT(*-signed-char-misuse): a number
        if (change != no_line) line += change;
        end += table[i];
        if (offset < end) return change != no_line ? line : 0;
    }
    return 0;
}

// Python 3.11 and later: each entry starts with a byte that has its top bit set.
inline int line_in_location_table(std::span<const std::uint8_t> table, int first_line, std::int64_t offset) {
    enum Form : std::uint8_t { same_line = 10, two_lines_on = 12, no_location = 15 };
    const auto signed_varint_at = [table](std::size_t i) {
        std::uint32_t value = 0;
        for (int shift = 0; i < table.size() && shift < 32; ++i, shift += 6) {
            value |= (table[i] & 63U) << shift;
            if ((table[i] & 64) == 0) break;
        }
        return static_cast<int>(value >> 1) * ((value & 1) != 0 ? -1 : 1);
    };
    std::int64_t line = first_line;  // A job may give its code any table.
    std::int64_t end = 0;
    for (std::size_t i = 0; i < table.size(); ++i) {
        if ((table[i] & 0x80) == 0) continue;
        const int form = table[i] >> 3 & 15;
        if (form >= same_line && form <= two_lines_on) line += form - same_line;
        if (form > two_lines_on && form != no_location) line += signed_varint_at(i + 1);
        end += 2L * ((table[i] & 7) + 1);
        if (offset < end) return form != no_location ? static_cast<int>(line) : 0;
    }
    return 0;
}

}  // namespace stepleak::shim
