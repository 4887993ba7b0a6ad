/* Puts a file of the source tree into the program, as a string. */
#pragma once

/* Defines `const char name[]`. The Makefile lists each such file as the object's prerequisite. */
#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n"              \
            ".incbin \"" path "\"\n.byte 0\n.popsection");                                         \
    extern const char name[] __attribute__((visibility("hidden")))
