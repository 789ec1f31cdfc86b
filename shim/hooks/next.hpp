// The functions that the hooks on the C library forward to: the next definition after the shim's.
#pragma once

#include <atomic>

#include "base/symbols.hpp"

namespace stepleak::shim {

// Hooks run before any constructor does, so the look-up may come with the first call.
template <typename Function>
class Next {
public:
    explicit constexpr Next(const char* name) : name_(name) {}

    // Null while the look-up itself calls a hook. dlsym copes with an allocation that fails.
    Function* get() {
        Function* function = function_.load(std::memory_order_relaxed);
        return function != nullptr ? function : resolve();
    }

    Function* if_known() { return function_.load(std::memory_order_relaxed); }

private:
    [[gnu::noinline]] Function* resolve() {
        function_.store(reinterpret_cast<Function*>(find_next_symbol(name_)), std::memory_order_relaxed);
        return function_.load(std::memory_order_relaxed);
    }

    const char* name_;
    std::atomic<Function*> function_{nullptr};
};

template <typename... Functions>
void look_up(Next<Functions>&... next) {
    (next.get(), ...);
}

}  // namespace stepleak::shim
