#include "output/screen.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_text = 2000;
constexpr std::size_t field_indent = 14;

// With the spaces before it.
std::string_view first_word(std::string_view text) {
    return text.substr(0, text.find(' ', std::min(text.find_first_not_of(' '), text.size())));
}

bool is_size_unit(std::string_view word) {
    constexpr auto units = std::to_array<std::string_view>(
        {" B", " kB", " MB", " GB", " TB", " PB", " KiB", " MiB", " GiB", " s"});
    return std::ranges::count(units, word.substr(0, word.find_first_of(".,;:)"))) > 0;
}

// An arrow stays with what it points to, a number with its unit, and an option with its value.
std::string_view unbroken_start(std::string_view text) {
    const std::string_view word = first_word(text);
    const std::string_view next = first_word(text.substr(word.size()));
    const bool is_arrow = word == "->" || word.ends_with(" ->");
    const bool is_size = word.back() >= '0' && word.back() <= '9' && is_size_unit(next);
    return is_arrow || is_size || word.starts_with(" --") ? text.substr(0, word.size() + next.size()) : word;
}

}  // namespace

Screen& Screen::put(std::string_view text, Style style, std::size_t indent) {
    constexpr std::array<std::string_view, 6> codes = {"",           "\x1b[1m",    "\x1b[2m",
                                                       "\x1b[1;31m", "\x1b[1;32m", "\x1b[1;33m"};
    const bool is_styled = terminal_.colour && style != Style::plain;
    const std::string safe = printable(text, max_text);
    if (is_styled) text_ += codes.at(static_cast<std::size_t>(style));
    for (std::string_view rest = safe; !rest.empty();) {
        std::string_view word = unbroken_start(rest);
        rest.remove_prefix(word.size());
        if (column_ > indent && word.starts_with(' ') && column_ + columns_of(word) > terminal_.width) {
            text_.append(1, '\n').append(indent, ' ');
            column_ = indent;
            word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
        }
        text_ += word;
        column_ += columns_of(word);
    }
    if (is_styled) text_ += "\x1b[0m";
    return *this;
}

Screen& Screen::end_line() {
    text_ += '\n';
    column_ = 0;
    return *this;
}

void Screen::list(std::string_view label, Style style, std::span<const std::string> texts,
                  std::size_t limit) {
    for (const std::string& text : texts.first(std::min(limit, texts.size()))) put(label, style).line(text);
    if (texts.size() > limit)
        put(label, style).line(fmt::format("{} more, which --all lists", texts.size() - limit));
}

void Screen::field(std::string_view label, std::string_view text) {
    put(fmt::format("   {:<{}}", label, field_indent - 3), Style::dim).line(text, Style::plain, field_indent);
}

}  // namespace stepleak::analyzer
