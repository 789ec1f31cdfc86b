#include "policy/text_file.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "dump/error.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {

std::string read_text_file(const std::string& path, std::string_view what, std::size_t max_size) {
    const auto failure = [&](std::string_view why) {
        return Error(fmt::format("cannot read the {} {}: {}", what, path, why));
    };
    std::ifstream file(path, std::ios::binary);
    std::string text;
    std::array<char, 65536> chunk{};
    while (file && text.size() <= max_size)
        text.append(chunk.data(), file.read(chunk.data(), chunk.size()).gcount());
    if (text.size() > max_size) throw failure(fmt::format("it is larger than {}", size_in_words(max_size)));
    if (!file.eof()) throw failure(std::strerror(errno));
    if (text.find('\0') != std::string::npos) throw failure("it is UTF-16 or not text; save it as UTF-8");
    return text;
}

}  // namespace stepleak::analyzer
