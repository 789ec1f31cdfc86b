#pragma once

namespace stepleak::shim::cuda {

void forget_communicators();

}  // namespace stepleak::shim::cuda
