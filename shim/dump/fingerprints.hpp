// Tells the lines of one function apart without their numbers, which every edit changes.
#pragma once

#include <cstdint>
#include <utility>

#include "dump/user_source.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

// Hashes the names on each line of Python source. It leaves out numbers, strings, comments, operators and
// spacing, so a fingerprint survives a change of a size, and holds no value.
class NameHasher {
public:
    void add(char letter) {
        if (closer_ != 0) {
            if (!is_escaped_ && letter == closer_) closer_ = 0;
            is_escaped_ = !is_escaped_ && letter == '\\';
        } else if (is_in_name(letter)) {
            if (word_ == Word::none) word_ = is_digit(letter) ? Word::number : Word::name;
            if (word_ == Word::name) hash_ = (hash_ ^ static_cast<std::uint8_t>(letter)) * fnv_prime + 1;
        } else {
            word_ = Word::none;
            if (letter == '"' || letter == '\'') closer_ = letter;
            if (letter == '#') closer_ = '\n';
        }
    }

    // 0 for a line without names.
    std::uint32_t end_line() { return std::exchange(*this, {}).hash_; }

private:
    enum class Word : std::uint8_t { none, name, number };
    static constexpr std::uint32_t fnv_prime = 16'777'619;

    std::uint32_t hash_ = 0;
    Word word_ = Word::none;
    char closer_ = 0;  // Of the string or comment.
    bool is_escaped_ = false;
};

// Each of the user's files is read once. 0 for a library's line, and where the source cannot be read.
std::uint32_t fingerprint_of(const Locked&, StringId file, std::uint32_t line);

void reset_fingerprints();

}  // namespace stepleak::shim
