#include "rules/rules.hpp"

#include <algorithm>

#include "stepleak/graph_format.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double mebibyte = 1 << 20;

constexpr std::array table = {
    Rule{.sign = Sign::store,
         .patterns = {"c10d::FlightRecorder::record", "c10d::FlightRecorder::recordWithResetEnabled"},
         .bound = {64 * mebibyte},
         .keeper = "PyTorch's flight recorder",
         .detail = "it keeps the last 2,000 collectives, or TORCH_FR_BUFFER_SIZE"},
    Rule{.sign = Sign::store,
         .patterns = {"dnnl::impl::*cache*::get_or_create",
                      "ideep::utils::computation_cache::fetch_or_create"},
         .bound = {1024 * mebibyte},
         .keeper = "oneDNN's cache of CPU kernels",
         .detail = "it keeps 1,024 kernels, or ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY"},
    // The buffers of threads that have ended stay for good, and show in the number of blocks.
    Rule{.sign = Sign::store,
         .patterns = {"mkl_serv_allocate", "mkl_blas_*_getbufs*"},
         .bound = {256 * mebibyte, 16},
         .keeper = "MKL's set of work buffers",
         .detail = "it keeps a few for each thread, or none with MKL_DISABLE_FAST_MM=1"},
    Rule{.sign = Sign::store,
         .patterns = {"cublasLt*Matmul", "cublasLt*MatmulAlgoGetHeuristic"},
         .bound = {256 * mebibyte},
         .keeper = "cuBLAS's cache of kernels",
         .detail = "it loads each of its kernels once, and keeps 8,192 choices, or "
                   "CUBLASLT_HEURISTICS_CACHE_CAPACITY"},
    Rule{.sign = Sign::store,
         .patterns = {"at::native::run_single_conv", "at::native::run_fused_conv"},
         .bound = {4096 * mebibyte},
         .keeper = "PyTorch's cache of cuDNN's convolution plans",
         .detail = "it keeps 10,000 plans for each thread, or TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT"},
    Rule{.sign = Sign::store,
         .patterns = {"CuFFTParamsLRUCache::lookup", "CuFFTConfig::CuFFTConfig"},
         .bound = {1024 * mebibyte},
         .keeper = "PyTorch's cache of cuFFT's plans",
         .detail = "it keeps 4,096 plans for each device, or torch.backends.cuda.cufft_plan_cache.max_size"},
    Rule{.sign = Sign::store,
         .patterns = {"multiprocessing/reductions.py:* in rebuild_storage_*",
                      "multiprocessing/reductions.py:* in reduce_storage"},
         .bound = {mebibyte},
         .keeper = "PyTorch's table of shared tensors",
         .detail = "it drops the dead ones at 128 entries"},
    Rule{.sign = Sign::store,
         .patterns = {"re/_compiler.py:* in compile", "sre_compile.py:* in compile"},
         .bound = {4 * mebibyte},
         .keeper = "Python's cache of regular expressions",
         .detail = "it keeps 512 patterns"},
    Rule{.sign = Sign::store,
         .patterns = {"gcs_server"},
         .bound = {1024 * mebibyte},
         .keeper = "Ray's history of tasks",
         .detail = "it keeps 100,000, or RAY_task_events_max_num_task_in_gcs"},
    // Each graph takes a few MB from a thousand sites, and stale words in them lead to holders that have no
    // part in it. The outputs are made in there too, and whoever keeps one keeps its heap blocks.
    Rule{.sign = Sign::store,
         .patterns = {"at::native::run_cudnn_SDP_*"},
         .unless = "at::detail::empty_*",
         .library = "libcudnn",
         .keeper = "PyTorch's cache of cuDNN graphs",
         .detail = "it has no size limit",
         .summary = "PyTorch keeps a cuDNN graph for each new shape of attention",
         .advice = "pad batches to a few lengths, or call torch.backends.cuda.enable_cudnn_sdp(False)"},

    Rule{.sign = Sign::under_library, .patterns = {"nccl"}, .library = "libnccl"},
    Rule{.sign = Sign::lists_blocks, .library = "libcuda"},

    Rule{.sign = Sign::function_wrapper, .patterns = {"functools._lru_cache_wrapper"}},
    Rule{.sign = Sign::class_attribute, .patterns = {"manager", "logging.Manager"}},

    Rule{
        .sign = Sign::compiler,
        .patterns = {"jax/_src/interpreters/mlir.py", "jax/_src/compiler.py"},
        .under = "jax/_src/interpreters/partial_eval.py",
        .summary = "{function} is recompiled {when}",
        .advice =
            "pass what changes as an array and not in static_argnums or static_argnames, pad inputs to a few "
            "shapes, and call jax.jit() once, outside the loop"},
    Rule{.sign = Sign::compiler,
         .patterns = {"tensorflow/python/framework/func_graph.py"},
         .under = "tensorflow/python/framework/func_graph.py",
         .summary = "{function} is retraced {when}",
         .advice = "pass tensors and not Python numbers, give an input_signature if shapes vary, and call "
                   "tf.function() once, outside the loop"},

    Rule{.sign = Sign::in_first_stack,
         .patterns = {"torch::profiler::impl::*"},
         .summary = "PyTorch's profiler keeps every event while it records",
         .advice = "stop it after a few steps, or give it a schedule"},
    Rule{.sign = Sign::in_any_stack,
         .patterns = {"torch/distributed/_functional_collectives.py"},
         .advice = "call wait() on the result on every rank: PyTorch keeps it until it is used"},
    // A leaf's gradient has a graph, which leads back to the leaf.
    Rule{
        .sign = Sign::in_lost_stack,
        .patterns = {"torch/autograd/*in backward"},
        .under = "torch::autograd::AccumulateGrad",
        .summary =
            "backward(create_graph=True) ties each leaf tensor to its gradient in a cycle that nothing frees",
        .advice =
            "use torch.autograd.grad() in place of backward(), or set the leaf's .grad to None after use"},
    Rule{.sign = Sign::in_any_stack,
         .patterns = {"tensorflow/python/ops/*in var_handle_op"},
         .advice = "call keras.backend.clear_session() after each model"},
    Rule{.sign = Sign::in_any_stack,
         .patterns = {"at::autocast::cached_cast"},
         .advice = "if one autocast block spans many steps, its cache keeps each tensor that it casts: enter "
                   "it in each step; otherwise, {general}"},

    // A cache with a limit keeps each result in a link of its list.
    Rule{.sign = Sign::path_type,
         .patterns = {"functools._lru_cache_wrapper"},
         .unless = "functools._lru_list_elem",
         .detail = "an lru_cache with no size limit",
         .advice = "call {handle}.cache_clear() when you are done{bound}"},
    Rule{.sign = Sign::path_type,
         .patterns = {"functools._lru_cache_wrapper"},
         .detail = "an lru_cache",
         .advice = "call {handle}.cache_clear() when you are done{bound}"},
    Rule{.sign = Sign::path_type,
         .patterns = {"AccumulateGrad"},
         .detail = "hooks that are never removed",
         .advice = "register the hook once, or call remove() on the handle that registering returns"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_hooks"},
         .detail = "hooks that are never removed",
         .advice = "register the hook once, or call remove() on the handle that registering returns"},
    // A graph gives atexit's handlers no name.
    Rule{.sign = Sign::path_handlers,
         .detail = "exit handlers",
         .advice = "call atexit.unregister() when you are done with the object, or register a function that "
                   "does not refer to it"},
    Rule{.sign = Sign::path_handlers,
         .patterns = {format::graph::signal_handlers},
         .detail = "a handler set with signal.signal()",
         .advice = "put the previous handler back when you are done with the object, or set one handler for "
                   "the whole job"},
    Rule{.sign = Sign::path_handlers,
         .patterns = {format::graph::fork_handlers},
         .detail = "os.register_at_fork() keeps them for good",
         .advice = "register one function for all objects, or one that refers to the object weakly"},
    Rule{.sign = Sign::path_class,
         .patterns = {"Gcf"},
         .is_one_cause = true,
         .detail = "figures that pyplot keeps open",
         .advice = "call plt.close(figure) when you have saved or logged it"},
    Rule{.sign = Sign::path_type,
         .patterns = {"spacy.vocab.Vocab", "spacy.strings.StringStore"},
         .is_one_cause = true,
         .summary = "spaCy's vocabulary keeps every new token",
         .advice =
             "run each batch inside `with nlp.memory_zone():`, which spaCy has from 3.8, and keep no Doc "
             "beyond it"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_user_attrs"},
         .under = "optuna.",
         .detail = "a study keeps all its trials",
         .advice = "give set_user_attr() a number or the path of a file, and not the object itself"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_models", "_optimizers"},
         .under = "accelerate.",
         .is_one_cause = true,
         .detail = "an Accelerator keeps all that it has prepared",
         .advice = "call {handle}.free_memory() when you are done with each model"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_python_cu", "concrete_type_store"},
         .under = "torch.jit.",
         .is_one_cause = true,
         .summary = "TorchScript keeps the code of every module that it has traced or scripted",
         .advice = "trace or script the model once, and reuse the result: it shares the model's parameters"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_pg_map", "_pg_names"},
         .is_one_cause = true,
         .detail = "process groups that are never destroyed",
         .advice = "create the group once and reuse it, or end it with dist.destroy_process_group(group)"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_children"},
         .under = "multiprocessing.",
         .detail = "children that have not ended",
         .advice =
             "end the processes that this line starts, and join() them; or start them once and reuse them"},
    Rule{.sign = Sign::path_type,
         .patterns = {"itertools._tee"},
         .detail = "an iterator of a tee, which keeps all that its twin has read ahead",
         .advice = "advance {handle} along with its twin, or delete it"},
    Rule{.sign = Sign::path_type,
         .patterns = {"itertools.cycle"},
         .detail = "itertools.cycle() saves every item of the first pass",
         .advice = "write `while True: yield from loader` in place of cycle(loader)"},
    Rule{.sign = Sign::path_type,
         .patterns = {"queue.Queue", "asyncio.queues.Queue"},
         .detail = "a queue that is filled faster than it is emptied",
         .advice = "have something read {handle}, and give it a maxsize, so that its producer waits"},
    Rule{.sign = Sign::path_type,
         .patterns = {"multiprocessing.queues.Queue"},
         .detail = "a queue that is filled faster than it is emptied",
         .advice = "have something read {handle}, and give it a maxsize, so that its producer waits"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_work_queue", "_pending_work_items"},
         .under = "concurrent.futures.",
         .detail = "tasks that wait for a worker",
         .advice = "wait for an earlier task's result() before you submit more, or add workers"},
    Rule{.sign = Sign::path_type,
         .patterns = {"weakref.finalize._Info"},
         .detail = "a finalizer that refers to its own object",
         .advice = "give weakref.finalize() a function and arguments that do not refer to the object, and no "
                   "bound method of it"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"param_groups", "state"},
         .under = "torch.optim.",
         .is_container = true,
         .is_one_cause = true,
         .detail = "an optimizer keeps each parameter that it is given",
         .advice = "stop calling add_param_group() in the loop: give short-lived parameters an optimizer of "
                   "their own"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"handlers"},
         .under = "logging.",
         .is_container = true,
         .detail = "a logger's handlers",
         .advice =
             "add the handler once, or call removeHandler(handler) and handler.close() when you are done"},
    Rule{.sign = Sign::path_type,
         .patterns = {"torchmetrics.*"},
         .is_one_cause = true,
         .detail = "a metric keeps every batch until it is reset",
         .advice = "call the metric's reset() once you have its value"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_metrics"},
         .under = "prometheus_client.",
         .detail = "a series for each value of the labels",
         .advice = "give {handle}.labels() values from a small set, such as a route and not a URL"},
    Rule{.sign = Sign::path_attribute,
         .patterns = {"_context_handle"},
         .under = "tensorflow.",
         .is_one_cause = true,
         .summary = "TensorFlow's context keeps a kernel for each variable and function that it has seen",
         .advice = "call keras.backend.clear_session() after each model"},
    Rule{.sign = Sign::path_type,
         .patterns = {"numba.core.codegen.*"},
         .is_one_cause = true,
         .summary = "Numba compiles again and again, and keeps all its code",
         .advice = "define the compiled function once, outside the function or loop that calls it"},
    Rule{.sign = Sign::path_type,
         .patterns = {"traceback"},
         .detail = "the traceback of a kept exception, with the variables of its frames",
         .advice = "keep the exception's text and not the exception, or set its __traceback__ to None each "
                   "time that it is caught"},
    Rule{.sign = Sign::path_type,
         .patterns = {"coroutine"},
         .detail = "a task that still waits",
         .advice = "make sure that what it awaits comes, or give it a timeout with asyncio.wait_for()"},
    Rule{.sign = Sign::path_frame,
         .detail = "a suspended generator or a kept frame",
         .advice = "close() or drop it when you are done, or empty the variable"},

    Rule{.sign = Sign::process_target, .patterns = {"multiprocessing.pool.worker"}, .keeper = "Pool worker"},
    Rule{.sign = Sign::process_target,
         .patterns = {"futures.process._process_worker"},
         .keeper = "ProcessPoolExecutor worker"},
    Rule{.sign = Sign::process_target,
         .patterns = {"process_executor._process_worker"},
         .keeper = "joblib worker"},

    Rule{.sign = Sign::cell_output,
         .detail = "IPython keeps the value that each cell ends in",
         .advice = "end the cell with `;` so that it gives no {handle}, and run `%reset -f out` to drop the "
                   "earlier ones"},
    Rule{.sign = Sign::default_argument,
         .detail = "a default argument, which all calls share",
         .advice = "make the default None and create the container inside the function, or bound it"},
    Rule{.sign = Sign::gradient,
         .is_one_cause = true,
         .detail = "through its .grad",
         .advice = "call zero_grad() in each step, and let it set the gradients to None"},
    Rule{.sign = Sign::native_hook,
         .advice = "a hook that PyTorch keeps in C++ refers to it: call remove() on the hook's handle, or "
                   "its owner's destroy() or close(); gc.collect() will not help"},
    Rule{.sign = Sign::autograd_graph,
         .advice = "keep tensor.detach() or tensor.item() in {handle}, not a tensor that has a grad_fn"},
    Rule{.sign = Sign::tensor_view,
         .advice = "copy the view into one tensor that is made up front, or keep view.clone(); either lets "
                   "the rest of the storage go"},
    Rule{.sign = Sign::array_view,
         .advice = "if the view is a small part, keep view.copy(); otherwise {general}"},
    Rule{.sign = Sign::threads,
         .keeper = "a thread",
         .detail = "it still runs, or was never joined",
         .summary = "Threads pile up, each with its stack",
         .advice = "let the threads that this line starts end, and join or detach them; or use a pool"},
    // The patterns find where PyTorch makes a process group: a file, and a part of a function's name.
    Rule{.sign = Sign::communicators,
         .patterns = {"distributed_c10d.py", "group"},
         .advice = "create the group once and reuse it, or end it with dist.destroy_process_group(group) or "
                   "ncclCommDestroy"},
};

}  // namespace

std::span<const Rule> rules() { return table; }

std::vector<const Rule*> rules_for(Sign sign) {
    std::vector<const Rule*> rows;
    for (const Rule& rule : table) {
        if (rule.sign == sign) rows.push_back(&rule);
    }
    return rows;
}

const Rule* rule_for(Sign sign) { return &*std::ranges::find(table, sign, &Rule::sign); }

}  // namespace stepleak::analyzer
