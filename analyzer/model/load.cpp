#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dump/cursor.hpp"
#include "model/nccl_sites.hpp"
#include "model/process.hpp"

namespace stepleak::analyzer {
namespace {

using Type = format::Record;

// A file beyond these is refused, so that a small hostile one cannot take much memory.
constexpr std::size_t max_model_bytes = std::size_t{768} << 20;
constexpr std::size_t max_list_size = 256;  // Arguments, properties, library paths and problems.
constexpr std::size_t max_header_record = std::size_t{64} << 10;
constexpr std::size_t table_entry_bytes = 96;

// Past this much for the steps, each further 16 MiB of the model halves the share of them that is kept.
// Start-up does not count, up to a point: with --exact, PyTorch's imports alone take more.
constexpr std::size_t unthinned_bytes = std::size_t{256} << 20;
constexpr std::size_t uncounted_start_up_bytes = std::size_t{384} << 20;

constexpr std::uint64_t max_time_ns = std::uint64_t{1} << 62;
constexpr std::uint64_t max_number = std::uint64_t{1} << 40;

// A value from a newer shim is taken for the last one that is known: the worst severity, or omitted frames.
template <typename Choice>
Choice read_up_to(Cursor& fields, Choice last) {
    return static_cast<Choice>(std::min(fields.number(), static_cast<std::uint64_t>(last)));
}

void read_header(Cursor fields, ProcessInfo& info) {
    info.pid = fields.id();
    info.parent_pid = fields.id();
    info.start_ticks = fields.number();
    info.origin = fields.choice(format::Origin::fork);
    info.exact = fields.number() != 0;
    info.wall_clock_ns = fields.at_most(max_time_ns);
    info.monotonic_ns = fields.at_most(max_time_ns);
    info.host = fields.text();
    info.run = fields.text();
    info.executable = fields.text();
    for (std::uint64_t left = std::min<std::uint64_t>(fields.number(), max_list_size); left > 0; --left) {
        info.arguments.emplace_back(fields.text());
    }
}

void read_property(Cursor fields, ProcessInfo& info) {
    std::string key(fields.text());
    const std::string_view value = fields.text();
    if (key == "library_path") {
        if (info.library_paths.size() < max_list_size) info.library_paths.emplace_back(value);
    } else if (info.properties.size() < max_list_size || info.properties.contains(key)) {
        info.properties[std::move(key)] = value;
    }
}

void read_problem(Cursor fields, ProcessInfo& info) {
    const auto severity = read_up_to(fields, format::Severity::stopped);
    const std::string_view message = fields.text();
    if (info.problems.size() < max_list_size) {
        info.problems.push_back({severity, std::string(message)});
    } else if (severity > info.problems.back().severity) {
        info.problems.back() = {severity, std::string(message)};
    }
}

Snapshot read_snapshot_head(Cursor& fields) {
    Snapshot snapshot;
    snapshot.sequence = fields.id();
    snapshot.boundary = static_cast<Boundary>(fields.at_most(255));
    snapshot.number = fields.at_most(max_number);
    snapshot.time_ns = fields.at_most(max_time_ns);
    snapshot.coverage = fields.choice(format::Coverage::all);
    snapshot.label = fields.text();
    return snapshot;
}

void read_info(const Record& record, ProcessInfo& info) {
    Cursor fields(record.payload);
    if (record.type == Type::process &&
        record.offset == format::file_header_size + format::record_header_size) {
        read_header(fields, info);
    } else if (record.type == Type::property) {
        read_property(fields, info);
    } else if (record.type == Type::problem) {
        read_problem(fields, info);
    } else if (record.type == Type::trial) {
        ++info.trial_records;
    } else if (record.type == Type::snapshot) {
        const Snapshot snapshot = read_snapshot_head(fields);
        auto& count = info.boundary_counts[snapshot.boundary];
        count = std::max(count, snapshot.number);
        info.duration_ns = std::max(info.duration_ns, snapshot.time_ns);
    } else if (record.type == Type::end) {
        if (const auto status = fields.at_most(1 << 16); status != 0)
            info.exit_status = static_cast<int>(status - 1);
        info.ended = true;
    }
}

void check_usable(const ProcessInfo& info) {
    if (info.pid != 0 || !info.boundary_counts.empty()) return;
    if (info.damage.has_holes()) {
        throw Error(
            fmt::format("{} is damaged ({}), and no snapshot is intact", info.path, info.damage.first_fault));
    }
    throw Error(fmt::format("{} is truncated before the end of its first record", info.path));
}

// Fills a Process. An id whose definition was lost to damage gets a stand-in, so that its bytes still count.
class Loader {
public:
    explicit Loader(Process& process) : process_(process) {}

