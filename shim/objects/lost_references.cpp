// A few new objects of such a site are followed from line to line. An object's *excess* is its reference
// count less the references that Python can see. Each change of it is booked to the line that ran, so what
// native code takes and gives back cancels out. A line is blamed if it alone is left with a rise, and if the
// object later lives on that rise alone. Any doubt drops the object.
#include "objects/lost_references.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/budget.hpp"
#include "cpython/tracer.hpp"
#include "dump/dump.hpp"
#include "ledger/host.hpp"
#include "objects/referrers.hpp"
#include "objects/walk.hpp"
#include "stacks/python_stack.hpp"

namespace stepleak::shim::graph {
namespace {

// The job runs several times slower meanwhile.
constexpr Nanoseconds longest_attempt = 4 * second;
constexpr Nanoseconds most_time_counting = 1500 * millisecond;
constexpr int max_attempts = 2;

constexpr std::size_t min_lost_objects = 4;
constexpr int periods_to_confirm = 2;

// The first word of a dead object is 0, or a pointer.
constexpr Address max_count = 1U << 24;

// A site that makes lost objects, and what they look like.
struct Maker {
    SiteId site{};
    Address type = 0;
    std::size_t header = 0;
    std::size_t lost = 0;
    std::uint64_t births = 0;  // In this period.
};

// Sites that allocated while a line ran. Their native frames name the libraries that it called.
using Witnesses = std::array<SiteId, 8>;

struct Booking {
    StackId line{};
    std::int64_t rise = 0;
    Witnesses witnesses{};
};

struct Followed {
    const Maker* maker = nullptr;  // Null in a free place.
    Address block = 0;
    std::int64_t excess = 0;
    std::int64_t rough_excess = 0;  // With young referrers only. While it stays, so does the excess.
    std::array<Booking, 6> bookings{};

    [[nodiscard]] const Booking* blamed() const {
        const auto is_open = [](const Booking& booking) { return booking.rise != 0; };
        if (excess <= 0 || std::ranges::count_if(bookings, is_open) != 1) return nullptr;
        return std::ranges::find_if(bookings, is_open);
    }
};

enum class Stage : std::uint8_t { idle, wanted, following, confirming };

// Guarded by the lock.
struct State {
    Stage stage = Stage::idle;
    int periods = 0;  // In this stage.
    Collector collector;
    Nanoseconds deadline = 0;
    Nanoseconds time_counting = 0;
    std::array<Maker, 4> makers{};
    std::array<Followed, 16> followed{};

    // What has run since the last event.
    Address thread = 0;
    bool has_other_thread_run = false;
    std::array<FrameId, max_python_depth + 1> line{};
    std::size_t depth = 0;
    Witnesses witnesses{};
};

constinit State state;
constinit int attempts_left = max_attempts;

void add_witness(Witnesses& witnesses, SiteId site) {
    auto* place =
        std::ranges::find_if(witnesses, [&](SiteId one) { return one == site || one == SiteId::none; });
    *std::min(place, &witnesses.back()) = site;
}

// Zero if the object has died. Under the lock, a block that the ledger has cannot be freed.
std::int64_t count_of(const Locked& locked, const Followed& one) {
    const std::optional<LiveBlock> block = find_host_block(locked, one.block);
    if (!block || block->site != one.maker->site) return 0;
    const Address object = one.block + one.maker->header;
    const Address count = field(object, 0) & (python_at_least(14) ? UINT32_MAX : ~Address{0});
    return type_of(object) == one.maker->type && count < max_count ? static_cast<std::int64_t>(count) : 0;
}

void note_block(const Locked& /*locked*/, const HostAllocation& allocation, SiteId site) {
    const Address thread = own_python_state();
    if (thread != state.thread) {
        state.has_other_thread_run |= thread != 0;
        return;
    }
    add_witness(state.witnesses, site);
    auto* maker = std::ranges::find(state.makers, site, &Maker::site);
    if (maker == state.makers.end() || allocation.size < maker->header + 2 * word_size) return;
    if (auto* same = std::ranges::find(state.followed, allocation.address, &Followed::block);
        same != state.followed.end())
        *same = {};
    auto* place = std::ranges::find(state.followed, nullptr, &Followed::maker);
    if (is_on_ladder(++maker->births, 2) && place != state.followed.end())
        *place = {maker, allocation.address};
}

// False if there is no room for it.
bool book(const Locked& locked, Followed& one, std::int64_t rise) {
    const StackId line = intern_stack(locked, this_thread.origin, {state.line.data(), state.depth});
    auto* booking = std::ranges::find(one.bookings, line, &Booking::line);
    if (booking == one.bookings.end()) booking = std::ranges::find(one.bookings, 0, &Booking::rise);
    if (booking == one.bookings.end()) return false;
    if (booking->line != line) *booking = {line};
    booking->rise += rise;
    for (const SiteId site : state.witnesses) add_witness(booking->witnesses, site);
    one.excess += rise;
    return true;
}

using Counts = std::array<Referred, State{}.followed.size()>;

// Counting runs libraries' code, so it is done without the lock.
class Check {
public:
    explicit Check(const Locked& locked) {
        for (std::size_t i = 0; i < counts_.size(); ++i) {
            Followed& one = state.followed[i];
            counts_[i] = one.maker != nullptr ? count_of(locked, one) : 0;
            if (counts_[i] == 0) one = {};
            young_[i].object = all_[i].object = counts_[i] != 0 ? one.block + one.maker->header : 0;
            rough_excesses_[i] = one.rough_excess;
        }
    }

