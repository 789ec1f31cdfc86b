#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

inline std::string joined(std::span<const std::string> parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text.append(text.empty() ? "" : separator).append(part);
    return text;
}

}  // namespace stepleak::analyzer
