#pragma once

#include <stdexcept>

namespace stepleak::analyzer {

// Wrong usage or unreadable input. The message names the cause and the remedy, and the command exits with 2.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// A record whose checksum is right but whose fields make no sense. Only that record is lost.
class MalformedRecord : public Error {
public:
    using Error::Error;
};

}  // namespace stepleak::analyzer
