/* A Protobuf schema in memory: a tree of packages, messages and enums, by name.
 *
 * protobuf_descriptor.c and protobuf_builtin.c fill the tree in. protobuf_link() then resolves the
 * names in it, and from there on it is only read. */
#pragma once

#include "shared/base/map.h"
#include "shared/decode/protobuf.h"

/* The types of fields, numbered as in descriptors. */
enum protobuf_kind {
    PROTOBUF_UNRESOLVED = 0, /* A message or an enum that the schema does not define. */
    PROTOBUF_DOUBLE = 1,
    PROTOBUF_FLOAT = 2,
    PROTOBUF_INT64 = 3,
    PROTOBUF_UINT64 = 4,
    PROTOBUF_INT32 = 5,
    PROTOBUF_FIXED64 = 6,
    PROTOBUF_FIXED32 = 7,
    PROTOBUF_BOOL = 8,
    PROTOBUF_STRING = 9,
    PROTOBUF_MESSAGE = 11, /* Also a group, which is 10 in descriptors. */
    PROTOBUF_BYTES = 12,
    PROTOBUF_UINT32 = 13,
    PROTOBUF_ENUM = 14,
    PROTOBUF_SFIXED32 = 15,
    PROTOBUF_SFIXED64 = 16,
    PROTOBUF_SINT32 = 17,
    PROTOBUF_SINT64 = 18,
};

enum protobuf_label {
    LABEL_EXPLICIT, /* Appears in JSON whenever it is set. */
    LABEL_IMPLICIT, /* Is left out of JSON while it has its default. */
    LABEL_REQUIRED,
    LABEL_REPEATED,
};

/* What a name stands for, and with that how it is written in JSON. */
enum protobuf_form {
    FORM_PACKAGE,
    FORM_ENUM,
    FORM_NULL, /* The enum google.protobuf.NullValue. */
    FORM_MESSAGE,
    FORM_MAP_ENTRY,
    /* The rest are the well-known messages. Only built-in definitions have these forms. */
    FORM_WRAPPER, /* Written as its only field: Int32Value and its like, Struct and ListValue. */
    FORM_VALUE,
    FORM_TIMESTAMP,
    FORM_DURATION,
    FORM_FIELD_MASK,
    FORM_ANY,
};

struct protobuf_field {
    uint32_t number;
    /* Fields with the same slot replace each other. It is the field's number, but all members of a
     * oneof have the number of the first. */
    uint32_t slot;
    enum protobuf_kind kind;
    enum protobuf_label label;
    char *name;      /* Its key in JSON. Of an extension, its own name within `scope`. */
    char *type_name; /* As the schema spells it. NULL for a scalar. */
    char *extendee;  /* The name of the message that an extension is for, or NULL. */
    const struct protobuf_type *scope; /* Where it is declared. */
    const struct protobuf_type *type;  /* What `type_name` names. */
};

struct protobuf_constant {
    int32_t number;
    uint32_t position; /* In its enum. Of several names for one number, the first counts. */
    char *name;
};

struct protobuf_type {
    enum protobuf_form form;
    char *name;
    struct protobuf_type *parent;
    int depth;
    struct map children; /* By name. Owned. */

    /* Of a message. */
    struct protobuf_field *fields; /* By number, once linked. */
    size_t field_count, required_count;
    bool keys_may_clash;
    const struct protobuf_type **nested; /* The messages that message indexes count. */
    size_t nested_count;

    /* Of an enum. */
    struct protobuf_constant *constants; /* By number, once linked. */
    size_t constant_count;
    bool is_closed; /* A number without a name counts as an unknown field. */
};

struct protobuf_schema {
    struct protobuf_type root; /* The package that has no name. */
    /* Stands for the main file. `nested` has its top-level messages, and `fields` has the
     * extensions of all files, until protobuf_link() moves them to their messages. */
    struct protobuf_type file;
};

/* Building. The type owns the strings of a field or a constant from then on. */

/* `parent` has no child of that name yet. */
struct protobuf_type *protobuf_add_type(struct protobuf_type *parent, struct slice name,
                                        enum protobuf_form form);
/* Finds or adds a package by its dotted name. NULL if a part of the name is taken by a type. */
struct protobuf_type *protobuf_add_package(struct protobuf_schema *schema, struct slice name);
void protobuf_add_field(struct protobuf_type *message, struct protobuf_field field);
void protobuf_add_constant(struct protobuf_type *enumeration, int32_t number, struct slice name);
void protobuf_add_nested(struct protobuf_type *outer, const struct protobuf_type *message);
/* Fails with ERR_MALFORMED. */
int protobuf_link(struct protobuf_schema *schema, struct error *err);

/* Reading. The look-ups give NULL for what is not there. */

/* Follows a dotted name down from `scope`. */
struct protobuf_type *protobuf_find_type(const struct protobuf_type *scope, struct slice name);
const struct protobuf_field *protobuf_find_field(const struct protobuf_type *message,
                                                 uint32_t number);
const char *protobuf_find_constant(const struct protobuf_type *enumeration, int32_t number);
bool protobuf_is_message(const struct protobuf_type *type);
/* Follows message indexes as protobuf_decode() does. Fails with ERR_MALFORMED. */
int protobuf_choose_message(const struct protobuf_schema *schema, const int32_t *message_indexes,
                            size_t depth, const struct protobuf_type **ret_type, struct error *err);

void protobuf_write_full_name(struct buffer *out, const struct protobuf_type *type);
/* The field's key in JSON. That of an extension, "[full.name]", is built in `scratch`. */
const char *protobuf_field_key(const struct protobuf_field *field, struct buffer *scratch);
/* Makes order_id into orderId. */
char *protobuf_camel_case(struct slice name);
