/* What a YAML scalar means, which libyaml leaves to its caller. Private to yaml.c. */
#pragma once

#include "shared/format/json.h"

enum yaml_dialect {
    YAML_DIALECT_1_1 = 1 << 0,
    YAML_DIALECT_1_2 = 1 << 1,
};

/* `type` is the name of a standard tag, such as "int", or NULL to go by the look of `text`, which
 * has a NUL after it. Fails with ERR_MALFORMED, giving cause and remedy but no place. */
int yaml_scalar_read(enum yaml_dialect dialect, const char *type, struct slice text,
                     struct json **ret_value, struct error *err);

/* Stands in for a value of a type that JSON lacks: {"!!TYPE": content}. Owns `content`. */
struct json *yaml_foreign_value(const char *type, struct json *content);
