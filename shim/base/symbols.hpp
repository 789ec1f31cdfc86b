// Finding the job's functions, and exporting the hooks that stand in for them.
#pragma once

// Exports a function under its own name.
#define STEPLEAK_EXPORT extern "C" __attribute__((visibility("default")))

// Makes `hook`, a STEPLEAK_EXPORT function whose name starts with `hook_`, stand in for `name` of a
// library that may be absent. The loader binds unversioned references to the first version that
// exports.map defines even if it is not the default one, while dlsym skips it. So a job that probes for
// the library does not find the hook instead.
#define STEPLEAK_INTERPOSE(hook, name) __asm__(".symver " #hook "," #name "@STEPLEAK_HOOK")

namespace stepleak::shim {

using Dlsym = void* (*)(void*, const char*);

// The C library's dlsym, past the shim's own hook.
Dlsym real_dlsym();

// These take the loader's lock and clear dlerror. Each gives null if there is no such symbol.
void* find_next_symbol(const char* name);  // Also null in a hook that this very call has reached.
void* find_global_symbol(const char* name);
// The function behind a STEPLEAK_INTERPOSE hook, which may lie in a local scope. Loaded libraries whose file
// name starts with `library` are searched before the others. Loads nothing.
void* find_interposed_symbol(const char* library, const char* name);

// Sets a function pointer or an address. False if there is no such symbol.
template <typename Value>
bool resolve_global(const char* name, Value& value) {
    value = reinterpret_cast<Value>(find_global_symbol(name));
    return value != Value{};
}

}  // namespace stepleak::shim
