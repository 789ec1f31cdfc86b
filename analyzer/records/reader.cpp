#include "records/reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "records/scanner.hpp"

namespace stepleak::analyzer {
namespace {

using Type = format::Record;

// A file beyond these is refused, so that a small hostile one cannot take much memory.
constexpr std::size_t max_model_bytes = std::size_t{768} << 20;
constexpr std::size_t table_entry_bytes = 96;

// Past this much for the steps, each further 16 MiB of the model halves the share of them that is kept.
// Start-up does not count, up to a point: with --exact, PyTorch's imports alone take more.
constexpr std::size_t unthinned_bytes = std::size_t{256} << 20;
constexpr std::size_t uncounted_start_up_bytes = std::size_t{384} << 20;

// Fills a Process. An id whose definition was lost to damage gets a stand-in, so that its bytes still count.
class Loader {
public:
    Loader(Process& process, const ProcessInfo& scanned)
        : process_(process),
          scanner_(*process.file, process.info),
          expected_snapshots_(scanned.count(Boundary::step) + scanned.count(Boundary::time)) {}

    void read(const Record& record) {
        Cursor fields(record.payload);
        switch (record.type) {
            case Type::module:
                return read_module(fields);
            case Type::strings:
                return repeat(fields, &Loader::read_string);
            case Type::frames:
                return repeat(fields, &Loader::read_frame);
            case Type::fingerprints:
                return repeat(fields, &Loader::read_fingerprint);
            case Type::functions:
                return repeat(fields, &Loader::read_function);
            case Type::stacks:
                return repeat(fields, &Loader::read_stack);
            case Type::sites:
                return repeat(fields, &Loader::read_site);
            case Type::snapshot:
                return read_snapshot(fields);
            case Type::trial:
                scanner_.read(record);
                return read_trial(fields);
            case Type::usage:
                return read_usage(fields);
            case Type::peak:
                return read_peak(fields, process_.peaks);
            case Type::host_peak:
                return read_host_peak(fields);
            case Type::tensor_peak:
                return read_tensor_peak(fields);
            case Type::domain_peak:
                process_.domain_peak = read_size(fields);
                return;
            case Type::spares:
                return read_census(fields, process_.spares);
            case Type::pinned:
                return read_census(fields, process_.pinned[read_place(fields)]);
            case Type::untouched:
                return read_census(fields, process_.untouched);
            case Type::copied:
                process_.copied = read_counters(fields);
                return;
            case Type::out_of_memory:
                return read_failed_request(fields);
            case Type::lost_reference:
                return read_lost_reference(fields);
            case Type::communicator:
                return read_communicator(fields);
            case Type::graph:
                return read_graph_part(fields, record, process_.graphs);
            case Type::sketch:
                return read_graph_part(fields, record, process_.sketches);
            case Type::array_census:
                return read_array_census(fields);
            case Type::step_course:
                return read_step_course(fields);
            default:
                return scanner_.read(record);
        }
    }

    void finish(const Damage& damage) {
        if (process_.file->version() == 1) split_peaks_by_device();
        set_item_sites_apart();
        scanner_.finish(damage);
    }

private:
    struct Recent {
        std::uint64_t id = UINT64_MAX;
        std::uint32_t position = 0;
        SnapshotIndex last_snapshot = UINT32_MAX;
    };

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

    void read_fingerprint(Cursor& fields) {
        const auto frame = process_.frames.find(fields.id());
        const std::uint32_t fingerprint = fields.id();
        if (frame != process_.frames.end()) frame->second.fingerprint = fingerprint;
    }

    void read_function(Cursor& fields) {
        const auto frame = process_.frames.find(fields.id());
        const StringId symbol = fields.id();
        if (frame != process_.frames.end() && frame->second.kind == FrameKind::native)
            frame->second.function = symbol;
    }

    void require_frame(FrameId id) {
        if (!process_.frames.try_emplace(id, RawFrame{.kind = FrameKind::omitted}).second) return;
        charge(table_entry_bytes);
        scanner_.note_undefined();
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
        const Pool pool = scanner_.read_site_pool(fields);
        const StackId stack = fields.id();
        require_stack(stack);
        SiteHistory& site = add_site(id);
        site.pool = pool;
        site.recorded_as = pool.domain.contents();
        site.stack = stack;
    }

