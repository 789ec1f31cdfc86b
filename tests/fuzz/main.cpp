#include <cstdlib>
#include <map>
#include <string_view>

#include "targets.hpp"

namespace {

using namespace stepleak::fuzz;

struct Target {
    void (*run)(Bytes);
    Mutator mutate;
};

const Target& chosen_target() {
    static const std::map<std::string_view, Target> targets = {
        {"dump", {fuzz_dump, mutate_record}}, {"graph", {fuzz_graph, mutate_numbers}},
        {"pack", {fuzz_pack, nullptr}},       {"policy", {fuzz_policy, nullptr}},
        {"words", {fuzz_words, nullptr}},
    };
    static const char* const name = std::getenv("FUZZ_TARGET");
    return targets.at(name == nullptr ? "dump" : name);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    attempt([&] { chosen_target().run({data, size}); });
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
    // Now and then the structure itself is damaged.
    const Mutator mutate = seed % 16 == 0 ? nullptr : chosen_target().mutate;
    return mutate != nullptr ? mutate({data, max_size}, size, seed) : LLVMFuzzerMutate(data, size, max_size);
}
