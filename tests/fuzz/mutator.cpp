#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "dump/encoder.hpp"
#include "stepleak/checksum.hpp"
#include "stepleak/format.hpp"
#include "targets.hpp"

namespace stepleak::fuzz {
namespace {

struct Record {
    std::uint8_t type = 0;
    std::vector<std::uint8_t> payload;
};

std::vector<Record> split(Bytes rest) {
    std::vector<Record> records;
    while (rest.size() >= format::record_header_size) {
        std::uint32_t length = 0;
        std::memcpy(&length, &rest[2], sizeof length);
        const Bytes after = rest.subspan(format::record_header_size);
        const Bytes payload = after.first(std::min<std::size_t>(length, after.size()));
        records.push_back({rest[1], {payload.begin(), payload.end()}});
        rest = after.subspan(payload.size());
    }
    return records;
}

std::size_t join(const std::vector<Record>& records, std::span<std::uint8_t> buffer) {
    std::size_t size = format::file_header_size;
    for (const auto& [type, payload] : records) {
        if (size + format::record_header_size + payload.size() > buffer.size()) break;
        const auto framed = buffer.subspan(size, format::record_header_size + payload.size());
        const auto length = static_cast<std::uint32_t>(payload.size());
        framed[0] = format::record_sync;
        framed[1] = type;
        std::memcpy(&framed[2], &length, sizeof length);
        std::copy(payload.begin(), payload.end(), framed.begin() + format::record_header_size);
        const std::uint32_t checksum = format::record_checksum(framed);
        std::memcpy(&framed[6], &checksum, sizeof checksum);
        size += framed.size();
    }
    return size;
}

// Puts a number near a power of two in a field's place, which changing single bytes rarely does.
void replace_number(std::vector<std::uint8_t>& payload, std::minstd_rand& random) {
    if (payload.empty()) return;
    const auto is_last_byte = [](std::uint8_t byte) { return byte < 0x80; };
    auto start = payload.begin() + static_cast<std::ptrdiff_t>(random() % payload.size());
    while (start != payload.begin() && !is_last_byte(start[-1])) --start;
    const auto last = std::find_if(start, payload.end() - 1, is_last_byte);
    std::string number;
    analyzer::append_number(number, (std::uint64_t{1} << random() % 64) - random() % 3);
    payload.insert(payload.erase(start, last + 1), number.begin(), number.end());
}

void mutate(std::vector<Record>& records, std::minstd_rand& random) {
    const auto any = [&] { return records.begin() + static_cast<std::ptrdiff_t>(random() % records.size()); };
    const auto record = any();
    const unsigned kind = random() % 10;
    if (kind == 0) {
        records.erase(record);
    } else if (kind == 1) {
        records.insert(any(), Record(*record));
    } else if (kind == 2) {
        record->type = random() % (static_cast<unsigned>(format::Record::communicator) + 2);
    } else if (kind < 6) {
        replace_number(record->payload, random);
    } else {
        std::vector<std::uint8_t>& payload = record->payload;
        const std::size_t size = payload.size();
        payload.resize(size + 16);
        payload.resize(LLVMFuzzerMutate(payload.data(), size, payload.size()));
    }
}

}  // namespace

std::size_t mutate_record(std::span<std::uint8_t> buffer, std::size_t size, unsigned seed) {
    std::vector<Record> records = split(buffer.first(size).subspan(std::min(size, format::file_header_size)));
    if (records.empty()) return LLVMFuzzerMutate(buffer.data(), size, buffer.size());
    std::minstd_rand random(seed);
    mutate(records, random);
    return join(records, buffer);
}

}  // namespace stepleak::fuzz
