// JAX's arrays on a GPU. XLA's allocator is private to its plug-in, but each array is made and ended through
// PJRT, the plug-in's table of C functions, which only ever grows at its end.
//
// A buffer goes by its handle. Its address may not exist yet when it is made, and XLA does not check that.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "recorder/polling.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/pools.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr PoolKindId pool = built_in_pool("jax");
constexpr std::size_t granule = 256;  // Of XLA's allocator.

// The words of PJRT_Api.
enum Entry : std::uint8_t {
    major_version = 4,
    error_destroy = 5,
    buffer_from_host = 27,
    device_hardware_id = 36,
    device_memory_stats = 39,
    memory_kind = 41,
    executable_destroy = 45,
    executable_outputs = 49,
    loaded_destroy = 55,
    loaded_executable = 56,
    loaded_execute = 60,
    buffer_destroy = 63,
    buffer_size = 69,
    buffer_device = 70,
    buffer_memory = 71,
    buffer_delete = 72,
    buffer_is_deleted = 73,
    buffer_copy_to_device = 74,
    buffer_copy_to_memory = 97,
    entry_count,
};

// Each function takes one struct, which starts with its own size and a list of extensions, and gives an
// error.
using Function = Address (*)(Address* arguments);
constexpr std::size_t subject = 2;

struct ExecuteArguments {
    std::array<Address, subject> header;
    Address executable;
    Address options;
    const Address* const* argument_lists;
    std::size_t device_count;
    std::size_t argument_count;
    const Address* const* output_lists;
};

struct Device {
    Address handle;
    SiteId latest_site;
    std::int64_t in_buffers;
    SiteId rest_site;  // XLA's own count is above that of the buffers by `rest`.
    std::int64_t rest;
};

constinit std::array<Function, entry_count> originals{};

// Guarded by the lock.
constinit std::array<Device, cuda::max_devices> devices{};
constinit Map<std::size_t> output_counts;

// The first two results, or zeros after an error.
std::array<Address, 2> ask(Entry function, Address about) {
    std::array<Address, 48> arguments{sizeof arguments, 0, about};
    const Address error = originals[function](arguments.data());
    if (error == 0) return {arguments[subject + 1], arguments[subject + 2]};
    arguments = {sizeof arguments, 0, error};
    originals[error_destroy](arguments.data());
    return {};
}

// `none` for memory of the host, which the driver's hooks count.
SiteId site_for(Address buffer, Address memory) {
    const auto [kind, length] = ask(memory_kind, memory);
    if (std::string_view(reinterpret_cast<const char*>(kind), length).ends_with("host")) return SiteId::none;
    const Address handle = ask(buffer_device, buffer)[0];
    const Address index = handle != 0 ? ask(device_hardware_id, handle)[0] : devices.size();
    const Inside inside;
    if (!inside || index >= devices.size()) return SiteId::none;
    const SiteId site = current_site(inside, Pool(pool, static_cast<int>(index)));
    const Locked locked;
    if (!locked) return SiteId::none;
    devices[index].handle = handle;
    return devices[index].latest_site = site;
}

void count(const Locked& locked, SiteId site, std::int64_t bytes) {
    const int device = sites(locked).pool_of(site).device;
    devices[static_cast<std::size_t>(device)].in_buffers += bytes;
    cuda::take_from_cache(locked, device, bytes);
}

void note_end(Address buffer) {
    const Inside inside;
    if (!inside) return;
    if (const Locked locked; locked) {
        if (const std::optional<LiveBlock> block = remove_block(locked, pool, address_for_handle(buffer)))
            count(locked, block->site, -static_cast<std::int64_t>(block->size));
    }
}

void note_new(std::span<const Address> buffers) {
    Address last_memory = 0;
    SiteId site{};
    for (const Address buffer : buffers) {
        const Address memory = buffer != 0 ? ask(buffer_memory, buffer)[0] : 0;
        if (memory == 0) continue;
        if (std::exchange(last_memory, memory) != memory) site = site_for(buffer, memory);
        const std::size_t size = (ask(buffer_size, buffer)[0] + granule - 1) / granule * granule;
        const Inside inside;
        if (!inside || site == SiteId::none || size == 0) continue;
        if (const Locked locked; locked) {
            add_block(locked, site, address_for_handle(buffer), size);
            count(locked, site, static_cast<std::int64_t>(size));
        }
    }
    if (const Inside inside; inside) {
        cuda::poll_device_gauges(inside);
        poll_clock(inside);
    }
}

