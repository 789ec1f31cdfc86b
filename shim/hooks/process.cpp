// The ends of processes, the starts of threads and the unloading of libraries.
#include <pthread.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "hooks/hooks.hpp"
#include "hooks/next.hpp"
#include "hooks/thread_stacks.hpp"
#include "policy/boundaries.hpp"
#include "stacks/capture.hpp"
#include "stacks/rule_cache.hpp"

using namespace stepleak::shim;

namespace {

using ThreadBody = void* (*)(void*);

constinit Next<void(int)> next_exit("_exit");
constinit Next<int(pthread_t*, const pthread_attr_t*, ThreadBody, void*)> next_pthread_create(
    "pthread_create");
constinit Next<int(void*)> next_dlclose("dlclose");

// Carries a thread's lineage to it. With none free, the thread starts without one.
struct Launch {
    std::atomic<bool> taken;
    Lineage lineage;
    ThreadBody body;
    void* argument;
};

constinit std::array<Launch, 256> launches{};

Launch* prepare_launch(ThreadBody body, void* argument) {
    const Inside inside;
    const Lineage lineage = inside ? lineage_for_new_thread(inside) : Lineage{};
    if (lineage.origin == StackId::none && !lineage.runs_backward) return nullptr;
    for (Launch& launch : launches) {
        if (launch.taken.exchange(true)) continue;
        launch.lineage = lineage;
        launch.body = body;
        launch.argument = argument;
        return &launch;
    }
    return nullptr;
}

void* start_thread(void* context) {
    auto& launch = *static_cast<Launch*>(context);
    this_thread.origin = launch.lineage.origin;
    this_thread.runs_backward = launch.lineage.runs_backward;
    const ThreadBody body = launch.body;
    void* argument = launch.argument;
    launch.taken = false;
    return body(argument);
}

[[noreturn]] void leave(int status) {
    finish_recording(status & 0xff);
    if (auto* next = next_exit.get()) next(status);
    for (;;) system_call(SYS_exit_group, status);
}

}  // namespace

void stepleak::shim::start_process_hooks() { look_up(next_exit, next_pthread_create, next_dlclose); }

// Workers of multiprocessing leave this way, past all exit handlers.
STEPLEAK_EXPORT void _exit(int status) { leave(status); }
STEPLEAK_EXPORT void _Exit(int status) noexcept { leave(status); }

STEPLEAK_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, ThreadBody body,
                                   void* argument) noexcept {
    auto* next = next_pthread_create.get();
    if (next == nullptr) return EAGAIN;
    Launch* launch = prepare_launch(body, argument);
    const SiteId site = site_for_new_stack(attributes);
    const int error = launch != nullptr ? next(thread, attributes, start_thread, launch)
                                        : next(thread, attributes, body, argument);
    if (error == 0) add_thread_stack(site, thread);
    if (error != 0 && launch != nullptr) launch->taken = false;
    return error;
}

// Another library may be loaded at the same addresses. Unlike dlopen, this does not depend on its caller.
STEPLEAK_EXPORT int dlclose(void* library) noexcept {
    auto* next = next_dlclose.get();
    const int result = next != nullptr ? next(library) : 0;
    const Inside inside;
    if (const Locked locked; locked) forget_rules_of_unloaded_modules(locked);
    return result;
}
