// Frames records and gets them into the file.
#pragma once

#include <span>

#include "base/guards.hpp"
#include "base/vector.hpp"
#include "dump/payload.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Starts a new file, which is created by the first flush. So a forked child that soon calls exec leaves
// only the file of the program that it starts.
void start_dump(const Locked&, format::Origin origin);

// Unlike write_record, it puts no definitions ahead of the record.
void queue_record(const Locked&, format::Record type, const Payload& payload);

// Nanoseconds since start_dump.
Nanoseconds dump_time();

[[nodiscard]] bool append_framed(Vector<std::uint8_t>& bytes, format::Record type,
                                 std::span<const std::uint8_t> payload);

}  // namespace stepleak::shim
