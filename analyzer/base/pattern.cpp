#include "base/pattern.hpp"

#include <cctype>

namespace stepleak::analyzer {
namespace {

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80; }

bool cuts_word(std::string_view text, std::size_t position) {
    return position > 0 && position < text.size() && is_in_word(text[position - 1]) &&
           is_in_word(text[position]);
}

}  // namespace

// Taking the earliest place for each piece between two stars leaves the most room for the next.
bool occurs_in(std::string_view pattern, std::string_view text) {
    std::size_t position = 0;
    for (bool first = true;; first = false) {
        const std::string_view piece = pattern.substr(0, pattern.find('*'));
        const bool last = piece.size() == pattern.size();
        const auto misplaced = [&] {
            return (first && cuts_word(text, position)) || (last && cuts_word(text, position + piece.size()));
        };
        position = text.find(piece, position);
        while (position != std::string_view::npos && misplaced()) position = text.find(piece, position + 1);
        if (position == std::string_view::npos) return false;
        if (last) return true;
        position += piece.size();
        pattern.remove_prefix(piece.size() + 1);
    }
}

}  // namespace stepleak::analyzer
