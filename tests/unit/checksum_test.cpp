#include "stepleak/checksum.hpp"

#include <array>
#include <cstdint>
#include <span>

#include "catch.hpp"

namespace stepleak::format {

TEST_CASE("crc32 gives zlib's check value, in one piece or two") {
    const std::array<std::uint8_t, 9> digits = {'1', '2', '3', '4', '5', '6', '7', '8', '9'};
    const std::span bytes(digits);
    for (std::size_t split = 0; split <= bytes.size(); ++split) {
        CHECK(crc32(bytes.subspan(split), crc32(bytes.first(split))) == 0xcbf43926);
    }
}

}  // namespace stepleak::format
