// What names a finding in every run.
//
// An id comes from the code that allocates: the file and function of the finding's main line, and the
// fingerprint of the names on that line. It holds no line number, folder, address or size, and no holder.
// Without a fingerprint, the Python function that the line calls takes its place. Lines that agree in all of
// that are told apart by their order.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// Equal for paths that differ only in indices, thread numbers and addresses.
std::string holder_signature(std::span<const std::string> labels);

// Equal for findings of one holder, or without one for those of one function. Former ids rest on it.
std::string signature_of(const Finding& finding);

// The line of its first site, so that it sorts. Empty if it has none.
std::string line_of(const Finding& finding);

std::string id_for(std::string_view signature, std::uint32_t ordinal = 0);

// Whether it is the id of scattered growth or of a bounded store, which no line has a part in.
bool is_fixed_id(std::string_view id, Unit unit);

// Fills in `lines`, from the unit, shares and sites of all findings of a report.
void identify_lines(std::span<Finding> findings);

// Also fills in all ids, and orders the findings by line.
void assign_ids(std::vector<Finding>& findings);

}  // namespace stepleak::analyzer
