// Names for native frames, from the job's libraries or from the table that a pack carries in their place.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "records/process.hpp"
#include "symbols/elf_file.hpp"
#include "symbols/frame.hpp"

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

// Why some frames are offsets.
struct MissingSymbols {
    enum class Cause : std::uint8_t { no_file, rebuilt, bad_pack };

    std::string subject;  // The library's path, or the fault in the pack.
    Cause cause{};

    auto operator<=>(const MissingSymbols&) const = default;
};

// Turns stacks into named frames, from a pack or local files only. A library is opened when its first address
// is asked for, so ask only for stacks that will be shown. Thread-safe.
class Symbolizer {
public:
    // The folders hold copies of the job's libraries. The pack may be null.
    Symbolizer(std::vector<std::string> folders, const Pack* pack);
    ~Symbolizer();
    Symbolizer(const Symbolizer&) = delete;
    Symbolizer& operator=(const Symbolizer&) = delete;
    Symbolizer(Symbolizer&&) = delete;
    Symbolizer& operator=(Symbolizer&&) = delete;

    // Innermost first, with inlined calls as frames of their own.
    std::vector<Frame> frames(const Process& process, StackId stack);

    // The same with only the names that the dump has, which are the same on every machine. Those are of the
    // sites that grew. A dump that has none needs the libraries.
    std::vector<Frame> recorded_frames(const Process& process, StackId stack);

    // The same for one frame of a stack.
    std::vector<Frame> expand(const Process& process, FrameId frame);

    // All that it has resolved, for a pack.
    [[nodiscard]] std::string encoded() const;

    [[nodiscard]] std::vector<MissingSymbols> missing() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace stepleak::analyzer
