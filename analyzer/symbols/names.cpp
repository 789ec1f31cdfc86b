#include "symbols/names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

namespace stepleak::analyzer {
namespace {

constexpr std::string_view anonymous_namespace = "(anonymous namespace)::";

// The length of "operator()", "operator<<" or "operator new[]" at the start, whose brackets do not nest.
std::size_t operator_length(std::string_view text) {
    constexpr std::string_view word = "operator";
    if (!text.starts_with(word)) return 0;
    const std::string_view rest = text.substr(word.size());
    if (rest.starts_with("()")) return word.size() + 2;
    const std::size_t end =
        rest.starts_with(' ') ? rest.find_first_of("(<") : rest.find_first_not_of("+-*/%^&|~!=<>,[]");
    return end == 0 ? 0 : word.size() + std::min(end, rest.size());
}

std::string shorten(std::string_view full) {
    std::string name;
    int depth = 0;
    bool is_in_word = false;
    while (!full.empty()) {
        const char next = full.front();
        std::size_t length = 1;
        if (full.starts_with(anonymous_namespace)) {
            length = anonymous_namespace.size();
        } else if (const std::size_t operator_size = operator_length(full);
                   operator_size != 0 && !is_in_word) {
            length = operator_size;
            if (depth == 0) name += full.substr(0, length);
        } else if (next == '<' || next == '(' || next == '[') {
            ++depth;
        } else if (next == '>' || next == ')' || next == ']') {
            depth = std::max(depth - 1, 0);
        } else if (depth == 0 &&
                   (full.starts_with(" const::") || full == " const" || full.starts_with(" const &"))) {
            length = std::string_view(" const").size();
        } else if (depth == 0 && next == ' ') {
            const bool ends_return_type =
                full.size() > 1 && full[1] != '<' && full[1] != '&' && full[1] != '[';
            if (ends_return_type) name.clear();
        } else if (depth == 0 && next != '&') {
            name += next;
        }
        is_in_word = length == 1 && (next == '_' || std::isalnum(static_cast<unsigned char>(next)) != 0);
        full.remove_prefix(length);
    }
    return name;
}

}  // namespace

std::string short_function_name(std::string_view symbol) {
    std::string plain(symbol.substr(0, symbol.find_first_of(".@", 1)));
    if (!plain.starts_with("_Z")) return plain;
    const std::unique_ptr<char, decltype(&std::free)> full(
        abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), &std::free);
    const std::string name = full ? shorten(full.get()) : "";
    return name.empty() ? plain : name;
}

}  // namespace stepleak::analyzer
