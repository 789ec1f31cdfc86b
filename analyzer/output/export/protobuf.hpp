#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "records/fields.hpp"

namespace stepleak::analyzer {

// Writes a protocol buffer. The two kinds of field that the exports need do not justify a code generator.
class Message {
public:
    // Any integer but a sint: a negative one is written in two's complement.
    Message& number(unsigned field, std::uint64_t value) {
        append_number(bytes_, field << 3);
        append_number(bytes_, value);
        return *this;
    }

    // A string, which must be UTF-8, or packed numbers.
    Message& text(unsigned field, std::string_view value) {
        append_number(bytes_, field << 3 | 2U);
        append_text(bytes_, value);
        return *this;
    }

    Message& message(unsigned field, const Message& value) { return text(field, value.bytes_); }

    std::string& bytes() { return bytes_; }

private:
    std::string bytes_;
};

}  // namespace stepleak::analyzer
