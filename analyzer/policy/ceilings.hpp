#pragma once

#include <optional>
#include <span>

#include "model/report.hpp"

namespace stepleak::analyzer {

// The most bytes that may be live at once in one process.
struct Ceiling {
    std::optional<Domain> domain;  // All of them together if empty.
    double bytes = 0;
};

// Adds a gating finding for each ceiling that a process passed. Reads the dump's files again.
void enforce(Report& report, std::span<const Ceiling> ceilings);

}  // namespace stepleak::analyzer
