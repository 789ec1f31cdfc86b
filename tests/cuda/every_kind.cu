// Uses each kind of memory through CUDA's runtime, with a mark after each. It needs a GPU.
#include <cuda_runtime.h>
#include <stepleak/stepleak.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

void check(cudaError_t result, const char* call) {
    if (result == cudaSuccess) return;
    std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
    std::_Exit(1);
}

#define CHECK(call) check(call, #call)

__global__ void fill(char* bytes) { bytes[threadIdx.x] = 1; }

// Lends 6 MiB until the other end closes its pipe.
[[noreturn]] void lend(int handle_pipe, int done_pipe) {
    void* memory = nullptr;
    cudaIpcMemHandle_t handle;
    CHECK(cudaMalloc(&memory, 6 * mebibyte));
    CHECK(cudaIpcGetMemHandle(&handle, memory));
    char done = 0;
    std::_Exit(write(handle_pipe, &handle, sizeof handle) == sizeof handle && read(done_pipe, &done, 1) == 0
                   ? 0
                   : 1);
}

void borrow(int handle_pipe) {
    cudaIpcMemHandle_t handle;
    void* memory = nullptr;
    if (read(handle_pipe, &handle, sizeof handle) != sizeof handle) std::_Exit(1);
    CHECK(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess));
    stepleak_mark("imported");
    CHECK(cudaIpcCloseMemHandle(memory));
}

void use_each_kind() {
    void* memory = nullptr;
    std::size_t pitch = 0;
    CHECK(cudaMalloc(&memory, 3 * mebibyte));
    fill<<<1, 32>>>(static_cast<char*>(memory));
    CHECK(cudaMallocPitch(&memory, &pitch, 1000, 1024));
    CHECK(cudaMallocManaged(&memory, 2 * mebibyte));
    CHECK(cudaMallocHost(&memory, 4 * mebibyte));
    CHECK(cudaHostRegister(std::aligned_alloc(4096, 16 * mebibyte), 16 * mebibyte, 0));
    cudaArray_t array = nullptr;
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CHECK(cudaMallocArray(&array, &format, 512, 512));
    stepleak_mark("owned by the context");

    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    void* ordered = nullptr;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMallocAsync(&ordered, 8 * mebibyte, stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&memory, 16 * mebibyte, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    CHECK(cudaGraphLaunch(executable, stream));
    stepleak_mark("stream-ordered");
    CHECK(cudaFreeAsync(memory, stream));
    CHECK(cudaFreeAsync(ordered, stream));
    CHECK(cudaStreamSynchronize(stream));
}

}  // namespace

int main() {
    int handle_pipe[2];
    int done_pipe[2];
    if (pipe(handle_pipe) != 0 || pipe(done_pipe) != 0) return 1;
    if (fork() == 0) {
        close(done_pipe[1]);
        lend(handle_pipe[1], done_pipe[0]);
    }
    close(handle_pipe[1]);
    borrow(handle_pipe[0]);
    close(done_pipe[1]);
    wait(nullptr);
    use_each_kind();
    CHECK(cudaDeviceReset());
    stepleak_mark("reset");
}
