// A few new objects of such a site are followed from line to line. An object's *excess* is its reference
// count less the references that Python can see. Each change of it is booked to the line that ran, so what
// native code takes and gives back cancels out. A line is blamed if it alone is left with a rise, and if the
// object later lives on that rise alone. Any doubt drops the object.
#include "objects/lost_references.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <utility>

#include "base/budget.hpp"
#include "cpython/tracer.hpp"
#include "dump/dump.hpp"
#include "ledger/host.hpp"
#include "objects/referrers.hpp"
#include "objects/walk.hpp"
#include "stacks/python_stack.hpp"

namespace stepleak::shim::graph {
namespace {

// Python code runs ten times slower or more meanwhile.
constexpr Nanoseconds longest_attempt = 6 * second;
constexpr Nanoseconds most_time_counting = 2 * second;
constexpr int max_periods = 32;
constexpr int max_audited_periods = 8;
constexpr int max_attempts = 2;

// An object is lost once it has lived on its excess alone for either of these.
constexpr int periods_to_confirm = 2;
constexpr Nanoseconds longest_hold = 2 * second;

// Each excess costs a count of all references, so a stack is given up after so many objects that had one in
// vain. Most tuples, lists and dicts are of no interest. Their stacks get tries only once a *scout* from
// there, which is counted among young referrers alone, has had an excess at the end of a period.
constexpr std::int8_t max_tries = 3;

// A tuple, list or dict makes room for another after so many events without an excess.
constexpr int max_idle_events = 64;

// An object whose count has stood still for so many events is counted only now and then.
constexpr int max_still_events = 64;
constexpr int events_per_count = 256;

// A site that makes lost objects, and what they look like. Tuples, lists and dicts come from free lists, past
// the allocator. They have no site here, and new ones are found at the end of the collector's youngest list.
struct Maker {
    SiteId site{};
    Address type = 0;
    std::size_t header = 0;
    std::size_t length = 0;  // Of a tuple without a site.
    std::size_t lost = 0;
    std::array<std::uint32_t, 3> ages{};  // Of the lost ones. They pile up if there are three.
    std::uint64_t births = 0;             // In this period.
};

// Sites that allocated while a line ran. Their native frames name the libraries that it called.
using Witnesses = std::array<SiteId, 8>;

struct Booking {
    StackId line{};
    std::size_t depth = 0;
    std::uint64_t hash = 0;
    std::int64_t rise = 0;
    Witnesses witnesses{};
};

struct Followed {
    const Maker* maker = nullptr;  // Null in a free place.
    Address object = 0;
    std::uint64_t birthplace = 0;  // A hash of its Python stack.
    bool is_scout = false;
    std::int64_t count = 0;
    Address mark = 0;      // See mark_of().
    int idle_events = 0;   // Since it last had an excess.
    int still_events = 0;  // Since its count last changed.
    std::int64_t excess = 0;
    std::int64_t rough_excess = 0;  // With young referrers only. While it stays, so does the excess.
    std::array<Booking, 6> bookings{};
    Nanoseconds alone_since = 0;  // When Python's last reference went, or 0.
    int period_when_alone = 0;

    [[nodiscard]] bool is_alone() const { return alone_since != 0; }

    [[nodiscard]] const Booking* blamed() const {
        const auto is_open = [](const Booking& booking) { return booking.rise != 0; };
        if (excess <= 0 || std::ranges::count_if(bookings, is_open) != 1) return nullptr;
        return std::ranges::find_if(bookings, is_open);
    }
};

enum class Stage : std::uint8_t { idle, wanted, following };

// Guarded by the lock.
struct State {
    Stage stage = Stage::idle;
    int periods = 0;
    Collector collector;
    Nanoseconds deadline = 0;
    Nanoseconds time_counting = 0;
    std::array<Maker, 6> makers{};
    std::array<Followed, 16> followed{};
    std::array<std::int8_t, 4096>
        tries{};  // Left, by birthplace. 0 if it has had none, and -1 if they are used up.

