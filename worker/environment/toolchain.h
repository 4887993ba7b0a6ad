/* Tells apart hosts whose builds are not interchangeable. */
#pragma once

#include "shared/crypto/digest.h"

/* A digest of the distribution's name, the C library's version, the installed packages, and the
 * compilers and build tools that a sandbox sees. Blocks. */
struct digest toolchain_digest(const char *python);

/* Such as x86_64. The caller frees it. */
char *toolchain_architecture(void);
