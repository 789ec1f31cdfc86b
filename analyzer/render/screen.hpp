#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/report.hpp"

namespace stepleak::analyzer {

struct Terminal {
    static constexpr std::size_t widest = 116;

    bool colour = false;
    std::size_t width = widest;
};

// Builds text for a terminal. Everything that it is given is made printable, so a job's names stay text.
class Screen {
public:
    enum class Style : std::uint8_t { plain, bold, dim, red, green, yellow };

    explicit Screen(Terminal terminal = {}) : terminal_(terminal) {}

    // Continues the current line, and wraps at spaces with this indent.
    Screen& put(std::string_view text, Style style = Style::plain, std::size_t indent = 3);
    Screen& end_line();

    // "   label      text", where later lines of the text line up with the first.
    void field(std::string_view label, std::string_view text);

    [[nodiscard]] const std::string& text() const { return text_; }

private:
    Terminal terminal_;
    std::size_t column_ = 0;
    std::string text_;
};

// The lines of a stack that matter most, outermost first: the user's line, and below it the innermost Python
// line and native function, with the library frames between them folded.
std::vector<std::string> folded_stack(const std::vector<Frame>& frames);

}  // namespace stepleak::analyzer
