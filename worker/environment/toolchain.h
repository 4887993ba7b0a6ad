/* What tells apart hosts whose builds are not interchangeable. */
#pragma once

#include "shared/crypto/digest.h"

/* Of the distribution's name, the C library's version, the installed packages, and the bytes of the
 * compilers and build tools that a sandbox sees. Blocks. */
struct digest toolchain_digest(const char *python);

/* Such as x86_64. The caller frees it. */
char *toolchain_architecture(void);
