#include "base/spelling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace stepleak::analyzer {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string folded(std::string_view word) {
    std::string result;
    for (const unsigned char letter : word)
        result += static_cast<char>(letter == '_' ? '-' : std::tolower(letter));
    return result;
}

std::string_view closest_word(std::string_view word, std::span<const std::string_view> known) {
    std::string_view closest;
    std::size_t best = word.size() / 2 + 1;
    for (const std::string_view candidate : known) {
        const std::size_t distance = edit_distance(folded(word), folded(candidate));
        if (distance < best) {
            best = distance;
            closest = candidate;
        }
    }
    return closest;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> known) {
    if (const std::string_view closest = closest_word(word, known); !closest.empty())
        return fmt::format("did you mean '{}'?", closest);
    std::string all;
    for (const std::string_view& candidate : known) {
        if (!all.empty()) all += &candidate == &known.back() ? " or " : ", ";
        all += candidate;
    }
    return "expected " + all;
}

std::size_t choose(std::string_view what, std::string_view word, std::span<const std::string_view> known) {
    for (std::size_t i = 0; i < known.size(); ++i) {
        if (folded(known[i]) == folded(word)) return i;
    }
    throw Error(fmt::format("unknown {} '{}'; {}", what, word, suggestion(word, known)));
}

}  // namespace stepleak::analyzer
