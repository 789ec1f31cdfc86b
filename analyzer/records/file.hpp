// The framing of one process's file: finds the intact records and describes the rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "records/pack.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {

struct Record {
    format::Record type{};
    std::uint64_t offset = 0;               // Of the payload in the file.
    std::span<const std::uint8_t> payload;  // Valid during the visit only.
};

struct Damage {
    std::uint64_t skipped_bytes = 0;  // Before the last intact record, or after it and not a record's start.
    std::uint64_t malformed_records = 0;
    std::string first_fault;
    bool truncated = false;  // The file ends inside a record.

    [[nodiscard]] bool has_holes() const { return skipped_bytes != 0 || malformed_records != 0; }
    [[nodiscard]] bool is_any() const { return has_holes() || truncated; }
};

// A file, or a member of the pack. It stays open, so that a thinned copy renamed over it cannot move
// what is being read.
class RawFile {
public:
    // Throws Error if it is unreadable or not a regular file.
    explicit RawFile(std::string path, std::shared_ptr<const Pack> pack = {});

    // Fewer bytes come back at the end of the file.
    [[nodiscard]] std::vector<std::uint8_t> read(std::uint64_t offset, std::size_t size) const;
    // The same into a buffer. Gives how many there were.
    std::size_t read(std::uint64_t offset, std::span<std::uint8_t> bytes) const;

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const { return extent_.size; }  // When it was opened.

private:
    std::string path_;
    std::shared_ptr<const Pack> pack_;
    Descriptor descriptor_;
    Pack::Extent extent_;
};

class DumpFile : public RawFile {
public:
    // Throws Error if the file is unreadable, empty, of another kind or of a newer version.
    explicit DumpFile(std::string name, std::shared_ptr<const Pack> from = {});

    [[nodiscard]] std::uint32_t version() const { return version_; }

    // Visits each intact record in order. A MalformedRecord from `visit` is counted, and the walk goes on.
    Damage for_each_record(const std::function<void(const Record&)>& visit,
                           bool trusts_checksums = false) const;

private:
    std::uint32_t version_ = 0;
};

}  // namespace stepleak::analyzer
