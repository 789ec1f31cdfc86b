// The fuzz targets share one program, so that the analyzer is compiled and linked once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace stepleak::fuzz {

using Bytes = std::span<const std::uint8_t>;

// A target lets only analyzer::Error escape.
void fuzz_dump(Bytes input);
void fuzz_graph(Bytes input);
void fuzz_pack(Bytes input);
void fuzz_words(Bytes input);

// Changes one record of a dump file and mends its length and checksum. Gives the file's new size.
std::size_t mutate_record(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed);

}  // namespace stepleak::fuzz

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);
