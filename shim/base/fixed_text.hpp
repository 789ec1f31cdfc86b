// Building and splitting text without allocating.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepleak::shim {

// At most `count` letters from the start. substr() could throw, which would need the C++ library.
inline std::string_view first_letters(std::string_view text, std::size_t count) {
    text.remove_suffix(text.size() - std::min(count, text.size()));
    return text;
}

// A terminated string in place. What does not fit is cut off.
template <std::size_t Capacity>
class Text {
public:
    Text& operator<<(std::string_view more) {
        const std::size_t count = std::min(more.size(), Capacity - 1 - size_);
        std::copy_n(more.begin(), count, letters_.data() + size_);
        size_ += count;
        letters_[size_] = '\0';
        return *this;
    }

    Text& operator<<(char letter) { return *this << std::string_view(&letter, 1); }

    template <std::integral Number>
    Text& operator<<(Number number) {
        std::array<char, 20> digits{};
        std::size_t first = digits.size();
        auto rest = static_cast<std::uint64_t>(number);
        do {
            digits[--first] = static_cast<char>('0' + rest % 10);
            rest /= 10;
        } while (rest != 0);
        return *this << std::string_view(digits.data() + first, digits.size() - first);
    }

    Text& clear() {
        size_ = 0;
        letters_[0] = '\0';
        return *this;
    }

    [[nodiscard]] const char* c_str() const { return letters_.data(); }
    [[nodiscard]] std::string_view view() const { return {letters_.data(), size_}; }

private:
    std::array<char, Capacity> letters_{};
    std::size_t size_ = 0;
};

using PathText = Text<4096>;

// Takes what precedes the first of `separators` off `text`, and that separator.
inline std::string_view take_until(std::string_view& text, std::string_view separators) {
    const std::string_view piece = first_letters(text, text.find_first_of(separators));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    return piece;
}

// What follows the last of `separators`.
inline std::string_view last_piece(std::string_view text, std::string_view separators) {
    text.remove_prefix(text.find_last_of(separators) + 1);
    return text;
}

inline char lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 32) : letter;
}

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Takes the decimal number at the start of `text` off it.
inline std::optional<std::uint64_t> take_number(std::string_view& text) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    if (digits == 0 || digits > 19) return std::nullopt;
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < digits; ++i) number = number * 10 + (text[i] - '0');
    text.remove_prefix(digits);
    return number;
}

// The number on the line of a kernel's file that starts with `label`. Kilobytes become bytes.
inline std::optional<std::int64_t> number_after(std::string_view text, std::string_view label) {
    while (!text.empty()) {
        std::string_view line = take_until(text, "\n");
        if (!line.starts_with(label)) continue;
        line.remove_prefix(std::min(line.find_first_of("0123456789"), line.size()));
        const std::optional number = take_number(line);
        if (!number) break;
        return static_cast<std::int64_t>(*number) * (line == " kB" ? 1024 : 1);
    }
    return std::nullopt;
}

}  // namespace stepleak::shim
