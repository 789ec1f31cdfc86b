#include "output/screen.hpp"

#include "catch.hpp"
#include "output/stacks.hpp"

namespace stepleak::analyzer {
namespace {

Frame native(std::string function, std::string module = "libtorch.so") {
    Frame frame;
    frame.kind = format::FrameKind::native;
    frame.function = std::move(function);
    frame.module = std::move(module);
    return frame;
}

std::string wrapped(std::string_view text, std::size_t width) {
    return Screen({.width = width}).put(text, {}, 0).text();
}

}  // namespace

TEST_CASE("a line breaks neither after an arrow nor inside a size or an option") {
    CHECK(wrapped("keeps 293 MB, and more", 10) == "keeps\n293 MB,\nand more");
    CHECK(wrapped("cache -> Tensor", 10) == "cache\n-> Tensor");
    CHECK(wrapped("-> a_long_function", 10) == "-> a_long_function");
    CHECK(wrapped("use --run name", 10) == "use\n--run name");
}

TEST_CASE("a wide character takes two columns, and a combining one none") {
    CHECK(wrapped("数据集 abc", 10) == "数据集 abc");
    CHECK(wrapped("数据集 abcd", 10) == "数据集\nabcd");
    CHECK(wrapped("re\u0301sume\u0301 abc", 10) == "re\u0301sume\u0301 abc");
    CHECK(wrapped("re\u0301sume\u0301 abcd", 10) == "re\u0301sume\u0301\nabcd");
}

TEST_CASE("a function that is named by a hash gives way to its caller") {
    const std::vector frames = {
        native("libcudart_static_5382377d5c772c9d197c0cda9fd9742ee6ad893c", "runtime.so"),
        native("cudaMalloc", "runtime.so")};
    CHECK(folded_stack(frames) == std::vector<std::string>{"cudaMalloc (runtime.so)"});
}

TEST_CASE("plumbing ends at the first frame that says something") {
    std::vector frames = {native("c10::alloc_cpu"), native("at::_ops::randn::call"),
                          native("at::native::randn")};
    CHECK(count_plumbing(frames, nullptr) == 2);
    frames[1].user = true;
    CHECK(count_plumbing(frames, nullptr) == 1);
    CHECK(count_plumbing(std::vector{native("libz.so+0x10", "libz.so")}, frames.data()) == 0);
}

}  // namespace stepleak::analyzer
