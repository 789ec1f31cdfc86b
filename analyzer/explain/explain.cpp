#include "explain/explain.hpp"

namespace stepleak::analyzer {

Explanation explain(const Process& /*process*/, const Timeline& /*timeline*/,
                    std::span<const Growth> /*growths*/) {
    return {};
}

}  // namespace stepleak::analyzer
