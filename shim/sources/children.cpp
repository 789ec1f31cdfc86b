// Counts each living or zombie child at the site that started it, and records how it ended. A site's bytes
// are the memory of those children that record nothing themselves, and of all once they pile up.
#include "sources/children.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "dump/children.hpp"
#include "dump/writer.hpp"
#include "ledger/current_site.hpp"
#include "sources/other_process.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr Pool child_pool(built_in_pool("child"), format::ResourceKind::processes);

// A preloaded program has opened its file by then.
constexpr Nanoseconds time_to_start = 50 * millisecond;
constexpr Nanoseconds time_to_be_attached = 2 * second;
// One that is still busy is weighed after this.
constexpr Nanoseconds time_to_settle = second;
// A child may vanish because another thread has reaped it, whose hook is yet to bring the status.
constexpr Nanoseconds time_for_status = second;

// A pool of workers starts at once. A pile reaches new heights again and again.
constexpr std::int64_t children_in_a_pile = 6;
constexpr int rises_of_a_pile = 3;

// After this many records, children that were brief get none. One that a signal ended does, since that
// explains a file that it left empty or cut.
constexpr std::int64_t records_of_brief_children = 1024;
constexpr Nanoseconds brief_life = 250 * millisecond;

enum class Stage : std::uint8_t { running, zombie, gone };
enum class Weighing : std::uint8_t { unwanted, wanted, done };

struct Child {
    ChildRecord record;
    Work earlier_work;  // Before its parent was attached to.
    SiteId site;
    std::int64_t bytes;  // As charged to the site.
    Nanoseconds next_look;
    Nanoseconds next_record;  // 0 until it has had one.
    Stage stage;
    Weighing weighing;
    bool is_unrecorded;
    bool is_piped;
    bool has_settled;
};

// Guarded by the lock. A forked child starts with a new one.
struct State {
    int pid = 0;
    std::int64_t count = 0;
    std::int64_t unrecorded_bytes = 0;
    std::int64_t records = 0;
    Work reaped_work;

    std::int64_t highest_count = 0;
    int rises = 0;
    Nanoseconds last_rise = 0;

    TimeBudget looks{20 * millisecond, 400};
    TimeBudget searches{2 * millisecond, 2000};
    TimeBudget weighings{100 * millisecond, 500};
};

constinit State state;
constinit Map<Child> children;                // By pid.
constinit Map<std::int64_t> weights_by_site;  // Of the child that was weighed last.
constinit std::atomic<bool> wants_weighing{false};

// True in a child of vfork, and wiped in one that has a copy of the memory. There the locks of the other
// threads stay taken for good, so no stack can be unwound.
constinit bool* shares_memory = nullptr;

void mark_memory() {
    if (shares_memory == nullptr) shares_memory = static_cast<bool*>(map_pages(page_size()));
    if (shares_memory != nullptr)
        *shares_memory = system_call(SYS_madvise, shares_memory, page_size(), MADV_WIPEONFORK) == 0;
}

// Runs `work` unless this is a child that shares or copied the tables, or the hook interrupts the shim.
template <typename Function>
void with_table(Function work, Wait wait = Wait::fully) {
    const Inside inside;
    if (!inside || !owns_tables()) return;
    if (const Locked locked(wait); locked) run_on_side_stack(locked, [&] { work(locked); });
}

void set_bytes(const Locked& locked, Child& child, std::int64_t bytes) {
    if (bytes == child.bytes) return;
    charge(locked, child.site, bytes - child.bytes, 0);
    if (child.is_unrecorded) state.unrecorded_bytes += bytes - child.bytes;
    child.bytes = bytes;
}

void stop_counting(const Locked& locked, Child& child) {
    if (std::exchange(child.stage, Stage::gone) == Stage::gone) return;
    set_bytes(locked, child, 0);
    charge(locked, child.site, 0, -1);
    --state.count;
}

