/* The names by which units and policies refer to secrets. */
#pragma once

#include "shared/base/error.h"

/* Fails with ERR_USAGE unless `ref` can name a file in a folder of secrets. */
int secret_check_ref(const char *ref, struct error *err);

/* The ref in capitals, with "_" for all but letters and digits: payments.key is PAYMENTS_KEY. */
char *secret_marker(const char *ref);
