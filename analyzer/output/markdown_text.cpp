#include "output/markdown_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_text_size = 2000;

std::string fenced(std::string_view printable_text) {
    const std::string fence = fence_for(printable_text, 1);
    return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", printable_text);
}

bool is_markup(std::string_view word) {
    return word.find_first_of("\\`*_[]<>&|~$@#!{}") != std::string_view::npos ||
           word.find(':') < word.size() - 1 || word.find("www.") != std::string_view::npos;
}

// The sentence's own comma stays outside.
std::string code_in_sentence(std::string_view words) {
    const std::size_t end = words.find_last_not_of(",;") + 1;
    return fenced(words.substr(0, end)).append(words.substr(end));
}

}  // namespace

std::string fence_for(std::string_view text, std::size_t least) {
    std::size_t run = 0;
    for (const char letter : text) {
        run = letter == '`' ? run + 1 : 0;
        least = std::max(least, run + 1);
    }
    std::string fence(least, '`');
    return fence;
}

std::string code(std::string_view untrusted) { return fenced(printable(untrusted, max_text_size)); }

// Sites turn `@name`, `#12` and addresses into links after they have removed the escapes. Only code is safe,
// so each run of words with a character that means something becomes code.
std::string prose(std::string_view untrusted) {
    const std::string text = printable(untrusted, max_text_size);
    std::vector<std::string> parts;
    std::vector<std::string> run;
    const auto end_run = [&] {
        if (!run.empty()) parts.push_back(code_in_sentence(joined(run, " ")));
        run.clear();
    };
    for (const std::string_view word : split_at(text, " ")) {
        if (!is_markup(word)) end_run();
        (is_markup(word) ? run : parts).emplace_back(word);
    }
    end_run();
    return joined(parts, " ");
}

}  // namespace stepleak::analyzer
