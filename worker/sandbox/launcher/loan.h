/* A child that borrows the caller's memory, as that of vfork() does, but in new namespaces. Copying
 * this program's mappings and tearing them down again would cost more than the rest of a sandbox.
 */
#pragma once

#include <sys/resource.h>

/* Calls `work` in a child with these flags of clone(), blocks until that has ended, and gives its
 * wait status. The caller has blocked every signal. The child must free what it allocates, and wipe
 * what is secret there; its stack is wiped here. Leaves the cause in errno. */
int loan_run(int flags, int (*work)(void *context), void *context, struct rusage *ret_usage);
