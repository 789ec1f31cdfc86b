// Gives the job a wrapper where it asks dlsym for a hooked function. That is how CUDA's runtime, linked
// statically or not, reaches the driver.
#include <dlfcn.h>

#include <atomic>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "hooks/cuda/hooks.hpp"
#include "hooks/cuda/library.hpp"

namespace stepleak::shim::cuda {
namespace {

// Tools that share a GPU between jobs hook dlsym too, and must keep seeing the job's calls.
Dlsym next_dlsym() {
    static constinit std::atomic<Dlsym> cached = nullptr;
    Dlsym next = cached.load(std::memory_order_relaxed);
    if (next == nullptr) {
        next = reinterpret_cast<Dlsym>(real_dlsym()(RTLD_NEXT, "dlsym"));
        cached.store(next, std::memory_order_relaxed);
    }
    return next;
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
    void* library = open_library(info.dli_fname, RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    void* function = next_dlsym()(library, name);
    dlclose(library);
    return function;
}

}  // namespace

// Returned in rax and rdx.
struct DlsymAnswer {
    void* wrapper;
    Dlsym otherwise;
};

// RTLD_NEXT is another interposer's search for the real function. A failure is repeated by the real dlsym,
// so that dlerror names the job's caller.
extern "C" [[gnu::used]] DlsymAnswer stepleak_answer_dlsym(void* library, const char* name,
                                                           const void* caller) {
    const Hook* hook = library == RTLD_NEXT || options().disabled ? nullptr : find_hook(name);
    if (hook == nullptr) return {nullptr, next_dlsym()};
    void* function = next_dlsym()(library, name);
    if (function == nullptr && library == RTLD_DEFAULT) function = find_in_scope_of(caller, name);
    return {function == nullptr ? nullptr : wrapper_for(*hook, function), next_dlsym()};
}

}  // namespace stepleak::shim::cuda

// glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so the real dlsym must be
// reached by a jump, with the job's own return address on the stack.
__asm__(R"(
    .pushsection .text
    .globl dlsym
    .type dlsym, @function
dlsym:
    .cfi_startproc
    endbr64
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call stepleak_answer_dlsym
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %rax, %rax
    jz 1f
    ret
1:  jmp *%rdx
    .cfi_endproc
    .size dlsym, . - dlsym
    .popsection
)");
