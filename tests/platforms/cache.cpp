// A library that keeps a block in each call, under the function that -DKEEPER names, and its caller.
#include <stepleak/stepleak.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

void keep();

#ifdef KEEPER
namespace KEEPER {
namespace {
void* volatile last;
[[gnu::noinline]] void fetch_or_create() { last = std::malloc(100'000); }
}  // namespace
}  // namespace KEEPER

void keep() { KEEPER::fetch_or_create(); }
#else
int main(int count, char** words) {
    for (int step = 0; step < 60; ++step) {
        keep();
        stepleak_step();
    }
    return count > 1 && std::string_view(words[1]) == "killed" ? std::raise(SIGTERM) : 0;
}
#endif
