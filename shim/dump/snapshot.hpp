// The records that describe one moment.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/guards.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Returns its sequence number.
std::uint32_t write_snapshot(const Locked&, format::Boundary boundary, std::uint64_t number,
                             format::Coverage coverage, std::string_view label);

// For each domain whose peak has risen by a twentieth since it was last written, or at all if `every_rise`.
void write_peaks(const Locked&, bool every_rise);

// What the interpreter keeps for reuse at that snapshot. The caller holds the GIL.
void write_python_spares(const Locked&, std::uint32_t snapshot);

void reset_written_peaks();

}  // namespace stepleak::shim
