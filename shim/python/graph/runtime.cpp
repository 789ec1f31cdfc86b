#include "python/graph/runtime.hpp"

#include <array>

#include "base/symbols.hpp"
#include "python/interpreter.hpp"

namespace stepleak::shim::graph {
namespace {

// clang-format off
constexpr std::array layouts = {
    //         tuple  str     type  thread       frame                    gen  code
    Layout{10, 24,    48, 72, 864,  280, 24, -1, 24, 32, 48, 56, 352, 0,  0,   104, 112, 32, 72},
    Layout{11, 24,    48, 72, 864,  360, 56, 8,  48, 32, 8,  24, 72,  0,  80,  112, 128, 68, 96},
    Layout{12, 24,    40, 56, 872,  288, 56, 0,  8,  0,  24, 40, 72,  70, 72,  112, 128, 64, 96},
    Layout{13, 24,    40, 56, 872,  304, 72, -1, 8,  0,  24, 40, 72,  70, 72,  112, 128, 64, 96},
    Layout{14, 32,    40, 56, 872,  304, 72, -1, 8,  0,  24, 40, 80,  74, 72,  112, 128, 64, 96},
};
// clang-format on

constinit Runtime known_runtime{};  // Guarded by the GIL.

bool find_functions(Runtime& runtime) {
    runtime.type_type = address_of(find_global_symbol("PyType_Type"));
    return runtime.type_type != 0 && resolve_global("PyInterpreterState_Get", runtime.interpreter) &&
           resolve_global("PyInterpreterState_Main", runtime.main_interpreter) &&
           resolve_global("PyInterpreterState_ThreadHead", runtime.first_thread) &&
           resolve_global("PyThreadState_Next", runtime.next_thread) &&
           resolve_global("PyImport_GetModuleDict", runtime.modules) &&
           resolve_global("PyDict_Next", runtime.dict_next) && resolve_global("Py_DecRef", runtime.release);
}

}  // namespace

const Runtime* find_runtime() {
    for (const Layout& layout : layouts) {
        if (known_runtime.layout.minor_version != 0) break;
        if (layout.minor_version == python_minor_version() && find_functions(known_runtime)) {
            known_runtime.layout = layout;
        }
    }
    return known_runtime.layout.minor_version != 0 ? &known_runtime : nullptr;
}

std::span<const Address> Runtime::tuple_items(Address tuple) const {
    if (!is_a(tuple, type_flag::is_tuple)) return {};
    return {reinterpret_cast<const Address*>(tuple + layout.tuple_items), field(tuple, offset::size)};
}

std::string_view Runtime::text(Address object) const {
    constexpr unsigned kind_and_compact = 0x3c;
    constexpr unsigned one_byte_and_compact = 0x24;
    constexpr unsigned ascii = 0x40;
    if (!is_a(object, type_flag::is_str)) return {};
    const auto state = field<std::uint32_t>(object, offset::str_state);
    if ((state & kind_and_compact) != one_byte_and_compact) return {};
    const Address data = object + ((state & ascii) != 0 ? layout.ascii_data : layout.latin1_data);
    return {reinterpret_cast<const char*>(data), field(object, offset::size)};
}

std::int64_t Runtime::natural_number(Address object) const {
    if (!is_a(object, type_flag::is_int)) return -1;
    auto digits = field<std::int64_t>(object, offset::size);
    // From 3.12 the size is a tag: the count of digits above three bits, of which 2 means negative.
    if (at_least(12)) digits = (digits & 2) != 0 ? -1 : digits >> 3;
    if (digits < 0 || digits > 2) return -1;
    std::int64_t value = 0;
    while (digits-- > 0) value = value << 30 | field<std::uint32_t>(object, offset::int_digits + 4 * digits);
    return value;
}

Address Runtime::dict_item(Address dict, std::string_view key) const {
    if (!is_a(dict, type_flag::is_dict)) return 0;
    Address name = 0;
    Address value = 0;
    for (std::ptrdiff_t position = 0; dict_next(dict, &position, &name, &value) != 0;) {
        if (text(name) == key) return value;
    }
    return 0;
}

}  // namespace stepleak::shim::graph
