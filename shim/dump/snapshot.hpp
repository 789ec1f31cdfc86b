// The records that describe one moment.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/guards.hpp"
#include "ledger/kinds.hpp"

namespace stepleak::shim {

using format::Boundary;

// A job may reach these any number of times. So costly figures keep to a budget there, and thinning drops
// some.
constexpr bool is_routine(Boundary boundary) {
    return boundary == Boundary::time || boundary == Boundary::step || boundary == Boundary::construction;
}

// Why a snapshot is taken.
struct Occasion {
    Boundary boundary;
    std::string_view label{};
    StepKindId step_kind = StepKindId::none;  // Only at a step.
};

// Returns its sequence number.
std::uint32_t write_snapshot(const Locked&, const Occasion& occasion, std::uint64_t number,
                             format::Coverage coverage);

// For each pool whose peak has risen by a twentieth since it was last written, or at all if `every_rise`.
void write_peaks(const Locked&, bool every_rise);

// What the interpreter keeps for reuse at that snapshot. The caller holds the GIL.
void write_python_spares(const Locked&, std::uint32_t snapshot);

void reset_snapshot_buffer();

}  // namespace stepleak::shim
