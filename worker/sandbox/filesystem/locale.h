/* Makes the sandbox's locale quick to load. From the folder that distributions ship it in, the C
 * library opens and maps a dozen files in every process; from an archive, one. */
#pragma once

/* In a mount namespace of the caller's own, whose working directory is a root tree that shows /usr
 * and has a /tmp: adds such an archive to the tree, unless the host has one. Where that cannot be
 * done, the same locale loads from its folder, so nothing fails but a mount that is left behind. */
int locale_add_archive(void);