    void read(const Record& record) {
        read_info(record, process_.info);
        Cursor fields(record.payload);
        switch (record.type) {
            case Type::module:
                return read_module(fields);
            case Type::strings:
                return repeat(fields, &Loader::read_string);
            case Type::frames:
                return repeat(fields, &Loader::read_frame);
            case Type::stacks:
                return repeat(fields, &Loader::read_stack);
            case Type::sites:
                return repeat(fields, &Loader::read_site);
            case Type::snapshot:
                return read_snapshot(fields);
            case Type::trial:
                return read_trial(fields);
            case Type::process:
            case Type::property:
            case Type::problem:
            case Type::end:
                return;
            default:
                return defer(record);
        }
    }

    [[nodiscard]] bool used_stand_ins() const { return used_stand_ins_; }

private:
    void repeat(Cursor& fields, void (Loader::*read_entry)(Cursor&)) {
        while (!fields.at_end()) (this->*read_entry)(fields);
    }

    void charge(std::size_t bytes) {
        charged_ += bytes;
        if (charged_ <= max_model_bytes) return;
        throw Error(fmt::format("{} would take more than {} MiB to analyze; record with a smaller --max-size",
                                process_.info.path, max_model_bytes >> 20));
    }

    std::uint32_t new_id(Cursor& fields) {
        charge(table_entry_bytes);
        const std::uint32_t id = fields.id();
        if (id == 0) throw MalformedRecord("a definition has the id 0");
        return id;
    }

    std::string text(Cursor& fields) {
        const std::string_view value = fields.text();
        charge(value.size());
        return std::string(value);
    }

    void read_module(Cursor& fields) {
        const ModuleId id = new_id(fields);
        process_.modules.try_emplace(id,
                                     Module{text(fields), text(fields), fields.number(), fields.number()});
    }

    void read_string(Cursor& fields) {
        const StringId id = new_id(fields);
        process_.strings.try_emplace(id, text(fields));
    }

    void read_frame(Cursor& fields) {
        const FrameId id = new_id(fields);
        RawFrame frame{.kind = read_up_to(fields, FrameKind::omitted)};
        const std::uint32_t first = fields.id();
        const std::uint64_t second = fields.number();
        const std::uint64_t third = fields.number();
        if (frame.kind == FrameKind::native) {
            frame.module = first;
            frame.address = second;
        } else if (frame.kind == FrameKind::python) {
            frame.function = first;
            frame.file = static_cast<StringId>(second);
            frame.line = static_cast<std::uint32_t>(third);
        }
        process_.frames.try_emplace(id, frame);
    }

    void require_frame(FrameId id) {
        if (!process_.frames.try_emplace(id, RawFrame{.kind = FrameKind::omitted}).second) return;
        charge(table_entry_bytes);
        used_stand_ins_ = true;
    }

    // Returns its depth. A stand-in is never redefined, which keeps stacks from looping.
    std::uint32_t require_stack(StackId id) {
        if (id == 0) return 0;
        const auto [node, is_new] = process_.stacks.try_emplace(id, StackNode{.depth = 1});
        if (is_new) {
            charge(table_entry_bytes);
            require_frame(0);
        }
        return node->depth;
    }

    void read_stack(Cursor& fields) {
        const StackId id = new_id(fields);
        StackNode node{.outer = fields.id(), .frame = fields.id()};
        node.depth = require_stack(node.outer) + 1;
        if (node.depth > format::max_stack_depth)
            throw MalformedRecord("a stack is deeper than 1,024 frames");
        require_frame(node.frame);
        process_.stacks.try_emplace(id, node);
    }

    SiteHistory& add_site(SiteId id) {
        const auto [position, is_new] = process_.site_positions.try_emplace(id, process_.sites.size());
        if (is_new) {
            charge(table_entry_bytes + 2 * sizeof(SiteHistory));
            process_.sites.emplace_back().id = id;
        }
        return process_.sites[*position];
    }

