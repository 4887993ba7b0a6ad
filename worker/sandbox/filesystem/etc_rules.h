/* Which files of the host's /etc a run may see: those that packages ship or generate, and none that
 * is the host's own. Paths are absolute. Nothing here does I/O. */
#pragma once

#include "shared/base/map.h"

#define ETC_MD5_DIGITS 32

/* Both add to `shipped` the MD5 of each file as its package ships it, by path. The first reads
 * dpkg's status file, and the second ucf's hash file. The caller frees the values. */
void etc_read_dpkg_status(const char *text, struct map *shipped);
void etc_read_ucf_hashes(const char *text, struct map *shipped);

/* True for a file, link or folder that stays hidden, whatever a package says of it. */
bool etc_is_private(const char *path);
/* True for a file that is shown although no package vouches for its content. */
bool etc_is_public(const char *path);
bool etc_holds_a_key(struct slice content);
