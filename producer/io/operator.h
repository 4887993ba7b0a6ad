/* Who runs a command, and why, for the record. */
#pragma once

#include "shared/settings/settings.h"

/* USER@HOST, as this machine has it. The caller frees it. */
char *operator_name(void);
/* Fails with ERR_USAGE if --reason is too long, or is missing or blank where it `is_needed`. */
int operator_check_reason(const struct settings *settings, bool is_needed, struct error *err);
