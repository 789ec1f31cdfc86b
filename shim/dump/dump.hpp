// This process's file in the dump. A failure to write stops tracking, so callers need not check.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "ledger/kinds.hpp"
#include "ledger/ledger.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Encodes the fields of a record. After a failure to grow, is_whole() stays false until clear().
class Payload {
public:
    template <typename Number>
        requires std::is_integral_v<Number> || std::is_enum_v<Number>
    Payload& number(Number field) {
        auto value = static_cast<std::uint64_t>(field);
        for (; value >= 0x80; value >>= 7)
            whole_ &= bytes_.push_back(static_cast<std::uint8_t>(value | 0x80));
        whole_ &= bytes_.push_back(static_cast<std::uint8_t>(value));
        return *this;
    }

    Payload& signed_number(std::int64_t value) {
        return number((static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63));
    }

    Payload& text(std::string_view value) {
        const std::size_t size = std::min(value.size(), format::max_string_size);
        number(size);
        whole_ &= bytes_.append({reinterpret_cast<const std::uint8_t*>(value.data()), size});
        return *this;
    }

    // Fields that are encoded already.
    Payload& encoded(std::span<const std::uint8_t> fields) {
        whole_ &= bytes_.append(fields);
        return *this;
    }

    [[nodiscard]] std::span<const std::uint8_t> bytes() const { return {bytes_.data(), bytes_.size()}; }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }
    [[nodiscard]] bool is_whole() const { return whole_; }

    void clear() {
        bytes_.clear();
        whole_ = true;
    }

    void release() {
        bytes_.release();
        whole_ = true;
    }

private:
    Vector<std::uint8_t> bytes_;
    bool whole_ = true;
};

// Starts a new file, which is created by the first flush. So a forked child that soon calls exec leaves
// only the file of the program that it starts.
void start_dump(const Locked&, format::Origin origin, bool is_just_forked = false);
void close_dump(const Locked&);

// Makes sure that the site is defined ahead of the next record. Call it for each site that a record names.
void define_site(const Locked&, SiteId site);
// Does that, and adds the site with its counters to the record.
void add_counters(const Locked&, Payload& record, SiteId site, Counters counters);

// Ends the record with the counters of each site, and queues it.
void write_census(const Locked&, format::Record type, Payload& record, const Map<Counters>& by_site);

// Queues a record. It reaches the file with the next snapshot or flush_dump().
void write_record(const Locked&, format::Record type, const Payload& payload);
void write_property(const Locked&, std::string_view key, std::string_view value);
void write_problem(const Locked&, format::Severity severity, std::string_view cause_and_remedy);

void flush_dump(const Locked&);

// Writes a problem and flushes. The caller must not hold the lock.
void report_problem(format::Severity severity, std::string_view cause_and_remedy);

// A child that cannot create its file leaves no trace in the dump, so its parent tries the same and says so.
void report_if_folder_is_closed(const Locked&);

using format::Boundary;

// A job may reach these very often, so costly figures keep to a budget there, and thinning drops some.
constexpr bool is_routine(Boundary boundary) {
    return boundary == Boundary::time || boundary == Boundary::step || boundary == Boundary::construction;
}

// Why a snapshot is taken.
struct Occasion {
    Boundary boundary;
    std::string_view label{};
    StepKindId step_kind = StepKindId::none;  // Only at a step.
};

// Returns its sequence number.
std::uint32_t write_snapshot(const Locked&, const Occasion& occasion, std::uint64_t number,
                             format::Coverage coverage);

// For the sites that have begun to grow since the last call. It reads their libraries' files.
void write_function_names(const Locked&);

// For each pool whose peak has risen by a twentieth since it was last written, or at all if `every_rise`.
void write_peaks(const Locked&, bool every_rise);

}  // namespace stepleak::shim
