#include "records/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace stepleak::analyzer {
namespace {

constexpr std::size_t read_ahead = std::size_t{128} << 10;  // It stays in the processor's cache.

// Each false start in a damaged stretch costs a checksum of up to 16 MiB. Past this much, reading stops.
constexpr std::uint64_t max_wasted_bytes = std::uint64_t{512} << 20;

std::uint32_t little_endian(std::span<const std::uint8_t> bytes) {
    std::uint32_t value = 0;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

// As format::record_checksum, but with the processor's own instructions.
std::uint32_t checksum_of(std::span<const std::uint8_t> record) {
    const auto payload = record.subspan(format::record_header_size);
    return ::libdeflate_crc32(::libdeflate_crc32(0, &record[1], 5), payload.data(), payload.size());
}

Error unreadable(const std::string& path) {
    return Error{fmt::format("cannot read {}: {}", path, error_in_words())};
}

// A part of the file in memory, which moves forward.
class Window {
public:
    explicit Window(const DumpFile& file) : file_(file) {}

    // Shorter than `size` only at the end of the file.
    std::span<const std::uint8_t> at(std::uint64_t offset, std::size_t size) {
        if (offset + size > start_ + bytes_.size()) {
            bytes_.resize(size + read_ahead);
            bytes_.resize(file_.read(offset, bytes_));
            start_ = offset;
        }
        const auto rest = std::span<const std::uint8_t>(bytes_).subspan(offset - start_);
        return rest.first(std::min(size, rest.size()));
    }

private:
    const DumpFile& file_;
    std::vector<std::uint8_t> bytes_;
    std::uint64_t start_ = 0;
};

enum class Framing : std::uint8_t { intact, cut_short, invalid };

struct Attempt {
    Framing framing = Framing::invalid;
    std::span<const std::uint8_t> checked;
};

Attempt try_record(Window& window, std::uint64_t offset, std::uint64_t left, bool trusts_checksum) {
    const auto header = window.at(offset, std::min<std::uint64_t>(format::record_header_size, left));
    if (header.empty() || header[0] != format::record_sync) return {};
    if (header.size() < format::record_header_size) return {Framing::cut_short, {}};
    const std::size_t length = little_endian(header.subspan(2));
    const std::uint32_t checksum = little_endian(header.subspan(6));
    if (length > format::max_record_size) return {};
    const std::size_t size = format::record_header_size + length;
    if (size > left) return {Framing::cut_short, {}};
    const auto record = window.at(offset, size);
    if (record.size() < size) return {Framing::cut_short, {}};
    return {trusts_checksum || checksum_of(record) == checksum ? Framing::intact : Framing::invalid, record};
}

void note_fault(Damage& damage, std::string_view fault, std::uint64_t offset) {
    if (damage.first_fault.empty()) damage.first_fault = fmt::format("{} at byte {}", fault, offset);
}

void note_skipped(Damage& damage, std::uint64_t from, std::uint64_t to) {
    if (from == to) return;
    damage.skipped_bytes += to - from;
    note_fault(damage, "a bad checksum", from);
}

}  // namespace

RawFile::RawFile(std::string path, std::shared_ptr<const Pack> pack)
    : path_(std::move(path)), pack_(std::move(pack)) {
    if (pack_) {
        extent_ = pack_->members().at(path_);
        return;
    }
    descriptor_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (!descriptor_ || ::fstat(descriptor_.number(), &status) != 0) throw unreadable(path_);
    if (!S_ISREG(status.st_mode)) throw Error(fmt::format("{} is not a regular file", path_));
    extent_.size = static_cast<std::uint64_t>(status.st_size);
}

std::vector<std::uint8_t> RawFile::read(std::uint64_t offset, std::size_t size) const {
    std::vector<std::uint8_t> bytes(
        std::min<std::uint64_t>(size, extent_.size - std::min(offset, extent_.size)));
    bytes.resize(read(offset, bytes));
    return bytes;
}

std::size_t RawFile::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    bytes = bytes.first(std::min<std::uint64_t>(bytes.size(), extent_.size - std::min(offset, extent_.size)));
    const int source = pack_ ? pack_->descriptor() : descriptor_.number();
    std::size_t done = 0;
    while (done < bytes.size()) {
        const auto start = static_cast<off_t>(extent_.offset + offset + done);
        const ssize_t got = ::pread(source, &bytes[done], bytes.size() - done, start);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) throw unreadable(path_);
        if (got == 0) break;
        done += static_cast<std::size_t>(got);
    }
    return done;
}

DumpFile::DumpFile(std::string name, std::shared_ptr<const Pack> from)
    : RawFile(std::move(name), std::move(from)) {
    const auto header = read(0, format::file_header_size);
    if (header.empty()) {
        throw Error(
            fmt::format("{} is empty: the disk was full, or the process was killed at its start", path()));
    }
    // The shim adds a zero byte after a failed write.
    if (header == std::vector<std::uint8_t>{0})
        throw Error(
            fmt::format("{} is empty: its first write failed; make room on the disk and rerun", path()));
    if (std::memcmp(header.data(), format::magic.data(), std::min(header.size(), format::magic.size())) !=
        0) {
        throw Error(fmt::format("{} is not a stepleak dump, or its first bytes are damaged", path()));
    }
    if (header.size() < format::file_header_size)
        throw Error(fmt::format("{} is truncated in its header", path()));
    version_ = little_endian(std::span(header).subspan(format::magic.size()));
    if (version_ > format::version) {
        throw Error(
            fmt::format("{} has the newer format version {}, and this stepleak reads version {}: upgrade it",
                        path(), version_, format::version));
    }
    if (version_ == 0) throw Error(fmt::format("{} has a damaged header", path()));
}

Damage DumpFile::for_each_record(const std::function<void(const Record&)>& visit,
                                 bool trusts_checksums) const {
    Damage damage;
    Window window(*this);
    std::uint64_t intact_until = format::file_header_size;
    std::uint64_t wasted = 0;
    bool tail_is_cut = false;
    for (std::uint64_t offset = intact_until; offset < size() && wasted < max_wasted_bytes;) {
        const Attempt attempt = try_record(window, offset, size() - offset, trusts_checksums);
        if (offset == intact_until) tail_is_cut = attempt.framing == Framing::cut_short;
        if (attempt.framing != Framing::intact) {
            wasted += attempt.checked.size() + 1;
            ++offset;
            continue;
        }
        note_skipped(damage, intact_until, offset);
        try {
            visit({static_cast<format::Record>(attempt.checked[1]), offset + format::record_header_size,
                   attempt.checked.subspan(format::record_header_size)});
        } catch (const MalformedRecord& fault) {
            ++damage.malformed_records;
            note_fault(damage, fault.what(), offset);
        }
        offset += attempt.checked.size();
        intact_until = offset;
        tail_is_cut = false;
    }
    damage.truncated = tail_is_cut;
    if (!tail_is_cut) note_skipped(damage, intact_until, size());
    return damage;
}

}  // namespace stepleak::analyzer
