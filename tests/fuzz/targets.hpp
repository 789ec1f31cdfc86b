// The fuzz targets share one program, so that the analyzer is compiled and linked once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

#include "base/error.hpp"

namespace stepleak::fuzz {

using Bytes = std::span<const std::uint8_t>;

// A target lets only analyzer::Error escape.
void fuzz_dump(Bytes input);
void fuzz_pack(Bytes input);
void fuzz_graph(Bytes input);
void fuzz_policy(Bytes input);
void fuzz_words(Bytes input);

// Each changes the first `size` bytes of the buffer, and gives their new number.
using Mutator = std::size_t (*)(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed);
// One record of some dump files that lie end to end. It mends the record's length and checksum.
std::size_t mutate_record(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed);
// One whole number, which leaves the fields after it in place.
std::size_t mutate_numbers(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed);

inline std::string_view text_of(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void require(bool holds) {
    if (!holds) std::abort();
}

// A refusal is a right answer, if it gives a reason.
template <typename Work>
void attempt(const Work& work) {
    try {
        work();
    } catch (const analyzer::Error& refusal) {
        require(*refusal.what() != '\0');
    }
}

}  // namespace stepleak::fuzz

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);
