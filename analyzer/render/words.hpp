// Numbers, frames and names as people read them, for every format.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "model/report.hpp"

namespace stepleak::analyzer {

std::string size_in_words(double bytes);                          // "16.8 MB"
std::string rate_in_words(double bytes, Unit unit);               // "16.8 MB per trial"
std::string limit_in_words(double bytes, Unit unit);              // "4 KiB per step"
std::string count_in_words(double count, std::string_view noun);  // "1,024 steps"
std::string estimate_in_words(double count, Unit unit);           // "24,000 steps", "3 hours"
std::string ranks_in_words(std::span<const int> ranks);           // "ranks 0-3, 7"
std::string_view domain_in_words(Domain domain);                  // "CPU tensors"

// "2 DataLoader workers, 1 child process". Empty if it has only other roles.
std::string children_in_words(std::span<const Role> roles);

// "train.py:22 in train", or "function (libtorch.so)".
std::string frame_in_words(const Frame& frame);

std::string path_in_words(std::span<const std::string> path);  // "cache -> [0] -> Net"

std::string joined(std::span<const std::string> parts, std::string_view separator);

// Quoted where a shell would need it, for the commands that we suggest.
std::string shell_word(std::string_view word);

// The innermost frame of the user's code, else the innermost Python frame, else the innermost. Null with no
// frames.
const Frame* blamed_frame(const Site& site);

// Valid UTF-8 without control or direction characters: they become escapes such as \x1b.
std::string printable(std::string_view untrusted);

std::string sparkline(const Curve& curve, std::size_t width);

}  // namespace stepleak::analyzer