    void read_site(Cursor& fields) {
        const SiteId id = new_id(fields);
        const Domain domain = fields.choice(Domain::nccl);
        const auto device = static_cast<int>(fields.at_most(1 << 16));
        const StackId stack = fields.id();
        require_stack(stack);
        SiteHistory& site = add_site(id);
        site.domain = domain;
        site.device = device == 0 ? std::nullopt : std::optional(device - 1);
        site.stack = stack;
    }

    [[nodiscard]] bool can_overwrite_last(const Snapshot& next) const {
        const std::size_t allowance = unthinned_bytes + start_up_bytes_;
        if (charged_ <= allowance || process_.snapshots.empty()) return false;
        const std::uint64_t spacing = std::uint64_t{2} << ((charged_ - allowance) >> 24);
        const Snapshot& last = process_.snapshots.back();
        return std::max(last.boundary, next.boundary) <= Boundary::batch && last.number % spacing != 0;
    }

    void read_snapshot(Cursor& fields) {
        Snapshot snapshot = read_snapshot_head(fields);
        auto& snapshots = process_.snapshots;
        if (!snapshots.empty()) {
            if (snapshot.sequence <= snapshots.back().sequence)
                throw MalformedRecord("a snapshot is out of order");
            snapshot.time_ns = std::max(snapshot.time_ns, snapshots.back().time_ns);
        }
        const bool is_step = snapshot.boundary != Boundary::time && snapshot.boundary <= Boundary::batch;
        if (is_step && start_up_bytes_ == 0) start_up_bytes_ = std::min(charged_, uncounted_start_up_bytes);
        if (can_overwrite_last(snapshot)) {
            snapshots.pop_back();
            snapshot.label.clear();
        } else {
            charge(3 * sizeof(Snapshot) + snapshot.label.size());
        }
        const auto index = static_cast<SnapshotIndex>(snapshots.size());
        snapshots.push_back(std::move(snapshot));
        while (!fields.at_end()) {
            const std::size_t known_sites = process_.sites.size();
            auto& changes = add_site(fields.id()).changes;
            used_stand_ins_ |= process_.sites.size() != known_sites;
            const Live live{fields.count(), fields.count()};
            if (!changes.empty() && changes.back().snapshot == index) changes.pop_back();
            if (changes.size() == changes.capacity()) {
                const std::size_t more = changes.size() / 2 + 2;
                charge(more * sizeof(Change));
                changes.reserve(changes.size() + more);
            }
            changes.push_back({index, live});
        }
    }

    void read_trial(Cursor& fields) {
        charge(3 * sizeof(Trial));
        process_.trials.push_back({fields.id(), text(fields)});
    }

    void defer(const Record& record) {
        charge(3 * sizeof(DeferredRecord));
        DeferredRecord deferred{
            record.type, static_cast<std::uint32_t>(record.payload.size()), record.offset, {}};
        if (!process_.snapshots.empty()) deferred.after = process_.snapshots.size() - 1;
        process_.deferred.push_back(deferred);
    }

    Process& process_;
    std::size_t charged_ = 0;
    std::size_t start_up_bytes_ = 0;
    bool used_stand_ins_ = false;
};

}  // namespace

ProcessInfo read_process_record(const std::string& path) {
    const auto bytes =
        DumpFile(path).read(format::file_header_size + format::record_header_size, max_header_record);
    ProcessInfo info;
    info.path = path;
    read_header(Cursor(bytes), info);
    return info;
}

ProcessInfo scan_process(const std::string& path) {
    ProcessInfo info;
    info.path = path;
    info.damage = DumpFile(path).for_each_record([&](const Record& record) { read_info(record, info); });
    check_usable(info);
    return info;
}

Process load_process(const std::string& path) {
    Process process;
    process.info.path = path;
    process.file = std::make_shared<DumpFile>(path);
    Loader loader(process);
    Damage& damage = process.info.damage;
    damage = process.file->for_each_record([&](const Record& record) { loader.read(record); });
    if (loader.used_stand_ins() && !damage.has_holes()) {
        damage.malformed_records = 1;
        damage.first_fault = "an id is used without a definition";
    }
    check_usable(process.info);
    assign_nccl_sites(process);
    return process;
}

}  // namespace stepleak::analyzer
