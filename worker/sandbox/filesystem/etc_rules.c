#include "worker/sandbox/filesystem/etc_rules.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/strings.h"
#include "shared/base/text.h"

static const char *const private_patterns[] = {
    /* Runfleet's own. */
    "/etc/runfleet*",
    "/etc/*/runfleet*",
    /* Which services the host runs. */
    "/etc/init.d",
    "/etc/rc?.d",
    "/etc/systemd",
    /* A run's clock is UTC, so that a result does not depend on which worker gave it. */
    "/etc/localtime",
    "/etc/timezone",
};

/* None of these has a place for a credential. */
static const char *const public_patterns[] = {
    /* Packages generate them. */
    "/etc/inputrc",
    "/etc/ld.so.cache",
    "/etc/mailcap",
    "/etc/papersize",
    "/etc/python3/debian_config",
    "/etc/sgml/*.cat",
    "/etc/shells",
    "/etc/texmf/web2c/*.cnf",
    "/etc/xml/*.xml",
    "/etc/xml/catalog",
    /* The CAs that the host trusts. */
    "/etc/ca-certificates/extracted/*",
    "/etc/ca-certificates/extracted/*/*",
    "/etc/pki/ca-trust/extracted/*/*",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/certs/*/cacerts",
    /* Operators often edit them, and programs fail or are less safe without them. */
    "/etc/ImageMagick-*/policy.xml",
    "/etc/fonts/fonts.conf",
    "/etc/java-*/security/java.security",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/tls/openssl.cnf",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/openssl.cnf",
};

static void add_file(struct map *shipped, struct slice path, const char *md5)
{
    free(map_put(shipped, path, memory_copy(md5, ETC_MD5_DIGITS)));
}

static bool starts_with_md5(const char *text)
{
    return strspn(text, "0123456789abcdef") == ETC_MD5_DIGITS;
}

/* A line is " PATH MD5", which a remark such as "obsolete" may follow. A path may hold spaces. */
static void read_conffile(struct slice line, struct map *shipped)
{
    const char *path = line.data + 1;
    for (const char *at = line.data + line.size - 1; at > path; at--) {
        if (*at == ' ' && starts_with_md5(at + 1)) {
            add_file(shipped, (struct slice){ path, (size_t)(at - path) }, at + 1);
            return;
        }
    }
}

void etc_read_dpkg_status(const char *text, struct map *shipped)
{
    static const char field[] = "\nConffiles:";
    while ((text = strstr(text, field))) {
        for (text += strlen(field); text_after(text, "\n ");) {
            const char *line = text + 1;
            text = strchrnul(line, '\n');
            read_conffile((struct slice){ line, (size_t)(text - line) }, shipped);
        }
    }
}

/* A line is "MD5  PATH". */
void etc_read_ucf_hashes(const char *text, struct map *shipped)
{
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (starts_with_md5(line))
            add_file(shipped, text_trim(slice_of(line + ETC_MD5_DIGITS)), line);
    }
}

static bool matches_any(const char *const *patterns, size_t count, const char *path, int flags)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], path, FNM_PATHNAME | flags) == 0)
            return true;
    return false;
}

bool etc_is_private(const char *path)
{
    return matches_any(private_patterns, ARRAY_LENGTH(private_patterns), path, FNM_LEADING_DIR);
}

bool etc_is_public(const char *path)
{
    return matches_any(public_patterns, ARRAY_LENGTH(public_patterns), path, 0);
}

bool etc_holds_a_key(struct slice content)
{
    static const char mark[] = "PRIVATE KEY-----";
    return content.size > 0 && memmem(content.data, content.size, mark, strlen(mark));
}
