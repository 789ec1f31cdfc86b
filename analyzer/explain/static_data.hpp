// A word in a library's static data may point to a block by chance, or long after it meant anything.
#pragma once

#include "explain/graph.hpp"

namespace stepleak::analyzer {

// Takes the library's name off a native block unless that library had a part in allocating it, or points to
// several blocks of its site. One such word would otherwise claim a whole list or tree. For the site's newest
// block the name stays, with a caveat.
void doubt_static_pointers(const Process& process, Graph& graph);

}  // namespace stepleak::analyzer
