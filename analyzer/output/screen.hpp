#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

struct Terminal {
    static constexpr std::size_t widest = 116;

    bool colour = false;
    std::size_t width = widest;
};

enum class Style : std::uint8_t { plain, bold, dim, red, green, yellow };

// Builds text for a terminal. Everything that it is given is made printable, so a job's names stay text.
class Screen {
public:
    explicit Screen(Terminal terminal = {}) : terminal_(terminal) {}

    // Continues the current line, and wraps at spaces with this indent. An indent of SIZE_MAX never wraps.
    Screen& put(std::string_view text, Style style = Style::plain, std::size_t indent = 3);
    Screen& end_line();

    // The same, and ends the line.
    Screen& line(std::string_view text, Style style = Style::plain, std::size_t indent = 3) {
        return put(text, style, indent).end_line();
    }

    // Each after the label, up to the limit. A last line counts the others.
    void list(std::string_view label, Style style, std::span<const std::string> texts, std::size_t limit);

    // "   label      text", where later lines of the text line up with the first.
    void field(std::string_view label, std::string_view text);

    [[nodiscard]] const std::string& text() const { return text_; }

private:
    Terminal terminal_;
    std::size_t column_ = 0;
    std::string text_;
};

}  // namespace stepleak::analyzer
