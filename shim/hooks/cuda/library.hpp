// NVIDIA's libraries, which the shim finds at run time and never links to.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "base/symbols.hpp"

namespace stepleak::shim::cuda {

// Null if it cannot be opened. The job's dlerror stays empty either way.
inline void* open_library(const char* name, int flags = 0) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL | flags);
    if (library == nullptr) dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
    return library;
}

// A function that returns 0 for success. Calling it gives false if it fails or was not found.
template <typename Function>
class Import;

template <typename Result, typename... Parameters>
class Import<Result(Parameters...)> {
public:
    using Pointer = Result (*)(Parameters...);

    bool find(void* library, const char* name) {
        void* found = real_dlsym()(library, name);
        if (found == nullptr) dlerror();  // NOLINT(concurrency-mt-unsafe)
        function_.store(reinterpret_cast<Pointer>(found), std::memory_order_relaxed);
        return found != nullptr;
    }

    bool operator()(Parameters... arguments) const {
        const Pointer function = get();
        return function != nullptr && function(arguments...) == 0;
    }

    [[nodiscard]] Pointer get() const { return function_.load(std::memory_order_relaxed); }

private:
    std::atomic<Pointer> function_ = nullptr;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define STEPLEAK_DECLARE_IMPORT(name) Import<decltype(::name)> name;

}  // namespace stepleak::shim::cuda
