// What the files of this folder share. Other folders use dump.hpp.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "base/system.hpp"
#include "dump/dump.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Under this limit on descriptors. A still higher number would make the kernel grow the process's table.
constexpr std::uint64_t first_private_descriptor(std::uint64_t limit) {
    limit = std::min<std::uint64_t>(limit, 1024);
    return limit - limit / 32 - 1;
}

// A file that only its owner can read, written with checks in place of signals. Results are 0 or an
// error number.
//
// Its descriptor has a high number, out of the job's way. The job may still close or reuse it, so it is
// verified before each use and the file is opened again by name if need be.
class PrivateFile {
public:
    // Fails rather than follow a link or replace a file.
    int create(std::string_view path);

    int append(std::span<const std::uint8_t> bytes);
    int read_at(std::size_t offset, std::span<std::uint8_t> bytes);

    // Makes the file end inside a record, which readers take for damage. It needs no free space.
    void mark_as_cut_short();

    // Moves this file into the place of `other`, which then is this file.
    int replace(PrivateFile& other);
    void remove();

    // Lets go of a descriptor that was inherited by fork.
    void close();

    [[nodiscard]] bool exists() const { return inode_ != 0; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::string_view path() const { return path_.view(); }

private:
    int open(int flags);
    int verify_descriptor();
    [[nodiscard]] bool holds_own_descriptor(bool& is_deleted) const;

    PathText path_;
    long descriptor_ = 0;
    dev_t device_ = 0;
    ino_t inode_ = 0;
    std::size_t size_ = 0;
};

// Unlike write_record, it puts no definitions ahead of the record.
void queue_record(const Locked&, format::Record type, const Payload& payload);

// Forgets which definitions were written.
void reset_records();

// The monotonic time of start_dump, and the nanoseconds since.
Nanoseconds dump_start();
Nanoseconds dump_time();

[[nodiscard]] bool append_framed(Vector<std::uint8_t>& bytes, format::Record type,
                                 std::span<const std::uint8_t> payload);

struct ProcessStart {
    format::Origin origin;
    long parent;
    Nanoseconds monotonic;
};

// Fills in the first record of a file.
void describe_process(const Locked&, const ProcessStart& start, Payload& payload);

// A path in the dump that no other process has, on any host.
std::string_view new_file_path(const Locked&);

// Reads the environment, so call it only before the job has threads.
void write_launcher_properties(const Locked&);

// Replaces the file by a copy of about half its size, in which older snapshots lie further apart. A
// dropped snapshot's counters move to the next one that is kept, so every kept snapshot reads as before.
// Marks, trial starts, the newest snapshots and the two newest object graphs stay. On any failure the
// file stays as it is.
void thin_file(PrivateFile& file);

}  // namespace stepleak::shim
