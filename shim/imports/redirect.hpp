// Points the job's pointers to functions at hooks, and back again. One thread at a time may call these,
// within for_each_image.
#pragma once

#include "base/elf_image.hpp"

namespace stepleak::shim {

// It does nothing unless the slot is a variable of the image's that holds `from`.
void redirect(const ElfImage& image, Address slot, Address from, Address to);

// Restores the slots that still hold their hooks. Call the second once that is done for every image.
void undo_redirections(const ElfImage& image);
void forget_redirections();

// Whether the kernel has refused a change since the last call.
bool has_redirection_failed();

}  // namespace stepleak::shim