    // What has run since the last event.
    Address thread = 0;
    bool has_other_thread_run = false;
    std::array<FrameId, max_python_depth + 1> line{};
    std::size_t depth = 0;
    Witnesses witnesses{};
    std::array<Address, 128> youngest{};  // As the last event found them.
};

constinit State state;
constinit int attempts_left = max_attempts;
constinit std::atomic<bool> is_tracer_set{false};

bool takes_more() {
    return monotonic_time() < state.deadline && state.time_counting < most_time_counting &&
           state.periods < max_periods;
}

void add_witness(Witnesses& witnesses, SiteId site) {
    auto* place =
        std::ranges::find_if(witnesses, [&](SiteId one) { return one == site || one == SiteId::none; });
    *std::min(place, &witnesses.back()) = site;
}

// Of an object that may have gone. This runs at each line, and with the GIL an arena stays.
bool read_words(const Locked& locked, Address start, std::span<Address> words) {
    if (lies_in_python_arena == nullptr || !lies_in_python_arena(locked, start) ||
        !lies_in_python_arena(locked, start + words.size_bytes() - 1))
        return copy_checked(words.data(), start, words.size_bytes());
    std::memcpy(words.data(), reinterpret_cast<const void*>(start), words.size_bytes());
    return true;
}

// Zero if the object has died. Under the lock, a block that the ledger has cannot be freed.
std::int64_t count_of(const Locked& locked, const Followed& one) {
    std::array<Address, 2> head{};  // Its count and its type.
    if (one.maker->site == SiteId::none) {
        if (!read_words(locked, one.object, head)) return 0;
    } else if (const auto block = find_host_block(locked, one.object - one.maker->header);
               block && block->site == one.maker->site) {
        head = {field(one.object, 0), type_of(one.object)};
    }
    const Address count = head[0] & (python_at_least(14) ? UINT32_MAX : ~Address{0});
    return head[1] == one.maker->type && count < max_count ? static_cast<std::int64_t>(count) : 0;
}

// An object may die and come back from a free list within one line. This word of it then most likely differs.
Address mark_of(const Locked& locked, const Followed& one) {
    const std::string_view type = c_name_of(one.maker->type);
    const int place = type == "tuple"   ? python_layout.tuple_items
                      : type == "float" ? offset::float_value
                      : type == "list"  ? offset::list_items
                      : type == "dict"  ? offset::dict_keys
                                        : offset::type;
    std::array<Address, 1> word{};
    return read_words(locked, one.object + place, word) ? word[0] : 0;
}

// Of the outermost frames of the line that runs.
std::uint64_t hash_of_line(std::size_t depth) {
    std::uint64_t hash = 0;
    for (std::size_t i = state.depth - std::min(depth, state.depth); i < state.depth; ++i)
        hash = mix(hash, static_cast<std::uint64_t>(state.line[i]));
    return hash;
}

std::int8_t& tries_at(std::uint64_t birthplace) { return state.tries[birthplace % state.tries.size()]; }

void drop(Followed& one) {
    std::int8_t& tries = tries_at(one.birthplace);
    if (one.bookings.front().line != StackId::none && tries > 0)
        tries = static_cast<std::int8_t>(tries > 1 ? tries - 1 : -1);
    one = {};
}

void follow_new(const Maker& maker, Address object) {
    auto* place = std::ranges::find(state.followed, object, &Followed::object);
    if (place == state.followed.end()) place = std::ranges::find(state.followed, nullptr, &Followed::maker);
    if (place == state.followed.end()) return;
    drop(*place);
    const std::uint64_t birthplace = hash_of_line(state.depth);
    std::int8_t& tries = tries_at(birthplace);
    if (tries == 0 && maker.site != SiteId::none) tries = max_tries;
    if (tries < 0 ||
        (tries == 0 && std::ranges::count(state.followed, birthplace, &Followed::birthplace) > 0))
        return;
    *place = {&maker, object, birthplace, tries == 0};
}

void note_block(const Locked& /*locked*/, const HostAllocation& allocation, SiteId site) {
    for (Followed& one : state.followed) {
        if (one.maker != nullptr && one.object - allocation.address < allocation.size) drop(one);
    }
    const Address thread = own_python_state();
    if (thread != state.thread) {
        state.has_other_thread_run |= thread != 0;
        return;
    }
    add_witness(state.witnesses, site);
    auto* maker = std::ranges::find(state.makers, site, &Maker::site);
    if (maker != state.makers.end() && allocation.size >= maker->header + 2 * word_size &&
        is_on_ladder(++maker->births, 2))
        follow_new(*maker, allocation.address + maker->header);
}

// What comes after an object that the last event saw is new since then.
void follow_new_containers() {
    const auto is_container = [](const Maker& maker) {
        return maker.type != 0 && maker.site == SiteId::none;
    };
    if (std::ranges::none_of(state.makers, is_container)) return;
    const auto before = std::exchange(state.youngest, {});
    const Address head = state.collector.heads[0];
    Address link = field(head, word_size) & link_mask;
    for (Address& place : state.youngest) {
        place = link;
        if (link == head) break;
        link = field(link, word_size) & link_mask;
    }
    const auto* known = std::ranges::find_if(state.youngest, [&](Address one) {
        return one != 0 && std::ranges::find(before, one) != before.end();
    });
    if (known == state.youngest.end()) return;
    for (const Address young : std::span(std::as_const(state.youngest).data(), known)) {
        const Address object = young - offset::gc_header;
        for (const Maker& maker : state.makers) {
            if (maker.site == SiteId::none && maker.type == type_of(object) &&
                maker.length == tuple_items(object).size())
                follow_new(maker, object);
        }
    }
}

// False if there is no room for it.
bool book(const Locked& locked, Followed& one, std::int64_t rise) {
    const StackId line = intern_stack(locked, this_thread.origin, {state.line.data(), state.depth});
    auto* booking = std::ranges::find(one.bookings, line, &Booking::line);
    if (booking == one.bookings.end()) booking = std::ranges::find(one.bookings, 0, &Booking::rise);
    if (booking == one.bookings.end()) return false;
    if (booking->line != line) *booking = {line, state.depth, hash_of_line(state.depth)};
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
            if (one.maker == nullptr) continue;
            const std::int64_t count = count_of(locked, one);
            // Only a list or dict that Python can still reach may change it.
            const Address mark = count != 0 ? mark_of(locked, one) : 0;
            const bool is_another = count != 0 && one.excess != 0 && mark != one.mark &&
                                    (one.is_alone() || type_has(one.maker->type, type_flag::is_tuple));
            one.mark = mark;
            const bool is_as_before = std::exchange(one.count, count) == count && count != 0 && !is_another;
            if (is_as_before && (one.is_alone() || (one.is_scout && one.excess > 0))) continue;
            one.alone_since = 0;
            one.idle_events = one.excess == 0 ? one.idle_events + 1 : 0;
            if (count == 0 || is_another || !takes_more() ||
                (one.maker->site == SiteId::none && one.idle_events > max_idle_events)) {
                drop(one);
                continue;
            }
            // The line that has taken over a reference meanwhile would not be known.
            may_have_skipped_[i] = is_as_before && one.still_events >= max_still_events;
            one.still_events = is_as_before ? one.still_events + 1 : 0;
            if ((is_as_before && one.is_scout) ||
                (may_have_skipped_[i] && one.still_events % events_per_count != 0))
                continue;
            counts_[i] = count;
            are_scouts_[i] = one.is_scout;
            young_[i].object = all_[i].object = one.object;
            rough_excesses_[i] = one.rough_excess;
        }
    }