Child* add_child(const Locked& locked, const Birth& birth, int pid) {
    Child* child = children.find_or_add(pid);
    if (child == nullptr) {
        stop_for_lack_of_memory();
        return nullptr;
    }
    // A search may have found it first, or an earlier child had this pid.
    if (child->record.pid != 0) stop_counting(locked, *child);
    *child = {};
    child->record.pid = pid;
    child->record.started_at = child->record.seen_at = birth.time;
    child->site = birth.site != SiteId::none ? birth.site : sites(locked).site_of(StackId::none, child_pool);
    charge(locked, child->site, 0, 1);
    ++state.count;
    return child;
}

bool is_counted(int pid) {
    const Child* child = children.find(pid);
    return child != nullptr && child->stage != Stage::gone;
}

bool is_brief(const ChildRecord& record) { return record.seen_at - record.started_at < brief_life; }

void write_last_record(const Locked& locked, const Child& child) {
    const ChildRecord& record = child.record;
    const bool was_killed = record.status_plus_one != 0 && WIFSIGNALED(record.status_plus_one - 1);
    if (child.next_record != 0 || !is_brief(record) || was_killed ||
        ++state.records <= records_of_brief_children)
        write_child(locked, record);
}

// The kernel adds a child's work to its parent's totals when it is reaped.
void record_end(const Locked& locked, Child& child, int status) {
    const Work before = std::exchange(state.reaped_work, work_of_reaped_children());
    ChildRecord& record = child.record;
    record.work = state.reaped_work - before - child.earlier_work;
    record.status_plus_one = (status & 0xffff) + 1;
    record.seen_at = monotonic_time();
    if (record.started_at == 0) record.started_at = record.seen_at - record.work.processor_ms * millisecond;
    write_last_record(locked, child);
    // The same signal may end this process before its next snapshot.
    if (WIFSIGNALED(status) || !is_brief(record)) flush_dump(locked);
}

void end_child(const Locked& locked, int pid, int status) {
    Child child{};
    if (children.take(pid, child)) stop_counting(locked, child);
    child.record.pid = pid;
    record_end(locked, child, status);
}

// Children that no hook saw, or that this process had before it called exec.
void search(const Locked& locked) {
    Scoped<Vector<int>> found;
    list_children(locked, state.pid, found);
    for (const int pid : found) {
        if (is_counted(pid) || !peek_at_child(pid).exists) continue;
        const std::optional facts = read_facts(locked, pid);
        if (!facts) continue;
        const Nanoseconds birth = monotonic_time() - facts->age;
        const bool is_earlier = is_attached && birth < dump_start();
        Child* child = add_child(locked, {SiteId::none, is_earlier ? dump_start() : birth}, pid);
        if (child != nullptr && is_earlier) child->earlier_work = facts->work;
    }
}

// A child may call exec at any time, and gain or lose its file by that.
void look_closely(const Locked& locked, Child& child, Nanoseconds now) {
    ChildRecord& record = child.record;
    const std::optional facts = read_facts(locked, record.pid);
    if (!facts) return;
    const Nanoseconds age = now - record.started_at;
    record.program = facts->program;
    record.work = facts->work - child.earlier_work;
    child.has_settled = age >= time_to_settle || (age >= time_to_start && facts->sleeps);
    child.next_look = now + std::min(age / 4, 10 * second);

    // A child that is killed at its start, before its first write, has lost nothing.
    const DumpFile file = dump_file_of(locked, record.pid);
    const bool has_file = file == DumpFile::written || (file == DumpFile::empty && age >= time_to_settle);
    const bool is_first_file = has_file && !std::exchange(record.has_file, true);
    // A fork has the shim, but creates its file only once it has something to say.
    // At the end of an attaching, a child may let go first.
    const bool is_due = is_attached ? !record.has_file && age >= time_to_be_attached : age >= time_to_start;
    const bool is_unrecorded = !has_file && !facts->is_plain_fork && is_due;
    if (is_unrecorded != child.is_unrecorded) {
        set_bytes(locked, child, 0);
        child.is_unrecorded = is_unrecorded;
        record.readings = record.readings_at_steps = 0;
    }
    // This process may never get to write the last record.
    if (is_first_file || (!is_brief(record) && now >= child.next_record)) {
        write_child(locked, record);
        child.next_record = now + age;
    }
}

