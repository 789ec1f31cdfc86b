#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "records/fields.hpp"
#include "stepleak/checksum.hpp"
#include "stepleak/format.hpp"
#include "targets.hpp"

namespace stepleak::fuzz {
namespace {

using Random = std::mt19937;
using Payload = std::vector<std::uint8_t>;

struct Record {
    std::uint8_t type = 0;
    Payload payload;
    bool is_file_header = false;  // The payload is all of it.
};

std::vector<Record> split(Bytes rest) {
    std::vector<Record> records;
    while (rest.size() >= format::record_header_size) {
        const bool is_file_header = std::memcmp(rest.data(), format::magic.data(), format::magic.size()) == 0;
        std::uint32_t length = format::file_header_size;
        if (!is_file_header) std::memcpy(&length, &rest[2], sizeof length);
        const Bytes after = rest.subspan(is_file_header ? 0 : format::record_header_size);
        const Bytes payload = after.first(std::min<std::size_t>(length, after.size()));
        records.push_back({rest[1], {payload.begin(), payload.end()}, is_file_header});
        rest = after.subspan(payload.size());
    }
    return records;
}

void frame(std::span<std::uint8_t> framed, std::uint8_t type) {
    const auto length = static_cast<std::uint32_t>(framed.size() - format::record_header_size);
    framed[0] = format::record_sync;
    framed[1] = type;
    std::memcpy(&framed[2], &length, sizeof length);
    const std::uint32_t checksum = format::record_checksum(framed);
    std::memcpy(&framed[6], &checksum, sizeof checksum);
}

std::size_t join(const std::vector<Record>& records, std::span<std::uint8_t> buffer) {
    std::size_t size = 0;
    for (const auto& [type, payload, is_file_header] : records) {
        const std::size_t head = is_file_header ? 0 : format::record_header_size;
        if (size + head + payload.size() > buffer.size()) break;
        const auto framed = buffer.subspan(size, head + payload.size());
        std::ranges::copy(payload, framed.subspan(head).begin());
        if (!is_file_header) frame(framed, type);
        size += framed.size();
    }
    return size;
}

// Ids and kinds stay valid near their old value, and limits lie near powers of two.
std::uint64_t other_number(std::uint64_t old, Random& random) {
    const unsigned kind = random() % 4;
    if (kind == 0) return (std::uint64_t{1} << random() % 64) - random() % 3;
    if (kind == 1) return random() % 16;
    return kind == 2 ? old + random() % 9 - 4 : old ^ std::uint64_t{1} << random() % 8;
}

void replace_number(Payload& payload, Random& random) {
    if (payload.empty()) return;
    const auto is_last_byte = [](std::uint8_t byte) { return byte < 0x80; };
    auto start = payload.begin() + static_cast<std::ptrdiff_t>(random() % payload.size());
    while (start != payload.begin() && !is_last_byte(start[-1])) --start;
    const auto end = std::find_if(start, payload.end() - 1, is_last_byte) + 1;
    std::uint64_t old = 0;
    for (auto byte = end; byte != start;) old = old << 7 | (*--byte & 0x7fU);
    std::string number;
    analyzer::append_number(number, other_number(old, random));
    payload.insert(payload.erase(start, end), number.begin(), number.end());
}

void mutate(std::vector<Record>& records, Random& random) {
    const auto any = [&] { return records.begin() + static_cast<std::ptrdiff_t>(random() % records.size()); };
    const auto record = any();
    const unsigned kind = random() % 16;
    if (kind == 0) {
        records.erase(record,
                      record + 1 + std::min<std::ptrdiff_t>(random() % 4, records.end() - record - 1));
    } else if (kind == 1) {
        records.insert(any(), Record(*record));
    } else if (kind == 2) {
        record->type = random() % (static_cast<unsigned>(format::Record::domain_peak) + 2);
    } else if (kind < 13) {
        replace_number(record->payload, random);
    } else {
        Payload& payload = record->payload;
        const std::size_t size = payload.size();
        payload.resize(size + 16);
        payload.resize(LLVMFuzzerMutate(payload.data(), size, payload.size()));
    }
}

}  // namespace

std::size_t mutate_record(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed) {
    std::vector<Record> records = split(buffer.first(size));
    if (records.empty()) return LLVMFuzzerMutate(buffer.data(), size, buffer.size());
    Random random(seed);
    mutate(records, random);
    return join(records, buffer);
}

std::size_t mutate_numbers(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed) {
    Payload payload(buffer.data(), buffer.data() + size);
    Random random(seed);
    replace_number(payload, random);
    payload.resize(std::min(payload.size(), buffer.size()));
    std::ranges::copy(payload, buffer.begin());
    return payload.size();
}

}  // namespace stepleak::fuzz
