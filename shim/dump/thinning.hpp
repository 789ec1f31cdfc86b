#pragma once

#include "dump/file.hpp"

namespace stepleak::shim {

// Replaces the file by a copy of about half its size, in which older snapshots lie further apart. A
// dropped snapshot's counters move to the next one that is kept, so every kept snapshot reads as before.
// Marks, trial starts, the newest snapshots and the two newest object graphs stay. On any failure the
// file stays as it is.
void thin_file(PrivateFile& file);

}  // namespace stepleak::shim