void look(const Locked& locked, Child& child, Boundary boundary, Nanoseconds now) {
    ChildRecord& record = child.record;
    const ChildState seen = peek_at_child(record.pid);
    if (!seen.exists) return stop_counting(locked, child);
    if (child.stage == Stage::zombie) return;
    record.seen_at = now;
    if (seen.status) {
        set_bytes(locked, child, 0);
        child.stage = Stage::zombie;
        record.status_plus_one = *seen.status + 1;
        if (const std::optional facts = read_facts(locked, record.pid))
            record.work = facts->work - child.earlier_work;
        return;
    }
    if (child.is_unrecorded || now >= child.next_look || boundary == Boundary::exit)
        look_closely(locked, child, now);
    if (!child.is_unrecorded) return;
    set_bytes(locked, child, unrecorded_memory(locked, record.pid));
    ++record.readings;
    if (boundary != Boundary::step) return;
    ++record.readings_at_steps;
    record.processor_ms_at_last_step = record.work.processor_ms;
}

void look_at_all(const Locked& locked, Boundary boundary) {
    const Nanoseconds now = monotonic_time();
    Scoped<Vector<int>> forgotten;
    children.for_each([&](std::uint64_t /*pid*/, Child& child) {
        if (child.stage != Stage::gone) {
            look(locked, child, boundary, now);
            if (child.stage == Stage::gone) child.next_look = now + time_for_status;
        } else if (now >= child.next_look && forgotten.push_back(child.record.pid)) {
            write_last_record(locked, child);
        }
    });
    for (const int pid : forgotten) children.erase(pid);
}

bool awaits_weighing(const Child& child) {
    return child.weighing == Weighing::wanted && child.stage == Stage::running && !child.is_unrecorded;
}

// Until a child is weighed, it counts for as much as the last one from its site.
void estimate_weights(const Locked& locked) {
    children.for_each([&](std::uint64_t /*pid*/, Child& child) {
        const std::int64_t* weight = weights_by_site.find(static_cast<std::uint64_t>(child.site));
        if (awaits_weighing(child) && weight != nullptr) set_bytes(locked, child, *weight);
    });
}

void watch_for_pile(const Locked& locked, Boundary boundary) {
    if (state.count <= state.highest_count) return;
    const Nanoseconds now = monotonic_time();
    if (boundary == Boundary::time && now - state.last_rise < time_to_settle) return;
    state.highest_count = state.count;
    state.last_rise = now;
    if (++state.rises < rises_of_a_pile || state.count < children_in_a_pile) return;
    children.for_each([](std::uint64_t /*pid*/, Child& child) {
        if (child.weighing == Weighing::unwanted) child.weighing = Weighing::wanted;
    });
    estimate_weights(locked);
    wants_weighing = true;
}

// The pid of the oldest child that can be weighed now, or 0.
int take_child_to_weigh() {
    Child* oldest = nullptr;
    wants_weighing = false;
    children.for_each([&](std::uint64_t /*pid*/, Child& child) {
        if (!awaits_weighing(child)) return;
        wants_weighing = true;
        if (child.has_settled && (oldest == nullptr || child.record.started_at < oldest->record.started_at))
            oldest = &child;
    });
    if (oldest == nullptr) return 0;
    oldest->weighing = Weighing::done;
    return oldest->record.pid;
}

// One at each boundary, so that no step pauses for long.
void weigh_a_child(const Inside& /*inside*/, bool /*forced*/) {
    if (!wants_weighing || !owns_tables()) return;
    const Nanoseconds start = monotonic_time();
    int pid = 0;
    if (const Locked locked; locked && state.weighings.allows(start)) pid = take_child_to_weigh();
    const std::int64_t bytes = pid != 0 ? private_memory(pid) : 0;
    const Locked locked;
    if (!locked) return;
    Child* child = bytes > 0 ? children.find(pid) : nullptr;
    if (child != nullptr && child->stage == Stage::running && !child->is_unrecorded) {
        set_bytes(locked, *child, bytes);
        if (weights_by_site.set(static_cast<std::uint64_t>(child->site), bytes)) estimate_weights(locked);
    }
    state.weighings.spend(start, monotonic_time());
}

