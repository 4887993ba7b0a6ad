/* The `files` and `collect` of a request. No I/O happens here. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/shape.h"

#define REQUEST_FILES_MAX 10000
/* The limit on files that are read-only or come from the host, as each takes a mount. */
#define MOUNTED_FILES_MAX 32
/* The most that `collect` may ask for. */
#define COLLECT_FILES_MAX 1000
#define COLLECT_BYTES_MAX (INT64_C(4) << 30)
#define INPUTS_FOLDER "work/inputs"
#define OUTPUT_FOLDER "out"
#define ARTIFACT_NAME_BYTES_MAX 4300

enum file_source {
    FILE_TEXT,
    FILE_BASE64,
    FILE_BLOB,
    FILE_TREE, /* A blob that is a listing: a whole folder. */
    FILE_LINK,
    FILE_FOLDER,
    FILE_FROM_ARTIFACT,
    FILE_FROM_HOST,
    FILE_FROM_WORKSPACE,
};

/* One item of `files`. Zeroed, it is empty. */
struct file_spec {
    enum file_source source;
    char *path; /* Normalised, and relative to the workspace; "." only for a whole folder. */
    /* Text, base64 or digest as it stands in the tree; a link's target; an artifact's name; or the
     * normalised path to copy from. */
    char *value;
    int64_t version; /* Of an artifact; 0 for the newest. */
    unsigned mode;
    bool is_read_only;
};

struct collect_spec {
    struct strings globs; /* As glob_expand() gives them. */
    int64_t files, file_bytes, total_bytes;
    bool is_inline, saves;
    char *name_prefix;
};

extern const struct shape file_shape;
extern const struct shape collect_members[];

/* Each takes a value that has its shape, and fails with ERR_INVALID_REQUEST. */
int file_spec_read(const struct json *file, struct file_spec *spec, struct error *err);
int collect_spec_read(const struct json *collect, struct collect_spec *spec, struct error *err);
/* A number, or octal digits in a string. Gives `fallback` if it is absent. */
int file_mode_read(const struct json *value, int64_t fallback, int64_t *ret_mode,
                   struct error *err);

void file_spec_done(struct file_spec *spec);
void collect_spec_done(struct collect_spec *spec);
bool file_spec_is_mounted(const struct file_spec *spec);
/* Whether any item of a request's `files` is a blob, a tree or an artifact. */
bool files_name_blobs(const struct json *files);
