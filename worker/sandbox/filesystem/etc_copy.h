/* Fills a folder with what runs may see of the host's /etc. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

/* Where a slot keeps those files of /etc that differ from slot to slot. /etc has links to them. */
#define ETC_OF_SLOT "/dev/.etc"

/* Fills the working directory. `shown` are the paths that the operator adds, in /etc and elsewhere;
 * a link is kept only if a run can follow it. Every error is ERR_ISOLATION_UNAVAILABLE. */
int etc_copy(const struct strings *shown, struct error *err);
