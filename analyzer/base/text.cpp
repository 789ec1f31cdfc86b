#include "base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>

namespace stepleak::analyzer {
namespace {

struct Character {
    utf8proc_int32_t code = -1;  // For a byte that is not UTF-8.
    std::size_t size = 1;
};

Character first_character(std::string_view text) {
    Character character;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &character.code);
    if (size > 0) character.size = static_cast<std::size_t>(size);
    return character;
}

// Controls, line separators, direction overrides, and the two characters that XML forbids.
bool is_unsafe(utf8proc_int32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
           code == 0xfffe || code == 0xffff;
}

}  // namespace

std::string joined(std::span<const std::string> parts, std::string_view separator) {
    return fmt::to_string(fmt::join(parts, separator));
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
        parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    return parts;
}

std::string replace_all(std::string_view text, char letter, std::string_view replacement) {
    return fmt::to_string(fmt::join(split_at(text, {&letter, 1}), replacement));
}

std::string shell_word(std::string_view word) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("/._-+:@,").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
    return fmt::format("'{}'", replace_all(word, '\'', "'\\''"));
}

std::string printable(std::string_view untrusted) {
    std::string text;
    while (!untrusted.empty()) {
        const auto [code, size] = first_character(untrusted);
        if (!is_unsafe(code)) {
            text += untrusted.substr(0, size);
        } else if (size == 1) {
            text += fmt::format("\\x{:02x}", static_cast<unsigned char>(untrusted.front()));
        } else {
            text += fmt::format("\\u{:04x}", code);
        }
        untrusted.remove_prefix(size);
    }
    return text;
}

std::string printable(std::string_view untrusted, std::size_t max_size) {
    if (untrusted.size() <= max_size) return printable(untrusted);
    while (max_size > 0 && (static_cast<unsigned char>(untrusted[max_size]) & 0xc0U) == 0x80) --max_size;
    return printable(untrusted.substr(0, max_size)) + "...";
}

std::size_t columns_of(std::string_view text) {
    std::size_t columns = 0;
    while (!text.empty()) {
        const auto [code, size] = first_character(text);
        columns += static_cast<std::size_t>(utf8proc_charwidth(code));
        text.remove_prefix(size);
    }
    return columns;
}

}  // namespace stepleak::analyzer