    void count(Address result, bool is_last) {
        if (std::ranges::max(counts_) == 0) return;
        const Nanoseconds start = monotonic_time();
        count_references(state.collector, Referrers::young, result, young_);
        has_counted_all_ = is_last;
        for (std::size_t i = 0; i < counts_.size(); ++i)
            has_counted_all_ |= counts_[i] - young_[i].references != rough_excesses_[i];
        if (has_counted_all_) count_references(state.collector, Referrers::all, result, all_);
        duration_ = monotonic_time() - start;
    }

    void book_changes(const Locked& locked) const {
        state.time_counting += duration_;
        const bool is_one_line = state.thread == py.state_with_gil() && !state.has_other_thread_run;
        for (std::size_t i = 0; has_counted_all_ && i < counts_.size(); ++i) {
            Followed& one = state.followed[i];
            if (counts_[i] == 0) continue;
            const std::int64_t rise = counts_[i] - all_[i].references - one.excess;
            one.rough_excess = counts_[i] - young_[i].references;
            // A rise that the rough figure lacks has come earlier, when an old container let go.
            const bool came_now = is_one_line && (rise < 0 || rise <= one.rough_excess - rough_excesses_[i]);
            if (rise != 0 && !(came_now && book(locked, one, rise))) one = {};
        }
    }

private:
    std::array<std::int64_t, Counts{}.size()> counts_{};
    std::array<std::int64_t, Counts{}.size()> rough_excesses_{};
    Counts young_{};
    Counts all_{};
    bool has_counted_all_ = false;
    Nanoseconds duration_ = 0;
};

bool lives_on_its_excess(const Locked& locked, const Followed& one) {
    return one.blamed() != nullptr && count_of(locked, one) == one.excess;
}

bool has_seen_enough(const Locked& locked) {
    const auto is_lost = [&](const Followed& one) { return lives_on_its_excess(locked, one); };
    return monotonic_time() > state.deadline || state.time_counting > most_time_counting ||
           (state.periods >= periods_to_confirm && std::ranges::any_of(state.followed, is_lost));
}

void enter(Stage stage) {
    state.stage = stage;
    state.periods = 0;
    on_traced_block = stage == Stage::following ? note_block : nullptr;
}

// After a return, the caller's line goes on.
void note_next_line(const Locked& locked, TraceEvent event) {
    state.thread = py.state_with_gil();
    state.has_other_thread_run = false;
    state.witnesses = {};
    state.depth = 0;
    const std::span frames = read_python_stack(locked, state.thread, Whose::own);
    const Address code = code_of(innermost_python_frame(state.thread));
    const bool is_listed =
        !text_of(field(code, python_layout.code.file)).starts_with(format::graph::agent_prefix);
    for (std::size_t i = event == TraceEvent::leave && is_listed ? 1 : 0; i < frames.size(); ++i)
        state.line[state.depth++] = frames[i].frame;
}

// False once there is nothing more to follow.
bool follow(TraceEvent event, Address result) {
    const Inside inside;
    if (!inside) return tracking;
    std::optional<Check> check;
    bool is_last = false;
    if (const Locked locked; locked && state.stage == Stage::following) {
        check.emplace(locked);
        is_last = has_seen_enough(locked);
    }
    if (!check) return false;
    check->count(event == TraceEvent::leave ? (result != 0 ? result : py.none) : 0, is_last);
    const Locked locked;
    if (!locked) return false;
    check->book_changes(locked);
    note_next_line(locked, event);
    if (is_last) enter(Stage::confirming);
    return !is_last;
}

int on_event(Address /*object*/, Address /*frame*/, TraceEvent event, Address result) {
    const bool marks_line =
        event == TraceEvent::call || event == TraceEvent::line || event == TraceEvent::leave;
    if (!marks_line || innermost_python_frame(py.state_with_gil()) == 0) return 0;
    if (!follow(event, result) && event == TraceEvent::line) remove_tracer(on_event);
    return 0;
}

void write_loss(const Locked& locked, const Followed& one) {
    const SiteId line = sites(locked).site_of(one.blamed()->line, Pool(built_in_pool("python")));
    if (one.blamed()->line == StackId::none || line == SiteId::none) return;
    Scoped<Payload> record;
    const auto add = [&](SiteId site) {
        if (site == SiteId::none) return;
        define_site(locked, site);
        record.number(site);
    };
    add(one.maker->site);
    add(line);
    std::ranges::for_each(one.blamed()->witnesses, add);
    write_record(locked, format::Record::lost_reference, record);
    attempts_left = 0;
}

}  // namespace

void follow_lost_objects(const Walk& walk) {
    if (!walk.searched || walk.collector.frozen_head == 0) return;
    Scoped<Map<Maker>> makers;
    for (const Block& block : walk.blocks) {
        const Node& node = walk.nodes[block.node];
        if (block.node == 0 || walk.reached[block.node] || node.unaccounted <= 0 ||
            (node.flags & NodeFlag::pointed_at) != 0 || walk.type(block.node).address == 0)
            continue;
        const Address type = walk.type(block.node).address;
        Maker* maker = makers.find_or_add(mix(type, static_cast<std::uint64_t>(block.live.site)) | 1);
        if (maker != nullptr)
            *maker = {block.live.site, type, node.address - block.live.address, maker->lost + 1};
    }
    const Locked locked;
    if (!locked || state.stage != Stage::idle || attempts_left == 0) return;
    state = {};
    state.collector = walk.collector;
    makers.for_each([](std::uint64_t /*key*/, const Maker& maker) {
        Maker& least = *std::ranges::min_element(state.makers, {}, &Maker::lost);
        if (maker.lost < min_lost_objects || maker.lost <= least.lost) return;
        least = maker;
        state.stage = Stage::wanted;
    });
}

void start_following() {
    if (const Inside inside; inside) {
        const Locked locked;
        if (!locked || state.stage != Stage::wanted) return;
        --attempts_left;
        state.deadline = monotonic_time() + longest_attempt;
        enter(Stage::following);
        if (callers.coverage() == Coverage::selective) callers.set_coverage(Coverage::all);
    }
    if (tracking && install_tracer(on_event)) return;
    const Inside inside;
    if (const Locked locked; locked) enter(Stage::idle);
}

bool is_following(const Locked& /*locked*/) { return state.stage == Stage::following; }

void review_followed_objects(const Locked& locked, bool is_exit) {
    if (state.stage != Stage::following && state.stage != Stage::confirming) return;
    ++state.periods;
    for (Maker& maker : state.makers) maker.births = 0;
    // The job has put a tracer of its own in the place of ours.
    if (is_following(locked) && monotonic_time() > state.deadline + longest_attempt) enter(Stage::idle);
    if (!is_exit && (state.stage != Stage::confirming || state.periods < periods_to_confirm)) return;
    for (const Followed& one : state.followed) {
        if (lives_on_its_excess(locked, one)) write_loss(locked, one);
    }
    enter(Stage::idle);
}

void reset_following() {
    enter(Stage::idle);
    attempts_left = max_attempts;
}

}  // namespace stepleak::shim::graph