std::size_t count_outputs(Address loaded) {
    if (const Inside inside; inside) {
        if (const Locked locked; locked && output_counts.find(loaded) != nullptr)
            return *output_counts.find(loaded);
    }
    const Address executable = ask(loaded_executable, loaded)[0];
    if (executable == 0) return 0;
    const std::size_t outputs = ask(executable_outputs, executable)[0];
    ask(executable_destroy, executable);
    if (const Inside inside; inside) {
        if (const Locked locked; locked) static_cast<void>(output_counts.set(loaded, outputs));
    }
    return outputs;
}

Address execute(Address* arguments) {
    const Address error = originals[loaded_execute](arguments);
    if (error != 0 || !tracking) return error;
    const auto call = load<ExecuteArguments>(address_of(arguments));
    const std::size_t outputs = count_outputs(call.executable);
    for (std::size_t device = 0; device < call.device_count; ++device) {
        // A donated argument's memory has passed to a result.
        for (std::size_t index = 0; index < call.argument_count; ++index) {
            const Address buffer = call.argument_lists[device][index];
            if (ask(buffer_is_deleted, buffer)[0] != 0) note_end(buffer);
        }
        if (outputs > 0) note_new({call.output_lists[device], outputs});
    }
    return 0;
}

Address destroy_loaded(Address* arguments) {
    if (const Inside inside; inside) {
        if (const Locked locked; locked) output_counts.erase(arguments[subject]);
    }
    return originals[loaded_destroy](arguments);
}

template <Entry function, std::size_t result>
Address make_buffer(Address* arguments) {
    const Address error = originals[function](arguments);
    if (error == 0 && tracking) note_new({&arguments[result], 1});
    return error;
}

template <Entry function>
Address end_buffer(Address* arguments) {
    note_end(arguments[subject]);
    return originals[function](arguments);
}

// What XLA has in use beyond the buffers, such as the unsplit ends of their chunks, goes to the latest call.
void measure_rest(const Inside& /*inside*/, bool /*forced*/) {
    const std::size_t count = cuda::sees_inside_xla ? std::bit_width(cuda::used_devices()) : 0;
    for (std::size_t index = 0; index < count; ++index) {
        Device& device = devices[index];
        Address handle = 0;
        // Without a buffer, the device's client may be gone.
        if (const Locked locked; locked && device.in_buffers > 0) handle = device.handle;
        const auto in_use = static_cast<std::int64_t>(handle != 0 ? ask(device_memory_stats, handle)[0] : 0);
        const Locked locked;
        if (!locked || device.latest_site == SiteId::none) continue;
        const std::int64_t rest = std::max<std::int64_t>(in_use - device.in_buffers, 0);
        charge(locked, device.rest_site, -device.rest, 0);
        charge(locked, device.latest_site, rest, 0);
        cuda::take_from_cache(locked, static_cast<int>(index), rest - device.rest);
        device.rest_site = device.latest_site;
        device.rest = rest;
    }
}

void forget_buffers() {
    if (cuda::sees_inside_xla) devices = {};
    output_counts.release();
}

}  // namespace

bool watch_xla_plugin() {
    const auto get_table =
        reinterpret_cast<Address* (*)()>(find_interposed_symbol(cuda::xla_plugin, "GetPjrtApi"));
    Address* table = get_table != nullptr ? get_table() : nullptr;
    if (cuda::sees_inside_xla) return true;
    if (table == nullptr || table[0] < sizeof originals ||
        static_cast<std::uint32_t>(table[major_version]) != 0)
        return false;
    for (std::size_t entry = error_destroy; entry < entry_count; ++entry)
        originals[entry] = reinterpret_cast<Function>(table[entry]);
    // Those that end a buffer come first, so that no failure leaves one counted for good.
    const auto hooks = std::to_array<std::pair<Entry, Function>>({
        {buffer_destroy, end_buffer<buffer_destroy>},
        {buffer_delete, end_buffer<buffer_delete>},
        {loaded_destroy, destroy_loaded},
        {loaded_execute, execute},
        {buffer_from_host, make_buffer<buffer_from_host, 14>},
        {buffer_copy_to_device, make_buffer<buffer_copy_to_device, 4>},
        {buffer_copy_to_memory, make_buffer<buffer_copy_to_memory, 4>},
    });
    // The kernel does the writing, which fails safely if the table is read-only.
    cuda::sees_inside_xla = std::ranges::all_of(hooks, [&](const auto& hook) {
        return copy_checked(&table[hook.first], address_of(&hook.second), word_size);
    });
    return cuda::sees_inside_xla;
}

constinit const Source xla_source{.start = forget_buffers, .measure = measure_rest};

}  // namespace stepleak::shim
