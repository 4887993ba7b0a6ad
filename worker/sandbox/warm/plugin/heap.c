/* Starting leaves small holes all over the interpreter's two heaps. A child that allocated in them
 * would copy a page for each, so the parent plugs them, and its children allocate side by side. */
#include <malloc.h>

#include "worker/sandbox/warm/plugin/cpython.h"
#include "worker/sandbox/warm/plugin/plugin.h"

#define GRAIN_BYTES 16
#define OBJECT_BYTES_MAX 512  /* CPython leaves what is larger to malloc(). */
#define CACHED_BYTES_MAX 1024 /* glibc keeps a list for each size up to this. */
#define ROW_BYTES (3 * KIB)
#define PLUG_BYTES_MAX MIB

/* A long row of blocks that follow each other shows that the holes of their size are used up. */
static void plug(void *(*allocate)(size_t size), size_t size, size_t stride)
{
    uintptr_t last = 0;
    for (size_t row = 0, total = 0; row < ROW_BYTES && total < PLUG_BYTES_MAX; total += stride) {
        uintptr_t block = (uintptr_t)allocate(size);
        row = block == last + stride ? row + stride : 0;
        last = block;
    }
}

void heap_plug_holes(void)
{
    for (size_t size = GRAIN_BYTES; size <= OBJECT_BYTES_MAX; size += GRAIN_BYTES)
        plug(py.PyObject_Malloc, size, size);
    malloc_trim(0);
    for (size_t stride = CACHED_BYTES_MAX; stride > GRAIN_BYTES; stride -= GRAIN_BYTES)
        plug(malloc, stride - sizeof(size_t), stride);
}
