// The agent: Python code, embedded in the shim, that finds steps, trials and ranks in an unedited job.
// docs/verdict.md gives its rules. Call both functions with the GIL and without the guards. They
// leave no exception set.
#pragma once

namespace stepleak::shim {

// Call once the interpreter has started up.
void start_agent();

// Call before each import. The agent then hooks the libraries that have finished loading.
void notice_import();

}  // namespace stepleak::shim
