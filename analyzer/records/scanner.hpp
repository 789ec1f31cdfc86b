// Decodes the records that hold a process's small facts and its declarations.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>

#include "records/fields.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {

inline constexpr std::size_t max_list_size = 256;  // Of arguments, properties, problems and the like.
inline constexpr std::uint64_t most_devices = 1 << 12;

inline Place read_place(Cursor& fields) {
    const auto value = static_cast<int>(fields.at_most(most_devices));
    return value == 0 ? Place{} : Place{value - 1};
}

// A container without a memory limit gives a huge one.
inline std::int64_t read_size(Cursor& fields) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(fields.number(), Cursor::max_count));
}

// A value from a newer shim is taken for the last one that is known: the worst severity, or omitted frames.
template <typename Choice>
Choice read_up_to(Cursor& fields, Choice last) {
    return static_cast<Choice>(std::min(fields.number(), static_cast<std::uint64_t>(last)));
}

// Fills a ProcessInfo, and keeps the declarations that later records refer to.
class Scanner {
public:
    Scanner(const DumpFile& file, ProcessInfo& info);

    void read(const Record& record);
    Snapshot read_snapshot_head(Cursor& fields);
    Pool read_site_pool(Cursor& fields);
    Pool read_pool_id(Cursor& fields);
    void note_undefined() { lacks_definitions_ = true; }

    // Throws Error if nothing can be used.
    void finish(const Damage& damage);

private:
    void read_resource(Cursor& fields);
    void read_pool(Cursor& fields);
    void read_step_kind(Cursor& fields);
    void declare(std::uint32_t id, const format::PoolKind& kind, Resource resource);
    void declare(StepKindId id, const format::StepKind& kind);

    ProcessInfo& info_;
    bool is_format_1_;
    bool lacks_definitions_ = false;
    std::map<std::uint32_t, Resource> resources_;
    std::map<std::uint32_t, Pool> pools_;
};

}  // namespace stepleak::analyzer
