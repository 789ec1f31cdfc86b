// This process's file in the dump. A failure to write stops tracking, so callers need not check.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/guards.hpp"
#include "dump/payload.hpp"
#include "ledger/ledger.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Makes sure that the site is defined ahead of the next record. Call it for each site that a record names.
void define_site(const Locked&, SiteId site);

// Queues a record. It reaches the file with the next snapshot or flush_dump().
void write_record(const Locked&, format::Record type, const Payload& payload);
void write_property(const Locked&, std::string_view key, std::string_view value);
void write_problem(const Locked&, format::Severity severity, std::string_view cause_and_remedy);

void flush_dump(const Locked&);

// Writes a problem and flushes. The caller must not hold the lock.
void report_problem(format::Severity severity, std::string_view cause_and_remedy);

// A child that cannot create its file leaves no trace in the dump, so its parent tries the same and says so.
void report_if_folder_is_closed(const Locked&);

}  // namespace stepleak::shim