void settle(const Locked& locked, Boundary boundary) {
    if (children.size() > 0 || has_any_child()) {
        if (!owns_tables()) return;
        const bool is_last = boundary == Boundary::exit;
        state.searches.run_if(is_last, [&] { search(locked); });
        state.looks.run_if(is_last, [&] { look_at_all(locked, boundary); });
        watch_for_pile(locked, boundary);
    }
    set_gauge(format::Gauge::children, state.count);
    set_gauge(format::Gauge::unrecorded_bytes, state.unrecorded_bytes);
}

void start() {
    children.release();
    weights_by_site.release();
    wants_weighing = false;
    mark_memory();
    state = {};
    state.pid = static_cast<int>(system_call(SYS_getpid));
    state.reaped_work = work_of_reaped_children();  // It survives exec.
}

void finish(const Locked& locked) {
    children.for_each([&](std::uint64_t /*pid*/, const Child& child) { write_last_record(locked, child); });
}

}  // namespace

Birth prepare_birth() {
    const Inside inside;
    return inside && owns_tables() ? Birth{site_outside_handlers(inside, child_pool), monotonic_time()}
                                   : Birth{};
}

void note_child(const Birth& birth, int pid, std::string_view program) {
    if (birth.time == 0) return;
    with_table([&](const Locked& locked) {
        // Another thread or a signal handler may have reaped it already.
        Child* child = peek_at_child(pid).exists ? add_child(locked, birth, pid) : nullptr;
        if (child != nullptr) child->record.program << last_piece(program, "/");
    });
}

void note_exec(const char* program) {
    const Inside inside;
    if (!inside || shares_memory == nullptr || !*shares_memory) return;
    if (owns_tables() || system_call(SYS_getppid) != state.pid) return;
    const auto pid = static_cast<int>(system_call(SYS_getpid));
    // A search of PATH calls exec once for each folder.
    if (const Locked locked; !locked || is_counted(pid)) return;
    // What a thread claims for its first stack would be claimed in the name of this child.
    const bool can_unwind = this_thread.stack != nullptr;
    const Birth birth{can_unwind ? site_outside_handlers(inside, child_pool) : SiteId::none,
                      monotonic_time()};
    const Locked locked;
    Child* child = locked ? add_child(locked, birth, pid) : nullptr;
    if (child != nullptr && is_readable(address_of(program)))
        child->record.program << last_piece(program, "/");
}

void note_end(int pid, int status) {
    with_table([&](const Locked& locked) { end_child(locked, pid, status); });
}

void note_piped_shell(const Birth& birth) {
    if (birth.time == 0) return;
    with_table([&](const Locked& locked) {
        Scoped<Vector<int>> found;
        list_children_of_this_thread(locked, found);  // The youngest comes last.
        if (Child* child = found.empty() ? nullptr : add_child(locked, birth, found.back()))
            child->is_piped = true;
    });
}

void note_end_of_piped_shell(int status) {
    with_table([&](const Locked& locked) {
        int pid = 0;
        children.for_each([&](std::uint64_t /*pid*/, const Child& child) {
            if (child.is_piped && !peek_at_child(child.record.pid).exists) pid = child.record.pid;
        });
        if (pid != 0) end_child(locked, pid, status);
    });
}

void note_end_of_shell(Nanoseconds started_at, int status) {
    with_table([&](const Locked& locked) {
        Child shell{};
        shell.record.started_at = started_at;
        shell.record.program << "sh";
        record_end(locked, shell, status);
    });
}

void note_kill(int pid) {
    const auto mark = [pid](const Locked& /*locked*/) {
        if (Child* child = children.find(pid)) child->record.was_killed_by_parent = true;
    };
    with_table(mark, Wait::briefly);
}

constinit const Source child_source{
    .start = start, .measure = weigh_a_child, .settle = settle, .finish = finish};

}  // namespace stepleak::shim
