// Says which line lost the references of a finding, where the shim has followed some of its objects.
#pragma once

#include "findings/findings.hpp"

namespace stepleak::analyzer {

// Empty unless most of the objects that were followed agree.
std::optional<Loser> find_loser(const Subject& subject, const Sites& births, const HolderPath& path);

// Where one line both makes and loses the objects, its site has the native frames too.
void note_if_birthplace(Loser& loser, const Site& first);

}  // namespace stepleak::analyzer
