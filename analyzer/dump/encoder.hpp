#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

// The fields that Cursor reads. Protocol buffers use the same two encodings.

inline void append_number(std::string& bytes, std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80U);
    bytes += static_cast<char>(value);
}

inline void append_text(std::string& bytes, std::string_view text) {
    append_number(bytes, text.size());
    bytes += text;
}

}  // namespace stepleak::analyzer