    void count(Address result) {
        if (std::ranges::max(counts_) == 0) return;
        const Nanoseconds start = monotonic_time();
        count_references(state.collector, Referrers::young, result, young_);
        for (std::size_t i = 0; i < counts_.size(); ++i)
            has_counted_all_ |= !are_scouts_[i] && counts_[i] - young_[i].references != rough_excesses_[i];
        if (has_counted_all_) count_references(state.collector, Referrers::all, result, all_);
        duration_ = monotonic_time() - start;
    }

    void book_changes(const Locked& locked) const {
        state.time_counting += duration_;
        for (std::size_t i = 0; i < counts_.size(); ++i) {
            Followed& one = state.followed[i];
            // Another thread may have changed the table meanwhile.
            if (counts_[i] == 0 || one.object != young_[i].object) continue;
            if (one.is_scout) {
                one.excess = counts_[i] - young_[i].references;
                continue;
            }
            if (has_counted_all_ && !book_change(locked, i)) drop(one);
            // A call that has not returned still needs its arguments.
            const Booking* blamed = one.blamed();
            if (blamed == nullptr || counts_[i] != one.excess || hash_of_line(blamed->depth) == blamed->hash)
                continue;
            one.alone_since = monotonic_time();
            one.period_when_alone = state.periods;
        }
    }

private:
    // False if it cannot be told which line made it.
    [[nodiscard]] bool book_change(const Locked& locked, std::size_t i) const {
        Followed& one = state.followed[i];
        const std::int64_t rise = counts_[i] - all_[i].references - one.excess;
        one.rough_excess = counts_[i] - young_[i].references;
        if (rise == 0) return true;
        if (state.thread != py.state_with_gil() || state.has_other_thread_run || may_have_skipped_[i])
            return false;
        // A rise that the rough figure lacks has come earlier, when an old container let go.
        return (rise < 0 || rise <= one.rough_excess - rough_excesses_[i]) && book(locked, one, rise);
    }

