// The kinds of pool and of step that this process knows. Both lists are open: any source may add to them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/guards.hpp"
#include "stepleak/built_in.hpp"

namespace stepleak::shim {

enum class PoolKindId : std::uint8_t { none };
enum class StepKindId : std::uint8_t { none };
inline constexpr std::size_t max_kinds = 64;

// Rows are only ever added, so reading needs no lock, and a forked child keeps them.
template <typename Id, typename Kind>
class KindTable {
public:
    // A name that is known keeps its row. The texts must last as long as the process. `none` if it is full.
    Id declare(const Locked& /*locked*/, const Kind& kind) {
        if (find(kind.name) == Id::none && size_ + 1 < max_kinds) {
            rows_[size_ + 1] = kind;
            ++size_;
        }
        return find(kind.name);
    }

    [[nodiscard]] Id find(std::string_view name) const {
        std::size_t row = size_;
        while (row > 0 && rows_[row].name != name) --row;
        return static_cast<Id>(row);
    }

    const Kind& operator[](Id id) const { return rows_[static_cast<std::size_t>(id)]; }

private:
    std::array<Kind, max_kinds> rows_{};
    std::atomic<std::size_t> size_{0};
};

inline constinit KindTable<PoolKindId, format::PoolKind> pool_kinds;
inline constinit KindTable<StepKindId, format::StepKind> step_kinds;

// These are declared before any other, so that hooks can have their ids as constants.
inline void declare_built_in_kinds(const Locked& locked) {
    for (const format::PoolKind& kind : format::built_in_pools) pool_kinds.declare(locked, kind);
    for (const format::StepKind& kind : format::built_in_step_kinds) step_kinds.declare(locked, kind);
}

// A name that built_in.hpp lacks does not compile.
consteval PoolKindId built_in_pool(std::string_view name) {
    std::size_t row = 0;
    while (format::built_in_pools.at(row).name != name) ++row;
    return static_cast<PoolKindId>(row + 1);
}

inline constexpr int host_device = -1;

// One kind of pool on one resource. It is declared in the dump when its first site is.
struct Pool {
    constexpr explicit Pool(PoolKindId of_kind, int on_device = host_device)
        : kind(of_kind), device(static_cast<std::int8_t>(on_device)) {}
    // Any resource but a device's memory.
    constexpr Pool(PoolKindId of_kind, format::ResourceKind resource)
        : Pool(of_kind, host_device - static_cast<int>(resource)) {}

    [[nodiscard]] bool is_on_device() const { return device > host_device; }
    [[nodiscard]] format::ResourceKind resource() const {
        return is_on_device() ? format::ResourceKind::device_memory
                              : static_cast<format::ResourceKind>(host_device - device);
    }
    [[nodiscard]] std::uint64_t key() const {
        return static_cast<std::uint64_t>(kind) * 256 + static_cast<std::uint8_t>(device);
    }
    bool operator==(const Pool&) const = default;

    PoolKindId kind;
    std::int8_t device;  // The host's resources count down from host_device.
};

}  // namespace stepleak::shim
