#include "symbols/table.hpp"

#include <algorithm>
#include <span>

#include "dump/cursor.hpp"
#include "dump/encoder.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_inlined_frames = 64;
constexpr std::size_t max_entries = std::size_t{1} << 20;

void append_clipped(std::string& bytes, std::string_view text) {
    append_text(bytes, text.substr(0, format::max_string_size));
}

}  // namespace

LibraryKey key_of(const Module& module) {
    return {module.path, module.build_id, module.file_size, module.build_id.empty() ? module.modified_s : 0};
}

std::string encode_symbols(const SymbolTable& table) {
    std::string bytes;
    for (const auto& [key, addresses] : table) {
        const auto& [path, build_id, size, modified_s] = key;
        append_clipped(bytes, path);
        append_clipped(bytes, build_id);
        append_number(bytes, size);
        append_number(bytes, modified_s);
        append_number(bytes, addresses.size());
        for (const auto& [address, frames] : addresses) {
            const auto outermost = std::span(frames).last(std::min(frames.size(), max_inlined_frames));
            append_number(bytes, address);
            append_number(bytes, outermost.size());
            for (const SourceFrame& frame : outermost) {
                append_clipped(bytes, frame.function);
                append_clipped(bytes, frame.file);
                append_number(bytes, frame.line);
            }
        }
    }
    return bytes;
}

SymbolTable decode_symbols(std::string_view bytes) {
    Cursor in({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
    SymbolTable table;
    std::size_t entries = 0;
    const auto charge = [&](std::size_t count) {
        entries += count;
        if (entries > max_entries) throw MalformedRecord("there are too many");
    };
    while (!in.at_end()) {
        charge(1);
        Addresses& addresses = table[LibraryKey{in.text(), in.text(), in.number(), in.number()}];
        for (std::uint64_t left = in.number(); left > 0; --left) {
            std::vector<SourceFrame>& frames = addresses[in.number()];
            frames.resize(in.at_most(max_inlined_frames));
            if (frames.empty()) throw MalformedRecord("an address has no frame");
            charge(frames.size());
            for (SourceFrame& frame : frames)
                frame = {std::string(in.text()), std::string(in.text()), in.id()};
        }
    }
    return table;
}

}  // namespace stepleak::analyzer
