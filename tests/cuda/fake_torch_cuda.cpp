// A libtorch_cuda.so that takes memory from the cache, for a kernel and for a tensor that is resized.
#include <cstddef>
#include <cstdint>

extern "C" std::uint64_t tensor_allocate(std::size_t size);

// The stores keep both calls from becoming jumps.
extern "C" void take_workspace(std::uint64_t* address, std::size_t size) { *address = tensor_allocate(size); }

namespace c10 {
struct StorageImpl {
    std::uint64_t address;
};
}  // namespace c10

namespace at::native {
void resize_bytes_cuda(c10::StorageImpl* storage, std::size_t size) {
    storage->address = tensor_allocate(size);
}
}  // namespace at::native
