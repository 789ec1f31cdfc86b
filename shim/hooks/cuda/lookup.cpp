// Gives the job a wrapper where it asks cuGetProcAddress for a hooked function.
#include <atomic>

#include "base/symbols.hpp"
#include "base/text.hpp"
#include "dump/dump.hpp"
#include "hooks/cuda/hooks.hpp"

namespace stepleak::shim::cuda {
namespace {

// The table has every form of its functions up to this version of CUDA.
constexpr int newest_known_version = 13000;

constinit std::atomic<bool> reported_unhooked = false;
constinit std::atomic<bool> reported_unknown_form = false;

void report_unhooked(std::string_view cause_and_remedy) {
    if (const Locked locked; locked && !reported_unhooked.exchange(true)) {
        write_problem(locked, format::Severity::blind, cause_and_remedy);
    }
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

std::string_view base_name(std::string_view symbol) {
    symbol.remove_suffix(symbol.size() - std::min(symbol.find('_'), symbol.size()));
    return symbol;
}

// The newest form that the version permits, and its per-thread twin if that is wanted and exists.
const Hook* find_hook(std::string_view name, int version, cuuint64_t flags) {
    const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
    const Hook* best = nullptr;
    for (const Hook& hook : hooks()) {
        if (!hook.is_driver() || hook.version > version || base_name(hook.symbol) != name) continue;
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

}  // namespace

void* wrapper_for(const Hook& hook, void* function) {
    if (void* wrapper = hook.wrap(function)) return wrapper;
    report_unhooked(
        "too many libraries stand in for one CUDA or NCCL function, so some of its calls are not seen; "
        "remove other CUDA interposers from LD_PRELOAD");
    return function;
}

void* find_linked(const Hook& hook) {
    const Inside inside;
    const char* symbol = hook.symbol.data();  // NOLINT(*-stringview-data-usage): it is a literal.
    return find_interposed_symbol(hook.is_driver() ? "libcuda." : "libnccl", symbol);
}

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

}  // namespace stepleak::shim::cuda
