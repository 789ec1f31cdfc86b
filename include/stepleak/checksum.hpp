// The checksum of a dump record: CRC-32 as zlib computes it. The shim can link to no library for it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "stepleak/format.hpp"

namespace stepleak::format {

namespace detail {

inline constexpr auto crc_tables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
        std::uint32_t crc = byte;
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
        tables[0][byte] = crc;
    }
    for (std::size_t slice = 1; slice < tables.size(); ++slice) {
        for (std::size_t byte = 0; byte < 256; ++byte) {
            const std::uint32_t previous = tables[slice - 1][byte];
            tables[slice][byte] = (previous >> 8) ^ tables[0][previous & 0xff];
        }
    }
    return tables;
}();

}  // namespace detail

inline std::uint32_t crc32(std::span<const std::uint8_t> bytes, std::uint32_t start = 0) {
    const auto& tables = detail::crc_tables;
    std::uint32_t crc = ~start;
    for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
        std::uint64_t word = 0;
        std::memcpy(&word, bytes.data(), 8);
        word ^= crc;
        crc = 0;
        for (std::size_t i = 0; i < 8; ++i) crc ^= tables[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (const std::uint8_t byte : bytes) crc = (crc >> 8) ^ tables[0][(crc ^ byte) & 0xff];
    return ~crc;
}

// Covers the type, the length and the payload of the record that `record` holds from its first byte.
inline std::uint32_t record_checksum(std::span<const std::uint8_t> record) {
    return crc32(record.subspan(record_header_size), crc32(record.subspan(1, 5)));
}

}  // namespace stepleak::format
