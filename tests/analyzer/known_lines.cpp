// Keeps known bytes at known lines, on several threads, for 40 steps.
#include <stepleak/stepleak.h>

#include <array>
#include <cstdlib>
#include <thread>
#include <vector>

namespace shop {

thread_local void* volatile sink;

[[gnu::always_inline]] inline void keep_inlined() {
    sink = std::malloc(5000);  // inlined
}

template <typename Item>
struct Shelf {
    [[gnu::noinline]] static void stock(int count) {
        for (int item = 0; item < count; ++item) sink = new Item;  // stock
    }
};

[[gnu::noinline]] void work() {
    keep_inlined();  // work
    Shelf<std::array<char, 72>>::stock(3);
    sink = std::malloc(900);
    std::free(sink);
}

}  // namespace shop

int main() {
    for (int step = 1; step <= 40; ++step) {
        std::vector<std::thread> threads(4);
        for (std::thread& thread : threads) thread = std::thread(shop::work);
        for (std::thread& thread : threads) thread.join();
        stepleak_step();
        if (step == 30) stepleak_mark("late");
    }
}
