#include "ledger/arrays.hpp"

#include <algorithm>

#include "stacks/python_stack.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t max_heights = 1024;
constexpr std::size_t max_modules = 1 << 16;

Address innermost_module() {
    const OwnPythonState state;
    Address frame = module_call_code != 0 && state.get() != 0 ? innermost_python_frame(state.get()) : 0;
    for (std::size_t depth = 0; frame != 0 && depth < max_python_depth; ++depth) {
        if (!is_entry_frame(frame) && code_of(frame) == module_call_code)
            return field(frame, python_layout.frame.variables) & ~reference_tags;
        frame = field(frame, python_layout.frame.previous);
    }
    return 0;
}

Height higher(Height one, Height other) { return other.bytes > one.bytes ? other : one; }

void add_height(ArrayLooks& looks, Height height) {
    Vector<Height>& course = looks.course;
    if (looks.seen++ % looks.stride != 0) {
        course.back() = higher(course.back(), height);
        return;
    }
    if (course.size() == max_heights) {
        for (std::size_t index = 0; index < max_heights / 2; ++index)
            course[index] = higher(course[2 * index], course[2 * index + 1]);
        course.truncate(max_heights / 2);
        looks.stride *= 2;
    }
    if (!course.push_back(height)) looks.follow(PoolId::none);
}

}  // namespace

void ArrayLooks::follow(PoolId pool) {
    followed = pool;
    course.clear();
    stride = 1;
    seen = 0;
}

void ArrayLooks::release() {
    follow(PoolId::none);
    course.release();
    modules.release();
    first_in_module = SiteId::none;
}

void look_at_array(const Locked& locked, SiteId id, std::size_t size) {
    Site& site = sites(locked)[id];
    if (site.pool == array_looks.followed) add_height(array_looks, {id, sites(locked)[site.pool].bytes});
    if (site.looks == looks_at_each_site) return;
    ++site.looks;
    const Address module = innermost_module();
    if (module == 0 || array_looks.modules.size() == max_modules) return;
    if (array_looks.first_in_module == SiteId::none) array_looks.first_in_module = id;
    if (MadeInModule* made = array_looks.modules.find_or_add(mix(module, static_cast<std::uint64_t>(id)) | 1))
        *made = {id, module, made->bytes + static_cast<std::int64_t>(size)};
}

}  // namespace stepleak::shim
