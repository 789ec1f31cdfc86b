// Binds the imports of a running job to the shim's hooks, as the loader would have for a preloaded shim. One
// thread at a time may call these, without the lock.
#pragma once

namespace stepleak::shim {

// For the libraries that are new since the last call. If there are none, it takes no lock of the loader's.
void bind_imports_to_hooks();

void restore_imports();

// Any thread may call this, after dlclose: the next library may take the very place of the last.
void note_unloading();

// Whether the program itself defines the function. Its own calls of it then pass through no import.
bool is_defined_by_program(const char* name);

}  // namespace stepleak::shim
