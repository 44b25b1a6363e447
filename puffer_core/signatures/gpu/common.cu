// source.py defines the names in capitals. Every scalar argument of a kernel has 64 bits.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// A shingle's two hashes, or an item's.
struct alignas(8) Pair {
    u32 low, high;
};

// Where a strip's shingles were written.
struct alignas(8) Span {
    int first, count;
};

__device__ inline u32 mix32(u32 value) {
    value = (value ^ value >> 16) * MIX32_FIRST;
    value = (value ^ value >> 15) * MIX32_SECOND;
    return value ^ value >> 15;
}

__device__ inline u64 mix64(u64 value) {
    value = (value ^ value >> 30) * MIX64_FIRST;
    value = (value ^ value >> 27) * MIX64_SECOND;
    return value ^ value >> 31;
}

// The last document d with firsts[d] <= piece. Empty documents have no pieces and are passed over.
__device__ inline int owner(const int* firsts, int documents, int piece) {
    int low = 0, high = documents;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (firsts[middle] <= piece) low = middle;
        else high = middle;
    }
    return low;
}
