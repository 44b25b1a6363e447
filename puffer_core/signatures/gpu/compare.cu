// Verification. A block takes up to THREADS probes of one bucket, one to a thread and held in registers, and
// passes the bucket's holders through shared memory a tile at a time.

__device__ inline int unequal_positions(const u32* left, const u32* right) {
    int distance = 0;
#pragma unroll
    for (int word = 0; word < (PLANE_WORDS ? PLANE_WORDS : SIGNATURE_WORDS); word++) {
        u32 different = left[word] ^ right[word];
#if PLANE_WORDS
#pragma unroll
        for (int plane = 1; plane < BITS; plane++)
            different |= left[plane * PLANE_WORDS + word] ^ right[plane * PLANE_WORDS + word];
#else
        different = (((different & 0x7F7F7F7Fu) + 0x7F7F7F7Fu) | different) & 0x80808080u;  // a bit a byte
#endif
        distance += __popc(different);
    }
    return distance;
}

// Block b takes the probes from first_probes[b] to first_probes[b + 1], which share their start.
// `results` gets (holder, distance) for each probe, or -1 for the holder.
extern "C" __global__ void find_first(
    const u32* __restrict__ probes, const u32* __restrict__ holders, const int* starts, const int* stops,
    const int* first_probes, int* results
) {
    __shared__ u32 tile[TILE_HOLDERS * SIGNATURE_WORDS];
    __shared__ int block_stop;
    const int probe = first_probes[blockIdx.x] + threadIdx.x;
    const bool present = probe < first_probes[blockIdx.x + 1];
    const int stop = present ? stops[probe] : 0;
    u32 own[SIGNATURE_WORDS];
#pragma unroll
    for (int word = 0; word < SIGNATURE_WORDS; word++)
        own[word] = present ? probes[i64(probe) * SIGNATURE_WORDS + word] : 0;

    if (threadIdx.x == 0) block_stop = 0;
    __syncthreads();
    atomicMax(&block_stop, stop);

    int found = -1, found_distance = 0;
    // The vote also keeps a tile in place until every thread has finished with it.
    for (int start = starts[first_probes[blockIdx.x]]; __syncthreads_or(found < 0 && start < stop);
         start += TILE_HOLDERS) {
        const int words = min(TILE_HOLDERS, block_stop - start) * SIGNATURE_WORDS;
        for (int word = threadIdx.x; word < words; word += THREADS)
            tile[word] = holders[i64(start) * SIGNATURE_WORDS + word];
        __syncthreads();
        for (int holder = 0; found < 0 && holder < min(TILE_HOLDERS, stop - start); holder++) {
            const int distance = unequal_positions(own, tile + holder * SIGNATURE_WORDS);
            if (distance <= ALLOWED) found = start + holder, found_distance = distance;
        }
    }
    if (present) results[2 * probe] = found, results[2 * probe + 1] = found_distance;
}