    [[nodiscard]] bool can_overwrite_last(const Snapshot& next) const {
        const std::size_t allowance = unthinned_bytes + start_up_bytes_;
        if (charged_ <= allowance || process_.snapshots.empty()) return false;
        const std::uint64_t spacing = std::uint64_t{2} << ((charged_ - allowance) >> 24);
        const Snapshot& last = process_.snapshots.back();
        const auto is_routine = [](const Snapshot& one) {
            return one.boundary == Boundary::time || one.boundary == Boundary::step;
        };
        return is_routine(last) && is_routine(next) && last.number % spacing != 0;
    }

    // Its changes pass to the snapshot that takes its place.
    void drop_last_snapshot() {
        process_.snapshots.pop_back();
        const auto index = static_cast<SnapshotIndex>(process_.snapshots.size());
        process_.spares.erase(index);
        process_.untouched.erase(index);
        for (auto& [place, censuses] : process_.pinned) censuses.erase(index);
        for (auto& [key, readings] : process_.gauges.all) {
            if (!readings.empty() && readings.back().snapshot == index) readings.pop_back();
        }
    }

    void read_snapshot(Cursor& fields) {
        Snapshot snapshot = scanner_.read_snapshot_head(fields);
        auto& snapshots = process_.snapshots;
        if (!snapshots.empty()) {
            if (snapshot.sequence <= snapshots.back().sequence)
                throw MalformedRecord("a snapshot is out of order");
            snapshot.time_ns = std::max(snapshot.time_ns, snapshots.back().time_ns);
        }
        if (snapshot.boundary == Boundary::step && start_up_bytes_ == 0)
            start_up_bytes_ = std::min(charged_, uncounted_start_up_bytes);
        if (can_overwrite_last(snapshot)) {
            drop_last_snapshot();
            snapshot.label.clear();
        } else {
            charge(3 * sizeof(Snapshot) + snapshot.label.size());
        }
        const auto index = static_cast<SnapshotIndex>(snapshots.size());
        snapshots.push_back(std::move(snapshot));
        read_changes(fields, index);
    }

    // Most of a long run's file is read here.
    [[gnu::flatten]] void read_changes(Cursor fields, SnapshotIndex index) {
        for (std::array<std::uint64_t, 3> small{}; !fields.at_end();) {
            if (fields.read_small(small)) [[likely]] {
                add_change(static_cast<SiteId>(small[0]), index, without_zigzag(small[1]),
                           without_zigzag(small[2]));
            } else {
                const SiteId id = fields.id();
                const std::int64_t bytes = fields.count();
                add_change(id, index, bytes, fields.count());
            }
        }
    }

    // It reads nothing of the changes before, which have left the processor's cache.
    void add_change(SiteId id, SnapshotIndex index, std::int64_t bytes, std::int64_t blocks) {
        Recent& recent = recent_sites_[id % recent_sites_.size()];
        if (recent.id != id) [[unlikely]]
            recent = look_up(id);
        auto& changes = process_.sites[recent.position].changes;
        if (std::exchange(recent.last_snapshot, index) == index) [[unlikely]]
            changes.pop_back();
        if (changes.size() == changes.capacity()) [[unlikely]]
            make_room(changes);
        Change& change = changes.emplace_back();
        change.snapshot = index;
        change.live.bytes = bytes;
        change.live.blocks = blocks;
        __builtin_prefetch(&change + 5, 1);
    }

    [[gnu::noinline]] Recent look_up(SiteId id) {
        if (process_.site_positions.find(id) == nullptr) scanner_.note_undefined();
        const std::vector<Change>& changes = add_site(id).changes;
        return {id, process_.site_positions.at(id),
                changes.empty() ? Recent{}.last_snapshot : changes.back().snapshot};
    }

    [[gnu::noinline]] void make_room(std::vector<Change>& changes) {
        // A busy site is expected to go on as it has, so that its changes are not copied again and again.
        constexpr std::size_t busy = 16;
        constexpr std::size_t most_ahead = 1 << 14;
        std::size_t more = changes.size() / 2 + 2;
        if (changes.size() >= busy && charged_ < unthinned_bytes / 8) {
            const std::size_t expected = changes.size() * expected_snapshots_ / process_.snapshots.size();
            more = std::max(more, std::min({expected + expected / 16 - std::min(expected, changes.size()),
                                            16 * changes.size(), most_ahead}));
        }
        charge(more * sizeof(Change));
        changes.reserve(changes.size() + more);
    }

