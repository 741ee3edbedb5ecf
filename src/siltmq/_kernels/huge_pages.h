/* Not from malloc, whose heap this would pin between the short-lived buffers of replies. */
#pragma once
#include <stddef.h>
#include <sys/mman.h>

static void *map_memory(size_t size, int huge) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (memory == MAP_FAILED) return NULL;
#if defined(MADV_HUGEPAGE)
    if (huge) madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory;
}
