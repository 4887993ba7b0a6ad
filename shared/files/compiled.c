#include "shared/files/compiled.h"

#include <string.h>

#include "shared/base/memory.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define SIGNATURE(text)                                                                            \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

static const struct slice signatures[] = {
    SIGNATURE("\177ELF"),
    SIGNATURE("!<arch>\n"),        /* A static library. */
    SIGNATURE("!<thin>\n"),        /* The same, without copies of its members. */
    SIGNATURE("BC\xC0\xDE"),       /* LLVM bitcode. */
    SIGNATURE("\0asm"),            /* WebAssembly. */
    SIGNATURE("\xCA\xFE\xBA\xBE"), /* A Java class, or Mach-O for several processors. */
    SIGNATURE("\xCF\xFA\xED\xFE"), /* Mach-O, as a build on macOS leaves it. */
};

static const char *const extensions[] = {
    ".o",   ".obj", ".lo",   ".a",   ".la",  ".lib", ".so",  ".dylib", ".dll", ".exe", ".gch",
    ".pch", ".jar", ".beam", ".pyc", ".elc", ".hi",  ".cmi", ".cmo",   ".cmx", ".mo",  NULL,
};

bool file_is_compiled(const char *path, struct slice content)
{
    for (size_t i = 0; i < ARRAY_LENGTH(signatures); i++)
        if (content.size >= signatures[i].size &&
            memcmp(content.data, signatures[i].data, signatures[i].size) == 0)
            return true;
    const char *extension = strrchr(path_last(path), '.');
    return extension && text_choice(extension, extensions) >= 0;
}