    void read_trial(Cursor& fields) {
        charge(3 * sizeof(Trial));
        process_.trials.push_back({fields.id(), text(fields)});
    }

    void read_usage(Cursor& fields) {
        const std::optional<SnapshotIndex> snapshot = process_.snapshot_at(fields.id());
        while (snapshot && !fields.at_end()) {
            const std::uint64_t gauge = fields.number();
            const Place place = read_place(fields);
            const std::int64_t value = read_size(fields);
            if (gauge >= format::gauge_count) continue;
            std::vector<Reading>& readings = process_.gauges.all[{static_cast<Gauge>(gauge), place}];
            if (!readings.empty() && readings.back().snapshot >= *snapshot) continue;
            charge(2 * sizeof(Reading));
            readings.push_back({*snapshot, value});
        }
    }

    void read_peak(Cursor& fields, std::map<Pool, PeakRecord>& peaks) {
        const Pool pool = scanner_.read_pool_id(fields);
        PeakRecord peak{fields.id(), read_size(fields), {}};
        while (!fields.at_end()) peak.sites.push_back({fields.id(), {fields.count(), fields.count()}});
        PeakRecord& last = peaks[pool];
        charge((peak.sites.capacity() - std::min(peak.sites.capacity(), last.sites.capacity())) *
               sizeof(peak.sites[0]));
        last = std::move(peak);
    }

    void read_host_peak(Cursor& fields) {
        process_.before_host_peak = process_.snapshot_at(fields.id()).value_or(0);
        process_.host_peak.clear();
        while (!fields.at_end()) {
            const Pool pool = scanner_.read_pool_id(fields);
            process_.host_peak[pool] = read_size(fields);
        }
    }

    void read_tensor_peak(Cursor& fields) {
        for (SiteId site = fields.id(); site != 0; site = fields.id()) {
            if (process_.workspaces.size() < max_list_size) process_.workspaces.insert(site);
        }
        read_peak(fields, process_.tensor_peaks);
    }

    // Format 1 has one peak for a domain on all devices.
    void split_peaks_by_device() {
        for (const auto& [first, whole] : std::exchange(process_.peaks, {})) {
            std::map<Pool, PeakRecord> parts;
            for (const auto& [id, live] : whole.sites) {
                const SiteHistory* site = process_.site(id);
                if (site == nullptr) continue;
                PeakRecord& part = parts[{first.domain, site->pool.resource}];
                part.sites.emplace_back(id, live);
                add_saturating(part.bytes, live.bytes);
            }
            if (parts.empty()) parts[first] = {};
            if (parts.size() > 1) process_.domain_peak = std::max(process_.domain_peak, whole.bytes);
            for (auto& [pool, part] : parts) {
                part.sequence = whole.sequence;
                part.is_own = parts.size() == 1;
                if (part.is_own) part.bytes = whole.bytes;
            }
            process_.peaks.merge(parts);
        }
    }

    void set_item_sites_apart() {
        const auto is_item = [](const SiteHistory& site) { return site.pool.holds(Contents::items); };
        if (std::ranges::none_of(process_.sites, is_item)) return;
        process_.site_positions = {};
        std::vector<SiteHistory> all = std::exchange(process_.sites, {});
        for (SiteHistory& site : all) {
            if (!is_item(site)) process_.site_positions.try_emplace(site.id, process_.sites.size());
            (is_item(site) ? process_.item_sites : process_.sites).push_back(std::move(site));
        }
    }

    LiveBySite read_counters(Cursor& fields) {
        LiveBySite sites;
        while (!fields.at_end()) {
            charge(table_entry_bytes);
            sites.insert({fields.id(), {fields.count(), fields.count()}});
        }
        return sites;
    }

    void read_census(Cursor& fields, Censuses& censuses) {
        charge(table_entry_bytes);
        const std::optional<SnapshotIndex> snapshot = process_.snapshot_at(fields.id());
        LiveBySite sites = read_counters(fields);
        if (snapshot) censuses[*snapshot] = std::move(sites);
    }

