#include "base/progress.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <thread>

#include "catch.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the test has one thread.

namespace stepleak::analyzer {
namespace {

// What slow work of four pieces writes, with standard error on `theirs`.
std::string written_to(int theirs, int ours) {
    const int saved = ::dup(STDERR_FILENO);
    ::dup2(theirs, STDERR_FILENO);
    {
        Progress progress("reading file", 4);
        std::this_thread::sleep_for(std::chrono::milliseconds(310));
        progress.advance();
    }
    ::dup2(saved, STDERR_FILENO);
    ::close(saved);
    ::close(theirs);
    std::string text;
    std::array<char, 256> chunk{};
    for (ssize_t size = 0; (size = ::read(ours, chunk.data(), chunk.size())) > 0;)
        text.append(chunk.data(), static_cast<std::size_t>(size));
    ::close(ours);
    return text;
}

std::string written_to_terminal(const char* kind) {
    ::setenv("TERM", kind, 1);
    const int ours = ::posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE(::unlockpt(ours) == 0);
    return written_to(::open(::ptsname(ours), O_RDWR | O_NOCTTY), ours);
}

}  // namespace

TEST_CASE("long work shows its progress on a terminal, and wipes it") {
    CHECK(written_to_terminal("xterm") == "\r\x1b[Kstepleak: reading file 1 of 4 (25%)\r\x1b[K");
}

TEST_CASE("a log and a dumb terminal get no progress") {
    std::array<int, 2> pipe{};
    REQUIRE(::pipe(pipe.data()) == 0);
    CHECK(written_to(pipe[1], pipe[0]).empty());
    CHECK(written_to_terminal("dumb").empty());
}

}  // namespace stepleak::analyzer

// NOLINTEND(concurrency-mt-unsafe)
