#include "records/scanner.hpp"

#include <fmt/core.h>

#include <charconv>
#include <sstream>
#include <utility>

#include "records/reader.hpp"

namespace stepleak::analyzer {
namespace {

using Type = format::Record;

constexpr std::size_t max_declarations = 1024;
constexpr std::size_t max_children = std::size_t{1} << 16;
constexpr std::size_t max_name_size = 128;
constexpr std::size_t max_header_record = std::size_t{64} << 10;
constexpr std::uint64_t max_time_ns = std::uint64_t{1} << 62;
constexpr std::uint64_t max_number = std::uint64_t{1} << 40;

// Format 1 declares nothing. It numbers its domains by the built-in pools, and has four boundaries for steps.
constexpr std::size_t domains_of_format_1 = 8;
constexpr StepKindId step_kinds_of_format_1 = 4;

// For a choice whose first value is the most general one.
template <typename Choice>
Choice read_or_first(Cursor& fields, Choice last) {
    const std::uint64_t value = fields.number();
    return static_cast<Choice>(value > static_cast<std::uint64_t>(last) ? 0 : value);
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
    if (key == "cpu_ms" && info.processor_times.size() < max_list_size) {
        std::uint64_t milliseconds = 0;
        std::from_chars(value.begin(), value.end(), milliseconds);
        info.processor_times[info.duration_ns] = milliseconds;
    }
    if (key == "library_path") {
        if (info.library_paths.size() < max_list_size) info.library_paths.emplace_back(value);
    } else if (key.starts_with(format::version_prefix)) {
        constexpr std::size_t max_packages = 2048;
        constexpr std::size_t max_size = 128;
        if (info.versions.size() < max_packages)
            info.versions[key.substr(format::version_prefix.size(), max_size)] = value.substr(0, max_size);
    } else if (key.starts_with(format::cell_prefix)) {
        constexpr std::size_t max_cells = 1024;
        if (info.cells.size() >= max_cells || value.empty()) return;
        std::vector<std::string>& lines = info.cells[key.substr(format::cell_prefix.size())] = {};
        std::istringstream text{std::string(value)};
        for (std::string line; std::getline(text, line);) lines.push_back(line);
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

void read_child(Cursor fields, ProcessInfo& info) {
    Child child;
    child.pid = fields.id();
    child.start_ns = fields.at_most(max_time_ns);
    child.seen_ns = std::max(fields.at_most(max_time_ns), child.start_ns);
    if (const auto status = fields.at_most(1 << 16); status != 0)
        child.wait_status = static_cast<int>(status - 1);
    child.has_file = fields.number() != 0;
    child.program = fields.text().substr(0, max_name_size);
    child.was_killed_by_parent = !fields.at_end() && fields.number() != 0;
    for (std::uint64_t* figure : {&child.processor_ms, &child.touched_bytes, &child.readings,
                                  &child.readings_at_steps, &child.processor_ms_at_last_step}) {
        if (!fields.at_end()) *figure = fields.number();
    }
    const std::pair key(child.pid, child.start_ns);
    if (info.children.size() < max_children || info.children.contains(key))
        info.children[key] = std::move(child);
}

template <typename Table, typename Value>
void add(Table& table, std::uint32_t id, const Value& value) {
    if (table.size() == max_declarations) throw MalformedRecord("there are too many declarations");
    table.try_emplace(id, value);
}

// Users write such a name in options and configurations, and it heads columns.
std::string_view read_name(Cursor& fields) {
    const std::string_view name = fields.text();
    if (name.empty() || name.size() > max_name_size) throw MalformedRecord("a name is empty or too long");
    return name;
}

std::string_view read_words(Cursor& fields, std::string_view name) {
    const std::string_view words = fields.text().substr(0, max_name_size);
    return words.empty() ? name : words;
}

}  // namespace

Scanner::Scanner(const DumpFile& file, ProcessInfo& info) : info_(info), is_format_1_(file.version() == 1) {
    info.path = file.path();
    info.file_size = file.size();
    for (StepKindId id = 1; is_format_1_ && id <= step_kinds_of_format_1; ++id)
        declare(id, format::built_in_step_kinds.at(id - 1));
}

void Scanner::read(const Record& record) {
    Cursor fields(record.payload);
    switch (record.type) {
        case Type::process:
            if (record.offset == format::file_header_size + format::record_header_size)
                read_header(fields, info_);
            return;
        case Type::property:
            return read_property(fields, info_);
        case Type::problem:
            return read_problem(fields, info_);
        case Type::resource:
            return read_resource(fields);
        case Type::pool:
            return read_pool(fields);
        case Type::step_kind:
            return read_step_kind(fields);
        case Type::snapshot:
            read_snapshot_head(fields);
            return;
        case Type::child:
            return read_child(fields, info_);
        case Type::trial:
            ++info_.trial_records;
            return;
        case Type::end:
            if (const auto status = fields.at_most(1 << 16); status != 0)
                info_.exit_status = static_cast<int>(status - 1);
            info_.ended = true;
            return;
        default:
            return;
    }
}

Snapshot Scanner::read_snapshot_head(Cursor& fields) {
    Snapshot snapshot;
    snapshot.sequence = fields.id();
    auto boundary = static_cast<std::uint32_t>(fields.at_most(255));
    if (!is_format_1_) {
        snapshot.step_kind = fields.id();
    } else if (boundary > step_kinds_of_format_1) {
        boundary -= step_kinds_of_format_1 - 1;
    } else if (boundary != 0) {
        snapshot.step_kind = std::exchange(boundary, static_cast<std::uint32_t>(Boundary::step));
    }
    snapshot.boundary = static_cast<Boundary>(boundary);
    snapshot.number = fields.at_most(max_number);
    snapshot.time_ns = fields.at_most(max_time_ns);
    snapshot.coverage = fields.choice(format::Coverage::asleep);
    snapshot.label = fields.text();

    const auto kind = info_.step_kinds.find(snapshot.step_kind);
    if (snapshot.boundary != Boundary::step) {
        snapshot.step_kind = 0;
    } else if (kind != info_.step_kinds.end()) {
        kind->second.count = std::max(kind->second.count, snapshot.number);
    } else {
        note_undefined();
    }
    auto& count = info_.boundary_counts[snapshot.boundary];
    count = std::max(count, snapshot.number);
    info_.duration_ns = std::max(info_.duration_ns, snapshot.time_ns);
    return snapshot;
}

// Format 1 gives a domain and a device in its place.
Pool Scanner::read_site_pool(Cursor& fields) {
    Pool pool = read_pool_id(fields);
    if (is_format_1_) pool.resource = Resource::memory_of(read_place(fields));
    return pool;
}

Pool Scanner::read_pool_id(Cursor& fields) {
    const std::uint32_t id = fields.id();
    if (is_format_1_ && !pools_.contains(id)) {
        const std::string name = fmt::format("domain_{}", id);
        declare(id,
                id < domains_of_format_1 ? format::built_in_pools.at(id)
                                         : format::PoolKind{name, Contents::buffers, name, name},
                {});
    }
    const auto pool = pools_.find(id);
    if (pool != pools_.end()) return pool->second;
    note_undefined();
    return {};
}

void Scanner::finish(const Damage& damage) {
    info_.damage = damage;
    if (lacks_definitions_ && !damage.has_holes()) {
        info_.damage.malformed_records = 1;
        info_.damage.first_fault = "an id is used without a definition";
    }
    if (info_.pid != 0 || !info_.boundary_counts.empty()) return;
    if (damage.has_holes())
        throw Error(
            fmt::format("{} is damaged ({}), and no snapshot is intact", info_.path, damage.first_fault));
    throw Error(fmt::format("{} is truncated before the end of its first record", info_.path));
}

void Scanner::read_resource(Cursor& fields) {
    const std::uint32_t id = fields.id();
    const std::string_view name = read_name(fields);
    const auto& names = format::resource_names;
    const auto kind =
        static_cast<Resource::Kind>(std::find(names.begin(), names.end() - 1, name) - names.begin());
    add(resources_, id, Resource{kind, read_place(fields)});
}

void Scanner::read_pool(Cursor& fields) {
    const std::uint32_t id = fields.id();
    const auto resource = resources_.find(fields.id());
    if (resource == resources_.end()) note_undefined();
    const std::string_view name = read_name(fields);
    declare(
        id,
        {name, read_or_first(fields, Contents::items), read_words(fields, name), read_words(fields, name)},
        resource != resources_.end() ? resource->second : Resource{});
}

void Scanner::read_step_kind(Cursor& fields) {
    const StepKindId id = fields.id();
    if (id == 0) throw MalformedRecord("a definition has the id 0");
    const std::string_view name = read_name(fields);
    declare(id, {name, read_or_first(fields, StepRole::phase), fields.id(), read_words(fields, name)});
}

void Scanner::declare(std::uint32_t id, const format::PoolKind& kind, Resource resource) {
    if (kind.contents == Contents::items) return add(pools_, id, Pool{Domain(kind), resource});
    auto domain = std::ranges::find(info_.domains, kind.name, &Domain::name);
    const bool is_new = domain == info_.domains.end();
    if (is_new && info_.domains.size() == max_list_size) throw MalformedRecord("there are too many domains");
    if (is_new) domain = info_.domains.emplace(domain, kind);
    add(pools_, id, Pool{*domain, resource});
}

void Scanner::declare(StepKindId id, const format::StepKind& kind) {
    add(info_.step_kinds, id,
        StepKind{id, std::string(kind.name), kind.role, kind.priority, std::string(kind.words)});
}

ProcessInfo read_process_record(const DumpFile& file) {
    const auto bytes = file.read(format::file_header_size + format::record_header_size, max_header_record);
    ProcessInfo info;
    read_header(Cursor(bytes), info);
    return info;
}

ProcessInfo scan_process(const DumpFile& file) {
    ProcessInfo info;
    Scanner scanner(file, info);
    scanner.finish(file.for_each_record([&](const Record& record) { scanner.read(record); }));
    return info;
}

}  // namespace stepleak::analyzer
