#include "base/thread.hpp"

#include <sys/syscall.h>

#include <cerrno>
#include <new>

namespace stepleak::shim {
namespace {

constexpr std::uint64_t unowned = 0;
constexpr int most_liveness_checks = 16;

constinit std::atomic<ThreadRecord*> records{nullptr};
constinit std::atomic<ThreadRecord*> last_checked{nullptr};

std::uint64_t own_identity() {
    return static_cast<std::uint64_t>(system_call(SYS_getpid)) << 32 | system_call(SYS_gettid);
}

bool has_ended(std::uint64_t owner, std::uint64_t self) {
    const std::uint64_t process = self >> 32;
    return owner >> 32 == process && system_call(SYS_tgkill, process, owner & 0xffffffff, 0) == -ESRCH;
}

ThreadRecord* claim_unowned(std::uint64_t self) {
    for (ThreadRecord* record = records; record != nullptr; record = record->next) {
        std::uint64_t owner = record->owner;
        if (owner == unowned && record->owner.compare_exchange_strong(owner, self)) return record;
    }
    return nullptr;
}

// Goes on from where the last search ended, so that starting a thread costs a bounded number of calls.
ThreadRecord* claim_from_ended_thread(std::uint64_t self) {
    ThreadRecord* record = last_checked;
    for (int checks = 0; checks < most_liveness_checks; ++checks) {
        record = record != nullptr && record->next != nullptr ? record->next : records.load();
        if (record == nullptr) break;
        last_checked = record;
        std::uint64_t owner = record->owner;
        if (has_ended(owner, self) && record->owner.compare_exchange_strong(owner, self)) return record;
    }
    return nullptr;
}

ThreadRecord* add_page_of_records(std::uint64_t self) {
    constexpr std::size_t count = small_page / sizeof(ThreadRecord);
    void* page = map_pages(small_page);
    if (page == nullptr) return nullptr;
    auto* added = new (page) ThreadRecord[count];
    for (std::size_t i = 0; i + 1 < count; ++i) added[i].next = &added[i + 1];
    added->owner = self;
    added[count - 1].next = records;
    while (!records.compare_exchange_weak(added[count - 1].next, added)) {
    }
    return added;
}

}  // namespace

ThreadRecord* claim_new_thread_record() {
    const std::uint64_t self = own_identity();
    ThreadRecord* record = claim_unowned(self);
    if (record == nullptr) record = claim_from_ended_thread(self);
    if (record == nullptr) record = add_page_of_records(self);
    if (record != nullptr) record->python_state = 0;
    return this_thread.record = record;
}

ThreadRecord* first_thread_record() { return records; }

void reset_thread_records_after_fork() {
    for (ThreadRecord* record = records; record != nullptr; record = record->next) {
        record->owner = record == this_thread.record ? own_identity() : unowned;
        record->python_state = 0;
        record->reads_python = false;
    }
    // Both lead to stacks in the parent's table.
    this_thread.origin = StackId::none;
    this_thread.runs_backward = false;
}

}  // namespace stepleak::shim
