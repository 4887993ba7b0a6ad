/* Where policies are written: in flags, and in the setting `topics`. For policy.c alone. */
#pragma once

#include "shared/format/json.h"
#include "shared/settings/settings.h"

/* Gives an object with a document for each topic, which starts with that of `own_topic`. */
int policy_documents(const struct settings *settings, const char *own_topic,
                     struct json **ret_documents, struct error *err);
