// Gives each open descriptor the site that opened it. Closing is not hooked, since there are too many ways to
// do it: the kernel's list says at a snapshot which are left, and the rest of that list is untraced.
#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "base/budget.hpp"
#include "base/fixed_text.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/callers.hpp"
#include "ledger/current_site.hpp"
#include "sources/sources.hpp"

// X(function, what it gives)
// clang-format off
#define STEPLEAK_DESCRIPTOR_HOOKS(X) \
    X(open, file) X(open64, file) X(__open_2, file) X(__open64_2, file) X(openat, file) X(openat64, file) \
    X(creat, file) X(creat64, file) X(shm_open, file) \
    X(mkstemp, file) X(mkstemp64, file) X(mkostemp, file) X(mkostemp64, file) \
    X(fopen, stream) X(fopen64, stream) X(tmpfile, stream) X(tmpfile64, stream) \
    X(opendir, folder) X(fcntl, duplicate) X(fcntl64, duplicate) \
    X(dup, descriptor) X(socket, descriptor) X(accept, descriptor) X(accept4, descriptor) \
    X(eventfd, descriptor) X(epoll_create, descriptor) X(epoll_create1, descriptor) \
    X(inotify_init, descriptor) X(inotify_init1, descriptor) X(timerfd_create, descriptor) \
    X(memfd_create, memory) X(pipe, pipe) X(pipe2, pipe) X(socketpair, socket_pair)
// clang-format on

namespace stepleak::shim {
namespace {

constexpr Pool pool(built_in_pool("descriptor"), format::ResourceKind::descriptors);
constexpr Pacing fresh_pacing({10 * millisecond, 2000});

// The folder that is being read, and the dump.
constexpr std::int64_t own_descriptors = 2;

enum class Gives : std::uint8_t { file, memory, stream, folder, duplicate, descriptor, pipe, socket_pair };

struct Entry {
    SiteId site;
    std::uint32_t listing;  // The last that had it.
};

constinit Map<Entry> entries;  // By descriptor + 1.
constinit std::uint32_t listings = 0;
constinit Pacing pacing = fresh_pacing;

void record(std::span<const int> descriptors, Gives gives) {
    const Inside inside;
    if (!inside || descriptors.front() < 0) return;
    if (gives == Gives::memory) note_memory_file(descriptors.front());
    const bool is_shared_file = (gives == Gives::file || gives == Gives::memory || gives == Gives::stream) &&
                                is_new_shared_file(descriptors.front());
    // Imports open thousands of files, and a child of vfork has descriptors of its own.
    if ((callers.coverage() == Coverage::none && !is_shared_file) || !owns_tables()) return;
    const SiteId site = site_outside_handlers(inside, pool);
    const Locked locked(Wait::briefly);
    if (!locked || site == SiteId::none) return;
    for (const int descriptor : descriptors) {
        Entry* entry = entries.find_or_add(descriptor + 1L);
        if (entry == nullptr) return stop_for_lack_of_memory();
        charge(locked, entry->site, 0, -1);
        *entry = {site, listings};
        charge(locked, site, 0, 1);
    }
    if (is_shared_file) note_opened_file(locked, site, descriptors.front());
}

void settle_now(const Locked& locked) {
    std::int64_t count = -own_descriptors;
    ++listings;
    const bool is_listed = for_each_entry("/proc/self/fd", [&count](FolderEntry listed) {
        ++count;
        if (Entry* entry = entries.find(take_number(listed.name).value_or(0) + 1)) entry->listing = listings;
    });
    if (!is_listed) return;
    Scoped<Vector<std::uint64_t>> closed;
    entries.for_each([&closed](std::uint64_t key, const Entry& entry) {
        // The listing's own descriptor had the lowest free number, which is often one that was just closed.
        const bool is_open = entry.listing == listings && system_call(SYS_fcntl, key - 1, F_GETFD) >= 0;
        if (!is_open && !closed.push_back(key)) stop_for_lack_of_memory();
    });
    for (const std::uint64_t key : closed) {
        if (Entry entry{}; entries.take(key, entry)) charge(locked, entry.site, 0, -1);
    }
    count = std::max<std::int64_t>(count, 0);
    set_gauge(format::Gauge::descriptors, count);
    const SiteId untraced = sites(locked).site_of(StackId::none, pool);
    if (untraced == SiteId::none) return;
    const auto traced = static_cast<std::int64_t>(entries.size());
    charge(locked, untraced, 0, count - traced - sites(locked)[untraced].live.blocks);
}

void settle(const Locked& locked, Boundary boundary) {
    pacing.run_if_due(boundary == Boundary::step, [&locked] { settle_now(locked); });
}

void start() {
    entries.release();
    pacing = fresh_pacing;
}

// Each of these functions takes at most four integers or pointers, and those travel alike whether or not it
// is variadic.
using Function = long(long, ...);

template <Gives gives>
[[gnu::always_inline]] inline long call(Next<Function>& next, std::array<long, 4> arguments) {
    Function* function = next.get();
    constexpr bool gives_pointer = gives == Gives::stream || gives == Gives::folder;
    if (function == nullptr) {
        errno = ENOSYS;
        return gives_pointer ? 0 : -1;
    }
    const long result = function(arguments[0], arguments[1], arguments[2], arguments[3]);
    auto number = static_cast<int>(result);
    if (gives_pointer ? result == 0 : number < 0) return result;
    if (gives == Gives::stream) number = fileno_unlocked(reinterpret_cast<FILE*>(result));
    if (gives == Gives::folder) number = dirfd(reinterpret_cast<DIR*>(result));
    const auto command = static_cast<int>(arguments[1]);
    if (gives == Gives::pipe || gives == Gives::socket_pair) {
        record({reinterpret_cast<const int*>(arguments[gives == Gives::pipe ? 0 : 3]), 2}, gives);
    } else if (gives != Gives::duplicate || command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
        record({&number, 1}, gives);
    }
    return result;
}

#define STEPLEAK_DEFINE_NEXT(name, gives) constinit Next<Function> next_of_##name##_hook(#name);
STEPLEAK_DESCRIPTOR_HOOKS(STEPLEAK_DEFINE_NEXT)

}  // namespace

void start_descriptor_hooks() {
#define STEPLEAK_LOOK_UP(name, gives) next_of_##name##_hook.get();
    STEPLEAK_DESCRIPTOR_HOOKS(STEPLEAK_LOOK_UP)
}

constinit const Source descriptor_source{.start = start, .settle = settle};

// The label gives each its symbol, past the declarations and renamings of the C library's headers.
#define STEPLEAK_DEFINE_HOOK(name, gives)                                            \
    STEPLEAK_EXPORT long stand_in_for_##name(long, long, long, long) __asm__(#name); \
    long stand_in_for_##name(long a, long b, long c, long d) {                       \
        return call<Gives::gives>(next_of_##name##_hook, {a, b, c, d});              \
    }
STEPLEAK_DESCRIPTOR_HOOKS(STEPLEAK_DEFINE_HOOK)

}  // namespace stepleak::shim
