// The functions that frameworks.pyi describes.
#include <array>
#include <cstdint>
#include <utility>

#include "agent/bridge.hpp"
#include "recorder/recorder.hpp"
#include "sources/pools.hpp"

namespace stepleak::shim {
namespace {

using Vectorcall = Address (*)(Address callable, Address arguments, std::size_t count, Address keywords);
constinit Vectorcall watched_call = nullptr;
constinit Address return_listener = 0;

Address call_and_notify(Address callable, Address arguments, std::size_t count, Address keywords) {
    const bool is_outermost = !std::exchange(this_thread.in_watched_call, true);
    Address result = watched_call(callable, arguments, count, keywords);
    if (!is_outermost) return result;
    this_thread.in_watched_call = false;
    if (result == 0) return 0;
    Address done = py.PyObject_CallFunction(return_listener, "(O)", callable);
    if (done == 0) postpone_error();
    py.Py_DecRef(done);
    return result;
}

Address watch_calls(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address callable = 0;
    Address listener = 0;
    if (py.PyArg_ParseTuple(arguments, "OO", &callable, &listener) == 0) return 0;
    if (!is_a(callable, type_flag::has_vectorcall)) return py.Py_BuildValue("i", 0);
    auto* call = reinterpret_cast<Vectorcall*>(callable + field(type_of(callable), offset::type_call_offset));
    if (watched_call == nullptr && *call != nullptr) {
        watched_call = *call;
        return_listener = py.Py_BuildValue("O", listener);
    }
    if (*call == watched_call && *call != nullptr) *call = call_and_notify;
    return py.Py_BuildValue("i", *call == call_and_notify ? 1 : 0);
}

Address site_in_pool(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* name = nullptr;
    int device = host_device;
    if (py.PyArg_ParseTuple(arguments, "s|i", &name, &device) == 0) return 0;
    const PoolKindId known = pool_kinds.find(name);
    const PoolKindId kind = known != PoolKindId::none ? known : declare_public_pool(name);
    SiteId site{};
    if (const Inside inside; inside && kind != PoolKindId::none && device <= INT8_MAX)
        site = current_site(inside, device > host_device ? Pool(kind, device)
                                                         : Pool(kind, format::ResourceKind::shared_memory));
    return py.Py_BuildValue("I", site);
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

constinit std::array methods = {
    Method{"charge", charge},
    Method{"site_in_pool", site_in_pool},
    Method{"watch_arrow_pool", watch_arrow_pool},
    Method{"watch_calls", watch_calls},
};

}  // namespace

std::span<Method> framework_methods() { return methods; }

}  // namespace stepleak::shim
