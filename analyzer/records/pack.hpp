// A dump in one compressed file. docs/dump-format.md gives its layout.
// Its members are read as PACK/NAME. They are unpacked into one file that has no name, so no name in a pack
// ever reaches the file system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace stepleak::analyzer {

namespace pack_format {

inline constexpr std::string_view magic = "STEPPACK";
inline constexpr std::uint64_t version = 1;

inline constexpr int max_window_bits = 27;
inline constexpr std::size_t max_members = std::size_t{1} << 17;
inline constexpr std::size_t max_name_size = 255;
inline constexpr std::size_t max_symbols_size = std::size_t{64} << 20;

// What a pack of that many bytes may unpack to.
std::uint64_t max_unpacked_size(std::uint64_t packed_size);

}  // namespace pack_format

class Pack {
public:
    struct Extent {
        std::uint64_t offset = 0;
        std::uint64_t size = 0;
    };

    // Throws Error if it is damaged or over a limit.
    explicit Pack(const std::string& path);

    // Null for a file of another kind.
    static std::shared_ptr<const Pack> open(const std::string& path);

    // By path. The extents lie in descriptor().
    [[nodiscard]] const std::map<std::string, Extent>& members() const { return members_; }
    [[nodiscard]] int descriptor() const { return unpacked_.number(); }

    // As symbols/symbolizer.hpp encodes them.
    [[nodiscard]] const std::string& symbols() const { return symbols_; }

private:
    std::map<std::string, Extent> members_;
    std::string symbols_;
    Descriptor unpacked_;
};

struct PackSizes {
    std::uint64_t unpacked = 0;
    std::uint64_t packed = 0;
};

// Replaces `path` only once the whole pack is written. The files lie in `from`, if that is given. Throws
// Error.
PackSizes write_pack(const std::string& path, const std::vector<std::string>& files,
                     const std::shared_ptr<const Pack>& from, std::string_view symbols);

}  // namespace stepleak::analyzer
