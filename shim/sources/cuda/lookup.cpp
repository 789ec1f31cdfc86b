// Gives the job a wrapper where it asks dlsym or cuGetProcAddress for a hooked function. That is how CUDA's
// runtime, linked statically or not, reaches the driver.
#include <dlfcn.h>

#include <atomic>

#include "base/fixed_text.hpp"
#include "base/options.hpp"
#include "base/symbols.hpp"
#include "dump/dump.hpp"
#include "sources/cuda/hooks.hpp"

namespace stepleak::shim::cuda {
namespace {

// The table has every form of its functions up to this version of CUDA.
constexpr int newest_known_version = 13000;

constinit std::atomic<bool> reported_unhooked = false;
constinit std::atomic<bool> reported_unknown_form = false;

// What the job gets in the place of a function that it has looked up.
void* wrapper_for(const Hook& hook, void* function) {
    if (void* wrapper = hook.wrap(function)) return wrapper;
    if (const Locked locked; locked && !reported_unhooked.exchange(true)) {
        write_problem(
            locked, format::Severity::blind,
            "too many libraries stand in for one CUDA or NCCL function, so some of its calls are not seen; "
            "remove other CUDA interposers from LD_PRELOAD");
    }
    return function;
}

// A wrapper would pass the wrong arguments. It is only a note, since the runtime asks for every form of a
// function whether the job calls it or not.
void report_unknown_form(std::string_view name) {
    const Locked locked;
    if (!locked || reported_unknown_form.exchange(true)) return;
    Text<256> text;
    text << "this CUDA has a newer form of " << name << ", whose calls are not seen; update stepleak";
    write_problem(locked, format::Severity::note, text.view());
}

// The newest form that the version permits, and its per-thread twin if that is wanted and exists.
const Hook* find_hook(std::string_view name, int version, cuuint64_t flags) {
    const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
    const Hook* best = nullptr;
    for (const Hook& hook : hooks()) {
        if (!hook.is_driver() || hook.version > version || hook.base_name() != name) continue;
        if (hook.is_per_thread() && !per_thread) continue;
        if (best == nullptr || hook.version > best->version || hook.is_per_thread()) best = &hook;
    }
    return best;
}

// `ask(version)` repeats the job's question for another version.
template <typename Ask>
void substitute(const Call& call, const char* name, void** function, int version, cuuint64_t flags, Ask ask) {
    if (!call.succeeded() || name == nullptr || function == nullptr || *function == nullptr) return;
    const Hook* hook = find_hook(name, version, flags);
    if (hook == nullptr) return;
    if (version > newest_known_version && ask(hook->version) != *function) {
        report_unknown_form(name);
        return;
    }
    *function = wrapper_for(*hook, *function);
}

// Tools that share a GPU between jobs hook dlsym too, and must keep seeing the job's calls.
Dlsym next_dlsym() {
    static constinit Relaxed<Dlsym> next{};
    if (next.get() == nullptr)
        next.set(reinterpret_cast<Dlsym>(is_attached ? find_next_symbol("dlsym")
                                                     : real_dlsym()(RTLD_NEXT, "dlsym")));
    return next.get();
}

const Hook* find_hook(const char* name) {
    if (name == nullptr || (name[0] != 'c' && name[0] != 'n')) return nullptr;
    const std::string_view wanted = name;
    for (const Hook& hook : hooks()) {
        if (hook.symbol == wanted) return &hook;
    }
    return nullptr;
}

// RTLD_DEFAULT also searches the dependencies of the library that asks.
void* find_in_scope_of(const void* caller, const char* name) {
    Dl_info info{};
    if (dladdr(caller, &info) == 0) return nullptr;
    void* library = open_library(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    void* function = next_dlsym()(library, name);
    dlclose(library);
    return function;
}

}  // namespace

void on_get_proc_address(const Call& call, const char* name, void** function, int version, cuuint64_t flags) {
    substitute(call, name, function, version, flags, [&](int older) {
        void* answer = nullptr;
        reinterpret_cast<decltype(&::cuGetProcAddress)>(call.function)(name, &answer, older, flags);
        return answer;
    });
}

void on_get_proc_address_v2(const Call& call, const char* name, void** function, int version,
                            cuuint64_t flags, CUdriverProcAddressQueryResult*) {
    substitute(call, name, function, version, flags, [&](int older) {
        void* answer = nullptr;
        reinterpret_cast<decltype(&::cuGetProcAddress_v2)>(call.function)(name, &answer, older, flags,
                                                                          nullptr);
        return answer;
    });
}

struct DlsymAnswer {
    void* wrapper;
    Dlsym otherwise;
};

// RTLD_NEXT is another interposer's search for the real function. A failure is repeated by the real dlsym,
// so that dlerror names the job's caller.
extern "C" [[gnu::used]] DlsymAnswer stepleak_answer_dlsym(void* library, const char* name,
                                                           const void* caller) {
    if (auto* notify = before_lookup.load(std::memory_order_relaxed)) notify();
    const Hook* hook = library == RTLD_NEXT || options.disabled ? nullptr : find_hook(name);
    if (hook == nullptr) return {nullptr, next_dlsym()};
    void* function = next_dlsym()(library, name);
    if (function == nullptr && library == RTLD_DEFAULT) function = find_in_scope_of(caller, name);
    return {function == nullptr ? nullptr : wrapper_for(*hook, function), next_dlsym()};
}

// glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so the real dlsym must be
// reached by a jump.
STEPLEAK_DEFINE_DLSYM(stepleak_answer_dlsym);

}  // namespace stepleak::shim::cuda
