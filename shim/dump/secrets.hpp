#pragma once

#include <string_view>

#include "base/fixed_text.hpp"

namespace stepleak::shim {

// Masks the secrets in a command line, one argument after the other: the values of options and variables
// named like secrets, the credentials in URLs, and words that start like well-known tokens. An argument
// may be a whole script, as after `sh -c`.
class SecretMasker {
public:
    // Valid until the next call.
    std::string_view mask(std::string_view argument);

private:
    // Adds a word, or only its `name=` or `name:`, and gives what is left of it.
    std::string_view add_first_part(std::string_view word);

    PathText masked_;
    bool secret_follows_ = false;
};

}  // namespace stepleak::shim
