// Finding the job's functions, and exporting the hooks that stand in for them.
#pragma once

#include <dlfcn.h>

#include <atomic>

// Exports a function under its own name.
#define STEPLEAK_EXPORT extern "C" __attribute__((visibility("default")))

// Makes `hook`, a STEPLEAK_EXPORT function whose name starts with `hook_`, stand in for `name` of a
// library that may be absent. The loader binds unversioned references to the first version that
// exports.map defines even if it is not the default one, while dlsym skips it. So a job that probes for
// the library does not find the hook instead.
#define STEPLEAK_INTERPOSE(hook, name) STEPLEAK_INTERPOSE_VERSION(hook, name, STEPLEAK_HOOK)

// The same for a library whose symbols have a version, which exports.map must list too.
#define STEPLEAK_INTERPOSE_VERSION(hook, name, version) __asm__(".symver " #hook "," #name "@" #version)

namespace stepleak::shim {

using Dlsym = void* (*)(void*, const char*);

// Whether the shim is in the scope that all libraries bind to.
bool is_preloaded();

// If set, it is called before each dlsym of the job's.
inline constinit std::atomic<void (*)()> before_lookup{nullptr};

// The C library's dlsym, past the shim's own hook.
Dlsym real_dlsym();

// These take the loader's lock and clear dlerror. Each gives null if it finds nothing.
void* open_library(const char* name, int flags);
void* find_symbol(void* library, const char* name);
void* find_next_symbol(const char* name);  // Also null in a hook that this very call has reached.
inline void* find_global_symbol(const char* name) { return find_symbol(RTLD_DEFAULT, name); }
// The function behind a STEPLEAK_INTERPOSE hook, which may lie in a local scope. Loaded libraries whose file
// name starts with `library` are searched before the others. Loads nothing.
void* find_interposed_symbol(const char* library, const char* name);
// The same, with those libraries before the global scope.
void* find_symbol_of(const char* library, const char* name);

// Sets a function pointer or an address. False if there is no such symbol.
template <typename Value>
bool resolve(const char* name, Value& value, void* library = RTLD_DEFAULT) {
    value = reinterpret_cast<Value>(find_symbol(library, name));
    return value != Value{};
}

// The function that a hook forwards to. Hooks run before any constructor does, so the look-up may come
// with the first call. Give `library` for a STEPLEAK_INTERPOSE hook.
template <typename Function>
class Next {
public:
    explicit constexpr Next(const char* name, const char* library = nullptr)
        : name_(name), library_(library) {}

    // Null while the look-up itself calls a hook. dlsym copes with an allocation that fails.
    Function* get() {
        Function* function = function_.load(std::memory_order_relaxed);
        return function != nullptr ? function : look_up();
    }

    Function* if_known() { return function_.load(std::memory_order_relaxed); }

private:
    [[gnu::noinline]] Function* look_up() {
        void* found = library_ != nullptr ? find_interposed_symbol(library_, name_) : find_next_symbol(name_);
        function_.store(reinterpret_cast<Function*>(found), std::memory_order_relaxed);
        return function_.load(std::memory_order_relaxed);
    }

    const char* name_;
    const char* library_;
    std::atomic<Function*> function_{nullptr};
};

template <typename... Functions>
void look_up(Next<Functions>&... next) {
    (next.get(), ...);
}

}  // namespace stepleak::shim
