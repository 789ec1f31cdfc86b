// What stepleak knows about particular libraries, as one table. The analysis reads how to recognise a row and
// keeps a pointer to it. Only the output reads its words.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

namespace stepleak::analyzer {

// How a rule is recognised, and what follows from it.
enum class Sign : std::uint8_t {
    // A pattern occurs in the stack of a site that holds no tensors. Such sites are a store of the library's,
    // and one finding. A store with a bound is excused. Its patterns should name a library, by its file, its
    // namespace or its public entry, since inner functions are renamed.
    store,
    // Only a variable of a running function keeps it, in a file whose name ends so. It is a bounded store.
    passing_call,
    // A heap block or mapping is allocated under the library. It counts for the pool that the pattern names.
    under_library,
    // The library lists all the memory that it has handed out, and owns none of it.
    lists_blocks,

    // These choose between several paths to one object.
    function_wrapper,  // An object of this type counts as a function: importing it does not make it the
                       // user's.
    class_attribute,   // Instances repeat their class's attribute of this name and type. Use the class's.

    // Sites grow whose stacks pass through a file that ends in a pattern. All that grows at their line is one
    // finding. `under` is the file in which the library runs the user's function to trace it. It may
    // put `unless` before that function's name.
    compiler,

    // These only word a finding that Python does not hold.
    in_first_stack,  // A pattern occurs in the stack of the cause.
    in_lost_stack,   // It occurs in any stack of a finding that is lost.
    in_any_stack,    // It occurs in any stack of a finding with a native holder.

    // These word a holder in Python. The first row that matches any step of its path is taken.
    path_type,  // An object of this type, unless its tables hold objects of the type `unless`. It may end in
                // `*`.
    path_attribute,  // An attribute whose name ends so.
    path_handlers,   // The interpreter's handlers of this name.
    path_class,      // The class itself.
    path_frame,      // A frame that does not run.

    // A pattern occurs in a Python frame's `file in function`. The innermost such frame of a site says what
    // its
    // tensors are for, unless a model says otherwise. `keeper` is the name of that use.
    tensor_use,
    // The same for a frame under which a model's layers are not called one by one, and for one under which
    // they
    // keep nothing for backward.
    compiled_call,
    checkpointed_call,
    backward_call,  // Frames of a backward pass.

    // A child of multiprocessing runs a function whose name ends so. The row names the process.
    process_target,

    // Each of these is recognised by a function, which asks for its row with rule_for().
    cell_output,
    default_argument,
    gradient,
    native_hook,
    autograd_graph,
    tensor_view,
    array_view,
    threads,
    communicators,
};

// Past either, a store is not what its documented capacity leads one to expect, and is judged like any
// growth.
struct Bound {
    double bytes = 0;
    double blocks = std::numeric_limits<double>::infinity();
};

struct Rule {
    Sign sign{};
    std::array<std::string_view, 4> patterns{};
    std::string_view unless{};
    std::string_view under{};    // How the name of the path's root starts, or that of a type on it.
    std::string_view library{};  // How the name of its file starts.
    Bound bound{};
    bool is_container = false;  // The attribute must be the container that gains, not only lead to it.
    bool is_one_cause = false;  // All that it matches below one of the user's names is one finding.

    // Any of the words may be empty.
    std::string_view keeper{};   // Its name. That of a bounded store is part of the finding's id.
    std::string_view detail{};   // Of the holder, or of the bound.
    std::string_view summary{};  // Of the finding.
    std::string_view advice{};   // output/advice.cpp fills in its fields, such as `{handle}`.

    [[nodiscard]] bool is_bounded() const { return bound.bytes > 0; }
};

std::span<const Rule> rules();

// The rows with this sign, and the first of them.
std::vector<const Rule*> rules_for(Sign sign);
const Rule* rule_for(Sign sign);

}  // namespace stepleak::analyzer
