// CuPy's memory pools. Its own hooks are for one thread each, so these follow two of its types instead.
//
// A block is a PooledMemory for as long as it is in use. The pool makes that object, fills it in, and at once
// makes the MemoryPointer that it gives out, all without letting go of the GIL.
#include <utility>

#include "cpython/objects.hpp"
#include "recorder/recorder.hpp"
#include "sources/pools.hpp"

namespace stepleak::shim {
namespace {

constexpr PoolKindId pool = built_in_pool("cupy");

using Allocate = Address (*)(Address type, std::ptrdiff_t items);
using Deallocate = void (*)(Address object);

// All guarded by the GIL.
constinit Allocate allocate_memory = nullptr;
constinit Allocate allocate_pointer = nullptr;
constinit Deallocate deallocate_memory = nullptr;
constinit Address newest_memory = 0;
constinit Map<Address> blocks;  // By their objects, which forget the address at free().

std::int64_t read_number(Address object, const char* name) {
    const Address value = py.PyObject_GetAttrString(object, name);
    if (value == 0) py.PyErr_Clear();
    const std::int64_t number = natural_number(value);
    py.Py_DecRef(value);
    return number;
}

void report_missed_block() {
    static constinit bool is_reported = false;
    if (std::exchange(is_reported, true)) return;
    report_problem(
        format::Severity::blind,
        "the blocks in CuPy's pool could not be followed in this release of it; please report this, "
        "and meanwhile call cupy.cuda.set_allocator(None), so that the driver sees each block");
}

Address on_new_memory(Address type, std::ptrdiff_t items) {
    if (newest_memory != 0) report_missed_block();
    return newest_memory = allocate_memory(type, items);
}

Address on_new_pointer(Address type, std::ptrdiff_t items) {
    if (const Address memory = std::exchange(newest_memory, 0); memory != 0 && tracking) {
        const std::int64_t block = read_number(memory, "ptr");
        const std::int64_t size = read_number(memory, "size");
        if (block > 0 && size > 0 && blocks.set(memory, block)) {
            note_pool_allocation(pool, block, size);
        } else {
            report_missed_block();
        }
    }
    return allocate_pointer(type, items);
}

void on_end_of_memory(Address memory) {
    if (memory == newest_memory) newest_memory = 0;
    if (Address block = 0; blocks.take(memory, block)) note_pool_release(pool, block);
    deallocate_memory(memory);
}

}  // namespace

void watch_cupy_pools(Address memory_type, Address pointer_type) {
    if (deallocate_memory != nullptr) return;
    deallocate_memory = replace_slot(memory_type, offset::type_deallocate, on_end_of_memory);
    allocate_pointer = replace_slot(pointer_type, offset::type_allocate, on_new_pointer);
    allocate_memory = replace_slot(memory_type, offset::type_allocate, on_new_memory);
}

}  // namespace stepleak::shim
