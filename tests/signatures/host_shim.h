// Enough of CUDA to run the kernels' own source on the host: a real thread for each thread of a block, real
// barriers and real atomics. Blocks run one after another, last first, since nothing may rely on their order.

#include <pthread.h>

#define __device__
#define __global__
#define __shared__ static

struct Index { unsigned x; };
static thread_local Index threadIdx, blockIdx;
static pthread_barrier_t barrier;
static int votes[3];
static thread_local int ballot;

template <class T> T min(T a, T b) { return a < b ? a : b; }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline void __syncthreads() { pthread_barrier_wait(&barrier); }

inline int __syncthreads_or(int vote) {
    int* box = votes + ballot++ % 3;
    __atomic_store_n(votes + ballot % 3, 0, __ATOMIC_RELAXED);
    __atomic_fetch_or(box, vote, __ATOMIC_RELAXED);
    __syncthreads();
    return __atomic_load_n(box, __ATOMIC_RELAXED);
}

template <class T> void atomicAdd(T* cell, T value) { __atomic_fetch_add(cell, value, __ATOMIC_RELAXED); }

template <class T> void atomicMin(T* cell, T value) {
    T seen = __atomic_load_n(cell, __ATOMIC_RELAXED);
    while (value < seen && !__atomic_compare_exchange_n(cell, &seen, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

template <class T> void atomicMax(T* cell, T value) {
    T seen = __atomic_load_n(cell, __ATOMIC_RELAXED);
    while (value > seen && !__atomic_compare_exchange_n(cell, &seen, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

// Every argument of a kernel has 64 bits, and C's calling convention ignores those past the last.
typedef unsigned long long Word;
typedef void (*Kernel)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
struct Worker { pthread_t handle; Kernel kernel; const Word* arguments; unsigned blocks, number; };

static void* work(void* opaque) {
    const Worker* worker = static_cast<Worker*>(opaque);
    const Word* a = worker->arguments;
    threadIdx.x = worker->number;
    for (blockIdx.x = worker->blocks; blockIdx.x--;) {
        worker->kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
        __syncthreads();
    }
    return nullptr;
}

extern "C" void launch(Kernel kernel, unsigned blocks, unsigned threads, const Word* arguments) {
    static Worker workers[1024];
    votes[0] = 0;
    pthread_barrier_init(&barrier, nullptr, threads);
    for (unsigned number = 0; number < threads; number++) {
        workers[number] = Worker{{}, kernel, arguments, blocks, number};
        pthread_create(&workers[number].handle, nullptr, work, workers + number);
    }
    for (unsigned number = 0; number < threads; number++) pthread_join(workers[number].handle, nullptr);
    pthread_barrier_destroy(&barrier);
}
