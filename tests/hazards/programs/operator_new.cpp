// Aligned, sized and nothrow new and delete work, and failure reaches the new-handler.
// hazard-flags: -fsized-deallocation
#include <initializer_list>
#include <new>
#include "common.h"

static volatile size_t huge = SIZE_MAX / 4;
static int handler_calls;

static void give_up_on_third_call() {
    churn(5);
    if (++handler_calls % 3 == 0) throw std::bad_alloc();
}

template <typename... Alignment>
static void exercise(size_t multiple, Alignment... alignment) {
    auto checked = [multiple](void* block) {
        CHECK(opaque(block) && reinterpret_cast<uintptr_t>(opaque(block)) % multiple == 0);
        return block;
    };
    operator delete(checked(operator new(0, alignment...)), alignment...);
    operator delete(checked(operator new(100, alignment...)), 100, alignment...);
    operator delete[](checked(operator new[](100, alignment...)), 100, alignment...);
    operator delete(checked(operator new(100, alignment..., std::nothrow)), alignment..., std::nothrow);
    CHECK(opaque(operator new[](huge, alignment..., std::nothrow)) == nullptr);
    try {
        opaque(operator new(huge, alignment...));
    } catch (const std::bad_alloc&) {
        printf("alignment %zu: bad_alloc after %d handler calls\n", multiple, handler_calls);
    }
}

int main() {
    exercise(16);
    std::set_new_handler(give_up_on_third_call);
    exercise(16);
    for (size_t alignment : {64, 4096}) exercise(alignment, std::align_val_t(alignment));
}
