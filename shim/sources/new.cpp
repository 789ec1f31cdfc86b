// operator new and delete. The C++ library's call malloc and free, where the shim sees them anyway, so
// these hooks record only for an allocator that defines its own, as jemalloc and tcmalloc do.
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdlib>
#include <new>

#include "base/elf_image.hpp"
#include "base/symbols.hpp"
#include "sources/heap.hpp"
#include "sources/sources.hpp"

using namespace stepleak::shim;
using std::align_val_t, std::nothrow_t, std::size_t;

namespace {

// One row for each form: its symbol, then what it takes after the size or the block.
#define STEPLEAK_FORMS_OF_NEW(X)                                                           \
    X(_Znwm, (), ())                                                                       \
    X(_Znam, (), ())                                                                       \
    X(_ZnwmRKSt9nothrow_t, (, const nothrow_t& tag), (, tag))                              \
    X(_ZnamRKSt9nothrow_t, (, const nothrow_t& tag), (, tag))                              \
    X(_ZnwmSt11align_val_t, (, align_val_t alignment), (, alignment))                      \
    X(_ZnamSt11align_val_t, (, align_val_t alignment), (, alignment))                      \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, (, align_val_t alignment, const nothrow_t& tag), \
      (, alignment, tag))                                                                  \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, (, align_val_t alignment, const nothrow_t& tag), (, alignment, tag))

#define STEPLEAK_FORMS_OF_DELETE(X)                                                         \
    X(_ZdlPv, (), ())                                                                       \
    X(_ZdaPv, (), ())                                                                       \
    X(_ZdlPvm, (, size_t size), (, size))                                                   \
    X(_ZdaPvm, (, size_t size), (, size))                                                   \
    X(_ZdlPvRKSt9nothrow_t, (, const nothrow_t& tag), (, tag))                              \
    X(_ZdaPvRKSt9nothrow_t, (, const nothrow_t& tag), (, tag))                              \
    X(_ZdlPvSt11align_val_t, (, align_val_t alignment), (, alignment))                      \
    X(_ZdaPvSt11align_val_t, (, align_val_t alignment), (, alignment))                      \
    X(_ZdlPvmSt11align_val_t, (, size_t size, align_val_t alignment), (, size, alignment))  \
    X(_ZdaPvmSt11align_val_t, (, size_t size, align_val_t alignment), (, size, alignment))  \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, (, align_val_t alignment, const nothrow_t& tag), \
      (, alignment, tag))                                                                   \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, (, align_val_t alignment, const nothrow_t& tag), \
      (, alignment, tag))

#define STEPLEAK_UNWRAP(...) __VA_ARGS__

#define STEPLEAK_NEXT_NEW(symbol, parameters, arguments) \
    constinit Next<void*(size_t STEPLEAK_UNWRAP parameters)> next##symbol(#symbol);
#define STEPLEAK_NEXT_DELETE(symbol, parameters, arguments) \
    constinit Next<void(void* STEPLEAK_UNWRAP parameters)> next##symbol(#symbol);
STEPLEAK_FORMS_OF_NEW(STEPLEAK_NEXT_NEW)
STEPLEAK_FORMS_OF_DELETE(STEPLEAK_NEXT_DELETE)

template <typename Function>
bool is_allocators_own(Function* function) {
    return allocator_code.contains(reinterpret_cast<Address>(function));
}

void* allocate_without_library(size_t size, align_val_t alignment, const nothrow_t& /*tag*/ = nothrow_t{}) {
    return std::aligned_alloc(static_cast<size_t>(alignment), size);
}

void* allocate_without_library(size_t size, const nothrow_t& /*tag*/ = nothrow_t{}) {
    return std::malloc(size);
}

// Some of an allocator's operators call its C functions, whose hooks then have noted the block.
std::int64_t allocations_so_far() {
    const ThreadRecord* record = claim_thread_record();
    return record != nullptr ? record->allocations.get() : 0;
}

// Takes one of these hooks out of the shim's symbol table. A library that is loaded later, such as all of
// C++ under a Python that is not linked to it, then binds as it would without the shim.
void withdraw(std::string_view name) {
    const ElfImage shim = own_image();
    for (Elf64_Sym& symbol : shim.symbols()) {
        if (shim.name_of(symbol) != name) continue;
        const Address page = page_of(address_of(&symbol.st_value));
        if (system_call(SYS_mprotect, page, page_size(), PROT_READ | PROT_WRITE) != 0) return;
        symbol.st_value = 0;  // The loader passes over a symbol with no value.
        system_call(SYS_mprotect, page, page_size(), PROT_READ);
    }
}

}  // namespace

void stepleak::shim::start_new_hooks() {
#define STEPLEAK_WITHDRAW_IF_IDLE(symbol, parameters, arguments) \
    if (!is_allocators_own(next##symbol.get())) withdraw(#symbol);
    STEPLEAK_FORMS_OF_NEW(STEPLEAK_WITHDRAW_IF_IDLE)
    STEPLEAK_FORMS_OF_DELETE(STEPLEAK_WITHDRAW_IF_IDLE)
}

// `next` is null only in a library that was loaded by a constructor which ran before the shim's.
#define STEPLEAK_HOOK_NEW(symbol, parameters, arguments)                                       \
    STEPLEAK_EXPORT void* symbol(size_t bytes STEPLEAK_UNWRAP parameters) {                    \
        auto* next = next##symbol.get();                                                       \
        if (next == nullptr) return allocate_without_library(bytes STEPLEAK_UNWRAP arguments); \
        if (!is_allocators_own(next)) return next(bytes STEPLEAK_UNWRAP arguments);            \
        const std::int64_t before = allocations_so_far();                                      \
        void* block = next(bytes STEPLEAK_UNWRAP arguments);                                   \
        return allocations_so_far() == before ? note_allocation(block, bytes) : block;         \
    }
#define STEPLEAK_HOOK_DELETE(symbol, parameters, arguments)                         \
    STEPLEAK_EXPORT void symbol(void* block STEPLEAK_UNWRAP parameters) noexcept {  \
        auto* next = next##symbol.get();                                            \
        if (next == nullptr) return std::free(block);                               \
        if (!is_allocators_own(next)) return next(block STEPLEAK_UNWRAP arguments); \
        note_release(block);                                                        \
        this_thread.block_being_deleted = block;                                    \
        next(block STEPLEAK_UNWRAP arguments);                                      \
        this_thread.block_being_deleted = nullptr;                                  \
    }
STEPLEAK_FORMS_OF_NEW(STEPLEAK_HOOK_NEW)
STEPLEAK_FORMS_OF_DELETE(STEPLEAK_HOOK_DELETE)