    std::array<std::int64_t, Counts{}.size()> counts_{};  // 0 for those that need no count.
    std::array<std::int64_t, Counts{}.size()> rough_excesses_{};
    std::array<bool, Counts{}.size()> are_scouts_{};
    std::array<bool, Counts{}.size()> may_have_skipped_{};
    Counts young_{};
    Counts all_{};
    bool has_counted_all_ = false;
    Nanoseconds duration_ = 0;
};

void enter(Stage stage) {
    state.stage = stage;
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

void write_loss(const Locked& locked, const Followed& one) {
    const SiteId line = sites(locked).site_of(one.blamed()->line, Pool(built_in_pool("python")));
    if (one.blamed()->line == StackId::none || line == SiteId::none) return;
    Scoped<Payload> record;
    const auto add = [&](SiteId site) {
        if (site == SiteId::none) return;
        define_site(locked, site);
        record.number(site);
    };
    record.text(one.maker->site == SiteId::none ? c_name_of(one.maker->type) : "");
    if (one.maker->site != SiteId::none) define_site(locked, one.maker->site);
    record.number(one.maker->site);
    add(line);
    std::ranges::for_each(one.blamed()->witnesses, add);
    write_record(locked, format::Record::lost_reference, record);
    attempts_left = 0;
}

// Native code also holds objects for a while, as autograd does until the backward pass.
bool is_lost(const Followed& one, int periods) {
    return one.is_alone() && (state.periods - one.period_when_alone >= periods ||
                              monotonic_time() - one.alone_since > longest_hold);
}

void finish(const Locked& locked, int periods) {
    for (const Followed& one : state.followed) {
        if (is_lost(one, periods)) write_loss(locked, one);
    }
    enter(Stage::idle);
}

bool is_done() {
    const auto is_sure = [](const Followed& one) { return is_lost(one, periods_to_confirm); };
    return std::ranges::any_of(state.followed, is_sure) ||
           (!takes_more() && std::ranges::none_of(state.followed, &Followed::is_alone));
}

// False once there is nothing more to follow.
bool follow(TraceEvent event, Address result) {
    const Inside inside;
    if (!inside) return tracking;
    std::optional<Check> check;
    if (const Locked locked; locked && state.stage == Stage::following) {
        follow_new_containers();
        check.emplace(locked);
    }
    if (!check) return false;
    check->count(event == TraceEvent::leave ? (result != 0 ? result : py.none) : 0);
    const Locked locked;
    if (!locked || state.stage != Stage::following) return false;
    check->book_changes(locked);
    note_next_line(locked, event);
    if (is_done()) finish(locked, periods_to_confirm);
    return state.stage == Stage::following;
}

int on_event(Address object, Address frame, TraceEvent event, Address result);

void stop_tracing() {
    is_tracer_set = false;
    remove_tracer(on_event);
}

int on_event(Address /*object*/, Address /*frame*/, TraceEvent event, Address result) {
    const bool marks_line =
        event == TraceEvent::call || event == TraceEvent::line || event == TraceEvent::leave;
    if (!marks_line || innermost_python_frame(py.state_with_gil()) == 0) return 0;
    if (!follow(event, result) && event == TraceEvent::line) stop_tracing();
    return 0;
}

// Of a node and the first few below it that no root reaches.
std::uint32_t latest_birth(const Walk& walk, NodeId id, int depth) {
    constexpr std::size_t first_few = 8;
    if (walk.reached[id]) return 0;
    std::uint32_t birth = walk.nodes[id].block != 0 ? walk.blocks[walk.nodes[id].block].live.birth : 0;
    const std::span<const Arc> arcs = walk.references.of(id);
    for (const Arc& arc : arcs.first(depth > 0 ? std::min(arcs.size(), first_few) : 0))
        birth = std::max(birth, latest_birth(walk, arc.target, depth - 1));
    return birth;
}

}  // namespace

