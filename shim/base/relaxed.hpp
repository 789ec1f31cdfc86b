#pragma once

namespace stepleak::shim {

// A value that threads share with no ordering. Unlike std::atomic it has no constructor, which a compiler
// would have to run for each element of a large constinit table.
template <typename T>
struct Relaxed {
    [[nodiscard]] T get() const {
        T copy;  // NOLINT(*-init*): the load fills it
        __atomic_load(&value, &copy, __ATOMIC_RELAXED);
        return copy;
    }
    void set(T other) { __atomic_store(&value, &other, __ATOMIC_RELAXED); }

    T value;
};

}  // namespace stepleak::shim
