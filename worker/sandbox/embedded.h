/* Programs and libraries that are built on their own and carried inside another program, so that
 * nothing but runfleet-worker has to be installed. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"

/* Defines `name()`, which gives the bytes of a built file. A rules.mk makes that file a
 * prerequisite of the object, and tells the assembler which folder it is in. */
#define EMBED_BUILT(name, file)                                                                    \
    __asm__(".pushsection .rodata\n" #name "_start:\n.incbin \"" file "\"\n" #name "_end:\n"       \
            ".popsection");                                                                        \
    extern const char name##_start[] __attribute__((visibility("hidden")));                        \
    extern const char name##_end[] __attribute__((visibility("hidden")));                          \
    static struct slice name(void)                                                                 \
    {                                                                                              \
        return (struct slice){ name##_start, (uintptr_t)name##_end - (uintptr_t)name##_start };    \
    }

/* Copies the bytes to a file in memory, and seals the file so that not even root can change it.
 * Gives its descriptor, or -1 with the cause in errno. */
int embedded_open(const char *name, struct slice bytes, bool is_program);
