// A plugin with its own operator new, in a program that has none.
#include <cstdlib>
#include <new>

static int calls;

void* operator new(std::size_t size) {
    calls++;
    return std::malloc(size);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

extern "C" int count_own_calls() {
    operator delete(operator new(8));
    return calls;
}
