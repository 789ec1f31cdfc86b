// Reads the user's own Python files.
#pragma once

#include <string_view>

#include "base/containers.hpp"

namespace stepleak::shim {

bool is_users_source(std::string_view path);

// The file's text, in `buffer`. Empty for a library's file, and where it cannot be read.
std::string_view read_users_source(const char* path, Vector<char>& buffer);

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_in_name(char letter) {
    return is_digit(letter) || letter == '_' || ((letter | 32) >= 'a' && (letter | 32) <= 'z');
}

}  // namespace stepleak::shim