void follow_lost_objects(const Walk& walk) {
    if (!walk.searched || walk.collector.frozen_head == 0) return;
    Scoped<Map<Maker>> makers;
    const auto count = [&](Maker maker, std::uint32_t birth) {
        const std::uint64_t key = mix(mix(maker.type, maker.length), static_cast<std::uint64_t>(maker.site));
        Maker* known = makers.find_or_add(key | 1);
        if (known == nullptr) return;
        maker.lost = known->lost + 1;
        maker.ages = known->ages;
        auto* age =
            std::ranges::find_if(maker.ages, [&](std::uint32_t one) { return one == birth || one == 0; });
        if (age != maker.ages.end()) *age = birth;
        *known = maker;
    };
    for (NodeId id = 1; id < walk.nodes.size(); ++id) {
        const Node& node = walk.nodes[id];
        const Type& type = walk.type(id);
        if (walk.reached[id] || node.unaccounted <= 0 || (node.flags & NodeFlag::pointed_at) != 0 ||
            type.address == 0)
            continue;
        if (node.block != 0) {
            const LiveBlock& block = walk.blocks[node.block].live;
            count({block.site, type.address, node.address - block.address}, block.birth);
        }
        if (node.tracked && type.built_in && type.shape >= Shape::tuple && type.shape <= Shape::dict)
            count({SiteId::none, type.address, 0, tuple_items(node.address).size()},
                  latest_birth(walk, id, 3));
    }
    const Locked locked;
    if (!locked || state.stage != Stage::idle || attempts_left == 0) return;
    state = {};
    state.collector = walk.collector;
    makers.for_each([](std::uint64_t /*key*/, const Maker& maker) {
        Maker& least = *std::ranges::min_element(state.makers, {}, &Maker::lost);
        if (maker.ages.back() == 0 || maker.lost <= least.lost) return;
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
    is_tracer_set = tracking && install_tracer(on_event);
    if (is_tracer_set) return;
    const Inside inside;
    if (const Locked locked; locked) enter(Stage::idle);
}

void stop_following_if_displaced() {
    if (!is_tracer_set || !holds_gil() || has_tracer(on_event)) return;
    if (const Inside inside; inside) {
        if (const Locked locked; locked) enter(Stage::idle);
    }
    stop_tracing();
}

bool needs_audit(const Locked& /*locked*/) {
    return state.stage == Stage::following && state.periods < max_audited_periods;
}

void review_followed_objects(const Locked& locked, bool is_exit) {
    if (state.stage != Stage::following) return;
    if (is_exit) return finish(locked, 1);
    ++state.periods;
    for (Maker& maker : state.makers) maker.births = 0;
    for (Followed& one : state.followed) {
        if (!one.is_scout || one.excess <= 0) continue;
        if (tries_at(one.birthplace) == 0) tries_at(one.birthplace) = max_tries;
        one = {};
    }
    // The job has put a tracer of its own in the place of ours.
    if (monotonic_time() > state.deadline + longest_attempt + longest_hold) enter(Stage::idle);
}

void reset_following() {
    enter(Stage::idle);
    attempts_left = max_attempts;
}

}  // namespace stepleak::shim::graph
