// The functions that frameworks.pyi describes.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "agent/bridge.hpp"
#include "recorder/recorder.hpp"
#include "sources/pools.hpp"

namespace stepleak::shim {
namespace {

// A vectorcall function, or a tp_call, which ignores the last argument.
using Call = Address (*)(Address callable, Address, Address, Address);

struct WatchedType {
    Address type;
    Call original;
    Address listener;
};

constinit std::array<WatchedType, 8> watched_types{};

WatchedType* find_watched(Address type) {
    auto* found = std::ranges::find(watched_types, type, &WatchedType::type);
    return found != watched_types.end() ? found : nullptr;
}

Address call_and_notify(Address callable, Address second, Address third, Address fourth) {
    Address type = type_of(callable);
    while (find_watched(type) == nullptr) type = field(type, offset::type_base);
    const WatchedType& watched = *find_watched(type);
    if (!tracking.load(std::memory_order_relaxed)) return watched.original(callable, second, third, fourth);
    const bool is_outermost = !std::exchange(this_thread.in_watched_call, true);
    Address result = watched.original(callable, second, third, fourth);
    if (!is_outermost) return result;
    this_thread.in_watched_call = false;
    if (result == 0) return 0;
    Address done = py.PyObject_CallFunction(watched.listener, "(O)", callable);
    if (done == 0) postpone_error();
    py.Py_DecRef(done);
    return result;
}

Address watch_calls(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address callable = 0;
    Address listener = 0;
    if (py.PyArg_ParseTuple(arguments, "OO", &callable, &listener) == 0) return 0;
    const bool is_class = is_a(callable, type_flag::is_type);
    const Address type = is_class ? callable : type_of(callable);
    if (is_class == type_has(type, type_flag::has_vectorcall)) return py.Py_BuildValue("i", 0);
    Call& call = *reinterpret_cast<Call*>(
        callable + (is_class ? offset::type_call : field(type, offset::type_call_offset)));
    if (WatchedType* spare = find_watched(0);
        spare != nullptr && call != nullptr && find_watched(type) == nullptr)
        *spare = {py.Py_BuildValue("O", type), call, py.Py_BuildValue("O", listener)};
    if (const WatchedType* known = find_watched(type); known != nullptr && call == known->original)
        call = call_and_notify;
    return py.Py_BuildValue("i", call == call_and_notify ? 1 : 0);
}

Address site_in_shared_memory(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* name = nullptr;
    if (py.PyArg_ParseTuple(arguments, "s", &name) == 0) return 0;
    const Pool pool(pool_kinds.find(name), format::ResourceKind::shared_memory);
    const Inside inside;
    return py.Py_BuildValue("I", inside ? current_site(inside, pool) : SiteId::none);
}

Address charge(Address /*self*/, Address arguments, Address /*keywords*/) {
    std::uint32_t site = 0;
    std::int64_t bytes = 0;
    int blocks = 0;
    if (py.PyArg_ParseTuple(arguments, "Ili", &site, &bytes, &blocks) == 0) return 0;
    {
        const Inside inside;
        if (const Locked locked; locked && site <= sites(locked).size())
            shim::charge(locked, static_cast<SiteId>(site), bytes, blocks);
    }
    return none();
}

Address watch_arrow_pool(Address /*self*/, Address /*arguments*/, Address /*keywords*/) {
    shim::watch_arrow_pool();
    return none();
}

Address watch_cupy_pools(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address memory_type = 0;
    Address pointer_type = 0;
    if (py.PyArg_ParseTuple(arguments, "O!O!", py.type_type, &memory_type, py.type_type, &pointer_type) == 0)
        return 0;
    shim::watch_cupy_pools(memory_type, pointer_type);
    return none();
}

Address watch_xla_plugin(Address /*self*/, Address /*arguments*/, Address /*keywords*/) {
    if (!shim::watch_xla_plugin())
        report_problem(
            format::Severity::blind,
            "the arrays in JAX's pool could not be followed in this release of it; please report this");
    return none();
}

constinit std::array methods = {
    Method{"charge", charge},
    Method{"site_in_shared_memory", site_in_shared_memory},
    Method{"watch_arrow_pool", watch_arrow_pool},
    Method{"watch_calls", watch_calls},
    Method{"watch_cupy_pools", watch_cupy_pools},
    Method{"watch_xla_plugin", watch_xla_plugin},
};

}  // namespace

std::span<Method> framework_methods() { return methods; }

}  // namespace stepleak::shim
