// Physical memory from cuMemCreate. It lives until its last handle is released and its last mapping is gone.
// Reserved addresses are not memory.
#include "base/containers.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"

namespace stepleak::shim::cuda {
namespace {

using PhysicalHandle = CUmemGenericAllocationHandle;

struct Physical {
    std::size_t size;
    Owner owner;
    PhysicalHandle handle;
    std::uint32_t references;
    std::uint32_t mappings;
    bool imported;
    bool counted;
    bool awaits_tensor;
};

struct Mapping {
    Address start;
    std::size_t size;
    std::uint64_t physical;
    bool is_segment;
};

// Physical memory has a serial number, since the driver may reuse a released handle while a mapping remains.
constinit Map<Physical> physicals;
constinit Map<std::uint64_t> serials_by_handle;
constinit std::uint64_t last_serial = 0;
constinit Ranges<Mapping> mappings;

void set_counted(const Locked& locked, Physical& physical, bool counted) {
    if (physical.counted == counted) return;
    physical.counted = counted;
    const std::int64_t sign = counted ? 1 : -1;
    const std::int64_t bytes = sign * static_cast<std::int64_t>(physical.size);
    charge(locked, physical.owner.site, bytes, sign);
    DeviceTotals& totals = totals_of(locked, physical.owner.device);
    totals.add_live(bytes);
    if (physical.imported) totals.elsewhere += bytes;
}

void set_awaiting(const Locked& locked, Physical& physical, bool awaits_tensor) {
    if (physical.awaits_tensor == awaits_tensor) return;
    physical.awaits_tensor = awaits_tensor;
    const auto bytes = static_cast<std::int64_t>(physical.size);
    totals_of(locked, physical.owner.device).undecided += awaits_tensor ? bytes : -bytes;
}

std::uint64_t serial_of(PhysicalHandle handle) {
    const std::uint64_t* serial = serials_by_handle.find(handle);
    return serial == nullptr ? 0 : *serial;
}

void end_if_unused(const Locked& locked, std::uint64_t serial) {
    Physical& physical = *physicals.find(serial);
    if (physical.references > 0 || physical.mappings > 0) return;
    set_counted(locked, physical, false);
    set_awaiting(locked, physical, false);
    if (serial_of(physical.handle) == serial) serials_by_handle.erase(physical.handle);
    physicals.erase(serial);
}

void add_physical(const Inside& inside, PhysicalHandle handle, std::size_t size, int device, bool imported) {
    const Owner owner = current_owner(inside, device);
    const Locked locked;
    if (!locked || handle == 0) return;
    ++driver_traffic.calls;
    driver_traffic.acquired += size;
    // Importing what this process already holds can give the same handle.
    if (Physical* known = imported ? physicals.find(serial_of(handle)) : nullptr) {
        ++known->references;
        return;
    }
    ++last_serial;
    if (!physicals.set(last_serial, {size, owner, handle, 1, 0, imported, false, false}) ||
        !serials_by_handle.set(handle, last_serial))
        return stop_for_lack_of_memory();
    // All that PyTorch creates is for expandable segments.
    if (imported || (owner.pool != built_in_pool("cuda_tensor") && !owner.is_xla)) {
        set_counted(locked, *physicals.find(last_serial), true);
    } else {
        set_awaiting(locked, *physicals.find(last_serial), true);
    }
}

void remove_mappings(const Locked& locked, std::span<Mapping> found) {
    for (const Mapping& mapping : found) {
        if (mapping.is_segment) remove_segment(locked, mapping.start);
        --physicals.find(mapping.physical)->mappings;
        end_if_unused(locked, mapping.physical);
    }
    mappings.erase(found);
}

}  // namespace

void on_create_physical(const Call& call, PhysicalHandle* handle, std::size_t size,
                        const CUmemAllocationProp* properties, unsigned long long) {
    if (properties == nullptr) return;
    const int device = device_of(properties->location);
    if (call.acquired(size, device)) add_physical(call.inside, *handle, size, device, false);
}

void on_import_physical(const Call& call, PhysicalHandle* handle, void*, CUmemAllocationHandleType) {
    if (call.succeeded()) add_physical(call.inside, *handle, 0, current_device(), true);
}

void on_retain_physical(const Call& call, PhysicalHandle* handle, void* address) {
    if (!call.succeeded()) return;
    const Locked locked;
    if (!locked || *handle == 0) return;
    for (const Mapping& mapping : mappings.overlapping(reinterpret_cast<Address>(address), 1)) {
        ++physicals.find(mapping.physical)->references;
        if (!serials_by_handle.set(*handle, mapping.physical)) stop_for_lack_of_memory();
    }
}

void on_release_physical(const Call&, PhysicalHandle handle) {
    const Locked locked;
    if (!locked) return;
    ++driver_traffic.calls;
    const std::uint64_t serial = serial_of(handle);
    Physical* physical = physicals.find(serial);
    if (physical == nullptr || physical->references == 0) return;
    --physical->references;
    end_if_unused(locked, serial);
}

void on_map(const Call& call, CUdeviceptr address, std::size_t size, std::size_t offset,
            PhysicalHandle handle, unsigned long long) {
    if (!call.succeeded()) return;
    const Locked locked;
    if (!locked) return;
    remove_mappings(locked, mappings.overlapping(address, size));
    const std::uint64_t serial = serial_of(handle);
    Physical* physical = physicals.find(serial);
    if (physical == nullptr) return;  // A multicast object, which has no memory of its own.
    if (!mappings.insert({address, size, serial, false})) return stop_for_lack_of_memory();
    ++physical->mappings;
    if (physical->owner.device == host_device) hand_over_host_range(locked, address, size);
    if (physical->owner.is_xla && physical->awaits_tensor) adopt_mappings(locked, address, size);
    // Only a mapping tells the size of an import. What NCCL imports is counted by the rank that owns it.
    if (physical->imported && physical->owner.pool != built_in_pool("nccl") &&
        offset + size > physical->size) {
        set_counted(locked, *physical, false);
        physical->size = offset + size;
        set_counted(locked, *physical, true);
    }
}

void on_unmap(const Call&, CUdeviceptr address, std::size_t size) {
    const Locked locked;
    if (!locked) return;
    // One call may end many mappings, but the driver refuses a part of one.
    const std::span found = mappings.overlapping(address, size);
    if (!found.empty() && found.front().start >= address &&
        found.back().start + found.back().size <= address + size) {
        remove_mappings(locked, found);
    }
}

void adopt_mappings(const Locked& locked, Address start, std::size_t size) {
    for (Mapping& mapping : mappings.overlapping(start, size)) {
        if (mapping.is_segment) continue;
        Physical& physical = *physicals.find(mapping.physical);
        set_counted(locked, physical, false);
        set_awaiting(locked, physical, false);
        mapping.is_segment = true;
        add_segment(locked, mapping.start, mapping.size, physical.owner.device);
    }
}

void forget_virtual_memory() {
    physicals.release();
    serials_by_handle.release();
    mappings.release();
}

}  // namespace stepleak::shim::cuda
