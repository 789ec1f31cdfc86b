#include "account/relief.hpp"

#include <algorithm>

#include "account/accounts.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_reliefs = 3;
constexpr int largest_divisor = 64;

std::int64_t all_but_one_part(std::int64_t bytes, std::int64_t parts) {
    return bytes - bytes / std::max<std::int64_t>(parts, 1);
}

// The least power of two that is enough, or else the largest.
Relief by_dividing(Relief::Kind kind, std::int64_t bytes, std::int64_t missing, int divisor) {
    while (all_but_one_part(bytes, divisor) < missing && divisor < largest_divisor && bytes > missing)
        divisor *= 2;
    return {kind, all_but_one_part(bytes, divisor), divisor};
}

// One layer's activations are made again at a time. Each layer also keeps its input, which is not known here.
Relief by_checkpointing(const Composition& live) {
    Relief best{Relief::Kind::checkpointing};
    for (const ModuleShare& module : live.modules) {
        const std::int64_t frees =
            all_but_one_part(module.bytes - module.checkpointed,
                             static_cast<std::int64_t>(std::min<std::uint64_t>(module.repeats, 1 << 20)));
        const bool has_parts = &module != &live.modules.back() && (&module + 1)->depth > module.depth;
        if (module.name.ends_with('*') && has_parts && frees > best.frees)
            best = {best.kind, frees, 0, module.name};
    }
    return best;
}

}  // namespace

std::vector<Relief> find_reliefs(const Composition& live, const Shortage& shortage, Use request,
                                 int world_size) {
    using Kind = Relief::Kind;
    const std::int64_t missing = shortage.missing();
    const auto with_request = [&](Use use) {
        return live.parts.at(use) + (request == use ? shortage.requested : 0);
    };
    const std::int64_t of_batch = with_request(Use::activations) + with_request(Use::temporary);
    const bool is_sharded = live.doubts.contains(Doubt::unreduced_gradients);
    std::vector<Relief> reliefs = {by_dividing(Kind::smaller_batch, of_batch, missing, 2),
                                   by_checkpointing(live),
                                   {Kind::expandable_segments, shortage.fragmented}};
    if (!is_sharded)
        reliefs.push_back(by_dividing(Kind::sharded_optimizer, with_request(Use::optimizer), missing,
                                      std::max(world_size, 2)));
    if (!live.holders.empty())
        reliefs.push_back(
            {Kind::drop_holder, live.holders.front().bytes, 0, path_label(live.holders.front().path)});

    // What only gets this request through would fail at the next.
    const std::int64_t worthwhile = (shortage.live + shortage.requested) / 20;
    std::erase_if(reliefs, [&](const Relief& one) { return one.frees <= worthwhile; });
    std::ranges::stable_sort(reliefs, std::greater{}, &Relief::frees);
    if (!reliefs.empty() && reliefs.front().frees >= missing)
        std::erase_if(reliefs, [&](const Relief& one) { return one.frees < missing; });
    reliefs.resize(std::min(reliefs.size(), max_reliefs));
    return reliefs;
}

}  // namespace stepleak::analyzer
