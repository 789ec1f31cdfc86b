#include <cstdlib>
#include <map>
#include <string_view>

#include "dump/error.hpp"
#include "targets.hpp"

namespace {

using namespace stepleak::fuzz;

void (*chosen_target())(Bytes) {
    static const std::map<std::string_view, void (*)(Bytes)> targets = {
        {"dump", fuzz_dump}, {"graph", fuzz_graph}, {"pack", fuzz_pack}, {"words", fuzz_words}};
    const char* name = std::getenv("FUZZ_TARGET");
    return targets.at(name == nullptr ? "dump" : name);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        chosen_target()({data, size});
    } catch (const stepleak::analyzer::Error& refusal) {
        if (*refusal.what() == '\0') std::abort();
    }
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
    // Now and then the framing itself is damaged.
    if (chosen_target() != fuzz_dump || seed % 16 == 0) return LLVMFuzzerMutate(data, size, max_size);
    return mutate_record({data, max_size}, size, seed);
}
