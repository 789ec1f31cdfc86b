// With scanner.hpp, the one place that decodes the records of a file, of any format version.
// docs/dump-format.md gives their layout.
#pragma once

#include <memory>
#include <string>

#include "records/process.hpp"

namespace stepleak::analyzer {

// These use whatever is intact, and throw Error for a file of which nothing can be used.

// Only the first record.
ProcessInfo read_process_record(const DumpFile& file);

// All the small facts.
ProcessInfo scan_process(const DumpFile& file);

// `scanned` is what a scan of that path gave, and saves computing its checksums again.
Process load_process(std::shared_ptr<const DumpFile> file, const ProcessInfo& scanned);

}  // namespace stepleak::analyzer
