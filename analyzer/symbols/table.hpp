// Symbols that were resolved beforehand, so that a pack needs none of the job's libraries.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "model/process.hpp"
#include "symbols/elf_file.hpp"

namespace stepleak::analyzer {

// Equal for one build of a library: its path, build id, size and, without a build id, its time.
using LibraryKey = std::tuple<std::string, std::string, std::uint64_t, std::uint64_t>;
LibraryKey key_of(const Module& module);

// By return address. Each has at least one frame.
using Addresses = std::map<std::uint64_t, std::vector<SourceFrame>>;
using SymbolTable = std::map<LibraryKey, Addresses>;

std::string encode_symbols(const SymbolTable& table);

// Throws MalformedRecord.
SymbolTable decode_symbols(std::string_view bytes);

}  // namespace stepleak::analyzer
