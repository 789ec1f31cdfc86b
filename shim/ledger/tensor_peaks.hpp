// The peak of a pool's tensors alone. PyTorch's CUDA cache also serves the workspaces of kernels, and the
// pool's own peak is often in the moment that one of them lives.
#pragma once

#include <cstdint>

#include "base/containers.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

// Guarded by the lock. It works as SiteTable's peaks do, and from a pool's first workspace on.
class TensorPeaks {
public:
    // The total is without workspaces.
    struct OfPool : Total {
        std::int64_t in_workspaces;
    };

    // Call it once the site is charged with the change.
    void note(const Locked&, SiteId site, Counters change);

    [[nodiscard]] OfPool* of(PoolId pool) { return pools_.find(static_cast<std::uint64_t>(pool)); }
    [[nodiscard]] Counters at_peak(const Locked&, SiteId site);

    void release();

private:
    struct Saved {
        Counters counters;
        std::uint32_t peak_serial;
    };

    Map<OfPool> pools_;
    Map<Saved> sites_;
};

inline constinit TensorPeaks tensor_peaks;

}  // namespace stepleak::shim