    void read_failed_request(Cursor& fields) {
        FailedRequest request{.sequence = fields.id(), .device = read_place(fields)};
        fields.number();  // Who refused.
        request.site = fields.id();
        for (std::int64_t* figure : {&request.requested, &request.live, &request.unused, &request.fragmented,
                                     &request.free, &request.total, &request.own})
            *figure = read_size(fields);
        process_.failed_request = request;
        ++process_.failed_requests;
    }

    void read_lost_reference(Cursor& fields) {
        LostReference lost{std::string(fields.text()), fields.id(), fields.id(), {}};
        while (!fields.at_end() && lost.witnesses.size() < max_list_size)
            lost.witnesses.push_back(fields.id());
        if (process_.lost_references.size() < max_list_size)
            process_.lost_references.push_back(std::move(lost));
    }

    void read_communicator(Cursor& fields) {
        charge(3 * sizeof(CommunicatorRecord));
        const auto event = fields.choice(format::CommunicatorEvent::destroyed);
        fields.number();  // Its id.
        process_.communicators.push_back(
            {event, fields.id(), static_cast<SnapshotIndex>(process_.snapshots.size())});
    }

    void read_array_census(Cursor& fields) {
        charge(table_entry_bytes);
        ArrayCensus census{process_.snapshot_at(fields.id()).value_or(0), fields.id(), read_size(fields), {}};
        for (std::uint64_t left = fields.number(); left > 0; --left) {
            SiteArrays& arrays = census.sites[new_id(fields)];
            for (std::int64_t& bytes : arrays.by_role) bytes = read_size(fields);
            arrays.largest_gradient = read_size(fields);
            arrays.lasting = read_size(fields);
        }
        process_.array_censuses.push_back(std::move(census));
        while (!fields.at_end()) {
            auto& modules = process_.bytes_by_module[new_id(fields)];
            const std::int64_t bytes = read_size(fields);
            charge(sizeof(ModuleName));
            add_saturating(modules[{text(fields), text(fields), text(fields), fields.number()}], bytes);
        }
    }

    void read_step_course(Cursor& fields) {
        constexpr std::size_t max_heights = 4096;
        StepCourse course{process_.snapshot_at(fields.id()).value_or(0),
                          scanner_.read_pool_id(fields),
                          read_size(fields),
                          {}};
        while (!fields.at_end() && course.heights.size() < max_heights) {
            const SiteId site = fields.id();
            course.heights.emplace_back(site, read_size(fields));
        }
        const auto merit = [](const StepCourse& one) {
            return std::pair(
                one.pool.resource.device.has_value(),
                std::ranges::max(one.heights, {}, [](const auto& height) { return height.second; }).second);
        };
        std::optional<StepCourse>& highest = process_.highest_step;
        if (!course.heights.empty() && (!highest || merit(course) >= merit(*highest)))
            highest = std::move(course);
    }

    // An empty part ends a graph. One that lacks a part is left out.
    void read_graph_part(Cursor& fields, const Record& record, std::vector<StoredGraph>& graphs) {
        charge(table_entry_bytes);
        const std::uint32_t sequence = fields.id();
        const std::uint32_t index = fields.id();
        if (index == 0) graph_ = {sequence, 0, {}};
        if (sequence != graph_.sequence || index != graph_.parts.size()) return;
        if (!fields.at_end()) {
            graph_.parts.push_back(
                {record.offset + record.payload.size() - fields.remaining(), fields.remaining()});
        } else if (const auto snapshot = process_.snapshot_at(sequence); snapshot && !graph_.parts.empty()) {
            graph_.snapshot = *snapshot;
            graphs.push_back(std::exchange(graph_, {}));
        }
    }

    Process& process_;
    Scanner scanner_;
    std::uint64_t expected_snapshots_;
    std::array<Recent, 1024> recent_sites_;
    StoredGraph graph_;  // The one that is being read.
    std::size_t charged_ = 0;
    std::size_t start_up_bytes_ = 0;
};

}  // namespace

Process load_process(std::shared_ptr<const DumpFile> file, const ProcessInfo& scanned) {
    Process process;
    process.file = std::move(file);
    Loader loader(process, scanned);
    const bool is_intact =
        !scanned.damage.is_any() && !scanned.died_writing && scanned.file_size == process.file->size();
    Damage damage =
        process.file->for_each_record([&](const Record& record) { loader.read(record); }, is_intact);
    damage.truncated &= !scanned.died_writing;
    loader.finish(damage);
    return process;
}

}  // namespace stepleak::analyzer
